"""Generates statements for the rewrites of subqueries and for semi-join introduction.

The general generator reaches these shapes too, but mostly in forms that the rewrites decline.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from .expressions import Expressions
from .model import Dice, Kind, Value
from .queries import Query
from .schema import Schema

_MAX_DEPTH = 2
_MAX_JOIN_ROWS = 2000


@dataclass
class _Body:
    sql: str
    items: list[list[Value]]  # The columns of each table.
    conditions: list[str]

    @property
    def columns(self) -> list[Value]:
        return [column for item in self.items for column in item]

    def __str__(self) -> str:
        where = "\nWHERE " + "\n  AND ".join(self.conditions) if self.conditions else ""
        return f"\nFROM {self.sql}{where}"


def generate_sublink_queries(dice: Dice, schema: Schema) -> Iterator[Query]:
    while True:
        yield _Generator(dice, schema).statement()


class _Generator:
    def __init__(self, dice: Dice, schema: Schema) -> None:
        self.dice = dice
        self.tables = schema.tables
        self.make = Expressions(dice, use_parameters=dice.chance(0.1))
        self.numbers = itertools.count(1)
        self.depth = 0

    def statement(self) -> Query:
        prefix = ""
        if self.dice.chance(0.2):
            table = self.dice.choice(self.tables)
            kind = self.dice.choice(["", "MATERIALIZED ", "NOT MATERIALIZED "])
            prefix = f"WITH w AS {kind}(SELECT * FROM {table.name} WHERE id <> 2)\n"
            self.tables = [*self.tables, *[replace(table, name="w")] * 8]
        shapes: list[tuple[float, Callable[[], str]]] = [
            (6, self._filtered),
            (3, self._excluding),
            (3, self._projected),
            (2, self._grouped),
            (5, self._duplicate_free),
        ]
        sql = self.dice.weighted(shapes)()
        if self.dice.chance(0.15):  # Where the planner pulls the rewritten level up.
            other = self._body(1)
            join = self.dice.choice(["JOIN", "LEFT JOIN", "FULL JOIN"])
            sql = f"SELECT s.*, {other.columns[0].sql} FROM {other.sql}\n{join} ({sql}) s"
            sql += f" ON s.c0 = {other.columns[0].sql}"
        parameters = self.make.parameters if self.make.use_parameters else None
        return Query(prefix + sql, parameters, is_ordered=False, may_raise=False)

    def _body(self, size: int) -> _Body:
        body, rows = _Body("", [], []), 1.0
        has_commas = self.dice.chance(0.5)
        for _ in range(size):
            table = self.dice.weighted([(1 if t.rows > 1 else 0.2, t) for t in self.tables])
            alias = f"r{next(self.numbers)}"
            columns = [replace(column, sql=f"{alias}.{column.sql}") for column in table.columns]
            rows *= table.rows
            if body.items:
                partner = self.dice.choice(body.items)
                condition = self.make.equality(partner, columns)
                while rows * condition.selectivity > _MAX_JOIN_ROWS:
                    condition &= self.make.equality(partner, columns)
                rows *= condition.selectivity
                if has_commas:
                    body.sql += ", "
                    body.conditions.append(condition.sql)
                else:
                    join = self.dice.weighted([(8, ""), (3, "LEFT "), (1, "RIGHT "), (1, "FULL ")])
                    body.sql += f"\n  {join}JOIN {table.name} {alias} ON {condition.sql}"
            if has_commas or not body.items:
                body.sql += f"{table.name} {alias}"
            body.items.append(columns)
        if self.dice.chance(0.4):
            body.conditions.append(self.make.filter(body.columns))
        return body

    def _outputs(self, columns: Sequence[Value]) -> str:
        values = [self.make.number(columns), *self.dice.some(columns, 2)]
        return ", ".join(f"{value.sql} AS c{i}" for i, value in enumerate(values))

    # Statements, whose first output is a number named c0

    def _filtered(self) -> str:
        body = self._body(self.dice.choice([1, 1, 2, 3]))
        body.conditions += [self._test(body.columns) for _ in range(self.dice.choice([1, 1, 2]))]
        return f"SELECT {self._outputs(body.columns)}{body}"

    def _excluding(self) -> str:
        body = self._body(self.dice.choice([1, 1, 2]))
        body.conditions.append(self._membership(body.columns))
        return f"SELECT {self._outputs(body.columns)}{body}"

    def _projected(self) -> str:
        body = self._body(self.dice.choice([1, 2]))
        if self.dice.chance(0.3):
            body.conditions.append(self._test(body.columns))
        scalar, test = self._scalar(body.columns), self._test(body.columns)
        return f"SELECT {scalar} AS c0, {test} AS c1, {body.columns[0].sql} AS c2{body}"

    def _grouped(self) -> str:
        body = self._body(self.dice.choice([1, 2]))
        keys = [self.make.number(body.columns), self.dice.choice(body.columns)]
        grouping = self.dice.weighted([(8, "{}"), (1, "ROLLUP ({})")])
        sql = f"SELECT {self._scalar(keys)} AS c0, sum({self._scalar(body.columns)}) AS c1{body}"
        sql += f"\nGROUP BY {grouping.format(', '.join(key.sql for key in keys))}"
        havings = ["", f" HAVING count(*) >= {self._scalar(keys)}", f" HAVING {self._test(keys)}"]
        return sql + self.dice.choice(havings)

    def _duplicate_free(self) -> str:
        """Also makes near misses, in which duplicates do matter."""
        body = self._body(self.dice.choice([2, 3, 3, 4]))
        read = self.dice.choice(body.items)
        x, y = self.make.number(read).sql, self.make.number(read).sql
        if self.dice.chance(0.2):
            body.conditions.append(self._test(body.columns))
        operation = self.dice.choice(["UNION", "INTERSECT", "EXCEPT", "UNION ALL", "EXCEPT ALL"])
        values = "SELECT * FROM (VALUES (1), (1), (2), (3)) v"
        reader = self.dice.choice(["max(c0) FROM d", "count(*) FROM d", "count(*) FROM e"])
        return self.dice.choice(
            [
                f"SELECT * FROM (WITH d AS (SELECT {x} AS c0{body}), e AS (SELECT * FROM d)\n"
                f"SELECT DISTINCT c0, (SELECT {reader}) AS c1 FROM d) r",
                f"SELECT * FROM (WITH d AS (SELECT {x} AS c0{body})\n"
                f"SELECT c0 FROM d {operation} SELECT c0 FROM d WHERE c0 > 1) r",
                f"SELECT DISTINCT {x} AS c0, {y} AS c1{body}",
                f"SELECT DISTINCT {x} AS c0, count(*) OVER () AS c1{body}",
                f"SELECT min({x}) AS c0, max({y}) AS c1, count(DISTINCT {y}) AS c2{body}",
                f"SELECT {x} AS c0, {self.make.aggregate(read).sql} AS c1{body} GROUP BY 1",
                f"SELECT {x} AS c0{body} GROUP BY ROLLUP (1)",
                f"SELECT max({x}) AS c0, (SELECT sum({y})) AS c1{body}",
                f"SELECT {x} AS c0{body}\n{operation} {values}",
                f"(SELECT {x} AS c0{body}\n{operation} {values}) UNION SELECT 1",
                f"SELECT DISTINCT c0 FROM (SELECT {x} AS c0{body}) d",
                f"SELECT DISTINCT c0 FROM (SELECT {x} AS c0{body} ORDER BY 1 LIMIT 5) d",
            ]
        )

    # Sublinks

    def _nested(self, outer: Sequence[Value], is_correlated: bool = True) -> _Body:
        self.depth += 1
        body = self._body(self.dice.choice([1, 1, 2, 3]))
        inner = self.dice.choice(body.items)
        for _ in range(self.dice.choice([1, 1, 1, 2]) if is_correlated else 0):
            sides = self.dice.sample([outer, inner], 2)
            key = self.make.equality(sides[0], sides[1]).sql
            one, other = self.make.filter(inner), self.make.filter(body.columns)
            options = [
                (10, key),
                (2, f"({key} AND {one} OR {other} AND {key})"),
                (1, f"{key} AND {self.make.filter(outer)}"),
                (1, self.make.join_condition(outer, inner).sql),
            ]
            body.conditions.append(self.dice.weighted(options))
        if self.dice.chance(0.05):
            body.conditions += self.make.hazard(inner[0].sql.partition(".")[0])
        if self.depth < _MAX_DEPTH and self.dice.chance(0.15):
            body.conditions.append(self._test([*inner, *outer[: self.dice.randrange(2)]]))
        self.depth -= 1
        return body

    def _scalar(self, outer: Sequence[Value]) -> str:
        body = self._nested(outer)
        call = self.make.aggregate(body.columns)
        if call.kind is not Kind.NUMBER:
            call = Value("count(*)", Kind.NUMBER, 4)
        result = self.dice.choice(
            [
                *[call.sql] * 4,
                f"coalesce({call.sql}, 2)",
                f"{call.sql} * 0.5 + count(*)",
                f"{call.sql} + {self.make.number(outer).sql}::numeric",
                f"CASE WHEN count(*) > 0 THEN 12 / count(*) ELSE {call.sql} END",
            ]
        )
        having = self.dice.weighted([(8, ""), (1, " HAVING count(*) <> 1")])
        return f"(SELECT {result}{body}{having})"

    def _membership(self, outer: Sequence[Value]) -> str:
        body = self._nested(outer, is_correlated=self.dice.chance(0.3))
        operator = self.dice.weighted([(5, "NOT IN"), (1, "<> ALL"), (3, "IN")])
        pairs = [self.make.pair(outer, body.columns) for _ in range(self.dice.choice([1, 1, 2]))]
        tested, listed = zip(*((x, self.make.perhaps_wrapped(y)) for x, y in pairs))
        for value in listed:
            if self.dice.chance(0.4):
                body.conditions.append(f"{value.sql} IS NOT NULL")
        outputs = ", ".join(value.sql for value in listed)
        select = self.dice.choice(
            [
                *[f"SELECT {outputs}{body}"] * 5,
                f"SELECT DISTINCT {outputs}{body}",
                f"SELECT {outputs}{body} GROUP BY {outputs} HAVING count(*) > 1",
                f"SELECT {outputs}{body} GROUP BY ROLLUP ({outputs})",
                f"SELECT {outputs}{body} UNION SELECT {outputs}{body}",
            ]
        )
        return f"({', '.join(value.sql for value in tested)}) {operator} ({select})"

    def _test(self, outer: Sequence[Value]) -> str:
        shape = self.dice.weighted([(5, "scalar"), (2, "exists"), (4, "in")])
        if shape == "scalar":
            operator = self.dice.choice(["<", ">=", "<>", "=", "IS DISTINCT FROM"])
            sql = f"{self.make.number(outer).sql} {operator} {self._scalar(outer)}"
        elif shape == "exists":
            sql = f"{self.dice.choice(['', 'NOT '])}EXISTS (SELECT *{self._nested(outer)})"
        else:
            sql = self._membership(outer)
        either = f"({sql} OR {self.make.filter(outer)})"
        return self.dice.weighted(
            [(6, f"({sql})"), (3, either), (1, f"(NOT {either})"), (0.5, f"(({sql}) IS NULL)")]
        )
