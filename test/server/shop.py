"""A small database that uses everything pg_cbo stores, and queries that reach all its hooks."""

from __future__ import annotations

from test.harness.libpq import Connection, Row

SETTINGS = {"session_preload_libraries": "pg_cbo", "autovacuum": "off"}

TABLES = """
    CREATE TABLE regions (id int PRIMARY KEY, name text);
    CREATE TABLE customers (
        id int PRIMARY KEY, region int NOT NULL CONSTRAINT in_region REFERENCES regions, secret text
    );
    CREATE TABLE orders (id int, customer int, day int, amount numeric, PRIMARY KEY (id, day))
    PARTITION BY RANGE (day);
    CREATE TABLE orders_early PARTITION OF orders FOR VALUES FROM (0) TO (50);
    CREATE TABLE orders_late PARTITION OF orders FOR VALUES FROM (50) TO (100);
    CREATE INDEX ON orders (customer);
    CREATE TABLE days (day int PRIMARY KEY, is_holiday boolean)"""

ROWS = """
    INSERT INTO regions SELECT i, 'region ' || i FROM generate_series(0, 9) i;
    INSERT INTO customers SELECT i, i % 10, 'pin ' || i FROM generate_series(0, 1999) i;
    INSERT INTO orders SELECT i, i * 7 % 2000, i % 100, i % 13 FROM generate_series(1, 30000) i;
    INSERT INTO days SELECT i, i IN (3, 4) FROM generate_series(0, 99) i;
    CREATE MATERIALIZED VIEW daily AS
    SELECT day, count(*) AS orders, sum(amount) AS amount FROM orders GROUP BY day;
    ANALYZE"""

HINTED = "SELECT count(*) FROM orders o JOIN days d USING (day) WHERE d.is_holiday"

CHOICES = f"""
    SELECT cbo.exclude_column('customers', 'secret');
    SELECT cbo.analyze();
    SELECT cbo.rely('customers', 'in_region');
    SELECT cbo.set_auto_analyze('days', false);
    SELECT cbo.enable_rewrite('daily');
    SELECT cbo.attach_hints(cbo.query_id('{HINTED}'), 'MAPJOIN(d)', 'a note')"""

# What a user chose, as opposed to what pg_cbo derived.
STORED_CHOICES = """
    SELECT 'hint', hints || note FROM cbo.attached_hints
    UNION ALL SELECT 'opt-out', relation::text FROM cbo.auto_analyze_choices WHERE NOT enabled
    UNION ALL SELECT 'offer', matview::text FROM cbo.offered_views
    UNION ALL SELECT 'exclusion', column_name FROM cbo.describe('customers')
    WHERE reason = 'excluded'
    UNION ALL SELECT 'reliance', conname FROM pg_constraint
    WHERE obj_description(oid, 'pg_constraint') ~ 'cbo'
    ORDER BY 1, 2"""

_JOIN = "FROM orders o JOIN customers c ON c.id = o.customer JOIN regions r ON r.id = c.region"
QUERIES = [
    HINTED,
    "SELECT count(*), min(amount), max(amount) FROM orders",
    "SELECT day / 10, sum(amount) FROM orders GROUP BY 1 ORDER BY 1",
    f"SELECT r.name, count(*), sum(o.amount) {_JOIN} GROUP BY 1 ORDER BY 1",
    f"SELECT o.id, r.name {_JOIN} WHERE c.id % 500 = 1 AND o.day < 20 ORDER BY 1",
    f"SELECT max(o.id + c.id) {_JOIN} WHERE r.name LIKE '%3'",
    """SELECT count(*) FROM customers c
       WHERE 90 < (SELECT sum(amount) FROM orders o WHERE o.customer = c.id)""",
    """WITH spent AS (SELECT customer, day, sum(amount) AS total FROM orders GROUP BY 1, 2)
       SELECT count(*) FROM spent a JOIN spent b USING (customer) WHERE a.day = 1 AND b.day < 5""",
    "SELECT count(*) FROM days WHERE day NOT IN (SELECT day FROM orders WHERE amount = 12)",
]


def open_shop(session: Connection) -> None:
    for script in ("CREATE EXTENSION pg_cbo", TABLES, ROWS, CHOICES):
        session.execute(script)


def answers(session: Connection) -> list[list[Row]]:
    return [session.execute(query) for query in QUERIES]


def stock_answers(session: Connection) -> list[list[Row]]:
    session.execute("SET cbo.enable = off")
    rows = answers(session)
    session.execute("RESET cbo.enable")
    return rows
