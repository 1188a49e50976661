"""What keeping statistics current adds to COPY and to ANALYZE."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence

from bench import BenchError
from bench.targets import Figure, cbo_session, stock_session, target_cluster
from test.harness.installation import Installation
from test.harness.libpq import Connection

SIZES = (20_000, 200_000, 1_000_000)
ROUNDS = 3
PATIENCE_SECONDS = 60

TABLE = """
    DROP TABLE IF EXISTS sales;
    CREATE TABLE sales (id bigint, customer int, day date, status text, amount numeric, note text)
"""
ROWS = """
    SELECT i, hashint4(i) % 50000, date '2020-01-01' + i % 1500,
           (ARRAY['new', 'paid', 'sent'])[1 + i % 3],
           (hashint4(i + 1) % 100000 / 100.0)::numeric(8, 2),
           md5(i::text)
    FROM generate_series(1, {}) i
"""
STATE = "SELECT state FROM cbo.table_stats_of('sales')"
FORGET = "SELECT pg_stat_reset()"  # the quickest way to make statistics stale


def _await_current(session: Connection, patience: float) -> None:
    deadline = time.monotonic() + patience
    while session.value(STATE) != "current":
        if time.monotonic() > deadline:
            raise BenchError("the statistics did not become current")
        time.sleep(0.01)


def _compare(
    sessions: tuple[Connection, Connection], set_up: Sequence[str], timed: str, patience: float
) -> tuple[float, str]:
    """pg_cbo's best time over stock's. It counts only if the statistics end up current."""
    stock, cbo = sessions
    best = {stock: math.inf, cbo: math.inf}
    for _ in range(ROUNDS):
        for session in sessions:
            for statement in set_up:
                stock.execute(statement)
            started = time.perf_counter()
            session.execute(timed)
            best[session] = min(best[session], (time.perf_counter() - started) * 1000)
        _await_current(cbo, patience)
    return best[cbo] / best[stock], f"{best[cbo]:.0f} ms against {best[stock]:.0f} ms"


def _figures(installation: Installation, updater: bool) -> Iterator[Figure]:
    settings = {"autovacuum": "off", "cbo.auto_analyze": "existing" if updater else "none"}
    who, limit = ("with the updater", 1.05) if updater else ("without the updater", 1.5)
    patience = PATIENCE_SECONDS if updater else 0
    with target_cluster(installation, settings) as cluster:
        # cbo.analyze() loads the library into this session too.
        stock = stock_session(cluster, {"cbo.enable": "off"})
        sessions = stock, cbo_session(cluster)
        gather = "SELECT cbo.analyze('sales')"
        for rows in SIZES:
            file = cluster.datadir / f"{rows}.tsv"
            stock.execute(f"COPY ({ROWS.format(rows)}) TO '{file}'")
            copy = f"COPY sales FROM '{file}'"
            for name, set_up, timed, most in (
                (f"COPY of {rows:,} rows", [TABLE], copy, limit),
                (f"COPY of {rows:,} more rows", [TABLE, copy, gather], copy, limit),
            ):
                ratio, detail = _compare(sessions, set_up, timed, patience)
                yield Figure(f"{name}, {who}", ratio, at_most=most, detail=detail)
            stock.execute(f"{TABLE}; {copy}; {gather}")
            ratio, detail = _compare(sessions, [FORGET], "ANALYZE sales", patience)
            yield Figure(f"ANALYZE of {rows:,} rows, {who}", ratio, at_most=2, detail=detail)


def measure(installation: Installation) -> Iterator[Figure]:
    yield from _figures(installation, updater=False)
    yield from _figures(installation, updater=True)
