"""Reads YAML as mappings, lists and text. Only a reader that wants a number makes one of a word."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from nlsql.errors import InputError

_MAX_DEPTH = 64
# What aliases may add to a file, in characters. A value weighs as much as 32, besides its text.
_MAX_ALIASED, _VALUE_WEIGHT = 64 << 20, 32
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_TAGS = (None, *_TEXT_TAGS, *(f"tag:yaml.org,2002:{name}" for name in ("map", "seq", "null")))

_ADVICE = {
    "mapping values": "put a plain space after each key's colon, and quotes around text with ': '",
    "character '\\t'": "indent with spaces, not tabs",
    "escape character": "put single quotes around text that has a backslash",
}

# YAML 1.2's core schema.
_NULLS = ("", "~", "null", "Null", "NULL")
_WHOLE = re.compile(r"[-+]?[0-9]{1,4000}")
_OTHER_BASE = re.compile(r"0o[0-7]{1,1000}|0x[0-9a-fA-F]{1,1000}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


class Unquoted(str):
    """Text that YAML could also take for a number, a boolean or null."""

    __slots__ = ()


class YamlMapping(dict[str, Any]):
    def __init__(self, line: int) -> None:
        self.line = line
        self.lines: dict[str, int] = {}
        """The line of each key."""


def is_null(value: object) -> bool:
    return value is None or (isinstance(value, Unquoted) and value in _NULLS)


def typed(value: Any) -> Any:
    """The value with its numbers, booleans and nulls."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    if not isinstance(value, Unquoted):
        return value
    if value in _NULLS:
        return None
    if value in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return value.lower() == "true"
    if _WHOLE.fullmatch(value) or _OTHER_BASE.fullmatch(value):
        return int(value, 10 if _WHOLE.fullmatch(value) else 0)
    if _NOT_FINITE.fullmatch(value):
        return float(value.replace(".", ""))
    return float(value) if _FLOAT.fullmatch(value) else str(value)


def read_yaml(path: Path, text: str) -> Any:
    """The file's one document, or `None` if it has only comments."""
    try:
        # libyaml is 25 times as fast, but refuses a little of YAML 1.2, such as `{q: Who?}`.
        return _Tree(path).of(YAML(typ="base").parse(text))
    except YAMLError:
        pass
    try:
        return _Tree(path).of(YAML(typ="base", pure=True).parse(text))
    except MarkedYAMLError as error:
        line, problem = error.problem_mark.line + 1, error.problem
        if error.context_mark and error.context_mark.line + 1 != line:
            problem += f", {error.context} that starts on line {error.context_mark.line + 1}"
    except YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        problem = str(error).partition("\n")[0]
    except (AssertionError, ValueError, OverflowError):  # As ruamel.yaml reports these two.
        line, problem = None, "its %YAML version or one of its escapes is unknown"
    advice = next((f"; {own}" for sign, own in _ADVICE.items() if sign in problem), "")
    raise InputError("invalid_yaml", f"not valid YAML: {problem}{advice}", file=path, line=line)


@dataclass(slots=True)
class _Open:
    """A mapping or a list whose end has not come yet."""

    value: Any
    anchor: str | None
    weight_before: int
    key: str | None = None


@dataclass
class _Tree:
    """Builds a document from a parser's events. An alias shares its anchor's value."""

    path: Path
    opened: list[_Open] = field(default_factory=list)
    anchors: dict[str, tuple[Any, int]] = field(default_factory=dict)
    """Each anchor's value, and its weight with every alias in it written out."""
    weight: int = 0
    aliased: int = 0

    def of(self, stream: Iterable[Any]) -> Any:
        documents: list[Any] = []
        self.opened.append(_Open(documents, None, 0))
        start = None
        for event in stream:
            if isinstance(event, events.ScalarEvent):
                self._scalar(event)
            elif isinstance(event, events.CollectionStartEvent):
                self._open(event)
            elif isinstance(event, events.CollectionEndEvent):
                self._close(event)
            elif isinstance(event, events.AliasEvent):
                self._alias(event)
            elif isinstance(event, events.DocumentStartEvent):
                start = event
            if len(documents) > 1 and not is_null(documents.pop()):
                raise self._error(start, "a second document starts here; a file holds only one")
        return documents[0] if documents else None

    def _scalar(self, event: Any) -> None:
        self._check_tag(event)
        is_text = event.style or event.tag in _TEXT_TAGS
        value = event.value if is_text else Unquoted(event.value)
        self.weight += (weight := _VALUE_WEIGHT + len(value))
        if event.anchor:
            self.anchors[event.anchor] = value, weight
        self._add(value, event)

    def _open(self, event: Any) -> None:
        self._check_tag(event)
        if len(self.opened) > _MAX_DEPTH:
            raise self._error(event, f"it nests more than {_MAX_DEPTH} levels deep", "too_large")
        is_list = isinstance(event, events.SequenceStartEvent)
        value = [] if is_list else YamlMapping(event.start_mark.line + 1)
        self.opened.append(_Open(value, event.anchor, self.weight))
        self.weight += _VALUE_WEIGHT

    def _close(self, event: Any) -> None:
        done = self.opened.pop()
        if isinstance(done.value, YamlMapping) and "<<" in done.value:
            self._merge(done.value)
        if done.anchor:
            self.anchors[done.anchor] = done.value, self.weight - done.weight_before
        self._add(done.value, event)

    def _alias(self, event: Any) -> None:
        if event.anchor not in self.anchors:
            cause = f"*{event.anchor} names no anchor that ends before it; is it text to quote?"
            raise self._error(event, cause)
        value, weight = self.anchors[event.anchor]
        self.weight, self.aliased = self.weight + weight, self.aliased + weight
        if self.aliased > _MAX_ALIASED:
            cause = f"its aliases stand for more than {_MAX_ALIASED >> 20} MiB"
            raise self._error(event, cause, "too_large")
        self._add(value, event)

    def _add(self, value: Any, event: Any) -> None:
        parent = self.opened[-1]
        if isinstance(parent.value, list):
            parent.value.append(value)
        elif parent.key is not None:
            parent.value[parent.key], parent.key = value, None
        elif not isinstance(value, str):
            raise self._error(event, "a key must be text")
        elif value in parent.value:
            cause = f"the key {value} is also on line {parent.value.lines[value]}"
            raise self._error(event, cause, "duplicate_key")
        else:
            parent.key = str(value)
            parent.value.lines[parent.key] = event.start_mark.line + 1

    def _merge(self, mapping: YamlMapping) -> None:
        """A mapping's own keys win, and then those of the first that it merges."""
        merged, line = mapping.pop("<<"), mapping.lines.pop("<<")
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, YamlMapping):
                cause = "<< takes a mapping, or a list of them"
                raise InputError("invalid_yaml", cause, file=self.path, line=line)
            for key in other:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = other[key], other.lines[key]

    def _check_tag(self, event: Any) -> None:
        if event.tag not in _TAGS:
            raise self._error(event, f"the tag {event.tag} is not supported")

    def _error(self, event: Any, cause: str, reason: str = "invalid_yaml") -> InputError:
        return InputError(reason, cause, file=self.path, line=event.start_mark.line + 1)
