"""Data sets and their queries, as they lie in a folder."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from bench import BenchError
from compare.report import Query

DEFAULT_LIMIT_SECONDS = 30.0
LIMIT_SECONDS = {"travel": 40.0, "lahman": 15.0}
FOREIGN_KEY_SUFFIX = "_fk"

_SOUND_FOREIGN_KEY = re.compile(
    r"^\s*(\w+)(\([\w, ]+\)) -> (\w+\([\w, ]+\)): 0 dangling", re.MULTILINE
)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class DataSet:
    """A folder of schema.sql, data/, indexes.sql and queries/. Subclasses are its variants."""

    name: str
    folder: Path

    # A variant repeats another data set's queries, so it runs only when it is named.
    is_variant = False

    def materialize(self) -> None:
        """Makes the folder exist, for a data set that is generated."""

    @property
    def limit_seconds(self) -> float:
        return LIMIT_SECONDS.get(self.folder.name, DEFAULT_LIMIT_SECONDS)

    def portable_schema(self) -> str:
        return (self.folder / "schema.sql").read_text()

    def schema(self) -> str:
        return self.portable_schema()

    def indexes(self) -> str:
        path = self.folder / "indexes.sql"
        return path.read_text() if path.exists() else ""

    def data_files(self) -> dict[str, Path]:
        files = sorted((self.folder / "data").glob("*.csv*"))
        return {path.name.split(".")[0]: path for path in files}

    def data_sizes(self) -> list[tuple[str, int]]:
        return [(path.name, path.stat().st_size) for path in self.data_files().values()]

    def fingerprint(self) -> str:
        """Changes when the database must be loaded again. Copies of a folder agree on it."""
        return digest(self.schema(), self.indexes(), self.data_sizes())

    def queries(self) -> list[Query]:
        return [
            Query(f"{self.name}/{path.parent.name}", path.stem, path.read_text().strip())
            for path in sorted(self.folder.glob("queries/*/*.sql"))
        ]


class WithForeignKeys(DataSet):
    """Declares those foreign keys of SOURCE.txt that no row violates."""

    is_variant = True

    def foreign_keys(self) -> list[str]:
        source = self.folder / "SOURCE.txt"
        found = _SOUND_FOREIGN_KEY.findall(source.read_text()) if source.exists() else []
        return [
            f"ALTER TABLE {table} ADD FOREIGN KEY {columns} REFERENCES {target};"
            for table, columns, target in found
        ]

    def indexes(self) -> str:
        return "\n".join([super().indexes(), *self.foreign_keys()])


def discover(root: Path) -> list[DataSet]:
    """The data sets under root, or root itself if it is one, each followed by its variant."""
    root = root.resolve()
    schemas = list(root.glob("schema.sql")) or sorted(root.glob("*/schema.sql"))
    if not schemas:
        raise BenchError(f"no data set in {root}: expected schema.sql there or one level down")
    found: list[DataSet] = []
    for folder in (schema.parent for schema in schemas):
        found.append(DataSet(folder.name, folder))
        variant = WithForeignKeys(folder.name + FOREIGN_KEY_SUFFIX, folder)
        if variant.foreign_keys():
            found.append(variant)
    return found


def matches(pattern: str, name: str) -> bool:
    """Compares as many slash-separated parts as both have."""
    return all(map(fnmatchcase, name.split("/"), pattern.strip("/").split("/")))


def select_data_sets(data_sets: Sequence[DataSet], patterns: Sequence[str]) -> list[DataSet]:
    if not patterns:
        return [data_set for data_set in data_sets if not data_set.is_variant]
    selected: dict[str, DataSet] = {}
    for pattern in patterns:
        matching = {each.name: each for each in data_sets if matches(pattern, each.name)}
        if not matching:
            known = ", ".join(each.name for each in data_sets)
            raise BenchError(f'no data set matches "{pattern}"; there are {known}')
        selected.update(matching)
    return list(selected.values())


def select_queries(data_sets: Iterable[DataSet], patterns: Sequence[str]) -> dict[str, list[Query]]:
    """The queries that the patterns name, by the name of their data set."""
    selected = {
        data_set.name: [
            query
            for query in data_set.queries()
            if not patterns or any(matches(pattern, query.id) for pattern in patterns)
        ]
        for data_set in data_sets
    }
    names = [query.id for queries in selected.values() for query in queries]
    for pattern in patterns:
        if not any(matches(pattern, name) for name in names):
            raise BenchError(f'no query matches "{pattern}"; a name is DATASET/SUITE/QUERY')
    return selected
