"""Downloads, from a server on the loopback interface."""

import hashlib
import io
import json
import shutil
import stat
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from random import Random

import pytest

import nlsql

from support import make_database, nlsql_cli, require


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def bird(seed=0, size=50_000):
    """An archive laid out as BIRD's is, with the databases in an archive of their own."""
    inner = zipped({"train_databases/shop/shop.sqlite": Random(seed).randbytes(size)})
    litter = {"__MACOSX/train/._train_databases.zip": "x", "train/.DS_Store": "x"}
    return zipped({"train/": "", "train/train.json": "[]", "train/dbs.zip": inner, **litter})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        mirror.requests.append((self.path, self.headers["Range"]))
        if self.path == "/moved" or mirror.statuses:
            self.send_response(302 if self.path == "/moved" else mirror.statuses.pop(0))
            self.send_header("Location", mirror.moved_to)
            self.end_headers()
            return
        body = mirror.files.get(self.path, mirror.body)
        version = f'"{hashlib.sha256(body).hexdigest()}"'
        is_current = self.headers["If-Range"] == version or "If-Range" in mirror.ignores
        start = 0
        if self.headers["Range"] and is_current and "Range" not in mirror.ignores:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        self.send_response(200 if not start else 206 if start < len(body) else 416)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header(mirror.validator, version)
        self.send_header("Content-Length", str(len(body[start:])))
        self.end_headers()
        self.wfile.write(body[start:][: mirror.cuts.pop(0) if mirror.cuts else None])

    def log_message(self, *_):
        pass


