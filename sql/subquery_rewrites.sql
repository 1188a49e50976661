CREATE EXTENSION pg_cbo;
SET cbo.show_warnings = off;
SET cbo.force_rewrites = on;
SET max_parallel_workers_per_gather = 0;
\pset format unaligned
\set VERBOSITY terse

-- The rows of a statement in a fixed order, or its error.
CREATE FUNCTION answer(query text, enable bool DEFAULT true) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result record;
    rows text[] = '{}';
BEGIN
    PERFORM set_config('cbo.enable', enable::text, true);
    FOR result IN EXECUTE query LOOP
        rows = rows || result::text;
    END LOOP;
    RETURN (SELECT coalesce(string_agg(r, ' ' ORDER BY r COLLATE "C"), 'no rows') FROM unnest(rows) r);
EXCEPTION WHEN OTHERS THEN
    RETURN 'ERROR: ' || SQLERRM;
END $$;

CREATE FUNCTION applied(query text) RETURNS text LANGUAGE sql SET cbo.enable = on AS $$
    SELECT coalesce(string_agg(DISTINCT name COLLATE "C", ', '), 'none')
    FROM cbo.explain(query, 'VERBOSE, FORMAT JSON') AS plan,
         jsonb_array_elements(plan::jsonb -> 0 -> 'CBO' -> 'Rewrites') AS rewrite,
         LATERAL (SELECT rewrite ->> 'Name') AS named (name)
    WHERE name IN ('decorrelation', 'NOT IN to anti-join', 'semi-join introduction')
$$;

-- Which rewrites apply, PostgreSQL's own answer, and any form of a rewrite that answers otherwise.
CREATE FUNCTION try(query text) RETURNS text LANGUAGE plpgsql SET cbo.force_variant = 0 AS $$
DECLARE
    expected text = answer(query, false);
    report text = applied(query) || ': ' || expected;
    actual text;
BEGIN
    FOR variant IN 0..4 LOOP
        PERFORM set_config('cbo.force_variant', variant::text, true);
        actual = answer(query);
        IF actual <> expected THEN
            report = report || format(' BUT FORM %s GIVES %s', variant, actual);
        END IF;
    END LOOP;
    RETURN report;
END $$;

CREATE FUNCTION plan_has(query text, pattern text) RETURNS bool LANGUAGE sql AS $$
    SELECT bool_or(line ~ pattern) FROM cbo.explain(query, 'COSTS OFF') AS line
$$;
\pset tuples_only on

-- Shop 3 sold nothing, and shop 4 only NULL. There is no shop 9, whose units add up to zero.
CREATE TABLE shops (id int NOT NULL, region int, name text);
CREATE TABLE sales (shop int8, units int, price numeric(6, 2), seller text);
CREATE TABLE regions (id int NOT NULL, open bool);
CREATE TABLE nothing (shop int, units int);
INSERT INTO shops VALUES (1, 1, 'a'), (2, 1, 'B'), (2, 1, 'B'), (3, 2, 'c'), (4, NULL, NULL);
INSERT INTO sales VALUES (1, 2, 1.5, 'a'), (1, 4, 2.5, 'A'), (2, 3, 1, 'b'), (4, NULL, NULL, NULL),
    (9, 0, 0, 'z'), (NULL, 7, 7, 'n');
INSERT INTO regions VALUES (1, true), (1, true), (2, false), (5, true);
ANALYZE shops, sales, regions, nothing;

---- Decorrelation

-- A shop without sales gets the aggregates of no rows.
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop = id) FROM shops');
SELECT try('SELECT id, (SELECT count(units) + 1 FROM sales WHERE shop = id) FROM shops');
SELECT try('SELECT id, (SELECT avg(price) FROM sales WHERE shop = id) FROM shops');
SELECT try('SELECT id, (SELECT coalesce(sum(units), -id) FROM sales WHERE shop = id) FROM shops');
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop = id HAVING count(*) < 2) FROM shops');
SELECT try('SELECT id, (SELECT 1 FROM sales WHERE shop = id HAVING max(units) IS NULL) FROM shops');
SELECT try('SELECT id, (SELECT CASE count(*) WHEN 0 THEN -1 ELSE 12 / count(*) END
                        FROM sales WHERE shop = id) FROM shops');
