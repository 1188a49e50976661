"""Speed targets of single features, each measured on data and servers of its own.

A module here defines `measure(installation) -> Iterator[Figure]`, and is run by
`python3 -m bench.targets NAME`. It starts servers with `target_cluster`, and compares with
`best_times`.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from bench.server import COMMON_SETTINGS, CONFIGURATIONS, PRELOAD, STOCK, libpq_options
from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import Installation
from test.harness.libpq import Connection


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = "x"
    at_least: float = -math.inf
    at_most: float = math.inf
    detail: str = ""  # such as the two times behind a ratio

    @property
    def is_met(self) -> bool:
        return self.at_least <= self.value <= self.at_most

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        targets = [f"{word} {n:g}{self.unit}" for word, n in bounds.items() if math.isfinite(n)]
        verdict = ("met" if self.is_met else "MISSED") if targets else ""
        notes = "; ".join(filter(None, [*targets, self.detail]))
        return f"{verdict:7}{self.name}: {self.value:.4g}{self.unit}" + f" ({notes})" * bool(notes)


@contextlib.contextmanager
def target_cluster(
    installation: Installation, settings: Mapping[str, object] | None = None
) -> Iterator[Cluster]:
    """A throw-away server in the tuned configuration, with the extension created."""
    tuned = {**COMMON_SETTINGS, **CONFIGURATIONS["tuned"], **(settings or {})}
    with temporary_cluster(installation, tuned) as cluster:
        with cbo_session(cluster) as session:
            session.execute("CREATE EXTENSION pg_cbo")
        yield cluster


def stock_session(cluster: Cluster, settings: Mapping[str, str] | None = None) -> Connection:
    return cluster.connect(options=libpq_options({**STOCK, **(settings or {})}))


def cbo_session(cluster: Cluster, settings: Mapping[str, str] | None = None) -> Connection:
    return cluster.connect(options=libpq_options({**PRELOAD, **(settings or {})}))


def best_times(*actions: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each action's best time in milliseconds. They take turns, so that noise hits all alike."""
    best = [math.inf] * len(actions)
    for _ in range(rounds):
        for i, action in enumerate(actions):
            started = time.perf_counter()
            action()
            best[i] = min(best[i], (time.perf_counter() - started) * 1000)
    return best
