"""Answers from statistics, in each case where a simpler certificate would give a wrong one."""

from __future__ import annotations

import contextlib
import os
import signal
import unittest
from collections.abc import Mapping

from test.harness.cluster import PORT, SUPERUSER, Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection

from .exact_support import (
    SETTINGS,
    Zones,
    answer_and_scan,
    standby_of,
    wait_for_replay,
    zones,
)
from .waiting import wait_until

AGGREGATES = "count(*), min(id), max(id)"
QUERY = f"SELECT {AGGREGATES} FROM t"
CREATE = "CREATE TABLE t (id int) WITH (fillfactor = 10)"
FILL = "INSERT INTO t SELECT generate_series(1, 2800)"
ZONES = 4
MOST_RENEWALS = 200


class ExactTest(unittest.TestCase):
    cluster: Cluster
    settings: Mapping[str, object] = {}

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        settings = {**SETTINGS, **cls.settings}
        cls.cluster = stack.enter_context(temporary_cluster(find_installation(), settings))
        with cls.cluster.connect() as session:
            session.execute("CREATE EXTENSION pg_cbo")

    def setUp(self) -> None:
        self.session = self.connect()
        self.run_all("DROP TABLE IF EXISTS t", CREATE, FILL, "VACUUM t", "SELECT cbo.analyze('t')")

    def connect(self, cluster: Cluster | None = None, database: str = "postgres") -> Connection:
        session = (cluster or self.cluster).connect(database)
        self.addCleanup(session.close)
        return session

    def run_all(self, *statements: str) -> None:
        for statement in statements:
            self.session.execute(statement)

    def check(
        self, expected: str, session: Connection | None = None, aggregates: str = AGGREGATES
    ) -> Zones:
        """Checks the answer before and after a renewal, and returns the zones of the first run."""
        session = session or self.session
        first = zones(session, f"SELECT {aggregates} FROM t")
        assert first is not None, "the query was not answered from statistics"
        self.assertEqual(answer_and_scan(session, aggregates), (expected, expected))
        return first


