"""The public names exist, and each setting is documented and changes what it says it does."""

from __future__ import annotations

import contextlib
import re
import unittest
from typing import NamedTuple

from test.harness.cluster import temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection
from test.harness.shards import link_to
from test.harness.system import ROOT

SERVER = {
    "session_preload_libraries": "pg_cbo",
    "autovacuum": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": 0,
    "synchronous_commit": "on",  # Vacuum marks rows all-visible only once they are on disk.
}

SCHEMA = """
CREATE EXTENSION pg_cbo;
SET cbo.autogather = off;
CREATE TABLE orders AS
SELECT i AS id, i % 2000 AS customer, i % 10 AS kind, repeat('x', 20) || i AS note
FROM generate_series(1, 40000) i;
CREATE TABLE customers AS SELECT i AS id, i % 7 AS region FROM generate_series(0, 1999) i;
ALTER TABLE customers ADD PRIMARY KEY (id);
CREATE TABLE parts (id int, note text) PARTITION BY RANGE (id);
CREATE TABLE twins (LIKE parts) PARTITION BY RANGE (id);
DO $$ BEGIN
    FOR n IN 0..3 LOOP
        EXECUTE format(
            'CREATE TABLE parts_%s PARTITION OF parts FOR VALUES FROM (%s) TO (%s);'
            'CREATE TABLE twins_%1$s PARTITION OF twins FOR VALUES FROM (%2$s) TO (%3$s)',
            n, n * 10000, (n + 1) * 10000);
    END LOOP;
END $$;
INSERT INTO parts SELECT id - 1, note FROM orders;
INSERT INTO twins TABLE parts;
CREATE TABLE small AS SELECT i AS id FROM generate_series(1, 1000) i;
CREATE MATERIALIZED VIEW totals AS SELECT kind, sum(id) FROM orders GROUP BY kind;
CREATE FUNCTION is_even(int) RETURNS bool STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 % 2 = 0; END';
CREATE FOREIGN TABLE remote (id int, customer int) SERVER itself OPTIONS (table_name 'orders');
CREATE FOREIGN TABLE probed (id int, region int) SERVER itself
OPTIONS (table_name 'customers', use_remote_estimate 'true');
CREATE TABLE growing AS TABLE small;
"""
GATHER = """
SELECT cbo.analyze(), cbo.analyze('remote'), cbo.enable_rewrite('totals');
CREATE TABLE unseen AS SELECT id, kind FROM orders;
RESET ALL;
"""


class Case(NamedTuple):
    """What `sql` prints matches `effect` with the first value, and not with the second."""

    values: tuple[object, object]
    effect: str
    sql: str


def explain(query: str, given: str = "", options: str = "") -> str:
    return f"{given} EXPLAIN (CBO{options}) {query}"


def run(query: str, given: str = "") -> str:
    return explain(query, given, ", ANALYZE, TIMING OFF")


def estimate(rows: int) -> str:
    return rf"\A.* rows={rows} "


ON = ("on", "off")
HIVE = "SET cbo.estimator = hive;"
FORCED = "SET cbo.force_rewrites = on;"
HASHING = "SET enable_mergejoin = off; SET enable_nestloop = off; SET cbo.aggregate_pushdown = off;"
GUESSING = "SET cbo.sampling_effort = 0; SET cbo.estimate_factor = 0.01;"
RERUNNING = f"{GUESSING} SET cbo.conditional_join = off; SET cbo.aggregate_pushdown = off;"
BRANCHING = f"{GUESSING} {FORCED} SET cbo.reexecution = off; SET cbo.aggregate_pushdown = off;"
TIGHT = "SET work_mem = '512kB'; SET hash_mem_multiplier = 1;"
LOAD = "CREATE TABLE loaded AS SELECT generate_series(1, 2000) AS n;"

