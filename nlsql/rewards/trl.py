"""The reward function for TRL's GRPO and RLOO trainers."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from nlsql.errors import InputError, StrPath
from nlsql.rewards.samples import SampleScorer, earned
from nlsql.rewards.shared import located, shared_scorer


def trl_reward(
    db: StrPath, *, gold_column: str = "gold_sql", db_column: str = "db_id", **options: Any
) -> Callable[..., list[float | None]]:
    """A function for TRL's `reward_funcs`, which can be pickled and shared by threads.

    It gives each completion its score, or `None` if its row has no gold or the gold fails. An
    outage or a wrong set-up raises `InputError`. The options are the keywords of `Scorer` and of
    `Limits`.
    """
    return _TrlReward(located(db), gold_column, db_column, options)


class _TrlReward:
    def __init__(self, db: str, gold_column: str, db_column: str, options: dict[str, Any]) -> None:
        self.__name__ = "sql_reward"  # TRL logs the rewards under it.
        self._db, self._options = db, options
        self._gold_column, self._db_column = gold_column, db_column
        self._scorer()  # A wrong path or option is refused before the model is loaded.

    def __call__(
        self,
        completions: Sequence[object],
        log_metric: Callable[[str, float], None] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        golds = self._golds(columns)
        db_ids = columns.get(self._db_column, [None] * len(completions))
        for name, values in [(self._gold_column, golds), (self._db_column, db_ids)]:
            if isinstance(values, str) or len(values) != len(completions):
                cause = f"{name} must be a list, with one value for each completion"
                raise InputError("invalid_option", cause, option=name)
        samples = zip(db_ids, golds, completions, strict=True)
        # In a data set of several tasks, the rows of the others have no gold.
        ours = (sample for sample in samples if sample[1] is not None)
        rewards = self._scorer().score(ours)
        scores = list(map(earned, rewards))
        if log_metric:
            # TRL gathers each metric from every process, so all must log the same ones.
            timed_out = sum(reward.outcome == "pred_timeout" for reward in rewards)
            for name, count in (("unscored", scores.count(None)), ("timed_out", timed_out)):
                log_metric(f"rewards/{self.__name__}/{name}", count / max(len(rewards), 1))
        in_turn = iter(scores)
        return [None if gold is None else next(in_turn) for gold in golds]

    def _golds(self, columns: dict[str, Any]) -> Any:
        if self._gold_column not in columns:
            names = ", ".join(name for name, own in columns.items() if isinstance(own, list))
            cause = f"the data set has no column {self._gold_column}; set gold_column (got {names})"
            raise InputError("missing_gold", cause, option="gold_column")
        return columns[self._gold_column]

    def _scorer(self) -> SampleScorer:
        # Launchers start a process for each GPU, and say here how many this machine has.
        processes = int(os.environ.get("LOCAL_WORLD_SIZE") or 1)
        return shared_scorer(self._db, self._db_column, self._options, max(processes, 1))
