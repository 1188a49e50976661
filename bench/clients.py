"""Throughput and peak memory when several clients share the server."""

from __future__ import annotations

import contextlib
import queue
import random
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from bench.server import Server
from bench.workload import DataSet
from compare.report import Json, Query, number, print_table
from compare.session import Session, TimedOut

POLL_SECONDS = 0.1


def _private_megabytes(postmaster: int) -> float:
    """Of all the server's processes. Shared buffers and parallel hash tables are left out."""
    total_kb = 0
    for pid in Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split():
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text()
            total_kb += sum(map(int, re.findall(r"^RssAnon:\s+(\d+)", status, re.MULTILINE)))
    return total_kb / 1024


def _serve(connect: Callable[[], Session], work: queue.SimpleQueue[Query], limit_ms: float) -> int:
    """Returns how many of its queries passed the limit."""
    at_limit = 0
    with connect() as session, contextlib.suppress(queue.Empty):
        while True:
            try:
                session.run(work.get_nowait().sql, limit_ms, fetch=False)
            except TimedOut:
                at_limit += 1
    return at_limit


def _measure(
    server: Server,
    connect: Callable[[], Session],
    queries: Sequence[Query],
    clients: int,
    limit_ms: float,
) -> Json:
    work: queue.SimpleQueue[Query] = queue.SimpleQueue()
    for query in random.Random(0).sample(queries, len(queries)):
        work.put(query)
    peak = 0.0
    started = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        served = [pool.submit(_serve, connect, work, limit_ms) for _ in range(clients)]
        while wait(served, POLL_SECONDS).not_done:
            peak = max(peak, _private_megabytes(server.cluster.pid))
    seconds = time.monotonic() - started
    at_limit = sum(client.result() for client in served)
    return {
        "seconds": seconds,
        "per_minute": (len(queries) - at_limit) / seconds * 60,
        "at_limit": at_limit,
        "peak_mb": peak,
    }


def run(
    server: Server,
    selected: Sequence[tuple[DataSet, list[Query]]],
    clients: int,
    limit_seconds: float | None,
) -> Json:
    results: Json = {}
    for data_set, queries in selected:
        server.warm(data_set.name)
        limit_ms = (limit_seconds or data_set.limit_seconds) * 1000
        for side, connect in (("stock", server.stock_session), ("pg_cbo", server.cbo_session)):
            results[f"{data_set.name}: {side}"] = _measure(
                server, partial(connect, data_set.name), queries, clients, limit_ms
            )
    print_table(
        [f"{clients} clients", "seconds", "finished a minute", "at limit", "peak MB"],
        [
            [name, number(r["seconds"]), number(r["per_minute"]), r["at_limit"], int(r["peak_mb"])]
            for name, r in results.items()
        ],
    )
    return results
