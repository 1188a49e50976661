"""A data set's subplans.tsv: joins, and how many rows each truly has."""

from __future__ import annotations

import re
from pathlib import Path

from bench import BenchError
from bench.workload import DataSet

_JOIN = re.compile(r"select (\*|count\(\*\)) from (.+) where (.+?) ?;?")
_EQUALITY = re.compile(r"([a-z]\w*\.\w+)=([a-z]\w*\.\w+)")


def subplans_file(data_set: DataSet) -> Path:
    return data_set.folder / "subplans.tsv"


def read_subplans(data_set: DataSet) -> list[tuple[int, str]]:
    path = subplans_file(data_set)
    lines = [line.partition("\t") for line in path.read_text().splitlines()[1:] if line.strip()]
    if not lines or not all(count.isdigit() and sql for count, _, sql in lines):
        raise BenchError(f"{path} must have a header, then lines of a count, a tab and a query")
    return [(int(count), sql) for count, _, sql in lines]


def _outside_literals(sql: str) -> str:
    """Lower case, and single spaces between words alone."""
    parts = sql.strip().split("'")
    for index in range(0, len(parts), 2):
        spaced = re.sub(r"\s+", " ", parts[index].lower())
        parts[index] = re.sub(r" ?([,<>=]) ?", r"\1", spaced)
    return "'".join(parts)


def _signature(sql: str, output: str) -> object:
    """Equal for two spellings of one conjunctive join: its tables, filters and equal columns."""
    join = _JOIN.fullmatch(_outside_literals(sql))
    if not join or join[1] != output or " or " in join[3]:
        return None
    filters: set[str] = set()
    classes: set[frozenset[str]] = set()
    for condition in join[3].split(" and "):
        if equality := _EQUALITY.fullmatch(condition):
            touched = {each for each in classes if not each.isdisjoint(equality.groups())}
            classes = classes - touched | {frozenset(equality.groups()).union(*touched)}
        else:
            filters.add(condition)
    return sorted(join[2].replace(" as ", " ").split(",")), filters, classes


def true_count(data_set: DataSet, sql: str) -> int | None:
    """The answer to a SELECT count(*) whose join is listed, however large it is."""
    wanted = _signature(sql, "count(*)")
    if wanted is None or not subplans_file(data_set).exists():
        return None
    listed = read_subplans(data_set)
    return next((count for count, join in listed if _signature(join, "*") == wanted), None)
