"""The psql script that loads a data set."""

from __future__ import annotations

import shlex
from pathlib import Path

from bench.workload import DataSet
from test.harness.libpq import quote_literal

DECOMPRESSORS = {".xz": "xz -dc", ".gz": "gzip -dc", ".csv": "cat"}


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _copy(table: str, path: Path) -> str:
    # psql reads the file, because the server's user may not be able to.
    program = quote_literal(f"{DECOMPRESSORS[path.suffix]} {shlex.quote(str(path))}")
    return f"\\copy {table} FROM PROGRAM {program} (FORMAT csv, HEADER)"


def load_script(data_set: DataSet) -> str:
    return "\n".join(
        [
            "SET maintenance_work_mem = '1GB';",
            data_set.schema() + "\n;",
            *(_copy(table, path) for table, path in data_set.data_files().items()),
            data_set.indexes() + "\n;",
            "VACUUM (FREEZE, ANALYZE);",
        ]
    )
