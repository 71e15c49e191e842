"""An OpenAI-compatible server on loopback, which replays answers and injects faults."""

import json
import re
import threading
import zlib
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from nlsql.importers.gold import read_gold
from nlsql.importers.predictions import read_predictions

DIMENSIONS = 64


@dataclass(frozen=True)
class Response:
    """Sent as it is. A `body` that is not bytes is sent as JSON."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes


def failure(status, message="injected", *, retry_after=None, code=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Response(status, {"error": {"message": message, "code": code}}, headers)


def completion(content, *, finish_reason="stop", usage=(100, 10), **message):
    message = {"role": "assistant", "content": content, **message}
    body = {
        "id": "replayed",
        "object": "chat.completion",
        "created": 0,
        "model": "replay",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
    }
    if usage:
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        body["usage"] = dict(zip(names, (*usage, sum(usage)), strict=True))
    return Response(body=body)


HANG = object()  # No answer until the server closes.
DROP = object()  # The connection is closed with no answer.
NONSENSE = Response(body=b"<html>It works!</html>", headers={"Content-Type": "text/html"})
TOO_LONG = failure(
    400, "This model's maximum context length is 8 tokens.", code="context_length_exceeded"
)


class ReplayServer:
    """`reply(request)` gives a completion's text, or anything that `inject` takes.

    `requests` holds the JSON of each completion asked for, failed ones too, and `embeddings` that
    of each embedding. `received` holds every request as it came.
    """

    def __init__(self, reply=lambda request: "SELECT 1", *, key=None):
        self.reply = reply
        self.key = key
        self.requests, self.embeddings, self.received = [], [], []
        self.hanging = threading.Event()
        self._faults = deque()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.replay = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def inject(self, *faults):
        """The next requests get these: a status, a `Response`, `HANG`, `DROP` or `NONSENSE`."""
        self._faults.extend(faults)

    def answer(self, received):
        self.received.append(received)
        path = received.path.partition("?")[0]
        if not path.endswith(("/chat/completions", "/embeddings")):
            return self._injected() or failure(404, "no such path")
        request = json.loads(received.body)
        is_embedding = path.endswith("/embeddings")
        (self.embeddings if is_embedding else self.requests).append(request)
        sent = received.headers.get("authorization")
        if self.key and sent != f"Bearer {self.key}":
            return failure(401, f"Incorrect API key provided: {sent}", code="invalid_api_key")
        answer = self._injected() or (_embedded if is_embedding else self.reply)(request)
        if answer is HANG:
            self.hanging.set()
            self._closing.wait()
        if answer in (HANG, DROP):
            return None
        if isinstance(answer, str | None):
            prompt = " ".join(message["content"] for message in request["messages"])
            return completion(answer, usage=(len(prompt) // 4 + 1, len(answer or "") // 4 + 1))
        return failure(answer) if isinstance(answer, int) else answer

    def _injected(self):
        try:
            return self._faults.popleft()
        except IndexError:
            return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.replay.answer(Received(self.path, headers, body))
        if response is None:
            return
        body = response.body
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        try:
            self.send_response_only(response.status)
            for name, value in (headers | response.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The client gave up.

    def log_message(self, *_):
        pass


def vector(text):
    """A bag of words, so that texts with words in common lie close."""
    counts = [0.0] * (DIMENSIONS - 1) + [0.125]
    for word in re.findall(r"[^\W_]+", text.lower()):
        counts[zlib.crc32(word.encode()) % (DIMENSIONS - 1)] += 1
    return counts


def _embedded(request):
    texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
    data = [
        {"object": "embedding", "index": index, "embedding": vector(text)}
        for index, text in enumerate(texts)
    ]
    usage = dict.fromkeys(("prompt_tokens", "total_tokens"), len(" ".join(texts)) // 4 + 1)
    return Response(body={"object": "list", "model": "replay", "data": data, "usage": usage})


def replaying(gold_file, prediction_file):
    """A `reply` that gives the published answer to the question in the last user message that
    holds one. Predictions are joined by position, as BIRD's and Spider's are."""
    questions = read_gold(Path(gold_file)).questions
    answers = {}
    for position, entry in enumerate(read_predictions(Path(prediction_file)).entries):
        question = questions[int(entry.id or position)]
        sql = entry.candidates[0].sql if entry.candidates else None
        answers.setdefault(question.text.strip(), sql or "")

    def reply(request):
        for message in reversed(request["messages"]):
            text = message["content"] if message["role"] == "user" else ""
            # Examples come before the question, and one question may be the end of another.
            if found := [(text.rfind(q) + len(q), len(q), q) for q in answers if q in text]:
                return answers[max(found)[2]]
        return failure(400, "the prompt holds no question that was published")

    return reply
