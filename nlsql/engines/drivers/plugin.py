"""Runs another package's `EnginePlugin` as one of our own servers."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from nlsql import _core
from nlsql.engines.cache import Cache
from nlsql.engines.catalog import relations_of, tables_of
from nlsql.engines.clock import Clock
from nlsql.engines.connection import InterruptionError, QueryError, Row
from nlsql.engines.drivers.plugin_guard import require_lone_query
from nlsql.engines.execution import Engine
from nlsql.engines.pinning import ClockSyntax, Edit, Tokens
from nlsql.engines.plugin import EnginePlugin, Installed, Login, broken_plugin
from nlsql.engines.registry import entry_for
from nlsql.engines.server import Facts, ServerEngine, Terms
from nlsql.engines.url import ServerUrl, invalid_url
from nlsql.engines.variation import Sources
from nlsql.errors import InputError, StrPath
from nlsql.remote.credentials import names_a_secret, redact, secrets_in_environment
from nlsql.sql.catalog import Catalog

_BATCH_ROWS = 1000
_LONGEST_MESSAGE = 1000

_CLOCK_KEYWORDS = """
    current_date current_time current_timestamp localtime localtimestamp sysdate systimestamp
"""
_CLOCK_FUNCTIONS = """
    now now64 today yesterday curdate curtime getdate getutcdate sysdatetime sysutcdatetime
    sysdatetimeoffset timeofday utc_timestamp unix_timestamp
