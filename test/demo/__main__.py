"""Shows a few queries on generated data, with pg_cbo off and on."""

from __future__ import annotations

import argparse
import json
import statistics
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from test.harness import system
from test.harness.cluster import temporary_cluster
from test.harness.installation import SUPPORTED_VERSIONS, find_installation
from test.harness.libpq import Connection, Row

HERE = Path(__file__).parent
TIMED_RUNS = 5

# Room for all the data, and storage priced as an SSD, for both planners alike.
SERVER_SETTINGS = {"shared_buffers": "512MB", "work_mem": "32MB", "random_page_cost": "1.1"}

# These hand on what they read, so a plan's outline leaves them out.
HELPER_NODES = {"Hash", "Materialize", "Memoize", "Sort", "Bitmap Index Scan"}
PLAN_WIDTH = 62


@dataclass
class Run:
    rows: Counter[Row]
    plan: dict[str, Any]
    milliseconds: float


def run_query(connection: Connection, sql: str, enable: str) -> Run:
    connection.execute(f"SET cbo.enable = {enable}")
    rows = Counter(connection.execute(sql))  # Also warms the caches.
    seconds = statistics.median(connection.time(sql) for _ in range(TIMED_RUNS))
    explained = connection.value(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {sql}")
    return Run(rows, json.loads(explained)[0]["Plan"], seconds * 1000)


def outline(node: dict[str, Any], depth: int = 0) -> Iterator[str]:
    """A line for each node, with its estimated and actual rows per loop."""
    if node["Node Type"] not in HELPER_NODES:
        label = "  " * depth + node["Node Type"]
        if "Relation Name" in node:
            label += f" on {node['Relation Name']} {node['Alias']}"
        figures = (node[name] for name in ("Plan Rows", "Actual Rows", "Actual Loops"))
        yield f"{label:{PLAN_WIDTH}}" + "".join(f"{figure:10,.0f}" for figure in figures)
        depth += 1
    for child in node.get("Plans", []):
        yield from outline(child, depth)


def show_query(connection: Connection, path: Path) -> tuple[Run, Run]:
    sql = path.read_text()
    print(f"\n{'=' * (PLAN_WIDTH + 32)}\n{sql}", flush=True)
    stock, ours = run_query(connection, sql, "off"), run_query(connection, sql, "on")
    for planner, run in (("PostgreSQL", stock), ("pg_cbo", ours)):
        heading = f"{planner}: {run.milliseconds:.1f} ms"
        print(f"{heading:{PLAN_WIDTH + 2}}{'estimated':>10}{'actual':>10}{'loops':>10}")
        print(textwrap.indent("\n".join(outline(run.plan)), "  "), end="\n\n", flush=True)
    return stock, ours


def show_summary(results: dict[str, tuple[Run, Run]]) -> None:
    print(f"Planning and execution, median of {TIMED_RUNS} runs:")
    print(f"{'query':14} {'PostgreSQL':>12} {'pg_cbo':>12} {'speed-up':>9}  rows")
    for name, (stock, ours) in results.items():
        answer = f"the same {sum(ours.rows.values())}" if stock.rows == ours.rows else "DIFFERENT"
        print(
            f"{name:14} {stock.milliseconds:9.1f} ms {ours.milliseconds:9.1f} ms "
            f"{stock.milliseconds / ours.milliseconds:8.1f}x  {answer}"
        )


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m test.demo", description=__doc__)
    parser.add_argument("--pg", type=int, choices=SUPPORTED_VERSIONS, help="the server's version")
    installation = find_installation(parser.parse_args().pg)
    print(
        f"Building pg_cbo and starting a throw-away PostgreSQL {installation.version}", flush=True
    )
    with temporary_cluster(installation, SERVER_SETTINGS) as cluster, cluster.connect() as session:
        print("Generating a parcel carrier's database, and running ANALYZE", flush=True)
        cluster.psql("-q", "-f", str(HERE / "data.sql"))
        started = time.perf_counter()
        for statement in ("CREATE EXTENSION pg_cbo", "SELECT cbo.analyze()"):
            print(f"{statement};", flush=True)
            session.execute(statement)
        print(f"That took {time.perf_counter() - started:.1f} s.")
        results = {
            path.stem.partition("_")[2]: show_query(session, path)
            for path in sorted(HERE.glob("queries/*.sql"))
        }
    show_summary(results)
    return int(any(stock.rows != ours.rows for stock, ours in results.values()))


if __name__ == "__main__":
    system.run_main(main)
