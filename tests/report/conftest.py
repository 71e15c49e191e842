from pathlib import Path

import pytest
from playwright.sync_api import expect

import nlsql

from browsing import chromium, visit

# A wait ends as soon as it can, so only a failure pays for a limit that a busy machine never meets.
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


# Playwright keeps an event loop running, which the tests of other folders must not meet.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A page that fails its test on any console message, script error or request."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: is_own(sent) or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


def is_own(request):
    return request.is_navigation_request() and request.url.startswith("file:")


@pytest.fixture
def show(page):
    """Writes a report, and opens it."""

    def show(snapshots="run.jsonl", address="", **options):
        page.goto("about:blank")
        nlsql.write_report(snapshots, out="report.html", **options)
        return visit(page, Path("report.html"), address)

    return show


@pytest.fixture(scope="session")
def mini_dev_report(mini_dev_runs, tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "report.html"
    return nlsql.write_report(mini_dev_runs.values(), out=out).file
