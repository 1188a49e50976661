"""Re-execution and the conditional join, with other sessions, workers and extensions."""

from __future__ import annotations

import contextlib
import json
import unittest
from typing import ClassVar

from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection, DatabaseError

from .waiting import wait_until_blocked

SCHEMA = """
    CREATE EXTENSION pg_cbo;
    CREATE EXTENSION pg_stat_statements;
    CREATE TABLE orders AS SELECT i AS id, i % 2000 AS customer FROM generate_series(1, 200000) i;
    CREATE TABLE customers AS SELECT i AS id, i % 7 AS region FROM generate_series(0, 1999) i;
    ALTER TABLE customers ADD PRIMARY KEY (id);
    ANALYZE;
    SELECT cbo.analyze();
    CREATE FUNCTION after_lock() RETURNS int LANGUAGE plpgsql STABLE
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN 0; END'
"""
SERVER_SETTINGS = {
    "shared_preload_libraries": "pg_stat_statements,auto_explain",
    "session_preload_libraries": "pg_cbo",
    "pg_stat_statements.track_planning": "on",
    "autovacuum": "off",
    "jit": "off",
}
MISLED = """
    SET cbo.sampling_effort = 0; SET cbo.estimate_factor = 0.01; SET cbo.aggregate_pushdown = off;
    SET cbo.conditional_join = off; SET cbo.remember_observed_rows = off;
    SET max_parallel_workers_per_gather = 0
"""
PARALLEL = """
    SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
    SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0
"""
JOIN = "FROM orders o JOIN customers c ON c.id = o.customer WHERE o.id % 2 = 1"
TOTAL = f"SELECT sum(o.id + c.region) {JOIN}"
EXPECTED = str(sum(i + i % 2000 % 7 for i in range(1, 200001, 2)))


