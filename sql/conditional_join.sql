\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

CREATE TABLE visits AS
    SELECT i AS id, nullif(i % 3100, 7)::bigint AS page, 'p' || i % 3100 AS name
    FROM generate_series(1, 20000) AS i;
CREATE TABLE pages AS
    SELECT nullif(i % 2500, 9) AS id, ('p' || i % 2500)::varchar AS name, i AS size
    FROM generate_series(1, 3000) AS i;
CREATE INDEX ON pages (id);
CREATE INDEX ON pages (name);
CALL gather('visits', 'pages');
SET cbo.reexecution = off;
SET cbo.sampling_effort = 0;
SET cbo.aggregate_pushdown = off;

CREATE FUNCTION branch(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(node ->> 'Branch Taken', ', '), 'unconditional')
    FROM nodes(query, 'ANALYZE') AS node
$$;
CREATE FUNCTION is_right(query text) RETURNS boolean LANGUAGE sql AS $$
    SELECT answer(query) IS NOT DISTINCT FROM stock_answer(query)
$$;

-- One plan, and the rows that it sees decide. Nothing tells how many a computed value keeps.
SET cbo.semijoin_reduction = off; -- or a filtered scan would beat the probes on these small tables
\set joined 'SELECT v.id, p.size FROM visits v JOIN pages p ON p.id = v.page WHERE '
\set few :joined 'v.id % 5000 = 1'
\set many :joined 'v.id % 2 = 1'
EXPLAIN (COSTS OFF) :many;
SELECT branch(:'few'), is_right(:'few');
SELECT branch(:'many'), is_right(:'many');
SELECT jsonb_path_query(explained(:'many', 'ANALYZE'), 'strict $.Plan.**."Branch Taken" ? (@ != "")',
                        silent => true);

SET cbo.smalltable_size = '180kB';
SELECT branch(:'many'), is_right(:'many');
SET cbo.smalltable_size = '64kB';
SELECT branch(:'many');
RESET cbo.smalltable_size;
SET cbo.conditional_join = off;
SELECT branch(:'many');
RESET cbo.conditional_join;
SET enable_hashjoin = off;
SELECT branch(:'many');
RESET enable_hashjoin;

-- No second branch where the estimate is well founded.
SET cbo.sampling_effort = 1e6;
SELECT branch(:'joined' || 'v.id % 200 = 1');
SET cbo.sampling_effort = 0;

-- Each kind of join, with null and repeated keys, further conditions, and keys of other types.
SELECT branch(query), is_right(query)
FROM unnest(ARRAY[
    'LEFT JOIN pages p ON p.id = v.page AND p.size > v.id WHERE',
    'JOIN pages p ON p.name = v.name AND p.size % 3 = 0 WHERE',
    'JOIN pages p ON p.id = v.page + 1 AND p.name <> v.name WHERE',
    'WHERE EXISTS (SELECT FROM pages p WHERE p.id = v.page AND p.size <> v.id) AND',
    'WHERE NOT EXISTS (SELECT FROM pages p WHERE p.id = v.page) AND']) AS rest,
    format('SELECT * FROM visits v %s v.id %% 2 = 1', rest) AS query;

-- A rescan keeps the hash table, unless the table's filter has changed.
SELECT branch(query), is_right(query)
FROM unnest(ARRAY['v.id + 0 > n', 'p.size % 3 <> n']) AS filter,
     format('SELECT n, (SELECT sum(size) FROM (%s AND %s) AS j) FROM generate_series(0, 2) AS n',
            :'many', filter) AS query;

-- A prepared statement chooses anew each time.
SET plan_cache_mode = force_generic_plan;
PREPARE nth(int) AS :joined v.id % $1 = 1;
SELECT branch('EXECUTE nth(2)'), branch('EXECUTE nth(5000)');
DEALLOCATE nth;
RESET plan_cache_mode;

-- A cursor goes back over the change of branch; locks and updates reach the right rows.
BEGIN;
SET LOCAL cursor_tuple_fraction = 1;
DECLARE both_ways SCROLL CURSOR FOR :many;
FETCH FIRST FROM both_ways;
MOVE FORWARD ALL IN both_ways;
SELECT :ROW_COUNT + 1 = cardinality(stock_answer(:'many'));
FETCH FIRST FROM both_ways;
SELECT branch(:'many' || ' FOR UPDATE OF p');
SELECT count(*) = (SELECT count(*) FROM pages WHERE id % 2 = 1 AND id <> 7) FROM pages WHERE xmax <> 0;
SELECT branch('UPDATE pages p SET size = 0 FROM visits v WHERE p.id = v.page AND v.id % 2 = 1');
SELECT count(*) = (SELECT count(*) FROM pages WHERE id % 2 = 1 AND id <> 7) FROM pages WHERE size = 0;
ROLLBACK;

-- A hash join that was to spill stays in memory if its rows turn out few.
\set spills 'SELECT v.id, w.name FROM visits v JOIN visits w ON w.id = v.id WHERE w.id + 0 < '
CREATE FUNCTION batches(query text) RETURNS int LANGUAGE sql AS $$
    SELECT max((node -> 'Batches')::int) FROM nodes(query, 'ANALYZE') AS node
$$;
SET work_mem = '64kB';
SET enable_mergejoin = off;
SELECT branch(query), batches(query) > 1, is_right(query)
FROM unnest(ARRAY[0, 500, 15000]) AS bound, concat(:'spills', bound) AS query;
SET cbo.smalltable_size = '8kB';
SELECT branch(:'spills' || 500);
RESET cbo.smalltable_size;
SET cbo.conditional_join = off;
SELECT batches(:'spills' || 500) > 1;
RESET cbo.conditional_join;
SELECT is_right(format('SELECT n, (SELECT sum(id) FROM (%s) AS j) FROM unnest(%L::int[]) AS n', query,
                       '{500, 15000, 300}'))
FROM unnest(ARRAY[:'spills' || 'n', :'spills' || '500 AND v.id + 0 <> n']) AS query;
RESET work_mem;
RESET enable_mergejoin;

-- Each parallel worker decides for the outer rows that it has.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
SELECT explained(:'many') #>> '{Plan,Node Type}', branch(:'many'), is_right(:'many');

\i :teardown
