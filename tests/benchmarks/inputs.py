"""Synthetic rows, and larger inputs that are made of smaller ones."""

import re
from contextlib import contextmanager

_QUESTION_ID = re.compile(rb'(?m)^(\{"question_id": ?"|)q(?=\d)')

WORDS = [
    "north",
    "Student Club",
    "TR000_1",
    "a longer description",
    "Zürich",
    "2019-09-10",
]


def make_rows(rng, size):
    return [
        (
            rng.randrange(10**6),
            f"{rng.choice(WORDS)} {rng.randrange(1000)}",
            round(rng.random() * 1000, rng.choice([2, 2, 12])),
            rng.choice([None, *WORDS]),
        )
        for _ in range(size)
    ]


@contextmanager
def repeated(path, copies):
    """A snapshot or a labels file so many times over, with other ids for each copy's questions."""
    if copies == 1:
        yield path
        return
    larger, content = path.with_stem("repeated"), path.read_bytes()
    start = _QUESTION_ID.search(content)
    header, body = content[: start.start()], b"\n" + content[start.start() :].rstrip()
    try:
        with larger.open("wb") as file:
            file.write(header.rstrip())
            for copy in range(copies):
                file.write(body.replace(b"\n" + start[0], b"\n%s%d-" % (start[0], copy)))
        yield larger
    finally:
        larger.unlink()
