-- Which queries a materialized view answers. "served" compares each result with PostgreSQL's.
\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\set matviews :directory '/sql/include/matviews.sql'
\i :setup
\i :matviews
SET cbo.force_rewrites = on;

CALL offer('daily', $$
    SELECT s.day, s.shop, h.city, r.name, count(*) n, count(units) n_units, sum(units) units,
           count(price) n_price, sum(price) price, min(price) low, max(city) last, sum(rate) rate,
           sum(units * price) revenue, count(DISTINCT product) products,
           count(*) FILTER (WHERE units > 5) big, bool_and(units > 1) many
    FROM sale s JOIN shop h ON h.id = s.shop JOIN region r ON r.id = h.region
    WHERE s.day >= '2020-06-01' GROUP BY 1, 2, 3, 4 $$);
\set from 'FROM region g, shop, sale WHERE shop = shop.id AND g.id = region AND day > ''2020-07-01'''

-- Other aliases, order and syntax; a stricter filter; coarser groups
SELECT served('SELECT day, shop, city, name, count(*), sum(units) ' || :'from' || ' GROUP BY 4, 3, 2, 1');
SELECT served('SELECT name, count(*), count(units), sum(units), sum(price), min(price), max(city),
    avg(units), avg(price), sum(rate), sum(price * units), bool_and(units > 1) ' || :'from' || ' GROUP BY 1');
SELECT served('SELECT shop.id, count(day) ' || :'from' || ' AND city IN (''city 1'', ''city 2'') GROUP BY 1');
SELECT served('SELECT DISTINCT upper(name), city ' || :'from');
SELECT served('SELECT name, city, grouping(city), sum(units) ' || :'from' || ' GROUP BY ROLLUP (name, city)');

-- No rows: count is 0, and the rest are null
SELECT result_of(q), served(q) FROM concat('SELECT count(*), count(units), sum(units), avg(price),
    min(price) ', :'from', ' AND name = ''nowhere''') q;

-- Expressions, HAVING, windows and subqueries over the view's columns
SELECT served('SELECT extract(year FROM day), round(sum(price) / count(*), 3), rank() OVER (ORDER BY sum(units))
    ' || :'from' || ' GROUP BY 1 HAVING sum(units) > 7000 ORDER BY 1 LIMIT 2');
SELECT served('SELECT name, count(*) FILTER (WHERE units > 5), sum(units) FILTER (WHERE city = ''city 1''),
    sum(CASE WHEN day < ''2021-01-01'' THEN price ELSE 0 END), sum(shop), avg(shop), count(city),
    count(DISTINCT city), min(day) ' || :'from' || ' GROUP BY 1');
SELECT served('SELECT name, (SELECT count(*) FROM product p WHERE length(p.kind) > length(name)), sum(units)
    ' || :'from' || ' AND EXISTS (SELECT FROM product p WHERE p.weight = shop) GROUP BY 1');

-- What cannot be rolled up needs the view's own groups
SELECT served('SELECT shop, city, name, count(DISTINCT product), avg(units) ' || :'from' || '
    AND day = ''2020-07-19'' GROUP BY 1, 2, 3 HAVING 100 / count(*) >= 0');
SELECT why_not('SELECT name, count(DISTINCT product) ' || :'from' || ' GROUP BY 1');
SELECT why_not('SELECT name, max(price) ' || :'from' || ' GROUP BY 1');
SELECT why_not('SELECT name, count(*) ' || :'from' || ' AND units > 3 GROUP BY 1');
SELECT why_not('SELECT product, count(*) ' || :'from' || ' GROUP BY 1');
SELECT why_not('SELECT name ' || :'from');
SELECT why_not('SELECT count(*) FROM sale WHERE day > ''2020-05-01''');
SELECT why_not('SELECT count(*) ' || :'from' || ' AND random() < 2');

-- Extra tables whose joins lost nothing; tables that the view lacks
SELECT served($$SELECT day, sum(units) FROM sale WHERE day >= '2021-01-01' GROUP BY 1$$);
SELECT served($$SELECT city, sum(units) FROM sale LEFT JOIN shop ON shop.id = shop
                WHERE day >= '2021-01-01' GROUP BY 1$$);
SELECT served($$SELECT size, count(*), sum(price), sum(size), avg(region), max(size)
                FROM sale JOIN shop ON shop.id = shop WHERE day >= '2021-01-01' GROUP BY size, region$$);
SELECT served($$SELECT p.kind, count(*), count(p.weight), sum(units) FROM sale LEFT JOIN product p
                ON p.weight = shop WHERE day >= '2021-01-01' GROUP BY 1$$);

-- Subqueries, WITH queries, plain views and the branches of a union
CREATE VIEW recent AS SELECT day, city, units + 0 u, units FROM sale JOIN shop h ON h.id = shop
WHERE day > '2021-01-01';
SELECT served('SELECT city, sum(units) FROM recent GROUP BY 1');
SELECT served('WITH w AS (SELECT * FROM recent) SELECT day, count(*) FROM w GROUP BY 1');
SELECT served('WITH w AS (SELECT city, sum(units) u FROM recent GROUP BY 1)
               SELECT * FROM w a, w b WHERE a.u < b.u');
SELECT served('SELECT count(*) FROM recent UNION ALL SELECT sum(units) FROM recent');
SELECT served($$SELECT id FROM shop h
                WHERE 1490 < (SELECT sum(units) FROM sale WHERE shop = h.id AND day > '2021-01-01')$$);

-- The result's types, lengths and collations are the query's
CREATE TABLE typed AS SELECT city, count(*), sum(units), avg(units), max(city), city COLLATE "C" c
FROM recent GROUP BY 1;
SELECT attname, format_type(atttypid, atttypmod), attcollation::regcollation
FROM pg_attribute WHERE attrelid = 'typed'::regclass AND attnum > 0 ORDER BY attnum;
DROP MATERIALIZED VIEW daily;

-- A join that loses rows, or repeats them, cannot be left out
CALL offer('by_kind', 'SELECT kind, day, count(*) FROM sale JOIN product p ON p.id = product GROUP BY 1, 2');
CALL offer('repeated', 'SELECT day, count(*) FROM sale JOIN product p ON p.weight = shop % 3 + 1 GROUP BY 1');
SELECT why_not('SELECT day, count(*) FROM sale GROUP BY 1');
SELECT why_not('SELECT kind, count(*) FROM sale LEFT JOIN product p ON p.id = product GROUP BY 1');
SELECT served('SELECT kind, count(*) FROM product p JOIN sale ON product = p.id GROUP BY 1');
DROP MATERIALIZED VIEW by_kind, repeated;

-- A left join serves the same join, no join, and an inner join that rejects its nulls
CALL offer('outer_kind', 'SELECT kind, day, count(*) FROM sale LEFT JOIN product p ON p.id = product GROUP BY 1, 2');
SELECT served('SELECT kind, count(*) FROM product p RIGHT JOIN sale ON product = p.id GROUP BY 1');
SELECT served('SELECT day, count(*) FROM sale GROUP BY 1');
SELECT served($$SELECT day, count(*) FROM sale, product p WHERE p.id = product AND kind > 'a' GROUP BY 1$$);
SELECT why_not('SELECT kind, count(*) FROM sale JOIN product p ON p.id = product GROUP BY 1');
SELECT served('SELECT kind, count(*) FROM sale LEFT JOIN product p ON p.id = product AND weight > 2 GROUP BY 1');
DROP MATERIALIZED VIEW outer_kind;

-- A view without grouping; a self-join; a further equality; a full join beside the view
CALL offer('pairs', 'SELECT a.id a, b.id b, a.city, b.size, b.region FROM shop a JOIN shop b
                     ON a.region = b.region AND a.id < b.id');
SELECT served('SELECT y.id, x.size FROM shop x JOIN shop y USING (region) WHERE x.id > y.id');
SELECT served('SELECT string_agg(y.city, '''' ORDER BY y.id, x.id) FROM shop x, shop y
               WHERE x.region = y.region AND y.id < x.id AND y.id = x.region');
SELECT served('SELECT y.id, p.id, r.id FROM shop x JOIN shop y USING (region),
               product p FULL JOIN region r ON r.id = p.weight WHERE x.id > y.id AND x.id = p.id');
SELECT served('SELECT y.id FROM shop x JOIN shop y USING (region) WHERE x.id >= y.id');
DROP MATERIALIZED VIEW pairs;

-- 1.0 and 1.00 are one group, so such a key may be compared but not spelled out
CALL offer('by_size', 'SELECT size, count(*) FROM shop GROUP BY 1');
SELECT served('SELECT count(*) FROM shop WHERE size > 0.5');
SELECT served($$SELECT count(*) FROM shop WHERE size::text = '1.0'$$);
SELECT served('SELECT sum(size) FROM shop');
DROP MATERIALIZED VIEW by_size;

-- A view without keys has a row even if its table has none
CALL offer('nothing', 'SELECT count(*), sum(units), 5 five FROM sale WHERE units > 99');
SELECT served('SELECT count(*), sum(units), 5 FROM sale WHERE units > 99');
SELECT served('SELECT max(5) FROM sale WHERE units > 99');
SELECT served('SELECT name, count(*) FROM sale, region WHERE units > 99 GROUP BY 1');
DROP MATERIALIZED VIEW nothing;

-- A view's HAVING must follow from the query's
CALL offer('busy', 'SELECT shop, sum(units) FROM sale GROUP BY 1 HAVING sum(units) > 2495');
SELECT served('SELECT shop FROM sale GROUP BY 1 HAVING sum(units) > 2500');
SELECT why_not('SELECT shop FROM sale GROUP BY 1 HAVING sum(units) > 2000');
SELECT why_not('SELECT sum(units) FROM sale HAVING sum(units) > 2500');
DROP MATERIALIZED VIEW busy;

-- Nothing is computed for a group that WHERE or FILTER removes
CALL offer('by_units', 'SELECT units, sum(units), count(*) n, count(*) FILTER (WHERE units <> 1)
                        FROM sale GROUP BY 1');
SELECT served('SELECT count(1 / (units - 1)) FILTER (WHERE units <> 1) FROM sale');
SELECT served('SELECT * FROM (SELECT units, 1000 / (sum(units) - count(*)) ratio FROM sale
               WHERE abs(units) + abs(units) + abs(units) > 3 GROUP BY 1) q WHERE ratio > 0');
SELECT served('SELECT * FROM (SELECT units, sum(units) - count(*) excess, count(*) FILTER (WHERE units <> 1) n
               FROM sale WHERE units IN (2, 3, 4, 5, 6, 7, 8, 9) GROUP BY 1) q WHERE 9000 / n > 0');
SELECT served('SELECT units FROM sale GROUP BY 1 HAVING 9000 / (sum(units) - count(*)) > 0 AND units <> 1');
SELECT served('SELECT units FROM sale WHERE units > 0 GROUP BY 1
               HAVING avg(units) > 1 AND 9000 / (sum(units) - count(*)) > 0');
-- A subquery in HAVING runs once, however many totals it guards
\set above 'SELECT * FROM (SELECT units, sum(units), count(*) FROM sale GROUP BY 1 HAVING count(*) > (SELECT max(id) FROM shop)) q'
SELECT served(:'above'), count(*) FROM nodes(:'above') AS node WHERE node ? 'Subplan Name';
-- A set-returning key merges rows that the view keeps apart
SELECT served('SELECT units, unnest(ARRAY[units, 1]), count(*) FROM sale GROUP BY 1, 2');
DROP MATERIALIZED VIEW by_units;

-- A table's filter runs before a condition that joins it
CALL offer('joined', 'SELECT s.shop, units, h.id, region FROM sale s JOIN shop h ON h.id = s.shop');
SELECT served('SELECT count(*) FROM sale s JOIN shop h ON h.id = s.shop
               WHERE h.id IN (1, 2, 4, 5, 7, 8, 10, 11) AND units / region > 1');
SELECT served('SELECT region, units FROM sale s JOIN shop h ON h.id = s.shop
               WHERE h.id IN (1, 2, 4, 5, 7, 8, 10, 11) GROUP BY 1, 2 HAVING units / region > 1');
SELECT served('SELECT count(*) FROM sale s JOIN shop h ON h.id = s.shop
               WHERE units > 0 AND 100 / (units - region) + 1 > 0 AND units - region <> 0');
CALL offer('left_joined', 'SELECT product, weight FROM sale s LEFT JOIN product p ON p.id = s.product');
SELECT served('SELECT count(*) FROM sale s LEFT JOIN product p ON p.id = s.product
               WHERE product IN (1, 2, 3, 4, 5, 6, 8, 9) AND 100 / coalesce(weight, 0) > 1');
CALL offer('weighed', 'SELECT units, weight FROM sale s LEFT JOIN product p ON p.id = s.product');
SELECT served('SELECT count(*) FROM sale s LEFT JOIN product p ON p.id = s.product
               WHERE (abs(weight) BETWEEN 2 AND 4 OR abs(weight) > 5) AND units / (weight - 1) > 1');
DROP MATERIALIZED VIEW left_joined, weighed;
-- Grouping sets tell apart two columns that the view has once
SELECT served('SELECT a, b + 0 FROM (SELECT s.shop a, h.id b FROM sale s JOIN shop h ON h.id = s.shop) q
               GROUP BY GROUPING SETS (a, b)');
SELECT why_not('SELECT pg_column_size(units) FROM sale');
DROP MATERIALIZED VIEW joined;

-- What ROLLUP nulls is not read from the view
CALL offer('rounded', 'SELECT price, round(price), count(*) FROM sale GROUP BY 1, 2');
SELECT served('SELECT price, round(price) > 1, count(*) FROM sale GROUP BY ROLLUP (price)');
CALL offer('next', 'SELECT shop, shop + 1 AS next, units FROM sale');
SELECT served('SELECT shop, rank(shop + 1) WITHIN GROUP (ORDER BY units) FROM sale GROUP BY ROLLUP (shop)');
DROP MATERIALIZED VIEW rounded, next;

-- Which of equal values HAVING meets, and max returns
CALL offer('sizes', 'SELECT size, count(*), max(size), max(id) AS last FROM shop GROUP BY 1');
SELECT served('SELECT count(*) FROM shop GROUP BY size HAVING scale(size) = 2');
SELECT served('SELECT count(*) FROM shop GROUP BY size HAVING scale(size) = (SELECT 2)');
SELECT served('SELECT max(size ORDER BY id DESC) FROM shop GROUP BY size');
CALL offer('odd_sizes', 'SELECT size, region, count(*) FROM shop GROUP BY 1, 2');
-- Stock's own number of rows differs here between 15 and 18
SELECT regexp_replace(served('SELECT count(*) FROM shop GROUP BY size, ROLLUP (region) HAVING scale(size) = 2'),
                      '\d+', 'N');
DROP MATERIALIZED VIEW sizes, odd_sizes;

-- A join that lost none of the view's rows says nothing of the rows that its filter removed
CALL offer('alike', 'SELECT s.shop, count(*) FROM sale s JOIN shop h ON h.id = s.shop AND h.id = s.units
                     WHERE s.shop = s.units GROUP BY 1');
SELECT served('SELECT shop, count(*) FROM sale GROUP BY 1');
SELECT served('SELECT shop, count(*) FROM sale WHERE units = shop GROUP BY 1');
DROP MATERIALIZED VIEW alike;

-- ROLLUP nulls its key, and not an equal column that the primary key vouches for
\set homely 'FROM sale s JOIN shop h ON h.id = s.shop AND h.region = s.units'
CALL offer('homely', 'SELECT h.id, h.region, count(*) ' || :'homely' || ' GROUP BY 1, 2');
SELECT served('SELECT h.id, h.region, s.units, count(*) ' || :'homely' || ' GROUP BY h.id, ROLLUP (s.units)');
SELECT served('SELECT h.id, s.units, count(*) ' || :'homely' || ' GROUP BY h.id, ROLLUP (s.units)');

-- The whole row of a join that an outer join nulls
SELECT served('SELECT p.id, j FROM product p LEFT JOIN (shop JOIN region USING (id)) j ON j.id = p.id');
DROP MATERIALIZED VIEW homely;

-- 02:30 does not exist on that night, and counts as 03:30. Paths are added in order
SET TimeZone = 'America/New_York';
CREATE TABLE leg AS SELECT timestamptz '2020-03-08 07:15 UTC' AS at, path '[(0,0),(1,1)]' AS a,
                           path '[(5,5),(6,6)]' AS b;
CALL offer('late', $$SELECT at FROM leg WHERE at >= timestamp '2020-03-08 02:30'$$);
SELECT served($$SELECT at FROM leg WHERE at >= timestamp '2020-03-08 03:00'$$);
SELECT served($$SELECT at FROM leg WHERE at >= timestamp '2020-03-08 02:30'$$);
CALL offer('route', 'SELECT a + b FROM leg');
SELECT served('SELECT b + a FROM leg'), served('SELECT a + b FROM leg');
DROP MATERIALIZED VIEW late, route;
RESET TimeZone;

-- Cost chooses among the views and the tables
RESET cbo.force_rewrites;
CALL offer('copy', 'SELECT id, shop, day, units FROM sale');
CALL offer('fine', 'SELECT shop, product, day, sum(units) FROM sale GROUP BY 1, 2, 3');
CALL offer('coarse', 'SELECT shop, sum(units) FROM sale GROUP BY 1');
SELECT served('SELECT shop, sum(units) FROM sale GROUP BY 1');
SELECT served('SELECT day, sum(units) FROM sale GROUP BY 1');
SELECT served('SELECT units FROM sale WHERE id < 2'), why_not('SELECT units FROM sale WHERE id < 2');
SET cbo.materializedview_rewriting = off;
SELECT served('SELECT shop, sum(units) FROM sale GROUP BY 1');
RESET cbo.materializedview_rewriting;
EXPLAIN (CBO, COSTS OFF) SELECT shop, sum(units) FROM sale WHERE shop < 3 GROUP BY 1;

-- Cursors
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT shop, sum(units) FROM sale GROUP BY 1 ORDER BY 1;
FETCH LAST c;
FETCH PRIOR c;
SET LOCAL cbo.force_rewrites = on;
DECLARE d CURSOR FOR SELECT id, units FROM sale WHERE id = 5;
FETCH d;
UPDATE sale SET units = 0 WHERE CURRENT OF d RETURNING id;
ROLLBACK;
SELECT matview, uses FROM cbo.offered_views ORDER BY matview::text;

\i :teardown
