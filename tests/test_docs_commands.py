"""Every line of the manual's `sh` blocks runs as written, a page's lines in order in one folder.

A file that a line reads, and that no earlier line wrote, comes from `INPUTS`. Nothing in a line is
changed but the address of a server, for which one on this machine stands in.
"""

import io
import json
import re
import shlex
import shutil
import socket
import subprocess
import threading
import zipfile
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest

import nlsql
from nlsql.datasets.catalogue import DATASETS
from nlsql.demo.build import build_demo
from nlsql.errors import InputError
from nlsql.pipeline.retrieval.embedding import embedder

from commands import COMMANDS, PAGES, SESSIONS, environment
from replay import ReplayServer, Response, completion
from support import (
    BIRD,
    DATA,
    MINI_DEV,
    ROOT,
    make_database,
    read_csv,
    require,
    write_csv,
    write_jsonl,
)

pytestmark = pytest.mark.filterwarnings("ignore::nlsql.errors.InputWarning")

# The lines that do not run here, by how they start.
EXEMPT = {
    "make ": "it builds the project, runs this suite or pays for a model; its target must exist",
    ".venv/bin/pytest ": "it runs a part of this suite",
    "cargo test ": "it runs a part of this suite",
    "FUZZ_ROUNDS=": "it runs a part of this suite, at length",
}
# Every other line exits with 0, apart from those that hold one of these.
EXITS_WITH_1 = {
    "audit nl_sql-A.json": "three of its stored verdicts are wrong",
}

# No SQL of the new run fails, so that labels can release it.
OLD, NEW = "gpt-4-32k", "ta-gpt-4-turbo"


def linked(source):
    return lambda path, request: path.symlink_to(source)


def written(content):
    text = content if isinstance(content, str) else json.dumps(content)
    return lambda path, request: path.write_text(text)


def frozen(name):
    def freeze(path, request):
        """On the gold that is here, so that no question is missing."""
        folder = request.getfixturevalue("tmp_path_factory").mktemp("inputs")
        questions, answers = folder / "gold.json", folder / f"{path.stem}.json"
        gold(questions, request)
        predicted(name)(answers, request)
        nlsql.freeze(answers, gold=questions, db=BIRD / "databases", out=path.parent)

    return freeze


def runnable(request, name="mini_dev_sqlite.json"):
    """Mini-Dev's questions whose databases are here, by position."""
    gold = json.loads((MINI_DEV / name).read_bytes())
    here = [pair for pair in enumerate(gold) if (BIRD / "databases" / pair[1]["db_id"]).is_dir()]
    # The ladder answers each question dozens of times.
    return dict(here[-2:] if request.node.callspec.id == "ablations.md" else here)


def gold(path, request):
    path.write_text(json.dumps(list(runnable(request).values())))


def corrected(path, request):
    path.write_text(json.dumps(list(runnable(request, path.name).values())))


def predicted(name):
    def write(path, request):
        answers = json.loads((MINI_DEV / "sqlite" / f"{name}.json").read_bytes())
        path.write_text(json.dumps(dict(enumerate(answers[str(at)] for at in runnable(request)))))

    return write


def labels(path, request):
    """Some are left to label, except for a release."""
    frozen(NEW)(Path("labelled.jsonl"), request)
    assert run_line(f"nlsql-gate --responses labelled.jsonl --write-unlabelled {path}") == 0
    fill_in(path, leaving=3 * (request.node.callspec.id == "labels.md"))


def fill_in(path, leaving=0):
    rows = [row | {"verdict": "allowed"} for row in read_csv(path)[leaving:]]
    write_csv(path, [list(rows[0]), *(row.values() for row in rows)])


def write_a_suite_and_an_agent():
    Path("suite.yaml").write_text("questions: [{question: Which?, gold_sql: SELECT id FROM item}]")
    Path("agent.py").write_text("def answer(request): return 'SELECT item.id FROM item'")


def demo(path, request):
    build_demo(path.parent)


def pool(path, request):
    examples = [{"question": f"Count {n} pears", "gold_sql": f"SELECT {n}"} for n in range(4)]
    write_jsonl(path, examples) if path.suffix == ".jsonl" else written(examples)(path, request)


