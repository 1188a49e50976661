CREATE EXTENSION pg_cbo;
SET cbo.show_warnings = off;

-- Runs a query with pg_cbo off and on. Says whether rows were grouped early, and whether the two
-- results are the same to the letter, and so in scale too. EXPLAIN VERBOSE must also work.
CREATE FUNCTION try(query text, OUT early boolean, OUT same boolean, OUT nrows int)
LANGUAGE plpgsql AS $$
DECLARE
    results text[] = '{}';
    rows text[];
    enable text;
    result record;
BEGIN
    FOREACH enable IN ARRAY '{off,on}'::text[] LOOP
        PERFORM set_config('cbo.enable', enable, true);
        EXECUTE 'CREATE TEMP TABLE outcome AS ' || query;
        EXECUTE 'SELECT array_agg(o::text ORDER BY o::text COLLATE "C") FROM outcome o' INTO rows;
        SELECT string_agg(format_type(atttypid, atttypmod), ',' ORDER BY attnum) AS types
        INTO result FROM pg_attribute WHERE attrelid = to_regclass('pg_temp.outcome');
        results = results || concat(result.types, rows::text);
        DROP TABLE outcome;
    END LOOP;
    same = results[1] = results[2];
    nrows = coalesce(cardinality(rows), 0);
    early = EXISTS (SELECT FROM cbo.explain(query, 'VERBOSE') line
                    WHERE line LIKE '%aggregate pushdown%groups%');
END $$;

CREATE TABLE shops (id int PRIMARY KEY, region text, size int2, rent numeric(8, 2));
CREATE TABLE sales (shop int, item int8, units int, price numeric(8, 2), tax numeric,
                    weight float8, volume float4, divisor int, day date);
CREATE TABLE visits (shop int8, minutes int, kind varchar(10));
CREATE TABLE tags (item int, tag text);
CREATE TABLE nothing (shop int, units int);
INSERT INTO shops SELECT n, 'r' || nullif(n % 4, 0), nullif(n % 5, 0), n * 1.25
FROM generate_series(1, 30) n;
-- Shop 99 does not exist, and only its sales have a divisor of zero.
INSERT INTO sales SELECT CASE WHEN n % 50 = 0 THEN 99 ELSE nullif(n % 23, 0) END, n % 17,
    nullif(n % 7, 0) - 3, n % 11 * 0.5, round(n % 5, n % 3), n % 9 * 0.25, n % 3, sign(n % 50),
    date '2020-01-01' + n % 4
FROM generate_series(1, 600) n;
INSERT INTO visits SELECT nullif(n % 19, 0) + 8, nullif(n % 6, 0), 'k' || n % 3
FROM generate_series(1, 200) n;
INSERT INTO tags SELECT n % 13, 't' || n % 4 FROM generate_series(1, 40) n;
CREATE INDEX ON sales (shop);
ANALYZE shops, sales, visits, tags, nothing;
DO $$ BEGIN PERFORM cbo.analyze(); END $$;

CREATE VIEW chain AS
SELECT region, size, rent, s.*, minutes, kind, tag
FROM shops JOIN sales s ON s.shop = id JOIN visits v ON v.shop = id JOIN tags t ON t.item = s.item;
CREATE VIEW outer_chain AS
SELECT id, region, size, units, price, minutes, tag
FROM shops LEFT JOIN (sales s LEFT JOIN tags t ON t.item = s.item) ON s.shop = id
LEFT JOIN visits v ON v.shop = id;

