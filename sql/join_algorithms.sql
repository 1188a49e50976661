-- Map joins against their threshold, and joins and grouping partition by partition.
\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

CREATE FUNCTION strategies(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(DISTINCT concat_ws(' ', node ->> 'Strategy', '[' || (node ->> 'Algorithm') || ']',
                                         CASE WHEN (node -> 'Batches')::int > 1 THEN 'in batches' END), ', ')
    FROM nodes(query, 'ANALYZE, TIMING OFF') AS node WHERE node ->> 'Operation' = 'Join'
$$;
CREATE FUNCTION outcome(query text) RETURNS text LANGUAGE sql AS $$
    SELECT strategies(query) || CASE WHEN answer(query) IS NOT DISTINCT FROM stock_answer(query)
                                     THEN '' ELSE ': WRONG' END
$$;
CREATE FUNCTION hash_join(query text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT node FROM nodes(query, 'ANALYZE, TIMING OFF') AS node WHERE node ? 'Build Bytes'
$$;
CREATE FUNCTION is_predicted(query text) RETURNS boolean LANGUAGE sql AS $$
    SELECT (node -> 'Build Bytes')::float8 / (node -> 'Actual Build Bytes')::float8 BETWEEN 0.9 AND 1.1
    FROM hash_join(query) AS node
$$;

CREATE TABLE fact AS SELECT n AS id, n % 20000 AS item FROM generate_series(1, 60000) n;
CREATE TABLE item AS
SELECT n AS id, n % 2 = 0 AS even, repeat('x', 40) AS name,
       CASE WHEN n % 50 = 0 THEN repeat('y', 400) END AS remark
FROM generate_series(0, 19999) n;
CALL gather('fact', 'item');
\set names 'SELECT count(name) FROM fact f JOIN item i ON i.id = f.item'
\set remarks 'SELECT count(remark) FROM fact f JOIN item i ON i.id = f.item'
SET cbo.aggregate_pushdown = off;

-- The size is that of the rows which pass the filters, and of the columns that are needed.
SELECT is_predicted(:'names'), is_predicted(:'names' || ' WHERE even'), is_predicted(:'remarks');

-- The threshold follows the server's hash memory.
SET work_mem = '4MB';
SET hash_mem_multiplier = 1;
SELECT outcome(:'names'), hash_join(:'names') -> 'Threshold Bytes';
SET work_mem = '256kB';
SET enable_mergejoin = off;
SELECT outcome(:'names'), hash_join(:'names') -> 'Threshold Bytes';

-- Raised, it gives the join one batch whatever work_mem is, in every rescan too.
SET cbo.mapjoin_size = '8MB';
SELECT outcome(:'names');
SELECT outcome('SELECT (' || :'names' || ' WHERE length(name) > n) FROM generate_series(38, 41) n');

-- Lowered, it splits a table that work_mem would hold.
SET work_mem = '64MB';
SET cbo.mapjoin_size = '512kB';
SELECT outcome(:'names');
RESET enable_mergejoin;

-- A table too small for batches is merged instead.
SET cbo.mapjoin_size = '1kB';
SELECT outcome(:'names' || ' WHERE i.id < 200');
RESET cbo.mapjoin_size;
SELECT outcome(:'names' || ' WHERE i.id < 200');
SET cbo.auto_convert_join = off;
SELECT outcome(:'names');
RESET cbo.auto_convert_join;

-- Nulls take no room, so this fits although PostgreSQL expects eight megabytes.
SET work_mem = '2MB';
SET enable_mergejoin = off;
SELECT outcome('SELECT count(remark) FROM fact f LEFT JOIN item i ON i.id = f.item AND f.id <> i.id');
RESET enable_mergejoin;
RESET work_mem;

-- Each worker's copy counts.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SET cbo.mapjoin_size = '8MB';
SELECT outcome(:'names'), hash_join(:'names') -> 'Build Copies';
SET cbo.mapjoin_size = '4MB';
SELECT outcome(:'names'), hash_join(:'names') -> 'Build Copies';
RESET cbo.mapjoin_size;
SET max_parallel_workers_per_gather = 0;

-- The factor scales a width that is only a guess.
CREATE TEMP TABLE unknown (id int, name text);
\set guessed 'SELECT count(name) FROM fact f JOIN unknown u ON u.id = f.item'
SELECT node -> 'Build Bytes' AS usual FROM nodes(:'guessed') AS node WHERE node ? 'Build Bytes' \gset
SET cbo.deserialization_factor = 10;
SELECT (node -> 'Build Bytes')::float8 > :usual FROM nodes(:'guessed') AS node WHERE node ? 'Build Bytes';
RESET cbo.deserialization_factor;

-- Bucket joins
CREATE TABLE orders (id int, note text) PARTITION BY HASH (id);
CREATE TABLE lines (amount int, id int) PARTITION BY HASH (id);
CREATE TABLE other (id int) PARTITION BY HASH (id);
SELECT format('CREATE TABLE %1$s_%2$s PARTITION OF %1$s FOR VALUES WITH (MODULUS %3$s, REMAINDER %2$s)',
              name, n, parts)
FROM (VALUES ('orders', 4), ('lines', 4), ('other', 2)) AS tables (name, parts),
     generate_series(0, parts - 1) n \gexec
INSERT INTO orders SELECT nullif(n, 7), 'note ' || n FROM generate_series(1, 40000) n;
INSERT INTO lines SELECT n % 10, nullif(n / 2, 9) FROM generate_series(1, 90000) n;
INSERT INTO other SELECT generate_series(1, 40000);
CALL gather('orders', 'lines', 'other');
\set both 'SELECT (count(o.note), sum(amount)) FROM orders o JOIN lines l ON l.id = o.id'
\set outer 'SELECT count(note), sum(amount) FROM orders o FULL JOIN lines l ON l.id = o.id'
\set anti 'SELECT count(*) FROM lines l WHERE NOT EXISTS (SELECT FROM orders o WHERE o.id = l.id)'

-- Where the whole table would spill, each partition fits. A small join is not worth splitting.
SET work_mem = '1MB';
SELECT outcome(:'both'), outcome(:'outer'), outcome(:'anti');
SELECT outcome(:'both' || ' JOIN orders again ON again.id = l.id AND again.note > o.id::text');
SELECT outcome(:'both' || ' WHERE o.note = ''note 5''');
SELECT outcome('SELECT (' || :'both' || ' WHERE amount > n) FROM generate_series(1, 3) n');

-- Not on another key, other partitions or a whole row, nor against the user's setting.
SELECT strategies('SELECT count(note) FROM orders o JOIN lines l ON l.amount = o.id') LIKE '%bucket%',
       strategies('SELECT count(note) FROM orders JOIN other USING (id)') LIKE '%bucket%',
       strategies('SELECT count(o) FROM orders o JOIN lines l ON l.id = o.id') LIKE '%bucket%';
SET enable_partitionwise_join = off;
SELECT strategies(:'both') LIKE '%bucket%';
RESET enable_partitionwise_join;

-- Sorted partitions are merged.
CREATE INDEX ON orders (id);
CREATE INDEX ON lines (id);
SET cbo.bucket_mapjoin = off;
SET work_mem = '64kB';
SELECT outcome(:'both');
SET cbo.sortmerge_join = off;
SELECT strategies(:'both') LIKE '%bucket%';
RESET cbo.bucket_mapjoin;
RESET cbo.sortmerge_join;
DROP INDEX orders_id_idx, lines_id_idx;

-- A partition's table is freed when the next one starts.
SET work_mem = '1MB';
CREATE FUNCTION live_tables() RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'HashTableContext'
$$;
\set watched 'SELECT max(CASE WHEN o.id % 1000 = 0 AND note > amount::text THEN live_tables() END) FROM orders o JOIN lines l ON l.id = o.id'
SELECT strategies(:'watched'), answer(:'watched');

-- Grouping by the partition key, where the groups outgrow memory.
CREATE FUNCTION groupings(query text) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM nodes(query) AS node WHERE node ->> 'Operation' LIKE '%Aggregate'
$$;
\set by_key 'SELECT id, sum(amount) FROM lines GROUP BY id'
SELECT groupings(:'by_key'), answer(:'by_key') = stock_answer(:'by_key'),
       groupings('SELECT amount, count(*) FROM lines GROUP BY amount');
SET cbo.bucket_aggregation = off;
SELECT groupings(:'by_key');
RESET cbo.bucket_aggregation;
-- Not where a cast makes values of different partitions equal.
CREATE TABLE codes (code varchar) PARTITION BY LIST (code);
CREATE TABLE codes_bare PARTITION OF codes FOR VALUES IN ('a');
CREATE TABLE codes_padded PARTITION OF codes FOR VALUES IN ('a ');
INSERT INTO codes SELECT unnest(ARRAY['a', 'a ']) FROM generate_series(1, 1000);
ANALYZE codes;
SET cbo.force_rewrites = on;
SELECT groupings('SELECT count(*) FROM codes GROUP BY code');
SELECT count(*) FROM codes GROUP BY code::bpchar;
SHOW enable_partitionwise_join;
SHOW enable_partitionwise_aggregate;

\i :teardown
