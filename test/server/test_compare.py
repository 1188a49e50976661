"""pg_cbo_compare as it is installed, run outside the checkout."""

from __future__ import annotations

import json
import signal
import subprocess
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from compare.script import split
from test.harness import system
from test.harness.build import build_extension, copy_staged_extension
from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import find_installation

from .waiting import wait_for_value

SCHEMA = """
CREATE EXTENSION pg_cbo;
CREATE SCHEMA shop;
CREATE TABLE shop.items AS SELECT i AS id, i % 3 AS kind FROM generate_series(1, 300) i;
CREATE TABLE log (n int);
CREATE SEQUENCE counter;
CREATE FUNCTION write_log() RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING n';
CREATE FUNCTION with_cbo() RETURNS bool RETURN current_setting('cbo.enable')::bool;
CREATE ROLE reader LOGIN;
GRANT pg_read_all_data TO reader;
ANALYZE shop.items;
SELECT cbo.analyze();
"""

DECOYS = "CREATE SCHEMA decoys;" + "".join(
    f"CREATE OR REPLACE FUNCTION decoys.fail({kind}, {kind}) RETURNS bool IMMUTABLE "
    f"RETURN ($1 || '!')::bool; CREATE OPERATOR decoys.{operator} "
    f"(FUNCTION = decoys.fail, LEFTARG = {kind}, RIGHTARG = {kind});"
    for kind in ("name", "text")
    for operator in ("=", "<>")
)

SAVED_BY_A_USER = r"""\timing on
\set kind 'O''Brien'
-- It's a comment; with a semicolon
SET search_path = shop;
/* nested /* ; */ ' */ SELECT count(*), 'é;', E'\';', $a$ ; $$ $a$ AS ";" FROM items;;
EXPLAIN (ANALYZE, BUFFERS) SELECT :'kind', 1::int \gx
COPY log FROM stdin;
it's; data
\.
CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT 2; END;
(TABLE items) -- no semicolon"""

JOIN = "SELECT count(*) FROM shop.items a JOIN shop.items b USING (id)"
# Far longer than any delay that a busy machine adds to every one of several runs.
PAUSE = "pg_sleep(CASE WHEN {} THEN 0.25 ELSE 0 END)"


class Splitting(unittest.TestCase):
    def test_statements_end_where_psql_ends_them(self) -> None:
        statements = split(SAVED_BY_A_USER)
        self.assertEqual([each.line for each in statements], [4, 5, 6, 7, 10, 11])
        self.assertEqual(statements[2].sql, "EXPLAIN (ANALYZE, BUFFERS) SELECT 'O''Brien', 1::int")

    def test_a_dollar_in_a_name_opens_no_quote(self) -> None:
        self.assertEqual(len(split("SELECT a$b$ FROM t; SELECT type'\\'; SELECT a$b$")), 3)


