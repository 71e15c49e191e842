import json
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from nlsql import InputError
from nlsql.cli.pipeline import pipeline_options
from nlsql.pipeline.models.client import Calling
from nlsql.pipeline.models.model import Model, read_models, resolve

TOML = """\
[models.small]
id = "mistral/codestral-latest"
requests-per-minute = 60
parameters = { seed = 7 }

[models.local]
id = "qwen"
api_base = "http://127.0.0.1:8080/v1"
"""


def saved(text, encoding="utf-8"):
    Path("models.toml").write_bytes(text.encode(encoding))
    return "models.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_names_models(encoding):
    small, local = read_models(saved(TOML.replace("\n", "\r\n"), encoding)).values()
    assert small == Model(
        name="small", id="mistral/codestral-latest", requests_per_minute=60, parameters={"seed": 7}
    )
    assert local == Model(name="local", id="qwen", api_base="http://127.0.0.1:8080/v1")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("tokens_per_dy = 5", "did you mean tokens_per_day?"),
        ('api_key = "sk-hunter2hunter2"', "name that in api_key_env"),
        ('api_key_env = "gsk_hunter2hunter2"', "not the key itself"),
        ('parameters = { api_key = "hunter2" }', "with no key"),
        ("requests_per_minute = 0", "above 0"),
        ("timeout = nan", "above 0"),
        ("max_tokens = true", "whole number"),
        ("input_price = 1", "both input_price and output_price"),
        ("temperature = ", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(line, said):
    with pytest.raises(InputError) as raised:
        read_models(saved(f"{TOML}{line}\n"))
    assert str(raised.value).startswith("models.toml, line 9: ")
    assert said in str(raised.value)
    assert "hunter2" not in f"{raised.value} {raised.value.details}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "has no"),
        ("[models.a]\ntimeout = 1", "line 1: model a: needs id"),
        ('[models.gpt-4.1]\nid = "x"', "quote a model's name"),
        ('[models."../a"]\nid = "x"', "names files"),
    ],
)
def test_a_file_without_usable_models_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        read_models(saved(text))


@pytest.mark.parametrize(
    "url", ["127.0.0.1:8080", "", "ftp://h", "http://me:hunter2/x@h/v1", "http://me:hunter2#@h"]
)
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="must be a URL") as raised:
        Model(id="foo", api_base=url)
    assert "hunter2" not in str(raised.value)


def test_a_name_resolves_before_an_id_and_settings_go_on_top():
    known = read_models(saved(TOML))
    small = resolve("small", known, max_tokens=9, requests_per_minute=None)
    assert (small.max_tokens, small.requests_per_minute) == (9, 60)
    assert resolve("ollama/qwen2.5:7b", known).name == "qwen2.5-7b"
    with pytest.raises(InputError, match="give one of small, local"):
        resolve("smal", known)


@pytest.mark.parametrize("settings", [{"concurrency": 0}, {"budget": float("nan")}, {"budget": -1}])
def test_bad_calling_settings_are_refused(settings):
    with pytest.raises(InputError, match="must be"):
        Calling(**settings)


def test_the_flags_give_models_and_settings():
    @click.command()
    @pipeline_options
    @click.option("--no-cache", is_flag=True)
    def command(models, known_models, calling, **_):
        shown = [[m.name, m.timeout] for m in models], list(known_models)
        click.echo(json.dumps([*shown, calling.budget, calling.cache]))

    flags = "--model small --model groq/x --model mistral/x --model-timeout 5 --budget 2 --no-cache"
    done = CliRunner().invoke(command, [*flags.split(), "--models", saved(TOML)])
    models = [["small", 5], ["groq-x", 5], ["mistral-x", 5]]
    assert json.loads(done.output) == [models, ["small", "local"], 2, False]
