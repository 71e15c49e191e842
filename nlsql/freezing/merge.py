"""Makes one snapshot of several, with no database."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from nlsql.errors import InputError, StrPath, warn
from nlsql.files.disk import as_paths, refuse_to_overwrite
from nlsql.freezing.frozen import Frozen, derived_header, frozen_run
from nlsql.importers.fields import is_archived
from nlsql.importers.recorded import recorded
from nlsql.scoring.comparison import paired
from nlsql.scoring.score import SLICES, QuestionOutcome, Score, run_names, score
from nlsql.scoring.voting import vote
from nlsql.snapshot.file import read_snapshot, write_snapshot
from nlsql.snapshot.header import Merge
from nlsql.snapshot.model import Answer, Question
from nlsql.snapshot.notes import notes_of
from nlsql.wording import as_unicode

_SPENT = ("latency_ms", "input_tokens", "output_tokens", "tokens", "cost")


@dataclass(frozen=True)
class Merged:
    snapshot: Path
    score: Score
    parents: Sequence[Score]
    taken: Sequence[int]
    """How many answers came from each parent."""
    upper_bound: int
    """The questions that any parent matches. Only the gold could choose so well."""

    def to_dict(self) -> dict[str, Any]:
        parents = zip(self.parents, self.taken, strict=True)
        return {
            "runs": [self.score.to_dict()],
            "parents": [parent.to_dict() | {"taken": taken} for parent, taken in parents],
            "upper_bound": self.upper_bound,
        }


class _Offer(NamedTuple):
    """One run's answer to a question."""

    run: int
    question: Question
    judged: QuestionOutcome


class _Choice(NamedTuple):
    offer: _Offer
    consulted: Sequence[_Offer]
    """The answers that a system choosing this way would have had to pay for."""


_Strategy = Callable[[Sequence[_Offer]], _Choice]


def merge(
    snapshots: Sequence[StrPath],
    *,
    out: StrPath,
    by: str = "vote",
    slices: Sequence[str] = (),
    system_version: str | None = None,
) -> Merged:
    """Writes a snapshot with the first run's questions, and for each an answer from some run.

    `by` is `vote`, `override` (with `slices`, each as `kind=value`), `retry` or `rescue`. The last
    two choose by the gold, so they mark the snapshot as gold-informed.
    """
    paths, target = as_paths(snapshots), Path(out)
    if by == "shards":
        raise InputError("invalid_option", "shards are merged by merge_shards", option="by")
    if len(paths) < 2:
        raise InputError("missing_option", "a merge needs two snapshots or more")
    refuse_to_overwrite(target, paths)
    runs = [_read_whole(path, name) for path, name in zip(paths, run_names(paths), strict=True)]
    _check_compatible(runs, whole=by == "vote")
    choose = _strategy(by, slices, runs)
    is_informed = by in ("retry", "rescue") or any(run.score.gold_informed for run in runs)

    offers = list(_offers(runs))
    choices = list(map(choose, offers))
    header = structs.replace(derived_header(runs), merge=Merge(by, tuple(slices)))
    if system_version:
        header = structs.replace(header, system_version=as_unicode(system_version))
    write_snapshot(target, header, (_merged(c, runs, is_informed=is_informed) for c in choices))
    return Merged(
        target,
        score(target),
        [replace(run.score, per_question=[]) for run in runs],
        [sum(choice.offer.run == at for choice in choices) for at in range(len(runs))],
        sum(any(map(_matches, each)) for each in offers),
    )


def _read_whole(path: Path, name: str) -> Frozen:
    snapshot = read_snapshot(path)
    if snapshot.header and snapshot.header.shard:
        cause = "is only a shard of a run; make the run whole first, with nlsql merge --by shards"
        raise InputError("lone_shard", cause, file=path)
    run = frozen_run(snapshot, name)
    run.refuse_repeats("merge")
    return run


def _check_compatible(runs: Sequence[Frozen], *, whole: bool) -> None:
    """Unless `whole`, a later run may have only some of the first one's questions."""
    first, *others = runs
    for other in others:
        for key in ("engine", "rule"):
            if (theirs := getattr(other.header, key).name) != (
                ours := getattr(first.header, key).name
            ):
                cause = f"was frozen with the {key} {theirs}, and {first.path} with {ours}"
                raise InputError(f"different_{key}", cause, file=other.path)
        other.require_moment(first.header.as_of, first.path)
        other.require_timezone(first.header.timezone, first.path)
        asked = {question.question_id for question in other.score.per_question}
        shared = [q for q in first.score.per_question if whole or q.question_id in asked]
        paired(replace(first.score, per_question=shared), other.score, [first.path, other.path])
        _require_same_lists(first, other)
    if len({run.sha256 for run in runs}) < len(runs):
        warn("the same snapshot is given more than once")


