"""One request through LiteLLM. No other module imports it, and this one only when it must."""

import functools
import logging
import os
import re
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from nlsql.errors import InputError, needing_extra
from nlsql.pipeline.models.calls import Planned, Reply, Usage, tokens_in
from nlsql.pipeline.models.endings import CUT_OFF, EMPTY, error_of
from nlsql.pipeline.models.faults import fault_of, not_a_reply
from nlsql.pipeline.models.model import Model, Prices
from nlsql.remote.credentials import redact
from nlsql.wording import as_unicode

# Without these, LiteLLM reads a .env file and downloads its tables.
_ENVIRONMENT = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
# OpenAI's client insists on a key, even for a server that has none.
_NO_KEY = "none"
# These of LiteLLM's readers drop the provider's reason for ending a reply, or call it "stop".
_HIDING_READERS = ("OllamaConfig", "OllamaChatConfig", "CohereChatConfig", "CohereV2ChatConfig")
_importing = threading.Lock()


@functools.cache
def _litellm() -> Any:
    os.environ.update(_ENVIRONMENT)
    with needing_extra("pipeline", "calling a model"):
        import litellm

        # Or the first request would import it, and count that as the model's time.
        import openai.resources.chat  # noqa: F401

    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    # Its logs and warnings quote requests and replies, with whatever keys those hold.
    for name in ("LiteLLM", "LiteLLM Router", "LiteLLM Proxy"):
        logging.getLogger(name).disabled = True
    warnings.filterwarnings("ignore", "Pydantic serializer warnings")
    # About its own types, on the first request to some providers.
    warnings.filterwarnings("ignore", ".* using the `ReadOnly` qualifier")
    for name in _HIDING_READERS:
        reader = getattr(litellm, name)
        reader.transform_response = _keeping_ending(reader.transform_response)
    return litellm


def _keeping_ending(read: Callable[..., Any]) -> Callable[..., Any]:
    """Puts the ending where LiteLLM has it for other providers. It has no hook that shows it."""

    @functools.wraps(read)
    def wrapped(reader: object, model: str, raw_response: Any, *rest: Any, **named: Any) -> Any:
        response, body = read(reader, model, raw_response, *rest, **named), raw_response.json()
        ending = body.get("done_reason") or body.get("finish_reason")
        if ending := "not done" if body.get("done") is False else ending:
            response.choices[0].provider_specific_fields = {"native_finish_reason": ending}
        return response

    return wrapped


@dataclass(frozen=True)
class Provider:
    """A model, with all that LiteLLM needs to reach it."""

    model: Model
    prices: Prices | None
    route: dict[str, Any] = field(repr=False)

    @classmethod
    def of(cls, model: Model) -> Self:
        """Makes no request. Refuses a model that has no provider, or lacks its key."""
        with _importing:
            litellm = _litellm()
        address = model.address
        provider, name, is_named = _split(litellm, model)
        usual = f"{provider.upper()}_API_KEY"
        if is_named and not model.api_key_env and os.environ.get(usual):
            model = replace(model, api_key_env=usual)
        route: dict[str, Any] = {
            "model": f"{provider}/{name}",
            "api_key": _key(litellm, model, provider if is_named else None),
            "timeout": model.timeout,
            "max_retries": 0,  # Or OpenAI's client would retry unseen.
            "drop_params": True,  # Reasoning models take no temperature.
        }
        if address:
            route["api_base"] = address.url
            if address.login:
                route["extra_headers"] = {"Authorization": f"Basic {address.basic}"}
            if address.query:
                route["client"] = _client_with_query(model, provider, route["api_key"])
        if provider.startswith("ollama"):
            # LiteLLM asks the server about an unlisted model, twice for every reply.
            entry = {"litellm_provider": provider, "mode": "chat", "input_cost_per_token": 0}
            litellm.model_cost.setdefault(route["model"], entry | {"output_cost_per_token": 0})
        # The list's price is that of the provider's own service.
        listed = None if address else _listed_prices(litellm, provider, name)
        return cls(model, model.prices or listed, route)

    @property
    def is_openai(self) -> bool:
        return bool(self.route["model"].startswith("openai/"))

    def complete(self, call: Planned) -> tuple[Reply, Usage]:
        messages = [{"role": role, "content": as_unicode(text)} for role, text in call.messages]
        started = time.perf_counter()
        response = self._send(_litellm().completion, messages=messages, **call.parameters)
        seconds = time.perf_counter() - started
        if not getattr(response, "choices", None):
            raise not_a_reply()
        ending = redact(_native_ending(response.choices[0]), self.model.secrets)
        text, error = self._said(response, ending)
        guessed = Usage(call.expected.input_tokens, tokens_in([text]) if text else 0)
        used = _usage(response) or guessed
        # A stand-in key may be an ordinary word. If the prompt has it, the SQL may need it.
        prompt = "\n".join(content for _, content in call.messages)
        text = redact(as_unicode(text), (s for s in self.model.secrets if s not in prompt))
        cost = self.prices.cost(*used) if self.prices else None
        return Reply(text, *used, cost, seconds, error=error, ending=ending), used

    def would_repeat(self, reply: Reply) -> bool:
        """Ollama also says "length" at the end of its window, which a restart can enlarge."""
        return not (self.route["model"].startswith("ollama") and reply.error == CUT_OFF)

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        response = self._send(_litellm().embedding, input=list(map(as_unicode, texts)))
        try:
            items = sorted(response.data, key=lambda item: item["index"])
            vectors = [list(map(float, item["embedding"])) for item in items]
        except (AttributeError, KeyError, TypeError, ValueError):
            raise not_a_reply() from None
        if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1 or not vectors[0]:
            raise not_a_reply()
        return vectors, _usage(response) or Usage(tokens_in(texts), 0)

    def _said(self, response: Any, ending: str) -> tuple[str, str | None]:
        """The text, and why it is no whole answer."""
        choice = response.choices[0]
        refusal = getattr(choice.message, "refusal", None)
        text = choice.message.content or refusal or ""
        error = error_of(choice.finish_reason, ending)
        # For some providers, LiteLLM makes a blank reply out of any JSON at all.
        is_made_up = not (text or error or _usage(response) or self.is_openai)
        if is_made_up or not isinstance(text, str):
            raise not_a_reply()
        if refusal:
            return text, "the model refused"
        return text, error or (None if text.strip() else EMPTY)

    def _send(self, request: Callable[..., Any], **arguments: Any) -> Any:
        try:
            return request(**arguments, **self.route)
        except Exception as error:
            fault = fault_of(error, self.model)
        # Raised out here, so that it does not drag along an error that may hold the key.
        raise fault


