"""Times each piece of work beside its peer, and prints one table of ratios.

A benchmark asserts that both sides give the same answer. It never asserts a time.
"""

import subprocess
import sys
from collections import defaultdict

import pytest

from nlsql.console.document import Table, render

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


@pytest.fixture
def race(benchmark, request):
    """Times a function or a whole process as this test's `side`: ours, peer or floor."""
    name, target = request.node.get_closest_marker("work").args
    side = request.node.callspec.params["side"]
    benchmark.group = name

    def run(work, *, rounds=5, setup=None):
        row = _results[name, target]
        if isinstance(work, list):
            arguments = [str(argument) for argument in work]
            if setup:
                setup()
            measure = [sys.executable, "-S", "-c", _PEAK_MEMORY, *arguments]
            row[side, "memory"] = int(subprocess.check_output(measure))

            def work():
                return subprocess.run(arguments, capture_output=True, check=True).stdout

        answer = benchmark.pedantic(work, setup=setup, rounds=rounds)
        row[side] = benchmark.stats.stats.median
        return answer

    return run


def pytest_terminal_summary(terminalreporter):
    def seconds(value):
        return value and f"{value:.3g} s"

    rows = [
        [
            name,
            seconds(row["ours"]),
            seconds(row["peer"]),
            f"{row['peer'] / row['ours']:.2f}x",
            target,
            seconds(row.get("floor")),
            f"{row['ours', 'memory'] / 1e6:.0f} MB" if ("ours", "memory") in row else None,
        ]
        for (name, target), row in _results.items()
        if "ours" in row and "peer" in row
    ]
    if rows:
        columns = ["work", "ours", "peer", "ratio", "target", "floor", "peak memory"]
        terminalreporter.write("\n" + render([Table(columns, rows, "<>>>>>>")], "text"))
