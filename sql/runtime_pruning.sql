\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup
\set helpers :directory '/sql/include/filters.sql'
\i :helpers

CREATE TABLE day AS
SELECT i AS id, i / 10 AS week, i::bigint AS wide, 'D' || i AS name FROM generate_series(0, 99) AS i;
INSERT INTO day VALUES (NULL, 3, NULL, NULL);
CREATE TABLE fact AS
SELECT i AS id, nullif(i % 101, 100) AS day, i % 4 AS shop, 'D' || i % 101 AS name
FROM generate_series(1, 10100) AS i;

CREATE PROCEDURE split(name text, method text, VARIADIC bounds text[]) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I (LIKE fact) PARTITION BY %s', name, method);
    FOR i IN 1 .. cardinality(bounds) LOOP
        EXECUTE format('CREATE TABLE %I PARTITION OF %I %s', name || '_' || i, name,
                       CASE WHEN bounds[i] ~ '^DEFAULT' THEN '' ELSE 'FOR VALUES ' END || bounds[i]);
    END LOOP;
END $$;
CALL split('ranged', 'RANGE (day)', 'FROM (MINVALUE) TO (10)', 'FROM (10) TO (20)',
           'FROM (20) TO (40)', 'FROM (50) TO (90)', 'DEFAULT');
CALL split('listed', 'LIST (day)', 'IN (10, 30)', 'IN (11, NULL)', 'IN (50)', 'DEFAULT');
CALL split('hashed', 'HASH (day)', 'WITH (MODULUS 2, REMAINDER 0)', 'WITH (MODULUS 4, REMAINDER 1)',
           'WITH (MODULUS 4, REMAINDER 3)');
CALL split('paired', 'RANGE (day, shop)', 'FROM (0, 0) TO (10, 2)', 'FROM (10, 2) TO (11, 0)',
           'FROM (11, 0) TO (50, MAXVALUE)', 'DEFAULT');
CALL split('named', 'LIST (name COLLATE "C")', $$IN ('D1')$$, $$IN ('D2')$$, 'DEFAULT');
CALL split('computed', 'RANGE ((day / 10))', 'FROM (0) TO (5)', 'DEFAULT');

-- Two levels, of which the keys decide the second; one partition has its columns in another order.
CALL split('nested', 'LIST (shop)', 'IN (0) PARTITION BY RANGE (day)',
           'IN (1) PARTITION BY HASH (day)', 'DEFAULT');
CREATE TABLE nested_early (name text, shop int, day int, id int);
ALTER TABLE nested_1 ATTACH PARTITION nested_early FOR VALUES FROM (0) TO (50);
CREATE TABLE nested_late PARTITION OF nested_1 DEFAULT;
CREATE TABLE nested_even PARTITION OF nested_2 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE nested_odd PARTITION OF nested_2 FOR VALUES WITH (MODULUS 2, REMAINDER 1);

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{ranged,listed,hashed,paired,named,computed,nested}'::text[] LOOP
        EXECUTE format('INSERT INTO %I SELECT * FROM fact', name);
        CALL gather(name::regclass);
    END LOOP;
END $$;
CALL gather('day');
SET enable_mergejoin = off;
SET enable_nestloop = off;
SET cbo.aggregate_pushdown = off;
SET cbo.join_inference = off;
SET cbo.semijoin_reduction = off;

-- The partitions that were read, and what the join says of the others.
CREATE FUNCTION opened(query text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s; read %s', filters(query),
                  coalesce(string_agg(node ->> 'Relation Name', ', '
                                      ORDER BY node ->> 'Relation Name' COLLATE "C"), 'none'))
    FROM executor_nodes(query) AS node
    WHERE node ->> 'Relation Name' ~ '_' AND (node -> 'Actual Loops')::int > 0
$$;
CREATE FUNCTION joined(name text, days text, keys text DEFAULT 'd.id = f.day') RETURNS text
RETURN format('SELECT f.id, d.week FROM %I f JOIN day d ON %s WHERE %s', name, keys, days);

-- Ranges: inside one, at the bounds, in a gap, with a NULL among the keys, and of another type.
SELECT opened(joined('ranged', days))
FROM unnest(ARRAY['d.week = 1', 'd.wide IN (9, 20)', 'd.wide IN (40, 50)', 'd.wide = 90',
                  'd.week = 3', 'd.wide % 10 = 0']) AS days;
