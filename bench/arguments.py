"""The command line."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from bench.paths import WORKLOADS_VARIABLE, default_workloads
from bench.server import CONFIGURATIONS
from compare.command import parse_setting
from test.harness.installation import SUPPORTED_VERSIONS

DEFAULT_VERSION = 18


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("the limit must be above 0")
    return float(text)


def _clients(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("there must be a client")
    return int(text)


def _add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="DATASET[/SUITE[/QUERY]], with shell wildcards (default: all but the variants)",
    )
    add(
        "--workloads",
        type=Path,
        metavar="DIR",
        default=default_workloads(),
        help=f"a data set, or a folder of them (default: ${WORKLOADS_VARIABLE}, "
        "else ../shared/workloads)",
    )
    add("--json", type=Path, metavar="FILE", help="also write the results, and the plans, here")


def _add_timing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("timing").add_argument
    add("--quick", action="store_true", help="reuse stock's recorded times, and repeat less")
    add("--changed", action="store_true", help="as --quick, but only where pg_cbo's plan changed")
    add("--baselines", action="store_true", help="also time two settings of stock, and DuckDB")
    add("--duckdb", action="store_true", help="also time DuckDB")
    add("--limit", type=_seconds, metavar="SECONDS", help="the time limit for each query")


def _add_server(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("server").add_argument
    add(
        "--pg",
        type=int,
        choices=SUPPORTED_VERSIONS,
        help=f"its version (default: $PG_CONFIG's, else {DEFAULT_VERSION})",
    )
    add("--config", choices=CONFIGURATIONS, default="tuned", help="its settings (default: tuned)")
    add(
        "--set",
        type=parse_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a setting for pg_cbo's sessions",
    )
    add("--reanalyze", action="store_true", help="create the extension anew and gather again")
    add("--keep-running", action="store_true", help="leave it up for later runs")


def _add_modes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("instead of timing the suites")
    add = group.add_mutually_exclusive_group().add_argument
    add("--record", action="store_true", help="record stock's missing times and rows")
    add("--q-error", action="store_true", help="check estimates against subplans.tsv")
    add("--build-sizes", action="store_true", help="check the predicted sizes of hash tables")
    add("--rewrite-shares", action="store_true", help="time each rewrite's queries without it")
    add("--planning", action="store_true", help="plan joins of 60 and 200 tables")
    add("--gather", action="store_true", help="time cbo.analyze and check its distinct counts")
    add("--overhead", action="store_true", help="pgbench -S with and without the library")
    add("--clients", type=_clients, metavar="N", help="throughput and memory with N clients")
    add("--cases", type=Path, metavar="DIR", help="run a folder of misplanned cases, or one file")
    add("--psql", nargs=argparse.REMAINDER, help="DATASET [ARGUMENT...]: run psql with pg_cbo")
    add("--stop", action="store_true", help="stop the server")
    group.add_argument(
        "--worst", type=int, default=0, metavar="N", help="list the N worst q-errors"
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python3 -m bench",
        description="Times pg_cbo against stock PostgreSQL. The method is in docs/benchmark.md.",
    )
    for add_arguments in (_add_selection, _add_timing, _add_server, _add_modes):
        add_arguments(parser)
    arguments = parser.parse_args()
    if arguments.psql == []:
        parser.error("--psql needs a data set")
    if arguments.json and not arguments.json.absolute().parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent} for --json")
    return arguments
