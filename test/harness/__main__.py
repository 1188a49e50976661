"""Builds and tests pg_cbo on a private server. Run it from the root of the repository."""

from __future__ import annotations

import argparse
import signal
import subprocess

from . import lint, suites, system
from .build import build_extension
from .cluster import temporary_cluster
from .everything import run_all
from .installation import SUPPORTED_VERSIONS, Installation, find_installation

COMPARED_SUITES = {suite.name: suite for suite in (suites.REGRESS, suites.ISOLATION)}


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("python3 -m test.harness", description=__doc__)
    parser.add_argument("--pg", type=int, choices=SUPPORTED_VERSIONS, help="the server's version")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a server setting for the psql command",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    build = commands.add_parser("build", help="build under build/, with CBO_CFLAGS added")
    build.add_argument("--strict", action="store_true", help="fail on any warning")
    commands.add_parser("lint", help="check the formatting and run the linters")
    commands.add_parser(
        "all", help="run unit, regress, isolation, server and the differential test"
    )
    commands.add_parser(
        "psql", help="run psql [ARGUMENT...] on a throw-away server", add_help=False
    )
    for name, description in (
        ("unit", "run test/unit under ASan and UBSan"),
        ("server", "run test/server"),
        ("regress", "run pg_regress on sql/"),
        ("isolation", "run pg_isolation_regress on test/isolation"),
    ):
        suite = commands.add_parser(name, help=description)
        suite.add_argument("names", nargs="*", metavar="NAME", help="only these tests")
        if name in COMPARED_SUITES:
            suite.add_argument("--accept", action="store_true", help="rewrite expected/")
    arguments, rest = parser.parse_known_args()
    if rest and arguments.command != "psql":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if not all("=" in setting for setting in arguments.set):
        parser.error("--set takes NAME=VALUE")
    return arguments, rest


def run_psql(installation: Installation, settings: list[str], arguments: list[str]) -> int:
    with temporary_cluster(installation, dict(s.split("=", 1) for s in settings)) as cluster:
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is meant for psql.
        psql = [str(installation.bindir / "psql"), "-X", *arguments]
        status = subprocess.call(psql, env=cluster.client_environment())
        if "terminated by signal" in cluster.log_path.read_text(errors="replace"):
            system.say(f"The server crashed:\n{cluster.log_tail()}")
        return status


def run_checks(arguments: argparse.Namespace) -> suites.Tally:
    if arguments.command == "unit":
        return suites.run_unit_tests(arguments.names)
    installation = find_installation(arguments.pg)
    if arguments.command in COMPARED_SUITES:
        suite = COMPARED_SUITES[arguments.command]
        return suites.run_compared_tests(suite, installation, arguments.names, arguments.accept)
    if arguments.command == "server":
        return suites.run_server_tests(installation, arguments.names)
    if arguments.command == "lint":
        return lint.run_linters(installation)
    return run_all(installation)


def main() -> int:
    arguments, rest = parse_arguments()
    if arguments.command == "build":
        build = lint.build_strictly if arguments.strict else build_extension
        print(build(find_installation(arguments.pg)))
        return 0
    if arguments.command == "psql":
        return run_psql(find_installation(arguments.pg), arguments.set, rest)
    tally = run_checks(arguments)
    print(tally)
    return int(tally.failed > 0)


if __name__ == "__main__":
    system.run_main(main)