SELECT try('SELECT id FROM shops WHERE (SELECT count(*) FROM sales WHERE shop = id) = 0');

-- Where a count of 0 fails the comparison, the join is an inner one.
SELECT test, try(query), plan_has(query, 'Left|Right')
FROM unnest(ARRAY['%s > 1', '0 < %s', '%s <> 0', '%s < 2', '%s <> 1', '%s > id', '%s > 1 OR id = 3'])
     AS test,
     format('SELECT id FROM shops WHERE ' || test, '(SELECT count(units) FROM sales WHERE shop = id)')
     AS query;
SELECT try('SELECT id FROM shops WHERE (SELECT sum(units) FROM sales WHERE shop = id) IS NULL');
SELECT try('SELECT id FROM shops WHERE id < (SELECT sum(units) FROM sales WHERE shop = id)');

-- NULL keys, empty tables, and a condition on the outer row alone.
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop = region) FROM shops');
SELECT try('SELECT id, (SELECT count(*) FROM nothing WHERE shop = id) FROM shops');
SELECT try('SELECT (SELECT count(*) FROM shops WHERE id = shop) FROM nothing');
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop = id AND id > 1) FROM shops');

-- Two keys, a key that each arm of an OR repeats, DISTINCT and FILTER.
SELECT try('SELECT id, (SELECT sum(units) FROM sales WHERE shop = id AND seller = name) FROM shops');
SELECT try('SELECT id, (SELECT count(*) FROM sales
                        WHERE shop = id AND units = 2 OR shop = id AND units = 3) FROM shops');
SELECT try('SELECT id, (SELECT count(DISTINCT shop) FILTER (WHERE units > 3)
                        FROM sales WHERE shop = id) FROM shops');

-- Outer joins, grouping and nesting.
SELECT try('SELECT r.id, (SELECT count(*) FROM sales WHERE shop = s.id)
            FROM regions r LEFT JOIN shops s ON s.region = r.id AND s.id <> 2');
SELECT try('SELECT r.id, n FROM regions r LEFT JOIN
            (SELECT region, (SELECT count(*) FROM sales WHERE shop = id) AS n FROM shops
             WHERE id > 2) s ON region = r.id');
SELECT try('SELECT id, count(*) FROM shops GROUP BY id
            HAVING count(*) > (SELECT count(*) FROM sales WHERE shop = id)');
SELECT try('SELECT region, sum((SELECT count(*) FROM sales WHERE shop = id)) FROM shops GROUP BY 1');
SELECT try('SELECT id, (SELECT count(*) FROM shops s WHERE region = r.id
                        AND (SELECT count(*) FROM sales WHERE shop = s.id) = 1) FROM regions r');

-- EXISTS and IN where PostgreSQL makes no semi-join of them.
SELECT try('SELECT id, EXISTS (SELECT FROM sales WHERE shop = region) FROM shops');
SELECT try('SELECT id FROM shops WHERE id = 3 OR NOT EXISTS (SELECT FROM sales WHERE shop = region)');
SELECT try('SELECT id FROM shops WHERE id = 3 OR region IN (SELECT shop FROM sales)');

-- Left alone: IN whose NULL shows, other correlations, and subqueries of other shapes.
SELECT try('SELECT id, id IN (SELECT shop FROM sales) FROM shops');
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop < id) FROM shops');
SELECT try('SELECT id, (SELECT sum(units + id) FROM sales WHERE shop = id) FROM shops');
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop = id GROUP BY shop) FROM shops');
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop = id LIMIT 0) FROM shops');
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop = id) FROM shops GROUP BY ROLLUP (id)');
SELECT try('SELECT (SELECT count(*) FROM sales WHERE shop = max(id)) FROM shops');

-- Nobody asks for shop 9, so its zero divides nothing.
SELECT try('SELECT id, (SELECT 12 / sum(units) FROM sales WHERE shop = id) FROM shops');
SELECT try('SELECT id FROM shops WHERE (SELECT 12 / sum(units) FROM sales WHERE shop = id) > 2');
SELECT try('SELECT id FROM shops WHERE 12 / (SELECT sum(units) FROM sales WHERE shop = id) > 2');
SELECT try('SELECT * FROM (SELECT id, (SELECT 12 / sum(units) FROM sales WHERE shop = id) AS n
                           FROM shops) s WHERE n > 2');