"""
_CHANCE = "rand( randn( random( uuid( newid( gen_random_uuid shuffle( sample dbms_random"


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> Engine:
    url, installed = ServerUrl.parse(db), entry_for(db).plugin
    assert installed
    known = installed.connect.options
    url.require_known_options(known, f"{url.engine} takes {', '.join(sorted(known)) or 'none'}")
    if "," in url.host:
        raise invalid_url(f"{url.engine} takes one host")
    kind = ServerEngine if installed.connect.clock else _UnpinnedEngine
    return kind(url, partial(_PluginConnection, installed), data_version)


class _UnpinnedEngine(ServerEngine):
    def pin(self, clock: Clock) -> None:
        Engine.pin(self, clock)


class _PluginConnection:
    """No error of the plug-in's gets past it as it is, since one may quote a secret."""

    def __init__(self, installed: Installed, url: ServerUrl, terms: Terms) -> None:
        self.columns: list[str] = []
        self._installed = installed
        self._url = url
        self._timezone = terms.clock.timezone
        self._may_quote_data = terms.limits.keep_rows > 0
        login = Login(
            host=url.host,
            port=int(url.port) if url.port else None,
            user=url.user,
            password=url.password,
            database=url.database,
            options=dict(url.options),
            timezone=self._timezone,
        )
        with self._blaming_no_query():
            self._plugin = installed.connect(login)

    def facts(self) -> Facts:
        url, plugin = self._url, self._plugin
        with self._blaming_no_query():
            version, own_schema = str(plugin.version()), plugin.schema()
        columns, views = self._listing()
        return Facts(
            url=url,
            name=url.database or own_schema or url.engine,
            version=version,
            timezone=self._timezone or "",
            origin=[
                *(self._installed.package, url.host, url.port, url.user, own_schema, views),
                sorted(pair for pair in url.options.items() if not names_a_secret(pair[0])),
            ],
            tables=tables_of(
                (
                    (table if schema in ("", own_schema) else f"{schema}.{table}", *column)
                    for schema, table, *column in columns
                ),
                keys=(),
            ),
            sources=_sources(plugin, views or ()),
            can_write=False,
        )

    def catalog(self) -> Catalog:
        with self._blaming_no_query():
            schema = self._plugin.schema()
        columns, views = self._listing()
        return Catalog(
            relations=relations_of(((*column[:3], None) for column in columns), views or ()),
            search_path=(schema,),
            knows_views=views is not None,
        )

    def begin(self) -> None:
        """Only a pure query is sent, so there is no state to set up or to undo."""

    finish = begin

    def rows(self, sql: str) -> Generator[Row | _core.ArrowBatch]:
        require_lone_query(sql, self._plugin.dialect)
        self.columns, result = [], None
        try:
            result = self._plugin.execute(sql)
            yield from self._read(result)
        except GeneratorExit:  # There are too many rows.
            with suppress(Exception):
                self._plugin.cancel()
            raise
        except Exception as error:
            if isinstance(error, InputError) and error.reason == "broken_plugin":
                raise
            raise self._fault(error) from None
        finally:
            with suppress(Exception):
                result.close()  # type: ignore[attr-defined]

    def cancel(self) -> None:
        self._plugin.cancel()

    def close(self) -> None:
        with suppress(Exception):
            self._plugin.close()

    def _read(self, result: Any) -> Iterator[Row | _core.ArrowBatch]:
        if _is_arrow(result):
            result = [result]
        elif hasattr(result, "fetchmany"):
            yield from self._fetch(result)
            return
        if not isinstance(result, Iterable):
            raise self._broken(f"execute gave {type(result).__name__}, not a cursor or Arrow")
        for part in result:
            if not _is_arrow(part):
                raise self._broken(f"execute gave {type(part).__name__} items, not Arrow")
            batches = _core.ArrowBatches(part, "standard")
            self.columns = batches.columns
            yield from batches
        if not self.columns:
            raise self._broken("execute gave no columns; an empty result needs one empty batch")

    def _fetch(self, cursor: Any) -> Iterator[Row]:
        while rows := cursor.fetchmany(_BATCH_ROWS):
            if isinstance(rows[0], Mapping):
                raise self._broken("the cursor's rows are mappings, not sequences")
            yield from map(tuple, rows)
        if not cursor.description:
            raise self._broken("the cursor has no description of its columns")
        self.columns = [str(column[0]) for column in cursor.description]

    def _listing(self) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]] | None]:
        with self._blaming_no_query():
            columns = self._texts("columns", self._plugin.columns(), 4)
            views = self._plugin.views()
            return columns, None if views is None else sorted(self._texts("views", views, 3))

    def _texts(self, method: str, rows: Iterable[Row], width: int) -> list[tuple[str, ...]]:
        texts = [tuple("" if cell is None else cell for cell in row) for row in rows]
        if not all(len(row) == width and all(isinstance(c, str) for c in row) for row in texts):
            raise self._broken(f"{method} must give rows of {width} texts")
        return [tuple(map(str, row)) for row in texts]

    def _fault(self, error: Exception) -> Exception:
        with self._blaming_no_query():
            is_own = self._plugin.is_query_error(error)
        if not is_own:
            said = f": {error}" if self._may_quote_data else ""
            return InterruptionError(self._public(type(error).__name__ + said))
        # It may be a missing right, which can be granted by the next run.
        return QueryError("sql", self._public(str(error)), may_quote_data=True, repeatable=False)

    @contextmanager
    def _blaming_no_query(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, InputError) and error.reason == "broken_plugin":
                raise
            raise InterruptionError(self._public(f"{type(error).__name__}: {error}")) from None

    def _public(self, message: str) -> str:
        message = redact(redact(message, secrets_in_environment()), self._url.secrets, shortest=1)
        return " ".join(message.split())[:_LONGEST_MESSAGE]

    def _broken(self, cause: str) -> InputError:
        return broken_plugin(self._url.engine, self._installed.package, cause)


def _is_arrow(result: object) -> bool:
    return hasattr(result, "__arrow_c_stream__")


def _sources(plugin: EnginePlugin, views: Iterable[tuple[str, ...]]) -> Sources:
    given = {word.lower(): text for word, text in plugin.clock.items()}
    calls = {word.removesuffix("()"): text for word, text in given.items() if word.endswith("()")}
    keywords = {word: text for word, text in given.items() if not word.endswith("()")}
    words, functions = _CLOCK_KEYWORDS.split(), [*_CLOCK_FUNCTIONS.split(), *calls]

    def unpinned(tokens: Tokens, at: int) -> Edit | None:
        """Any other way to read the clock, such as `now('UTC')`, is named as an escape."""
        is_call = tokens[at] in functions and tokens[at + 1] == "("
        is_keyword = tokens[at] in words and tokens[at - 1] != "." and not tokens.is_alias(at)
        return Edit(at, tokens.partners.get(at + 1, at), None) if is_call or is_keyword else None

    return Sources(
        [*words, *keywords, *(f"{f}(" for f in functions), *_CHANCE.split(), *plugin.volatile],
        [(name, sql, "view") for _, name, sql in views],
        ClockSyntax(
            dialect=plugin.dialect,
            keywords=keywords,
            takes_brackets=True,
            calls=calls,
            other_words=[*words, *functions],
            other=unpinned,
        ),
    )
