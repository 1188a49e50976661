"""Gathering, estimating and planning tables of very many partitions."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator

from test.harness.cluster import Cluster
from test.harness.installation import Installation
from test.harness.libpq import Connection

from . import Figure, cbo_session, stock_session, target_cluster

DAYS = 365
DAY_ROWS = 5000
NEW_DAYS = 5
NEW_DAY_ROWS = 100_000
MANY = 1000
MANY_ROWS = 200

COLUMNS = {"id": "bigint", "day": "int", "customer": "int", "region": "text", "amount": "numeric"}

# Customers are skewed, and a region follows from its customer.
ROWS = """
    SELECT n, d, c, 'region ' || c % 50, (n % 9973) / 100.0
    FROM generate_series({first}, {last}) d, generate_series(1, {rows}) i,
         LATERAL (SELECT d * 1000000::bigint + i) s (n),
         LATERAL (SELECT (200000 * (abs(hashint8(n)) / 2147483648.0::float8) ^ 4)::int) k (c)
"""
CUSTOMERS = """
    CREATE TABLE customers AS
    SELECT i AS customer, i % 500 AS kind FROM generate_series(0, 200000) i
"""
ESTIMATED = [
    "{0} WHERE customer % 50 = 3 AND region = 'region 3'",
    "{0} WHERE day >= 100 AND customer < 100 AND region = 'region 0'",
    "{0} WHERE day < 60 AND amount * 2 > 190",
    "{0} WHERE day BETWEEN 7 AND 13 AND customer % 50 = 0 AND region = 'region 0'",
    "{0} JOIN customers USING (customer) WHERE kind = 0",
    "{0} JOIN customers USING (customer) WHERE kind = 321",
    "{0} JOIN customers USING (customer) WHERE kind < 5 AND day > 200",
    "{0} a JOIN {0} b USING (id) WHERE a.region = 'region 1'",
]
WIDE_JOIN = "SELECT count(*) FROM a JOIN b USING (id) WHERE a.region = 'region 7' AND b.amount < 50"


def _create(session: Connection, name: str, partitions: int) -> None:
    columns = ", ".join(f"{column} {kind}" for column, kind in COLUMNS.items())
    session.execute(f"CREATE TABLE {name} ({columns}) PARTITION BY RANGE (day)")
    session.execute(
        ";".join(
            f"CREATE TABLE {name}_{d} PARTITION OF {name} FOR VALUES FROM ({d}) TO ({d + 1})"
            for d in range(partitions)
        )
    )


def _load(session: Connection, name: str, first: int, last: int, rows: int) -> None:
    session.execute(f"INSERT INTO {name} {ROWS.format(first=first, last=last, rows=rows)}")


def _mean_q_error(session: Connection, table: str) -> float:
    logarithms = []
    for source in (text.format(table) for text in ESTIMATED):
        plan = json.loads(session.value(f"EXPLAIN (FORMAT JSON) SELECT FROM {source}"))
        truth = int(session.value(f"SELECT count(*) FROM {source.replace('sales', 'plain')}"))
        logarithms.append(abs(math.log(plan[0]["Plan"]["Plan Rows"] / truth)))
    return math.exp(sum(logarithms) / len(logarithms))


def _year(stock: Connection, ours: Connection) -> Iterator[Figure]:
    _create(stock, "sales", DAYS + NEW_DAYS)
    _load(stock, "sales", 0, DAYS - 1, DAY_ROWS)
    stock.execute(
        f"CREATE TABLE plain AS TABLE sales; {CUSTOMERS}; ANALYZE sales, plain, customers"
    )
    ours.execute("SELECT cbo.analyze('customers')")
    times = [ours.time(f"SELECT cbo.analyze('{table}')") for table in ("sales", "plain")]
    yield Figure(f"gather of {DAYS} partitions, against one table", times[0] / times[1])

    errors = []
    for column in COLUMNS:
        ndv = ours.value("SELECT ndv FROM cbo.describe('sales') WHERE column_name = $1", [column])
        truth = stock.value(f"SELECT count(*) FROM (SELECT DISTINCT {column} FROM plain) d")
        errors.append(abs(int(ndv) / int(truth) - 1))
    yield Figure("worst merged distinct count", 100 * max(errors), "%", at_most=3)

    parted, plain = (_mean_q_error(ours, table) for table in ("sales", "plain"))
    yield Figure(
        "mean q-error, against one table",
        parted / plain,
        at_most=1.1,
        detail=f"{parted:.3f} and {plain:.3f}",
    )

    added = alone = math.inf
    for day in range(DAYS, DAYS + NEW_DAYS):
        _load(stock, "sales", day, day, NEW_DAY_ROWS)
        stock.execute(f"CREATE TABLE alone_{day} AS TABLE sales_{day}")
        stock.execute(f"VACUUM sales_{day}, alone_{day}")
        added = min(added, ours.time(f"SELECT cbo.analyze('sales_{day}')"))
        alone = min(alone, ours.time(f"SELECT cbo.analyze('alone_{day}')"))
    yield Figure(
        "a new partition and its parent, against those rows as a table",
        added / alone,
        at_most=1.5,
        detail=f"{added * 1000:.0f} and {alone * 1000:.0f} ms",
    )


def _many(cluster: Cluster, stock: Connection, ours: Connection) -> Iterator[Figure]:
    for name in "ab":
        _create(stock, name, MANY)
        _load(stock, name, 0, MANY - 1, MANY_ROWS)
        stock.execute(f"ANALYZE {name}")
        ours.execute(f"SELECT cbo.analyze('{name}')")

    def planning(session: Connection) -> float:
        plan = session.value(f"EXPLAIN (SUMMARY, COSTS OFF, FORMAT JSON) {WIDE_JOIN}")
        return float(json.loads(plan)[0]["Planning Time"])

    with cbo_session(cluster) as new, stock_session(cluster) as new_stock:
        first = planning(new) / planning(new_stock)
        pairs = [(planning(new), planning(new_stock)) for _ in range(9)]
        slow, fast = (min(times) for times in zip(*pairs))
        share = new.value(
            "SELECT cbo.stats_cache_bytes()::float8 / "
            "pg_size_bytes(current_setting('cbo.stats_cache_size'))"
        )
    yield Figure(
        f"planning a join of two tables of {MANY} partitions, against stock",
        slow / fast,
        at_most=1.2,
        detail=f"{slow:.1f} and {fast:.1f} ms",
    )
    yield Figure("the same, as a session's first query", first)
    yield Figure("the cache, against its bound", float(share), at_most=1)


def measure(installation: Installation) -> Iterator[Figure]:
    settings = {"max_locks_per_transaction": 512, "autovacuum": "off"}
    with (
        target_cluster(installation, settings) as cluster,
        stock_session(cluster) as stock,
        cbo_session(cluster) as ours,
    ):
        yield from _year(stock, ours)
        yield from _many(cluster, stock, ours)
