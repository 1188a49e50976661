\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup
SET cbo.sampling_effort = 1000;

CREATE TABLE kinds AS SELECT i AS id, i % 100 AS kind FROM generate_series(0, 999) i;
CALL gather('kinds');
CREATE VIEW made_up AS
SELECT i AS id, CASE WHEN i % 2 = 0 THEN 0 ELSE i % 1000 END AS kind_id, i % 50 AS a, i % 50 AS b
FROM generate_series(1, 40000) i;
\set filter 'SELECT * FROM facts WHERE a = 3 AND b = 3'
\set join 'SELECT f.id FROM facts f JOIN kinds k ON k.id = kind_id WHERE kind = 0'

-- Another table access method is gathered through its own scan, and planning reads no blocks of it.
CREATE ACCESS METHOD regress_other TYPE TABLE HANDLER heap_tableam_handler;
CREATE TABLE facts USING regress_other WITH (autovacuum_enabled = off) AS TABLE made_up;
CREATE INDEX ON facts (id);
SELECT sources(:'filter'), sources('SELECT * FROM facts WHERE id BETWEEN 5 AND 50 AND a = b');
CALL gather('facts');
SELECT rows, scanned_fraction FROM cbo.table_stats WHERE relation = 'facts'::regclass;
SELECT accuracy(:'filter'), sources(:'filter');
SELECT accuracy(:'join'), answer(:'join') = stock_answer(:'join');
DELETE FROM facts WHERE id = 40000;
SELECT count(*), max(id) FROM facts;
DROP TABLE facts;
DROP ACCESS METHOD regress_other;

-- Another wrapper's table is sampled as for ANALYZE.
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
SELECT current_setting('data_directory') || '/regress_cbo_facts.tsv' AS file \gset
COPY (TABLE made_up) TO :'file';
CREATE FOREIGN TABLE facts (id int, kind_id int, a int, b int) SERVER files
OPTIONS (filename :'file');
SELECT answer(:'join') = stock_answer(:'join');
SET cbo.sample_rows = 5000;
CALL gather('facts');
SELECT rows, sample_rows, scanned_fraction FROM cbo.table_stats WHERE relation = 'facts'::regclass;
SELECT column_name, q_error(ndv, truth) < 1.03
FROM cbo.describe('facts') JOIN (VALUES ('id', 40000), ('kind_id', 501), ('a', 50))
     t (column_name, truth) USING (column_name) ORDER BY 1;
SELECT accuracy(:'filter'), sources(:'filter');
SELECT accuracy(:'join'), answer(:'join') = stock_answer(:'join');
SELECT cbo.drop_stats('facts');
SELECT sources(:'filter');
COPY (SELECT WHERE false) TO :'file';
SELECT cbo.analyze('facts');
SELECT rows FROM cbo.table_stats WHERE relation = 'facts'::regclass;
SET client_min_messages = error;
DROP EXTENSION file_fdw CASCADE;
RESET client_min_messages;

-- What a shard is asked: any table that the caller may read, and only sensible arguments.
SELECT place, rows, sample_rows, ndv FROM cbo.export_stats('made_up', '{a,kind_id}', 10);
SELECT place, rows FROM cbo.export_stats('kinds', '{}', 0);
SELECT FROM cbo.export_stats('kinds', '{missing}', 10);
SELECT FROM cbo.export_stats('kinds', '{NULL}', 10);
SELECT FROM cbo.export_stats('kinds', '{id}', -1);
SELECT FROM cbo.export_stats(0, '{id}', 10);

\i :teardown
