"""fakesnow, an emulator of Snowflake, and a stand-in for the parts of the service that it lacks.

fakesnow answers each query at once. The stand-in passes queries on to it, but speaks the service's
protocol of submitting, polling and aborting, and fails when a test says so. Both are on loopback.
"""

import gzip
import json
import os
import re
import socket
import subprocess
import threading
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from support import ROOT, require

PASSWORD = "hunter2-snow"
# The connector would otherwise ask the metadata address of every cloud.
OFFLINE = {"SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true"}


def url_at(port, database="shop"):
    return f"snowflake://ann:{PASSWORD}@127.0.0.1:{port}/{database}/public?protocol=http"


def failure(code, state, message):
    return {"success": False, "code": code, "message": message, "data": {"sqlState": state}}


class Fakesnow:
    def __init__(self, port):
        self.port = port

    def run(self, database, *statements):
        import snowflake.connector

        login = {"account": "a", "user": "u", "password": "p", "protocol": "http"}
        place = {"host": "127.0.0.1", "port": self.port, "database": database, "schema": "public"}
        with snowflake.connector.connect(
            **login, **place, platform_detection_timeout_seconds=0.0, network_timeout=30
        ) as connection:
            for statement in statements:
                connection.cursor().execute(statement, _no_retry=True)


@contextmanager
def fakesnow(log):
    python = ROOT / "build/fakesnow/bin/python"
    require(python.exists(), "fakesnow")
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        # It is listening already, so the first request waits for the server to start.
        command = [python, "-m", "uvicorn", "fakesnow.server:app", "--fd", str(listener.fileno())]
        process = subprocess.Popen(
            command,
            pass_fds=[listener.fileno()],
            env=os.environ | OFFLINE | {"PYTHONPATH": "", "TZ": "UTC"},
            stdout=output,
            stderr=output,
        )
        port = listener.getsockname()[1]
    try:
        _forward(port, "POST", "/queries/v1/abort-request", {}, b"")
        yield Fakesnow(port)
    finally:
        process.kill()
        process.wait()


@dataclass
class Query:
    """A comment such as `/* QUEUED 1 RUNNING 600 */` gives the seconds of each status."""

    sql: str
    parameters: dict
    answer: dict
    submitted: float = field(default_factory=time.monotonic)
    is_aborted: bool = False

    @property
    def status(self):
        if self.is_aborted:
            return "ABORTED"
        age = time.monotonic() - self.submitted
        for status, seconds in re.findall(
            r"(QUEUED|RESUMING_WAREHOUSE|RUNNING) ([\d.]+)", self.sql
        ):
            if (age := age - float(seconds)) < 0:
                return status
        return "SUCCESS" if self.answer["success"] else "FAILED_WITH_ERROR"


class StandIn(ThreadingHTTPServer):
    def __init__(self, emulator):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.emulator = emulator
        self.url = url_at(self.server_port)
        self.logins = []
        self.queries = {}
        self.chunks = {}
        self.scripted = {}
        """For the SQL of a query, or for `login`: each next answer, or an HTTP status."""
        self.is_down = False
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """A client may leave before its answer."""

    def is_running(self):
        return any(query.status == "RUNNING" for query in list(self.queries.values()))

    @contextmanager
    def down(self):
        self.is_down = True
        try:
            yield
        finally:
            self.is_down = False
            self.queries.clear()

    def arrow_answer(self, first, *later):
        """A result whose first table comes with the answer, and whose others are downloaded."""
        for table in later:
            self.chunks[f"/chunks/{len(self.chunks)}"] = gzip.compress(_ipc(table))
        sizes = {"uncompressedSize": 1, "compressedSize": 1}
        chunks = [
            {"url": f"http://127.0.0.1:{self.server_port}{path}", "rowCount": len(table), **sizes}
            for path, table in zip(self.chunks, later, strict=True)
        ]
        unsized = dict.fromkeys(["length", "precision", "scale", "nullable"])
        data = {
            "rowtype": [{"name": name, "type": "text", **unsized} for name in first.column_names],
            "queryResultFormat": "arrow",
            "rowsetBase64": b64encode(_ipc(first)).decode(),
            "total": sum(map(len, [first, *later])),
            "chunks": chunks,
        }
        return {"success": True, "data": data}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = 503 if self.server.is_down else self._answer(body)
        status, answer = (answer, {}) if isinstance(answer, int) else (200, answer)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass

    def _answer(self, body):
        service, request = self.server, json.loads(gzip.decompress(body)) if body else {}

        def passed_on():
            return _forward(service.emulator.port, self.command, self.path, self.headers, body)

        def scripted(key):
            with suppress(KeyError, IndexError):
                return service.scripted[key].pop(0)

        match self.path.partition("?")[0].split("/")[1:]:
            case ["session", "v1", "login-request"]:
                service.logins.append(request["data"])
                if answer := scripted("login"):
                    return answer
                answer = passed_on()
                answer["data"]["parameters"].append({"name": "TIMEZONE", "value": "Etc/UTC"})
                return answer
            case ["queries", "v1", "query-request"]:
                answer = scripted(request["sqlText"]) or passed_on()
                if isinstance(answer, int):
                    return answer
                if answer.get("code") == "261000":  # fakesnow's own crash, which it calls a 500.
                    answer = failure("000002", "0A000", "fakesnow cannot run this")
                query = Query(request["sqlText"], request.get("parameters"), answer)
                service.queries[query_id := str(uuid4())] = query
                return {"success": True, "code": "333334", "data": {"queryId": query_id}}
            case ["monitoring", "queries", query_id]:
                status = service.queries[query_id].status
                return {"success": True, "data": {"queries": [{"status": status}]}}
            case ["queries", query_id, "result"]:
                query = service.queries[query_id]
                cancelled = failure("000604", "57014", "SQL execution canceled")
                return cancelled if query.is_aborted else query.answer
            case ["queries", query_id, "abort-request"] if query_id != "v1":
                service.queries[query_id].is_aborted = True
                return {"success": True}
            case ["chunks", _]:
                return service.chunks[self.path]
        return passed_on()


def _forward(port, method, path, headers, body):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        with suppress(ValueError):
            return json.load(response)
        return response.status
    finally:
        connection.close()


def _ipc(table):
    import pyarrow

    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
