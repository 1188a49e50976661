\echo Use "CREATE EXTENSION pg_cbo" to load this file. \quit

GRANT USAGE ON SCHEMA cbo TO PUBLIC;

-- EXPLAIN

CREATE FUNCTION cbo.explain(query text, options text DEFAULT '') RETURNS SETOF text
AS 'MODULE_PATHNAME', 'cbo_explain' LANGUAGE C VOLATILE STRICT PARALLEL UNSAFE ROWS 30;
COMMENT ON FUNCTION cbo.explain(text, text) IS 'the output of EXPLAIN (CBO, options) query';

-- Status

CREATE FUNCTION cbo.status()
RETURNS TABLE (scope text, active boolean, detail text, remedy text)
AS 'MODULE_PATHNAME', 'cbo_status' LANGUAGE C VOLATILE PARALLEL RESTRICTED ROWS 2;
COMMENT ON FUNCTION cbo.status() IS 'whether pg_cbo plans this session and new ones';

CREATE FUNCTION cbo.warn_unless_preloaded() RETURNS void
AS 'MODULE_PATHNAME', 'cbo_warn_unless_preloaded' LANGUAGE C;
SELECT cbo.warn_unless_preloaded();
DROP FUNCTION cbo.warn_unless_preloaded();
