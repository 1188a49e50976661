"""The benchmark's judgements that need no server."""

from __future__ import annotations

import tempfile
import unittest
from pathlib import Path

from bench import BenchError, qerror, report, subplans, tpc, workload
from compare import rows
from compare.measure import Timing, is_regression
from compare.report import Outcome, Query


class RowComparison(unittest.TestCase):
    def test_order_is_ignored_and_duplicates_count(self) -> None:
        self.assertTrue(rows.same([("a",), ("b",), ("a",)], [("a",), ("a",), ("b",)]))
        self.assertFalse(rows.same([("a",), ("b",), ("a",)], [("a",), ("b",), ("b",)]))

    def test_null_is_not_empty_or_zero(self) -> None:
        self.assertFalse(rows.same([(None,)], [("",)]))
        self.assertFalse(rows.same([(None,)], [("0",)]))

    def test_only_rounding_is_tolerated(self) -> None:
        self.assertTrue(rows.same([("x", "0.30000000000000004")], [("x", "0.3")]))
        self.assertTrue(rows.same([("2.50",)], [("2.5",)]))
        self.assertFalse(rows.same([("12.34",)], [("12.35",)]))
        self.assertFalse(rows.same([("10000000000000001",)], [("10000000000000002",)]))

    def test_array_order_is_ignored(self) -> None:
        self.assertTrue(rows.same([("{{a,1},{b,2}}",)], [("{{b,2},{a,1}}",)]))
        self.assertFalse(rows.same([("{{a,1},{b,2}}",)], [("{{a,2},{b,1}}",)]))

    def test_first_missing_position_takes_the_last_of_equal_rows(self) -> None:
        expected = [("a",), ("a",), ("b",)]
        self.assertEqual(rows.first_missing_position(expected, [("a",), ("b",), ("c",)]), 2)

    def test_limits_are_found(self) -> None:
        self.assertEqual(rows.replace_final_limit("SELECT 1 limit 5; -- x", "!"), "SELECT 1 !")
        self.assertIsNone(rows.replace_final_limit("SELECT (SELECT 1 LIMIT 1)", "!"))
        self.assertIsNone(rows.without_inner_limits("SELECT 1 LIMIT 5;"))


class Arithmetic(unittest.TestCase):
    def test_a_regression_passes_both_thresholds(self) -> None:
        self.assertTrue(is_regression(Timing(100), Timing(151)))
        self.assertFalse(is_regression(Timing(100), Timing(149)))
        self.assertFalse(is_regression(Timing(1), Timing(10)))

    def test_speed_up_is_the_geometric_mean(self) -> None:
        outcomes = [
            Outcome(Query("d/s", "a", ""), Timing(800, timed_out=True), Timing(100)),
            Outcome(Query("d/s", "b", ""), Timing(100), Timing(200)),
        ]
        summary = report.summarize(outcomes)["d/s"]
        self.assertAlmostEqual(summary["pg_cbo"]["speed_up"], 2)
        self.assertEqual(summary["pg_cbo"]["regressions"], 1)
        self.assertEqual((summary["stock"]["total_ms"], summary["stock"]["at_limit"]), (900, 1))

    def test_q_error(self) -> None:
        self.assertEqual([qerror.q_error(*pair) for pair in ((5, 20), (20, 5), (3, 0))], [4, 4, 3])
        self.assertEqual(
            qerror.quantiles(range(100, 0, -1)), {"median": 50, "p95": 95, "p99": 99, "max": 100}
        )


class Workloads(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.root = Path(scratch.name)
        files = {
            "shop/schema.sql": "CREATE TABLE store_sales (\n  a decimal(7,2)\n);",
            "shop/SOURCE.txt": "  a(x,y) -> b(x,y): 0 dangling\n  a(z) -> c(z): 10 dangling\n",
            "shop/subplans.tsv": "true\tquery\n"
            "7\tselect * from a x,b y,c z where x.n='A' and x.k=y.k and x.k=z.k\n",
            "shop/queries/big/q01.sql": "",
            "shop/queries/big/q10.sql": "",
            "shop/queries/small/q01.sql": "",
        }
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def select(self, *patterns: str) -> list[str]:
        data_sets = workload.select_data_sets(workload.discover(self.root), patterns)
        selected = workload.select_queries(data_sets, patterns)
        return [query.id for queries in selected.values() for query in queries]

    def test_patterns(self) -> None:
        self.assertEqual(self.select(), ["shop/big/q01", "shop/big/q10", "shop/small/q01"])
        self.assertEqual(self.select("shop/*/q0*"), ["shop/big/q01", "shop/small/q01"])
        self.assertEqual(self.select("shop_fk/small"), ["shop_fk/small/q01"])
        for pattern in ("shed", "shop/medium"):
            with self.assertRaisesRegex(BenchError, pattern):
                self.select(pattern)

    def test_dangling_foreign_keys_are_not_declared(self) -> None:
        _, variant = workload.discover(self.root / "shop")
        self.assertEqual(
            variant.indexes().strip(), "ALTER TABLE a ADD FOREIGN KEY (x,y) REFERENCES b(x,y);"
        )

    def test_a_listed_join_is_recognized_in_another_spelling(self) -> None:
        shop = workload.discover(self.root)[0]
        sql = "SELECT COUNT(*) FROM c AS z, b y, a x WHERE z.k = y.k AND y.K = x.k AND x.n = 'A';"
        self.assertEqual(subplans.true_count(shop, sql), 7)
        for old, new in (("'A'", "'a'"), ("z.k", "z.j"), ("COUNT(*)", "*"), (";", " OR true")):
            self.assertIsNone(subplans.true_count(shop, sql.replace(old, new)))

    def test_fact_tables_are_partitioned_by_month(self) -> None:
        schema = tpc.PartitionedByMonth("shop", self.root / "shop").schema()
        self.assertIn(") PARTITION BY RANGE (ss_sold_date_sk);", schema)
        # 2450815 is the Julian day number of 1 January 1998.
        self.assertIn("store_sales FOR VALUES FROM (2450815) TO (2450846);", schema)
