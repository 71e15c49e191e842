"""TOML, with errors that name the line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nlsql import _core
from nlsql.errors import InputError


class TomlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.text, self.guessed_encoding = _core.read_text(path)

    def parse(self) -> dict[str, Any]:
        import tomllib  # The gate often has no file to parse, and must start quickly.

        try:
            return tomllib.loads(self.text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            found = re.search(r"line (\d+)", str(error))
            cause, line = f"not valid TOML: {error}", found and int(found[1])
            raise InputError("invalid_toml", cause, file=self.path, line=line) from None

    @contextmanager
    def locating_errors(self, table: str, prefix: str = "") -> Iterator[None]:
        """Adds the file and the line to an error about an option of `[….table]`."""
        try:
            yield
        except InputError as error:
            place = {"file": self.path, "line": self._line_of(table, error.details["option"])}
            raise InputError(error.reason, prefix + error.cause, **error.details | place) from None

    def _line_of(self, table: str, key: str) -> int | None:
        """The line that sets `key`, or else the one that starts the table."""
        name = rf"""["']?{_either_spelling(table)}["' ]*"""
        heading = re.search(rf"(?m)^[ \t]*\[(.*\.)?{name}[].]", self.text)
        heading = heading or re.search(rf"(?m)^[ \t]*(\w+\.)?{name}[=.]", self.text)
        start = heading.start() if heading else 0
        # The table, with those nested in it, ends at the next heading that lacks its name.
        body = re.split(rf"\n[ \t]*\[(?!(?:.*\.)?{name}[].])", self.text[start:])[0]
        setting = re.search(rf"(?m)^[ \t]*(\[.*\.)?{_either_spelling(key)}\b", body)
        if not (setting or heading):
            return None
        return self.text.count("\n", 0, start + (setting.start() if setting else 0)) + 1


def _either_spelling(key: str) -> str:
    return "[-_]".join(map(re.escape, re.split("[-_]", key)))
