"""The entry point of the pytest plugin, which is in `gate.testing`.

pytest imports this in every session of an environment. It is a package of its own so that nothing
else is imported until one of these options is given.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("nlsql", "text-to-SQL suites").addoption
    add(
        "--nlsql-run",
        action="store_true",
        help="Ask your system the selected questions, as nlsql run does, and test each answer.",
    )
    add(
        "--nlsql-gate",
        action="store_true",
        help="Test each answer of the snapshot that nlsql-gate would decide on.",
    )
    add(
        "--nlsql-responses",
        action="append",
        metavar="SNAPSHOT",
        help="Test each answer of this snapshot. Several are repeats of each other.",
    )
    add(
        "--nlsql-config",
        metavar="TOML",
        help="Read settings from here, not from pyproject.toml or nlsql.toml.",
    )


def pytest_configure(config: pytest.Config) -> None:
    given = config.option
    if given.nlsql_run and (given.nlsql_gate or given.nlsql_responses):
        raise pytest.UsageError(
            "--nlsql-run makes a new snapshot, so it goes with neither --nlsql-gate nor "
            "--nlsql-responses"
        )
    if given.nlsql_run or given.nlsql_gate or given.nlsql_responses:
        from gate.testing.plugin import Plugin

        config.pluginmanager.register(Plugin(config), "nlsql-tests")
    elif given.nlsql_config:
        raise pytest.UsageError("--nlsql-config needs --nlsql-run or --nlsql-gate")
