"""Builds a request, under the names that the system has for its fields."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from nlsql.remote.credentials import names_a_secret
from nlsql.snapshot.notes import to_json
from nlsql.systems.calls import Body, Request, invalid
from nlsql.systems.secrets import expanded, values_in

_FIELDS = ("question_id", "question", "db_id", "evidence", "as_of", "history", "dialect")


class Prompt(NamedTuple):
    """All of a question that a system may know, and so neither its gold nor what it expects."""

    question_id: str
    question: str
    db_id: str | None
    evidence: str | None
    after: str | None
    dialect: str | None = None
    """Only where the questions run on several engines."""


class Turn(NamedTuple):
    """A question to ask, in one repeat's own conversation."""

    prompt: Prompt
    repeat: int
    earlier: Sequence[tuple[str, Body]] = ()
    """Each question before it, from the first, with its reply."""


class RequestShape:
    def __init__(self, fields: Mapping[str, str], constants: Mapping[str, Any]) -> None:
        """`fields` gives ours other dotted paths, or an empty one to be left out."""
        for name in fields.keys() - _FIELDS:
            cause = f"a request has no field {name}; it has {', '.join(_FIELDS)}"
            raise invalid("request-fields", cause)
        self._is_plain = not (fields or constants)
        self._paths = {ours: path for ours in _FIELDS if (path := fields.get(ours, ours))}
        self._constants: list[tuple[str, Any]] = []
        self.secrets: list[str] = []
        for path, value in _leaves(constants):
            text = expanded(value, "request-constants") if isinstance(value, str) else ""
            self._constants.append((path, text or value))
            if text:
                self.secrets += values_in(value)
                self.secrets += [text] if names_a_secret(path) else []
        # A system of one engine may always have been sent a constant of this name.
        others = [*self._constants, *((path, None) for path in fields.values())]
        if "dialect" not in fields and any(p.partition(".")[0] == "dialect" for p, _ in others):
            del self._paths["dialect"]
        self._mapped(dict.fromkeys(_FIELDS))  # This refuses two values for one path.

    def identity(self) -> object:
        """A new key is not a new request."""
        constants = [
            (path, value)
            for path, value in self._constants
            if not (isinstance(value, str) and names_a_secret(path))
        ]
        return [self._paths, constants]

    def request(self, turn: Turn, as_of: str | None) -> Request:
        """It shares nothing with another, since a function may change what it is given."""
        prompt = turn.prompt
        ours = {
            "question_id": prompt.question_id,
            "question": prompt.question,
            "db_id": prompt.db_id,
            "evidence": prompt.evidence,
            "as_of": as_of,
            "history": [{"question": text, "reply": _copy(own)} for text, own in turn.earlier],
        }
        if prompt.dialect:
            ours["dialect"] = prompt.dialect
        return ours if self._is_plain else self._mapped(ours)

    def _mapped(self, ours: Request) -> Request:
        mapped = ((path, ours[name]) for name, path in self._paths.items() if name in ours)
        request: Request = _copy(_nested([*self._constants, *mapped]))
        return request


def _copy(value: Any) -> Any:
    return orjson.loads(to_json(value))


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping | list) or (path and not value):
        yield path, value
        return
    for key, own in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _leaves(own, f"{path}.{key}" if path else str(key))


def _nested(values: Sequence[tuple[str, Any]], within: str = "") -> Any:
    """`a.0.b` is the field `b` of the first item of the list `a`."""
    groups: dict[str, list[tuple[str, Any]]] = {}
    for path, value in values:
        first, _, rest = path.partition(".")
        groups.setdefault(first, []).append((rest, value))
    built = {}
    for key, group in groups.items():
        whole = [value for rest, value in group if not rest]
        if whole and len(group) > 1:
            raise invalid("request-fields", f"the request is given two values for {within}{key}")
        built[key] = whole[0] if whole else _nested(group, f"{within}{key}.")
    positions = [str(at) for at in range(len(built))]
    return [built[at] for at in positions] if within and built.keys() == {*positions} else built
