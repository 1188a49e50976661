"""Generates tables, their rows, their indexes and their statistics."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from .model import Dice, Kind, Table, Value

READER = "reader"  # A role that owns nothing, and so is subject to row security.

PRELUDE = [
    "CREATE EXTENSION pg_cbo",
    "LOAD 'pg_cbo'",
    f"DO $$ BEGIN CREATE ROLE {READER}; EXCEPTION WHEN duplicate_object THEN END $$",
    f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {READER}",
    # A repeatable stand-in for random(), in [0, 1).
    "CREATE FUNCTION draw(n int, salt int) RETURNS float8 IMMUTABLE PARALLEL SAFE\n"
    "  RETURN (hashint4(n * 7919 + salt) & 1048575) / 1048576.0",
    "CREATE FUNCTION is_odd(n numeric) RETURNS boolean STABLE PARALLEL SAFE LANGUAGE plpgsql\n"
    "  AS 'BEGIN RETURN n % 2 = 1; END'",
]
CASELESS_COLLATION = (
    "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
)

_TABLES = 12
_VIEWS = 4
_ROW_COUNTS = [(0.4, 0), (0.4, 1), (3, 8), (4, 14), (4, 30), (2, 70), (1, 250)]
_DOMAINS = [4, 6, 6, 8, 12]
_NUMBER_TYPES = ["int2", "int4", "int4", "int8", "numeric(8, 2)"]


@dataclass
class Schema:
    prelude: list[str]
    tables: list[Table]

    def statements(self, needed_by: str | None = None) -> list[str]:
        """The statements that make the schema, or as much of it as some SQL needs."""
        kept: list[str] = []
        for table in reversed(self.tables):
            if needed_by is None or re.search(rf"\b{table.name}\b", " ".join([needed_by, *kept])):
                kept = table.statements + kept
        return self.prelude + kept


@dataclass
class _Column:
    value: Value
    declaration: str
    source: str  # Computes it from the row's number, n.


def generate_schema(dice: Dice, has_icu: bool) -> Schema:
    tables: list[Table] = []
    for number in range(_TABLES):
        tables.append(_TableMaker(dice, f"t{number}", tables, has_icu).make())
    tables += [_make_view(dice, f"v{number}", tables) for number in range(_VIEWS)]
    return Schema(PRELUDE + [CASELESS_COLLATION] * has_icu, tables)


class _TableMaker:
    """Every table has the columns id, a, b, flag, divisor and digits, and a few more."""

    def __init__(self, dice: Dice, name: str, earlier: list[Table], has_icu: bool) -> None:
        self.dice = dice
        self.earlier = earlier
        self.has_icu = has_icu
        self.table = Table(name, dice.weighted(_ROW_COUNTS), [], [])
        self.name = name
        self.rows = int(self.table.rows)
        self.columns = self._columns()
        self.targets = [name]  # Where rows are inserted.

    def make(self) -> Table:
        layouts: list[tuple[float, Callable[[], None]]] = [
            (6, self._create_plain),
            (2, self._create_partitioned),
            (1, self._create_inherited),
            (1, self._create_temporary),
        ]
        self.dice.weighted(layouts)()
        self._create_indexes()
        if self.dice.chance(0.15):
            self._enable_row_security()
        self._fill_and_analyze()
        self.table.columns = [c.value for c in self.columns if c.value.sql != "digits"]
        return self.table

    def _emit(self, statement: str) -> None:
        self.table.statements.append(statement)

    def _draw(self) -> str:
        # Few salts, so that some columns are correlated.
        return f"draw(n, {self.dice.randrange(8)})"

    def _column(self, name: str, kind: Kind, type_name: str, lowest: int = 1) -> _Column:
        domain, skew = self.dice.choice(_DOMAINS), self.dice.choice([1, 1, 2, 4])
        source = kind.encode(f"({lowest} + floor({domain} * {self._draw()} ^ {skew})::int)")
        if kind is Kind.CASELESS:
            source = f"CASE n % 2 WHEN 0 THEN upper({source}) ELSE {source} END"
        null_share = self.dice.weighted([(5, 0.0), (4, 0.1), (0.4, 0.6), (0.05, 1.0)])
        if null_share:
            salt = self.dice.randrange(8, 99)
            source = f"CASE WHEN draw(n, {salt}) >= {null_share} THEN {source} END"
        elif self.dice.chance(0.6):
            type_name += " NOT NULL"
        distinct = 2 if kind is Kind.BOOL else max(1.5, domain / skew)
        return _Column(Value(name, kind, distinct), f"{name} {type_name}", source)

    def _columns(self) -> list[_Column]:
        dice = self.dice
        collation = ' COLLATE "und-x-icu"' if self.has_icu else ' COLLATE "POSIX"'
        optional = [
            ("c", Kind.NUMBER, dice.choice(_NUMBER_TYPES)),
            ("label", Kind.TEXT, dice.choice(["text", "varchar(20)", f"text{collation}"])),
            ("day", Kind.DATE, "date"),
            ("doc", Kind.JSON, "jsonb"),
            *[("nick", Kind.CASELESS, Kind.CASELESS.value)] * self.has_icu,
        ]
        key = Value("id", Kind.NUMBER, max(1, self.rows))
        return [
            _Column(key, f"id {dice.choice(['int4', 'int8'])} NOT NULL", "n"),
            self._column("a", Kind.NUMBER, dice.choice(_NUMBER_TYPES)),
            self._column("b", Kind.NUMBER, dice.choice(_NUMBER_TYPES)),
            self._column("flag", Kind.BOOL, "boolean"),
            # Dividing by the one, or casting the other, fails on some rows.
            self._column("divisor", Kind.NUMBER, "int4", lowest=0),
            _Column(
                Value("digits", Kind.TEXT, 7),
                "digits text",
                "CASE WHEN n % 4 = 0 THEN 'v' || n % 9 ELSE (n % 9)::text END",
            ),
            *[self._column(*column) for column in optional if dice.chance(0.6)],
        ]

    def _declarations(self) -> str:
        """The columns in a new order each time, as partitions and children may have them."""
        shuffled = self.dice.sample(self.columns, len(self.columns))
        return ", ".join(column.declaration for column in shuffled)

    def _create_plain(self) -> None:
        parents = [table for table in self.earlier if table.has_key and table.rows > 1]
        if parents and self.dice.chance(0.5):
            parent = self.table.parent = self.dice.choice(parents)
            self.columns.append(
                _Column(
                    Value("parent_id", Kind.NUMBER, parent.rows / 2),
                    f"parent_id int4 REFERENCES {parent.name} ON DELETE CASCADE",
                    f"1 + floor({parent.rows} * {self._draw()} ^ 2)",
                )
            )
        self._emit(f"CREATE TABLE {self.name} (dropped int, {self._declarations()})")
        self._emit(f"ALTER TABLE {self.name} DROP dropped")
        if self.table.parent:
            self._emit(f"SELECT cbo.rely('{self.name}', '{self.name}_parent_id_fkey')")
        if self.dice.chance(0.75):
            self._emit(f"ALTER TABLE {self.name} ADD PRIMARY KEY (id)")
            self.table.has_key = True

    def _create_temporary(self) -> None:
        self._emit(f"CREATE TEMP TABLE {self.name} ({self._declarations()})")

    def _create_partitioned(self) -> None:
        # Tables share these schemes, so that partitionwise joins are possible.
        scheme, bounds = self.dice.choice(
            [
                ("RANGE (id)", ["FROM (1) TO (5)", "FROM (5) TO (20)", "FROM (20) TO (MAXVALUE)"]),
                ("HASH (id)", [f"WITH (MODULUS 2, REMAINDER {i})" for i in range(2)]),
                ("LIST (a)", ["IN (1)", "IN (2, 3, NULL)", ""]),
            ]
        )
        self._emit(f"CREATE TABLE {self.name} ({self._declarations()}) PARTITION BY {scheme}")
        for number, bound in enumerate(bounds):
            partition = f"{self.name}_{number}"
            self._emit(f"CREATE TABLE {partition} ({self._declarations()})")
            values = f"FOR VALUES {bound}" if bound else "DEFAULT"
            self._emit(f"ALTER TABLE {self.name} ATTACH PARTITION {partition} {values}")
        if "(id)" in scheme and self.dice.chance(0.6):
            self._emit(f"ALTER TABLE {self.name} ADD PRIMARY KEY (id)")

    def _create_inherited(self) -> None:
        """The parent's key does not hold across its child, which repeats every id."""
        child = f"{self.name}_child"
        self._emit(f"CREATE TABLE {self.name} ({self._declarations()}, PRIMARY KEY (id))")
        self._emit(f"CREATE TABLE {child} (extra int, {self._declarations()})")
        self._emit(f"ALTER TABLE {child} INHERIT {self.name}")
        self.targets.append(child)
        self.table.rows *= 2

    def _create_indexes(self) -> None:
        names = [column.value.sql for column in self.columns]
        for _ in range(self.dice.randrange(4)):
            template = self.dice.choice(
                [
                    "INDEX ON {table} ({one})",
                    "INDEX ON {table} (a)",
                    "INDEX ON {table} ({one} DESC, {other})",
                    "INDEX ON {table} USING hash ({one})",
                    "INDEX ON {table} ({one}) WHERE flag",
                    "INDEX ON {table} ((b + 1))",
                    "INDEX ON {table} ((100 / divisor)) WHERE divisor <> 0",
                    "UNIQUE INDEX ON {table} (a, id)",
                    "UNIQUE INDEX ON {table} (id, a) WHERE b > 1",
                ]
            )
            one, other = self.dice.sample(names, 2)
            self._emit("CREATE " + template.format(table=self.name, one=one, other=other))

    def _enable_row_security(self) -> None:
        policies = ["id % 5 <> 0", "divisor <> 0"]
        if self.earlier:
            policies.append(f"id > 4 OR a IN (SELECT b FROM {self.earlier[0].name})")
        self._emit(f"ALTER TABLE {self.name} ENABLE ROW LEVEL SECURITY")
        self._emit(f"CREATE POLICY visible ON {self.name} USING ({self.dice.choice(policies)})")

    def _insert(self, first: int, last: int) -> None:
        names = ", ".join(column.value.sql for column in self.columns)
        sources = ",\n  ".join(column.source for column in self.columns)
        for target in self.targets if first <= last else []:
            self._emit(
                f"INSERT INTO {target} ({names}) SELECT\n  {sources}\n"
                f"  FROM generate_series({first}, {last}) n"
            )

    def _fill_and_analyze(self) -> None:
        """Statistics may be missing, partial or fresh, or describe fewer or more rows."""
        dice = self.dice
        analyzed = dice.weighted([(7, self.rows), (2, self.rows // 5), (1, self.rows * 30)])
        self._insert(1, analyzed)
        if dice.chance(0.8):
            self._emit(f"ANALYZE {self.name}")
        if dice.chance(0.8):
            columns = ", '{id, a}'" if dice.chance(0.1) else ""
            self._emit(f"SET cbo.sample_rows = {dice.choice(['DEFAULT', 'DEFAULT', '0', '5'])}")
            self._emit(f"SELECT cbo.analyze('{self.name}'{columns})")
            self._emit("RESET cbo.sample_rows")
        self._insert(analyzed + 1, self.rows)
        if analyzed > self.rows:
            self._emit(f"DELETE FROM {self.name} WHERE id > {self.rows}")


def _make_view(dice: Dice, name: str, tables: list[Table]) -> Table:
    left, right = dice.choice(tables), dice.choice(tables)
    outputs = ["l.digits", *(f"l.{column.sql}" for column in left.columns)]
    columns = list(left.columns)
    source = f"{left.name} l"
    if dice.chance(0.6):
        source += f" {dice.choice(['JOIN', 'LEFT JOIN'])} {right.name} r ON r.id = l.a"
        outputs.append("coalesce(r.b, 1) AS joined")
        columns.append(Value("joined", Kind.NUMBER, 3))
    options = dice.choice(["", " WITH (security_barrier)", " WITH (security_invoker)"])
    condition = dice.choice(["l.divisor <> 0", "l.id % 7 <> 0", "true"])
    definition = f"SELECT {', '.join(outputs)} FROM {source} WHERE {condition}"
    statement = f"CREATE VIEW {name}{options} AS {definition}"
    return Table(name, left.rows, columns, [statement], is_view=True)
