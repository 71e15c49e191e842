"""bqemulator on loopback, and a stand-in before it for what it lacks: bills, queues and faults."""

import json
import re
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from support import ROOT, require

PROJECT = "test-project"


class Emulator:
    def __init__(self, address):
        self.address = address
        self.views = {}
        """The query of each, by its path. The emulator does not show them."""

    def url(self, dataset, project=PROJECT):
        return f"bigquery://{project}/{dataset}?api_endpoint=http://{self.address}"

    def send(self, method, path, body):
        with closing(HTTPConnection(self.address)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "{}")

    def post(self, path, body, project=PROJECT):
        status, reply = self.send(
            "POST", f"/bigquery/v2/projects/{project}/{path}", json.dumps(body, default=str)
        )
        assert status == 200, reply
        assert not any(map(reply.get, ("errors", "insertErrors"))), reply

    def create(self, dataset, *statements, project=PROJECT):
        reference = {"projectId": project, "datasetId": dataset}
        self.post("datasets", {"datasetReference": reference, "location": "US"}, project)
        for statement in statements:
            self.post("queries", {"query": statement}, project)

    def create_view(self, dataset, name, query, project=PROJECT):
        self.post("queries", {"query": f"CREATE VIEW {dataset}.{name} AS {query}"}, project)
        self.views[f"/bigquery/v2/projects/{project}/datasets/{dataset}/tables/{name}"] = query


@dataclass(frozen=True, kw_only=True)
class Script:
    """How the stand-in treats one query. An error is a reason and a message."""

    estimate: int = 0
    billed: int | None = None
    """By default, the estimate."""
    statement: str = "SELECT"
    queued: float = 0
    running: float = 0
    dry_run_error: tuple[str, str] | None = None
    job_errors: tuple[tuple[str, str], ...] = ()
    """For the first jobs, in turn."""
    fields: tuple[dict, ...] = ({"name": "a", "type": "INTEGER"},)
    pages: tuple[list, ...] = ([{"f": [{"v": "7"}]}],)


class Job:
    def __init__(self, resource, script, error):
        self.resource, self.script, self.error = resource, script, error
        self.settings = resource["configuration"]
        self.created, self.is_cancelled = time.time(), False
        self.billed = script.estimate if script.billed is None else script.billed
        if self.billed > int(self.settings["query"]["maximumBytesBilled"]):
            self.error = "bytesBilledLimitExceeded", "Query exceeded limit for bytes billed"
        self.billed *= not self.error

    @property
    def state(self):
        age = time.time() - self.created - self.script.queued
        if self.is_cancelled or age >= self.script.running:
            return "DONE"
        return "PENDING" if age < 0 else "RUNNING"

    def cancel(self):
        if self.state != "DONE":
            self.is_cancelled, self.error = True, ("stopped", "Job execution was cancelled")

    def shown(self):
        status, statistics = {"state": self.state}, {}
        if status["state"] == "DONE":
            started = self.created + self.script.queued
            times = {"startTime": started, "endTime": started + self.script.running}
            statistics = {name: round(seconds * 1000) for name, seconds in times.items()}
            statistics["query"] = {"totalBytesBilled": str(self.billed)}
            if self.error:
                status["errorResult"] = dict(zip(("reason", "message"), self.error, strict=True))
        return self.resource | {"status": status, "statistics": statistics}

    def results(self, options):
        pages, at = self.script.pages, int(options.get("pageToken", [0])[0])
        reply = {"jobReference": self.resource["jobReference"], "jobComplete": True}
        reply |= {"schema": {"fields": self.script.fields}, "totalRows": sum(map(len, pages))}
        if options.get("maxResults") == ["0"]:
            return reply
        return reply | {"rows": pages[at]} | ({"pageToken": str(at + 1)} if pages[at + 1 :] else {})


