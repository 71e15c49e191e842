"""TOML, with errors that name the line."""

import re
from pathlib import Path
from typing import Any

from nlsql.errors import InputError


def parse_toml(content: str, path: Path) -> dict[str, Any]:
    import tomllib  # The gate often has no file to parse, and must start quickly.

    try:
        return tomllib.loads(content)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        cause = f"not valid TOML: {error}"
        raise InputError("invalid_toml", cause, file=path, line=line and int(line[1])) from None
