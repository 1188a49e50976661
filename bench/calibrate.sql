-- Times the executor's basic steps, to fit the constants of the cost model (docs/search.md).
-- Run it in an empty database: python3 -m test.harness --set shared_buffers=1GB psql -f THIS_FILE
SET max_parallel_workers_per_gather = 0;
SET work_mem = '256MB';
SET jit = off;

CREATE TABLE fact AS
SELECT i AS id, (random() * 999)::int AS small, (random() * 99999)::int AS medium,
       (random() * 999999)::int AS large, 'key' || (random() * 99999)::int AS name,
       1 AS a, 2 AS b, 3 AS c, 4 AS d, 5 AS e, 6 AS f, 7 AS g, 8 AS h, 9 AS j, 10 AS k
FROM generate_series(0, 999999) i;
CREATE TABLE large AS SELECT i AS id, 'key' || i AS name, 1 AS v FROM generate_series(0, 999999) i;
CREATE TABLE medium AS SELECT * FROM large WHERE id < 100000;
CREATE TABLE small AS SELECT * FROM large WHERE id < 1000;
CREATE TABLE tenfold AS SELECT id % 100 AS id, v FROM small;
CREATE UNIQUE INDEX ON small (id);
CREATE UNIQUE INDEX ON medium (id);
CREATE UNIQUE INDEX ON medium (name);
CREATE UNIQUE INDEX ON large (id);
CREATE INDEX ON fact (small);
CREATE INDEX ON fact (medium);
VACUUM ANALYZE;

-- The best of three runs, in nanoseconds for each of a million rows, with these plan types off.
CREATE FUNCTION step(query text, disabled text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    started timestamptz;
    best numeric;
BEGIN
    PERFORM set_config('enable_' || kind, (disabled !~ kind)::text, false)
    FROM unnest('{hashjoin,mergejoin,nestloop,memoize,bitmapscan,indexscan}'::text[]) kind;
    FOR run IN 1..3 LOOP
        started := clock_timestamp();
        EXECUTE query;
        best := least(best, extract(epoch FROM clock_timestamp() - started) * 1000);
    END LOOP;
    RETURN round(best);
END $$;

\set hash '''mergejoin nestloop indexscan bitmapscan'''
\set probe '''mergejoin hashjoin memoize bitmapscan'''
SELECT name, step(query, disabled) AS nanoseconds FROM (VALUES
    ('scan', 'SELECT count(id) FROM fact', :hash),
    ('scan, 14 more columns', 'SELECT count(k) FROM fact', :hash),
    ('scan, rejected by a filter', 'SELECT count(*) FROM fact WHERE id < 0', :hash),
    ('hash probe, 1,000 rows', 'SELECT count(v) FROM fact f LEFT JOIN small t ON t.id = f.small', :hash),
    ('hash probe, no match', 'SELECT count(v) FROM fact f JOIN small t ON t.id = f.large', :hash),
    ('hash probe, 100,000 rows', 'SELECT count(v) FROM fact f LEFT JOIN medium t ON t.id = f.medium', :hash),
    ('hash probe, text', 'SELECT count(v) FROM fact f LEFT JOIN medium t ON t.name = f.name', :hash),
    ('hash build and probe', 'SELECT count(v) FROM fact f LEFT JOIN large t ON t.id = f.large', :hash),
    ('hash probe, 10 matches', 'SELECT count(v) FROM fact f LEFT JOIN tenfold t ON t.id = f.small % 100', :hash),
    ('merge with sorts', 'SELECT count(v) FROM fact f JOIN large t ON t.id = f.large', 'hashjoin nestloop indexscan'),
    ('index probe, 1,000 rows', 'SELECT count(v) FROM fact f LEFT JOIN small t ON t.id = f.small', :probe),
    ('index probe, 100,000 rows', 'SELECT count(v) FROM fact f LEFT JOIN medium t ON t.id = f.medium', :probe),
    ('index probe, 1,000,000 rows', 'SELECT count(v) FROM fact f LEFT JOIN large t ON t.id = f.large', :probe),
    ('index probe, text', 'SELECT count(v) FROM fact f LEFT JOIN medium t ON t.name = f.name', :probe),
    ('memoized probe', 'SELECT count(v) FROM fact f LEFT JOIN small t ON t.id = f.small', 'mergejoin hashjoin'),
    ('index entry', 'SELECT count(f.small) FROM small t LEFT JOIN fact f ON t.id = f.small', :probe),
    ('index entry and heap row', 'SELECT count(f.id) FROM small t LEFT JOIN fact f ON t.id = f.small', :probe),
    ('loop pair', 'SELECT count(*) FROM small s JOIN small t ON s.v < t.v', :probe)
) AS steps (name, query, disabled);
