"""The first line of a frozen snapshot: how its answers were executed, and on what."""

from typing import Any

from msgspec import Struct

from nlsql import _core
from nlsql.sql.schema import Table


class Versioned(Struct, frozen=True):
    name: str
    version: str | int


TOOL = Versioned("nlsql-gate", _core.VERSION)


class File(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """An input, or a parent snapshot. Its folder is left out."""

    role: str | None = None
    name: str
    sha256: str


class Database(Struct, frozen=True):
    sha256: str
    """Identifies the content. For a live server: its name, its schema and its data version."""
    tables: tuple[Table, ...]


class Missing(Struct, frozen=True, kw_only=True):
    """A question of the gold that the run leaves out."""

    question_id: str
    db_id: str | None = None
    reason: str
    """`no_prediction`, `no_database` or `other_shard`."""


class Shard(Struct, frozen=True, forbid_unknown_fields=True):
    """One job's part of a run."""

    index: int
    """From 1."""
    count: int
    run: str
    questions: int
    """How many the shards hold together."""
    positions: dict[str, int]
    """Where each of this shard's questions stands among those."""
    options: dict[str, Any]
    """What the shards must agree on, and the rest of a header does not show."""


class PinnedClock(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What `--as-of` and `--timezone` pinned."""

    as_of: str | None = None
    """In UTC."""
    timezone: str | None = None


class Merge(Struct, frozen=True):
    by: str
    slices: tuple[str, ...]


class ProbeSettings(Struct, frozen=True):
    variants: int
    seed: int
    facts: tuple[str, ...]


class ModelUsed(Struct, frozen=True):
    name: str
    id: str


class Pipeline(Struct, frozen=True):
    """How the reference pipeline made the answers."""

    configuration: dict[str, Any]
    """Its `name` and its options, which differ between releases."""
    model: ModelUsed
    fewshot_sha256: str | None = None
    glossary_sha256: str | None = None
    embedder: str | None = None


class Sample(Struct, frozen=True):
    """How an ablation drew its questions from the gold."""

    size: int
    seed: int
    by: tuple[str, ...]
    of: int
    without_database: int


def database_key(dialect: str, db_id: str) -> str:
    """In a header with several `engines`, since each may have a database of the same name."""
    return f"{dialect}:{db_id}"


class Header(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A field at its default is not written. `docs/reference/snapshots.md` describes each."""

    nlsql_snapshot: int | None = None
    checksum: str | None = None
    """The writer fills in this and the format's version, above."""
    questions: int
    engine: Versioned
    engines: tuple[Versioned, ...] = ()
    """Each of several. `engine` then joins their names, and their versions, with `+`."""
    timezone: str | None = None
    clock: PinnedClock | None = None
    tool: Versioned
    rule: Versioned
    limits: dict[str, int | float]
    extract: bool
    extractor: Versioned | None = None
    system_version: str | None
    inputs: tuple[File, ...]
    parents: tuple[File, ...]
    databases: dict[str, Database]
    missing: tuple[Missing, ...]
    shard: Shard | None = None
    merge: Merge | None = None
    probe: ProbeSettings | None = None
    pipeline: Pipeline | None = None
    sample: Sample | None = None

    def engine_of(self, dialect: str | None) -> str:
        """The name of the engine on which a question of this dialect ran."""
        return dialect if self.engines and dialect else self.engine.name

    def database_of(self, dialect: str | None, db_id: str) -> Database | None:
        return self.databases.get(
            database_key(dialect, db_id) if self.engines and dialect else db_id
        )

    @property
    def as_of(self) -> str | None:
        return self.clock.as_of if self.clock else None
