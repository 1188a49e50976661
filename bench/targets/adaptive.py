"""Re-execution and the conditional join: gains with wrong estimates, costs with right ones.

The figures of lahman/rows need the benchmark's workloads.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial

from bench.load import load_script
from bench.paths import WORKLOADS_VARIABLE, default_workloads
from bench.targets import Figure, best_times, cbo_session, target_cluster
from bench.workload import DataSet
from compare.report import Query
from test.harness.cluster import Cluster
from test.harness.installation import Installation
from test.harness.libpq import Connection

OFF = {"cbo.reexecution": "off", "cbo.conditional_join": "off"}

# Each run must find out for itself.
MISLED = {"cbo.estimate_factor": "0.001", "cbo.remember_observed_rows": "off"}

VISITS = """
    CREATE TABLE visits AS
        SELECT i AS id, (i::bigint * 7919 % 100000)::int AS page FROM generate_series(1, 2000000) i;
    CREATE TABLE pages AS SELECT i AS id, i AS size FROM generate_series(0, 99999) i;
    ALTER TABLE pages ADD PRIMARY KEY (id);
    ANALYZE visits, pages;
    SELECT cbo.analyze('visits'), cbo.analyze('pages')
"""

# Without samples, nothing tells how many rows a test of a computed value keeps.
UNSAMPLED = {"cbo.sampling_effort": "0", "cbo.reexecution": "off", "cbo.aggregate_pushdown": "off"}
PROBES = """
    SELECT sum(p.size) FROM visits v JOIN pages p ON p.id = v.page
    WHERE v.id % {} = 1 AND v.page % 1 = 0
"""
BUILDS = "SELECT sum(w.page) FROM visits v JOIN visits w ON w.id = v.id WHERE w.id + 0 < {}"


def _times(cluster: Cluster, sql: str, *settings: Mapping[str, str]) -> list[float]:
    sessions = [cbo_session(cluster, each) for each in settings]
    times = best_times(*(partial(session.time, sql) for session in sessions), rounds=3)
    for session in sessions:
        session.close()
    return times


def _conditional_join(cluster: Cluster) -> Iterator[Figure]:
    with cbo_session(cluster) as session:
        session.execute(VISITS)
    cases = [
        ("probes, estimate far too low", PROBES.format(2), 1.2),
        ("probes, estimate right", PROBES.format(40000), 0.95),
        ("batches, estimate far too high", BUILDS.format(10000), 1.2),
        ("batches, estimate right", BUILDS.format(666667), 0.95),
    ]
    settings = {**UNSAMPLED, "work_mem": "4MB", "cbo.semijoin_reduction": "off"}
    for name, sql, least in cases:
        off, on = _times(cluster, sql, {**settings, **OFF}, settings)
        detail = f"{off:.0f} and {on:.0f} ms"
        yield Figure(f"conditional join, {name}", off / on, at_least=least, detail=detail)


def _ratio(with_both: Connection, without: Connection, queries: list[Query], rounds: int) -> float:
    logs = []
    for query in queries:
        runs = (partial(session.time, query.sql) for session in (with_both, without))
        on, off = best_times(*runs, rounds=rounds)
        logs.append(math.log(on / off))
    return math.exp(sum(logs) / len(logs))


def _lahman(cluster: Cluster, data_set: DataSet) -> Iterator[Figure]:
    with tempfile.NamedTemporaryFile("w", suffix=".sql") as script:
        script.write(load_script(data_set))
        script.flush()
        cluster.psql("--file", script.name)
    suites = {
        suite: [query for query in data_set.queries() if query.suite == suite]
        for suite in ("lahman/rows", "lahman/lookups")
    }
    with cbo_session(cluster) as normal, cbo_session(cluster, MISLED) as misled:
        normal.execute("SELECT cbo.analyze()")
        shares = []
        for query in suites["lahman/rows"]:
            runs = (partial(session.time, query.sql) for session in (normal, misled))
            usual, wrong = best_times(*runs, rounds=3)
            shares.append((wrong / (3 * usual + 100), f"{query.id}: {usual:.0f}, {wrong:.0f} ms"))
        share, detail = max(shares)
        name = "estimates 1,000x too low, worst time over 3x normal + 100 ms"
        yield Figure(name, share, at_most=1, detail=detail)

        with cbo_session(cluster, OFF) as without:
            for suite, rounds in (("lahman/rows", 5), ("lahman/lookups", 100)):
                ratio = _ratio(normal, without, suites[suite], rounds)
                yield Figure(f"{suite}, time over that with both off", ratio, at_most=1.03)


def measure(installation: Installation) -> Iterator[Figure]:
    workloads = default_workloads()
    with target_cluster(installation) as cluster:
        if workloads is not None and (workloads / "lahman").is_dir():
            yield from _lahman(cluster, DataSet("lahman", workloads / "lahman"))
        else:
            yield Figure("lahman/rows", math.nan, at_most=1, detail=f"set {WORKLOADS_VARIABLE}")
        yield from _conditional_join(cluster)