CREATE TABLE cases (n serial, name text, query text);
INSERT INTO cases (name, query) VALUES
('count', 'SELECT count(*) FROM chain'),
('counts of columns', 'SELECT count(units) a, count(minutes) b, count(size) c FROM chain'),
('sums', 'SELECT sum(size) a, sum(units) b, sum(item) c, sum(price) d, sum(tax) e FROM chain'),
('averages', 'SELECT avg(size) a, avg(units) b, avg(item) c, avg(price) d, avg(tax) e FROM chain'),
('floats', 'SELECT sum(weight) a, avg(weight) b, sum(volume) c, avg(volume) d FROM chain'),
('extremes', 'SELECT min(kind), max(day), bool_and(units > 0), bit_or(minutes) FROM chain'),
('of two tables', 'SELECT sum(price * rent) a, sum(units + minutes) b, sum(1) c FROM chain'),
('group by', 'SELECT region, kind, count(*), sum(price), max(tag) FROM chain GROUP BY 1, 2'),
('by an expression', 'SELECT size + minutes, count(*) FROM chain GROUP BY 1'),
('by a primary key', 'SELECT id, rent, count(*) FROM shops JOIN sales ON shop = id GROUP BY id'),
('having', 'SELECT region FROM chain GROUP BY 1 HAVING avg(minutes) > 2 AND count(*) > 2500'),
('filter', 'SELECT count(*) FILTER (WHERE kind = ''k1''), sum(units) FILTER (WHERE size > 2),
    min(price) FILTER (WHERE false) FROM chain'),
('distinct aggregates', 'SELECT region, count(DISTINCT units) a, count(*) b,
    string_agg(DISTINCT tag, '','' ORDER BY tag) FROM chain GROUP BY 1'),
('grouping sets', 'SELECT region, tag, grouping(region, tag), count(*), avg(units)
    FROM shops JOIN sales ON shop = id JOIN tags USING (item) GROUP BY CUBE (region, tag)'),
('grouping sets of a view', 'SELECT region, tag, count(*), avg(units) FROM chain
    GROUP BY ROLLUP (region, tag)'),
('computed below a left join', 'SELECT one, count(*), sum(known) FROM visits LEFT JOIN
    (SELECT shop, 1 AS one, coalesce(units, 0) AS known FROM sales) s USING (shop) GROUP BY 1'),
('ANY of no values', 'SELECT count(units = ANY (''{}'')), bool_and(minutes = ANY (''{}''))
    FROM outer_chain'),
('keys only compared', 'SELECT a.weight, count(*) FROM sales a JOIN sales b USING (tax) GROUP BY 1'),
('ordered by an aggregate', 'SELECT item, count(*) FROM chain GROUP BY 1
    ORDER BY avg(units) DESC, 2, 1 LIMIT 3'),
('under a window', 'SELECT region, sum(sum(units)) OVER (ORDER BY count(*), region),
    rank() OVER (ORDER BY avg(price)) FROM chain GROUP BY 1'),
('select distinct', 'SELECT DISTINCT region, tag FROM chain'),
('no aggregate', 'SELECT region, tag FROM chain GROUP BY 1, 2'),
('left joins', 'SELECT id, count(*) a, count(units) b, sum(price), avg(minutes), min(tag)
    FROM outer_chain GROUP BY 1'),
('made-up rows count', 'SELECT sum(coalesce(units, 7)), count(*) FILTER (WHERE minutes IS NULL),
    max(coalesce(tag, ''z'')) FROM outer_chain'),
('full join', 'SELECT count(*) a, count(units) b, sum(minutes)
    FROM sales s FULL JOIN visits v ON s.shop = v.shop'),
('semi-join', 'SELECT count(*), sum(units) FROM sales s JOIN shops ON id = shop
    WHERE EXISTS (SELECT FROM visits v JOIN tags ON item = minutes WHERE v.shop = s.shop)'),
('anti-join', 'SELECT count(*), sum(units) FROM sales s JOIN tags USING (item)
    WHERE NOT EXISTS (SELECT FROM visits v WHERE v.shop = s.shop)'),
('left join as anti-join', 'SELECT count(*) a, count(minutes) b
    FROM sales s LEFT JOIN visits v ON v.shop = s.shop WHERE v.shop IS NULL'),
('inequality', 'SELECT count(*) FROM chain WHERE units <> minutes'),
('cross join', 'SELECT count(*), sum(minutes) FROM visits, tags'),
('cross join to no rows', 'SELECT tag, count(*) FROM nothing, tags GROUP BY 1'),
('no rows', 'SELECT count(*) a, count(n.units) b, sum(n.units), avg(price) c, avg(weight) d
    FROM nothing n JOIN sales USING (shop)'),
('union all', 'SELECT count(*), sum(units) FROM visits JOIN
    (SELECT shop, units FROM sales UNION ALL SELECT id, item FROM shops, tags) u USING (shop)'),
('correlated subquery', 'SELECT id, (SELECT sum(units * 1.5 + id) FROM sales s JOIN tags USING (item)
    WHERE s.shop = id) FROM shops'),
('combine functions', 'SELECT kind, stddev(price), bit_xor(units), count(*), avg(units)
    FROM chain GROUP BY 1 HAVING var_pop(units) > 0'),
('numeric division', 'SELECT sum(coalesce(price, 0) / 3) a, sum(price / divisor) b
    FROM sales JOIN shops ON id = shop'),
('division by zero', 'SELECT sum(10 / divisor) FROM sales JOIN shops ON id = shop');

SET cbo.force_rewrites = on;
SELECT name, t.* FROM cases, try(query) t ORDER BY n;

-- The same in parallel, and with hash tables that spill.
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL work_mem = '64kB';
SELECT count(*) FILTER (WHERE early) AS early, bool_and(same) AS same FROM cases, try(query);
SELECT bool_or(line LIKE '%Gather%') AS is_parallel,
    bool_or(line LIKE '% ->  Finalize HashAggregate%') AS combines_early
FROM cases, cbo.explain(query) line;
COMMIT;

-- These are left alone.
CREATE SEQUENCE calls;
CREATE FUNCTION larger_nonzero(int, int) RETURNS int STRICT RETURN greatest($1, $2 * $2 / $2);
CREATE AGGREGATE strict_max(int) (sfunc = larger_nonzero, stype = int, sortop = >);
CREATE AGGREGATE negated_max(int) (sfunc = int4larger, stype = int, finalfunc = int4um, sortop = >);
CREATE AGGREGATE sum_from_ten(int) (sfunc = int4_sum, stype = int8, combinefunc = int8pl,
                                    initcond = '10');
SELECT name, t.* FROM (VALUES
    ('volatile argument', 'SELECT sum(units + 0 * nextval(''calls'')) FROM chain'),
    ('volatile condition', 'SELECT count(*) FROM chain WHERE units + minutes + random() > -9'),
    ('volatile key', 'SELECT count(*) FROM chain GROUP BY size + 0 * random()'),
    ('ordered set', 'SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY units) FROM chain'),
    ('ordered', 'SELECT bit_or(units ORDER BY price) FROM chain'),
    ('key that returns a set', 'SELECT generate_series(1, size), stddev(price) FROM chain GROUP BY 1'),
    ('own max that can fail', 'SELECT strict_max(divisor) FROM sales JOIN shops ON id = shop'),
    ('own max with a last step', 'SELECT negated_max(units) FROM chain'),
    ('own sum from ten', 'SELECT sum_from_ten(units) FROM chain'),
    ('window without groups', 'SELECT DISTINCT count(*) OVER () FROM chain'),
    ('equal keys that differ', 'SELECT a.tax::text a, b.tax::text b, count(*)
        FROM sales a JOIN sales b ON a.tax = b.tax GROUP BY 1, 2')
) c (name, query), try(query) t;
DROP AGGREGATE strict_max(int), negated_max(int), sum_from_ten(int);
DROP FUNCTION larger_nonzero;
SET cbo.aggregate_pushdown = off;
SELECT * FROM try('SELECT count(*) FROM chain');
RESET cbo.aggregate_pushdown;

-- Unequal rows are counted as all rows less the equal ones.
SELECT name, same, EXISTS (SELECT FROM cbo.explain(query) line WHERE line LIKE '%by complement%')
FROM (VALUES
    ('counts', 'SELECT count(*) a, count(size) b, 2 * count(*) FILTER (WHERE kind = ''k1'') c
        FROM chain WHERE units <> minutes'),
    ('having', 'SELECT count(*) FROM chain WHERE units <> minutes HAVING count(size) < 0'),
    ('no rows', 'SELECT count(*) FROM nothing n JOIN sales s ON n.shop <> s.shop'),
    ('guard in HAVING', 'SELECT count(*) FROM nothing n JOIN sales s ON n.shop <> s.shop
        HAVING count(*) > count(s.item) AND 100 / count(*) > 1'),
    ('left join', 'SELECT count(*) FROM outer_chain WHERE size <> minutes'),
    ('subquery', 'SELECT id, (SELECT count(*) FROM sales s, tags t WHERE s.item <> t.item) FROM shops'),
    ('not in ON of a left join', 'SELECT count(*) FROM shops LEFT JOIN visits ON id <> shop'),
    ('not if it guards', 'SELECT count(10 / (id - shop)) FROM shops JOIN visits ON id <> shop'),
    ('not for a sum', 'SELECT count(*), sum(size) FROM chain WHERE units <> minutes'),
    ('not with DISTINCT', 'SELECT count(DISTINCT size) FROM chain WHERE units <> minutes')
) c (name, query), try(query);

-- Spaces at the end of an unbounded bpchar do not count in comparisons, yet they can be seen.
CREATE TABLE padded (word bpchar, name text COLLATE "C");
INSERT INTO padded VALUES ('a', 'x'), ('a ', 'X'), ('a  ', 'x');
SELECT * FROM try('SELECT octet_length(a.word) a, octet_length(b.word) b, count(*)
    FROM padded a JOIN padded b USING (word) GROUP BY 1, 2');
SELECT * FROM try('SELECT min(a.name), max(b.name COLLATE "POSIX") FROM padded a, padded b');

-- So can the sign of a zero, and case under a collation that ignores it. Without ICU, "C" stands in.
DO $$ BEGIN
    SET LOCAL client_min_messages = warning;
    CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION caseless FROM "C";
END $$;
CREATE TABLE alike (zero float8, span interval, name text COLLATE caseless);
INSERT INTO alike VALUES ('0', '1 day', 'a'), ('-0', '24 hours', 'A'), ('0', '1 day', 'a');
CREATE TABLE spelled AS SELECT name, name COLLATE "C" AS spelling, 99 AS shop FROM alike;
SELECT name, same FROM (VALUES
    ('zeros', 'SELECT a.zero::text, count(*) FROM alike a JOIN alike b USING (zero) GROUP BY 1'),
    ('intervals', 'SELECT count(*) FROM alike a JOIN alike b ON a.span::text = b.span::text'),
    ('caseless', 'SELECT count(*) FROM alike a JOIN alike b USING (name)'),
    ('other collation', 'SELECT count(*) FROM alike a JOIN alike b ON a.name = b.name COLLATE "C"'),
    ('equal to a caseless key', 'SELECT name IS NULL, spelling, count(*) FROM spelled, tags
        WHERE name = spelling COLLATE "C" GROUP BY name, spelling'),
    ('prefix of no row', 'SELECT count(*) FILTER (WHERE starts_with(name, ''a''))
        FROM spelled JOIN shops ON id = shop'),
    ('distinct on', 'SELECT DISTINCT ON (a.zero::text) a.zero FROM alike a, alike b')
) c (name, query), try(query);

-- Counts beyond 64 bits are no error in a group that a join drops, and are one in the result.
CREATE TABLE hot AS SELECT least(n, 3) AS key FROM generate_series(1, 10002) n;
CREATE TABLE wanted AS SELECT 1 AS key;
CREATE VIEW hot_join AS SELECT greatest(a.key, b.key, c.key, d.key, e.key) AS key
FROM hot a JOIN hot b USING (key) JOIN hot c USING (key) JOIN hot d USING (key)
JOIN hot e USING (key);
SET statement_timeout = '20s';
SELECT count(*) FROM hot_join JOIN wanted USING (key);
SELECT count(*), sum(wanted.key) FROM hot_join JOIN wanted USING (key);
UPDATE wanted SET key = 3;
SELECT count(*) FROM hot_join JOIN wanted USING (key);
SELECT count(*) FROM hot a JOIN hot b USING (key) JOIN hot c USING (key) JOIN hot d USING (key);
RESET statement_timeout;

-- Nor does a sum of floats overflow in a group that is dropped.
INSERT INTO sales (shop, weight) VALUES (99, 1.5e308), (99, 1.5e308), (1, 2 ^ 900), (2, 'NaN'),
    (3, '-Infinity');
SELECT * FROM try('SELECT id, sum(weight) FROM sales JOIN shops ON id = shop GROUP BY 1');

-- A generic plan is run with several values.
SET plan_cache_mode = force_generic_plan;
PREPARE long_visits(int) AS SELECT count(*) FILTER (WHERE minutes > $1) FROM chain;
EXECUTE long_visits(2);
EXECUTE long_visits(4);
SET cbo.enable = off;
EXECUTE long_visits(2);
EXECUTE long_visits(4);
RESET cbo.enable;
RESET plan_cache_mode;
DEALLOCATE long_visits;

-- A grouping uses up an output of a subquery under an outer join, and further joins follow.
SELECT * FROM try($$
    SELECT region, count(s.known) FROM shops
    JOIN (tags t FULL JOIN (SELECT shop, item, coalesce(units, 1) AS known FROM sales) s USING (item))
    ON s.shop = id GROUP BY 1$$);

-- Row security and privileges hold.
CREATE ROLE regress_aggregate_reader;
GRANT SELECT ON shops, sales TO regress_aggregate_reader;
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON sales USING (shop < 4);
SET ROLE regress_aggregate_reader;
SELECT * FROM try('SELECT id, count(*), sum(units) FROM shops JOIN sales ON shop = id GROUP BY 1');
SELECT count(*) FROM shops JOIN visits ON shop = id;
RESET ROLE;
BEGIN;
REVOKE EXECUTE ON FUNCTION avg(int) FROM PUBLIC;
SET ROLE regress_aggregate_reader;
SELECT avg(units) FROM shops JOIN sales ON shop = id;
ROLLBACK;
BEGIN;
REVOKE EXECUTE ON FUNCTION sum(int8) FROM PUBLIC;
SET ROLE regress_aggregate_reader;
SELECT * FROM try('SELECT count(*) FROM shops JOIN sales ON shop = id');
ROLLBACK;

-- Also for a plan that was made before the privilege was lost.
PREPARE mean AS SELECT avg(rent) FROM shops a JOIN tags ON item = id;
PREPARE unequal AS SELECT count(id) FROM shops JOIN tags ON item <> id;
GRANT SELECT ON tags TO regress_aggregate_reader;
EXECUTE mean;
EXECUTE unequal;
BEGIN;
REVOKE EXECUTE ON FUNCTION avg(numeric), count("any") FROM PUBLIC;
SET ROLE regress_aggregate_reader;
SAVEPOINT revoked;
EXECUTE mean;
ROLLBACK TO revoked;
EXECUTE unequal;
ROLLBACK;
DEALLOCATE ALL;

-- By cost: worthwhile where the join multiplies rows, and not where the keys are unique.
RESET cbo.force_rewrites;
CREATE TABLE many AS SELECT n AS id, n % 100 AS key FROM generate_series(1, 10000) n;
ANALYZE many;
DO $$ BEGIN PERFORM cbo.analyze('many'); END $$;
SELECT * FROM try('SELECT count(*), sum(a.id) FROM many a JOIN many b USING (key)');
SELECT * FROM try('SELECT count(*), sum(a.key) FROM many a JOIN many b USING (id)');

DROP VIEW chain, outer_chain, hot_join;
DROP TABLE shops, sales, visits, tags, nothing, cases, padded, alike, spelled, hot, wanted, many;
DROP COLLATION caseless;
DROP SEQUENCE calls;
DROP FUNCTION try;
DROP ROLE regress_aggregate_reader;
DROP EXTENSION pg_cbo;
