"""Generates a materialized view, a query that is somewhat like it, and writes in between."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .expressions import Expressions, of_kind
from .model import Dice, Kind, Table, Value
from .queries import Query
from .schema import Schema

_OFFER = (
    "DO $$ BEGIN PERFORM cbo.enable_rewrite('offered'); "
    "EXCEPTION WHEN feature_not_supported THEN END $$"
)
_REFRESH = "REFRESH MATERIALIZED VIEW offered"
_WRITES = [
    "DELETE FROM {table} WHERE id % 5 = {n}",
    "UPDATE {table} SET b = b + 1, flag = NOT flag WHERE id % 5 = {n}",
    "UPDATE {table} SET b = b WHERE id = {n}",
    "SAVEPOINT undone; DELETE FROM {table}; ROLLBACK TO undone",
]
_GROUPINGS = [(8, "{}"), (1, "ROLLUP ({})"), (0.5, "GROUPING SETS ({}, ())")]

# In these {x} is a number that the view sums and counts, {k} a key and {f} a filter on its keys.
_DERIVED = [
    "count(*)",
    "avg({x})",
    "sum({x}) + count({x})",
    "sum({x}) FILTER (WHERE {f})",
    "count(*) FILTER (WHERE {f})",
    "sum(CASE WHEN {f} THEN {x} ELSE 0 END)",
    "count({k})",
    "count(DISTINCT {k})",
]
_OF_NUMERIC_KEY = ["sum({k})", "avg({k})", "max({k})", "sum(DISTINCT {k})"]


@dataclass(frozen=True)
class _Join:
    table: Table
    alias: str
    keyword: str
    on: str

    @property
    def columns(self) -> list[Value]:
        return [replace(c, sql=f"{self.alias}.{c.sql}") for c in self.table.columns]


def _lasting_tables(schema: Schema) -> list[Table]:
    """A materialized view cannot read a temporary table, even through a view or a policy."""
    temporary: set[str] = set()
    for table in schema.tables:
        script = " ".join(table.statements)
        if "CREATE TEMP" in script or temporary & set(re.findall(r"\b[tv]\d+\b", script)):
            temporary.add(table.name)
    return [table for table in schema.tables if table.name not in temporary]


def _reads_only(sql: str, joins: list[_Join]) -> bool:
    return set(re.findall(r"\b(r\d)\.", sql)) <= {join.alias for join in joins}


def _columns(joins: list[_Join]) -> list[Value]:
    return [column for join in joins for column in join.columns]


class _Generator:
    def __init__(self, dice: Dice, tables: list[Table]) -> None:
        self.dice = dice
        self.tables = tables
        self.make = Expressions(dice, use_parameters=False)
        self.joins = [_Join(dice.choice(self.tables), "r0", "", "")]
        for _ in range(dice.randrange(3)):
            self.joins.append(self._join(self.joins, _columns(self.joins)))
        columns = _columns(self.joins)
        self.filters = [self.make.filter(columns) for _ in range(dice.choice([0, 0, 1, 2]))]
        self.is_grouped = dice.chance(0.75)
        keys = dice.some(columns, 4 if self.is_grouped else 9)
        self.keys = [self.make.perhaps_wrapped(key) for key in keys if dice.chance(0.95)]
        self.number = self.make.number(columns if self.is_grouped else [*keys, columns[0]])
        self.totals = [self.make.aggregate(columns).sql for _ in range(3)]
        self.having = f"count(*) > {dice.randrange(3)}" if dice.chance(0.07) else ""

    def _join(self, joins: list[_Join], columns: list[Value]) -> _Join:
        dice, alias = self.dice, f"r{len(self.joins) + (joins is not self.joins)}"
        join = _Join(
            dice.choice(self.tables), alias, dice.choice(["JOIN", "JOIN", "LEFT JOIN"]), ""
        )
        on = f"{alias}.id = {self.make.number(columns).sql}"
        if dice.chance(0.2):
            on = self.make.equality(columns, join.columns).sql
        if dice.chance(0.1):
            on += f" AND {self.make.filter(join.columns)}"
        return replace(join, on=on)

    def _body(self, joins: list[_Join], filters: list[str]) -> str:
        if all(join.keyword != "LEFT JOIN" for join in joins) and self.dice.chance(0.5):
            shuffled = self.dice.sample(joins, len(joins))
            items = ", ".join(f"{join.table.name} {join.alias}" for join in shuffled)
            filters = filters + [join.on for join in joins[1:]]
        else:
            items = f"{joins[0].table.name} r0" + "".join(
                f" {join.keyword} {join.table.name} {join.alias} ON {join.on}" for join in joins[1:]
            )
        return f"FROM {items}" + (f"\nWHERE {' AND '.join(filters)}" if filters else "")

    def definition(self) -> str:
        outputs, clauses = [key.sql for key in self.keys], ""
        if self.is_grouped:
            clauses = f"\nGROUP BY {', '.join(outputs)}" if outputs else ""
            clauses += f" HAVING {self.having}" if self.having else ""
            x = self.number.sql
            outputs += ["count(*)", f"sum({x})", f"count({x})", *self.totals]
        else:
            outputs.append(self.number.sql)
        named = ", ".join(f"{output} AS c{n}" for n, output in enumerate(outputs))
        return f"SELECT {named}\n{self._body(self.joins, self.filters)}{clauses}"

    def _query_joins(self) -> list[_Join]:
        """The view's, with perhaps one fewer, one of the other kind, and one more."""
        dice, joins = self.dice, list(self.joins)
        while len(joins) > 1 and dice.chance(0.25):
            joins.pop()
        if len(joins) > 1 and dice.chance(0.2):
            other = "JOIN" if joins[-1].keyword != "JOIN" else "LEFT JOIN"
            joins[-1] = replace(joins[-1], keyword=other)
        keys = [key for key in self.keys if _reads_only(key.sql, joins)]
        if of_kind(keys, Kind.NUMBER) and dice.chance(0.3):
            joins.append(self._join(joins, keys))
        return joins

    def _aggregates(self, joins: list[_Join], keys: list[Value]) -> list[str]:
        dice, key = self.dice, self.dice.choice(keys or _columns(joins))
        templates = _DERIVED + _OF_NUMERIC_KEY * (key.kind is Kind.NUMBER)
        derived = [
            template.format(x=self.number.sql, k=key.sql, f=self.make.filter([key]))
            for template in templates
        ]
        options = [sql for sql in derived + self.totals if _reads_only(sql, joins)]
        return dice.some(options, 3)

    def select(self) -> str:
        dice, joins = self.dice, self._query_joins()
        stored = [key for key in self.keys if _reads_only(key.sql, joins)]
        usable = stored + _columns([join for join in joins if join.alias > self.joins[-1].alias])
        if not usable or dice.chance(0.05):
            usable = _columns(joins)
        filters = [sql for sql in self.filters if _reads_only(sql, joins) and dice.chance(0.9)]
        filters += [self.make.filter(usable) for _ in range(dice.choice([0, 0, 1, 1, 2]))]
        if len(numbers := of_kind(usable, Kind.NUMBER)) > 1 and dice.chance(0.1):
            filters.append(" = ".join(value.sql for value in dice.sample(numbers, 2)))
        chosen = dice.weighted([(2, stored), (4, dice.some(usable, 2)), (2, [])])
        keys = [self.make.perhaps_wrapped(key, 0.08).sql for key in chosen]
        body = self._body(joins, filters)
        if keys and dice.chance(0.1 if self.is_grouped else 0.5):
            return f"SELECT {dice.choice(['', 'DISTINCT '])}{', '.join(keys)}\n{body}"
        outputs = ", ".join(keys + self._aggregates(joins, usable))
        if keys:
            body += f"\nGROUP BY {dice.weighted(_GROUPINGS).format(', '.join(keys))}"
        if self.having or dice.chance(0.15):
            body += f" HAVING count(*) > {dice.randrange(4)}"
        return f"SELECT {outputs}\n{body}"

    def _writes(self) -> list[str]:
        tables = [join.table for join in self.joins if not join.table.is_view]
        if not tables or self.dice.chance(0.75):
            return []
        table = self.dice.choice(tables).name
        return [self.dice.choice(_WRITES).format(table=table, n=self.dice.randrange(5))]

    def query(self) -> Query:
        dice = self.dice
        before = [f"CREATE MATERIALIZED VIEW offered AS {self.definition()}", _OFFER]
        before += self._writes() + [_REFRESH] * dice.chance(0.3)
        sql = self.select()
        if dice.chance(0.15):
            sql = f"SELECT count(*) FROM ({sql}) AS level UNION ALL SELECT count(*) FROM offered"
        is_prepared = dice.chance(0.3)
        return Query(
            sql,
            [] if is_prepared else None,
            is_ordered=False,
            may_raise=False,
            before=before,
            once_prepared=["EXECUTE q", *self._writes()] if is_prepared else [],
        )


def generate_matview_queries(dice: Dice, schema: Schema) -> Iterator[Query]:
    tables = _lasting_tables(schema)
    while True:
        yield _Generator(dice, tables).query()
