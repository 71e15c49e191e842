"""The same runs under several rules."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nlsql.scoring.score import Score


class RuleDependent(NamedTuple):
    """A question whose verdict depends on the rule."""

    run: str
    question_id: str
    outcomes: Mapping[str, str]


def rule_dependent(runs: Sequence[Sequence[Score]]) -> Iterator[RuleDependent]:
    """Each of `runs` is one snapshot's scores, one for each rule, with `per_question`."""
    for scores in runs:
        for judged in zip(*(score.per_question for score in scores), strict=True):
            outcomes = {score.rule: q.outcome for score, q in zip(scores, judged, strict=True)}
            if len(set(outcomes.values())) > 1:
                yield RuleDependent(scores[0].name, judged[0].question_id, outcomes)
