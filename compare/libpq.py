"""A small binding to libpq. Values are passed and returned as text."""

from __future__ import annotations

import ctypes
import functools
import select
import time
from collections.abc import Iterable, Mapping, Sequence
from ctypes import c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any, Optional

from compare import Failure

Row = tuple[Optional[str], ...]

_CONNECTION_OK = 0
_COPY_OUT, _COPY_IN, _FATAL_ERROR = 3, 4, 7
_SQLSTATE_FIELD, _MESSAGE_FIELD = ord("C"), ord("M")
_CANCEL_MESSAGE_BYTES = 256

_NoticeProcessor = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)
_Strings = ctypes.POINTER(c_char_p)

# The result type and the argument types of each function.
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "PQconnectdbParams": (c_void_p, [_Strings, _Strings, c_int]),
    "PQfinish": (None, [c_void_p]),
    "PQstatus": (c_int, [c_void_p]),
    "PQerrorMessage": (c_char_p, [c_void_p]),
    "PQsocket": (c_int, [c_void_p]),
    "PQbackendPID": (c_int, [c_void_p]),
    "PQsetNoticeProcessor": (c_void_p, [c_void_p, _NoticeProcessor, c_void_p]),
    "PQsendQuery": (c_int, [c_void_p, c_char_p]),
    "PQsendQueryParams": (
        c_int,
        [c_void_p, c_char_p, c_int, c_void_p, _Strings, c_void_p, c_void_p, c_int],
    ),
    "PQisBusy": (c_int, [c_void_p]),
    "PQconsumeInput": (c_int, [c_void_p]),
    "PQgetResult": (c_void_p, [c_void_p]),
    "PQresultStatus": (c_int, [c_void_p]),
    "PQresultErrorMessage": (c_char_p, [c_void_p]),
    "PQresultErrorField": (c_char_p, [c_void_p, c_int]),
    "PQntuples": (c_int, [c_void_p]),
    "PQnfields": (c_int, [c_void_p]),
    "PQgetvalue": (c_char_p, [c_void_p, c_int, c_int]),
    "PQgetisnull": (c_int, [c_void_p, c_int, c_int]),
    "PQclear": (None, [c_void_p]),
    "PQputCopyData": (c_int, [c_void_p, c_char_p, c_int]),
    "PQputCopyEnd": (c_int, [c_void_p, c_char_p]),
    "PQgetCancel": (c_void_p, [c_void_p]),
    "PQcancel": (c_int, [c_void_p, c_char_p, c_int]),
    "PQfreeCancel": (None, [c_void_p]),
}


class DatabaseError(Failure):
    """An error that the server reported."""

    def __init__(self, text: str, sqlstate: str = "", message: str = "") -> None:
        super().__init__(text.strip())
        self.sqlstate = sqlstate
        self.message = message or text.strip()


class ConnectionLost(DatabaseError):
    """The server could not be reached, or went away."""


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@functools.cache
def _load(libdir: Path | None) -> ctypes.CDLL:
    names = ["libpq.so.5", "libpq.5.dylib"]
    for candidate in [*(libdir / name for name in names if libdir), *names]:
        try:
            library = ctypes.CDLL(str(candidate))
        except OSError:
            continue
        for name, (result_type, argument_types) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result_type, argument_types
        return library
    raise Failure(f"cannot load libpq, PostgreSQL's client library, from {libdir or 'the system'}")


def _strings(values: Iterable[str | None]) -> ctypes.Array[c_char_p]:
    encoded = [None if value is None else value.encode() for value in values]
    return (c_char_p * (len(encoded) + 1))(*encoded)


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


