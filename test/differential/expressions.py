"""Generates expressions, filters, join conditions and aggregates over given columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .model import Dice, Kind, Value

_LITERALS = range(1, 5)  # The values that nearly every column holds.
_ORDERED_KINDS = (Kind.NUMBER, Kind.TEXT, Kind.CASELESS, Kind.DATE)

# In these templates {x} is a column, and {c} and {d} are constants of its kind.
_FILTERS = [
    "{x} = {c}",
    "{x} <> {c}",
    "{x} >= {c}",
    "{x} IS NOT NULL",
    "{x} IS DISTINCT FROM {c}",
    "({x} IS NULL OR {x} <= {c})",
    "{x} IN ({c}, {d})",
    "{x} NOT IN ({c}, {d})",
    "coalesce({x}, {c}) <> {d}",
]
_FILTERS_BY_KIND = {
    Kind.NUMBER: ["{x} BETWEEN 1 AND {c} + 4", "{x} % 3 <> 0", "is_odd({x})", "{x} + 1 > {c}"],
    Kind.TEXT: ["{x} LIKE 'v%'", "{x} !~ '[27]$'", "length({x}) < 3"],
    Kind.BOOL: ["{x}", "NOT {x}", "{x} IS NOT FALSE"],
    Kind.JSON: ["NOT {x} @> {c}", "{x} ? 'k'", "({x} ->> 'k')::int < 6"],
}
_CONSTANT_FILTERS = [
    (1.0, "false"),
    (0.5, "NULL::boolean"),
    (1.0, "current_date < '2000-01-01'"),  # False, but not known to be until execution.
    (3.0, "current_date > '2000-01-01'"),
]
_EXPRESSIONS = ["coalesce({x}, {c})", "CASE WHEN {x} IS NULL THEN {c} ELSE {x} END"]
_EXPRESSIONS_BY_KIND = {
    Kind.NUMBER: ["({x} + 1)", "abs({x} - 1)", "{x}::numeric", "nullif({x}, {c})"],
    Kind.TEXT: ["lower({x})", "({x} || '')"],
    Kind.DATE: ["({x} + 1)"],
}

# Pairs of a guard and a filter that fails on the rows that the guard removes. PostgreSQL runs
# the cheaper guard first, and so must anything else that evaluates them.
_GUARDED_FILTERS = [
    ("{t}.divisor <> 0", "100 / {t}.divisor > 9"),
    ("{t}.digits ~ '^[0-9]+$'", "{t}.digits::int < 7"),
]


@dataclass(frozen=True)
class Condition:
    sql: str
    selectivity: float

    def __and__(self, other: Condition) -> Condition:
        return Condition(f"{self.sql} AND {other.sql}", self.selectivity * other.selectivity)


def of_kind(values: Sequence[Value], *kinds: Kind) -> list[Value]:
    return [value for value in values if value.kind in kinds]


class Expressions:
    """Every list of columns that is passed in must hold a number."""

    def __init__(self, dice: Dice, use_parameters: bool) -> None:
        self.dice = dice
        self.use_parameters = use_parameters
        self.parameters: list[tuple[str, str]] = []  # The type and the value of each $n.

    def constant(self, kind: Kind) -> str:
        literal = kind.literal(self.dice.choice(_LITERALS))
        if not (self.use_parameters and self.dice.chance(0.7)):
            return literal
        type_name = "text" if kind is Kind.CASELESS else kind.value
        self.parameters.append((type_name, "NULL" if self.dice.chance(0.03) else literal))
        return f"${len(self.parameters)}"

    def _fill(self, templates: Sequence[str], value: Value) -> str:
        template = self.dice.choice(templates)
        constants = {name: self.constant(value.kind) for name in "cd" if f"{{{name}}}" in template}
        return template.format(x=value.sql, **constants)

    def number(self, columns: Sequence[Value]) -> Value:
        return self.dice.choice(of_kind(columns, Kind.NUMBER))

    def perhaps_wrapped(self, value: Value, probability: float = 0.15) -> Value:
        if not self.dice.chance(probability):
            return value
        templates = _EXPRESSIONS + _EXPRESSIONS_BY_KIND.get(value.kind, [])
        return Value(self._fill(templates, value), value.kind, value.distinct)

    def filter(self, columns: Sequence[Value]) -> str:
        if self.dice.chance(0.04):
            return self.dice.weighted(_CONSTANT_FILTERS)
        if self.dice.chance(0.2):
            return f"({self.filter(columns)} OR {self.filter(columns)})"
        value = self.dice.choice(columns)
        return self._fill(_FILTERS + _FILTERS_BY_KIND.get(value.kind, []), value)

    def hazard(self, alias: str) -> tuple[str, str]:
        guard, hazard = self.dice.choice(_GUARDED_FILTERS)
        return guard.format(t=alias), hazard.format(t=alias)

    def pair(self, left: Sequence[Value], right: Sequence[Value]) -> tuple[Value, Value]:
        """A column of each side that can be compared."""
        kind = self.dice.choice(left).kind
        if not of_kind(right, kind) or self.dice.chance(0.4):
            kind = Kind.NUMBER

        def pick(side: Sequence[Value]) -> Value:
            # Aggregates seldom equal anything, so they are seldom keys.
            options = of_kind(side, kind)
            return self.dice.weighted([(0.2 if v.is_aggregate else 1, v) for v in options])

        return pick(left), pick(right)

    def equality(self, left: Sequence[Value], right: Sequence[Value]) -> Condition:
        x, y = (self.perhaps_wrapped(value, 0.12) for value in self.pair(left, right))
        return Condition(f"{x.sql} = {y.sql}", 1 / max(x.distinct, y.distinct, 1))

    def join_condition(self, left: Sequence[Value], right: Sequence[Value]) -> Condition:
        """Any condition on the two sides, not only one that a hash or merge join can use."""
        shape = self.dice.weighted([(14, "="), (1, "or"), (1, "other"), (0.7, "sum"), (0.4, "one")])
        if shape == "=":
            return self.equality(left, right)
        if shape == "or":
            x, y = self.equality(left, right), self.join_condition(left, right)
            return Condition(f"({x.sql} OR {y.sql})", min(1, x.selectivity + y.selectivity))
        if shape == "sum":  # May need three tables at once.
            a, b, c = self.number(left), self.number(left), self.number(right)
            return Condition(f"{a.sql} + {b.sql} = {c.sql}", 1 / max(c.distinct, 1))
        if shape == "one":
            return Condition(self.filter(self.dice.choice([left, right])), 0.8)
        a, b = self.pair(left, right)
        operator = self.dice.choice(["<", ">=", "<>", "IS NOT DISTINCT FROM"])
        return Condition(f"{a.sql} {operator} {b.sql}", 0.6)

    def aggregate(self, columns: Sequence[Value]) -> Value:
        """An aggregate whose result does not depend on the order of its input."""
        number, anything = self.number(columns), self.dice.choice(columns)
        ordered = self.dice.choice(of_kind(columns, *_ORDERED_KINDS))
        distinct = "DISTINCT " if self.dice.chance(0.2) else ""
        call, kind = self.dice.weighted(
            [
                (3, ("count(*)", Kind.NUMBER)),
                (2, (f"count({distinct}{anything.sql})", Kind.NUMBER)),
                (3, (f"sum({distinct}{number.sql})", Kind.NUMBER)),
                (1, (f"sum({number.sql} * {self.number(columns).sql}::numeric)", Kind.NUMBER)),
                (2, (f"avg({distinct}{number.sql})", Kind.NUMBER)),
                (1, (f"min({ordered.sql})", ordered.kind)),
                (1, (f"max({ordered.sql})", ordered.kind)),
                (0.5, (f"bool_or({anything.sql} IS NULL)", Kind.BOOL)),
            ]
        )
        if self.dice.chance(0.15):
            call += f" FILTER (WHERE {self.filter(columns)})"
        return Value(f"round({call}, 4)" if call.startswith("avg") else call, kind, 4, True)
