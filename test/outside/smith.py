"""Runs sqlsmith's random statements over the tables that PostgreSQL's regression suite leaves."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Iterator

from ..differential.model import Dice
from ..differential.schema import READER
from ..differential.settings import generate_settings, other_switches
from ..harness import system
from ..harness.cluster import Cluster
from ..harness.installation import Installation
from ..harness.libpq import Connection, ConnectionLost, DatabaseError, quote_literal
from ..harness.suites import Tally
from ..harness.system import ROOT, HarnessError
from .crashes import crash_report
from .postgres_suites import MODES, regression_database

_DATABASE = "regression"
_BATCH = 500
_TIMEOUT_MS = 250
_SAMPLED_RUNS = 200  # Each samples other rows, and few rows may raise an error.
_CANCELED = "57014"
_INTERNAL_CLASS = "XX"
_EXPLAIN_OPTIONS = ("", "VERBOSE, FORMAT JSON", "ANALYZE", "COSTS OFF", "FORMAT YAML")

# sqlsmith calls any function that it finds, so it gets no right beyond the tables.
_SETUP = f"""
    CREATE ROLE {READER} LOGIN IN ROLE pg_read_all_data, pg_write_all_data;
    SET client_min_messages = error;
    SELECT cbo.analyze()"""


def _statements(cluster: Cluster, seed: int) -> Iterator[str]:
    environment = {**cluster.client_environment(), "PGDATABASE": _DATABASE}
    for batch in itertools.count(seed * 1_000_000):
        command = ["sqlsmith", "--dry-run", "--exclude-catalog", f"--target=dbname={_DATABASE}"]
        command += [f"--seed={batch % 2**31}", f"--max-queries={_BATCH}"]
        # The first follows what sqlsmith says of itself.
        yield from system.run(command, env=environment).split(";\n")[1:-1]


def _attempt(session: Connection, setup: str, statement: str) -> DatabaseError | None:
    outcome = None
    try:
        session.execute(f"BEGIN; {setup}; SET LOCAL statement_timeout = {_TIMEOUT_MS}")
        session.execute(statement)
    except ConnectionLost:
        raise
    except DatabaseError as error:
        outcome = error
    try:
        session.execute("ROLLBACK")
    except DatabaseError:  # A timeout that fires as the statement ends cancels the next one.
        session.execute("ROLLBACK")
    session.notices.clear()
    return outcome


def _fault(session: Connection, dice: Dice, setup: str, statement: str) -> tuple[str, bool]:
    """What happened, and whether pg_cbo is to blame."""
    options = dice.choice(_EXPLAIN_OPTIONS)
    explained = f"SELECT cbo.explain({quote_literal(statement)}, '{options}')"
    error = _attempt(session, setup, explained if dice.chance(0.3) else statement)
    if error is None:
        return "ran", False
    if error.sqlstate == _CANCELED:
        return "ran out of time", False
    stock = f"{setup}; SET LOCAL cbo.enable = off"
    if error.sqlstate.startswith(_INTERNAL_CLASS):
        runs = _SAMPLED_RUNS if "tablesample" in statement else 1
        errors = filter(None, (_attempt(session, stock, statement) for _ in range(runs)))
        if not any(theirs.sqlstate in (error.sqlstate, _CANCELED) for theirs in errors):
            return f"internal error: {error.message}", True
    # Which rows reach a failing expression depends on the plan, but planning must not fail.
    planning = _attempt(session, setup, f"EXPLAIN {statement}")
    if planning is not None and planning.sqlstate != _CANCELED:
        theirs = _attempt(session, stock, f"EXPLAIN {statement}")
        if theirs is None:
            return f"only pg_cbo's planning fails: {planning.message}", True
    return "raised an ordinary error", False


def run_sqlsmith(installation: Installation, seed: int, seconds: float) -> Tally:
    system.require_program("sqlsmith", ["sqlsmith"])
    folder = ROOT / f"build/pg{installation.version}/outside/sqlsmith"
    outcomes: Counter[str] = Counter()
    failures = 0
    dice = Dice(seed)
    with regression_database(installation, folder, MODES["default"]) as cluster:
        cluster.psql("-c", _SETUP, dbname=_DATABASE)
        session = cluster.connect(_DATABASE, user=READER)
        switches = other_switches(session)
        deadline = time.monotonic() + seconds
        for number, statement in enumerate(_statements(cluster, seed)):
            if time.monotonic() > deadline:
                break
            settings = {**generate_settings(dice, switches), "role": READER}
            setup = "; ".join(f"SET LOCAL {name} = '{value}'" for name, value in settings.items())
            try:
                outcome, is_fault = _fault(session, dice, setup, statement)
            except ConnectionLost:
                cluster.wait_until_ready()
                crashes = crash_report(cluster)
                outcome, is_fault = crashes or "ended its own session", bool(crashes)
                cluster.log_path.write_text("")
                session = cluster.connect(_DATABASE, user=READER)
            outcomes[outcome.partition("\n")[0]] += 1
            if is_fault:
                failures += 1
                script = folder / f"{seed}-{number}.sql"
                script.write_text(f"/* {outcome} */\nBEGIN; {setup};\n{statement};\nROLLBACK;\n")
                print(f"FAILED {script}: {outcome}", flush=True)
        session.close()
    for outcome, count in outcomes.most_common():
        print(f"{count:7} {outcome}")
    if not outcomes["ran"]:
        raise HarnessError("none of sqlsmith's statements ran")
    return Tally(int(failures == 0), failures)
