\echo Use "CREATE EXTENSION pg_cbo" to load this file. \quit

-- CREATE EXTENSION takes any schema of this name. Whoever made it could overload pg_cbo's functions
-- there, and so run code as their callers. A call can also be taken for a cast to a domain.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_catalog.pg_namespace n, pg_catalog.pg_roles r
               WHERE n.nspname OPERATOR(pg_catalog.=) 'cbo' AND r.oid OPERATOR(pg_catalog.=) n.nspowner
                 AND (NOT (r.rolsuper OR r.rolname OPERATOR(pg_catalog.=) session_user)
                      OR n.oid OPERATOR(pg_catalog.=) ANY (SELECT pronamespace FROM pg_catalog.pg_proc)
                      OR n.oid OPERATOR(pg_catalog.=) ANY (SELECT oprnamespace FROM pg_catalog.pg_operator)
                      OR n.oid OPERATOR(pg_catalog.=) ANY (SELECT typnamespace FROM pg_catalog.pg_type
                                                           WHERE typtype OPERATOR(pg_catalog.<>) ALL ('{b,c}'))))
    THEN
        RAISE 'schema "cbo" exists, and has functions, types or an owner that is no superuser'
            USING ERRCODE = 'duplicate_schema',
                  HINT = 'Drop it or, if it is empty, make a superuser its owner.';
    END IF;
END
$$;

-- Statistics: the type cbo.hll

CREATE TYPE cbo.hll;

CREATE FUNCTION cbo.hll_in(cstring) RETURNS cbo.hll
AS 'MODULE_PATHNAME', 'cbo_hll_in' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cbo.hll_out(cbo.hll) RETURNS cstring
AS 'MODULE_PATHNAME', 'cbo_hll_out' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cbo.hll_recv(internal) RETURNS cbo.hll
AS 'MODULE_PATHNAME', 'cbo_hll_recv' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cbo.hll_send(cbo.hll) RETURNS bytea
AS 'MODULE_PATHNAME', 'cbo_hll_send' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE TYPE cbo.hll (
    INPUT = cbo.hll_in, OUTPUT = cbo.hll_out, RECEIVE = cbo.hll_recv, SEND = cbo.hll_send,
    INTERNALLENGTH = VARIABLE, STORAGE = extended
);
COMMENT ON TYPE cbo.hll IS 'a HyperLogLog sketch of distinct values';

CREATE FUNCTION cbo.hll_count(cbo.hll) RETURNS bigint
AS 'MODULE_PATHNAME', 'cbo_hll_count' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION cbo.hll_count(cbo.hll) IS 'the estimated number of distinct values';

CREATE FUNCTION cbo.hll_add_value(internal, anyelement) RETURNS internal
AS 'MODULE_PATHNAME', 'cbo_hll_add_value' LANGUAGE C STABLE PARALLEL SAFE;
CREATE FUNCTION cbo.hll_add_sketch(internal, cbo.hll) RETURNS internal
AS 'MODULE_PATHNAME', 'cbo_hll_add_sketch' LANGUAGE C IMMUTABLE PARALLEL SAFE COST 1000;
CREATE FUNCTION cbo.hll_combine(internal, internal) RETURNS internal
AS 'MODULE_PATHNAME', 'cbo_hll_combine' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION cbo.hll_serialize(internal) RETURNS bytea
AS 'MODULE_PATHNAME', 'cbo_hll_final' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cbo.hll_deserialize(bytea, internal) RETURNS internal
AS 'MODULE_PATHNAME', 'cbo_hll_deserialize' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION cbo.hll_final(internal) RETURNS cbo.hll
AS 'MODULE_PATHNAME', 'cbo_hll_final' LANGUAGE C STABLE PARALLEL SAFE;

-- SSPACE is the size of a sketch at the default cbo.ndv_error.
CREATE AGGREGATE cbo.hll_agg(anyelement) (
    SFUNC = cbo.hll_add_value, STYPE = internal, SSPACE = 65540, FINALFUNC = cbo.hll_final,
    COMBINEFUNC = cbo.hll_combine, SERIALFUNC = cbo.hll_serialize,
    DESERIALFUNC = cbo.hll_deserialize, PARALLEL = SAFE
);
COMMENT ON AGGREGATE cbo.hll_agg(anyelement) IS 'a sketch of the values that are not null';

