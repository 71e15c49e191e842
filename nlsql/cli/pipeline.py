"""The options of every command that runs the pipeline."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.cli.models import model_options
from nlsql.console.command import PATH, options, repeatable_option
from nlsql.pipeline.configuration import Configuration, choose, parse_options, read_configurations
from nlsql.pipeline.models.model import Model

_config_option = click.option(
    "--config",
    default="A",
    show_default=True,
    metavar="NAME",
    help="The configuration: A to G, or one in the --configs file.",
)

_with_options = options(
    click.option("--configs", type=PATH, metavar="FILE", help="Your own configurations, in TOML."),
    repeatable_option(
        "--set settings", "OPTION=VALUE", "Change an option of the configuration, as in samples=3."
    ),
    click.option(
        "--fewshot", type=PATH, metavar="FILE", help="Training questions to draw examples from."
    ),
    click.option("--glossary", type=PATH, metavar="FILE", help="Business hints."),
    click.option("--embedder", metavar="NAME", help="The embedding model.  [default: a local one]"),
)


def pipeline_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, passed on as `configurations`, `fewshot`, `glossary` and `embedder`.

    `configurations` holds each one by name, with `--set` applied.
    """

    @functools.wraps(command)
    def with_configurations(configs: Path | None, settings: Sequence[str], **rest: Any) -> Any:
        changes = parse_options(settings)
        known = {n: c.with_options(changes) for n, c in read_configurations(configs).items()}
        return command(configurations=known, **rest)

    return _with_options(with_configurations)


def one_run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The pipeline's and the models' options, for a command that takes one `config` and one
    `model`."""

    @functools.wraps(command)
    def with_one_of_each(
        config: str,
        configurations: Mapping[str, Configuration],
        models: Sequence[Model],
        **rest: Any,
    ) -> Any:
        if len(models) != 1:
            advice = "Several can vote, with --set vote_models=a,b."
            raise click.UsageError(f"Give one --model. {advice}")
        return command(config=choose(config, configurations), model=models[0], **rest)

    return options(_config_option, pipeline_options, model_options)(with_one_of_each)
