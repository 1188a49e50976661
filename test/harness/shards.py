"""Servers behind postgres_fdw, and a count of the bytes that pass to and from them."""

from __future__ import annotations

import contextlib
import select
import socket
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from . import system
from .cluster import PORT, SUPERUSER, Cluster
from .libpq import Connection, quote_literal

_SOCKET_NAME = f".s.PGSQL.{PORT}"
_CHUNK_BYTES = 1 << 16


class Link:
    """A socket in a private directory that leads to a cluster, even after that restarts."""

    def __init__(self, cluster: Cluster, directory: Path) -> None:
        self.cluster = cluster
        self.directory = directory
        self.bytes_moved = 0  # in both directions
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(directory / _SOCKET_NAME))
        self.listener.listen()
        system.give_to_server_user(directory)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        stopped = contextlib.suppress(OSError, system.HarnessError)
        with stopped, client, socket.socket(socket.AF_UNIX) as server:
            server.connect(str(self.cluster.socket_dir / _SOCKET_NAME))
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(_CHUNK_BYTES)
                if not data:
                    return
                self.bytes_moved += len(data)
                (server if source is client else client).sendall(data)

    def create_server(self, session: Connection, name: str, dbname: str = "postgres") -> None:
        """Makes it a foreign server of the session's database, with a mapping for the superuser."""
        session.execute(
            f"CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS ("
            f"host {quote_literal(str(self.directory))}, port '{PORT}', dbname '{dbname}', "
            "async_capable 'true', fetch_size '1000');"
            f"CREATE USER MAPPING FOR {SUPERUSER} SERVER {name} OPTIONS (user '{SUPERUSER}')"
        )


@contextlib.contextmanager
def link_to(cluster: Cluster) -> Iterator[Link]:
    with tempfile.TemporaryDirectory(prefix="pg_cbo-link-") as directory:
        link = Link(cluster, Path(directory))
        with link.listener:
            yield link
