"""A real Trino server on loopback, and a relay before it that can fail."""

import hashlib
import hmac
import json
import os
import socket
import subprocess
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from servers import PASSWORD
from support import ROOT, require

_PREFIX = ROOT / "build/trino"
_HOME = _PREFIX / "opt/trino-server"
_PATIENCE_SECONDS = 300
_PLUGINS = ("blackhole", "memory", "password-authenticators", "resource-group-managers")
_QUICK_START = ["-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmn256m"]
_TOKEN_KEY = b"the key that signs these tests' tokens"
_CONFIG = """
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port={port}
http-server.https.enabled=true
http-server.https.port={tls_port}
http-server.https.keystore.path=server.pem
http-server.https.truststore.path=reader.crt
http-server.log.enabled=false
http-server.authentication.type=CERTIFICATE,PASSWORD,JWT
http-server.authentication.allow-insecure-over-http=true
http-server.authentication.certificate.user-mapping.pattern=CN=(.*)
http-server.authentication.jwt.key-file=token.key
internal-communication.shared-secret=test
discovery.uri=http://127.0.0.1:{port}
web-ui.enabled=false
task.concurrency=1
query.max-memory-per-node=64MB
"""
# `reader` can read all but one table. `waiter` can run one query at a time.
_RIGHTS = {
    "catalogs": [{"user": "admin", "allow": "all"}, {"allow": "read-only"}],
    "tables": [
        {
            "user": "admin",
            "privileges": ["SELECT", "INSERT", "DELETE", "OWNERSHIP", "GRANT_SELECT"],
        },
        {"table": "closed", "privileges": []},
        {"privileges": ["SELECT"]},
    ],
}
_GROUPS = {
    "rootGroups": [
        {"name": name, "softMemoryLimit": "100%", "hardConcurrencyLimit": width, "maxQueued": 9}
        for name, width in [("narrow", 1), ("wide", 99)]
    ],
    "selectors": [{"user": "waiter", "group": "narrow"}, {"group": "wide"}],
}


class Trino:
    """Over HTTP it takes anyone's word for their name. Over HTTPS it knows only `reader`."""

    def __init__(self, folder):
        self.folder = folder
        self.port, self.tls_port = _free_ports()

    @contextmanager
    def running(self):
        require(_HOME.is_dir(), "Trino")
        self._configure()
        command = [_PREFIX / "bin/java", *_QUICK_START, "-Dconfig=etc/config.properties"]
        command += ["-cp", _HOME / "lib/*", "io.trino.server.TrinoServer"]
        with (self.folder / "log").open("wb") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while "SERVER STARTED" not in (said := (self.folder / "log").read_text()):
                assert process.poll() is None, said
                assert time.monotonic() < deadline, said
                time.sleep(0.1)
            yield self
        finally:
            process.kill()
            process.wait()

    def url(self, path="memory/shop", user="reader"):
        return f"trino://{user}@127.0.0.1:{self.port}/{path}"

    def connect(self, user="admin"):
        from trino.dbapi import connect

        return connect("127.0.0.1", self.port, user, catalog="memory", schema="shop")

    def run(self, *statements):
        """Runs statements as the administrator, and returns the last one's rows."""
        with closing(self.connect()) as connection:
            return [connection.cursor().execute(sql).fetchall() for sql in statements][-1]

    def queries(self, text, *states):
        """What the server remembers of those that hold this text, and are in one of the states."""
        each = json.loads(self._call("GET", "/v1/query"))
        return [q for q in each if text in q["query"] and q["state"] in (states or [q["state"]])]

    def kill(self, text):
        for query in self.queries(text, "RUNNING"):
            self._call("PUT", f"/v1/query/{query['queryId']}/killed", "by the test")

    def _call(self, method, path, body=None):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {"X-Trino-User": "admin"})
            return connection.getresponse().read()

    def _configure(self):
        salt = os.urandom(8)
        digest = hashlib.pbkdf2_hmac("sha1", PASSWORD.encode(), salt, 1000)
        files = {
            "etc/config.properties": _CONFIG.format(port=self.port, tls_port=self.tls_port),
            "etc/password-authenticator.properties": (
                "password-authenticator.name=file\nfile.password-file=passwords"
            ),
            "etc/access-control.properties": (
                "access-control.name=file\nsecurity.config-file=rights.json"
            ),
            "etc/resource-groups.properties": (
                "resource-groups.configuration-manager=file\nresource-groups.config-file=groups.json"
            ),
            **{f"etc/catalog/{name}.properties": f"connector.name={name}" for name in _PLUGINS[:2]},
            "passwords": f"reader:1000:{salt.hex()}:{digest.hex()}",
            "token.key": b64encode(_TOKEN_KEY).decode(),
            "rights.json": json.dumps(_RIGHTS),
            "groups.json": json.dumps(_GROUPS),
        }
        for name in ("etc/catalog", "plugin"):
            (self.folder / name).mkdir(parents=True)
        for name, text in files.items():
            (self.folder / name).write_text(text)
        for name in _PLUGINS:
            (self.folder / "plugin" / name).symlink_to(_HOME / "plugin" / name)
        for name in ("server", "reader"):
            self._certify(name)

    def _certify(self, name):
        key, certificate = self.folder / f"{name}.key", self.folder / f"{name}.crt"
        command = [_PREFIX / "bin/openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc"]
        command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(
            [*command, "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        (self.folder / f"{name}.pem").write_text(key.read_text() + certificate.read_text())


def token(seconds):
    """A JWT for `reader`, which expires after this long."""

    def encoded(data):
        return urlsafe_b64encode(data).rstrip(b"=")

    parts = [{"alg": "HS256"}, {"sub": "reader", "exp": int(time.time()) + seconds}]
    signed = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encoded(hmac.digest(_TOKEN_KEY, signed, "sha256"))).decode()


def _free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


class Relay(ThreadingHTTPServer):
    """Passes requests on to Trino, which takes too long to start for a test to stop it.

    A query that says `relayed` waits for `before_relaying`, and then gets the next of `replies`
    in place of Trino's, while there is one.
    """

    def __init__(self, trino):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.trino, self.replies, self.is_cut = trino, [], False
        self.before_relaying = lambda: None

    @contextmanager
    def running(self):
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.shutdown()

    @contextmanager
    def cut(self):
        self.is_cut = True
        try:
            yield
        finally:
            self.is_cut = False

    def url(self, user="reader"):
        return f"trino://{user}@127.0.0.1:{self.server_port}/memory/shop"


class _Relayed(BaseHTTPRequestHandler):
    def relay(self):
        relay = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if relay.is_cut:
            return
        if b"relayed" in body:
            relay.before_relaying()
        if b"relayed" in body and relay.replies:
            status, reply = relay.replies.pop(0)
        else:
            with closing(HTTPConnection("127.0.0.1", relay.trino.port)) as connection:
                headers = {**self.headers, "Accept-Encoding": "identity"}
                connection.request(self.command, self.path, body, headers)
                response = connection.getresponse()
                status, reply = response.status, response.read()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    do_GET = do_POST = do_DELETE = relay  # noqa: N815

    def log_message(self, *_):
        pass
