"""Installs plug-ins for one test, where entry points are really found: in a package's metadata."""

import importlib
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from nlsql.engines import registry


@contextmanager
def on_the_path(folder):
    """For this process and its children."""
    folder = Path(folder).absolute()
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        try:
            yield
        finally:
            registry._plugin_named.cache_clear()
            for module in folder.glob("*.py"):
                sys.modules.pop(module.stem, None)


def write_package(folder, package, source, **engines):
    """Each engine is a scheme, with the name that `source` gives its class."""
    info = Path(folder, f"{package}-1.0.dist-info")
    info.mkdir(parents=True)
    Path(folder, f"{package}.py").write_text(source)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    points = "".join(f"{scheme} = {package}:{name}\n" for scheme, name in engines.items())
    (info / "entry_points.txt").write_text(f"[nlsql.engines]\n{points}")
    importlib.invalidate_caches()
