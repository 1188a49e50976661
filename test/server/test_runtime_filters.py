"""Runtime filters beside other sessions' writes, and under JIT."""

from __future__ import annotations

import json
import unittest

from test.harness.cluster import temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection

from .waiting import wait_until_blocked

SETTINGS = {
    "session_preload_libraries": "pg_cbo",
    "autovacuum": "off",
    "enable_nestloop": "off",
    "enable_mergejoin": "off",
}

SCHEMA = """
    CREATE EXTENSION pg_cbo;
    CREATE TABLE item AS SELECT i AS id, i % 100 AS kind FROM generate_series(0, 999) i;
    CREATE TABLE sale (id int, item int, amount int) PARTITION BY HASH (item);
    CREATE TABLE sale_0 PARTITION OF sale FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE sale_1 PARTITION OF sale FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO sale SELECT i, i % 1000, 1 FROM generate_series(1, 20000) i;
    ANALYZE;
    SELECT cbo.analyze()
"""

JOIN = "FROM sale s JOIN item i ON i.id = s.item WHERE i.kind = 1 AND s.amount > 0"
LOCKING = f"SELECT s.id, s.amount {JOIN} FOR UPDATE OF s"


def is_filtered(session: Connection, query: str) -> bool:
    plan = json.loads(session.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}"))[0]
    return bool(plan["Runtime Filters"][0]["Rows Removed"] > 0)


class RuntimeFilterTest(unittest.TestCase):
    def check_rechecked_rows(self, reader: Connection, writer: Connection) -> None:
        self.assertTrue(is_filtered(reader, LOCKING))
        writer.execute("BEGIN")
        writer.execute("UPDATE sale SET amount = CASE id WHEN 1 THEN 7 ELSE 0 END WHERE item = 1")
        pid = int(reader.value("SELECT pg_backend_pid()"))
        reader.send(LOCKING)
        wait_until_blocked(writer, pid)
        writer.execute("COMMIT")
        rows = [tuple(row) for row in reader.receive()]
        self.assertEqual(len(rows), 200 - 19)
        self.assertIn(("1", "7"), rows)

    def check_compiled(self, session: Connection) -> None:
        query = f"SELECT sum(s.id * i.kind) {JOIN}"
        session.execute("SET cbo.enable = off")
        expected = session.value(query)
        session.execute("RESET cbo.enable; SET jit = on; SET jit_above_cost = 0")
        self.assertTrue(is_filtered(session, query))
        self.assertEqual(session.value(query), expected)

    def test_filters(self) -> None:
        with (
            temporary_cluster(find_installation(), SETTINGS) as cluster,
            cluster.connect() as reader,
            cluster.connect() as writer,
        ):
            writer.execute(SCHEMA)
            with self.subTest("a locked row is rechecked in its newest version"):
                self.check_rechecked_rows(reader, writer)
            with self.subTest("compiled expressions, where the server has JIT"):
                self.check_compiled(reader)
