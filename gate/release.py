"""What is to be decided on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from nlsql import _core
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths


class Release(NamedTuple):
    responses: Sequence[Path]
    """One run, or several that are repeats of each other."""
    labels: Sequence[Path]
    baseline: Path | None
    system_version: str | None
    rules_version: int = _core.RULES_VERSION
    """That of the rules to decide by. Only a saved bundle has an older one."""

    @classmethod
    def of(
        cls,
        responses: StrPath | Sequence[StrPath],
        labels: StrPath | Sequence[StrPath],
        baseline: StrPath | None,
        system_version: str | None,
    ) -> Self:
        if not (runs := as_paths(responses)):
            raise InputError("missing_option", "give a run to decide on", option="responses")
        old = None if baseline is None else Path(baseline)
        return cls(runs, as_paths(labels), old, system_version)

    @property
    def files(self) -> list[Path]:
        return [*self.responses, *self.labels, *filter(None, [self.baseline])]
