"""Compares two results that are already in memory."""

from dataclasses import dataclass

from nlsql import _compare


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
    match, gold_rows, pred_rows = _compare.compare_results(gold, pred, rule)
    return ResultComparison(match, rule, gold_rows, pred_rows)
