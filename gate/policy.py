"""What a release must satisfy."""

from collections.abc import Sequence
from dataclasses import dataclass

from nlsql.labels.judging import Readiness
from nlsql.labels.options import flag, number, option, texts, whole

_RATIO = number(1, "a ratio from 0 to 1, such as 0.9")


@dataclass(frozen=True, kw_only=True, repr=False)
class Policy(Readiness):
    """Each field is the gate's flag, and the configuration's key, of the same name."""

    require_complete: bool = option(False, flag)
    require_release_ready: bool = option(False, flag)
    min_allowed: float | None = option(None, _RATIO)
    max_critical: int | None = option(None, whole(0))
    min_answered: float | None = option(None, _RATIO)
    require_pass: Sequence[str] = option((), texts)
    expect_questions: int | None = option(None, whole(1))
    max_regressions: int | None = option(None, whole(0))
    max_drop: float | None = option(None, number(100, "percentage points, from 0 to 100"))
    require_bundle: bool = option(False, flag)
