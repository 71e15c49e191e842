import sys
from pathlib import Path

import pytest

from support import make_database


@pytest.fixture(autouse=True)
def _project(_own_folder, monkeypatch):
    Path(".git").mkdir()
    make_database("shop.sqlite")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