class Mirror(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.body, self.files, self.validator, self.moved_to = bird(), {}, "ETag", "/train.zip"
        self.requests, self.cuts, self.statuses, self.ignores = [], [], [], []

    def download(self, name="bird-train", path="", **options):
        return nlsql.download_data(name, out="data", url=self.url + path, **options)[0]

    def refusal(self, *arguments, **options):
        with pytest.raises(nlsql.InputError) as raised:
            self.download(*arguments, **options)
        return raised.value

    def interrupt(self):
        """Leaves the first 10,000 bytes on disk."""
        self.cuts = [10_000]

        def stop(*_):
            self.statuses = [404]

        assert self.refusal(progress=stop).reason == "download_failed"
        self.requests.clear()


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def files(folder="data"):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def test_the_command_downloads_unpacks_and_credits(mirror):
    mirror.files["/Chinook_Sqlite.sqlite"] = make_database("shop.sqlite").read_bytes()
    call = ["data", "download", "bird-train", "chinook", "--out", "data", "--url", mirror.url]
    train, chinook = nlsql_cli(*call, "--format", "json").json["datasets"]
    assert files() == [
        "bird-train/SHA256SUMS",
        "bird-train/SOURCE.json",
        "bird-train/train/train.json",
        "bird-train/train/train_databases/shop/shop.sqlite",
        "chinook/SHA256SUMS",
        "chinook/SOURCE.json",
        "chinook/chinook.sqlite",
    ]
    assert train["sha256"] == hashlib.sha256(mirror.body).hexdigest()
    assert (train["licence"], chinook["licence"]) == ("CC BY-SA 4.0", "MIT")
    assert "chinook is already in" in nlsql_cli(*call).out
    assert [path for path, _ in mirror.requests] == ["/train.zip", "/Chinook_Sqlite.sqlite"]


def test_sha256sum_reads_the_sums(mirror):
    require(shutil.which("sha256sum"), "sha256sum")
    subprocess.run(["sha256sum", "--check", "SHA256SUMS"], cwd=mirror.download().folder, check=True)


def test_verify_names_each_change_and_nothing_is_overwritten(mirror):
    folder = mirror.download().folder
    (folder / "shop.sqlite-shm").write_text("left by a reader")
    (folder / "shop.sqlite-wal").touch()
    assert nlsql_cli("data", "verify", folder).code == 0
    (folder / "train/train.json").write_text("[1]")
    (folder / "SOURCE.json").unlink()
    (folder / "shop.sqlite-wal").write_text("left by a writer")
    Path("data/chinook").mkdir()
    called = nlsql_cli("data", "verify", "data", "--format", "json")
    assert called.code == 1
    assert called.json["problems"] == [
        "bird-train/SOURCE.json is missing",
        "bird-train/shop.sqlite-wal is not listed in SHA256SUMS",
        "bird-train/train/train.json has changed",
        "chinook/SHA256SUMS is missing",
    ]
    assert mirror.refusal().reason == "output_exists"
    assert nlsql_cli("data", "verify", ".", "--format", "json").error["reason"] == "missing_file"


def test_a_folder_in_the_way_is_noticed_before_any_request(mirror):
    make_database("data/bird-train/mine.sqlite")
    assert (mirror.refusal().reason, mirror.requests) == ("output_exists", [])


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_dropped_connections_resume_through_a_redirect(mirror, validator):
    mirror.validator, mirror.cuts, steps = validator, [10_000] * 4, {}
    download = mirror.download(path="moved", progress=lambda step, *at: steps.update({step: at}))
    assert download.sha256 == hashlib.sha256(mirror.body).hexdigest()
    ranges = [asked for path, asked in mirror.requests if path == "/train.zip"]
    assert ranges == [None, *(f"bytes={n}0000-" for n in (1, 2, 3, 4))]
    assert list(steps) == ["Downloading bird-train", "Unpacking bird-train"]
    assert all(done == total for done, total in steps.values())


@pytest.mark.parametrize("ignores", [[], ["Range"], ["If-Range"]], ids=str)
@pytest.mark.parametrize("later", [None, bird(1), bird(1, 100)], ids=["same", "new", "shorter"])
def test_a_later_call_never_splices_two_versions(mirror, ignores, later):
    mirror.interrupt()
    mirror.ignores, mirror.body = ignores, later or mirror.body
    assert mirror.download().sha256 == hashlib.sha256(mirror.body).hexdigest()
    assert mirror.requests[0] == ("/train.zip", "bytes=10000-")
    assert list(Path("data").iterdir()) == [Path("data/bird-train")]


@pytest.mark.parametrize(("validator", "path"), [("X-Nothing", ""), ("ETag", "other.zip")])
def test_bytes_that_may_be_another_files_are_not_resumed(mirror, validator, path):
    mirror.validator = validator
    mirror.interrupt()
    mirror.download(path=path)
    assert [asked for _, asked in mirror.requests] == [None]


def test_a_busy_server_is_tried_again_but_not_for_ever(mirror):
    mirror.statuses = [503] * 4
    assert "503" in str(mirror.refusal())
    assert mirror.download().downloaded


def test_a_token_in_the_address_is_never_shown_or_kept(mirror):
    mirror.statuses = [403]
    error = mirror.refusal(path="t.zip?token=secret")
    assert "secret" not in str(error) + json.dumps(error.details)
    folder = mirror.download(path="t.zip?token=secret").folder
    assert "secret" not in (folder / "SOURCE.json").read_text()


def test_a_redirect_to_another_protocol_is_not_followed(mirror):
    mirror.moved_to = mirror.url.replace("http", "ftp")
    assert "less safe protocol" in str(mirror.refusal(path="moved"))


def link():
    entry = zipfile.ZipInfo("link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


UNSAFE = {
    "parent": zipped({"../../escaped": "x"}),
    "backslash": zipped({"a\\..\\..\\escaped": "x"}),
    "drive": zipped({"C:escaped": "x"}),
    "line break": zipped({"a\nb": "x"}),
    "no name": zipped({".": "x"}),
    "link": zipped({link(): ".."}),
    "nested": zipped({"inner.zip": zipped({"../../escaped": "x"})}),
    "own sums": zipped({"SHA256SUMS": "x"}),
    "twice": zipped({"a": "x", "inner.zip": zipped({"a": "y"})}),
    "file as folder": zipped({"a": "x", "a/b/c": "y"}),
    "bzip2": zipped({"a": "x"}, zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("case", [*UNSAFE, "absolute"])
def test_an_unsafe_archive_leaves_nothing(mirror, case, tmp_path):
    mirror.body = UNSAFE.get(case) or zipped({str(tmp_path / "escaped"): "x"})
    assert mirror.refusal().reason == "unsafe_archive"
    assert files(tmp_path) == []


def test_the_size_limit_covers_inner_archives_and_the_download_is_kept(mirror):
    mirror.body = zipped({"inner.zip": zipped({"zeros": bytes(2_000_000)})})
    assert mirror.refusal(max_size=10).reason == "too_large"
    assert mirror.refusal(max_size=1_000_000).reason == "too_large"
    assert not Path("data/bird-train").exists()
    mirror.download()
    assert mirror.requests[-1][1] == f"bytes={len(mirror.body) - 1}-"


@pytest.mark.parametrize("name", ["chinook", "bird-mini-dev"])
@pytest.mark.parametrize(
    "body", [b"", b"<html>Sign in</html>", bird()[:9000] + bytes(9) + bird()[9009:]], ids=len
)
def test_what_is_not_the_data_is_discarded(mirror, name, body):
    mirror.body = body
    assert (mirror.refusal(name).reason, files()) == ("damaged_download", [])


def test_a_digest_can_be_required(mirror):
    assert (mirror.refusal(sha256="0" * 64).reason, files()) == ("digest_mismatch", [])
    mirror.download(sha256=hashlib.sha256(mirror.body).hexdigest().upper())
    assert mirror.refusal(sha256="0" * 64).reason == "digest_mismatch"


def test_a_wrong_call_makes_no_request(mirror, tmp_path):
    assert mirror.refusal("spider").details == {"option": "name"}
    assert mirror.refusal(["chinook", "bird-train"], "one.zip").details == {"option": "url"}
    assert mirror.refusal(sha256="abc").details == {"option": "sha256"}
    for url in (tmp_path.as_uri(), mirror.url.replace("//", "//me:secret@"), mirror.url + "a b"):
        with pytest.raises(nlsql.InputError, match="--url must be"):
            nlsql.download_data("chinook", out="data", url=url)
    assert mirror.requests == []


def test_mini_dev_says_that_its_revision_is_superseded(mirror, data):
    gold = (data / "bird/mini_dev/mini_dev_sqlite.json").read_bytes()
    mirror.body = zipped({"minidev/MINIDEV/mini_dev_sqlite.json": gold})
    assert "2024, whose gold BIRD has superseded" in mirror.download("bird-mini-dev").revision
    again = nlsql_cli("data", "download", "bird-mini-dev", "--out", "data", "--url", mirror.url)
    assert "superseded" in again.out
    assert "https://huggingface.co/datasets/birdsql/bird_mini_dev" in again.out


def test_a_revision_is_not_claimed_for_other_files(mirror):
    mirror.body = zipped({"minidev/MINIDEV/mini_dev_sqlite.json": "[]"})
    assert mirror.download("bird-mini-dev").revision.startswith("Unknown")
    assert mirror.download("bird-train").revision is None
