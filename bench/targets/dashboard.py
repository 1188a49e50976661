"""Thirty dashboard queries over five materialized views, and the price of views that do not match.

Needs the `lahman` data set among the workloads, and generates TPC-DS on first use.
"""

from __future__ import annotations

import json
import lzma
import re
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import BenchError, tpc
from bench.paths import WORKLOADS_VARIABLE, cache_folder, default_workloads
from bench.targets import Figure, best_times, cbo_session, stock_session, target_cluster
from bench.workload import DataSet
from compare import rows
from test.harness.installation import Installation
from test.harness.libpq import Connection

TPCDS_TABLES = ["date_dim", "item", "store", "store_sales", "web_sales"]
LAHMAN_TABLES = ["batting", "people", "teams", "teamsfranchises"]
ROUNDS = 5
REPEATED_BELOW_SECONDS = 0.5  # A slower query of stock's is timed once.
READ_SIZE = 1 << 20

IDLE_VIEWS = 200
# Each kind is one way for a view of the query's own tables to be of no use to it.
IDLE_VIEW_KINDS = [
    "SELECT f.a, sum(f.v) FROM facts f JOIN kinds k ON k.id = f.a WHERE f.b = {n} GROUP BY 1",
    "SELECT f.a, f.b, sum(f.v + {n}) FROM facts f JOIN kinds k ON k.id = f.a GROUP BY 1, 2",
    "SELECT f.a % {n} AS part, f.b, sum(f.v) FROM facts f GROUP BY 1, 2",
    "SELECT k.name, count(*) FROM facts f JOIN kinds k ON k.id = f.a WHERE f.v > {n} GROUP BY 1",
]
UNMATCHED = "SELECT f.a, sum(f.v) FROM facts f JOIN kinds k ON k.id = f.a WHERE f.b > 3 GROUP BY 1"


def _statements(name: str) -> list[str]:
    """The paragraphs of a file beside this one, after its heading."""
    return Path(__file__).with_name(name).read_text().strip().split("\n\n")[1:]


def _load(session: Connection, data_set: DataSet, tables: list[str]) -> None:
    data_set.materialize()
    definitions = f"{data_set.schema()};{data_set.indexes()}".split(";")
    for table in tables:
        own = [sql for sql in definitions if re.search(rf"(TABLE|ON) {table}\b", sql)]
        session.execute(own[0])
        path = data_set.data_files()[table]
        with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
            chunks = iter(partial(file.read, READ_SIZE), b"")
            session.copy_from(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)", chunks)
        for sql in [*own[1:], f"ANALYZE {table}"]:
            session.execute(sql)


def _time_with_check(session: Connection, sql: str) -> float:
    """A commit before each run keeps the last run's check from serving again."""
    seconds = []
    for _ in range(ROUNDS):
        session.execute("SELECT pg_current_xact_id()")
        seconds.append(session.execute_timed(sql)[1])
    return min(seconds)


def _is_rewritten(session: Connection, sql: str) -> bool:
    report = json.loads(session.value(f"EXPLAIN (CBO, FORMAT JSON) {sql}"))[0]["CBO"]
    return any(rewrite["Name"] == "materialized view" for rewrite in report["Rewrites"])


def _speedup(name: str, stock: list[float], ours: list[float], target: float) -> Figure:
    before, after = statistics.geometric_mean(stock), statistics.geometric_mean(ours)
    detail = f"geometric means: stock {before * 1000:.0f} ms, pg_cbo {after * 1000:.2f} ms"
    return Figure(name, before / after, at_least=target, detail=detail)


def _dashboard(cbo: Connection, stock: Connection) -> Iterator[Figure]:
    workloads = default_workloads()
    if workloads is None:
        raise BenchError(f"set {WORKLOADS_VARIABLE} to the folder that holds lahman")
    tpcds = next(each for each in tpc.data_sets(cache_folder()) if each.name == "tpcds")
    _load(stock, tpcds, TPCDS_TABLES)
    _load(stock, DataSet("lahman", workloads / "lahman"), LAHMAN_TABLES)
    for definition in _statements("dashboard_views.sql"):
        name = definition.split()[3]
        cbo.execute(f"{definition} WITH NO DATA; SELECT cbo.enable_rewrite('{name}')")
        cbo.execute(f"REFRESH MATERIALIZED VIEW {name}")

    queries = _statements("dashboard_queries.sql")
    loaded = [_time_with_check(cbo, sql) for sql in queries]
    cbo.execute("VACUUM ANALYZE")
    vacuumed = [_time_with_check(cbo, sql) for sql in queries]
    stock_times = []
    for sql in queries:
        expected, seconds = stock.execute_timed(sql)
        if seconds < REPEATED_BELOW_SECONDS:
            seconds = min(seconds, stock.execute_timed(sql)[1])
        stock_times.append(seconds)
        if not rows.same(expected, cbo.execute(sql)):
            raise BenchError(f"pg_cbo's rows differ from stock's for: {sql}")

    rewritten = sum(_is_rewritten(cbo, sql) for sql in queries)
    yield Figure(f"queries rewritten, of {len(queries)}", rewritten, unit="", at_least=27)
    yield _speedup("after a load and REFRESH", stock_times, loaded, 10)
    yield _speedup("once vacuumed", stock_times, vacuumed, 50)


def _idle_views(cbo: Connection, unoffered: Connection) -> Figure:
    cbo.execute("""
        CREATE TABLE kinds AS SELECT n AS id, 'kind ' || n AS name FROM generate_series(0, 9) n;
        CREATE TABLE facts AS SELECT n % 10 AS a, n % 7 AS b, n AS v FROM generate_series(1, 999) n;
        ANALYZE kinds, facts""")
    for n in range(IDLE_VIEWS):
        definition = IDLE_VIEW_KINDS[n % len(IDLE_VIEW_KINDS)].format(n=n + 1)
        cbo.execute(f"CREATE MATERIALIZED VIEW idle_{n} AS {definition}")
        cbo.execute(f"SELECT cbo.enable_rewrite('idle_{n}')")
    runs = [partial(session.execute, f"EXPLAIN {UNMATCHED}") for session in (unoffered, cbo)]
    without, with_views = best_times(*runs, rounds=200)
    detail = f"{without:.3f} ms without, {with_views:.3f} ms with them"
    name = f"planning added by {IDLE_VIEWS} views that do not match"
    return Figure(name, with_views - without, unit=" ms", at_most=0.2, detail=detail)


def measure(installation: Installation) -> Iterator[Figure]:
    with target_cluster(installation) as cluster, cbo_session(cluster) as cbo:
        with stock_session(cluster) as stock:
            yield from _dashboard(cbo, stock)
        with cbo_session(cluster, {"cbo.materializedview_rewriting": "off"}) as unoffered:
            yield _idle_views(cbo, unoffered)
