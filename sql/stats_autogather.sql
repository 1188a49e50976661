\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup
SET cbo.autogather = on;

CREATE FUNCTION figures(rel regclass) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(', ', state, reason, rows) FROM cbo.table_stats WHERE relation = rel
$$;
CREATE VIEW waiting AS SELECT count(*) FROM cbo.stored_rows() WHERE kind = 6;
CREATE FUNCTION rows_from(first int, last int) RETURNS TABLE (id int, kind int, word text)
LANGUAGE sql AS $$
    SELECT i, nullif(i % 10, 0), 'w' || i % 100 FROM generate_series(first, last) i
$$;

-- Small writes leave nothing. CREATE TABLE AS gathers, for the rest of its transaction too.
CREATE TABLE small AS SELECT * FROM rows_from(1, 999);
SELECT figures('small'), count(*) FROM cbo.stored_rows();
BEGIN;
CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT * FROM rows_from(1, 2000);
SELECT figures('t');
COMMIT;

-- INSERT and COPY merge their rows in. The one that was inserted by itself is not read.
INSERT INTO t VALUES (-1, -1, 'alone');
INSERT INTO t SELECT * FROM rows_from(2001, 3000);
\getenv results PG_ABS_BUILDDIR
\set file :results '/results/autogather.data'
COPY (SELECT * FROM rows_from(3001, 5000)) TO :'file';
COPY t FROM :'file';
SELECT column_name, state, rows, nulls, min, max, hot_counts[1] FROM cbo.column_stats
WHERE relation = 't'::regclass;
SELECT column_name, abs(ndv - truth) <= truth * 0.02 AS close
FROM cbo.describe('t') JOIN (VALUES ('id', 5000), ('kind', 9), ('word', 100)) v (column_name, truth)
USING (column_name) ORDER BY 1;
SELECT sample_rows FROM cbo.table_stats WHERE relation = 't'::regclass;

-- The loads of one transaction are merged at its commit, but for those rolled back or deleted.
BEGIN;
INSERT INTO t SELECT * FROM rows_from(5001, 6000);
SAVEPOINT undone;
INSERT INTO t SELECT * FROM rows_from(90001, 93000);
ROLLBACK TO undone;
INSERT INTO t SELECT * FROM rows_from(6001, 7100);
DELETE FROM t WHERE id > 7000;
TABLE waiting;
SELECT mode FROM pg_locks WHERE relation = 't'::regclass AND mode LIKE 'Share%';
COMMIT;
SELECT rows, max FROM cbo.describe('t') WHERE column_name = 'id';
TABLE waiting;

-- Rows that a gather has read are not merged again, whether it ran after the load or in it.
BEGIN;
INSERT INTO t SELECT * FROM rows_from(7001, 8000);
SELECT cbo.analyze('t');
INSERT INTO t SELECT * FROM rows_from(8001, 9000);
COMMIT;
CREATE FUNCTION gather_now() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM cbo.analyze(TG_RELID); RETURN NULL; END $$;
CREATE TRIGGER gather_now AFTER INSERT ON t EXECUTE FUNCTION gather_now();
INSERT INTO t SELECT * FROM rows_from(9001, 10000);
DROP TRIGGER gather_now ON t;
SELECT figures('t'), count(*) FROM t;

-- ON CONFLICT counts the new rows only. A serializable load takes no predicate lock.
CREATE UNIQUE INDEX ON t (id);
INSERT INTO t SELECT * FROM rows_from(9901, 11000) ON CONFLICT (id) DO UPDATE SET word = 'again';
SELECT figures('t'), count(*) FROM t;
BEGIN ISOLATION LEVEL SERIALIZABLE;
LOCK t IN SHARE UPDATE EXCLUSIVE MODE;
INSERT INTO t SELECT * FROM rows_from(11001, 13000);
SELECT figures('t');
ANALYZE t;
SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND relation = 't'::regclass;
ROLLBACK;

