"""Compares one of a user's queries, and puts the result in a word."""

from __future__ import annotations

from dataclasses import dataclass

from compare import measure, rows
from compare.database import SESSION_GONE, Database
from compare.measure import Timing, Trial, interleave, is_regression
from compare.query_files import Entry
from compare.report import Outcome, Query
from compare.session import QueryFailed, TimedOut
from compare.verify import Verdict, verify

_READ_ONLY_TRANSACTION = "25006"

FASTER, SAME, PLAN_CHANGED = "faster", "same", "new-plan"
SLOWER, DIFFERS, FAILS = "SLOWER", "DIFFERS", "FAILS"
ERROR, TIMED_OUT, SKIPPED = "error", "timed-out", "skipped"
WORSE = (SLOWER, DIFFERS, FAILS)
NOT_COMPARED = (ERROR, TIMED_OUT)
TIMED = (FASTER, SAME, SLOWER, DIFFERS)


@dataclass(frozen=True)
class Result:
    entry: Entry
    word: str
    outcome: Outcome


def _check_rows(stock: Trial, cbo: Trial) -> Verdict:
    if stock.rows is None or cbo.rows is None:
        late = [name for name, side in (("stock", stock), ("pg_cbo", cbo)) if side.rows is None]
        return Verdict("unchecked", f"{' and '.join(late)} passed the limit")
    verdict = verify(stock.sql, stock.rows, cbo.rows, (stock.session, cbo.session), stock.limit_ms)
    if verdict.status != "wrong":
        return verdict
    try:
        is_steady = rows.same(stock.rows, stock.session.run(stock.sql, stock.limit_ms).rows)
    except (TimedOut, QueryFailed):
        return verdict
    return verdict if is_steady else Verdict("unchecked", "its rows change from run to run")


def _word_for_times(outcome: Outcome) -> str:
    if outcome.is_regression:
        return SLOWER
    if outcome.cbo.timed_out:
        return TIMED_OUT
    if is_regression(outcome.cbo, outcome.stock):
        return FASTER
    return TIMED_OUT if outcome.stock.timed_out else SAME


def _with_unseen_cause(error: str) -> str:
    """Text copied from a web page has spaces that the server takes for letters."""
    for letter in error:
        if letter.isspace() and not letter.isascii():
            return f"{error}; U+{ord(letter):04X} in it is no space in SQL, so use a plain one"
    return error


def _compare(outcome: Outcome, stock: Trial, cbo: Trial, effort: measure.Effort | None) -> str:
    outcome.stock, outcome.cbo = stock.timing, cbo.timing
    stock.explain()
    cbo.explain()
    if effort and not stock.timing.error and not cbo.timing.error:
        interleave([stock, cbo], effort)
        # A busy moment can slow one side, and a cold cache slows the side that goes first.
        pair = stock.timing, cbo.timing
        if outcome.is_timed and (is_regression(*pair) or is_regression(*reversed(pair))):
            interleave(
                [side for side in (stock, cbo) if not side.timing.timed_out], measure.RECHECK
            )
    if stock.sqlstate == _READ_ONLY_TRANSACTION:
        outcome.verdict = Verdict("unchecked", f"it writes or locks: {stock.timing.error}")
        return SKIPPED
    for side, word in ((stock, ERROR), (cbo, FAILS)):
        if side.timing.error and side.sqlstate != SESSION_GONE:
            outcome.verdict = Verdict("unchecked", _with_unseen_cause(side.timing.error))
            return word
    if effort is None:
        if not stock.timing.plan or not cbo.timing.plan:
            return TIMED_OUT
        return SAME if stock.timing.plan == cbo.timing.plan else PLAN_CHANGED
    outcome.verdict = _check_rows(stock, cbo)
    return DIFFERS if outcome.verdict.status == "wrong" else _word_for_times(outcome)


def judge(
    database: Database, entry: Entry, limit_ms: float, effort: measure.Effort | None
) -> Result:
    """Without an effort, the query is only planned."""
    outcome = Outcome(Query("", entry.name, entry.sql), Timing(), Timing(), limit_ms)
    if reason := entry.fault or entry.skipped_because:
        outcome.verdict = Verdict("unchecked", reason)
        return Result(entry, ERROR if entry.fault else SKIPPED, outcome)
    try:
        with database.sides(entry.settings) as sides:
            stock, cbo = (Trial(side, entry.sql, limit_ms) for side in sides)
            word = _compare(outcome, stock, cbo, effort)
    except QueryFailed as failure:
        outcome.verdict, word = Verdict("unchecked", str(failure)), ERROR
    return Result(entry, word, outcome)
