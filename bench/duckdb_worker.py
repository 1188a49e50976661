"""Everything that needs DuckDB. Runs as a script, under the Python that has the module.

duckdb_worker.py generate tpch|tpcds SCALE FOLDER
duckdb_worker.py load|query DATABASE_FILE    (a JSON request on stdin, the answer on stdout)
"""

from __future__ import annotations

import importlib
import json
import sys
import threading
import time
from pathlib import Path
from typing import Any

duckdb: Any = importlib.import_module("duckdb")

# Make the same SQL text mean what it means to PostgreSQL.
POSTGRES_SEMANTICS = """
    SET integer_division = true;
    SET default_null_order = 'nulls_last_on_asc_first_on_desc';
"""
# Another run is made only while the runs so far took less than this many seconds together.
REPEAT_BUDGET = 1.0
MAX_RUNS = 5


def generate(kind: str, scale: float, folder: Path) -> None:
    """Writes schema.sql, data/ and queries/; the keys are the caller's business."""
    connection = duckdb.connect(config={"threads": 1})
    connection.execute(f"CALL {'dbgen' if kind == 'tpch' else 'dsdgen'}(sf = {scale})")
    (folder / "data").mkdir(parents=True)
    schema = []
    for (table,) in connection.execute("SHOW TABLES").fetchall():
        columns = connection.execute(f"DESCRIBE {table}").fetchall()
        body = ",\n".join(f"  {column[0]} {column[1].lower()}" for column in columns)
        schema.append(f"CREATE TABLE {table} (\n{body}\n);\n")
        connection.table(table).write_csv(str(folder / "data" / f"{table}.csv"), header=True)
    (folder / "schema.sql").write_text("\n".join(schema))
    suite = folder / "queries" / "all"
    suite.mkdir(parents=True)
    for number, text in connection.execute(f"FROM {kind}_queries()").fetchall():
        (suite / f"q{number:02}.sql").write_text(text)


def load(path: Path, schema: str, tables: dict[str, str]) -> None:
    connection = duckdb.connect(str(path), config={"threads": 1})
    connection.execute(schema)
    for table, csv_path in tables.items():
        connection.execute(
            f"COPY {table} FROM '{csv_path}' "
            "(HEADER, DELIMITER ',', QUOTE '\"', ESCAPE '\"', ALLOW_QUOTED_NULLS false)"
        )
    connection.close()


def as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return "t" if value else "f"
    return None if value is None else str(value)


def run_query(path: Path, sql: str, limit: float) -> dict[str, Any]:
    connection = duckdb.connect(str(path), read_only=True, config={"threads": 1})
    connection.execute(POSTGRES_SEMANTICS)
    times: list[float] = []
    while len(times) < 2 or (len(times) < MAX_RUNS and sum(times) < REPEAT_BUDGET):
        alarm = threading.Timer(limit, connection.interrupt)
        alarm.start()
        start = time.perf_counter()
        try:
            rows = connection.execute(sql).fetchall()
            times.append(time.perf_counter() - start)
        except duckdb.InterruptException:
            return {"ms": limit * 1000, "timed_out": True}
        finally:
            alarm.cancel()
        if times[0] > REPEAT_BUDGET:
            break
    return {"ms": min(times) * 1000, "rows": [[as_text(value) for value in row] for row in rows]}


def main(command: str, *arguments: str) -> None:
    if command == "generate":
        generate(arguments[0], float(arguments[1]), Path(arguments[2]))
        return
    request = json.load(sys.stdin)
    try:
        if command == "load":
            load(Path(arguments[0]), request["schema"], request["tables"])
            answer = {}
        else:
            answer = run_query(Path(arguments[0]), request["sql"], request["limit"])
    except duckdb.Error as error:
        answer = {"error": str(error).splitlines()[0]}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
