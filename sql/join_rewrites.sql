CREATE EXTENSION pg_cbo;
SET cbo.force_rewrites = on;
SET cbo.decorrelation = off;
SET cbo.semi_join_introduction = off;
SET max_parallel_workers_per_gather = 0;
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse

CREATE FUNCTION result_of(query text, enable bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    PERFORM set_config('cbo.enable', enable::text, true);
    EXECUTE format('SELECT count(*) || '' rows '' || coalesce(md5(string_agg(q::text, '','' '
                   'ORDER BY q::text COLLATE "C")), '''') FROM (%s) q', query) INTO result;
    RETURN result;
EXCEPTION WHEN OTHERS THEN
    RETURN 'ERROR: ' || SQLERRM;
END $$;

CREATE FUNCTION rewrites_of(query text) RETURNS text LANGUAGE sql SET cbo.enable = on AS $$
    SELECT coalesce(string_agg(format('%s (%s)', rewrite ->> 'Name', rewrite ->> 'Detail'), '; '), 'none')
    FROM cbo.explain(query, 'FORMAT JSON') AS plan,
         jsonb_array_elements(plan::jsonb -> 0 -> 'CBO' -> 'Rewrites') AS rewrite
    WHERE rewrite ->> 'Name' ~ '^(join|limit|CTE) '
$$;

-- The rewrites, and the number of rows if they are PostgreSQL's own.
CREATE FUNCTION try(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    expected text = result_of(query, false);
BEGIN
    IF result_of(query, true) <> expected THEN
        RETURN 'WRONG ANSWER';
    END IF;
    RETURN CASE WHEN expected LIKE 'ERROR%' THEN expected
                ELSE rewrites_of(query) || ': ' || split_part(expected, ' ', 1) END;
END $$;

-- The matching lines of PostgreSQL's plan, which ends where the CBO section starts.
CREATE FUNCTION plan_lines(query text, pattern text) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*)
    FROM (SELECT line, bool_or(line = 'CBO:') OVER (ORDER BY place) AS is_past_plan
          FROM cbo.explain(query, 'COSTS OFF, VERBOSE') WITH ORDINALITY AS e (line, place)) AS lines
    WHERE line ~ pattern AND NOT is_past_plan
$$;

CREATE TABLE days (id int PRIMARY KEY, name text, divisor int);
CREATE TABLE sales (id int PRIMARY KEY, day int8, coupon int, amount numeric, name text)
    WITH (autovacuum_enabled = off);
CREATE TABLE visits (day int, page int) PARTITION BY RANGE (day);
CREATE TABLE visits_early PARTITION OF visits FOR VALUES FROM (0) TO (10);
CREATE TABLE visits_late PARTITION OF visits FOR VALUES FROM (10) TO (100);
CREATE TABLE nothing (day int);
INSERT INTO days SELECT i, 'd' || i, i % 3 FROM generate_series(0, 99) AS i;
INSERT INTO sales SELECT i, nullif(i % 101, 100), CASE WHEN i % 10 = 0 THEN i % 7 END, i % 13,
                         'd' || i % 100 FROM generate_series(1, 505) AS i;
INSERT INTO visits SELECT i % 100, i / 100 FROM generate_series(0, 19999) AS i;
ANALYZE days, sales, visits, nothing;
DO $$ BEGIN PERFORM cbo.analyze(t) FROM unnest('{days,sales,visits}'::regclass[]) AS t; END $$;
CREATE FUNCTION noisy(int) RETURNS int VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
CREATE ROLE regress_join_reader;
GRANT SELECT ON sales, visits TO regress_join_reader;

-- Join inference
SELECT try('SELECT * FROM days d JOIN sales s ON s.day = d.id WHERE d.id BETWEEN 3 AND 5');
SELECT try('SELECT d.id FROM days d, sales s, visits v WHERE s.day = d.id AND v.day = s.day AND d.id IN (1, 2, NULL)');
SELECT try('SELECT * FROM days d JOIN sales s ON s.day = d.id WHERE 98 < d.id OR d.id = 0');
SELECT try('SELECT * FROM days d JOIN nothing n ON n.day = d.id WHERE d.id < 3');
SELECT try('SELECT * FROM days d JOIN sales s ON s.coupon = d.id');
SELECT try('SELECT d.id FROM days d JOIN (SELECT day, count(*) FROM sales GROUP BY 1) g ON g.day = d.id WHERE d.id < 3');
SELECT try('SELECT * FROM (SELECT d.id, s.amount FROM days d JOIN sales s ON s.day = d.id) v WHERE id < 3');
-- Not into a grouping under another equality than its own.
SELECT try('SELECT * FROM (SELECT name::char(3) FROM days GROUP BY 1 HAVING count(*) > 0) d
            JOIN (SELECT name::varchar, count(*) FROM sales GROUP BY 1) g ON g.name = d.name
            WHERE d.name IN (''d1'', ''d2'')');
-- Only toward the side of an outer join that may lose rows.
SELECT try('SELECT * FROM days d LEFT JOIN sales s ON s.day = d.id WHERE d.id < 3');
SELECT try('SELECT * FROM days d LEFT JOIN sales s ON s.day = d.id AND s.day < 3');
SELECT try('SELECT * FROM days d FULL JOIN sales s ON s.day = d.id AND s.day < 3');
SELECT try('SELECT * FROM sales s LEFT JOIN days d ON s.coupon = d.id');
-- Not a single value, another collation, a volatile function, a row lock, or what can fail.
SELECT try('SELECT * FROM days d JOIN sales s ON s.day = d.id WHERE d.id = 3');
SELECT try('SELECT * FROM days d JOIN sales s ON s.name = d.name WHERE d.name < ''d1'' COLLATE "POSIX"');
SELECT try('SELECT * FROM days d JOIN sales s ON s.day = d.id WHERE d.id < noisy(3)');
SELECT try('SELECT * FROM days d JOIN sales s ON s.day = d.id WHERE d.id < 3 FOR UPDATE');
SELECT try('SELECT * FROM (SELECT 6 / divisor AS k FROM days WHERE divisor <> 0 AND id < 3) q JOIN sales s ON s.day = q.k WHERE s.day < 4');

SELECT try('SELECT * FROM days d JOIN sales s ON s.day = d.id WHERE 1 = 0 AND d.id < 2147483647 + 1');
-- It is chosen by cost, prunes partitions, and leaves the estimate of the join as it was.
RESET cbo.force_rewrites;
SET cpu_tuple_cost = 1; -- as if the tables were large enough to repay a second planning
\set pruned 'SELECT page FROM days d JOIN visits v ON v.day = d.id WHERE d.id < 5'
SELECT try(:'pruned'), plan_lines(:'pruned', 'visits_late');
SET cbo.sampling_effort = 0;
SELECT (plan::jsonb -> 0 -> 'Plan' ->> 'Plan Rows')::float8 BETWEEN 700 AND 1400 AS near_1000,
       rewrites_of(:'pruned')
FROM cbo.explain(:'pruned', 'FORMAT JSON') AS plan;
RESET cbo.sampling_effort;
SET cbo.join_inference = off;
SELECT try(:'pruned'), plan_lines(:'pruned', 'visits_late') > 0;
RESET cbo.join_inference;
SELECT try('SELECT page FROM days d JOIN visits v ON v.day = d.id WHERE d.id >= 0');
-- Ahead of grouping, a small saving is enough.
SELECT try('WITH w AS (SELECT day, page AS p, count(*) FROM visits GROUP BY 1, 2) SELECT * FROM w a JOIN w b USING (day) WHERE a.p = 1 AND b.p < 150');
RESET cpu_tuple_cost;
SET cbo.force_rewrites = on;
SET plan_cache_mode = force_generic_plan;
PREPARE below(int) AS SELECT count(*) FROM days d JOIN visits v ON v.day = d.id WHERE d.id < $1;
EXECUTE below(2);
EXECUTE below(20);
EXECUTE below(NULL);
SELECT plan_lines('EXECUTE below(2)', 'Subplans Removed: 1');

-- Join elimination, without foreign keys
SELECT try('SELECT a.name, b.divisor FROM days a JOIN days b ON a.id = b.id WHERE b.divisor = 1');
SELECT try('SELECT * FROM sales s LEFT JOIN (days a JOIN days b ON a.id = b.id AND b.divisor = 1) ON b.id = s.day');
SELECT try('SELECT * FROM days a JOIN days b ON a.divisor = b.divisor');
SELECT try('SELECT * FROM days a JOIN days b ON a.id = b.id WHERE b.divisor <> 0 AND 6 / b.divisor = 3 AND a.divisor <> 0 AND 6 / a.divisor = 3');
SELECT try('SELECT * FROM days a JOIN (days b JOIN sales s ON false AND b.divisor < 2147483647 + 1) ON a.id = b.id');
CREATE TABLE codes (code int UNIQUE, late int UNIQUE DEFERRABLE);
INSERT INTO codes VALUES (1, 1), (NULL, 2), (NULL, 3);
SELECT try('SELECT * FROM codes a JOIN codes b USING (code)');
SELECT try('SELECT * FROM codes a JOIN codes b USING (late)');
CREATE TABLE more_codes () INHERITS (codes);
INSERT INTO more_codes VALUES (1, 1);
SELECT try('SELECT * FROM codes a JOIN codes b USING (code)');
SELECT try('SELECT DISTINCT d.divisor FROM days d LEFT JOIN sales s ON s.day = d.id');
SELECT try('SELECT max(d.id) FROM sales s RIGHT JOIN days d ON s.day = d.id');
SELECT try('SELECT count(*) FROM days d LEFT JOIN sales s ON s.day = d.id');
SELECT try('SELECT DISTINCT noisy(d.divisor) FROM days d LEFT JOIN sales s ON s.day = d.id');
SET ROLE regress_join_reader;
SELECT try('SELECT DISTINCT s.day FROM sales s LEFT JOIN days d ON s.name = d.name');
RESET ROLE;
SET cbo.join_elimination = off;
SELECT try('SELECT DISTINCT d.divisor FROM days d LEFT JOIN sales s ON s.day = d.id');
RESET cbo.join_elimination;

-- A reader's grouping sets must still see two columns.
SELECT try('SELECT x, y + 0 FROM (SELECT a.divisor x, b.divisor y FROM days a JOIN days b USING (id)) q
            GROUP BY GROUPING SETS (x, y)') LIKE '%: 6';

-- They do if the level is grouped, which keeps it from being merged.
SELECT try('SELECT x, y FROM (SELECT a.divisor x, b.divisor y FROM days a JOIN days b USING (id) GROUP BY 1, 2) q
            GROUP BY GROUPING SETS (x, y)');
-- Limit pushdown
\set joined 'FROM days d LEFT JOIN sales s ON s.day = d.id AND s.amount = 1'
SELECT try('SELECT d.id ' || :'joined' || ' ORDER BY d.id DESC LIMIT 5 OFFSET 3');
SELECT try('SELECT * ' || :'joined' || ' WHERE d.id > 4 ORDER BY d.divisor, s.id, d.id LIMIT 5');
SELECT try('SELECT * ' || :'joined' || ' ORDER BY d.divisor FETCH FIRST 2 ROWS WITH TIES');
SELECT try('SELECT d, (SELECT d.name) ' || :'joined' || ' ORDER BY -d.id LIMIT 2');
SELECT try('SELECT 1 ' || :'joined' || ' LIMIT 3');
SELECT try('SELECT * FROM nothing n LEFT JOIN days d ON d.id = n.day ORDER BY n.day LIMIT 3');
SELECT try('SELECT d.id ' || :'joined' || ' WHERE s.id IS NULL ORDER BY d.id LIMIT 5');
SELECT try('SELECT s.id ' || :'joined' || ' ORDER BY s.id LIMIT 5');
SELECT try('SELECT DISTINCT d.divisor, s.amount ' || :'joined' || ' ORDER BY 1, 2 LIMIT 3');
SELECT try('SELECT d.id, count(*) OVER () ' || :'joined' || ' ORDER BY d.id LIMIT 5');
SELECT try('SELECT noisy(d.id) ' || :'joined' || ' ORDER BY d.id LIMIT 5');
SELECT try('SELECT d.id ' || :'joined' || ' ORDER BY d.id LIMIT 5 FOR UPDATE OF d');
SELECT try('SELECT d.id ' || :'joined' || ' ORDER BY d.id LIMIT 9223372036854775807 OFFSET 98');
SELECT try('SELECT d.id FROM days d JOIN sales s ON s.day = d.id AND s.amount = 1 ORDER BY 1 LIMIT 5');
SELECT try('SELECT d.id ' || :'joined' || ' UNION ALL SELECT page FROM visits ORDER BY 1 DESC LIMIT 4 OFFSET 1');
SELECT try('SELECT * FROM (SELECT id FROM days UNION ALL SELECT coupon FROM sales) u ORDER BY 1 NULLS FIRST LIMIT 4');
-- The inner union trims the blanks of its second branch, which therefore sorts otherwise.
CREATE TABLE words (word text, padded char(2), place int);
INSERT INTO words VALUES ('a ', 'y', 1), ('a', 'y', 2);
SELECT try('SELECT ''z'' || word, 0 FROM words UNION ALL
            (SELECT padded, place FROM words UNION ALL SELECT word, place FROM words) ORDER BY 1, 2 LIMIT 1');
-- A whole row computes its virtual columns. Before 18 the column is stored, and cannot fail.
SELECT current_setting('server_version_num')::int >= 180000 AS has_virtual \gset
SELECT CASE WHEN :'has_virtual' THEN '(6 / (place - 1)) VIRTUAL' ELSE '(place) STORED' END AS kind \gset
ALTER TABLE words ADD share int GENERATED ALWAYS AS :kind;
SELECT try('SELECT CASE WHEN place > 1 THEN w END FROM words w LEFT JOIN nothing n ON n.day = w.place
            ORDER BY place LIMIT 2') LIKE '%: 2';
DROP TABLE words;
SELECT try('SELECT divisor FROM days UNION SELECT coupon FROM sales ORDER BY 1 LIMIT 4');
SELECT try('SELECT CASE WHEN d.divisor > 0 THEN d.share END
            FROM (SELECT *, 6 / divisor AS share FROM days) d LEFT JOIN nothing n ON n.day = d.id
            ORDER BY d.id LIMIT 5');
SELECT try('SELECT d.twice FROM (SELECT id, 2 * id AS twice FROM days) d LEFT JOIN nothing n ON n.day = d.id
            ORDER BY d.twice LIMIT 5');
PREPARE first_days(int) AS
SELECT count(*) FROM (SELECT s.id FROM days d LEFT JOIN sales s ON s.day = d.id ORDER BY d.id LIMIT $1) q;
EXECUTE first_days(7);
EXECUTE first_days(NULL);
SELECT rewrites_of('EXECUTE first_days(7)');
SET cbo.limit_pushdown = off;
SELECT try('SELECT d.id ' || :'joined' || ' ORDER BY d.id LIMIT 5');
RESET cbo.limit_pushdown;

-- CTEs
SET cbo.join_inference = off;
\set totals '(SELECT day, amount, count(*) AS n, sum(id) AS total FROM sales GROUP BY 1, 2)'
\set readers ' SELECT a.n, b.n FROM w a JOIN w b USING (amount) WHERE a.day = 1 AND b.day IN (2, 3)'
SELECT try('WITH w AS ' || :'totals' || :'readers');
SELECT plan_lines('WITH w AS ' || :'totals' || :'readers', 'sum\(') AS sums,
       plan_lines('WITH w AS ' || :'totals' || :'readers', 'Filter: .*sales.day') AS filters;
SELECT try('WITH w AS MATERIALIZED ' || :'totals' || :'readers');
SELECT try('WITH w AS ' || :'totals' || ' SELECT * FROM w a JOIN w b USING (total) WHERE a.day IS NULL AND b.amount > 5');
SELECT try('WITH w AS ' || :'totals' || ' SELECT * FROM w WHERE day = 1 AND n < (SELECT count(*) FROM w)');
SELECT try('WITH w AS ' || :'totals' || ' SELECT * FROM w a LEFT JOIN w b ON b.total = a.total + 1 WHERE a.day = 1 AND b.day IS NULL');
SELECT try('WITH w AS ' || :'totals' || ' SELECT a FROM w a, w b WHERE a.day = 1 AND b.day = 2');
SELECT try('WITH w AS (SELECT id, name, 1 AS kind FROM days UNION ALL SELECT id, name, 2 FROM sales) SELECT a.id FROM w a, w b WHERE a.kind = 1 AND b.kind = 2 AND a.id < 3 AND b.id < 5');
SELECT try('WITH w AS (SELECT id, divisor FROM days ORDER BY id LIMIT 3) SELECT * FROM w a, w b WHERE a.divisor = 1 AND b.divisor = 2');
SELECT try('WITH w AS (SELECT id, noisy(id) FROM days) SELECT a.id FROM w a, w b WHERE a.id = 1 AND b.id = 2');
SELECT try('WITH w AS (SELECT id, name FROM days FOR UPDATE) SELECT a.id FROM w a, w b WHERE a.id = 1 AND b.id = 2');
SELECT try('WITH w AS (SELECT 6 / divisor AS k FROM days WHERE divisor <> 0 AND id < 3) SELECT * FROM w a, w b WHERE a.k = 6 AND b.k = 3');
-- No filter enters a grouping by another equality. Without ICU, "C" stands in.
DO $$ BEGIN
    SET LOCAL client_min_messages = warning;
    CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION caseless FROM "C";
END $$;
CREATE TABLE spellings (word text COLLATE caseless, size numeric);
INSERT INTO spellings VALUES ('a', 1), ('A', -1), ('b', 2);
SELECT try('WITH w AS (SELECT word, count(*) OVER (PARTITION BY word) FROM spellings
                       UNION ALL SELECT name COLLATE "C", 1 FROM days)
            SELECT * FROM w WHERE word = ''a'' UNION ALL SELECT * FROM w WHERE word = ''d1''') LIKE '%: 2';
CREATE FUNCTION compare_abs(numeric, numeric) RETURNS int IMMUTABLE RETURN numeric_cmp(abs($1), abs($2));
CREATE FUNCTION below_abs(numeric, numeric) RETURNS bool IMMUTABLE RETURN abs($1) < abs($2);
CREATE FUNCTION equal_abs(numeric, numeric) RETURNS bool IMMUTABLE RETURN abs($1) = abs($2);
CREATE OPERATOR |<| (leftarg = numeric, rightarg = numeric, function = below_abs);
CREATE OPERATOR |=| (leftarg = numeric, rightarg = numeric, function = equal_abs, commutator = |=|, merges);
CREATE OPERATOR CLASS by_abs FOR TYPE numeric USING btree
    AS OPERATOR 1 |<|, OPERATOR 3 |=|, FUNCTION 1 compare_abs(numeric, numeric);
SELECT try('WITH w AS (SELECT size, count(*) FROM spellings GROUP BY size ORDER BY size USING |<|)
            SELECT * FROM w WHERE size > 0 UNION ALL SELECT * FROM w WHERE size = 1');
DROP OPERATOR FAMILY by_abs USING btree;
DROP OPERATOR |<| (numeric, numeric), |=| (numeric, numeric);
DROP FUNCTION compare_abs, below_abs, equal_abs;
DROP TABLE spellings;
DROP COLLATION caseless;
SELECT try('WITH RECURSIVE w (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM w WHERE n < 5) SELECT * FROM w a, w b WHERE a.n = 4 AND b.n = 5');
SET ROLE regress_join_reader;
SELECT try('WITH w AS (SELECT id, (SELECT max(id) FROM days) FROM sales) SELECT a.id FROM w a, w b WHERE a.id = 1 AND b.id = 2');
RESET ROLE;
-- A constant that fails, in a reader that is never planned.
SELECT try('WITH w AS ' || :'totals' || ' SELECT n FROM w WHERE day = 1 UNION ALL SELECT n FROM w WHERE false AND day = 2147483647 + 1');
SELECT try('WITH w AS ' || :'totals' || ' SELECT n FROM w WHERE day = 1 UNION ALL SELECT n FROM w WHERE day = 1 + 1');
-- A call that the role may not make is not dropped.
CREATE FUNCTION private(int) RETURNS int IMMUTABLE LEAKPROOF LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
REVOKE EXECUTE ON FUNCTION private FROM PUBLIC;
SET ROLE regress_join_reader;
SELECT try('WITH w AS (SELECT id, private(id) FROM sales) SELECT a.id FROM w a JOIN w b USING (id)');
SELECT try('SELECT DISTINCT s.day FROM sales s LEFT JOIN visits v ON private(v.day) = s.day');
RESET ROLE;
DROP FUNCTION private;
SET cbo.cte_filter_pushdown = off;
SET cbo.cte_column_pruning = off;
SELECT try('WITH w AS ' || :'totals' || :'readers');
RESET cbo.cte_filter_pushdown;
RESET cbo.cte_column_pruning;
RESET cbo.join_inference;

-- Row security and security barriers still hide their rows, also in parallel plans.
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY odd ON sales USING (id % 2 = 1);
CREATE VIEW late_days WITH (security_barrier) AS SELECT * FROM days WHERE id > 1;
GRANT SELECT ON late_days TO regress_join_reader;
SET ROLE regress_join_reader;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT try('SELECT v.page FROM late_days d JOIN visits v ON v.day = d.id WHERE v.day < 4');
SELECT try('SELECT * FROM sales a JOIN sales b USING (id)');
SELECT try('SELECT s.id FROM sales s LEFT JOIN late_days d ON d.id = s.day ORDER BY s.id LIMIT 3');
SELECT try('WITH w AS ' || :'totals' || ' SELECT a.n FROM w a, w b WHERE a.day = 1 AND b.day = 2');
RESET ROLE;

DROP VIEW late_days;
DROP TABLE days, sales, visits, nothing, codes, more_codes;
DROP FUNCTION result_of, rewrites_of, try, plan_lines, noisy;
DROP ROLE regress_join_reader;
DROP EXTENSION pg_cbo;
