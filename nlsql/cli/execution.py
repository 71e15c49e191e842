"""The options of every command that runs SQL."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from nlsql.console.command import count_option, options, repeatable_option
from nlsql.engines.billing import DEFAULT_MAX_BYTES_BILLED
from nlsql.engines.execution import Limits
from nlsql.engines.registry import entry_for
from nlsql.wording import size

_DEFAULTS = Limits()

# Completes as a path does, but stays text, since a `Path` would spoil a URL.
PATH_OR_URL = click.Path(readable=False)

jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    metavar="N",
    help="Queries to run at once.  [default: one a core]",
)

clock_options = options(
    click.option(
        "--as-of",
        metavar="TIME",
        help="Pin the clock that queries read, at a time such as 2024-02-11T12:00:00Z, or now.",
    ),
    click.option(
        "--timezone",
        metavar="ZONE",
        help="Run the queries in this time zone, such as Asia/Tokyo.",
    ),
)
"""Passed on as `as_of` and `timezone`, which `Clock.parse` takes."""

row_options = options(
    count_option(
        "--keep-rows",
        _DEFAULTS.keep_rows,
        "Rows of each result to keep. The exact rules need none.",
    ),
    click.option("--no-rows", is_flag=True, help="Keep digests and no rows, for private data."),
)

spending_options = options(
    click.option(
        "--max-run-bytes",
        metavar="SIZE",
        help="Stop before BigQuery would bill more for the whole run, such as 1TiB.",
    ),
    click.option(
        "--estimate", is_flag=True, help="Show what BigQuery would bill for, and run nothing."
    ),
)

_db_option = functools.partial(click.option, "--db", type=PATH_OR_URL, metavar="DIR|FILE|URL")
_DB_HELP = (
    "A SQLite or DuckDB file, a folder of <db_id>/<db_id>.sqlite or <db_id>.sqlite, or a "
    "URL such as postgresql://, mysql://, duckdb:// or snowflake://, which may hold {db_id}."
)
db_option = _db_option(help=_DB_HELP)

execution_flags = options(
    _db_option(multiple=True, help=f"{_DB_HELP} freeze and run take one for each engine."),
    click.option(
        "--data-version",
        metavar="V",
        help="Name the state of a live server's data, so that its results can be cached.",
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        default=_DEFAULTS.timeout,
        help=f"Stop a query after this long.  [default: {_DEFAULTS.timeout:g}]",
    ),
    count_option("--max-rows", _DEFAULTS.max_rows, "Stop a query that returns more rows.", least=1),
    count_option(
        "--max-memory",
        _DEFAULTS.max_memory >> 20,
        "Stop a query for which SQLite or DuckDB needs more memory.",
        least=16,
        metavar="MIB",
    ),
    click.option(
        "--max-bytes-billed",
        metavar="SIZE",
        help="Refuse a query for which BigQuery would bill more.  "
        f"[default: {size(DEFAULT_MAX_BYTES_BILLED)}]",
    ),
    jobs_option,
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
)


def _one_db(given: Sequence[str]) -> str:
    """As with any flag, the last counts. That must not quietly drop an engine."""
    if not given:
        raise click.UsageError("Missing option '--db'.")
    if len(given) > 1 and len({entry_for(db).name for db in given}) > 1:
        raise click.UsageError("This command works on one engine, so give one --db.")
    return given[-1]


def execution_options(command: Callable[..., Any], *, routes: bool = False) -> Callable[..., Any]:
    """Adds the options, passed on as `db`, `data_version`, `limits`, `jobs` and `cache`.

    A command that `routes` questions gets every `--db`, and may get none.
    """

    @functools.wraps(command)
    def with_limits(
        timeout: float, max_rows: int, max_memory: int, no_cache: bool, **rest: Any
    ) -> Any:
        if not routes:
            rest["db"] = _one_db(rest["db"])
        limits = Limits(
            timeout=timeout,
            max_rows=max_rows,
            max_memory=max_memory << 20,
            max_bytes_billed=rest.pop("max_bytes_billed"),
        )
        return command(limits=limits, cache=not no_cache, **rest)

    return execution_flags(with_limits)


accept_option = repeatable_option(
    "--accept", "WORD,…", "Let every answer differ from its gold in these ways."
)
