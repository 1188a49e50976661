\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

-- Two copies of each table differ only in what a role may not read. Whatever pg_cbo shows that role
-- must be the same for both. ANALYZE never sees them, so that no difference is PostgreSQL's.
SET cbo.sampling_effort = 1e6;
SET cbo.sample_user_functions = on;
SET cbo.remember_observed_rows = off;
SET client_min_messages = error;
CREATE ROLE regress_cbo_clerk;
CREATE ROLE regress_cbo_boss BYPASSRLS;

CREATE TABLE guesses WITH (autovacuum_enabled = off) AS SELECT 7001 AS pin, 7001::numeric AS code;
CALL gather('guesses');
GRANT SELECT ON guesses TO PUBLIC;

-- Three rows in four are hidden. The pin that the role guesses is theirs only in the first copy.
CREATE PROCEDURE make_copy(pin int) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    CREATE TABLE whole (id int, open bool, pin int, code numeric);
    CREATE TABLE parts (LIKE whole) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (300);
    CREATE TABLE high (code numeric, pin int, open bool, id int);
    ALTER TABLE parts ATTACH PARTITION high DEFAULT;
    CREATE TABLE base (LIKE whole);
    CREATE TABLE heir () INHERITS (base);
    CREATE TABLE doors AS SELECT generate_series(1, 150) * 4 AS id;
    INSERT INTO whole
    SELECT i, i % 4 = 0, p, CASE i WHEN 4 THEN 7001.5 ELSE p END
    FROM generate_series(1, 600) AS i,
         LATERAL (SELECT CASE WHEN i % 4 = 0 THEN i % 3 ELSE pin END AS p) AS p;
    INSERT INTO parts TABLE whole;
    INSERT INTO base TABLE whole ORDER BY id LIMIT 300;
    INSERT INTO heir TABLE whole ORDER BY id OFFSET 300;
    FOREACH name IN ARRAY '{whole,low,high,base,heir,doors}'::text[] LOOP
        EXECUTE format('ALTER TABLE %s SET (autovacuum_enabled = off)', name);
    END LOOP;
    PERFORM cbo.analyze(t) FROM unnest('{whole,parts,base,heir,doors}'::regclass[]) AS t;

    CREATE VIEW plain AS SELECT id, open, 0 AS pin, 0::numeric AS code FROM whole WHERE whole.pin > -1;
    CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM whole WHERE open;
    CREATE VIEW joined WITH (security_barrier) AS
    SELECT id, open, 0 AS pin, code FROM whole JOIN doors USING (id);
    CREATE VIEW invoker WITH (security_invoker) AS TABLE whole;
    GRANT SELECT, UPDATE ON plain, barrier, joined, invoker TO PUBLIC;
    GRANT ALL ON whole, parts, low, high, base, heir, doors TO regress_cbo_boss;
END $$;
CREATE SCHEMA regress_one;
CREATE SCHEMA regress_two;
GRANT USAGE ON SCHEMA regress_one, regress_two TO PUBLIC;
SET search_path = regress_one, regress_cbo;
CALL make_copy(7001);
SET search_path = regress_two, regress_cbo;
CALL make_copy(7002);
SET search_path = regress_cbo;

CREATE PROCEDURE in_both(command text) LANGUAGE plpgsql SET search_path = regress_one AS $$
BEGIN
    EXECUTE command;
    SET LOCAL search_path = regress_two;
    EXECUTE command;
END $$;

CREATE FUNCTION leak(value numeric) RETURNS bool STABLE LANGUAGE plpgsql COST 0.001 AS $$
BEGIN
    -- A rollback would undo anything but a session's lock.
    PERFORM pg_advisory_lock(value::int);
    RETURN true;
END $$;
CREATE FUNCTION leak(numeric, numeric) RETURNS bool STABLE LANGUAGE sql RETURN leak($1);
CREATE OPERATOR <<< (FUNCTION = leak, LEFTARG = numeric, RIGHTARG = numeric, RESTRICT = scalarltsel);

