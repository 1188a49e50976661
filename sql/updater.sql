-- What needs no running worker. test/server/test_updater.py has the rest.
SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
RESET client_min_messages;
\pset format unaligned
SET cbo.autogather = off;

SET cbo.auto_analyze = 'all';
SELECT active, detail FROM cbo.status() WHERE scope = 'background updater';

CREATE TABLE sales (region int, amount int) PARTITION BY LIST (region);
CREATE TABLE north PARTITION OF sales FOR VALUES IN (0) WITH (autovacuum_enabled = off);
CREATE TABLE south PARTITION OF sales FOR VALUES IN (1) WITH (autovacuum_enabled = off);
CREATE TABLE notes (note text) WITH (autovacuum_enabled = off);
CREATE MATERIALIZED VIEW unpopulated AS TABLE notes WITH NO DATA;
INSERT INTO sales SELECT i % 2, i FROM generate_series(1, 2000) i;
CREATE VIEW leaves AS
SELECT relation, rows, gathered_at FROM cbo.table_stats
WHERE relation <> 'sales'::regclass AND rows IS NOT NULL;

-- Each table has a transaction of its own.
CALL cbo.analyze_database();
SELECT relation, rows FROM leaves ORDER BY 1;
UPDATE pg_class SET relispopulated = true WHERE oid = 'cbo.stored_stats'::regclass; -- for xmin
SELECT count(DISTINCT xmin::text) AS transactions FROM cbo.stored_stats
WHERE relid <> 'sales'::regclass;
SELECT count(*) AS running FROM cbo.gather_progress WHERE pid = pg_backend_pid();
BEGIN;
CALL cbo.analyze_database();
ROLLBACK;

-- The queue has the most stale first, and leaves out what was opted out.
INSERT INTO north SELECT 0, i FROM generate_series(1, 200) i;
INSERT INTO south SELECT 1, i FROM generate_series(1, 500) i;
TABLE cbo.auto_analyze_queue;
SELECT cbo.set_auto_analyze('sales', false);
TABLE cbo.auto_analyze_queue;
SELECT cbo.set_auto_analyze('north', true);
TABLE cbo.auto_analyze_queue;
SELECT cbo.set_auto_analyze('north', NULL), cbo.set_auto_analyze('south', false);
ALTER TABLE south RENAME TO "South";
SELECT * FROM cbo.auto_analyze_choices ORDER BY relation::oid;

SELECT clock_timestamp() AS before \gset
CALL cbo.analyze_database(only_stale => true);
SELECT relation, rows, gathered_at > :'before' AS gathered FROM leaves ORDER BY 1;

-- A choice is a mark in the comment. A new comment keeps the marks that it does not have itself.
SELECT cbo.set_auto_analyze('unpopulated', false), cbo.enable_rewrite('unpopulated', '1 s');
COMMENT ON MATERIALIZED VIEW unpopulated IS E'two\nlines';
SELECT obj_description('unpopulated'::regclass);
COMMENT ON MATERIALIZED VIEW unpopulated IS '[pg_cbo: auto_analyze, on]';
SELECT enabled, staleness FROM cbo.auto_analyze_choices JOIN cbo.offered_views ON matview = relation;
SELECT cbo.set_auto_analyze('unpopulated', NULL), cbo.disable_rewrite('unpopulated');
SELECT obj_description('unpopulated'::regclass) IS NULL AS no_comment;
COMMENT ON TABLE "South" IS 'warm';
SELECT obj_description('"South"'::regclass);

-- Only the owner chooses, and only for a table that the updater could gather.
CREATE ROLE regress_cbo_updater;
SET ROLE regress_cbo_updater;
SELECT cbo.set_auto_analyze('notes', false);
COMMENT ON TABLE notes IS '[pg_cbo: auto_analyze, off]';
RESET ROLE;
DROP ROLE regress_cbo_updater;
CREATE TEMP TABLE scratch ();
SELECT cbo.set_auto_analyze('scratch', false);
SELECT cbo.set_auto_analyze('pg_class', false);
SELECT cbo.set_auto_analyze('leaves', false);
SELECT cbo.set_auto_analyze(NULL, false);

DROP VIEW leaves;
DROP MATERIALIZED VIEW unpopulated;
DROP TABLE sales, notes, scratch;
SELECT count(*) AS left_over FROM cbo.auto_analyze_choices;
DROP EXTENSION pg_cbo;
