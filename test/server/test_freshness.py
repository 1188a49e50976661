"""Freshness and autogather across sessions and servers: loaders at once, a crash, replication."""

from __future__ import annotations

import contextlib
import unittest

from test.harness.cluster import PORT, SUPERUSER, Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection

from .waiting import wait_for_value

SETTINGS = {"autovacuum": "off", "wal_level": "logical", "wal_writer_delay": "10ms"}
STANDING = "SELECT concat_ws(', ', state, reason, rows) FROM cbo.table_stats_of('t')"
TABLE = "CREATE TABLE t (id int PRIMARY KEY, kind int) WITH (fillfactor = 40)"


def load(first: int, last: int) -> str:
    return f"INSERT INTO t SELECT i, i % 10 FROM generate_series({first}, {last}) i"


class FreshnessTest(unittest.TestCase):
    cluster: Cluster

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cls.cluster = stack.enter_context(temporary_cluster(find_installation(), SETTINGS))
        cls.cluster.psql("-c", "CREATE EXTENSION pg_cbo")

    def setUp(self) -> None:
        self.session = self.connect()
        self.session.execute(f"DROP TABLE IF EXISTS t; {TABLE}; {load(1, 2000)}")
        self.assertEqual(self.session.value(STANDING), "current, 2000")

    def connect(self, library: str = "pg_cbo") -> Connection:
        """A session that fails rather than wait for a lock."""
        options = "-c lock_timeout=5s -c client_min_messages=error"
        if library:
            options += f" -c session_preload_libraries={library}"
        session = self.cluster.connect(options=options)
        self.addCleanup(session.close)
        return session

    def await_standing(self, expected: str) -> None:
        wait_for_value(self.session, STANDING, expected)

    def restart(self, immediately: bool) -> None:
        self.session.execute("CHECKPOINT")
        self.cluster.stop(immediately)
        self.cluster.start()
        self.session = self.connect()

    def test_writes_without_the_library_count(self) -> None:
        with self.connect(library="") as writer:
            writer.execute("UPDATE t SET kind = 0 WHERE id <= 500")
        self.await_standing("stale, rows changed, 2000")

    def test_a_restart_keeps_them_current_and_a_crash_does_not(self) -> None:
        self.restart(immediately=False)
        self.assertEqual(self.session.value(STANDING), "current, 2000")
        self.restart(immediately=True)
        self.assertEqual(self.session.value(STANDING), "stale, counts of writes were reset, 2000")
        self.session.execute("ANALYZE t")
        self.assertEqual(self.session.value(STANDING), "current, 2000")

    def test_logical_replication_counts(self) -> None:
        with temporary_cluster(find_installation(), SETTINGS) as source, source.connect() as writer:
            writer.execute(f"{TABLE}; {load(1, 2000)}; CREATE PUBLICATION changes FOR TABLE t")
            address = f"host={source.socket_dir} port={PORT} user={SUPERUSER} dbname=postgres"
            self.session.execute(
                f"CREATE SUBSCRIPTION changes CONNECTION '{address}' PUBLICATION changes "
                "WITH (copy_data = false)"
            )
            try:
                writer.execute("UPDATE t SET kind = 0 WHERE id <= 500")
                self.await_standing("stale, rows changed, 2000")
            finally:
                self.session.execute("DROP SUBSCRIPTION changes")

    def test_open_loaders_keep_each_others_rows(self) -> None:
        loaders = [self.connect() for _ in range(3)]
        for loader in loaders:
            loader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        for turn, loader in enumerate(loaders * 2):
            loader.execute(load(2001 + turn * 1000, 3000 + turn * 1000))
        for loader, end in zip(loaders, ["COMMIT", "ROLLBACK", "COMMIT"]):
            loader.execute(end)
        figures = "SELECT concat_ws(' ', rows, hot_counts[1]) FROM cbo.column_stats_of('t')"
        self.assertEqual(self.session.execute(figures), [("6000",), ("6000 600",)])

    def test_a_loader_passes_an_open_gather_and_is_merged_later(self) -> None:
        loader = self.connect()
        self.session.execute("BEGIN; SELECT cbo.analyze('t')")
        loader.execute(load(2001, 3000))
        self.session.execute("COMMIT")
        self.await_standing("stale, rows changed, 2000")
        loader.execute(load(3001, 4000))
        self.assertEqual(self.session.value(STANDING), "current, 4000")

    def test_a_gather_during_a_load_counts_no_row_twice(self) -> None:
        loader = self.connect()
        loader.execute(f"BEGIN; {load(2001, 3000)}")
        self.session.execute("SELECT cbo.analyze('t')")
        loader.execute("COMMIT")
        self.assertEqual(self.session.value(STANDING), "current, 3000")
