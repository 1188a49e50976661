"""Answers from statistics, against PostgreSQL's parallel scan and its indexes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench import BenchError
from bench.targets import Figure, cbo_session, stock_session, target_cluster
from test.harness.installation import Installation
from test.harness.libpq import Connection

ROUNDS = 5
SHORT_ROUNDS = 300
MOST_SLOWDOWN = 1.1
SETTINGS = {"max_parallel_workers_per_gather": "2"}


@dataclass(frozen=True)
class Sessions:
    stock: Connection
    cbo: Connection

    def times(
        self, query: str, before: Callable[[], object] = lambda: None, rounds: int = ROUNDS
    ) -> tuple[float, float]:
        """The best milliseconds of each, with pg_cbo running once after each call of `before`."""
        stock = cbo = math.inf
        for _ in range(rounds):
            before()
            self.stock.execute(query)  # The first reader sets the hint bits.
            expected, seconds = self.stock.execute_timed(query)
            stock = min(stock, seconds * 1000)
            rows, seconds = self.cbo.execute_timed(query)
            cbo = min(cbo, seconds * 1000)
            if rows != expected:
                raise BenchError(f"{query} returned {rows}, not {expected}")
        return stock, cbo

    def load(self, table: str, columns: str, rows: int) -> None:
        self.stock.execute(
            f"CREATE TABLE {table} AS SELECT {columns} FROM generate_series(1, {rows}) i"
        )
        self.stock.execute(f"VACUUM ANALYZE {table}")
        self.cbo.execute(f"SELECT cbo.analyze('{table}')")


def _detail(stock: float, cbo: float) -> str:
    return f"stock {stock:.3f} ms, pg_cbo {cbo:.3f} ms"


def _speed_up(name: str, times: tuple[float, float], target: float = -math.inf) -> Figure:
    return Figure(name, times[0] / times[1], at_least=target, detail=_detail(*times))


def _slowdown(name: str, times: tuple[float, float]) -> Figure:
    return Figure(name, times[1] / times[0], at_most=MOST_SLOWDOWN, detail=_detail(*times))


def _large_table(sessions: Sessions) -> Iterator[Figure]:
    count = "SELECT count(*) FROM large"
    sessions.load("large", "i, i % 1000 AS k", 10_000_000)
    yield _speed_up("count(*) of 10 million quiet rows", sessions.times(count), 200)
    yield _speed_up(
        "count, min and max of them", sessions.times("SELECT count(k), min(k), max(i) FROM large")
    )

    def insert_into_quiet_table() -> None:
        sessions.stock.execute("VACUUM large")
        sessions.cbo.execute(count)
        for i in range(100):
            sessions.stock.execute(f"INSERT INTO large VALUES ({i}, 0)")

    yield _speed_up(
        "the first count(*) after 100 inserts", sessions.times(count, insert_into_quiet_table), 10
    )


def _churning_table(sessions: Sessions, table: str, columns: str, rows: int) -> Iterator[Figure]:
    sessions.load(table, columns, rows)

    def write_to_every_zone() -> None:
        sessions.stock.execute(
            f"DELETE FROM {table} WHERE ctid = ANY (ARRAY("
            "SELECT format('(%s,%s)', block, (random() * 4)::int + 1)::tid "
            f"FROM generate_series(0, pg_relation_size('{table}') / 8192, 3) block))"
        )

    for workers in (0, 2):
        for session in (sessions.stock, sessions.cbo):
            session.execute(f"SET max_parallel_workers_per_gather = {workers}")
        for aggregates in ("count(*)", "min(i), max(word)"):
            times = sessions.times(f"SELECT {aggregates} FROM {table}", write_to_every_zone, 3)
            yield _slowdown(f"{aggregates} of churning {table} rows, {workers} workers", times)


def _other_tables(sessions: Sessions) -> Iterator[Figure]:
    sessions.load("rewritten", "i", 2_000_000)
    times = sessions.times(
        "SELECT count(*) FROM rewritten", lambda: sessions.stock.execute("VACUUM FULL rewritten"), 3
    )
    yield _slowdown("count(*) of a table that was never certified", times)
    sessions.load("indexed", "i", 100_000)
    sessions.stock.execute("CREATE INDEX ON indexed (i)")
    times = sessions.times("SELECT min(i), max(i) FROM indexed", rounds=SHORT_ROUNDS)
    yield _slowdown("min and max from an index", times)
    for rows in (100, 1500):
        sessions.load(f"small_{rows}", "i", rows)
        times = sessions.times(f"SELECT count(*) FROM small_{rows}", rounds=SHORT_ROUNDS)
        yield _slowdown(f"count(*) of {rows} rows", times)


def measure(installation: Installation) -> Iterator[Figure]:
    with (
        target_cluster(installation, {"synchronous_commit": "on"}) as cluster,
        stock_session(cluster, SETTINGS) as stock,
        cbo_session(cluster, SETTINGS) as cbo,
    ):
        sessions = Sessions(stock, cbo)
        yield from _large_table(sessions)
        yield from _churning_table(sessions, "narrow", "i, (i % 1000)::text AS word", 2_000_000)
        yield from _churning_table(sessions, "wide", "i, repeat(md5(i::text), 6) AS word", 400_000)
        yield from _other_tables(sessions)
