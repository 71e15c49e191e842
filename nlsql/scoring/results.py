"""Compares two results that are already in memory."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nlsql import _compare
from nlsql.errors import InputError

if TYPE_CHECKING:
    from polars.datatypes import DataType, DataTypeClass


@dataclass(frozen=True, slots=True)
class ResultComparison:
    match: bool
    rule: str
    gold_rows: int
    pred_rows: int

    def __bool__(self) -> bool:
        return self.match


def compare_results(gold: object, pred: object, rule: str = "bird") -> ResultComparison:
    """Whether two results are the same answer under `rule`.

    Each is an iterable of tuples or lists, or a frame with Arrow's stream interface (polars,
    pyarrow), whose cells never become Python objects. Cells compare as in Python, except that NaN
    equals NaN. Other threads run meanwhile.
    """
    match, gold_rows, pred_rows = _compare.compare_results(_readable(gold), _readable(pred), rule)
    return ResultComparison(match, rule, gold_rows, pred_rows)


def _readable(result: object) -> object:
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
