"""What each rewrite fixed and broke."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

Effect = Literal["fixed", "broken", "unchanged", "unstable"]


class Trial(NamedTuple):
    """One prediction that a rewrite fitted."""

    run: str
    question_id: str
    before: str
    after: str
    old_outcome: str
    new_outcome: str
    effect: Effect


@dataclass(frozen=True)
class Gain:
    name: str
    directive: str | None
    """For a built-in rewrite, what to tell the model. For a bound, what it does."""
    runs: Sequence[str]
    trials: Sequence[Trial]

    @property
    def fitted(self) -> int:
        return len(self.trials)

    @property
    def fixed(self) -> list[str]:
        return self._ids("fixed")

    @property
    def broken(self) -> list[str]:
        return self._ids("broken")

    @property
    def unstable(self) -> list[str]:
        """Questions whose verdict cannot be put down to the rewrite. They count as neither."""
        return self._ids("unstable")

    @property
    def net(self) -> int:
        return len(self.fixed) - len(self.broken)

    def in_run(self, run: str) -> "Gain":
        return Gain(self.name, self.directive, [run], [t for t in self.trials if t.run == run])

    def id_of(self, trial: Trial) -> str:
        """Over several runs, an id is `run:id`."""
        return f"{trial.run}:{trial.question_id}" if len(self.runs) > 1 else trial.question_id

    def _ids(self, effect: Effect) -> list[str]:
        return [self.id_of(trial) for trial in self.trials if trial.effect == effect]

    def _counts(self) -> dict[str, int | list[str]]:
        keys = ("fitted", "fixed", "broken", "net", "unstable")
        return {key: getattr(self, key) for key in keys}

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            **self._counts(),
            "directive": self.directive,
            "runs": [{"name": run, **self.in_run(run)._counts()} for run in self.runs],
            "trials": [trial._asdict() for trial in self.trials],
        }


@dataclass(frozen=True)
class Ceiling:
    runs: Sequence[str]
    questions: int
    matched: int
    """Before any rewrite, over all the runs."""
    rewrites: Sequence[Gain]
    """The best first."""
    bounds: Sequence[Gain]
    """Edits that saw the gold, the best first."""
    snapshots: Sequence[Path]
    """The new snapshots that were kept."""
    gold_informed: Sequence[str]
    """The runs whose scores are only upper bounds."""

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "rewrites": [gain.to_dict() for gain in self.rewrites],
            "bounds": [gain.to_dict() for gain in self.bounds],
            "snapshots": list(map(str, self.snapshots)),
        }