def _require_same_lists(first: Frozen, other: Frozen) -> None:
    """An answer was checked against its own run's lists, and only a database can check it anew."""
    lists = {q.id: ({*q.must_read}, {*q.must_not_read}) for q in first.questions}
    for question in other.questions:
        own = {*question.must_read}, {*question.must_not_read}
        if lists.get(question.id, own) != own:
            cause = (
                f"has another must_read or must_not_read for question {question.id} than "
                f"{first.path}; freeze both with the same gold"
            )
            raise InputError("different_questions", cause, file=other.path)


def _offers(runs: Sequence[Frozen]) -> Iterator[list[_Offer]]:
    """For each question of the first run, the answers to it, in the order of the runs."""
    by_id = [
        {question.id: _Offer(at, question, judged) for question, judged in run.judged()}
        for at, run in enumerate(runs)
    ]
    for question_id in by_id[0]:
        yield [own[question_id] for own in by_id if question_id in own]


def _strategy(by: str, slices: Sequence[str], runs: Sequence[Frozen]) -> _Strategy:
    if bool(slices) != (by == "override"):
        cause = "--by override needs --slice, and nothing else takes it"
        raise InputError("invalid_option", cause, option="slice")
    if by == "override":
        return partial(_override, _slices(slices, runs))
    strategies: dict[str, _Strategy] = {
        "vote": partial(_vote, runs[0].score.rule),
        "retry": partial(_until_a_match, fallback=-1),
        "rescue": partial(_until_a_match, fallback=0),
    }
    if by not in strategies:
        raise InputError("invalid_option", "by is vote, override, retry or rescue", option="by")
    return strategies[by]


def _slices(given: Sequence[str], runs: Sequence[Frozen]) -> set[tuple[str, str]]:
    if len(runs) != 2:
        raise InputError("invalid_option", "an override takes exactly two snapshots", option="by")
    first, second = runs
    chosen = {(kind.strip(), value.strip()) for kind, _, value in (s.partition("=") for s in given)}
    for kind, value in sorted(chosen):
        if kind not in SLICES:
            cause = f"a slice is KIND=VALUE, where KIND is one of {', '.join(SLICES)}"
            raise InputError("invalid_option", cause, option="slice")
        if not (wanted := first.score.slices[kind].get(value)):
            known = ", ".join(first.score.slices[kind]) or "none"
            cause = f"has no question whose {kind} is {value}; it has: {known}"
            raise InputError("unknown_slice", cause, file=first.path)
        offered = second.score.slices[kind].get(value)
        if offered is None or offered.questions < wanted.questions:
            cause = f"lacks questions whose {kind} is {value}, so it cannot override them"
            raise InputError("different_questions", cause, file=second.path)
    return chosen


def _override(slices: set[tuple[str, str]], offers: Sequence[_Offer]) -> _Choice:
    is_inside = any((kind, value) in slices for kind, value in offers[0].judged.slices)
    offer = offers[-1 if is_inside else 0]
    return _Choice(offer, [offer])


def _vote(rule: str, offers: Sequence[_Offer]) -> _Choice:
    """A refusal, or a question back, is a vote for doing that."""
    firsts = [next(iter(offer.question.candidates), Answer()) for offer in offers]
    winner, votes, _, _ = vote([first.rows for first in firsts], rule)
    kinds = [None if first.query or first.result else first.kind for first in firsts]
    entrants = [(votes, winner or 0)]
    entrants += [(kinds.count(k), kinds.index(k)) for k in ("refuse", "clarify") if k in kinds]
    _, chosen = min(entrants, key=lambda entrant: (-entrant[0], entrant[1]))
    return _Choice(offers[chosen], offers)


def _until_a_match(offers: Sequence[_Offer], *, fallback: int) -> _Choice:
    for tried, offer in enumerate(offers, 1):
        if _matches(offer):
            return _Choice(offer, offers[:tried])
    return _Choice(offers[fallback], offers)


def _matches(offer: _Offer) -> bool:
    return offer.judged.outcome == "match"


def _merged(choice: _Choice, runs: Sequence[Frozen], *, is_informed: bool) -> Question:
    question = choice.offer.question
    if len(choice.consulted) > 1:
        # One run's figures would understate the merge, and its repairs say nothing of it.
        notes = {k: v for k, v in question.notes.items() if k == "error" or not is_archived(k)}
        spent = [vars(recorded(offer.question)) for offer in choice.consulted]
        known = [field for field in _SPENT if all(each[field] is not None for each in spent)]
        totals = {field: sum(each[field] for each in spent) for field in known}
        question = structs.replace(question, first_pass=None, notes=notes | notes_of(totals))
    origin = notes_of({"merged_from": runs[choice.offer.run].score.name})
    return structs.replace(question, gold_informed=is_informed, notes=question.notes | origin)
