\set ECHO none
-- What the tests of runtime filters share.

-- Says whether the answer is PostgreSQL's, and what each join's filters did.
CREATE FUNCTION filters(query text) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws('; ',
        CASE WHEN answer(query) IS NOT DISTINCT FROM stock_answer(query) THEN 'same answer'
             ELSE 'WRONG ANSWER' END,
        coalesce(string_agg(effect, '; ' ORDER BY effect COLLATE "C"), 'no filter'))
    FROM (
        SELECT concat_ws(', ',
            (SELECT string_agg(scan, ' and ' ORDER BY scan COLLATE "C")
             FROM jsonb_array_elements_text(node -> 'Runtime Filter') AS scan)
            || CASE WHEN (node -> 'Filter Rejections')::float8 > 0 THEN ' filtered'
                    ELSE ' untouched' END,
            (node #>> '{Partition Pruning,0}') || ' pruned by ' || (node ->> 'Partitions Pruned')
            || ' of ' || (node ->> 'Partitions')) AS effect
        FROM nodes(query, 'ANALYZE, TIMING OFF') AS node
        WHERE node ?| ARRAY['Runtime Filter', 'Partition Pruning']) AS effects
$$;

CREATE FUNCTION plain_report(query text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT explained_plainly(query, 'ANALYZE') -> 'Runtime Filters'
$$;

CREATE FUNCTION executor_nodes(query text) RETURNS SETOF jsonb LANGUAGE sql AS $$
    SELECT jsonb_path_query(explained(query, 'ANALYZE, TIMING OFF'),
                            'strict $.Plan.** ? (exists (@."Node Type"))')
$$;
CREATE FUNCTION batches(query text) RETURNS int LANGUAGE sql AS $$
    SELECT max((node -> 'Hash Batches')::int) FROM executor_nodes(query) AS node
$$;
CREATE FUNCTION is_parallel(query text) RETURNS boolean LANGUAGE sql AS $$
    SELECT bool_or((node -> 'Parallel')::boolean) FROM nodes(query) AS node WHERE node ? 'Join Type'
$$;
CREATE FUNCTION shares_table(query text) RETURNS boolean LANGUAGE sql AS $$
    SELECT bool_or((node -> 'Parallel Aware')::boolean)
    FROM executor_nodes(query) AS node WHERE node ->> 'Node Type' = 'Hash'
$$;
\set ECHO all
