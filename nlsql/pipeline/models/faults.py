"""What a failed request means: try again, fail one question, or stop the run."""

import re
from collections.abc import Iterator
from typing import Any

from nlsql.errors import InputError
from nlsql.pipeline.models.model import Model
from nlsql.remote.credentials import redact
from nlsql.remote.waits import retry_after

_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|prompt is too long|too large for model", re.IGNORECASE
)
_RATE_LIMIT = re.compile(r"rate_limit_exceeded|tokens per (min|hour|day)", re.IGNORECASE)
_REPLY_LIMIT = re.compile(
    r"max_(completion_|output_|new_)?tokens|[1-9]\d* (output tokens|in the (completion|output))"
)
_WINDOW_TOKENS = re.compile(r"context length (?:is|of) (\d+)")
_PROMPT_TOKENS = re.compile(r"(\d+) (?:input tokens|in the messages|in your prompt|of text input)")
_NO_CREDIT = re.compile("insufficient_quota|credit balance is too low")
_BAD_KEY = re.compile(r"(invalid|incorrect).api.key|api.key.(not.valid|invalid)", re.IGNORECASE)
_QUOTED_CHARACTERS = 300


class OutageError(Exception):
    """The same request may succeed later."""

    def __init__(
        self, cause: str, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after


class UnreachableError(OutageError):
    """Nothing listens at the address, or there is no such host."""


class PromptError(Exception):
    """The model will not take this one prompt."""


def fault_of(error: Exception, model: Model) -> Exception:
    """One of the above, or the `InputError` that stops the run. None holds a credential."""
    chain = list(_chain(error))
    kinds = {kind.__name__ for link in chain for kind in type(link).__mro__}
    # LiteLLM guesses a kind from the words of a message, so the server's own status comes first.
    response = next(filter(None, map(_failed_response, reversed(chain))), None)
    status: int | None = response.status_code if response else None
    words = " ".join(f"{link} {getattr(link, 'code', '')}" for link in chain)
    said = _quoted(error, response, model)

    def stop(reason: str, cause: str) -> InputError:
        return InputError(reason, cause, model=model.name, status=status)

    if kinds & {"ConnectError", "ConnectTimeout"}:
        return UnreachableError(f"no connection ({_quoted(chain[-1], None, model)})")
    if kinds & {"TimeoutException", "APITimeoutError"} and status is None:
        return timed_out(model)
    if status == 402 or _NO_CREDIT.search(words):
        return stop("no_credit", f"the account for {model.name} has no credit: {said}")
    if status and (status in (408, 409, 425, 429) or status >= 500):
        wait = retry_after(response.headers if response else {})
        return OutageError(f"HTTP {status}, {said}", status=status, retry_after=wait)
    # The server's words are left out, since they often hold a part of the key.
    if status in (401, 403) or "AuthenticationError" in kinds or _BAD_KEY.search(words):
        advice = "name the variable that holds the right one with --api-key-env"
        if variable := model.api_key_env:
            advice = f"check {variable}"
        http = f" (HTTP {status})" if status else ""
        return stop("bad_key", f"{place(model)} refused the key{http}; {advice}")
    if status and _RATE_LIMIT.search(words):
        cause = f"a request is over the rate limit of {place(model)}: {said}"
        return stop("request_refused", f"{cause}; lower --max-tokens, or have the limit raised")
    if "ContextWindowExceededError" in kinds or (status and _TOO_LONG.search(words)):
        if _blames_reply_limit(words):
            cause = f"{place(model)} has no room for so long a reply: {said}; lower --max-tokens"
            return stop("request_refused", cause)
        return PromptError("the prompt does not fit the model's context window")
    if "ContentPolicyViolationError" in kinds:
        return PromptError("the provider's content filter refused the prompt")
    if status == 404:
        hint = " and the address, which often ends in /v1" if model.address else ""
        return stop("unknown_model", f"{place(model)} was not found: {said}; check the id{hint}")
    if status or kinds & {"BadRequestError", "ImportError"}:
        return stop("request_refused", f"{place(model)} refused the request: {said}")
    if "TransportError" in kinds:
        return OutageError("the connection was lost")
    return not_a_reply()


def _blames_reply_limit(words: str) -> bool:
    """Servers add `max_tokens` to the prompt, and refuse the sum as if the prompt were too long."""
    window, prompt = _WINDOW_TOKENS.search(words), _PROMPT_TOKENS.search(words)
    is_too_long_alone = window and prompt and int(prompt[1]) >= int(window[1])
    return bool(_REPLY_LIMIT.search(words)) and not is_too_long_alone


def timed_out(model: Model) -> OutageError:
    return OutageError(f"no reply within {model.timeout:g} s")


def not_a_reply() -> OutageError:
    return OutageError("what came back is not a model's reply")


def place(model: Model) -> str:
    return f"{model.name} at {address.url}" if (address := model.address) else model.name


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _failed_response(error: BaseException) -> Any:
    """LiteLLM's errors carry made-up responses. Those of the HTTP clients carry the real one."""
    package = type(error).__module__.partition(".")[0]
    is_real = package == "openai" or any(
        kind.__name__ == "HTTPStatusError" for kind in type(error).__mro__
    )
    response = getattr(error, "response", None) if is_real else None
    return response if response is not None and response.status_code >= 300 else None


def _quoted(error: BaseException, response: Any, model: Model) -> str:
    try:
        body = response.json()
        said = body.get("error", body)
        text = str(said.get("message", said) if isinstance(said, dict) else said)
    except Exception:  # No response, or one that is not what any provider sends.
        text = response.reason_phrase if response else str(error).partition("\n")[0]
    text = redact(text, model.secrets, shortest=1)
    return " ".join(text.split())[:_QUOTED_CHARACTERS].rstrip(".")
