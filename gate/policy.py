"""What a release must satisfy."""

from dataclasses import dataclass, fields
from typing import Annotated

from nlsql.labels.judging import Readiness, Texts
from nlsql.settings import Count, Flag, PositiveCount, between, must_be

_Ratio = Annotated[float, must_be("a ratio from 0 to 1, such as 0.9", ge=0, le=1)]


@dataclass(frozen=True, kw_only=True, repr=False)
class Policy(Readiness):
    """Each field is the gate's flag, and the configuration's key, of the same name."""

    require_complete: Flag = False
    require_release_ready: Flag = False
    min_allowed: _Ratio | None = None
    max_critical: Count | None = None
    min_answered: _Ratio | None = None
    require_pass: Texts = ()
    expect_questions: PositiveCount | None = None
    max_regressions: Count | None = None
    max_drop: Annotated[float, between(0, 100, "percentage points,")] | None = None
    max_new_failures: Count | None = None
    max_flaky: Count | None = None
    max_judge_error: _Ratio | None = None
    require_bundle: Flag = False


KEYS = ["responses", "labels", "baseline", "contract", *(entry.name for entry in fields(Policy))]
"""All that the gate's configuration may hold."""