class CounterExampleTest(ExactTest):
    settings = {"max_prepared_transactions": 1}  # noqa: RUF012

    def test_a_second_copy_freeze_adds_to_an_all_visible_page(self) -> None:
        in_worker = """
            SELECT set_config(name, CASE WHEN vartype = 'enum' THEN 'on' ELSE '1' END, true)
            FROM pg_settings
            WHERE name ~ '^(force_parallel_mode|debug_parallel_query|max_parallel_workers_per_g.*)$'
        """
        for setup in ("SELECT", in_worker):
            self.run_all("BEGIN", "TRUNCATE t")
            for rows in (1, 2, 3):
                self.session.copy_from("COPY t FROM STDIN (FREEZE)", [b"%d\n" % rows])
                self.run_all("SELECT cbo.analyze('t')", setup)
                self.assertEqual(self.session.execute(QUERY), [(str(rows), "1", str(rows))])
            self.session.copy_from("COPY t FROM STDIN (FREEZE)", [b"4\n"])
            self.run_all("COMMIT")
            self.assertEqual(self.session.execute(QUERY), [("4", "1", "4")])

    def test_truncation_in_place_repeats_positions_and_xids(self) -> None:
        self.run_all("BEGIN", "TRUNCATE t", "INSERT INTO t VALUES (1)", "SELECT cbo.analyze('t')")
        self.check("(1,1,1)")
        self.run_all("TRUNCATE t", "INSERT INTO t VALUES (2)", "COMMIT", "SELECT cbo.analyze('t')")
        self.check("(1,2,2)")

    def test_an_unlogged_table_moves_no_lsn(self) -> None:
        self.run_all("ALTER TABLE t SET UNLOGGED", "VACUUM t", "SELECT cbo.analyze('t')")
        self.assertIsNone(zones(self.session, QUERY))
        self.assertIn("unlogged", str(self.session.execute(f"EXPLAIN (CBO) {QUERY}")))
        self.run_all("DELETE FROM t WHERE id = 1", "ALTER TABLE t SET LOGGED")
        self.run_all("SELECT cbo.analyze('t')")
        self.check("(2799,2,2800)")

    def test_catalogs_change_in_place(self) -> None:
        self.run_all("SELECT cbo.analyze()")
        self.assertIsNone(zones(self.session, "SELECT max(relpages) FROM pg_class"))

    def test_a_new_type_orders_the_same_bytes_differently(self) -> None:
        self.run_all("INSERT INTO t VALUES (-1)")
        self.check("(2801,-1,2800)")
        self.check("(4294967295)", aggregates="max(id::oid)")
        self.run_all("ALTER TABLE t ALTER id TYPE oid")
        self.check("(2801,1,4294967295)")

    def test_so_does_a_new_collation(self) -> None:
        if not self.session.execute("SELECT FROM pg_collation WHERE collname = 'und-x-icu'"):
            self.skipTest("the server lacks ICU")
        self.run_all("ALTER TABLE t ADD word text", "INSERT INTO t VALUES (0, 'a'), (0, 'B')")
        self.run_all("SELECT cbo.analyze('t')")
        self.check("(a,B)", aggregates='max(word), max(word COLLATE "und-x-icu")')
        self.run_all('ALTER TABLE t ALTER word TYPE text COLLATE "und-x-icu"')
        self.check("(B)", aggregates="max(word)")

    def test_a_rolled_back_column_leaves_its_number_to_the_next(self) -> None:
        for default, expected in (("5", "(2800,5)"), ("7", "(2800,7)"), ("NULL", "(0,)")):
            self.run_all("BEGIN", f"ALTER TABLE t ADD extra int DEFAULT {default}")
            self.check(expected, aggregates="count(extra), max(extra)")
            self.run_all("ROLLBACK")

    def test_a_table_shrinks_and_grows_back_to_its_size(self) -> None:
        self.check("(2800,1,2800)")
        self.run_all("DELETE FROM t WHERE id > 1000", "VACUUM t")
        self.run_all("INSERT INTO t SELECT generate_series(5001, 6800)", "VACUUM t")
        self.check("(2800,1,6800)")
        self.run_all("DELETE FROM t WHERE id > 700", "VACUUM t")
        self.assertEqual(self.check("(700,1,700)").total, 1)

    def test_rewrites_move_the_rows(self) -> None:
        self.run_all("PREPARE total AS " + QUERY, "EXECUTE total")
        self.run_all("DELETE FROM t WHERE id = 1", "VACUUM FULL t")
        self.assertEqual(self.session.execute("EXECUTE total"), [("2799", "2", "2800")])
        self.run_all("BEGIN", "TRUNCATE t")
        self.assertEqual(self.session.execute("EXECUTE total"), [("0", None, None)])
        self.run_all("ROLLBACK")
        self.assertEqual(self.session.execute("EXECUTE total"), [("2799", "2", "2800")])

    def test_a_copied_database_has_the_same_oids_and_goes_its_own_way(self) -> None:
        self.session.close()
        with self.cluster.connect("template1") as session:
            session.execute("CREATE DATABASE twin TEMPLATE postgres STRATEGY file_copy")
        self.session, twin = self.connect(), self.connect(database="twin")
        self.assertEqual(self.check("(2800,1,2800)", twin).by_map, ZONES)
        twin.execute("DELETE FROM t WHERE id = 1")
        self.check("(2799,2,2800)", twin)
        self.check("(2800,1,2800)")

    def test_a_prepared_transaction_commits_without_a_session(self) -> None:
        self.run_all("BEGIN", "DELETE FROM t WHERE id = 1", "PREPARE TRANSACTION 'later'")
        self.check("(2800,1,2800)")
        self.run_all("COMMIT PREPARED 'later'")
        self.check("(2799,2,2800)")

    def test_a_snapshot_does_not_list_many_subtransactions(self) -> None:
        writer = self.connect()
        writer.execute("BEGIN" + "; SAVEPOINT s; INSERT INTO t VALUES (5)" * 70)
        writer.execute("SAVEPOINT s; DELETE FROM t WHERE id = 1")
        self.run_all("SELECT pg_current_xact_id()")  # Now those xids are below every xmax.
        self.check("(2800,1,2800)")
        self.check("(2869,2,2800)", writer)
        self.check("(2800,1,2800)")
        writer.execute("COMMIT")
        self.check("(2869,2,2800)")

    def test_an_old_snapshot_sees_rows_outside_a_partitions_bounds(self) -> None:
        self.run_all("CREATE TABLE whole (id int) PARTITION BY RANGE (id)")
        self.addCleanup(self.session.execute, "DROP TABLE whole")
        self.check_old_snapshot(
            "id <= 2000", "ALTER TABLE whole ATTACH PARTITION t FOR VALUES FROM (1) TO (2001)"
        )

    def test_or_outside_those_that_a_new_sibling_leaves_to_the_default(self) -> None:
        self.run_all("CREATE TABLE whole (id int) PARTITION BY LIST (id)")
        self.addCleanup(self.session.execute, "DROP TABLE whole")
        self.run_all("ALTER TABLE whole ATTACH PARTITION t DEFAULT")
        self.check_old_snapshot(
            "(id IS NULL OR id <> 7)", "CREATE TABLE seven PARTITION OF whole FOR VALUES IN (7)"
        )

    def test_a_default_widens_without_a_word_to_its_own_partitions(self) -> None:
        self.run_all("CREATE TABLE whole (id int) PARTITION BY LIST (id)")
        self.addCleanup(self.session.execute, "DROP TABLE whole")
        self.run_all(
            "CREATE TABLE zero PARTITION OF whole FOR VALUES IN (0)",
            "CREATE TABLE rest PARTITION OF whole DEFAULT PARTITION BY RANGE (id)",
            "ALTER TABLE rest ATTACH PARTITION t FOR VALUES FROM (0) TO (9999)",
        )
        query = "SELECT count(*) FROM whole WHERE id IS NULL OR id <> 0"
        self.assertEqual(self.session.value(query), "2800")
        self.connect().execute("DROP TABLE zero; INSERT INTO whole VALUES (0)")
        self.assertEqual(self.session.value(query), "2800")

    def check_old_snapshot(self, condition: str, narrowing: str) -> None:
        query = f"SELECT {AGGREGATES} FROM t WHERE {condition}"
        expected = self.session.execute(query)
        with self.cluster.connect() as old:
            old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            self.run_all(f"DELETE FROM t WHERE NOT {condition}", narrowing)
            self.assertEqual(old.execute(query), expected)
        self.assertEqual(self.session.execute(query), expected)
        fresh = zones(self.session, query)
        self.assertEqual(fresh and fresh.answered_by, "statistics")

    def test_queries_renew_a_table_that_is_quicker_to_scan(self) -> None:
        self.run_all("INSERT INTO t SELECT 1 FROM generate_series(1, 50000)")
        self.run_all("ANALYZE t", "SET cbo.force_rewrites = off")
        runs = [self.check("(52800,1,2800)")]
        self.assertEqual(runs[0].answered_by, "scan")
        self.assertTrue(0 < runs[0].scanned < runs[0].total / 10, runs[0])
        while runs[-1].answered_by == "scan" and len(runs) < MOST_RENEWALS:
            runs.append(self.check("(52800,1,2800)"))
        self.assertEqual(self.check("(52800,1,2800)").scanned, 0)

    def test_shared_memory_forgets_the_oldest(self) -> None:
        self.run_all("DELETE FROM t WHERE id = 1")
        self.assertEqual(self.check("(2799,2,2800)").scanned, 1)
        self.run_all(
            "CREATE TABLE filler (padding char(700)) WITH (fillfactor = 10)",
            "INSERT INTO filler SELECT '' FROM generate_series(1, 1000)",
            "SELECT cbo.analyze('filler')",
        )
        for i in range(700):  # Each is another column, with 17 kB of bounds.
            word = f"{i:0250}"
            self.run_all(f"BEGIN; ALTER TABLE filler ADD word text DEFAULT '{word}'")
            self.assertEqual(self.session.value("SELECT max(word), min(word) FROM filler"), word)
            self.run_all("ROLLBACK")
        self.assertEqual(self.check("(2799,2,2800)").scanned, 1)


