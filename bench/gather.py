"""The speed of cbo.analyze, how it scales, and how exact its distinct counts are."""

from __future__ import annotations

from collections.abc import Sequence

from bench.load import quote_name
from bench.records import Records
from bench.server import Server
from bench.workload import DataSet, digest
from compare.measure import FULL, Trial, interleave
from compare.report import Json, Query, number, print_table, ratio
from compare.session import QueryFailed, Session
from test.harness import system
from test.harness.libpq import quote_literal

# Below this, the fixed cost of a statement hides the cost of a row.
SIZEABLE_ROWS = 50_000
NDV_TOLERANCE = 0.02
WORST_COLUMNS_SHOWN = 5

SCALING_DATABASE = "bench_gather"
SCALING_ROWS = 300_000
SCALING_FACTOR = 10

TABLES = """
    SELECT oid::regclass, relkind = 'p', reltuples::bigint FROM pg_class
    WHERE relkind IN ('r', 'p') AND NOT relispartition AND relnamespace = 'public'::regnamespace
      AND reltuples >= $1
    ORDER BY relname
"""
ESTIMATED_DISTINCT_COUNTS = """
    SELECT relation, column_name, ndv
    FROM cbo.column_stats JOIN pg_class ON pg_class.oid = relation::regclass
    WHERE ndv IS NOT NULL AND NOT relispartition AND relnamespace = 'public'::regnamespace
"""


def _time_tables(session: Session, database: str) -> list[Json]:
    results = []
    for table, is_partitioned, rows in session.connection.execute(TABLES, [str(SIZEABLE_ROWS)]):
        system.say(f"gathering {database}.{table}")
        source = f"(TABLE {table})" if is_partitioned == "t" else table
        copy = Trial(session, f"COPY {source} TO '/dev/null'", 0)
        analyze = Trial(session, f"SELECT cbo.analyze({quote_literal(str(table))})", 0)
        interleave([copy, analyze], FULL)
        if error := copy.timing.error or analyze.timing.error:
            raise QueryFailed(f"{database}.{table}: {error}")
        times = {"copy_ms": copy.timing.ms, "analyze_ms": analyze.timing.ms}
        results.append({"table": f"{database}.{table}", "rows": int(str(rows)), **times})
    return results


def _distinct_counts(session: Session, data_set: DataSet, records: Records) -> list[Json]:
    system.say(f"counting distinct values in {data_set.name}")
    results = []
    for table, column, estimate in session.run(ESTIMATED_DISTINCT_COUNTS).rows:
        name = quote_name(str(column))
        sql = f"SELECT count({name}) FROM (SELECT DISTINCT {name} FROM {table}) AS distinct_values"
        query = Query(data_set.name, "distinct", sql)
        rows = records.rows(query, "stock")
        if rows is None:
            try:
                rows = session.run(sql).rows
            except QueryFailed:
                continue  # The type has no equality, so there is no true count.
            records.put_rows(query, "stock", rows)
        truth, estimated = int(str(rows[0][0])), float(str(estimate))
        error = abs(estimated - truth) / max(truth, 1)
        label = f"{data_set.name}.{table}.{column}"
        results.append({"column": label, "true": truth, "ndv": estimated, "error": error})
    return results


def _scaling(server: Server) -> list[Json]:
    script = "".join(
        f"""CREATE TABLE times_{factor:02} AS
            SELECT id, id % 1000 AS few, {SCALING_ROWS} / id AS skewed, md5(id::text) AS label,
                   date '2000-01-01' + id % 5000 AS day, id % 100000 / 100.0 AS amount
            FROM generate_series(1, {SCALING_ROWS * factor}) id;"""
        for factor in (1, SCALING_FACTOR)
    )
    server.ensure_database(SCALING_DATABASE, digest(script), script + "VACUUM ANALYZE;")
    server.ensure_extension(SCALING_DATABASE)
    with server.cbo_session(SCALING_DATABASE) as session:
        return _time_tables(session, SCALING_DATABASE)


def _print(tables: list[Json], scaling: float, columns: list[Json]) -> None:
    print_table(
        ["table", "rows", "COPY ms", "cbo.analyze ms", "ratio"],
        [
            [t["table"], f"{t['rows']:,}", number(t["copy_ms"]), number(t["analyze_ms"])]
            + [ratio(t["analyze_ms"], t["copy_ms"])]
            for t in tables
        ],
    )
    print(f"\n{SCALING_FACTOR} times the rows take {number(scaling)} times as long.")
    if not columns:
        return
    close = sum(column["error"] <= NDV_TOLERANCE for column in columns)
    share = f"{close} of {len(columns)} columns ({close / len(columns):.1%})"
    print(f"Distinct counts are within {NDV_TOLERANCE:.0%} for {share}.")
    worst = sorted(columns, key=lambda column: -column["error"])[:WORST_COLUMNS_SHOWN]
    print_table(
        ["furthest off", "true", "estimate", "error"],
        [[c["column"], f"{c['true']:,}", f"{c['ndv']:,.0f}", f"{c['error']:.1%}"] for c in worst],
    )


def run(server: Server, data_sets: Sequence[DataSet]) -> Json:
    tables: list[Json] = []
    columns: list[Json] = []
    for data_set in data_sets:
        records = Records(data_set, server.load(data_set), server.configuration)
        server.warm(data_set.name)
        with server.cbo_session(data_set.name) as session:
            tables += _time_tables(session, data_set.name)
            columns += _distinct_counts(session, data_set, records)
    small, large = _scaling(server)
    scaling = large["analyze_ms"] / small["analyze_ms"]
    _print([*tables, small, large], scaling, columns)
    return {"tables": [*tables, small, large], "scaling": scaling, "columns": columns}
