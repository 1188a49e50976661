SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
SET cbo.autogather = off;
RESET client_min_messages;
\pset format unaligned

CREATE TABLE small (id int, name text, price numeric, nothing date);
INSERT INTO small VALUES (1, 'pear', 1.5), (2, 'fig', 1.50), (3, 'pear', -1.5), (4, NULL, 7);
SELECT column_name, state, reason FROM cbo.describe('small');
SELECT cbo.analyze('small');
SELECT column_name, data_type, rows, nulls, ndv, min, max, round(avg_width::numeric, 2) AS avg_width,
       max_width, hot_keys, hot_counts, quantiles
FROM cbo.column_stats WHERE relation = 'small'::regclass;
SELECT rows, pages, raw_bytes, total_bytes = pg_table_size(relation) AS total_bytes, sample_rows
FROM cbo.table_stats;

-- More rows than the sample holds, and more keys than there are counters.
CREATE TABLE large AS
SELECT i AS id, 200000 / i AS steep,
       floor(power(100000, i::bigint * 7919 % 200003 / 200003.0::float8))::int AS skewed,
       CASE WHEN i % 50 = 0 THEN 'user' || 100000 / i END AS sparse
FROM generate_series(1, 200000) i;
SELECT cbo.analyze('large');
CREATE VIEW cells AS
SELECT column_name, value, count(*) FROM large,
LATERAL (VALUES ('id', id::text), ('steep', steep::text), ('skewed', skewed::text),
                ('sparse', sparse)) v (column_name, value)
WHERE value IS NOT NULL GROUP BY 1, 2;
SELECT column_name, rows, nulls, min, max, abs(ndv - truth) <= truth / 100 AS ndv_close,
       cardinality(hot_keys) AS hot_keys
FROM cbo.column_stats JOIN (SELECT column_name, count(*) AS truth FROM cells GROUP BY 1) t
     USING (column_name)
WHERE relation = 'large'::regclass ORDER BY 1;
SELECT s.column_name, bool_and(hot.count BETWEEN 0.9 * c.count AND c.count) AS counts_close
FROM cbo.column_stats s CROSS JOIN unnest(hot_keys, hot_counts) hot (value, count)
     LEFT JOIN cells c ON (c.column_name, c.value) = (s.column_name, hot.value)
WHERE relation = 'large'::regclass GROUP BY 1 ORDER BY 1;
SELECT max(abs(value::int / 2000.0 - (rank - 1))) < 2.5 AS quantiles_close
FROM cbo.column_stats, unnest(quantiles) WITH ORDINALITY q (value, rank)
WHERE relation = 'large'::regclass AND column_name = 'id';

-- The same data gives the same statistics.
CREATE VIEW figures AS
SELECT md5(string_agg((ndv, hot_keys, hot_counts, quantiles)::text, '')) AS digest
FROM cbo.column_stats WHERE relation = 'large'::regclass;
SELECT digest FROM figures \gset
SELECT cbo.analyze('large');
SELECT digest = :'digest' AS same FROM figures;

-- Gathering one column samples all anew, so that their rows stay aligned as in a full gather.
CREATE VIEW samples AS
SELECT md5(string_agg(substr(data, CASE chunk WHEN 0 THEN 49 ELSE 1 END), '' ORDER BY attnum, chunk))
       AS digest
FROM cbo.stored_rows() WHERE relid = 'large'::regclass AND kind = 4;
SELECT digest AS old FROM samples \gset
DELETE FROM large WHERE id = 5;
SELECT cbo.analyze('large', '{steep}');
SELECT digest AS partial FROM samples \gset
SELECT cbo.analyze('large');
SELECT digest <> :'old' AS renewed, digest = :'partial' AS aligned FROM samples;

-- The sample obeys its setting and the memory limit.
SET cbo.sample_rows = 0;
SELECT cbo.analyze('large');
SELECT sample_rows, quantiles FROM cbo.table_stats JOIN cbo.column_stats USING (relation)
WHERE relation = 'large'::regclass AND column_name = 'id';
RESET cbo.sample_rows;
SET maintenance_work_mem = '2MB';
SELECT cbo.analyze('large');
SELECT rows, sample_rows BETWEEN 2000 AND 20000 AS smaller FROM cbo.table_stats
WHERE relation = 'large'::regclass;
RESET maintenance_work_mem;

-- A table that fits the sample is counted exactly.
CREATE TABLE medium AS SELECT i % 41234 AS a, md5((i % 30001)::text) AS b
FROM generate_series(1, 60000) i;
SELECT cbo.analyze('medium');
SELECT column_name, ndv FROM cbo.describe('medium');