-- The switches. Without its columns, a load keeps the table's own figures.
SET cbo.autogather = off;
CREATE TABLE unseen AS SELECT * FROM rows_from(1, 2000);
SET cbo.autogather = on;
SET cbo.column_autogather = off;
CREATE TABLE counted AS SELECT * FROM rows_from(1, 2000);
SELECT cbo.analyze('t');
INSERT INTO t SELECT * FROM rows_from(11001, 14000);
RESET cbo.column_autogather;
SELECT figures('unseen'), figures('counted'), figures('t');
SELECT relation, state, rows FROM cbo.column_stats
WHERE column_name = 'id' AND relation IN ('counted'::regclass, 't'::regclass) ORDER BY rows;

-- ANALYZE and VACUUM FULL refresh the statistics that exist, and only the columns that have them.
ANALYZE t, unseen;
SELECT figures('unseen'), figures('t');
SELECT cbo.drop_stats('t');
SELECT cbo.analyze('t', '{id}');
DELETE FROM t WHERE id > 10000;
VACUUM FULL t, unseen;
SELECT figures('unseen'), figures('t');
SELECT column_name, state FROM cbo.describe('t');

-- A vacuum of the whole database ends with an update in place of its row in pg_database.
DELETE FROM t WHERE id > 9000;
SELECT pg_stat_force_next_flush();
VACUUM (ANALYZE, FREEZE);
SELECT figures('t'), count(*) FROM t;

-- CLUSTER refreshes them too, of one table or of all.
DELETE FROM t WHERE id > 8000;
CLUSTER t USING t_id_idx;
CREATE INDEX ON unseen (id);
CLUSTER unseen USING unseen_id_idx;
SELECT figures('unseen'), figures('t'), count(*) FROM t;
DELETE FROM t WHERE id > 6000;
CLUSTER;
SELECT figures('unseen'), figures('t'), count(*) FROM t;

-- A load creates statistics only if it is most of the table, and never for a temporary table.
INSERT INTO unseen SELECT * FROM rows_from(1, 1000);
SELECT figures('unseen');
INSERT INTO unseen SELECT * FROM rows_from(1, 5000);
SELECT figures('unseen');
CREATE TEMP TABLE brief AS SELECT * FROM rows_from(1, 2000);
SELECT figures('brief');
SELECT cbo.analyze('brief');
INSERT INTO brief SELECT * FROM rows_from(1, 2000);
SELECT figures('brief');
DROP TABLE brief;

-- TRUNCATE and a load; materialized views.
BEGIN;
TRUNCATE unseen;
COPY unseen FROM :'file' (FREEZE);
COMMIT;
SELECT figures('unseen');
CREATE MATERIALIZED VIEW copy AS TABLE unseen;
SELECT figures('copy');
INSERT INTO unseen SELECT * FROM rows_from(1, 500);
REFRESH MATERIALIZED VIEW copy;
SELECT figures('copy');
CREATE UNIQUE INDEX ON copy (id);
INSERT INTO unseen SELECT * FROM rows_from(10001, 12000);
REFRESH MATERIALIZED VIEW CONCURRENTLY copy;
SELECT figures('copy');
DELETE FROM unseen WHERE id > 10000;
REFRESH MATERIALIZED VIEW CONCURRENTLY copy;
SELECT figures('copy');
REFRESH MATERIALIZED VIEW copy WITH NO DATA;
SELECT figures('copy');

-- TRUNCATE keeps a file that its own transaction has made.
BEGIN;
CREATE TABLE staging AS SELECT id FROM rows_from(1, 2000);
TRUNCATE staging;
SELECT figures('staging');
INSERT INTO staging SELECT id FROM rows_from(5001, 7000);
SELECT state, rows, min, max FROM cbo.describe('staging');
COMMIT;

-- Only the first loads of a series are met at once, and only so many tables' in one transaction.
BEGIN;
TRUNCATE staging;
DO $$ BEGIN FOR i IN 1..10 LOOP INSERT INTO staging SELECT generate_series(1, 1000); END LOOP; END $$;
SELECT figures('staging');
DO $$ BEGIN FOR i IN 1..40 LOOP
    EXECUTE format('CREATE TABLE many_%s AS SELECT generate_series(1, 1000)', i);
END LOOP; END $$;
SELECT figures('many_1'), figures('many_40');
COMMIT;
SELECT figures('staging'), figures('many_40');

