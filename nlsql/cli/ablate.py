from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.cli.execution import clock_options, execution_options
from nlsql.cli.inputs import gold_options, strata_option, system_version_option
from nlsql.cli.pipeline import estimate_option, pipeline_options, show_estimate
from nlsql.console.command import (
    PATH,
    emit_report,
    format_option,
    options,
    out_option,
    repeatable_option,
    rule_option,
    tell,
)
from nlsql.console.progress import progress_bar
from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.model import Model
from nlsql.wording import count

_report_options = options(
    repeatable_option(
        "--from snapshots",
        "DIR|FILE",
        "Print the tables of earlier runs, with no model or database.",
        type=PATH,
    ),
    click.option(
        "--min-lift",
        type=float,
        metavar="RATIO",
        help="Flag a step that adds less accuracy, as in 0.02 for two points.",
    ),
    format_option("markdown"),
)


def _print(
    snapshots: Sequence[Path], min_lift: float | None, output_format: str, rule: str | None = None
) -> None:
    """Print the ladder and the bake-off of earlier runs."""
    from nlsql.cli.views.ladder import ablation_blocks
    from nlsql.pipeline.runs.ladder import ladder

    ablation = ladder(snapshots, rule=rule, min_lift=min_lift)
    emit_report(output_format, ablation.to_dict, ablation_blocks(ablation))


_print_again = click.command(help=_print.__doc__)(_report_options(rule_option()(_print)))


class _RunOrPrintAgain(click.Command):
    """With `--from`, what a run requires is neither required nor accepted."""

    def make_context(
        self,
        info_name: str | None,
        args: list[str],
        parent: click.Context | None = None,
        **extra: Any,
    ) -> click.Context:
        if any(argument.partition("=")[0] == "--from" for argument in args):
            return _print_again.make_context(f"{info_name} --from DIR", args, parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command("ablate", cls=_RunOrPrintAgain)
@gold_options
@out_option("DIR", "The folder for the snapshots.")
@repeatable_option("--config", "NAMES", "Configurations to run, as in A,B,C.", default="all")
@click.option(
    "--size",
    type=int,
    metavar="N",
    help="Run a random sample of this many questions.  [default: all]",
)
@click.option(
    "--seed", type=int, default=0, show_default=True, metavar="S", help="Chooses the sample."
)
@strata_option
@_report_options
@pipeline_options
@estimate_option
@execution_options
@clock_options
@rule_option(default="bird")
@system_version_option
def command(
    config: Sequence[str],
    configurations: Mapping[str, Configuration],
    models: Sequence[Model],
    by: Sequence[str],
    snapshots: Sequence[Path],
    min_lift: float | None,
    output_format: str,
    **settings: Any,
) -> None:
    """Run configurations by models, and show what each step and each model earns.

    Repeat --model for a bake-off.
    """
    from nlsql.pipeline.runs.ablate import choose_configurations, run_ablation
    from nlsql.pipeline.runs.ladder import check_min_lift

    check_min_lift(min_lift)
    names = [name.strip() for names in config for name in names.split(",") if name.strip()]
    chosen = choose_configurations(names, configurations, has_pool=settings["fewshot"] is not None)
    with progress_bar("Answering") as progress:
        snapshots = run_ablation(
            chosen, models, by=by or None, on_estimate=show_estimate, progress=progress, **settings
        )
    if snapshots:
        tell(f"Wrote {count(len(snapshots), 'snapshot')} to {settings['out']}")
        _print(snapshots, min_lift, output_format)
