"""Divides a run's questions among jobs that know nothing of each other."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nlsql.errors import InputError
from nlsql.freezing.run import Item, Run
from nlsql.importers.gold import Gold, Question
from nlsql.importers.source import Record

MAX_SHARDS = 1000

# A border between two shards may move by this much of a share, to keep a database whole.
_SLACK = 0.05


@dataclass(frozen=True)
class Shard:
    """One job's part of a run. Its fields are the header's `shard`."""

    index: int
    """From 1."""
    count: int
    run: str
    questions: int
    """How many the shards hold together."""
    positions: Mapping[str, int]
    """Where each of this shard's questions stands among those."""
    options: Record
    """What the shards must agree on, and the rest of a header does not show."""

    @property
    def name(self) -> str:
        return f"{self.run}.shard-{self.index}-of-{self.count}"

    def narrow(self, run: Run, whole: Iterable[Item]) -> None:
        """Makes the other shards' questions missing, whether or not their database is here."""
        others = {item.id: item for item in whole if item.id not in self.positions}
        run.items = [item for item in run.items if item.id not in others]
        run.missing = [entry for entry in run.missing if entry["question_id"] not in others]
        for item in others.values():
            run.leave_out(item, "other_shard")
        run.provenance["shard"] = vars(self)


def shard_of(run: Run, gold: Gold | None, shard: tuple[int, int], options: Record) -> Shard:
    """Only the gold decides, so every job and every run of a sweep finds the same split."""
    match shard:
        case (int(index), int(count)) if 1 <= index <= count <= MAX_SHARDS:
            own = share(gold.questions if gold else run.items, index, count)
            positions = {item.id: at for at, item in enumerate(run.items) if item.id in own}
            return Shard(index, count, run.name, len(run.items), positions, options)
    cause = f"a shard is I of N, where I is from 1 to N, and N is at most {MAX_SHARDS:,}"
    raise InputError("invalid_option", cause, option="shard")


def share(questions: Sequence[Question | Item], index: int, count: int) -> set[str]:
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
