"""Runs bqemulator on loopback, and prints its URL. Its own Python runs this, in build/bqemulator.

The emulator would download DuckDB's extensions. So it is given the one that it needs, and DuckDB is
told to fetch no other.
"""

import asyncio
from functools import partial
from importlib.resources import files

import duckdb
from bqemulator.config import Settings
from bqemulator.server import EmulatorServer

OFFLINE = {
    "autoinstall_known_extensions": False,
    "extension_directory": "extensions",
    "custom_extension_repository": "extensions",
    "threads": 1,
}


async def serve():
    duckdb.connect = partial(duckdb.connect, config=OFFLINE)
    (spatial,) = (files("duckdb_extension_spatial") / "extensions").glob("*/*.duckdb_extension")
    duckdb.connect().install_extension(str(spatial))
    loopback = {"rest_host": "127.0.0.1", "rest_port": 0, "grpc_host": "127.0.0.1", "grpc_port": 0}
    server = EmulatorServer(
        Settings(**loopback, enable_format_extensions=False, log_level="critical")
    )
    await server.start()
    print(server.rest_url, flush=True)
    await asyncio.Event().wait()


asyncio.run(serve())
