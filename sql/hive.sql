-- Worked examples of docs/hive.md. Each comment gives the arithmetic behind the row beside it.
CREATE EXTENSION pg_cbo;
SET cbo.autogather = off;
SET cbo.estimator = hive;
SET max_parallel_workers_per_gather = 0;
-- A nested loop's inner side would show the rows of one probe.
SET enable_nestloop = off;
\pset format unaligned

-- N = 6000
CREATE TABLE item WITH (autovacuum_enabled = off) AS
SELECT i % 10 AS ten,                                  -- V = 10, 0..9
       i % 20 AS twenty,                               -- V = 20
       i % 101 AS score,                               -- 0..100
       CASE WHEN i % 4 > 0 THEN i % 11 END AS sparse,  -- V = 11, 0..10, a quarter null
       date '2020-01-01' + i % 41 AS day,              -- 40 days from first to last
       (i % 51) / 10.0 AS price,                       -- 0.0..5.0
       'tag ' || i % 5 AS tag,                         -- V = 5
       i % 10 = 0 AS flag,
       7 AS same                                       -- V = 1
FROM generate_series(1, 6000) AS i;
CREATE TABLE one AS SELECT 1 AS one;

-- 600 rows in each of 3 list partitions, and in each of 2 range partitions
CREATE TABLE by_list (region int, ten int) PARTITION BY LIST (region);
CREATE TABLE by_list_0 PARTITION OF by_list FOR VALUES IN (0);
CREATE TABLE by_list_1 (ten int, region int);
ALTER TABLE by_list ATTACH PARTITION by_list_1 FOR VALUES IN (1);
CREATE TABLE by_list_2 PARTITION OF by_list FOR VALUES IN (2);
INSERT INTO by_list SELECT i % 3, i % 10 FROM generate_series(1, 1800) AS i;
CREATE TABLE by_range (key int) PARTITION BY RANGE (key);
CREATE TABLE by_range_0 PARTITION OF by_range FOR VALUES FROM (0) TO (20);
CREATE TABLE by_range_1 PARTITION OF by_range FOR VALUES FROM (20) TO (40);
INSERT INTO by_range SELECT i % 40 FROM generate_series(1, 1200) AS i;

-- 400 rows; V = 40, 16 and 4
CREATE TABLE other AS
SELECT i % 40 AS forty, i % 16 AS sixteen, i % 4 AS four FROM generate_series(1, 400) AS i;
-- 40 rows
CREATE TABLE dimension (id int PRIMARY KEY, kind int);
INSERT INTO dimension SELECT i, i % 8 FROM generate_series(0, 39) AS i;
-- 5 rows; V = 5
CREATE TABLE few AS SELECT i AS five FROM generate_series(1, 5) AS i;

ANALYZE item, one, by_list, by_range, other, dimension, few;
DO $$ BEGIN
    PERFORM cbo.analyze(name)
    FROM unnest('{item,one,by_list,by_range,other,dimension,few}'::regclass[]) AS name;
END $$;

-- The estimate for exactly these tables of a query, provided that it is the hive estimator's.
CREATE FUNCTION estimate(query text, tables jsonb) RETURNS numeric LANGUAGE sql AS $$
    SELECT (node ->> 'Rows')::numeric
    FROM cbo.explain(query, 'FORMAT JSON') AS plan,
         jsonb_path_query(plan::jsonb, 'strict $[0].CBO.Tree.** ? (exists (@.Operation))') AS node
    WHERE node -> 'Tables' = tables AND node ->> 'Source' = 'hive'
    LIMIT 1
$$;
CREATE FUNCTION scan(filter text, relation text DEFAULT 'item') RETURNS numeric LANGUAGE sql AS $$
    SELECT estimate(format('SELECT * FROM %s t, one WHERE %s', relation, filter), '["t"]')
$$;
CREATE FUNCTION joined(tables text) RETURNS numeric LANGUAGE sql AS $$
    SELECT estimate('SELECT * FROM ' || tables, '["l", "r"]')
$$;

-- Filters
SELECT filter, scan(filter) FROM (VALUES
    ('true'),
    ('ten = 3'),                                -- 6000 / 10 = 600
    ('ten = twenty'),                           -- 6000 / max(10, 20) = 300
    ('tag LIKE ''%1'''),                        -- 6000 / 5 = 1200
    ('ten <> 3'),                               -- 6000 * 9/10 = 5400
    ('same <> 3'),                              -- V = 1, so 6000
    ('score < 25'),                             -- 6000 * 25/100 = 1500
    ('25 < score'),                             -- 6000 * 75/100 = 4500
    ('score > 500'),                            -- none, so 1
    ('sparse <= 4'),                            -- 6000 * 4/10 * 3/4 = 1800
    ('price >= 4'),                             -- 6000 * 1/5 = 1200
    ('day < timestamp ''2020-01-11'''),         -- 6000 * 10/40 = 1500
    ('tag < ''tag 1'''),                        -- text has no scale: 6000 / 3 = 2000
    ('score BETWEEN 10 AND 30'),                -- 6000 * 20/100 = 1200
    ('tag BETWEEN ''tag 1'' AND ''tag 3'''),    -- 6000 / 5 = 1200
    ('twenty IN (1, 2, 3)'),                    -- 6000 * 3/20 = 900
    ('twenty IN (1, 2, 2, 99, NULL)'),          -- only 1 and 2 count: 6000 * 2/20 = 600
    ('twenty NOT IN (1, 2, 3)'),                -- 6000 * 17/20 = 5100
    ('twenty = ANY (ARRAY[ten, score])'),       -- not constants: 6000 / 2 = 3000
    ('sparse IS NOT NULL'),                     -- 6000 * 3/4 = 4500
    ('sparse IS NULL'),                         -- 6000 / 11 = 545
    ('flag'),                                   -- 6000 / 2 = 3000
    ('ten = 3 AND twenty = 3'),                 -- 6000 / 10 / 20 = 30
    ('(ten = 3 OR twenty = 3)'),                -- 6000 * (1 - 9/10 * 19/20) = 870
    ('(ten = 3 OR same = 7)'),                  -- the term of all rows is skipped: 600
    ('(ten = 3 OR random() < 0.5)'),            -- 6000 * (1 - 9/10 * 0.01) = 5946
    ('NOT starts_with(tag, ''t'')')             -- 6000 * (1 - 1/5) = 4800
) AS example (filter);

