"""A reply that the provider broke off is no answer, and a fault of every call is no score."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import nlsql
from nlsql.pipeline.models.calls import Planned
from nlsql.pipeline.models.client import Client, Message
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.models.store import Store
from nlsql.pipeline.runs.generate import generate

from replay import TOO_LONG, Response, completion, failure
from support import make_database, write_jsonl

each_route = pytest.mark.parametrize("model_id", ["foo", "groq/foo", "deepseek/foo"])
WINDOW = "This model's maximum context length is 4096 tokens."


def ollama(text, **ending):
    said = {"response": text, "message": {"role": "assistant", "content": text}}
    return Response(body={"model": "foo", "prompt_eval_count": 9, "eval_count": 3} | said | ending)


def cohere(text, ending):
    message = {"role": "assistant", "content": [{"type": "text", "text": text}]}
    usage = {"tokens": {"input_tokens": 9, "output_tokens": 3}}
    return Response(body={"id": "1", "finish_reason": ending, "message": message, "usage": usage})


@each_route
def test_a_reply_that_was_broken_off_is_retried_and_never_cached(server, model, ask, model_id):
    model = replace(model, id=model_id)
    endings = ["aborted", "abort", "network_error", "insufficient_system_resource", "unheard_of"]
    server.inject(*(completion("SELECT na", finish_reason=ending) for ending in endings))
    with pytest.raises(nlsql.InputError, match=r"5 attempts.*unheard_of") as raised:
        ask(model, retries=4)
    assert (raised.value.reason, ask(model).text) == ("model_outage", "SELECT 1")


@pytest.mark.parametrize("ending", [None, "", "eos_token", "end_turn", "STOP", "completed"])
def test_each_word_for_a_whole_reply_is_known(server, model, ask, ending):
    server.inject(completion("SELECT 2", finish_reason=ending))
    reply = ask(model, retries=0)
    assert (reply.text, reply.error) == ("SELECT 2", None)


@pytest.mark.parametrize("model_id", ["ollama/foo", "ollama_chat/foo"])
def test_ollamas_endings_are_read_from_its_own_reply(server, model, ask, model_id):
    model = replace(model, id=model_id)
    server.inject(ollama("SELECT na", done=True, done_reason="length"))
    assert "cut off" in ask(model).error
    server.inject(ollama("SELECT n", done=False), ollama("SELECT 2", done=True, done_reason="stop"))
    reply = ask(model)
    assert (reply.text, reply.error, reply.cached) == ("SELECT 2", None, False)
    assert ask(model).cached


def test_coheres_endings_are_read_from_its_own_reply(server, model, ask):
    server.inject(cohere("SEL", "ERROR"), cohere("SEL", "TIMEOUT"), cohere("SELECT 2", "COMPLETE"))
    assert ask(replace(model, id="cohere_chat/foo")).text == "SELECT 2"


@pytest.mark.parametrize(
    ("old", "is_replayed"),
    [
        ({"text": "```sql\nSELECT 2\n```"}, True),
        ({"output_tokens": 50, "error": "the reply was cut off at the token limit"}, True),
        ({"output_tokens": 50}, False),
        ({"text": "```sql\nSELECT na"}, False),
        ({"text": "", "error": "the reply is empty"}, False),
    ],
)
def test_an_older_entry_that_looks_cut_off_is_asked_again(server, model, ask, old, is_replayed):
    call = Planned(replace(model, max_tokens=50), [Message("user", "How many?")])
    entry = {"text": "SELECT na", "input_tokens": 9, "output_tokens": 3, "cost": None, "seconds": 1}
    store = Store(Path("cache/replies"))
    store.put(call.key, json.dumps(entry | old).encode())
    store.close()
    with Client() as client:
        assert client.preflight([call]).cached == is_replayed
    server.inject(completion("```sql\nSELECT 3", usage=(9, 50)))
    assert [ask(call.model).cached for _ in range(2)] == [is_replayed, True]


@each_route
@pytest.mark.parametrize(
    "fault",
    [
        failure(413, "Request too large for model `foo` on tokens per minute (TPM): Limit 6000"),
        failure(413, "Request too large for model `foo`", code="rate_limit_exceeded"),
        failure(400, f"'max_tokens' is too large: 8000. {WINDOW} Your request has 9 input tokens"),
        failure(400, f"{WINDOW} You requested 8009 (9 in the messages, 8000 in the completion)"),
        failure(400, f"{WINDOW} You requested 4090 output tokens and have at least 7 input tokens"),
        failure(400, "`max_tokens` must be less than the `context_window` for this model"),
    ],
)
def test_a_limit_of_the_set_up_is_not_blamed_on_a_prompt(server, model, ask, model_id, fault):
    server.inject(fault)
    with pytest.raises(nlsql.InputError, match="--max-tokens") as raised:
        ask(replace(model, id=model_id))
    assert (raised.value.reason, len(server.requests)) == ("request_refused", 1)


def test_a_prompt_that_is_too_long_by_itself_still_fails_alone(server, model, ask):
    said = f"{WINDOW} You requested 5100 tokens (5000 in the messages, 100 in the completion)"
    server.inject(failure(400, said))
    assert "context window" in ask(model).error


def run(server, **options):
    questions = [{"question": f"Is it {n}?", "gold_sql": "SELECT 1"} for n in range(3)]
    gold, db = write_jsonl("gold.jsonl", questions), make_database("shop.sqlite")
    model = Model(id="foo", api_base=server.url)
    return generate(gold, db=db, model=model, out="out", options=options)


@pytest.mark.parametrize("fault", [TOO_LONG, completion("SEL", finish_reason="length"), ""])
def test_a_fault_of_every_call_is_no_score(server, fault):
    server.reply = lambda _: fault
    with pytest.raises(nlsql.InputError, match="foo answered none of its 3 questions") as raised:
        run(server)
    assert (raised.value.reason, list(Path("out").iterdir())) == ("no_replies", [])


def test_a_voter_that_never_answers_is_not_hidden_by_the_others(server):
    server.reply = lambda request: TOO_LONG if request["model"] == "bar" else "SELECT 1"
    with pytest.raises(nlsql.InputError, match="bar answered none"):
        run(server, vote_models=["bar"])


def test_a_run_is_scored_if_any_reply_is_whole(server):
    server.inject(TOO_LONG, TOO_LONG, "I do not know.")
    assert nlsql.score(run(server)).outcomes["pred_error"] == 3
