"""Times one query in several sessions, turn by turn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from compare.libpq import Row
from compare.session import QueryFailed, Runner, TimedOut

REGRESSION_RATIO = 1.5
REGRESSION_MS = 10.0


@dataclass(frozen=True)
class Effort:
    """A query is run again until it has used up the budget, within these bounds."""

    min_runs: int
    max_runs: int
    budget_ms: float


FULL = Effort(min_runs=2, max_runs=25, budget_ms=1500)
QUICK = Effort(min_runs=1, max_runs=10, budget_ms=400)
RECORD = Effort(min_runs=1, max_runs=10, budget_ms=1000)
RECHECK = Effort(min_runs=1, max_runs=10, budget_ms=1500)
PLANNING = Effort(min_runs=1, max_runs=4, budget_ms=50)


@dataclass
class Timing:
    """The best of a query's runs. One that passed its limit counts as the limit."""

    ms: float = math.inf
    timed_out: bool = False
    planning_ms: float = math.inf
    plan: str = ""
    error: str | None = None


def is_regression(stock: Timing, cbo: Timing) -> bool:
    return cbo.ms > stock.ms * REGRESSION_RATIO and cbo.ms > stock.ms + REGRESSION_MS


def _wants_more(effort: Effort, times: Sequence[float]) -> bool:
    affordable = len(times) < effort.max_runs and sum(times) < effort.budget_ms
    return len(times) < effort.min_runs or affordable


class Trial:
    """One query in one session."""

    def __init__(self, session: Runner, sql: str, limit_ms: float) -> None:
        self.session = session
        self.sql = sql
        self.limit_ms = limit_ms
        self.timing = Timing()
        self.rows: list[Row] | None = None
        self.sqlstate = ""
        # The best time, less what the backend spent waiting for a core.
        self.undisturbed_ms = math.inf

    def explain(self, effort: Effort = PLANNING) -> None:
        """Notes the plan's shape and the planning time, and warms the session's caches."""
        times: list[float] = []
        try:
            while _wants_more(effort, times):
                sql = f"EXPLAIN (COSTS OFF, SUMMARY) {self.sql}"
                lines = [str(row[0]) for row in self.session.run(sql, self.limit_ms).rows]
                summary = next(line for line in lines if line.startswith("Planning Time:"))
                self.timing.plan = "\n".join(line for line in lines if line is not summary)
                times.append(float(summary.split()[2]))
        except TimedOut:
            times.append(self.limit_ms)
        except QueryFailed as failure:
            self.timing.error, self.sqlstate = str(failure), failure.sqlstate
        self.timing.planning_ms = min(times, default=math.inf)

    def run(self) -> float | None:
        """Runs once. Returns the time, or None if there is no use in another run."""
        try:
            run = self.session.run(self.sql, self.limit_ms, fetch=self.rows is None)
        except TimedOut:
            if self.rows is None:
                self.timing.ms = self.undisturbed_ms = self.limit_ms
                self.timing.timed_out = True
            return None
        except QueryFailed as failure:
            self.timing.error, self.sqlstate = str(failure), failure.sqlstate
            return None
        if self.rows is None:
            self.rows = run.rows
            self.timing.ms = self.undisturbed_ms = math.inf
        self.timing.timed_out = False
        self.timing.ms = min(self.timing.ms, run.ms)
        # While a parallel query's leader waits for a core, its own workers may be using it.
        disturbed_ms = 0 if "Workers Planned" in self.timing.plan else run.starved_ms
        self.undisturbed_ms = min(self.undisturbed_ms, run.ms - disturbed_ms)
        return run.ms


def interleave(trials: Sequence[Trial], effort: Effort) -> None:
    """Takes turns, so that a busy moment on the machine hits all sides alike."""
    active: dict[Trial, list[float]] = {trial: [] for trial in trials if not trial.timing.error}
    while active:
        for trial, times in list(active.items()):
            ms = trial.run()
            if ms is not None:
                times.append(ms)
            if ms is None or not _wants_more(effort, times):
                del active[trial]