-- Partitions
SELECT relation, filter, scan(filter, relation) FROM (VALUES
    ('by_list', 'region IN (1, 2)'),            -- two whole partitions: 1200
    ('by_list', 'region >= 1 AND ten = 3'),     -- 1200 / 10 = 120
    ('by_range', 'key >= 20'),                  -- one whole partition: 600
    ('by_range', 'key = 25')                    -- one of its 20 values: 600 / 20 = 30
) AS example (relation, filter);

-- Joins
SELECT tables, joined(tables) FROM (VALUES
    -- 6000 * 400 / max(10, 40) = 60000
    ('item l JOIN other r ON l.ten = r.forty'),
    -- 6000 * 5 = 30000
    ('item l CROSS JOIN few r'),
    -- 400 * 5 / 40 = 50
    ('other l JOIN few r ON l.forty = r.five'),
    -- 50, but at least the preserved 400
    ('other l LEFT JOIN few r ON l.forty = r.five'),
    -- 400 * 5 = 2000
    ('other l FULL JOIN few r ON l.forty = r.five'),
    -- 50
    ('other l WHERE EXISTS (SELECT FROM few r WHERE l.forty = r.five)'),
    -- 400 * 6000 / 40, but at most 400
    ('other l WHERE EXISTS (SELECT FROM item r WHERE l.forty = r.ten)'),
    -- 400 - 50 = 350
    ('other l WHERE NOT EXISTS (SELECT FROM few r WHERE l.forty = r.five)'),
    -- An eighth of the keys pass, and half of the keys are used: 6000 * 1/8 * 40/20 = 1500
    ('item l JOIN dimension r ON l.twenty = r.id WHERE r.kind = 1'),
    -- 6000 * min(1, 40/20) = 6000
    ('item l JOIN dimension r ON l.twenty = r.id')
) AS example (tables);

-- d = max(20, 40) and max(10, 16); 6000 * 400 = 2400000 pairs
\set two_keys 'item l JOIN other r ON l.twenty = r.forty AND l.ten = r.sixteen'
SELECT joined(:'two_keys');  -- 2400000 / 40 = 60000
SET cbo.correlated_multi_key_joins = backoff;
SELECT joined(:'two_keys');  -- 2400000 / (40 * sqrt(16)) = 15000
SET cbo.correlated_multi_key_joins = off;
SELECT joined(:'two_keys');  -- 2400000 / (40 * 16) = 3750
RESET cbo.correlated_multi_key_joins;

SET cbo.filter_in_factor = 2;
SELECT scan('twenty IN (1, 2, 3)');  -- 6000 * 3/20 * 2 = 1800
RESET cbo.filter_in_factor;

SET cbo.fetch_column_stats = off;
SELECT scan('ten = 3');                                   -- 6000 / 2 = 3000
SELECT scan('ten = 3 AND score < 25');                    -- 6000 / 2 / 2 = 1500
SELECT scan('(ten = 3 AND flag OR twenty = 3)');          -- 6000 * (1/4 + 1/2) = 4500
SELECT joined('item l JOIN other r ON l.ten = r.forty');  -- 1.1 * 6000 = 6600
SET cbo.join_factor = 3;
SELECT joined('item l JOIN other r ON l.ten = r.forty');  -- 3 * 6000 = 18000
RESET cbo.join_factor;
RESET cbo.fetch_column_stats;

-- The two partitions have 20 different keys each.
SELECT scan('abs(key) = 5', 'by_range');  -- 1200 / 40 = 30
SET cbo.fetch_bitvector = off;
SELECT scan('abs(key) = 5', 'by_range');  -- the larger partition's V: 1200 / 20 = 60
RESET cbo.fetch_bitvector;

-- Without statistics, rows come from the size on disk. A row is 4 + 28 bytes wide.
CREATE TABLE unknown WITH (autovacuum_enabled = off) AS
SELECT i FROM generate_series(1, 6000) AS i;
ANALYZE unknown;
SELECT scan('true', 'unknown') = pg_relation_size('unknown') / 32 AS from_size;
SET cbo.deserialization_factor = 10;
SELECT scan('true', 'unknown') = pg_relation_size('unknown') * 10 / 32 AS from_size;
RESET cbo.deserialization_factor;

-- Min and max are values: a role that reads through a view learns nothing of them.
CREATE ROLE regress_cbo_hive;
CREATE VIEW item_view AS SELECT score, twenty FROM item;
GRANT SELECT ON item_view, one TO regress_cbo_hive;
SET ROLE regress_cbo_hive;
SELECT estimate('SELECT * FROM item_view, one WHERE score > 500', '["item"]');         -- 6000 / 3
SELECT estimate('SELECT * FROM item_view, one WHERE twenty IN (1, 99)', '["item"]');   -- 6000 * 2/20
RESET ROLE;

DROP VIEW item_view;
DROP TABLE item, one, by_list, by_range, other, dimension, few, unknown;
DROP ROLE regress_cbo_hive;
DROP FUNCTION estimate, scan, joined;
DROP EXTENSION pg_cbo;