FROM = "FROM orders o JOIN customers c ON c.id = o.customer"
JOIN = f"SELECT o.id, c.region {FROM}"
GROUPED = f"SELECT c.region, count(*) {FROM} GROUP BY 1"
MISJUDGED = f"SELECT sum(o.id + c.region) {FROM} WHERE o.id % 2 = 1"
EVEN = "SELECT * FROM orders WHERE id % 2 = 0"
ALIKE = "SELECT max(p.note), max(t.note) FROM parts p JOIN twins t USING (id)"
REMOTE = "SELECT r.id FROM remote r JOIN customers c ON c.id = r.customer WHERE c.region = 1"
TWO_PAIRS = (
    "SELECT * FROM orders a JOIN small s ON s.id = a.id AND s.id % 100 = 0, "
    "orders b JOIN small t ON t.id = b.id AND t.id % 100 = 0 WHERE a.kind = b.kind"
)
READ_TWICE = (
    "WITH w AS (SELECT customer, sum(id), max(note) FROM orders GROUP BY 1) "
    "SELECT a.sum, b.sum FROM w a, w b WHERE a.customer = 1 AND b.customer = 2"
)
CORRELATED = "SELECT (SELECT count(*) FROM orders WHERE customer = c.id) FROM customers c"
GATHER_ORDERS = "SELECT cbo.analyze('orders', '{id}'); SELECT"


def rewrite(name: str, query: str) -> Case:
    return Case(ON, f"Rewrite: {name}", explain(query, FORCED))


