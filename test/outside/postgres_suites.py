"""Runs PostgreSQL's own regression and isolation suites with pg_cbo, and compares the transcripts.

The reference is a run with the extension created and its library never loaded. PostgreSQL's
expected files would not do: some tests list the catalogs, and so the extension's objects.
"""

from __future__ import annotations

import contextlib
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..harness import system
from ..harness.build import header_flags
from ..harness.cluster import Cluster, temporary_cluster
from ..harness.installation import Installation
from ..harness.suites import Tally
from ..harness.system import ROOT, HarnessError
from . import transcripts
from .crashes import crash_report
from .source import source_tree

_LOADED = {"session_preload_libraries": "pg_cbo"}
MODES: dict[str, dict[str, str]] = {
    "default": _LOADED,
    "forced": {**_LOADED, "cbo.force_rewrites": "on", "cbo.sampling_effort": "1e6"},
}
# Each suite's driver, schedule and database.
SUITES = {
    "regress": ("pg_regress", "parallel_schedule", "regression"),
    "isolation": ("pg_isolation_regress", "isolation_schedule", "isolation_regression"),
}
_SERVER_SETTINGS = {"max_prepared_transactions": "10", "synchronous_commit": "on"}
_DATABASE_SETTINGS = {"lc_messages": "C", "timezone_abbreviations": "Default"}


def _build_helpers(installation: Installation, source: Path, folder: Path) -> None:
    """The C functions that the regression suite loads."""
    folder.mkdir(parents=True, exist_ok=True)
    compiler = ["cc", "-shared", "-fPIC", *header_flags(installation)]
    for file in ("src/test/regress/regress.c", "contrib/spi/refint.c", "contrib/spi/autoinc.c"):
        system.run([*compiler, source / file, "-o", folder / f"{Path(file).stem}.so"])


def _drive(cluster: Cluster, suite: str, work: Path) -> None:
    installation = cluster.installation
    driver, schedule, database = SUITES[suite]
    source = source_tree(installation.version)
    scripts = source / "src/test" / suite
    _build_helpers(installation, source, work)
    system.give_to_server_user(work)
    cluster.psql("-c", f"CREATE DATABASE {database} TEMPLATE template0")
    for name, value in _DATABASE_SETTINGS.items():
        cluster.psql("-c", f"ALTER DATABASE {database} SET {name} = '{value}'")
    cluster.psql("-c", "CREATE EXTENSION pg_cbo", dbname=database)
    command = [str(installation.pkglibdir / "pgxs/src/test" / suite / driver), "--use-existing"]
    command += [f"--bindir={installation.bindir}", f"--inputdir={scripts}", f"--dlpath={work}"]
    command += [f"--outputdir={work}", f"--schedule={scripts / schedule}", f"--dbname={database}"]
    with contextlib.suppress(HarnessError):  # It fails on any difference from expected/.
        system.run(command, env=cluster.client_environment(), cwd=work)


@contextlib.contextmanager
def regression_database(
    installation: Installation, work: Path, settings: Mapping[str, str]
) -> Iterator[Cluster]:
    """A server whose database "regression" has what the regression suite leaves behind."""
    with temporary_cluster(installation, {**_SERVER_SETTINGS, **settings}) as cluster:
        _drive(cluster, "regress", work)
        if crashes := crash_report(cluster):
            raise HarnessError(f"the server crashed in the regression suite:\n{crashes}")
        yield cluster


def _run(
    installation: Installation, suite: str, output: Path, settings: Mapping[str, str]
) -> dict[str, str]:
    """The transcript of each test."""
    work = output.with_name("running")  # Transcripts name this folder, so all runs share it.
    for folder in (output, work):
        shutil.rmtree(folder, ignore_errors=True)
    with temporary_cluster(installation, {**_SERVER_SETTINGS, **settings}) as cluster:
        _drive(cluster, suite, work)
        crashes = crash_report(cluster)
        shutil.copyfile(cluster.log_path, work / "server.log")
    work.rename(output)
    if crashes:
        raise HarnessError(f"the server crashed, as {output}/server.log tells:\n{crashes}")
    schedule = source_tree(installation.version) / "src/test" / suite / SUITES[suite][1]
    tests = " ".join(re.findall(r"^test: (.*)", schedule.read_text(), re.MULTILINE)).split()
    return {test: (output / f"results/{test}.out").read_text(errors="replace") for test in tests}


def run_suite(installation: Installation, suite: str, modes: Sequence[str]) -> Tally:
    folder = ROOT / f"build/pg{installation.version}/outside/{suite}"
    reference = _run(installation, suite, folder / "reference", {})
    tally = Tally()
    for mode in modes:
        allowed: Counter[str] = Counter()
        report = []
        for test, actual in _run(installation, suite, folder / mode, MODES[mode]).items():
            comparison = transcripts.compare(reference[test], actual)
            allowed += comparison.allowed
            report += [f"== {test}{place}\n" for place in comparison.forbidden]
        (folder / f"{mode}.diffs").write_text("".join(report))
        print(f"{len(reference)} tests; allowed differences: {dict(allowed)}")
        if report:
            print(f"{len(report)} other differences: {folder}/{mode}.diffs")
        tally.record(f"postgres/{suite}/{mode}", passed=not report)
    return tally
