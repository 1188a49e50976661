"""How close the predicted size of each hash join's table is to the executor's."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from bench.server import Server
from bench.workload import DataSet
from compare.report import Json, Query, print_table
from compare.session import TimedOut

TOLERANCE = 0.25


def _nodes(node: Json) -> Iterator[Json]:
    yield node
    for below in [*node.get("Inputs", []), *node.get("Subplans", [])]:
        yield from _nodes(below)


def _is_close(predicted: float, actual: float) -> bool:
    return abs(predicted - actual) <= TOLERANCE * actual


def _joins(server: Server, data_set: DataSet, queries: Sequence[Query]) -> Iterator[Json]:
    """Those that ran in one batch: of the others the executor reports only the largest batch."""
    with server.cbo_session(data_set.name) as session:
        for query in queries:
            explain = f"EXPLAIN (CBO, ANALYZE, TIMING OFF, FORMAT JSON) {query.sql}"
            try:
                plans = json.loads(session.value(explain, data_set.limit_seconds * 1000))
            except TimedOut:
                continue
            for node in _nodes(plans[0]["CBO"]["Tree"]):
                if node.get("Batches") == 1:
                    build = node["Inputs"][1]
                    yield {
                        "query": query.id,
                        "tables": build["Tables"],
                        "predicted": node["Build Bytes"],
                        "actual": node["Actual Build Bytes"],
                        "rows_were_right": _is_close(build["Rows"], build["Actual Rows"]),
                    }


def _share_close(joins: Sequence[Json]) -> str:
    close = sum(_is_close(join["predicted"], join["actual"]) for join in joins)
    return f"{close} of {len(joins)} ({close / max(len(joins), 1):.0%})"


def run(server: Server, selected: Sequence[tuple[DataSet, Sequence[Query]]]) -> Json:
    results = {each.name: list(_joins(server, each, queries)) for each, queries in selected}
    groups = {**results, "all": [join for joins in results.values() for join in joins]}
    print_table(
        [f"hash tables within {TOLERANCE:.0%}", "all", "where the rows were too"],
        [
            [name, _share_close(joins), _share_close([j for j in joins if j["rows_were_right"]])]
            for name, joins in groups.items()
        ],
    )
    return results
