"""Which model to call, where, and within what limits."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from nlsql import _core
from nlsql.errors import InputError, StrPath
from nlsql.files.toml import parse_toml
from nlsql.pipeline.models.credentials import Address, secrets_in_environment


class Prices(NamedTuple):
    """In US dollars for a million tokens."""

    input: float
    output: float

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True, kw_only=True)
class Model:
    """A limit that is `None` is not stated. A key is never held, only its variable's name."""

    id: str
    """LiteLLM's `provider/model`, or the name that the server at `api_base` knows."""
    name: str = ""
    """For tables and files. By default, the last part of `id`."""
    api_base: str | None = field(default=None, repr=False)
    api_key_env: str | None = None
    temperature: float = 0.0
    max_tokens: int | None = None
    timeout: float = 120.0
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    requests_per_day: int | None = None
    tokens_per_day: int | None = None
    input_price: float | None = None
    output_price: float | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Sent with every completion: `seed`, `top_p`, `reasoning_effort` and the like."""

    def __post_init__(self) -> None:
        if not self.name and isinstance(self.id, str):
            object.__setattr__(self, "name", short_name(self.id.rpartition("/")[2]))
        for setting, (is_valid, expected) in _SETTINGS.items():
            value = getattr(self, setting)
            if not (value is None and setting not in _REQUIRED) and not is_valid(value):
                raise InputError("invalid_option", f"{setting} must be {expected}", option=setting)
        if (self.input_price is None) != (self.output_price is None):
            stated = "output_price" if self.input_price is None else "input_price"
            cause = "state both input_price and output_price, or neither"
            raise InputError("invalid_option", cause, option=stated)
        if self.api_base is not None:
            Address.parse(self.api_base)

    @property
    def address(self) -> Address | None:
        """Where calls go, if not to the provider's own service. LiteLLM's variables count."""
        prefix, slash, _ = self.id.partition("/")
        provider = prefix.removesuffix("_chat") if slash else _provider_of_bare(self.id)
        variables = (f"{provider.upper()}_{suffix}" for suffix in ("BASE_URL", "API_BASE"))
        text = self.api_base or next(filter(None, map(os.environ.get, variables)), None)
        return Address.parse(text) if text else None

    @property
    def identity(self) -> str:
        """The same for all entries that one service answers, whatever their names and keys."""
        address = self.address
        return json.dumps([self.id, address and address.identity])

    @property
    def prices(self) -> Prices | None:
        if self.input_price is None or self.output_price is None:
            return None
        return Prices(self.input_price, self.output_price)

    @property
    def secrets(self) -> list[str]:
        """All that a server could have been sent, and so could echo."""
        address = self.address
        key = os.environ.get(self.api_key_env or "", "").strip()
        return [key, *secrets_in_environment(), *(address.secrets if address else ())]


def short_name(text: str) -> str:
    """Fit to be a part of a file's name."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-") or "model"


def _provider_of_bare(model_id: str) -> str:
    return "anthropic" if model_id.startswith("claude") else "openai"


def _matches(pattern: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value))


def is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf


def _are_parameters(value: Any) -> bool:
    try:
        json.dumps(dict(value))
    except (TypeError, ValueError):
        return False
    return isinstance(value, Mapping) and not value.keys() & {*_SETTINGS, *_OUR_PARAMETERS}