def dump(path, request):
    path.mkdir()
    when = 'CreationDate="2021-03-04T10:11:12.000"'
    rows = {
        "Users": f'Id="1" DisplayName="a" Reputation="1" {when}',
        "Posts": f'Id="1" PostTypeId="1" Score="0" {when}',
        "Tags": 'Id="1" TagName="sql" Count="0"',
        "Votes": f'Id="1" PostId="1" VoteTypeId="2" {when}',
    }
    for name, row in rows.items():
        (path / f"{name}.xml").write_text(f"<{name.lower()}><row {row} /></{name.lower()}>")


CASE = {"db_id": "superhero", "gold_sql": "SELECT 1", "replies": [{"text": "SELECT 1"}]}

# How to make each file that the manual's commands read.
INPUTS = {
    "databases": linked(BIRD / "databases"),
    **dict.fromkeys(["mini_dev_sqlite.json", "dev.json", "questions.json"], gold),
    "mini_dev_sqlite_corrected.json": corrected,
    "gpt-4.json": predicted("gpt-4"),
    "new.json": predicted(NEW),
    "runs/gpt-4.jsonl": frozen("gpt-4"),
    **dict.fromkeys(["runs/old.jsonl", "small.jsonl"], frozen(OLD)),
    **dict.fromkeys(["runs/new.jsonl", "new.jsonl", "large.jsonl"], frozen(NEW)),
    **dict.fromkeys(["labels.csv", "reviewed-labels.csv"], labels),
    "contract.md": written("An answer is right if it gives what was asked."),
    **dict.fromkeys(["demo/questions.jsonl", "demo/forum.sqlite"], demo),
    **dict.fromkeys(["train.json", "pool.jsonl"], pool),
    "nl_sql-A.json": linked(DATA / "archives/nl_sql-A.json"),
    "report.json": written({"eval": {"cases": [CASE | {"judge": {"ok": True}}]}}),
    "results.test": linked(DATA / "trec/results.test"),
    "qrels.test": linked(DATA / "trec/qrels.test"),
    "spider2lite_eval.jsonl": lambda path, request: [
        Path(name).symlink_to(DATA / "spider2_lite" / name) for name in (path.name, "gold")
    ],
    "submission": linked(DATA / "spider2_lite/submission"),
    "shop.sqlite": lambda path, request: make_database(path),
    "dba.stackexchange.com": dump,
}


LOOK_UP = socket.getaddrinfo


class Providers(ReplayServer):
    """Also answers in the way of Ollama's own interface, and as a judge."""

    def answer(self, received):
        if received.path == "/api/generate":
            return Response(body={"response": "SELECT 1", "done": True})
        if b"cannot_tell" in received.body:
            return completion(json.dumps({"reason": "A stand-in", "verdict": "allowed"}))
        return super().answer(received)


class StandIns(ExitStack):
    """Servers on this machine, started when a line first needs them."""

    def __init__(self, request, monkeypatch):
        super().__init__()
        self.request, self.monkeypatch = request, monkeypatch
        self.ports = set()

    def addressed(self, line):
        """`line`, with our addresses."""
        if "--model " in line:
            line = line.replace("http://127.0.0.1:8080/v1", self.models())
        if "data download" in line:
            line += f" --url {self.mirror()}"
        if "postgresql://" in line:
            server = self.request.getfixturevalue("postgresql")
            server.create("manual")
            line = re.sub(r"postgresql://\S+", server.url("manual", admin=True), line)
        if "--scheduler " in line:
            line = re.sub(r"tcp://\S+", self.scheduler(), line)
        return line

    def models(self):
        try:
            assert embedder().identity
        except InputError as error:
            require(False, f"the default embedder ({error})")
        server = self.enter_context(Providers())
        self.monkeypatch.setenv("MISTRAL_API_KEY", "not-a-key")
        for provider, url in [("MISTRAL", server.url), ("OLLAMA", server.url.removesuffix("/v1"))]:
            self.monkeypatch.setenv(f"{provider}_BASE_URL", url)
            self.monkeypatch.setenv(f"{provider}_API_BASE", url)
        self.allow(server.port)
        return server.url

    def mirror(self):
        folder = Path("mirror").resolve()
        folder.mkdir()
        for dataset in DATASETS.values():
            if dataset.file_name.endswith(".zip"):
                with zipfile.ZipFile(folder / dataset.file_name, "w") as archive:
                    archive.writestr("questions.json", "[]")
            else:
                (folder / dataset.file_name).symlink_to(DATA / "chinook/chinook.sqlite")
        handler = partial(SimpleHTTPRequestHandler, directory=folder)
        server = self.enter_context(HTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.callback(server.shutdown)
        self.allow(server.server_port)
        return f"http://127.0.0.1:{server.server_port}/"

    def scheduler(self):
        require(find_spec("distributed"), "the cluster extra")
        from distributed import LocalCluster

        loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
        # Each serves HTTP even with no dashboard.
        loopback["worker_dashboard_address"] = "127.0.0.1:0"
        loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
        cluster = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback)
        return self.enter_context(cluster).scheduler_address

    def allow(self, port):
        """From now on, a call to any other address is stopped before it is made."""
        self.ports.add(port)

        def guarded(host, port, *rest, **options):
            if host != "127.0.0.1" or port not in self.ports:
                raise OSError(f"{host}:{port} is not a server of this test")
            return LOOK_UP(host, port, *rest, **options)

        self.monkeypatch.setenv("no_proxy", "127.0.0.1")
        self.monkeypatch.setattr(socket, "getaddrinfo", guarded)


