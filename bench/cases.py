"""Small databases on which PostgreSQL misplans: the estimate against the truth, and the time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import BenchError
from bench.load import quote_name
from bench.qerror import estimated_rows, q_error
from bench.server import Server
from bench.workload import DEFAULT_LIMIT_SECONDS, digest
from compare.measure import FULL, RECHECK, Trial, interleave, is_regression
from compare.report import Json, Outcome, Query, number, print_table, ratio
from compare.session import Session
from compare.verify import Verdict, verify
from test.harness import system

_PARTS = re.compile(r"(.*)^-- gather here\s*$(.*)^-- query\s*$(.*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Case:
    name: str
    set_up: str
    later_writes: list[str]
    query: str

    @staticmethod
    def read(path: Path) -> Case:
        parts = _PARTS.fullmatch(path.read_text())
        if not parts:
            raise BenchError(f'{path} needs a line "-- gather here" and then a line "-- query"')
        writes = [write for write in re.split(r";\s*\n", parts[2]) if write.strip()]
        return Case(path.stem, parts[1], writes, parts[3].strip())


@contextmanager
def _copy_of(server: Server, database: str, name: str) -> Iterator[str]:
    server.drop_database(name)
    with server.connect("postgres", {}) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {quote_name(database)}")
    try:
        yield name
    finally:
        server.drop_database(name)


@contextmanager
def _sessions(server: Server, case: Case, reanalyze: bool) -> Iterator[tuple[Session, Session]]:
    """Stock's and pg_cbo's, ready for the query. Later writes go to copies of the set-up."""
    stock_database = cbo_database = database = f"case_{case.name}"
    server.ensure_database(database, digest(case.set_up), case.set_up)
    with ExitStack() as stack:
        if case.later_writes:
            stock_database = stack.enter_context(_copy_of(server, database, "bench_case_stock"))
            cbo_database = stack.enter_context(_copy_of(server, database, "bench_case_cbo"))
        server.ensure_extension(cbo_database, reanalyze)
        stock = stack.enter_context(server.stock_session(stock_database))
        cbo = stack.enter_context(server.cbo_session(cbo_database))
        # The later writes are there to outdate the statistics.
        cbo.run("SET cbo.autogather = off")
        for statement in case.later_writes:
            stock.run(statement)
            cbo.run(statement)
        yield stock, cbo


def _run_case(case: Case, sessions: tuple[Session, Session], limit_ms: float) -> Json:
    estimates = [estimated_rows(session, case.query, limit_ms) for session in sessions]
    stock, cbo = trials = [Trial(session, case.query, limit_ms) for session in sessions]
    for trial in trials:
        trial.explain()
    interleave(trials, FULL)
    # A timeout aborts the transaction that holds the later writes.
    if is_regression(stock.timing, cbo.timing) and not cbo.timing.timed_out:
        interleave(trials, RECHECK)
    outcome = Outcome(Query("cases", case.name, case.query), stock.timing, cbo.timing, limit_ms)
    if error := stock.timing.error or cbo.timing.error:
        outcome.verdict = Verdict("wrong", error)
    elif stock.rows is not None and cbo.rows is not None:
        outcome.verdict = verify(case.query, stock.rows, cbo.rows, sessions, limit_ms)
    rows = cbo.rows if stock.rows is None else stock.rows
    return {
        "true_rows": None if rows is None else len(rows),
        "stock": {"rows": estimates[0], "ms": stock.timing.ms},
        "pg_cbo": {"rows": estimates[1], "ms": cbo.timing.ms},
        "marks": outcome.marks(),
        "detail": outcome.verdict.detail,
        "failed": outcome.is_failure,
    }


def _row(name: str, result: Json) -> list[str]:
    truth, sides = result["true_rows"], (result["stock"], result["pg_cbo"])
    return [
        name,
        "-" if truth is None else f"{truth:,}",
        *(f"{side['rows']:,.0f}" for side in sides),
        *("-" if truth is None else number(q_error(side["rows"], truth)) for side in sides),
        *(number(side["ms"]) for side in sides),
        ratio(sides[0]["ms"], sides[1]["ms"]),
        " ".join([*result["marks"], result["detail"]]).strip(),
    ]


def run(server: Server, where: Path, limit_seconds: float | None, reanalyze: bool) -> Json:
    cases = [
        Case.read(path) for path in ([where] if where.is_file() else sorted(where.glob("*.sql")))
    ]
    if not cases:
        raise BenchError(f"there is no .sql file in {where}")
    limit_ms = (limit_seconds or DEFAULT_LIMIT_SECONDS) * 1000
    results = {}
    for case in cases:
        system.say(f"running {case.name}")
        with _sessions(server, case, reanalyze) as sessions:
            results[case.name] = _run_case(case, sessions, limit_ms)
    header = ["case", "true rows"]
    header += [f"{s} {what}" for what in ("rows", "q-error", "ms") for s in ("stock", "pg_cbo")]
    print_table([*header, "speed-up", ""], [_row(*result) for result in results.items()])
    return results