_Check = tuple[Callable[[Any], bool], str]
_AMOUNT: _Check = (is_amount, "a number, 0 or more")
_POSITIVE: _Check = (lambda value: is_amount(value) and value > 0, "a number above 0")
_COUNT: _Check = (lambda value: type(value) is int and value > 0, "a whole number above 0")
_SETTINGS: dict[str, _Check] = {
    "id": (_matches(r"(?!.*://)\S(.*\S)?"), "a model's id, such as mistral/codestral-latest"),
    "name": (_matches(r"\w[\w.-]*"), "made of letters, digits and . _ -, since it names files"),
    "api_base": (lambda value: isinstance(value, str), "a URL"),
    # Capitals only, so that a key given here by mistake is not taken for a name, and shown.
    "api_key_env": (
        _matches("[A-Z_][A-Z0-9_]*"),
        "the name of an environment variable, in capitals, and not the key itself",
    ),
    "temperature": _AMOUNT,
    "max_tokens": _COUNT,
    "timeout": _POSITIVE,
    "requests_per_minute": _POSITIVE,
    "tokens_per_minute": _POSITIVE,
    "requests_per_day": _COUNT,
    "tokens_per_day": _COUNT,
    "input_price": _AMOUNT,
    "output_price": _AMOUNT,
    "parameters": (
        _are_parameters,
        "a table of the request's other parameters, with no key, address or setting of nlsql's",
    ),
}
_REQUIRED = {"id", "temperature", "timeout", "parameters"}
_OUR_PARAMETERS = {
    *("model", "messages", "n", "stream", "api_key", "base_url", "headers", "extra_headers"),
    *("max_retries", "num_retries", "fallbacks", "mock_response", "drop_params"),
}


def resolve(model: str | Model, known: Mapping[str, Model] | None = None, **settings: Any) -> Model:
    """The known model of that name, or else the one with that id, with the settings that are not
    `None` on top."""
    given = {setting: value for setting, value in settings.items() if value is not None}
    if isinstance(model, Model):
        return replace(model, **given)
    if known and model in known:
        return replace(known[model], **given)
    if known and "/" not in model and "api_base" not in given:
        cause = f"no model is named {model}; give one of {', '.join(known)}, or provider/model"
        raise InputError("unknown_model", cause, option="model")
    return Model(id=model, **given)


def read_models(path: StrPath) -> dict[str, Model]:
    """The `[models.NAME]` tables of a TOML file, by name."""
    content, _ = _core.read_text(Path(path))
    tables = parse_toml(content, Path(path)).get("models")
    if not tables or not isinstance(tables, dict):
        raise InputError("no_models", "has no [models.NAME] table", file=path)
    models = {}
    for name, table in tables.items():
        try:
            models[name] = _model(name, table)
        except InputError as error:
            line_number = _line_of(content, name, error.details["option"])
            cause = f"model {name}: {error.cause}"
            details = error.details | {"file": path, "line": line_number}
            raise InputError(error.reason, cause, **details) from None
    return models


def _model(name: str, table: Any) -> Model:
    if not isinstance(table, dict):
        raise InputError("invalid_option", "must be a table, [models.NAME]", option=name)
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    allowed = _SETTINGS.keys() - {"name"}
    for key, value in settings.items():
        if key in allowed:
            continue
        if key == "api_key":
            hint = "; put the key in an environment variable, and name that in api_key_env"
        elif close := get_close_matches("id" if key == "model" else key, allowed, 1):
            hint = f"; did you mean {close[0]}?"
        else:
            hint = "; quote a model's name if it has a dot" * isinstance(value, dict)
        raise InputError("unknown_option", f"no setting is named {key}{hint}", option=key)
    if "id" not in settings:
        raise InputError("missing_option", 'needs id = "provider/model"', option="id")
    return Model(name=name, **settings)


def _line_of(content: str, name: str, key: str) -> int | None:
    """The line of a model's setting, or else of its table."""
    table = re.search(rf"(?m)^[ \t]*(\[models\.)?[\"']?{re.escape(name)}[\"' ]*[]=.]", content)
    if table is None:
        return None
    spelt = "[-_]".join(map(re.escape, key.split("_")))
    body = re.split(r"(?m)^[ \t]*\[", content[table.end() :])[0]
    setting = re.search(rf"(?m)^[ \t]*{spelt}\b", body)
    return content.count("\n", 0, table.end() + (setting.start() if setting else 0)) + 1