def lines_of(page):
    blocks = re.findall(r"(?ms)^ *```sh\n(.*?)^ *```", page.read_text(encoding="utf-8"))
    joined = re.sub(r"\s*\\\n\s*", " ", "".join(blocks))
    return [line.strip() for line in joined.splitlines() if line.strip()]


def run_line(line):
    """The exit code. Our commands run in this process, since starting takes most of their time."""
    program, *words = shlex.split(line, comments=True)
    if program not in COMMANDS or re.search(r"[<>|&;$]", re.sub(r"\S+://\S+", "", line)):
        shell = ["bash", "-eo", "pipefail", "-c", line]
        return subprocess.run(shell, env=environment(), check=False).returncode
    expanded = [sorted(map(str, Path().glob(word))) if "*" in word else [word] for word in words]
    arguments = [argument for matches in expanded for argument in matches]
    return COMMANDS[program].main(arguments, program, standalone_mode=False) or 0


def provide(line, request):
    read = [word for flag, word in pairwise(shlex.split(line, comments=True)) if flag != "--out"]
    for name, make in INPUTS.items():
        if not Path(name).exists() and any(fnmatch(name, word) for word in read):
            Path(name).parent.mkdir(exist_ok=True)
            make(Path(name), request)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """One for all pages, which run the same queries."""
    return tmp_path_factory.mktemp("cache")


# test_guides.py runs the others.
WITH_COMMANDS = [page for page in PAGES if lines_of(page) and page not in SESSIONS]


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.name)
def test_a_pages_commands_run(page, cache, request, monkeypatch):
    monkeypatch.setenv("NLSQL_CACHE_DIR", str(cache))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"a\n\nq\n"), "utf-8"))
    # Other plugins take seconds to load. .ci/try-install checks that pytest finds ours by itself.
    monkeypatch.setenv("PYTEST_ADDOPTS", "--disable-plugin-autoload -p pytest_nlsql")
    with StandIns(request, monkeypatch) as stand_ins:
        for line in lines_of(page):
            if line.startswith("# Fill in"):
                fill_in("todo.csv")
            if line.startswith("# Write your questions"):
                write_a_suite_and_an_agent()
            if line.startswith(("#", *EXEMPT)):
                continue
            print(f"$ {line}")
            if line.startswith("sqlite3 "):
                require(shutil.which("sqlite3"), "SQLite's shell")
            provide(line, request)
            expected = int(any(part in line for part in EXITS_WITH_1))
            assert run_line(stand_ins.addressed(line)) == expected, line


def test_every_make_target_in_the_manual_exists():
    manual = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = set(re.findall(r"(?m)(?:^|`)make ([\w-]+)(?=`| +#| [A-Z]+=|$)", manual))
    called = {x.split()[1] for page in PAGES for x in lines_of(page) if x.startswith("make ")}
    assert "demo" in named & called
    assert named | called <= set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text()))


def test_no_command_hides_in_another_kind_of_block():
    for page in PAGES:
        assert not re.search(r"```(bash|shell|console)", page.read_text(encoding="utf-8")), page


def test_every_exception_is_still_needed():
    lines = [line for page in PAGES for line in lines_of(page)]
    assert [part for part in EXEMPT | EXITS_WITH_1 if not any(part in x for x in lines)] == []
