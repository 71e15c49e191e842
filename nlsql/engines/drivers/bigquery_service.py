"""Reads a `bigquery://` URL, signs in, and asks the service what a query would do."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import google.auth
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from nlsql.engines.connection import ONLY_QUERIES, QueryError, require_pure_query
from nlsql.engines.drivers.bigquery_errors import FAULTS, Fault
from nlsql.engines.url import PLACEHOLDER, ServerUrl, invalid_url
from nlsql.engines.warehouse import QUERY_TAG
from nlsql.errors import InputError

CALL_SECONDS = 60
ONCE: dict[str, Any] = {"retry": None, "timeout": CALL_SECONDS}
"""For a call of the client, which would otherwise try for ten minutes, or wait for ever."""
PROJECT = re.compile(r"(?:[\w.-]+:)?[\w-]+", re.ASCII)
DATASET = re.compile(r"\w+", re.ASCII)

_OPTIONS = ("api_endpoint", "billing_project", "denied", "location")
_MIB = 1 << 20
_LEAST_FOR_A_TABLE = 10 * _MIB


@dataclass(frozen=True, kw_only=True)
class Address:
    """What a URL says. Its dataset is empty if every query names its own."""

    project: str
    dataset: str
    billing_project: str
    location: str | None
    endpoint: str | None
    scores_denied: bool

    @property
    def is_emulator(self) -> bool:
        return (self.endpoint or "").startswith("http://")

    @classmethod
    def of_url(cls, url: ServerUrl) -> Self:
        url.require_known_options(_OPTIONS, f"BigQuery takes {', '.join(_OPTIONS)}")
        options = url.options
        billing_project = options.get("billing_project", url.host)
        if url.user or url.password or url.port:
            raise invalid_url("a BigQuery URL has no user, password or port")
        if any(PLACEHOLDER in value for value in options.values()):
            raise invalid_url(f"in a BigQuery URL, {PLACEHOLDER} can stand only for the dataset")
        dataset = url.database.replace(PLACEHOLDER, "any") or "any"
        is_named = PROJECT.fullmatch(url.host) and PROJECT.fullmatch(billing_project)
        if not (is_named and DATASET.fullmatch(dataset)):
            raise invalid_url("write bigquery://PROJECT/DATASET, or bigquery://PROJECT")
        if options.get("denied", "stop") not in ("stop", "error"):
            raise invalid_url("the URL's option denied is stop or error")
        endpoint = options.get("api_endpoint", os.environ.get("BIGQUERY_EMULATOR_HOST"))
        if endpoint is not None and not re.fullmatch(r"https?://[^/@\s]+/?", endpoint):
            raise invalid_url("write api_endpoint or BIGQUERY_EMULATOR_HOST as http://HOST:PORT")
        return cls(
            project=url.host,
            dataset=url.database,
            billing_project=billing_project,
            location=options.get("location") or None,
            endpoint=endpoint and endpoint.rstrip("/"),
            scores_denied=options.get("denied") == "error",
        )


class Plan(NamedTuple):
    """What a dry run tells."""

    bytes_billed: int
    location: str | None
    user: str | None


@contextmanager
def blaming_set_up() -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        raise Fault.of_call(error).of_set_up() from None


def sign_in(address: Address) -> bigquery.Client:
    """An emulator gets no credentials, and none are looked for."""
    credentials: Any = AnonymousCredentials()  # type: ignore[no-untyped-call]
    if not address.is_emulator:
        with blaming_set_up():
            credentials, _ = google.auth.default(scopes=bigquery.Client.SCOPE)
    return bigquery.Client(
        address.billing_project,
        credentials,
        location=address.location,
        client_options={"api_endpoint": address.endpoint},
    )


class Service:
    """One dataset's way to BigQuery, which threads share."""

    def __init__(self, client: bigquery.Client, address: Address, timezone: str | None) -> None:
        self.client = client
        self.address = address
        self.plans: dict[str, Plan] = {}
        """By SQL. An estimate's dry run serves the query too."""
        self._timezone = timezone

    def settings(self, **own: Any) -> bigquery.QueryJobConfig:
        address = self.address
        properties = {"time_zone": self._timezone}
        if address.project != address.billing_project:
            properties["dataset_project_id"] = address.project
        return bigquery.QueryJobConfig(
            use_legacy_sql=False,
            labels={"tool": "nlsql", "run": QUERY_TAG},
            default_dataset=bigquery.DatasetReference(address.project, address.dataset)
            if address.dataset
            else None,
            connection_properties=[
                bigquery.ConnectionProperty(key, own) for key, own in properties.items() if own
            ],
            **own,
        )

    def plan(self, sql: str) -> Plan:
        """Raises unless both our guard and BigQuery take the SQL for one SELECT."""
        if sql not in self.plans:
            require_pure_query(sql, "bigquery")
            try:
                self.plans[sql] = self.dry_run(sql)
            except FAULTS as error:
                scores_denied = self.address.scores_denied
                fault = Fault.of_call(error)
                raise fault.of_query(has_run=False, scores_denied=scores_denied) from None
        return self.plans[sql]

    def dry_run(self, sql: str) -> Plan:
        # A result in BigQuery's cache is estimated at nothing, and may be gone a moment later.
        settings = self.settings(dry_run=True, use_query_cache=False)
        job = self.client.query(sql, settings, **ONCE, job_retry=None)
        if job.error_result:
            scores_denied = self.address.scores_denied
            fault = Fault.of_job(job.error_result)
            raise fault.of_query(has_run=False, scores_denied=scores_denied)
        # bqemulator names no kind for a UNION.
        if job.statement_type is None and not self.address.is_emulator:
            cause = "BigQuery's dry run did not say what kind of statement it was given"
            raise InputError("service_refused", cause)
        if job.statement_type not in ("SELECT", None):
            raise QueryError("sql" if job.statement_type == "SCRIPT" else "write", ONLY_QUERIES)
        rounded = -(-(job.total_bytes_processed or 0) // _MIB) * _MIB
        least = _LEAST_FOR_A_TABLE * max(len(job.referenced_tables), bool(rounded))
        return Plan(max(rounded, least), job.location, job.user_email)
