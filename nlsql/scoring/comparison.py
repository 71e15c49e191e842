"""One run against another, question by question."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, NoReturn

from nlsql.errors import InputError, StrPath, warn
from nlsql.names import Names
from nlsql.scoring.score import QuestionOutcome, Score, run_names, score
from nlsql.scoring.statistics import (
    clustered_paired_interval,
    mcnemar_p,
    paired_interval,
    sign_flip_p,
)
from nlsql.snapshot.header import Header
from nlsql.snapshot.model import Snapshot, path_of
from nlsql.wording import count, p_value, points, some

_NOISE_LEVEL = 0.05
_BY_VERDICT = ". To compare such runs by verdict, use nlsql-gate --baseline with --max-new-failures"

_Pairs = Sequence[tuple[QuestionOutcome, QuestionOutcome]]


@dataclass(frozen=True)
class Change:
    questions: int
    fixed: Sequence[str]
    """Questions that match now, and did not. With repeats, to match is to match every time."""
    broken: Sequence[str]
    shifts: Mapping[str, Fraction] | None = field(default=None, kw_only=True)
    """With repeats: by how much each question's share of matches has moved, if it has."""

    @property
    def more_often(self) -> list[str]:
        """Questions that match in more of their repeats than they did, but not in all."""
        return self._partly(1, self.fixed)

    @property
    def less_often(self) -> list[str]:
        """Questions that did not match every time, and now match less often still."""
        return self._partly(-1, self.broken)

    def _partly(self, sign: int, wholly: Sequence[str]) -> list[str]:
        shifts, named = self.shifts or {}, set(wholly)
        return [name for name, shift in shifts.items() if shift * sign > 0 and name not in named]

    @property
    def delta(self) -> float:
        """The new accuracy minus the old."""
        if self.shifts is not None:
            return float(sum(self.shifts.values()) / self.questions)
        return (len(self.fixed) - len(self.broken)) / self.questions

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% paired interval of `delta`."""
        if self.shifts is not None:
            return clustered_paired_interval(list(self.shifts.values()), self.questions)
        return paired_interval(len(self.fixed), len(self.broken), self.questions)

    @property
    def p_value(self) -> float:
        """Of the exact two-sided McNemar test, or with repeats of the sign-flip test."""
        if self.shifts is not None:
            return sign_flip_p(list(self.shifts.values()))
        return mcnemar_p(len(self.fixed), len(self.broken))

    @property
    def within_noise(self) -> bool:
        return self.p_value >= _NOISE_LEVEL

    def summary(self) -> str:
        low, high = map(points, self.interval)
        verdict = "within noise" if self.within_noise else "better" if self.delta > 0 else "worse"
        p = p_value(self.p_value)
        moved = f"{len(self.fixed):,} fixed, {len(self.broken):,} broken"
        if self.shifts is not None:
            moved += f", {len(self.more_often):,} right more often, {len(self.less_often):,} less"
        return (
            f"{moved}: {points(self.delta)} points "
            f"(95% interval {low} to {high}), p {'< 0.001' if '<' in p else f'= {p}'}, {verdict}."
        )

    def to_dict(self) -> dict[str, Any]:
        partly = {"more_often": self.more_often, "less_often": self.less_often}
        return {
            "questions": self.questions,
            "fixed": list(self.fixed),
            "broken": list(self.broken),
            **({} if self.shifts is None else partly),
            "delta": self.delta,
            "interval": list(self.interval),
            "p_value": self.p_value,
            "within_noise": self.within_noise,
        }


@dataclass(frozen=True)
class Comparison(Change):
    old: Score
    new: Score
    slices: Mapping[str, Mapping[str, Change]]
    undecided: Sequence[str]
    """Questions that are undecided in either run, which counts as no match."""
    possibly_broken: Sequence[str]
    """`broken`, had each undecided question gone the worst way."""

    @property
    def possibly_lost(self) -> Fraction:
        """The fall in matched questions, had each undecided reply gone the worst way. A repeat
        counts as its share of a question."""
        before = sum(question.share("match", "undecided") for question in self.old.per_question)
        return Fraction(before - sum(question.share("match") for question in self.new.per_question))

    @property
    def surely_fixed(self) -> list[str]:
        undecided = set(self.undecided)
        return [name for name in self.fixed if name not in undecided]

    def to_dict(self) -> dict[str, Any]:
        def totals(run: Score) -> dict[str, Any]:
            return {key: value for key, value in run.to_dict().items() if key != "slices"}

        return {
            **super().to_dict(),
            "undecided": list(self.undecided),
            "old": totals(self.old),
            "new": totals(self.new),
            "slices": {
                kind: {value: part.to_dict() for value, part in parts.items()}
                for kind, parts in self.slices.items()
            },
        }


def compare(
    old: StrPath | Snapshot,
    new: StrPath | Snapshot,
    *,
    rule: str | None = None,
    fields: Names | None = None,
) -> Comparison:
    """What changed from one run to the next.

    Runs whose questions, gold, databases or rule differ raise `InputError`, with the difference
    named: no question is dropped to make them fit.
    """
    paths = [path_of(old), path_of(new)]
    before, after = (
        score(run, rule=rule, per_question=True, fields=fields).named(name)
        for run, name in zip((old, new), run_names(paths), strict=True)
    )
    pairs = paired(before, after, paths, advises=True)
    by_slice: dict[tuple[str, str], list[tuple[QuestionOutcome, QuestionOutcome]]] = {}
    for pair in pairs:
        for kind, value in pair[1].slices:
            by_slice.setdefault((kind, value), []).append(pair)
    return Comparison(
        **vars(change_in(pairs)),
        old=before,
        new=after,
        slices={
            kind: {value: change_in(by_slice[kind, value]) for value in values}
            for kind, values in after.slices.items()
        },
        undecided=[
            b.question_id
            for a, b in pairs
            if "undecided" in (a.outcome, b.outcome, *a.repeats, *b.repeats)
        ],
        possibly_broken=[
            b.question_id
            for a, b in pairs
            if a.outcome in ("match", "undecided") and b.outcome != "match"
        ],
    )


def change_in(pairs: _Pairs) -> Change:
    has_repeats = any(a.repeats or b.repeats for a, b in pairs)
    shifts = ((b.question_id, b.share("match") - a.share("match")) for a, b in pairs)
    return Change(
        len(pairs),
        fixed=[b.question_id for a, b in pairs if b.outcome == "match" != a.outcome],
        broken=[b.question_id for a, b in pairs if a.outcome == "match" != b.outcome],
        shifts={name: shift for name, shift in shifts if shift} if has_repeats else None,
    )


def paired(old: Score, new: Score, paths: Sequence[Path], *, advises: bool = False) -> _Pairs:
    """Each question's outcome in both runs. Raises unless they answer the same questions, and
    then, if it `advises`, names what compares such runs."""

    def refuse(difference: str, cause: str, names: Iterable[str] = ()) -> NoReturn:
        advice = _BY_VERDICT if advises and difference != "rule" else ""
        raise InputError(
            f"different_{difference}",
            f"cannot be compared with {paths[0]}: {cause}{advice}",
            file=paths[1],
            other_file=paths[0],
            names=list(names)[:20],
        )

    def refuse_any(difference: str, what: str, names: Sequence[str]) -> None:
        if names:
            refuse(difference, f"{what} for {count(len(names), 'question')} ({some(names)})", names)

    if old.rule != new.rule:
        refuse("rule", f"the rule is {new.rule}, not {old.rule}; choose one with --rule")
    earlier = {question.question_id: question for question in old.per_question}
    later = {question.question_id: question for question in new.per_question}
    only = {
        "the old": [name for name in earlier if name not in later],
        "the new": [name for name in later if name not in earlier],
    }
    if any(only.values()):
        causes = [
            f"only {run} run has {count(len(names), 'question')} ({some(names)})"
            for run, names in only.items()
            if names
        ]
        refuse("questions", ", and ".join(causes), (n for names in only.values() for n in names))
    pairs = [(earlier[name], question) for name, question in later.items()]
    changed_gold = [b.question_id for a, b in pairs if a.gold_digest != b.gold_digest]
    refuse_any("gold", "the gold differs", changed_gold)
    reworded = [b.question_id for a, b in pairs if a.wording_digest != b.wording_digest]
    refuse_any("questions", "the wording or the db_id differs", reworded)
    if old.frozen and new.frozen:
        if changed := changed_databases(old, new):
            refuse("databases", f"the content of a database differs ({some(changed)})", changed)
        before, after = _settings(old.frozen), _settings(new.frozen)
        if old.frozen.timezone and new.frozen.timezone:  # An older snapshot names none.
            before["time zone"], after["time zone"] = old.frozen.timezone, new.frozen.timezone
        if settings := [name for name in before if before[name] != after[name]]:
            warn(f"the runs differ in their {' and '.join(settings)}, which can move a verdict")
    else:
        # A plain snapshot records no database, but the same gold must give the same rows.
        digests = ((b.question_id, {a.gold_rows_digest, b.gold_rows_digest}) for a, b in pairs)
        moved = [name for name, both_rows in digests if len(both_rows - {None}) > 1]
        refuse_any("databases", "the same gold gave other rows", moved)
    return pairs


def changed_databases(old: Score, new: Score) -> list[str]:
    """Those that both runs were frozen on, with other content."""
    theirs, ours = (run.frozen.databases if run.frozen else {} for run in (old, new))
    return [name for name in ours if name in theirs and ours[name].sha256 != theirs[name].sha256]


def _settings(header: Header) -> dict[str, object]:
    extract = header.extract, header.extractor
    timeout = header.limits.get("timeout")
    return {"engine": header.engine, "extract": extract, "timeout": timeout, "as-of": header.as_of}
