"""A connection that times statements under a limit, and outlives a crash of the server."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from compare import Failure
from compare.libpq import Connection, ConnectionLost, DatabaseError, Row

QUERY_CANCELED = "57014"


class TimedOut(Failure):
    """The statement passed its limit."""


class QueryFailed(Failure):
    """The statement raised an error, or took the connection down."""

    def __init__(self, message: str, sqlstate: str = "") -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


@dataclass(frozen=True)
class Run:
    rows: list[Row]
    ms: float
    # The part of `ms` in which the backend was ready to run and had no core.
    starved_ms: float = 0.0


class Runner(Protocol):
    """One side of a comparison."""

    def run(self, sql: str, limit_ms: float = 0, fetch: bool = True) -> Run: ...


def run_timed(connection: Connection, sql: str, fetch: bool) -> Run:
    """Times what the client waits."""
    connection.notices.clear()
    try:
        rows, seconds = connection.execute_timed(sql) if fetch else ([], connection.time(sql))
    except ConnectionLost as error:
        raise QueryFailed("the connection was lost; see the server's log") from error
    except DatabaseError as error:
        if error.sqlstate == QUERY_CANCELED:
            raise TimedOut(error.message) from error
        raise QueryFailed(error.message, error.sqlstate) from error
    return Run(rows, seconds * 1000)


class Session:
    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self.connection = connect()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def _set_limit(self, limit_ms: float) -> None:
        statement = f"SET statement_timeout = {math.ceil(limit_ms)}"
        try:
            self.connection.execute(statement)
        except DatabaseError:
            # Any backend's crash ends this session too, and an error may have aborted its
            # transaction.
            self.connection.close()
            self.connection = self._connect()
            self.connection.execute(statement)

    def _starved_ms(self) -> float:
        try:
            counters = Path(f"/proc/{self.connection.backend_pid}/schedstat").read_text()
        except OSError:
            return 0.0
        return int(counters.split()[1]) / 1e6

    def run(self, sql: str, limit_ms: float = 0, fetch: bool = True) -> Run:
        """A limit of 0 is none."""
        self._set_limit(limit_ms)
        starved_before = self._starved_ms()
        run = run_timed(self.connection, sql, fetch)
        starved_ms = self._starved_ms() - starved_before
        return Run(run.rows, run.ms, starved_ms if 0 < starved_ms < run.ms else 0.0)

    def value(self, sql: str, limit_ms: float = 0) -> str:
        return str(self.run(sql, limit_ms).rows[0][0])