class Command(unittest.TestCase):
    cluster: Cluster
    program: Path

    @classmethod
    def setUpClass(cls) -> None:
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        installation = find_installation()
        cls.cluster = stack.enter_context(temporary_cluster(installation))
        cls.cluster.psql("-c", SCHEMA)
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        copy_staged_extension(build_extension(installation), root)
        cls.program = root / installation.bindir.relative_to("/") / "pg_cbo_compare"

    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.environment = self.cluster.client_environment()

    def start(self, sql: str, *arguments: str) -> subprocess.Popen[str]:
        (self.folder / "q.sql").write_text(sql, "utf-8")
        return subprocess.Popen(
            [self.program, "--quick", "--json", "out.json", ".", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def compare(self, sql: str, *arguments: str) -> int:
        process = self.start(sql, *arguments)
        self.output = process.communicate()[0]
        self.assertNotIn("Traceback", self.output)
        return process.returncode

    def results(self, key: str = "result") -> list[Any]:
        queries = json.loads((self.folder / "out.json").read_text())["queries"]
        return [query[key] for query in queries]

    def wait_for_sleepers(self, count: int) -> None:
        query = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        with self.cluster.connect() as session:
            wait_for_value(session, query, str(count))

    def test_files_as_people_save_them(self) -> None:
        (self.folder / "more").mkdir()
        windows = SAVED_BY_A_USER.replace("\n", "\r\n")
        (self.folder / "more" / "A.SQL").write_bytes(windows.encode("utf-16"))
        (self.folder / "more" / "b.sql").write_bytes(windows.encode("utf-8-sig"))
        self.compare(SAVED_BY_A_USER, "-U", "reader")
        self.assertEqual(self.results("rows"), ["right", "right", *["unchecked"] * 2, "right"] * 3)
        self.assertEqual(self.results("sql")[:5] * 3, self.results("sql"))
        self.assertIn("more/A.SQL:7", self.output)
        self.assertIn("pg_cbo is not preloaded", self.output)

    def test_no_operator_comes_from_the_search_path(self) -> None:
        self.cluster.psql("-c", DECOYS)
        self.environment["PGOPTIONS"] = "-c search_path=decoys,pg_catalog"
        self.assertEqual(self.compare("SELECT 1; SELECT text 'a' = 'a'", "--plan-only"), 3)
        self.assertEqual(self.results(), ["same", "error"])

    def test_a_no_break_space_is_named(self) -> None:
        self.assertEqual(self.compare("SELECT\xa01; SELECT '\xa0'", "--plan-only"), 3)
        self.assertEqual(self.results(), ["error", "same"])
        self.assertIn("U+00A0", self.output)

    def test_letters_that_the_terminal_lacks(self) -> None:
        self.environment["PYTHONIOENCODING"] = "ascii"
        self.assertEqual(self.compare("SELECT größe"), 3)
        self.assertIn(r"gr\xf6\xdfe", self.output)

    def test_each_kind_of_result(self) -> None:
        queries = {
            f"SELECT {PAUSE.format('NOT with_cbo()')}": "faster",
            f"SELECT {PAUSE.format('with_cbo()')}": "slower",
            "SELECT with_cbo()": "differs",
            "SELECT 1 / (NOT with_cbo())::int": "fails",
            "SELECT pg_terminate_backend(pg_backend_pid()) WHERE with_cbo()": "fails",
            "SELECT * FROM missing": "error",
            "SELECT $1": "error",
            "SELEKT 1": "error",
        }
        self.assertEqual(self.compare(";".join(queries)), 1)
        self.assertEqual(self.results(), list(queries.values()))

    def test_what_sql_leaves_open_is_no_difference(self) -> None:
        self.compare(
            "SELECT random(); SELECT now();"
            "SELECT * FROM (SELECT id FROM shop.items ORDER BY with_cbo() = (id > 9)) s LIMIT 1"
        )
        self.assertEqual(self.results("rows"), ["unchecked", "right", "ties"])

    def test_the_limit(self) -> None:
        self.assertEqual(
            self.compare("SET statement_timeout = 0; SELECT pg_sleep(600)", "--limit", "0.2"), 3
        )
        self.assertEqual(self.results(), ["skipped", "timed-out"])

    def test_nothing_is_written(self) -> None:
        self.compare(
            "COMMIT; SET TRANSACTION READ WRITE; SET transaction_read_only = off;"
            "RESET transaction_read_only; INSERT INTO log VALUES (1);"
            "EXPLAIN ANALYZE INSERT INTO log VALUES (1); SELECT 1 INTO created;"
            "WITH w AS (INSERT INTO log VALUES (1) RETURNING n) TABLE w;"
            "SELECT write_log(); SELECT nextval('counter');"
            # The server and the splitter now disagree about where the string ends.
            "SET standard_conforming_strings = off;"
            r"SELECT '\' || '; COMMIT; INSERT INTO log VALUES (1); --'"
        )
        self.assertEqual(self.results(), ["skipped"] * 10 + ["error"])
        self.assertIn("multiple commands", self.output)
        with self.cluster.connect() as session:
            state = (
                "SELECT (SELECT count(*) FROM log), is_called, to_regclass('created') FROM counter"
            )
            self.assertEqual(session.execute(state), [("0", "f", None)])

    def test_both_sides_see_one_snapshot(self) -> None:
        with self.cluster.connect() as session:
            session.execute("CREATE TABLE growing (n int)")
            process = self.start(f"SELECT count(*), {PAUSE.format('NOT with_cbo()')} FROM growing")
            while process.poll() is None:
                session.execute("INSERT INTO growing SELECT 1 FROM pg_sleep(0.02)")
        process.communicate()
        self.assertEqual(self.results("rows"), ["right"])

    def test_an_interrupt_cancels_the_query(self) -> None:
        process = self.start("SELECT pg_sleep(600)", "--limit", "600")
        self.wait_for_sleepers(1)
        process.terminate()
        process.communicate()
        self.assertEqual(process.returncode, 128 + signal.SIGTERM)
        self.wait_for_sleepers(0)

    def test_saved_plans_change_only_with_the_plan(self) -> None:
        def plans(*arguments: str) -> list[str]:
            self.assertEqual(self.compare(JOIN, "--plan-only", "--plans", "p", *arguments), 0)
            return (self.folder / "p" / "q.sql.plans").read_text().split("-- pg_cbo")

        first, changed = plans(), plans("--set", "enable_hashjoin=off")
        self.assertEqual(self.results(), ["new-plan"])
        self.assertEqual(first, plans())
        self.assertEqual(first[0], changed[0])
        self.assertIn("Hash Join", first[1])
        self.assertNotIn("Hash Join", changed[1])

    def test_connection_strings(self) -> None:
        host = self.environment["PGHOST"]
        self.environment.update(PGDATABASE="missing", PGUSER="missing")
        for target in (f"host={host} dbname=postgres user=reader", "postgresql://reader@/postgres"):
            self.assertEqual(self.compare("SELECT 1", "--plan-only", "-d", target), 0, self.output)

    def test_trouble_is_explained(self) -> None:
        for sql, arguments, message in (
            ("SELECT 1", ["-d", "template1"], "CREATE EXTENSION pg_cbo"),
            ("SELECT 1", ["-d", "missing"], 'database "missing" does not exist'),
            ("SELECT 1", ["--set", "cbo.estimater=hive"], "--set cbo.estimater=hive: invalid"),
            ("SELECT 1", ["absent.sql"], "absent.sql: No such file"),
            ("SELECT 1;\nSELECT 'a", [], "q.sql:2: the quote ' is never closed"),
            ("SELECT 'é'", ["--encoding", "ascii"], "--encoding"),
            ("VACUUM", [], "found no query"),
        ):
            with self.subTest(message):
                self.assertEqual(self.compare(sql, *arguments), 2)
                self.assertIn(message, self.output)

    def test_a_build_without_python_leaves_it_out(self) -> None:
        make = ["make", "-n", "-f", str(system.ROOT / "Makefile"), "install"]
        make += ["VPATH=", f"PG_CONFIG={self.cluster.installation.pg_config}", "PYTHON=absent"]
        commands = system.run(make, cwd=self.folder)
        self.assertIn("pg_cbo.so", commands)
        self.assertEqual(commands.count("pg_cbo_compare"), 1)
        self.assertIn("pg_cbo_compare is left out", commands)
