"""What a suite says once for all its questions, in YAML or in JSON: its defaults and patterns."""

import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from nlsql.errors import InputError, warn
from nlsql.importers.patterns import Patterns
from nlsql.snapshot.model import Kind

DEFAULT_KEYS = (
    *("expect", "accept", "must_read", "must_not_read"),
    *("db_id", "dialect", "evidence", "difficulty", "tags", "ignore_order"),
)
PATTERN_KEYS: tuple[Kind, ...] = ("refuse", "clarify")


def is_json_suite(document: Mapping[str, Any]) -> bool:
    """Whether it is more than a report that happens to list its records under `questions`."""
    questions = document.get("questions")
    return isinstance(questions, list) and (
        any(isinstance(document.get(key), dict) for key in ("defaults", "patterns"))
        or any(isinstance(question, dict) and "expect" in question for question in questions)
    )


def json_section(
    path: Path, suite: Mapping[str, Any], name: str, known: Collection[str]
) -> dict[str, Any]:
    """Its `defaults` or `patterns`. JSON may have keys that we do not know, so they only warn."""
    section = suite.get(name) or {}
    if not isinstance(section, dict):
        raise InputError("wrong_type", f"{name} must be an object", file=path, field=name)
    for key in section:
        if key not in known:
            warn(f"{path}: {name}.{key} is ignored; did you mean {nearest(key, known)}?")
    return {key: value for key, value in section.items() if key in known and value is not None}


def nearest(word: str, known: Collection[str]) -> str:
    return get_close_matches(word.lower()[:100], list(known), n=1, cutoff=0)[0]


def compile_patterns(
    path: Path, texts: Mapping[str, object], line_of: Callable[[str], int]
) -> Patterns:
    def compiled(kind: str, text: object) -> re.Pattern[str]:
        try:
            if not isinstance(text, str):
                problem = "it must be text"
            elif (pattern := re.compile(text)).search(""):
                problem = "it fits even an empty reply"
            else:
                return pattern
        except (re.error, OverflowError, RecursionError) as error:
            problem = str(error)
        cause = f"the pattern for {kind} is not a usable regular expression: {problem}"
        raise InputError("invalid_pattern", cause, file=path, line=line_of(kind), field=kind)

    return Patterns({kind: compiled(kind, texts[kind]) for kind in PATTERN_KEYS if kind in texts})


def with_defaults(record: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A question's own value replaces the default, except that `must_not_read` adds to it."""
    whole = record | {key: value for key, value in defaults.items() if record.get(key) is None}
    if (shared := defaults.get("must_not_read")) and (own := record.get("must_not_read")):
        shared, own = listed(shared), listed(own)
        whole["must_not_read"] = shared + [name for name in own if name not in shared]
    return whole


def listed(words: object) -> list[Any]:
    """One text may stand for a list, with `;` or `,` between its words."""
    if isinstance(words, str):
        return [word.strip() for word in re.split(r"[;,\n]", words) if word.strip()]
    return words if isinstance(words, list) else [words]
