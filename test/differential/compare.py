"""Runs one query with pg_cbo off and on, and judges the two outcomes."""

from __future__ import annotations

import enum
import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace

from test.harness.libpq import Connection, ConnectionLost, DatabaseError, Row, quote_literal

from .hints import UNUSED_HINT
from .queries import Query
from .settings import Settings, reference_settings

TEARDOWN = "ROLLBACK; DEALLOCATE ALL"

_TIMEOUT_MS = 150
# In the end pg_cbo gets much longer, so that a busy machine seldom costs a comparison.
_CBO_TIMEOUT_MS = 5_000
_EXPLAIN_TIMEOUT_MS = 60_000  # Only a hang reaches it.

_FOREIGN_PLAN = "another extension made or replaced the plan"  # None is loaded.
_CANCELED = "57014"
_DATA_EXCEPTION_CLASS = "22"
_ROWS_SHOWN = 5
_TRAILING_ZEROS = re.compile(r"^(-?\d+)(?:\.0+|(\.\d*?[1-9])0+)$")


class Verdict(enum.Enum):
    SAME_ROWS = "same rows"
    BOTH_EMPTY = "no rows either way"
    SAME_ERROR = "same error"
    INCONCLUSIVE = "inconclusive"
    TOO_SLOW = "pg_cbo's plan ran out of time"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass
class Judgement:
    verdict: Verdict
    detail: str = ""
    planned: bool | None = None  # Unknown unless it was explained.
    stood_aside: set[str] = field(default_factory=set)
    rewrites: set[str] = field(default_factory=set)
    hints: list[str] = field(default_factory=list)  # The status of each.
    is_cheap_to_repeat: bool = True  # Not so after a crash or a timeout.


@dataclass(frozen=True)
class Case:
    query: Query
    settings: Settings

    @property
    def statement(self) -> str:
        if self.query.parameters is None:
            return self.query.sql
        values = ", ".join(value for _, value in self.query.parameters)
        return f"EXECUTE q({values})" if values else "EXECUTE q"

    @property
    def explain(self) -> str:
        return f"SELECT cbo.explain({quote_literal(self.statement)}, 'FORMAT JSON')"

    def setup(self, enable: bool) -> list[str]:
        """What must run before the statement. TEARDOWN undoes it."""
        settings = {**self.settings, "cbo.enable": "on" if enable else "off"}
        before = ["BEGIN", *self.query.before]
        before += [f"SET LOCAL {name} = '{value}'" for name, value in settings.items()]
        if self.query.parameters is not None:
            types = ", ".join(type_name for type_name, _ in self.query.parameters)
            before.append(f"PREPARE q{f'({types})' if types else ''} AS {self.query.sql}")
        return before + self.query.once_prepared


@dataclass
class _Outcome:
    rows: list[Row]
    error: DatabaseError | None
    warnings: list[str]

    @property
    def sqlstate(self) -> str | None:
        return self.error.sqlstate if self.error else None


def _run(
    connection: Connection, case: Case, enable: bool, statement: str, timeout_ms: int = _TIMEOUT_MS
) -> _Outcome:
    timeout = f"SET LOCAL statement_timeout = {timeout_ms}"
    connection.notices.clear()
    rows, error = [], None
    try:
        rows = connection.execute(";".join([*case.setup(enable), timeout, statement]))
    except ConnectionLost:
        raise
    except DatabaseError as raised:
        error = raised
    try:
        connection.execute(TEARDOWN)
    except DatabaseError as late:
        # A timeout that fires as the statement ends cancels the next one instead.
        if late.sqlstate != _CANCELED:
            raise
        connection.execute(TEARDOWN)
    warnings = [n for n in connection.notices if n.startswith("WARNING")]
    return _Outcome(rows, error, [n for n in warnings if not UNUSED_HINT.match(n)])


def _canonical(rows: list[Row]) -> list[Row]:
    """Which of two equal values stands for a group is open: 1 or 1.00, and caseless v1 or V1."""
    return [tuple(v and _TRAILING_ZEROS.sub(r"\1\2", v.lower()) for v in row) for row in rows]


