"""Measures single features against their speed targets."""

from __future__ import annotations

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

from bench.arguments import DEFAULT_VERSION
from test.harness import system
from test.harness.installation import SUPPORTED_VERSIONS, find_installation


def main() -> int:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    known = [module.name for module in modules if not module.name.startswith("_")]
    parser = argparse.ArgumentParser("python3 -m bench.targets", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--pg", type=int, choices=SUPPORTED_VERSIONS, help="the server's version")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no target {min(unknown)}; choose from {', '.join(known)}")
    version = arguments.pg or (None if os.environ.get("PG_CONFIG") else DEFAULT_VERSION)
    installation = find_installation(version)
    missed = 0
    for name in arguments.names or known:
        print(name, flush=True)
        for figure in importlib.import_module(f"bench.targets.{name}").measure(installation):
            print(f"  {figure}", flush=True)
            missed += not figure.is_met
    return int(missed > 0)


if __name__ == "__main__":
    system.run_main(main)
