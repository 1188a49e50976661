"""Waits for what another session or process does."""

from __future__ import annotations

import time
from collections.abc import Callable

from test.harness.libpq import Connection

# Only a hang takes this long.
PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.02


def wait_for(observe: Callable[[], object], expected: object, subject: str = "it") -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (seen := observe()) != expected:
        if time.monotonic() > deadline:
            raise AssertionError(f"{subject} is still {seen!r}, not {expected!r}")
        time.sleep(_POLL_SECONDS)


def wait_for_value(session: Connection, query: str, expected: str | None) -> None:
    """A query without rows has the value None."""
    wait_for(lambda: next((row[0] for row in session.execute(query)), None), expected, query)


def wait_until(session: Connection, condition: str) -> None:
    wait_for_value(session, f"SELECT {condition}", "t")


def wait_until_blocked(observer: Connection, pid: int) -> None:
    wait_until(observer, f"pg_blocking_pids({pid}) <> '{{}}'")
