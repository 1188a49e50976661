"""Runtime filters: a selective star join, a filter that removes nothing, and pruned partitions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from bench.targets import Figure, best_times, cbo_session, stock_session, target_cluster
from test.harness.installation import Installation
from test.harness.libpq import Connection

MONTHS = 40
DAYS_PER_MONTH = 30

SCHEMA = f"""
    CREATE TABLE item AS
    SELECT i AS id, i % 100 AS kind, i % 7 AS brand FROM generate_series(0, 19999) AS i;
    CREATE TABLE shop AS SELECT i AS id, i % 10 AS region FROM generate_series(0, 499) AS i;
    CREATE TABLE day AS
    SELECT i AS id, 'month ' || i / {DAYS_PER_MONTH} AS month
    FROM generate_series(0, {MONTHS * DAYS_PER_MONTH - 1}) AS i;
    CREATE TABLE sale AS
    SELECT i AS id, abs(hashint4(i)) % 20000 AS item, abs(hashint4(-i)) % 500 AS shop,
           i % {MONTHS * DAYS_PER_MONTH} AS day, i % 97 AS amount
    FROM generate_series(1, 3000000) AS i;
    CREATE TABLE monthly_sale (LIKE sale) PARTITION BY RANGE (day)
"""

STAR = """
    SELECT p.region, i.brand, sum(s.amount)
    FROM sale s JOIN item i ON i.id = s.item JOIN shop p ON p.id = s.shop
    WHERE i.kind = 7 GROUP BY 1, 2 ORDER BY 1, 2
"""
# So that the join must be made, and no sum can be taken before it.
UNSELECTIVE = "SELECT sum(s.amount * i.brand) FROM sale s JOIN item i ON i.id = s.item"
ONE_MONTH = """
    SELECT sum(s.amount) FROM monthly_sale s JOIN day d ON d.id = s.day WHERE d.month = 'month 17'
"""


def _load(session: Connection) -> None:
    session.execute(SCHEMA)
    for month in range(MONTHS):
        session.execute(
            f"CREATE TABLE monthly_sale_{month} PARTITION OF monthly_sale"
            f" FOR VALUES FROM ({month * DAYS_PER_MONTH}) TO ({(month + 1) * DAYS_PER_MONTH})"
        )
    session.execute("INSERT INTO monthly_sale SELECT * FROM sale")
    session.execute("VACUUM ANALYZE")
    session.execute("SELECT cbo.analyze()")


def _times(query: str, *sessions: Connection, rounds: int = 7) -> list[float]:
    first, *others = (session.execute(query) for session in sessions)
    if any(answer != first for answer in others):
        raise AssertionError(f"the answers differ for {query}")
    return best_times(*(partial(session.execute, query) for session in sessions), rounds=rounds)


def _speed_up(name: str, slow: float, fast: float, at_least: float) -> Figure:
    return Figure(name, slow / fast, at_least=at_least, detail=f"{slow:.1f} ms to {fast:.1f} ms")


def measure(installation: Installation) -> Iterator[Figure]:
    with (
        target_cluster(installation) as cluster,
        stock_session(cluster) as stock,
        cbo_session(cluster) as cbo,
        cbo_session(cluster, {"cbo.semijoin_reduction": "off"}) as unfiltered,
    ):
        _load(cbo)

        by_stock, without, filtered = _times(STAR, stock, unfiltered, cbo)
        yield _speed_up("star join that keeps 1%, by the filter alone", without, filtered, 3)
        yield _speed_up("the same against stock", by_stock, filtered, 3)

        without, filtered = _times(UNSELECTIVE, unfiltered, cbo, rounds=25)
        detail = f"{without:.1f} ms to {filtered:.1f} ms"
        yield Figure(
            "a useless filter", 100 * (filtered / without - 1), "%", at_most=3, detail=detail
        )

        by_stock, pruned, filtered = _times(ONE_MONTH, stock, unfiltered, cbo)
        yield _speed_up(f"one month of {MONTHS}, by pruning alone", by_stock, pruned, 10)
        yield _speed_up("the same with the filter", by_stock, filtered, 10)
