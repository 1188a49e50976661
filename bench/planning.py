"""Planning time and memory on generated joins of many small tables."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from bench import BenchError
from bench.paths import cache_folder
from bench.server import Server
from bench.store import Store
from bench.suites import Options
from bench.workload import digest, matches
from compare.measure import Effort, Trial
from compare.report import Json, number, print_table, ratio
from compare.session import Session
from test.harness import system

DATABASE = "bench_planning"
SIZES = (60, 200)
DEFAULT_LIMIT_SECONDS = 20.0
EFFORT = Effort(min_runs=1, max_runs=5, budget_ms=2000)
# Lets GEQO see the whole join, as pg_cbo does.
NO_COLLAPSE_LIMITS = {"join_collapse_limit": "1000", "from_collapse_limit": "1000"}

SHAPES: dict[str, Callable[[int], Iterable[str]]] = {
    "chain": lambda size: (f"t{i - 1}.c0 = t{i}.id" for i in range(1, size)),
    "star": lambda size: (f"t0.c{i} = t{i}.id" for i in range(1, size)),
    # One shared key, so that any table can join any other.
    "clique": lambda size: (f"t0.id = t{i}.id" for i in range(1, size)),
    # A condition of its own for every pair of tables.
    "pairwise": lambda size: (
        f"t{i}.c{j} = t{j}.c{i}" for i, j in itertools.combinations(range(size), 2)
    ),
}


def _table(index: int, columns: int) -> str:
    # Unequal sizes, so that the order matters.
    rows = 100 + index * 37 % 400
    values = ", ".join(f"1 + id * {2 * column + 1} % 100 AS c{column}" for column in range(columns))
    return f"""
        CREATE TABLE t{index} AS SELECT id, {values} FROM generate_series(1, {rows}) id;
        ALTER TABLE t{index} ADD PRIMARY KEY (id);
        CREATE INDEX ON t{index} (c0);"""


def _query(shape: str, size: int) -> str:
    tables = ", ".join(f"t{index}" for index in range(size))
    return f"SELECT t0.id FROM {tables} WHERE {' AND '.join(SHAPES[shape](size))}"


def _peak_megabytes(session: Session) -> float:
    """The backend's own memory: shared buffers and program text that it touched are left out."""
    try:
        status = Path(f"/proc/{session.connection.backend_pid}/status").read_text()
    except OSError:
        return math.nan
    kilobytes = {name: int(size) for name, size in re.findall(r"(\w+):\s*(\d+) kB", status)}
    return (kilobytes["VmHWM"] - kilobytes["RssShmem"] - kilobytes["RssFile"]) / 1024


def _measure(session: Session, sql: str, limit_ms: float, reports_memory: bool) -> Json:
    """Needs a fresh session, since a process's peak never falls."""
    with session:
        session.run("SELECT FROM pg_settings, t0 JOIN t1 USING (id) LIMIT 1")  # Start-up costs.
        peak_before = _peak_megabytes(session)
        explain = f"EXPLAIN (COSTS OFF, SUMMARY{', MEMORY' * reports_memory}) {sql}"
        trial = Trial(session, explain, limit_ms)
        trial.run()
        peak = _peak_megabytes(session) - peak_before
        allocated = re.findall(r"allocated=(\d+)kB", str(trial.rows))
        trial.sql = sql
        if trial.rows:
            trial.explain(EFFORT)
    timing = trial.timing
    return {
        "planning_ms": limit_ms if timing.timed_out else timing.planning_ms,
        "timed_out": timing.timed_out,
        "error": timing.error,
        "peak_mb": peak,
        "planner_mb": int(allocated[0]) / 1024 if allocated else math.nan,
    }


def _row(name: str, stock: Json, cbo: Json) -> list[str]:
    sides = stock, cbo
    return [
        name,
        *(side["error"] or ">" * side["timed_out"] + number(side["planning_ms"]) for side in sides),
        ratio(stock["planning_ms"], cbo["planning_ms"]),
        *(number(side[memory]) for memory in ("peak_mb", "planner_mb") for side in sides),
    ]


def _select(patterns: Sequence[str]) -> list[tuple[str, int]]:
    joins = [
        (shape, size)
        for size, shape in itertools.product(SIZES, SHAPES)
        if not patterns or any(matches(pattern, f"{shape}/{size}") for pattern in patterns)
    ]
    if not joins:
        raise BenchError(f"no join matches; a name is SHAPE/SIZE, such as star/{SIZES[0]}")
    return joins


def run(server: Server, patterns: Sequence[str], options: Options, reanalyze: bool) -> Json:
    joins = _select(patterns)
    script = "".join(_table(index, max(SIZES)) for index in range(max(SIZES))) + "VACUUM ANALYZE;"
    database_id = server.ensure_database(DATABASE, digest(script), script)
    server.ensure_extension(DATABASE, reanalyze)
    records = Store(cache_folder() / "records" / "planning" / database_id / server.configuration)
    limit_ms = (options.limit_seconds or DEFAULT_LIMIT_SECONDS) * 1000
    reports_memory = server.cluster.installation.version >= 17
    if options.quick:
        print("Quick run: GEQO's figures are recorded ones.")
    results: Json = {}
    for shape, size in joins:
        system.say(f"planning {shape}/{size}")
        task = _query(shape, size), limit_ms, reports_memory
        stock = records.get(digest(task)) if options.quick else None
        if stock is None:
            stock = _measure(server.stock_session(DATABASE, NO_COLLAPSE_LIMITS), *task)
            records.put(digest(task), stock)
        cbo = _measure(server.cbo_session(DATABASE), *task)
        results[f"{shape}/{size}"] = {"stock": stock, "pg_cbo": cbo}
    header = ["join", "GEQO ms", "pg_cbo ms", "speed-up"]
    header += [f"{side} {kind} MB" for kind in ("peak", "planner") for side in ("GEQO", "pg_cbo")]
    print_table(header, [_row(name, *sides.values()) for name, sides in results.items()])
    return results
