\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

CREATE TABLE teams AS SELECT i AS id, 'team ' || i AS name FROM generate_series(1, 500) AS i;
CREATE TABLE games AS
SELECT i AS id, 1 + i * 7919 % 500 AS team, i % 100 AS score FROM generate_series(1, 30000) AS i;
ALTER TABLE teams ADD PRIMARY KEY (id);
ALTER TABLE games ADD PRIMARY KEY (id);
CREATE INDEX ON games (team);
CALL gather('teams', 'games');
\set all_games 'SELECT * FROM teams t JOIN games g ON g.team = t.id'
\set one_team :all_games ' WHERE t.name = ''team 9'''

-- Few outer rows probe an index; many are hashed, with the smaller table as the hash table.
SELECT algorithms(:'one_team'), algorithms(:'all_games');
SELECT explained(:'all_games') #>> '{CBO,Tree,Inputs,1,Alias}';

-- A LIMIT gets a plan that stops early.
SELECT work(:'all_games' || ' ORDER BY g.id LIMIT 5') < 100;

-- Each enable_* that the user turned off is respected.
BEGIN;
SET LOCAL enable_nestloop = off;
SELECT algorithms(:'one_team');
SET LOCAL enable_hashjoin = off;
SELECT algorithms(:'one_team'), algorithms(:'all_games');
SET LOCAL enable_nestloop = on;
SET LOCAL enable_mergejoin = off;
SELECT algorithms(:'all_games');
ROLLBACK;
CREATE FUNCTION has_node(query text, type text) RETURNS bool LANGUAGE sql AS $$
    SELECT jsonb_path_exists(explained(query), 'strict $.Plan.** ? (@."Node Type" == $type)',
                             jsonb_build_object('type', type))
