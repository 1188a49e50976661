"""Runs the benchmark as its users do, on a tiny generated workload and a cache of its own."""

from __future__ import annotations

import json
import lzma
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Any
from unittest import mock

from bench import gather, planning, workload
from bench.paths import CACHE_VARIABLE
from bench.server import Server
from bench.suites import Options
from compare.session import QueryFailed
from test.harness import system
from test.harness.installation import find_installation

# True in pg_cbo's sessions alone, so that a query can misbehave on one side.
IN_CBO = "current_setting('cbo.enable') <> 'off'"
SHUFFLED = f"(SELECT * FROM pet ORDER BY CASE WHEN {IN_CBO} THEN -id ELSE id END OFFSET 0) pet"
JOIN = "FROM owner JOIN pet ON pet.owner_id = owner.id"

FILES = {
    "schema.sql": """CREATE TABLE owner (id int PRIMARY KEY, name text);
                     CREATE TABLE pet (id int PRIMARY KEY, owner_id int);""",
    "indexes.sql": "CREATE INDEX ON pet (owner_id);",
    "SOURCE.txt": "  pet(owner_id) -> owner(id): 0 dangling\n",
    "subplans.tsv": f"true\tquery\n200\tSELECT * {JOIN}\n30\tTABLE owner\n",
    "queries/good/count.sql": f"SELECT name, count(*) {JOIN} GROUP BY name;",
    "queries/good/lookup.sql": "SELECT * FROM owner WHERE id = 3;",
    "queries/good/ties.sql": f"SELECT id FROM {SHUFFLED} ORDER BY owner_id LIMIT 25;",
    "queries/good/unordered.sql": f"SELECT id FROM {SHUFFLED} LIMIT 5;",
    "queries/rewritten/not_in.sql": "SELECT * FROM pet WHERE id NOT IN (SELECT id FROM owner);",
    "queries/bad/value.sql": f"SELECT {IN_CBO};",
    "queries/bad/error.sql": f"SELECT 1 / (NOT {IN_CBO})::int;",
    # Loses the first row, and makes up for it with one that is tied with the last.
    "queries/bad/not_ties.sql": f"""SELECT id FROM pet WHERE NOT (id = 1 AND {IN_CBO})
                                    ORDER BY id > 1 LIMIT 5;""",
    "queries/slow/cbo.sql": f"SELECT pg_sleep(CASE WHEN {IN_CBO} THEN 600 ELSE 0 END);",
}
CASE = """
CREATE TABLE t AS SELECT generate_series(1, 100) AS id;
ANALYZE;
-- gather here
INSERT INTO t VALUES (101);
BEGIN;
INSERT INTO t VALUES (102);
-- query
SELECT * FROM t;
"""


def write_workload(folder: Path) -> None:
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    tables = {
        "owner": ["id,name", "0,", *(f"{i},owner {i}" for i in range(1, 10))],
        "pet": ["id,owner_id", *(f"{i},{i % 10}" for i in range(1, 201))],
    }
    (folder / "data").mkdir()
    for table, lines in tables.items():
        (folder / f"data/{table}.csv.xz").write_bytes(lzma.compress("\n".join(lines).encode()))


