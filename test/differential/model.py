"""What the generators know about the values and tables that they make."""

from __future__ import annotations

import enum
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, options: Sequence[tuple[float, T]]) -> T:
        """As choices() does, but faster."""
        remaining = self.random() * sum([weight for weight, _ in options])
        for weight, option in options:
            remaining -= weight
            if remaining < 0:
                return option
        return options[-1][1]

    def some(self, options: Sequence[T], most: int) -> list[T]:
        """Between one and `most` different options."""
        return self.sample(options, self.randint(1, min(most, len(options))))


class Kind(enum.Enum):
    """A family of types whose values can be compared with each other."""

    NUMBER = "bigint"
    TEXT = "text"
    CASELESS = "text COLLATE caseless"
    DATE = "date"
    BOOL = "boolean"
    JSON = "jsonb"

    def encode(self, number: str) -> str:
        """SQL for the value that stands for an integer, so that any two columns overlap."""
        return {
            Kind.NUMBER: number,
            Kind.TEXT: f"'v' || {number}",
            Kind.CASELESS: f"'v' || {number}",
            Kind.DATE: f"date '2020-01-01' + {number}",
            Kind.BOOL: f"{number} % 2 = 1",
            Kind.JSON: f"jsonb_set('{{}}', '{{k}}', to_jsonb({number}))",
        }[self]

    def literal(self, number: int) -> str:
        """The constant equal to encode(number), for numbers up to 30."""
        return {
            Kind.NUMBER: str(number),
            Kind.TEXT: f"'v{number}'::text",
            Kind.CASELESS: f"'V{number}'::text",
            Kind.DATE: f"date '2020-01-{number + 1:02}'",
            Kind.BOOL: "true" if number % 2 else "false",
            Kind.JSON: f"""'{{"k": {number}}}'::jsonb""",
        }[self]


@dataclass(frozen=True)
class Value:
    """A column or an expression. `distinct` is a rough figure that keeps joins small."""

    sql: str
    kind: Kind
    distinct: float
    is_aggregate: bool = False


@dataclass
class Table:
    """A table or a view, and the statements that make it."""

    name: str
    rows: float
    columns: list[Value]
    statements: list[str]
    is_view: bool = False
    has_key: bool = False  # Whether a foreign key can refer to its id.
    parent: Table | None = None  # The table that its last column refers to.
