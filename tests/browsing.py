"""A headless Chromium that calls nobody, and the report as its reader sees it."""

import gzip
import re
import shutil
from base64 import b64decode
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from support import require

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@contextmanager
def chromium():
    program = shutil.which("chromium")
    require(program, "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


def visit(page, report, address=""):
    """Opens the file, and waits until its scripts have shown it."""
    page.goto(Path(report).resolve().as_uri() + address)
    page.wait_for_selector("#theme")
    return page


def unpacked(report):
    """All the text in the file, with its data decompressed."""
    page = Path(report).read_text(encoding="utf-8")
    packed = re.search(r'id="data"[^>]*>([^<]*)', page)[1]
    return page.replace(packed, gzip.decompress(b64decode(packed)).decode())
