from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nlsql.cli.execution import (
    accept_option,
    clock_options,
    execution_options,
    row_options,
    spending_options,
)
from nlsql.cli.inputs import reading_options, system_version_option
from nlsql.cli.score import print_scores, score_format_option
from nlsql.console.command import PATH, emit, emit_json, emit_report, out_option, rule_option, tell
from nlsql.console.document import render
from nlsql.console.progress import progress_bar
from nlsql.engines.execution import Limits
from nlsql.freezing.cost import Estimate
from nlsql.freezing.freeze import freeze
from nlsql.scoring.score import Score, score_all
from nlsql.snapshot.file import read_snapshot
from nlsql.wording import count

if TYPE_CHECKING:
    from nlsql.analysis.audit.moves import Moves


def _shard(_: click.Context, __: click.Parameter, given: str | None) -> tuple[int, int] | None:
    if given is None:
        return None
    index, _slash, total = given.partition("/")
    try:
        return int(index), int(total)
    except ValueError:
        raise click.BadParameter("write I/N, as in 1/4.") from None


@click.command("freeze")
@click.option(
    "--pred", type=PATH, multiple=True, required=True, help="A run's predictions. Repeatable."
)
@out_option("DIR", "The folder for the snapshots.  [required]", required=False)
@reading_options
@partial(execution_options, routes=True)
@spending_options
@clock_options
@rule_option(otherwise="bird; for a snapshot, the one that it was frozen with")
@accept_option
@row_options
@system_version_option
@click.option(
    "--repeats",
    type=click.IntRange(1),
    metavar="N",
    default=100,
    show_default=True,
    help="How often r-ves times each query.",
)
@click.option(
    "--shard",
    metavar="I/N",
    callback=_shard,
    help="Freeze only part I of N, from 1, for nlsql merge --by shards.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the queries on this Dask cluster.")
@score_format_option
def command(
    pred: Sequence[Path],
    limits: Limits,
    keep_rows: int,
    no_rows: bool,
    estimate: bool,
    output_format: str,
    **settings: Any,
) -> None:
    """Run gold and predicted SQL once, into a snapshot for each prediction file."""
    limits = replace(limits, keep_rows=0 if no_rows else keep_rows)
    if estimate:
        if settings["shard"]:
            raise click.UsageError("--estimate is for the whole run; leave out --shard.")
        for name in ("out", "accept", "jobs", "system_version", "repeats", "shard", "scheduler"):
            del settings[name]
        from nlsql.freezing.estimate import estimate as estimate_of

        print_estimate(estimate_of(pred, limits=limits, **settings), output_format)
        return
    if settings["out"] is None:
        raise click.UsageError("Missing option '--out'.")
    with progress_bar("Running queries") as progress:
        snapshots = freeze(pred, limits=limits, progress=progress, **settings)
    tell_written(snapshots, settings["out"])
    if settings["shard"]:
        _print_shards(snapshots, output_format)
        return
    scores = score_all(snapshots, per_question=output_format == "jsonl")
    if output_format == "json":
        moved = {name: {"refrozen": m.to_dict()} for name, m in _moves(pred, snapshots, scores)}
        emit_json({"runs": [run.to_dict() | moved.get(run.name, {}) for run in scores]})
        return
    print_scores(scores, output_format)
    if output_format in ("text", "markdown"):
        for name, moves in _moves(pred, snapshots, scores):
            from nlsql.cli.views.audit import moves_blocks

            emit("\n" + render(moves_blocks(name, moves), output_format))


def print_estimate(estimate: Estimate, output_format: str) -> None:
    from nlsql.cli.views.estimate import estimate_blocks

    if output_format not in ("text", "json", "markdown"):
        raise click.UsageError("--estimate prints text, json or markdown.")
    emit_report(output_format, estimate.to_dict, estimate_blocks(estimate))


def tell_written(snapshots: Sequence[Path], folder: Path) -> None:
    many = f"{count(len(snapshots), 'snapshot')} to {folder}"
    tell(f"Wrote {snapshots[0] if len(snapshots) == 1 else many}")


def _print_shards(shards: Sequence[Path], output_format: str) -> None:
    """An empty shard has no score, and is no error: a matrix may have more jobs than questions."""
    kept = [shard for shard in shards if read_snapshot(shard).questions]
    empty = "" if kept else ", and has no questions"
    tell(f"This is one shard{empty}. Put them all together with nlsql merge --by shards.")
    if kept or output_format == "json":
        print_scores(score_all(kept, per_question=output_format == "jsonl"), output_format)


def _moves(
    sources: Sequence[Path], snapshots: Sequence[Path], scores: Sequence[Score]
) -> Iterator[tuple[str, "Moves"]]:
    """What moved in each run whose predictions were themselves a frozen snapshot."""
    for old, new, run in zip(sources, snapshots, scores, strict=True):
        if run.frozen and run.frozen.parents:
            from nlsql.analysis.audit.moves import moved_verdicts

            yield run.name, moved_verdicts(old, new)
