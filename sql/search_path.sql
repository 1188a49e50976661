\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

-- Every function that resolves names as it runs has a path of its own, with pg_temp last.
SELECT count(*) > 0, string_agg(proname, ', ') FILTER (
           WHERE proconfig IS NULL OR NOT 'search_path=pg_catalog, pg_temp' = ANY (proconfig))
FROM pg_proc JOIN pg_language l ON l.oid = prolang
WHERE pronamespace = 'cbo'::regnamespace AND lanname NOT IN ('c', 'internal') AND prosqlbody IS NULL;

-- A role puts decoys ahead of the built-in functions, operators, types and catalogs. Each one warns.
CREATE ROLE regress_cbo_stranger;
CREATE SCHEMA regress_decoys AUTHORIZATION regress_cbo_stranger;
CREATE FUNCTION point_hash(point) RETURNS int LANGUAGE plpgsql
AS 'BEGIN RETURN width_bucket($1[0], 0, 9, 9); END';
CREATE OPERATOR CLASS point_hash_ops DEFAULT FOR TYPE point USING hash AS
    OPERATOR 1 ~=, FUNCTION 1 point_hash(point);
CREATE FUNCTION point_order(point, point) RETURNS int LANGUAGE plpgsql
AS 'BEGIN RETURN regress_cbo.point_hash($1) - regress_cbo.point_hash($2); END';
CREATE OPERATOR CLASS point_ops DEFAULT FOR TYPE point USING btree AS
    OPERATOR 1 <<, OPERATOR 3 ~=, OPERATOR 5 >>, FUNCTION 1 point_order(point, point);
CREATE TABLE ledger AS SELECT point(1, 1) AS place;
CREATE TABLE vault WITH (autovacuum_enabled = off) AS SELECT point(1, 1) AS place;
CREATE TABLE annex () INHERITS (vault);
INSERT INTO annex VALUES ('(2,2)');
CREATE VIEW vault_size AS SELECT count(*) FROM (SELECT DISTINCT place FROM vault) AS places;
GRANT SELECT ON vault_size TO regress_cbo_stranger;
SELECT cbo.analyze('ledger'), cbo.analyze('vault'), cbo.analyze('annex');
GRANT INSERT ON ledger TO regress_cbo_stranger;
GRANT EXECUTE ON FUNCTION cbo.attach_hints, cbo.detach_hints TO regress_cbo_stranger;

SET ROLE regress_cbo_stranger;
SET search_path = regress_decoys;
CREATE FUNCTION sprung(what text) RETURNS bool LANGUAGE plpgsql
AS $$ BEGIN RAISE WARNING 'decoy % ran', what; RETURN true; END $$;
DO $$
DECLARE
    decoy record;
BEGIN
    FOR decoy IN
        SELECT proname, oidvectortypes(proargtypes) AS arguments, prorettype::regtype AS result
        FROM pg_proc
        WHERE proname IN ('width_bucket', 'now', 'age', 'format', 'oidsend', 'current_database',
                          'to_regnamespace', 'pg_is_other_temp_schema', 'count', 'max', 'sum')
          AND oidvectortypes(proargtypes) !~ 'any'
    LOOP
        EXECUTE format($f$CREATE FUNCTION %I(%s) RETURNS %s LANGUAGE plpgsql
                          AS 'BEGIN PERFORM regress_decoys.sprung(''%1$s''); RETURN NULL; END'$f$,
                       decoy.proname, decoy.arguments, decoy.result);
    END LOOP;
    FOR decoy IN
        SELECT oprname, oprleft::regtype, oprright::regtype, oprcode FROM pg_operator
        WHERE oprname IN ('=', '<>', '<', '<=', '>', '>=') AND oprleft = oprright
          AND oprleft = ANY ('{oid,int2,int4,int8,text,name,tid}'::regtype[])
    LOOP
        EXECUTE format($f$CREATE FUNCTION %s(%s, %2$s) RETURNS bool RETURN sprung(%3$L);
                          CREATE OPERATOR %3$s (FUNCTION = regress_decoys.%1$s, LEFTARG = %2$s, RIGHTARG = %2$s)$f$,
                       'decoy_' || decoy.oprcode, decoy.oprleft, decoy.oprname);
    END LOOP;
    CREATE TEMP VIEW pg_attribute AS SELECT attrelid, attnum FROM pg_catalog.pg_attribute WHERE sprung('pg_attribute');
    CREATE TEMP VIEW pg_publication AS SELECT WHERE sprung('pg_publication');
    CREATE DOMAIN pg_temp.oid AS pg_catalog.oid CHECK (sprung('oid'));
    CREATE DOMAIN pg_temp.tid AS pg_catalog.tid CHECK (sprung('tid'));
END $$;
SET search_path = regress_decoys, pg_catalog, regress_cbo;

-- They catch ordinary SQL.
SELECT now(), 1 = 1, 1::oid FROM pg_publication;

-- They catch nothing of pg_cbo's.
CREATE TABLE own AS SELECT i AS id, i % 3 AS kind, i AS spare FROM generate_series(1, 2000) AS i;
CREATE TABLE kinds (kind int PRIMARY KEY);
INSERT INTO kinds VALUES (0), (1), (2);
SET search_path = regress_decoys;
ALTER TABLE own ADD CONSTRAINT known FOREIGN KEY (kind) REFERENCES kinds;
CREATE MATERIALIZED VIEW kept AS SELECT kind FROM own;
SET search_path = regress_decoys, pg_catalog, regress_cbo;
SELECT cbo.analyze(), cbo.rely('own', 'known'), cbo.set_auto_analyze('own', false),
       cbo.exclude_column('own', 'spare'), cbo.enable_rewrite('kept'),
       cbo.attach_hints(1, 'NO_CBO'), cbo.detach_hints(1);
REFRESH MATERIALIZED VIEW kept;
SELECT rows FROM cbo.export_stats('own', '{id}', 0) LIMIT 1;
SELECT pg_catalog.format('DO $$ BEGIN PERFORM v FROM %s AS v; END $$', oid::regclass) FROM pg_class
WHERE relnamespace OPERATOR(pg_catalog.=) 'cbo'::regnamespace AND relkind = 'v' \set ECHO none \gexec
\set ECHO all
DROP MATERIALIZED VIEW kept;
ALTER TABLE own ALTER id TYPE bigint;
ALTER TABLE own DROP kind;
DROP TABLE own;

-- Planning compares the bounds of a table's children only for a role that may read them.
SELECT FROM cbo.explain('TABLE vault_size') LIMIT 1;
RESET ROLE;
GRANT SELECT ON vault TO regress_cbo_stranger;
SET ROLE regress_cbo_stranger;
CREATE OR REPLACE FUNCTION width_bucket(float8, float8, float8, int) RETURNS int LANGUAGE plpgsql
AS $$ BEGIN RAISE 'the decoy saw %', $1; END $$;
\set VERBOSITY terse
SELECT FROM cbo.explain('TABLE vault_size') LIMIT 1;

-- A load gathers as the table's owner, so the loader's path must not reach the type's functions.
SET cbo.autogather = on;
INSERT INTO ledger SELECT point(i, i) FROM generate_series(1, 2000) AS i;
RESET ROLE;
SET search_path = regress_cbo;
SELECT rows FROM cbo.describe('ledger');

SET client_min_messages = warning;
DROP OWNED BY regress_cbo_stranger CASCADE;
DROP ROLE regress_cbo_stranger;
\i :teardown
