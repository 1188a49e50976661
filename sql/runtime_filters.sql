\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup
\set helpers :directory '/sql/include/filters.sql'
\i :helpers

CREATE TABLE item AS
SELECT i AS id, i % 100 AS kind, 'item ' || i AS name, i * 1000003::bigint AS code,
       i::numeric AS price, date '2000-01-01' + i AS day
FROM generate_series(1, 1000) AS i;
CREATE TABLE shop AS SELECT i::smallint AS id, i % 2 AS region FROM generate_series(1, 50) AS i;
CREATE TABLE sale AS
SELECT i AS id, nullif(i % 7, 0) AS sparse, nullif(i % 1001, 0) AS item, i % 50 + 1 AS shop,
       'item ' || i % 1001 AS name, i % 1001 * 1000003::bigint AS code,
       (i % 1001)::numeric(10, 2) AS price, date '2000-01-01' + i % 1001 AS day
FROM generate_series(1, 20020) AS i;
CREATE TABLE stock AS
SELECT item, shop, item * shop % 10 AS level
FROM generate_series(1, 100) AS item, generate_series(1, 50) AS shop;
CALL gather('item', 'shop', 'sale', 'stock');
SET enable_mergejoin = off;
SET enable_nestloop = off;
SET cbo.aggregate_pushdown = off;
SET cbo.join_inference = off;
SET cbo.semi_join_introduction = off;

-- Integers of any width, near or far apart, before or after NULLs and text; other types; casts.
\set items 'SELECT s.id FROM sale s JOIN item i ON i.id = s.item WHERE i.kind = 1'
SELECT filters(:'items');
SELECT filters(format('SELECT s.id FROM sale s JOIN item i ON %s WHERE i.kind = 1', condition))
FROM unnest(ARRAY['i.code = s.code', 'i.day = s.day', 'i.name = s.name', 'i.price = s.price',
                  'i.id::smallint = s.item', 'i.id = s.item::bigint', '-i.id = s.item',
                  'i.id + 1 = s.item']) AS condition;
SELECT filters('SELECT s.id FROM sale s JOIN item i ON i.id = s.item WHERE i.kind + 0 < 0');

-- The settings, and what EXPLAIN says.
SET cbo.semijoin_reduction = off;
SELECT filters(:'items');
RESET cbo.semijoin_reduction;
SELECT hint, plain_report(replace(:'items', 'SELECT', 'SELECT ' || hint)) IS NOT NULL AS is_filtered
FROM unnest(ARRAY['/*+ MAPJOIN(i) */', '/*+ NO_CBO */']) AS hint;
SELECT trim(line) FROM cbo.explain(:'items', 'COSTS OFF') AS line WHERE line ~ 'Runtime|Removed';
SELECT (node -> 'Actual Rows')::int BETWEEN 200 AND 500,
       (node -> 'Actual Rows')::int + (node -> 'Rows Removed by Runtime Filter')::int
FROM nodes(:'items', 'ANALYZE') AS node WHERE node ->> 'Alias' = 's';
SELECT report - 'Rows Tested' - 'Rows Removed', (report -> 'Rows Removed')::int > 19500
FROM jsonb_array_elements(plain_report(:'items')) AS report;
PREPARE items(int) AS SELECT s.id FROM sale s JOIN item i ON i.id = s.item WHERE i.kind = $1;
SET plan_cache_mode = force_generic_plan;
SELECT plain_report(format('EXECUTE items(%s)', kind)) -> 0 -> 'Rows Removed' IS NOT NULL
FROM generate_series(1, 2) AS kind;
SELECT generic_plans FROM pg_prepared_statements WHERE name = 'items';
RESET plan_cache_mode;
SET cbo.enable = off;
SELECT plain_report(:'items') IS NULL;
RESET cbo.enable;

-- A selective join builds first, or the scan would run unfiltered until a row passes its conditions.
SELECT (node -> 'Rows Removed by Runtime Filter')::int > 15000
FROM nodes(:'items' || ' AND s.id + 0 > 20000 - s.shop % 2', 'ANALYZE') AS node
WHERE node ->> 'Alias' = 's';