-- A procedure that commits, a deferred trigger, and a role that may only insert.
TRUNCATE staging;
DO $$ BEGIN
    INSERT INTO staging SELECT generate_series(1, 2000);
    COMMIT;
    INSERT INTO staging SELECT generate_series(9001, 10000);
    ROLLBACK;
END $$;
CREATE FUNCTION load_more() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN INSERT INTO staging SELECT generate_series(2001, 3000); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER load_more AFTER INSERT ON small INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION load_more();
INSERT INTO small VALUES (0);
SELECT state, rows, max FROM cbo.describe('staging');
BEGIN;
SELECT current_schema AS schema \gset
CREATE ROLE regress_loader;
GRANT USAGE ON SCHEMA :"schema" TO regress_loader;
GRANT INSERT ON staging TO regress_loader;
LOCK staging;
SET LOCAL ROLE regress_loader;
INSERT INTO staging SELECT generate_series(3001, 4000);
RESET ROLE;
SELECT state, rows, max FROM cbo.describe('staging');
ROLLBACK;

-- The query of CREATE TABLE AS may leave no schema to create in.
CREATE TABLE pathless AS SELECT set_config('search_path', '', true) FROM generate_series(1, 1000);

-- Each partition gets its own rows, and the others are left alone.
CREATE TABLE parent (LIKE t) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parent FOR VALUES FROM (1) TO (3501);
CREATE TABLE high PARTITION OF parent FOR VALUES FROM (3501) TO (MAXVALUE) PARTITION BY LIST (kind);
CREATE TABLE leaf (word text, kind int, id int);
ALTER TABLE high ATTACH PARTITION leaf DEFAULT;
COPY parent FROM :'file';
SELECT figures('parent'), figures('low'), figures('leaf');
SELECT gathered_at AS before FROM cbo.table_stats WHERE relation = 'low'::regclass \gset
INSERT INTO parent SELECT * FROM rows_from(5001, 7000);
SELECT figures('parent'), gathered_at = :'before' FROM cbo.table_stats
WHERE relation = 'low'::regclass;

-- The roll-ups above them follow, at every level.
UPDATE pg_class SET relispopulated = true WHERE oid = 'cbo.stored_stats'::regclass; -- for xmin
CREATE VIEW rollups AS SELECT relid::regclass, xmin::text AS version FROM cbo.stored_stats
WHERE relid IN ('parent'::regclass, 'high'::regclass) AND kind = 1 AND attnum = 0;
CREATE TABLE earlier AS TABLE rollups;
INSERT INTO leaf (id) SELECT generate_series(7001, 8000);
SELECT relid, rollups.version <> earlier.version AS renewed FROM rollups JOIN earlier USING (relid)
ORDER BY relid::text;

-- Small loads into a large table wait for one merge.
CREATE TABLE large WITH (autovacuum_enabled = off) AS SELECT id FROM rows_from(1, 70000);
SELECT cbo.analyze('large');
INSERT INTO large SELECT id FROM rows_from(1, 1500);
INSERT INTO large SELECT id FROM rows_from(1, 1500);
SELECT figures('large'), count FROM waiting;
INSERT INTO large SELECT id FROM rows_from(1, 1500);
SELECT figures('large'), count FROM waiting;

-- ANALYZE reads some blocks of a table that is too large for its time.
SET default_statistics_target = 10;
DELETE FROM large WHERE id % 2 = 0;
ANALYZE large;
SELECT state, scanned_fraction < 1, rows BETWEEN 30000 AND 45000 FROM cbo.table_stats
WHERE relation = 'large'::regclass;

-- A load succeeds though its statistics cannot be gathered.
CREATE FUNCTION failing_hash(point) RETURNS int LANGUAGE sql AS 'SELECT 1 / ($1[0] - $1[0])::int';
CREATE OPERATOR CLASS failing_ops DEFAULT FOR TYPE point USING hash AS
OPERATOR 1 ~=, FUNCTION 1 failing_hash(point);
CREATE TABLE places (place point);
INSERT INTO places SELECT point(id, id) FROM rows_from(1, 1000);
SELECT figures('places'), count(*) FROM places;
DROP TABLE places;
TABLE waiting;

\i :teardown