-- Chosen columns: the others keep their figures.
INSERT INTO small VALUES (5, 'plum');
SELECT cbo.analyze('small', '{name}');
SELECT column_name, rows, ndv FROM cbo.describe('small');
SELECT cbo.drop_stats('small');
SELECT cbo.analyze('small', '{price, id, id}');
SELECT column_name, state, reason FROM cbo.describe('small');

-- Every kind of type, with values that are compressed, external or added later.
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE TYPE shape AS (p point);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE types AS
SELECT i % 2 = 0 AS bool, (i - 2)::int2 AS int2, i::int8 << 40 AS int8, (i - 2.5)::float4 AS float4,
       chr(96 + i)::"char" AS byte, ('n' || i)::name AS name, ('c' || i)::char(4) AS bpchar,
       i::oid AS oid, i::text::xid AS xid, format('(%s,1)', i)::tid AS tid,
       md5(i::text)::uuid AS uuid, ('10.0.0.' || i)::inet AS inet, i::bit(3) AS bit,
       time '10:00' + i * interval '1 hour' AS time, (enum_range(NULL::mood))[i] AS enum,
       (i, 'x')::pair AS pair, ROW(point(i, i))::shape AS shape, i::positive AS domain,
       ARRAY[i, NULL] AS array, ARRAY[to_json(i)] AS json_array, int4range(i, 9) AS range,
       to_json(i) AS json, to_jsonb(i) AS jsonb, point(i, 0) AS point, ('w' || i)::tsvector AS words,
       repeat(i::text, 1000) AS widest_kept, repeat(i::text, 1000000) AS compressed,
       (SELECT string_agg(md5((i * j)::text), '') FROM generate_series(1, 2000) j) AS external
FROM generate_series(1, 3) i, generate_series(1, 2) twice;
ALTER TABLE types DROP oid, ADD added text DEFAULT 'late';
SELECT cbo.analyze('types');
SELECT column_name, ndv, left(min, 12) AS min, left(max, 12) AS max, max_width, hot_counts,
       cardinality(quantiles) AS quantiles
FROM cbo.column_stats WHERE relation = 'types'::regclass;

-- No rows, no columns, and as many columns as there can be.
CREATE TABLE no_rows (a int);
CREATE TABLE no_columns AS SELECT FROM generate_series(1, 3);
SELECT format('CREATE TABLE widest AS SELECT %s FROM generate_series(1, 300) i',
              string_agg(format('i %% %s AS c%1$s', n), ', ')) AS create_widest
FROM generate_series(1, 1600) n \gset
:create_widest;
CREATE TEMPORARY TABLE temporary AS SELECT 1 AS a;
CREATE MATERIALIZED VIEW filled AS SELECT id FROM small;
CREATE MATERIALIZED VIEW unfilled AS SELECT id FROM small WITH NO DATA;
SELECT cbo.analyze();
SELECT relation, rows FROM cbo.table_stats ORDER BY relation::text COLLATE "C";
SELECT count(*) FILTER (WHERE ndv = least(300, substr(column_name, 2)::int)) AS exact
FROM cbo.describe('widest');

-- Bad input changes nothing.
CREATE INDEX small_id ON small (id);
SELECT md5(string_agg(data, '' ORDER BY relid, kind, attnum, chunk)) AS stored
FROM cbo.stored_rows() \gset
SELECT cbo.analyze('cells');
SELECT cbo.analyze('small_id');
SELECT cbo.analyze('unfilled');
SELECT cbo.analyze('pg_class');
SELECT cbo.analyze(0::regclass);
SELECT cbo.analyze('small', '{id, ID}');
SELECT cbo.analyze('small', '{ctid}');
SELECT cbo.analyze('small', '{id, NULL}');
SELECT cbo.analyze(columns => '{id}');
SELECT cbo.drop_stats(NULL);
SELECT cbo.drop_stats('cells');
SELECT * FROM cbo.describe('small_id');
SELECT cbo.sketch('small', 'absent');
BEGIN READ ONLY;
SELECT cbo.analyze('small');
ROLLBACK;
SELECT md5(string_agg(data, '' ORDER BY relid, kind, attnum, chunk)) = :'stored' AS unchanged
FROM cbo.stored_rows();

DROP VIEW cells, figures, samples;
DROP MATERIALIZED VIEW filled, unfilled;
DROP TABLE small, medium, large, types, no_rows, no_columns, widest, temporary;
DROP TYPE mood, pair, shape, positive;
SELECT count(*) AS left_over FROM cbo.stored_rows();
DROP EXTENSION pg_cbo;
