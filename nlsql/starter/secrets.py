"""The configuration is for version control, so no secret may be written into it."""

import re
from collections.abc import Iterator
from pathlib import Path

from nlsql.configuration.run import RunSettings
from nlsql.engines.registry import entry_for
from nlsql.engines.url import ServerUrl
from nlsql.errors import InputError
from nlsql.remote.credentials import Address, names_a_secret
from nlsql.systems.command import Command

_FROM_ENVIRONMENT = re.compile(r"\$\{?\w")


def refuse_secrets(settings: RunSettings) -> None:
    for flag, secret in _secrets(settings):
        if secret and not _FROM_ENVIRONMENT.search(secret):
            cause = (
                f"--{flag} seems to hold a secret, which would be saved in nlsql.toml; write "
                "${NAME} in its place, within single quotes, and it is read from the environment"
            )
            raise InputError("invalid_option", cause, option=flag)


def _secrets(settings: RunSettings) -> Iterator[tuple[str, str]]:
    if (db := settings.db) and not db.startswith("$") and entry_for(db).is_server:
        url = ServerUrl.parse(_with_a_port(db))
        yield "db", url.password
        yield from (("db", value) for name, value in url.options.items() if names_a_secret(name))
    if (address := settings.system_url) and not address.startswith("$"):
        for secret in Address.parse(_with_a_port(address), "system-url").secrets:
            yield "system-url", secret
    if line := settings.system_command:
        own = Command(line, Path(), 0).secrets
        yield from (("system-command", secret) for secret in own if secret in line)
    yield from (("header", v) for name, v in settings.headers.items() if names_a_secret(name))
