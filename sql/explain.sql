CREATE EXTENSION pg_cbo;
SET cbo.aggregate_pushdown = off;
SET cbo.semijoin_reduction = off;
SET max_parallel_workers_per_gather = 0;
\pset format unaligned

CREATE TABLE regions (id int PRIMARY KEY, name text);
CREATE TABLE customers (id int PRIMARY KEY, region_id int);
CREATE TABLE orders (id int, customer_id int, amount int);
CREATE TABLE visits (customer_id int, day int) PARTITION BY RANGE (day);
CREATE TABLE visits_early PARTITION OF visits FOR VALUES FROM (0) TO (10);
CREATE TABLE visits_late PARTITION OF visits FOR VALUES FROM (10) TO (20);
INSERT INTO regions SELECT i, 'region ' || i FROM generate_series(0, 9) AS i;
INSERT INTO customers SELECT i, i % 10 FROM generate_series(0, 99) AS i;
INSERT INTO orders SELECT i, i % 100, i % 7 FROM generate_series(1, 10000) AS i;
INSERT INTO visits SELECT i % 100, i % 20 FROM generate_series(1, 2000) AS i;
ANALYZE regions, customers, orders, visits;
DO $$ BEGIN
    PERFORM cbo.analyze(name) FROM unnest('{regions,customers,orders,visits}'::regclass[]) AS name;
END $$;

CREATE FUNCTION section(query text, options text DEFAULT 'COSTS') RETURNS jsonb LANGUAGE sql AS $$
    SELECT plan::jsonb -> 0 -> 'CBO' FROM cbo.explain(query, options || ', FORMAT JSON') AS plan
$$;
CREATE FUNCTION nodes(query text, options text DEFAULT 'COSTS') RETURNS SETOF jsonb
LANGUAGE sql AS $$
    SELECT jsonb_path_query(section(query, options), 'strict $.Tree.** ? (exists (@.Operation))')
$$;
-- Scans and joins, in an order that does not depend on the plan.
CREATE FUNCTION sources(query text)
RETURNS TABLE (operation text, relation text, tables text, source text) LANGUAGE sql AS $$
    SELECT node ->> 'Operation', node ->> 'Relation Name', node ->> 'Tables' COLLATE "C",
           node ->> 'Source'
    FROM nodes(query) AS node
    WHERE node ->> 'Operation' IN ('Scan', 'Join', 'Append')
    ORDER BY 1, 3, 2
