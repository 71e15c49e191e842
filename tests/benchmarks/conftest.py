"""Times each piece of work beside its peer, and prints one table of ratios.

A benchmark asserts that both sides give the same answer. It never asserts a time.
"""

import re
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from nlsql.console.document import Table, render

SIDES = ["ours", "peer", "floor", "large"]
"""`large` is ours on ten times the input."""

# A child inherits its parent's peak memory, so a small process stands between.
_PEAK_MEMORY = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
print(os.wait4(child, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""

_results = defaultdict(dict)


def pytest_configure(config):
    config.addinivalue_line("markers", "work(name, target): a row of the table of ratios")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("work"):
        metafunc.parametrize("side", marker.kwargs.get("sides", SIDES))


@pytest.fixture
def scale(side):
    return 10 if side == "large" else 1


def _process_memory(arguments):
    return int(subprocess.check_output([sys.executable, "-S", "-c", _PEAK_MEMORY, *arguments]))


def _added_memory(work):
    """How far a function raises this process's memory. Only Linux can tell."""

    def kilobytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        before = kilobytes("VmRSS")
        work()
        return max(kilobytes("VmHWM") - before, 0) * 1024
    return None


@pytest.fixture
def race(benchmark, request, side):
    """Times a function, or a whole process, as this test's side."""
    name, target = request.node.get_closest_marker("work").args
    benchmark.group = name

    def run(work, *, rounds=5, setup=None):
        row, measure = _results[name, target], _added_memory
        measured = work
        if isinstance(work, list):
            measured, measure = [str(argument) for argument in work], _process_memory

            def work():
                return subprocess.run(measured, capture_output=True, check=True).stdout

        if side in ("ours", "large"):
            if setup:
                setup()
            row[side, "memory"] = measure(measured)
        answer = benchmark.pedantic(work, setup=setup, rounds=1 if side == "large" else rounds)
        row[side] = benchmark.stats.stats.median
        return answer

    return run


def pytest_terminal_summary(terminalreporter):
    def seconds(value):
        return value and f"{value:.3g} s"

    def megabytes(value):
        return None if value is None else f"{value / 1e6:,.0f} MB"

    rows = [
        [
            name,
            seconds(row["ours"]),
            seconds(row["peer"]),
            f"{row['peer'] / row['ours']:.3g}x",
            target,
            seconds(row.get("floor")),
            megabytes(row["ours", "memory"]),
            f"{row['large'] / row['ours']:.1f}x" if "large" in row else None,
            megabytes(row.get(("large", "memory"))),
        ]
        for (name, target), row in _results.items()
        if "ours" in row and "peer" in row
    ]
    if rows:
        columns = ["work", "ours", "peer", "ratio", "target", "floor", "memory"]
        table = Table([*columns, "time at 10x", "memory at 10x"], rows, "<>>>>>>>>")
        terminalreporter.write("\n" + render([table], "text"))
