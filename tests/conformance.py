"""The manual's table of exceptions is the one that the tests declare."""

from support import ROOT


def exceptions_of(engine):
    page = (ROOT / "docs/guides/plugins.md").read_text(encoding="utf-8")
    rows = [line.strip("| ").split(" | ") for line in page.split("### Exceptions")[1].splitlines()]
    return {
        check.strip("`"): row[2]
        for row in rows
        if engine in row[0].split(", ")
        for check in row[1].split(", ")
    }
