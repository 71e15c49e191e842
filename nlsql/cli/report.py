from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.console.command import PATH, emit_report, format_option, out_option
from nlsql.console.document import Lines
from nlsql.files.disk import refuse_to_overwrite
from nlsql.labels.config import load_config
from nlsql.labels.flags import allow_partial_option, verdict_options
from nlsql.labels.judging import Readiness
from nlsql.wording import count


@click.command("report")
@click.argument("snapshots", nargs=-1, required=True, type=PATH)
@out_option("HTML", "The file to write.")
@click.option("--no-rows", is_flag=True, help="Leave out every value of a database, and all prose.")
@verdict_options
@allow_partial_option
@format_option()
def command(
    snapshots: Sequence[Path],
    out: Path,
    no_rows: bool,
    labels: Sequence[Path],
    config: Path | None,
    output_format: str,
    **flags: Any,
) -> None:
    """Write one HTML file in which to read, compare and label runs, oldest first.

    Pairs get the gate's verdicts, under the settings in [tool.nlsql-gate].
    """
    from nlsql.report.write import write_report

    configured = load_config(config)
    refuse_to_overwrite(out, filter(None, [configured.path]))
    written = write_report(
        snapshots,
        out=out,
        labels=configured.labels_for(snapshots, labels),
        policy=configured.settings(Readiness, flags),
        no_rows=no_rows,
    )
    what = f"{count(len(written.runs), 'run')}, {written.size / 1e6:.1f} MB"
    if written.no_rows:
        what += ", no database values"
    line = f"Wrote {out} ({what}). Open it in a browser."
    emit_report(output_format, written.to_dict, [Lines([line])])
