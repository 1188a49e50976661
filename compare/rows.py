"""Whether two results are the same answer, given what SQL leaves open."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from compare.libpq import Row

# Summing doubles in another order moves the last few of their 16 digits.
FLOAT_TOLERANCE = 1e-9

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_ARRAY_ELEMENT = re.compile(r'\{[^{}]*\}|"(?:[^"\\]|\\.)*"|[^,{}]+')
_COMMENT = re.compile(r"('[^']*')|--[^\n]*|/\*.*?\*/", re.DOTALL)
_LIMIT = re.compile(r"\bLIMIT\s+\d+\b(?!\s+OFFSET)", re.IGNORECASE)
_FINAL_LIMIT = re.compile(
    r"\b(LIMIT\s+\d+|FETCH\s+(FIRST|NEXT)\s+\d*\s*ROWS?\s+ONLY)[\s;]*$", re.IGNORECASE
)


def _is_number(value: str | None) -> bool:
    return value is not None and _NUMBER.fullmatch(value) is not None


def _without_numbers(row: Row) -> tuple[object, ...]:
    """What must agree exactly. array_agg's order is open, so an array counts as a multiset."""

    def key(value: str | None) -> object:
        if value and value[0] == "{" and value[-1] == "}":
            return tuple(sorted(_ARRAY_ELEMENT.findall(value[1:-1])))
        return 0 if _is_number(value) else value

    return tuple(map(key, row))


def _close(left: str, right: str) -> bool:
    if left.lstrip("-").isdigit() and right.lstrip("-").isdigit():
        return left == right
    return math.isclose(float(left), float(right), rel_tol=FLOAT_TOLERANCE, abs_tol=FLOAT_TOLERANCE)


def _numbers(row: Row) -> list[str]:
    return [value for value in row if value is not None and _is_number(value)]


def unmatched(rows: Sequence[Row], among: Sequence[Row]) -> list[Row]:
    """The rows left over once each has been paired with a different, equal row of `among`."""
    wanted, offered = Counter(rows), Counter(among)
    leftover = list((wanted - offered).elements())
    if not leftover:
        return []
    candidates: dict[tuple[object, ...], list[list[str]]] = defaultdict(list)
    for row in (offered - wanted).elements():
        candidates[_without_numbers(row)].append(_numbers(row))
    missing = []
    for row in leftover:
        numbers, similar = _numbers(row), candidates[_without_numbers(row)]
        match = next((other for other in similar if all(map(_close, numbers, other))), None)
        if match is None:
            missing.append(row)
        else:
            similar.remove(match)
    return missing


def same(left: Sequence[Row], right: Sequence[Row]) -> bool:
    return len(left) == len(right) and not unmatched(left, right)


def describe_difference(expected: Sequence[Row], actual: Sequence[Row]) -> str:
    if len(expected) != len(actual):
        return f"{len(actual)} rows instead of {len(expected)}"
    return f"returned {unmatched(actual, expected)[0]}, lacks {unmatched(expected, actual)[0]}"


def first_missing_position(expected: Sequence[Row], actual: Sequence[Row]) -> int:
    """The position, from 1, of the first expected row that `actual` lacks."""
    # Of equal rows, the last ones are taken to be missing.
    missing = Counter(unmatched(expected, actual))
    for position in range(len(expected), 0, -1):
        missing -= Counter([expected[position - 1]])
        if not missing:
            return position
    return 1


def _without_comments(sql: str) -> str:
    return _COMMENT.sub(lambda match: match.group(1) or " ", sql)


def replace_final_limit(sql: str, clause: str) -> str | None:
    """The query with another clause in place of its last LIMIT, if it ends in one."""
    replaced, count = _FINAL_LIMIT.subn(clause, _without_comments(sql))
    return replaced if count else None


def without_inner_limits(sql: str) -> str | None:
    """The query with no LIMIT at all, if it has one in a subquery."""
    replaced, count = _LIMIT.subn("", _FINAL_LIMIT.sub("", _without_comments(sql)))
    return replaced if count else None
