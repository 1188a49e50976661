"""Roll-ups under concurrent gathers and DDL."""

from __future__ import annotations

import contextlib
import json
import unittest

from test.harness.cluster import temporary_cluster
from test.harness.installation import find_installation

OPTIONS = "-c client_min_messages=error -c lock_timeout=20s -c cbo.sampling_effort=1000"
PARTITIONS = 10
ROWS = 2000
ROLLED_UP = (
    "SELECT position(oidsend($1::regclass) IN data) > 0 FROM cbo.stored_rows() WHERE kind = 21"
)


class RollupTest(unittest.TestCase):
    def test_concurrent_gathers_and_a_detach(self) -> None:
        stack = contextlib.ExitStack()
        self.addCleanup(stack.close)
        settings = {"autovacuum": "off", "cbo.auto_analyze": "none", "cbo.autogather": "off"}
        cluster = stack.enter_context(temporary_cluster(find_installation(), settings))
        first, second, reader = (
            stack.enter_context(cluster.connect(options=OPTIONS)) for _ in range(3)
        )
        first.execute("CREATE EXTENSION pg_cbo")
        first.execute("CREATE TABLE t (part int, a int, b int) PARTITION BY LIST (part)")
        for n in range(PARTITIONS):
            first.execute(
                f"CREATE TABLE t{n} PARTITION OF t FOR VALUES IN ({n});"
                f"INSERT INTO t SELECT {n}, i % 20, i % 20 FROM generate_series(1, {ROWS}) i"
            )
        for n in range(2, PARTITIONS):
            first.execute(f"SELECT cbo.analyze('t{n}')")
        reader.execute("LOAD 'pg_cbo'")

        def assert_estimated(partitions: int) -> None:
            plan = reader.value("EXPLAIN (FORMAT JSON) SELECT FROM t WHERE a = 1 AND b = 1")
            truth = partitions * ROWS / 20
            self.assertAlmostEqual(
                json.loads(plan)[0]["Plan"]["Plan Rows"], truth, delta=truth / 20
            )

        first.execute("BEGIN; SELECT cbo.analyze('t0')")
        second.execute("SELECT cbo.analyze('t1')")  # It does not wait for the first.
        self.assertEqual(reader.value(ROLLED_UP, ["t0"]), "f")
        first.execute("COMMIT")
        self.assertEqual([reader.value(ROLLED_UP, [t]) for t in ("t0", "t1")], ["t", "f"])
        assert_estimated(PARTITIONS)

        second.execute("SELECT cbo.analyze('t5')")
        self.assertEqual(reader.value(ROLLED_UP, ["t1"]), "t")
        assert_estimated(PARTITIONS)

        second.execute("ALTER TABLE t DETACH PARTITION t9 CONCURRENTLY")
        assert_estimated(PARTITIONS - 1)
        second.execute("SELECT cbo.analyze('t5')")
        self.assertEqual(reader.value(ROLLED_UP, ["t9"]), "f")
        assert_estimated(PARTITIONS - 1)
