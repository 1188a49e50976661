"""Standbys, logical replication, dumps, crashes, and removing pg_cbo."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
import unittest
from pathlib import Path

from test.harness.cluster import PORT, SUPERUSER, Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import ConnectionLost, DatabaseError
from test.harness.system import ROOT

from . import shop
from .exact_support import standby_of
from .test_stats import GATE
from .waiting import PATIENCE_SECONDS, wait_until, wait_until_blocked

SETTINGS = {**shop.SETTINGS, "wal_level": "logical", "synchronous_commit": "on"}
STATES = "SELECT relation, state, rows FROM cbo.table_stats ORDER BY relation::text"
STORED = """SELECT count(*), md5(string_agg(data, '' ORDER BY relid, kind, attnum, chunk))
    FROM cbo.stored_rows()"""
REFRESH_ALL = """DO $$ DECLARE name regclass; BEGIN
    FOR name IN SELECT oid FROM pg_class WHERE relkind = 'm' LOOP
        EXECUTE format('REFRESH MATERIALIZED VIEW %s', name);
    END LOOP;
END $$"""
WITHOUT_LIBRARY = "-c session_preload_libraries="


def documented_sql(heading: str) -> str:
    """The first block of SQL under a heading of the manual's page on operations."""
    section = (ROOT / "docs/operations.md").read_text().partition(f"## {heading}\n")[2]
    return section.partition("```sql\n")[2].partition("```")[0]


class OperationsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.cluster = self.stack.enter_context(temporary_cluster(find_installation(), SETTINGS))
        self.session = self.stack.enter_context(self.cluster.connect())
        self.folder = self.stack.enter_context(tempfile.TemporaryDirectory())

    def start_server_without_pg_cbo(self) -> Cluster:
        cluster = Cluster(self.cluster.installation, Path(self.folder, "plain"), {}, False)
        return self.stack.enter_context(cluster)

    def test_a_standby_plans_and_is_promoted(self) -> None:
        shop.open_shop(self.session)
        expected = shop.stock_answers(self.session)
        with standby_of(self.cluster) as standby, standby.connect() as session:
            self.assertEqual(shop.answers(session), expected)
            session.execute("SELECT pg_promote()")
            self.assertEqual(shop.answers(session), expected)
            session.execute("DELETE FROM orders WHERE id % 3 = 0; SELECT cbo.analyze()")
            self.assertNotEqual(shop.answers(session), expected)
            self.assertEqual(shop.answers(session), shop.stock_answers(session))
            self.assertIn(("orders", "current", "20000"), session.execute(STATES))

    def test_a_subscriber_needs_nothing_of_pg_cbo_and_gets_nothing(self) -> None:
        shop.open_shop(self.session)
        self.session.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        published = "SELECT DISTINCT schemaname FROM pg_publication_tables"
        self.assertEqual(self.session.execute(published), [("public",)])
        self.session.execute("SELECT pg_create_logical_replication_slot('all', 'test_decoding')")

        address = f"host={self.cluster.socket_dir} port={PORT} user={SUPERUSER} dbname=postgres"
        subscriber = self.stack.enter_context(self.start_server_without_pg_cbo().connect())
        subscriber.execute(shop.TABLES)
        subscriber.execute(f"CREATE SUBSCRIPTION s CONNECTION '{address}' PUBLICATION everything")
        wait_until(
            subscriber, "(SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel)"
        )

        self.session.execute(f"{shop.CHOICES}; REFRESH MATERIALIZED VIEW daily")
        with self.cluster.connect(options=WITHOUT_LIBRARY) as plain:
            plain.execute(REFRESH_ALL)
            plain.execute("DROP MATERIALIZED VIEW daily; DROP TABLE orders_late, days")
            self.assertEqual(plain.notices, [])
        orphans = "SELECT FROM cbo.stored_rows() WHERE relid NOT IN (SELECT oid FROM pg_class)"
        self.assertEqual(self.session.execute(orphans), [])
        subscriber.execute("ALTER SUBSCRIPTION s REFRESH PUBLICATION")
        self.session.execute("SELECT cbo.detach_hints(query_id) FROM cbo.attached_hints")
        self.session.execute("INSERT INTO regions VALUES (10, 'the last change')")
        wait_until(subscriber, "(SELECT count(*) = 11 FROM regions)")

        # This plugin reports the changes to every kind of relation.
        decoded = """SELECT DISTINCT data FROM pg_logical_slot_get_changes('all', NULL, NULL)
            WHERE data LIKE 'table cbo.%'"""
        self.assertEqual(
            self.session.execute(decoded), [("table cbo.stored_stats: DELETE: (no-tuple-data)",)]
        )

    def test_maintenance_of_everything_keeps_the_store_whole_and_closed(self) -> None:
        shop.open_shop(self.session)
        stored = self.session.execute(STORED)
        plain = self.stack.enter_context(self.cluster.connect(options=WITHOUT_LIBRARY))
        commands = [REFRESH_ALL, "VACUUM FULL cbo.stored_stats", "REINDEX SCHEMA cbo", "ANALYZE"]
        for command in [*commands, "REINDEX SCHEMA CONCURRENTLY cbo"]:
            with self.subTest(command):
                plain.execute(command)
                with self.assertRaisesRegex(DatabaseError, "has not been populated"):
                    plain.execute("TABLE cbo.stored_stats")
                self.assertEqual(self.session.execute(STORED), stored)
        self.assertEqual(plain.execute("SELECT FROM pg_settings WHERE name = 'cbo.enable'"), [])
        self.assertIn(("orders", "current", "30000"), self.session.execute(STATES))

        # With the library, it does not even keep others from planning.
        self.session.execute(f"BEGIN; {REFRESH_ALL}")
        self.session.execute("REFRESH MATERIALIZED VIEW CONCURRENTLY cbo.stored_stats")
        with self.cluster.connect(options="-c lock_timeout=10s") as other:
            self.assertEqual(other.value(shop.HINTED), "600")
        self.session.execute("COMMIT")
        self.assertEqual(self.session.value("SELECT state FROM cbo.offered_views"), "fresh")

    def test_a_gather_during_a_concurrent_reindex_is_not_lost(self) -> None:
        shop.open_shop(self.session)
        with self.cluster.connect() as reader, self.cluster.connect() as reindexer:
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            reindexer.send("REINDEX INDEX CONCURRENTLY cbo.stored_stats_key")
            phase = "(SELECT phase FROM pg_stat_progress_create_index)"
            wait_until(self.session, f"{phase} = 'waiting for old snapshots'")
            self.session.execute("DELETE FROM orders WHERE id > 100; SELECT cbo.analyze('orders')")
            reader.execute("COMMIT")
            reindexer.receive()
        self.assertIn(("orders", "current", "100"), self.session.execute(STATES))

    def test_tables_can_be_dropped_when_the_libraries_are_missing(self) -> None:
        shop.open_shop(self.session)
        libraries = list(self.cluster.socket_dir.rglob("pg_cbo*.so"))  # The server's own copies.
        self.assertEqual(len(libraries), 2)
        for library in libraries:
            library.unlink()
        with self.cluster.connect(options=WITHOUT_LIBRARY) as plain:
            plain.execute("DROP TABLE days")
            self.assertIn("could not delete the statistics", "".join(plain.notices))
            plain.execute("DROP EXTENSION pg_cbo; DROP SCHEMA cbo")

    def test_a_parallel_dump_of_a_standby_keeps_every_choice(self) -> None:
        shop.open_shop(self.session)
        chosen = self.session.execute(shop.STORED_CHOICES)
        self.assertEqual(len(chosen), 5)
        dump = f"{self.folder}/dump"
        with standby_of(self.cluster) as standby:
            standby.run_client("pg_dump", "-Fd", "-j2", "-f", dump)
        self.session.execute("CREATE DATABASE restored")
        self.cluster.run_client("pg_restore", "-j2", "--exit-on-error", "-d", "restored", dump)
        with self.cluster.connect("restored") as session:
            self.assertEqual(session.execute(shop.STORED_CHOICES), chosen)
            self.assertEqual(shop.answers(session), shop.stock_answers(self.session))
            session.execute("DROP EXTENSION pg_cbo; DROP SCHEMA cbo")

    def test_after_the_documented_removal_a_dump_needs_no_pg_cbo(self) -> None:
        shop.open_shop(self.session)
        expected = shop.stock_answers(self.session)
        self.session.execute(documented_sql("Removing pg_cbo").replace(" app ", " postgres "))
        self.assertEqual(shop.answers(self.session), expected)
        self.cluster.run_client("pg_dump", "-f", f"{self.folder}/dump")
        plain = self.start_server_without_pg_cbo()
        plain.psql("-q", "-f", f"{self.folder}/dump")
        with plain.connect() as session:
            self.assertEqual(shop.answers(session), expected)
            self.assertEqual(session.value("SELECT to_regnamespace('cbo') IS NULL"), "t")

    def test_a_gather_that_is_killed_leaves_the_earlier_statistics(self) -> None:
        shop.open_shop(self.session)
        self.session.execute(f"CREATE TABLE t AS SELECT generate_series(1, 100) AS id; {GATE}")
        self.session.execute("DELETE FROM orders WHERE id > 100; SELECT pg_advisory_lock(1)")
        with self.cluster.connect() as victim:
            victim.send("SELECT cbo.analyze('orders'), cbo.analyze('t')")
            wait_until_blocked(self.session, victim.backend_pid)
            os.kill(victim.backend_pid, signal.SIGKILL)
        with self.assertRaises(ConnectionLost):
            self.session.execute(f"SELECT pg_sleep({PATIENCE_SECONDS})")
        self.cluster.wait_until_ready()
        with self.cluster.connect() as session:
            self.assertIn(("orders", "stale", "30000"), session.execute(STATES))
            self.assertEqual(shop.answers(session), shop.stock_answers(session))
            session.execute("SELECT cbo.analyze()")
            self.assertIn(("orders", "current", "100"), session.execute(STATES))
            self.assertEqual(session.notices, [])
