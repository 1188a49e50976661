\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

CREATE FUNCTION standing(rel regclass) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(', ', state, reason) FROM cbo.table_stats WHERE relation = rel
$$;
CREATE FUNCTION columns(rel regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(', ', column_name, state, reason) FROM cbo.describe(rel)
$$;

-- Half of each page is free, so that updates leave the size alone.
CREATE TABLE t (id int, kind int, word text) WITH (fillfactor = 40, autovacuum_enabled = off);
INSERT INTO t SELECT i, i % 10, 'w' || i % 7 FROM generate_series(1, 10000) i;
SELECT standing('t');
SELECT columns('t');
SELECT pg_stat_force_next_flush(); -- or ANALYZE counts the rows a second time
CALL gather('t');
SELECT standing('t');

-- Updates, deletes and inserts add up, and cbo.stale_fraction draws the line.
UPDATE t SET kind = kind WHERE id <= 400;
DELETE FROM t WHERE id > 9600;
SELECT state, staleness FROM cbo.table_stats;
INSERT INTO t SELECT i, 0, 'w' FROM generate_series(1, 400) i;
SELECT state, reason, staleness FROM cbo.table_stats;
SET cbo.stale_fraction = 0.2;
SELECT standing('t');
RESET cbo.stale_fraction;

-- Each column is as old as its own gather.
SELECT cbo.analyze('t', '{kind}');
SELECT standing('t');
SELECT columns('t');

-- A gather that is rolled back leaves them stale.
BEGIN;
SELECT cbo.analyze('t');
SELECT standing('t');
ROLLBACK;
SELECT standing('t');

-- Inserts that are rolled back are no change.
SELECT cbo.analyze('t');
BEGIN;
INSERT INTO t SELECT i, 0, 'w' FROM generate_series(1, 50) i;
SELECT staleness FROM cbo.table_stats;
ROLLBACK;
SELECT staleness FROM cbo.table_stats;

-- Planning uses statistics that are a little stale, and sets aside those that are far off.
SET cbo.sampling_effort = 100;
\set query '''SELECT * FROM t WHERE kind = 3 AND word = ''''w1'''''''
UPDATE t SET kind = 3, word = 'w1' WHERE id % 5 = 0;
SELECT standing('t'), sources(:query);
UPDATE t SET kind = 3, word = 'w1' WHERE id % 5 = 1;
SELECT standing('t'), sources(:query), accuracy(:query);
SET cbo.stale_fraction = 0.5;
SELECT standing('t'), sources(:query);
RESET cbo.stale_fraction;

-- It uses those that are current, though ANALYZE counted other rows.
DELETE FROM t WHERE id > 5000;
SELECT cbo.analyze('t');
SELECT standing('t'), sources(:query);

-- Vacuum gives pages back.
CREATE TEMP TABLE shrinking AS SELECT generate_series(1, 5000) AS id;
DELETE FROM shrinking WHERE id > 2000;
SELECT cbo.analyze('shrinking');
VACUUM shrinking;
SELECT standing('shrinking');
DROP TABLE shrinking;

-- After a reset no one knows what has changed. Another table's reset does not matter.
CREATE TABLE other AS SELECT 1 AS id;
CALL gather('t', 'other');
SELECT pg_stat_reset_single_table_counters('other'::regclass);
SELECT standing('t'), standing('other');
SELECT pg_stat_reset_single_table_counters('t'::regclass);
SELECT standing('t'), sources(:query);

-- Renames change nothing, and a new or excluded column does not make the table stale.
SELECT cbo.analyze('t');
ALTER TABLE t RENAME TO u;
ALTER TABLE u RENAME kind TO sort;
ALTER TABLE u ADD extra int;
SELECT cbo.exclude_column('u', 'id');
SELECT standing('u');
SELECT columns('u');

-- A new type, with or without a rewrite; rewrites; TRUNCATE.
ALTER TABLE u ALTER word TYPE varchar;
SELECT standing('u');
SELECT columns('u');
SELECT cbo.analyze('u');
ALTER TABLE u ALTER sort TYPE int USING -sort;
-- Some releases also update the catalog rows of later columns, so their reason varies.
SELECT column_name, state, reason = 'column changed' OR column_name <> 'sort'
FROM cbo.describe('u');
SELECT cbo.analyze('u');
TRUNCATE u;
SELECT state, reason, rows FROM cbo.table_stats WHERE relation = 'u'::regclass;
CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS id WITH NO DATA;
SELECT standing('unfilled');

-- A parent sums up its partitions, as they come and go.
CREATE TABLE parent (id int, value int) PARTITION BY LIST (id);
SELECT standing('parent');
CREATE TABLE one PARTITION OF parent FOR VALUES IN (1);
CREATE TABLE two PARTITION OF parent FOR VALUES IN (2);
CREATE TABLE three (value int, id int);
INSERT INTO parent SELECT 1 + i % 2, i FROM generate_series(1, 200) i;
SELECT standing('parent');
SELECT cbo.analyze('parent');
SELECT standing('parent');
DELETE FROM one WHERE value <= 100;
ALTER TABLE parent ATTACH PARTITION three FOR VALUES IN (3);
SELECT standing('parent');
SELECT cbo.analyze('three', '{value}');
SELECT columns('parent');
ALTER TABLE parent DETACH PARTITION one;
SELECT standing('parent'), standing('one');

\i :teardown