CASES = {
    "enable": Case(ON, r"Search:", explain(JOIN)),
    "show_warnings": Case(
        ON, "WARNING.*unseen", "SELECT count(*) FROM unseen JOIN small USING (id)"
    ),
    # Gathering
    "ndv_error": Case(
        (25, 1), "true", "SELECT (length(cbo.hll_agg(id)::text) < 999)::text FROM orders"
    ),
    "sample_rows": Case(
        (700, 900),
        "^700$",
        "SELECT cbo.analyze('small'); "
        "SELECT sample_rows FROM cbo.table_stats WHERE relation = 'small'::regclass",
    ),
    "full_scan_limit": Case(
        (0, "512kB"),
        "^1$",
        f"{GATHER_ORDERS} scanned_fraction FROM cbo.describe('orders') WHERE column_name = 'id'",
    ),
    "stats_cache_size": Case(
        ("32MB", "256kB"),
        "true",
        explain("SELECT * FROM orders WHERE note LIKE '%7'")
        + "; SELECT (cbo.stats_cache_bytes() > 256 * 1024)::text",
    ),
    "stale_fraction": Case(
        (0.1, 5),
        "stale",
        "INSERT INTO growing TABLE small; SELECT state FROM cbo.describe('growing')",
    ),
    "autogather": Case(
        ON, "^2000$", f"{LOAD} SELECT rows FROM cbo.table_stats WHERE relation = 'loaded'::regclass"
    ),
    "column_autogather": Case(ON, "^2000$", f"{LOAD} SELECT max FROM cbo.describe('loaded')"),
    # Estimates
    "estimator": Case(
        ("hive", "sketch"), estimate(13333), explain("SELECT * FROM orders WHERE id % 2 > 0")
    ),
    "sampling_effort": Case((100, 0), "source=sample", explain(EVEN)),
    "dynamic_sampling": Case(ON, "block sample", explain("SELECT * FROM unseen WHERE kind = 1")),
    "fetch_column_stats": Case(ON, "source=sample", explain(EVEN)),
    "sample_user_functions": Case(
        ON, "source=sample", explain("SELECT * FROM orders WHERE is_even(id)")
    ),
    "fetch_bitvector": Case(
        ("off", "on"), "true", "SELECT (ndv < 20000)::text FROM cbo.describe('parts')"
    ),
    "filter_in_factor": Case(
        (2, 1), estimate(16000), explain("SELECT * FROM orders WHERE kind IN (1, 2)", HIVE)
    ),
    "join_factor": Case(
        (3, 1), estimate(120000), explain(JOIN, f"{HIVE} SET cbo.fetch_column_stats = off;")
    ),
    "correlated_multi_key_joins": Case(
        ("off", "on"), estimate(28000), explain(f"{JOIN} AND c.region = o.kind", HIVE)
    ),
    "deserialization_factor": Case((10, 1), r"\A.* rows=\d{6} ", explain("TABLE unseen", HIVE)),
    "estimate_factor": Case(
        (0.5, 1), estimate(2000), explain(f"{JOIN} WHERE o.kind = 1", f"{HIVE}")
    ),
    # The search
    "costmodel_extended": Case(
        ON,
        r"\[bitmap\].* io=1\d\d ",
        explain("SELECT * FROM orders WHERE customer < 10", "CREATE INDEX ON orders (customer);"),
    ),
    "join_shape": Case(
        ("bushy", "left_deep"), r"(?s)(Join (a, s|s, a|b, t|t, b) \[.*){2}", explain(TWO_PAIRS)
    ),
    "exhaustive_limit": Case((10, 0), "Search: exact", explain(TWO_PAIRS)),
    "planning_budget": Case((0, 250), "Stood Aside", explain(TWO_PAIRS)),
    # Joins
    "auto_convert_join": Case(ON, "map join", explain(JOIN)),
    "mapjoin_size": Case(("1MB", "1kB"), "map join", explain(JOIN)),
    "bucket_mapjoin": Case(ON, "Strategy: bucket", explain(ALIKE, f"{TIGHT} {HASHING}")),
    "sortmerge_join": Case(
        ON,
        "sort-merge bucket",
        explain(
            ALIKE,
            "CREATE INDEX ON parts (id); CREATE INDEX ON twins (id); "
            "SET enable_hashjoin = off; SET cbo.aggregate_pushdown = off;",
        ),
    ),
    "bucket_aggregation": Case(
        ON, "Group Key: parts_2.id", explain("SELECT id, max(note) FROM parts GROUP BY id", TIGHT)
    ),
    "semijoin_reduction": Case(ON, "Runtime Filter: o", run(f"{JOIN} WHERE c.region = 1", HASHING)),
    "dynamic_partition_pruning": Case(
        ON, "Partitions Pruned: 3", run("SELECT note FROM parts JOIN small USING (id)", HASHING)
    ),
    "top_n_filter": Case(
        ON, "Top-N Rejections", run(f"{JOIN} ORDER BY o.kind, o.id LIMIT 5", HASHING)
    ),
    "shard_keys": Case((1000, 2), "Keys Sent: 286", run(REMOTE, HASHING)),
    "network_bandwidth": Case(
        (0.01, 125),
        "Nested Loop",
        explain(
            "SELECT * FROM small s JOIN probed p ON p.id = s.id + 0 WHERE s.id < 30",
            "SET cbo.shard_keys = 0;",
        ),
    ),
    # When estimates are wrong
    "conditional_join": Case(ON, "Branch Taken", run(MISJUDGED, BRANCHING)),
    "smalltable_size": Case(("1kB", 0), "Branch Taken: index", run(MISJUDGED, BRANCHING)),
    "reexecution": Case(
        ON, "ran again", run(MISJUDGED, f"{RERUNNING} SET cbo.remember_observed_rows = off;")
    ),
    "reexecution_strategies": Case(
        ("reoptimize", "overlay"),
        "ran again",
        run(MISJUDGED, f"{RERUNNING} SET cbo.remember_observed_rows = off;"),
    ),
    "reexecution_overlay": Case(
        ("enable_hashjoin = off", ""),
        "Nested Loop",
        run(MISJUDGED, f"{RERUNNING} SET cbo.remember_observed_rows = off;"),
    ),
    "remember_observed_rows": Case(
        ON, "observed", explain(f"{MISJUDGED} AND true", f"{RERUNNING} {MISJUDGED} AND true;")
    ),
    # Rewrites
    "force_rewrites": Case(ON, "Rewrite: ", explain(f"{CORRELATED} WHERE id = 1")),
    "force_variant": Case(
        (1, 0),
        "Rewrite: decorrelation.*for each row",
        explain(f"{CORRELATED} WHERE region = 1", FORCED),
    ),
    "aggregate_pushdown": rewrite("aggregate pushdown", GROUPED),
    "count_by_complement": rewrite(
        "count by complement", f"SELECT count(*) {FROM} AND o.kind <> c.region"
    ),
    "decorrelation": rewrite("decorrelation", CORRELATED),
    "not_in_anti_join": rewrite(
        "NOT IN", "SELECT * FROM small WHERE id NOT IN (SELECT id FROM orders)"
    ),
    "semi_join_introduction": rewrite("semi", f"SELECT DISTINCT c.region {FROM}"),
    "join_inference": rewrite("join inference", f"{JOIN} WHERE c.id < 10"),
    "join_elimination": rewrite(
        "join elimination",
        "SELECT DISTINCT s.id FROM small s LEFT JOIN orders o ON o.customer = s.id",
    ),
    "limit_pushdown": rewrite(
        "limit",
        "SELECT * FROM small s LEFT JOIN orders o ON o.customer = s.id ORDER BY s.id LIMIT 5",
    ),
    "cte_filter_pushdown": rewrite("CTE filter", READ_TWICE),
    "cte_column_pruning": rewrite("CTE column", READ_TWICE),
    "materializedview_rewriting": Case(
        ON, "Scan on totals", explain("SELECT kind, sum(id) FROM orders GROUP BY kind")
    ),
    "compute_query_using_stats": Case(
        ON, "Answer from Statistics", explain("SELECT max(id) FROM orders")
    ),
}

