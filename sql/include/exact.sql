\set ECHO none
-- Vacuum marks rows all-visible only once their commit is on disk.
SET synchronous_commit = on;
SET datestyle = iso;
SET intervalstyle = postgres;

CREATE FUNCTION answer_node(query text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_path_query_first(explained(query, 'ANALYZE, VERBOSE'),
                                  'strict $.Plan.** ? (exists (@."Answered By"))')
$$;
CREATE FUNCTION scanned(query text) RETURNS int LANGUAGE sql AS $$
    SELECT (answer_node(query) -> 'Zones Scanned')::int
$$;

-- How the query is answered, and its rows if they are the same as without pg_cbo.
CREATE FUNCTION verdict(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    node jsonb := answer_node(query);
    ours text[] := answer(query);
BEGIN
    RETURN format('%s: %s',
                  CASE WHEN node IS NULL THEN 'not offered'
                       WHEN node ->> 'Answered By' = 'scan' THEN 'left to the scan'
                       ELSE format('%s zones, %s by the map, %s scanned', node -> 'Zones',
                                   node -> 'Zones Trusted by Map', node -> 'Zones Scanned') END,
                  CASE WHEN ours IS NOT DISTINCT FROM stock_answer(query)
                       THEN array_to_string(ours, ' ') ELSE 'WRONG' END);
END $$;
\set ECHO all
