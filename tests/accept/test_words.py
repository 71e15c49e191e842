"""Each word accepts what it names, and nothing else."""

from collections import Counter
from fractions import Fraction
from itertools import permutations
from pathlib import Path
from random import Random

import pytest

from nlsql.labels.judging import Judging
from nlsql.labels.tally import tally

from gating import check, decision, question, write_run

ORDERED = "SELECT a FROM t ORDER BY a"
ALL = "extra_columns,row_order,duplicates,decimals=2,same_value"


def decimal(text):
    return {"$decimal": text}


def asked(name, gold, pred, **fields):
    return question(name, {"sql": "SELECT b FROM t", "rows": pred}, gold_rows=gold, **fields)


def is_allowed(gold, pred, accept, rule="bird", **fields):
    write_run(asked("q", gold, pred, **fields))
    return decision(check(labels=[], accept=accept, rule=rule))[0] == "allowed"


@pytest.mark.parametrize(
    ("accept", "gold", "pred", "expected"),
    [
        ("extra_columns", [[1, "a"]], [["a", 9, 1]], True),
        ("extra_columns", [[1, 1]], [[1, 2, 3]], False),
        ("extra_columns", [[1, "a"], [2, "b"]], [[1, "b", 0], [2, "a", 0]], False),
        ("extra_columns", [[1]], [[1, "a"], [1, "b"]], False),
        ("extra_columns,duplicates", [[1]], [[1, "a"], [1, "b"]], True),
        ("extra_columns", [[1, 2]], [[1]], False),
        ("column_order", [[1, 2]], [[2, 1]], True),
        ("column_order", [[1, 2]], [[2, 1, 3]], False),
        ("column_order", [[1, 2], [3, 4]], [[2, 1], [3, 4]], False),
        ("duplicates", [[1], [1], [2]], [[2], [1]], True),
        ("row_order", [[1], [1], [2]], [[2], [1]], False),
        ("duplicates", [[1], [2]], [[1], [1]], False),
        ("decimals=2", [[2.675]], [[2.68]], True),
        ("decimals=2", [[2.675]], [[2.6800000000000006]], False),
        ("decimals=2", [[decimal("1.005")]], [[1]], True),
        ("decimals=2", [[decimal("1.00500000000000000000001")]], [[1]], False),
        ("decimals=0", [[10**30]], [[10**30 + 1]], False),
        ("decimals=0", [[10**30]], [[decimal(f"{10**30}.5")]], True),
        ("decimals=2", [[2**53]], [[2**53 + 1]], False),
        ("decimals=2", [[decimal("1e-999999999999")]], [[0.005]], False),
        ("decimals=2", [[1.5]], [["1.5"]], False),
        ("decimals=2", [[1.5, None]], [[1.5, 0]], False),
        ("decimals=2", [[{"$float": "inf"}]], [[1e308]], False),
        ("relative=0.1", [[100]], [[110]], True),
        ("relative=0.1", [[100]], [[111]], False),
        ("relative=0.1", [[90]], [[100]], False),
        ("relative=0.1", [[-0.3]], [[-0.33]], True),
        ("relative=0.1", [[1, 0]], [[1, 1e-300]], False),
        ("decimals=0", [[1.0], [1.4]], [[1.3], [0.6]], True),
        ("decimals=0", [[1.0], [1.9]], [[1.3], [0.6]], False),
        ("same_value", [[7]], [["7"]], True),
        ("same_value", [[7.1]], [["7.10"]], True),
        ("same_value", [[7]], [["007"]], False),
        ("same_value", [[700]], [["7e2"]], False),
        ("same_value", [["1.10"]], [["1.1"]], False),
        ("same_value", [[2**53]], [[str(2**53 + 1)]], False),
        ("same_value", [["a"]], [["A"]], False),
        ("same_value,decimals=2", [[1.234]], [["1.23"]], True),
        ("same_value", [["2024-01-05"]], [["2024-01-05 00:00:00"]], True),
        ("same_value", [["2024-01-05"]], [["2024-01-05 00:00:01"]], False),
        (
            "same_value",
            [[{"$date": "2024-01-05"}]],
            [[{"$timestamp": "2024-01-05T00:00:00"}]],
            True,
        ),
        ("same_value", [['{"a":1,"b":[2]}']], [['{"b": [2], "a": 1}']], True),
        ("same_value", [[{"a": 1, "b": 2}]], [['{"b": 2, "a": 1}']], True),
        ("same_value", [["[1,2]"]], [["[2, 1]"]], False),
        ("same_value", [['{"a":1}']], [['{"a": true}']], False),
        ("same_value", [['{"a":1}']], [['{"a": "1"}']], False),
        ("same_value", [['["a b"]']], [['["ab"]']], False),
        ("empty", [], [], True),
        ("empty", [[None]], [[0]], True),
        ("empty", [[0]], [], True),
        ("empty", [], [[1]], False),
        ("empty", [[0]], [[0, 0]], False),
        ("empty", [[1]], [], False),
        (ALL, [], [], False),
        (ALL, [[0]], [[0, "x"]], False),
        (ALL, [[0.004]], [[0]], False),
        ("empty,extra_columns", [[0]], [[0, "x"]], True),
    ],
)
def test_a_word_accepts_what_it_names(accept, gold, pred, expected):
    assert is_allowed(gold, pred, accept) is expected


