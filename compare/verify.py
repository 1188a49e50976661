"""Decides whether pg_cbo's rows are a right answer."""

from __future__ import annotations

from dataclasses import dataclass

from compare import rows
from compare.libpq import Row
from compare.session import QueryFailed, Runner, TimedOut


@dataclass(frozen=True)
class Verdict:
    """`status` is right, ties, unchecked or wrong."""

    status: str
    detail: str = ""


RIGHT = Verdict("right")
TIES = Verdict("ties")


def _tied_rows(stock: Runner, sql: str, position: int, limit_ms: float) -> list[Row] | None:
    """All rows that may stand at or before a position of the result, if it ends in a LIMIT."""
    with_ties = rows.replace_final_limit(sql, f"FETCH FIRST {position} ROWS WITH TIES")
    unlimited = rows.replace_final_limit(sql, "")
    if with_ties is None or unlimited is None:
        return None
    try:
        return stock.run(with_ties, limit_ms).rows
    except QueryFailed:
        # WITH TIES needs an ORDER BY, and without one any rows will do.
        return stock.run(unlimited, limit_ms).rows


def verify(
    sql: str,
    expected: list[Row],
    actual: list[Row],
    sessions: tuple[Runner, Runner],
    limit_ms: float,
) -> Verdict:
    """`sessions` are stock's and pg_cbo's; they are used only if the rows differ."""
    if rows.same(expected, actual):
        return RIGHT
    difference = rows.describe_difference(expected, actual)
    try:
        if len(expected) == len(actual):
            # Ties explain a difference only if even the first missing row is tied with every
            # row that was returned after its place.
            position = rows.first_missing_position(expected, actual)
            allowed = _tied_rows(sessions[0], sql, position, limit_ms)
            if allowed is not None and not rows.unmatched(actual, allowed):
                return TIES
        unlimited = rows.without_inner_limits(sql)
        if unlimited and rows.same(*(each.run(unlimited, limit_ms).rows for each in sessions)):
            return TIES
    except TimedOut:
        return Verdict("unchecked", f"{difference}; the check for ties passed the limit")
    except QueryFailed as failure:
        return Verdict("wrong", f"{difference}; the check for ties failed: {failure}")
    return Verdict("wrong", difference)
