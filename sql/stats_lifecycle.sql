SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
SET cbo.autogather = off;
RESET client_min_messages;
\pset format unaligned

CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE t AS
SELECT i AS a, i::text AS b, 'sad'::mood AS c FROM generate_series(1, 1000) i;
CREATE INDEX ON t (a);
CREATE VIEW figures AS SELECT string_agg(column_name || ':' || ndv, ' ') AS ndv FROM cbo.describe('t');

-- What is rolled back leaves no trace, in a transaction or a savepoint.
BEGIN;
SELECT cbo.analyze('t');
TABLE figures;
ROLLBACK;
TABLE figures;
SELECT cbo.analyze('t');
BEGIN;
SAVEPOINT before;
SELECT cbo.drop_stats('t');
TABLE figures;
ROLLBACK TO before;
TABLE figures;
COMMIT;

-- A gather replans cached statements. The function runs when its call is planned.
CREATE FUNCTION planned() RETURNS boolean IMMUTABLE LANGUAGE plpgsql
AS $$ BEGIN RAISE NOTICE 'planned'; RETURN true; END $$;
PREPARE statement AS SELECT count(*) FROM t WHERE planned();
EXECUTE statement;
EXECUTE statement;
SELECT cbo.analyze('t');
EXECUTE statement;

-- Statistics outlast a rename and a rewrite, but not a change of type or collation, nor TRUNCATE.
ALTER TABLE t RENAME a TO n;
VACUUM (FULL, ANALYZE) t;
TABLE figures;
ALTER TABLE t ALTER b TYPE text COLLATE "POSIX";
TABLE figures;
ALTER TABLE t ALTER n TYPE text, ADD d int;
SELECT column_name, state, reason FROM cbo.describe('t');
SELECT cbo.analyze('t');
ANALYZE t;
ALTER TABLE t ALTER b TYPE text COLLATE "POSIX" USING 'redacted';
TABLE figures;
DROP TYPE mood CASCADE;
TABLE figures;
SELECT DISTINCT attnum FROM cbo.stored_rows() ORDER BY 1;
TRUNCATE t;
TABLE figures;

-- Nor a change to a composite type in a column, which may lose its order or its layout.
CREATE TYPE address AS (city int, zip int);
CREATE TABLE homes (id int, at address, earlier address[]);
CREATE TABLE more_homes () INHERITS (homes);
INSERT INTO homes SELECT i, (i, i)::address, ARRAY[(i, i)::address] FROM generate_series(1, 1000) i;
INSERT INTO more_homes SELECT * FROM homes;
SELECT cbo.analyze('homes'), cbo.analyze('more_homes');
SELECT column_name, ndv IS NOT NULL AS is_known FROM cbo.describe('more_homes');
SELECT state FROM cbo.table_stats WHERE relation = 'more_homes'::regclass;
ALTER TYPE address ADD ATTRIBUTE location point;
SELECT column_name, ndv IS NOT NULL AS is_known FROM cbo.describe('more_homes');
SELECT count(*) FROM more_homes m LEFT JOIN homes h USING (id) WHERE h.at IS NULL;
DROP TABLE more_homes, homes;
DROP TYPE address;

-- Reading takes no predicate locks.
INSERT INTO t SELECT i, i, i FROM generate_series(1, 1000) i;
SELECT cbo.analyze('t');
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT count(ndv) FROM cbo.column_stats;
SELECT count(*) AS predicate_locks FROM pg_locks
WHERE mode = 'SIReadLock' AND relation::regclass::text LIKE 'cbo.%';
COMMIT;

-- SQL can write the store only while the catalog calls it a table.
CREATE PROCEDURE tamper(statements text) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_class SET relkind = 'r', relhasrules = false, relispopulated = true
    WHERE oid = 'cbo.stored_stats'::regclass;
    EXECUTE statements;
    UPDATE pg_class SET relkind = 'm', relhasrules = true, relispopulated = false
    WHERE oid = 'cbo.stored_stats'::regclass;
END $$;

-- Damage costs only the damaged piece, and a gather repairs it. The ALTER empties the cache.
CALL tamper($$
    UPDATE cbo.stored_stats SET data = set_byte(data, 60, get_byte(data, 60) # 1)
    WHERE kind = 1 AND attnum = 1;
    UPDATE cbo.stored_stats SET data = '' WHERE kind = 2 AND attnum = 2;
    UPDATE cbo.stored_stats SET data = substr(data, 1, 100) WHERE kind = 3 AND attnum = 4 $$);
ALTER TABLE t SET (fillfactor = 90);
SELECT column_name, ndv, quantiles IS NOT NULL AS quantiles FROM cbo.column_stats;
SELECT cbo.sketch('t', 'd') IS NULL AS no_sketch;
SELECT cbo.analyze('t');
TABLE figures;

-- Pieces under another table's OID are not believed, and those of no table are swept.
CREATE TABLE twin (LIKE t);
CALL tamper($$
    INSERT INTO cbo.stored_stats
    SELECT other, kind, attnum, chunk, data
    FROM cbo.stored_stats, unnest(ARRAY['twin'::regclass::oid, 4000000000]) other
    WHERE kind = 1 AND attnum = 0 $$);
SELECT count(rows) FROM cbo.table_stats WHERE relation = 'twin'::regclass;
SELECT cbo.analyze();
SELECT count(DISTINCT relid) AS tables FROM cbo.stored_rows();

-- A DROP succeeds even if the statistics cannot be deleted.
BEGIN;
ALTER MATERIALIZED VIEW cbo.stored_stats RENAME TO elsewhere;
DROP TABLE twin;
ROLLBACK;

-- The cache keeps to its bound.
CREATE SCHEMA many;
DO $$ BEGIN
    FOR i IN 1..150 LOOP
        EXECUTE format('CREATE TABLE many.t%s AS SELECT 1 AS a, 2 AS b, 3 AS c', i);
    END LOOP;
END $$;
SELECT cbo.analyze();
SELECT count(ndv) FROM cbo.column_stats;
SELECT cbo.stats_cache_bytes() > 256 * 1024 AS larger;
SET cbo.stats_cache_size = '256kB';
SELECT count(ndv) FROM cbo.column_stats;
SELECT cbo.stats_cache_bytes() BETWEEN 200 * 1024 AND 256 * 1024 AS bounded;

-- A new extension starts empty, whatever the session had cached.
SET client_min_messages = error;
DROP SCHEMA many CASCADE;
DROP VIEW figures;
SELECT state, rows FROM cbo.table_stats WHERE relation = 't'::regclass;
DROP EXTENSION pg_cbo;
CREATE EXTENSION pg_cbo;
SELECT state, rows FROM cbo.table_stats WHERE relation = 't'::regclass;

DROP TABLE t, twin;
DROP ROUTINE planned, tamper;
DROP EXTENSION pg_cbo;