$$;
-- The lines of the section, with the numbers that depend on the server masked.
CREATE FUNCTION lines(query text, options text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT regexp_replace(regexp_replace(line, '(cost=|, at ).*( source| times)', '\1N\2'),
                          '\d+ of \d+ steps', 'N of N steps')
    FROM (SELECT line, bool_or(line = 'CBO:') OVER (ORDER BY number) AS is_in_section
          FROM cbo.explain(query, options) WITH ORDINALITY AS output (line, number)) AS numbered
    WHERE is_in_section
$$;

-- This estimator names one source for everything, and its numbers are known.
SET cbo.estimator = hive;
SET enable_nestloop = off;
SET enable_mergejoin = off;
\set two 'SELECT * FROM orders o JOIN customers c ON c.id = o.customer_id'
\set three :two ' JOIN regions r ON r.id = c.region_id WHERE r.name = ''region 3'''

-- Text
EXPLAIN (CBO, COSTS OFF) :two;
SELECT lines(:'three', 'ANALYZE, SUMMARY OFF');
SELECT lines('SELECT count(*) FROM orders "O 1" LEFT JOIN regions ON amount = regions.id
              WHERE name IS DISTINCT FROM ''''', 'VERBOSE, COSTS OFF');

-- Without the option, or with it off, there is no section.
EXPLAIN (COSTS OFF) SELECT 1;
EXPLAIN (CBO off, COSTS OFF) SELECT 1;
EXPLAIN (CBO maybe) SELECT 1;

-- The structured formats. PostgreSQL's part is as without the option.
SELECT jsonb_pretty(section(:'two', 'COSTS OFF, VERBOSE'));
CREATE FUNCTION plain_json(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN plan;
END $$;
SELECT plan::jsonb #- '{0,CBO}' = plain_json(:'three') AS is_same
FROM cbo.explain(:'three', 'FORMAT JSON') AS plan;
SELECT (search -> 'Steps')::int BETWEEN 1 AND (search -> 'Budget Steps')::bigint AS is_in_budget
FROM jsonb_array_elements(section(:'three') -> 'Searches') AS search;
SELECT plan ~ '<CBO>\s*<Planner>pg_cbo</Planner>.*</CBO>\s*</Query>' AS has_section
FROM cbo.explain(:'two', 'FORMAT XML') AS plan;
SELECT plan ~ '\n  CBO: \n    Planner: "pg_cbo"' AS has_section
FROM cbo.explain(:'two', 'FORMAT YAML') AS plan;

-- Partitions count as their table, also when the Append is dropped.
SELECT * FROM sources('SELECT * FROM visits v JOIN customers c ON c.id = v.customer_id');
SELECT * FROM sources('SELECT * FROM visits v JOIN customers c ON c.id = v.customer_id
                       WHERE day < 10');

-- A subquery counts as one table, also when the Subquery Scan is dropped.
\set subquery 'SELECT * FROM regions r JOIN (SELECT region_id, count(*) FROM orders o '
\set subquery :subquery 'JOIN customers c ON c.id = o.customer_id GROUP BY 1) s ON region_id = r.id'
SELECT * FROM sources(:'subquery');
SELECT search -> 'Tables' AS searched
FROM jsonb_array_elements(section(:'subquery') -> 'Searches') AS search;

-- An outer join is no table.
SELECT * FROM sources('SELECT * FROM orders o LEFT JOIN customers c ON c.id = o.customer_id');

-- CTEs and subplans
SELECT node ->> 'Subplan Name' AS subplan, node -> 'Tables' AS tables, node ->> 'Source' AS source,
       node -> 'Actual Rows' AS actual_rows, node -> 'Actual Loops' AS loops
FROM nodes($$
    WITH w AS MATERIALIZED (SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer_id)
    SELECT ARRAY(SELECT name FROM customers c2 JOIN regions r ON r.id = c2.region_id
                 WHERE c2.id < w.id),
           CASE WHEN w.id < 0 THEN (SELECT sum(id) FROM regions r2) END
    FROM w WHERE w.id <= 2$$, 'ANALYZE') AS node
WHERE node ? 'Subplan Name'
ORDER BY 1;

-- A parallel node's rows are those of all processes.
BEGIN;
SET LOCAL max_parallel_workers_per_gather = 2;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SELECT node -> 'Tables' AS tables, node -> 'Parallel' AS parallel, node -> 'Rows' AS rows,
       node -> 'Actual Rows' AS actual_rows, node -> 'Actual Loops' AS loops
FROM nodes('SELECT count(*) FROM orders o JOIN customers c ON c.id = o.customer_id', 'ANALYZE') node
WHERE node ->> 'Operation' = 'Join' OR node ->> 'Alias' = 'o';
-- The executor notes a hash table's copies in the plan, which must still be known by its record.
PREPARE copied AS
SELECT /*+ MAPJOIN(c) */ max(o.id + c.id) FROM orders o JOIN customers c ON c.id = o.customer_id;
SELECT s ->> 'Planner' AS planner, jsonb_path_query_first(s, '$.**."Build Copies"') AS copies
FROM section('EXECUTE copied') AS s;
-- A conditional join's build side may be gathered from workers. A temporary table cannot be.
CREATE TEMP TABLE wanted ON COMMIT DROP AS SELECT generate_series(1, 50000) AS id;
ANALYZE wanted;
SET LOCAL cbo.force_rewrites = on;
SET LOCAL cbo.estimate_factor = 100;
SET LOCAL cbo.reexecution = off;
SELECT node -> 'Parallel' AS parallel, node ->> 'Branch Taken' AS branch,
       node -> 'Actual Rows' AS actual_rows, node -> 'Actual Loops' AS loops
FROM nodes('SELECT * FROM wanted JOIN orders o USING (id) WHERE o.id % 50 = 1', 'ANALYZE') node
WHERE node ->> 'Alias' = 'o';
COMMIT;

-- Other statements
SELECT split_part(statement, ' ', 1) AS statement, s ->> 'Planner' AS planner,
       s #>> '{Tree,Operation}' AS operation, s #> '{Searches,0,Tables}' AS searched
FROM (VALUES
    ('INSERT INTO orders SELECT c.id FROM customers c JOIN regions r ON r.id = c.region_id'),
    ('UPDATE orders o SET amount = 0 FROM customers c WHERE c.id = o.customer_id'),
    ('DELETE FROM orders o USING customers c WHERE c.id = o.customer_id'),
    ('MERGE INTO orders o USING customers c ON c.id = o.customer_id WHEN MATCHED THEN DELETE'),
    ('CREATE TABLE copy AS SELECT amount FROM orders o JOIN customers c ON c.id = o.customer_id'),
    ('DECLARE pending CURSOR FOR ' || :'two')
) AS example (statement), section(statement) AS s;

-- The arithmetic of a scan is not repeated on the node that changes its table.
SELECT node ->> 'Operation' AS operation, node ? 'Estimate' AS has_estimate
FROM nodes('DELETE FROM orders WHERE amount = 3') node;

-- Each statement that a rule makes has its own section.
CREATE TABLE inbox (id int);
CREATE RULE forward AS ON INSERT TO inbox DO ALSO
    DELETE FROM orders o USING customers c WHERE c.id = o.customer_id;
PREPARE ruled AS INSERT INTO inbox VALUES (1);
SELECT jsonb_path_query_array(plan::jsonb, '$[*].CBO.Tree.Operation') AS operations,
       jsonb_path_query_array(plan::jsonb, '$[*].CBO.Searches[*]."Table Count"') AS searches
FROM unnest(ARRAY['INSERT INTO inbox VALUES (1)', 'EXECUTE ruled']) AS statement,
     cbo.explain(statement, 'FORMAT JSON') AS plan;

-- Prepared statements: a custom plan, a new generic plan, and a cached one.
PREPARE by_amount (int) AS
SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer_id WHERE amount < $1;
SELECT * FROM sources('EXECUTE by_amount(3)');
SET plan_cache_mode = force_generic_plan;
SELECT lines('EXECUTE by_amount(3)', 'COSTS OFF') LIMIT 3;
SELECT lines('EXECUTE by_amount(3)', 'COSTS OFF') LIMIT 4;
SELECT section('CREATE TABLE copy AS EXECUTE by_amount(1)', 'ANALYZE') #> '{Tree,Actual Rows}'
    AS actual_rows;
SELECT count(*) FROM copy;
RESET plan_cache_mode;
EXPLAIN (CBO) EXECUTE missing;

-- Starting a plan whose workers each build a hash table writes to that plan.
BEGIN;
SET LOCAL max_parallel_workers_per_gather = 2;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = '64kB';
PREPARE in_workers AS SELECT count(*) FROM orders o JOIN customers c ON c.id = o.customer_id;
SELECT plan::jsonb #>> '{0,CBO,Planner}' AS planner, plan LIKE '%"Gather"%' AS is_parallel
FROM cbo.explain('EXECUTE in_workers', 'FORMAT JSON') AS plan;
COMMIT;

-- What functions plan, run or explain on the way stays out of the section.
CREATE FUNCTION busy() RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    PERFORM section('SELECT * FROM customers x JOIN regions y ON y.id = x.region_id');
    EXECUTE 'EXPLAIN SELECT * FROM customers x JOIN regions y ON y.id = x.region_id';
    RETURN (SELECT count(*) FROM customers x JOIN regions y ON y.id = x.region_id);
END $$;
CREATE FUNCTION folded() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN busy(); END';
SELECT jsonb_path_query_array(section(statement, 'ANALYZE'), '$.Searches[*].Tables') AS searches
FROM unnest(ARRAY[:'two' || ' WHERE amount < folded() AND o.id < (SELECT busy())',
                  'EXECUTE by_amount(busy())']) AS statement;

-- A cached EXPLAIN keeps its option.
DO $$
DECLARE
    plan json;
BEGIN
    FOR i IN 1..2 LOOP
        EXPLAIN (CBO, FORMAT JSON) SELECT * FROM customers JOIN regions USING (id) INTO plan;
        RAISE NOTICE '%', plan #>> '{0,CBO,Planner}';
    END LOOP;
END $$;

-- An error leaves nothing behind.
EXPLAIN (CBO) SELECT 1 / 0;
EXPLAIN (COSTS OFF) SELECT 1;

-- Warnings
SELECT section('SELECT * FROM copy a JOIN copy b USING (id)') -> 'Warnings' AS warnings;

-- cbo.explain takes one statement and a list of options.
SELECT cbo.explain('SELECT 1;', 'costs off -- a comment') LIMIT 2;
SELECT cbo.explain('');
SELECT cbo.explain('SELECT 1; DELETE FROM orders');
SELECT cbo.explain('DROP TABLE orders');
SELECT cbo.explain('EXPLAIN SELECT 1');
SELECT cbo.explain('SELECT FROM WHERE');
SELECT cbo.explain('SELECT 1', 'colour');
SELECT cbo.explain('SELECT 1', 'ANALYZE) DELETE FROM orders; EXPLAIN (COSTS');
SELECT cbo.explain('SELECT 1', 'ANALYZE) CREATE TABLE made (a');
SELECT count(*) FROM orders;

-- It has the caller's privileges.
CREATE ROLE regress_cbo_explain;
SET ROLE regress_cbo_explain;
SELECT cbo.explain('SELECT * FROM orders');
RESET ROLE;
DROP ROLE regress_cbo_explain;

-- Standing aside is never silent.
SET cbo.planning_budget = 0;
SELECT section(:'three') -> 'Stood Aside' AS stood_aside;
RESET cbo.planning_budget;
SET cbo.enable = off;
SELECT lines(:'two', 'COSTS OFF');
SELECT * FROM sources(:'two');
RESET cbo.enable;

DROP TABLE inbox, copy, regions, customers, orders, visits;
DROP FUNCTION section, nodes, sources, lines, plain_json, busy, folded;
DROP EXTENSION pg_cbo;
EXPLAIN (CBO, COSTS OFF) SELECT 1;
