"""Random writers, and readers that compare each answer from statistics with a scan.

CBO_EXACT_ROUNDS sets how many transactions each reader runs, and CBO_EXACT_SEED what all choose.
"""

from __future__ import annotations

import os
import random
import threading
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection, DatabaseError

from .exact_support import SETTINGS, answer_and_scan, standby_of, zones

ROUNDS = int(os.environ.get("CBO_EXACT_ROUNDS", "60"))
SEED = int(os.environ.get("CBO_EXACT_SEED", "1"))
KEYS = 4000
LONGEST_PAUSE_SECONDS = 0.01
CONFLICTS = ("40001", "40P01")  # with a serializable transaction or recovery; a deadlock

# One partition gets its statistics from the writers alone.
SCHEMA = f"""
    CREATE EXTENSION pg_cbo;
    CREATE TABLE t (key int, n numeric, word text) PARTITION BY RANGE (key);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO ({KEYS // 2}) WITH (fillfactor = 10);
    CREATE TABLE high PARTITION OF t DEFAULT WITH (fillfactor = 10);
    INSERT INTO t SELECT i, 0, md5(i::text) FROM generate_series(0, {KEYS}) i;
    CREATE INDEX ON t (key);
    SELECT cbo.analyze('low');
"""
AGGREGATES = ["count(n)", "min(n)", "max(n)", "min(word)", "max(word)", "count(word)"]
MAINTENANCE = {
    "VACUUM t": 10,
    "VACUUM (FREEZE, INDEX_CLEANUP ON) t": 10,
    "SELECT cbo.analyze('t')": 2,
    "CHECKPOINT": 1,
    "VACUUM FULL high": 0.3,
}
ISOLATION_LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]


def random_write(dice: random.Random) -> str:
    key = dice.randrange(KEYS)
    rows = f"key BETWEEN {key} AND {key + dice.choice([0, 0, 3, 20])}"
    # Few numbers, at several scales, so that most bounds are ties.
    number = dice.choice(["NULL", f"round({dice.randint(-3, 3)}, {dice.randrange(4)})"])
    word = dice.choice(["NULL", f"'{dice.choice('!z')}{dice.random()}'", "repeat('z', 300)"])
    return dice.choice(
        [
            f"INSERT INTO t SELECT {key}, {number}, {word} FROM generate_series(0, {key % 12})",
            f"UPDATE t SET n = {number}, word = {word} WHERE {rows}",
            f"UPDATE t SET key = {KEYS} - key WHERE key = {key}",
            f"DELETE FROM t WHERE {rows}",
            f"SELECT FROM t WHERE {rows} FOR KEY SHARE",
            f"SAVEPOINT s; DELETE FROM t WHERE {rows}; ROLLBACK TO s",
        ]
    )


class RandomRunTest(unittest.TestCase):
    def setUp(self) -> None:
        self.done = threading.Event()

    def compare(self, session: Connection, dice: random.Random) -> Counter[str]:
        aggregates = ", ".join(["count(*)", *dice.sample(AGGREGATES, dice.randrange(4))])
        used = zones(session, f"SELECT {aggregates} FROM t") if dice.random() < 0.3 else None
        answer, scan = answer_and_scan(session, aggregates)
        self.assertEqual(answer, scan, f"{aggregates}, with seed {SEED}")
        if used is None:
            return Counter()
        return Counter(by_map=used.by_map, by_pages=used.by_pages, scanned=used.scanned)

    def transact(self, session: Connection, dice: random.Random, role: str) -> Counter[str]:
        seen: Counter[str] = Counter()
        levels = ISOLATION_LEVELS[:2] if role == "standby" else ISOLATION_LEVELS
        try:
            session.execute(f"BEGIN ISOLATION LEVEL {dice.choice(levels)}")
            for _ in range(dice.randint(1, 3)):
                if role == "writer":
                    session.execute(random_write(dice))
                if role != "writer" or dice.random() < 0.2:
                    seen += self.compare(session, dice)
                time.sleep(dice.random() * LONGEST_PAUSE_SECONDS)
            session.execute("COMMIT" if dice.random() < 0.8 else "ROLLBACK")
        except DatabaseError as error:
            if error.sqlstate not in CONFLICTS:
                raise
            session.execute("ROLLBACK")
        return seen

    def read(self, cluster: Cluster, seed: str, role: str) -> Counter[str]:
        dice = random.Random(seed)
        seen: Counter[str] = Counter()
        with cluster.connect() as session:
            for _ in range(ROUNDS):
                session.execute(f"SET cbo.force_rewrites = {dice.random() < 0.9}")
                seen += self.transact(session, dice, role)
        return seen

    def write(self, cluster: Cluster, seed: str) -> None:
        dice = random.Random(seed)
        with cluster.connect() as session:
            while not self.done.wait(dice.random() * LONGEST_PAUSE_SECONDS * 3):
                self.transact(session, dice, "writer")

    def maintain(self, cluster: Cluster, seed: str) -> None:
        dice = random.Random(seed)
        with cluster.connect() as session:
            while not self.done.wait(dice.random() * LONGEST_PAUSE_SECONDS * 20):
                try:
                    session.execute(dice.choices(list(MAINTENANCE), list(MAINTENANCE.values()))[0])
                except DatabaseError as error:
                    if error.sqlstate not in CONFLICTS:
                        raise

    def test_every_answer_is_a_scans(self) -> None:
        settings = {**SETTINGS, "deadlock_timeout": "50ms", "synchronize_seqscans": "off"}
        with temporary_cluster(find_installation(), settings) as primary:
            with primary.connect() as session:
                session.execute(SCHEMA)
                session.execute("VACUUM t")
            with standby_of(primary) as standby, ThreadPoolExecutor(6) as pool:
                others = [pool.submit(self.write, primary, f"{SEED} w{i}") for i in range(2)]
                others.append(pool.submit(self.maintain, primary, f"{SEED} m"))
                places = [(primary, "reader"), (primary, "reader"), (standby, "standby")]
                readers = [
                    pool.submit(self.read, cluster, f"{SEED} r{i}", role)
                    for i, (cluster, role) in enumerate(places)
                ]
                try:
                    seen = [reader.result() for reader in readers]
                finally:
                    self.done.set()
                for other in others:
                    other.result()
        self.assertEqual(set(sum(seen, Counter())), {"by_map", "by_pages", "scanned"}, seen)
