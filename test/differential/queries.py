"""Generates statements whose answer SQL fully defines, up to the order of rows.

To add a shape, write a method and give it a weight in the list that chooses among its like.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from .aggregates import aggregation, count_of_unequal
from .expressions import Condition, Expressions
from .model import Dice, Kind, Table, Value
from .schema import Schema

_TABLE_COUNTS = [(1, 1), (4, 2), (5, 3), (5, 4), (4, 5), (3, 6), (2, 8), (1, 11), (1, 14)]
_JOIN_TYPES = [(10, "JOIN"), (6, "LEFT JOIN"), (2, "RIGHT JOIN"), (1.5, "FULL JOIN")]
_MAX_DEPTH = 2  # Of subqueries within subqueries.

# A join that is expected to return more rows than this gets more conditions.
_MAX_JOIN_ROWS = 300


@dataclass
class Query:
    sql: str
    parameters: list[tuple[str, str]] | None  # Types and values, if it is to be prepared.
    is_ordered: bool
    may_raise: bool  # Whether some correct plans fail while others do not.
    before: list[str] = field(default_factory=list)  # Statements of the same transaction.
    once_prepared: list[str] = field(default_factory=list)


@dataclass
class _From:
    """An item of a FROM clause."""

    sql: str
    columns: list[Value]
    rows: float
    tables: list[str] = field(default_factory=list)  # Aliases of the tables and views in it.
    lockable: list[str] = field(default_factory=list)  # Those that FOR UPDATE can name.


@dataclass
class _Select:
    """A SELECT whose outputs are named c0, c1 and so on. The first is a number."""

    sql: str
    outputs: list[Value]
    rows: float
    lockable: list[str] = field(default_factory=list)

    def as_from(self, source: str, alias: str) -> _From:
        columns = [replace(value, sql=f"{alias}.c{i}") for i, value in enumerate(self.outputs)]
        return _From(f"{source} {alias}", columns, self.rows)


def generate_queries(dice: Dice, schema: Schema) -> Iterator[Query]:
    """Endless queries that all join the same number of items."""
    size = dice.weighted(_TABLE_COUNTS)
    while True:
        yield _Generator(dice, schema).statement(size)


def _select_list(outputs: Sequence[Value]) -> str:
    return ", ".join(f"{value.sql} AS c{i}" for i, value in enumerate(outputs))


def _where(conditions: Sequence[str]) -> str:
    return "\nWHERE " + "\n  AND ".join(conditions) if conditions else ""


class _Generator:
    def __init__(self, dice: Dice, schema: Schema) -> None:
        self.dice = dice
        self.schema = schema
        self.make = Expressions(dice, use_parameters=dice.chance(0.12))
        self.numbers = itertools.count(1)
        self.ctes: dict[str, _Select] = {}
        self.depth = 0
        self.is_ordered = False
        self.may_raise = False
        # Statements of inner joins alone leave the search the most freedom.
        self.join_types = [(1.0, "JOIN")] if dice.chance(0.25) else _JOIN_TYPES

    def statement(self, size: int) -> Query:
        shapes: list[tuple[float, Callable[[int], str]]] = [
            (20, self._query),
            (1, self._locking_query),
            (2, self._modification),
        ]
        sql = self.dice.weighted(shapes)(size)
        definitions = [
            f"{name} AS {self.dice.choice(['', 'MATERIALIZED ', 'NOT MATERIALIZED '])}({cte.sql})"
            for name, cte in self.ctes.items()
        ]
        if definitions:
            sql = "WITH " + ",\n".join(definitions) + "\n" + sql
        parameters = self.make.parameters if self.make.use_parameters else None
        return Query(sql, parameters, self.is_ordered, self.may_raise)

    def _name(self, prefix: str) -> str:
        return f"{prefix}{next(self.numbers)}"

    # Statements

    def _query(self, size: int) -> str:
        select = self._select(size)
        self.is_ordered = self.dice.chance(0.25)
        return (self._ordered(select) if self.is_ordered else select).sql

    def _locking_query(self, size: int) -> str:
        select = self._plain_select(*self._body(size))
        if not select.lockable:
            return select.sql
        strength = self.dice.choice(["UPDATE", "SHARE"])
        return f"{select.sql}\nFOR {strength} OF {', '.join(self.dice.some(select.lockable, 3))}"

    def _modification(self, size: int) -> str:
        """Returns only the target's columns: which of its partners a row joins is left open."""
        target = self._scan(self.dice.choice([t for t in self.schema.tables if not t.is_view]))
        others = self._join_tree(max(1, size - 1))
        conditions = [self._bounded_condition(target, others).sql, *self._filters(others)]
        if self.dice.chance(0.5):
            head = f"UPDATE {target.sql} SET flag = NOT {target.tables[0]}.flag\nFROM"
        else:
            head = f"DELETE FROM {target.sql}\nUSING"
        return f"{head} {others.sql}{_where(conditions)}\nRETURNING {target.tables[0]}.*"

    # SELECT

    def _select(self, size: int, outer: Sequence[Value] = ()) -> _Select:
        shapes: list[tuple[float, Callable[[_From, str], _Select]]] = [
            (10, self._plain_select),
            (1.5, self._distinct_select),
            (4, self._grouped_select),
            (2, self._aggregate_select),
            (5, self._early_grouping_select),
            (1, self._unequal_count_select),
            (0.5, self._window_select),
        ]
        return self.dice.weighted(shapes)(*self._body(size, outer))

    def _body(self, size: int, outer: Sequence[Value] = ()) -> tuple[_From, str]:
        """FROM and WHERE, correlated with the outer columns if there are any."""
        conditions: list[str] = []
        if size > 1 and self.dice.chance(0.25):
            source, conditions = self._comma_list(size)
        else:
            source = self._join_tree(size)
        for _ in range(self.dice.choice([1, 1, 2]) if outer else 0):
            correlation = self.make.join_condition(outer, source.columns)
            conditions.append(correlation.sql)
            source.rows *= correlation.selectivity
        return source, f"\nFROM {source.sql}{_where(conditions + self._filters(source))}"

    def _plain_select(self, source: _From, body: str) -> _Select:
        columns = [self.make.number(source.columns), *self.dice.some(source.columns, 4)]
        outputs = [self.make.perhaps_wrapped(column, 0.25) for column in columns]
        if self.dice.chance(0.25):  # Below an outer join this needs a placeholder.
            outputs.append(Value(self.make.constant(Kind.NUMBER), Kind.NUMBER, 1))
        if self.depth < _MAX_DEPTH and self.dice.chance(0.06):
            outputs.append(Value(self._scalar_subquery(source.columns), Kind.NUMBER, 3))
        sql = f"SELECT {_select_list(outputs)}{body}"
        return _Select(sql, outputs, source.rows, source.lockable)

    def _distinct_select(self, source: _From, body: str) -> _Select:
        outputs = [self.make.number(source.columns), *self.dice.some(source.columns, 2)]
        outputs = outputs[: self.dice.randint(1, len(outputs))]
        return _Select(f"SELECT DISTINCT {_select_list(outputs)}{body}", outputs, source.rows)

    def _aggregates(self, source: _From) -> list[Value]:
        aggregates = [self.make.aggregate(source.columns) for _ in range(self.dice.randint(1, 3))]
        if aggregates[0].kind is not Kind.NUMBER:
            aggregates.insert(0, Value("count(*)", Kind.NUMBER, 4))
        return aggregates

    def _aggregate_select(self, source: _From, body: str) -> _Select:
        outputs = self._aggregates(source)
        return _Select(f"SELECT {_select_list(outputs)}{body}", outputs, 1)

    def _grouped_select(self, source: _From, body: str) -> _Select:
        keys = [self.make.perhaps_wrapped(key) for key in self.dice.some(source.columns, 3)]
        outputs = self._aggregates(source) + keys
        grouping = self.dice.weighted(
            [(10, "{}"), (1, "ROLLUP ({})"), (0.5, "CUBE ({})"), (1, "GROUPING SETS ({}, ())")]
        ).format(", ".join(key.sql for key in keys))
        sql = f"SELECT {_select_list(outputs)}{body}\nGROUP BY {grouping}"
        if self.dice.chance(0.25):
            sql += f" HAVING {self.make.filter(outputs)}"
        return _Select(sql, outputs, source.rows)

    def _early_grouping_select(self, source: _From, body: str) -> _Select:
        outputs, clauses = aggregation(self.dice, self.make, source.columns)
        return _Select(f"SELECT {_select_list(outputs)}{body}{clauses}", outputs, source.rows)

    def _unequal_count_select(self, source: _From, body: str) -> _Select:
        sql, outputs = count_of_unequal(self.dice, self.make, source.columns, body)
        return _Select(f"SELECT {_select_list(outputs)}{sql}", outputs, 1)

    def _window_select(self, source: _From, body: str) -> _Select:
        group, order = self.dice.choice(source.columns), self.make.number(source.columns)
        function = self.dice.choice(["rank()", "count(*)", f"sum({order.sql})"])
        window = f"{function} OVER (PARTITION BY {group.sql} ORDER BY {order.sql})"
        outputs = [order, group, Value(window, Kind.NUMBER, 4)]
        return _Select(f"SELECT {_select_list(outputs)}{body}", outputs, source.rows)

    def _ordered(self, select: _Select) -> _Select:
        """Sorts by every output, so that only equal rows tie and LIMIT has one answer."""
        positions = self.dice.sample(range(1, len(select.outputs) + 1), len(select.outputs))
        keys = [f"{n}{self.dice.choice(['', '', ' DESC', ' NULLS FIRST'])}" for n in positions]
        limit = self.dice.choice(["", " LIMIT 1", " LIMIT 10", " LIMIT 10 OFFSET 2"])
        return _Select(
            f"{select.sql}\nORDER BY {', '.join(keys)}{limit}", select.outputs, select.rows
        )

    # WHERE

    def _filters(self, source: _From) -> list[str]:
        count = self.dice.weighted([(6, 0), (4, 1), (0.6, 2)])
        filters = [self.make.filter(source.columns) for _ in range(count)]
        if source.tables and self.dice.chance(0.12):
            filters += self._hazardous_filters(self.dice.choice(source.tables))
        while self.depth < _MAX_DEPTH and self.dice.chance(0.22 / (1 + self.depth)):
            filters.append(self._sublink(source.columns))
        return filters

    def _hazardous_filters(self, alias: str) -> list[str]:
        guard, hazard = self.make.hazard(alias)
        if self.dice.chance(0.9):
            return [guard, hazard]
        self.may_raise = True  # Row security, a view or a join may yet remove the bad rows.
        return [hazard]

    def _nested_body(self, outer: Sequence[Value]) -> tuple[_From, str]:
        self.depth += 1
        nested = self._body(self.dice.choice([1, 1, 2, 3]), outer)
        self.depth -= 1
        return nested

    def _scalar_subquery(self, outer: Sequence[Value]) -> str:
        source, body = self._nested_body(outer)
        function = self.dice.choice(["count", "sum", "min", "max"])
        return f"(SELECT {function}({self.make.number(source.columns).sql}){body})"

    def _sublink(self, outer: Sequence[Value]) -> str:
        shape = self.dice.weighted(
            [(4, "EXISTS"), (3, "NOT EXISTS"), (4, "IN"), (1, "NOT IN"), (0.5, "> ANY"), (2, "")]
        )
        if not shape:
            operator = self.dice.choice(["<", ">=", "<>"])
            sql = f"{self.make.number(outer).sql} {operator} {self._scalar_subquery(outer)}"
        elif shape == "NOT EXISTS":  # Made selective, or it would remove every row.
            source, body = self._nested_body(outer)
            sql = f"{shape} (SELECT{body} AND {self.make.equality(outer, source.columns).sql})"
        elif shape == "EXISTS":
            sql = f"{shape} (SELECT{self._nested_body(outer)[1]})"
        else:
            source, body = self._nested_body(outer if self.dice.chance(0.2) else ())
            count = 2 if "IN" in shape and self.dice.chance(0.2) else 1
            pairs = [self.make.pair(outer, source.columns) for _ in range(count)]
            tested, listed = (", ".join(value.sql for value in side) for side in zip(*pairs))
            sql = f"({tested}) {shape} (SELECT {listed}{body})"
        return f"({sql} OR {self.make.filter(outer)})" if self.dice.chance(0.1) else sql

    # Joins

    def _bounded_condition(self, left: _From, right: _From, equality: bool = False) -> Condition:
        first = self.make.equality if equality else self.make.join_condition
        limit = max(_MAX_JOIN_ROWS, left.rows, right.rows) / max(left.rows * right.rows, 1)

        def distance(candidate: Condition) -> float:
            return abs(math.log(candidate.selectivity / limit * 2))

        # Aim at half the limit: long chains of more selective joins all end up empty.
        condition = min((first(left.columns, right.columns) for _ in range(3)), key=distance)
        for _ in range(3):
            if condition.selectivity > limit or self.dice.chance(0.03):
                extras = [self.make.equality(left.columns, right.columns) for _ in range(4)]
                condition = min((condition & extra for extra in extras), key=distance)
        return condition

    def _comma_list(self, size: int) -> tuple[_From, list[str]]:
        """Items that WHERE joins, as a chain, a star or a graph with cycles."""
        items = [self._item() for _ in range(size)]
        is_star = self.dice.chance(0.3)
        conditions, rows = [], items[0].rows
        for position, item in enumerate(items[1:], 1):
            partner = items[0 if is_star else self.dice.randrange(position)]
            condition = self._bounded_condition(replace(partner, rows=rows), item)
            conditions.append(condition.sql)
            rows *= item.rows * condition.selectivity
        while self.dice.chance(0.25):
            one, other = self.dice.sample(items, 2)
            conditions.append(self.make.join_condition(one.columns, other.columns).sql)
        return self._combined(", ".join(item.sql for item in items), items, rows), conditions

    def _join_tree(self, size: int) -> _From:
        if size == 1:
            return self._item()
        right_size = 1 if self.dice.chance(0.6) else self.dice.randint(1, size - 1)
        left = self._join_tree(size - right_size)
        if right_size == 1 and self.depth < _MAX_DEPTH and self.dice.chance(0.07):
            return self._lateral_join(left)
        return self._join(left, self._join_tree(right_size))

    def _join(self, left: _From, right: _From) -> _From:
        product = left.rows * right.rows
        if product <= _MAX_JOIN_ROWS and self.dice.chance(0.1):
            return self._combined(f"({left.sql}\n  CROSS JOIN {right.sql})", [left, right], product)
        join = self.dice.weighted(self.join_types)
        condition = self._bounded_condition(left, right, equality=join == "FULL JOIN")
        sql, both = condition.sql, left.columns + right.columns
        if self.dice.chance(0.12):
            sql += f" AND {self.make.filter(both)}"
        if self.depth < _MAX_DEPTH and self.dice.chance(0.02):
            sql += f" AND {self._sublink(self.dice.choice([left, right]).columns)}"
        preserved = {"LEFT JOIN": [left], "RIGHT JOIN": [right], "FULL JOIN": [left, right]}
        rows = max([product * condition.selectivity, *(s.rows for s in preserved.get(join, []))])
        joined = self._combined(f"({left.sql}\n  {join} {right.sql} ON {sql})", [left, right], rows)
        if join != "JOIN":
            joined.lockable = [] if join == "FULL JOIN" else preserved[join][0].lockable
        return joined

    def _lateral_join(self, left: _From) -> _From:
        if self.dice.chance(0.25):
            bound = f"least({self.make.number(left.columns).sql}, 2)::int"
            right = self._series(f"LATERAL generate_series(1, {bound})", 2)
        else:
            select = self._nested_select(left.columns)
            right = select.as_from(f"LATERAL ({select.sql})", self._name("s"))
        join = self.dice.choice(["JOIN", "LEFT JOIN"])
        is_small = right.rows <= 2 or left.rows * right.rows <= _MAX_JOIN_ROWS
        condition = Condition("true", 1) if is_small else self._bounded_condition(left, right)
        rows = left.rows * max(1, right.rows * condition.selectivity)
        sql = f"({left.sql}\n  {join} {right.sql} ON {condition.sql})"
        return self._combined(sql, [left, right], rows)

    @staticmethod
    def _combined(sql: str, parts: Sequence[_From], rows: float) -> _From:
        return _From(
            sql,
            [column for part in parts for column in part.columns],
            rows,
            [alias for part in parts for alias in part.tables],
            [alias for part in parts for alias in part.lockable],
        )

    # Items of FROM

    def _item(self) -> _From:
        shapes: list[tuple[float, Callable[[], _From]]] = [
            (40, self._table),
            (0.7, self._values),
            (0.7, self._function),
        ]
        if self.depth < _MAX_DEPTH:
            shapes += [(4, self._subquery), (1, self._set_operation), (1, self._cte)]
        return self.dice.weighted(shapes)()

    def _table(self) -> _From:
        # One table with hardly a row empties most joins, so those are rarely chosen.
        weights = [(1 if table.rows > 1 else 0.1, table) for table in self.schema.tables]
        return self._scan(self.dice.weighted(weights))

    def _scan(self, table: Table) -> _From:
        alias = self._name("r")
        columns = [Value(f"{alias}.{c.sql}", c.kind, c.distinct) for c in table.columns]
        lockable = [] if table.is_view else [alias]
        return _From(f"{table.name} {alias}", columns, table.rows, [alias], lockable)

    def _values(self) -> _From:
        alias, count = self._name("s"), self.dice.choice([1, 3, 6])
        rows = ", ".join(
            f"({self.make.constant(Kind.NUMBER)}, {self.make.constant(Kind.TEXT)})"
            for _ in range(count)
        )
        columns = [Value(f"{alias}.n", Kind.NUMBER, count), Value(f"{alias}.t", Kind.TEXT, count)]
        return _From(f"(VALUES {rows}) {alias}(n, t)", columns, count)

    def _function(self) -> _From:
        call = self.dice.choice(["generate_series(1, 6)", "unnest('{1, 1, 2, 3, 5, NULL}'::int[])"])
        return self._series(call, 6)

    def _series(self, call: str, rows: int) -> _From:
        alias = self._name("s")
        return _From(f"{call} {alias}(n)", [Value(f"{alias}.n", Kind.NUMBER, rows)], rows)

    def _nested_select(self, outer: Sequence[Value] = ()) -> _Select:
        self.depth += 1
        size = self.dice.choice([1, 1, 2, 2, 3])
        if outer and self.dice.chance(0.3):  # An output that refers to the outer query.
            source, body = self._body(size, outer)
            borrowed = self.make.perhaps_wrapped(self.make.number(outer), 0.5)
            outputs = [self.make.number(source.columns), borrowed]
            select = _Select(f"SELECT {_select_list(outputs)}{body}", outputs, source.rows)
        else:
            select = self._select(size, outer)
        self.depth -= 1
        return self._ordered(select) if self.dice.chance(0.12) else select

    def _subquery(self) -> _From:
        select = self._nested_select()
        return select.as_from(f"({select.sql})", self._name("s"))

    def _set_operation(self) -> _From:
        arms = []
        for _ in range(self.dice.choice([2, 2, 3])):
            source, body = self._nested_body(())
            # Arms are pulled up into an append relation only if their types agree.
            outputs = [self.make.number(source.columns) for _ in range(2)]
            outputs = [replace(value, sql=f"{value.sql}::numeric") for value in outputs]
            arms.append(_Select(f"SELECT {_select_list(outputs)}{body}", outputs, source.rows))
        operator = self.dice.weighted([(6, "UNION ALL"), (1, "UNION"), (1, "EXCEPT ALL")])
        sql = f"\n{operator} ".join(arm.sql for arm in arms)
        union = _Select(sql, arms[0].outputs, sum(arm.rows for arm in arms))
        return union.as_from(f"({sql})", self._name("s"))

    def _cte(self) -> _From:
        if self.ctes and self.dice.chance(0.5):
            name = self.dice.choice(list(self.ctes))
        else:
            select, name = self._nested_select(), self._name("w")
            self.ctes[name] = select
        return self.ctes[name].as_from(name, self._name("s"))