# These take a background worker and time: the test of test_updater.py that shows each.
UPDATER_CASES = {
    "auto_analyze": "test_existing_refreshes_only_what_has_statistics",
    "auto_analyze_naptime": "test_runs_as_owner_and_backs_off_from_an_error",
}

# Applications and scripts depend on these.
FIXED_CALLS = """
SELECT cbo.analyze(), cbo.analyze(rel => 'small', columns => '{id}'), cbo.describe(rel => 'small');
SELECT relation, column_name, ndv FROM cbo.column_stats LIMIT 1;
SELECT relation FROM cbo.table_stats LIMIT 1;
SELECT cbo.hll_count(cbo.hll_union(sketch))
FROM (SELECT cbo.hll_agg(1) UNION ALL SELECT cbo.sketch('small', 'id')::cbo.hll) AS s (sketch);
ALTER TABLE small ADD CONSTRAINT known FOREIGN KEY (id) REFERENCES customers;
SELECT cbo.rely('small', constraint_name => 'known'), cbo.rely('small', 'known', false);
SELECT cbo.set_auto_analyze('small', true), cbo.drop_stats(rel => 'small'), cbo.status();
SELECT cbo.explain(query => 'SELECT'), cbo.explain('SELECT', options => 'ANALYZE');
SELECT cbo.compare(query => 'SELECT');
SELECT cbo.disable_rewrite(matview => 'totals'), cbo.enable_rewrite(matview => 'totals');
"""
FIXED_CHOICES = {
    "estimator": {"sketch", "hive", "postgres"},
    "join_shape": {"bushy", "left_deep"},
    "auto_analyze": {"none", "existing", "all"},
    "correlated_multi_key_joins": {"on", "off", "backoff"},
}


class Settings(unittest.TestCase):
    session: Connection

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cluster = stack.enter_context(temporary_cluster(find_installation(), SERVER))
        cls.session = stack.enter_context(cluster.connect())
        cls.session.execute("CREATE EXTENSION postgres_fdw")
        stack.enter_context(link_to(cluster)).create_server(cls.session, "itself")
        for step in (SCHEMA, "VACUUM ANALYZE", GATHER):
            cls.session.execute(step)

    def settings(self, column: str) -> dict[str, str]:
        query = f"SELECT substr(name, 5), {column} FROM pg_settings WHERE name LIKE 'cbo.%'"
        return {str(name): value or "" for name, value in self.session.execute(query)}

    def output(self, sql: str) -> str:
        """The last statement's rows and all notices. Nothing stays."""
        self.session.notices.clear()
        self.session.execute("BEGIN")
        try:
            rows = self.session.execute(sql)
        finally:
            self.session.execute("ROLLBACK")
        return "\n".join([*(str(row[0]) for row in rows), *self.session.notices])

    def test_each_setting_has_its_effect(self) -> None:
        for name, case in CASES.items():
            for value, check in zip(case.values, (self.assertRegex, self.assertNotRegex)):
                with self.subTest(name, value=value):
                    output = self.output(f"SET cbo.{name} = '{value}'; {case.sql}")
                    check(output, re.compile(case.effect, re.MULTILINE), "\n" + output)

    def test_no_setting_lacks_a_case(self) -> None:
        contexts = self.settings("context")
        self.assertEqual(contexts.keys(), CASES.keys() | UPDATER_CASES.keys())
        self.assertEqual({name for name in contexts if contexts[name] == "user"}, CASES.keys())
        tests = (ROOT / "test/server/test_updater.py").read_text()
        for name, test in UPDATER_CASES.items():
            self.assertTrue(f"def {test}(" in tests and f'"cbo.{name}"' in tests, name)

    def test_each_setting_is_described_and_in_the_reference(self) -> None:
        table = (ROOT / "docs/reference.md").read_text().partition("## Settings")[2]
        cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
        descriptions = self.settings("short_desc")
        self.assertCountEqual(re.findall(r"`(\w+)`", " ".join(cells)), descriptions.keys())
        for description in descriptions.values():
            self.assertRegex(description, r"^[A-Z].* .*\.$")

    def test_the_fixed_names_exist(self) -> None:
        self.output(FIXED_CALLS)
        choices = self.settings("array_to_string(enumvals, ' ')")
        self.assertEqual(
            {name: set(choices[name].split()) for name in FIXED_CHOICES}, FIXED_CHOICES
        )
