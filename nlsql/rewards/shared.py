"""One scorer in each process for each set of options, however often it is asked for.

Trainers pickle a reward function, load its file again, and call it from many threads. So the
function holds only its options, and what is worth keeping lives here.
"""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from nlsql.engines.execution import Limits
from nlsql.engines.pool import cores
from nlsql.engines.url import is_url
from nlsql.errors import InputError, StrPath
from nlsql.rewards.samples import SampleScorer
from nlsql.rewards.scorer import Scorer
from nlsql.rewards.turns import Turns

_TIMEOUT = 10.0
"""Less than `freeze` allows, since a whole step of training waits for its slowest query."""

_OF_LIMITS = tuple(field.name for field in fields(Limits))
_OF_SCORER = ("rule", "block", "jobs", "data_version", "as_of", "timezone")

_scorers: dict[object, SampleScorer] = {}


def located(db: StrPath) -> str:
    """`db`, in a form that means the same from any working folder."""
    return str(db if is_url(db) else Path(db).absolute())


def shared_scorer(
    db: StrPath, db_column: str, options: Mapping[str, Any], processes: int
) -> SampleScorer:
    """`processes` is how many share this machine's cores, which decides `jobs` unless it is set."""
    if unknown := options.keys() - {*_OF_SCORER, *_OF_LIMITS}:
        known = ", ".join((*_OF_SCORER, *_OF_LIMITS))
        cause = f"a reward function has no option {min(unknown)}; it has {known}"
        raise InputError("invalid_option", cause, option=min(unknown))
    db = located(db)
    key = (db, db_column, processes, *sorted(options.items()))
    # Threads that come first may each build one, but all get the same, with no lock for a fork
    # to inherit.
    return _scorers.get(key) or _scorers.setdefault(key, _build(db, db_column, options, processes))


def _build(db: str, db_column: str, options: Mapping[str, Any], processes: int) -> SampleScorer:
    limits = {name: options[name] for name in _OF_LIMITS if name in options}
    keywords = {name: options[name] for name in _OF_SCORER if name in options}
    if keywords.get("jobs") is None:
        keywords["jobs"] = max(1, cores() // processes)
    scorer = Scorer(db, extract=True, limits=Limits(**{"timeout": _TIMEOUT, **limits}), **keywords)
    return SampleScorer(scorer, Turns(keywords["jobs"]), db_column)
