"""Draws each query's speed-up, suite by suite: python3 -m bench.chart RESULTS.json >chart.svg"""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Iterator
from html import escape
from pathlib import Path

from compare.report import Json

WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT, BOTTOM = 760, 130, 70, 46, 34, 28
TICKS = (0.5, 1, 2, 10, 100, 1000, 10000)
FASTER, SLOWER = "#2b6cb0", "#c05621"
LANES = 7  # Dots are spread over the row's height, so that fewer hide each other.


def _x(speed_up: float) -> float:
    low, high = math.log(TICKS[0] / 2), math.log(TICKS[-1])
    share = min(max((math.log(speed_up) - low) / (high - low), 0), 1)
    return round(LEFT + share * (WIDTH - LEFT - RIGHT), 1)


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def _row(results: Json, suite: str, y: float) -> Iterator[str]:
    queries = [query for query in results["queries"] if query["query"].startswith(f"{suite}/")]
    for position, query in enumerate(queries):
        speed_up = query["stock"]["ms"] / query["cbo"]["ms"]
        colour = FASTER if speed_up >= 1 else SLOWER
        lane = (position % LANES - LANES // 2) * 3
        yield f'<circle cx="{_x(speed_up)}" cy="{y + lane}" r="2.5" fill="{colour}" opacity=".6"/>'
    mean = results["suites"][suite]["pg_cbo"]["speed_up"]
    yield _line(_x(mean), y - 13, y + 13, "black", 2)
    yield _text(LEFT - 10, y + 4, "end", suite)
    yield _text(WIDTH - 12, y + 4, "end", f"{mean:.1f}x")


def draw(results: Json) -> Iterator[str]:
    bottom = TOP + ROW_HEIGHT * len(results["suites"])
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + BOTTOM}" '
        'font-family="sans-serif" font-size="13">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    title = "Speed-up over stock PostgreSQL: a dot for each query, a bar for the geometric mean"
    yield _text(WIDTH / 2, 24, "middle", title)
    for tick in TICKS:
        yield _line(_x(tick), TOP, bottom, "#777" if tick == 1 else "#ddd")
        yield _text(_x(tick), bottom + 17, "middle", f"{tick:,}x")
    for position, suite in enumerate(results["suites"]):
        yield from _row(results, suite, TOP + ROW_HEIGHT * (position + 0.5))
    yield "</svg>"


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python3 -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path, help="what the benchmark's --json wrote")
    print(*draw(json.loads(parser.parse_args().results.read_text())), sep="\n")
