from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.analysis.probe.probe import DEFAULT_VARIANTS, probe
from nlsql.cli.execution import PATH_OR_URL, jobs_option
from nlsql.cli.views.probe import probe_blocks
from nlsql.console.command import (
    PATH,
    count_option,
    emit_report,
    format_option,
    out_option,
    repeatable_option,
    tell,
)
from nlsql.console.progress import progress_bar
from nlsql.wording import count


@click.command("probe")
@click.argument("snapshot", type=PATH)
@click.option(
    "--db", type=PATH_OR_URL, required=True, metavar="DIR|FILE|URL", help="The run's databases."
)
@click.option("--data-version", metavar="V", help="The data version that the run was frozen with.")
@out_option(
    "DIR|FILE.jsonl", "Write a snapshot in which the suspect matches are marked.", required=False
)
@click.option(
    "--scripts",
    type=PATH,
    metavar="DIR",
    default="counterexamples",
    show_default=True,
    help="Where each finding is saved, as a SQL script.",
)
@repeatable_option("--unique", "TABLE.COLUMN", "No value repeats in this column.")
@repeatable_option("--not-null", "TABLE.COLUMN", "This column is never NULL.")
@repeatable_option("--not-empty", "TABLE", "This table always has a row.")
@repeatable_option(
    "--foreign-key",
    "TABLE.COLUMN=PARENT.COLUMN",
    "Every value of the first column is in the second.",
)
@click.option(
    "--facts",
    "facts_file",
    type=PATH,
    metavar="FILE",
    help="A file of facts like the four above, one on each line.",
)
@click.option("--learn-facts", is_flag=True, help="Also take such facts from today's rows.")
@click.option("--write-facts", type=PATH, metavar="FILE", help="Save the facts, to edit them.")
@count_option("--variants", DEFAULT_VARIANTS, "The most variants to try for one pair.", least=1)
@count_option("--seed", 0, "Chooses the variants.", metavar="S")
@count_option("--examples", 1, "Findings to print in full, the shortest first.")
@jobs_option
@format_option("markdown")
def command(
    unique: Sequence[str],
    not_null: Sequence[str],
    not_empty: Sequence[str],
    foreign_key: Sequence[str],
    scripts: Path,
    examples: int,
    output_format: str,
    **options: Any,
) -> None:
    """Find matches that are luck, on small variants of their database."""
    given = {
        "unique": unique,
        "not-null": not_null,
        "not-empty": not_empty,
        "foreign-key": foreign_key,
    }
    facts = [f"{kind} {place}" for kind, places in given.items() for place in places]
    with progress_bar("Probing matches") as progress:
        result = probe(scripts=scripts, facts=facts, progress=progress, **options)
    if result.suspects:
        tell(f"Wrote {count(len(result.suspects), 'script')} to {scripts / result.score.name}")
    if options["write_facts"]:
        tell(f"Wrote {options['write_facts']}")
    if result.snapshot:
        tell(f"Wrote {result.snapshot}")
    emit_report(output_format, result.to_dict, probe_blocks(result, examples))