CREATE AGGREGATE cbo.hll_union(cbo.hll) (
    SFUNC = cbo.hll_add_sketch, STYPE = internal, SSPACE = 65540, FINALFUNC = cbo.hll_final,
    COMBINEFUNC = cbo.hll_combine, SERIALFUNC = cbo.hll_serialize,
    DESERIALFUNC = cbo.hll_deserialize, PARALLEL = SAFE
);
COMMENT ON AGGREGATE cbo.hll_union(cbo.hll) IS 'a sketch of the values in any of the sketches';

-- Statistics: storage

-- These are in a library that has no hooks, and only the owner of the store can use them.
CREATE FUNCTION cbo.stored_rows()
RETURNS TABLE (relid oid, kind smallint, attnum smallint, chunk integer, data bytea)
AS 'MODULE_PATHNAME_upkeep', 'cbo_stored_rows' LANGUAGE C VOLATILE PARALLEL UNSAFE;
CREATE FUNCTION cbo.rollup_members(rel oid) RETURNS bytea
AS 'MODULE_PATHNAME_upkeep', 'cbo_rollup_members' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
CREATE FUNCTION cbo.forget_values(rel oid, attnum integer) RETURNS boolean
AS 'MODULE_PATHNAME_upkeep', 'cbo_forget_values' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;

-- A materialized view, because a publication FOR ALL TABLES would list a table. It is written below
-- SQL and never marked populated, so no query can read it, whatever the role's privileges.
CREATE MATERIALIZED VIEW cbo.stored_stats USING heap AS SELECT * FROM cbo.stored_rows()
WITH NO DATA;
CREATE UNIQUE INDEX stored_stats_key ON cbo.stored_stats (relid, kind, attnum, chunk);
COMMENT ON MATERIALIZED VIEW cbo.stored_stats IS
    'internal, and needs no refresh; see cbo.table_stats and cbo.column_stats';

-- Values must get into neither a TOAST table nor pg_statistic, which others may read.
ALTER MATERIALIZED VIEW cbo.stored_stats ALTER data SET STORAGE PLAIN, ALTER data SET STATISTICS 0;

-- Not in C, so that DDL goes on if the libraries are missing. Its calls into the schema cbo have the
-- exact types, or a role that may create functions there could overload them.
CREATE FUNCTION cbo.forget_removed_values() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s'
AS $$
DECLARE
    column_type_changed CONSTANT integer := 4;
    rewritten oid;
    retyped integer;
    dropped record;
    emptied oid[] := '{}';
BEGIN
    IF TG_EVENT = 'sql_drop' THEN
        FOR dropped IN
            SELECT objid, objsubid FROM pg_event_trigger_dropped_objects()
            WHERE object_type IN ('table', 'table column', 'materialized view',
                                  'foreign table', 'foreign table column')
        LOOP
            IF cbo.forget_values(dropped.objid, dropped.objsubid) AND dropped.objsubid = 0 THEN
                emptied := emptied || dropped.objid;
            END IF;
        END LOOP;
    ELSIF pg_event_trigger_table_rewrite_reason() & column_type_changed <> 0 THEN
        -- USING can replace the values and keep the type. The event does not name the columns,
        -- but they are among those that this transaction redefined and left without statistics.
        rewritten := pg_event_trigger_table_rewrite_oid();
        FOR retyped IN
            SELECT attnum FROM pg_attribute
            WHERE attrelid = rewritten AND attnum > 0 AND age(xmin) <= 0
            EXCEPT SELECT staattnum FROM pg_statistic WHERE starelid = rewritten
        LOOP
            IF cbo.forget_values(rewritten, retyped) THEN
                emptied := ARRAY[rewritten];
            END IF;
        END LOOP;
    END IF;

    -- A roll-up has the values of the partitions that it lists.
    IF emptied <> '{}' THEN
        PERFORM cbo.forget_values(partrelid, 0)
        FROM pg_partitioned_table, cbo.rollup_members(partrelid) AS members
        WHERE EXISTS (SELECT FROM unnest(emptied) AS e WHERE position(oidsend(e) IN members) > 0);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'pg_cbo could not delete the statistics of removed values'
        USING DETAIL = SQLERRM, HINT = 'Run cbo.analyze() to delete them.';
