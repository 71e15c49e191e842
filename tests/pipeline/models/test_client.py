"""Replies, the cache and concurrency, through the real LiteLLM."""

import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from nlsql import InputError, InputWarning
from nlsql.pipeline.models.client import Calling, Client, Message

from replay import TOO_LONG, Response, completion, failure, replaying, vector
from support import MINI_DEV


def user(text):
    return [Message("user", text)]


@pytest.mark.parametrize(
    ("model_id", "sent"),
    [("foo", "foo"), ("openai/foo", "foo"), ("acme/foo", "acme/foo"), ("mistral/foo", "foo")],
)
def test_an_own_address_needs_no_key_and_no_prefix(server, model, ask, model_id, sent):
    server.inject(completion("SELECT 2", usage=(12, 3)))
    reply = ask(replace(model, id=model_id, max_tokens=50))
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("SELECT 2", 12, 3)
    assert (reply.cost, reply.cached, reply.error) == (None, False, None)
    [request] = server.requests
    assert request["messages"] == [{"role": "user", "content": "How many?"}]
    assert (request["model"], request["temperature"], request["max_tokens"]) == (sent, 0, 50)


def test_ollama_is_asked_for_the_reply_alone(server, model, ask):
    body = {"message": {"role": "assistant", "content": "SELECT 2"}, "done": True}
    server.inject(Response(body=body | {"prompt_eval_count": 3, "eval_count": 2}))
    reply = ask(replace(model, id="ollama_chat/foo", api_base=server.url.removesuffix("/v1")))
    assert (reply.text, reply.cost) == ("SELECT 2", None)
    assert [received.path for received in server.received] == ["/api/chat"]


def test_a_cached_reply_keeps_its_figures(server, model, ask):
    server.inject(completion("SELECT 2", usage=(1000, 100)))
    first = ask(replace(model, input_price=2, output_price=10))
    assert first.cost == pytest.approx(0.003)
    assert first.seconds > 0
    renamed = replace(model, name="other", timeout=9, api_base=server.url + "/")
    assert ask(renamed) == replace(first, cached=True)
    assert len(server.requests) == 1


def test_a_price_stated_later_is_given_to_a_cached_reply(server, model, ask):
    server.inject(completion("SELECT 2", usage=(1000, 100)))
    assert ask(model).cost is None
    assert ask(replace(model, input_price=2, output_price=10)).cost == pytest.approx(0.003)


def test_all_that_can_change_a_reply_is_in_the_key(server, model, ask, monkeypatch):
    variants = [
        {"id": "bar"},
        {"id": "mistral/foo"},
        {"api_base": server.url + "/other"},
        {"api_base": server.url + "?deployment=b"},
        {"max_tokens": 5},
        {"temperature": 0.5},
        {"parameters": {"top_p": 0.5}},
    ]
    replies = [ask(model), ask(model, "Who?"), ask(model, sample=1), ask(model, temperature=1)]
    replies += [ask(replace(model, **variant)) for variant in variants]
    for path in ("/a", "/b"):
        monkeypatch.setenv("OPENAI_API_BASE", server.url + path)
        replies.append(ask(replace(model, id="openai/foo", api_base=None)))
    assert not any(reply.cached for reply in replies)
    assert len(server.requests) == len(replies)


def test_each_sample_has_a_seed_of_its_own(server, model, ask):
    for sample in (0, 1):
        ask(replace(model, parameters={"seed": 7}), sample=sample)
    assert [request["seed"] for request in server.requests] == [7, 8]


def test_without_the_cache_nothing_is_read_or_written(server, model, ask):
    ask(model, cache=False)
    assert not Path("cache").exists()
    ask(model)
    assert not ask(model, cache=False).cached


def test_identical_calls_at_once_are_made_once(server, model):
    together = threading.Barrier(8)

    def call(_):
        together.wait()
        return client.complete(model, user("same"))

    with Client(Calling(cache=False)) as client, ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(call, range(8)))
    assert [reply.cached for reply in replies].count(False) == 1
    assert client.calls == len(server.requests) == 1


def test_concurrency_is_reached_and_never_passed(server, model):
    three, under_way, seen = threading.Barrier(3, timeout=30), [], []

    def reply(request):
        under_way.append(request)
        three.wait()
        threading.Event().wait(0.05)  # Room for a fourth to come, if one could.
        seen.append(len(under_way))
        under_way.remove(request)
        return "SELECT 1"

    server.reply = reply
    with Client(Calling(concurrency=3)) as client, ThreadPoolExecutor(9) as pool:
        list(pool.map(lambda n: client.complete(model, user(str(n))), range(9)))
    assert max(seen) == 3