SELECT opened(joined('ranged', 'd.week = 6', 'd.wide = f.day'));
SELECT opened(joined('listed', days))
FROM unnest(ARRAY['d.wide = 30', 'd.wide IN (11, 50)', 'd.wide = 12']) AS days;
SELECT opened(joined('hashed', format('d.name = %L', 'D' || id), keys))
FROM generate_series(1, 3) AS id, unnest(ARRAY['d.id = f.day', 'd.wide = f.day']) AS keys
ORDER BY id;
SELECT opened(joined('named', 'd.id = 2', 'd.name = f.name'));

-- A key of two columns: the first alone, both, and the second alone.
SELECT opened(joined('paired', 'd.wide = 10', keys))
FROM unnest(ARRAY['d.id = f.day', 'd.id = f.day AND d.week = f.shop', 'd.week = f.shop']) AS keys;
SELECT opened(joined('nested', 'd.wide = 1', keys))
FROM unnest(ARRAY['d.id = f.day', 'd.id = f.day AND d.week = f.shop']) AS keys;
SET cbo.force_rewrites = on;
SELECT opened(joined('nested_1', 'd.wide = 70'));
RESET cbo.force_rewrites;

-- Nothing is pruned by an expression, by a join that keeps unmatched rows, or when switched off.
SELECT opened(joined('computed', 'd.week = 1'));
SELECT opened(joined('ranged', 'd.week = 1', 'd.id = f.day + 10'));
SELECT opened('SELECT f.id, d.id FROM ranged f LEFT JOIN day d ON d.id = f.day AND d.week = 1');
SET cbo.dynamic_partition_pruning = off;
SELECT opened(joined('ranged', 'd.week = 1'));
RESET cbo.dynamic_partition_pruning;
SET enable_partition_pruning = off;
SELECT filters(joined('ranged', 'd.week = 1'));
RESET enable_partition_pruning;

-- A pruned partition is not opened, not even for the row that a join fetches before it builds.
BEGIN;
SET LOCAL cbo.dynamic_sampling = off;
SELECT pg_stat_get_xact_numscans('ranged_1'::regclass) AS before \gset
SELECT count(*) FROM ranged f JOIN day d ON d.id = f.day WHERE d.week = 6;
SELECT pg_stat_get_xact_numscans('ranged_1'::regclass) - :before;
COMMIT;
SELECT trim(line) FROM cbo.explain(joined('ranged', 'd.week = 1'), 'COSTS OFF') AS line
WHERE line ~ 'Partition';
SELECT plain_report(joined('ranged', 'd.week = 1'));

-- Two tables in a UNION ALL, several joins down, and new keys at each rescan.
SELECT opened('SELECT f.id FROM (TABLE ranged UNION ALL TABLE listed) f
               JOIN day d ON d.id = f.day WHERE d.wide = 50');
SET join_collapse_limit = 1;
SELECT opened('SELECT f.id, e.week FROM ranged f LEFT JOIN day e ON e.id = f.shop
               JOIN day d ON d.id = f.day WHERE d.week = 1');
RESET join_collapse_limit;
SELECT opened('SELECT (SELECT sum(f.id) FROM ranged f JOIN day d ON d.id = f.day WHERE d.week = w)
               FROM generate_series(1, 2) AS w');

-- Beside PostgreSQL's own pruning of a prepared statement.
SET plan_cache_mode = force_generic_plan;
PREPARE late(int, int) AS
SELECT count(*) FROM ranged f JOIN day d ON d.id = f.day WHERE f.day >= $1 AND d.week = $2;
EXECUTE late(15, 1);
EXECUTE late(15, 6);
RESET plan_cache_mode;

-- Index scans, writes, and workers that share an Append.
CREATE INDEX ON ranged (shop);
CREATE INDEX ON day (week);
SET enable_seqscan = off;
SELECT opened(joined('ranged', 'd.week = 1 AND f.shop < 3'));
RESET enable_seqscan;
WITH moved AS (UPDATE ranged f SET day = 95 FROM day d WHERE d.id = f.day AND d.week = 0 RETURNING 1)
SELECT count(*) FROM moved;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
SELECT opened(query), is_parallel(query) FROM joined('ranged', 'd.week = 6') AS query;

\i :teardown
