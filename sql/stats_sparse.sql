-- The rows that have a value in a mostly-null column get a sample of their own.
SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
SET cbo.autogather = off;
RESET client_min_messages;
SET cbo.sample_rows = 9000;
SET cbo.sampling_effort = 1000;

CREATE FUNCTION estimate(query text) RETURNS double precision LANGUAGE sql AS $$
    SELECT (plan::jsonb #>> '{0,Plan,Plan Rows}')::double precision
    FROM cbo.explain(query, 'FORMAT JSON') AS plan
$$;
CREATE FUNCTION is_close(query text, factor double precision) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    actual bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM (%s) q', query) INTO actual;
    RETURN estimate(query) BETWEEN actual / factor AND actual * factor;
END $$;
CREATE VIEW has_sparse_sample AS
SELECT relid::regclass AS relation, count(*) AS columns FROM cbo.stored_rows() WHERE kind = 5 GROUP BY 1;

-- One order in 500 has a refund. Of those 300, one is of the account that has most of the notes.
CREATE TABLE orders WITH (autovacuum_enabled = off) AS
SELECT n AS id, CASE WHEN n = 77000 THEN 0 ELSE n END AS account,
       CASE WHEN n % 500 = 0 THEN n / 500 END AS refund
FROM generate_series(1, 150000) n;
CREATE TABLE notes WITH (autovacuum_enabled = off) AS
SELECT CASE WHEN n <= 5000 THEN 0 ELSE n END AS account FROM generate_series(1, 8000) n;
ANALYZE orders, notes;
SELECT cbo.analyze('orders'), cbo.analyze('notes');
TABLE has_sparse_sample;

SELECT estimate('SELECT * FROM orders WHERE refund % 100 = 7') AS exactly_3;
SELECT is_close('SELECT * FROM orders JOIN notes USING (account) WHERE refund > 0', 1.1);

-- A filter that lets nulls through needs the sample of all rows.
SELECT is_close('SELECT * FROM orders WHERE refund IS NULL', 1.1),
       is_close('SELECT * FROM orders WHERE coalesce(refund, 1) = 1', 1.1),
       is_close('SELECT * FROM orders WHERE refund > 0 OR id < 50000', 1.1);

-- Gathering one column samples all of them anew.
UPDATE orders SET refund = 7 WHERE refund < 50;
SELECT cbo.analyze('orders', '{id}');
SELECT estimate('SELECT * FROM orders WHERE refund % 100 = 7') AS exactly_51;

-- Which rows have a value is as much a secret as the values.
SELECT cbo.exclude_column('orders', 'refund');
SELECT cbo.analyze('orders');
TABLE has_sparse_sample;

DROP VIEW has_sparse_sample;
DROP TABLE orders, notes;
DROP FUNCTION estimate, is_close;
DROP EXTENSION pg_cbo;
