import gc
import os
import signal
import warnings

import pytest
from filelock import FileLock
from hypothesis import settings

import nlsql

from support import BIRD, DATA, MINI_DEV, require

pytest_plugins = ["servers", "bigquery_service"]

# Google's client would otherwise look for credentials at a cloud's metadata address.
os.environ["NO_GCE_CHECK"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every command that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def _no_garbage_left():
    """Python 3.11's parser fails if a finaliser that formats a traceback runs inside it."""
    yield
    gc.collect()
    gc.freeze()  # So that the next collection is quick.


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test starts in an empty folder, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NLSQL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("NLSQL_GATE_CONFIG", raising=False)


@pytest.fixture(scope="session")
def data():
    require(DATA.is_dir(), "the real data in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def mini_dev_runs(data, tmp_path_factory):
    """The ten published Mini-Dev runs on SQLite, frozen, by name."""
    # Parallel workers share a cache, since one query takes many seconds.
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "mini_dev_cache"
    with (
        pytest.MonkeyPatch.context() as patch,
        FileLock(cache.with_suffix(".lock")),
        warnings.catch_warnings(),
    ):
        patch.setenv("NLSQL_CACHE_DIR", str(cache))
        warnings.filterwarnings("ignore", ".*Markdown fences", nlsql.InputWarning)
        snapshots = nlsql.freeze(
            sorted((MINI_DEV / "sqlite").glob("*.json")),
            gold=MINI_DEV / "mini_dev_sqlite.json",
            db=BIRD / "databases",
            out=tmp_path_factory.mktemp("mini_dev"),
            skip_missing_db=True,
            limits=nlsql.Limits(timeout=300),
        )
    return {snapshot.stem: snapshot for snapshot in snapshots}
