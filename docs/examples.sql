-- The tables that the manual's examples use, on pages that create none of their own.
-- Load them into a scratch database with psql -f docs/examples.sql, then run cbo.analyze().

CREATE TABLE regions AS SELECT n AS id, 'region ' || n AS name FROM generate_series(1, 10) n;
CREATE TABLE customers AS SELECT n AS id, 1 + n % 10 AS region_id FROM generate_series(1, 1000) n;
CREATE TABLE orders AS
SELECT n AS id, 1 + n % 1000 AS customer_id, date '2026-01-01' + n % 365 AS day,
       CASE WHEN n % 20 = 0 THEN 'open' ELSE 'shipped' END AS status, n * 7 % 9973 AS total
FROM generate_series(1, 20000) n;
CREATE TABLE notes AS SELECT n AS order_id, 'note ' || n AS body FROM generate_series(1, 10000) n;
CREATE TABLE tickets AS SELECT n AS id, 1 + n % 300 AS customer_id FROM generate_series(1, 600) n;

CREATE TABLE days AS SELECT n AS id FROM generate_series(0, 729) n;
CREATE TABLE shops AS
SELECT n AS id, 'shop ' || n AS name, n % 5 AS region FROM generate_series(1, 100) n;
CREATE TABLE sales AS
SELECT 1 + n % 97 AS shop, n % 730 AS day, 2020 + n % 730 / 100 AS year, n % 5 AS units,
       n % 200 AS amount, n % 40 AS price
FROM generate_series(1, 20000) n;
CREATE TABLE visits AS SELECT 1 + n % 100 AS shop FROM generate_series(1, 5000) n;

CREATE TABLE owners (id int PRIMARY KEY);
CREATE TABLE pets (id int PRIMARY KEY, owner_id int REFERENCES owners);
CREATE TABLE audit_log (at timestamptz, entry text);
CREATE TABLE payments (day date, amount int) PARTITION BY RANGE (day);
CREATE TABLE payments_2026_12 PARTITION OF payments FOR VALUES FROM ('2026-12-01') TO ('2027-01-01');

CREATE INDEX ON sales (day);
ANALYZE;
