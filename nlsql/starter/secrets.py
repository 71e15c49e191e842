"""The configuration is for version control, so no secret may be written into it."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, unquote_plus

from nlsql.configuration.run import RunSettings
from nlsql.engines.registry import entry_for
from nlsql.engines.url import ServerUrl
from nlsql.errors import InputError
from nlsql.remote.credentials import Address, names_a_secret
from nlsql.systems.command import Command

_VARIABLE = re.compile(r"\$\{\w+\}|\$[A-Z_][A-Z_\d]*$")
# It can stand for any part of a URL, even the port.
_STAND_IN = "65099"


def refuse_secrets(settings: RunSettings) -> None:
    if flag := next(_flags_with_secrets(settings), None):
        cause = (
            f"--{flag} seems to hold a secret, which would be saved in nlsql.toml; write "
            "${NAME} in its place, within single quotes, and it is read from the environment"
        )
        raise InputError("invalid_option", cause, option=flag)


def _flags_with_secrets(settings: RunSettings) -> Iterator[str]:
    for db in settings.dbs if settings.db else ():
        if db.startswith("$") or not entry_for(db).is_server:
            continue
        url = ServerUrl.parse(_VARIABLE.sub(_STAND_IN, db))
        others = [value for name, value in url.options.items() if "password" in name]
        if _is_spelled_out([url.password, *others], db):
            yield "db"
    if (address := settings.system_url) and not address.startswith("$"):
        secrets = Address.parse(_VARIABLE.sub(_STAND_IN, address), "system-url").secrets
        if _is_spelled_out(secrets, address):
            yield "system-url"
    if line := settings.system_command:
        secrets = [own for own in Command(line, Path(), 0).secrets if not _VARIABLE.search(own)]
        if _is_spelled_out(secrets, line):
            yield "system-command"
    for name, value in settings.headers.items():
        if names_a_secret(name) and not _VARIABLE.search(value):
            yield "header"


def _is_spelled_out(secrets: list[str], text: str) -> bool:
    forms = (text, unquote(text), unquote_plus(text))
    return any(secret in form for secret in filter(None, secrets) for form in forms)
