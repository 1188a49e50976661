"""What the library costs queries that it cannot help."""

from __future__ import annotations

import re
import shutil
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial

from bench.server import Server, libpq_options
from bench.workload import digest
from compare.report import Json, number, print_table
from test.harness import system
from test.harness.cluster import Cluster, temporary_cluster

DATABASE = "bench_overhead"
PROTOCOLS = ("simple", "prepared")
# Instruction counts barely vary; the clock needs many more turns.
COUNTED_TRANSACTIONS, TIMED_TRANSACTIONS = 500, 5000
COUNTED_ROUNDS, TIMED_ROUNDS = 5, 15
CONNECTIONS = 50
PROFILE_SECONDS, SETTLING_SECONDS = 60, 5

# What pgbench -S reads, at scale factor 1.
SCRIPT = """
    CREATE TABLE pgbench_branches AS SELECT 1 AS bid, 0 AS bbalance;
    CREATE TABLE pgbench_accounts AS
        SELECT aid, 1 AS bid, 0 AS abalance, ''::char(84) AS filler
        FROM generate_series(1, 100000) aid;
    ALTER TABLE pgbench_branches ADD PRIMARY KEY (bid);
    ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid);
"""
FIRST_QUERY = "SELECT * FROM pgbench_accounts JOIN pgbench_branches USING (bid) WHERE aid = 1"

Settings = Mapping[str, str]


def _pgbench(cluster: Cluster, protocol: str, transactions: int, settings: Settings) -> str:
    command = [str(cluster.installation.bindir / "pgbench"), "-S", "-n", "-M", protocol]
    environment = {**cluster.client_environment(), "PGOPTIONS": libpq_options(settings)}
    command += ["-t", str(transactions), DATABASE]
    return system.run(command, env={**environment, "LC_ALL": "C"})


def _microseconds(cluster: Cluster, protocol: str, settings: Settings) -> float:
    output = _pgbench(cluster, protocol, TIMED_TRANSACTIONS, settings)
    return 1e6 / float(re.findall(r"tps = ([\d.]+)", output)[0])


def _totals(cluster: Cluster, sessions: int) -> list[int]:
    """Waits for the profiles of this many ended sessions, and takes them away."""
    deadline = time.monotonic() + PROFILE_SECONDS
    while time.monotonic() < deadline:
        profiles = list(cluster.datadir.glob("callgrind.out.*"))
        texts = "".join(path.read_text() for path in profiles)
        totals = re.findall(r"^totals: (\d+)\n", texts, re.MULTILINE)
        if len(totals) >= sessions:
            for path in profiles:
                path.unlink()
            return [int(total) for total in totals]
        time.sleep(0.1)
    raise system.HarnessError("callgrind wrote no profile")


def _session_instructions(cluster: Cluster, protocol: str, count: int, settings: Settings) -> int:
    _pgbench(cluster, protocol, count, settings)
    # pgbench has one session to look at the tables, and one to run.
    return max(_totals(cluster, 2))


def _instructions(cluster: Cluster, protocol: str, settings: Settings) -> float:
    """The difference of two runs leaves out the start of the session."""
    short, long = (
        _session_instructions(cluster, protocol, count * COUNTED_TRANSACTIONS, settings)
        for count in (1, 2)
    )
    return (long - short) / COUNTED_TRANSACTIONS


def _count_instructions(server: Server) -> Json:
    """On a server of its own, as callgrind must start it."""
    with temporary_cluster(server.cluster.installation, {"autovacuum": "off"}) as cluster:
        cluster.psql("-qc", f"CREATE DATABASE {DATABASE}")
        for script in (SCRIPT, "VACUUM ANALYZE", "CREATE EXTENSION pg_cbo", "SELECT cbo.analyze()"):
            cluster.psql("-qc", script, dbname=DATABASE)
        cluster.stop()
        cluster.wrapper = ["valgrind", "--tool=callgrind", "--quiet"]
        cluster.wrapper.append(f"--callgrind-out-file={cluster.datadir}/callgrind.out.%p")
        cluster.start()
        # The first session of a database builds a cache file for the others.
        cluster.psql("-qc", "", dbname=DATABASE)
        time.sleep(SETTLING_SECONDS)
        _totals(cluster, 1)
        return {
            f"pgbench -S, {protocol} (instructions)": _contrast(
                server, partial(_instructions, cluster, protocol), COUNTED_ROUNDS
            )
            for protocol in PROTOCOLS
        }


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
    server.ensure_database(DATABASE, digest(SCRIPT), SCRIPT + "VACUUM ANALYZE;")
    server.ensure_extension(DATABASE, reanalyze)
    results = _count_instructions(server) if shutil.which("valgrind") else {}
    for protocol in PROTOCOLS:
        results[f"pgbench -S, {protocol} (microseconds)"] = _contrast(
            server, partial(_microseconds, server.cluster, protocol), TIMED_ROUNDS
        )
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
