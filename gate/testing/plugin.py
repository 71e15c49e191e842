"""Turns a subject's cases into pytest's nodes."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pytest
from filelock import FileLock

from gate.cases import Case
from gate.testing.subjects import Cases, NewRun, SavedRun, Subject
from nlsql.console.escape import inert, one_printable_line
from nlsql.errors import InputError
from nlsql.labels.config import load_config

_REQUIREMENTS = "requirements"
_REMARK = "nlsql"
_SHARED_FOLDER = "nlsql_shared_folder"


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._shared = Path(
            getattr(config, "workerinput", {}).get(_SHARED_FOLDER) or _temporary_folder(config)
        )

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """xdist is starting a worker."""
        node.workerinput[_SHARED_FOLDER] = str(self._shared)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session, given = session, self._config.option
        named = given.nlsql_config and Path(given.nlsql_config)
        gates = named or os.environ.get("NLSQL_GATE_CONFIG")
        try:
            configured = load_config(Path(gates) if gates else None)
            self.subject: Subject = (
                NewRun(configured, named or None)
                if given.nlsql_run
                else SavedRun(configured, [*map(Path, given.nlsql_responses or ())])
            )
        except InputError as error:
            raise pytest.UsageError(_message(error)) from None
        self._file = Path(os.path.abspath(self.subject.file))  # noqa: PTH100 - pytest keeps links.

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "_Suite | None":
        return self._suite(parent) if file_path == self._file else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        """The questions were asked for, so they are tested even if `testpaths` lies elsewhere."""
        if not any(isinstance(item, _Test) for item in items):
            items.extend(session.genitems(self._suite(session)))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """A pass that rests on a model's label says so."""
        for report in terminalreporter.getreports("passed"):
            if remark := dict(report.user_properties).get(_REMARK):
                terminalreporter.line(f"PASSED {report.nodeid} - {remark}")

    def _suite(self, parent: pytest.Collector) -> "_Suite":
        suite = _Suite.from_parent(parent, path=self._file)
        suite.plugin = self
        return suite

    @cached_property
    def cases(self) -> dict[tuple[bool, str], Case] | str:
        """By `_Test.key`, or else why there are none."""
        found = _once(self._shared, self._decide)
        if isinstance(found, str):
            return found
        questions = {(True, case.name): case for case in found.questions}
        return questions | {(False, case.name): case for case in found.requirements}

    def _decide(self) -> Cases | str:
        keys = (item.key for item in self._session.items if isinstance(item, _Test))
        try:
            with chdir(self._config.invocation_params.dir):  # An earlier test may have left it.
                return self.subject.cases({name for is_question, name in keys if is_question})
        except InputError as error:
            return _message(error)


def _temporary_folder(config: pytest.Config) -> str:
    folder = tempfile.TemporaryDirectory(prefix="nlsql-pytest-")
    config.add_cleanup(folder.cleanup)
    return folder.name


def _once(folder: Path, decide: Callable[[], Cases | str]) -> Cases | str:
    """The first of xdist's workers to come here decides, and the others read its result."""
    saved = folder / "cases.json"
    with FileLock(folder / "lock"):
        if not saved.exists():
            # It stands if this process dies, so that the next does not ask all over again.
            saved.write_bytes(msgspec.json.encode("nlsql: the run did not finish"))
            saved.write_bytes(msgspec.json.encode(decide()))
        found: Cases | str = msgspec.json.decode(saved.read_bytes(), type=Cases | str)
        return found


def _message(error: InputError) -> str:
    return inert(one_printable_line(f"nlsql: {error}"))


class _Suite(pytest.File):
    plugin: Plugin

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        for name in self.plugin.subject.question_ids:
            yield _test(self, self.plugin, (True, name))
        requirements = _Requirements.from_parent(self, name=_REQUIREMENTS)
        requirements.plugin = self.plugin
        yield requirements


class _Requirements(pytest.Collector):
    plugin: Plugin

    def collect(self) -> Iterator[pytest.Item]:
        for name in self.plugin.subject.requirements:
            yield _test(self, self.plugin, (False, name))


def _test(parent: pytest.Collector, plugin: Plugin, key: tuple[bool, str]) -> "_Test":
    name = inert(one_printable_line(key[1]))
    # Unless its id is parsed from text, --last-failed loses a test with `::` or `[` in its name.
    test = _Test.from_parent(parent, name=name, nodeid=f"{parent.nodeid}::{name}")
    test.plugin, test.key = plugin, key
    return test


class _Test(pytest.Item):
    plugin: Plugin
    key: tuple[bool, str]
    """Whether it is a question's, and the id of that or the requirement's name."""

    def setup(self) -> None:
        """pytest reports a failure here as an error."""
        if self.config.getoption("setuponly", False):
            return
        if isinstance(cases := self.plugin.cases, str):
            pytest.fail(cases, pytrace=False)
        self._case = cases[self.key]

    def runtest(self) -> None:
        message = inert(one_printable_line(self._case.message))
        if self._case.state == "failed":
            pytest.fail(f"{message}\n\n{self._case.explanation or ''}".strip(), pytrace=False)
        if self._case.state == "skipped":
            pytest.skip(message)
        if message:
            self.user_properties.append((_REMARK, message))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
