"""What pg_cbo_compare prints and saves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

from compare import judge
from compare.judge import Result
from compare.report import Json, number, ratio, speed_up

_SUMMARY = {
    judge.FASTER: "faster",
    judge.PLAN_CHANGED: "with a new plan",
    judge.SAME: "the same",
    judge.SLOWER: "slower",
    judge.DIFFERS: "with different rows",
    judge.FAILS: "failing only with pg_cbo",
    judge.TIMED_OUT: "timed out",
    judge.ERROR: "in error",
    judge.SKIPPED: "skipped",
}


def marks(result: Result) -> list[str]:
    notable = ("same-plan", "ties") if result.word in judge.TIMED else ()
    return [result.word, *(mark for mark in result.outcome.marks() if mark in notable)]


def print_summary(results: Sequence[Result]) -> None:
    counts = Counter(result.word for result in results)
    print()
    print(", ".join(f"{counts[word]} {text}" for word, text in _SUMMARY.items() if counts[word]))
    outcomes = [result.outcome for result in results if result.word in judge.TIMED]
    if pairs := [(each.stock, each.cbo) for each in outcomes if each.stock.ms < float("inf")]:
        stock_ms, cbo_ms = (sum(timing.ms for timing in side) for side in zip(*pairs))
        print(
            f"Speed-up {ratio(speed_up(pairs), 1)} (geometric mean); "
            f"in all, {number(stock_ms)} ms became {number(cbo_ms)} ms"
        )
        if unchecked := sum(each.verdict.status == "unchecked" for each in outcomes):
            print(f"The rows of {unchecked} could not be compared")
    for result in results:
        if result.word in judge.WORSE:
            print(f"{result.word}: {result.entry.name}")


def as_json(results: Sequence[Result]) -> list[Json]:
    return [
        {
            "file": result.entry.file,
            "line": result.entry.line,
            "sql": result.entry.sql,
            "result": result.word.lower(),
            "rows": result.outcome.verdict.status,
            "detail": result.outcome.verdict.detail,
            "stock": asdict(result.outcome.stock),
            "pg_cbo": asdict(result.outcome.cbo),
        }
        for result in results
    ]


def _plans(result: Result) -> str:
    sides = {"stock": result.outcome.stock, "pg_cbo": result.outcome.cbo}
    plans = [f"-- {name}\n{side.plan or side.error or 'no plan'}\n" for name, side in sides.items()]
    return "\n".join([f"{result.entry.sql}\n", *plans])


def save_plans(folder: Path, results: Sequence[Result]) -> None:
    """Holds no times, costs or line numbers, so that only a change of plan shows in a diff."""
    planned = [result for result in results if result.word != judge.SKIPPED]
    for file, group in groupby(planned, lambda result: result.entry.file):
        path = folder / f"{file}.plans"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n\n".join(map(_plans, group)), "utf-8")
