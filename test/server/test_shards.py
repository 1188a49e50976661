"""A table sharded over three servers, of which the last lacks pg_cbo."""

from __future__ import annotations

import contextlib
import json
import unittest

from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection, DatabaseError, quote_literal
from test.harness.shards import Link, link_to

from .waiting import PATIENCE_SECONDS, wait_for_value

OPTIONS = f"-c client_min_messages=error -c statement_timeout={PATIENCE_SECONDS}s -c jit=off"
SHARD_ROWS = 40000
COLUMNS = "id int, customer int, region text, amount int"

# A customer's region follows from the customer, and a tenth of the orders are customer 0's.
ORDERS = """
    CREATE TABLE orders AS
    SELECT id, customer, 'region ' || customer % 20 AS region, id % 97 AS amount
    FROM generate_series({first}, {first} + {rows} - 1) id,
         LATERAL (SELECT CASE WHEN id % 10 = 0 THEN 0 ELSE id * 7 % 5003 END) c (customer);
    ANALYZE orders
"""

SELECTIVE_JOIN = (
    "SELECT id, amount, kind FROM orders JOIN customers USING (customer) WHERE kind = 7"
)
SUMMARY = "SELECT rows, ndv, min, max, gathered_at FROM cbo.describe('orders')"


class ShardsTest(unittest.TestCase):
    coordinator: Cluster
    links: list[Link]

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cls.coordinator, *shards = (
            stack.enter_context(temporary_cluster(find_installation(), {"autovacuum": "off"}))
            for _ in range(4)
        )
        cls.links = [stack.enter_context(link_to(shard)) for shard in shards]
        session = stack.enter_context(cls.coordinator.connect(options=OPTIONS))
        session.execute(
            "CREATE EXTENSION pg_cbo; CREATE EXTENSION postgres_fdw;"
            f"CREATE TABLE orders ({COLUMNS}) PARTITION BY RANGE (id);"
            "CREATE TABLE customers AS "
            "SELECT i AS customer, i % 100 AS kind FROM generate_series(0, 5002) i;"
            "ANALYZE customers"
        )
        for n, link in enumerate(cls.links):
            with link.cluster.connect(options=OPTIONS) as shard:
                shard.execute(ORDERS.format(first=n * SHARD_ROWS, rows=SHARD_ROWS))
                if n < 2:
                    shard.execute("CREATE EXTENSION pg_cbo")
            link.create_server(session, f"shard_{n}")
            session.execute(
                f"CREATE FOREIGN TABLE orders_{n} PARTITION OF orders "
                f"FOR VALUES FROM ({n * SHARD_ROWS}) TO ({(n + 1) * SHARD_ROWS}) "
                f"SERVER shard_{n} OPTIONS (table_name 'orders')"
            )
        session.execute("SET cbo.sample_rows = 6000; SELECT cbo.analyze()")

    def setUp(self) -> None:
        self.session = self.connect(self.coordinator)
        self.session.execute("LOAD 'pg_cbo'; SET cbo.sample_rows = 6000")
        self.shard = self.connect(self.links[0].cluster)

    def connect(self, cluster: Cluster, dbname: str = "postgres") -> Connection:
        session = cluster.connect(dbname, OPTIONS)
        self.addCleanup(session.close)
        return session

    def bytes_moved_by(self, sql: str) -> int:
        before = sum(link.bytes_moved for link in self.links)
        self.session.execute(sql)
        return sum(link.bytes_moved for link in self.links) - before

    def plan(self, sql: str, options: str = "VERBOSE") -> str:
        return "\n".join(str(row[0]) for row in self.session.execute(f"EXPLAIN ({options}) {sql}"))

    def assert_estimated(self, sql: str, factor: float = 1.5) -> None:
        estimate = json.loads(self.plan(sql, "FORMAT JSON"))[0]["Plan"]["Plan Rows"]
        truth = int(self.session.value(f"SELECT count(*) FROM ({sql}) q"))
        self.assertLess(max(estimate / truth, truth / estimate), factor, (sql, estimate, truth))

    def assert_same_answer(self, sql: str, sends_keys: bool) -> None:
        with self.subTest(sql):
            plan = self.plan(sql)
            self.assertEqual("Shard Keys" in plan, sends_keys, plan)
            ours = sorted(map(str, self.session.execute(sql)))
            stock = self.session.execute(f"SET LOCAL cbo.enable = off; {sql}")
            self.assertEqual(ours, sorted(map(str, stock)))

    def error_of(self, sql: str) -> DatabaseError:
        with self.assertRaises(DatabaseError) as caught:
            self.session.execute(sql)
        return caught.exception

    def test_shards_send_sketches_that_merge(self) -> None:
        rows = self.bytes_moved_by("SELECT * FROM orders_0")
        self.assertLess(self.bytes_moved_by("SELECT cbo.analyze('orders_0')"), rows / 5)
        self.assertEqual(
            self.session.execute(
                "SELECT rows, ndv, min, max, hot_keys[1], hot_counts[1], scanned_fraction "
                "FROM cbo.column_stats WHERE relation = 'orders_0'::regclass "
                "AND column_name = 'customer'"
            ),
            self.shard.execute(
                "SELECT count(*), count(DISTINCT customer), min(customer), max(customer), 0, "
                "count(*) FILTER (WHERE customer = 0), 1 FROM orders"
            ),
        )
        merged = self.session.execute("SELECT ndv FROM cbo.describe('orders')")
        for (ndv,), truth in zip(merged, (3 * SHARD_ROWS, 5003, 20, 97)):
            self.assertAlmostEqual(float(str(ndv)), truth, delta=0.03 * truth)

    def test_the_procedure_gathers_shards(self) -> None:
        gathered_at = "SELECT gathered_at FROM cbo.table_stats_of('orders_0')"
        first = self.session.value(gathered_at)
        self.session.execute("SELECT cbo.drop_stats('orders_1')")
        self.session.execute("CALL cbo.analyze_database(only_stale => true)")
        rows = self.session.value("SELECT rows FROM cbo.table_stats_of('orders_1')")
        self.assertEqual((rows, self.session.value(gathered_at)), (str(SHARD_ROWS), first))
        self.session.execute("CALL cbo.analyze_database()")
        self.assertNotEqual(self.session.value(gathered_at), first)

    def test_estimates_use_what_was_gathered(self) -> None:
        self.session.execute("SET cbo.sampling_effort = 1000")
        for table in ("orders", "orders_0", "orders_2"):
            self.assert_estimated(
                f"SELECT * FROM {table} WHERE customer % 20 = 3 AND region = 'region 3'"
            )
        self.assert_estimated("SELECT * FROM orders JOIN customers USING (customer) WHERE kind = 0")

    def test_a_later_analyze_of_another_size_prevails(self) -> None:
        self.shard.execute("CREATE TABLE growing AS SELECT generate_series(1, 100) AS n")
        self.session.execute(
            "CREATE FOREIGN TABLE growing (n int) SERVER shard_0; SELECT cbo.analyze('growing')"
        )
        self.assert_estimated("SELECT * FROM growing")
        self.shard.execute("INSERT INTO growing SELECT generate_series(1, 900)")
        self.session.execute("ANALYZE growing")
        self.assert_estimated("SELECT * FROM growing")

    def test_options_names_types_and_exclusions_are_honoured(self) -> None:
        self.shard.execute(
            """CREATE SCHEMA "o'dd"; CREATE TYPE mood AS ENUM ('sad', 'glad');
            CREATE TABLE "o'dd"."T\\b" AS
            SELECT i AS "n""1", 'sad'::mood AS mood, 'secret' AS hidden, repeat('x', 2000) AS wide
            FROM generate_series(1, 10) i;
            ALTER TABLE "o'dd"."T\\b" ALTER hidden SET STATISTICS 0"""
        )
        self.session.execute(
            """CREATE FOREIGN TABLE odd (
                gone int, mood text, n text OPTIONS (column_name 'n"1'), hidden text, wide text
            ) SERVER shard_0 OPTIONS (schema_name 'o''dd', table_name 'T\\b');
            ALTER FOREIGN TABLE odd DROP gone;
            SELECT cbo.analyze('odd')"""
        )
        self.assertEqual(
            [tuple(r) for r in self.session.execute("SELECT ndv, max FROM cbo.describe('odd')")],
            [("1", "sad"), ("10", "9"), (None, None), ("1", None)],
        )
        oid = self.session.value("SELECT 'odd'::regclass::oid")
        self.session.execute("DROP FOREIGN TABLE odd")
        self.assertFalse(self.session.execute(f"SELECT FROM cbo.stored_rows() WHERE relid = {oid}"))

    def test_the_owners_mapping_has_its_rights_and_no_more(self) -> None:
        self.shard.execute(
            "CREATE ROLE visitor LOGIN; CREATE TABLE guarded AS SELECT generate_series(1, 100) n;"
            "ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;"
            "CREATE POLICY p ON guarded USING (n < 8)"
        )
        self.session.execute(
            "CREATE ROLE keeper; CREATE FOREIGN TABLE guarded (n int) SERVER shard_0;"
            "ALTER FOREIGN TABLE guarded OWNER TO keeper"
        )
        gather = "SELECT cbo.analyze('guarded')"
        self.assertIn("user mapping not found", str(self.error_of(gather)))
        self.session.execute(
            "CREATE USER MAPPING FOR keeper SERVER shard_0 OPTIONS (user 'visitor')"
        )
        self.assertEqual(self.error_of(gather).sqlstate, "2F003")  # It has no password.
        self.session.execute(
            "ALTER USER MAPPING FOR keeper SERVER shard_0 OPTIONS (password_required 'false')"
        )
        self.assertEqual(self.error_of(gather).sqlstate, "42501")
        self.shard.execute("GRANT SELECT ON guarded TO visitor")
        self.session.execute(gather)
        self.assertEqual(self.session.value("SELECT max FROM cbo.describe('guarded')"), "7")

    def test_a_function_that_only_has_the_name_is_not_called(self) -> None:
        self.connect(self.links[2].cluster).execute(
            "CREATE SCHEMA cbo; CREATE FUNCTION cbo.export_stats(regclass, text[], int) "
            "RETURNS int LANGUAGE sql AS 'SELECT 1'"
        )
        self.session.execute("SELECT cbo.analyze('orders_2')")
        fraction = "SELECT scanned_fraction FROM cbo.table_stats WHERE relation::text = 'orders_2'"
        self.assertLess(float(self.session.value(fraction)), 1)

    def test_invalid_statistics_are_refused(self) -> None:
        function = "'cbo.export_stats'::regproc"
        original = self.shard.value(f"SELECT pg_get_functiondef({function})")
        result = self.shard.value(f"SELECT pg_get_function_result({function})")
        fields = [field.split()[0] for field in result[len("TABLE(") : -1].split(", ")]
        self.shard.execute(original.replace("cbo.export_stats", "public.true_stats"))
        self.addCleanup(self.shard.execute, original)
        before = self.session.execute(SUMMARY)
        for field, value in (
            ("place", "place * 9"),
            ("place", "least(place, 1)"),
            ("rows", "'NaN'::float8"),
            ("sample_rows", "70000::float8"),
            ("nulls", "rows + 1"),
            ("ndv", "NULL::float8"),
            ("hot_keys", "array_fill('1'::text, '{2000}')"),
            ("hot_counts", "hot_counts || 1::float8"),
            ("quantiles", "'{1,NULL}'::text[]"),
            ("quantiles", "'{1,one}'::text[]"),
            ("sketch", "substr(sketch, 1, 9)"),
            ("sample_values", "'{}'::text[]"),
            ("sample_codes", "sample_codes[2:]"),
        ):
            columns = ", ".join(value if name == field else name for name in fields)
            body = quote_literal(f"SELECT {columns} FROM public.true_stats($1, $2, $3)")
            self.shard.execute(original.split("LANGUAGE")[0] + f"LANGUAGE sql AS {body}")
            with self.subTest(value):
                error = self.error_of("SELECT cbo.analyze('orders_0')")
                self.assertIn(error.sqlstate, ("HV024", "22P02"), error)
        self.assertEqual(self.session.execute(SUMMARY), before)

    def test_a_gather_can_be_cancelled(self) -> None:
        before = self.session.execute(SUMMARY)
        self.shard.execute("BEGIN; LOCK orders")
        self.session.send("SELECT cbo.analyze('orders')")
        waiters = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        wait_for_value(self.shard, waiters, "1")
        self.session.cancel()
        with self.assertRaises(DatabaseError) as caught:
            self.session.receive()
        self.assertEqual(caught.exception.sqlstate, "57014")
        wait_for_value(self.shard, waiters, "0")
        self.assertEqual(self.session.execute(SUMMARY), before)

    def test_an_unreachable_shard_loses_no_statistics(self) -> None:
        before = self.session.execute(SUMMARY)
        self.links[1].cluster.stop()
        self.addCleanup(self.links[1].cluster.start)
        error = self.error_of("SELECT cbo.analyze('orders')")
        self.assertEqual(error.sqlstate, "08001")
        self.assertIn('could not connect to server "shard_1"', str(error))
        self.assertIn('foreign table "orders_1"', str(error))
        self.assertEqual(self.session.execute(SUMMARY), before)
        self.assertIn("Foreign Scan", self.plan(SELECTIVE_JOIN))

    def test_a_selective_join_moves_a_tenth_of_the_bytes(self) -> None:
        stock = self.bytes_moved_by(f"SET LOCAL cbo.enable = off; {SELECTIVE_JOIN}")
        self.assertLess(self.bytes_moved_by(SELECTIVE_JOIN), stock / 10)
        plan = self.plan(SELECTIVE_JOIN, "CBO, ANALYZE")
        self.assertIn("Keys Sent: 50", plan)
        self.assertIn("keys sent to shards", plan)
        self.assertEqual(plan.count("Async Foreign Scan"), 3)

        self.session.execute("SET cbo.shard_keys = 49")
        self.assertIn("Columns Over Limit: 1", self.plan(SELECTIVE_JOIN, "ANALYZE"))
        self.assert_same_answer(SELECTIVE_JOIN, True)
        self.session.execute("SET cbo.shard_keys = 0")
        self.assert_same_answer(SELECTIVE_JOIN, False)

    def test_keys_go_only_where_they_change_no_answer(self) -> None:
        few = "(SELECT nullif(customer, 107) AS customer, kind FROM customers WHERE kind = 7) c"
        orders = "(SELECT * FROM orders WHERE amount < 9) o"
        for sql in (
            f"SELECT id, kind FROM {orders} JOIN {few} USING (customer)",
            f"SELECT id, kind FROM {few} LEFT JOIN {orders} USING (customer)",
            f"SELECT id FROM {orders} WHERE customer IN (SELECT customer FROM {few})",
            f"SELECT kind, sum(amount) FROM orders JOIN {few} USING (customer) GROUP BY kind",
            f"SELECT id FROM orders o JOIN {few} ON (o.customer, amount) = (c.customer, kind)",
            f"SELECT id FROM {orders} JOIN {few} ON o.customer = c.customer + 4294967296",
            f"SELECT id FROM {orders} JOIN {few} USING (customer) WHERE c.customer % 100 = 8",
            f"WITH w AS MATERIALIZED ({SELECTIVE_JOIN}) SELECT * FROM w UNION ALL SELECT * FROM w",
            f"SELECT * FROM (SELECT customer, count(*) FROM orders_0 GROUP BY 1) g "
            f"JOIN {few} USING (customer)",
        ):
            self.assert_same_answer(sql, True)
        for sql in (
            f"SELECT id, kind FROM {orders} LEFT JOIN {few} USING (customer)",
            f"SELECT id, kind FROM {orders} FULL JOIN {few} USING (customer)",
            f"SELECT id FROM {orders} "
            f"WHERE NOT EXISTS (SELECT FROM {few} WHERE customer = o.customer)",
            f"SELECT id FROM {orders} JOIN customers USING (customer)",
            f"SELECT n FROM (SELECT customer, row_number() OVER () n FROM orders_0) o "
            f"JOIN {few} USING (customer)",
            "SELECT (SELECT count(*) FROM orders_0 JOIN customers USING (customer) "
            "WHERE kind = k AND amount < 9 AND random() < 2) FROM generate_series(7, 9) k",
            f"{SELECTIVE_JOIN} AND amount < 9 FOR SHARE OF customers",
        ):
            self.assert_same_answer(sql, False)

    def test_odd_names_stay_text_on_a_shard(self) -> None:
        self.session.execute("SET enable_nestloop = off; SET standard_conforming_strings = off")
        for name in ("select", "a.b %s */ é", 'it\'s "x"); --', "a\\'\n\\", "x" * 62 + '"'):
            odd = '"' + name.replace('"', '""') + '"'
            self.shard.execute(
                f"CREATE SCHEMA {odd}; CREATE TABLE {odd}.{odd} AS "
                f"SELECT i % 1000 AS {odd} FROM generate_series(1, 3000) i"
            )
            self.session.execute(
                f"BEGIN; CREATE SCHEMA {odd}; CREATE FOREIGN TABLE {odd}.{odd} ({odd} int) "
                "SERVER shard_0"
            )
            self.session.notices.clear()
            self.session.execute("SELECT cbo.analyze($1)", [f"{odd}.{odd}"])
            described = "SELECT column_name, rows FROM cbo.describe($1)"
            self.assertEqual(self.session.execute(described, [f"{odd}.{odd}"]), [(name, "3000")])
            self.assertEqual(self.session.notices, [])
            self.assert_same_answer(
                f"SELECT * FROM {odd}.{odd} JOIN customers ON customer = {odd} WHERE kind = 7", True
            )
            self.session.execute("ROLLBACK")

    def test_only_a_leakproof_key_passes_a_barrier(self) -> None:
        self.session.execute(
            "BEGIN; SET enable_nestloop = off; SET enable_mergejoin = off;"
            "CREATE FOREIGN TABLE exact (id int, customer numeric) SERVER shard_0 "
            "OPTIONS (table_name 'orders');"
            "CREATE VIEW exposed AS SELECT * FROM exact WHERE id < 900;"
            "CREATE VIEW shielded WITH (security_barrier) AS TABLE exposed;"
            "CREATE TABLE guesses AS SELECT 70 AS id, 70.0 AS customer; ANALYZE guesses"
        )
        for view, key, sends_keys in (
            ("exposed", "customer", True),
            ("shielded", "id", True),
            ("shielded", "customer", False),
        ):
            plan = self.plan(f"SELECT * FROM {view} JOIN guesses USING ({key})")
            self.assertEqual("Shard Keys" in plan, sends_keys, plan)

    def test_a_prepared_plan_sends_each_runs_keys(self) -> None:
        self.session.execute("SET plan_cache_mode = force_generic_plan")
        self.session.execute(
            f"PREPARE q AS {SELECTIVE_JOIN.replace('= 7', '= $1 AND amount < $2')}"
        )
        for kind in (7, 8, 1000):
            self.assert_same_answer(f"EXECUTE q({kind}, 9)", True)
            self.session.execute("DISCARD PLANS")
        runs = [self.session.execute(f"EXECUTE q({kind}, 9)") for kind in (7, 8, 7)]
        self.assertEqual([{row[2] for row in rows} for rows in runs], [{"7"}, {"8"}, {"7"}])
        self.assertEqual(len(runs[0]), len(runs[2]))

    def test_keys_compare_as_they_do_here(self) -> None:
        self.shard.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
        latin = self.connect(self.links[0].cluster, "latin")
        self.links[0].create_server(self.session, "latin", "latin")
        has_icu = self.session.execute("SELECT FROM pg_collation WHERE collname = 'und-x-icu'")
        if has_icu:
            self.session.execute(
                "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', "
                "deterministic = false)"
            )
        cases = (  # the type there, the type here, a value there, and the keys here
            ("text", "text", "é", ["é", "日本", '"{\\,']),
            ("char(5)", "text", "ab", ["ab   "]),
            ("boolean", "text", "true", ["t"]),
            ("text", "char(5)", "ab ", ["ab"]),
            ("text", "varchar(2)", "ab  ", ["ab"]),
            ("text", 'text COLLATE "C"', "ab", ["ab", "AB"]),
            *([("text", "text COLLATE caseless", "ab", ["AB"])] if has_icu else []),
            ("text", "smallint", "007", ["7"]),
            ("numeric", "numeric(5, 1)", "1.26", ["1.30"]),
            ("timestamp", "date", "2020-01-02 03:04", ["2020-01-02"]),
            ("timestamptz", "timestamptz(0)", "2020-01-02 03:04:05.6Z", ["2020-01-02 03:04:06Z"]),
        )
        self.session.execute("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'UTC+9'")
        self.session.execute("SET enable_nestloop = off; SET enable_mergejoin = off")
        for n, (there, here, value, keys) in enumerate(cases):
            latin.execute(
                f"CREATE TABLE t{n} (v {there}); INSERT INTO t{n} VALUES ('{value}'), (NULL)"
            )
            rows = ", ".join(f"({quote_literal(key)})" for key in keys)
            self.session.execute(
                f"CREATE FOREIGN TABLE t{n} (v {here}) SERVER latin; CREATE TABLE k{n} (v {here});"
                f"INSERT INTO k{n} VALUES {rows}, (NULL);"
                f"ANALYZE k{n}"
            )
            join = f"SELECT t.v FROM t{n} t JOIN k{n} k USING (v)"
            self.assert_same_answer(join, "caseless" not in here)
            self.assertEqual(len(self.session.execute(join)), 1, here)

    def test_joins_and_aggregates_are_still_pushed_down(self) -> None:
        join = "FROM orders_0 a JOIN orders_0 b USING (id)"
        self.assertIn("INNER JOIN", self.plan(f"SELECT a.amount, b.region {join}"))
        self.assertIn(
            "Aggregate on", self.plan(f"SELECT a.region, sum(b.amount) {join} GROUP BY 1")
        )
        self.assertIn("Aggregate on", self.plan("SELECT region, count(*) FROM orders_0 GROUP BY 1"))
        self.session.execute("SET enable_partitionwise_aggregate = on")
        plan = self.plan("SELECT id, count(*) FROM orders GROUP BY 1 HAVING sum(amount) > 95")
        self.assertEqual(plan.count("Aggregate on"), 3, plan)

    def test_the_least_text_is_found_by_the_local_collation(self) -> None:
        self.assertIn(
            "Aggregate on",
            self.plan("SELECT id, min(amount) FROM orders GROUP BY 1 HAVING sum(amount) > 95"),
        )
        self.assertNotIn(
            "Aggregate on",
            self.plan("SELECT id, min(region) FROM orders GROUP BY 1 HAVING sum(amount) > 95"),
        )

    def test_a_slow_link_is_worth_probes(self) -> None:
        self.shard.execute(
            "CREATE TABLE probed AS TABLE orders; CREATE INDEX ON probed (id); ANALYZE"
        )
        self.session.execute(
            f"CREATE FOREIGN TABLE probed ({COLUMNS}) SERVER shard_0 "
            "OPTIONS (use_remote_estimate 'true'); SELECT cbo.analyze('probed')"
        )
        join = "SELECT * FROM customers c JOIN probed p ON p.id = c.customer WHERE kind < 20"
        self.assertIn("Hash Join", self.plan(join))
        self.session.execute("SET cbo.network_bandwidth = 0.1; SET cbo.shard_keys = 0")
        self.assertIn("Nested Loop", self.plan(join))
