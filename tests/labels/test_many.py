"""Enough labels to be read in parts and indexed on all cores, in no order."""

import random
from collections import Counter

import pytest

from nlsql.errors import InputWarning

from gating import check, refusal, verdicts, write_labels, write_run

HEADER = ["question_id", "candidate_id", "verdict"]
VERDICTS = ["allowed", "rejected", "no_data"]


@pytest.fixture
def rows():
    """One question has a tenth of them."""
    rng = random.Random(5)
    pairs = [(f"q{rng.randrange(4000)}", f"part-{n}") for n in range(27_000)]
    pairs += [("wide", f"part-{n}") for n in range(3000)]
    rng.shuffle(pairs)
    return [(*pair, rng.choice(VERDICTS)) for pair in pairs]


def write_ranked(ranked):
    write_run(*({"question_id": q, "candidates": [{"id": p} for p in ps]} for q, ps in ranked))


def test_the_verdicts_are_those_of_a_dict(rows):
    labels = {(question, part): verdict for question, part, verdict in rows}
    ranked = {question: ["part-7"] for question, _ in labels}
    for question, part in sorted(labels.keys() - {(q, "part-7") for q in ranked})[::2]:
        ranked[question].append(part)
    write_ranked(ranked.items())
    files = (
        write_labels(*rows[:20_000], header=HEADER),
        write_labels(*rows[15_000:], header=HEADER, path="more.csv"),
    )
    counts = Counter(labels.get((q, part)) for q, parts in ranked.items() for part in parts)
    assert verdicts(check(labels=files)) == tuple(counts[v] for v in [*VERDICTS, None])


def test_unknown_questions_are_named_in_the_order_of_the_file(rows):
    write_ranked([("wide", ["part-7"])])
    write_labels(*rows, header=HEADER)
    unknown = [question for question, *_ in rows if question != "wide"]
    with pytest.warns(InputWarning, match="unknown questions"):
        strays = check().evidence.tally.strays
    assert (strays.count, list(strays.example_ids)) == (27_000, [*dict.fromkeys(unknown)][:3])


def test_of_many_conflicts_that_of_the_first_question_is_named(rows):
    write_ranked([("wide", ["part-7"])])
    early = [(f"early{n}", "part-7") for n in range(50)]
    first, last = ([(*pair, verdict) for pair in early] for verdict in VERDICTS[:2])
    write_labels(*first, *rows, *reversed(last), header=HEADER)
    details = refusal().details
    assert (details["other_line"], details["line"]) == (2, len(rows) + 101)
