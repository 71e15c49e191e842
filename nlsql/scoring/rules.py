"""The same runs under several rules."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nlsql.console.document import Block, Cell, Heading, Lines, Table
from nlsql.scoring.score import Score, score_all
from nlsql.wording import count, percent, upper_bounds

_SHOWN = 30


class Dependent(NamedTuple):
    """A question whose verdict depends on the rule."""

    run: str
    question_id: str
    outcomes: Mapping[str, str]


class SideBySide(NamedTuple):
    runs: Sequence[Sequence[Score]]
    """For each snapshot, its score under each rule."""

    @property
    def scores(self) -> list[Score]:
        return [score for scores in self.runs for score in scores]

    @property
    def dependent(self) -> list[Dependent]:
        return [
            Dependent(scores[0].name, judged[0].question_id, outcomes)
            for scores in self.runs
            for judged in zip(*(score.per_question for score in scores), strict=True)
            for outcomes in [{s.rule: q.outcome for s, q in zip(scores, judged, strict=True)}]
            if len(set(outcomes.values())) > 1
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": [score.to_dict() for score in self.scores],
            "rule_dependent": [question._asdict() for question in self.dependent],
        }

    def named_by_rule(self) -> list[Score]:
        return [score.named(f"{score.name} ({score.rule})") for score in self.scores]

    def blocks(self) -> Iterator[Block]:
        rules = [score.rule for score in self.runs[0]]
        rows = [[scores[0].name, scores[0].questions, *map(_cell, scores)] for scores in self.runs]
        yield Table(["run", "questions", *rules], rows, "<" + ">" * (len(rules) + 1))
        yield Lines(upper_bounds(run.name for run, *_ in self.runs if run.gold_informed))
        dependent = self.dependent
        more = f" (the first {_SHOWN}; JSON has all)" * (len(dependent) > _SHOWN)
        yield Heading(
            f"The verdict depends on the rule for {count(len(dependent), 'answer')}{more}"
        )
        if dependent:
            listed = [[q.run, q.question_id, *q.outcomes.values()] for q in dependent[:_SHOWN]]
            yield Table(["run", "question", *rules], listed)
        signatures = dict.fromkeys(score.signature for score in self.scores)
        yield Lines([f"Signature: {signature}" for signature in signatures])


def _cell(score: Score) -> Cell:
    if score.score is not None:
        return f"score {percent(score.score)}"
    return f"{score.matched:,} ({percent(score.accuracy)})"


def side_by_side(snapshots: Sequence[Path], rules: Sequence[str]) -> SideBySide:
    by_rule = [score_all(snapshots, rule=rule, per_question=True) for rule in rules]
    return SideBySide(list(zip(*by_rule, strict=True)))
