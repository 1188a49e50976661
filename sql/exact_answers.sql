-- count, min and max from statistics: what is answered, from which zones, and that it is right.
\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup
\set helpers :directory '/sql/include/exact.sql'
\i :helpers

CREATE TABLE t (id int, few int, word text, code varchar(8), day date, nothing int, place point)
WITH (autovacuum_enabled = off);
INSERT INTO t SELECT i, nullif(i % 10, 0), 'w' || i, i % 7, date '2000-01-01' + i % 400, NULL,
                     point(i, i)
FROM generate_series(1, 30000) i;
SELECT verdict('SELECT count(*) FROM t');
CALL gather('t');
EXPLAIN (COSTS OFF) SELECT count(*) FROM t;
EXPLAIN (CBO, COSTS OFF) SELECT count(*) FROM t;
SELECT node - 'Inputs' ?& '{Answered By,Zones,Zones Trusted,Zones Scanned}'
FROM nodes('SELECT count(*) FROM t', 'ANALYZE') node WHERE node ->> 'Algorithm' = 'from statistics';

-- Straight after the load the pages vouch for the zones, and after vacuum the map.
SELECT verdict('SELECT count(*), count(few), min(id), max(word), count(place) FROM t');
VACUUM t;
SELECT count(*) FROM t;
SELECT verdict('SELECT count(*), count(few), min(id), max(word), count(place) FROM t');

-- Only the zones that changed are read, and only once.
DELETE FROM t WHERE id = 1;
SELECT scanned('SELECT min(id) FROM t'), scanned('SELECT min(id) FROM t');
SELECT min(id) FROM t;
SELECT scanned('SELECT max(word) FROM t'), scanned('SELECT max(word), min(id), count(*) FROM t');
BEGIN;
DELETE FROM t WHERE id = 15000;
SELECT scanned('SELECT count(*) FROM t'), scanned('SELECT count(*) FROM t'), count(*) FROM t;
SAVEPOINT before;
DELETE FROM t WHERE id > 10;
SELECT count(*), max(id) FROM t;
ROLLBACK TO before;
SELECT count(*), max(id) FROM t;
ROLLBACK;
SELECT count(*), max(id) FROM t;
VACUUM FREEZE t;
CALL gather('t');

-- Shapes that are answered.
SELECT verdict(query) FROM unnest(ARRAY[
    'SELECT count(1), count(nothing), min(nothing), min(code), max(day) FROM t',
    'SELECT max(id) - min(id) + 1 - count(*), count(*) FROM t HAVING count(few) > 5',
    'SELECT count(*) FROM t HAVING max(id) < 0',
    'SELECT count(*) FROM t HAVING count(*) / count(nothing) > 1 AND count(nothing) > 0',
    'SELECT generate_series(min(few), 3), sum(count(*)) OVER () FROM t ORDER BY 1 DESC LIMIT 2',
    'SELECT id FROM t WHERE id = (SELECT max(id) FROM t)',
    'SELECT i, (SELECT count(*) + i FROM t HAVING min(id) < i) FROM generate_series(1, 4) i',
    'SELECT (SELECT max(t.id) + i FROM generate_series(1, 1) i) FROM t',
    'WITH c AS MATERIALIZED (SELECT count(*) AS n FROM t) SELECT * FROM c, c AS d',
    'SELECT count(*) FROM (SELECT word FROM t) q UNION ALL SELECT count(few) FROM t'
]) query;

-- Shapes that are not.
SELECT verdict(query) FROM unnest(ARRAY[
    'SELECT count(*) FROM t WHERE id > 5',
    'SELECT count(*) FROM t WHERE current_user = ''nobody''',
    'SELECT count(*) FROM t GROUP BY nothing',
    'SELECT count(*) FROM t GROUP BY GROUPING SETS ((), ())',
    'SELECT count(*) FILTER (WHERE few = 1) FROM t',
    'SELECT count(DISTINCT few) FROM t',
    'SELECT count(NULL::int) FROM t',
    'SELECT count(*), sum(few) FROM t',
    'SELECT max(-id) FROM t',
    'SELECT max(ctid) > ''(0,0)'', count(t) FROM t',
    'SELECT count(*) FROM t TABLESAMPLE SYSTEM (0)',
    'SELECT count(*) FROM (SELECT FROM t LIMIT 5) q',
    'SELECT i, (SELECT count(*) FROM t WHERE i > 1) FROM generate_series(1, 2) i'
]) query;
CREATE AGGREGATE regress_cbo.max(int) (SFUNC = int4smaller, STYPE = int, SORTOP = <);
SELECT verdict('SELECT regress_cbo.max(id) FROM t');
DROP AGGREGATE regress_cbo.max(int);
SET cbo.compute_query_using_stats = off;
SELECT verdict('SELECT count(*) FROM t');
RESET cbo.compute_query_using_stats;

