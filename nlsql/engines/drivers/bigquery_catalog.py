"""Describes BigQuery's tables through its API, which is free, where INFORMATION_SCHEMA is not."""

import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from google.api_core.exceptions import GoogleAPICallError
from google.cloud import bigquery

from nlsql.engines.drivers.bigquery_errors import Fault
from nlsql.engines.drivers.bigquery_service import DATASET, ONCE, PROJECT, Service
from nlsql.engines.warehouse import Described, Place
from nlsql.sql.schema import Column

_AT_ONCE = 8
# A name goes into the path of a request. A wildcard is left unknown: it may stand for any table.
_NO_TABLE = re.compile(r"[\x00-\x1f./\\?#%*$@:]")
_OUT_OF_SIGHT = ("notFound", "accessDenied", "invalid")
_SQL_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}

_T = TypeVar("_T")
_U = TypeVar("_U")


def look_up(service: Service, places: Collection[Place] | None) -> list[Described]:
    """As `WarehouseConnection.look_up`."""
    wanted = filter(_may_exist, _every_place(service) if places is None else sorted(places))
    tables = (
        bigquery.DatasetReference(project, dataset).table(name) for project, dataset, name in wanted
    )
    return [*map(_described, _each_in_sight(partial(service.client.get_table, **ONCE), tables))]


def functions(service: Service) -> list[tuple[str, str | None, str]]:
    """The name, the SQL and the kind of each routine in the URL's dataset."""
    client, address = service.client, service.address
    if not address.dataset:
        return []
    dataset = bigquery.DatasetReference(address.project, address.dataset)
    listed = _in_sight(lambda: list(client.list_routines(dataset, **ONCE))) or []
    return [
        (own.routine_id, own.body if own.language in ("SQL", None) else None, "function")
        for own in _each_in_sight(partial(client.get_routine, **ONCE), listed)
    ]


def _every_place(service: Service) -> list[Place]:
    client, project, own = service.client, service.address.project, service.address.dataset
    datasets = [own] if own else [d.dataset_id for d in client.list_datasets(project, **ONCE)]
    return [
        Place(project, dataset, table.table_id)
        for dataset in datasets
        for table in client.list_tables(bigquery.DatasetReference(project, dataset), **ONCE)
    ]


def _may_exist(place: Place) -> bool:
    is_in_dataset = PROJECT.fullmatch(place.database) and DATASET.fullmatch(place.schema)
    return bool(is_in_dataset and not _NO_TABLE.search(place.name))


def _each_in_sight(get: Callable[[_T], _U], names: Iterable[_T]) -> list[_U]:
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        found = threads.map(lambda name: _in_sight(partial(get, name)), names)
        return [own for own in found if own is not None]


def _in_sight(get: Callable[[], _T]) -> _T | None:
    try:
        return get()
    except GoogleAPICallError as error:
        if Fault.of_call(error).reason in _OUT_OF_SIGHT:
            return None
        raise


def _described(table: bigquery.Table) -> Described:
    view = None
    if table.table_type in ("VIEW", "MATERIALIZED_VIEW"):
        # Legacy SQL is another language, so such a view counts as hidden.
        is_legacy = table.to_api_repr().get("view", {}).get("useLegacySql")
        view = "" if is_legacy else table.view_query or table.mview_query or ""
    columns = tuple(Column(field.name, _type_of(field)) for field in table.schema)
    return Described(Place(table.project, table.dataset_id, table.table_id), columns, view)


def _type_of(field: bigquery.SchemaField) -> str:
    """As SQL writes it, such as `ARRAY<STRUCT<id INT64>>`."""
    name: str = _SQL_NAMES.get(field.field_type, field.field_type)
    if field.fields:
        name = f"STRUCT<{', '.join(f'{own.name} {_type_of(own)}' for own in field.fields)}>"
    return f"ARRAY<{name}>" if field.mode == "REPEATED" else name
