from typing import Any

import click

from nlsql.cli.execution import clock_options, execution_options
from nlsql.cli.inputs import gold_options, system_version_option
from nlsql.cli.pipeline import estimate_option, one_run_options, show_estimate
from nlsql.cli.score import print_scores, score_format_option
from nlsql.console.command import out_option, rule_option, tell
from nlsql.console.progress import progress_bar
from nlsql.pipeline.configuration import Configuration
from nlsql.pipeline.models.model import Model
from nlsql.scoring.score import score_all


@click.command("generate")
@gold_options
@out_option("DIR", "The folder for the snapshot.")
@one_run_options
@estimate_option
@execution_options
@clock_options
@rule_option(default="bird")
@system_version_option
@score_format_option
def command(config: Configuration, model: Model, output_format: str, **settings: Any) -> None:
    """Answer a gold file's questions with a model, and freeze the run."""
    from nlsql.pipeline.runs.generate import generate_all
    from nlsql.pipeline.runs.job import Plan

    with progress_bar("Answering") as progress:
        plans = [Plan(config.name, config, model)]
        snapshots = generate_all(plans, on_estimate=show_estimate, progress=progress, **settings)
    if not settings["estimate_only"]:
        tell(f"Wrote {snapshots[0]}")
        print_scores(score_all(snapshots, per_question=output_format == "jsonl"), output_format)
