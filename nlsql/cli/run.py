import json
import shlex
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from nlsql.cli.execution import (
    accept_option,
    clock_options,
    execution_flags,
    row_options,
    spending_options,
)
from nlsql.cli.freeze import print_estimate
from nlsql.cli.inputs import (
    block_option,
    gold_field_option,
    mapping_option,
    skip_missing_db_option,
    system_version_option,
)
from nlsql.cli.score import print_scores, score_format_option
from nlsql.cli.system import header_option, system_options, table_option
from nlsql.configuration.run import RunSettings, configured_snapshot, run_settings
from nlsql.configuration.tables import find_tables
from nlsql.console.command import (
    PATH,
    count_option,
    out_option,
    rule_option,
    tell,
)
from nlsql.console.progress import progress_bar
from nlsql.console.sharing import share_process
from nlsql.files.disk import real_path
from nlsql.scoring.score import score_all
from nlsql.systems.run import Onlooker, estimate_golds, run_with

_DEFAULTS = RunSettings()


def _json_or_text(value: str) -> object:
    try:
        return json.loads(value)
    except ValueError:
        return value


@click.command("run")
@click.option("--gold", type=PATH, metavar="SUITE", help="The questions, and what each expects.")
@out_option("DIR", "The folder for the snapshot.", required=False)
@click.option("--name", metavar="NAME", help=f"Write DIR/NAME.jsonl.  [default: {_DEFAULTS.name}]")
@system_options
@count_option("--repeat", _DEFAULTS.repeat, "Ask each question this often.", 1, 1000)
@click.option(
    "--system-timeout",
    type=float,
    metavar="SECONDS",
    help=f"Fail a call after this long.  [default: {_DEFAULTS.system_timeout:g}]",
)
@count_option("--concurrency", _DEFAULTS.concurrency, "Calls to make at once.", 1, 256)
@count_option("--retries", _DEFAULTS.retries, "Further attempts after a rate limit.", 0, 100)
@count_option(
    "--max-reply", _DEFAULTS.max_reply, "A longer reply fails its question.", 1, 64, "MIB"
)
@header_option
@table_option(
    "--request-field request_fields", "OURS=THEIRS", "Where the request is to hold a field."
)
@table_option(
    "--request-constant request_constants",
    "PATH=VALUE",
    "Add JSON or text to every request.",
    read=_json_or_text,
)
@mapping_option("--reply-field reply_fields", "the system's")
@block_option
@click.option("--fresh", is_flag=True, help="Discard the replies of an interrupted run.")
@execution_flags
@spending_options
@clock_options
@rule_option(otherwise=_DEFAULTS.rule)
@accept_option
@row_options
@system_version_option
@gold_field_option
@skip_missing_db_option
@click.option(
    "--config",
    type=PATH,
    metavar="TOML",
    help="Read settings from here, not from pyproject.toml or nlsql.toml.",
)
@score_format_option
def command(
    config: Path | None, fresh: bool, estimate: bool, output_format: str, **flags: Any
) -> None:
    """Ask your own system a suite's questions, and freeze its replies into a snapshot.

    Settings are also read from nlsql.toml, or from [tool.nlsql] in pyproject.toml.
    """
    source = click.get_current_context().get_parameter_source
    given = {
        name: own for name, own in flags.items() if source(name) is ParameterSource.COMMANDLINE
    }
    settings = run_settings(config, given)
    if estimate:
        print_estimate(estimate_golds(settings), output_format)
        tell("This counts only the gold, since the system was not asked.")
        return
    if "headers" in given and not settings.system_url:
        raise click.UsageError("--header needs --system-url.")
    onlooker = Onlooker(step=progress_bar, tell=tell, before_importing=share_process)
    with _ending_as_on_ctrl_c():
        snapshot = run_with(settings, onlooker, fresh=fresh)
    tell(f"Wrote {snapshot}")
    print_scores(score_all([snapshot], per_question=output_format == "jsonl"), output_format)
    tell("That accuracy ignores your labels.")
    tell(f"To decide on a release, run: {_gate_command(snapshot, config)}")


@contextmanager
def _ending_as_on_ctrl_c() -> Iterator[None]:
    """The system's commands have process groups of their own, and would outlive a plain kill."""
    with ExitStack() as stack:
        for number in (own for own in signal.Signals if own.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(number) is signal.SIG_DFL:  # nohup ignores one.
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _gate_command(snapshot: Path, config: Path | None) -> str:
    tables, words = find_tables(config), ["nlsql-gate"]
    if config:
        words += ["--config", str(config)]
    is_default = (
        "out" in tables.run.values
        and "responses" not in tables.gate.values
        and real_path(configured_snapshot(tables.run)) == real_path(snapshot)
    )
    return shlex.join(words if is_default else [*words, "--responses", str(snapshot)])
