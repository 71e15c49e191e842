from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.cli.freeze import tell_written
from nlsql.cli.score import print_scores
from nlsql.cli.views.score import accuracy_figures, score_blocks
from nlsql.console.command import (
    PATH,
    emit_report,
    format_option,
    out_option,
    repeatable_option,
    tell,
)
from nlsql.console.document import Block, Cell, Lines, Table
from nlsql.freezing.merge import Merged, merge
from nlsql.freezing.shards_merge import merge_shards
from nlsql.scoring.score import score_all
from nlsql.wording import percent


@click.command("merge")
@click.argument("snapshots", nargs=-1, required=True, type=PATH)
@out_option("FILE|DIR", "The new snapshot. For shards, a folder gets one for each run.")
@click.option(
    "--by",
    type=click.Choice(["vote", "override", "retry", "rescue", "shards"]),
    required=True,
    help="How each answer is chosen. retry and rescue choose by the gold. shards puts the "
    "parts from freeze --shard together.",
)
@repeatable_option(
    "--slice slices",
    "KIND=VALUE",
    "Where the second run overrides the first, as in difficulty=challenging.",
)
@click.option("--system-version", metavar="V", help="Record the version of the merged system.")
@format_option("markdown")
def command(snapshots: Sequence[Path], output_format: str, **settings: Any) -> None:
    """Combine frozen runs into a new one, with no database."""
    if settings["by"] == "shards":
        _merge_shards(snapshots, output_format, **settings)
        return
    merged = merge(snapshots, **settings)
    tell(f"Wrote {merged.snapshot}")
    emit_report(output_format, merged.to_dict, _blocks(merged))


def _merge_shards(shards: Sequence[Path], output_format: str, out: Path, **settings: Any) -> None:
    if settings["slices"] or settings["system_version"] is not None:
        raise click.UsageError("--by shards takes neither --slice nor --system-version.")
    snapshots = merge_shards(shards, out=out)
    tell_written(snapshots, out)
    print_scores(score_all(snapshots), output_format)


def _blocks(merged: Merged) -> Iterator[Block]:
    rows: list[list[Cell]] = [
        [parent.name, *accuracy_figures(parent)[:2], taken]
        for parent, taken in zip(merged.parents, merged.taken, strict=True)
    ]
    yield Table(["parent", "matched", "accuracy", "answers taken"], rows, "<>>>")
    run, best = merged.score, max(merged.parents, key=lambda parent: parent.matched)
    yield Lines(
        [
            f"The merge matches {run.matched:,}, and the best single run ({best.name}) "
            f"{best.matched:,}. Choosing by the gold could reach {merged.upper_bound:,} "
            f"({percent(merged.upper_bound / run.questions)})."
        ]
    )
    yield from score_blocks([run], [], unasked_slices=False)
