"""A guide runs as one shell session, outside the checkout, and prints what it says.

A command exits with 0 unless its comment gives another code. A `text` or `markdown` block quotes
what the commands before it print, with `…` for lines that it leaves out.
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from commands import SESSIONS, environment
from support import ROOT, nlsql_cli


class Step(NamedTuple):
    lines: list[str]
    quotes: list[str]


def steps_of(page):
    steps = []
    for _, language, text in re.findall(r"(?ms)^(`{3,})(\w*)\n(.*?)^\1$", page):
        if language == "sh":
            # A line is a command, except within a here-document.
            steps.append(Step(re.findall(r"(?m)^.*<<'EOF'\n[\s\S]*?^EOF$|^.+$", text), []))
        else:
            assert language in ("text", "markdown")
            steps[-1].quotes.append(text)
    return steps


def script_for(steps):
    for number, step in enumerate(steps):
        yield f"exec >{Path.cwd()}/{number}.log 2>&1"
        for line in step.lines:
            code = found[1] if (found := re.search(r"# exits (\d)", line)) else 0
            yield f'{line}\ncode=$?; [ $code = {code} ] || {{ echo "exit $code"; exit 1; }}'


def is_quoted_from(quote, printed):
    lines = (r"(?:.*\n)*" if x == "…" else f"{re.escape(x)} *\n" for x in quote.splitlines())
    return re.search(f"(?m)^{''.join(lines)}", printed) is not None


@pytest.mark.parametrize("page", SESSIONS, ids=lambda page: page.stem)
def test_a_guide_runs_and_prints_what_it_says(page, request):
    text = page.read_text(encoding="utf-8")
    if "=postgresql://" in text:
        server = request.getfixturevalue("postgresql")
        server.create("tutorial")
        text = re.sub(r"postgresql://\S+", f"'{server.url('tutorial', admin=True)}'", text)
    steps = steps_of(text)
    script = "\n".join(script_for(steps))
    done = subprocess.run(["bash", "-c", script], env=environment(), check=False)

    for number, step in enumerate(steps):
        printed = Path(f"{number}.log").read_text(encoding="utf-8")
        print(*step.lines, printed, sep="\n")
        assert not re.search(r"(?m)^(exit \d+|warning: (?!the role of).*)$", printed)
        for quote in step.quotes:
            assert is_quoted_from(quote, printed), quote
    assert done.returncode == 0
    assert sum(len(step.quotes) for step in steps) >= 3


def test_the_readme_quotes_the_demos_own_comment():
    assert nlsql_cli("demo", "demo").code == 0
    quoted = re.findall(r"(?m)^> ?(.*\n)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert len(quoted) > 20
    assert Path("demo/shop/comment.md").read_text(encoding="utf-8").startswith("".join(quoted))
