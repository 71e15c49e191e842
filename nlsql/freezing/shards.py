"""Divides a run's questions among jobs that know nothing of each other."""

from collections.abc import Iterable, Sequence
from typing import Any

from nlsql.errors import InputError
from nlsql.freezing.run import Run
from nlsql.importers.gold import Gold
from nlsql.snapshot.header import Shard
from nlsql.snapshot.model import Question
from nlsql.wording import as_unicode

MAX_SHARDS = 1000

# A border between two shards may move by this much of a share, to keep a database whole.
_SLACK = 0.05


def keep_own_questions(run: Run, whole: Iterable[Question]) -> None:
    """Makes the other shards' questions missing, whether or not their database is here."""
    if run.shard is None:
        return
    others = {q.id: q for q in whole if q.id not in run.shard.positions}
    run.questions = [question for question in run.questions if question.id not in others]
    run.missing = [entry for entry in run.missing if entry.question_id not in others]
    for question in others.values():
        run.leave_out(question, "other_shard")


def shard_of(run: Run, gold: Gold | None, shard: tuple[int, int], options: dict[str, Any]) -> Shard:
    """Only the gold decides, so every job and every run of a sweep finds the same split."""
    match shard:
        case (int(index), int(count)) if 1 <= index <= count <= MAX_SHARDS:
            own = share(gold.questions if gold else run.questions, index, count)
            positions = {q.id: at for at, q in enumerate(run.questions) if q.id in own}
            return Shard(index, count, as_unicode(run.name), len(run.questions), positions, options)
    cause = f"a shard is I of N, where I is from 1 to N, and N is at most {MAX_SHARDS:,}"
    raise InputError("invalid_option", cause, option="shard")


def share(questions: Sequence[Question], index: int, count: int) -> set[str]:
    """The ids of one shard. The questions' order has no part in it.

    Each shard in turn takes the largest databases that fit, and cuts one only if it is still short.
    """
    left: dict[str, list[str]] = {}
    for db_id, name in sorted((question.db_id or "", question.id) for question in questions):
        left.setdefault(db_id, []).append(name)
    slack, dealt = int(len(questions) / count * _SLACK), 0
    taken: list[str] = []
    for turn in range(1, index + 1):
        wanted = -(-len(questions) * turn // count) - dealt
        taken = []
        largest_first = sorted(left, key=lambda db_id: -len(left[db_id]))
        for db_id in largest_first:
            if len(taken) < wanted and len(taken) + len(left[db_id]) <= wanted + slack:
                taken += left.pop(db_id)
        if (short := wanted - len(taken)) > slack:
            cut = next(db_id for db_id in largest_first if db_id in left)
            taken, left[cut] = taken + left[cut][:short], left[cut][short:]
        dealt += len(taken)
    return set(taken)