class DecodingSnapshotTest(ExactTest):
    settings = {  # noqa: RUF012
        "wal_level": "logical",
        "synchronous_standby_names": "absent",
        "synchronous_commit": "local",
    }

    def wait_for_row(self, source: str) -> None:
        wait_until(self.session, f"EXISTS (SELECT FROM {source})")

    def test_a_slots_snapshot_sees_a_commit_before_older_and_newer_ones_do(self) -> None:
        address = {"host": str(self.cluster.socket_dir), "port": str(PORT), "user": SUPERUSER}
        decoder = Connection(
            self.cluster.installation.libdir,
            {**address, "dbname": "postgres", "replication": "database"},
        )
        self.addCleanup(decoder.close)
        decoder.execute("LOAD 'pg_cbo'")
        decoder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

        # The slot waits for two generations of transactions, and the writer belongs to the third.
        first, second, writer = self.connect(), self.connect(), self.connect()
        begin = "BEGIN; SELECT pg_current_xact_id()::xid"
        awaited = "pg_locks WHERE NOT granted AND transactionid = '{}'"
        xid = first.value(begin)
        decoder.send("CREATE_REPLICATION_SLOT s TEMPORARY LOGICAL pgoutput USE_SNAPSHOT")
        self.wait_for_row(awaited.format(xid))
        xid = second.value(begin)
        first.execute("COMMIT")
        self.wait_for_row(awaited.format(xid))
        writer.send("SET synchronous_commit = on; DELETE FROM t WHERE id = 1")
        self.addCleanup(writer.cancel)
        self.wait_for_row("pg_stat_activity WHERE wait_event = 'SyncRep'")
        second.execute("COMMIT")
        slot = f"pg_stat_activity WHERE pid = {decoder.backend_pid}"
        blocked = f"{writer.backend_pid} = ANY (pg_blocking_pids(pid))"
        self.wait_for_row(f"{slot} AND (wait_event = 'ClientRead' OR {blocked})")
        if self.session.execute(f"SELECT FROM {slot} AND {blocked}"):
            self.skipTest("this release makes the slot wait for the commit")
        decoder.receive()

        self.check("(2799,2,2800)", decoder)
        self.run_all("SELECT pg_current_xact_id()")
        self.check("(2800,1,2800)")


