"""Results as lines, tables and JSON. Results go to stdout and progress to stderr."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from bench.measure import Timing, is_regression
from bench.verify import Verdict
from bench.workload import Query

Json = dict[str, Any]


@dataclass
class Outcome:
    query: Query
    stock: Timing
    cbo: Timing
    limit_ms: float = math.inf
    verdict: Verdict = field(default_factory=lambda: Verdict("unchecked"))
    # The plan is the previous run's, and so are the times and the verdict.
    carried_over: bool = False
    before: Timing | None = None
    baselines: dict[str, Timing] = field(default_factory=dict)

    @property
    def is_timed(self) -> bool:
        return not self.stock.error and not self.cbo.error

    @property
    def is_cut_off(self) -> bool:
        """pg_cbo was stopped before the limit, so its time is a lower bound."""
        return self.cbo.timed_out and self.cbo.ms < self.limit_ms

    @property
    def is_regression(self) -> bool:
        return self.is_timed and is_regression(self.stock, self.cbo)

    @property
    def is_failure(self) -> bool:
        return self.verdict.status == "wrong" or not self.is_timed

    def marks(self) -> list[str]:
        status = self.verdict.status
        marks = {
            "WRONG": status == "wrong",
            "REGRESSION": self.is_regression,
            "stock-limit": self.stock.timed_out,
            "cut-off" if self.is_cut_off else "cbo-limit": self.cbo.timed_out,
            "same-plan": bool(self.cbo.plan) and self.cbo.plan == self.stock.plan,
            "ties": status == "ties",
            "unchecked": status == "unchecked",
        }
        return [mark for mark, applies in marks.items() if applies]


def number(value: float) -> str:
    """Three significant digits or more, and no exponent."""
    if not math.isfinite(value):
        return "-"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ratio(numerator: float, denominator: float) -> str:
    if not math.isfinite(numerator + denominator) or denominator <= 0:
        return "-"
    return f"{number(numerator / denominator)}x"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    print()
    for first, *rest in cells:
        line = "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        print(line.rstrip(), flush=True)


class QueryLines:
    """Prints a line for each query as its result comes in."""

    COLUMNS = ("stock ms", "pg_cbo ms", "speed-up", "stock plan", "cbo plan")
    COLUMN_WIDTH = 11

    def __init__(self, queries: Sequence[Query]) -> None:
        self._total = len(queries)
        self._name_width = max((len(query.id) for query in queries), default=0)
        self._print("", "", self.COLUMNS, [])

    def _print(self, count: str, name: str, cells: Sequence[str], notes: Sequence[str]) -> None:
        start = f"{count:>{2 * len(str(self._total)) + 1}} {name:{self._name_width}}"
        columns = "".join(cell.rjust(self.COLUMN_WIDTH) for cell in cells)
        print(f"{start}{columns}  {' '.join(notes)}".rstrip(), flush=True)

    def add(self, position: int, outcome: Outcome) -> None:
        stock, cbo = outcome.stock, outcome.cbo
        cells = [number(stock.ms), number(cbo.ms), ratio(stock.ms, cbo.ms)]
        cells += [number(stock.planning_ms), number(cbo.planning_ms)]
        notes = outcome.marks()
        if outcome.before:
            notes.append(
                f"(was {number(outcome.before.ms)} ms: {ratio(outcome.before.ms, cbo.ms)})"
            )
        if outcome.verdict.detail:
            notes.append(f"({outcome.verdict.detail})")
        self._print(f"{position}/{self._total}", outcome.query.id, cells, notes)


def _speed_up(pairs: Sequence[tuple[Timing, Timing]]) -> float:
    ratios = [stock.ms / other.ms for stock, other in pairs]
    return statistics.geometric_mean(ratios) if ratios else math.nan


def _summarize_side(stock: Sequence[Timing], side: Sequence[Timing]) -> Json:
    pairs = [pair for pair in zip(stock, side) if not pair[1].error]
    planning = [timing.planning_ms for _, timing in pairs if math.isfinite(timing.planning_ms)]
    return {
        "speed_up": _speed_up(pairs),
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
