\set ECHO none
-- What the planner and estimator tests share. All that a test makes goes in one schema.
SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
RESET client_min_messages;
CREATE SCHEMA regress_cbo;
GRANT USAGE ON SCHEMA regress_cbo TO PUBLIC;
SET search_path = regress_cbo;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
SET cbo.autogather = off; -- A table has the statistics that a test gives it.
\pset format unaligned
\pset tuples_only on
\set teardown :directory '/sql/include/teardown.sql'

-- Gathers both kinds of statistics. Autovacuum would change them at a moment of its own.
CREATE PROCEDURE gather(VARIADIC tables regclass[]) LANGUAGE plpgsql AS $$
DECLARE
    name regclass;
BEGIN
    FOREACH name IN ARRAY tables LOOP
        IF (SELECT relkind = 'r' FROM pg_class WHERE oid = name) THEN
            EXECUTE format('ALTER TABLE %s SET (autovacuum_enabled = off)', name);
        END IF;
        EXECUTE format('ANALYZE %s', name);
        PERFORM cbo.analyze(name);
    END LOOP;
END $$;

CREATE FUNCTION explained(query text, options text DEFAULT 'COSTS') RETURNS jsonb
LANGUAGE sql AS $$
    SELECT plan::jsonb -> 0 FROM cbo.explain(query, options || ', FORMAT JSON') AS plan
$$;
CREATE FUNCTION explained_plainly(query text, options text DEFAULT 'COSTS') RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (%s, FORMAT JSON) %s', options, query) INTO plan;
    RETURN plan -> 0;
END $$;
CREATE FUNCTION nodes(query text, options text DEFAULT 'COSTS') RETURNS SETOF jsonb
LANGUAGE sql AS $$
    SELECT jsonb_path_query(explained(query, options),
                            'strict $.CBO.Tree.** ? (exists (@.Operation))')
$$;
CREATE FUNCTION estimate(query text) RETURNS float8 LANGUAGE sql AS $$
    SELECT (explained(query) #> '{Plan,Plan Rows}')::float8
$$;
CREATE FUNCTION stock_estimate(query text) RETURNS float8 LANGUAGE sql SET cbo.enable = off AS $$
    SELECT estimate(query)
$$;
CREATE FUNCTION q_error(estimate float8, truth float8) RETURNS float8 LANGUAGE sql AS $$
    SELECT greatest(estimate / greatest(truth, 1), truth / greatest(estimate, 1))
$$;

-- "Close" is within a factor of 2 of the true count, and "far" beyond a factor of 4.
CREATE FUNCTION accuracy(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    ours float8 := estimate(query);
    theirs float8 := stock_estimate(query);
    truth float8;
BEGIN
    EXECUTE query;
    GET DIAGNOSTICS truth = ROW_COUNT;
    RETURN format('pg_cbo is %s, PostgreSQL is %s',
                  CASE WHEN q_error(ours, truth) <= 2 THEN 'close'
                       ELSE format('off (%s for %s)', ours, truth) END,
                  CASE WHEN q_error(theirs, truth) > 4 THEN 'far' ELSE 'not far' END);
END $$;

-- Where the estimates of the scans came from.
CREATE FUNCTION sources(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(DISTINCT node ->> 'Source', ', ')
    FROM nodes(query) AS node WHERE node ->> 'Operation' = 'Scan'
$$;
CREATE FUNCTION algorithms(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(DISTINCT node ->> 'Algorithm', ', ')
    FROM nodes(query) AS node WHERE node ->> 'Operation' = 'Join'
$$;

-- The rows that all scans and joins handled: a measure of a plan that needs no clock.
CREATE FUNCTION work(query text) RETURNS float8 LANGUAGE sql AS $$
    SELECT sum(((node -> 'Actual Rows')::float8
                + coalesce((node -> 'Rows Removed by Filter')::float8, 0)
                + coalesce((node -> 'Rows Removed by Join Filter')::float8, 0))
               * (node -> 'Actual Loops')::float8)
    FROM jsonb_path_query(explained(query, 'ANALYZE, TIMING OFF'),
                          'strict $.Plan.** ? (exists (@."Node Type"))') AS node
$$;
CREATE FUNCTION stock_work(query text) RETURNS float8 LANGUAGE sql SET cbo.enable = off AS $$
    SELECT work(query)
$$;

CREATE FUNCTION answer(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    result text[];
BEGIN
    EXECUTE format('SELECT array_agg(q::text ORDER BY q::text) FROM (%s) AS q', query) INTO result;
    RETURN result;
END $$;
CREATE FUNCTION stock_answer(query text) RETURNS text[] LANGUAGE sql SET cbo.enable = off AS $$
    SELECT answer(query)
$$;
\set ECHO all