-- A filter that removes nothing pauses, and finds the rows that it can remove later on.
SELECT (node -> 'Filter Tests')::int BETWEEN 1 AND 4000
FROM nodes('SELECT s.id, p.region FROM sale s JOIN shop p ON p.id = s.shop', 'ANALYZE') AS node
WHERE node ? 'Runtime Filter';
SELECT (node -> 'Filter Rejections')::int BETWEEN 10000 AND 18000
FROM nodes('SELECT s.id, i.kind FROM sale s JOIN item i ON i.id = s.id', 'ANALYZE') AS node
WHERE node ? 'Runtime Filter';

-- From here on the order is the written one, and every possible filter is made.
SET join_collapse_limit = 1;
SET cbo.force_rewrites = on;
SET cbo.join_elimination = off;

-- Through the joins that keep a row's key.
SELECT filters(format('SELECT s.id FROM sale s %s JOIN shop p ON p.id = s.shop AND p.region = 1
                       JOIN item i ON i.id = s.item WHERE i.kind = 1', kind))
FROM unnest(ARRAY['INNER', 'LEFT']) AS kind;
SELECT filters('SELECT s.id FROM (SELECT * FROM sale s WHERE NOT EXISTS
                    (SELECT FROM shop p WHERE p.id = s.shop AND p.region = 1) OFFSET 0) s
                JOIN item i ON i.id = s.item WHERE i.kind = 1');

-- Not from a join that keeps unmatched rows, nor through a limit, a window or a rollup.
SELECT filters('SELECT s.id, i.id FROM sale s LEFT JOIN item i ON i.id = s.item AND i.kind = 1');
SELECT filters('SELECT s.id FROM sale s
                WHERE NOT EXISTS (SELECT FROM item i WHERE i.id = s.item AND i.kind = 1)');
SELECT filters(format('SELECT s.n FROM (%s) s JOIN item i ON i.id = s.item WHERE i.kind = 1', input))
FROM unnest(ARRAY[
    'SELECT id AS n, item FROM sale inside ORDER BY id LIMIT 5000',
    'SELECT rank() OVER (ORDER BY id) AS n, item FROM sale inside',
    'SELECT count(*) AS n, item FROM sale inside GROUP BY ROLLUP (item)']) AS input;

-- Keys of several columns: from one scan, and from two.
SELECT filters('SELECT s.id FROM sale s JOIN stock k ON k.item = s.item AND k.shop = s.shop
                WHERE k.level = 1');
SELECT filters('SELECT s.id FROM sale s JOIN item i ON i.id = s.item AND i.name = s.name
                WHERE i.kind = 1');
SELECT filters('SELECT s.id FROM sale s JOIN item i ON i.name = s.name
                JOIN stock k ON k.item = i.kind AND k.shop = s.shop WHERE k.item < 3 AND k.shop < 3');

-- Below a grouping whole groups go: half of one would divide by zero here.
SELECT filters('SELECT g.n FROM (SELECT item, 1 / (count(*) / 20) AS n FROM sale GROUP BY item) g
                JOIN item i ON i.id = g.item WHERE i.kind < 2');

-- The readers of a CTE filter apart.
SELECT filters('WITH c AS MATERIALIZED (SELECT id, item FROM sale)
                SELECT c.id FROM c JOIN item i ON i.id = c.item WHERE i.kind = 1
                UNION ALL SELECT count(*) FROM c AS whole');

-- A key that can fail is not computed early, and volatile calls all happen.
SELECT filters('SELECT s.id FROM sale s JOIN item i ON i.id = 100 / (s.shop - 1)
                WHERE s.shop > 1 AND i.kind = 2');
CREATE SEQUENCE calls;
SELECT count(*) FROM sale s JOIN item i ON i.id = s.item
WHERE i.kind = 1 AND nextval('calls') + s.id > 0;
SELECT currval('calls');

-- A rescan with new keys: nothing below may keep rows that the old keys chose.
SELECT filters('SELECT (SELECT sum(s.id) FROM sale s JOIN stock k USING (item, shop)
                        JOIN item i ON i.id = k.item WHERE i.kind = wanted)
                FROM generate_series(1, 3) AS wanted');

-- Batches, with a filter made from their files.
SET work_mem = '64kB';
SET hash_mem_multiplier = 1;
\set halves 'SELECT s.id, t.name FROM sale s JOIN sale t ON t.id = s.id WHERE t.shop <= 10'
SELECT filters(:'halves'), batches(:'halves') > 1;
RESET work_mem;
RESET hash_mem_multiplier;

-- Index, index-only and bitmap scans. Rows of the scan's own filter are counted apart.
CREATE INDEX ON sale (shop, item);
VACUUM sale;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
\set some 'FROM sale s JOIN (SELECT id FROM item WHERE kind = 1 OFFSET 0) i ON i.id = s.item'
SELECT filters('SELECT s.id ' || :'some' || ' WHERE s.shop < 30 AND s.sparse > 0');
SELECT filters('SELECT s.shop ' || :'some' || ' WHERE s.shop < 30');
SELECT jsonb_path_query(explained('SELECT s.id ' || :'some' || ' WHERE s.shop < 51 AND s.id > 0
                                   AND s.shop > 0', 'ANALYZE'),
                        'strict $.Plan.** ? (@.Alias == "s")."Rows Removed by Filter"');
RESET enable_bitmapscan;
SET enable_indexscan = off;
SELECT filters('SELECT s.id ' || :'some' || ' WHERE s.shop < 30');
RESET enable_indexscan;
RESET enable_seqscan;
DROP INDEX sale_shop_item_idx;

-- The search prefers a filtered scan to index probes that would beat an unfiltered one.
CREATE INDEX ON sale (item);
RESET cbo.force_rewrites;
RESET enable_nestloop;
\set tenth 'SELECT s.name FROM sale s JOIN item i ON i.id = s.item WHERE i.kind < 12'
SELECT algorithms(:'tenth');
SET cbo.semijoin_reduction = off;
SELECT algorithms(:'tenth');
RESET cbo.semijoin_reduction;
SET enable_nestloop = off;
SET cbo.force_rewrites = on;
DROP INDEX sale_item_idx;

-- Rows that predate a column, a dropped column, dead rows, and the extremes of a type.
CREATE TABLE altered AS SELECT i::bigint AS gone, i AS id FROM generate_series(1, 2000) AS i;
ALTER TABLE altered DROP gone, ADD item int DEFAULT 101, ADD big bigint;
UPDATE altered SET item = id, big = -9223372036854775807 - id % 2 WHERE id % 3 = 0;
UPDATE altered SET big = 9223372036854775807 WHERE id = 1;
CALL gather('altered');
SELECT filters('SELECT a.id FROM altered a JOIN item i ON i.id = a.item WHERE i.kind = 1');
SELECT filters('SELECT a.id, b.id FROM altered a JOIN altered b USING (big) WHERE b.id IN (1, 3)');

-- Cursors, and row locks.
BEGIN;
DECLARE sales SCROLL CURSOR FOR :items AND s.id < 1200;
MOVE ALL IN sales;
FETCH BACKWARD 2 FROM sales;
FETCH FIRST FROM sales;
COMMIT;
SELECT filters(:'items' || ' FOR UPDATE');

-- Workers, with tables of their own, a shared table, and shared batches.
RESET cbo.force_rewrites;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
SET enable_parallel_hash = off;
SELECT filters(:'items'), is_parallel(:'items');
SELECT (node -> 'Actual Rows')::int + (node -> 'Rows Removed by Runtime Filter')::int
FROM nodes(:'items', 'ANALYZE') AS node WHERE node ->> 'Alias' = 's';
RESET enable_parallel_hash;
SET cbo.force_rewrites = on;
SELECT filters(:'halves'), shares_table(:'halves'), batches(:'halves');
SET work_mem = '64kB';
SET hash_mem_multiplier = 1;
SELECT filters(:'halves'), shares_table(:'halves'), batches(:'halves') > 1;

\i :teardown
