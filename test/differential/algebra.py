"""Generates statements for join inference, join elimination, and pushdown of limits and filters."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from .expressions import Expressions
from .model import Dice, Kind, Table, Value
from .queries import Query
from .schema import Schema

_MAX_JOIN_ROWS = 3000
_ANY_JOIN = [(6.0, "JOIN"), (4, "LEFT JOIN"), (1.5, "RIGHT JOIN"), (1, "FULL JOIN")]
_LEFT_JOIN = [(1.0, "LEFT JOIN")]
_BOUNDS = [
    "{x} < {c}",
    "{c} <= {x}",
    "{x} BETWEEN {c} AND {d}",
    "{x} IN ({c}, {d})",
    "({x} = {c} OR {x} > {d})",
    "{x} = {c}",
    "{x} <> {c}",
]


@dataclass
class _Join:
    sql: str
    columns: list[Value]
    rows: float
    keys: list[Value] = field(default_factory=list)  # The columns that its equalities read.


def generate_algebra_queries(dice: Dice, schema: Schema) -> Iterator[Query]:
    while True:
        yield _Generator(dice, schema).statement()


def _select_list(values: Sequence[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{i}" for i, value in enumerate(values))


def _where(conditions: Sequence[str]) -> str:
    return "\nWHERE " + " AND ".join(conditions) if conditions else ""


def _renamed(values: Sequence[Value], alias: str) -> list[Value]:
    return [replace(value, sql=f"{alias}.c{i}") for i, value in enumerate(values)]


class _Generator:
    def __init__(self, dice: Dice, schema: Schema) -> None:
        self.dice = dice
        self.tables = schema.tables
        self.make = Expressions(dice, use_parameters=dice.chance(0.1))
        self.numbers = itertools.count(1)

    def statement(self) -> Query:
        shapes: list[tuple[float, Callable[[], str]]] = [
            (4, self._bounded_join),
            (4, self._key_join),
            (3, self._limited_join),
            (2, self._limited_union),
            (4, self._shared_cte),
        ]
        sql = self.dice.weighted(shapes)()
        parameters = self.make.parameters if self.make.use_parameters else None
        return Query(sql, parameters, is_ordered=False, may_raise=False)

    # Parts

    def _alias(self) -> str:
        return f"r{next(self.numbers)}"

    def _scan(self, table: Table | None = None) -> _Join:
        table = table or self.dice.weighted([(1 if t.rows > 1 else 0.2, t) for t in self.tables])
        alias = self._alias()
        columns = [replace(column, sql=f"{alias}.{column.sql}") for column in table.columns]
        return _Join(f"{table.name} {alias}", columns, table.rows)

    def _subquery(self, sql: str, outputs: Sequence[Value], rows: float) -> _Join:
        alias = self._alias()
        return _Join(f"{sql} {alias}", _renamed(outputs, alias), rows)

    def _some(self, columns: Sequence[Value], most: int = 3) -> list[Value]:
        return [self.make.number(columns), *self.dice.some(columns, most)]

    def _bound(self, value: Value) -> str:
        template = self.dice.choice(_BOUNDS)
        constants = {n: self.make.constant(value.kind) for n in "cd" if f"{{{n}}}" in template}
        return template.format(x=value.sql, **constants)

    def _join(self, left: _Join, right: _Join, kinds: Sequence[tuple[float, str]]) -> _Join:
        rows, keys, conditions = left.rows * right.rows, [], list[str]()
        while not conditions or rows > _MAX_JOIN_ROWS:
            sides = [
                s.keys if s.keys and self.dice.chance(0.6) else s.columns for s in (left, right)
            ]
            has_numbers = all(any(v.kind is Kind.NUMBER for v in side) for side in sides)
            x, y = self.make.pair(*(sides if has_numbers else (left.columns, right.columns)))
            conditions.append(f"{x.sql} = {y.sql}")
            keys += [x, y]
            rows /= max(x.distinct, y.distinct, 1.5)
        if self.dice.chance(0.25):
            conditions.append(self._bound(self.dice.choice(keys)))
        joined = self._joined(left, right, self.dice.weighted(kinds), conditions)
        return replace(joined, rows=max(rows, joined.rows), keys=joined.keys + keys)

    @staticmethod
    def _joined(left: _Join, right: _Join, kind: str, conditions: Sequence[str]) -> _Join:
        sql = f"({left.sql}\n  {kind} {right.sql} ON {' AND '.join(conditions)})"
        rows = max(left.rows, right.rows)
        return _Join(sql, left.columns + right.columns, rows, left.keys + right.keys)

    def _tree(self, size: int) -> _Join:
        if size == 1:
            return self._grouped(self._scan()) if self.dice.chance(0.1) else self._scan()
        right_size = self.dice.randint(1, size - 1)
        return self._join(self._tree(size - right_size), self._tree(right_size), _ANY_JOIN)

    def _grouped(self, source: _Join) -> _Join:
        keys = self._some(source.columns, 2)
        outputs = [*keys, self.make.aggregate(source.columns)]
        grouping = self.dice.weighted([(6, "{}"), (1, "ROLLUP ({})")])
        grouping = grouping.format(", ".join(key.sql for key in keys))
        sql = f"(SELECT {_select_list(outputs)} FROM {source.sql} GROUP BY {grouping})"
        return self._subquery(sql, outputs, source.rows)

    def _view(self, source: _Join, outputs: Sequence[Value], conditions: Sequence[str]) -> _Join:
        sql = f"(SELECT {_select_list(outputs)} FROM {source.sql}{_where(conditions)})"
        return self._subquery(sql, outputs, source.rows)

    def _filters(self, columns: Sequence[Value]) -> list[str]:
        return [self.make.filter(columns)] if self.dice.chance(0.35) else []

    def _limit(self, keys: Sequence[Value], is_total: bool) -> str:
        """Ties are all returned, unless the keys are all the outputs."""
        order = ", ".join(k.sql + self.dice.choice(["", " DESC", " NULLS FIRST"]) for k in keys)
        offset = self.dice.choice([0, 0, 2]) if is_total else 0
        ending = "ONLY" if is_total and self.dice.chance(0.8) else "WITH TIES"
        count = self.dice.choice([0, 1, 3, 3, 10, 10])
        return f"\nORDER BY {order} OFFSET {offset} FETCH FIRST {count} ROWS {ending}"

    # Statements

    def _bounded_join(self) -> str:
        source = self._tree(self.dice.choice([2, 2, 3, 3, 4]))
        if self.dice.chance(0.25):
            keys = self.dice.some(source.keys, 2)
            source = self._view(source, [*keys, *self._some(source.columns)], [])
            source.keys = source.columns[: len(keys)]
            if self.dice.chance(0.4):
                source = self._join(self._scan(), source, _ANY_JOIN)
        bounds = [self._bound(key) for key in self.dice.some(source.keys, 2)]
        bounds = bounds[: self.dice.choice([0, 1, 1, 1, 2])]
        return (
            f"SELECT {_select_list(self._some(source.columns))} FROM {source.sql}{_where(bounds)}"
        )

    def _key_join(self) -> str:
        children = [table for table in self.tables if table.parent]
        is_foreign = bool(children) and self.dice.chance(0.6)
        table = self.dice.choice(children if is_foreign else self.tables)
        source, partner = self._scan(table), self._scan(table.parent if is_foreign else table)
        key, partner_key = source.columns[-1 if is_foreign else 0], partner.columns[0]
        if is_foreign and self.dice.chance(0.85):
            partner.columns = [partner_key]
        sides = [
            self._join(side, self._scan(), _ANY_JOIN) if self.dice.chance(0.25) else side
            for side in self.dice.sample([source, partner], 2)
        ]
        kind = self.dice.weighted([(12, "JOIN"), *_ANY_JOIN[1:]])
        conditions = [f"{key.sql} = {partner_key.sql}"]
        conditions += self._filters(partner.columns) if kind != "FULL JOIN" else []
        joined = self._joined(sides[0], sides[1], kind, conditions)
        if self.dice.chance(0.35):
            other = self._scan()
            left, right = self.dice.sample([joined, other], 2)
            joined = self._join(left, right, _ANY_JOIN)
        if self.dice.chance(0.3):
            joined = self._view(
                joined, self._some(joined.columns, 5), self._filters(joined.columns)
            )
        if self.dice.chance(0.2):
            joined = self._grouped(joined)
        outputs = _select_list(self._some(joined.columns, 2))
        distinct = "DISTINCT " * self.dice.chance(0.3)
        return (
            f"SELECT {distinct}{outputs} FROM {joined.sql}{_where(self._filters(joined.columns))}"
        )

    def _left_joins(self, core: _Join) -> _Join:
        for _ in range(self.dice.choice([1, 1, 2])):
            if self.dice.chance(0.8):
                core = self._join(core, self._scan(), _LEFT_JOIN)
            else:
                core = self._join(self._scan(), core, [(3, "RIGHT JOIN"), (1, "FULL JOIN")])
        return core

    def _limited_join(self) -> str:
        children = [table for table in self.tables if table.parent]
        if children and self.dice.chance(0.3):
            child = self.dice.choice(children)
            core, parent = self._scan(child), self._scan(child.parent)
            key = f"{core.columns[-1].sql} = {parent.columns[0].sql}"
            left, right = self.dice.sample([self._left_joins(core), parent], 2)
            source = self._joined(left, right, "JOIN", [key, *self._filters(parent.columns)])
        else:
            core = self._tree(self.dice.choice([1, 1, 2]))
            source = self._left_joins(core)
        filtered = core if self.dice.chance(0.8) else source
        body = f"FROM {source.sql}{_where(self._filters(filtered.columns))}"
        if self.dice.chance(0.1):
            return f"SELECT count(*) FROM (SELECT {body} LIMIT 7 OFFSET 1) s"
        keys = [self.make.perhaps_wrapped(key) for key in self.dice.some(core.columns, 2)]
        others = self.dice.some(source.columns, 2) if self.dice.chance(0.7) else []
        is_total = not others or self.dice.chance(0.6)
        limit = self._limit(keys + others if is_total else keys, is_total)
        return f"SELECT {_select_list(keys + others)} {body}{limit}"

    def _union(self) -> tuple[str, list[Value], float]:
        arms, rows = [], 0.0
        for number in range(self.dice.choice([2, 3])):
            core = self._grouped(self._scan()) if self.dice.chance(0.2) else self._scan()
            source = self._left_joins(core) if self.dice.chance(0.4) else core
            values = [self.make.number(core.columns), self.make.number(source.columns)]
            if self.dice.chance(0.7):
                values = [replace(value, sql=f"{value.sql}::numeric") for value in values]
            values.append(Value(str(number), Kind.NUMBER, 2))
            distinct = "DISTINCT " * self.dice.chance(0.1)
            where = _where(self._filters(core.columns))
            operator = self.dice.weighted([(12, "UNION ALL"), (1, "UNION"), (1, "EXCEPT ALL")])
            arms += [operator, f"SELECT {distinct}{_select_list(values)} FROM {source.sql}{where}"]
            rows += source.rows
        return "\n".join(arms[1:]), values, rows

    def _limited_union(self) -> str:
        sql, values, _ = self._union()
        keys = self.dice.some([replace(v, sql=f"c{i}") for i, v in enumerate(values)], 3)
        if self.dice.chance(0.4):
            sql = f"SELECT * FROM ({sql}) u"
        return sql + self._limit(keys, len(keys) == len(values))

    def _cte_body(self) -> tuple[str, list[Value], float]:
        if self.dice.chance(0.25):
            return self._union()
        source = self._tree(self.dice.choice([1, 1, 2]))
        if self.dice.chance(0.4):
            source = self._grouped(source)
        outputs = [self.make.perhaps_wrapped(value) for value in self._some(source.columns, 4)]
        if self.dice.chance(0.15):
            window = f"count(*) OVER (PARTITION BY {self.dice.choice(source.columns).sql})"
            outputs.append(Value(window, Kind.NUMBER, 3))
        distinct = "DISTINCT " * self.dice.chance(0.15)
        sql = f"SELECT {distinct}{_select_list(outputs)} FROM {source.sql}"
        return sql, outputs, source.rows

    def _shared_cte(self) -> str:
        body, outputs, rows = self._cte_body()
        one, other = (self._subquery("w", outputs, rows) for _ in range(2))
        column = self.dice.randrange(len(outputs))
        first, second = (
            self._bound(reader.columns[column])
            if self.dice.chance(0.7)
            else self.make.filter(reader.columns)
            for reader in (one, other)
        )
        if self.dice.chance(0.3):
            link = self.make.equality(one.columns, other.columns).sql
            test = f"{'NOT ' * self.dice.chance(0.5)}EXISTS"
            source, second = one, f"{test} (SELECT FROM {other.sql} WHERE {link} AND {second})"
        else:
            source = self._join(one, other, _ANY_JOIN)
        selected = _select_list(self.dice.some(source.columns, 2))
        return f"WITH w AS ({body})\nSELECT {selected} FROM {source.sql}{_where([first, second])}"
