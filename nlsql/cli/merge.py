from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.console.command import PATH, emit_report, format_option, tell
from nlsql.console.document import Block, Cell, Lines, Table
from nlsql.freezing.merge import Merged, merge
from nlsql.scoring.view import accuracy_figures, score_blocks
from nlsql.wording import percent


@click.command("merge")
@click.argument("snapshots", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The new snapshot.")
@click.option(
    "--by",
    type=click.Choice(["vote", "override", "retry", "rescue"]),
    required=True,
    help="How each answer is chosen. retry and rescue choose by the gold.",
)
@click.option(
    "--slice",
    "slices",
    multiple=True,
    metavar="KIND=VALUE",
    help="Where the second run overrides the first, as in difficulty=challenging. Repeatable.",
)
@click.option("--system-version", metavar="V", help="Record the version of the merged system.")
@format_option("markdown")
def command(snapshots: Sequence[Path], output_format: str, **settings: Any) -> None:
    """Combine frozen runs into a new one, with no database."""
    merged = merge(snapshots, **settings)
    tell(f"Wrote {merged.snapshot}")
    emit_report(output_format, merged.to_dict, _blocks(merged))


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
