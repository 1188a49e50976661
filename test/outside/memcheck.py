"""Runs the pg_regress tests on a server under Valgrind."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence

from ..harness import system
from ..harness.suites import Tally
from ..harness.system import ROOT
from .assertions import assertion_server
from .source import source_tree


def run_under_valgrind(version: int, names: Sequence[str]) -> Tally:
    """A test also fails on other output, which a search that the clock cuts short may cause."""
    pg_config = assertion_server(version)
    tally = Tally()
    for name in names or sorted(path.stem for path in ROOT.glob("sql/*.sql")):
        reports = ROOT / f"build/pg{version}/outside/valgrind/{name}"
        shutil.rmtree(reports, ignore_errors=True)
        reports.mkdir(parents=True)
        system.give_to_server_user(reports)
        wrapper = ["valgrind", "--quiet", "--leak-check=no", f"--log-file={reports}/%p.log"]
        wrapper.append(f"--suppressions={source_tree(version)}/src/tools/valgrind.supp")
        ended = subprocess.run(
            [sys.executable, "-m", "test.harness", "regress", name],
            cwd=ROOT,
            env={
                **os.environ,
                "PG_CONFIG": str(pg_config),
                "CBO_SERVER_WRAPPER": shlex.join(wrapper),
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        logs = [path.read_text() for path in reports.iterdir()]
        passed = ended.returncode == 0 and bool(logs) and not any(logs)
        if not passed:
            print(ended.stdout, *filter(None, logs), sep="\n")
        tally.record(f"valgrind/{name}", passed)
    return tally