-- The ends of an index are nearer still.
CREATE INDEX t_id ON t (id);
SELECT verdict('SELECT min(id), max(id) FROM t');
SELECT verdict('SELECT min(id), count(*) FROM t');

-- Nor is anything estimated for them, unless a filter may put off the first match.
SELECT query, explained(query) #>> '{CBO,Planner}' AS planner FROM unnest(ARRAY[
    'SELECT max(id) FROM t', 'SELECT max(id) FROM t WHERE id < 20000',
    'SELECT max(id) FROM t WHERE few = 3']) query;
DROP INDEX t_id;

-- A prepared plan and a cursor each answer for their own snapshot, and so does a writing statement.
PREPARE total AS SELECT count(*), max(id) FROM t;
EXECUTE total;
BEGIN;
DECLARE earlier SCROLL CURSOR FOR SELECT count(*), max(id) FROM t;
INSERT INTO t (id) VALUES (40000);
EXECUTE total;
FETCH earlier;
FETCH FIRST earlier;
WITH added AS (INSERT INTO t (id) VALUES (50000)) SELECT count(*), max(id) FROM t;
COMMIT;
EXECUTE total;

-- Reading writes nothing, and works in a parallel worker.
BEGIN READ ONLY;
SELECT count(*), min(word), pg_current_xact_id_if_assigned() IS NULL FROM t;
SET LOCAL max_parallel_workers_per_gather = 1;
SELECT count(set_config(name, 'on', true)) FROM pg_settings
WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
EXPLAIN (COSTS OFF) SELECT count(*), min(word) FROM t;
SELECT count(*), min(word) FROM t;
COMMIT;

-- From here on, however much has changed.
SET cbo.force_rewrites = on;

-- Of equal values that look different, the answer is a serial scan's, within zones and across them.
CREATE TABLE ties (n numeric, f float8, span interval, padded bpchar) WITH (fillfactor = 10);
INSERT INTO ties
SELECT round(1, i % 9), (ARRAY['0', '-0'])[1 + i % 2]::float8,
       (ARRAY['1 day', '24 hours', '1 day'])[1 + i % 3]::interval, 'a' || repeat(' ', i % 5)
