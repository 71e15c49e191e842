"""The tutorial runs as one shell session, and prints what it says.

A command exits with 0 unless its comment gives another code. A `text` or `markdown` block quotes
what the commands before it print, with `…` for lines that it leaves out.
"""

import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from commands import environment
from support import ROOT

PAGE = ROOT / "docs/tutorial.md"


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


def test_the_tutorial_runs_and_prints_what_it_says(postgresql):
    shutil.copytree(ROOT / "examples/shop", "examples/shop")
    postgresql.create("tutorial")
    url = f"'{postgresql.url('tutorial', admin=True)}'"
    steps = steps_of(re.sub(r"postgresql://\S+", url, PAGE.read_text(encoding="utf-8")))
    script = "\n".join(script_for(steps))
    done = subprocess.run(["bash", "-c", script], env=environment(), check=False)

    for number, step in enumerate(steps):
        printed = Path(f"{number}.log").read_text(encoding="utf-8")
        print(*step.lines, printed, sep="\n")
        assert not re.search(r"(?m)^(exit \d+|warning: (?!the role of).*)$", printed)
        for quote in step.quotes:
            assert is_quoted_from(quote, printed), quote
    assert done.returncode == 0
    assert sum(len(step.quotes) for step in steps) >= 8
