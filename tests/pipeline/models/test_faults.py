"""Outages are retried, other faults stop the run, and neither gives a reply."""

import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from nlsql import InputError
from nlsql.pipeline.models import client as client_module
from nlsql.pipeline.models.client import Calling, Client, Message
from nlsql.pipeline.models.halt import Halt
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.models.throttle import Throttle
from nlsql.remote.waits import retry_after

from replay import DROP, HANG, NONSENSE, Response, completion, failure

# LiteLLM reaches the first through OpenAI's client, and the second through its own.
both_routes = pytest.mark.parametrize("model_id", ["foo", "groq/foo"])


def user(text):
    return [Message("user", text)]


@pytest.fixture
def waits(monkeypatch):
    """The waits that clients make, on a clock that only they move."""
    waits = []
    monkeypatch.setattr(Halt, "sleep", lambda _, seconds: waits.append(seconds))
    monkeypatch.setattr(
        client_module, "Throttle", lambda sleep: Throttle(sleep, clock=lambda: sum(waits))
    )
    return waits


@both_routes
def test_every_outage_is_retried(server, model, ask, model_id):
    faults = [429, 500, 503, 408, DROP, NONSENSE, Response(body=b'{"cho'), Response(body={})]
    faults += [Response(502, b"<html>"), completion("SEL", finish_reason="error")]
    faults += [failure(500, "context size of the pool; invalid api key upstream")]
    server.inject(*faults)
    reply = ask(replace(model, id=model_id), retries=len(faults))
    assert (reply.text, len(server.requests)) == ("SELECT 1", len(faults) + 1)


def test_a_hang_is_an_outage(server, model, ask):
    server.reply = lambda _: HANG
    with pytest.raises(InputError, match=r"failed in 2 attempts: no reply within 0\.1 s"):
        ask(replace(model, timeout=0.1), retries=1)


def test_an_outage_that_lasts_stops_the_run_ready_to_resume(server, model, ask):
    told = []
    with Client(Calling(retries=2, backoff=0, notify=told.append)) as client:
        client.complete(model, user("first"))
        server.inject(500, 500, 500)
        for text in ("second", "third"):
            with pytest.raises(InputError, match=r"3 attempts: HTTP 500.*resumes") as raised:
                client.complete(model, user(text))
    assert (raised.value.reason, client.calls) == ("model_outage", 4)
    assert told == ["foo: HTTP 500, injected; retrying"]
    assert [ask(model, text).cached for text in ("first", "second")] == [True, False]


def test_an_address_where_nothing_listens_is_given_up_early(ports, ask):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        ports.add(port := deaf.getsockname()[1])
        with pytest.raises(InputError, match=f"{port}/v1 failed in 3 attempts: no connection"):
            ask(Model(id="foo", api_base=f"http://127.0.0.1:{port}/v1"))


@both_routes
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (401, "bad_key"),
        (403, "bad_key"),
        (failure(400, "API key not valid."), "bad_key"),
        (404, "unknown_model"),
        (failure(400, "no rate limit for unknown models"), "request_refused"),
        (402, "no_credit"),
        (failure(429, code="insufficient_quota"), "no_credit"),
        (failure(429, retry_after=7200), "model_outage"),
    ],
)
def test_what_no_retry_can_mend_stops_every_thread(server, model, model_id, fault, reason):
    server.inject(fault)
    model = replace(model, id=model_id)
    with Client(Calling(concurrency=1)) as client, ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(client.complete, model, user(str(n))) for n in range(4)]
    assert [future.exception().reason for future in futures] == [reason] * 4
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"id": "no-such-model"}, "knows no provider"),
        ({"id": "mistral/codestral-latest"}, "MISTRAL_API_KEY, which is not set"),
        ({"id": "groq/x", "api_key_env": "UNSET"}, "UNSET, which is not set"),
    ],
)
def test_a_model_that_cannot_be_called_is_refused_with_no_request(ask, settings, said):
    with pytest.raises(InputError, match=said):
        ask(Model(**settings))


def test_waits_double(server, model, ask, waits):
    server.inject(500, 500, 500)
    ask(model, backoff=1)
    assert all(least <= w <= least * 1.25 for w, least in zip(waits, [1, 2, 4], strict=True))


@both_routes
@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "42"},
        {"Retry-After": "Wed, 21 Oct 2015 07:28:42 GMT", "Date": "Wed, 21 Oct 2015 07:28:00 GMT"},
    ],
)
def test_retry_after_is_honoured(server, model, ask, waits, model_id, headers):
    server.inject(replace(failure(429), headers=headers))
    ask(replace(model, id=model_id))
    assert waits == [42]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1.5", 1.5), ("-3", 0), ("soon", None), ("nan", None), ("21 Oct 2015 07:28:00", 0)],
)
def test_odd_values_of_retry_after(text, seconds):
    assert retry_after({"retry-after": text}) == seconds


def test_requests_are_spaced_at_four_fifths_of_the_rate(model, waits):
    with Client() as client:
        for text in "abca":
            client.complete(replace(model, requests_per_minute=30), user(text))
    assert waits == [2.5, 2.5]


def test_tokens_are_spaced_by_what_was_really_used(server, model, waits):
    server.reply = lambda _: completion("SELECT 1", usage=(3000, 1000))
    with Client() as client:
        for text in "ab":
            client.complete(replace(model, tokens_per_minute=10_000), user(text))
    assert sum(waits) == pytest.approx(30)


def test_a_wait_that_one_thread_is_asked_for_holds_the_others(model):
    waits = []
    throttle = Throttle(waits.append, clock=lambda: sum(waits))
    throttle.hold(7)
    throttle.take(model, 1)
    assert waits == [7]


def test_stop_ends_every_kind_of_wait(server, model):
    """A hang, the same call behind it, a backoff, a throttle and the wait for a slot."""
    slow = replace(model, id="slow", requests_per_minute=0.001)
    backing_off = threading.Event()
    calling = Calling(concurrency=3, notify=lambda _: backing_off.set())
    with ThreadPoolExecutor(5) as pool, Client(calling) as client:
        client.complete(slow, user("first"))
        server.inject(HANG, failure(429, retry_after=500))
        futures = [pool.submit(client.complete, model, user("hangs")) for _ in range(2)]
        assert server.hanging.wait(30)
        futures.append(pool.submit(client.complete, model, user("backs off")))
        assert backing_off.wait(30)
        futures += [pool.submit(client.complete, slow, user(text)) for text in "ab"]
        client.stop()
        assert [future.exception(30).reason for future in futures] == ["stopped"] * 5


def test_ctrl_c_ends_a_hang_and_stops_the_client(server, model):
    server.inject(HANG)
    main = threading.get_ident()
    threading.Thread(
        target=lambda: server.hanging.wait(30) and signal.pthread_kill(main, signal.SIGINT)
    ).start()
    with Client() as client:
        with pytest.raises(KeyboardInterrupt):
            client.complete(model, user("hangs"))
        with pytest.raises(InputError, match="stopped"):
            client.complete(model, user("next"))
