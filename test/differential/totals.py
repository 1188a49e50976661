"""Generates counts and bounds of whole tables and partitions, after writes to them."""

from __future__ import annotations

from collections.abc import Iterator

from .expressions import of_kind
from .model import Dice, Kind, Table
from .queries import Query
from .schema import Schema

_WRITES = [
    "DELETE FROM {table} WHERE id % 5 = {n}",
    "UPDATE {table} SET b = b + 20 WHERE id = {n}",
    "SAVEPOINT undone; DELETE FROM {table}; ROLLBACK TO undone",
    "DO $$ BEGIN PERFORM FROM {table} WHERE id > {n} FOR SHARE; END $$",
]

# Some follow the bounds of the schema's partitions, and some just miss them.
_FILTERS = [
    "id >= 5",
    "id > 5",
    "id < 20",
    "id BETWEEN 1 AND 19",
    "id BETWEEN 5 AND 18",
    "id < 5 OR id >= 20",
    "id IS NOT NULL",
    "a = 1",
    "a IN (1, 2, 3)",
    "a IN (2, 3) OR a IS NULL",
    "a IS NULL",
    "b IS NULL",
    "false",
]
_USES = [
    (6, "{}"),
    (1, "SELECT * FROM ({}) q, generate_series(1, 2)"),
    (1, "WITH q AS MATERIALIZED ({}) TABLE q UNION ALL TABLE q"),
    (1, "SELECT * FROM generate_series(1, 3) i LEFT JOIN LATERAL ({}) q ON i > 1"),
]


def generate_total_queries(dice: Dice, schema: Schema) -> Iterator[Query]:
    tables = [table for table in schema.tables if not table.is_view]
    while True:
        table = dice.choice(tables)
        outputs = ", ".join(_aggregate(dice, table) for _ in range(dice.randint(1, 4)))
        sql = f"SELECT {outputs} FROM {'ONLY ' * dice.chance(0.1)}{table.name}"
        if dice.chance(0.3):
            sql += f" WHERE {dice.choice(_FILTERS)}"
        if dice.chance(0.2):
            sql += f" HAVING {dice.choice(['count(b)', 'max(a)'])} > {dice.randrange(9)}"
        writes = [
            dice.choice(_WRITES).format(table=table.name, n=dice.randrange(5))
            for _ in range(dice.weighted([(5, 0), (3, 1), (1, 2)]))
        ]
        parameters: list[tuple[str, str]] | None = [] if dice.chance(0.2) else None
        sql = dice.weighted(_USES).format(sql)
        yield Query(sql, parameters, is_ordered=False, may_raise=False, before=writes)


def _aggregate(dice: Dice, table: Table) -> str:
    # Which of two caseless equals is the bound depends on the plan.
    ordered = [c for k in (Kind.NUMBER, Kind.TEXT, Kind.DATE) for c in of_kind(table.columns, k)]
    bound = f"{dice.choice(['min', 'max'])}({dice.choice(ordered).sql})"
    count = f"count({dice.choice(table.columns).sql})"
    return dice.weighted([(2, "count(*)"), (2, count), (4, bound)])
