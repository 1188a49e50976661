"""Planning reads tables and runs filters. It must be harmless wherever a query may be planned."""

from __future__ import annotations

import contextlib
import json
import tempfile
import unittest
from pathlib import Path
from typing import Any, ClassVar

from test.harness import system
from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection

SETTINGS = {
    "session_preload_libraries": "pg_cbo",
    "autovacuum": "off",
    "cbo.sampling_effort": "1e6",
}

SCHEMA = """
    CREATE EXTENSION pg_cbo;
    SET cbo.autogather = off;
    CREATE TABLE gathered AS SELECT i AS id, i % 10 AS kind FROM generate_series(1, 5000) i;
    CREATE TABLE unseen AS TABLE gathered;
    CREATE TABLE indexed AS TABLE gathered;
    ALTER TABLE indexed ADD PRIMARY KEY (id);
    ANALYZE gathered, indexed;
    SELECT cbo.analyze('gathered');
    CREATE FUNCTION plan_of(query text) RETURNS text PARALLEL SAFE LANGUAGE plpgsql AS $$
    DECLARE
        plan text;
    BEGIN
        EXECUTE 'EXPLAIN (CBO, FORMAT JSON) ' || query INTO plan;
        RETURN plan;
    END $$;
    CREATE FUNCTION value_of(query text) RETURNS text STABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
    DECLARE
        value text;
    BEGIN
        EXECUTE query INTO value;
        RETURN value;
    END $$
"""

# Each table is estimated from another kind of sample.
JOIN = """
    SELECT sum(g.id) FROM gathered g JOIN unseen u USING (id) JOIN indexed i USING (id)
    WHERE g.kind = 3 AND u.kind < 5 AND i.id < 50
"""
SOURCES = {"g": "sample", "u": "block sample", "i": "index probe"}
ANSWER = str(3 + 13 + 23 + 33 + 43)

# The filter fails on sampled rows, but not on the one that the query reads.
FALLIBLE = "SELECT id FROM unseen WHERE 10 / kind > 0 LIMIT 1"


def scan_sources(plan: str) -> dict[str, str]:
    def walk(node: dict[str, Any]) -> dict[str, str]:
        found = {node["Alias"]: node["Source"]} if node["Operation"] == "Scan" else {}
        for child in node.get("Inputs", []):
            found.update(walk(child))
        return found

    return walk(json.loads(plan)[0]["CBO"]["Tree"])


class PlanningModesTest(unittest.TestCase):
    cluster: ClassVar[Cluster]

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cls.cluster = stack.enter_context(temporary_cluster(find_installation(), SETTINGS))
        cls.cluster.psql("-c", SCHEMA)

    def connect(self) -> Connection:
        session = self.cluster.connect()
        self.addCleanup(session.close)
        return session

    def check_planning(self, session: Connection) -> None:
        self.assertEqual(scan_sources(session.value("SELECT plan_of($1)", [JOIN])), SOURCES)
        self.assertEqual(session.value(JOIN), ANSWER)
        self.assertEqual(session.value(FALLIBLE), "1")

    def test_a_read_only_transaction_writes_nothing(self) -> None:
        session = self.connect()
        session.execute("BEGIN READ ONLY")
        self.check_planning(session)
        self.assertEqual(session.value("SELECT pg_current_xact_id_if_assigned() IS NULL"), "t")

    def test_a_hot_standby(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            backup = [str(self.cluster.installation.bindir / "pg_basebackup"), "-D", directory]
            backup += ["-R", "-c", "fast", "--no-sync"]
            system.run(backup, env=self.cluster.client_environment())
            standby = Cluster(self.cluster.installation, Path(directory), self.cluster.settings)
            with standby, standby.connect() as session:
                self.assertEqual(session.value("SELECT pg_is_in_recovery()"), "t")
                self.check_planning(session)

    def test_serializable_planning_takes_no_predicate_lock(self) -> None:
        locks = """
            SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND pid = pg_backend_pid()
        """
        session = self.connect()
        session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        self.assertEqual(scan_sources(session.value("SELECT plan_of($1)", [JOIN])), SOURCES)
        self.assertEqual(session.value(locks), "0")
        self.check_planning(session)
        self.assertNotEqual(session.value(locks), "0")

    def test_planning_waits_for_no_writer(self) -> None:
        reader, writer = self.connect(), self.connect()
        writer.execute("BEGIN; DELETE FROM unseen; UPDATE indexed SET kind = 0")
        reader.execute("SET lock_timeout = '60s'; BEGIN ISOLATION LEVEL REPEATABLE READ")
        self.check_planning(reader)
        writer.execute("ROLLBACK")

    def test_inside_a_parallel_worker(self) -> None:
        session = self.connect()
        setting = (
            "debug_parallel_query"
            if self.cluster.installation.version >= 16
            else "force_parallel_mode"
        )
        session.execute(f"SET {setting} = on")
        in_worker = "SELECT value_of('SELECT pg_backend_pid()')"
        self.assertNotEqual(session.value(in_worker), str(session.backend_pid))
        self.assertEqual(session.value("SELECT value_of($1)", [JOIN]), ANSWER)
        self.assertEqual(session.value("SELECT value_of($1)", [FALLIBLE]), "1")
        self.assertEqual(scan_sources(session.value("SELECT plan_of($1)", [JOIN])), SOURCES)
