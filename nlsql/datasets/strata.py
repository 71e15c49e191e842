"""Draws a seeded, stratified sample of questions.

Every choice is made by SHA-256 and whole numbers. `random.sample` may change between versions of
Python, and would tie the sample to the order of the file.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from nlsql.errors import InputError
from nlsql.importers.record import values_by_field
from nlsql.snapshot.model import Question
from nlsql.wording import count, some

DEFAULT_STRATA = ("difficulty", "db_id")


class Stratum(NamedTuple):
    """The questions that agree on every one of these fields, or lack the same ones."""

    fields: dict[str, Any]
    questions: int
    sampled: int


class Drawn(NamedTuple):
    questions: list[Question]
    """In the order that they had."""
    by: tuple[str, ...]
    strata: list[Stratum]


def draw_sample(
    questions: Sequence[Question], size: int, seed: int, by: str | Sequence[str] | None
) -> Drawn:
    """Draws `size` of the questions. Each stratum is within one of its exact share."""
    values = values_by_field(questions)
    fields = DEFAULT_STRATA if by is None else (by,) if isinstance(by, str) else tuple(by)
    # A misspelt field would silently stratify nothing.
    if by and (unknown := [name for name in fields if name not in values]):
        cause = f"no question has the field {unknown[0]}; they have {some(list(values), 30)}"
        raise InputError("missing_field", cause, field=unknown[0])
    if not 1 <= size <= len(questions):
        cause = f"--size must be from 1 to the gold's {count(len(questions), 'question')}"
        raise InputError("invalid_option", cause, option="size")
    members = defaultdict(list)  # By the JSON of the fields, since a value may be a list.
    for question in questions:
        own = {name: values.get(name, {}).get(question.id) for name in fields}
        members[json.dumps(own, sort_keys=True)].append(question.id)
    quotas = _quotas({key: len(ids) for key, ids in members.items()}, size, seed)
    rank = partial(_rank, seed, "question")
    chosen = {name for key, ids in members.items() for name in sorted(ids, key=rank)[: quotas[key]]}
    strata = [Stratum(json.loads(key), len(members[key]), quotas[key]) for key in sorted(members)]
    return Drawn([question for question in questions if question.id in chosen], fields, strata)


def _quotas(sizes: Mapping[str, int], size: int, seed: int) -> dict[str, int]:
    """The method of largest remainders, with ties broken by the seed."""
    total = sum(sizes.values())
    quotas = {key: members * size // total for key, members in sizes.items()}
    claims = sorted(sizes, key=lambda k: (-(sizes[k] * size % total), _rank(seed, "stratum", k)))
    for key in claims[: size - sum(quotas.values())]:
        quotas[key] += 1
    return quotas


def _rank(seed: int, kind: str, name: str) -> bytes:
    """A place in an order that looks random, and that the seed alone decides."""
    return hashlib.sha256(f"{seed}:{kind}:{name}".encode(errors="surrogatepass")).digest()
