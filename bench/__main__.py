"""Runs the benchmark. Start it from the root of the repository."""

from __future__ import annotations

import os
import signal
import subprocess
from argparse import Namespace
from collections.abc import Sequence

from bench import (
    BenchError,
    build_sizes,
    cases,
    clients,
    gather,
    overhead,
    planning,
    qerror,
    report,
    rewrite_shares,
    tpc,
    workload,
)
from bench.arguments import DEFAULT_VERSION, parse_arguments
from bench.paths import cache_folder
from bench.server import Server, libpq_options
from bench.subplans import subplans_file
from bench.suites import Options, SuiteRunner
from bench.workload import DataSet
from compare.measure import Timing
from compare.report import Json, Outcome, Query, QueryLines, number, write_json
from test.harness import system
from test.harness.installation import find_installation


def _select(arguments: Namespace, patterns: Sequence[str]) -> list[DataSet]:
    stored = workload.discover(arguments.workloads) if arguments.workloads else []
    names = {data_set.name for data_set in stored}
    generated = [each for each in tpc.data_sets(cache_folder()) if each.name not in names]
    # Whoever names a single data set's folder means that one alone.
    if not patterns and arguments.workloads and (arguments.workloads / "schema.sql").exists():
        generated = []
    return workload.select_data_sets([*stored, *generated], patterns)


def _prepare(server: Server, data_set: DataSet, arguments: Namespace) -> None:
    data_set.materialize()
    server.load(data_set)
    server.ensure_extension(data_set.name, arguments.reanalyze)


def _select_queries(arguments: Namespace) -> list[tuple[DataSet, list[Query]]]:
    data_sets = _select(arguments, arguments.patterns)
    for data_set in data_sets:
        data_set.materialize()
    queries = workload.select_queries(data_sets, arguments.patterns)
    return [(data_set, queries[data_set.name]) for data_set in data_sets if queries[data_set.name]]


def _prepared_queries(server: Server, arguments: Namespace) -> list[tuple[DataSet, list[Query]]]:
    selected = _select_queries(arguments)
    for data_set, _ in selected:
        _prepare(server, data_set, arguments)
    return selected


def _options(arguments: Namespace) -> Options:
    quick = arguments.quick or arguments.changed
    return Options(quick, arguments.changed, arguments.baselines, arguments.limit, arguments.duckdb)


def _time_suites(server: Server, arguments: Namespace) -> tuple[Json, bool]:
    selected = _prepared_queries(server, arguments)
    options = _options(arguments)
    print(f"PostgreSQL {server.cluster.installation.version}, {server.configuration} configuration")
    if options.quick:
        print("Quick run: stock's results are recorded ones, except for suspects and fast queries.")
    lines = QueryLines([query.id for _, queries in selected for query in queries])
    outcomes: list[Outcome] = []
    for data_set, queries in selected:
        for outcome in SuiteRunner(server, data_set, options).compare(queries):
            outcomes.append(outcome)
            if not outcome.carried_over:
                lines.add(len(outcomes), outcome, outcome.marks())
    if arguments.changed:
        unchanged = sum(outcome.carried_over for outcome in outcomes)
        print(f"{unchanged} plans are unchanged, and count with their previous times and rows.")
    report.print_summary(outcomes)
    results = {"quick": options.quick, **report.as_json(outcomes)}
    if not options.quick:
        results["q_error"] = _q_errors(server, [data_set for data_set, _ in selected], arguments)
    return results, any(outcome.is_failure for outcome in outcomes)


def _record(server: Server, arguments: Namespace) -> Json:
    timings: dict[str, list[Timing]] = {}
    for data_set, queries in _select_queries(arguments):
        runner = SuiteRunner(server, data_set, _options(arguments))
        for query, timing in runner.record(queries):
            if timing.error:
                raise BenchError(f"stock failed on {query.id}: {timing.error}")
            system.say(f"{query.id}: {number(timing.ms)} ms{' (limit)' * timing.timed_out}")
            timings.setdefault(query.suite, []).append(timing)
    return report.print_recorded(timings)


