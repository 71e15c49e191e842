"""Seeded damage to files and to SQL.

`FUZZ_ROUNDS=50` makes every test that draws from here try fifty times as many inputs.
"""

import json
import os
import random
import re
import warnings
from contextlib import contextmanager

import nlsql

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))

SHARDS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"'#,-.09:;=[\\]{|}\x80\xff"),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\x1f\x8b", b"PK\3\4", b"\xc2\xa0", b"\xed\xa0\x80"),
    *(b"\\ud800", b"\\u0000", b"null", b"NaN", b"1e999", b"4294967296", b"9" * 5000, b"[" * 300),
]
VALUES = [
    *(None, True, False, 0, -1, 2**64, 10**400, 0.5, 1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud800", "²", "..", "a/b", "x" * 300, "SELECT 1", "7", "```"),
    *([], [[]], [None], [{}], [[1], [1, 2]], ["x"], [-1], [[{"$date": "0"}]], [[{"$blob": 1}]]),
    *({}, {"sql": None}, {"sql": "SELECT 1"}, {"rows": 1}, {"digests": 1}, [{"rows": [[1]]}]),
    *(json.loads("[" * depth + "]" * depth) for depth in (70, 220, 500)),
]
KEYS = [
    *("question_id", "db_id", "question", "evidence", "difficulty", "dialect", "tags", "id"),
    *("gold_sql", "gold_rows", "gold_error", "gold_alternatives", "gold_frozen", "gold_given"),
    *("condition_cols", "ignore_order", "candidates", "sql", "rows", "error", "error_kind", "raw"),
    *("given", "frozen", "executed_sql", "time_ratio", "suspect"),
    *("first_pass", "first_pass_match", "latency_ms", "latency", "tokens", "cost", "attempts"),
    *("retrieved_tables", "match", "steps", "vote", "gold_informed", "nlsql_snapshot"),
]


def draws(count):
    """A generator of random numbers for each input to try."""
    return map(random.Random, range(count * ROUNDS))


def with_bytes_damaged(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(data) + 1)
        end, other = start + rng.choice([0, 1, 1, 4, 30]), rng.randrange(len(data) + 1)
        data[start:end] = rng.choice(
            [b"", rng.choice(SHARDS), rng.randbytes(end - start), data[other : other + 40]]
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def with_values_damaged(document, rng):
    """A copy that is still JSON, with a few values dropped, added or of another type."""

    def containers(value):
        if isinstance(value, dict | list):
            yield value
            for inner in value.values() if isinstance(value, dict) else value:
                yield from containers(inner)

    copy = json.loads(json.dumps(document))
    for container in rng.choices(list(containers(copy)), k=rng.choice([1, 1, 2, 3])):
        keys = list(container if isinstance(container, dict) else range(len(container)))
        if isinstance(container, dict) and (not keys or rng.random() < 0.5):
            container[rng.choice(KEYS)] = rng.choice(VALUES)
        elif keys and rng.random() < 0.2:
            del container[rng.choice(keys)]
        elif keys:
            container[rng.choice(keys)] = rng.choice(VALUES)
    return copy


def with_words_damaged(sql, others, rng):
    """SQL with a word changed, or with a bracketed part or a value taken from `others`."""
    pattern = r"'[^']*'|\([^()]*\)|[\w.]+|\S+" if rng.random() < 0.5 else r"'[^']*'|[\w.]+|\S"
    words, spare = re.findall(pattern, sql), re.findall(pattern, " ".join(others))
    odd = ["NULL", "0", "-1", "1e999", "9" * 30, "0x7fffffffffffffff", "''", "'é%'", "x'ff'", "*"]
    for _ in range(rng.choice([1, 1, 2])):
        at = rng.randrange(len(words))
        new = rng.choice(rng.choice([spare, odd]))
        words[at] = rng.choice([new, new, "", f"({words[at]})", f"{words[at]} || {new}"])
    return " ".join(words)


@contextmanager
def refusal_allowed(subject):
    """Lets bad input be refused or warned of. Any other error names its `subject`."""
    try:
        with warnings.catch_warnings(action="ignore", category=nlsql.InputWarning):
            yield
    except nlsql.InputError as error:
        json.dumps(error.details)
    except BaseException as error:  # A Rust panic is no `Exception`.
        error.add_note(f"The input was: {subject!r:.3000}")
        raise
