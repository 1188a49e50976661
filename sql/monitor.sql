\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup
SET cbo.planning_budget = '60s';

CREATE TABLE gathered AS SELECT i AS id, i % 10 AS kind, i % 7 AS day FROM generate_series(1, 2000) i;
CREATE TABLE partly AS TABLE gathered;
CREATE TABLE bare AS TABLE gathered;
CREATE TABLE keyed (id int PRIMARY KEY);
INSERT INTO keyed SELECT generate_series(1, 2000);
CREATE TABLE split (id int) PARTITION BY HASH (id);
CREATE TABLE split_0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE split_1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CALL gather('gathered', 'partly', 'bare', 'keyed');
SELECT cbo.drop_stats(t) FROM unnest('{partly,bare,keyed}'::regclass[]) t \g /dev/null
SELECT cbo.analyze('partly', '{id}');

-- With cbo.enable off, reading the counts does not change them.
CREATE FUNCTION counts() RETURNS text LANGUAGE sql SET cbo.enable = off AS $$
    SELECT format('%s statements, %s timed, took time: %s, %s overruns, %s fallbacks %s',
                  statements, timed, planning_ms > 0, budget_overruns, fallbacks, fallback_reasons)
    FROM cbo.activity WHERE database = current_database()
$$;
CREATE VIEW missing AS
SELECT relation::text, column_name, problem, statements FROM cbo.missing_stats ORDER BY 1, 2;

-- The statement that reads the counts is one of them. Only the join is timed.
SELECT cbo.reset_activity();
SELECT counts();
SELECT * FROM keyed WHERE id = 5;
SELECT count(*) FROM gathered a JOIN gathered b USING (id);
SET cbo.enable = off;
SELECT count(*) FROM gathered a JOIN gathered b USING (id);
SELECT counts();
RESET cbo.enable;

-- A search that runs out of budget is an overrun and a fallback, once for the statement.
SELECT 'SELECT count(*) FROM gathered t0 '
       || string_agg(format('JOIN gathered t%s ON t%1$s.id = t%s.day', i, i - 1), ' ')
       || ' WHERE t0.id < 0' AS wide
FROM generate_series(1, 150) i \gset
SELECT cbo.reset_activity();
SET cbo.planning_budget = '1ms';
:wide;
SET cbo.planning_budget = '60s';
SELECT counts();

-- Neither a lookup by key nor a table with all its statistics lacks any.
SELECT cbo.reset_activity();
SELECT * FROM keyed WHERE id = 5;
SELECT count(*) FROM gathered WHERE kind = 3;
TABLE missing;

-- A lookup in one table does not pass for a lookup in the next, whichever column is tested.
CREATE TABLE looked_up (id int PRIMARY KEY);
SELECT string_agg('0 AS c' || i, ', ') AS columns FROM generate_series(1, 250) i \gset
CREATE TABLE neighbour AS SELECT :columns;
DO $$
BEGIN
    FOR i IN 1..250 LOOP
        EXECUTE 'SELECT FROM looked_up WHERE id = 5';
        EXECUTE format('SELECT FROM neighbour WHERE c%s = 5', i);
    END LOOP;
END $$;
TABLE missing;
DROP TABLE looked_up, neighbour;
-- A table counts once for each statement; so does each column that is filtered or joined.
SELECT count(*) FROM bare a JOIN bare b USING (id);
SELECT count(*) FROM bare WHERE kind = 1;
SELECT count(p.day) FROM partly p JOIN gathered g ON g.id = p.kind WHERE p.id < 50;
SELECT count(*) FROM partly WHERE day = 2;
INSERT INTO split SELECT generate_series(1, 2000);
SELECT cbo.analyze('split_0');
SELECT count(*) FROM split WHERE id > 5;
CREATE TEMPORARY TABLE passing AS TABLE gathered;
SELECT count(*) FROM passing WHERE id > 5;
TABLE missing;

-- A role sees what it may read, and may not reset.
CREATE ROLE regress_monitor;
GRANT SELECT ON missing TO regress_monitor;
GRANT SELECT (day) ON partly TO regress_monitor;
SET ROLE regress_monitor;
TABLE missing;
SELECT cbo.reset_activity();
RESET ROLE;
DROP OWNED BY regress_monitor;
DROP ROLE regress_monitor;

-- What has been gathered, excluded or dropped leaves the list.
SELECT cbo.analyze('bare');
SELECT cbo.exclude_column('partly', 'kind');
ALTER TABLE partly DROP COLUMN day;
DROP TABLE split;
TABLE missing;

-- A table that has outgrown its statistics enters it.
SELECT set_config(name, 'off', false) FROM pg_settings WHERE name = 'cbo.autogather' \g /dev/null
INSERT INTO gathered SELECT g.* FROM gathered g, generate_series(1, 20);
SELECT count(*) FROM gathered WHERE kind = 3;
TABLE missing;
SELECT cbo.reset_activity();
TABLE missing;

DROP TABLE passing;
\i :teardown