class SkippedWalTest(ExactTest):
    settings = {"wal_level": "minimal", "max_wal_senders": 0, "wal_skip_threshold": 0}  # noqa: RUF012

    def test_pages_that_were_never_logged_are_trusted_only_after_vacuum(self) -> None:
        self.run_all(f"BEGIN; TRUNCATE t; {FILL}; SELECT cbo.analyze('t')")
        self.check("(2800,1,2800)")
        self.run_all("DELETE FROM t WHERE id = 1")
        self.check("(2799,2,2800)")
        self.run_all("COMMIT")
        self.assertEqual(self.check("(2799,2,2800)").scanned, ZONES)
        self.run_all("VACUUM t", QUERY)
        self.assertEqual(self.check("(2799,2,2800)").by_map, ZONES)


class RecoveryTest(ExactTest):
    def test_a_standby_follows_its_primary_and_is_promoted(self) -> None:
        with standby_of(self.cluster) as standby:
            reader, old, replay = (self.connect(standby) for _ in range(3))
            self.assertEqual(self.check("(2800,1,2800)", reader).by_map, ZONES)

            self.run_all("BEGIN", "DELETE FROM t WHERE id = 1")
            wait_for_replay(self.connect(), replay)
            self.assertEqual(self.check("(2800,1,2800)", reader).scanned, 1)
            old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            self.run_all("COMMIT")
            wait_for_replay(self.session, replay)
            self.assertEqual(self.check("(2799,2,2800)", reader).scanned, 1)
            self.assertEqual(self.check("(2799,2,2800)", reader).scanned, 0)
            self.check("(2800,1,2800)", old)
            old.execute("COMMIT")

            self.run_all("UPDATE t SET id = 9000 WHERE id = 1500", "VACUUM t")
            wait_for_replay(self.session, replay)
            self.check("(2799,2,9000)", reader)
            self.assertEqual(self.check("(2799,2,9000)", reader).by_map, ZONES)

            self.run_all("BEGIN", "INSERT INTO t VALUES (-1)")
            wait_for_replay(self.connect(), replay)
            self.check("(2799,2,9000)", reader)
            self.assertEqual(reader.value("SELECT pg_promote()"), "t")
            reader.execute("DELETE FROM t WHERE id = 9000")
            self.check("(2798,2,2800)", reader)
            self.run_all("ROLLBACK")

    def test_a_stored_certificate_is_newer_than_the_snapshot_that_loads_it(self) -> None:
        with standby_of(self.cluster) as standby:
            old = self.connect(standby)
            old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            self.run_all("INSERT INTO t VALUES (9000)", "SELECT cbo.analyze('t')")
            wait_for_replay(self.session, self.connect(standby))
            self.assertEqual(self.check("(2800,1,2800)", old).scanned, 1)

    def kill_and_restart(self) -> None:
        postmaster = int((self.cluster.datadir / "postmaster.pid").read_text().split()[0])
        children = self.session.execute("SELECT pid FROM pg_stat_activity")
        for pid in (postmaster, *(int(str(row[0])) for row in children)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.cluster.stop(immediately=True)
        self.cluster.start()
        self.assertIn("automatic recovery in progress", self.cluster.log_path.read_text())
        self.session = self.connect()

    def test_the_server_is_killed(self) -> None:
        self.kill_and_restart()
        self.assertEqual(self.check("(2800,1,2800)").scanned, 0)

        self.run_all("CHECKPOINT", "DELETE FROM t WHERE id = 1")
        self.connect().execute("BEGIN; DELETE FROM t WHERE id = 2800")
        self.run_all("SELECT cbo.analyze('t')", "UPDATE t SET id = -5 WHERE id = 1000", "VACUUM t")
        self.check("(2799,-5,2800)")
        self.kill_and_restart()
        self.check("(2799,-5,2800)")

        # This commit may be lost, and its xid and LSNs used again.
        self.run_all("SET synchronous_commit = off", "INSERT INTO t VALUES (9000)", QUERY)
        self.kill_and_restart()
        self.run_all("INSERT INTO t VALUES (9001)")
        answer, scan = answer_and_scan(self.session, AGGREGATES)
        self.assertEqual(answer, scan)
        self.assertIn(answer, ("(2800,-5,9001)", "(2801,-5,9001)"))
