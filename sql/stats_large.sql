-- Gathering in parallel, and from sampled blocks.
SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
RESET client_min_messages;

CREATE TABLE events WITH (autovacuum_enabled = off) AS
SELECT i AS id,
       i / 4 AS clustered,
       (i * 7919) % 5000 AS spread,
       CASE WHEN i % 3 = 0 THEN 'hot' ELSE 'key ' || i END AS skewed,
       'kind ' || i % 7 AS kind,
       CASE WHEN i % 50 = 0 THEN i END AS rare,
       point(i % 10, 0) AS unordered
FROM generate_series(1, 100000) i;

CREATE VIEW gathered AS
SELECT column_name, rows, nulls, ndv, min, max, avg_width, max_width, hot_keys, hot_counts,
       quantiles
FROM cbo.column_stats WHERE relation = 'events'::regclass;

SET cbo.sample_rows = 6000;
SET max_parallel_maintenance_workers = 0;
SELECT cbo.analyze('events');
CREATE TABLE alone AS TABLE gathered;

-- Workers give the same figures, but for which of many equally frequent keys count as hot.
SET max_parallel_maintenance_workers = 2;
SET maintenance_work_mem = '96MB';
SET min_parallel_table_scan_size = '1MB';
SET client_min_messages = debug1;
SELECT cbo.analyze('events');
RESET client_min_messages;
SELECT column_name, g.ndv,
       (g.rows, g.nulls, g.ndv, g.min, g.max, g.avg_width, g.max_width) IS NOT DISTINCT FROM
       (a.rows, a.nulls, a.ndv, a.min, a.max, a.avg_width, a.max_width) AS same,
       (g.hot_keys, g.hot_counts) IS NOT DISTINCT FROM (a.hot_keys, a.hot_counts) AS same_hot_keys
FROM gathered g JOIN alone a USING (column_name) ORDER BY 1;
SELECT sample_rows FROM cbo.table_stats WHERE relation = 'events'::regclass;
SELECT max(abs(value::int - (position - 1) * 1000)) < 3000 AS sample_is_uniform
FROM gathered, unnest(quantiles) WITH ORDINALITY q (value, position) WHERE column_name = 'id';

-- Each process needs 32 MB, and a temporary table can have no workers.
CREATE TEMP TABLE private AS SELECT id FROM events;
SET client_min_messages = debug1;
SELECT cbo.analyze('private');
SET maintenance_work_mem = '64MB';
SELECT cbo.analyze('events');
SET maintenance_work_mem = '63MB';
SELECT cbo.analyze('events');
RESET client_min_messages;

-- About a quarter of the blocks.
CREATE VIEW errors AS
SELECT column_name, abs(g.rows - a.rows) < 0.02 * a.rows AS rows,
       abs(g.nulls - a.nulls) <= 0.02 * a.nulls AS nulls, abs(g.ndv - a.ndv) < 0.1 * a.ndv AS ndv,
       g.hot_keys[1] = 'hot' AND abs(g.hot_counts[1] - a.hot_counts[1]) < 1000 AS hot_key,
       least(coalesce(cardinality(g.hot_keys), 0), 8) AS hot_keys
FROM gathered g JOIN alone a USING (column_name) ORDER BY 1;
SET cbo.full_scan_limit = '2MB';
SELECT cbo.analyze('events');
TABLE errors;
SELECT scanned_fraction BETWEEN 0.15 AND 0.35 AS sampled, sample_rows
FROM cbo.table_stats WHERE relation = 'events'::regclass;

SET maintenance_work_mem = '96MB';
SET client_min_messages = debug1;
SELECT cbo.analyze('events');
RESET client_min_messages;
TABLE errors;

-- The least limit still reads something.
SET cbo.full_scan_limit = 1;
SELECT cbo.analyze('events');
SELECT rows BETWEEN 80000 AND 120000 AS about FROM cbo.table_stats
WHERE relation = 'events'::regclass;

SET cbo.full_scan_limit = 0;
SELECT cbo.analyze('events');
SELECT rows, scanned_fraction FROM cbo.table_stats WHERE relation = 'events'::regclass;

DROP VIEW errors, gathered;
DROP TABLE events, alone, private;
DROP EXTENSION pg_cbo;