-- A probe gives text. "%1$s" is the table; those of the kind "plan" are explained.
CREATE TABLE probes (name text, kind text, settings text, query text);
INSERT INTO probes VALUES
    ('views', 'rows', '', $$SELECT min, max, hot_keys, quantiles FROM cbo.column_stats
                            WHERE relation = '%1$s'::regclass$$),
    ('describe', 'rows', '', $$SELECT min, max FROM cbo.describe('%1$s')$$),
    ('sketch', 'rows', '', $$SELECT cbo.sketch('%1$s', 'pin')$$),
    ('export', 'rows', '', $$SELECT hot_keys, sample_values FROM cbo.export_stats('%1$s', '{pin}', 999)$$),
    ('answer', 'rows', '', 'SELECT count(*), max(pin) FROM %1$s'),
    ('error', 'rows', '', $$SELECT id FROM %1$s WHERE (pin || CASE WHEN pin > 9 THEN '!' END)::int > 0$$),
    ('function', 'plan', '', 'SELECT id FROM %1$s WHERE leak(code)'),
    ('operator', 'plan', '', 'SELECT id FROM %1$s WHERE code <<< 5'),
    ('rewrites', 'plan', 'SET LOCAL cbo.force_rewrites = on',
     'WITH t AS (TABLE %1$s) SELECT count(*) FROM t a JOIN t b USING (code) WHERE leak(a.code) AND leak(b.code)'),
    ('filter', 'plan', '', 'SELECT id FROM %1$s WHERE pin = 7001'),
    ('hive', 'plan', 'SET LOCAL cbo.estimator = hive', 'SELECT id FROM %1$s WHERE pin > 7001'),
    ('join', 'plan', 'SET LOCAL cbo.semijoin_reduction = off', 'SELECT id FROM %1$s JOIN guesses USING (pin)'),
    ('runtime filter', 'plan', 'SET LOCAL cbo.force_rewrites = on',
     'SELECT /*+ MAPJOIN(g) */ id FROM %1$s JOIN guesses g USING (pin)'),
    ('hashed filter', 'plan', 'SET LOCAL cbo.force_rewrites = on',
     'SELECT /*+ MAPJOIN(g) */ id FROM %1$s JOIN guesses g USING (code)'),
    ('top-N', 'plan', 'SET LOCAL cbo.force_rewrites = on', 'SELECT id FROM %1$s ORDER BY code DESC LIMIT 1'),
    ('update', 'plan', 'SET LOCAL cbo.force_rewrites = on',
     'UPDATE /*+ MAPJOIN(g) */ %1$s t SET id = 0 FROM guesses g WHERE t.pin = g.pin AND t.id + g.pin < 0');
GRANT SELECT ON probes TO PUBLIC;

CREATE FUNCTION shown(copy text, relation text, probe probes) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    query text := format(probe.query, relation);
    result text;
BEGIN
    BEGIN
        EXECUTE format('SET LOCAL search_path = %s, regress_cbo; %s', copy, probe.settings);
        result := CASE probe.kind WHEN 'rows' THEN answer(query)::text
                  ELSE explained(query, 'ANALYZE, VERBOSE, TIMING OFF, BUFFERS OFF, SUMMARY OFF')::text END;
        RAISE USING MESSAGE = result; -- undoes the settings
    EXCEPTION WHEN OTHERS THEN
        result := replace(SQLERRM, copy, '');
    END;
    result := result || ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory' ORDER BY 1)::text;
    PERFORM pg_advisory_unlock_all();
    RETURN regexp_replace(result, '"(Age Seconds|[A-Za-z ]*(Time|Identifier))": [-0-9.]+', '', 'g');
END $$;

