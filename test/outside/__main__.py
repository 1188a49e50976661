"""Checks pg_cbo with other people's tests and tools. Run it from the root of the repository."""

from __future__ import annotations

import argparse

from ..harness import system
from ..harness.installation import SUPPORTED_VERSIONS, fetch_installation, find_installation
from . import postgres_suites
from .assertions import assertion_server
from .crashes import allow_cores
from .fuzzers import FUZZED_SOURCES, run_fuzzers
from .memcheck import run_under_valgrind
from .packages import FORMS, try_packages
from .smith import run_sqlsmith
from .upgrade import try_upgrade


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 -m test.outside", description=__doc__)
    parser.add_argument("--pg", type=int, choices=SUPPORTED_VERSIONS, help="the server's version")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in postgres_suites.SUITES:
        suite = commands.add_parser(name, help=f"run PostgreSQL's {name} suite")
        suite.add_argument("--mode", choices=postgres_suites.MODES, help="only this one")
    smith = commands.add_parser("sqlsmith", help="run sqlsmith's random statements")
    smith.add_argument("--seed", type=int, default=1)
    smith.add_argument("--minutes", type=float, default=60)
    fuzz = commands.add_parser("fuzz", help="run libFuzzer on each parser")
    fuzz.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(FUZZED_SOURCES)}")
    fuzz.add_argument("--minutes", type=float, default=10, help="for each")
    packages = commands.add_parser("packages", help="install from each package, and use it")
    packages.add_argument("--form", choices=FORMS, help="only this one")
    valgrind = commands.add_parser("valgrind", help="run pg_regress tests under Valgrind")
    valgrind.add_argument("names", nargs="*", metavar="NAME", help="only these")
    commands.add_parser("upgrade", help="run pg_upgrade from the oldest version to the newest")
    commands.add_parser("cassert", help="build a server with assertions; print its pg_config")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    allow_cores()
    installation = find_installation(arguments.pg)
    if arguments.command == "cassert":
        print(assertion_server(installation.version))
        return 0
    if arguments.command == "sqlsmith":
        tally = run_sqlsmith(installation, arguments.seed, arguments.minutes * 60)
    elif arguments.command == "fuzz":
        tally = run_fuzzers(installation, arguments.names, arguments.minutes * 60)
    elif arguments.command == "valgrind":
        tally = run_under_valgrind(installation.version, arguments.names)
    elif arguments.command == "packages":
        tally = try_packages(installation, [arguments.form] if arguments.form else list(FORMS))
    elif arguments.command == "upgrade":
        # From one source: a later minor release may write what an earlier one cannot restore.
        old, new = (fetch_installation((pick(SUPPORTED_VERSIONS),)) for pick in (min, max))
        tally = try_upgrade(old, new)
    else:
        modes = [arguments.mode] if arguments.mode else list(postgres_suites.MODES)
        tally = postgres_suites.run_suite(installation, arguments.command, modes)
    print(tally)
    return int(tally.failed > 0)


if __name__ == "__main__":
    system.run_main(main)
