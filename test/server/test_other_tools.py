"""auto_explain, pg_stat_statements, hypopg and readers of JSON plans keep working beside pg_cbo."""

from __future__ import annotations

import json
import unittest
from collections.abc import Iterator
from typing import Any

from test.harness.cluster import temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection

SCHEMA = """
CREATE EXTENSION pg_cbo;
CREATE EXTENSION pg_stat_statements;
CREATE TABLE orders AS SELECT i AS id, i % 2000 AS customer FROM generate_series(1, 60000) i;
CREATE TABLE customers AS SELECT i AS id, i % 7 AS region FROM generate_series(0, 1999) i;
ALTER TABLE customers ADD PRIMARY KEY (id);
ANALYZE;
SELECT cbo.analyze();
"""
_JOIN = "FROM orders o JOIN customers c ON c.id = o.customer"
_GUESSING = "SET cbo.sampling_effort = 0; SET cbo.estimate_factor = 0.01;"

# What must show in EXPLAIN (CBO, ANALYZE), and the settings and the query that bring it about.
CASES = {
    "Answer from Statistics": ("", "SELECT count(*), max(id) FROM orders"),
    "Runtime Filter": ("", f"SELECT o.* {_JOIN} WHERE c.region = 3"),
    "aggregate pushdown": (
        "SET cbo.force_rewrites = on;",
        f"SELECT c.region, count(*) {_JOIN} GROUP BY 1",
    ),
    "Branch Taken": (
        f"{_GUESSING} SET cbo.reexecution = off; SET cbo.force_rewrites = on;",
        f"SELECT max(o.id + c.region) {_JOIN} WHERE o.id % 2 = 1",
    ),
    "ran again": (
        f"{_GUESSING} SET cbo.conditional_join = off;",
        f"SELECT sum(o.id + c.region) {_JOIN} WHERE o.id % 2 = 1",
    ),
}
NODE_KEYS = {"Node Type", "Total Cost", "Plan Rows", "Actual Rows", "Actual Loops"}
AUTO_EXPLAIN = """
SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on;
SET auto_explain.log_verbose = on; SET auto_explain.log_format = json;
SET auto_explain.log_level = notice; SET auto_explain.log_timing = off;
"""


