"""Buckets the losses of one run or many."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, NamedTuple

from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths
from nlsql.scoring.explain import Explained, Explanation, explain, glossary
from nlsql.scoring.score import is_flaky, run_names
from nlsql.wording import as_unicode

_EXAMPLES = 5


@dataclass(frozen=True)
class Bucket:
    tag: str
    kind: str
    meaning: str
    losses: int
    wins: int
    gold: int
    """Distinct gold queries that have the pattern, or the clause that the difference is in."""
    main_cause: int
    """Losses whose one main cause it is."""
    gain: float
    """The matches gained, were the answers with this tag right as often as all the others."""
    examples: Sequence[str]
    """Lost questions, those that it is the main cause of first."""


@dataclass(frozen=True)
class Diagnosis:
    runs: Sequence[Explained]
    buckets: Sequence[Bucket]
    """The greatest gain first."""

    @property
    def causes(self) -> dict[str, int]:
        """How many losses have each main cause, over all the runs."""
        return main_causes(question for run in self.runs for question in _deciding(run))

    @property
    def failures(self) -> dict[str, dict[str, str]]:
        """For each question that any run lost, the cause in each run that lost it."""
        failures: dict[str, dict[str, str]] = {}
        for run in self.runs:
            for question in _deciding(run):
                if question.cause:
                    failures.setdefault(question.question_id, {})[run.name] = question.cause
        return failures

    def to_dict(self) -> dict[str, Any]:
        runs = list(map(_totals, self.runs))
        buckets = [asdict(bucket) for bucket in self.buckets]
        return {"buckets": buckets, "causes": self.causes, "runs": runs, "failures": self.failures}


def diagnose(snapshots: StrPath | Sequence[StrPath], *, rule: str | None = None) -> Diagnosis:
    """Counts each tag in the losses, the wins and the gold of the snapshots, with no database."""
    runs = _explain_all(snapshots, rule, None)
    return Diagnosis(runs, buckets([question for run in runs for question in run.questions]))


def diagnose_question(snapshots: Sequence[StrPath], question: str, rule: str | None) -> Diagnosis:
    """One question in full, in each run that has it."""
    question_id = as_unicode(question)
    runs = [run for run in _explain_all(snapshots, rule, question_id) if run.questions]
    if not runs:
        cause = f"no snapshot has a question {question_id}"
        raise InputError("unknown_question", cause, question_id=question_id)
    return Diagnosis(runs, buckets([run.questions[0] for run in runs]))


def _explain_all(
    snapshots: StrPath | Sequence[StrPath], rule: str | None, question: str | None
) -> list[Explained]:
    paths = as_paths(snapshots)
    return [
        explain(path, rule=rule, question=question)._replace(name=name)
        for path, name in zip(paths, run_names(paths), strict=True)
    ]


def _deciding(run: Explained) -> list[Explanation]:
    """One explanation a question: of a repeated one, that of its worst repeat."""
    return [next(own) for _, own in groupby(run.questions, lambda one: one.question_id)]


def _totals(run: Explained) -> dict[str, object]:
    questions = _deciding(run)
    causes = main_causes(questions)
    counts: dict[str, object] = {"questions": len(questions), "losses": sum(causes.values())}
    if any(question.repeats for question in questions):
        counts["flaky"] = [q.question_id for q in questions if is_flaky(q.repeats)]
    return {"name": run.name, **counts, "causes": causes, "gold_informed": run.gold_informed}


def main_causes(questions: Iterable[Explanation]) -> dict[str, int]:
    """How many losses have each main cause, the commonest first."""
    return dict(Counter(question.cause for question in questions if question.cause).most_common())


def buckets(questions: Sequence[Explanation]) -> list[Bucket]:
    tagged: defaultdict[str, list[Explanation]] = defaultdict(list)
    for question in questions:
        for tag in question.tags:
            tagged[tag].append(question)
    golds = {(q.question_id, q.gold_digest): q for q in questions}.values()
    in_gold = Counter(name for q in golds for name in (*q.gold_patterns, *q.gold_clauses))
    all_wins = sum(question.cause is None for question in questions)

    def bucket(name: str, members: Sequence[Explanation]) -> Bucket:
        tag, lost = glossary()[name], [question for question in members if question.cause]
        wins, others = len(members) - len(lost), len(questions) - len(members)
        usual = (all_wins - wins) / others if others else 1.0
        ranked = sorted(lost, key=lambda question: question.cause != name)
        return Bucket(
            tag=name,
            kind=tag.kind,
            meaning=tag.meaning,
            losses=len(lost),
            wins=wins,
            gold=in_gold[tag.clause or name],
            main_cause=sum(question.cause == name for question in lost),
            gain=max(usual * len(members) - wins, 0.0),
            examples=list(dict.fromkeys(question.question_id for question in ranked))[:_EXAMPLES],
        )

    found = [bucket(name, members) for name, members in tagged.items()]
    return sorted(found, key=lambda bucket: (-bucket.gain, -bucket.losses, bucket.tag))


class MovedBucket(NamedTuple):
    tag: str
    old_losses: int
    old_wins: int
    new_losses: int
    new_wins: int

    @property
    def change(self) -> int:
        return self.new_losses - self.old_losses


def moved_buckets(old: StrPath, new: StrPath, rule: str | None) -> list[MovedBucket]:
    """Each tag whose losses or wins differ between two runs, the greatest fall in losses first."""
    before, after = (
        {bucket.tag: (bucket.losses, bucket.wins) for bucket in diagnose(run, rule=rule).buckets}
        for run in (old, new)
    )
    tags = [tag for tag in before | after if before.get(tag) != after.get(tag)]
    moved = [MovedBucket(tag, *before.get(tag, (0, 0)), *after.get(tag, (0, 0))) for tag in tags]
    return sorted(moved, key=lambda bucket: (bucket.change, bucket.tag))