@pytest.mark.parametrize(
    ("accept", "pred", "expected"),
    [
        ("extra_columns", [[2, 0], [1, 0]], False),
        ("extra_columns,row_order", [[2, 0], [1, 0]], True),
        ("duplicates", [[1], [2], [1]], True),
        ("duplicates", [[2], [1], [2]], False),
        ("duplicates,row_order", [[2], [1], [2]], True),
    ],
)
def test_order_counts_if_the_gold_is_ordered(accept, pred, expected):
    assert is_allowed([[1], [2]], pred, accept, gold_sql=ORDERED) is expected


def test_words_add_to_what_the_rule_forgives():
    assert is_allowed([[1.234]], [["x", 1.23]], "decimals=2", "lenient")
    assert is_allowed([[0.3]], [[0.1 + 0.2, "x"], [0.1 + 0.2, "y"]], "duplicates", "lenient")
    assert not is_allowed([[1.234]], [["x", 1.23]] * 2, "decimals=2", "lenient")
    assert not is_allowed([[0.3]], [[0.1 + 0.2, "x"]], "extra_columns", "bird")
    assert not is_allowed([[1], [2]], [[2], [1]], "decimals=2", "ordered")
    money = [[4250000.25]], [[4250000.75]]
    assert not is_allowed(*money, "decimals=2", "strict")
    assert is_allowed(*money, "relative=1e-6", "strict")
    by_key = {"gold_sql": "SELECT a, b FROM t ORDER BY a"}
    tied = [[1, "x"], [1, "y"]], [[1, "y", 0], [1, "x", 0]]
    assert is_allowed(*tied, "extra_columns", "strict", **by_key)
    assert not is_allowed(*tied, "extra_columns", "bird", **by_key)


def test_any_of_several_golds_will_do():
    others = [{"sql": "SELECT c FROM t", "rows": [[5]]}]
    assert is_allowed([[1]], [[5, 6]], "extra_columns", gold_alternatives=others)


def test_wide_and_long_results_are_settled():
    rng = Random(0)
    gold = [[row % 2] * 40 + [rng.random() * 1e6] for row in range(1000)]
    pred = [[round(row[-1], 2), *row[:-1], *row[:-1]] for row in rng.sample(gold, len(gold))]
    assert is_allowed(gold, pred, "extra_columns,decimals=2")
    pred[7][1:] = [1 - pred[7][1]] * 80
    assert not is_allowed(gold, pred, "extra_columns,decimals=2")


@pytest.mark.parametrize(
    ("gold", "pred", "given", "words"),
    [
        ([[1]], [[1, 2]], "", ["extra_columns"]),
        ([[1, 2]], [[2, 1]], "", ["column_order"]),
        ([[1.234]], [[1.23, 2]], "", ["extra_columns", "decimals=2"]),
        ([[1.234]], [[1.23, 2]], "extra_columns", ["decimals=2"]),
        ([[1]], [["1"], ["1"]], "", ["duplicates", "same_value"]),
        ([[1e9 + 0.5]], [[1e9]], "", ["relative=0.000001"]),
        ([], [], "", ["empty"]),
        ([[3.4]], [[3]], "", []),
        ([[0.04]], [[0.01]], "", []),
        ([[10**9]], [[10**9 + 1]], "", []),
        ([[1]], [[2]], "", []),
    ],
)
def test_an_open_pair_names_the_words_that_would_allow_it(gold, pred, given, words):
    write_run(asked("q", gold, pred))
    (pair,) = check(labels=[], accept=given or ()).evidence.tally.listed
    assert list(pair.would_accept) == words