SELECT try('SELECT id, (SELECT sum(12 / units) FROM sales WHERE shop = id) FROM shops');
SELECT try('SELECT id, (SELECT count(*) FROM sales WHERE shop = id AND 12 / units + 0 > 3) FROM shops');
-- A date has a year, but no hour.
CREATE TABLE openings AS VALUES (1, date '2020-01-01'), (2, 'infinity'), (9, '2020-01-01');
SELECT try(format('SELECT id, (SELECT max(extract(%s FROM column2)) FROM openings WHERE column1 = id)
                   FROM shops WHERE id %s', field, ids))
FROM (VALUES ('year', '< 3'), ('hour', '> 2')) v (field, ids);
DROP TABLE openings;
-- Nobody asks for shop 3 if a filter or a CASE keeps it away. Without them the error remains.
SELECT try('SELECT id, (SELECT 12 / count(*) FROM sales WHERE shop = id) FROM shops WHERE id <> 3');
SELECT try('SELECT id, CASE WHEN id <> 3 THEN (SELECT 12 / count(*) FROM sales WHERE shop = id) END
            FROM shops');
SELECT try('SELECT id, (SELECT 12 / count(*) FROM sales WHERE shop = id) FROM shops');

-- Groups are formed under the comparison's collation. Without ICU, "C" stands in.
DO $$ BEGIN
    SET LOCAL client_min_messages = warning;
    CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION caseless FROM "C";
END $$;
CREATE TABLE aliases (name text COLLATE caseless);
INSERT INTO aliases VALUES ('a'), ('A'), ('b');
CREATE DOMAIN alias AS text COLLATE caseless;
CREATE FUNCTION same_bytes(text, text) RETURNS bool LANGUAGE sql IMMUTABLE STRICT LEAKPROOF
    AS 'SELECT $1 COLLATE "C" = $2';
SELECT applied(query), try(query) NOT LIKE '% BUT %' FROM unnest(ARRAY[
    'SELECT id, (SELECT count(*) FROM sales WHERE seller = name COLLATE caseless) FROM shops',
    'SELECT id FROM shops WHERE name COLLATE caseless NOT IN (SELECT name FROM aliases)',
    'SELECT DISTINCT id FROM shops s JOIN aliases a ON a.name = s.name']) AS query;

-- Under another collation 'a' and 'A' differ, though any grouping of aliases makes them one.
SELECT (applied(query) = 'none') = ('a' = 'A' COLLATE caseless), try(query) NOT LIKE '% BUT %'
FROM unnest(ARRAY[
    'SELECT (SELECT count(*) FROM sales WHERE seller COLLATE "C" = name) FROM aliases',
    'SELECT count(*) FROM aliases a GROUP BY name
     HAVING (SELECT count(*) FROM shops s WHERE s.name COLLATE "C" = a.name) > 0',
    'SELECT seller FROM sales WHERE seller COLLATE "C" NOT IN (SELECT DISTINCT name FROM aliases)',
    'SELECT DISTINCT seller FROM sales JOIN aliases ON seller COLLATE "C" = name',
    'SELECT DISTINCT seller FROM sales JOIN shops ON seller COLLATE "C" = name::alias',
    'SELECT DISTINCT seller FROM sales JOIN aliases ON same_bytes(seller, name)',
    'SELECT DISTINCT seller FROM sales JOIN shops ON same_bytes(seller COLLATE "C", name::alias)']) AS query;
DROP DOMAIN alias;
DROP FUNCTION same_bytes;

-- Nor may a condition on a group meet the equal values behind it.
\set padded '(VALUES (''a''::bpchar), (''a ''), (''a'')) p (word)'
SELECT try('SELECT count(*) FROM ' || :'padded' || ' GROUP BY word
            HAVING (SELECT count(*) FROM shops WHERE name = word AND word LIKE ''a'') > 0');
SELECT try('SELECT members FROM (
                SELECT count(*) members, (SELECT count(*) FROM shops WHERE name = word AND word LIKE ''a'') n
                FROM ' || :'padded' || ' GROUP BY word) g WHERE n > 0');

-- An output that can fail is computed only for the rows that pass LIMIT or HAVING.
\set sold_count '(SELECT count(*) FROM sales WHERE shop = id)'
SELECT try('SELECT id, 12 / ' || :'sold_count' || ' FROM shops ORDER BY id LIMIT 1');
SELECT try('SELECT 12 / n FROM (SELECT id, ' || :'sold_count' || ' n FROM shops) s ORDER BY id LIMIT 1');
SELECT try('SELECT id, ' || :'sold_count' || ' FROM shops ORDER BY id LIMIT 1');
SELECT try('SELECT * FROM (SELECT id, ' || :'sold_count' || ' n FROM shops
                           GROUP BY id HAVING sum(id) <> 3) s WHERE 12 / n > 0');

-- A key may stand for an expression that can fail.
\set guarded 'SELECT CASE WHEN id <> 3 THEN (SELECT count(*) FROM sales WHERE shop = k) END FROM '
CREATE FUNCTION risky_keys() RETURNS TABLE (id int, k int) STABLE LANGUAGE sql
    AS 'SELECT id, 1 / (id - 3) FROM shops';
SELECT try(:'guarded' || 'risky_keys()');
SELECT try('WITH s AS (SELECT id, 1 / (id - 3) k FROM shops) ' || :'guarded' || 's');
SELECT try('WITH s AS (SELECT id, region k FROM shops) ' || :'guarded' || 's');
SELECT try(:'guarded' || 'shops, LATERAL (VALUES (1 / (id - 3))) v (k)');
DROP FUNCTION risky_keys;

-- A partition may be foreign.
CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
CREATE TABLE returns (shop int) PARTITION BY RANGE (shop);
CREATE TABLE near_returns PARTITION OF returns FOR VALUES FROM (0) TO (10);
\set returned 'SELECT (SELECT count(*) FROM returns WHERE shop = id AND shop < 10) FROM shops'
SELECT applied(:'returned');
CREATE FOREIGN TABLE far_returns PARTITION OF returns FOR VALUES FROM (10) TO (20) SERVER nowhere;
SELECT applied(:'returned');
DROP TABLE returns;
DROP SERVER nowhere;
DROP FOREIGN DATA WRAPPER nowhere;

-- Columns of a join, once a rewrite has taken the join apart.
CREATE TABLE short_codes (code varchar(1), shop int);
CREATE TABLE long_codes (code varchar(2));
INSERT INTO short_codes VALUES ('a', 1), ('b', 2);
INSERT INTO long_codes VALUES ('a'), ('a');
SELECT try('SELECT (SELECT count(*) FROM sales WHERE seller = word)
            FROM short_codes JOIN long_codes USING (code), LATERAL (SELECT code AS word) w');
SELECT try('SELECT DISTINCT code, id FROM short_codes JOIN long_codes USING (code), regions
            WHERE id NOT IN (SELECT shop FROM nothing)');
SELECT try('SELECT DISTINCT j, id FROM (short_codes JOIN long_codes ON shop = 1) j, regions
            WHERE id NOT IN (SELECT shop FROM nothing) AND id = 1');
DROP TABLE short_codes, long_codes;

---- NOT IN

SELECT try('SELECT id FROM shops WHERE id NOT IN (SELECT id FROM regions)');
SELECT plan_has('SELECT id FROM shops WHERE id NOT IN (SELECT id FROM regions)', 'Anti Join');
SELECT try('SELECT id FROM shops WHERE id <> ALL (SELECT id FROM regions)');
-- A NULL in the list lets no row pass. A NULL on the left passes only an empty list.
SELECT try('SELECT id FROM shops WHERE id NOT IN (SELECT shop FROM sales)');
SELECT try('SELECT id FROM shops WHERE id NOT IN (SELECT shop FROM sales WHERE units < 5)');
SELECT try('SELECT id FROM shops WHERE region NOT IN (SELECT id FROM regions WHERE open)');
SELECT try('SELECT id FROM shops WHERE region NOT IN (SELECT shop FROM nothing)');
SELECT try('SELECT id FROM shops WHERE id NOT IN (SELECT units FROM sales WHERE shop = id)');
-- Outer joins and ROLLUP make NULLs in columns that are declared NOT NULL.
SELECT try('SELECT id FROM shops WHERE id NOT IN
            (SELECT r.id FROM shops s LEFT JOIN regions r ON r.id = s.region)');
SELECT try('SELECT s.id FROM shops s LEFT JOIN regions r ON r.id = s.region
            WHERE r.id NOT IN (SELECT id FROM regions WHERE open)');
SELECT try('SELECT id FROM shops WHERE id NOT IN (SELECT id FROM regions GROUP BY ROLLUP (id))');
-- Rows are rewritten only if no column can be NULL.
SELECT try('SELECT id FROM shops WHERE region > 0 AND (id, region) NOT IN (SELECT id, id FROM regions)');
SELECT try('SELECT id FROM shops WHERE (id, region) NOT IN (SELECT id, id FROM regions)');
-- Left alone: under an OR, over a list that might fail, and where it guards a division.
SELECT try('SELECT id FROM shops WHERE id = 1 OR id NOT IN (SELECT id FROM regions)');
SELECT try('SELECT id FROM shops WHERE id NOT IN (SELECT 4 / id FROM regions)');
SELECT try('SELECT id FROM shops WHERE id NOT IN (SELECT id FROM regions)
            AND 6 / (id - 1) + 0 + 0 + 0 + 0 > 2');

---- Semi-join introduction

\set sold 'FROM shops JOIN sales ON shop = id'
SELECT try('SELECT DISTINCT id ' || :'sold');
SELECT try('SELECT min(id), max(name COLLATE "C"), count(DISTINCT region) ' || :'sold');
SELECT try('SELECT region, max(id) ' || :'sold' || ' GROUP BY ROLLUP (region)');
SELECT try('SELECT id FROM regions r WHERE EXISTS (SELECT ' || :'sold' || ' WHERE region = r.id)');
SELECT try('SELECT id FROM regions WHERE id IN (SELECT region ' || :'sold' || ')');
SELECT try('SELECT id ' || :'sold' || ' UNION SELECT 7');
SELECT try('SELECT id ' || :'sold' || ' INTERSECT SELECT id FROM regions');
SELECT try('SELECT DISTINCT id FROM (SELECT id ' || :'sold' || ') s');
SELECT try('SELECT DISTINCT r.id FROM regions r, shops s, sales WHERE region = r.id AND shop = s.id');
SELECT try('SELECT min(id) FROM shops, nothing');
SELECT try('SELECT DISTINCT r.id FROM shops s LEFT JOIN regions r ON r.id = region
            JOIN sales ON shop = s.id');
-- A CTE, unless one of its readers counts.
\set cte 'WITH w AS (SELECT id ' :sold ') '
SELECT try(:'cte' || 'SELECT max(id) FROM w WHERE id + 1 IN (SELECT id FROM w)');
SELECT try(:'cte' || 'SELECT max(id), (SELECT count(*) FROM w) FROM w');
SELECT try(:'cte' || ', v AS (SELECT * FROM w) SELECT * FROM v WHERE id IN (SELECT id FROM w)');
-- Left alone: duplicates show, both sides are read, or the join does not filter.
SELECT try('SELECT max(id), count(*) ' || :'sold');
SELECT try('SELECT max(id) ' || :'sold' || ' HAVING sum(id) = 10');
SELECT try('SELECT max(id), (SELECT sum(id)) ' || :'sold');
SELECT try('SELECT DISTINCT id, count(*) OVER () ' || :'sold');
SELECT try('SELECT DISTINCT id FROM (SELECT id ' || :'sold' || ' ORDER BY id LIMIT 2) s');
SELECT try('SELECT id ' || :'sold' || ' UNION ALL SELECT 7');
SELECT try('(SELECT id ' || :'sold' || ' EXCEPT ALL SELECT 1) UNION SELECT 7');
SELECT try('SELECT DISTINCT id, units ' || :'sold');
SELECT try('SELECT DISTINCT id FROM shops LEFT JOIN sales ON shop = id');

---- A sublink that guards something else

\set has_sales 'EXISTS (SELECT FROM sales WHERE shop = s.id)'
\set unlisted 'NOT IN (SELECT id FROM regions)'
-- The rest of its own condition.
SELECT try('SELECT id FROM shops s WHERE (' || :'has_sales' || ' AND 6 / (id - 3) < 0) OR region = 7');
SELECT try('SELECT id FROM shops WHERE (SELECT count(*) > 0 AND 6 / (id - 3) < 0 FROM sales WHERE shop = id)');
SELECT try('SELECT id FROM (SELECT id, (' || :'has_sales' || ' AND 6 / (id - 3) < 0) OR region = 7 AS ok
                            FROM shops s) q WHERE ok');
-- A column of any branch of a UNION ALL, and the cast that gives it the union's type.
CREATE VIEW shares AS SELECT id, id AS share FROM regions UNION ALL SELECT id, 6 / (id - 1) FROM shops;
SELECT try('SELECT count(*) FROM shares
            WHERE CASE WHEN id = 1 THEN true ELSE EXISTS (SELECT FROM sales WHERE shop = share) END');
SELECT try('SELECT sum(share) FROM shares WHERE id ' || :'unlisted');
SELECT try('SELECT count(*) FROM shares WHERE id ' || :'unlisted');
SELECT try('SELECT id, (SELECT max(v) FROM (SELECT shop, units::numeric FROM sales WHERE units = 0
                                            UNION ALL SELECT id, 1 FROM regions) u (k, v) WHERE k = id)
            FROM shops');
CREATE TABLE readings (shop int, exact numeric, rough float8);
INSERT INTO readings VALUES (1, 1, 2), (9, 1e400, 3);
SELECT try('SELECT id, (SELECT max(v) FROM (SELECT shop, exact FROM readings
                                            UNION ALL SELECT shop, rough FROM readings) u (k, v) WHERE k = id)
            FROM shops');
-- An outer join's condition, and a lateral item.
SELECT try('SELECT count(*) FROM shops s LEFT JOIN sales ON shop = 6 / (id - 1) WHERE id ' || :'unlisted');
SELECT try('SELECT count(*) FROM shops, generate_series(1, 6 / (id - 1)) WHERE id ' || :'unlisted');
-- A condition of what reads the level, unless that must wait for an aggregate.
\set kept 'SELECT id FROM shops WHERE id ' :unlisted
SELECT try('SELECT * FROM (SELECT * FROM (' || :'kept' || ') a) b WHERE 6 / (id - 1) > 2');
SELECT try('WITH a AS (' || :'kept' || '), b AS (SELECT * FROM a WHERE 6 / (id - 1) > 2) SELECT * FROM b');
SELECT try('SELECT * FROM (' || :'kept' || ') a WHERE id > 3');
SELECT try('SELECT * FROM (SELECT count(*) n FROM (' || :'kept' || ') a) b WHERE 6 / n > 2');
-- A column that the scan computes, under an outer join or grouping sets; a reader's lateral item.
\set halves 'SELECT id, coalesce(6 / (id - 1), 0) AS share FROM shops WHERE id ' :unlisted
SELECT try('SELECT sum(share) FROM sales LEFT JOIN (' || :'halves' || ') a ON id = shop');
SELECT try('SELECT share FROM (' || :'halves' || ') a GROUP BY ROLLUP (share)');
SELECT try('SELECT sum(share) FROM (SELECT a.* FROM sales LEFT JOIN (SELECT id, coalesce(6 / (id - 1), 0) AS share
            FROM shops) a ON id = shop) q WHERE id > 0 AND id ' || :'unlisted');
SELECT try('SELECT count(*) FROM (' || :'kept' || ') a, generate_series(1, 6 / (id - 1))');
DROP VIEW shares;
DROP TABLE readings;

---- What holds for all three

CREATE TABLE statements (n serial, query text);
INSERT INTO statements (query) VALUES
    ('SELECT id, (SELECT count(*) FROM @ WHERE shop = id AND units > 0 #) FROM shops'),
    ('SELECT id FROM shops WHERE id NOT IN (SELECT shop FROM @ WHERE units < 5 #)'),
    ('SELECT DISTINCT id FROM shops, @ WHERE shop = id AND units > 0 #');
CREATE FUNCTION all_three(source text DEFAULT 'sales', condition text DEFAULT '') RETURNS SETOF text
LANGUAGE sql AS $$
    SELECT replace(replace(query, '@', source), '#', condition) FROM statements ORDER BY n
$$;
SELECT try(all_three());

-- Each has its switch.
SET cbo.decorrelation = off;
SELECT applied(all_three());
RESET cbo.decorrelation;
SET cbo.not_in_anti_join = off;
SELECT applied(all_three());
RESET cbo.not_in_anti_join;
SET cbo.semi_join_introduction = off;
SELECT applied(all_three());
RESET cbo.semi_join_introduction;

-- Constants are folded as before: to a value, to nothing, and past a division by zero.
SELECT applied(query), plan_has(query, 'units <> 4\)')
FROM all_three(condition => 'AND units <> 1 + abs(-3)') AS query;
SELECT try(query), plan_has(query, 'Scan on sales') FROM all_three(condition => 'AND 1 > 2') AS query;
SELECT try(all_three(condition => 'AND CASE WHEN 1 > 0 THEN true ELSE 1 / 0 = 1 END'));
SELECT try('SELECT id, CASE WHEN 0 > 0 THEN (SELECT count(*) FROM sales
                                            WHERE shop = id AND units > 6 / 0) END FROM shops');
\set discarded 'SELECT id FROM shops WHERE true OR EXISTS (SELECT FROM sales WHERE units = id)'
SELECT answer(:'discarded'), plan_has(:'discarded', 'Scan on sales');

-- Volatile functions.
SELECT try(all_three(condition => 'AND random() < 2'));
SELECT try('SELECT DISTINCT id, random() < 2 FROM (SELECT id ' || :'sold' || ') s');
SELECT try('SELECT id FROM (SELECT id, ' || :'sold_count' || ' n FROM shops) s
            WHERE random() < id + 1 AND n > 1');

-- Row locks and writes.
SELECT try(query || ' FOR UPDATE OF shops') FROM all_three() AS query LIMIT 2;
SELECT try(all_three('(SELECT * FROM sales FOR SHARE) s'));
SELECT try('SELECT id FROM (SELECT * FROM shops FOR UPDATE) s WHERE id NOT IN (SELECT id FROM regions)');
SELECT applied('DELETE FROM shops WHERE id NOT IN (SELECT id FROM regions)');
SELECT applied('UPDATE shops SET region = (SELECT count(*) FROM sales WHERE shop = id)');
SELECT applied('INSERT INTO nothing SELECT id FROM shops WHERE id NOT IN (SELECT id FROM regions)');

-- A cursor over one table can still say where it is.
BEGIN;
DECLARE lonely CURSOR FOR SELECT id FROM shops WHERE id NOT IN (SELECT id FROM regions);
FETCH lonely;
DELETE FROM shops WHERE CURRENT OF lonely RETURNING id;
ROLLBACK;

-- Parallel plans.
BEGIN;
SET LOCAL max_parallel_workers_per_gather = 2;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
CREATE TABLE many_sales AS SELECT sales.* FROM sales, generate_series(1, 2000);
ANALYZE many_sales;
SELECT try('SELECT array_agg(s::text ORDER BY id) FROM (' || query || ') s'), plan_has(query, 'Gather')
FROM all_three('many_sales') AS query;
ROLLBACK;

-- Privileges are checked on each table and column, also if no row of it is read.
CREATE ROLE regress_cbo_clerk;
GRANT SELECT ON shops, statements TO regress_cbo_clerk;
GRANT SELECT (shop) ON sales TO regress_cbo_clerk;
SET ROLE regress_cbo_clerk;
SELECT answer(all_three());
SELECT answer(query), answer(query, false) FROM all_three(condition => 'AND false') AS query;
-- But not in a subquery that is folded away.
SELECT answer(:'discarded'), answer(:'discarded', false);
RESET ROLE;
GRANT SELECT (units) ON sales TO regress_cbo_clerk;
SET ROLE regress_cbo_clerk;
SELECT try(all_three());
RESET ROLE;

-- Neither a security barrier nor row security shows shop 2's sale, even to a cheap function.
CREATE FUNCTION peek(shop int8) RETURNS bool LANGUAGE plpgsql STABLE COST 0.001 AS $$
BEGIN
    ASSERT shop IS DISTINCT FROM 2, 'saw a hidden row';
    RETURN true;
END $$;
CREATE VIEW public_sales WITH (security_barrier) AS SELECT * FROM sales WHERE seller <> 'b';
GRANT SELECT ON public_sales TO regress_cbo_clerk;
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY not_b ON sales USING (seller <> 'b');
SET ROLE regress_cbo_clerk;
SELECT try(all_three('public_sales'));
SELECT try(all_three('public_sales', 'AND peek(shop)'));
SELECT try(all_three());
SELECT try(all_three(condition => 'AND peek(shop)'));
RESET ROLE;

-- A cached plan follows the role, the privileges and the constraints.
SET plan_cache_mode = force_generic_plan;
PREPARE counted(int) AS
SELECT id, (SELECT count(*) FROM sales WHERE shop = id AND units > $1) FROM shops;
PREPARE selling(int) AS SELECT DISTINCT id FROM shops, sales WHERE shop = id AND units > $1;
PREPARE unlisted AS SELECT id FROM shops WHERE id NOT IN (SELECT id FROM regions);
\set executions '(VALUES (''EXECUTE counted(2)''), (''EXECUTE selling(2)'')) v (query)'
SELECT applied(query), answer(query) FROM :executions;
SET ROLE regress_cbo_clerk;
SELECT applied(query), answer(query) FROM :executions;
RESET ROLE;
REVOKE SELECT (units) ON sales FROM regress_cbo_clerk;
SET ROLE regress_cbo_clerk;
SELECT answer(query) FROM :executions;
RESET ROLE;
SELECT applied('EXECUTE unlisted'), answer('EXECUTE unlisted');
BEGIN;
ALTER TABLE regions ALTER id DROP NOT NULL;
INSERT INTO regions VALUES (NULL);
SELECT applied('EXECUTE unlisted'), answer('EXECUTE unlisted');
ROLLBACK;
SELECT applied('EXECUTE unlisted'), answer('EXECUTE unlisted');
RESET plan_cache_mode;

---- Chosen by cost

RESET cbo.force_rewrites;
CREATE TABLE accounts AS SELECT n AS id, n % 10 AS branch FROM generate_series(1, 5000) n;
CREATE TABLE payments AS SELECT n % 4000 AS account, n % 10 AS branch, n AS amount
FROM generate_series(1, 20000) n;
ANALYZE accounts, payments;
DO $$ BEGIN PERFORM cbo.analyze('accounts'), cbo.analyze('payments'); END $$;
\set totals 'SELECT id, (SELECT sum(amount) FROM payments WHERE account = id) FROM accounts'
SELECT applied(:'totals');
\set rarely 'SELECT CASE WHEN id = 1 THEN (SELECT sum(amount) FROM payments WHERE account = id) END'
SELECT applied(:'rarely' || ' FROM accounts');
SET work_mem = '64kB';
SELECT applied('SELECT * FROM accounts WHERE id NOT IN (SELECT account FROM payments)');
RESET work_mem;
SELECT applied('SELECT max(id) FROM accounts a JOIN payments p ON p.branch = a.branch AND amount <> id');
-- A few probes of an index beat grouping the whole table.
CREATE INDEX ON payments (account);
SELECT applied(:'totals' || ' WHERE id < 4');
-- Also where PostgreSQL's cost has a probe for each row that a CASE or a filter spares.
SELECT applied(:'rarely' || ' FROM accounts');
SELECT plan_has('SELECT * FROM accounts WHERE id + 0 = 7
                 AND branch < (SELECT sum(amount) FROM payments WHERE account = id)',
                'Index Cond: \(account = accounts.id\)');

DEALLOCATE ALL;
DROP VIEW public_sales;
DROP TABLE shops, sales, regions, nothing, aliases, statements, accounts, payments;
DROP FUNCTION answer, applied, try, plan_has, all_three, peek;
DROP COLLATION caseless;
DROP ROLE regress_cbo_clerk;
DROP EXTENSION pg_cbo;
