"""Freeze, score and explain text-to-SQL runs.

The names in `__all__` are the public interface. Each is imported on first use, so that a command
pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from nlsql._compare import VERSION as __version__  # noqa: N811
from nlsql.errors import InputError, InputWarning

if TYPE_CHECKING:
    from nlsql.engines.execution import Limits
    from nlsql.freezing.freeze import freeze
    from nlsql.labelling.sheet import merge_labels
    from nlsql.scoring.comparison import Comparison, compare
    from nlsql.scoring.results import ResultComparison, compare_results
    from nlsql.scoring.score import Score, score

_HOMES = {
    "Comparison": "scoring.comparison",
    "Limits": "engines.execution",
    "ResultComparison": "scoring.results",
    "Score": "scoring.score",
    "compare": "scoring.comparison",
    "compare_results": "scoring.results",
    "freeze": "freezing.freeze",
    "merge_labels": "labelling.sheet",
    "score": "scoring.score",
}

__all__ = [
    "Comparison",
    "InputError",
    "InputWarning",
    "Limits",
    "ResultComparison",
    "Score",
    "__version__",
    "compare",
    "compare_results",
    "freeze",
    "merge_labels",
    "score",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'nlsql' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"nlsql.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
