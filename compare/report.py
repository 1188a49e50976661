"""A query's results on both sides, and their forms as lines, tables and JSON."""

from __future__ import annotations

import json
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compare.measure import Timing, is_regression
from compare.verify import Verdict

Json = dict[str, Any]


@dataclass(frozen=True)
class Query:
    suite: str
    name: str
    sql: str

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.name}" if self.suite else self.name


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

    def __init__(self, names: Sequence[str]) -> None:
        self._total = len(names)
        self._name_width = max(map(len, names), default=0)
        self._print("", "", self.COLUMNS, [])

    def _print(self, count: str, name: str, cells: Sequence[str], notes: Sequence[str]) -> None:
        start = f"{count:>{2 * len(str(self._total)) + 1}} {name:{self._name_width}}"
        columns = "".join(cell.rjust(self.COLUMN_WIDTH) for cell in cells)
        print(f"{start}{columns}  {' '.join(notes)}".rstrip(), flush=True)

    def add(self, position: int, outcome: Outcome, marks: Sequence[str]) -> None:
        stock, cbo = outcome.stock, outcome.cbo
        cells = [number(stock.ms), number(cbo.ms), ratio(stock.ms, cbo.ms)]
        cells += [number(stock.planning_ms), number(cbo.planning_ms)]
        notes = list(marks)
        if outcome.before:
            notes.append(
                f"(was {number(outcome.before.ms)} ms: {ratio(outcome.before.ms, cbo.ms)})"
            )
        if outcome.verdict.detail:
            notes.append(f"({outcome.verdict.detail})")
        self._print(f"{position}/{self._total}", outcome.query.id, cells, notes)


def speed_up(pairs: Sequence[tuple[Timing, Timing]]) -> float:
    ratios = [stock.ms / other.ms for stock, other in pairs]
    return statistics.geometric_mean(ratios) if ratios else math.nan


def _finite(value: object) -> object:
    """JSON has no infinity and no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, results: Json) -> None:
    path.write_text(json.dumps(_finite(results), indent=1) + "\n")
