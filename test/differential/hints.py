"""Puts random hints, many of them impossible, on a query's own aliases."""

from __future__ import annotations

import re
from dataclasses import replace

from .model import Dice
from .queries import Query

UNUSED_HINT = re.compile(r'WARNING: +hint ".*" was not used')

_HINTED_SHARE = 0.25
_ROW_COUNTS = ["0", "1", "50", "1e4", "1e9"]


def _nested(dice: Dice, aliases: list[str]) -> str:
    if len(aliases) < 3 or dice.chance(0.5):
        return ", ".join(aliases)
    split = dice.randrange(1, len(aliases) - 1)
    return f"{_nested(dice, aliases[:split])} ({_nested(dice, aliases[split:])})"


def _hint(dice: Dice, aliases: list[str]) -> str:
    # Aliases that appear together are likelier to be in one join.
    start = dice.randrange(len(aliases))
    near = aliases[max(start - 2, 0) : start + 3]
    several = dice.sample(near, min(dice.randint(2, 4), len(near)))
    return dice.weighted(
        [
            (4, f"MAPJOIN({', '.join(dice.some(near, 2))})"),
            (3, f"STREAMTABLE({aliases[start]})"),
            (4, f"JOIN_ORDER({_nested(dice, several)})"),
            (3, f"ROW_COUNT({', '.join(dice.some(near, 2))}, {dice.choice(_ROW_COUNTS)})"),
            (0.2, "NO_CBO"),
            (0.3, "MAPJOIN(1) UNHEARD_OF"),
        ]
    )


def with_random_hints(dice: Dice, query: Query) -> Query:
    aliases = list(dict.fromkeys(re.findall(r"\b([a-z]\w*)\.[a-z]", query.sql)))
    if not aliases or not dice.chance(_HINTED_SHARE):
        return query
    sql = query.sql
    for _ in range(dice.randint(1, 3)):
        place = dice.choice([0, *(select.end() for select in re.finditer(r"\bSELECT ", sql))])
        sql = f"{sql[:place]}/*+ {_hint(dice, aliases)} */ {sql[place:]}"
    return replace(query, sql=sql)
