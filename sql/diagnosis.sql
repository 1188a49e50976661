-- What EXPLAIN (CBO) says beyond the tree, its picture, and cbo.compare().
\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

CREATE FUNCTION section(query text, options text DEFAULT 'ANALYZE') RETURNS jsonb LANGUAGE sql AS $$
    SELECT explained(query, options) -> 'CBO'
$$;
CREATE FUNCTION advice(query text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT line FROM cbo.explain(query, 'ANALYZE') AS line WHERE line ~ '^  (Diagnosis|Remedy):'
$$;
CREATE FUNCTION wrong_nodes(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(concat(node ->> 'Operation', ' ', node -> 'Tables'), ', '), 'none')
    FROM nodes(query, 'ANALYZE') AS node WHERE node ? 'Wrong By'
$$;

CREATE TABLE regions AS SELECT n AS id, 'region ' || n AS name FROM generate_series(0, 9) n;
CREATE TABLE "Shop's" AS
SELECT n AS id, n % 10 AS region, 'basic' AS tier FROM generate_series(0, 1999) n;
CREATE TABLE sales (shop int, amount float8, day int) PARTITION BY RANGE (day);
CREATE TABLE sales_1 PARTITION OF sales FOR VALUES FROM (0) TO (10);
CREATE TABLE sales_2 PARTITION OF sales FOR VALUES FROM (10) TO (20);
CREATE TABLE sales_3 PARTITION OF sales FOR VALUES FROM (20) TO (30);
INSERT INTO sales SELECT n % 2000, n / 7.0, n % 30 FROM generate_series(1, 18000) n;
ALTER TABLE "Shop's" ADD PRIMARY KEY (id);
CALL gather('regions', '"Shop''s"', 'sales');
SET cbo.aggregate_pushdown = off;
SET cbo.reexecution = off;
SET cbo.sampling_effort = 1e6;
\set report 'SELECT name, sum(amount) FROM sales s JOIN "Shop''s" p ON p.id = s.shop JOIN regions r ON r.id = p.region WHERE day < 20 AND r.id < 3 GROUP BY name'

-- Conditions and columns go by their real names.
SELECT key, value FROM nodes(:'report') AS node, jsonb_each_text(node)
WHERE key IN ('Project', 'Group By', 'Aggregates', 'Condition', 'Filter') ORDER BY 1, 2;
SELECT node ->> 'Search' FROM nodes('SELECT * FROM "Shop''s" WHERE id = 5') AS node;

-- The arithmetic of each estimate, the parts of its cost, and the next best plan.
SELECT node -> 'Tables', node -> 'Rows', node ->> 'Estimate' FROM nodes(:'report') AS node
WHERE node ->> 'Operation' = 'Join' OR node ->> 'Alias' = 'r' ORDER BY 2;
SELECT bool_and(abs((node -> 'CPU Cost')::float8 + (node -> 'I/O Cost')::float8
                    + (node -> 'Network Cost')::float8 - (node -> 'Cost')::float8) < 0.05),
       bool_and((node -> 'I/O Cost')::float8 > 0 AND (node -> 'Network Cost')::float8 = 0)
FROM nodes(:'report') AS node;
BEGIN;
SET LOCAL max_parallel_workers_per_gather = 2;
SET LOCAL parallel_setup_cost = 1;
SET LOCAL min_parallel_table_scan_size = 0;
SELECT (section('SELECT sum(amount) FROM sales', 'COSTS') #> '{Tree,Network Cost}')::float8 >= 1;
ROLLBACK;
SELECT search ->> 'Runner-up' ~ '^\(\(\w \w+ \w\) \w+ \w\)$|^\(\w \w+ \(\w \w+ \w\)\)$',
       (search -> 'Runner-up Cost Ratio')::float8 >= 1
FROM jsonb_array_elements(section(:'report', 'COSTS') -> 'Searches') AS search;
SELECT section(:'report', 'COSTS OFF')::text ~ 'Runner-up|Estimate|Cost';

-- VERBOSE: partitions, and the statistics of each column that is read.
SELECT cbo.drop_stats('regions'), cbo.analyze('regions', '{id}');
SELECT regexp_replace(line, '\d+ s old', 'N s old') FROM cbo.explain(:'report', 'VERBOSE') AS line
WHERE line ~ '^  Table:|^    (Partitions [KP]|Statistics|Column)';
SELECT entry -> 'Partitions Kept', entry -> 'Partitions Pruned', entry #> '{Statistics,0}' ? 'Age Seconds'
FROM jsonb_array_elements(section(:'report', 'VERBOSE') -> 'Tables') AS entry WHERE entry ->> 'Alias' = 's';
SELECT cbo.analyze('regions');

-- Right estimates draw no advice, nor do rows that a LIMIT left unread.
SELECT advice(:'report');
SELECT wrong_nodes('SELECT * FROM sales JOIN "Shop''s" ON id = shop LIMIT 1'),
       wrong_nodes('SELECT FROM regions WHERE EXISTS (SELECT FROM sales WHERE day >= id)');

-- The lowest wrong node is marked, and not the join above it. Each remedy is a statement that works.
SET cbo.dynamic_sampling = off;
SELECT cbo.drop_stats('"Shop''s"');
UPDATE "Shop's" SET tier = 'gold' WHERE id < 500;
\set gold 'SELECT count(amount) FROM sales s JOIN "Shop''s" p ON p.id = s.shop WHERE tier = ''gold'''
RESET cbo.sampling_effort;
SELECT wrong_nodes(:'gold');
SELECT advice(:'gold');
SELECT wrong_nodes((section(:'gold') #>> '{Remedies,-1,Statement}') || :'gold');

-- No hint is offered where its name would mean another table.
SELECT section(format('SELECT (SELECT count(*) FROM "Shop''s" %s WHERE tier = ''gold'') FROM regions p', alias))
       #>> '{Remedies,-1,Statement}'
FROM unnest('{q,p}'::text[]) AS alias;

-- The picture colours that node alone, and keeps names and constants as text.
SELECT count(*) FILTER (WHERE line ~ 'fillcolor="#f8'), min(line) FILTER (WHERE line ~ 'fillcolor="#f8') ~ 'Shop',
       count(*) FILTER (WHERE line ~ '->.*penwidth') > 2, count(*) FILTER (WHERE line ~ 'Time|Seq Scan')
FROM cbo.explain(:'gold', 'ANALYZE, FORMAT DOT') AS line;
EXPLAIN (CBO, FORMAT DOT, COSTS OFF) SELECT FROM regions "a""]" WHERE name = E'\\"];\n&lt;<b>';

SELECT section(:'gold') #>> '{Remedies,0,Statement}' \gexec
SET cbo.sampling_effort = 1e6;
SELECT wrong_nodes(:'gold');

-- A join that went in batches gets the threshold that would hold it.
BEGIN;
SET LOCAL work_mem = '64kB';
SET LOCAL enable_mergejoin = off;
SET LOCAL enable_partitionwise_join = off;
SELECT advice('SELECT count(a.amount + b.amount) FROM sales a JOIN sales b USING (amount)');
ROLLBACK;

-- cbo.compare
SELECT item, differs FROM cbo.compare(:'gold', run => true) WHERE item !~ 'rows of .*,|plan$|order';
SELECT postgres::int < 10, pg_cbo FROM cbo.compare(:'gold') WHERE item = 'estimated rows of p';
SELECT postgres, pg_cbo FROM cbo.compare('SELECT * FROM regions WHERE id = 1') WHERE item = 'plan';
SELECT differs FROM cbo.compare(:'report', true) WHERE item = 'result';
SELECT differs FROM cbo.compare('SELECT current_setting(''cbo.enable'')', true) WHERE item = 'result';
SELECT differs FROM cbo.compare('SELECT nullif('''', repeat(''x'', length(current_setting(''cbo.enable'')) - 2))', true)
WHERE item = 'result';

-- It changes nothing: not data, not temporary tables, not settings.
\set VERBOSITY terse
CREATE TEMP TABLE scratch (n int);
CREATE FUNCTION scribble(target regclass) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('application_name', 'scribbled', false);
    EXECUTE format('INSERT INTO %s VALUES (1)', target);
    RETURN 1;
END $$;
SELECT count(*) > 0 FROM cbo.compare('DELETE FROM regions');
SELECT cbo.compare('DELETE FROM regions', true);
SELECT cbo.compare('SELECT 1 INTO copied', true);
SELECT cbo.compare('WITH gone AS (DELETE FROM regions) SELECT 1', true);
SELECT cbo.compare('SELECT scribble(''regions'')', true);
SELECT cbo.compare('SELECT 1; SELECT 2');
SELECT count(*) > 0 FROM cbo.compare('SELECT scribble(''scratch'')', true);
SELECT (SELECT count(*) FROM regions), (SELECT count(*) FROM scratch),
       current_setting('application_name') = 'scribbled', current_setting('cbo.enable');
DROP TABLE scratch;

\i :teardown