class Connection:
    """One session. Notices and warnings gather in `notices`.

    The parameter `dbname` may be a connection string or a URI, which later parameters override.
    """

    def __init__(self, libdir: Path | None, parameters: Mapping[str, str]) -> None:
        self._pq = _load(libdir)
        self.notices: list[str] = []
        # Has the server refuse a text of several statements.
        self.single_statements = False
        self._handle = self._pq.PQconnectdbParams(
            _strings(parameters), _strings(parameters.values()), 1
        )
        if self._pq.PQstatus(self._handle) != _CONNECTION_OK:
            error = self._connection_error()
            self.close()
            raise error
        self._on_notice = _NoticeProcessor(lambda _, text: self.notices.append(_text(text).strip()))
        self._pq.PQsetNoticeProcessor(self._handle, self._on_notice, None)

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pq.PQfinish(self._handle)
        self._handle = None

    @property
    def is_open(self) -> bool:
        return bool(self._pq.PQstatus(self._handle) == _CONNECTION_OK)

    @property
    def backend_pid(self) -> int:
        return int(self._pq.PQbackendPID(self._handle))

    def execute(self, sql: str, parameters: Sequence[str | None] = ()) -> list[Row]:
        """Runs one statement with $n parameters, or several without; returns the last's rows."""
        self.send(sql, parameters)
        return self.receive()

    def value(self, sql: str, parameters: Sequence[str | None] = ()) -> str:
        """The first column of the first row, which must exist and not be null."""
        rows = self.execute(sql, parameters)
        if not rows or rows[0][0] is None:
            raise Failure(f"no value was returned by: {sql}")
        return rows[0][0]

    def time(self, sql: str) -> float:
        """The seconds until all rows have arrived. They are not converted."""
        started = time.perf_counter()
        self.send(sql)
        result = self._last_result()
        seconds = time.perf_counter() - started
        self._pq.PQclear(result)
        return seconds

    def execute_timed(self, sql: str) -> tuple[list[Row], float]:
        """The rows, and the seconds until they had arrived."""
        started = time.perf_counter()
        self.send(sql)
        result = self._last_result()
        seconds = time.perf_counter() - started
        return self._take_rows(result), seconds

    def copy_from(self, sql: str, chunks: Iterable[bytes]) -> None:
        """Feeds a COPY ... FROM STDIN statement."""
        self.send(sql)
        self._pq.PQclear(self._last_result())
        failure: bytes | None = b"the client could not read its input"
        try:
            for chunk in chunks:
                if self._pq.PQputCopyData(self._handle, chunk, len(chunk)) != 1:
                    break
            failure = None
        finally:
            self._pq.PQputCopyEnd(self._handle, failure)
            self.receive()

    def send(self, sql: str, parameters: Sequence[str | None] = ()) -> None:
        """Starts a statement without waiting for it. `receive` must follow."""
        if parameters or self.single_statements:
            values = _strings(parameters)
            sent = self._pq.PQsendQueryParams(
                self._handle, sql.encode(), len(parameters), None, values, None, None, 0
            )
        else:
            sent = self._pq.PQsendQuery(self._handle, sql.encode())
        if not sent:
            raise self._connection_error()

    def receive(self) -> list[Row]:
        return self._take_rows(self._last_result())

    def cancel(self) -> None:
        """Asks the server to abandon the statement that it is running."""
        request = self._pq.PQgetCancel(self._handle)
        message = ctypes.create_string_buffer(_CANCEL_MESSAGE_BYTES)
        self._pq.PQcancel(request, message, _CANCEL_MESSAGE_BYTES)
        self._pq.PQfreeCancel(request)

    def _next_result(self) -> int | None:
        # Waiting here rather than inside libpq lets Ctrl-C through.
        while self._pq.PQisBusy(self._handle) and self._pq.PQsocket(self._handle) >= 0:
            select.select([self._pq.PQsocket(self._handle)], [], [])
            if not self._pq.PQconsumeInput(self._handle):
                break
        result: int | None = self._pq.PQgetResult(self._handle)
        return result

    def _last_result(self) -> int | None:
        last, error = None, None
        while result := self._next_result():
            self._pq.PQclear(last)
            last = result
            status = self._pq.PQresultStatus(result)
            if status == _COPY_IN:
                break
            if status == _COPY_OUT:
                self.close()
                error = DatabaseError("COPY TO STDOUT is not supported; use psql")
                break
            if status == _FATAL_ERROR and error is None:
                error = self._result_error(result)
        if self._handle and self._pq.PQstatus(self._handle) != _CONNECTION_OK:
            error = self._connection_error()
        if error is not None:
            self._pq.PQclear(last)
            raise error
        return last

    def _take_rows(self, result: int | None) -> list[Row]:
        get_value, is_null = self._pq.PQgetvalue, self._pq.PQgetisnull

        def cell(row: int, column: int) -> str | None:
            value = get_value(result, row, column)
            return None if not value and is_null(result, row, column) else _text(value)

        try:
            columns = range(self._pq.PQnfields(result))
            rows = range(self._pq.PQntuples(result))
            return [tuple([cell(row, column) for column in columns]) for row in rows]
        finally:
            self._pq.PQclear(result)

    def _result_error(self, result: int) -> DatabaseError:
        return DatabaseError(
            _text(self._pq.PQresultErrorMessage(result)),
            _text(self._pq.PQresultErrorField(result, _SQLSTATE_FIELD)),
            _text(self._pq.PQresultErrorField(result, _MESSAGE_FIELD)),
        )

    def _connection_error(self) -> ConnectionLost:
        return ConnectionLost(_text(self._pq.PQerrorMessage(self._handle)))
