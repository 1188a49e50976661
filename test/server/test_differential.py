"""The differential test must notice each kind of fault that it is there to find."""

from __future__ import annotations

import contextlib
import unittest
from typing import ClassVar

from test.differential.compare import Case, Verdict, judge
from test.differential.queries import Query
from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import find_installation

# 1 with pg_cbo on and 0 with it off, which lets a query imitate a planner fault.
ON = "current_setting('cbo.enable')::boolean::int"


class JudgeTest(unittest.TestCase):
    cluster: ClassVar[Cluster]

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        settings = {"session_preload_libraries": "pg_cbo"}
        cls.cluster = stack.enter_context(temporary_cluster(find_installation(), settings))
        cls.cluster.psql("-c", "CREATE EXTENSION pg_cbo")

    def verdict(self, sql: str, is_ordered: bool = False) -> Verdict:
        with self.cluster.connect() as connection:
            return judge(connection, Case(Query(sql, None, is_ordered, False), {})).verdict

    def test_rows_are_compared_as_multisets(self) -> None:
        self.assertIs(self.verdict(f"SELECT 1 FROM generate_series(0, {ON})"), Verdict.FAILED)
        self.assertIs(self.verdict(f"SELECT nullif('', repeat('x', {ON}))"), Verdict.FAILED)

    def test_order_matters_only_where_asked_for(self) -> None:
        sql = f"SELECT n FROM generate_series(0, 1) n ORDER BY n = {ON}"
        self.assertIs(self.verdict(sql), Verdict.SAME_ROWS)
        self.assertIs(self.verdict(sql, is_ordered=True), Verdict.FAILED)

    def test_only_trailing_zeros_of_a_fraction_are_ignored(self) -> None:
        self.assertIs(self.verdict(f"SELECT round(1.5, 1 + {ON})"), Verdict.SAME_ROWS)
        self.assertIs(self.verdict(f"SELECT 10 + 90 * {ON}"), Verdict.FAILED)

    def test_an_error_of_pg_cbo_alone_fails(self) -> None:
        self.assertIs(self.verdict(f"SELECT 1 / (1 - {ON})"), Verdict.FAILED)
        self.assertIs(self.verdict(f"SELECT 1 / {ON}"), Verdict.INCONCLUSIVE)
        self.assertIs(self.verdict("SELECT 1 / 0"), Verdict.SAME_ERROR)

    def test_a_lost_backend_fails(self) -> None:
        sql = f"SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(1) WHERE {ON} = 1"
        self.assertIs(self.verdict(sql), Verdict.FAILED)