class Benchmark(unittest.TestCase):
    scratch: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.scratch = Path(tempfile.mkdtemp(prefix="pg_cbo-bench-"))
        cls.scratch.chmod(0o755)
        cls.addClassCleanup(shutil.rmtree, cls.scratch)
        write_workload(cls.scratch / "pets")
        variables = {CACHE_VARIABLE: str(cls.scratch / "cache")}
        variables["PG_CONFIG"] = str(find_installation().pg_config)
        environment = mock.patch.dict(os.environ, variables)
        environment.start()
        cls.addClassCleanup(environment.stop)
        cls.addClassCleanup(cls.bench, "--stop")
        cls.bench("--keep-running", "--record", "pets/good")

    @classmethod
    def bench(cls, *arguments: str, status: int = 0) -> str:
        command = [sys.executable, "-m", "bench", "--workloads", str(cls.scratch / "pets")]
        command += ["--config", "factory", *arguments]
        done = subprocess.run(command, cwd=system.ROOT, capture_output=True, text=True, check=False)
        if done.returncode != status:
            raise AssertionError(f"exit status {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stderr + done.stdout

    def results(self, *arguments: str, status: int = 0) -> Any:
        path = self.scratch / "results.json"
        self.bench("--json", str(path), *arguments, status=status)
        return json.loads(path.read_text())

    def queries(self, *arguments: str, status: int = 0) -> dict[str, Any]:
        queries = self.results(*arguments, status=status)["queries"]
        return {query["query"].split("/")[-1]: query for query in queries}

    def psql(self, data_set: str, sql: str, *arguments: str) -> str:
        return self.bench(*arguments, "--psql", data_set, "-Atc", sql).splitlines()[-1]

    def server(self) -> Server:
        server = Server(find_installation(), "factory", {})
        self.assertTrue(server.start())
        return server

    def test_right_answers_and_ties_pass(self) -> None:
        verdicts = {name: q["verdict"]["status"] for name, q in self.queries("pets/good").items()}
        self.assertEqual(
            verdicts, {"count": "right", "lookup": "right", "ties": "ties", "unordered": "ties"}
        )

    def test_wrong_answers_fail_in_every_kind_of_run(self) -> None:
        for mode in ([], ["--quick"], ["--changed"]):
            results = self.results(*mode, "pets/bad", status=1)
            self.assertEqual(results["suites"]["pets/bad"]["wrong"], 3, mode)

    def test_a_query_past_the_limit_counts_as_the_limit(self) -> None:
        query = self.queries("--limit", "0.5", "pets/slow")["cbo"]
        self.assertEqual(query["cbo"]["ms"], 500)
        self.assertLessEqual({"REGRESSION", "cbo-limit", "unchecked"}, set(query["marks"]))

    def test_a_quick_run_says_so_and_cuts_off(self) -> None:
        output = self.bench("--quick", "--limit", "500", "pets/slow")
        self.assertIn("recorded", output)
        self.assertIn("cut-off", output)

    def test_changed_times_only_new_plans(self) -> None:
        self.bench("--quick", "pets/good")
        queries = self.queries("--changed", "--set", "enable_seqscan=off", "pets/good/lookup")
        self.assertFalse(queries["lookup"]["carried_over"])
        self.assertIn("Seq Scan", queries["lookup"]["before"]["plan"])
        self.assertNotIn("Seq Scan", queries["lookup"]["cbo"]["plan"])
        again = self.queries("--changed", "--set", "enable_seqscan=off", "pets/good/lookup")
        self.assertTrue(again["lookup"]["carried_over"])
        self.assertEqual(again["lookup"]["cbo"]["ms"], queries["lookup"]["cbo"]["ms"])

    def test_databases_and_statistics_are_kept(self) -> None:
        extension = "SELECT oid FROM pg_extension WHERE extname = 'pg_cbo'"
        first = self.psql("pets", extension)
        self.assertEqual(self.psql("pets", extension), first)
        self.assertNotEqual(self.psql("pets", extension, "--reanalyze"), first)

    def test_empty_loads_as_null(self) -> None:
        self.assertEqual(self.psql("pets", "SELECT count(*), count(name) FROM owner"), "10|9")

    def test_foreign_key_variant(self) -> None:
        count = (
            "SELECT count(*) FROM pg_constraint WHERE contype = 'f' AND conrelid = 'pet'::regclass"
        )
        self.assertEqual((self.psql("pets", count), self.psql("pets_fk", count)), ("0", "1"))

    def test_only_one_side_has_the_library(self) -> None:
        loaded = "SELECT count(*) FROM pg_settings WHERE name = 'cbo.enable'"
        server = self.server()
        with server.stock_session("pets") as stock, server.cbo_session("pets") as cbo:
            self.assertEqual((stock.value(loaded), cbo.value(loaded)), ("0", "1"))

    def test_sessions_outlive_a_crash(self) -> None:
        server = self.server()
        with server.stock_session("pets") as stock, server.cbo_session("pets") as cbo:
            crash = threading.Timer(1, os.kill, [cbo.connection.backend_pid, signal.SIGKILL])
            crash.start()
            with self.assertRaises(QueryFailed):
                stock.run("SELECT pg_sleep(600)")
            self.assertEqual([each.value("SELECT 1") for each in (stock, cbo)], ["1", "1"])

    def test_a_misspelt_setting_is_refused(self) -> None:
        self.assertIn("cbo.enabel", self.bench("--set", "cbo.enabel=off", "pets/good", status=1))

    def test_q_error(self) -> None:
        # The second true count is three times too large.
        errors = self.results("--q-error", "--worst", "1")["q_error"]["pets"]
        self.assertEqual((errors["stock"]["median"], errors["stock"]["max"]), (1, 3))

    def test_a_share_counts_the_queries_that_its_rewrite_changes(self) -> None:
        patterns = ["pets/rewritten", "pets/good/lookup"]
        results = self.results("--rewrite-shares", "--set", "cbo.force_rewrites=on", *patterns)
        counts = {name: share["queries"] for name, share in results["rewrite_shares"].items()}
        self.assertEqual({name: n for name, n in counts.items() if n}, {"not_in_anti_join": 1})

    def test_clients_count_the_queries_past_the_limit(self) -> None:
        served = self.results("--clients", "2", "--limit", "2", "pets/slow")["clients"]
        at_limit = {side: figures["at_limit"] for side, figures in served.items()}
        self.assertEqual(at_limit, {"pets: stock": 0, "pets: pg_cbo": 1})

    def test_a_case_starts_afresh_each_time(self) -> None:
        path = self.scratch / "grown.sql"
        path.write_text(CASE)
        for _ in range(2):
            case = self.results("--cases", str(path))["cases"]["grown"]
            self.assertEqual((case["true_rows"], case["stock"]["rows"]), (102, 100))

    def test_planning(self) -> None:
        with mock.patch.object(planning, "SIZES", (4,)):
            joins = planning.run(self.server(), [], Options(), reanalyze=False)
        self.assertEqual(list(joins), ["chain/4", "star/4", "clique/4", "pairwise/4"])
        self.assertEqual(
            {side["error"] for join in joins.values() for side in join.values()}, {None}
        )

    def test_gather(self) -> None:
        server = self.server()
        server.ensure_extension("pets")
        with mock.patch.multiple(gather, SIZEABLE_ROWS=100, SCALING_ROWS=100):
            results = gather.run(server, workload.discover(self.scratch / "pets")[:1])
        self.assertEqual([table["rows"] for table in results["tables"]], [200, 100, 1000])
        self.assertEqual(sorted(column["true"] for column in results["columns"]), [9, 10, 10, 200])
