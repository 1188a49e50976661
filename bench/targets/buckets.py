"""Bucket joins and partitionwise grouping, against stock with and without its own settings."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from bench.targets import Figure, best_times, cbo_session, stock_session, target_cluster
from test.harness.installation import Installation

PARTITIONS = 32
ORDERS = 1_000_000
SMALL_MEMORY = {"work_mem": "4MB"}
PARTITIONWISE = {"enable_partitionwise_join": "on", "enable_partitionwise_aggregate": "on"}
JOINED_COPIES = 6

QUERIES = {
    "join": "SELECT count(*) FROM orders o JOIN lines l ON l.id = o.id AND l.amount < o.total",
    "grouping": "SELECT count(*) FROM (SELECT sum(amount) FROM lines GROUP BY id) AS totals",
}


def _script() -> Iterator[str]:
    for table, column in (("orders", "total"), ("lines", "amount")):
        yield f"CREATE TABLE {table} (id int, {column} int) PARTITION BY HASH (id)"
        for n in range(PARTITIONS):
            bounds = f"MODULUS {PARTITIONS}, REMAINDER {n}"
            yield f"CREATE TABLE {table}_{n} PARTITION OF {table} FOR VALUES WITH ({bounds})"
    yield f"INSERT INTO orders SELECT n, n % 100 FROM generate_series(1, {ORDERS}) n"
    yield f"""INSERT INTO lines SELECT abs(hashint4(n) % {ORDERS}), n % 97
              FROM generate_series(1, {3 * ORDERS}) n"""
    yield "VACUUM ANALYZE"
    yield "SELECT cbo.analyze()"


def measure(installation: Installation) -> Iterator[Figure]:
    copies = "".join(f" JOIN orders o{n} USING (id)" for n in range(JOINED_COPIES - 1))
    queries = {**QUERIES, f"planning {JOINED_COPIES} tables": f"EXPLAIN SELECT FROM orders{copies}"}
    with target_cluster(installation, SMALL_MEMORY) as cluster, cbo_session(cluster) as cbo:
        for statement in _script():
            cbo.execute(statement)
        with stock_session(cluster) as stock, stock_session(cluster, PARTITIONWISE) as tuned:
            for name, sql in queries.items():
                runs = [partial(session.execute, sql) for session in (stock, tuned, cbo)]
                plain, switched, ours = best_times(*runs, rounds=3)
                detail = f"stock {plain:.0f} ms, partitionwise {switched:.0f}, pg_cbo {ours:.0f}"
                yield Figure(f"{name}, against stock", plain / ours, detail=detail)
