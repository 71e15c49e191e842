"""The reward function for verl, which loads it by name and adds `reward_kwargs` to each call."""

from collections.abc import Iterable, Mapping
from typing import Any

from nlsql.errors import StrPath
from nlsql.rewards.samples import earned
from nlsql.rewards.shared import shared_scorer

_WORKERS = 8
"""How many processes verl starts to score samples, unless `reward.num_workers` is changed."""

_FOR_REWARD_MODELS = ("reward_router_address", "reward_model_tokenizer")
"""verl adds these keywords when a reward model is running too."""


def verl_reward(
    data_source: object,
    solution_str: str,
    ground_truth: str | Iterable[str],
    extra_info: Mapping[str, Any] | None = None,
    *,
    db: StrPath,
    db_column: str = "db_id",
    **options: Any,
) -> dict[str, float | str]:
    """Scores one reply, on the database that `extra_info[db_column]` names.

    Gives `score`, `acc`, `unscored`, `timed_out` and `outcome`. An outage or a wrong set-up raises
    `InputError`. The options are the keywords of `Scorer` and of `Limits`.
    """
    ours = {name: value for name, value in options.items() if name not in _FOR_REWARD_MODELS}
    sample = ((extra_info or {}).get(db_column), ground_truth, solution_str)
    (reward,) = shared_scorer(db, db_column, ours, _WORKERS).score([sample])
    score = earned(reward)
    # verl needs a number for `score`, and the same keys in every result.
    return {
        "score": score or 0.0,
        "acc": float(reward.match),
        "unscored": float(score is None),
        "timed_out": float(reward.outcome == "pred_timeout"),
        "outcome": reward.outcome,
    }