END
$$;

CREATE EVENT TRIGGER cbo_after_drop ON sql_drop EXECUTE FUNCTION cbo.forget_removed_values();
ALTER EVENT TRIGGER cbo_after_drop ENABLE ALWAYS;
CREATE EVENT TRIGGER cbo_before_rewrite ON table_rewrite
EXECUTE FUNCTION cbo.forget_removed_values();
ALTER EVENT TRIGGER cbo_before_rewrite ENABLE ALWAYS;

-- Statistics: commands

CREATE FUNCTION cbo.analyze(rel regclass DEFAULT NULL, columns text[] DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME', 'cbo_analyze' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION cbo.analyze(regclass, text[]) IS
    'gathers statistics for a table, or for all that the caller may maintain';

CREATE FUNCTION cbo.drop_stats(rel regclass) RETURNS void
AS 'MODULE_PATHNAME', 'cbo_drop_stats' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION cbo.drop_stats(regclass) IS 'forgets the statistics of a table';

CREATE FUNCTION cbo.exclude_column(rel regclass, column_name text, excluded boolean DEFAULT true)
RETURNS void
AS 'MODULE_PATHNAME', 'cbo_exclude_column' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION cbo.exclude_column(regclass, text, boolean) IS
    'keeps the values of a column out of statistics';

-- Statistics: what was gathered

CREATE FUNCTION cbo.sketch(rel regclass, column_name text) RETURNS cbo.hll
AS 'MODULE_PATHNAME', 'cbo_sketch' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION cbo.sketch(regclass, text) IS 'the stored sketch of a column';

-- Freshness takes in the writes that only the session's own process knows of yet.
CREATE FUNCTION cbo.describe(rel regclass)
RETURNS TABLE (
    column_name text, data_type text, state text, reason text, staleness double precision,
    rows bigint, nulls bigint, ndv bigint, min text, max text, avg_width double precision,
    max_width bigint, scanned_fraction double precision, gathered_at timestamptz
)
AS 'MODULE_PATHNAME', 'cbo_describe' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 10;
COMMENT ON FUNCTION cbo.describe(regclass) IS 'the columns of a table, with their statistics';

CREATE FUNCTION cbo.column_stats_of(rel regclass)
RETURNS TABLE (
    column_name text, data_type text, state text, reason text, staleness double precision,
    rows bigint, nulls bigint, ndv bigint, min text, max text, avg_width double precision,
    max_width bigint, scanned_fraction double precision, gathered_at timestamptz,
    hot_keys text[], hot_counts bigint[], quantiles text[]
)
AS 'MODULE_PATHNAME', 'cbo_column_stats_of'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED COST 10000 ROWS 10;

CREATE FUNCTION cbo.table_stats_of(rel regclass)
RETURNS TABLE (
    state text, reason text, staleness double precision, partitions integer,
    partitions_gathered integer, rows bigint, pages bigint, raw_bytes bigint, total_bytes bigint,
    sample_rows bigint, scanned_fraction double precision, gathered_at timestamptz
)
AS 'MODULE_PATHNAME', 'cbo_table_stats_of'
LANGUAGE C STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 1;

-- OIDs below 16384 are the system's.
CREATE VIEW cbo.table_stats AS
SELECT c.oid::regclass AS relation, s.*
FROM pg_catalog.pg_class c, cbo.table_stats_of(c.oid) s
WHERE c.relkind IN ('r', 'm', 'p', 'f') AND c.oid >= 16384::oid
  AND c.relnamespace <> to_regnamespace('cbo') AND NOT pg_is_other_temp_schema(c.relnamespace);
COMMENT ON VIEW cbo.table_stats IS 'the statistics of each table, and their freshness';

CREATE VIEW cbo.column_stats AS
SELECT c.oid::regclass AS relation, s.*
FROM pg_catalog.pg_class c, cbo.column_stats_of(c.oid) s
WHERE c.relkind IN ('r', 'm', 'p', 'f') AND c.oid >= 16384::oid
  AND c.relnamespace <> to_regnamespace('cbo') AND NOT pg_is_other_temp_schema(c.relnamespace);
COMMENT ON VIEW cbo.column_stats IS 'the statistics of each column, and their freshness';

GRANT SELECT ON cbo.table_stats, cbo.column_stats TO PUBLIC;

CREATE FUNCTION cbo.stats_cache_bytes() RETURNS bigint
AS 'MODULE_PATHNAME', 'cbo_stats_cache_bytes' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION cbo.stats_cache_bytes() IS 'the memory that this session keeps statistics in';

-- Statistics: progress, and the background updater

CREATE PROCEDURE cbo.analyze_database(only_stale boolean DEFAULT false)
AS 'MODULE_PATHNAME', 'cbo_analyze_database' LANGUAGE C;
COMMENT ON PROCEDURE cbo.analyze_database(boolean) IS
    'gathers all tables that the caller may maintain, with a commit after each';

CREATE FUNCTION cbo.set_auto_analyze(rel regclass, enabled boolean) RETURNS void
AS 'MODULE_PATHNAME', 'cbo_set_auto_analyze' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION cbo.set_auto_analyze(regclass, boolean) IS
    'says whether the background updater may gather a table; null takes the choice back';

CREATE FUNCTION cbo.auto_analyze_choice(rel regclass) RETURNS boolean
AS 'MODULE_PATHNAME', 'cbo_auto_analyze_choice' LANGUAGE C STABLE STRICT PARALLEL SAFE COST 100;

CREATE VIEW cbo.auto_analyze_choices AS
SELECT c.oid::regclass AS relation, enabled
FROM pg_catalog.pg_class c, cbo.auto_analyze_choice(c.oid) AS enabled
WHERE c.relkind IN ('r', 'm', 'p', 'f') AND enabled IS NOT NULL;
COMMENT ON VIEW cbo.auto_analyze_choices IS 'what was chosen with cbo.set_auto_analyze()';

CREATE FUNCTION cbo.list_gathers()
RETURNS TABLE (
    pid integer, datid oid, background boolean, relid oid, phase text, pages_done bigint,
    pages_total bigint, tables_done integer, tables_total integer, started_at timestamptz
)
AS 'MODULE_PATHNAME', 'cbo_gather_progress' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 2;

CREATE VIEW cbo.gather_progress AS
SELECT g.pid, d.datname AS database, g.background, g.relid,
       CASE WHEN d.datname = pg_catalog.current_database() THEN g.relid::regclass END AS relation,
       g.phase, g.pages_done, g.pages_total, g.tables_done, g.tables_total, g.started_at
FROM cbo.list_gathers() g LEFT JOIN pg_catalog.pg_database d ON d.oid = g.datid;
COMMENT ON VIEW cbo.gather_progress IS 'the gathers that are running';

CREATE FUNCTION cbo.list_auto_analyze_queue()
RETURNS TABLE (rank integer, relation regclass, reason text, staleness double precision)
AS 'MODULE_PATHNAME', 'cbo_auto_analyze_queue' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;
CREATE VIEW cbo.auto_analyze_queue AS SELECT * FROM cbo.list_auto_analyze_queue();
COMMENT ON VIEW cbo.auto_analyze_queue IS 'what the background updater has to do, in order';

CREATE FUNCTION cbo.list_auto_analyze_errors()
RETURNS TABLE (
    relation regclass, failures integer, failed_at timestamptz, retry_at timestamptz,
    sqlstate text, message text
)
AS 'MODULE_PATHNAME', 'cbo_auto_analyze_errors' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 2;
CREATE VIEW cbo.auto_analyze_errors AS SELECT * FROM cbo.list_auto_analyze_errors();
COMMENT ON VIEW cbo.auto_analyze_errors IS 'the tables that the background updater failed on';

GRANT SELECT ON cbo.auto_analyze_choices, cbo.gather_progress, cbo.auto_analyze_queue,
    cbo.auto_analyze_errors TO PUBLIC;

-- Shards

-- The columns are those of src/shards/export.h. Other servers ask for them by name.
CREATE FUNCTION cbo.export_stats(rel regclass, columns text[], most_sample_rows integer)
RETURNS TABLE (
    place float8, rows float8, sample_rows float8, nulls float8, ndv float8, avg_width float8,
    max_width float8, max_frequency float8, self_join_rows float8, has_range boolean,
    hot_keys text[], hot_counts float8[], quantiles text[], hash_method text, sketch bytea,
    sample_values text[], sample_codes float8[]
)
AS 'MODULE_PATHNAME', 'cbo_export_stats' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE ROWS 10;
COMMENT ON FUNCTION cbo.export_stats(regclass, text[], integer) IS
    'sketches a table for cbo.analyze() on a server that reaches it through postgres_fdw';

-- Rewrites

CREATE FUNCTION cbo.rely(rel regclass, constraint_name text, relied boolean DEFAULT true)
RETURNS void
AS 'MODULE_PATHNAME', 'cbo_rely' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION cbo.rely(regclass, text, boolean) IS
    'vouches that no row violates a foreign key, so that joins on it can be removed';

-- Materialized views

CREATE FUNCTION cbo.enable_rewrite(matview regclass, staleness interval DEFAULT '0') RETURNS void
AS 'MODULE_PATHNAME', 'cbo_enable_rewrite' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION cbo.enable_rewrite(regclass, interval) IS
    'offers a materialized view for answering queries on its tables';

CREATE FUNCTION cbo.disable_rewrite(matview regclass) RETURNS void
AS 'MODULE_PATHNAME', 'cbo_disable_rewrite' LANGUAGE C VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION cbo.disable_rewrite(regclass) IS 'withdraws the offer of a materialized view';

CREATE FUNCTION cbo.offer_of(matview regclass)
RETURNS TABLE (
    staleness interval, state text, reason text, data_as_of timestamptz, uses bigint,
    misses bigint, last_used timestamptz
)
AS 'MODULE_PATHNAME', 'cbo_offer_of' LANGUAGE C STABLE STRICT PARALLEL RESTRICTED COST 10000 ROWS 1;

CREATE VIEW cbo.offered_views AS
SELECT c.oid::regclass AS matview, o.*
FROM pg_catalog.pg_class c, cbo.offer_of(c.oid) o
WHERE c.relkind = 'm';
COMMENT ON VIEW cbo.offered_views IS 'the materialized views that queries may be rewritten onto';
GRANT SELECT ON cbo.offered_views TO PUBLIC;

-- EXPLAIN

CREATE FUNCTION cbo.explain(query text, options text DEFAULT '') RETURNS SETOF text
AS 'MODULE_PATHNAME', 'cbo_explain' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE ROWS 30;
COMMENT ON FUNCTION cbo.explain(text, text) IS 'the output of EXPLAIN (CBO, options) query';

CREATE FUNCTION cbo.compare(query text, run boolean DEFAULT false)
RETURNS TABLE (item text, postgres text, pg_cbo text, differs boolean)
AS 'MODULE_PATHNAME', 'cbo_compare' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE ROWS 15;
COMMENT ON FUNCTION cbo.compare(text, boolean) IS
    'PostgreSQL''s plan and pg_cbo''s side by side, and on request their times and results';

-- Hints

-- These two create and drop functions in this schema: see src/hints/stored.c.
CREATE FUNCTION cbo.detach_hints(query_id bigint) RETURNS boolean
AS 'MODULE_PATHNAME', 'cbo_detach_hints' LANGUAGE C VOLATILE PARALLEL UNSAFE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp;
COMMENT ON FUNCTION cbo.detach_hints(bigint) IS 'removes the hints of a query id, if it has any';

CREATE FUNCTION cbo.attach_hints(query_id bigint, hints text, note text DEFAULT NULL) RETURNS void
AS 'MODULE_PATHNAME', 'cbo_attach_hints' LANGUAGE C VOLATILE PARALLEL UNSAFE
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET DateStyle = ISO
SET check_function_bodies = off;
COMMENT ON FUNCTION cbo.attach_hints(bigint, text, text) IS
    'makes every session plan the statements of a query id with these hints';

CREATE FUNCTION cbo.query_id(query text) RETURNS bigint
AS 'MODULE_PATHNAME', 'cbo_query_id' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE;
COMMENT ON FUNCTION cbo.query_id(text) IS 'the query id of a statement, which is not run';

CREATE FUNCTION cbo.list_attached_hints()
RETURNS TABLE (query_id bigint, hints text, note text, attached_by text, attached_at timestamptz)
AS 'MODULE_PATHNAME', 'cbo_attached_hints' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;
CREATE VIEW cbo.attached_hints AS SELECT * FROM cbo.list_attached_hints();
COMMENT ON VIEW cbo.attached_hints IS 'the hints that are attached to query ids';
GRANT SELECT ON cbo.attached_hints TO PUBLIC;

-- Monitoring

CREATE FUNCTION cbo.activity_counts()
RETURNS TABLE (
    datid oid, since timestamptz, fallback_reasons text, statements bigint, hinted bigint,
    fallbacks bigint, budget_overruns bigint, reexecutions bigint, timed bigint, microseconds bigint
)
AS 'MODULE_PATHNAME', 'cbo_activity' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 10;

CREATE VIEW cbo.activity AS
SELECT d.datname AS database, a.statements, a.hinted, a.fallbacks,
       a.fallback_reasons::jsonb AS fallback_reasons, a.budget_overruns, a.reexecutions, a.timed,
       a.microseconds::float8 / 1000::float8 AS planning_ms, a.since
FROM cbo.activity_counts() a JOIN pg_catalog.pg_database d ON d.oid = a.datid;
COMMENT ON VIEW cbo.activity IS 'what pg_cbo has planned in each database';

CREATE FUNCTION cbo.missing_stats_entries()
RETURNS TABLE (relid oid, attnum smallint, problem text, statements bigint, last_wanted timestamptz)
AS 'MODULE_PATHNAME', 'cbo_missing_stats' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 100;

CREATE VIEW cbo.missing_stats AS
SELECT m.relid::regclass AS relation, a.attname::text AS column_name, m.problem,
       sum(m.statements)::bigint AS statements, max(m.last_wanted) AS last_wanted
FROM cbo.missing_stats_entries() m
LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = m.relid AND a.attnum = m.attnum
GROUP BY m.relid, a.attname, m.problem;
COMMENT ON VIEW cbo.missing_stats IS 'the statistics that queries wanted and did not find';

GRANT SELECT ON cbo.activity, cbo.missing_stats TO PUBLIC;

CREATE FUNCTION cbo.reset_activity() RETURNS void
AS 'MODULE_PATHNAME', 'cbo_reset_activity' LANGUAGE C VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION cbo.reset_activity() IS
    'clears cbo.activity and cbo.missing_stats for this database';

-- Status

CREATE FUNCTION cbo.status()
RETURNS TABLE (scope text, active boolean, detail text, remedy text)
AS 'MODULE_PATHNAME', 'cbo_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 2;
COMMENT ON FUNCTION cbo.status() IS 'whether pg_cbo plans this session and new ones';

-- Privileges

-- These are their owner's alone. Default privileges may have opened them to others besides PUBLIC.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', object,
                               CASE grantee WHEN 0::oid THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM (SELECT 'SCHEMA cbo', nspowner, nspacl FROM pg_namespace WHERE nspname = 'cbo'
              UNION ALL
              SELECT 'cbo.stored_stats', relowner, relacl FROM pg_class
              WHERE oid = to_regclass('cbo.stored_stats')::oid
              UNION ALL
              SELECT format('FUNCTION cbo.%s', proname), proowner,
                     coalesce(proacl, acldefault('f', proowner))
              FROM pg_proc
              WHERE pronamespace = to_regnamespace('cbo')::oid
                AND proname IN ('stored_rows', 'rollup_members', 'forget_values',
                                'forget_removed_values', 'attach_hints', 'detach_hints',
                                'reset_activity')) AS closed(object, owner, acl),
             aclexplode(acl)
        WHERE grantee <> owner
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
GRANT USAGE ON SCHEMA cbo TO PUBLIC;

CREATE FUNCTION cbo.warn_unless_preloaded() RETURNS void
AS 'MODULE_PATHNAME', 'cbo_warn_unless_preloaded' LANGUAGE C;
SELECT cbo.warn_unless_preloaded();
DROP FUNCTION cbo.warn_unless_preloaded();
