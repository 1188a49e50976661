"""Where the benchmark reads workloads and keeps what outlives a run."""

from __future__ import annotations

import os
from pathlib import Path

from test.harness import system

CACHE_VARIABLE = "CBO_BENCH_CACHE"
WORKLOADS_VARIABLE = "CBO_WORKLOADS"


def cache_folder() -> Path:
    folder = Path(os.environ.get(CACHE_VARIABLE) or system.cache_dir() / "bench").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def default_workloads() -> Path | None:
    if named := os.environ.get(WORKLOADS_VARIABLE):
        return Path(named)
    beside_checkout = system.ROOT.parent / "shared" / "workloads"
    return beside_checkout if beside_checkout.is_dir() else None