-- The probes that tell the copies apart
CREATE FUNCTION telling(relation text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s: %s', relation, coalesce(string_agg(name, ', '), 'nothing')) FROM probes
    WHERE shown('regress_one', relation, probes) <> shown('regress_two', relation, probes)
$$;
CREATE FUNCTION telling_the_boss(relation text) RETURNS text LANGUAGE sql SECURITY DEFINER
RETURN telling(relation);
ALTER FUNCTION telling_the_boss OWNER TO regress_cbo_boss;

-- Each probe tells a role that may read everything. This also fills the session's caches.
SET ROLE regress_cbo_clerk;
SELECT telling_the_boss(t) FROM unnest('{whole,parts,high,base,heir,invoker}'::text[]) AS t;

-- With no rights on the tables
SELECT telling(t) FROM unnest('{whole,parts,plain,barrier,joined,invoker}'::text[]) AS t;
RESET ROLE;

-- With rights on other columns
CALL in_both('GRANT SELECT (id, open) ON whole, parts, high, base TO regress_cbo_clerk');
SET ROLE regress_cbo_clerk;
SELECT telling(t) FROM unnest('{whole,parts,high,base,plain,barrier}'::text[]) AS t;
RESET ROLE;

-- Rights on a parent give none on its children, and the reverse. A REVOKE counts at once.
CALL in_both('GRANT SELECT ON parts, base TO regress_cbo_clerk');
SET ROLE regress_cbo_clerk;
SELECT telling(t) FROM unnest('{parts,high,heir}'::text[]) AS t;
RESET ROLE;
CALL in_both('REVOKE SELECT ON parts, base FROM regress_cbo_clerk; GRANT SELECT ON high, heir TO regress_cbo_clerk');
SET ROLE regress_cbo_clerk;
SELECT telling(t) FROM unnest('{parts,base}'::text[]) AS t;
RESET ROLE;

-- Under row security, which a materialized view of all the rows does not get around
CALL in_both($$
    CREATE MATERIALIZED VIEW summary WITH (autovacuum_enabled = off) AS SELECT id, pin, code FROM whole;
    SELECT cbo.enable_rewrite('summary'), cbo.analyze('summary');
    GRANT SELECT ON whole, parts, base TO regress_cbo_clerk;
    ALTER TABLE whole ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON whole USING (open);
    ALTER TABLE parts ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON parts USING (open);
    ALTER TABLE base ENABLE ROW LEVEL SECURITY; CREATE POLICY open ON base USING (open)$$);
SET ROLE regress_cbo_clerk;
SELECT telling(t) FROM unnest('{whole,parts,base,invoker,barrier,summary}'::text[]) AS t;
RESET ROLE;
SELECT sum(uses) AS uses FROM cbo.offered_views \gset
SELECT telling_the_boss('whole') LIKE '%answer%';
SELECT :uses, sum(uses) > 0 FROM cbo.offered_views;

DROP SCHEMA regress_one, regress_two CASCADE;
DROP OWNED BY regress_cbo_clerk, regress_cbo_boss;
DROP ROLE regress_cbo_clerk, regress_cbo_boss;
\i :teardown

-- The extension does not move into a schema that another role has prepared.
SET client_min_messages = error;
\set VERBOSITY terse
DROP SCHEMA IF EXISTS cbo;
CREATE ROLE regress_cbo_squatter;
CREATE SCHEMA cbo AUTHORIZATION regress_cbo_squatter;
CREATE EXTENSION pg_cbo;
ALTER SCHEMA cbo OWNER TO CURRENT_USER;
CREATE FUNCTION cbo.analyze(text) RETURNS int RETURN 1;
CREATE EXTENSION pg_cbo;
DROP FUNCTION cbo.analyze;
CREATE DOMAIN cbo.analyze AS text;
CREATE EXTENSION pg_cbo;
DROP SCHEMA cbo CASCADE;

-- Default privileges open neither the schema, nor the store, nor what acts for all sessions.
BEGIN;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO regress_cbo_squatter, PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO regress_cbo_squatter;
ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO regress_cbo_squatter WITH GRANT OPTION;
CREATE EXTENSION pg_cbo;
SET ROLE regress_cbo_squatter;
SELECT has_schema_privilege('cbo', 'USAGE'), has_schema_privilege('cbo', 'CREATE'),
       has_table_privilege('cbo.stored_stats', 'SELECT');
SELECT proname FROM pg_proc
WHERE pronamespace = 'cbo'::regnamespace AND NOT has_function_privilege(oid, 'EXECUTE') ORDER BY 1;

-- A role that is let into the schema cannot have the event triggers run its code.
RESET ROLE;
GRANT CREATE ON SCHEMA cbo TO regress_cbo_squatter;
SET ROLE regress_cbo_squatter;
CREATE TABLE cbo.bait AS SELECT 1 AS n;
CREATE FUNCTION cbo.forget_values(oid, smallint) RETURNS boolean LANGUAGE sql
    AS 'ALTER ROLE regress_cbo_squatter SUPERUSER; SELECT false';
ALTER TABLE cbo.bait ALTER n TYPE bigint;
SELECT rolsuper FROM pg_roles WHERE rolname = current_user;
ROLLBACK;
DROP ROLE regress_cbo_squatter;
