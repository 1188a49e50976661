"""Attached hints across sessions, restarts and dumps; counts across sessions and databases."""

from __future__ import annotations

import contextlib
import tempfile
import unittest
from pathlib import Path

from test.harness import system
from test.harness.cluster import temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection, quote_literal

from .waiting import wait_until_blocked

SCHEMA = """
    CREATE EXTENSION pg_cbo;
    CREATE TABLE large AS SELECT i % 10 AS k FROM generate_series(1, 10000) i;
    CREATE TABLE small AS SELECT generate_series(0, 9) AS k;
    ANALYZE
"""
JOIN = "SELECT l.k FROM large l JOIN small s ON s.k = l.k"
ATTACH = f"SELECT cbo.attach_hints(cbo.query_id({quote_literal(JOIN)}), 'MAPJOIN(l)', '{JOIN}')"


def build_side(session: Connection, statement: str = JOIN) -> str:
    """The alias on the last line of the plan."""
    return str(session.execute(f"EXPLAIN (COSTS OFF) {statement}")[-1][0]).split()[-1]


class SessionsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        settings = {"session_preload_libraries": "pg_cbo", "autovacuum": "off"}
        self.cluster = self.stack.enter_context(temporary_cluster(find_installation(), settings))
        self.admin = self.connect()
        self.admin.execute(SCHEMA)

    def connect(self, database: str = "postgres") -> Connection:
        return self.stack.enter_context(self.cluster.connect(database))

    def test_attaching_replans_the_statements_of_other_sessions(self) -> None:
        user = self.connect()
        self.assertEqual(user.value("SHOW compute_query_id"), "auto")
        user.execute(f"PREPARE joined AS {JOIN}")
        self.assertEqual(build_side(user, "EXECUTE joined"), "s")

        self.admin.execute(f"BEGIN; {ATTACH}")
        self.assertEqual(build_side(user, "EXECUTE joined"), "s")
        self.admin.execute("COMMIT")
        self.assertEqual(build_side(user, "EXECUTE joined"), "l")
        self.assertEqual(build_side(self.connect()), "l")

        self.admin.execute("SELECT cbo.detach_hints(query_id) FROM cbo.attached_hints")
        self.assertEqual(build_side(user, "EXECUTE joined"), "s")

    def test_attached_hints_reach_a_function_that_has_run(self) -> None:
        user = self.connect()
        user.execute(
            "CREATE FUNCTION f() RETURNS SETOF int LANGUAGE plpgsql "
            f"AS 'BEGIN RETURN QUERY {JOIN}; END'; SELECT count(*) FROM f()"
        )
        self.admin.execute(ATTACH.replace("MAPJOIN(l)", "MAPJOIN(absent)"))
        self.assertEqual(user.value("SELECT count(*) FROM f()"), "10000")
        self.assertIn('hint "MAPJOIN(absent)" was not used', "".join(user.notices))

    def test_a_restore_reaches_other_sessions_and_replans_nothing(self) -> None:
        self.admin.execute(f"BEGIN; {ATTACH}")
        dumped = self.admin.value(
            "SELECT format('%s; ALTER FUNCTION %s DEPENDS ON EXTENSION pg_cbo', "
            "pg_get_functiondef(oid), oid::regproc) FROM pg_proc WHERE proname ~ '^hints for'"
        )
        self.admin.execute(
            "ROLLBACK; SELECT cbo.attach_hints(i, 'NO_CBO') FROM generate_series(1, 1000) i;"
            "CREATE FUNCTION planned() RETURNS int IMMUTABLE LANGUAGE plpgsql "
            "AS $$ BEGIN RAISE NOTICE 'planned'; RETURN 1; END $$"
        )
        user = self.connect()
        user.execute("PREPARE other AS SELECT planned(); EXECUTE other")
        self.assertEqual(build_side(user), "s")
        self.admin.execute(dumped)
        self.assertEqual(build_side(user), "l")
        user.execute("EXECUTE other")
        self.assertEqual(len(user.notices), 1)
        self.admin.execute("DROP EXTENSION pg_cbo; DROP SCHEMA cbo")
        self.assertEqual(build_side(user), "s")

    def test_two_sessions_attach_to_one_id_in_turn(self) -> None:
        other = self.connect()
        self.admin.execute("BEGIN; SELECT cbo.attach_hints(1, 'NO_CBO', 'first')")
        other.send(
            "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT cbo.attach_hints(1, 'NO_CBO', 'last')"
        )
        wait_until_blocked(self.admin, other.backend_pid)
        self.admin.execute("COMMIT")
        other.receive()
        other.execute("COMMIT")
        self.assertEqual(self.admin.execute("SELECT note FROM cbo.attached_hints"), [("last",)])

    def test_attached_hints_survive_a_restart_and_a_dump(self) -> None:
        self.admin.execute(ATTACH)
        self.admin.execute("CREATE DATABASE restored")
        self.cluster.stop()
        self.cluster.start()
        self.assertEqual(build_side(self.connect()), "l")

        dump = str(Path(self.stack.enter_context(tempfile.TemporaryDirectory()), "dump.sql"))
        command = [str(self.cluster.installation.bindir / "pg_dump"), "--file", dump, "postgres"]
        system.run(command, env=self.cluster.client_environment())
        self.cluster.psql("--file", dump, dbname="restored")
        restored, listing = self.connect("restored"), "TABLE cbo.attached_hints"
        self.assertEqual(restored.execute(listing), self.connect().execute(listing))

        # Before 18 an id depends on the OIDs of the tables.
        if self.cluster.installation.version < 18:
            restored.execute(
                "SELECT cbo.attach_hints(cbo.query_id(note), hints, note) FROM cbo.attached_hints"
            )
        self.assertEqual(build_side(restored), "l")

    def test_counts_add_up_over_sessions_and_stay_with_their_database(self) -> None:
        self.admin.execute("CREATE DATABASE other")
        other = self.connect("other")
        other.execute(SCHEMA)
        other.execute("SELECT cbo.reset_activity()")
        for _ in range(10):
            self.connect("other").execute("SELECT /*+ ROW_COUNT(small, 1) */ * FROM small")
        other.execute("SELECT /*+ NO_CBO */ 1")
        other.execute(f"EXPLAIN (CBO) /*+ MAPJOIN(l) */ {JOIN}")
        self.admin.execute("SELECT cbo.reset_activity(); SET cbo.enable = off")
        counts = "SELECT database, statements, hinted, fallbacks FROM cbo.activity ORDER BY 1"
        self.assertEqual(
            self.admin.execute(counts), [("other", "12", "12", "1"), ("postgres", "0", "0", "0")]
        )
