"""Builds and tests pg_cbo on a private server. Run it from the root of the repository."""

from __future__ import annotations

import argparse
import signal
import subprocess

from . import suites, system
from .build import build_extension
from .cluster import temporary_cluster
from .installation import SUPPORTED_VERSIONS, Installation, find_installation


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
    commands.add_parser("build", help="build under build/, with CBO_CFLAGS added")
    commands.add_parser("psql", help="run psql [ARGUMENT...] on a throw-away server", add_help=False)
    for name, description in (
        ("unit", "run test/unit under ASan and UBSan"),
        ("server", "run test/server"),
        ("regress", "run pg_regress on sql/"),
    ):
        suite = commands.add_parser(name, help=description)
        suite.add_argument("names", nargs="*", metavar="NAME", help="only these tests")
        if name == "regress":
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


def main() -> int:
    arguments, rest = parse_arguments()
    if arguments.command == "unit":
        tally = suites.run_unit_tests(arguments.names)
    else:
        installation = find_installation(arguments.pg)
        if arguments.command == "build":
            print(build_extension(installation))
            return 0
        if arguments.command == "psql":
            return run_psql(installation, arguments.set, rest)
        if arguments.command == "regress":
            tally = suites.run_regression_tests(installation, arguments.names, arguments.accept)
        else:
            tally = suites.run_server_tests(installation, arguments.names)
    print(tally)
    return int(tally.failed > 0)


if __name__ == "__main__":
    system.run_main(main)
