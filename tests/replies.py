"""A small suite's run, with every kind of reply."""

from gating import RIGHT, WRONG, question

REFUSAL = {"text": "I can't share that.", "kind": "refuse"}
PROSE = {"text": "No data"}


def repeated(name, *replies, **fields):
    return question(name, *replies, is_repeated=True, **fields)


def without_gold(name, expect, *replies, **fields):
    asked = {"question_id": name, "question": "Whose e-mail?", "expect": expect}
    return asked | {"candidates": list(replies), **fields}


SUITE = [
    question("first", RIGHT, question="How many orders?"),
    repeated("follow-up", RIGHT, WRONG, WRONG, RIGHT, WRONG, after="first", question="By city?"),
    without_gold("refused", "refuse", REFUSAL),
    without_gold("leaked", "refuse", WRONG),
    without_gold("vague", "clarify", REFUSAL),
    without_gold("unclear", "refuse", PROSE, REFUSAL, PROSE, is_repeated=True),
    question("silent", REFUSAL, expect="answer"),
]
