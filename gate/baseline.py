"""The earlier run that a release is held against: by verdict, and by outcome."""

from typing import TYPE_CHECKING

from gate.policy import Policy
from gate.release import Release
from nlsql import _core
from nlsql.errors import InputError, warn
from nlsql.files.disk import real_path
from nlsql.labels.changes import Attempts, earlier_attempts

if TYPE_CHECKING:
    from nlsql.scoring.comparison import Comparison


def baseline_attempts(
    release: Release, labels: _core.LabelFiles, policy: Policy
) -> Attempts | None:
    """The baseline's verdicts under today's labels. Unless they are required they only inform,
    and so a baseline that has none is no error."""
    path, is_required = release.baseline, policy.max_new_failures is not None
    if path is None and is_required:
        cause = "max-new-failures needs a run to compare with; give --baseline"
        raise InputError("missing_option", cause, option="baseline")
    # A pipe can be read only once, and the comparison by outcome still needs it.
    if path is None or not (is_required or path.is_file()):
        return None
    if is_required and real_path(path) in map(real_path, release.responses):
        warn(f"{path} is its own baseline, so no failure can be new; name an earlier run")
    try:
        return earlier_attempts(path, labels, policy, release.rules_version)
    except InputError:
        if is_required:
            raise
        return None


def against_baseline(release: Release, policy: Policy) -> "Comparison | None":
    """By outcome, which needs the same questions, gold and data on both sides."""
    is_required = policy.max_regressions is not None or policy.max_drop is not None
    if release.baseline is None:
        if is_required:
            cause = "max-regressions and max-drop need a run to compare with; give --baseline"
            raise InputError("missing_option", cause, option="baseline")
        return None
    if policy.max_new_failures is not None and not is_required:
        return None
    if release.responses[1:]:
        cause = "several --responses can be held against a baseline only with --max-new-failures"
        raise InputError("invalid_option", cause, option="baseline")

    from nlsql.scoring.comparison import compare
    from nlsql.snapshot.file import read_snapshot

    paths, version = (release.baseline, release.responses[0]), release.rules_version
    if version == _core.RULES_VERSION:
        return compare(*paths, rule=policy.rule, fields=policy.fields)
    old, new = (read_snapshot(path, policy.fields, version) for path in paths)
    return compare(old, new, rule=policy.rule)
