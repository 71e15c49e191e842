import os
import socket

import pytest

from nlsql.pipeline.models.client import Calling, Client, Message
from nlsql.pipeline.models.model import Model

from replay import ReplayServer


@pytest.fixture(autouse=True)
def _no_provider_settings(monkeypatch):
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")) or name.startswith("LANGFUSE_"):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def ports(monkeypatch):
    """The loopback ports that a test may reach. A try at anything else is stopped, and fails it."""
    allowed, strays = set(), []
    look_up = socket.getaddrinfo

    def guarded(host, port, *rest, **options):
        if host != "127.0.0.1" or port not in allowed:
            strays.append((host, port))
            raise OSError("not a server of this test")
        return look_up(host, port, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield allowed
    assert strays == []


@pytest.fixture
def server(ports):
    with ReplayServer() as server:
        ports.add(server.port)
        yield server


@pytest.fixture
def model(server):
    return Model(id="foo", api_base=server.url)


@pytest.fixture
def ask():
    """One call by a client of its own, as in a new run."""

    def ask(model, text="How many?", *, sample=0, temperature=None, **calling):
        with Client(Calling(**{"backoff": 0} | calling)) as client:
            messages = [Message("user", text)]
            return client.complete(model, messages, sample=sample, temperature=temperature)

    return ask
