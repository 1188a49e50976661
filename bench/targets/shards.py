"""What passes between a server and its three shards, for a selective join and for a gather."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from test.harness.installation import Installation
from test.harness.libpq import Connection
from test.harness.shards import Link, link_to

from . import Figure, best_times, cbo_session, stock_session, target_cluster

SHARDS = 3
SHARD_ROWS = 400_000

ORDERS = """
    CREATE TABLE orders AS
    SELECT id, abs(hashint4(id)) % 50000 AS customer, id % 977 AS amount
    FROM generate_series({first}, {last}) id;
    ANALYZE orders
"""
TABLES = """
    CREATE EXTENSION postgres_fdw;
    CREATE TABLE orders (id int, customer int, amount int) PARTITION BY RANGE (id);
    CREATE TABLE customers AS SELECT i AS customer, i % 50 AS kind FROM generate_series(0, 49999) i
"""
JOIN = "SELECT sum(amount), count(*) FROM orders JOIN customers USING (customer) WHERE kind = 7"


def _add_shard(session: Connection, link: Link, n: int) -> None:
    first = n * SHARD_ROWS
    with link.cluster.connect() as shard:
        shard.execute(ORDERS.format(first=first, last=first + SHARD_ROWS - 1))
    link.create_server(session, f"shard_{n}")
    session.execute(
        f"CREATE FOREIGN TABLE orders_{n} PARTITION OF orders FOR VALUES FROM ({first}) "
        f"TO ({first + SHARD_ROWS}) SERVER shard_{n} OPTIONS (table_name 'orders')"
    )


def _bytes_moved(links: list[Link], session: Connection, sql: str) -> int:
    before = sum(link.bytes_moved for link in links)
    session.execute(sql)
    return sum(link.bytes_moved for link in links) - before


def measure(installation: Installation) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        coordinator, *shards = (
            stack.enter_context(target_cluster(installation)) for _ in range(SHARDS + 1)
        )
        links = [stack.enter_context(link_to(shard)) for shard in shards]
        ours = stack.enter_context(cbo_session(coordinator))
        stock = stack.enter_context(stock_session(coordinator))
        ours.execute(TABLES)
        for n, link in enumerate(links):
            _add_shard(ours, link, n)
        stock.execute("ANALYZE orders, customers")
        gathered = _bytes_moved(links, ours, "SELECT cbo.analyze()")
        if ours.execute(JOIN) != stock.execute(JOIN):
            raise AssertionError("the answers differ")

        reduced, whole = (_bytes_moved(links, session, JOIN) for session in (ours, stock))
        yield Figure(
            "bytes of a join that keeps 2%, against stock",
            reduced / whole,
            at_most=0.1,
            detail=f"{reduced} and {whole} bytes",
        )
        fast, slow = best_times(lambda: ours.execute(JOIN), lambda: stock.execute(JOIN), rounds=3)
        yield Figure("its speed-up", slow / fast, detail=f"{fast:.0f} and {slow:.0f} ms")
        rows = _bytes_moved(links, stock, "COPY (TABLE orders) TO '/dev/null'")
        yield Figure(
            "bytes of a gather, against the rows",
            gathered / rows,
            detail=f"{gathered} and {rows} bytes",
        )
