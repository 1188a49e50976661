"""Runs every kind of test, as many at a time as there are cores."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from .build import build_extension
from .installation import Installation
from .suites import Tally
from .system import ROOT

_MOST_AT_ONCE = 4  # Each job has one or more servers of its own.
_HANG_SECONDS = 600  # Several times the longest job.


def _jobs() -> list[list[str]]:
    """The arguments of `python -m` for each, the longest first."""
    server_tests = sorted(ROOT.glob("test/server/test_*.py"))
    return [
        ["test.differential"],
        *(["test.harness", suite] for suite in ("regress", "unit", "isolation")),
        *(["test.harness", "server", file.stem] for file in server_tests),
    ]


def _run(installation: Installation, job: list[str]) -> Tally:
    started = time.monotonic()
    ended = subprocess.run(
        ["timeout", "--foreground", "--verbose", str(_HANG_SECONDS), sys.executable, "-m", *job],
        cwd=ROOT,
        env={**os.environ, "PG_CONFIG": str(installation.pg_config)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    heading = f"== {' '.join(job)} ({time.monotonic() - started:.0f} s)"
    print(f"{heading}\n{ended.stdout}", flush=True)
    counts = re.findall(r"^(\d+) passed, (\d+) failed$", ended.stdout, re.MULTILINE)
    passed, failed = map(int, counts[-1]) if counts else (0, 1)
    return Tally(passed, max(failed, ended.returncode != 0))


def run_all(installation: Installation) -> Tally:
    print(f"Testing with PostgreSQL {installation.version} in {installation.bindir}", flush=True)
    build_extension(installation)
    jobs = _jobs()
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        tallies = list(pool.map(lambda job: _run(installation, job), jobs))
    for job, tally in zip(jobs, tallies):
        if tally.failed:
            print(f"FAILED python3 -m {' '.join(job)}")
    return sum(tallies, Tally())
