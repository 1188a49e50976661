"""What the tests of answers from statistics share."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from test.harness import system
from test.harness.cluster import Cluster
from test.harness.libpq import Connection, Row

from .waiting import PATIENCE_SECONDS, wait_until

SETTINGS = {
    "session_preload_libraries": "pg_cbo",
    "autovacuum": "off",
    "synchronous_commit": "on",  # Vacuum marks rows all-visible only once their commit is on disk.
    "max_parallel_workers_per_gather": 0,
    "statement_timeout": f"{PATIENCE_SECONDS}s",
    "client_min_messages": "error",
    "cbo.auto_analyze": "none",
    "cbo.autogather": "off",
    "cbo.force_rewrites": "on",  # Never leave the answer to the scan.
}


@dataclass(frozen=True)
class Zones:
    total: int
    by_map: int
    by_pages: int
    scanned: int
    answered_by: str


def zones(session: Connection, query: str) -> Zones | None:
    """Runs the query. None if its plan is no answer from statistics."""
    plan = json.loads(session.value(f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {query}"))[0]["Plan"]
    if "Zones" not in plan:
        return None
    by_map = plan["Zones Trusted by Map"]
    by_pages = plan["Zones Trusted"] - by_map
    return Zones(plan["Zones"], by_map, by_pages, plan["Zones Scanned"], plan["Answered By"])


def answer_and_scan(session: Connection, aggregates: str, table: str = "t") -> Row:
    """The aggregates as pg_cbo finds them and as a scan does, in one snapshot."""
    row = f"ROW({aggregates})::text"
    query = f"SELECT (SELECT {row} FROM {table}), (SELECT {row} FROM (TABLE {table} OFFSET 0) q)"
    return session.execute(query)[0]


@contextlib.contextmanager
def standby_of(primary: Cluster) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory() as directory:
        backup = [str(primary.installation.bindir / "pg_basebackup"), "-D", directory]
        system.run([*backup, "-R", "-c", "fast", "--no-sync"], env=primary.client_environment())
        with Cluster(primary.installation, Path(directory), primary.settings) as standby:
            yield standby


def wait_for_replay(primary: Connection, standby: Connection) -> None:
    # A commit that has written nothing else is not flushed, and a vacuum has none.
    primary.execute("SELECT pg_logical_emit_message(true, 'flush', '')")
    position = primary.value("SELECT pg_current_wal_flush_lsn()")
    wait_until(standby, f"pg_last_wal_replay_lsn() >= '{position}'")
