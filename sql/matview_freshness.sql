-- When an offered view may be used, and by whom. See also matview_rewrite.spec.
\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\set matviews :directory '/sql/include/matviews.sql'
\i :setup
\i :matviews
SET cbo.force_rewrites = on;
CREATE VIEW states AS SELECT matview, state, reason FROM cbo.offered_views ORDER BY matview::text;

-- What is refused
CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL offer('v', query);
    DROP MATERIALIZED VIEW v;
    RETURN 'accepted';
EXCEPTION WHEN feature_not_supported THEN
    RETURN SQLERRM;
END $$;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM shop;
SELECT refusal(query) FROM unnest(ARRAY[
    'SELECT id FROM shop LIMIT 3', 'SELECT rank() OVER () FROM shop', 'SELECT random() FROM shop',
    'SELECT now() FROM shop', 'SELECT id FROM sale WHERE day < current_date',
    'SELECT id FROM shop UNION SELECT 1', 'SELECT DISTINCT ON (city) id FROM shop',
    'SELECT city FROM shop GROUP BY ROLLUP (city)', 'SELECT id FROM shop WHERE id IN (SELECT 1)',
    'SELECT ctid AS c FROM shop', 'SELECT relname FROM pg_class', 'SELECT id FROM barrier',
    'SELECT city FROM shop FULL JOIN region USING (id)', 'SELECT id FROM shop TABLESAMPLE SYSTEM (5)',
    'SELECT city::date FROM shop WHERE false', 'SELECT 1', 'SELECT id FROM shop ORDER BY 1',
    'SELECT jsonb_object_agg(id, at) FROM sale']) query;
CREATE FUNCTION is_due(day date, today date DEFAULT current_date) RETURNS bool
    LANGUAGE sql IMMUTABLE AS 'SELECT day < today';
CREATE TYPE address AS (city int, zip int);
CREATE TABLE depot (at address, earlier address[]);
SELECT refusal(query) FROM unnest(ARRAY[
    'SELECT id FROM sale WHERE is_due(day)', 'SELECT id FROM sale WHERE is_due(day, ''2021-01-01'')',
    'SELECT count(*) FROM depot WHERE at IS NOT NULL', 'SELECT count(*) FROM depot GROUP BY earlier',
    'SELECT (at).city FROM depot',
    'SELECT j::text FROM product p LEFT JOIN (shop JOIN region USING (id)) j ON j.id = p.id']) query;
SELECT cbo.enable_rewrite('shop');
SELECT cbo.enable_rewrite(NULL);
SELECT cbo.enable_rewrite(0);

-- An offer is a line of the comment
\set q 'SELECT shop, sum(units) FROM sale GROUP BY 1'
CREATE MATERIALIZED VIEW totals WITH (autovacuum_enabled = off) AS :q WITH NO DATA;
CREATE UNIQUE INDEX ON totals (shop);
SELECT cbo.enable_rewrite('totals', '-1 s');
SELECT cbo.enable_rewrite('totals');
COMMENT ON MATERIALIZED VIEW totals IS 'units by shop';
SELECT obj_description('totals'::regclass), served(:'q');
REFRESH MATERIALIZED VIEW totals;
SELECT served(:'q');
SELECT cbo.disable_rewrite('totals');
SELECT obj_description('totals'::regclass), served(:'q'), (SELECT count(*) FROM states);
SELECT cbo.enable_rewrite('totals');
SELECT served(:'q');

-- Vacuum, row locks and writes that were rolled back change nothing
VACUUM (FREEZE, ANALYZE) sale, totals;
SELECT id FROM sale WHERE id = 1 FOR UPDATE;
BEGIN;
DELETE FROM sale WHERE id = 2;
SELECT served(:'q');
ROLLBACK;
SELECT served(:'q');

-- A prepared plan follows writes and refreshes
PREPARE p AS SELECT sum(units) FROM sale WHERE shop = 3;
EXECUTE p;
UPDATE sale SET units = units + 1000 WHERE id = 2;
EXECUTE p;
SELECT * FROM states;
REFRESH MATERIALIZED VIEW CONCURRENTLY totals;
EXECUTE p;
SELECT uses, misses, last_used > data_as_of FROM cbo.offered_views;
REFRESH MATERIALIZED VIEW totals WITH NO DATA;
EXECUTE p;
SELECT * FROM states;

