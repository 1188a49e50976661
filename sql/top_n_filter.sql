\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

-- Says whether the rows and their order are PostgreSQL's, and how far down rows were dropped.
CREATE FUNCTION in_order(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    result text[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT q::text FROM (%s) AS q)', query) INTO result;
    RETURN result;
END $$;
CREATE FUNCTION stock_order(query text) RETURNS text[] LANGUAGE sql SET cbo.enable = off AS $$
    SELECT in_order(query)
$$;
CREATE FUNCTION top_n(query text) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN in_order(query) = stock_order(query) THEN 'same answer; '
                ELSE 'WRONG ANSWER; ' END
        || coalesce(explained_plainly(query, 'ANALYZE, TIMING OFF')
                        #>> '{Top-N Filters,0,Applied To}', 'no filter')
$$;

CREATE TABLE shop AS SELECT i AS id, i % 5 AS region FROM generate_series(1, 50) AS i;
CREATE TABLE sale AS
SELECT i AS id, i % 60 AS shop, i * 7919 % 20011 AS amount, nullif(i * 31 % 97, 0) AS sparse,
       (i * 13 % 1009)::numeric / 10 AS price, translate(md5(i::text), 'abc', 'ABC') AS code,
       ARRAY[i * 7919 % 20011] AS list, i / 1000 AS week
FROM generate_series(1, 20000) AS i;
CREATE INDEX ON sale (week);
CREATE UNIQUE INDEX ON shop (id);
CALL gather('shop', 'sale');
SET cbo.limit_pushdown = off;
SET cbo.join_elimination = off;
SET enable_nestloop = off;
SET enable_mergejoin = off;
\set sales 'SELECT s.*, p.region FROM sale s JOIN shop p ON p.id = s.shop '

-- Directions, NULLs, types, collations, later keys, and keys that only the join has.
SELECT keys, top_n(format('%s ORDER BY %s, s.id LIMIT 7', :'sales', keys))
FROM unnest(ARRAY['amount', 'amount DESC', 'sparse', 'sparse DESC', 'sparse NULLS FIRST',
                  'sparse DESC NULLS LAST, price', 'price DESC', 'code', 'code COLLATE "C" DESC',
                  'sparse, region', 'region, amount', 'amount + region', 'list',
                  'repeat(code, 20)']) AS keys;

-- A sequential scan finds an integer key behind NULLs and values of any width, or in its default.
CREATE TABLE padded AS
SELECT nullif(i % 3, 0)::int2 AS small, CASE WHEN i % 7 > 0 THEN repeat('x', i % 200) END AS note,
       i % 2 = 0 AS even, i AS gone, nullif(i * 7919 % 5003, 9)::int8 - 2500 AS large, i % 50 AS shop
FROM generate_series(1, 5000) AS i;
ALTER TABLE padded DROP gone, ADD day date DEFAULT '2020-01-01';
UPDATE padded SET day = day + large::int WHERE shop % 4 = 0;
CALL gather('padded');
SELECT keys, top_n(format('SELECT small, large, day FROM padded s JOIN shop p ON p.id = s.shop
                           ORDER BY %s LIMIT 9', keys))
FROM unnest(ARRAY['large', 'large DESC', 'small DESC NULLS LAST, large', 'small DESC, large',
                  'day, large', 'day DESC, large']) AS keys;

-- An operator class whose ascending order is the integers' descending one.
CREATE OPERATOR <<< (FUNCTION = int4gt, LEFTARG = int, RIGHTARG = int);
CREATE FUNCTION compare_reversed(int, int) RETURNS int IMMUTABLE RETURN btint4cmp($2, $1);
CREATE OPERATOR CLASS reversed FOR TYPE int USING btree
AS OPERATOR 1 <<<, OPERATOR 3 =, FUNCTION 1 compare_reversed(int, int);
SELECT top_n(:'sales' || 'ORDER BY amount USING <<< LIMIT 5');
DROP OPERATOR FAMILY reversed USING btree;

-- Limits, offsets, ties, duplicates, and no rows.
SELECT tail, top_n(format('SELECT sparse, region FROM (%s) AS j %s', :'sales', tail))
FROM unnest(ARRAY['ORDER BY 1, 2 LIMIT 1', 'ORDER BY 1, 2 LIMIT 10 OFFSET 300',
                  'ORDER BY 1, 2 LIMIT 0', 'ORDER BY 1, 2 LIMIT 15000', 'ORDER BY 1, 2',
                  'ORDER BY 1, 2 FETCH FIRST 3 ROWS WITH TIES',
                  'WHERE amount + id < 0 ORDER BY 1, 2 LIMIT 5']) AS tail;

-- Without a row of a side that is padded with NULLs, its partner would come first.
SELECT kind, top_n(format('SELECT amount, p.id FROM sale s %s JOIN shop p ON p.id = s.shop + 10
                           ORDER BY amount NULLS FIRST, p.id LIMIT 20', kind))
FROM unnest(ARRAY['LEFT', 'RIGHT', 'FULL']) AS kind;
SELECT test, top_n(format('SELECT amount FROM sale s WHERE %s (SELECT FROM shop WHERE id = s.shop)
                           ORDER BY 1 LIMIT 5', test))
FROM unnest(ARRAY['EXISTS', 'NOT EXISTS']) AS test;
SELECT top_n('SELECT amount, region, n FROM shop p JOIN (
                  SELECT amount, shop, count(*) OVER (PARTITION BY shop) AS n FROM sale) AS s
              ON p.id = s.shop ORDER BY 1 LIMIT 5') LIKE 'same answer%';

-- A sort that runs again starts afresh, with its new bound.
SELECT top_n(format('SELECT g, best.amount FROM generate_series(1, 4) AS g, LATERAL (
                         %s WHERE amount > g * 4000 ORDER BY amount LIMIT g * 3) AS best',
                    :'sales'));
PREPARE cheapest(int) AS
SELECT string_agg(amount::text, ' ') FROM (:sales ORDER BY amount LIMIT $1) AS best;
SET plan_cache_mode = force_generic_plan;
EXECUTE cheapest(2);
EXECUTE cheapest(6);
RESET plan_cache_mode;
SET cbo.enable = off;
EXECUTE cheapest(6);
RESET cbo.enable;

-- An incremental sort still stops at the end of its group.
SET enable_nestloop = on;
\set weekly :sales 'ORDER BY week, amount LIMIT 5'
SELECT top_n(:'weekly'), explained(:'weekly')::text LIKE '%Incremental Sort%';
SELECT (node -> 'Actual Rows')::float8 < 200, (node ->> 'Reduced By')
FROM nodes(:'weekly', 'ANALYZE') AS node WHERE node ->> 'Alias' = 's';
SELECT (node -> 'Top-N Rejections')::int BETWEEN 600 AND 1000
FROM nodes(:'weekly', 'ANALYZE') AS node WHERE node ? 'Top-N Rejections';
SET enable_nestloop = off;

-- Rows that come worst first pause the filter, and those that follow wake it.
SELECT top_n(:'sales' || 'ORDER BY s.id DESC LIMIT 5');
SELECT top_n(:'sales' || 'ORDER BY abs(s.id - 8000), s.id LIMIT 5');

-- Volatile functions and row locks see every row.
CREATE SEQUENCE calls;
SELECT top_n(:'sales' || 'WHERE nextval(''calls'') > region - 9 ORDER BY amount LIMIT 5');
SELECT top_n(:'sales' || 'ORDER BY amount LIMIT 5 FOR SHARE');

-- Row security.
CREATE ROLE regress_cbo_clerk;
GRANT SELECT ON sale, shop TO regress_cbo_clerk;
ALTER TABLE sale ENABLE ROW LEVEL SECURITY;
CREATE POLICY large ON sale USING (amount > 1000);
SET ROLE regress_cbo_clerk;
SELECT top_n(:'sales' || 'ORDER BY amount LIMIT 5');
RESET ROLE;
DROP OWNED BY regress_cbo_clerk;
DROP ROLE regress_cbo_clerk;

-- The setting, and the hint.
SET cbo.top_n_filter = off;
SELECT top_n(:'sales' || 'ORDER BY amount LIMIT 5');
RESET cbo.top_n_filter;
SELECT top_n(replace(:'sales', 'SELECT', 'SELECT /*+ NO_CBO */') || 'ORDER BY amount LIMIT 5')
       LIKE '%no filter';

-- Each worker filters for its own sort, with a shared hash table or a private one.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0.001;
SET min_parallel_table_scan_size = 0;
SELECT top_n(:'sales' || 'ORDER BY code LIMIT 5'),
       explained(:'sales' || 'ORDER BY code LIMIT 5')::text LIKE '%Gather Merge%';
SET enable_parallel_hash = off;
SELECT top_n(:'sales' || 'ORDER BY code LIMIT 5');

\i :teardown
