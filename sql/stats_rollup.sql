\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup
SET cbo.sample_rows = 8000;
SET cbo.sampling_effort = 1000;
SET cbo.dynamic_sampling = off;

-- 40 days in two halves. The first day's columns are in another order. A customer's region follows
-- from the customer, and a fifth of the sales are to customer 0.
CREATE TABLE sales (gone int, day int, customer int, region text, note text)
PARTITION BY RANGE (day);
ALTER TABLE sales DROP gone;
CREATE TABLE early PARTITION OF sales FOR VALUES FROM (0) TO (20) PARTITION BY LIST (day);
CREATE TABLE late PARTITION OF sales FOR VALUES FROM (20) TO (99) PARTITION BY LIST (day);
CREATE TABLE day_0 (note text, region text, customer int, day int) WITH (autovacuum_enabled = off);
ALTER TABLE early ATTACH PARTITION day_0 FOR VALUES IN (0);
DO $$
BEGIN
    FOR d IN 1..41 LOOP
        EXECUTE format('CREATE TABLE day_%s PARTITION OF %s FOR VALUES IN (%1$s) '
                       'WITH (autovacuum_enabled = off)',
                       d, CASE WHEN d < 20 THEN 'early' ELSE 'late' END);
    END LOOP;
END $$;
CREATE PROCEDURE load(first int, last int) LANGUAGE sql AS $$
    INSERT INTO sales
    SELECT d, c, 'region ' || c % 20, 'note of day ' || d
    FROM generate_series(first, last) d, generate_series(1, 1000) i,
         LATERAL (SELECT CASE WHEN i <= 200 THEN 0 ELSE (d * 331 + i * 7) % 9001 END) k (c)
$$;
CALL load(0, 39);
CREATE TABLE customers AS SELECT i AS customer, i % 1000 AS kind FROM generate_series(0, 9000) i;
CREATE TABLE days AS SELECT i AS day, 'day ' || i AS name FROM generate_series(0, 98) i;
CALL gather('sales', 'customers', 'days');

CREATE FUNCTION rollups() RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%s of %s', relname, (length(data) - 48) / 4), ', ' ORDER BY relname)
    FROM cbo.stored_rows() JOIN pg_class c ON c.oid = relid WHERE kind = 21
$$;
CREATE FUNCTION holders(value text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(DISTINCT relid::regclass::text, ', ')
    FROM cbo.stored_rows() WHERE position(value::bytea IN data) > 0
$$;

-- Each level has a roll-up, and the partitions share the budget.
SELECT rollups();
SELECT sample_rows BETWEEN 8000 AND 20000 FROM cbo.table_stats WHERE relation = 'sales'::regclass;

-- All the partitions, most of them, and few.
SELECT accuracy($$SELECT * FROM sales WHERE customer % 20 = 3 AND region = 'region 3'$$);
SELECT accuracy($$SELECT * FROM sales WHERE day > 9 AND customer % 20 = 3 AND region = 'region 3'$$);
SELECT accuracy($$SELECT * FROM sales WHERE day < 3 AND customer % 20 = 3 AND region = 'region 3'$$);
SELECT accuracy($$SELECT * FROM late WHERE customer % 20 = 3 AND region = 'region 3'$$);
SELECT accuracy('SELECT * FROM sales JOIN customers USING (customer) WHERE kind = 0');
SELECT accuracy('SELECT * FROM sales JOIN customers USING (customer) WHERE kind = 0 AND day > 15');
SELECT accuracy('SELECT * FROM sales a JOIN sales b USING (customer) WHERE customer > 0');
SELECT estimate('SELECT * FROM sales JOIN days USING (day) WHERE customer = 4000') < 25;

-- The rows that pass are credited to the partition that has them.
SELECT node ->> 'Relation Name'
FROM jsonb_path_query(explained($$SELECT * FROM sales WHERE right(note, 3) = ' 17'$$),
                      'strict $.Plan.Plans[*] ? (@."Plan Rows" > 100)') node;

-- A new partition is right before its gather and after it, and the others are not read again.
CALL load(40, 40);
SELECT accuracy($$SELECT * FROM sales WHERE note < 'o'$$);
SELECT now() AS before \gset
SELECT cbo.analyze('day_40');
SELECT relation FROM cbo.table_stats WHERE gathered_at > :'before';
SELECT rollups();
SELECT accuracy($$SELECT * FROM sales JOIN days USING (day) WHERE name = 'day 40'$$);

-- A partition that is gathered anew takes the place of its old self.
DELETE FROM day_40 WHERE customer > 0;
CALL load(41, 41);
SELECT cbo.analyze('day_40');
SELECT cbo.analyze('day_41');
SELECT accuracy($$SELECT * FROM sales JOIN days USING (day) WHERE name = 'day 40'$$);
UPDATE day_40 SET region = 'moved';
SELECT cbo.analyze('day_40');
SELECT accuracy($$SELECT * FROM sales WHERE lower(region) = 'moved'$$);
SELECT accuracy($$SELECT * FROM sales JOIN days USING (day) WHERE name = 'day 40'$$);

-- Planning shows a filter the values of the partitions, and none of one that was detached.
SET cbo.sample_user_functions = on;
CREATE FUNCTION spy(note text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF note = 'note of day 7' THEN
        PERFORM pg_advisory_lock(7);
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION sees_day_7() RETURNS boolean LANGUAGE sql AS $$
    SELECT pg_advisory_unlock_all();
    SELECT estimate('SELECT * FROM sales WHERE spy(note)');
    SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
$$;
SELECT sees_day_7();
ALTER TABLE early DETACH PARTITION day_7;
SELECT sees_day_7();
SELECT accuracy($$SELECT * FROM sales WHERE customer % 20 = 3 AND region = 'region 3'$$);
ALTER TABLE early ATTACH PARTITION day_7 FOR VALUES IN (7);
SELECT sees_day_7();

-- Nor any to a role that is under row security.
CREATE ROLE regress_cbo_clerk;
GRANT SELECT ON sales TO regress_cbo_clerk;
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY not_7 ON sales USING (note <> 'note of day 7');
SET ROLE regress_cbo_clerk;
SELECT sees_day_7();
RESET ROLE;

-- Values that are dropped, forgotten, excluded or rewritten leave the roll-ups too.
SELECT holders('note of day 39');
DROP TABLE day_39;
SELECT holders('note of day 39'), rollups();
SELECT cbo.analyze('day_38');
SELECT rollups();
SELECT cbo.drop_stats('day_38');
SELECT holders('note of day 38'), rollups();
SELECT cbo.exclude_column('day_37', 'note');
SELECT holders('note of day 37'), holders('note of day 36');
ALTER TABLE sales ALTER region TYPE text USING 'nowhere';
SELECT holders('region 3');

-- A gather that is rolled back leaves no roll-up, and one without samples makes none.
BEGIN;
SELECT cbo.analyze('sales');
ROLLBACK;
SELECT rollups();
SET cbo.sample_rows = 0;
SELECT cbo.analyze('sales');
SELECT rollups();

DROP OWNED BY regress_cbo_clerk;
DROP ROLE regress_cbo_clerk;
\i :teardown