FROM generate_series(1, 2002) i;
CALL gather('ties');
SELECT verdict('SELECT min(n), max(n), min(f), max(f), min(span), max(span), min(padded), max(padded)
                FROM ties');
DELETE FROM ties WHERE ctid IN ('(0,1)', (SELECT max(ctid) FROM ties));
INSERT INTO ties (f) VALUES ('NaN');
SELECT verdict('SELECT min(n), max(n), min(f), max(f), min(span), max(span), min(padded), max(padded)
                FROM ties');

-- Other types. Values too wide to keep are read each time; arrays are only counted.
CREATE TYPE mood AS ENUM ('sad', 'happy');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE kinds (m mood, p positive, net cidr, at timetz, list int[], long text);
INSERT INTO kinds SELECT 'happy', i, '10.0.0.0/8', '10:00+02', ARRAY[i], 'short'
FROM generate_series(1, 6000) i;
INSERT INTO kinds (long) VALUES (repeat('z', 100000));
CALL gather('kinds');
ALTER TYPE mood ADD VALUE 'glad' BEFORE 'happy';
SELECT verdict('SELECT min(m), max(p), min(net), max(at), count(list), min(long) FROM kinds');
UPDATE kinds SET m = 'glad' WHERE p = 6000;
SELECT min(m), max(m) FROM kinds;
SELECT verdict('SELECT length(max(long)) FROM kinds');
SELECT verdict('SELECT max(list) FROM kinds');

CREATE TABLE signs AS
SELECT i::int2 AS small, i * 4000000000 AS big, timestamp '2000-01-01' + i * interval '1 day' AS at,
       CASE i WHEN 0 THEN date '-infinity' ELSE date '2000-01-01' + i END AS day
FROM generate_series(-1000, 1000) i;
CALL gather('signs');
SELECT verdict('SELECT min(small), max(small), min(big), max(big), min(at), max(at), min(day), max(day)
                FROM signs');

-- Partitions: those that the filter selects whole, whatever the order of their columns.
CREATE TABLE sales (day date, shop int, amount int) PARTITION BY RANGE (day);
CREATE TABLE january PARTITION OF sales FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
CREATE TABLE february (amount int, shop int, day date) PARTITION BY LIST (shop);
CREATE TABLE february_1 PARTITION OF february FOR VALUES IN (1);
CREATE TABLE february_others PARTITION OF february DEFAULT;
ALTER TABLE sales ATTACH PARTITION february FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
INSERT INTO sales SELECT date '2024-01-01' + i % 60, i % 7, i FROM generate_series(1, 12000) i;
CALL gather('january', 'february_1', 'february_others');
SELECT verdict('SELECT count(*), min(amount), max(day) FROM ' || rest) FROM unnest(ARRAY[
    'sales',
    'sales WHERE day >= ''2024-02-01''',
    'sales WHERE day BETWEEN ''2024-01-01'' AND ''2024-01-31''',
    'sales WHERE day >= ''2024-02-01'' AND shop = 1',
    'january WHERE day < ''2025-01-01''',
    'sales WHERE day BETWEEN ''2024-01-01'' AND ''2024-01-30''',
    'sales WHERE day > ''2024-01-01''',
    'sales WHERE shop = 1',
    'february WHERE shop <> 1 AND shop <> 2',
    'sales WHERE day < ''2000-01-01'''
]) rest;
-- From 17 on, this rules out february as a whole, and its own partitions never get the filter.
ALTER TABLE january ALTER amount SET NOT NULL;
ALTER TABLE february ALTER amount SET NOT NULL;
SELECT count(*), max(day) FROM sales WHERE amount IS NULL;
PREPARE since (date) AS SELECT count(*) FROM sales WHERE day >= $1;
SET plan_cache_mode = force_generic_plan;
EXECUTE since('2024-02-01');
EXECUTE since('2024-02-29');
RESET plan_cache_mode;
PREPARE all_sales AS SELECT count(*) FROM sales;
EXECUTE all_sales;
CREATE UNLOGGED TABLE march PARTITION OF sales FOR VALUES FROM ('2024-03-01') TO ('2024-04-01');
INSERT INTO march VALUES ('2024-03-05', 1, 1);
EXECUTE all_sales;
SELECT verdict('SELECT count(*), max(day) FROM sales');
ALTER TABLE sales DETACH PARTITION january;
EXECUTE all_sales;

-- Children by inheritance.
CREATE TABLE heir (extra int) INHERITS (t);
INSERT INTO heir (id) VALUES (-5);
SELECT count(*), min(id) FROM t;
SELECT count(*), min(id) FROM ONLY t;
DROP TABLE heir;

-- Privileges and row security.
CREATE ROLE regress_cbo_counter;
SET ROLE regress_cbo_counter;
SELECT count(*) FROM t;
RESET ROLE;
GRANT SELECT (id) ON t TO regress_cbo_counter;
SET ROLE regress_cbo_counter;
SELECT verdict('SELECT count(*), max(id) FROM t');
SELECT max(word) FROM t;
RESET ROLE;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY low ON t USING (id < 100);
EXECUTE total;
SET ROLE regress_cbo_counter;
EXECUTE total;
SELECT verdict('SELECT count(*), max(id) FROM t');
RESET ROLE;
DROP OWNED BY regress_cbo_counter;
DROP ROLE regress_cbo_counter;

-- Bounds are statistics: an excluded or dropped column has none, and dropping statistics ends it.
CREATE VIEW certified AS
SELECT array_agg(DISTINCT attnum) FROM cbo.stored_rows() WHERE relid = 't'::regclass AND kind = 7;
TABLE certified;
SELECT cbo.exclude_column('t', 'word');
ALTER TABLE t DROP code;
TABLE certified;
CALL gather('t');
TABLE certified;
SELECT verdict('SELECT max(word) FROM t');
SELECT explained('SELECT max(word) FROM t') #> '{CBO,Warnings}';
SELECT cbo.drop_stats('t');
TABLE certified;
SELECT verdict('SELECT count(*) FROM t');

-- A table too small to gain is scanned.
RESET cbo.force_rewrites;
CREATE TABLE tiny AS SELECT 1 AS id;
CALL gather('tiny');
SELECT verdict('SELECT count(*) FROM tiny');
SET cbo.force_rewrites = on;
DELETE FROM tiny;
VACUUM tiny;
SELECT verdict('SELECT count(*), count(id), min(id) FROM tiny');
RESET cbo.force_rewrites;

DEALLOCATE ALL;
\i :teardown
