SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
SET cbo.autogather = off;
RESET client_min_messages;
\pset format unaligned

-- Counts are close at every size, and nulls are not counted.
SELECT n, abs(cbo.hll_count(cbo.hll_agg(nullif(i, 0))) - n) <= n / 100 AS within_1_percent
FROM unnest('{0, 1, 10, 1000, 300000}'::int[]) n, generate_series(0, n) i GROUP BY n ORDER BY n;
SELECT cbo.hll_count(cbo.hll_agg(1)) AS no_rows WHERE false;

-- Values that the server's own hashes confuse are told apart.
SELECT cbo.hll_count(cbo.hll_agg(i::bigint << 32 | i)) AS packed_keys,
       cbo.hll_count(cbo.hll_agg(i - 10.5)) AS signed_numerics
FROM generate_series(1, 20) i;

-- Equal values are one value.
SELECT cbo.hll_count(cbo.hll_agg(n)) AS numerics, cbo.hll_count(cbo.hll_agg(f)) AS floats,
       cbo.hll_count(cbo.hll_agg(c)) AS padded, cbo.hll_count(cbo.hll_agg(t)) AS intervals
FROM (VALUES (0.5, 0::float8, 'a'::bpchar, interval '1 day'),
             (0.500, '-0', 'a  ', '24 hours'),
             (round(0.5, 200), 0, 'a ', '1440 minutes')) v (n, f, c, t);
SELECT cbo.hll_agg(i::int2)::text = cbo.hll_agg(i::int8)::text AS integers_agree,
       cbo.hll_agg(i::float4)::text = cbo.hll_agg(i::float8)::text AS floats_agree,
       cbo.hll_agg(i::text)::text = cbo.hll_agg(i::varchar)::text AS strings_agree
FROM generate_series(-100, 100) i;

-- A type without a hash is counted by its bytes.
SELECT cbo.hll_count(cbo.hll_agg(point(i % 3, 0))) AS points,
       cbo.hll_count(cbo.hll_agg(to_json(i % 4))) AS json
FROM generate_series(1, 100) i;

-- A union is the sketch of all the values, at the lower precision.
CREATE TABLE visits AS SELECT i % 7 AS day, i % 50000 AS visitor FROM generate_series(1, 100000) i;
CREATE TABLE daily AS SELECT day, cbo.hll_agg(visitor) AS visitors FROM visits GROUP BY day;
SELECT cbo.hll_agg(visitor) AS whole FROM visits \gset
SELECT cbo.hll_union(visitors)::text = :'whole' AS union_is_whole FROM daily;
SET cbo.ndv_error = 10;
INSERT INTO daily SELECT 7, cbo.hll_agg(1) UNION ALL SELECT 8, NULL;
SELECT cbo.hll_union(visitors)::text = (SELECT cbo.hll_agg(visitor)::text FROM visits) AS coarser
FROM daily;
RESET cbo.ndv_error;

-- Parallel workers give the same sketch.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 2;
EXPLAIN (COSTS OFF) SELECT cbo.hll_agg(visitor) FROM visits;
SELECT cbo.hll_agg(visitor)::text = :'whole' AS parallel_is_serial FROM visits;
RESET ALL;

-- The stored sketch is that of the column.
SELECT cbo.sketch('visits', 'visitor') IS NULL AS missing;
SELECT cbo.analyze('visits');
SELECT cbo.sketch('visits', 'visitor')::text = :'whole' AS stored_is_computed;

-- Input and output. These bytes must not change: users store them.
SELECT :'whole'::cbo.hll::text = :'whole' AS round_trip;
SELECT cbo.hll_agg(1), cbo.hll_agg('a string of some length'::text), cbo.hll_send(cbo.hll_agg(1));
SELECT ''::cbo.hll;
SELECT 'garbage'::cbo.hll;
SELECT '\x01ff0100'::cbo.hll;
SELECT '\x0110000001'::cbo.hll;
SELECT '\x01100100ffffffff'::cbo.hll;
SELECT '\x011001008100000041000000'::cbo.hll;
SELECT cbo.hll_count('\x010400003d3d3d3d3d3d3d3d3d3d3d3d3d3d3d3d') AS saturated;

DROP TABLE visits, daily;
DROP EXTENSION pg_cbo;