def _q_errors(server: Server, data_sets: Sequence[DataSet], arguments: Namespace) -> Json:
    return {
        data_set.name: qerror.run(server, data_set, arguments.worst)
        for data_set in data_sets
        if subplans_file(data_set).exists()
    }


def _check_estimates(server: Server, arguments: Namespace) -> Json:
    selected = _select(arguments, arguments.patterns)
    data_sets = [data_set for data_set in selected if subplans_file(data_set).exists()]
    if not data_sets:
        raise BenchError("none of the selected data sets has a subplans.tsv")
    for data_set in data_sets:
        _prepare(server, data_set, arguments)
    return _q_errors(server, data_sets, arguments)


def _run_mode(server: Server, arguments: Namespace) -> tuple[Json, bool]:
    """The results, and whether any answer was wrong."""
    if arguments.record:
        return {"recorded": _record(server, arguments)}, False
    if arguments.q_error:
        return {"q_error": _check_estimates(server, arguments)}, False
    if arguments.clients:
        selected = _prepared_queries(server, arguments)
        return {"clients": clients.run(server, selected, arguments.clients, arguments.limit)}, False
    if arguments.build_sizes:
        return {"build_sizes": build_sizes.run(server, _prepared_queries(server, arguments))}, False
    if arguments.rewrite_shares:
        selected = _prepared_queries(server, arguments)
        return {"rewrite_shares": rewrite_shares.run(server, selected, arguments.limit)}, False
    if arguments.planning:
        joins = planning.run(server, arguments.patterns, _options(arguments), arguments.reanalyze)
        return {"planning": joins}, any(join["pg_cbo"]["error"] for join in joins.values())
    if arguments.overhead:
        return {"overhead": overhead.run(server, arguments.reanalyze)}, False
    if arguments.cases:
        results = cases.run(server, arguments.cases, arguments.limit, arguments.reanalyze)
        return {"cases": results}, any(result["failed"] for result in results.values())
    if arguments.gather:
        data_sets = _select(arguments, arguments.patterns)
        for data_set in data_sets:
            _prepare(server, data_set, arguments)
        return {"gather": gather.run(server, data_sets)}, False
    return _time_suites(server, arguments)


def _measure(server: Server, arguments: Namespace) -> int:
    with server.turn(), server.running(arguments.keep_running):
        results, failed = _run_mode(server, arguments)
    if arguments.json:
        version = server.cluster.installation.version
        context = {"postgresql": version, "config": arguments.config, "set": dict(arguments.set)}
        write_json(arguments.json, {**context, **results})
    return int(failed)


def _psql(server: Server, arguments: Namespace) -> int:
    name, *psql_arguments = arguments.psql
    with server.turn():
        data_set = _select(arguments, [name])[0]
        was_running = server.start()
    try:
        with server.turn():
            server.start()  # Another run may have restarted it between the two turns.
            _prepare(server, data_set, arguments)
        # An open psql does not hold up other runs.
        environment = server.cluster.client_environment()
        environment.update(PGDATABASE=data_set.name, PGOPTIONS=libpq_options(server.cbo_settings))
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is meant for psql.
        psql = server.cluster.installation.bindir / "psql"
        return subprocess.call([str(psql), "-X", *psql_arguments], env=environment)
    finally:
        if not was_running and not arguments.keep_running:
            with server.turn():
                server.cluster.shut_down()


def main() -> int:
    arguments = parse_arguments()
    version = arguments.pg or (None if os.environ.get("PG_CONFIG") else DEFAULT_VERSION)
    server = Server(find_installation(version), arguments.config, dict(arguments.set))
    if arguments.stop:
        with server.turn():
            server.cluster.shut_down()
        return 0
    return _psql(server, arguments) if arguments.psql else _measure(server, arguments)


if __name__ == "__main__":
    system.run_main(main)