def describe_difference(expected: list[Row], actual: list[Row], is_ordered: bool) -> str | None:
    if expected == actual:
        return None
    expected, actual = _canonical(expected), _canonical(actual)
    missing, extra = Counter(expected) - Counter(actual), Counter(actual) - Counter(expected)
    if missing or extra:
        return (
            f"{len(actual)} rows instead of {len(expected)}; "
            f"missing {list(missing.elements())[:_ROWS_SHOWN]}, "
            f"extra {list(extra.elements())[:_ROWS_SHOWN]}"
        )
    return "the rows are in the wrong order" if is_ordered and expected != actual else None


def judge(
    connection: Connection, case: Case, skip_empty: bool = False, explain: bool = True
) -> Judgement:
    """A statement that fails is explained whatever `explain` says."""
    too_slow = Judgement(Verdict.INCONCLUSIVE, "PostgreSQL's own plan ran out of time")
    reference = replace(case, settings=reference_settings(case.settings))
    plan = _Outcome([], None, [])
    stage = "with pg_cbo off"
    try:
        stock = _run(connection, reference, False, case.statement)
        if stock.sqlstate == _CANCELED:
            return too_slow
        if skip_empty and not stock.rows and not stock.error:
            return Judgement(Verdict.SKIPPED)
        stage = "with pg_cbo on"
        ours = _run(connection, case, True, case.statement)
        if ours.error and ours.sqlstate != stock.sqlstate:  # The settings may be to blame.
            stage = "with pg_cbo off"
            stock = _run(connection, case, False, case.statement)
            if stock.sqlstate == _CANCELED:
                return too_slow
        if ours.sqlstate == _CANCELED:
            stage = "with pg_cbo on"
            ours = _run(connection, case, True, case.statement, _CBO_TIMEOUT_MS)
        if explain or ours.error:
            stage = "in cbo.explain"
            plan = _run(connection, case, True, case.explain, _EXPLAIN_TIMEOUT_MS)
    except ConnectionLost as error:
        return Judgement(Verdict.FAILED, f"crashed {stage}: {error}", is_cheap_to_repeat=False)
    judgement = _compare(case.query, stock, ours, plan)
    if plan.rows:
        report = json.loads("".join(row[0] or "" for row in plan.rows))[0]["CBO"]
        judgement.planned = bool(report["Searches"])
        judgement.rewrites = {rewrite["Name"] for rewrite in report["Rewrites"]}
        if any("Conditional" in (row[0] or "") for row in plan.rows):
            judgement.rewrites.add("conditional join")
        judgement.hints = [hint["Status"] for hint in report.get("Hints", [])]
        reasons = [report.get("Reason"), *(join["Reason"] for join in report["Stood Aside"])]
        judgement.stood_aside = set(filter(None, reasons))
        if _FOREIGN_PLAN in reasons and judgement.verdict is not Verdict.FAILED:
            return Judgement(Verdict.FAILED, f"cbo.explain says that {_FOREIGN_PLAN}")
    return judgement


def _compare(query: Query, stock: _Outcome, ours: _Outcome, plan: _Outcome) -> Judgement:
    if warnings := set(ours.warnings + plan.warnings) - set(stock.warnings):
        return Judgement(Verdict.FAILED, f"only with pg_cbo on: {min(warnings)}")
    if stock.error and ours.error and stock.error.sqlstate == ours.error.sqlstate:
        return Judgement(Verdict.SAME_ERROR, stock.error.message)
    if ours.error and ours.error.sqlstate == _CANCELED and not plan.error:
        detail = f"over {_CBO_TIMEOUT_MS} ms with pg_cbo on, under {_TIMEOUT_MS} ms with it off"
        return Judgement(Verdict.TOO_SLOW, detail, is_cheap_to_repeat=False)
    if plan.error and not ours.error:
        return Judgement(Verdict.FAILED, f"only cbo.explain fails: {plan.error}")
    if ours.error:
        # Whether execution reaches a bad row may depend on the plan. Planning must never fail.
        if query.may_raise and ours.error.sqlstate[:2] == _DATA_EXCEPTION_CLASS and not plan.error:
            return Judgement(Verdict.INCONCLUSIVE, "only pg_cbo's plan met an unguarded error")
        return Judgement(Verdict.FAILED, f"only with pg_cbo on: {ours.error}")
    if stock.error:
        return Judgement(Verdict.INCONCLUSIVE, f"only with pg_cbo off: {stock.error.message}")
    if difference := describe_difference(stock.rows, ours.rows, query.is_ordered):
        return Judgement(Verdict.FAILED, difference)
    return Judgement(Verdict.SAME_ROWS if stock.rows else Verdict.BOTH_EMPTY)
