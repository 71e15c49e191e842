import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from nlsql.cli.execution import execution_options
from nlsql.cli.inputs import gold_options, system_version_option
from nlsql.cli.models import model_options
from nlsql.cli.pipeline import config_option, one_model, pipeline_options
from nlsql.cli.score import print_scores, score_format_option
from nlsql.console.command import PATH, emit, emit_json, rule_option, tell
from nlsql.console.progress import progress_bar
from nlsql.scoring.score import score_all

if TYPE_CHECKING:
    from nlsql.pipeline.configuration import Configuration
    from nlsql.pipeline.models.client import Estimate
    from nlsql.pipeline.models.model import Model


@click.command("generate")
@gold_options
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder for the snapshot.")
@config_option
@pipeline_options
@model_options
@click.option(
    "--estimate", "estimate_only", is_flag=True, help="Print what the run would take, and stop."
)
@execution_options
@rule_option(default="bird")
@system_version_option
@score_format_option
def command(
    config: str,
    configurations: "Mapping[str, Configuration]",
    models: "Sequence[Model]",
    estimate_only: bool,
    output_format: str,
    **settings: Any,
) -> None:
    """Answer a gold file's questions with a model, and freeze the run."""
    from nlsql.pipeline.configuration import choose
    from nlsql.pipeline.runs.generate import Plan, generate_all

    estimates: list[Estimate] = []
    show = estimates.append if estimate_only else lambda estimate: tell(estimate.summary())
    plan = Plan(config, choose(config, configurations), one_model(models))
    with progress_bar("Answering") as progress:
        snapshots = generate_all(
            [plan], estimate_only=estimate_only, on_estimate=show, progress=progress, **settings
        )
    if estimate_only and output_format == "json":
        emit_json({"estimate": estimates[0].to_dict()})
    elif estimate_only and output_format == "jsonl":
        emit(json.dumps({"estimate": estimates[0].to_dict()}) + "\n")
    elif estimate_only:
        emit(estimates[0].summary() + "\n")
    else:
        tell(f"Wrote {snapshots[0]}")
        print_scores(score_all(snapshots, per_question=output_format == "jsonl"), output_format)
