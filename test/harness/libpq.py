"""libpq for tests, whose sessions must not be redirected by the developer's environment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from compare.libpq import Connection, ConnectionLost, DatabaseError, Row, quote_literal

__all__ = ["Connection", "ConnectionLost", "DatabaseError", "Row", "connect", "quote_literal"]


def connect(libdir: Path, parameters: Mapping[str, str]) -> Connection:
    # libpq would take defaults for the host, the service and settings from these.
    for name in [name for name in os.environ if name.startswith("PG") and name != "PG_CONFIG"]:
        del os.environ[name]
    return Connection(libdir, parameters)
