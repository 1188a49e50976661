"""Runs a range of a seed's queries, counts what happened, and writes out the failures."""

from __future__ import annotations

import itertools
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import Installation
from test.harness.libpq import Connection, DatabaseError
from test.harness.suites import Tally
from test.harness.system import ROOT, HarnessError

from .algebra import generate_algebra_queries
from .compare import TEARDOWN, Case, Judgement, Verdict, judge
from .hints import with_random_hints
from .matviews import generate_matview_queries
from .model import Dice
from .queries import Query, generate_queries
from .schema import CASELESS_COLLATION, Schema, generate_schema
from .settings import Settings, generate_settings, other_switches
from .sublinks import generate_sublink_queries
from .totals import generate_total_queries

DEFAULT_SEED = 1
DEFAULT_QUERIES = 6000  # About a minute.

# The families of statements, and the weight of each.
SHAPES: dict[str, tuple[float, Callable[[Dice, Schema], Iterator[Query]]]] = {
    "general": (10, generate_queries),
    "sublinks": (3, generate_sublink_queries),
    "algebra": (3, generate_algebra_queries),
    "matviews": (2, generate_matview_queries),
    "totals": (1, generate_total_queries),
}

# A run of all the families must see each of these rewrites applied.
_EXPECTED_REWRITES = [
    "CTE column pruning",
    "CTE filter pushdown",
    "join elimination",
    "join inference",
    "limit pushdown",
    "materialized view",
    "answer from statistics",
    "aggregate pushdown",
    "conditional join",
    "re-execution",
    "count by complement",
    "decorrelation",
    "NOT IN to anti-join",
    "semi-join introduction",
]
_MIN_EXPLAINED_FOR_REWRITES = 1000

_QUERIES_PER_SCHEMA = 500
_EXPLAINED_SHARE = 0.2  # Explaining a query takes as long as running it.
_MAX_FAILURES = 10
_MAX_REDRAWS = 6  # Of a query that returns nothing, as wide joins tend to, and so proves little.
_SERVER_SETTINGS = {"autovacuum": "off", "jit": "off", "log_min_error_statement": "panic"}

# A run proves little unless pg_cbo planned, and rows came back, for this share of its queries.
# Runs that are too short for shares to be steady are not held to it.
_MIN_USEFUL_SHARE = 0.4
_MIN_QUERIES_FOR_SHARES = 200

# Forced rewrites and disabled joins make a few plans slow. More than this share suggests a hang.
_MAX_SLOW_SHARE = 0.005


