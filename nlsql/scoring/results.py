"""Compares two results that are already in memory."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nlsql import _core
from nlsql.errors import InputError

if TYPE_CHECKING:
    from polars.datatypes import DataType, DataTypeClass


@dataclass(frozen=True, slots=True)
class ResultComparison:
    match: bool
    rule: str
    gold_rows: int
    pred_rows: int
    score: float
    """Under `soft-f1` the F1, and else 1 or 0."""
    undecided: bool
    """The rule could not tell, so `match` is false."""

    def __bool__(self) -> bool:
        return self.match


def compare_results(
    gold: object, pred: object, rule: str = "bird", *, gold_sql: str | None = None
) -> ResultComparison:
    """Whether two results are the same answer under `rule`.

    Each is an iterable of tuples or lists, or a frame with Arrow's stream interface (polars,
    pyarrow, pandas), whose cells never become Python objects. The named levels of a pandas index
    are the first columns. Cells compare as in Python, except that NaN equals NaN. Other threads run
    meanwhile. Some rules learn from `gold_sql` whether order counts; without it, it does not.
    """
    gold, pred = _readable(gold), _readable(pred)
    match, score, gold_rows, pred_rows = _core.compare_results(gold, pred, rule, gold_sql)
    return ResultComparison(bool(match), rule, gold_rows, pred_rows, score, match is None)


def _readable(result: object) -> object:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(result, pandas.DataFrame | pandas.Series):
        return _with_index_as_columns(result.to_frame() if result.ndim == 1 else result)
    return _as_standard_arrow(result)


def _with_index_as_columns(frame: Any) -> object:
    """pandas would export a named index last, or not at all if it counts in even steps."""
    index = frame.index
    named = [level for level, name in enumerate(index.names) if name is not None]
    # No rule reads the names, and Arrow refuses columns that share one.
    frame = frame.set_axis([f"column{at}" for at in range(frame.shape[1])], axis="columns")
    frame.index = index.set_names([f"level{level}" for level in range(index.nlevels)])
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)


def _as_standard_arrow(result: object) -> object:
    """Mends a polars frame that would not export as standard Arrow."""
    if "polars" not in sys.modules:
        return result
    import polars as pl

    if isinstance(result, pl.LazyFrame | pl.Series):
        cause = f"a {type(result).__name__} is no result; make it a DataFrame first"
        raise InputError("unsupported_type", cause)
    if not isinstance(result, pl.DataFrame) or all(map(_is_standard, result.dtypes)):
        return result
    frame = result.cast({pl.Null: pl.Int8})
    return frame if all(map(_is_standard, frame.dtypes)) else frame.iter_rows()


def _is_standard(dtype: "DataType | DataTypeClass") -> bool:
    """An Object column, for one, exports its cells' addresses as if they were their values."""
    import polars as pl

    if isinstance(dtype, pl.List | pl.Array):
        return _is_standard(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return all(_is_standard(field.dtype) for field in dtype.fields)
    return dtype.base_type() not in {pl.Null, pl.Object, pl.Int128, pl.UInt128}
