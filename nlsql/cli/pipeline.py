"""The options of every command that runs the pipeline."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nlsql.console.command import PATH, options

if TYPE_CHECKING:
    from nlsql.pipeline.models.model import Model

config_option = click.option(
    "--config",
    default="A",
    show_default=True,
    metavar="NAME",
    help="The configuration: A to G, or one in the --configs file.",
)

_with_options = options(
    click.option("--configs", type=PATH, metavar="FILE", help="Your own configurations, in TOML."),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="OPTION=VALUE",
        help="Change an option of the configuration, as in samples=3. Repeatable.",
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
        from nlsql.pipeline.configuration import parse_options, read_configurations

        changes = parse_options(settings)
        known = {n: c.with_options(changes) for n, c in read_configurations(configs).items()}
        return command(configurations=known, **rest)

    return _with_options(with_configurations)


def one_model(models: "Sequence[Model]") -> "Model":
    if len(models) != 1:
        raise click.UsageError("Give one --model. Several can vote, with --set vote_models=a,b.")
    return models[0]
