"""Runs the unit tests, pg_regress, isolation specs and the tests that drive a server."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import unittest
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import system
from .cluster import temporary_cluster
from .installation import Installation
from .system import ROOT, HarnessError

UNIT_FLAGS = ["-std=gnu11", "-O1", "-g", "-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"]
SANITIZER_FLAGS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

# The files of src/ that compile without the server.
STANDALONE_SOURCES = ("sketch/*.c", "search/*.c", "hints/scanner.c", "hints/parser.c")

_DIFF_LINES_SHOWN = 200


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.passed + other.passed, self.failed + other.failed)

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed"

    def record(self, name: str, passed: bool) -> None:
        print(f"{'ok    ' if passed else 'FAILED'} {name}", flush=True)
        self.passed += passed
        self.failed += not passed


@dataclass(frozen=True)
class ComparedSuite:
    """Scripts that one of PostgreSQL's drivers runs, and compares with the expected output."""

    name: str
    driver: str
    folder: Path  # holds the scripts' folder, and expected/
    scripts: str


REGRESS = ComparedSuite("regress", "pg_regress", Path(), "sql/*.sql")
ISOLATION = ComparedSuite(
    "isolation", "pg_isolation_regress", Path("test/isolation"), "specs/*.spec"
)


def _select(pattern: str, names: Sequence[str]) -> list[Path]:
    """The files that match a pattern with one *, or those of them that are named."""
    files = sorted(ROOT.glob(pattern))
    chosen = []
    for name in names:
        matches = [file for file in files if file.stem in (name, f"test_{name}")]
        if not matches:
            raise HarnessError(f"there is no test {pattern.replace('*', name)}")
        chosen += matches
    return chosen or files


def run_unit_tests(names: Sequence[str] = ()) -> Tally:
    system.require_compiler()
    directory = ROOT / "build/unit"
    directory.mkdir(parents=True, exist_ok=True)
    tests = _select("test/unit/test_*.c", names)
    sources = [file for name in STANDALONE_SOURCES for file in ROOT.glob(f"src/{name}")]
    sources += [file for file in ROOT.glob("test/unit/*.c") if not file.name.startswith("test_")]
    headers = [*ROOT.glob("src/**/*.h"), *ROOT.glob("test/unit/*.h"), Path(__file__)]
    headers_changed = max(header.stat().st_mtime for header in headers)
    compiler = [os.environ.get("CC", "cc"), *UNIT_FLAGS, *SANITIZER_FLAGS, f"-I{ROOT}/src"]

    def compiled(source: Path) -> Path:
        target = directory / f"{source.parent.name}-{source.stem}.o"
        changed = max(headers_changed, source.stat().st_mtime)
        if not target.exists() or target.stat().st_mtime <= changed:
            system.run([*compiler, "-c", source, "-o", target])
        return target

    tally = Tally()
    for test in tests:
        program = directory / test.stem
        system.run([*compiler, *map(compiled, [test, *sorted(sources)]), "-lm", "-o", program])
        tally.record(f"unit/{test.stem}", subprocess.call([program], cwd=ROOT) == 0)
    return tally


def run_compared_tests(
    suite: ComparedSuite,
    installation: Installation,
    names: Sequence[str] = (),
    accept: bool = False,
) -> Tally:
    """To accept is to make this run's output the expected one."""
    tests = [file.stem for file in _select(str(suite.folder / suite.scripts), names)]
    if not tests:
        return Tally()
    output = ROOT / f"build/pg{installation.version}/{suite.name}"
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    for test in tests:
        expected = ROOT / suite.folder / f"expected/{test}.out"
        if not expected.exists():
            if not accept:
                raise HarnessError(
                    f"{expected} is missing; write it with: {suite.name} {test} --accept"
                )
            expected.parent.mkdir(exist_ok=True)
            expected.touch()

    verdicts = _run_driver(suite, installation, tests, output)
    tally = Tally()
    for test in tests:
        if accept and not verdicts.get(test):
            expected = suite.folder / f"expected/{test}.out"
            shutil.copyfile(output / f"results/{test}.out", ROOT / expected)
            print(f"wrote {expected}: read it before you commit it")
        tally.record(f"{suite.name}/{test}", accept or verdicts.get(test, False))
    differences = output / "regression.diffs"
    if tally.failed and differences.exists():
        lines = differences.read_text(errors="replace").splitlines()
        print(*lines[:_DIFF_LINES_SHOWN], f"All differences: {differences}", sep="\n", flush=True)
    return tally


def _run_driver(
    suite: ComparedSuite, installation: Installation, tests: list[str], output: Path
) -> dict[str, bool]:
    command = [str(installation.pkglibdir / "pgxs/src/test" / suite.name / suite.driver)]
    command += [f"--bindir={installation.bindir}", f"--inputdir={ROOT / suite.folder}"]
    command += [f"--outputdir={output}", "--dbname=contrib_regression", *tests]
    with temporary_cluster(installation) as cluster:
        try:
            report = system.run(command, env=cluster.client_environment(), cwd=output)
        except HarnessError as error:
            report = str(error)
        shutil.copyfile(cluster.log_path, output / "server.log")
    # Before PostgreSQL 16 the verdict follows the name; since then the report is TAP.
    verdicts = {
        name: word == "ok" for name, word in re.findall(r"test (\S+) +\.\.\. (\w+)", report)
    }
    for word, name in re.findall(r"^(ok|not ok) +\d+ +- (\S+)", report, re.MULTILINE):
        verdicts[name] = word == "ok"
    if set(verdicts) != set(tests):
        raise HarnessError(f"{suite.driver} did not finish:\n{report}")
    return verdicts


def run_server_tests(installation: Installation, names: Sequence[str] = ()) -> Tally:
    """Runs test/server, whose calls of find_installation() get this installation."""
    os.environ["PG_CONFIG"] = str(installation.pg_config)
    modules = [f"test.server.{file.stem}" for file in _select("test/server/test_*.py", names)]
    if not modules:
        return Tally()
    suite = unittest.defaultTestLoader.loadTestsFromNames(modules)
    result = unittest.TextTestRunner(sys.stdout, verbosity=2).run(suite)
    failed = len(result.failures) + len(result.errors) + len(result.unexpectedSuccesses)
    return Tally(max(0, result.testsRun - len(result.skipped) - failed), failed)
