"""Each run's verdicts against those of the run before, whatever else differs between them."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from nlsql.labels.changes import Changes, attempts_in
from nlsql.labels.tally import Attempt
from nlsql.report.runs import ReportedRun
from nlsql.scoring.comparison import changed_databases
from nlsql.wording import count


class SinceLast(NamedTuple):
    base: ReportedRun
    changes: Changes
    differences: str
    """What else than its answers has changed in the questions that both runs have."""


def trend(runs: Sequence[ReportedRun], repeats: Collection[str]) -> dict[str, SinceLast]:
    """By name, for every run but the first. Those in `repeats` count with the run before them."""
    releases: list[tuple[ReportedRun, dict[str, list[Attempt]]]] = []
    for run in runs:
        if run.name not in repeats:
            releases.append((run, {}))
        for name, attempts in attempts_in(run.tally).items():
            releases[-1][1].setdefault(name, []).extend(attempts)
    return {
        new.name: SinceLast(old, Changes.between(before, after), _differences(old, new))
        for (old, before), (new, after) in pairwise(releases)
    }


def _differences(old: ReportedRun, new: ReportedRun) -> str:
    earlier = {question.question_id: question for question in old.score.per_question}
    both = [(earlier[q.question_id], q) for q in new.score.per_question if q.question_id in earlier]
    reworded = sum(a.wording_digest != b.wording_digest for a, b in both)
    golds = sum(a.gold_digest != b.gold_digest for a, b in both)
    rows = [
        {a.gold_rows_digest, b.gold_rows_digest} for a, b in both if a.gold_digest == b.gold_digest
    ]
    has_other_data = changed_databases(old.score, new.score) or any(
        len(digests - {None}) > 1 for digests in rows
    )
    found = {
        f"{count(reworded, 'question')} reworded": reworded,
        f"{count(golds, 'gold')} changed": golds,
        "other data": has_other_data,
        "another rule": old.score.rule != new.score.rule,
    }
    return ", ".join(text for text, differs in found.items() if differs)
