"""What goes to a model, what comes back, and the settings that all calls share."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from nlsql.pipeline.models.model import Model
from nlsql.settings import Amount, Count, PositiveCount, check_fields

# Prose runs to four bytes a token and schemas to three. Too high a count is the safe mistake.
_BYTES_A_TOKEN = 3
_USUAL_REPLY_TOKENS = 250


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class Reply:
    """A cached reply has the tokens, cost and seconds of the call that made it."""

    text: str
    input_tokens: int
    output_tokens: int
    cost: float | None
    """In US dollars; `None` when the price is unknown."""
    seconds: float
    """Of the request that was answered, without waits and failed attempts."""
    cached: bool = False
    error: str | None = None
    """Why `text` is no whole answer: it is empty, refused or cut off, or the prompt did not fit.
    That is a failure on one question, and the run goes on."""
    ending: str | None = None
    """The provider's reason for ending it. Earlier releases did not cache that."""


class Usage(NamedTuple):
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Planned:
    """A call that a run will make or, if it is not `certain`, may make."""

    model: Model
    messages: Sequence[Message]
    sample: int = 0
    temperature: float | None = None
    certain: bool = True

    @property
    def parameters(self) -> dict[str, object]:
        model = self.model
        temperature = model.temperature if self.temperature is None else self.temperature
        limit = {"max_tokens": model.max_tokens} if model.max_tokens else {}
        parameters = {**model.parameters, "temperature": float(temperature), **limit}
        # One seed would make every sample the same.
        if isinstance(seed := parameters.get("seed"), int):
            parameters["seed"] = seed + self.sample
        return parameters

    @property
    def key(self) -> str:
        return key_of("reply", self.model.identity, self.messages, self.parameters, self.sample)

    @property
    def expected(self) -> Usage:
        reply = min(self.model.max_tokens or _USUAL_REPLY_TOKENS, _USUAL_REPLY_TOKENS)
        return Usage(tokens_in(content for _, content in self.messages), reply)


@dataclass(frozen=True)
class Embedding:
    """A request for the vectors of texts that are not cached."""

    model: Model
    texts: Sequence[str]
    certain: ClassVar[bool] = True

    @property
    def expected(self) -> Usage:
        return Usage(tokens_in(self.texts), 0)


Request = Planned | Embedding


@dataclass(frozen=True, kw_only=True)
class Calling:
    concurrency: PositiveCount = 4
    budget: Amount | None = None
    """In US dollars, for the calls that are not cached."""
    cache: bool = True
    trace: bool = False
    retries: Count = 6
    backoff: Amount = 0.5
    """Seconds before the first retry. Each next wait is twice as long."""
    notify: Callable[[str], None] | None = field(default=None, compare=False)
    """Is told why a run waits."""

    def __post_init__(self) -> None:
        check_fields(self)


def key_of(*parts: object) -> str:
    """Unlike a query's key it leaves out the tool's version: an upgrade must not cost money."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def tokens_in(texts: Iterable[str]) -> int:
    """A guess, since a model's own tokeniser would have to be downloaded."""
    return sum(len(text.encode(errors="replace")) // _BYTES_A_TOKEN + 1 for text in texts)