def _native_ending(choice: Any) -> str:
    extras = getattr(choice, "provider_specific_fields", None) or {}
    return str(extras.get("native_finish_reason", choice.finish_reason) or "")


def _split(litellm: Any, model: Model) -> tuple[str, str, bool]:
    """The provider, its name for the model, and whether the user chose that provider."""
    prefix, _, name = model.id.partition("/")
    if name and prefix in litellm.provider_list:
        return prefix, name, True
    if model.api_base:
        return "openai", model.id, False
    try:
        name, provider, _, _ = litellm.get_llm_provider(model.id)
    except litellm.BadRequestError:
        cause = (
            f"LiteLLM knows no provider of {model.id}; write provider/model, as in "
            "mistral/codestral-latest, or give an OpenAI-compatible address with --api-base"
        )
        raise InputError("unknown_model", cause, model=model.name) from None
    return provider, name, True


def _key(litellm: Any, model: Model, provider: str | None) -> str | None:
    """`None` leaves the choice to LiteLLM. With no `provider`, nobody's key is borrowed."""
    variable = model.api_key_env
    if variable is None:
        if provider is None:
            return _NO_KEY
        missing = litellm.validate_environment(f"{provider}/model")["missing_keys"]
        lacks_key = missing and all(name.endswith("_API_KEY") for name in missing)
        if model.address and (lacks_key or provider == "openai"):
            return _NO_KEY
        if not lacks_key:
            return None
        variable = missing[-1]
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch("[!-~]+", key):
        fault = "has characters that no key has" if key else "is not set"
        cause = f"{model.name} needs a key in the environment variable {variable}, which {fault}"
        raise InputError("bad_key", cause, model=model.name, variable=variable)
    return key


def _client_with_query(model: Model, provider: str, key: str | None) -> Any:
    """LiteLLM would put the request's path after the query."""
    import openai

    address = model.address
    if provider != "openai" or address is None:
        cause = f"{model.name}: only an OpenAI-compatible api_base can have a query"
        raise InputError("invalid_url", cause, option="api_base")
    for name in ("httpx", "httpx2"):
        logging.getLogger(name).addFilter(_has_no_query)
    query = dict(address.query)
    return openai.OpenAI(api_key=key, base_url=address.url, default_query=query, max_retries=0)


def _has_no_query(record: logging.LogRecord) -> bool:
    """The HTTP client logs each request's whole URL."""
    return not re.search(r"/(chat/completions|embeddings|responses)\?", record.getMessage())


def _listed_prices(litellm: Any, provider: str, name: str) -> Prices | None:
    """The list says 0 for what it does not know, so only the user can say that a model is free."""
    entry = litellm.model_cost.get(f"{provider}/{name}")
    if entry is None and litellm.model_cost.get(name, {}).get("litellm_provider") == provider:
        entry = litellm.model_cost[name]
    if not entry or not entry.get("input_cost_per_token"):
        return None
    return Prices(entry["input_cost_per_token"] * 1e6, entry.get("output_cost_per_token", 0) * 1e6)


def _usage(response: Any) -> Usage | None:
    """LiteLLM gives zeros for a server that counts no tokens."""
    usage = getattr(response, "usage", None)
    counts = [getattr(usage, name, 0) or 0 for name in ("prompt_tokens", "completion_tokens")]
    is_counted = any(counts) and all(isinstance(n, int) and n >= 0 for n in counts)
    return Usage(*counts) if is_counted else None