def test_the_words_are_counted_over_all_open_pairs():
    wide = [asked(f"w{n}", [[1]], [[1, n]]) for n in range(300)]
    write_run(asked("d", [[1]], [[1], [1]]), asked("x", [[1]], [[2]]), *wide)
    counted = check(labels=[]).evidence.tally.would_accept
    assert [(list(w), n) for w, n in counted] == [(["extra_columns"], 300), (["duplicates"], 1)]


def by_brute_force(gold, pred, words, is_ordered):
    def is_close(a, b):
        if isinstance(a, str) and isinstance(b, str):
            return a == b
        if "x" in (a, b) or (str in (type(a), type(b)) and "same_value" not in words):
            return False
        a, b = Fraction(str(a)), Fraction(str(b))
        bounds = {"decimals=0": Fraction(1, 2), "relative=0.25": a / 4}
        return abs(a - b) <= max([0] + [bounds[word] for word in words if word in bounds])

    def in_order(ours, theirs):
        rows = zip(ours, theirs, strict=False)
        return len(ours) == len(theirs) and all(all(map(is_close, a, b)) for a, b in rows)

    def agrees(rows):
        if is_ordered and "row_order" not in words:
            firsts = (list(dict.fromkeys(map(tuple, own))) for own in (gold, rows))
            return in_order(gold, rows) or ("duplicates" in words and in_order(*firsts))
        if "duplicates" not in words:
            return any(in_order(gold, other) for other in permutations(rows))
        close = [[in_order([a], [b]) for b in rows] for a in gold]
        return all(map(any, close)) and all(map(any, zip(*close, strict=True)))

    wanted, given = len(gold[0]), len(pred[0])
    if wanted != given and "extra_columns" not in words:
        return False
    moves = {"extra_columns", "column_order"} & set(words)
    choices = permutations(range(given), wanted) if moves else [range(wanted)]
    return any(agrees([[row[at] for at in choice] for row in pred]) for choice in choices)


def random_case(rng):
    cells = rng.sample([1, 1.25, 1.5, 1.75, 2, 2.5, "2", "x"], rng.randint(2, 5))
    width = rng.randint(1, 3)
    gold = [rng.choices(cells, k=width) for _ in range(rng.randint(1, 4))]
    rows = gold + rng.choices(gold, k=rng.choice([0, 0, 1]))
    rows = rng.sample(rows, len(rows)) if rng.random() < 0.5 else rows
    columns = [*range(width), *[None] * rng.choice([0, 0, 1, 2])]
    columns = rng.sample(columns, len(columns)) if rng.random() < 0.5 else columns
    pred = [
        [rng.choice(cells) if at is None or rng.random() < 0.15 else row[at] for at in columns]
        for row in rows
    ]
    words = ["extra_columns", "column_order", "row_order", "duplicates", "same_value"]
    words = rng.sample([*words, "decimals=0", "relative=0.25"], rng.randint(1, 6))
    return gold, pred, words, rng.random() < 0.4


def open_pairs(cases):
    sql = {True: ORDERED, False: "SELECT a FROM t"}
    write_run(*(asked(n, g, p, accept=w, gold_sql=sql[o]) for n, (g, p, w, o) in cases.items()))
    listed = tally(Path("run.jsonl"), [], Judging(), listed=None).listed
    return {int(pair.question_id): list(pair.would_accept) for pair in listed}


def test_the_matcher_agrees_with_brute_force():
    rng = Random(1)
    cases = {n: random_case(rng) for n in range(1500)}
    still_open = open_pairs(cases)
    expected = {n: by_brute_force(*case) for n, case in cases.items()}
    assert [cases[n] for n in cases if expected[n] == (n in still_open)] == []
    assert min(Counter(expected.values()).values()) > 400

    offered = {n: words for n, words in still_open.items() if words}
    assert len(offered) > 150

    def with_words(choose):
        return {
            n: (*cases[n][:2], cases[n][2] + choose(w), cases[n][3]) for n, w in offered.items()
        }

    assert open_pairs(with_words(list)) == {}
    for spare in (lambda words: words[1:], lambda words: words[:-1]):
        assert open_pairs(with_words(spare)).keys() == offered.keys()
