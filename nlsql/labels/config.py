"""Reads the gate's settings, and decides which files a command is to read."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from nlsql.configuration.tables import GATE, Table, find_tables
from nlsql.errors import InputError, warn
from nlsql.files.disk import real_path
from nlsql.labels.judging import Judging, Texts
from nlsql.settings import Text, as_list, checked

_J = TypeVar("_J", bound=Judging)


class Config(Table):
    def __init__(self, own: Table, run: Table) -> None:
        super().__init__(own.name, own.file, own.values)
        self._run = run

    def paths(self, key: str) -> list[Path]:
        """The files under `key`. `responses` defaults to what the configured `nlsql run` writes."""
        if key != "responses" or key in self.values or "out" not in self._run.values:
            return self._named(key)
        from nlsql.configuration.run import configured_snapshot

        return [configured_snapshot(self._run)]

    def _named(self, key: str) -> list[Path]:
        if key not in self.values:
            return []
        with self.locating_errors():
            kind = Texts if key in ("labels", "responses") else Text
            names = checked(key, self.values[key], kind)
        return [self.folder / name for name in as_list(names)]

    def texts(self, key: str) -> Sequence[str]:
        with self.locating_errors():
            found: Sequence[str] = checked(key.replace("_", "-"), self.values.get(key, ()), Texts)
        return found

    def path_or(self, key: str, given: Path | None) -> Path | None:
        return given or next(iter(self.paths(key)), None)

    def inputs(
        self, responses: Sequence[Path], labels: Sequence[Path]
    ) -> tuple[list[Path], list[Path]]:
        """The snapshots and the labels, from the flags or else from here."""
        if not (snapshots := list(responses) or self.paths("responses")):
            cause = f"give --responses, or set responses under [tool.{GATE}] in pyproject.toml"
            raise InputError("missing_option", cause, option="responses")
        if not (responses or "responses" in self.values or snapshots[0].exists()):
            raise InputError("missing_file", "no such file; nlsql run writes it", file=snapshots[0])
        return snapshots, self.labels_for(snapshots, labels)

    def labels_for(self, snapshots: Sequence[Path], given: Sequence[Path] = ()) -> list[Path]:
        """The labels that are `given`, or else the configured ones, unless those are for a
        configured snapshot that is none of these."""
        configured, own = self.paths("labels"), set(map(real_path, self._named("responses")))
        if own and own.isdisjoint(map(real_path, snapshots)):
            if configured and not given:
                warn(
                    f"with --responses, the labels named in {self.path} are not read, since they "
                    "are for another snapshot; give --labels"
                )
            return list(given)
        if given and not set(map(real_path, configured)) <= set(map(real_path, given)):
            warn(f"--labels takes the place of the labels named in {self.path}; give those too")
        return list(given) or configured

    def settings(self, kind: type[_J], flags: Mapping[str, Any]) -> _J:
        """The configured values, with the given flags on top. Words of `accept` add up."""
        names = [entry.name for entry in fields(kind)]
        configured = {name: self.values[name] for name in names if name in self.values}
        with self.locating_errors():
            accepted = kind(**configured).accept
        given = given_flags(flags)
        given["accept"] = [*accepted, *given.get("accept", ())]
        return kind(**configured | given)

    def refuse_unknown(self, known: Sequence[str]) -> None:
        """A budget among the run's settings must not go unchecked either."""
        super().refuse_unknown(known)
        if self._run.values:
            from nlsql.configuration.run import KEYS

            self._run.refuse_unknown(KEYS)


def given_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that the user set. A limit of 0 counts as set."""
    return {k: v for k, v in flags.items() if v is not None and v is not False and v != ()}


def load_config(path: Path | None) -> Config:
    """Reads `path`, or else the nearest files that have the settings."""
    tables = find_tables(path)
    if path is not None and not (tables.gate.file or tables.run.file):
        cause = f"has no [tool.{GATE}] table; add it, or name another file"
        raise InputError("missing_option", cause, file=path, option="config")
    return Config(tables.gate, tables.run)
