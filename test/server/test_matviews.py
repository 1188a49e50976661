"""Materialized views across dumps, restarts and replication, and under concurrent writes."""

from __future__ import annotations

import contextlib
import random
import tempfile
import threading
import unittest
from pathlib import Path

from test.harness import system
from test.harness.cluster import PORT, SUPERUSER, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection
from test.server.exact_support import standby_of, wait_for_replay

from .waiting import wait_until

TOTALS = "SELECT k, sum(v) FROM facts GROUP BY k"
SCHEMA = f"""
    CREATE EXTENSION pg_cbo;
    CREATE TABLE facts AS SELECT n AS id, n % 5 AS k, n AS v FROM generate_series(1, 5000) n;
    ANALYZE facts;
    CREATE MATERIALIZED VIEW totals AS {TOTALS};
    CREATE UNIQUE INDEX ON totals (k)
"""
# One snapshot serves both halves, and the view has no "v + 0".
DIFFERENCE = "SELECT (SELECT sum(v) FROM facts) - (SELECT sum(v + 0) FROM facts)"
PRELOAD = "-c session_preload_libraries=pg_cbo"
WRITER_STEPS = 60


def reads_view(session: Connection, statement: str = TOTALS) -> bool:
    return "totals" in session.value(f"EXPLAIN (FORMAT JSON) {statement}")


class MatviewTest(unittest.TestCase):
    def setUp(self) -> None:
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.cluster = self.stack.enter_context(temporary_cluster(find_installation()))
        self.owner = self.connect()
        self.owner.execute(SCHEMA)
        self.owner.execute("SELECT cbo.enable_rewrite('totals')")

    def connect(self, database: str = "postgres", options: str = PRELOAD) -> Connection:
        return self.stack.enter_context(self.cluster.connect(database, options=options))

    def test_an_offer_survives_a_dump(self) -> None:
        self.owner.execute("SELECT cbo.enable_rewrite('totals', '5 minutes')")
        dump = str(Path(self.stack.enter_context(tempfile.TemporaryDirectory()), "dump.sql"))
        command = [str(self.cluster.installation.bindir / "pg_dump"), "--file", dump, "postgres"]
        system.run(command, env=self.cluster.client_environment())
        self.owner.execute("CREATE DATABASE restored")
        self.cluster.psql("--file", dump, dbname="restored")
        restored = self.connect("restored")
        offers = restored.execute("SELECT matview, staleness, state FROM cbo.offered_views")
        self.assertEqual(offers, [("totals", "00:05:00", "fresh")])
        self.assertTrue(reads_view(restored))

    def test_a_view_stays_usable_after_a_crash_and_notices_a_write_before_one(self) -> None:
        for write, is_usable in (("SELECT", True), ("DELETE FROM facts WHERE id = 1", False)):
            self.connect(options="").execute(f"BEGIN; {write}; COMMIT; CHECKPOINT")
            self.cluster.stop(immediately=True)
            self.cluster.start()
            session = self.connect(options=f"{PRELOAD} -c cbo.force_rewrites=on")
            self.assertEqual(reads_view(session), is_usable)

    def test_a_standby_follows_writes_and_refreshes(self) -> None:
        self.owner.execute("SET synchronous_commit = on")
        standby = self.stack.enter_context(standby_of(self.cluster))
        options = f"{PRELOAD} -c cbo.force_rewrites=on"
        reader = self.stack.enter_context(standby.connect(options=options))
        stock = self.connect(options="")
        reader.execute(f"PREPARE difference AS {DIFFERENCE}")
        for statement, is_usable in (
            ("VACUUM facts", True),
            ("DELETE FROM facts WHERE id = 1", False),
            ("REFRESH MATERIALIZED VIEW CONCURRENTLY totals", True),
            ("TRUNCATE facts; INSERT INTO facts VALUES (1, 1, 1)", False),
            ("REFRESH MATERIALIZED VIEW totals", True),
        ):
            with self.subTest(statement):
                self.owner.execute(statement)
                wait_for_replay(self.owner, reader)
                self.assertEqual(reader.value("EXECUTE difference"), "0")
                self.assertCountEqual(reader.execute(TOTALS), stock.execute(TOTALS))
                self.assertEqual(reads_view(reader), is_usable)

    def test_a_write_by_logical_replication_is_noticed(self) -> None:
        source = temporary_cluster(find_installation(), {"wal_level": "logical"})
        publisher = self.stack.enter_context(source)
        writer = self.stack.enter_context(publisher.connect())
        writer.execute("CREATE TABLE facts (id int, k int, v int)")
        writer.execute("CREATE PUBLICATION changes FOR TABLE facts")
        address = f"host={publisher.socket_dir} port={PORT} user={SUPERUSER} dbname=postgres"
        self.owner.execute(f"CREATE SUBSCRIPTION s CONNECTION '{address}' PUBLICATION changes")
        self.stack.callback(self.owner.execute, "DROP SUBSCRIPTION s")
        self.owner.execute(f"SET cbo.force_rewrites = on; PREPARE difference AS {DIFFERENCE}")
        self.assertTrue(reads_view(self.owner, "EXECUTE difference"))
        writer.execute("INSERT INTO facts VALUES (0, 0, 7)")
        wait_until(self.owner, "EXISTS (SELECT FROM facts WHERE id = 0)")
        self.assertEqual(self.owner.value("EXECUTE difference"), "0")
        self.assertFalse(reads_view(self.owner))

    def test_an_offer_reaches_the_prepared_plans_of_other_sessions(self) -> None:
        reader = self.connect()
        reader.execute(f"PREPARE q AS {TOTALS}")
        for function, is_used in (("disable", False), ("enable", True), ("disable", False)):
            self.owner.execute(f"SELECT cbo.{function}_rewrite('totals')")
            self.assertEqual(reads_view(reader, "EXECUTE q"), is_used)

    def test_answers_stay_right_while_others_write_and_refresh(self) -> None:
        def change(session: Connection, statements: list[str]) -> None:
            dice = random.Random(len(statements))
            for _ in range(WRITER_STEPS):
                session.execute(dice.choice(statements))

        write = "UPDATE facts SET v = v + 1 WHERE id = (SELECT 1 + (random() * 4000)::int)"
        refresh = "REFRESH MATERIALIZED VIEW totals"
        concurrently = refresh.replace("VIEW", "VIEW CONCURRENTLY")
        pause = "SELECT pg_sleep(0.01)"
        unloaded = [f"BEGIN; {write}; {pause}; COMMIT", "VACUUM facts", concurrently, pause, pause]
        threads = [
            threading.Thread(target=change, args=(self.connect(options=""), unloaded)),
            threading.Thread(target=change, args=(self.owner, [refresh, concurrently, pause])),
        ]
        reader = self.connect(options=f"{PRELOAD} -c cbo.force_rewrites=on")
        reader.execute(f"PREPARE difference AS {DIFFERENCE}")
        differences = {reader.value(DIFFERENCE)}
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            differences |= {reader.value(DIFFERENCE), reader.value("EXECUTE difference")}
        self.assertEqual(differences, {"0"})
        self.assertEqual(reader.value("SELECT uses > 0 AND misses > 0 FROM cbo.offered_views"), "t")