class StandIn(ThreadingHTTPServer):
    """Answers for the queries in `scripts`, and passes every other request to the emulator."""

    def __init__(self, emulator):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.emulator = emulator
        self.url = Emulator(f"127.0.0.1:{self.server_port}").url
        self.scripts = {}
        self.faults = []
        """Each fails the next request that fits: a pattern, a status and a reason."""
        self.lost_replies = []
        """Each is a pattern. The next request that fits is carried out, and gets no reply."""
        self.jobs = {}
        self.requests = []
        self.is_down = False
        self.lock = threading.Lock()

    @contextmanager
    def stopped(self):
        self.is_down = True
        try:
            yield
        finally:
            self.is_down = False

    def is_running(self):
        with self.lock:
            return any(job.state != "DONE" for job in self.jobs.values())

    @property
    def billed(self):
        return sum(job.billed for job in self.jobs.values())

    def sent(self, *, dry_run):
        """The configurations of the jobs that were asked for."""
        bodies = (json.loads(body) for line, body in self.requests if "/jobs?" in line)
        each = (body["configuration"] for body in bodies)
        return [own for own in each if own.get("dryRun", False) == dry_run]

    def answer(self, method, target, body):
        with self.lock:
            self.requests.append((line := f"{method} {target}", body))
            for fault in self.faults:
                if re.search(fault[0], f"{line} {body}"):
                    self.faults.remove(fault)
                    return _error(*fault[1:], "It failed")
            scripted = self._scripted(urlsplit(target), body)
            for pattern in self.lost_replies:
                if re.search(pattern, f"{line} {body}"):
                    return self.lost_replies.remove(pattern)
        status, reply = scripted or self.emulator.send(method, target, body.encode())
        if view := self.emulator.views.get(urlsplit(target).path):
            reply["view"] = {"query": view, "useLegacySql": False}
        return status, reply

    def _scripted(self, target, body):
        _, _, _, _, _, kind, name, action, *_ = [*target.path.split("/"), "", ""]
        if kind == "jobs" and not name:
            return self._insert(json.loads(body))
        if not (job := self.jobs.get(name)):
            return None
        if kind == "queries":
            return 200, job.results(parse_qs(target.query))
        if action == "cancel":
            job.cancel()
            return 200, {"job": job.shown()}
        return 200, job.shown()

    def _insert(self, resource):
        settings, name = resource["configuration"], resource["jobReference"]["jobId"]
        if not (script := self.scripts.get(settings["query"]["query"])):
            return None
        resource["jobReference"]["location"] = "asia-northeast1"
        if settings.get("dryRun"):
            if script.dry_run_error:
                return _error(400, *script.dry_run_error)
            plan = {"totalBytesProcessed": str(script.estimate), "statementType": script.statement}
            return 200, resource | {"status": {"state": "DONE"}, "statistics": {"query": plan}}
        if name in self.jobs:
            return _error(409, "duplicate", "Already Exists")
        earlier = sum(job.script is script for job in self.jobs.values())
        self.jobs[name] = Job(resource, script, next(iter(script.job_errors[earlier:]), None))
        return 200, self.jobs[name].shown()


def _error(status, reason, message):
    errors = [{"reason": reason, "message": message}] if reason else []
    return status, {"error": {"code": status, "message": message, "errors": errors}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.server.is_down or not (answer := self.server.answer(self.command, self.path, body)):
            return
        self.send_response(answer[0])
        self.end_headers()
        self.wfile.write(json.dumps(answer[1]).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def bqemulator(tmp_path_factory):
    python = ROOT / "build/bqemulator/bin/python"
    require(python.exists(), "bqemulator")
    command = [python, "-I", Path(__file__).with_name("bqemulator_main.py")]
    folder = tmp_path_factory.mktemp("bqemulator")
    with subprocess.Popen(
        command, cwd=folder, env={"HOME": folder}, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            started = next(line for line in process.stdout if line.startswith("http://"))
            yield Emulator(started.strip().removeprefix("http://"))
        finally:
            process.kill()


@pytest.fixture
def stand_in(bqemulator):
    with StandIn(bqemulator) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
