"""The manual describes the product as it is."""

import re

import pytest

import gate
import nlsql

from commands import COMMANDS, PAGES
from support import ROOT, nlsql_cli

MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_documented(name):
    flags = {flag for option in COMMANDS[name].params for flag in option.opts if "--" in flag}
    assert name in MANUAL
    assert {f for f in flags - {"--version"} if not re.search(rf"{f}(?![\w-])", MANUAL)} == set()


def test_every_flag_in_a_documented_call_exists():
    for line in MANUAL.replace("\\\n", " ").replace(" && ", "\n").splitlines():
        name = max((n for n in COMMANDS if line.lstrip().startswith(n + " ")), key=len, default="")
        if name:
            flags = {flag for option in COMMANDS[name].params for flag in option.opts}
            assert set(re.findall(r" (--[\w-]+)", line)) <= flags, line


@pytest.mark.parametrize("package", [nlsql, gate])
def test_every_public_name_exists_and_is_documented(package):
    page = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    for name in package.__all__:
        assert getattr(package, name)
        assert re.search(rf"`{name}\b", page), name


def test_the_python_examples_run():
    assert nlsql_cli("demo", "demo").code == 0
    examples = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = target.partition("#")
        linked = page.parent / path if path else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = re.findall(r"\]\(([^)]+)\)", index.read_text(encoding="utf-8"))
    assert {index.parent / name for name in listed} == set(index.parent.glob("*/*.md"))
