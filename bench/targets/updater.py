"""The background updater: what it costs a busy server, and how soon it catches up."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Iterator

from bench.server import PRELOAD, STOCK, libpq_options
from bench.targets import Figure, best_times, cbo_session, stock_session, target_cluster
from test.harness import system
from test.harness.cluster import Cluster
from test.harness.installation import Installation

# Far shorter than the default, so that every run of pgbench has a visit.
NAPTIME_SECONDS = 3
SETTINGS = {"cbo.auto_analyze": "existing", "cbo.auto_analyze_naptime": NAPTIME_SECONDS}
PGBENCH_SCALE = 10
PGBENCH_ROUNDS = 7
BULK_ROWS = 1_000_000
POLL_SECONDS = 0.02
PATIENCE_SECONDS = 60


def _pgbench(cluster: Cluster, settings: dict[str, str], *options: str) -> str:
    environment = {**cluster.client_environment(), "PGOPTIONS": libpq_options(settings)}
    command = [str(cluster.installation.bindir / "pgbench"), *options]
    return system.run(command, env=environment)


def _tps(cluster: Cluster, settings: dict[str, str]) -> float:
    report = _pgbench(cluster, settings, "-n", "-T", str(NAPTIME_SECONDS))
    return float(re.findall(r"tps = ([\d.]+)", report)[0])


def _tpc_b(installation: Installation) -> Iterator[Figure]:
    """On two servers, so that stock's has no updater at all."""
    with target_cluster(installation) as stock, target_cluster(installation, SETTINGS) as ours:
        stock.psql("-qc", "DROP EXTENSION pg_cbo")
        for cluster in (stock, ours):
            _pgbench(cluster, STOCK, "-i", "-s", str(PGBENCH_SCALE))
        ours.psql("-qc", "SELECT cbo.analyze()")
        rounds = [(_tps(stock, STOCK), _tps(ours, PRELOAD)) for _ in range(PGBENCH_ROUNDS)]
        with cbo_session(ours) as session:
            if session.value("SELECT rows FROM cbo.table_stats_of('pgbench_history')") == "0":
                raise system.HarnessError("the updater did not run during pgbench")
    loss = 100 * statistics.median(1 - with_cbo / without for without, with_cbo in rounds)
    without, with_cbo = map(statistics.median, zip(*rounds))
    detail = f"{with_cbo:.0f} against {without:.0f} tps"
    yield Figure("pgbench TPC-B, throughput lost", loss, "%", at_most=3, detail=detail)


def _catching_up(installation: Installation) -> Iterator[Figure]:
    """The writer lacks the library, so nothing calls the updater early."""
    with target_cluster(installation, SETTINGS) as cluster, cbo_session(cluster) as session:
        session.execute("CREATE TABLE bulk (id int, few int, label text)")
        session.execute("SELECT cbo.analyze('bulk')")
        with stock_session(cluster) as writer:
            writer.execute(
                "INSERT INTO bulk SELECT i, i % 1000, md5(i::text) "
                f"FROM generate_series(1, {BULK_ROWS}) i"
            )
            changed_at = writer.value("SELECT clock_timestamp()")
        changed = time.monotonic()
        while session.value("SELECT rows FROM cbo.table_stats_of('bulk')") != str(BULK_ROWS):
            if time.monotonic() > changed + PATIENCE_SECONDS:
                raise system.HarnessError("the updater did not catch up")
            time.sleep(POLL_SECONDS)
        total = time.monotonic() - changed
        waited = session.value(
            "SELECT extract(epoch FROM gathered_at - $1) FROM cbo.table_stats_of('bulk')",
            [changed_at],
        )
        yield Figure(
            "from a bulk change to the start of its gather",
            float(waited),
            " s",
            at_most=NAPTIME_SECONDS,
            detail=f"current after {total:.2f} s",
        )

        def gather(workers: int) -> None:
            session.execute(f"SET max_parallel_maintenance_workers = {workers}")
            session.execute("SELECT cbo.analyze('bulk')")

        alone, helped = best_times(lambda: gather(0), lambda: gather(1), rounds=3)
        detail = f"{helped:.0f} against {alone:.0f} ms"
        yield Figure(
            "cbo.analyze with one parallel worker, speed-up", alone / helped, detail=detail
        )


def measure(installation: Installation) -> Iterator[Figure]:
    yield from _tpc_b(installation)
    yield from _catching_up(installation)
