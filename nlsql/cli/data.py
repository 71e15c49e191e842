from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from nlsql.cli.execution import PATH_OR_URL
from nlsql.cli.inputs import allow_missing_option, field_option, gold_field_option, strata_option
from nlsql.console.command import (
    PATH,
    REQUIREMENT_FAILED,
    emit_report,
    format_option,
    out_option,
    repeatable_option,
)
from nlsql.console.document import Lines
from nlsql.console.progress import progress_bar
from nlsql.datasets.catalogue import DATASETS
from nlsql.wording import count

_MIB = 1 << 20


@click.group("data")
def command() -> None:
    """Download, verify, sample, load and copy the data that runs need."""


def _known_names(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    return [name for name in DATASETS if name.startswith(typed)]


@command.command(epilog=f"NAME is one of: {', '.join(DATASETS)}.")
@click.argument("names", nargs=-1, required=True, metavar="NAME...", shell_complete=_known_names)
@out_option("DIR", "Each NAME is saved in a folder of its own, in here.")
@click.option("--url", metavar="URL", help="A mirror: the file, or with a final / its folder.")
@click.option("--sha256", metavar="DIGEST", help="Refuse a download that has another digest.")
@click.option(
    "--max-size",
    type=click.IntRange(1),
    metavar="MIB",
    help="The most to download, and to unpack.  [default: set for each data set]",
)
@format_option()
def download(
    names: Sequence[str], max_size: int | None, output_format: str, **options: Any
) -> None:
    """Download data sets from their owners. An interrupted download resumes."""
    from nlsql.datasets.download import download_data

    with _step_bars() as progress:
        limit = max_size and max_size * _MIB
        downloads = download_data(names, max_size=limit, progress=progress, **options)
    blocks = (block for download in downloads for block in download.blocks())
    emit_report(output_format, lambda: {"datasets": [d.to_dict() for d in downloads]}, blocks)


@command.command()
@click.argument("directory", type=PATH)
@format_option()
def verify(directory: Path, output_format: str) -> int:
    """Check the downloads in DIRECTORY against their SHA256SUMS."""
    from nlsql.datasets.download import verify_data

    check = verify_data(directory)
    emit_report(output_format, check.to_dict, check.blocks())
    return 0 if check.verified else REQUIREMENT_FAILED


@command.command()
@click.option("--gold", type=PATH, required=True, help="The questions to draw from.")
@gold_field_option
@click.option("--size", type=int, required=True, metavar="N", help="How many to draw.")
@click.option("--seed", type=int, required=True, metavar="S", help="Chooses the sample.")
@strata_option
@repeatable_option(
    "--pred predictions", None, "Also cut this run's predictions down to the sample.", type=PATH
)
@field_option
@allow_missing_option
@out_option("FILE", "The file for the sample, in JSON Lines.")
@format_option()
def sample(by: Sequence[str], output_format: str, **options: Any) -> None:
    """Draw a seeded, stratified sample of a gold file."""
    from nlsql.datasets.sample import sample_gold

    drawn = sample_gold(by=by or None, **options)
    emit_report(output_format, drawn.to_dict, drawn.blocks())


@command.command()
@click.argument("dump_dir", type=PATH)
@out_option("FILE", "The new SQLite database.")
@format_option()
def stackexchange(dump_dir: Path, out: Path, output_format: str) -> None:
    """Load a Stack Exchange XML dump into the demo's schema."""
    from nlsql.datasets.stackexchange import load_stackexchange

    with _step_bars() as show:
        site = load_stackexchange(dump_dir, out=out, progress=lambda *at: show("Loading", *at))
    emit_report(output_format, site.to_dict, site.blocks())


@command.command(short_help="Copy a SQLite file into another engine.")
@click.argument("source", type=PATH)
@click.argument("target", type=PATH_OR_URL)
@click.option("--keep-case", is_flag=True, help="Do not put names in lower case for PostgreSQL.")
@format_option()
def copy(source: Path, target: str, keep_case: bool, output_format: str) -> None:
    """Copy the SQLite file SOURCE into TARGET: a PostgreSQL, MySQL or DuckDB URL.

    No table is ever overwritten.
    """
    from nlsql.engines.copy.database import copy_database

    with progress_bar("Copying rows") as progress:
        tables = copy_database(source, target, keep_case=keep_case, progress=progress)
    listed = [{"name": name, "rows": rows} for name, rows in tables.items()]
    line = f"Copied {count(sum(tables.values()), 'row')} in {count(len(tables), 'table')}"
    emit_report(output_format, lambda: {"tables": listed}, [Lines([line])])


@contextmanager
def _step_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function of (step, bytes done, bytes due), which shows each step's bar in turn."""
    current, show = "", None

    def update(step: str, done: int, total: int) -> None:
        nonlocal current, show
        if step != current:
            bar.close()
            current, show = step, bar.enter_context(progress_bar(f"{step} (MiB)"))
        if show:
            show(done // _MIB, total // _MIB)

    with ExitStack() as bar:
        yield update
