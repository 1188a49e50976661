"""cbo.rely across sessions and dumps."""

from __future__ import annotations

import contextlib
import tempfile
import unittest
from pathlib import Path

from test.harness import system
from test.harness.cluster import temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection

SCHEMA = """
    CREATE EXTENSION pg_cbo;
    CREATE TABLE owners (id int PRIMARY KEY);
    CREATE TABLE pets (owner_id int CONSTRAINT owned REFERENCES owners);
    INSERT INTO owners VALUES (1), (2);
    INSERT INTO pets VALUES (1), (2);
    SELECT cbo.rely('pets', 'owned')
"""
COUNT = "SELECT count(*) FROM pets p JOIN owners o ON o.id = p.owner_id"


def reads_owners(session: Connection, statement: str) -> bool:
    return "owners" in str(session.value(f"EXPLAIN (FORMAT JSON) {statement}"))


class RelyTest(unittest.TestCase):
    def setUp(self) -> None:
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        self.cluster = stack.enter_context(temporary_cluster(find_installation()))
        self.sessions = [stack.enter_context(self.cluster.connect()) for _ in range(2)]
        self.directory = stack.enter_context(tempfile.TemporaryDirectory())
        self.sessions[0].execute(SCHEMA)

    def test_the_choice_reaches_other_sessions_and_restored_databases(self) -> None:
        cluster, (owner, reader) = self.cluster, self.sessions
        reader.execute("LOAD 'pg_cbo'")
        reader.execute(f"PREPARE housed AS {COUNT}")
        self.assertFalse(reads_owners(reader, "EXECUTE housed"))

        dump = str(Path(self.directory, "dump.sql"))
        command = [str(cluster.installation.bindir / "pg_dump"), "--file", dump, "postgres"]
        system.run(command, env=cluster.client_environment())
        owner.execute("CREATE DATABASE restored")
        cluster.psql("--file", dump, dbname="restored")
        with cluster.connect("restored") as restored:
            restored.execute("LOAD 'pg_cbo'")
            self.assertFalse(reads_owners(restored, COUNT))

        owner.execute("SELECT cbo.rely('pets', 'owned', false)")
        self.assertTrue(reads_owners(reader, "EXECUTE housed"))

    def test_a_transaction_sees_the_orphans_that_it_made(self) -> None:
        first, second = self.sessions
        first.execute(f"PREPARE housed AS {COUNT}")
        first.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        self.assertEqual(first.value("EXECUTE housed"), "2")
        self.assertFalse(reads_owners(first, "EXECUTE housed"))
        second.execute("DELETE FROM pets WHERE owner_id = 2")
        first.execute("DELETE FROM owners WHERE id = 2")
        self.assertEqual(first.value("SELECT count(*) FROM pets"), "2")
        self.assertEqual(first.value("EXECUTE housed"), "1")
