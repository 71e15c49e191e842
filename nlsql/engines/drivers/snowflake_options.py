"""The connector's arguments, from the URL, then `connections.toml`, then the environment."""

import os
import re
from dataclasses import replace
from typing import Any

from snowflake.connector import Error
from snowflake.connector.config_manager import CONFIG_MANAGER

from nlsql.engines.url import ServerUrl, invalid_url
from nlsql.errors import InputError, StrPath
from nlsql.remote.credentials import names_a_secret

# Each is also a variable, as in `SNOWFLAKE_PRIVATE_KEY_FILE`.
_SETTINGS = """
    account user password database schema warehouse role authenticator token token_file_path
    private_key_file private_key_file_pwd workload_identity_provider
""".split()  # noqa: SIM905
_OPTIONS = [*_SETTINGS, "connection_name", "protocol"]
_NOT_SECRET = ("_file", "_path", "authenticator")
_HOST = re.compile(r"localhost|[\d.]+|.*:.*|.*\.snowflakecomputing\.(com|cn)", re.IGNORECASE)


def parse_url(db: StrPath) -> ServerUrl:
    """What follows the login is an account, unless it is plainly a host."""
    url, bare = ServerUrl.parse(db), ServerUrl.parse(os.fspath(db).partition("?")[0])
    url.require_known_options(_OPTIONS, "put other settings in connections.toml")
    if url.database.count("/") > 1:
        raise invalid_url("write the URL as snowflake://USER@ACCOUNT/DATABASE/SCHEMA")
    if url.host == bare.host and not (url.port or _HOST.fullmatch(url.host)):
        return url
    # As in `snowflake://ACCOUNT/DATABASE?host=…`.
    account = bare.host if bare.host and bare.host != url.host else url.host.partition(".")[0]
    return replace(url, options={"account": account, **url.options})


def arguments_of(url: ServerUrl) -> dict[str, Any]:
    database, _, schema = url.database.partition("/")
    own = {"user": url.user, "password": url.password, "database": database, "schema": schema}
    own |= {"host" if "account" in url.options else "account": url.host, "port": url.port}
    given = _filled(own) | _filled(dict(url.options))
    variables = _filled({name: os.getenv(f"SNOWFLAKE_{name.upper()}", "") for name in _SETTINGS})
    name = given.pop("connection_name", None)
    is_saved = name is not None or "account" not in variables | given
    arguments: dict[str, Any] = variables | (_saved(name) if is_saved else {}) | given
    if not arguments.get("database"):
        raise invalid_url("name a database, as in snowflake://USER@ACCOUNT/DATABASE/SCHEMA")
    return arguments


def secrets_in(arguments: dict[str, Any]) -> list[str]:
    names = (name for name in arguments if names_a_secret(name) or name.endswith("_pwd"))
    return [str(arguments[name]) for name in names if not name.endswith(_NOT_SECRET)]


def _filled(settings: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in settings.items() if value}


def _saved(name: str | None) -> dict[str, Any]:
    try:
        name = name or str(CONFIG_MANAGER["default_connection_name"])
        connections: Any = CONFIG_MANAGER["connections"]
    except Error as error:
        raise InputError("invalid_option", str(error), option="db") from None
    if name not in connections:
        cause = f"connections.toml has no connection named {name}; add it, or name an account"
        raise invalid_url(cause)
    saved: dict[str, Any] = connections[name].unwrap()
    return saved
