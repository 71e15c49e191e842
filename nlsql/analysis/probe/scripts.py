"""Saves each counterexample as a file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nlsql import _core
from nlsql.analysis.probe.findings import Suspect
from nlsql.files.disk import write_text

_OURS = re.compile(rb"-- Question .*\n-- The two queries match on the real database")


def save_scripts(suspects: Sequence[Suspect], folder: Path) -> list[Suspect]:
    """Gives each suspect its `script`. What an earlier probe saved there no longer holds."""
    saved = [replace(suspect, script=folder / _name(suspect)) for suspect in suspects]
    for suspect in saved:
        write_text(folder / _name(suspect), suspect.replay)
    for path in set(folder.glob("*.sql")) - {suspect.script for suspect in saved}:
        with suppress(OSError):
            if _OURS.match(path.read_bytes()):
                path.unlink()
    return saved


def _name(suspect: Suspect) -> str:
    """An id may hold anything, and a file system may ignore letter case."""
    name = re.sub(r"[^a-z0-9_]", "_", suspect.question_id[:60])
    if name != suspect.question_id:
        name += "-" + _core.digest([suspect.question_id.encode()]).hex()[:8]
    return f"{name}.sql" if suspect.rank == 1 else f"{name}.{suspect.rank}.sql"
