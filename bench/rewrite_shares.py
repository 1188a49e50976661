"""What each rewrite gains: the queries whose plan it changes, timed with it and without."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from bench import BenchError
from bench.server import Server
from bench.workload import DataSet
from compare import measure
from compare.measure import Timing, Trial, interleave
from compare.report import Json, Query, number, print_table, ratio, speed_up

REWRITES = (
    "aggregate_pushdown",
    "count_by_complement",
    "decorrelation",
    "not_in_anti_join",
    "semi_join_introduction",
    "join_inference",
    "join_elimination",
    "limit_pushdown",
    "cte_filter_pushdown",
    "cte_column_pruning",
)

# Without its rewrite a query may take hours. It is cut off once the gain is plain.
CUTOFF_FACTOR = 2
MIN_CUTOFF_MS = 3000

PLAN_ONCE = measure.Effort(min_runs=1, max_runs=1, budget_ms=0)


def _explained(trial: Trial) -> Trial:
    trial.explain(PLAN_ONCE)
    return trial


def _pairs(
    server: Server, data_set: DataSet, queries: Sequence[Query], limit_ms: float
) -> Iterator[tuple[str, Timing, Timing]]:
    """A rewrite, with the times of one query without it and with it."""
    server.warm(data_set.name)
    with ExitStack() as stack:
        with_all = stack.enter_context(server.cbo_session(data_set.name))
        sessions = {
            name: stack.enter_context(server.cbo_session(data_set.name, {f"cbo.{name}": "off"}))
            for name in REWRITES
        }
        for query in queries:
            # All plans come first, as a run may teach the planner its rows.
            usual = _explained(Trial(with_all, query.sql, limit_ms))
            trials = {
                name: _explained(Trial(session, query.sql, limit_ms))
                for name, session in sessions.items()
            }
            others = {n: t for n, t in trials.items() if t.timing.plan != usual.timing.plan}
            if others:
                interleave([usual], measure.QUICK)
            for name, other in others.items():
                other.limit_ms = min(limit_ms, max(usual.timing.ms * CUTOFF_FACTOR, MIN_CUTOFF_MS))
                interleave([other], measure.QUICK)
                if error := usual.timing.error or other.timing.error:
                    raise BenchError(f"{query.id} failed: {error}")
                yield name, other.timing, usual.timing


def _summarize(pairs: Sequence[tuple[Timing, Timing]]) -> Json:
    return {
        "queries": len(pairs),
        "speed_up": speed_up(pairs),
        "with_ms": sum(usual.ms for _, usual in pairs),
        "without_ms": sum(other.ms for other, _ in pairs),
        "cut_off": sum(other.timed_out for other, _ in pairs),
    }


def _row(name: str, share: Json) -> list[object]:
    seconds = [number(share[total] / 1000) for total in ("with_ms", "without_ms")]
    return [name, share["queries"], ratio(share["speed_up"], 1), *seconds, share["cut_off"]]


def run(
    server: Server, selected: Sequence[tuple[DataSet, list[Query]]], limit_seconds: float | None
) -> Json:
    pairs: dict[str, list[tuple[Timing, Timing]]] = {name: [] for name in REWRITES}
    for data_set, queries in selected:
        limit_ms = (limit_seconds or data_set.limit_seconds) * 1000
        for name, other, usual in _pairs(server, data_set, queries, limit_ms):
            pairs[name].append((other, usual))
    shares = {name: _summarize(each) for name, each in pairs.items()}
    print_table(
        ["rewrite", "queries", "speed-up", "with s", "without s", "cut off"],
        [_row(*share) for share in shares.items()],
    )
    return shares
