"""A MySQL URL as PyMySQL's arguments."""

import ssl
from collections.abc import Mapping
from typing import Any

from nlsql.engines.url import ServerUrl, invalid_url

_FLAGS = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
_OPTIONS = ("unix_socket", "charset", "collation", "ssl_mode", "ssl_ca", "ssl_cert", "ssl_key")
# MySQL's own client writes `ssl-mode`, and its Java driver `sslMode`.
_SPELLINGS = {
    spelling: name for name in (*_OPTIONS, *_FLAGS) for spelling in (name, name.replace("_", "-"))
} | dict.fromkeys(["sslmode", "sslMode"], "ssl_mode")
_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_TRUTH = dict.fromkeys(["1", "true", "yes", "on", "required"], True)
_TRUTH |= dict.fromkeys(["0", "false", "no", "off"], False)


def arguments_of(url: ServerUrl) -> dict[str, Any]:
    url.require_known_options(_SPELLINGS, f"MySQL takes {', '.join((*_OPTIONS, *_FLAGS))}")
    if not url.database or "," in url.host + url.port:
        raise invalid_url("a MySQL URL names one host and a database")
    options = {_SPELLINGS[name]: value for name, value in url.options.items()}
    is_path = url.host.startswith("/")
    socket = options.get("unix_socket", url.host if is_path else None)
    mode = _mode(options, has_socket=bool(socket))
    return {
        "host": None if is_path else url.host,
        "port": int(url.port or 0),
        "unix_socket": socket,
        "user": url.user,
        "password": url.password.encode(),
        "database": url.database,
        "charset": "utf8mb4",  # The SQL is sent as UTF-8, whatever the URL asks for.
        "collation": options.get("collation"),
        "ssl_disabled": mode == "DISABLED",
        "ssl": None if mode in ("DISABLED", "PREFERRED") else _context(mode, options),
    }


def _mode(options: Mapping[str, str], *, has_socket: bool) -> str:
    flags = {name: _TRUTH.get(options[name].lower()) for name in _FLAGS if name in options}
    for name, value in flags.items():
        if value is None:
            raise invalid_url(f"the URL's {name} is true or false")
    mode = options.get("ssl_mode", "").upper().replace("-", "_")
    if "ssl_mode" in options and (flags or mode not in _MODES):
        modes, others = ", ".join(_MODES), ", ".join(_FLAGS)
        raise invalid_url(f"the URL's ssl-mode is one of {modes}, and stands in place of {others}")
    if mode == "DISABLED" or flags.get("ssl_disabled"):
        return "DISABLED"
    if mode == "VERIFY_IDENTITY" or flags.get("ssl_verify_identity"):
        return "VERIFY_IDENTITY"
    # Whoever names an authority means the certificate to be checked against it.
    if mode == "VERIFY_CA" or flags.get("ssl_verify_cert", "ssl_ca" in options):
        return "VERIFY_CA"
    if options.keys() & {"ssl_ca", "ssl_cert", "ssl_key"}:
        return "REQUIRED"
    # A socket needs no TLS, and setting that up takes longer than most queries.
    return mode or ("DISABLED" if has_socket and not flags else "PREFERRED")


def _context(mode: str, options: Mapping[str, str]) -> ssl.SSLContext:
    """PyMySQL's own would not check the host's name against the system's authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "VERIFY_IDENTITY"
    try:
        if mode == "REQUIRED":
            context.verify_mode = ssl.CERT_NONE
        elif "ssl_ca" in options:
            context.load_verify_locations(options["ssl_ca"])
        else:
            context.load_default_certs()
        if "ssl_cert" in options:
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"))
    except OSError as error:
        cause = f"the URL's ssl_ca, ssl_cert or ssl_key cannot be read: {error.strerror}"
        raise invalid_url(cause) from None
    return context
