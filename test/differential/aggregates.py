"""Generates aggregations of a join that exercise early grouping."""

from __future__ import annotations

from collections.abc import Sequence

from .expressions import Expressions
from .model import Dice, Kind, Value

# In these {x} and {y} are numbers, {v} is any column and {f} is a FILTER clause or nothing.
# Floats hold small integers here, so their sums do not depend on the order of addition.
_WEIGHTED = [
    "count(*){f}",
    "count(*){f}",
    "count({v}){f}",
    "count(coalesce({x}, 0)){f}",
    "count(DISTINCT {v}){f}",
    "sum({x}){f}",
    "sum(2){f}",
    "sum({x} + {y}){f}",
    "sum({x} * 1.5 - {y}){f}",
    "sum(CASE WHEN {x} > 2 THEN {y} ELSE 1 END){f}",
    "sum({x}::float8){f}",
    "sum({x}::float4){f}",
    "avg({x}::float8){f}",
    "avg({x}){f}",
    "bit_or({x}::int8){f}",
]
_INSENSITIVE = ["min({x}){f}", "max({x}){f}", "max(coalesce({x}, 99)){f}", "sum(DISTINCT {x}){f}"]
_COMBINED = ["var_pop({x}){f}", "bit_xor({x}::int8){f}", "count(*)", "sum({x}){f}", "max({x}){f}"]
_GROUPINGS = [(8, "{}"), (1, "ROLLUP ({})"), (1, "GROUPING SETS ({}, ())")]


def _aggregates(dice: Dice, make: Expressions, columns: Sequence[Value]) -> list[Value]:
    templates = dice.weighted([(6, _WEIGHTED + _INSENSITIVE), (1.5, _INSENSITIVE), (2, _COMBINED)])
    if templates is _COMBINED:  # These are taken early only on one side of the join.
        columns = [make.number(columns)]
    calls = [
        template.format(
            x=make.number(columns).sql,
            y=make.number(columns).sql,
            v=dice.choice(columns).sql,
            f=f" FILTER (WHERE {make.filter(columns)})" if dice.chance(0.2) else "",
        )
        for template in dice.some(templates, 3)
    ]
    return [Value(f"({call})::numeric(30, 6)", Kind.NUMBER, 4, True) for call in calls]


def aggregation(dice: Dice, make: Expressions, columns: Sequence[Value]) -> tuple[list[Value], str]:
    """The outputs of a SELECT over these columns, and the clauses that follow its WHERE."""
    outputs, clauses = _aggregates(dice, make, columns), ""
    if dice.chance(0.1):
        window = f"sum({outputs[0].sql}) OVER (ORDER BY {outputs[-1].sql})"
        outputs.append(Value(window, Kind.NUMBER, 4, True))
    if dice.chance(0.6):
        keys = [make.perhaps_wrapped(key) for key in dice.some(columns, 2)]
        grouping = dice.weighted(_GROUPINGS).format(", ".join(key.sql for key in keys))
        outputs, clauses = outputs + keys, f"\nGROUP BY {grouping}"
    if dice.chance(0.2):
        clauses += f"\nHAVING {make.filter(_aggregates(dice, make, columns))}"
    return outputs, clauses


def count_of_unequal(
    dice: Dice, make: Expressions, columns: Sequence[Value], body: str
) -> tuple[str, list[Value]]:
    """What follows the outputs of a SELECT that counts the rows where two columns differ."""
    x, y, v = make.number(columns).sql, make.number(columns).sql, dice.choice(columns).sql
    calls = dice.some(["count(*)", "count(v)", "count(*) FILTER (WHERE x > 2)"], 2)
    having = f" HAVING {calls[0]} > 3" if dice.chance(0.2) else ""
    sql = f"\nFROM (SELECT {x} AS x, {y} AS y, {v} AS v{body}) pairs WHERE x <> y{having}"
    return sql, [Value(call, Kind.NUMBER, 4) for call in calls]
