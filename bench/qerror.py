"""How far row estimates are from the true counts of a data set's subplans.tsv."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence

from bench.server import Server
from bench.subplans import read_subplans
from bench.workload import DataSet
from compare.report import Json, number, print_table
from compare.session import Session

QUANTILES = {"median": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0}
SIDES = ("stock", "pg_cbo")


def estimated_rows(session: Session, sql: str, limit_ms: float) -> float:
    plans = json.loads(session.value(f"EXPLAIN (FORMAT JSON) {sql}", limit_ms))
    return float(plans[0]["Plan"]["Plan Rows"])


def q_error(estimate: float, truth: float) -> float:
    """The factor between the two. The planner never estimates under one row, so neither counts."""
    estimate, truth = max(estimate, 1), max(truth, 1)
    return max(estimate / truth, truth / estimate)


def quantiles(values: Sequence[float]) -> dict[str, float]:
    ordered = sorted(values)
    return {name: ordered[math.ceil(at * len(ordered)) - 1] for name, at in QUANTILES.items()}


def _print_worst(joins: list[Json], count: int) -> None:
    print(f"\n{'q-error':>10}{'true':>18}{'pg_cbo':>18}{'stock':>18}  query")
    for join in sorted(joins, key=lambda join: -q_error(join["pg_cbo"], join["true"]))[:count]:
        counts = "".join(f"{join[name]:18,.0f}" for name in ("true", "pg_cbo", "stock"))
        print(f"{number(q_error(join['pg_cbo'], join['true'])):>10}{counts}  {join['query']}")


def run(server: Server, data_set: DataSet, worst: int) -> Json:
    limit_ms = data_set.limit_seconds * 1000
    with server.stock_session(data_set.name) as stock, server.cbo_session(data_set.name) as cbo:
        joins: list[Json] = [
            {
                "query": sql,
                "true": truth,
                "stock": estimated_rows(stock, sql, limit_ms),
                "pg_cbo": estimated_rows(cbo, sql, limit_ms),
            }
            for truth, sql in read_subplans(data_set)
        ]
    summary = {side: quantiles([q_error(j[side], j["true"]) for j in joins]) for side in SIDES}
    print_table(
        [f"{data_set.name}: q-error of {len(joins)} joins", *QUANTILES],
        [[side, *map(number, summary[side].values())] for side in SIDES],
    )
    if worst:
        _print_worst(joins, worst)
    return {**summary, "joins": joins}
