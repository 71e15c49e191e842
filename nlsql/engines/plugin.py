"""The public interface of an engine that another package adds, and how we find such a package."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import ClassVar

from sqlglot.dialects import DIALECT_MODULE_NAMES

from nlsql.errors import InputError

GROUP = "nlsql.engines"


@dataclass(frozen=True, kw_only=True)
class Login:
    """The parts of `--db`, decoded and with `{db_id}` filled in. One that is left out is empty."""

    host: str = ""
    port: int | None = None
    user: str = ""
    password: str = field(default="", repr=False)
    database: str = ""
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    timezone: str | None = None
    """A name of the IANA database, which an engine with a `clock` must give its session."""


class EnginePlugin(ABC):
    """One connection, which one thread uses. Any method may raise its client's own errors."""

    dialect: ClassVar[str]
    """sqlglot's name for the engine's SQL."""
    options: ClassVar[Collection[str]] = ()
    """The options that a URL may have."""
    volatile: ClassVar[Collection[str]] = ()
    """Functions and tables that give another result each time, besides the usual ones."""
    clock: ClassVar[Mapping[str, str]] = {}
    """What replaces each `keyword` or `function()` that reads the clock, under `--as-of`.

    `{moment}` stands for the moment in UTC, as in `2024-02-11 20:00:00.000`.
    """

    @abstractmethod
    def __init__(self, login: Login) -> None:
        """Connects, and waits until the engine is ready. This is outside the time limit."""

    @abstractmethod
    def version(self) -> str:
        """The engine's own."""

    @abstractmethod
    def schema(self) -> str:
        """The schema in which a table's bare name is looked for."""

    @abstractmethod
    def columns(self) -> Iterable[tuple[str, str, str, str]]:
        """The schema, table, name and type of each column, in its table's order. Views count."""

    def views(self) -> Iterable[tuple[str, str, str | None]] | None:
        """The schema, name and SQL of each view. With `None`, any table may be a view."""
        return None

    @abstractmethod
    def execute(self, sql: str) -> object:
        """Sends one query, unchanged and with no parameters.

        Returns a DB-API cursor, anything with `__arrow_c_stream__`, or an iterable of such Arrow
        tables or batches. The result's `close`, if it has one, is called at the end.
        """

    @abstractmethod
    def is_query_error(self, error: Exception) -> bool:
        """Whether the SQL is to blame, so that the error is scored. In doubt, it is not."""

    @abstractmethod
    def cancel(self) -> None:
        """Stops the query if one runs, from another thread. Raises if the engine cannot be told."""

    @abstractmethod
    def close(self) -> None: ...


@dataclass(frozen=True)
class Installed:
    connect: type[EnginePlugin]
    package: str
    """The name and the version of the package that holds it."""


def installed_names() -> list[str]:
    return sorted({point.name.lower() for point in entry_points(group=GROUP)})


def load_plugin(name: str) -> Installed | None:
    """Only this one is imported, so a broken plug-in spoils no other."""
    points = [point for point in entry_points(group=GROUP) if point.name.lower() == name]
    if not points:
        return None
    if len(points) > 1:
        packages = " and ".join(sorted(map(_package, points)))
        cause = f"{packages} each add the engine {name}; uninstall all but one"
        raise InputError("clashing_plugins", cause, engine=name)
    [point] = points
    try:
        loaded = point.load()
    except (Exception, SystemExit) as error:
        cause = f"{point.value} cannot be loaded ({type(error).__name__}: {error})"
        raise broken_plugin(name, _package(point), cause) from error
    if flaw := _flaw(loaded):
        raise broken_plugin(name, _package(point), f"{point.value} {flaw}")
    return Installed(loaded, _package(point))


def broken_plugin(name: str, package: str, cause: str) -> InputError:
    cause = f"the engine {name}, from {package}, is broken: {cause}"
    return InputError("broken_plugin", cause, engine=name)


def _package(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.module


def _flaw(loaded: object) -> str | None:
    if not (isinstance(loaded, type) and issubclass(loaded, EnginePlugin)):
        return "is not a subclass of nlsql.EnginePlugin"
    if inspect.isabstract(loaded):
        return f"does not define {', '.join(sorted(loaded.__abstractmethods__))}"
    # A snapshot is read with no plug-in, so a dialect that the plug-in adds would not do.
    if str(getattr(loaded, "dialect", None)) not in DIALECT_MODULE_NAMES:
        return f"needs a dialect that is one of {', '.join(sorted(DIALECT_MODULE_NAMES))}"
    for name in ("options", "volatile"):
        if isinstance(own := getattr(loaded, name), str) or not isinstance(own, Collection):
            return f"needs a list of names as its {name}"
    if not isinstance(loaded.clock, Mapping) or not all(
        str(word).removesuffix("()").isidentifier() for word in loaded.clock
    ):
        return "needs a clock whose keys are like current_date or now()"
    return None
