# A join's keys prune by the present bounds, which rows of an older snapshot need not obey.

setup
{
    SET client_min_messages = error;
    CREATE EXTENSION pg_cbo;
    CREATE TABLE days AS SELECT i AS id, i / 30 AS month FROM generate_series(0, 119) i;
    CREATE TABLE sales (day int) PARTITION BY RANGE (day);
    CREATE TABLE sales_early PARTITION OF sales FOR VALUES FROM (0) TO (60);
    CREATE TABLE sales_rest PARTITION OF sales DEFAULT;
    INSERT INTO sales SELECT i % 120 FROM generate_series(1, 120000) i;
    ANALYZE days, sales;
}
teardown { DROP TABLE days, sales; DROP EXTENSION pg_cbo; }

session owner
step move_rows
{
    CREATE TABLE sales_late (LIKE sales);
    WITH moved AS (DELETE FROM sales_rest RETURNING *) INSERT INTO sales_late TABLE moved;
    ALTER TABLE sales ATTACH PARTITION sales_late FOR VALUES FROM (60) TO (120);
}

session reader
setup
{
    LOAD 'pg_cbo';
    SET max_parallel_workers_per_gather = 0;
    SET enable_nestloop = off;
    SET enable_mergejoin = off;
    SET cbo.force_rewrites = on;
}
step start { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step count { SELECT count(*) FROM (SELECT s.* FROM sales s JOIN days d ON d.id = s.day WHERE month = 3 OFFSET 0) j; }
step finish { COMMIT; }

permutation start move_rows count finish count