@pytest.mark.parametrize(
    ("answer", "text", "error"),
    [
        (completion(""), "", "empty"),
        (completion(None, usage=None), "", "empty"),
        (completion(None, refusal="I will not."), "I will not.", "refused"),
        (completion("SELECT na", finish_reason="length"), "SELECT na", "cut off"),
        (completion("SELECT na", finish_reason="model_length"), "SELECT na", "cut off"),
        (completion(None, finish_reason="content_filter"), "", "content filter"),
    ],
)
def test_a_reply_that_is_no_answer_comes_back_and_is_cached(
    server, model, ask, answer, text, error
):
    server.inject(answer)
    reply = ask(model)
    assert reply.text == text
    assert error in reply.error
    assert ask(model) == replace(reply, cached=True)


@pytest.mark.parametrize(
    "answer",
    [TOO_LONG, failure(400, "the request exceeds the available context size, try increasing it")],
)
def test_a_prompt_that_does_not_fit_fails_alone_and_is_asked_again(server, model, ask, answer):
    server.inject(answer)
    with Client() as client:
        assert "context window" in client.complete(model, user("How many?")).error
        assert client.complete(model, user("Short")).text == "SELECT 1"
    assert ask(model).text == "SELECT 1"


def test_tokens_are_guessed_when_the_server_counts_none(server, model, ask):
    server.inject(completion("x" * 30, usage=None))
    reply = ask(model, "y" * 300)
    assert (reply.input_tokens, reply.output_tokens) == (101, 11)


def test_half_a_surrogate_pair_stops_nothing(server, model, ask):
    assert ask(model, "caf\ud800").text == "SELECT 1"


def test_a_damaged_cache_starts_afresh(server, model, ask):
    ask(model)
    for file in Path("cache").glob("*/cache.sqlite*"):
        file.unlink()
    for folder in ("replies", "usage"):
        Path("cache", folder, "cache.sqlite").write_bytes(b"not a database" * 100)
    with pytest.warns(InputWarning, match="was damaged"):
        assert not ask(model).cached
    assert ask(model).cached


def test_a_damaged_entry_is_asked_for_again(server, model, ask):
    ask(model)
    with closing(sqlite3.connect("cache/replies/cache.sqlite")) as connection, connection:
        [(value,)] = connection.execute("SELECT value FROM entries")
        connection.execute(
            "UPDATE entries SET value = ?", [value.replace(b"SELECT 1", b"SELECT 9")]
        )
    assert ask(model).text == "SELECT 1"
    assert len(server.requests) == 2


def test_a_cache_that_cannot_be_made_stops_nothing(model, ask):
    Path("cache").write_text("a file")
    with pytest.warns(InputWarning, match="going on without it"):
        assert ask(model).text == "SELECT 1"


def test_embeddings_are_batched_and_cached_by_text(server, model):
    texts = [f"table {n}" for n in range(40)]
    with Client(Calling(backoff=0)) as client:
        server.inject(500, Response(body={"data": [{"index": 0, "embedding": [1.0]}]}))
        assert client.embed(model, texts) == list(map(vector, texts))
        again = ["new", "table 3", "new"]
        assert client.embed(model, again) == list(map(vector, again))
        server.inject(TOO_LONG)
        with pytest.raises(InputError, match="cannot embed"):
            client.embed(model, ["long"])
    assert [len(request["input"]) for request in server.embeddings] == [32, 32, 32, 8, 1, 1]


SCRIPT = """
import os, sys
from nlsql.pipeline.models.client import Calling, Client, Message, Planned
from nlsql.pipeline.models.model import Model

def guard(event, arguments):
    if event == "socket.getaddrinfo" and arguments[:2] != ("127.0.0.1", int(sys.argv[2])):
        print("stray call", arguments)
        raise OSError

sys.addaudithook(guard)
model = Model(id="groq/llama-3", api_base=sys.argv[1])
with Client(Calling(backoff=0)) as client:
    client.preflight([Planned(model, [Message("user", "hi")])])
    client.complete(model, [Message("user", "hi")])
    client.complete(Model(id="mistral/foo", api_base=sys.argv[1]), [Message("user", "hi")])
print(client.calls, "litellm" in sys.modules, os.environ.get("FROM_DOTENV"))
"""


def test_litellm_is_silent_and_offline_and_a_cached_run_does_not_import_it(server):
    Path(".env").write_text("FROM_DOTENV=1\n")
    server.inject(500, completion("SELECT 1", usage=None))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LITELLM_")}
    for printed in ("3 True None\n", "0 False None\n"):
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT, server.url, str(server.port)],
            capture_output=True,
            text=True,
            env=environment | {"LITELLM_LOG": "DEBUG"},
            check=False,
        )
        assert (done.stdout, done.stderr) == (printed, "")


def test_the_replay_gives_the_published_answer_to_the_last_question(data, server, model, ask):
    server.reply = replaying(MINI_DEV / "mini_dev_sqlite.json", MINI_DEV / "sqlite" / "gpt-4.json")
    ratio = "What is the ratio of customers who pay in EUR against customers who pay in CZK?"
    least = "In 2012, who had the least consumption in LAM?"
    assert "'CZK'" in ask(model, f"Example: {least}\nQuestion: {ratio}").text
    assert "'LAM'" in ask(model, f"Example: {ratio}\nQuestion: {least}").text
