"""Reads and writes a snapshot's file. The core parses and encodes each line."""

from collections.abc import Iterable
from pathlib import Path

from nlsql import _core
from nlsql.errors import InputError
from nlsql.files.disk import replacing
from nlsql.names import Names, pairs
from nlsql.snapshot.header import TOOL, Header, Versioned
from nlsql.snapshot.model import Question, Snapshot


def read_snapshot(
    path: Path, fields: Names | None = None, rules_version: int = _core.RULES_VERSION
) -> Snapshot:
    """The whole snapshot, frozen or plain. `fields` says where a plain one keeps our fields."""
    read = _core.read_snapshot(path, fields=pairs(fields or {}), rules_version=rules_version)
    return Snapshot(path, *read)


def encode_question(question: Question) -> bytes:
    """Its line alone. The core's writer needs a header, on which no line depends."""
    unused = Header(
        questions=1,
        engine=TOOL,
        tool=TOOL,
        rule=Versioned("bird", _core.rule_version("bird")),
        limits={},
        extract=False,
        system_version=None,
        inputs=(),
        parents=(),
        databases={},
        missing=(),
    )
    return _core.SnapshotWriter(unused).line(question)


def write_snapshot(path: Path, header: Header, questions: Iterable[Question]) -> None:
    """Writes the whole snapshot or nothing, with one question in memory at a time."""
    writer = _core.SnapshotWriter(header)
    with replacing(path, durable=False) as file:
        file.write(writer.header_line())
        for question in questions:
            try:
                file.write(writer.line(question))
            except InputError as error:
                raise InputError(error.reason, error.cause, file=path, **error.details) from None
        file.seek(0)
        file.write(writer.header_line())
