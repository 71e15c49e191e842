"""The `nlsql` command. Each subcommand is the `command` of the module that has its name."""

from importlib import import_module
from typing import NoReturn

import click

from nlsql import _core
from nlsql.console.command import SETTINGS
from nlsql.console.command import run as run_command  # The subcommand's module takes `run`.

# By job. The summaries stand here, so that --help imports no command.
_JOBS = {
    "Start": {
        "demo": "Run a small example, in a new folder.",
        "init": "Set up a project that gates your own system.",
    },
    "Gate your own system (then decide with nlsql-gate)": {
        "run": "Ask your system its questions, and save a snapshot.",
        "label": "Review the answers that have no verdict yet.",
        "judge": "Have a model review them.",
    },
    "Score predictions": {
        "freeze": "Run predicted and gold SQL once, and save a snapshot.",
        "score": "Print the accuracy of snapshots.",
        "compare": "Show what a new run fixed and broke.",
        "merge": "Combine runs by a vote, or put shards together.",
    },
    "Explain a run": {
        "report": "Write an HTML page to read, compare and label runs in.",
        "diagnose": "Say why answers do not match.",
        "ceiling": "Measure what a fix to the SQL would gain.",
    },
    "Check a benchmark": {
        "check-gold": "Find gold queries that may be wrong.",
        "probe": "Find answers that match only by luck.",
        "audit": "Check the verdicts that another harness stored.",
        "data": "Download, sample and copy questions and databases.",
    },
    "Use the reference pipeline": {
        "ask": "Answer one question with a model.",
        "generate": "Answer a file of questions with a model.",
        "ablate": "Measure what each step and each model adds.",
    },
}
_SUMMARIES = {name: summary for job in _JOBS.values() for name, summary in job.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_SUMMARIES)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _SUMMARIES))
        for job, summaries in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), text) for name, text in summaries.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command


@click.group(cls=_LazyGroup, context_settings=SETTINGS)
@click.version_option(_core.VERSION, prog_name="nlsql-gate")
def nlsql() -> None:
    """Run a text-to-SQL system's answers once, then score and explain them.

    New here? Try: nlsql demo demo
    """


def main() -> NoReturn:
    run_command(nlsql, "nlsql")
