import getpass
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.console.command import PATH, emit, out_option, repeatable_option, tell
from nlsql.errors import InputError
from nlsql.files.disk import refuse_to_overwrite
from nlsql.labels.config import load_config
from nlsql.labels.flags import judging_options
from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.review import review
from nlsql.labels.sheet import merge_labels
from nlsql.wording import count


@click.command("label")
@judging_options
@out_option("CSV", "The file to add labels to.  [default: the first --labels]", required=False)
@click.option(
    "--labelled-by", "by", metavar="NAME", help="Who is labelling.  [default: your login name]"
)
@click.option(
    "--baseline", type=PATH, metavar="SNAPSHOT", help="Ask first about what is new since this run."
)
@repeatable_option("--merge", "FILE", "Add this file's rows, and ask nothing.", type=PATH)
def command(
    responses: Sequence[Path],
    labels: Sequence[Path],
    config: Path | None,
    out: Path | None,
    by: str | None,
    baseline: Path | None,
    merge: Sequence[Path],
    **flags: Any,
) -> None:
    """Label a run's unlabelled pairs in the terminal, or merge label files."""
    configured = load_config(config)
    judging = configured.settings(Judging, flags)
    if merge:
        out = _target(out, labels or configured.paths("labels"))
        added = merge_labels([*(path for path in labels if path != out), *merge], out, judging)
        tell(f"Added {count(added, 'row')} to {out}")
        return
    responses, labels = configured.inputs(responses, labels)
    out = _target(out, labels)
    refuse_to_overwrite(out, responses)
    known = [path for path in labels if path != out]
    if out.is_file():
        known.append(out)
    baseline = baseline or next(filter(Path.is_file, configured.paths("baseline")), None)
    required = configured.texts("require_pass")
    pairs = unlabelled_pairs(responses, known, judging, baseline=baseline, required=required)
    added = review(pairs, out, judging, reviewer=by or _login_name(), ask=_ask)
    # One label may settle other pairs too, so those that are left are counted afresh.
    if added and all(map(Path.is_file, responses)):
        left = len(unlabelled_pairs(responses, list(dict.fromkeys([*known, out])), judging))
    else:
        left = len(pairs) - added
    tell(f"Added {count(added, 'label')} to {out}; {count(left, 'pair')} left to label")


def _target(out: Path | None, labels: Sequence[Path]) -> Path:
    if out is None and not (labels and labels[0].suffix.lower() == ".csv"):
        raise InputError(
            "missing_option", "name a CSV file for the labels with --out", option="out"
        )
    return out or labels[0]


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise InputError(
            "missing_option", "say who is labelling with --labelled-by", option="labelled-by"
        ) from None


def _ask(text: str) -> str:
    emit(text)
    line = sys.stdin.buffer.readline().decode(sys.stdin.encoding, errors="replace")
    if not (line and sys.stdin.isatty()):
        emit("\n")
    return line or "q"
