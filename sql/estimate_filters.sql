\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

-- These tables stand for large ones: the sample holds a part of each, and planning is worth while.
SET cbo.sample_rows = 5000;
SET cbo.sampling_effort = 100;

CREATE TABLE cars AS
SELECT i AS id, i % 200 AS model, i % 200 / 10 AS maker,
       (ARRAY['Red', 'RED', 'red', 'blue', 'grey'])[1 + i % 5] AS colour,
       date '2001-01-01' + i % 1000 AS built, jsonb_build_object('doors', 2 + i % 3) AS extras,
       ARRAY[i % 2, 2 + i % 7] AS options, i % 1000 AS price, i % 1000 + i % 3 AS resale
FROM generate_series(1, 20000) AS i;
CALL gather('cars');

-- Correlated columns
SELECT accuracy('SELECT * FROM cars WHERE maker = 4 AND model = 42');
SELECT accuracy('SELECT * FROM cars WHERE price < 100 AND resale < 100');
SELECT accuracy('SELECT * FROM cars WHERE price = resale');

-- Opaque expressions
SELECT accuracy($$SELECT * FROM cars WHERE lower(colour) = 'red'$$);
SELECT accuracy($$SELECT * FROM cars WHERE extract(year FROM built) = 2002$$);
SELECT accuracy($$SELECT * FROM cars WHERE extras ->> 'doors' = '4'$$);
SELECT accuracy($$SELECT * FROM cars WHERE options[1] = 0$$);
SELECT accuracy($$SELECT * FROM cars WHERE to_char(built, 'YYYY') = '2001'$$);

-- Rows that come out of subqueries, CTEs, views and UNION ALL
CREATE VIEW red_cars AS SELECT * FROM cars WHERE lower(colour) = 'red';
SELECT accuracy('SELECT * FROM red_cars');
SELECT accuracy('SELECT * FROM (SELECT * FROM red_cars OFFSET 0) AS s');
SELECT accuracy('WITH c AS MATERIALIZED (SELECT * FROM red_cars) SELECT * FROM c');
SELECT accuracy($$SELECT id FROM red_cars UNION ALL SELECT id FROM cars WHERE upper(colour) = 'BLUE'$$);
SELECT accuracy($$SELECT * FROM (SELECT colour FROM cars UNION ALL SELECT colour FROM cars) AS u
                  WHERE lower(colour) = 'red'$$);

-- Distinct counts after a filter, and of correlated columns
SELECT accuracy('SELECT model FROM cars WHERE maker = 4 GROUP BY model');
SELECT accuracy('SELECT DISTINCT model FROM cars WHERE maker = 4');
SELECT accuracy('SELECT maker, model FROM cars GROUP BY maker, model');

-- A custom plan is estimated for its values, and a generic one for an average value.
PREPARE by_model(int, int) AS SELECT * FROM cars WHERE maker = $1 AND model = $2;
SET plan_cache_mode = force_custom_plan;
SELECT q_error(estimate('EXECUTE by_model(4, 42)'), 100) < 2 AS matching,
       estimate('EXECUTE by_model(5, 42)') < 10 AS contradictory;
SET plan_cache_mode = force_generic_plan;
PREPARE by_maker(int) AS SELECT * FROM cars WHERE maker = $1 AND lower(colour) = 'red';
SELECT q_error(estimate('EXECUTE by_maker(4)'), 600) < 2;
RESET plan_cache_mode;

-- Each setting that governs samples
\set red 'SELECT * FROM red_cars'
SELECT sources(:'red');
BEGIN;
SET LOCAL cbo.sampling_effort = 0;
SELECT sources(:'red'), estimate(:'red') = stock_estimate(:'red');
ROLLBACK;
BEGIN;
SET LOCAL cbo.fetch_column_stats = off;
SELECT sources(:'red'), estimate(:'red') = stock_estimate(:'red');
ROLLBACK;
BEGIN;
SET LOCAL cbo.estimator = postgres;
SELECT sources(:'red'), estimate(:'red') = stock_estimate(:'red');
SET LOCAL cbo.estimator = hive;
SELECT sources(:'red');
ROLLBACK;
BEGIN;
SET LOCAL cbo.sample_rows = 0;
CALL gather('cars');
SELECT sources(:'red');
ROLLBACK;
CREATE FUNCTION is_rare(int) RETURNS bool STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 < 4; END';
SELECT estimate('SELECT * FROM cars WHERE is_rare(model)')
       = stock_estimate('SELECT * FROM cars WHERE is_rare(model)');
SET cbo.sample_user_functions = on;
SELECT accuracy('SELECT * FROM cars WHERE is_rare(model)');

-- Effort is in proportion to the query: a lookup gets no sample, and a scan does.
RESET cbo.sampling_effort;
ALTER TABLE cars ADD PRIMARY KEY (id);
SELECT sources('SELECT * FROM red_cars WHERE id = 7');
SELECT sources(:'red');

\i :teardown
