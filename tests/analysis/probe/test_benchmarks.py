"""The probe on a sample of BIRD's and Spider's gold. docs/reference/probe.md has the whole."""

from collections import Counter

import pytest
from msgspec import to_builtins

import nlsql
from nlsql import _core

from rewording import BENCHMARKS, EQUIVALENCES, MUTATIONS, by_keys, golds, questions
from support import read_jsonl, write_jsonl

pytestmark = [pytest.mark.usefixtures("data"), pytest.mark.parametrize("name", BENCHMARKS)]


def sample(name, changes, size, plentiful):
    """The changes to so many golds, but those that apply almost anywhere to a third as many."""
    for kinds, golds_changed in ((changes.keys() - plentiful, size), (plentiful, size // 3)):
        yield from questions(name, {k: v for k, v in changes.items() if k in kinds}, golds_changed)


def probed(name, lines, rule, **options):
    """The probe, and for each kind of change the ids that match on the real database."""
    databases = BENCHMARKS[name][2]
    # A few changes run away on BIRD's larger tables. A pair that is stopped leaves the sample.
    timeout = 0.3 if name == "bird" else 30
    limits = nlsql.Limits(timeout=timeout, max_rows=100_000, keep_rows=1)
    run = write_jsonl("run.jsonl", lines)
    (snapshot,) = nlsql.freeze(run, db=databases, out="runs", rule=rule, limits=limits)
    result = nlsql.probe(snapshot, db=databases, **options)
    judged = zip(read_jsonl(snapshot)[1:], result.score.per_question, strict=True)
    return result, {q.question_id: line["tags"][0] for line, q in judged if q.outcome == "match"}


def test_mutants_that_still_match_are_exposed_and_every_script_replays(name, replay):
    result, kinds = probed(name, sample(name, MUTATIONS, 60, {"distinct", "join"}), "bird")
    exposed, matching = (
        Counter(kinds[s.question_id] for s in result.suspects),
        Counter(kinds.values()),
    )
    # Few mutants of these two kinds are equivalent. Most of the others are.
    for kind in ("operator", "condition"):
        assert exposed[kind] >= 0.9 * matching[kind] > 0
    assert min(exposed[kind] for kind in ("constant", "distinct", "join")) > 0
    for suspect in result.suspects:
        gold, prediction = replay(suspect.replay)
        assert set(gold) != set(prediction), suspect.replay


def test_no_equivalent_pair_is_accused(name):
    lines = list(sample(name, EQUIVALENCES, 100, {"squeezed", "nested", "join order"}))
    for db_id in sorted({db_id for db_id, _ in golds(name)}):
        file = BENCHMARKS[name][2] / db_id / f"{db_id}.sqlite"
        # Each table gives three like pairs, so every fourth takes each form in turn.
        lines += list(by_keys(db_id, to_builtins(_core.sqlite_inspect(file))))[::4]
    result, kinds = probed(name, lines, "bag", variants=300)
    assert [suspect.replay for suspect in result.suspects] == []
    assert result.agreed > 0.95 * len(kinds) > 120
