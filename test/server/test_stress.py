"""Races, cancels and long sessions. CBO_STRESS multiplies the work of each test."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import random
import threading
import time
import unittest
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from test.harness.cluster import temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection, ConnectionLost, DatabaseError, quote_literal

from . import shop

SCALE = int(os.environ.get("CBO_STRESS", "1"))
RACES = math.isqrt(SCALE)  # A round of a race takes far longer than one of queries.
CANCELED = "57014"
SETTINGS = {**shop.SETTINGS, "cbo.auto_analyze": "all", "cbo.auto_analyze_naptime": "1s"}

# Each reaches other code: samples, conditional joins, re-execution, parallel plans.
MOODS = [
    "RESET ALL",
    "SET cbo.sampling_effort = 1e6; SET cbo.force_rewrites = on",
    "SET cbo.force_rewrites = on; SET cbo.estimate_factor = 0.001",
    "SET cbo.reexecution_overlay = 'work_mem = 64kB'; SET cbo.estimate_factor = 0.001",
    "SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0",
]
COMMANDS = [
    "SELECT cbo.analyze()",
    "BEGIN; INSERT INTO orders SELECT -i, i, 1, 1 FROM generate_series(1, 1500) i; ROLLBACK",
    "CREATE TABLE copied AS TABLE customers; DROP TABLE copied",
    "REFRESH MATERIALIZED VIEW daily",
    "ANALYZE orders",
]
# None changes an answer, and each locks one table, so that PostgreSQL alone would not deadlock.
DDL = [
    "ALTER TABLE customers ADD extra int DEFAULT 1",
    "ALTER TABLE customers ALTER extra TYPE bigint",
    "ALTER TABLE customers DROP extra",
    "CREATE INDEX spare ON orders_early (amount)",
    "VACUUM FULL orders_late",
    "DROP INDEX CONCURRENTLY spare",
    "ALTER TABLE regions RENAME CONSTRAINT regions_pkey TO renamed",
    "ALTER TABLE regions RENAME CONSTRAINT renamed TO regions_pkey",
    "CREATE TABLE orders_next PARTITION OF orders FOR VALUES FROM (100) TO (150)",
    "ALTER TABLE orders DETACH PARTITION orders_next",
    "DROP TABLE orders_next",
    "REFRESH MATERIALIZED VIEW daily",
    "VACUUM orders",
]


def explained(query: str) -> str:
    return f"SELECT cbo.explain({quote_literal(query)}, 'ANALYZE, VERBOSE')"


class StressTest(unittest.TestCase):
    def setUp(self) -> None:
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.cluster = self.stack.enter_context(temporary_cluster(find_installation(), SETTINGS))
        self.session = self.connect()
        shop.open_shop(self.session)
        self.expected = shop.stock_answers(self.session)

    def connect(self) -> Connection:
        return self.stack.enter_context(self.cluster.connect())

    def assert_quiet_log(self) -> None:
        log = self.cluster.log_path.read_text(errors="replace")
        self.assertNotRegex(log, r"terminated by signal|deadlock detected|leak|was not closed")

    def race(self, work: Callable[[], None], others: Sequence[str] = ()) -> None:
        """Runs the queries, and `others`, in sessions of their own until the work is done."""
        done = threading.Event()

        def read(session: Connection) -> None:
            for mood in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(MOODS)):
                session.execute(f"RESET ALL; {mood}")
                self.assertEqual(shop.answers(session), self.expected)

        def repeat(session: Connection, command: str) -> None:
            while not done.wait(0.05):
                session.execute(command)

        with ThreadPoolExecutor(1 + len(others)) as pool:
            racers = [pool.submit(read, self.connect())]
            racers += [pool.submit(repeat, self.connect(), command) for command in others]
            try:
                work()
            finally:
                done.set()
            for racer in racers:
                racer.result()
        self.assert_quiet_log()

    def test_the_extension_is_dropped_and_created_under_running_queries(self) -> None:
        def work() -> None:
            for _ in range(6 * RACES):
                for script in ("DROP EXTENSION pg_cbo", "CREATE EXTENSION pg_cbo", shop.CHOICES):
                    self.session.execute(script)
                    time.sleep(0.05)

        self.race(work)

    def test_ddl_races_with_queries_gathers_and_the_updater(self) -> None:
        def work() -> None:
            for statement in DDL * 2 * RACES:
                self.session.execute(statement)

        self.race(work, ["SELECT cbo.analyze('customers')", "SELECT cbo.analyze('orders_late')"])

    def test_a_session_works_on_after_cancels_at_any_moment(self) -> None:
        dice = random.Random(1)
        statements = [*shop.QUERIES, *map(explained, shop.QUERIES), *COMMANDS]
        work_mem = self.session.value("SHOW work_mem")
        cancels = 0
        for _ in range(150 * RACES):
            timeout = round(2 ** dice.uniform(0, 5))
            try:
                self.session.execute(f"{dice.choice(MOODS)}; SET statement_timeout = {timeout}")
                self.session.execute(dice.choice(statements))
            except ConnectionLost:
                raise
            except DatabaseError as error:
                self.assertEqual(error.sqlstate, CANCELED, error)
                cancels += 1
            self.recover()
            self.assertEqual(self.session.value("SHOW work_mem"), work_mem)
            which = dice.randrange(len(shop.QUERIES))
            self.assertEqual(self.session.execute(shop.QUERIES[which]), self.expected[which])
        self.assertGreater(cancels, 0)
        self.assert_quiet_log()

    def recover(self) -> None:
        """The timeout applies to this too, and may even fire late."""
        while True:
            with contextlib.suppress(DatabaseError):
                self.session.execute("ROLLBACK")
                self.session.execute("RESET ALL")
                self.session.execute("SELECT")
                return
            self.assertTrue(self.session.is_open)

    def test_memory_stays_flat(self) -> None:
        used = "SELECT sum(total_bytes) FROM pg_backend_memory_contexts"
        lookup = (
            "SELECT * FROM orders o JOIN customers c ON c.id = o.customer "
            "JOIN regions r ON r.id = c.region WHERE o.id = {}"
        )

        def run(rounds: int) -> int:
            for turn in range(rounds):
                self.session.execute(f"RESET ALL; {MOODS[turn % len(MOODS)]}")
                self.session.execute(explained(shop.QUERIES[turn % len(shop.QUERIES)]))
                for number in range(50):
                    self.session.execute(lookup.format(turn * 50 + number))
            self.session.notices.clear()
            return int(self.session.value(used))

        every_pair = len(MOODS) * len(shop.QUERIES)
        warm = run(every_pair)
        self.assertLess(run(every_pair * SCALE) - warm, 512 * 1024)
