\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

CREATE TABLE t AS SELECT i AS id, i % 20 + 1 AS next, i % 3 AS kind FROM generate_series(1, 20) AS i;
CALL gather('t');

CREATE FUNCTION chain(tables int) RETURNS text LANGUAGE sql AS $$
    SELECT 'SELECT t1.id FROM t t1 '
           || string_agg(format('JOIN t t%s ON t%1$s.id = t%s.next', i, i - 1), ' ')
    FROM generate_series(2, tables) AS i
$$;
CREATE FUNCTION star(tables int) RETURNS text LANGUAGE sql AS $$
    SELECT 'SELECT t1.id FROM t t1 '
           || string_agg(format('LEFT JOIN t t%s ON t%1$s.id = t1.next + %1$s', i), ' ')
    FROM generate_series(2, tables) AS i
$$;
CREATE FUNCTION clique(tables int) RETURNS text LANGUAGE sql AS $$
    SELECT 'SELECT id FROM t t1 ' || string_agg(format('JOIN t t%s USING (id)', i), ' ')
    FROM generate_series(2, tables) AS i
$$;
CREATE FUNCTION searches(query text) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws('; ',
        (SELECT string_agg(format('%s of %s', search ->> 'Strategy', search ->> 'Table Count'), ', ')
         FROM jsonb_array_elements(plan #> '{CBO,Searches}') AS search),
        (SELECT string_agg(DISTINCT aside ->> 'Reason', ', ')
         FROM jsonb_array_elements(plan #> '{CBO,Stood Aside}') AS aside))
    FROM explained(query) AS plan
$$;
CREATE FUNCTION is_right(query text) RETURNS bool LANGUAGE sql AS $$
    SELECT answer(query) = stock_answer(query)
$$;

-- One search covers the whole join, past the collapse limits and past 64 tables.
SELECT searches(chain(10)), is_right(chain(10));
SELECT regexp_replace(searches(query), 'linearized|greedy', 'inexact'), is_right(query)
FROM unnest(ARRAY[chain(70), star(70), clique(20)]) AS query;
SELECT regexp_replace(searches(chain(200)), 'linearized|greedy', 'inexact');
SELECT searches(star(260));

-- The strategy follows cbo.exhaustive_limit and the effort that the query is worth.
BEGIN;
SET LOCAL cbo.exhaustive_limit = 14;
SELECT searches(chain(14));
SET LOCAL cbo.exhaustive_limit = 4;
SELECT searches(chain(8)), is_right(chain(8));
ROLLBACK;

-- Without a budget PostgreSQL searches, and the reason is given.
BEGIN;
SET LOCAL cbo.planning_budget = 0;
SELECT searches(chain(20)), is_right(chain(20));
SET LOCAL cbo.planning_budget = 1;
SELECT searches(clique(100));
SET LOCAL cbo.planning_budget = 20;
SELECT (search -> 'Steps')::int <= (search -> 'Budget Steps')::int
FROM jsonb_array_elements(explained(clique(30)) #> '{CBO,Searches}') AS search;
ROLLBACK;

-- Each kind of join is searched, and gives PostgreSQL's rows.
SELECT kind, searches(query), is_right(query)
FROM (VALUES
    ('left', 'a LEFT JOIN t b ON b.id = a.next + 5 LEFT JOIN t c ON c.id = b.next'),
    ('right', 'a JOIN t b ON b.id = a.next RIGHT JOIN t c ON c.id = b.next + 5'),
    ('full', 'a FULL JOIN t b ON b.id = a.next + 5 JOIN t c ON c.kind = coalesce(a.kind, b.kind)'),
    ('semi', 'a JOIN t b ON b.id = a.next WHERE EXISTS (SELECT FROM t c WHERE c.kind = b.id)'),
    ('anti', 'a JOIN t b ON b.id = a.next WHERE NOT EXISTS (SELECT FROM t c WHERE c.kind = b.id)'),
    ('lateral', 'a JOIN t b ON b.id = a.next, generate_series(a.kind, b.kind) c'),
    ('cross', 'a, t b, t c')) AS joins (kind, rest),
    concat('SELECT * FROM t ', rest) AS query;

-- The same query gets the same plan, with samples and whatever was planned in between.
BEGIN;
SET LOCAL cbo.sampling_effort = 1000;
SELECT explained(chain(30)) AS first \gset
SELECT explained(star(12)) IS NOT NULL, setseed(0.5);
SELECT explained(chain(30)) = :'first';
ROLLBACK;

-- The joins, as nested pairs in alphabetical order
CREATE FUNCTION shape(node jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(node ->> 'Alias',
                    (SELECT '(' || string_agg(part, ' ' ORDER BY part COLLATE "C") || ')'
                     FROM jsonb_array_elements(node -> 'Inputs') AS input, shape(input) AS part));
END $$;
CREATE FUNCTION shape(query text) RETURNS text LANGUAGE sql AS $$
    SELECT shape(explained(query) #> '{CBO,Tree}')
$$;

-- Each end of this chain is selective and its middle multiplies rows, so the best tree is bushy.
CREATE TABLE wide AS SELECT i AS id, i % 5 AS kind FROM generate_series(1, 5000) AS i;
CALL gather('wide');
SELECT 'SELECT * FROM wide b JOIN wide c ON c.kind = b.kind
        JOIN t a ON a.id = b.id JOIN t d ON d.id = c.id' AS dumbbell \gset
SELECT shape(:'dumbbell');
SET cbo.join_shape = left_deep;
SELECT shape(:'dumbbell') LIKE '(((%', is_right(:'dumbbell');
RESET cbo.join_shape;

-- A collapse limit of 1 dictates the order.
SET join_collapse_limit = 1;
SELECT shape(:'dumbbell');
RESET join_collapse_limit;
SELECT 'SELECT * FROM (SELECT b.id AS b_id, c.id AS c_id FROM wide b, wide c WHERE c.kind = b.kind) s,
        t a, t d WHERE a.id = b_id AND d.id = c_id' AS nested \gset
SELECT shape(:'nested');
SET from_collapse_limit = 1;
SELECT shape(:'nested') LIKE '%(b c)%';
RESET from_collapse_limit;

-- The right side of an outer join is probed as a whole, and each probe has its own few rows.
CREATE TABLE person AS SELECT i AS id, i % 1000 AS club FROM generate_series(1, 10000) AS i;
CREATE TABLE prize AS SELECT i AS id, i % 10000 AS person FROM generate_series(1, 20000) AS i;
ALTER TABLE person ADD PRIMARY KEY (id);
CREATE INDEX ON prize (person);
CALL gather('person', 'prize');
\set probed 'SELECT * FROM person a LEFT JOIN (prize p LEFT JOIN person b ON b.id = p.id) '
\set probed :probed 'ON p.person = a.id AND coalesce(b.club, 0) >= 0 WHERE a.id < 10'
SELECT max(rows::float8) < 100, work(:'probed') < 1000
FROM jsonb_path_query(explained(:'probed'), 'lax $.Plan.**."Plan Rows"') AS rows;

\i :teardown