-- A load and its refresh in one transaction
BEGIN;
CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE sale;
TRUNCATE sale;
REFRESH MATERIALIZED VIEW totals;
SELECT served(:'q');
INSERT INTO sale TABLE kept;
SELECT served(:'q');
REFRESH MATERIALIZED VIEW totals;
SELECT served(:'q');
COMMIT;
SELECT served(:'q');

-- Allowed staleness, except in a transaction that has written
SELECT cbo.enable_rewrite('totals', '1 hour');
UPDATE sale SET units = units - 1000 WHERE id = 2;
EXECUTE p;
SELECT regexp_replace(views_used(:'q'), '\d+', 'N'), staleness, state FROM cbo.offered_views;
BEGIN;
DELETE FROM region WHERE id = 2;
EXECUTE p;
ROLLBACK;
SELECT cbo.enable_rewrite('totals', '1 ms');
SELECT pg_sleep(0.002);
EXECUTE p;
SELECT cbo.enable_rewrite('totals');
DROP MATERIALIZED VIEW totals;
SELECT count(*) FROM cbo.stored_rows() WHERE kind IN (8, 9);

-- A parameter's value can prove that the view has the rows
CALL offer('late', $$SELECT day, count(*) FROM sale WHERE day > '2021-01-01' GROUP BY 1$$);
PREPARE since(date) AS SELECT count(*) FROM sale WHERE day > $1;
SELECT views_used($$EXECUTE since('2021-06-01')$$), views_used($$EXECUTE since('2020-06-01')$$);
DROP MATERIALIZED VIEW late;

-- CONCURRENTLY can drop one of two identical rows
CREATE TABLE twins AS SELECT 1 AS k, NULL::int AS v;
CALL offer('twin_rows', 'TABLE twins');
CREATE UNIQUE INDEX ON twin_rows (k);
INSERT INTO twins TABLE twins;
SET client_min_messages = error;
DO $$ BEGIN REFRESH MATERIALIZED VIEW CONCURRENTLY twin_rows; EXCEPTION WHEN OTHERS THEN END $$;
RESET client_min_messages;
SELECT served('TABLE twins');
DROP TABLE twins CASCADE;

-- Partitions: written directly, detached, attached and truncated
CREATE TABLE parted (k int, v int) PARTITION BY LIST (k);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE parted_2 PARTITION OF parted FOR VALUES IN (2);
INSERT INTO parted SELECT 1 + i % 2, i FROM generate_series(1, 100) i;
\set q 'SELECT k, sum(v) FROM parted GROUP BY 1'
CALL offer('by_k', :'q');
SELECT served(:'q'), served('SELECT k, sum(v) FROM ONLY parted GROUP BY 1');
ALTER TABLE parted DETACH PARTITION parted_2;
SELECT served(:'q'), why_not(:'q');
REFRESH MATERIALIZED VIEW by_k;
ALTER TABLE parted ATTACH PARTITION parted_2 FOR VALUES IN (2);
SELECT served(:'q');
REFRESH MATERIALIZED VIEW by_k;
SELECT served(:'q');
INSERT INTO parted_2 VALUES (2, 5);
SELECT served(:'q');
REFRESH MATERIALIZED VIEW by_k;
TRUNCATE parted_1;
SELECT served(:'q');

-- A partition that comes back with the same rows and another column; a parent that gains one
REFRESH MATERIALIZED VIEW by_k;
ALTER TABLE parted ADD unread int;
SELECT served(:'q');
ALTER TABLE parted DETACH PARTITION parted_2;
ALTER TABLE parted_2 DROP v, ADD v int DEFAULT 7;
ALTER TABLE parted ATTACH PARTITION parted_2 FOR VALUES IN (2);
SELECT served(:'q');
REFRESH MATERIALIZED VIEW by_k;
SELECT served(:'q');
DROP TABLE parted CASCADE;

-- A primary key does not cover children
CREATE TABLE parent (id int PRIMARY KEY, name text);
INSERT INTO parent VALUES (1, 'a'), (2, 'b');
CALL offer('by_id', 'SELECT id, name, count(*) FROM parent GROUP BY id');
\set q 'SELECT name, count(*) FROM parent GROUP BY 1'
SELECT served(:'q');
CREATE TABLE child () INHERITS (parent);
INSERT INTO child VALUES (1, 'z');
REFRESH MATERIALIZED VIEW by_id;
SELECT served(:'q');
DROP TABLE parent CASCADE;

