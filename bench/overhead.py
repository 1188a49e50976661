"""What the library costs queries that it cannot help."""

from __future__ import annotations

import re
import shutil
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial

from bench.report import Json, number, print_table
from bench.server import Server, libpq_options
from bench.workload import digest
from test.harness import system

DATABASE = "bench_overhead"
TRANSACTIONS = 5000
# Instruction counts barely vary; the clock needs many more turns.
COUNTED_ROUNDS, TIMED_ROUNDS = 3, 15
CONNECTIONS = 50
PERF_EVENT = "instructions:u"

# What pgbench -S reads, at scale factor 1.
SCRIPT = """
    CREATE TABLE pgbench_branches AS SELECT 1 AS bid, 0 AS bbalance;
    CREATE TABLE pgbench_accounts AS
        SELECT aid, 1 AS bid, 0 AS abalance, ''::char(84) AS filler
        FROM generate_series(1, 100000) aid;
    ALTER TABLE pgbench_branches ADD PRIMARY KEY (bid);
    ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid);
    VACUUM ANALYZE;
"""
FIRST_QUERY = "SELECT * FROM pgbench_accounts JOIN pgbench_branches USING (bid) WHERE aid = 1"

Settings = Mapping[str, str]
PERF = ["perf", "stat", "-x,", "-e", PERF_EVENT]


def _counted_events(perf_output: str) -> float | None:
    counts = re.findall(rf"^([\d.]+),[^,]*,{PERF_EVENT}", perf_output, re.MULTILINE)
    return float(counts[0]) if counts else None


def _can_count_instructions(server: Server) -> bool:
    if not shutil.which("perf"):
        return False
    try:
        output = system.run([*PERF, "-p", str(server.cluster.pid), "--", "true"])
    except system.HarnessError:
        return False
    return "<not supported>" not in output


def _pgbench(server: Server, protocol: str, counted: bool, settings: Settings) -> float:
    """Instructions of the server, or else microseconds, for each transaction."""
    command = [str(server.cluster.installation.bindir / "pgbench"), "-S", "-n", "-M", protocol]
    command += ["-t", str(TRANSACTIONS), DATABASE]
    if counted:
        # Counters follow the postmaster into the backend that it forks.
        command = [*PERF, "-p", str(server.cluster.pid), "--", *command]
    environment = {**server.cluster.client_environment(), "PGOPTIONS": libpq_options(settings)}
    output = system.run(command, env={**environment, "LC_ALL": "C"})
    if not counted:
        return 1e6 / float(re.findall(r"tps = ([\d.]+)", output)[0])
    events = _counted_events(output)
    if events is None:
        raise system.HarnessError(f"perf counted nothing:\n{output}")
    return events / TRANSACTIONS


def _first_query(server: Server, settings: Settings) -> float:
    started = time.perf_counter()
    with server.connect(DATABASE, settings) as connection:
        connection.execute(FIRST_QUERY)
        return (time.perf_counter() - started) * 1e6


def _contrast(server: Server, measure: Callable[[Settings], float], rounds: int) -> Json:
    pairs = [(measure({}), measure(server.cbo_settings)) for _ in range(rounds)]
    stock, cbo = map(statistics.median, zip(*pairs))
    low, _, high = statistics.quantiles([second / first - 1 for first, second in pairs])
    return {"stock": stock, "pg_cbo": cbo, "overhead": cbo / stock - 1, "quartiles": [low, high]}


def run(server: Server, reanalyze: bool) -> Json:
    server.ensure_database(DATABASE, digest(SCRIPT), SCRIPT)
    server.ensure_extension(DATABASE, reanalyze)
    counted = _can_count_instructions(server)
    if not counted:
        system.say("perf cannot count instructions here, so the clock is used")
    unit, rounds = ("instructions", COUNTED_ROUNDS) if counted else ("microseconds", TIMED_ROUNDS)
    results = {
        f"pgbench -S, {protocol} ({unit})": _contrast(
            server, partial(_pgbench, server, protocol, counted), rounds
        )
        for protocol in ("simple", "prepared")
    }
    results["connect and first query (microseconds)"] = _contrast(
        server, partial(_first_query, server), CONNECTIONS
    )
    print_table(
        ["median", "stock", "pg_cbo", "overhead", "middle half of the rounds"],
        [
            [name, number(r["stock"]), number(r["pg_cbo"]), f"{r['overhead']:+.1%}"]
            + [" to ".join(f"{quartile:+.1%}" for quartile in r["quartiles"])]
            for name, r in results.items()
        ],
    )
    return results
