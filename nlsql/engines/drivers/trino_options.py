"""A `trino://` URL. Its options are spelt as the client's SQLAlchemy dialect spells them."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import requests
from trino.auth import (
    Authentication,
    BasicAuthentication,
    CertificateAuthentication,
    JWTAuthentication,
)
from trino.client import ClientSession, TrinoRequest

from nlsql.engines.server import CONNECT_SECONDS
from nlsql.engines.url import ServerUrl, invalid_url
from nlsql.engines.warehouse import QUERY_TAG

_OPTIONS = ["access_token", "cert", "key", "verify", "http_scheme", "source", "client_tags"]
_OPTIONS += ["roles", "session_properties", "extra_credential", "denied", "exceeded"]
_TLS_PORTS = ("443", "8443")
# Trino answers each request within about a second, whether or not it has rows.
_REPLY_SECONDS = 30

_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class Options:
    host: str
    port: int
    scheme: str
    user: str
    catalog: str
    schema: str
    auth: Authentication | None = field(repr=False)
    verify: bool | str
    source: str
    client_tags: list[str]
    roles: dict[str, str]
    properties: dict[str, Any]
    extra_credential: list[tuple[str, str]] = field(repr=False)
    scores_denied: bool
    scores_exceeded: bool
    secrets: list[str] = field(repr=False)

    @classmethod
    def of_url(cls, url: ServerUrl) -> Self:
        if "externalAuthentication" in url.options:
            raise invalid_url("a login in a browser is not supported; set TRINO_ACCESS_TOKEN")
        url.require_known_options(_OPTIONS, f"Trino takes {', '.join(_OPTIONS)}")
        catalog, _, schema = url.database.lower().removesuffix("/").partition("/")
        if not (url.host and catalog) or "," in url.host or "/" in schema:
            raise invalid_url("write the URL as trino://user@host:port/catalog/schema")
        scheme = _choice(url, "http_scheme", "http", "https")
        auth, secret = _credentials(url, may_use_environment=scheme != "http")
        if auth and scheme == "http":
            raise invalid_url("credentials are sent only over TLS; leave out http_scheme=http")
        if not (auth or url.user):
            raise invalid_url("Trino needs a user, as in trino://user@host/catalog/schema")
        scheme = scheme or ("https" if auth or url.port in _TLS_PORTS else "http")
        extra = _json(url, "extra_credential", list[tuple[str, str]], '[["name", "value"]]') or []
        properties = dict[str, str | int | float | bool]
        return cls(
            host=f"[{url.host}]" if ":" in url.host else url.host,
            port=int(url.port or (443 if scheme == "https" else 8080)),
            scheme=scheme,
            user=url.user,
            catalog=catalog,
            schema=schema,
            auth=auth,
            verify=_verify(url),
            source=url.options.get("source", "nlsql"),
            client_tags=_json(url, "client_tags", list[str], '["ci"]') or [],
            roles=_json(url, "roles", dict[str, str], '{"hive": "analyst"}') or {},
            properties=_json(url, "session_properties", properties, '{"name": "value"}') or {},
            extra_credential=extra,
            scores_denied=_choice(url, "denied", "stop", "error") == "error",
            scores_exceeded=_choice(url, "exceeded", "stop", "error") == "error",
            secrets=[secret, *(value for _, value in extra)],
        )

    @property
    def origin(self) -> list[object]:
        """What may change a result. An extra credential may choose a connector's account."""
        session = [self.roles, self.properties, self.extra_credential, self.source]
        return [self.host, self.port, self.catalog, self.schema, self.client_tags, *session]

    def http_session(self) -> requests.Session:
        session = _Session()
        session.verify = self.verify
        return session

    def request(self, http: requests.Session, timezone: str) -> TrinoRequest:
        """For one query, so that nothing which its replies set reaches the next."""
        session = ClientSession(
            user=self.user or None,  # type: ignore[arg-type]
            catalog=self.catalog,
            schema=self.schema or None,
            source=self.source,
            properties=self.properties,
            extra_credential=self.extra_credential,
            client_tags=["nlsql", QUERY_TAG, *self.client_tags],
            roles=self.roles,
            timezone=timezone,
        )
        patience = (CONNECT_SECONDS, _REPLY_SECONDS)
        return TrinoRequest(
            self.host, self.port, session, http, self.scheme, self.auth, request_timeout=patience
        )


class _Session(requests.Session):
    def merge_environment_settings(
        self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any
    ) -> Any:
        """Or `REQUESTS_CA_BUNDLE` would win over the URL's `verify`."""
        return super().merge_environment_settings(url, proxies, stream, self.verify, cert)


def _credentials(url: ServerUrl, *, may_use_environment: bool) -> tuple[Authentication | None, str]:
    """Also returns their secret. Those of the URL win over the environment's."""
    password, token = url.password, url.options.get("access_token", "")
    has_certificate = "cert" in url.options or "key" in url.options
    if may_use_environment and not (password or token or has_certificate):
        password, token = os.getenv("TRINO_PASSWORD", ""), os.getenv("TRINO_ACCESS_TOKEN", "")
    if sum(map(bool, [password, token, has_certificate])) > 1:
        raise invalid_url("give only one of a password, an access token and a certificate")
    if has_certificate:
        certificate = _file(url, "cert")
        key = _file(url, "key") if "key" in url.options else certificate
        return CertificateAuthentication(certificate, key), ""
    if token := token.strip():
        if not re.fullmatch("[!-~]+", token):
            raise invalid_url("the access token holds a space, or a character that is not ASCII")
        return JWTAuthentication(token), token
    if not password:
        return None, ""
    if not url.user:
        raise invalid_url("a password needs a user, as in trino://user@host/catalog/schema")
    if max(password) > "\xff":
        raise invalid_url("Trino takes only a password whose characters are all in Latin-1")
    return BasicAuthentication(url.user, password), password


def _verify(url: ServerUrl) -> bool | str:
    word = url.options.get("verify", "true").lower()
    return word == "true" if word in ("true", "false") else _file(url, "verify")


def _file(url: ServerUrl, name: str) -> str:
    # SQLAlchemy wants the path of `verify` as a JSON string.
    path = url.options.get(name, "").strip('"')
    if not (path and os.access(path, os.R_OK)):
        raise invalid_url(f"the URL's {name} must name a PEM file that can be read")
    return str(Path(path).absolute())


def _choice(url: ServerUrl, name: str, *words: str) -> str | None:
    if (word := url.options.get(name)) not in (None, *words):
        raise invalid_url(f"the URL's {name} must be {' or '.join(words)}")
    return word


def _json(url: ServerUrl, name: str, shape: type[_T], example: str) -> _T | None:
    if name not in url.options:
        return None
    try:
        return msgspec.json.decode(url.options[name], type=shape)
    except (msgspec.DecodeError, UnicodeError):
        raise invalid_url(f"the URL's {name} must be JSON such as {example}") from None
