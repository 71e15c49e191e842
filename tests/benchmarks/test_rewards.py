import pytest

import nlsql

from benchmarks import peers
from support import BIRD, sampled_answers

pytestmark = pytest.mark.usefixtures("data")

DATABASES = BIRD / "databases"
LIMITS = nlsql.Limits(timeout=1)


def matches(scorer, groups):
    return [reward.match for own in scorer.score_batch(groups) for reward in own]


def rewards(race, side, peer, *, is_later_epoch=False):
    groups, warm = sampled_answers(), nlsql.Scorer(DATABASES, limits=LIMITS)
    expected = matches(warm, groups)
    if side == "peer":
        with_paths = [(DATABASES / db / f"{db}.sqlite", gold, own) for db, gold, own in groups]
        found = race(lambda: peer(with_paths, LIMITS.timeout), rounds=3)
    elif is_later_epoch:
        found = race(lambda: matches(warm, groups))
    else:
        found = race(lambda: matches(nlsql.Scorer(DATABASES, limits=LIMITS), groups))
    # The two versions of SQLite differ on a few, and a few end close to the limit.
    assert sum(a != b for a, b in zip(found, expected, strict=True)) <= len(expected) // 200


@pytest.mark.work("Rewards for 6,440 answers, tuned peer", "3x", sides=["ours", "peer"])
def test_beside_a_tuned_loop(race, side):
    rewards(race, side, peers.tuned_rewards)


@pytest.mark.work("Rewards for 6,440 answers, usual peer", "12x", sides=["ours", "peer"])
def test_beside_the_usual_loop(race, side):
    rewards(race, side, peers.usual_rewards)


@pytest.mark.work("The same in a later epoch, tuned peer", "", sides=["ours", "peer"])
def test_a_later_epoch(race, side):
    rewards(race, side, peers.tuned_rewards, is_later_epoch=True)
