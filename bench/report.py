"""Summaries of suites. Results go to stdout and progress to stderr."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict

from compare.measure import Timing, is_regression
from compare.report import Json, Outcome, number, print_table, ratio, speed_up


def _summarize_side(stock: Sequence[Timing], side: Sequence[Timing]) -> Json:
    pairs = [pair for pair in zip(stock, side) if not pair[1].error]
    planning = [timing.planning_ms for _, timing in pairs if math.isfinite(timing.planning_ms)]
    return {
        "speed_up": speed_up(pairs),
        "total_ms": sum(timing.ms for _, timing in pairs),
        "at_limit": sum(timing.timed_out for _, timing in pairs),
        "regressions": sum(is_regression(*pair) for pair in pairs),
        "failed": len(side) - len(pairs),
        "median_planning_ms": statistics.median(planning) if planning else math.nan,
        "max_planning_ms": max(planning, default=math.nan),
    }


def _summarize_suite(outcomes: Sequence[Outcome]) -> Json:
    timed = [outcome for outcome in outcomes if outcome.is_timed]
    stock = [outcome.stock for outcome in timed]
    return {
        "queries": len(outcomes),
        "wrong": sum(outcome.verdict.status == "wrong" for outcome in outcomes),
        "unchecked": sum(outcome.verdict.status == "unchecked" for outcome in outcomes),
        "stock": _summarize_side(stock, stock),
        "pg_cbo": _summarize_side(stock, [outcome.cbo for outcome in timed]),
        "baselines": {
            name: _summarize_side(stock, [outcome.baselines[name] for outcome in timed])
            for name in outcomes[0].baselines
        },
    }


def summarize(outcomes: Sequence[Outcome]) -> dict[str, Json]:
    suites = dict.fromkeys(outcome.query.suite for outcome in outcomes)
    return {
        suite: _summarize_suite([outcome for outcome in outcomes if outcome.query.suite == suite])
        for suite in suites
    }


def _planning(side: Json) -> str:
    return f"{number(side['median_planning_ms'])} / {number(side['max_planning_ms'])}"


def _total(side: Json) -> str:
    total_ms, at_limit = side["total_ms"], side["at_limit"]
    seconds = f"{total_ms / 1000:.3f}" if total_ms < 1000 else number(total_ms / 1000)
    return seconds + (f" ({at_limit} at limit)" if at_limit else "")


def _suite_row(suite: str, summary: Json) -> list[object]:
    sides = summary["stock"], summary["pg_cbo"]
    return [
        suite,
        summary["queries"],
        ratio(summary["pg_cbo"]["speed_up"], 1),
        *map(_total, sides),
        summary["pg_cbo"]["regressions"],
        *map(_planning, sides),
        summary["wrong"],
        summary["unchecked"],
    ]


def _baseline_row(label: str, side: Json) -> list[object]:
    return [label, ratio(side["speed_up"], 1), _total(side), side["regressions"], side["failed"]]


def print_summary(outcomes: Sequence[Outcome]) -> None:
    suites = summarize(outcomes)
    header = ["suite", "queries", "speed-up", "stock s", "pg_cbo s", "regressions"]
    header += ["stock plan ms", "cbo plan ms", "wrong", "unchecked"]
    print_table(header, [_suite_row(*suite) for suite in suites.items()])
    print("Speed-up is the geometric mean. Planning times are median / maximum.")
    baselines = [
        _baseline_row(f"{suite}: {name}", side)
        for suite, summary in suites.items()
        for name, side in summary["baselines"].items()
    ]
    if baselines:
        print_table(["baseline", "speed-up", "total s", "regressions", "failed"], baselines)
    for outcome in filter(lambda outcome: outcome.is_regression, outcomes):
        times = f"{number(outcome.stock.ms)} ms became {number(outcome.cbo.ms)} ms"
        print(f"Regression: {outcome.query.id}: {times}{' or more' * outcome.cbo.timed_out}")
    for outcome in filter(lambda outcome: outcome.is_failure, outcomes):
        print(f"Failure: {outcome.query.id}: {outcome.verdict.detail}")


def print_recorded(timings: dict[str, list[Timing]]) -> Json:
    suites = {suite: _summarize_side(stock, stock) for suite, stock in timings.items()}
    rows = [
        [suite, len(timings[suite]), _total(side), _planning(side)]
        for suite, side in suites.items()
    ]
    print_table(["suite", "queries", "stock s", "stock plan ms"], rows)
    return suites


def as_json(outcomes: Sequence[Outcome]) -> Json:
    queries = [
        {**asdict(outcome), "query": outcome.query.id, "marks": outcome.marks()}
        for outcome in outcomes
    ]
    return {"suites": summarize(outcomes), "queries": queries}
