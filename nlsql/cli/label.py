import getpass
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nlsql.console.command import PATH, emit, out_option, repeatable_option, tell
from nlsql.errors import InputError, warn
from nlsql.files.disk import real_path, refuse_to_overwrite
from nlsql.labels.auditing import draw, record_draw
from nlsql.labels.config import load_config
from nlsql.labels.flags import judging_options
from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.repeats import tally_all
from nlsql.labels.review import review
from nlsql.labels.sheet import merge_labels, write_unlabelled
from nlsql.labels.tally import Pair, label_files
from nlsql.wording import count


@click.command("label")
@judging_options
@out_option("CSV", "The file to add labels to.  [default: the first --labels]", required=False)
@click.option(
    "--labelled-by", "by", metavar="NAME", help="Who is labelling.  [default: your login name]"
)
@click.option(
    "--baseline",
    type=PATH,
    metavar="SNAPSHOT",
    help="Ask first about the answers that have failed since this run.",
)
@repeatable_option("--merge", "FILE", "Add this file's rows, and ask nothing.", type=PATH)
@click.option(
    "--audit",
    type=click.IntRange(1),
    metavar="N",
    help="Label N random model-labelled pairs, to measure the model.",
)
@click.option("--seed", type=int, metavar="S", help="Chooses the audit's sample.  [default: 0]")
@click.option(
    "--sheet", type=PATH, metavar="CSV", help="Write the audit's sample here, and ask nothing."
)
def command(
    responses: Sequence[Path],
    labels: Sequence[Path],
    config: Path | None,
    out: Path | None,
    by: str | None,
    baseline: Path | None,
    merge: Sequence[Path],
    audit: int | None,
    seed: int | None,
    sheet: Path | None,
    **flags: Any,
) -> None:
    """Label a run's unlabelled pairs in the terminal, audit a model's labels, or merge files."""
    if audit and merge:
        raise click.UsageError("Give --audit or --merge, not both.")
    if not audit and (sheet or seed is not None):
        raise click.UsageError(f"{'--sheet' if sheet else '--seed'} needs --audit.")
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
    if audit:
        sample = _sample(responses, known, judging, audit, seed or 0)
        if sheet:
            refuse_to_overwrite(sheet, [*responses, *known])
            _write_audit(sample, sheet, out, judging)
        else:
            _audit(sample, out, judging, by or _login_name())
        return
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


def _sample(
    responses: Sequence[Path], labels: Sequence[Path], judging: Judging, size: int, seed: int
) -> Sequence[Pair]:
    trusting = replace(judging, trust_judge=True)
    files = label_files(labels, trusting, explains=True)
    verdicts = tally_all(responses, files, trusting, listed=None, explains=True)
    if not verdicts.model_labels:
        cause = "no label is a model's, so there is nothing to audit; add its file to --labels"
        raise InputError("no_model_labels", cause, option="audit")
    sample = draw(verdicts, size, seed)
    if lost := sample.out_of_reach:
        warn(
            f"this run cannot show {count(len(lost), 'unanswered pair')} of an earlier audit; fill "
            f"in the verdict by hand, as on line {lost[0].line} of {lost[0].file}"
        )
    if len(sample.pairs) < size:
        tell(f"The run has only {count(len(sample.pairs), 'model-labelled pair')} to audit")
    return sample.pairs


def _write_audit(sample: Sequence[Pair], sheet: Path, out: Path, judging: Judging) -> None:
    if real_path(sheet) == real_path(out):
        raise InputError("invalid_option", "is named for two outputs", file=sheet)
    write_unlabelled(sheet, sample, judging)
    if sample:
        record_draw(sample, out, judging)
    merge = f"nlsql label --merge {sheet} --out {out}"
    tell(f"Wrote {count(len(sample), 'pair')} to {sheet}. Fill it in, then run {merge}")


def _audit(sample: Sequence[Pair], out: Path, judging: Judging, reviewer: str) -> None:
    if sample:
        record_draw(sample, out, judging)
        added = review(sample, out, judging, reviewer=reviewer, ask=_ask)
        record_draw((), out, judging)
        left = count(len(sample) - added, "drawn pair")
        tell(f"Added {count(added, 'audit label')} to {out}; {left} left to label")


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
