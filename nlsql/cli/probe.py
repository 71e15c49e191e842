from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.analysis.probe.probe import DEFAULT_VARIANTS, probe
from nlsql.cli.execution import PATH_OR_URL, jobs_option
from nlsql.cli.views.probe import probe_blocks
from nlsql.console.command import PATH, Decorator, emit_report, examples_option, format_option, tell
from nlsql.console.progress import progress_bar
from nlsql.wording import count


def _fact_option(flag: str, metavar: str, text: str) -> Decorator:
    return click.option(flag, multiple=True, metavar=metavar, help=f"{text} Repeatable.")


@click.command("probe")
@click.argument("snapshot", type=PATH)
@click.option(
    "--db", type=PATH_OR_URL, required=True, metavar="DIR|FILE", help="The run's SQLite databases."
)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR|FILE.jsonl",
    help="Write a snapshot in which the suspect matches are marked.",
)
@click.option(
    "--scripts",
    type=PATH,
    metavar="DIR",
    default="counterexamples",
    show_default=True,
    help="Where each finding is saved, as a SQL script.",
)
@_fact_option("--unique", "TABLE.COLUMN", "No value repeats here.")
@_fact_option("--not-null", "TABLE.COLUMN", "This is never NULL.")
@_fact_option("--foreign-key", "TABLE.COLUMN=PARENT.COLUMN", "Every value has a parent.")
@click.option("--facts", "facts_file", type=PATH, metavar="FILE", help="Such facts, one a line.")
@click.option(
    "--variants",
    type=click.IntRange(1),
    metavar="N",
    default=DEFAULT_VARIANTS,
    show_default=True,
    help="The most variants to try for one pair.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    metavar="S",
    default=0,
    show_default=True,
    help="Chooses the variants.",
)
@examples_option("Findings to print in full, the shortest first.")
@jobs_option
@format_option("markdown")
def command(
    unique: Sequence[str],
    not_null: Sequence[str],
    foreign_key: Sequence[str],
    scripts: Path,
    examples: int,
    output_format: str,
    **options: Any,
) -> None:
    """Find matches that are luck, on small variants of their SQLite database."""
    given = {"unique": unique, "not-null": not_null, "foreign-key": foreign_key}
    facts = [f"{kind} {place}" for kind, places in given.items() for place in places]
    with progress_bar("Probing matches") as progress:
        result = probe(scripts=scripts, facts=facts, progress=progress, **options)
    if result.suspects:
        tell(f"Wrote {count(len(result.suspects), 'script')} to {scripts / result.score.name}")
    if result.snapshot:
        tell(f"Wrote {result.snapshot}")
    emit_report(output_format, result.to_dict, probe_blocks(result, examples))