def run_differential_test(
    installation: Installation,
    seed: int = DEFAULT_SEED,
    numbers: range = range(DEFAULT_QUERIES),
    shape: str | None = None,
    force: bool = False,
) -> Tally:
    """A query depends only on the seed, its number, the shape, and whether the server has ICU."""
    started = time.monotonic()
    with temporary_cluster(installation, _SERVER_SETTINGS) as cluster:
        run = _Run(cluster, seed, shape, force)
        for index, batch in itertools.groupby(numbers, lambda n: n // _QUERIES_PER_SCHEMA):
            if len(run.failures) < _MAX_FAILURES:
                run.test_schema(index, list(batch))
    return run.report(time.monotonic() - started)


class _Run:
    def __init__(self, cluster: Cluster, seed: int, shape: str | None, force: bool) -> None:
        self.cluster = cluster
        self.seed = seed
        self.shape = shape
        self.force = force
        self.has_icu = self._has_icu()
        self.details: dict[Verdict, Counter[str]] = defaultdict(Counter)
        self.explained = 0
        self.planned = 0
        self.stood_aside: Counter[str] = Counter()
        self.rewrites = Counter(dict.fromkeys(_EXPECTED_REWRITES, 0))
        self.hints: Counter[str] = Counter()
        self.failures: list[str] = []  # The script that reproduces each.

    def _has_icu(self) -> bool:
        with self.cluster.connect() as connection:
            try:
                connection.execute(CASELESS_COLLATION)
            except DatabaseError:
                return False
        return True

    def _load(self, schema: Schema) -> Connection:
        with self.cluster.connect() as connection:
            connection.execute("DROP DATABASE IF EXISTS differential WITH (FORCE)")
            connection.execute("CREATE DATABASE differential")
        connection = self.cluster.connect("differential")
        for statement in schema.statements():
            try:
                connection.execute(statement)
            except DatabaseError as error:
                raise HarnessError(f"seed {self.seed}: {statement}\n{error}") from error
        return connection

    def test_schema(self, index: int, numbers: list[int]) -> None:
        schema = generate_schema(Dice(f"schema {self.seed} {index}"), self.has_icu)
        connection = self._load(schema)
        switches = other_switches(connection)
        for number in numbers:
            case, judgement = self._test_query(connection, schema, switches, number)
            self._count(judgement)
            if judgement.verdict is Verdict.TOO_SLOW:
                self._save_script(number, schema, case, judgement)
            if judgement.verdict is not Verdict.FAILED:
                continue
            if judgement.is_cheap_to_repeat:
                case = _without_needless_settings(connection, case)
            self.failures.append(self._save_script(number, schema, case, judgement))
            if len(self.failures) == _MAX_FAILURES:
                break
            connection.close()
            self.cluster.stop(immediately=True)  # Whatever went wrong must not taint the rest.
            self.cluster.start()
            connection = self._load(schema)
        if not self.failures:
            reruns = connection.value("SELECT reexecutions FROM cbo.activity")
            self.rewrites["re-execution"] += int(reruns)
        connection.close()

    def _test_query(
        self, connection: Connection, schema: Schema, switches: Settings, number: int
    ) -> tuple[Case, Judgement]:
        dice = Dice(f"query {self.seed} {number}")
        generate = SHAPES[self.shape][1] if self.shape else dice.weighted(list(SHAPES.values()))
        settings, queries = generate_settings(dice, switches), generate(dice, schema)
        hint_dice = Dice(f"hints {self.seed} {number}")
        if self.force:
            settings["cbo.force_rewrites"] = "on"
        redraws = dice.randint(0, _MAX_REDRAWS)
        explain = dice.chance(_EXPLAINED_SHARE) or self.force
        while True:
            case = Case(with_random_hints(hint_dice, next(queries)), settings)
            judgement = judge(connection, case, skip_empty=redraws > 0, explain=explain)
            if judgement.verdict is not Verdict.SKIPPED:
                return case, judgement
            redraws -= 1

    def _count(self, judgement: Judgement) -> None:
        detail = "" if judgement.verdict is Verdict.FAILED else judgement.detail
        self.details[judgement.verdict][re.sub(r'"[^"]*"', '"..."', detail)] += 1
        self.explained += judgement.planned is not None
        self.planned += judgement.planned is True
        self.stood_aside.update(judgement.stood_aside)
        self.rewrites.update(judgement.rewrites)
        self.hints.update(judgement.hints)

    def _save_script(self, number: int, schema: Schema, case: Case, judgement: Judgement) -> str:
        version = self.cluster.installation.version
        name = f"build/pg{version}/differential/{self.seed}-{number}.sql"
        heading = [
            *judgement.detail.splitlines(),
            f"Run this file: python3 -m test.harness --pg {version} psql -f {name}",
            f"Or replay: python3 -m test.differential --pg {version} --seed {self.seed} "
            f"--first {number} --queries 1"
            + (f" --shape {self.shape}" if self.shape else "")
            + " --force" * self.force,
        ]
        statements = schema.statements(needed_by=" ".join([*case.query.before, case.query.sql]))
        statements += [*case.setup(enable=False), case.statement, TEARDOWN]
        for statement in (case.statement, case.explain):
            statements += [*case.setup(enable=True), statement, TEARDOWN]
        script = "".join([*(f"-- {line}\n" for line in heading), *(f"{s};\n" for s in statements)])
        (ROOT / name).parent.mkdir(exist_ok=True)
        (ROOT / name).write_text(script)
        print(f"{judgement.verdict.name} query {number}: {heading[0]}\n  {name}", flush=True)
        return script

    def report(self, seconds: float) -> Tally:
        if self.failures:
            print(f"\nThe shortest reproduction:\n{min(self.failures, key=len)}")
        counts = {verdict: sum(self.details[verdict].values()) for verdict in Verdict}
        total = sum(counts.values())
        print(f"{total} queries of seed {self.seed} in {seconds:.0f} s")
        for verdict in filter(counts.get, Verdict):
            print(f"{counts[verdict]:7} {verdict.value}")
            for detail, count in self.details[verdict].most_common():
                if detail:
                    print(f"{count:14} {detail}")
        print(f"{self.explained:7} explained")
        print(f"{self.planned:14} had a join that pg_cbo planned")
        for reason, count in self.stood_aside.most_common():
            print(f"{count:14} stood aside: {reason}")
        for name, count in self.rewrites.most_common():
            print(f"{count:14} rewritten: {name}")
        for status, count in self.hints.most_common():
            print(f"{count:14} hints {status}")

        tally = Tally()
        tally.record("differential/same_answers", not self.failures)
        if total >= _MIN_QUERIES_FOR_SHARES:
            planned = self.planned / max(self.explained, 1)
            with_rows = counts[Verdict.SAME_ROWS] / total
            slow = counts[Verdict.TOO_SLOW] / total
            tally.record("differential/enough_finished", slow <= _MAX_SLOW_SHARE)
            if self.shape != "totals":  # Those have no joins to plan.
                tally.record("differential/enough_planned", planned >= _MIN_USEFUL_SHARE)
            tally.record("differential/enough_with_rows", with_rows >= _MIN_USEFUL_SHARE)
        if self.explained >= _MIN_EXPLAINED_FOR_REWRITES and self.shape is None:
            fired = all(self.rewrites[name] for name in _EXPECTED_REWRITES)
            tally.record("differential/every_rewrite_fired", fired)
            tally.record("differential/hints_were_used", self.hints["used"] > 0)
        return tally


def _without_needless_settings(connection: Connection, case: Case) -> Case:
    for name in list(case.settings):
        simpler = replace(case, settings={n: v for n, v in case.settings.items() if n != name})
        judgement = judge(connection, simpler)
        if not judgement.is_cheap_to_repeat:
            break
        if judgement.verdict is Verdict.FAILED:
            case = simpler
    return case
