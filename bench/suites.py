"""Runs a data set's queries on stock PostgreSQL and on pg_cbo."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from bench import duck
from bench.records import Records
from bench.server import Server
from bench.subplans import true_count
from bench.workload import DataSet
from compare import measure
from compare.measure import Timing, Trial, interleave, is_regression
from compare.report import Outcome, Query
from compare.session import Session
from compare.verify import Verdict, verify
from test.harness import system
from test.harness.libpq import Row

STOCK_BASELINES = {
    "random_page_cost=1.1": {"random_page_cost": "1.1"},
    "enable_nestloop=off": {"enable_nestloop": "off"},
}
DUCKDB_BASELINE = "DuckDB"
# DuckDB is the last witness where stock passes the limit, and its rows are cached: worth a wait.
DUCKDB_ROWS_LIMIT_MS = 120_000

# A quick run gives up on pg_cbo at this multiple of stock's time, well past a regression,
# but never so early that a hiccup of the machine could be the cause.
CUTOFF_FACTOR = 4
MIN_CUTOFF_MS = 1000
# Times this short drift with the state of the machine, and cost little to take again.
RETIME_STOCK_UNDER_MS = 20


@dataclass(frozen=True)
class Options:
    quick: bool = False
    changed_only: bool = False
    baselines: bool = False
    limit_seconds: float | None = None
    duckdb: bool = False


class SuiteRunner:
    def __init__(self, server: Server, data_set: DataSet, options: Options) -> None:
        self._server = server
        self._data_set = data_set
        self._options = options
        self._limit_ms = (options.limit_seconds or data_set.limit_seconds) * 1000
        self._effort = measure.QUICK if options.quick else measure.FULL
        self._records = Records(data_set, server.load(data_set), server.configuration)

    def record(self, queries: Sequence[Query]) -> Iterator[tuple[Query, Timing]]:
        """Times stock alone, where no time is on record, and notes the right rows."""
        self._server.warm(self._data_set.name)
        with self._server.stock_session(self._data_set.name) as session:
            for query in queries:
                timing = self._recorded_stock(query, self._trial(session, query))
                if not timing.error:
                    self._expected_rows(query)
                yield query, timing

    def compare(self, queries: Sequence[Query]) -> Iterator[Outcome]:
        database = self._data_set.name
        self._server.warm(database)
        with ExitStack() as sessions:
            stock = sessions.enter_context(self._server.stock_session(database))
            cbo = sessions.enter_context(self._server.cbo_session(database))
            baselines = {
                name: sessions.enter_context(self._server.stock_session(database, settings))
                for name, settings in STOCK_BASELINES.items()
                if self._options.baselines
            }
            for query in queries:
                outcome = self._compare(query, self._trial(stock, query), self._trial(cbo, query))
                outcome.baselines = self._time_baselines(query, baselines)
                yield outcome

    def _trial(self, session: Session, query: Query) -> Trial:
        return Trial(session, query.sql, self._limit_ms)

    def _recorded_stock(self, query: Query, stock: Trial) -> Timing:
        if recorded := self._records.stock(query, self._limit_ms):
            return recorded
        stock.explain()
        interleave([stock], measure.RECORD)
        self._records.put_stock(query, stock)
        return self._records.stock(query, self._limit_ms) or stock.timing

    def _compare(self, query: Query, stock: Trial, cbo: Trial) -> Outcome:
        cbo.explain()
        previous = self._records.previous(query) if self._options.changed_only else None
        if previous and self._still_holds(previous, cbo.timing):
            # Both times are kept, because they were judged as a pair.
            previous.cbo.planning_ms = cbo.timing.planning_ms
            return replace(previous, carried_over=True)
        outcome = Outcome(query, stock.timing, cbo.timing, self._limit_ms)
        outcome.before = previous.cbo if previous else None
        if self._options.quick:
            outcome.stock = self._recorded_stock(query, stock)
            cutoff_ms = max(outcome.stock.ms * CUTOFF_FACTOR, MIN_CUTOFF_MS)
            cbo.limit_ms = min(self._limit_ms, cutoff_ms)
        if self._options.quick and outcome.stock.ms >= RETIME_STOCK_UNDER_MS:
            interleave([cbo], self._effort)
        else:
            self._time_both(outcome, stock, cbo, self._effort)
        if is_regression(outcome.stock, outcome.cbo):
            self._time_both(outcome, stock, cbo, measure.RECHECK)
        if stock.timing.plan:
            self._records.put_stock(query, stock)
        outcome.verdict = self._verdict(query, stock, cbo)
        self._records.put_previous(outcome)
        return outcome

    @staticmethod
    def _time_both(outcome: Outcome, stock: Trial, cbo: Trial, effort: measure.Effort) -> None:
        if not stock.timing.plan:
            stock.explain()
        interleave([stock, cbo], effort)
        outcome.stock = stock.timing

    def _still_holds(self, previous: Outcome, cbo: Timing) -> bool:
        same_conditions = previous.cbo.plan == cbo.plan and previous.limit_ms == self._limit_ms
        return same_conditions and not previous.is_failure and not cbo.error

    def _expected_rows(self, query: Query) -> tuple[list[Row], str] | None:
        """The right rows, and whose they are."""
        for source in ("stock", "DuckDB"):
            rows = self._records.rows(query, source)
            if rows is not None:
                return rows, source
        count = true_count(self._data_set, query.sql)
        if count is not None:
            return [(str(count),)], "subplans.tsv"
        timing, rows = duck.run(self._data_set, query.sql, DUCKDB_ROWS_LIMIT_MS)
        if rows is None:
            system.say(f"DuckDB has no rows for {query.id}: {timing.error or 'too slow'}")
            return None
        self._records.put_rows(query, "DuckDB", rows)
        return rows, "DuckDB"

    def _verdict(self, query: Query, stock: Trial, cbo: Trial) -> Verdict:
        if stock.timing.error:
            return Verdict("unchecked", f"stock failed: {stock.timing.error}")
        if cbo.timing.error:
            return Verdict("wrong", f"pg_cbo failed: {cbo.timing.error}")
        if cbo.rows is None:
            return Verdict("unchecked")
        expected = self._expected_rows(query)
        if expected is None:
            return Verdict("unchecked", "neither stock nor DuckDB gave rows")
        rows, source = expected
        verdict = verify(query.sql, rows, cbo.rows, (stock.session, cbo.session), self._limit_ms)
        return replace(verdict, detail=verdict.detail and f"against {source}: {verdict.detail}")

    def _time_baselines(self, query: Query, sessions: dict[str, Session]) -> dict[str, Timing]:
        trials = {name: self._trial(session, query) for name, session in sessions.items()}
        interleave(list(trials.values()), self._effort)
        timings = {name: trial.timing for name, trial in trials.items()}
        if self._options.baselines or self._options.duckdb:
            timings[DUCKDB_BASELINE] = duck.run(self._data_set, query.sql, self._limit_ms)[0]
        return timings
