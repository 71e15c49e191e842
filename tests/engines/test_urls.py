"""The forms of a server's URL, and what its TLS options check."""

import ssl

import pytest

import nlsql
from nlsql.engines.url import ServerUrl

COUNT = "SELECT count(*) FROM item"


@pytest.mark.parametrize(
    ("address", "host", "port"),
    [
        ("a:1,b:2/d", "a,b", "1,2"),
        ("a,b/d", "a,b", ""),
        ("a,[::1]:2/d", "a,::1", ",2"),
        ("[::1]/d", "::1", ""),
        ("%2Frun%2FPg:1/d", "/run/Pg", "1"),
        ("/d?host=a,b&port=1,2", "a,b", "1,2"),
    ],
)
def test_hosts_and_ports_are_read_as_libpq_reads_them(address, host, port):
    url = ServerUrl.parse(f"postgresql://u:p@ss:w@{address}")
    assert (url.user, url.password, url.host, url.port) == ("u", "p@ss:w", host, port)


@pytest.mark.parametrize("rest", ["u:secret/d", "a:99999/d", "u:se/cret@a", "u:se?cret@a", "[a/d"])
def test_a_malformed_url_is_refused_unquoted(rest):
    with pytest.raises(nlsql.InputError, match="cannot be read") as raised:
        ServerUrl.parse(f"postgresql://{rest}")
    assert "cret" not in str(raised.value)


def test_the_first_host_that_answers_is_used(postgresql, execute):
    folder = str(postgresql.folder).replace("/", "%2F")
    hosts = f"@{folder}%2Fabsent:5433,{folder}:5432/shop"
    assert execute(COUNT, db=postgresql.url("shop").split("@")[0] + hosts)[0]["rows"] == [[4]]


def test_mariadb_has_a_scheme(mariadb, execute):
    assert execute(COUNT, db=mariadb.url("shop").replace("mysql:", "mariadb:"))[0]["rows"] == [[4]]


def test_an_unknown_option_is_named_unless_it_may_be_part_of_a_password(server, execute):
    with pytest.raises(nlsql.InputError, match="unknown option pool_size;"):
        execute(COUNT, db=server.url("shop") + "&pool_size=5")
    with pytest.raises(nlsql.InputError, match="unknown option") as raised:
        execute(COUNT, db=server.url("shop") + "&password=top&secret")
    assert "secret" not in str(raised.value)


@pytest.fixture
def with_tls(mysql):
    """MySQL makes its own authority, and a certificate that names no host."""
    data = mysql.folder / "data"
    files = {"own": data / "ca.pem", "other": data / "client-cert.pem"}
    return lambda options: f"{mysql.url('shop')}&{options.format(**files)}"


@pytest.mark.parametrize(
    ("options", "is_encrypted"),
    [
        ("ssl_ca={own}", True),
        ("ssl-mode=VERIFY_CA&ssl-ca={own}", True),
        ("ssl_ca={other}&ssl_verify_cert=false", True),
        ("ssl-mode=REQUIRED", True),
        ("sslMode=preferred", True),
        ("ssl-mode=DISABLED", False),
    ],
)
def test_tls_is_used_as_asked(with_tls, execute, monkeypatch, options, is_encrypted):
    wrapped, wrap = [], ssl.SSLContext.wrap_socket
    monkeypatch.setattr(
        ssl.SSLContext, "wrap_socket", lambda *a, **k: wrapped.append(1) or wrap(*a, **k)
    )
    assert execute(COUNT, db=with_tls(options))[0]["rows"] == [[4]]
    assert bool(wrapped) == is_encrypted


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("ssl_ca={other}", "certificate verify failed"),
        ("ssl-mode=REQUIRED&ssl_ca={other}", "certificate verify failed"),
        ("ssl-mode=VERIFY_CA", "certificate verify failed"),
        ("ssl-mode=VERIFY_IDENTITY&ssl_ca={own}", "mismatch"),
        ("ssl_ca=absent.pem", "ssl_ca, ssl_cert or ssl_key cannot be read"),
        ("ssl-mode=VERIFY", "ssl-mode is one of"),
        ("ssl_disabled=never", "true or false"),
    ],
)
def test_a_server_that_is_not_the_one_asked_for_is_refused(with_tls, execute, options, cause):
    with pytest.raises(nlsql.InputError, match=cause):
        execute(COUNT, db=with_tls(options))


def test_a_server_without_tls_is_refused_where_it_is_required(mariadb, execute):
    with pytest.raises(nlsql.InputError, match="SSL is required"):
        execute(COUNT, db=mariadb.url("shop") + "&ssl-mode=REQUIRED")
