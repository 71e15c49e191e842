"""The options of every command that runs the pipeline."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from nlsql.console.command import (
    PATH,
    count_option,
    emit_jsonl,
    emit_report,
    options,
    repeatable_option,
    tell,
)
from nlsql.console.document import Lines
from nlsql.pipeline.configuration import Configuration, choose, parse_options, read_configurations
from nlsql.pipeline.models.allowance import Estimate
from nlsql.pipeline.models.calls import Calling
from nlsql.pipeline.models.model import Model, read_models, resolve, short_name

# Each sets a field of every --model: (flag, type, metavar, help).
_SETTINGS = {
    "api_base": ("--api-base", str, "URL", "The address of an OpenAI-compatible or own server."),
    "api_key_env": (
        "--api-key-env",
        str,
        "NAME",
        "The environment variable that holds the key.  [default: the provider's]",
    ),
    "temperature": ("--temperature", float, "T", f"[default: {Model.temperature:g}]"),
    "max_tokens": ("--max-tokens", int, "N", "The most tokens that a reply may have."),
    "timeout": (
        "--model-timeout",
        float,
        "SECONDS",
        f"Retry a request that takes longer.  [default: {Model.timeout:g}]",
    ),
    "requests_per_minute": (
        "--requests-per-minute",
        float,
        "N",
        "The provider's rate limit. Requests stay at 80% of it.",
    ),
    "tokens_per_minute": (
        "--tokens-per-minute",
        float,
        "N",
        "The provider's rate limit. Requests stay at 80% of it.",
    ),
    "requests_per_day": ("--requests-per-day", int, "N", "Stop when this daily quota is used up."),
    "tokens_per_day": ("--tokens-per-day", int, "N", "Stop when this daily quota is used up."),
    "input_price": ("--input-price", float, "USD", "The price of a million tokens sent."),
    "output_price": ("--output-price", float, "USD", "The price of a million tokens received."),
}

_model_options = options(
    click.option(
        "--model",
        "model_names",
        metavar="MODEL",
        multiple=True,
        required=True,
        help="A name in the --models file, or LiteLLM's provider/model.",
    ),
    click.option("--models", "models_file", type=PATH, help="A TOML file of named models."),
    *(
        click.option(flag, f"model_{setting}", type=kind, metavar=metavar, help=text)
        for setting, (flag, kind, metavar, text) in _SETTINGS.items()
    ),
    count_option(
        "--concurrency",
        Calling.concurrency,
        "Requests to have under way at once.",
        least=1,
        most=256,
    ),
    count_option(
        "--retries",
        Calling.retries,
        "Further attempts at a request, before an outage stops the run.",
    ),
    click.option("--budget", type=float, metavar="USD", help="The most that the run may cost."),
    click.option("--trace", is_flag=True, help="Send every call to Langfuse."),
)

_config_option = click.option(
    "--config",
    default="A",
    show_default=True,
    metavar="NAME",
    help="The configuration: A to G, or one in the --configs file.",
)

_configuration_options = options(
    click.option("--configs", type=PATH, metavar="FILE", help="Your own configurations, in TOML."),
    repeatable_option(
        "--set changes", "OPTION=VALUE", "Change an option of the configuration, as in samples=3."
    ),
    click.option(
        "--fewshot", type=PATH, metavar="FILE", help="Training questions to draw examples from."
    ),
    click.option(
        "--glossary", type=PATH, metavar="FILE", help="Your business terms, and what they mean."
    ),
    click.option("--embedder", metavar="NAME", help="The embedding model.  [default: a local one]"),
)

estimate_option = click.option(
    "--estimate", "estimate_only", is_flag=True, help="Print what the run would take, and stop."
)


def show_estimate(estimate: Estimate) -> None:
    """With `--estimate`, it is the command's result. Otherwise it is a note before the run."""
    given, data = click.get_current_context().params, {"estimate": estimate.to_dict()}
    if not given.get("estimate_only"):
        tell(estimate.summary())
    elif given["output_format"] == "jsonl":
        emit_jsonl([data])
    else:
        emit_report(given["output_format"], lambda: data, [Lines([estimate.summary()])])


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options of models, passed on as `models`, `known_models` and `calling`.

    The command's `--no-cache` holds for replies too.
    """

    @functools.wraps(command)
    def with_models(
        model_names: tuple[str, ...],
        models_file: Path | None,
        concurrency: int,
        retries: int,
        budget: float | None,
        trace: bool,
        **rest: Any,
    ) -> Any:
        settings = {setting: rest.pop(f"model_{setting}") for setting in _SETTINGS}
        known = read_models(models_file) if models_file else {}
        models = [resolve(name, known, **settings) for name in dict.fromkeys(model_names)]
        calling = Calling(
            concurrency=concurrency,
            retries=retries,
            budget=budget,
            trace=trace,
            cache=not click.get_current_context().params.get("no_cache"),
            notify=tell,
        )
        return command(models=_told_apart(models), known_models=known, calling=calling, **rest)

    return _model_options(with_models)


def pipeline_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options, passed on as `configurations`, `models` and the keywords of a `Job`.

    `configurations` holds each one by name, with `--set` applied.
    """

    @functools.wraps(command)
    def with_pipeline(configs: Path | None, changes: Sequence[str], **rest: Any) -> Any:
        changed = parse_options(changes)
        configurations = {
            name: own.with_options(changed) for name, own in read_configurations(configs).items()
        }
        return command(configurations=configurations, **rest)

    return options(_configuration_options, model_options)(with_pipeline)


def _told_apart(models: list[Model]) -> list[Model]:
    """One model at two providers would otherwise have one name, and so one file."""
    names = [model.name for model in models]
    return [
        replace(model, name=short_name(model.id)) if names.count(model.name) > 1 else model
        for model in models
    ]


def one_run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """As `pipeline_options`, for a command that takes one `config` and one `model`."""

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

    return options(_config_option, pipeline_options)(with_one_of_each)
