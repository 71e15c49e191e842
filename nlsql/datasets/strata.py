"""Draws a seeded, stratified sample of questions.

Every choice is made by SHA-256 and whole numbers. `random.sample` may change between versions of
Python, and would tie the sample to the order of the file.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from nlsql.errors import InputError
from nlsql.importers.gold import Question
from nlsql.wording import count, some

DEFAULT_STRATA = ("difficulty", "db_id")


def sample(
    questions: Sequence[Question], size: int, seed: int, by: Sequence[str] = DEFAULT_STRATA
) -> list[Question]:
    """`size` of the questions, in their order. Each stratum is within one of its exact share.

    A stratum is the questions that agree on every field of `by`, or lack the same ones.
    """
    if not 1 <= size <= len(questions):
        cause = f"--size must be from 1 to the gold's {count(len(questions), 'question')}"
        raise InputError("invalid_option", cause, option="size")
    strata = stratify(questions, by)
    quotas = _quotas({key: len(members) for key, members in strata.items()}, size, seed)
    chosen = {
        question.id
        for key, members in strata.items()
        for question in sorted(members, key=lambda q: _lot(seed, "question", q.id))[: quotas[key]]
    }
    return [question for question in questions if question.id in chosen]


def stratify(questions: Sequence[Question], by: Sequence[str]) -> dict[str, list[Question]]:
    """The questions by stratum. A key is the JSON of the fields, as a value may be a list."""
    strata = defaultdict(list)
    for question in questions:
        fields = fields_of(question)
        key = json.dumps({name: fields.get(name) for name in by}, sort_keys=True)
        strata[key].append(question)
    return dict(strata)


def fields_of(question: Question) -> dict[str, Any]:
    """The question as a record of a gold file."""
    database = {} if question.db_id is None else {"db_id": question.db_id}
    return {"question_id": question.id, **database, **question.record}


def check_strata(questions: Sequence[Question], by: Sequence[str]) -> None:
    """Refuses a field that no question has: a misspelt one would silently stratify nothing."""
    known = list({name: None for question in questions for name in fields_of(question)})
    if unknown := next((name for name in by if name not in known), None):
        cause = f"no question has the field {unknown}; they have {some(known, 30)}"
        raise InputError("missing_field", cause, field=unknown)


def _quotas(sizes: Mapping[str, int], size: int, seed: int) -> dict[str, int]:
    """The method of largest remainders, with ties drawn by lot."""
    total = sum(sizes.values())
    quotas = {key: members * size // total for key, members in sizes.items()}
    claims = sorted(sizes, key=lambda k: (-(sizes[k] * size % total), _lot(seed, "stratum", k)))
    for key in claims[: size - sum(quotas.values())]:
        quotas[key] += 1
    return quotas


def _lot(seed: int, kind: str, name: str) -> bytes:
    return hashlib.sha256(f"{seed}:{kind}:{name}".encode(errors="surrogatepass")).digest()