class AdaptiveTest(unittest.TestCase):
    cluster: ClassVar[Cluster]

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cls.cluster = stack.enter_context(temporary_cluster(find_installation(), SERVER_SETTINGS))
        with cls.cluster.connect() as session:
            session.execute(SCHEMA)

    def setUp(self) -> None:
        self.session, self.other = self.connect(), self.connect()
        self.reruns_before = self.reruns()

    def connect(self) -> Connection:
        session = self.cluster.connect()
        self.addCleanup(session.close)
        session.execute(MISLED)
        return session

    def reruns(self) -> int:
        return int(self.other.value("SELECT reexecutions FROM cbo.activity"))

    def assert_reruns(self, count: int) -> None:
        self.assertEqual(self.reruns() - self.reruns_before, count)

    def test_the_second_run_has_the_first_ones_snapshot(self) -> None:
        self.other.execute("SELECT pg_advisory_lock(1)")
        self.session.send(f"{TOTAL} AND o.id > (SELECT after_lock())")
        wait_until_blocked(self.other, self.session.backend_pid)
        self.other.execute("INSERT INTO orders VALUES (200001, 1)")
        self.addCleanup(self.other.execute, "DELETE FROM orders WHERE id = 200001")
        self.other.execute("SELECT pg_advisory_unlock(1)")
        self.assertEqual(self.session.receive()[0][0], EXPECTED)
        self.assert_reruns(1)

    def test_the_extended_protocol(self) -> None:
        self.assertEqual(self.session.value(f"{TOTAL} AND o.id > $1", ["0"]), EXPECTED)
        self.assert_reruns(1)

    def test_another_sessions_cached_plan_learns_too(self) -> None:
        for session in (self.session, self.other):
            session.execute("RESET cbo.remember_observed_rows")
        self.other.execute(f"PREPARE total AS {TOTAL} AND o.id > -1; EXPLAIN EXECUTE total")
        self.session.execute(f"{TOTAL} AND o.id > -1")
        explain = "EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE total"
        first, second = (json.loads(self.other.value(explain))[0]["Plan"] for _ in range(2))
        self.assertEqual(first["Outcome"], "planned again before it ran")
        self.assertNotIn("Outcome", second)
        self.assertIn("Hash Join", str(second))
        self.assert_reruns(1)

    def test_statement_statistics_count_one_call(self) -> None:
        self.session.execute("SELECT pg_stat_statements_reset()")
        self.session.execute(f"SELECT c.region, count(*) {JOIN} GROUP BY 1")
        self.session.execute("SELECT 'after', 1")
        counts = self.other.execute(
            "SELECT plans, calls, rows, toplevel, total_exec_time > 0 FROM pg_stat_statements"
            " WHERE query LIKE 'SELECT c.region%' OR query = 'SELECT $1, $2' ORDER BY rows"
        )
        self.assertEqual([" ".join(map(str, row)) for row in counts], ["1 1 1 t t", "1 1 7 t t"])
        self.assert_reruns(1)

    def test_auto_explain_logs_the_plan_that_gave_the_rows(self) -> None:
        self.session.execute(
            "SET auto_explain.log_analyze = on; SET auto_explain.log_verbose = on;"
            "SET auto_explain.log_min_duration = 0"
        )
        logged = len(self.cluster.log_path.read_text())
        self.session.execute(TOTAL)
        log = self.cluster.log_path.read_text()[logged:]
        self.assertEqual(log.count(f"Query Text: {TOTAL}"), 1)
        self.assertIn("Outcome: ran again, with a new plan", log)
        self.assertIn("Hash Join", log)

    def test_a_parallel_plan_is_abandoned_with_its_workers(self) -> None:
        self.session.execute(f"{PARALLEL}; SET cbo.force_rewrites = on")
        self.assertIn("Gather", self.session.value(f"EXPLAIN (FORMAT JSON) {TOTAL}"))
        for statement in (TOTAL, f"EXPLAIN (ANALYZE, BUFFERS) {TOTAL}") * 3:
            rows = self.session.execute(statement)
            self.assertTrue(statement != TOTAL or rows[0][0] == EXPECTED)
        self.assertGreater(self.reruns(), self.reruns_before)  # Workers may take all the rows.
        self.assertNotIn("WARNING", self.cluster.log_path.read_text())

    def test_an_error_in_the_second_run_undoes_the_overlay(self) -> None:
        self.session.execute("SET cbo.reexecution_overlay = 'work_mem = 77MB'")
        with self.assertRaisesRegex(DatabaseError, "division by zero"):
            self.session.execute(f"SELECT sum(c.region / (o.id - 199999)) {JOIN}")
        self.assert_reruns(1)
        self.assertNotEqual(self.session.value("SHOW work_mem"), "77MB")
        self.assertEqual(self.session.value(TOTAL), EXPECTED)

    def test_a_recheck_finds_the_partition_of_its_own_row(self) -> None:
        self.other.execute("""
            CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
            CREATE TABLE parts_0 PARTITION OF parts FOR VALUES FROM (0) TO (1000);
            CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (1000) TO (2000);
            CREATE TABLE parts_2 PARTITION OF parts FOR VALUES FROM (2000) TO (3000);
            INSERT INTO parts SELECT generate_series(0, 2999);
            CREATE TABLE picks AS SELECT i * 500 AS part, 0 AS turn FROM generate_series(0, 5) i;
            ANALYZE parts, picks
        """)
        self.addCleanup(self.other.execute, "DROP TABLE parts, picks")
        self.session.execute("SET enable_hashjoin = off; SET enable_mergejoin = off")

        # The second also prunes a partition as it starts.
        for condition in ("true", "p.id >= 1000 * sign(pg_backend_pid())::int"):
            query = f"""SELECT p.id FROM picks k JOIN parts p ON p.id = k.part WHERE {condition}
                        ORDER BY k.part DESC FOR UPDATE OF k"""
            expected = self.other.execute(f"SET cbo.enable = off; {query}")
            self.other.execute("BEGIN; UPDATE picks SET turn = turn + 1")
            self.session.send(query)
            wait_until_blocked(self.other, self.session.backend_pid)
            self.other.execute("COMMIT")
            self.assertEqual(self.session.receive(), expected)

    def test_a_conditional_join_rechecks_a_row_that_changed(self) -> None:
        self.session.execute("SET cbo.conditional_join = on; SET cbo.force_rewrites = on")
        locking = f"SELECT c.id, c.region {JOIN} AND c.region < 100 FOR UPDATE OF c"
        self.assertIn("Conditional Probe", self.session.value(f"EXPLAIN (FORMAT JSON) {locking}"))
        self.other.execute(
            "BEGIN; UPDATE customers SET region = CASE id WHEN 1997 THEN 50 ELSE 500 END"
            " WHERE id IN (1997, 1999)"
        )
        self.addCleanup(self.other.execute, "UPDATE customers SET region = id % 7 WHERE id > 1990")
        self.session.send(locking)
        wait_until_blocked(self.other, self.session.backend_pid)
        self.other.execute("COMMIT")
        rows = self.session.receive()
        self.assertEqual(len(rows), 100000 - 100)
        self.assertEqual({region for key, region in rows if key in ("1997", "1999")}, {"50"})
