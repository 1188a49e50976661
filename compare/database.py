"""A user's database, which the comparison must leave as it found it.

Both sides of a query run in one read-only transaction of one session, so that they see the same
snapshot and the same now(). A query cannot end that transaction, because the server takes one
statement at a time and only queries and settings are sent. Each run is rolled back to a savepoint,
which also undoes the settings that it changed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from compare import Failure
from compare.libpq import Connection, ConnectionLost, DatabaseError
from compare.session import QueryFailed, Run, run_timed

SESSION_GONE = "08003"  # The other side lost the connection.
_SET_LOCALLY = "SELECT pg_catalog.set_config($1, $2, true)"
_EQUALS = "OPERATOR(pg_catalog.=)"  # The database's owner chooses the search_path.


class Side:
    """Runs statements under one side's settings."""

    def __init__(self, connection: Connection, settings: Mapping[str, str]) -> None:
        self._connection = connection
        self._settings = settings

    def run(self, sql: str, limit_ms: float = 0, fetch: bool = True) -> Run:
        if not self._connection.is_open:
            raise QueryFailed("the connection was lost", SESSION_GONE)
        settings = {**self._settings, "statement_timeout": str(math.ceil(limit_ms))}
        try:
            for setting in settings.items():
                self._connection.execute(_SET_LOCALLY, setting)
            try:
                run = run_timed(self._connection, sql, fetch)
            except Failure:
                self._roll_back()
                raise
            self._roll_back()
        except DatabaseError as error:
            self._connection.close()
            raise QueryFailed(error.message) from error
        return run

    def _roll_back(self) -> None:
        if self._connection.is_open:
            self._connection.execute("ROLLBACK TO SAVEPOINT unchanged")


class Database:
    def __init__(self, connect: Callable[[], Connection], cbo_settings: Mapping[str, str]) -> None:
        self._connect = connect
        self._cbo_settings = {"cbo.enable": "on", **cbo_settings}
        self._open()

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *_: object) -> None:
        # The server would go on with an interrupted query until it had rows to send.
        self._connection.cancel()
        self._connection.close()

    def _open(self) -> None:
        self._connection = self._connect()
        self._connection.single_statements = True
        self.description, self.notes = _inspect(self._connection)
        with self.sides(()):
            for name, value in self._cbo_settings.items():
                try:
                    self._connection.execute(_SET_LOCALLY, (name, value))
                except DatabaseError as error:
                    raise Failure(f"--set {name}={value}: {error.message}") from error

    @contextmanager
    def sides(self, settings: Sequence[str]) -> Iterator[tuple[Side, Side]]:
        """Stock's and pg_cbo's, after the SET statements of the query's file."""
        if not self._connection.is_open:
            self._connection.close()
            self._open()
        connection = self._connection
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        # Once it has a snapshot, a transaction cannot be made writable. Timing may leave it idle.
        connection.execute(_SET_LOCALLY, ("idle_in_transaction_session_timeout", "0"))
        for statement in settings:
            try:
                connection.execute(statement)
            except ConnectionLost:
                raise
            except DatabaseError as error:
                connection.execute("ROLLBACK")
                raise QueryFailed(f"a setting before it failed: {error.message}") from error
        connection.execute("SAVEPOINT unchanged")
        yield Side(connection, {"cbo.enable": "off"}), Side(connection, self._cbo_settings)
        if connection.is_open:
            connection.execute("ROLLBACK")


def _require_extension(connection: Connection, database: str) -> str:
    """Returns its version."""
    versions = connection.execute(
        "SELECT installed_version FROM pg_catalog.pg_available_extensions "
        f"WHERE name {_EQUALS} 'pg_cbo'"
    )
    if not versions:
        raise Failure("pg_cbo is not installed on this server: run make install there")
    if versions[0][0] is None:
        raise Failure(
            f'pg_cbo is not created in the database "{database}": '
            "run CREATE EXTENSION pg_cbo; SELECT cbo.analyze();"
        )
    return versions[0][0]


def _inspect(connection: Connection) -> tuple[str, list[str]]:
    """Describes the database, and what the reader of the results should know about it."""
    database = connection.value("SELECT pg_catalog.current_database()")
    version = _require_extension(connection, database)
    server = connection.value("SHOW server_version").split()[0]
    notes = []
    # The call loads the library.
    for detail, remedy in connection.execute(
        "SELECT detail, remedy FROM cbo.status() "
        f"WHERE scope {_EQUALS} 'new sessions' AND NOT active"
    ):
        notes.append(
            f"{detail}, so your application does not use it. This run does."
            + (f" To adopt it: {remedy}" if remedy else "")
        )
    gathered = f"SELECT 1 FROM cbo.table_stats WHERE NOT state {_EQUALS} 'missing' LIMIT 1"
    if not connection.execute(gathered):
        notes.append("no table has pg_cbo's statistics; for its best plans: SELECT cbo.analyze();")
    return f'Database "{database}", PostgreSQL {server}, pg_cbo {version}', notes
