\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

CREATE TABLE orders AS
    SELECT i AS id, i % 2000 AS customer, i % 2 AS kind, repeat('x', 40) AS note
    FROM generate_series(1, 60000) AS i;
CREATE TABLE customers AS SELECT i AS id, i % 7 AS region FROM generate_series(0, 1999) AS i;
ALTER TABLE customers ADD PRIMARY KEY (id);
CALL gather('orders', 'customers');
SET cbo.conditional_join = off;
SET cbo.aggregate_pushdown = off;
SET cbo.remember_observed_rows = off;

CREATE FUNCTION fate(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce((plan ->> 'Cause') || '; ' || (plan ->> 'Outcome'), 'ran once')
    FROM jsonb_extract_path(explained(query, 'ANALYZE'), 'Plan') AS plan
$$;
CREATE FUNCTION algorithms_run(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(node ->> 'Algorithm', ', ')
    FROM nodes(query, 'ANALYZE') AS node WHERE node ->> 'Operation' = 'Join'
$$;
CREATE FUNCTION is_right(query text) RETURNS boolean LANGUAGE sql AS $$
    SELECT answer(query) IS NOT DISTINCT FROM stock_answer(query)
$$;
CREATE FUNCTION reruns() RETURNS bigint LANGUAGE sql AS 'SELECT reexecutions FROM cbo.activity';

-- Without samples, a test of a computed value is guessed to keep 0.5% of the rows. This keeps half.
\set blind 'o.id % 2 = 1'
\set joined 'FROM orders o JOIN customers c ON c.id = o.customer WHERE ' :blind
\set total 'SELECT sum(o.id + c.region) ' :joined
SET cbo.sampling_effort = 0;
SET cbo.estimate_factor = 0.01;

-- The query starts over, once, and EXPLAIN ANALYZE shows the plan that gave the rows.
SELECT algorithms(:'total'), algorithms_run(:'total');
SELECT fate(:'total');
SELECT node ->> 'Re-execution' FROM nodes(:'total', 'ANALYZE') AS node WHERE node ? 'Re-execution';
SELECT node ->> 'Source', q_error((node -> 'Rows')::float8, 30000) < 1.1
FROM nodes(:'total', 'ANALYZE') AS node WHERE node ->> 'Alias' = 'o';
SELECT reruns() AS before \gset
:total;
SELECT reruns() - :before, stock_answer(:'total');

SET cbo.reexecution = off;
SELECT fate(:'total'), algorithms_run(:'total');
RESET cbo.reexecution;

-- NO_CBO leaves the run alone too.
SELECT fate(replace(:'total', 'SELECT', 'SELECT /*+ NO_CBO */'));

-- A lookup by primary keys goes unwatched, but not a join that only resembles one.
CREATE TABLE lines AS SELECT 1 AS batch, id, customer FROM orders;
ALTER TABLE lines ADD PRIMARY KEY (batch, id);
CALL gather('lines');
SELECT fate(query), is_right(query)
FROM unnest(ARRAY['JOIN customers c ON c.id = o.customer AND o.batch = 1 AND o.id = 7',
                  'JOIN customers c ON c.id = o.customer AND o.batch = 1']) AS joined,
     format('SELECT sum(o.id + c.region) FROM lines o %s WHERE %s', joined, :'blind') AS query;
DROP TABLE lines;

-- A plan that is to stop early gives way when its rows do not come. Here the sum is never odd.
CREATE INDEX orders_in_order ON orders (id);
\set hopeless 'SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer '
\set hopeless :hopeless 'WHERE c.region < 3 AND (o.id + c.id) % 2 >= 1 ORDER BY o.id LIMIT 3'
SET cbo.estimate_factor = 1;
SELECT algorithms(:'hopeless'), algorithms_run(:'hopeless'), fate(:'hopeless'), is_right(:'hopeless');
SELECT fate(replace(:'hopeless', 'SELECT o.id', 'SELECT o.id, generate_series(1, 2)'));
SELECT fate(replace(:'hopeless', '>= 1', '< 1')), is_right(replace(:'hopeless', '>= 1', '< 1'));
SET cbo.estimate_factor = 0.01;
DROP INDEX orders_in_order;

-- With good estimates nothing happens.
SELECT fate('SELECT sum(o.id + c.region) FROM orders o JOIN customers c ON c.id = o.customer')
FROM set_config('cbo.estimate_factor', '1', true);

-- Where the plan stays the same, the run goes on.
SET enable_hashjoin = off;
SET enable_memoize = off;
SET enable_mergejoin = off;
SELECT fate(:'total'), is_right(:'total');
RESET enable_hashjoin;
RESET enable_memoize;
RESET enable_mergejoin;

-- Rows that were held back are not sent twice; once rows have left, it is too late.
\set few 'SELECT o.id, c.region ' :joined ' AND (o.id + c.region) % 9000 = 0'
\set many 'SELECT o.id, c.region ' :joined
SELECT fate(:'few');
:few \g | sort -n
SET cbo.enable = off;
:few \g | sort -n
RESET cbo.enable;
SELECT fate(:'many');
:many \g /dev/null
SELECT :ROW_COUNT;

-- The abandoned run leaves no half-finished aggregate to fail on.
\set fragile 'SELECT 1 / (count(c.region) / 30000) ' :joined
SELECT fate(:'fragile'), answer(:'fragile');

-- Inside a subquery, a WITH query and an initial plan; and with other aliases for one table.
SELECT fate(query), is_right(query)
FROM unnest(ARRAY['SELECT * FROM (' || :'total' || ') AS s, customers WHERE id = 1',
                  'WITH t AS MATERIALIZED (' || :'total' || ') SELECT * FROM t, t AS u',
                  'SELECT id FROM customers WHERE id = 1 AND id < (' || :'total' || ')',
                  :'total' || ' UNION ALL SELECT sum(o.id) FROM orders o WHERE o.id < 9']) AS query;

-- A build side that outgrows its memory.
\set wide 'SELECT max(o.note || p.note) FROM orders o JOIN orders p ON p.id = o.id WHERE ' :blind
\set wide :wide ' AND p.kind + 0 = 1 AND p.id < 30000'
SET work_mem = '256kB';
SET enable_nestloop = off;
SET enable_mergejoin = off;
SELECT fate(:'wide'), is_right(:'wide');

-- The overlay applies to the second run alone.
SET cbo.reexecution_strategies = overlay;
SELECT fate(:'wide');
SET cbo.reexecution_overlay = 'work_mem = 32MB';
SELECT fate(:'wide'), is_right(:'wide');
SELECT DISTINCT node -> 'Batches' FROM nodes(:'wide', 'ANALYZE') AS node WHERE node ? 'Batches';
SHOW work_mem;
RESET work_mem;
RESET enable_nestloop;
RESET enable_mergejoin;
SELECT fate(:'total');
SET cbo.reexecution_overlay = 'enable_nestloop=off, cbo.join_shape = left_deep';
SELECT fate(:'total'), algorithms_run(:'total');
SET cbo.reexecution_strategies = reoptimize;
SELECT fate(:'total');
RESET cbo.reexecution_strategies;
RESET cbo.reexecution_overlay;

SET cbo.reexecution_strategies = 'reoptimize, pray';
SET cbo.reexecution_overlay = 'work_mem';
SET cbo.reexecution_overlay = 'enable_sort = plenty';
SET cbo.reexecution_overlay = 'no_such_setting = 1';
SET cbo.reexecution_overlay = 'search_path = public';
SET cbo.reexecution_overlay = 'role = postgres';

-- Never where a second run could be told from the first, nor for a cursor.
CREATE SEQUENCE calls;
CREATE FUNCTION noisy_sum(total bigint, value int) RETURNS bigint LANGUAGE sql VOLATILE
    AS 'SELECT total + value';
CREATE AGGREGATE noisy(int) (sfunc = noisy_sum, stype = bigint, initcond = 0);
CREATE FUNCTION ticket(region int, number bigint DEFAULT nextval('calls')) RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN number; END';
CREATE TABLE totals (total bigint);
SELECT reruns() AS before \gset
SELECT max(nextval('calls') + 0 * c.region) :joined;
SELECT noisy(c.region) :joined;
SELECT max(ticket(c.region)) :joined;
SELECT count(*) FROM (SELECT c.region :joined FOR KEY SHARE OF c) AS locked;
INSERT INTO totals :total;
WITH gone AS (DELETE FROM totals RETURNING *) :total;
CREATE TABLE copied AS :total;
BEGIN;
DECLARE slowly NO SCROLL CURSOR FOR :total;
FETCH ALL FROM slowly;
COMMIT;
SELECT reruns() - :before;

-- What was observed serves the next run, of these constants only.
RESET cbo.remember_observed_rows;
\set other :total ' AND o.id > 1'
SELECT fate(:'total');
SELECT fate(:'total'), algorithms(:'total'), sources(:'total');
SELECT algorithms(:'other');

-- Nor does it serve another role.
CREATE ROLE regress_cbo_reader;
GRANT SELECT ON orders, customers TO regress_cbo_reader;
SET ROLE regress_cbo_reader;
SELECT algorithms(:'total');
RESET ROLE;

-- Until the statistics change.
SELECT count(*) FROM cbo.analyze('customers');
SELECT algorithms(:'total');

-- A cached plan is made anew.
PREPARE fixed AS :total;
SELECT reruns() AS before \gset
EXECUTE fixed;
EXECUTE fixed;
SELECT reruns() - :before;
CREATE FUNCTION cached_fate(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) EXECUTE ' || call INTO plan;
    RETURN coalesce(plan #>> '{0,Plan,Outcome}', 'ran once');
END $$;
SELECT cached_fate('fixed');

-- A generic plan stays for the values that it suits.
SET plan_cache_mode = force_generic_plan;
PREPARE generic(int) AS :total AND o.id + 0 < $1;
SELECT cached_fate('generic(100000)');
SELECT cached_fate('generic(100000)');
SELECT cached_fate('generic(10)');
EXECUTE generic(100000);

-- Its second plan is generic too, and so computes nothing that no row reaches.
PREPARE guarded(int) AS SELECT sum(CASE WHEN o.id < 0 THEN 1 / $1 ELSE c.region END) :joined
    AND ($1 = 0 OR o.id > 1 / $1);
SELECT cached_fate('guarded(0)');
EXECUTE guarded(0);
SET cbo.enable = off;
EXECUTE guarded(0);
RESET cbo.enable;

-- A plan that was late for its LIMIT, and was waited for, is not made anew.
CREATE INDEX orders_in_order ON orders (id);
SET cbo.estimate_factor = 1;
SET seq_page_cost = 20; -- The other plan is dear, so the wait is long.
PREPARE late(int) AS SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer
    WHERE c.region < 3 AND (o.id + c.id + o.id / $1) % 2 >= 1 ORDER BY o.id LIMIT 3;
SELECT cached_fate('late(8000)'), cached_fate('late(8000)');
RESET seq_page_cost;
SET cbo.estimate_factor = 0.01;
DROP INDEX orders_in_order;
RESET plan_cache_mode;

-- What a policy lets through may differ between sessions of one role, so it is not remembered.
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY recent ON orders USING (id > 10);
SET ROLE regress_cbo_reader;
SELECT fate(:'total'), is_right(:'total');
SELECT fate(:'total');
RESET ROLE;

-- A correction after which the statement is far slower is undone, and none follows.
CREATE TABLE knobs AS SELECT 2 AS kinds, 1 AS steps;
\set tuned 'SELECT sum(o.id + c.region) FROM orders o JOIN customers c ON c.id = o.customer '
\set tuned :tuned 'WHERE o.id % 100 < (SELECT max(kinds) FROM knobs, generate_series(1, steps))'
CREATE FUNCTION expected_orders(query text) RETURNS float8 LANGUAGE sql AS $$
    SELECT (node -> 'Rows')::float8 FROM nodes(query) AS node WHERE node ->> 'Alias' = 'o'
$$;
BEGIN;
SET LOCAL cbo.force_rewrites = on;
SET LOCAL cbo.estimate_factor = 0.01;
ALTER TABLE orders DISABLE ROW LEVEL SECURITY;
SELECT fate(:'tuned') LIKE '%ran again%';
SELECT expected_orders(:'tuned') AS proven \gset
UPDATE knobs SET kinds = 100, steps = 4000000;
SELECT fate(:'tuned') LIKE '%ran again%';
UPDATE knobs SET steps = 1;
SELECT expected_orders(:'tuned') = :proven, fate(:'tuned');
ROLLBACK;

DEALLOCATE ALL;
DROP OWNED BY regress_cbo_reader;
DROP ROLE regress_cbo_reader;
\i :teardown
