"""Which model to call, where, and within what limits."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from nlsql.errors import InputError, StrPath
from nlsql.files.toml import TomlFile
from nlsql.remote.credentials import Address, secrets_in_environment
from nlsql.settings import (
    Amount,
    PositiveAmount,
    PositiveCount,
    check_fields,
    matching,
    must_be,
    nearest,
)

_OUR_PARAMETERS = {
    *("model", "messages", "n", "stream", "api_key", "base_url", "headers", "extra_headers"),
    *("max_retries", "num_retries", "fallbacks", "mock_response", "drop_params"),
}


def _parameters(value: object) -> object:
    if not isinstance(value, Mapping) or value.keys() & (_SETTINGS | _OUR_PARAMETERS):
        raise ValueError
    json.dumps(dict(value))  # Raises if a value cannot be sent.
    return value


_ID = matching(r"(?!.*://)\S(.*\S)?", "a model's id, such as mistral/codestral-latest")
_NAME = matching(r"\w[\w.-]*", "made of letters, digits and . _ -, since it names files")
# Capitals only, so that a key given here by mistake is not taken for a name, and shown.
_VARIABLE = matching(
    "[A-Z_][A-Z0-9_]*", "the name of an environment variable, in capitals, and not the key itself"
)
_PARAMETERS = must_be(
    "a table of the request's other parameters, with no key, address or setting of nlsql's",
    _parameters,
)


class Prices(NamedTuple):
    """In US dollars for a million tokens."""

    input: float
    output: float

    def cost(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True, kw_only=True)
class Model:
    """A limit that is `None` is not stated. A key is never held, only its variable's name."""

    id: Annotated[str, _ID]
    """LiteLLM's `provider/model`, or the name that the server at `api_base` knows."""
    name: Annotated[str, _NAME] = ""
    """For tables and files. By default, the last part of `id`."""
    api_base: Annotated[str, must_be("a URL")] | None = field(default=None, repr=False)
    api_key_env: Annotated[str, _VARIABLE] | None = None
    temperature: Amount = 0.0
    max_tokens: PositiveCount | None = None
    timeout: PositiveAmount = 120.0
    requests_per_minute: PositiveAmount | None = None
    tokens_per_minute: PositiveAmount | None = None
    requests_per_day: PositiveCount | None = None
    tokens_per_day: PositiveCount | None = None
    input_price: Amount | None = None
    output_price: Amount | None = None
    parameters: Annotated[Mapping[str, Any], _PARAMETERS] = field(default_factory=dict, hash=False)
    """Sent with every completion: `seed`, `top_p`, `reasoning_effort` and the like."""

    def __post_init__(self) -> None:
        if not self.name and isinstance(self.id, str):
            object.__setattr__(self, "name", short_name(self.id.rpartition("/")[2]))
        check_fields(self)
        if (self.input_price is None) != (self.output_price is None):
            stated = "output_price" if self.input_price is None else "input_price"
            cause = "state both input_price and output_price, or neither"
            raise InputError("invalid_option", cause, option=stated)
        if self.api_base is not None:
            Address.parse(self.api_base, "api_base")

    @property
    def address(self) -> Address | None:
        """Where calls go, if not to the provider's own service. LiteLLM's variables count."""
        prefix, slash, _ = self.id.partition("/")
        provider = prefix.removesuffix("_chat") if slash else _provider_of_bare(self.id)
        variables = (f"{provider.upper()}_{suffix}" for suffix in ("BASE_URL", "API_BASE"))
        text = self.api_base or next(filter(None, map(os.environ.get, variables)), None)
        if not text:
            return None
        address = Address.parse(text, "api_base")
        return replace(address, url=address.url.rstrip("/").removesuffix("/chat/completions"))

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


_SETTINGS = {setting.name for setting in fields(Model)}


def short_name(text: str) -> str:
    """Fit to be a part of a file's name."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-") or "model"


def _provider_of_bare(model_id: str) -> str:
    return "anthropic" if model_id.startswith("claude") else "openai"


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
    file = TomlFile(Path(path))
    tables = file.parse().get("models")
    if not tables or not isinstance(tables, dict):
        raise InputError("no_models", "has no [models.NAME] table", file=path)
    models = {}
    for name, table in tables.items():
        with file.locating_errors(name, prefix=f"model {name}: "):
            models[name] = _model(name, table)
    return models


def _model(name: str, table: Any) -> Model:
    if not isinstance(table, dict):
        raise InputError("invalid_option", "must be a table, [models.NAME]", option=name)
    settings = {key.replace("-", "_"): value for key, value in table.items()}
    allowed = _SETTINGS - {"name"}
    for key, value in settings.items():
        if key in allowed:
            continue
        if key == "api_key":
            hint = "; put the key in an environment variable, and name that in api_key_env"
        elif close := nearest("id" if key == "model" else key, allowed):
            hint = f"; did you mean {close}?"
        else:
            hint = "; quote a model's name if it has a dot" if isinstance(value, dict) else ""
        raise InputError("unknown_option", f"no setting is named {key}{hint}", option=key)
    if "id" not in settings:
        raise InputError("missing_option", 'needs id = "provider/model"', option="id")
    return Model(name=name, **settings)
