"""A URL is asked, with a real HTTP server on loopback."""

import itertools
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import nlsql

from asking import FLAGS, SNAPSHOT, ask, outcomes, questions, right, saved, suite
from support import nlsql_cli


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(self)
        with suppress(OSError):
            self.server.answer(self)

    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        own = {"Content_Type": "application/json", "Content_Length": len(data)}
        for name, value in (own | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def rightly(self):
        self.reply({"sql": right(self.body)})

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def start(answer=Handler.rightly):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.answer, server.calls = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}/ask"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    suite()
    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def is_down(url, words, **settings):
    with pytest.raises(nlsql.InputError, match=words) as raised:
        ask(system_url=url, **settings)
    return raised.value.reason == "system_down" and not SNAPSHOT.exists()


def test_fields_are_mapped_and_headers_come_from_the_environment(serve, monkeypatch):
    def chat(call):
        number = call.body["messages"][1]["content"][0]
        call.reply({"choices": [{"message": {"content": f"```sql\nSELECT {number}\n```"}}]})

    server = serve(chat)
    monkeypatch.setenv("MINE", "hush-hush")
    done = nlsql_cli(
        *(*FLAGS, "--system-url", server.url, "--header", "Authorization: Bearer ${MINE}"),
        *("--request-field", "question=messages.1.content", "--concurrency", 1),
        *(f"--request-field={name}=" for name in ("question_id", "db_id", "as_of", "evidence")),
        *("--request-constant", 'messages=[{"role": "system"}, {"role": "user"}]'),
        *("--request-constant", "options.heat=0", "--request-constant", "model=big"),
        *("--reply-field", "text=choices.0.message.content"),
    )
    assert (done.code, outcomes()) == (0, ["match"] * 3)
    first = server.calls[0]
    messages = [{"role": "system"}, {"role": "user", "content": "0?"}]
    assert first.body == {
        "messages": messages,
        "options": {"heat": 0},
        "model": "big",
        "history": [],
    }
    assert first.headers["Authorization"] == "Bearer hush-hush"


def test_no_secret_that_a_server_echoes_is_saved_or_shown(serve, monkeypatch):
    def echo(call):
        seen = f"{call.path} {call.headers} hush-login"
        name = call.body["question_id"]
        call.reply(
            {"sql": "SELECT 0", "text": seen, seen: 1}, {"q0": 200, "q1": 500}.get(name, status)
        )

    server, status = serve(echo), 401
    monkeypatch.setenv("MINE", 'hush"header')
    url = server.url.replace("//", "//me:hush-login@") + "?key=hush-query"
    flags = (*FLAGS, "--system-url", url, "--header", "X-Mine: $MINE", "--concurrency", 1)
    stopped = nlsql_cli(*flags, "--format", "json")
    assert stopped.error["reason"] == "system_down"
    journal = saved()
    status = 200
    done = nlsql_cli(*flags)
    login = server.calls[0].headers["Authorization"].removeprefix("Basic ")
    assert "[redacted]" in journal
    assert "[redacted]" in questions()[1].candidates[0].failure.message
    for secret in ("hush", login):
        assert secret not in "".join([journal, saved(), *stopped[1:], *done[1:]])


def drip(call):
    call.reply(b"", Content_Length=9999)
    while not threading.Event().wait(0.05):
        call.wfile.write(b" ")


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        (lambda call: call.reply({"kind": "refuse"}, 500), "pred_error"),
        (lambda call: call.reply(b"I cannot"), "pred_error"),
        (lambda call: call.reply(b"", 204), "pred_error"),
        (lambda call: call.reply(b"<html>", Content_Type="text/html"), "pred_error"),
        (lambda call: call.reply({"kind": "refuse"}, Content_Length=99), "pred_error"),
        (lambda call: call.reply({"kind": "refuse", "text": "x" * 2**20}), "pred_error"),
        (lambda call: None, "pred_error"),
        (drip, "pred_timeout"),
    ],
)
def test_a_fault_fails_its_question(serve, fault, outcome):
    suite(q1={"expect": "refuse", "gold_sql": None})
    server = serve(lambda call: (fault if "1" in call.body["question"] else Handler.rightly)(call))
    ask(system_url=server.url, max_reply=1, system_timeout=1 if fault is drip else 60)
    assert outcomes() == ["match", outcome, "match"]


def test_a_rate_limit_is_waited_out(serve):
    statuses = itertools.chain([429, 503], itertools.repeat(200))
    server = serve(lambda call: call.reply(right(call.body), next(statuses), Retry_After=0))
    ask(system_url=server.url)
    assert (outcomes(), len(server.calls)) == (["match"] * 3, 5)


@pytest.mark.parametrize(("wait", "calls"), [(0, 3), (86400, 1)])
def test_a_rate_limit_that_does_not_lift_stops_the_run(serve, wait, calls):
    server = serve(lambda call: call.reply({}, 429, Retry_After=wait))
    assert is_down(server.url, "busy", retries=2, concurrency=1)
    assert len(server.calls) == calls


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_a_server_that_refuses_every_call_is_down(serve, status):
    assert is_down(serve(lambda call: call.reply({}, status)).url, f"HTTP {status}")


def test_a_server_that_has_stopped_is_down(serve):
    server = serve()
    server.shutdown()
    server.server_close()
    assert is_down(server.url, "cannot be reached")


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_to_another_server_is_not_followed(serve, status):
    other = serve()
    assert is_down(serve(lambda call: call.reply({}, status, Location=other.url)).url, "redirect")
    assert other.calls == []


def test_a_redirect_within_the_server_is_followed(serve):
    def with_slash(call):
        call.rightly() if call.path == "/ask/" else call.reply({}, 307, Location="/ask/")

    ask(system_url=serve(with_slash).url)
    assert outcomes() == ["match"] * 3


def test_a_variable_that_is_not_set_is_named(serve):
    server = serve()
    with pytest.raises(nlsql.InputError, match="NO_SUCH_TOKEN"):
        ask(system_url=server.url, headers={"Authorization": "Bearer ${NO_SUCH_TOKEN}"})
    assert server.calls == []