$$;
CREATE FUNCTION obeys(setting text, query text, type text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    used_before bool := has_node(query, type);
    used_after bool;
BEGIN
    PERFORM set_config(setting, 'off', true);
    used_after := has_node(query, type);
    PERFORM set_config(setting, 'on', true);
    RETURN format('used when on: %s, when off: %s', used_before, used_after);
END $$;
SELECT obeys('enable_seqscan', :'all_games', 'Seq Scan');
SELECT obeys('enable_bitmapscan', :'one_team', 'Bitmap Heap Scan');
SELECT obeys('enable_indexscan', :'all_games' || ' WHERE g.id = 5', 'Index Scan');
SELECT obeys('enable_material', 'SELECT * FROM teams a JOIN teams b ON a.name < b.name', 'Materialize');
BEGIN;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_mergejoin = off;
SELECT obeys('enable_memoize', 'SELECT * FROM games g JOIN teams t ON t.id = g.score', 'Memoize');
ROLLBACK;

-- Pages in memory are cheap to read out of order, unless the user has said what they cost.
CREATE FUNCTION cost(query text) RETURNS float8 LANGUAGE sql AS $$
    SELECT (explained(query) #> '{Plan,Total Cost}')::float8
$$;
\set lookup 'SELECT * FROM games WHERE id < 5'
SET cbo.enable = off;
SELECT cost(:'lookup') AS stock_cost \gset
RESET cbo.enable;
SELECT cost(:'lookup') < :stock_cost;
SET random_page_cost = 4;
SELECT cost(:'lookup') = :stock_cost;
RESET random_page_cost;

-- A statement with one sensible plan is left to PostgreSQL, with or without EXPLAIN (CBO).
CREATE FUNCTION plain_cost(query text) RETURNS float8 LANGUAGE sql AS $$
    SELECT (explained_plainly(query) #> '{Plan,Total Cost}')::float8
$$;
CREATE FUNCTION who_plans(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(explained(query) #>> '{CBO,Reason}', 'pg_cbo')
           || CASE WHEN cost(query) = plain_cost(query) THEN '' ELSE ', BUT WITH ANOTHER PLAN' END
$$;
SELECT query, who_plans(query)
FROM unnest(ARRAY['SELECT * FROM games WHERE id = 5', 'DELETE FROM games WHERE score > 1 AND 5 = id',
                  'INSERT INTO games VALUES (0, 0, 0)', 'SELECT * FROM games WHERE team = 5',
                  'SELECT * FROM games WHERE id = 5 OR score = 1', 'SELECT * FROM games WHERE id = team',
                  'SELECT /*+ ROW_COUNT(games, 9) */ * FROM games WHERE id = 5']) AS query;
BEGIN;
ALTER TABLE games DROP CONSTRAINT games_pkey;
SELECT who_plans('SELECT * FROM games WHERE id = 5');
ROLLBACK;

-- Cheap pages do not make an index the way to read most of a table.
SELECT most, node ->> 'Algorithm'
FROM unnest(ARRAY[1000, 19000]) AS most,
     nodes(format('SELECT * FROM games WHERE id < %s AND score = 3', most)) AS node;

-- Costing by rows alone takes no account of memory.
SET cbo.costmodel_extended = off;
SELECT cost(:'lookup') = :stock_cost;
RESET cbo.costmodel_extended;

-- Starting workers costs more than the default says, and gathering their rows less.
ALTER TABLE games SET (parallel_workers = 4);
ALTER TABLE teams SET (parallel_workers = 0);
SET max_parallel_workers_per_gather = 4;
SET cpu_tuple_cost = 1;
\set no_games 'SELECT * FROM games WHERE score < 0'
\set all_scores 'SELECT score FROM games'
SELECT cost(:'no_games') AS few_rows, cost(:'all_scores') AS many_rows \gset
SET parallel_setup_cost = 1000;
SELECT round(:few_rows - cost(:'no_games'));
RESET parallel_setup_cost;
SET parallel_tuple_cost = 0.1;
SELECT round(cost(:'all_scores') - :many_rows);
RESET parallel_tuple_cost;
RESET cpu_tuple_cost;

-- Workers get a plan that they can share, where the best serial one probes from a small table.
CREATE FUNCTION serial_algorithms(query text) RETURNS text LANGUAGE sql
SET max_parallel_workers_per_gather = 0 AS 'SELECT algorithms(query)';
SET cbo.semijoin_reduction = off;
SET parallel_setup_cost = 0;
SELECT bool_or(serial_algorithms(query) = 'nested loop' AND has_node(query, 'Gather'))
FROM generate_series(60, 160, 2) AS teams,
     concat(:'all_games', ' WHERE t.id % 500 < ', teams) AS query;
RESET parallel_setup_cost;
RESET cbo.semijoin_reduction;
SET max_parallel_workers_per_gather = 0;

-- A hash table that does not fit in memory costs more.
\set self_join 'SELECT * FROM games a JOIN games b ON b.id + 0 = a.id + 0'
SET enable_mergejoin = off;
SELECT cost(:'self_join') AS in_memory \gset
SET work_mem = '64kB';
SELECT cost(:'self_join') > :in_memory;
RESET work_mem;
RESET enable_mergejoin;

-- The smaller side is hashed, unless one of its keys would overflow memory.
CREATE TABLE bets AS
SELECT i AS even, CASE WHEN i % 10 > 0 THEN 1 ELSE i END AS skewed FROM generate_series(1, 12000) AS i;
CREATE TABLE results AS SELECT id FROM games;
CALL gather('bets', 'results');
SET work_mem = '64kB';
SELECT key, node ->> 'Algorithm' = 'hash' AND node #>> '{Inputs,1,Alias}' = 'bets'
FROM unnest('{even,skewed}'::text[]) AS key,
     nodes('SELECT 1 FROM bets JOIN results ON id = ' || key) AS node
WHERE node ->> 'Operation' = 'Join';
RESET work_mem;

-- Where the rows are a guess, a nested loop without an index is not risked.
SELECT $$WITH c AS MATERIALIZED (SELECT id, id % 1 AS x, id * 0 AS y FROM teams)
         SELECT 1 FROM c a JOIN c b USING (id) WHERE a.x + a.y = 0 AND b.x + b.y = 0$$ AS guessed \gset
SELECT algorithms(:'guessed'), work(:'guessed') * 20 < stock_work(:'guessed');

-- Planning borrows some settings. They are the user's again afterwards, however it ends.
CREATE VIEW changed_settings AS
SELECT name, setting FROM pg_settings
WHERE (name LIKE 'enable\_%' OR name LIKE '%collapse\_limit' OR name LIKE '%\_cost')
      AND setting <> reset_val;
CREATE FUNCTION fails() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1 / 0; END';
\set VERBOSITY terse
SELECT * FROM teams t JOIN games g ON g.team = t.id AND g.score < t.id + fails();
TABLE changed_settings;

-- That holds too if a function with settings of its own fails while the statement is planned.
ALTER FUNCTION fails SET join_collapse_limit = 2 SET random_page_cost = 9 SET enable_hashjoin = off;
SELECT * FROM teams t JOIN games g ON g.team = t.id WHERE g.score < fails();
TABLE changed_settings;
CREATE FUNCTION sets() RETURNS int STABLE LANGUAGE plpgsql
AS $$ BEGIN RETURN set_config('from_collapse_limit', '3', true); END $$;
SELECT count(*) FROM games WHERE score < sets();
TABLE changed_settings;

-- A query that is planned inside another's planning sees the user's settings, and its function's.
CREATE FUNCTION inner_algorithms() RETURNS text IMMUTABLE LANGUAGE plpgsql
AS $$ BEGIN RETURN algorithms('SELECT * FROM teams t JOIN games g ON g.team = t.id'); END $$;
SELECT DISTINCT inner_algorithms() FROM teams t JOIN games g ON g.team = t.id;
ALTER FUNCTION inner_algorithms SET enable_hashjoin = off SET enable_nestloop = off;
SELECT inner_algorithms();

\i :teardown
