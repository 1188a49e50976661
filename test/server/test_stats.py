"""Statistics across sessions: concurrency, cancelling, dumps, memory and a standby."""

from __future__ import annotations

import contextlib
import re
import tempfile
import time
import unittest
from pathlib import Path

from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection, DatabaseError

from .waiting import PATIENCE_SECONDS, wait_until, wait_until_blocked

ROWS = "SELECT coalesce(sum(rows), -1) FROM cbo.table_stats WHERE relation = 't'::regclass"

# A gather of a column of points stops in this hash function while advisory lock 1 is taken.
GATE = """
    CREATE FUNCTION gated_hash(point) RETURNS int LANGUAGE sql
    AS 'SELECT pg_advisory_xact_lock_shared(1); SELECT $1[0]::int';
    CREATE OPERATOR CLASS gated_ops DEFAULT FOR TYPE point USING hash AS
    OPERATOR 1 ~=, FUNCTION 1 gated_hash(point);
    ALTER TABLE t ADD place point DEFAULT '(1,1)'
"""


class StatisticsTest(unittest.TestCase):
    cluster: Cluster

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        settings = {"max_locks_per_transaction": 10, "autovacuum": "off"}
        cls.cluster = stack.enter_context(temporary_cluster(find_installation(), settings))

    def setUp(self) -> None:
        self.database = self.create_database(self.id().rpartition(".")[2])
        self.first = self.connect()
        self.first.execute("CREATE EXTENSION pg_cbo")
        self.first.execute(
            "CREATE TABLE t AS SELECT i AS id, 'secret' || i % 2 AS word "
            "FROM generate_series(1, 100) i"
        )
        self.second = self.connect()

    def create_database(self, name: str) -> str:
        with self.cluster.connect() as session:
            session.execute(f"CREATE DATABASE {name}")
        return name

    def connect(self, database: str = "") -> Connection:
        options = f"-c client_min_messages=error -c statement_timeout={PATIENCE_SECONDS}s"
        session = self.cluster.connect(database or self.database, options)
        self.addCleanup(session.close)
        return session

    def start_and_block(self, session: Connection, sql: str) -> None:
        session.send(sql)
        wait_until_blocked(self.connect(), session.backend_pid)

    def test_others_see_a_gather_when_it_commits(self) -> None:
        self.assertEqual(self.second.value(ROWS), "-1")
        self.first.execute("BEGIN; SELECT cbo.analyze('t')")
        self.assertEqual(self.second.value(ROWS), "-1")
        self.first.execute("COMMIT")
        self.assertEqual(self.second.value(ROWS), "100")
        self.first.execute("SELECT cbo.drop_stats('t')")
        self.assertEqual(self.second.value(ROWS), "-1")

    def test_a_gather_blocks_no_writer_and_can_be_cancelled(self) -> None:
        self.first.execute("SELECT cbo.analyze('t')")
        self.first.execute(GATE)
        self.second.execute("SELECT pg_advisory_lock(1)")
        self.start_and_block(self.first, "SELECT cbo.analyze('t')")
        self.second.execute("INSERT INTO t VALUES (101); UPDATE t SET id = -id; TABLE t")
        self.first.cancel()
        with self.assertRaises(DatabaseError) as raised:
            self.first.receive()
        self.assertEqual(raised.exception.sqlstate, "57014")
        self.assertEqual(self.first.value(ROWS), "100")

    def check_gathers_take_turns(self, first_gather: str) -> None:
        self.second.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1")
        self.first.execute(f"BEGIN; {first_gather}; INSERT INTO t VALUES (101)")
        self.start_and_block(self.second, "SELECT cbo.analyze('t')")
        self.first.execute("COMMIT")
        self.second.receive()
        self.second.execute("COMMIT")
        self.assertEqual(self.first.value(ROWS), "101")

    def test_two_gathers_of_a_table_both_succeed(self) -> None:
        self.check_gathers_take_turns("SELECT cbo.analyze('t')")

    def test_a_gather_of_many_tables_keeps_no_locks_on_them(self) -> None:
        for number in range(20):
            self.first.execute(f"CREATE TABLE t{number} (a int)")
        self.first.execute("BEGIN; SELECT cbo.analyze()")
        self.second.execute("BEGIN; LOCK t NOWAIT; ROLLBACK")
        self.first.execute("ROLLBACK")
        self.check_gathers_take_turns("SELECT cbo.analyze()")

    def test_drop_deletes_values_without_the_library(self) -> None:
        self.first.execute("SELECT cbo.analyze('t')")
        self.second.execute("SET session_replication_role = replica; DROP TABLE t")
        self.assertEqual(self.second.value("SELECT count(*) FROM cbo.stored_rows()"), "0")
        loaded = "SELECT count(*) FROM pg_settings WHERE name = 'cbo.enable'"
        self.assertEqual(self.second.value(loaded), "0")

    def test_another_session_replaces_the_extension(self) -> None:
        self.first.execute("SELECT cbo.analyze('t')")
        self.assertEqual(self.first.value(ROWS), "100")
        self.second.execute("DROP EXTENSION pg_cbo")
        self.assertEqual(self.first.value("SELECT count(*) FROM t JOIN t u USING (id)"), "100")
        self.second.execute("CREATE EXTENSION pg_cbo")
        self.assertEqual(self.first.value(ROWS), "-1")
        self.second.execute("SELECT cbo.analyze('t')")
        self.assertEqual(self.first.value(ROWS), "100")

    def test_a_dump_has_exclusions_and_no_statistics(self) -> None:
        self.first.execute("ALTER TABLE t DROP id, ADD id int; SELECT cbo.analyze('t')")
        self.first.execute("SELECT cbo.exclude_column('t', 'id')")
        copy = self.create_database("restored")
        with tempfile.TemporaryDirectory() as directory:
            dump = str(Path(directory, "dump.sql"))
            self.cluster.run_client("pg_dump", "--file", dump, self.database)
            self.assertNotIn("COPY cbo.stored_stats", Path(dump).read_text())
            self.cluster.psql("--file", dump, dbname=copy)
        restored = self.connect(copy)
        self.assertEqual(restored.value(ROWS), "-1")
        restored.execute("SELECT cbo.analyze()")
        states = "SELECT string_agg(column_name || ' ' || state, ', ') FROM cbo.describe('t')"
        self.assertEqual(restored.value(states), "word current, id missing")

    def test_binary_input_of_sketches_is_checked(self) -> None:
        def load(sketch: bytes) -> None:
            header = b"PGCOPY\n\xff\r\n\0" + bytes(8)
            row = b"\0\1" + len(sketch).to_bytes(4, "big") + sketch
            self.first.copy_from("COPY sketches FROM STDIN BINARY", [header, row, b"\xff\xff"])

        self.first.execute("CREATE TABLE sketches (sketch cbo.hll)")
        sent = self.first.value("SELECT encode(cbo.hll_send(cbo.hll_agg(word)), 'hex') FROM t")
        load(bytes.fromhex(sent))
        with self.assertRaises(DatabaseError) as raised:
            load(bytes.fromhex(sent)[:-1])
        self.assertEqual(raised.exception.sqlstate, "22P03")
        self.assertEqual(self.first.value("SELECT cbo.hll_count(sketch) FROM sketches"), "2")

    @unittest.skipUnless(Path("/proc/self/status").exists(), "needs Linux's /proc")
    def test_memory_stays_within_maintenance_work_mem(self) -> None:
        def private_kilobytes() -> int:
            status = Path(f"/proc/{self.second.backend_pid}/status").read_text()
            return int(re.findall(r"RssAnon:\s+(\d+)", status)[0])

        limit = 16 * 1024
        self.first.execute(
            "CREATE TABLE wide AS SELECT i, repeat(md5((i / 2)::text), 25) AS a, "
            "repeat(md5((i % 9000)::text), 10) AS b FROM generate_series(1, 80000) i"
        )
        self.second.execute(f"SET maintenance_work_mem = {limit}; SELECT cbo.analyze('t')")
        peak = before = private_kilobytes()
        self.second.send("SELECT cbo.analyze('wide')")
        gathered = "SELECT count(rows) FROM cbo.table_stats WHERE relation = 'wide'::regclass"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.first.value(gathered) == "0" and time.monotonic() < deadline:
            peak = max(peak, private_kilobytes())
        self.second.receive()
        self.assertLess(peak - before, limit)

    def test_a_standby_reads_statistics(self) -> None:
        self.first.execute("SELECT cbo.analyze('t')")
        with tempfile.TemporaryDirectory() as directory:
            self.cluster.run_client(
                "pg_basebackup", "-D", directory, "-R", "-c", "fast", "--no-sync"
            )
            standby = Cluster(self.cluster.installation, Path(directory), self.cluster.settings)
            with standby, standby.connect(self.database) as session:
                self.assertEqual(session.value(ROWS), "100")
                self.first.execute(
                    "SET synchronous_commit = on; INSERT INTO t VALUES (0); SELECT cbo.analyze('t')"
                )
                wait_until(session, f"({ROWS}) = 101")
                with self.assertRaises(DatabaseError) as raised:
                    session.execute("SELECT cbo.analyze('t')")
                self.assertEqual(raised.exception.sqlstate, "25006")
