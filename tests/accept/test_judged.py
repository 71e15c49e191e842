"""The figures of docs/reference/accept.md: ten systems on BIRD, with a model as reviewer."""

import re
from pathlib import Path

import pytest

import nlsql
from nlsql.labels.judging import Judging
from nlsql.labels.tally import tally

from gating import HEADER, write_labels
from support import read_jsonl

WORDS = "extra_columns,row_order,duplicates,decimals=2,same_value"
MANUAL = Path(__file__).parents[2] / "docs/reference/accept.md"


def labels_needed(runs, **judging):
    labels = []
    for snapshot, is_right in runs:
        file = write_labels(*labels, header=[*HEADER, "seen"])
        for pair in tally(snapshot, [file], Judging(**judging), listed=None).listed:
            if pair.verdict == "unlabelled":
                verdict = "allowed" if is_right[pair.question_id] else "rejected"
                labels.append([pair.question_id, pair.sql, verdict, "", pair.seen])
    return len(labels)


def wrongly_allowed(snapshot, is_right):
    """With no labels, and beyond what `lenient` matches."""
    listed = tally(snapshot, [], Judging(accept=WORDS, carry_over=True), listed=None).listed
    scored = nlsql.score(snapshot, rule="lenient", per_question=True).per_question
    suspects = {q.question_id for q in scored if q.outcome not in ("match", "no_answer")}
    return sum(not is_right[name] for name in suspects - {pair.question_id for pair in listed})


@pytest.mark.filterwarnings("ignore:.*for unknown questions")
def test_the_manuals_figures(data):
    files = sorted((data / "bird/judged").glob("*.jsonl"))
    # Two answers take about as long as the usual limit, and would end differently on each machine.
    limits = nlsql.Limits(timeout=300)
    frozen = nlsql.freeze(files, db=data / "bird/databases", out="frozen", limits=limits)
    verdicts = [{q["question_id"]: q["o3_says_right"] for q in read_jsonl(f)} for f in files]
    runs = list(zip(frozen, verdicts, strict=True))
    policies = [{}, {"carry_over": True}, {"carry_over": True, "accept": WORDS}]
    needed = [labels_needed(runs, **policy) for policy in policies]
    wrong = sum(wrongly_allowed(*run) for run in runs)
    assert needed[-1] <= 240
    assert wrong <= 5
    text = MANUAL.read_text()
    assert list(map(int, re.findall(r"\| (\d+) \|$", text, re.MULTILINE))) == needed
    assert f"allows {wrong} wrong" in text