-- Functions, the functions that they call, and plain views
CREATE FUNCTION factor() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2; END';
CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE LANGUAGE plpgsql SET search_path = regress_cbo
AS 'BEGIN RETURN $1 * factor(); END';
CREATE VIEW some_shops AS SELECT id FROM shop WHERE id > 3;
\set q 'SELECT sum(scaled(id)) FROM some_shops'
CALL offer('scaled_ids', :'q');
SELECT served(:'q');
CREATE OR REPLACE FUNCTION factor() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 3; END';
SELECT served(:'q'), why_not(:'q');
REFRESH MATERIALIZED VIEW scaled_ids;
SELECT served(:'q');
CREATE OR REPLACE VIEW some_shops AS SELECT id FROM shop WHERE id > 5;
SELECT served(:'q'), why_not(:'q');
REFRESH MATERIALIZED VIEW scaled_ids;
REVOKE EXECUTE ON FUNCTION scaled FROM PUBLIC;
SELECT why_not(:'q');
DROP MATERIALIZED VIEW scaled_ids;

-- Settings that change a result
SET TimeZone = 'UTC';
\set q 'SELECT at::date, count(*) FROM sale GROUP BY 1'
CALL offer('by_date', :'q');
CALL offer('by_rate', 'SELECT (rate / 3)::text AS third, count(*) FROM sale GROUP BY 1');
PREPARE first_day AS SELECT count(*) FROM sale WHERE at::date = '2020-01-01';
EXECUTE first_day;
SET TimeZone = 'Asia/Tokyo';
EXECUTE first_day;
SELECT * FROM states;
SET TimeZone = 'UTC';
SET extra_float_digits = -3;
SELECT * FROM states;
RESET extra_float_digits;
DROP MATERIALIZED VIEW by_date, by_rate;
\set q 'SELECT max(age(at, timestamptz ''2019-07-01 UTC'')) FROM sale'
CALL offer('oldest', :'q');
SELECT served(:'q');
SET TimeZone = 'America/New_York';
SELECT served(:'q');
SET TimeZone = 'UTC';
DROP MATERIALIZED VIEW oldest;

-- The caller needs rights on the tables, and none on the view
CREATE ROLE regress_view_owner;
CREATE ROLE regress_view_reader;
GRANT CREATE ON SCHEMA regress_cbo TO regress_view_owner;
GRANT SELECT ON sale, states TO regress_view_owner;
GRANT SELECT (shop) ON sale TO regress_view_reader;
GRANT SELECT ON states TO regress_view_reader;
\set q 'SELECT shop, count(*) FROM sale GROUP BY 1'
SET ROLE regress_view_owner;
CALL offer('theirs', 'SELECT shop, count(*), sum(units) FROM sale GROUP BY 1');
SET ROLE regress_view_reader;
SELECT served(:'q');
SELECT sum(units) FROM sale;
SELECT count(*) FROM theirs;
SELECT * FROM states;
SELECT cbo.disable_rewrite('theirs');

-- An owner who does not own the tables gets neither code nor old rows into others' queries
SET ROLE regress_view_owner;
SELECT cbo.enable_rewrite('theirs', '1 day');
COMMENT ON MATERIALIZED VIEW theirs IS '[pg_cbo: rewrite, staleness 1000000 ms]';
SELECT why_not(:'q');
SELECT cbo.enable_rewrite('theirs');
CREATE FUNCTION noisy() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF current_user <> 'regress_view_owner' THEN
        RAISE WARNING 'run by another role';
    END IF;
    RETURN 1;
END $$;
SELECT refusal('SELECT shop + noisy() FROM sale');
CREATE INDEX noisy_index ON theirs ((shop + noisy()));
RESET ROLE;
SELECT served(:'q'), why_not(:'q');
DROP INDEX noisy_index;
SELECT served(:'q');

-- Row security, for the caller and for the owner at REFRESH
ALTER TABLE sale ENABLE ROW LEVEL SECURITY;
CREATE POLICY low ON sale USING (shop < 5);
SELECT served(:'q');
SET ROLE regress_view_reader;
SELECT served(:'q');
RESET ROLE;
REFRESH MATERIALIZED VIEW theirs;
SELECT served(:'q');
SELECT cbo.enable_rewrite('theirs');

DROP OWNED BY regress_view_owner, regress_view_reader;
DROP ROLE regress_view_owner, regress_view_reader;
\i :teardown
