from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from nlsql import InputError
from nlsql.pipeline.models import allowance
from nlsql.pipeline.models.client import Calling, Client, Message, Planned
from nlsql.pipeline.models.model import Model

from replay import completion


def plan(model, number):
    """Calls that are each expected to send 100 tokens and receive 250."""
    return [Planned(model, [Message("user", f"{n:297}")]) for n in range(number)]


def preflight(planned, **calling):
    with Client(Calling(**calling)) as client:
        return client.preflight(planned)


@pytest.fixture
def priced(model):
    """A planned call costs $0.60."""
    return replace(model, input_price=1000, output_price=2000)


def test_the_estimate_leaves_out_what_is_cached_or_repeated(server, priced, ask):
    calls = plan(priced, 4)
    ask(priced, calls[0].messages[0].content)
    found = preflight([replace(call, certain=False) for call in calls] + calls[:3] * 2)
    expected = {"calls": 2, "cached": 1, "possible": 1, "tokens": 700, "cost": 1.2}
    assert found.to_dict() == pytest.approx(expected)
    assert found.summary() == (
        "2 calls to make, 1 cached: about 700 tokens, about $1.20; up to 1 more, by the replies"
    )
    assert len(server.requests) == 1


def test_a_listed_price_holds_for_the_provider_s_own_service_alone(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    assert preflight(plan(Model(id="openai/gpt-4"), 1)).cost == pytest.approx(0.018)
    assert preflight(plan(replace(model, id="openai/gpt-4"), 1)).cost is None


@pytest.mark.parametrize("model_id", ["ollama/llama3", "openai/unlisted"])
def test_an_unknown_price_is_not_zero_and_allows_no_budget(model_id, priced, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")
    calls = plan(Model(id=model_id), 1) + plan(priced, 1)
    assert preflight(calls).cost is None
    assert "cost unknown" in preflight(calls).summary()
    with pytest.raises(InputError, match=r"price of \w+ is unknown"):
        preflight(calls, budget=100)


def test_a_budget_needs_a_price_during_the_run_too(server, model, ask):
    with pytest.raises(InputError, match="price of foo is unknown"):
        ask(model, budget=1)
    assert ask(replace(model, input_price=0, output_price=0), budget=0).cost == 0
    assert len(server.requests) == 1


def test_a_run_past_the_budget_is_refused(priced):
    assert preflight(plan(priced, 3), budget=2).calls == 3
    with pytest.raises(InputError, match=r"about \$2\.40, and the budget is \$2\.00"):
        preflight(plan(priced, 4), budget=2)


@pytest.mark.parametrize(
    ("limit", "calling", "reason"),
    [
        ({}, {"budget": 2}, "over_budget"),
        ({"requests_per_day": 3}, {}, "over_quota"),
        ({"tokens_per_day": 1200}, {}, "over_quota"),
    ],
)
def test_threads_together_stop_at_a_limit_and_lose_no_reply(server, priced, limit, calling, reason):
    server.reply = lambda _: completion("SELECT 1", usage=(100, 250))
    calls = plan(replace(priced, **limit), 8)
    with Client(Calling(concurrency=8, **calling)) as client, ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(client.complete, call.model, call.messages) for call in calls]
    assert {future.exception().reason for future in futures if future.exception()} == {reason}
    assert len(server.requests) == preflight(plan(priced, 8)).cached == 3


@pytest.mark.parametrize(
    ("limit", "said"),
    [
        ({"requests_per_day": 3}, "needs 3 of foo's 3 requests a day, and 2 are left"),
        ({"tokens_per_day": 1100}, "needs about 1,050 of foo's 1,100 tokens a day, and 990 are"),
    ],
)
def test_a_quota_counts_what_earlier_runs_used_today(server, model, ask, monkeypatch, limit, said):
    monkeypatch.setattr(allowance, "today", lambda: "2030-01-01")
    server.inject(completion("SELECT 1", usage=(100, 10)))
    ask(model)
    calls = plan(replace(model, **limit), 3)
    for cache in (True, False):
        with pytest.raises(InputError, match=said):
            preflight(calls, cache=cache)
    assert preflight(calls[:2]).calls == 2
    monkeypatch.setattr(allowance, "today", lambda: "2030-01-02")
    assert preflight(calls).calls == 3


def test_a_cached_run_needs_no_allowance(priced, ask):
    [call] = plan(replace(priced, requests_per_day=1), 1)
    ask(call.model, call.messages[0].content)
    assert preflight([call], budget=0).summary() == "0 calls to make, 1 cached"
    assert ask(call.model, call.messages[0].content, budget=0).cached
