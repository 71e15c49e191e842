from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from nlsql.cli import data_copy
from nlsql.cli.inputs import allow_missing_option, field_option, gold_field_option
from nlsql.console.command import PATH, REQUIREMENT_FAILED, emit_report, format_option
from nlsql.console.progress import progress_bar
from nlsql.datasets.catalogue import DATASETS

_MIB = 1 << 20


@click.group("data")
def command() -> None:
    """Download, verify, sample, load and copy the data that runs need."""


command.add_command(data_copy.command)


def _known_names(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    return [name for name in DATASETS if name.startswith(typed)]


@command.command(epilog=f"NAME is one of: {', '.join(DATASETS)}.")
@click.argument("names", nargs=-1, required=True, metavar="NAME...", shell_complete=_known_names)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="Gets a folder for each NAME.")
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
    from nlsql.datasets.verify import verify_data

    check = verify_data(directory)
    emit_report(output_format, check.to_dict, check.blocks())
    return 0 if check.verified else REQUIREMENT_FAILED


@command.command()
@click.option("--gold", type=PATH, required=True, help="The questions to draw from.")
@gold_field_option
@click.option("--size", type=int, required=True, metavar="N", help="How many to draw.")
@click.option("--seed", type=int, required=True, metavar="S", help="Decides which are drawn.")
@click.option(
    "--by",
    multiple=True,
    metavar="FIELD",
    help="A field to stratify by. Repeatable.  [default: difficulty, db_id]",
)
@click.option(
    "--pred", "predictions", type=PATH, multiple=True, help="A run to cut to match. Repeatable."
)
@field_option
@allow_missing_option
@click.option("--out", type=PATH, required=True, metavar="FILE", help="Gets the gold, as JSONL.")
@format_option()
def sample(by: Sequence[str], output_format: str, **options: Any) -> None:
    """Draw a seeded, stratified sample of a gold file."""
    from nlsql.datasets.sample import sample_gold

    drawn = sample_gold(by=by or None, **options)
    emit_report(output_format, drawn.to_dict, drawn.blocks())


@command.command()
@click.argument("dump_dir", type=PATH)
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The new SQLite database.")
@format_option()
def stackexchange(dump_dir: Path, out: Path, output_format: str) -> None:
    """Load a Stack Exchange XML dump into the demo's schema."""
    from nlsql.datasets.stackexchange import load_stackexchange

    with _step_bars() as show:
        site = load_stackexchange(dump_dir, out=out, progress=lambda *at: show("Loading", *at))
    emit_report(output_format, site.to_dict, site.blocks())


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
