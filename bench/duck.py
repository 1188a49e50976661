"""DuckDB as generator, second opinion and baseline, run in a process of its own."""

from __future__ import annotations

import json
import lzma
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from bench import BenchError
from bench.paths import cache_folder
from bench.workload import DataSet, digest
from compare.measure import Timing
from test.harness import system
from test.harness.libpq import Row

# This version has both TPC generators built in; later ones download them.
PACKAGE = "python-duckdb=0.10.3"
PYTHON_VARIABLE = "CBO_DUCKDB_PYTHON"
WORKER = Path(__file__).with_name("duckdb_worker.py")


@cache
def _python() -> str:
    if PYTHON_VARIABLE in os.environ:
        return os.environ[PYTHON_VARIABLE]
    return str(system.conda_environment("duckdb", [PACKAGE]) / "bin" / "python")


def _call(*arguments: object, request: object = None) -> Any:
    command = [_python(), "-I", str(WORKER), *map(str, arguments)]
    done = subprocess.run(
        command, input=json.dumps(request), capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise BenchError(f"DuckDB failed with status {done.returncode}: {done.stderr.strip()}")
    return json.loads(done.stdout or "{}")


def generate(kind: str, scale: float, folder: Path) -> None:
    _call("generate", kind, scale, folder)


def _readable(path: Path, scratch: Path) -> Path:
    if path.suffix != ".xz":
        return path
    plain = scratch / path.stem
    with lzma.open(path) as source, plain.open("wb") as target:
        shutil.copyfileobj(source, target)
    return plain


def _database(data_set: DataSet) -> Path:
    """Loads on first use. A data set and its variants share one file."""
    schema = data_set.portable_schema()
    name = f"{data_set.folder.name}-{digest(schema, data_set.data_sizes())}.duckdb"
    path = cache_folder() / "duckdb-databases" / name
    if path.exists():
        return path
    system.say(f"loading {data_set.name} into DuckDB")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        scratch = Path(folder)
        files = data_set.data_files()
        tables = {table: str(_readable(file, scratch)) for table, file in files.items()}
        answer = _call("load", scratch / name, request={"schema": schema, "tables": tables})
        if "error" in answer:
            raise BenchError(f"DuckDB cannot load {data_set.name}: {answer['error']}")
        (scratch / name).rename(path)
    return path


def run(data_set: DataSet, sql: str, limit_ms: float) -> tuple[Timing, list[Row] | None]:
    """The best time on one thread, and the rows unless the query failed or passed the limit."""
    answer = _call("query", _database(data_set), request={"sql": sql, "limit": limit_ms / 1000})
    rows = answer.pop("rows", None)
    return Timing(**answer), None if rows is None else [tuple(row) for row in rows]
