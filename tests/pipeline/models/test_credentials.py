"""A key goes to its server, and nowhere else: not to the cache, a log, an error or a trace."""

import gzip
import logging
import traceback
from base64 import b64encode
from dataclasses import replace
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from nlsql import InputError
from nlsql.pipeline.models.client import Calling, Client, Message

from replay import ReplayServer, Response, completion, failure

KEY = "hunter2-hunter2"


@pytest.fixture(params=["named", "usual", "login", "query"])
def keyed(request, server, model, monkeypatch):
    """A model with a key, and what its server must receive."""
    if request.param == "login":
        url = server.url.replace("//", f"//me:{KEY}@")
        return replace(model, api_base=url), "Basic " + b64encode(f"me:{KEY}".encode()).decode()
    if request.param == "query":
        return replace(model, api_base=f"{server.url}?key={KEY}"), f"/chat/completions?key={KEY}"
    if request.param == "named":
        monkeypatch.setenv("MINE", KEY + "\n")
        return replace(model, api_key_env="MINE"), f"Bearer {KEY}"
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    return replace(model, id="groq/foo"), f"Bearer {KEY}"


def test_an_echoed_key_is_kept_nowhere(server, keyed, ask, caplog, capfd):
    model, sent = keyed
    caplog.set_level(logging.INFO)
    told = []
    server.inject(failure(500, f"bad {sent}"), completion(f"SELECT '{KEY}'"))
    reply = ask(model, notify=told.append)
    assert sent in str(server.received[0])
    assert reply.text == "SELECT '[redacted]'"
    seen = [repr(model), *told]
    for status in (400, 401, 404, 500):
        server.inject(failure(status, "x" * 290 + f"{KEY} {sent}"))
        with pytest.raises(InputError) as raised:
            ask(model, "Again", retries=0)
        seen += [*traceback.format_exception(raised.value), str(raised.value.details)]
    seen += [str(file.read_bytes()) for file in Path("cache").rglob("*") if file.is_file()]
    everything = " ".join([*seen, caplog.text, *capfd.readouterr()])
    assert "hunter2" not in everything
    assert sent not in everything


def test_a_new_password_finds_the_same_cache(server, model, ask):
    ask(replace(model, api_base=server.url.replace("//", "//me:old@") + "?key=old"))
    assert ask(replace(model, api_base=server.url.replace("//", "//me:new@") + "?key=new")).cached


def test_openai_s_key_goes_to_another_address_only_when_asked(server, model, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.key = KEY
    with pytest.raises(InputError, match=r"refused the key .* --api-key-env"):
        ask(model)
    assert KEY not in str(server.received)
    assert ask(replace(model, id="openai/foo")).text == "SELECT 1"


@pytest.mark.parametrize("key", ["name", "password"])
def test_a_stand_in_key_does_not_spoil_sql(server, model, ask, monkeypatch, key):
    monkeypatch.setenv("MINE", key)
    server.inject("SELECT name, password FROM t")
    reply = ask(replace(model, api_key_env="MINE"), "CREATE TABLE t(password)")
    assert reply.text == "SELECT name, password FROM t"


def test_tracing_needs_its_address_and_keys():
    with pytest.raises(InputError, match="LANGFUSE_SECRET_KEY, LANGFUSE_BASE_URL"):
        Client(Calling(trace=True))


def test_a_question_s_calls_reach_langfuse_as_one_trace(server, model, ports, monkeypatch):
    model = replace(model, api_key_env="MINE", input_price=1000, output_price=1000)
    server.inject(completion("SELECT 1"), failure(400, f"bad {KEY}"))
    with ReplayServer() as langfuse:
        ports.add(langfuse.port)
        langfuse.inject(*[Response()] * 9)
        monkeypatch.setenv("MINE", KEY)
        monkeypatch.setenv("LANGFUSE_BASE_URL", langfuse.url.removesuffix("/v1"))
        monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", f"pk-{langfuse.port}")
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-secret")
        with Client(Calling(trace=True)) as client, client.span("question"):
            for step in ("generate", "again"):
                client.complete(model, [Message("user", f"Is {KEY} in use?")], step=step)
            with pytest.raises(InputError):
                client.complete(model, [Message("user", "Mend it")], step="repair")
    spans = {}
    for _, headers, body in langfuse.received:
        body = gzip.decompress(body) if headers.get("content-encoding") == "gzip" else body
        assert KEY.encode() not in body
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            spans |= {span.name: span for scope in resource.scope_spans for span in scope.spans}
    question = spans.pop("question")
    assert {name: span.parent_span_id for name, span in spans.items()} == dict.fromkeys(
        ["generate", "again", "repair"], question.span_id
    )

    def told(name, what):
        attributes = {pair.key: pair.value.string_value for pair in spans[name].attributes}
        return attributes[f"langfuse.observation.{what}"]

    assert told("generate", "output") == "SELECT 1"
    assert told("generate", "usage_details") == '{"input": 100, "output": 10}'
    assert told("generate", "cost_details") == '{"total": 0.11}'
    assert told("again", "cost_details") == '{"total": 0.0}'
    assert "refused the request" in spans["repair"].status.message
