"""How costs grow at ten times the rows, tables and partitions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial

from test.harness.cluster import Cluster
from test.harness.installation import Installation
from test.harness.libpq import Connection

from . import Figure, best_times, cbo_session, target_cluster

GROWTH = 10
# Sorting and the CPU's caches add a little to linear growth.
MOST_GROWTH = 15
FEWER_ROWS, FEWER_JOINED, FEWER_TABLES, FEWER_COLUMNS = 300_000, 25, 1000, 160
CACHE_MEGABYTES = 32

ROWS = "SELECT i AS id, i % 1000 AS kind, md5(i::text) AS note FROM generate_series(1, {}) i"


def _growth(
    name: str, fewer: int, milliseconds: Callable[[int], float], at_most: float = MOST_GROWTH
) -> Figure:
    small, large = milliseconds(fewer), milliseconds(fewer * GROWTH)
    detail = f"{small:.1f} ms for {fewer}, {large:.1f} ms for {fewer * GROWTH}"
    return Figure(name, large / small, at_most=at_most, detail=detail)


def _best(session: Connection, sql: str, rounds: int = 3) -> float:
    return best_times(partial(session.execute, sql), rounds=rounds)[0]


def _rows(ours: Connection) -> Iterator[Figure]:
    for rows in (FEWER_ROWS, FEWER_ROWS * GROWTH):
        ours.execute(f"CREATE TABLE t{rows} AS {ROWS.format(rows)}")
        ours.execute(f"VACUUM ANALYZE t{rows}")
    yield _growth(
        "gather, by rows", FEWER_ROWS, lambda n: _best(ours, f"SELECT cbo.analyze('t{n}')")
    )
    join = "EXPLAIN SELECT count(*) FROM t{0} a JOIN t{0} b USING (kind) WHERE a.note LIKE '%ab%'"
    yield _growth("planning, by rows", FEWER_ROWS, lambda n: _best(ours, join.format(n)))


def _columns(ours: Connection) -> Iterator[Figure]:
    def gather(count: int) -> float:
        columns = ", ".join(f"i % {c + 2} AS c{c}" for c in range(count))
        ours.execute(f"CREATE TABLE w{count} AS SELECT {columns} FROM generate_series(1, 10000) i")
        return _best(ours, f"SELECT cbo.analyze('w{count}')")

    yield _growth("gather, by columns", FEWER_COLUMNS, gather)


def _gather_database(cluster: Cluster, statements: Callable[[int], list[str]], count: int) -> float:
    """Leaves the database, named after the count, in place."""
    cluster.psql("-qc", f"DROP DATABASE IF EXISTS d{count}", "-c", f"CREATE DATABASE d{count}")
    with cluster.connect(f"d{count}") as session:
        for statement in statements(count):
            session.execute(statement)
        session.execute("CREATE EXTENSION pg_cbo")
        return session.time("CALL cbo.analyze_database()") * 1000


def _separate_tables(count: int) -> list[str]:
    return [f"CREATE TABLE t{i} AS {ROWS.format(200)}" for i in range(count)]


def _partitions(count: int) -> list[str]:
    return [
        "CREATE TABLE p (id int, kind int, note text, day int) PARTITION BY LIST (day)",
        *(f"CREATE TABLE p{i} (LIKE p)" for i in range(count)),
        *(f"INSERT INTO p{i} SELECT *, {i} FROM ({ROWS.format(100)}) r" for i in range(count)),
        *(f"ALTER TABLE p ATTACH PARTITION p{i} FOR VALUES IN ({i})" for i in range(count)),
        f"CREATE TABLE kinds AS {ROWS.format(1000)}",
    ]


def _connect(cluster: Cluster, count: int, library: str = "pg_cbo") -> Connection:
    return cluster.connect(f"d{count}", f"-c session_preload_libraries={library}")


def _chain(size: int) -> str:
    joins = " ".join(f"JOIN t{i} ON t{i}.id = t{i - 1}.kind" for i in range(1, size))
    return f"EXPLAIN SELECT t0.note FROM t0 {joins}"


def _tables(cluster: Cluster) -> Iterator[Figure]:
    gather = partial(_gather_database, cluster, _separate_tables)
    yield _growth("gather of a database, by tables", FEWER_TABLES, gather)
    with _connect(cluster, FEWER_TABLES * GROWTH) as ours:
        # A chain has a subchain for each pair of its tables.
        name = "planning, by joined tables"
        yield _growth(name, FEWER_JOINED, lambda n: _best(ours, _chain(n)), at_most=GROWTH**2)
        ours.execute("SET cbo.sampling_effort = 1e6")
        most = 0
        for i in range(0, FEWER_TABLES * GROWTH, 2):
            ours.execute(f"EXPLAIN SELECT FROM t{i} a JOIN t{i + 1} b USING (note) WHERE a.id > 9")
            most = max(most, int(ours.value("SELECT cbo.stats_cache_bytes()")))
    name = f"the cache, over {FEWER_TABLES * GROWTH} tables"
    yield Figure(name, most / 2**20, " MB", at_most=CACHE_MEGABYTES)


def _partitioned(cluster: Cluster) -> Iterator[Figure]:
    def plan(count: int, library: str = "pg_cbo") -> float:
        with _connect(cluster, count, library) as session:
            return _best(
                session, "EXPLAIN SELECT FROM p JOIN kinds k ON k.id = p.kind WHERE p.id < 9"
            )

    gather = partial(_gather_database, cluster, _partitions)
    yield _growth("gather of a database, by partitions", FEWER_TABLES, gather)
    most = FEWER_TABLES * GROWTH
    times = plan(most), plan(most, library="")
    detail = f"{times[0]:.0f} ms against {times[1]:.0f}"
    yield Figure(f"planning {most} partitions, against stock", times[0] / times[1], detail=detail)


def _recording(ours: Connection) -> Iterator[Figure]:
    """Planning Time leaves out the printing."""
    join = f"SELECT count(*) FROM t{FEWER_ROWS} a JOIN t{FEWER_ROWS} b USING (id) WHERE a.kind = 1"
    times: dict[str, list[float]] = {"SUMMARY": [], "SUMMARY, CBO": []}
    for _ in range(200):
        for options, seen in times.items():
            output = str(ours.execute(f"EXPLAIN ({options}) {join}"))
            seen.append(float(re.findall(r"Planning Time: ([\d.]+)", output)[0]))
    plain, recorded = map(min, times.values())
    detail = f"{recorded:.2f} ms against {plain:.2f}"
    yield Figure("planning for EXPLAIN (CBO), against plain", recorded / plain, detail=detail)


def measure(installation: Installation) -> Iterator[Figure]:
    settings = {"cbo.autogather": "off", "max_locks_per_transaction": 512}
    with target_cluster(installation, settings) as cluster:
        with cbo_session(cluster) as ours:
            yield from _rows(ours)
            yield from _recording(ours)
            yield from _columns(ours)
        yield from _tables(cluster)
        yield from _partitioned(cluster)
