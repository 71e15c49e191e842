from pathlib import Path

import click

from nlsql.cli.execution import PATH_OR_URL
from nlsql.console.command import PATH, emit, emit_json, format_option
from nlsql.console.progress import progress_bar
from nlsql.wording import count


@click.command("copy")
@click.argument("source", type=PATH)
@click.argument("target", type=PATH_OR_URL)
@click.option("--keep-case", is_flag=True, help="Do not put names in lower case for PostgreSQL.")
@format_option()
def command(source: Path, target: str, keep_case: bool, output_format: str) -> None:
    """Copy the SQLite file SOURCE into TARGET: a PostgreSQL, MySQL or DuckDB URL.

    No table is ever overwritten.
    """
    from nlsql.engines.copy.database import copy_database

    with progress_bar("Copying rows") as progress:
        tables = copy_database(source, target, keep_case=keep_case, progress=progress)
    if output_format == "json":
        emit_json({"tables": [{"name": name, "rows": rows} for name, rows in tables.items()]})
    else:
        emit(f"Copied {count(sum(tables.values()), 'row')} in {count(len(tables), 'table')}\n")
