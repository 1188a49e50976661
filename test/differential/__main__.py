"""Compares the answers to generated queries with pg_cbo on and off."""

from __future__ import annotations

import argparse

from test.harness import system
from test.harness.installation import SUPPORTED_VERSIONS, find_installation

from .runner import DEFAULT_QUERIES, DEFAULT_SEED, SHAPES, run_differential_test


def main() -> int:
    parser = argparse.ArgumentParser("python3 -m test.differential", description=__doc__)
    parser.add_argument("--pg", type=int, choices=SUPPORTED_VERSIONS, help="the server's version")
    parser.add_argument("--seed", type=int, default=DEFAULT_SEED)
    parser.add_argument("--queries", type=int, default=DEFAULT_QUERIES, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the number of the first")
    parser.add_argument("--shape", choices=SHAPES, help="run only this family of statements")
    parser.add_argument("--force", action="store_true", help="force the rewrites in every query")
    arguments = parser.parse_args()
    if arguments.queries < 1 or arguments.first < 0:
        parser.error("--queries must be positive and --first not negative")
    numbers = range(arguments.first, arguments.first + arguments.queries)
    tally = run_differential_test(
        find_installation(arguments.pg), arguments.seed, numbers, arguments.shape, arguments.force
    )
    print(tally)
    return int(tally.failed > 0)


if __name__ == "__main__":
    system.run_main(main)
