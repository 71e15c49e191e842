"""Reads what a system recorded about an answer: its time, tokens, cost, tables and repair."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from nlsql.importers.fields import ARCHIVED, is_archived, values_of
from nlsql.importers.source import Record
from nlsql.importers.stored import Claim, read_claim, stored_verdicts
from nlsql.snapshot.model import Question
from nlsql.snapshot.notes import read_note

_T = TypeVar("_T")


@dataclass(frozen=True)
class Recorded:
    """Each is `None` where the record does not say."""

    latency_ms: float | None
    input_tokens: float | None
    output_tokens: float | None
    tokens: float | None
    cost: float | None
    retrieved_tables: list[str] | None
    first_pass_claim: bool | None
    final_claim: bool | None
    repaired: bool | None
    unreadable: list[str]
    """Fields whose value makes no sense, and is left out."""


def recorded(question: Question) -> Recorded:
    """Reads a question's fields, under any of their names. A table's cells may all be text."""
    record = {key: read_note(question.notes, key) for key in question.notes if is_archived(key)}
    unreadable: list[str] = []

    def read(field: str, parse: Callable[[Any], _T], within: Record = record) -> _T | None:
        for column, value in values_of(within, ARCHIVED[field]).items():
            if value is not None and value != "":
                try:
                    return parse(value)
                except (ValueError, OverflowError, RecursionError):
                    unreadable.append(column)
        return None

    latency_ms = read("latency_ms", _amount)
    if latency_ms is None and (seconds := read("latency", _amount)) is not None:
        latency_ms = seconds * 1000

    counts = _with_usage(record)
    sent, received, tokens = (
        read(field, _amount, counts) for field in ("input_tokens", "output_tokens", "tokens")
    )
    if tokens is None and sent is not None and received is not None:
        tokens = sent + received

    # An attempt that could be read is `question.first_pass`, and is not among the notes.
    unreadable += [key for key, left in values_of(record, ARCHIVED["first_pass"]).items() if left]
    repaired = read("repair_attempted", _flag)
    if repaired is None and (attempts := read("attempts", _attempts)) is not None:
        repaired = attempts > 1
    final = next(map(read_claim, stored_verdicts(question).values()), None)
    return Recorded(
        latency_ms=latency_ms,
        input_tokens=sent,
        output_tokens=received,
        tokens=tokens,
        cost=read("cost", _amount),
        retrieved_tables=read("retrieved_tables", _tables),
        first_pass_claim=read("first_pass_match", _flag),
        final_claim=None if final is None else final is Claim.MATCH,
        repaired=repaired,
        unreadable=unreadable,
    )


def _with_usage(record: Record) -> Record:
    """`tokens` may be an object, as a model API's `usage` is. Its counts join the record's own."""
    flat = dict(record)
    for column, usage in values_of(record, ARCHIVED["tokens"]).items():
        if isinstance(usage, dict):
            del flat[column]
            for name, value in usage.items():
                flat.setdefault(name if name.endswith("tokens") else f"{name}_tokens", value)
    return flat


def _amount(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError
    if not (math.isfinite(amount := float(value)) and amount >= 0):
        raise ValueError
    return amount


def _attempts(value: object) -> float:
    return len(value) if isinstance(value, list) else _amount(value)


def _flag(value: object) -> bool:
    if (claim := read_claim(value)) is None:
        raise ValueError
    return claim is Claim.MATCH


def _tables(value: object) -> list[str]:
    """Distinct names, best first, with no schema before them: as the gold's tables are named."""
    if isinstance(value, str):
        value = json.loads(value) if value.lstrip().startswith("[") else value.split(",")
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise ValueError
    names = (name.rpartition(".")[2].strip().strip('"`[]').lower() for name in value)
    return list(dict.fromkeys(filter(None, names)))