def nodes(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes(child)


class OtherTools(unittest.TestCase):
    def parse(self, text: str) -> Any:
        def with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            self.assertEqual(len(pairs), len(dict(pairs)), text)
            return dict(pairs)

        return json.loads(text, object_pairs_hook=with_unique_keys, parse_constant=self.fail)

    def check_plan(self, explained: dict[str, Any], rows: int) -> None:
        self.assertEqual(explained["Plan"]["Actual Rows"], rows)
        for node in nodes(explained["Plan"]):
            self.assertLessEqual(NODE_KEYS, node.keys())

    def check_case(self, session: Connection, feature: str, settings: str, query: str) -> None:
        session.execute("SELECT pg_stat_statements_reset(); SET cbo.enable = off")
        rows = len(session.execute(query))
        session.execute(f"RESET ALL; SET cbo.remember_observed_rows = off; {settings}")
        session.execute(AUTO_EXPLAIN)
        session.notices.clear()
        session.execute(query)
        (logged,) = session.notices
        self.check_plan(self.parse(logged[logged.index("{") :]), rows)

        # Both runs count once, under one query id.
        counted = session.execute(
            "SELECT calls, plans, rows FROM pg_stat_statements WHERE query LIKE '%FROM orders%'"
        )
        self.assertEqual(counted, [("2", "2", str(2 * rows))])

        for options in ("VERBOSE, BUFFERS", "CBO"):
            text = session.value(f"EXPLAIN ({options}, ANALYZE, TIMING OFF, FORMAT JSON) {query}")
            (explained,) = self.parse(text)
            self.check_plan(explained, rows)
            self.assertEqual("CBO" in explained, options == "CBO")
        self.assertIn(feature, text)

    def check(self, libraries: str) -> None:
        settings = {
            "shared_preload_libraries": libraries,
            "pg_stat_statements.track_planning": "on",
        }
        with temporary_cluster(find_installation(), settings) as cluster:
            cluster.psql("-c", SCHEMA)
            for feature, case in CASES.items():
                with self.subTest(feature), cluster.connect() as session:
                    session.execute("LOAD 'pg_cbo'")
                    self.check_case(session, feature, *case)

    def test_pg_cbo_loaded_first(self) -> None:
        self.check("pg_cbo,auto_explain,pg_stat_statements")

    def test_pg_cbo_loaded_last(self) -> None:
        self.check("auto_explain,pg_stat_statements")


HYPOTHETICAL_SCHEMA = """
CREATE EXTENSION pg_cbo;
CREATE EXTENSION hypopg;
CREATE TABLE orders WITH (fillfactor = 25) AS
SELECT i AS id, i % 2000 AS customer, i / 100 AS day, 'n' || i AS note
FROM generate_series(1, 20000) i;
CREATE TABLE customers AS SELECT i AS id, i % 1000 AS region FROM generate_series(0, 1999) i;
CREATE TABLE parts (LIKE orders) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10000);
CREATE TABLE high PARTITION OF parts DEFAULT;
INSERT INTO parts TABLE orders;
ANALYZE;
SELECT cbo.analyze();
"""

# An index that does not exist, and a query that PostgreSQL would use it for.
HYPOTHETICAL = (
    ("orders (id)", "SELECT * FROM orders WHERE id = 5"),
    ("orders (id)", "SELECT * FROM orders WHERE id IN (5, 6) AND note LIKE '%5'"),
    ("orders (id)", "SELECT * FROM orders WHERE day > 0 ORDER BY id LIMIT 3"),
    ("orders (id)", f"SELECT * {_JOIN} WHERE o.id < 9"),
    ("orders (customer)", f"SELECT * {_JOIN} WHERE c.region = 3"),
    (
        "orders (customer) INCLUDE (id)",
        f"SELECT c.id, sum(o.id) {_JOIN} WHERE region = 3 GROUP BY 1",
    ),
    ("orders (day, id) WHERE id > 9", "SELECT * FROM orders WHERE day = 7 AND id > 9"),
    ("orders (upper(note))", f"SELECT * {_JOIN} WHERE upper(note) = 'N7'"),
    ("orders USING hash (note)", f"SELECT * {_JOIN} WHERE note = 'n7'"),
    ("orders USING brin (day)", "SELECT * FROM orders WHERE day = 7"),
    ("low (id)", "SELECT * FROM parts p JOIN customers c ON c.id = customer WHERE p.id = 5"),
)
PROBING = "SET cbo.sampling_effort = 1e6"


class Hypopg(unittest.TestCase):
    def setUp(self) -> None:
        if not (find_installation().sharedir / "extension/hypopg.control").exists():
            self.skipTest("the server lacks hypopg")

    def check_index(self, session: Connection, index: str, query: str) -> None:
        session.execute("RESET ALL; SELECT hypopg_reset()")
        name = session.value(
            "SELECT indexname FROM hypopg_create_index($1)", [f"CREATE INDEX ON {index}"]
        )
        answer = sorted(session.execute(f"SET LOCAL cbo.enable = off; {query}"))
        for settings in ("SET cbo.enable = off", "RESET ALL", "SET cbo.estimator = hive", PROBING):
            session.execute(f"RESET ALL; {settings}")
            for options in ("COSTS", "CBO, VERBOSE"):
                self.assertIn(name, str(session.execute(f"EXPLAIN ({options}) {query}")), settings)
        self.assertIn(name, str(session.execute("SELECT cbo.explain($1)", [query])))

        # What runs must do without it, also after a prepared statement was planned again with it.
        self.assertNotIn(name, str(session.execute(f"EXPLAIN (CBO, ANALYZE) {query}")))
        session.execute("SELECT cbo.compare($1, run => true)", [query])
        session.execute(f"DEALLOCATE ALL; PREPARE q AS {query}; EXECUTE q")
        self.assertIn(name, str(session.execute("EXPLAIN (CBO) EXECUTE q")))
        self.assertEqual(sorted(session.execute("EXECUTE q")), answer)

    def test_either_order(self) -> None:
        settings = {"max_parallel_workers_per_gather": 0, "autovacuum": "off"}
        with temporary_cluster(find_installation(), settings) as cluster:
            cluster.psql("-c", HYPOTHETICAL_SCHEMA)
            for order in ("pg_cbo,hypopg", "hypopg,pg_cbo"):
                with cluster.connect(options=f"-c session_preload_libraries={order}") as session:
                    for index, query in HYPOTHETICAL:
                        with self.subTest(query, order=order):
                            self.check_index(session, index, query)
