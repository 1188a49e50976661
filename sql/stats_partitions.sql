SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
SET cbo.autogather = off;
RESET client_min_messages;
\pset format unaligned

-- The partitions' columns are in another order than the parent's, and one is partitioned again.
CREATE TABLE sales (gone int, month int, customer text, amount int) PARTITION BY RANGE (month);
ALTER TABLE sales DROP gone;
CREATE TABLE sales_1 (amount int, customer text, month int);
ALTER TABLE sales ATTACH PARTITION sales_1 FOR VALUES FROM (1) TO (2);
CREATE TABLE sales_rest PARTITION OF sales FOR VALUES FROM (2) TO (9) PARTITION BY LIST (month);
CREATE TABLE sales_2 PARTITION OF sales_rest FOR VALUES IN (2);
CREATE TABLE sales_3 PARTITION OF sales_rest FOR VALUES IN (3);
CREATE TABLE sales_4 PARTITION OF sales_rest FOR VALUES IN (4);
INSERT INTO sales
SELECT month, CASE WHEN i <= 1000 THEN 'big' ELSE 'c' || month * 1000 + i END, month * 10000 + i
FROM generate_series(1, 3) month, generate_series(1, 10000) i;
CREATE VIEW tables AS
SELECT relation, rows, partitions, partitions_gathered FROM cbo.table_stats WHERE rows IS NOT NULL
ORDER BY relation::text COLLATE "C";

SELECT cbo.analyze('sales_2');
TABLE tables;
SELECT cbo.analyze('sales');
TABLE tables;

-- Merged figures. Customers overlap between months; amounts do not.
SELECT column_name, rows, min, max, abs(ndv - truth) <= truth / 100 AS ndv_close,
       hot_counts[1] AS top_count
FROM cbo.column_stats JOIN (VALUES ('month', 3), ('customer', 11001), ('amount', 30000))
     t (column_name, truth) USING (column_name)
WHERE relation = 'sales'::regclass ORDER BY 1;
SELECT max(abs((value::int - 10000) / 300.0 - (rank - 1))) < 2 AS quantiles_close
FROM cbo.column_stats, unnest(quantiles) WITH ORDINALITY q (value, rank)
WHERE relation = 'sales'::regclass AND column_name = 'amount';
SELECT cbo.sketch('sales', 'customer')::text = cbo.hll_agg(customer)::text AS sketch_is_whole
FROM sales;
SET cbo.fetch_bitvector = off;
SELECT column_name, ndv FROM cbo.describe('sales');
RESET cbo.fetch_bitvector;

-- One new partition is all that is read, and the parent follows.
INSERT INTO sales VALUES (4, 'big', 1);
SELECT now() AS before \gset
SELECT cbo.analyze('sales_4');
SELECT relation FROM cbo.table_stats WHERE gathered_at > :'before';
SELECT rows, ndv, max FROM cbo.describe('sales') WHERE column_name = 'month';
ALTER TABLE sales DETACH PARTITION sales_1;
SELECT rows, ndv, min FROM cbo.describe('sales') WHERE column_name = 'month';
ALTER TABLE sales ATTACH PARTITION sales_1 FOR VALUES FROM (1) TO (2);

-- Columns are chosen by name.
SELECT cbo.drop_stats('sales');
TABLE tables;
SELECT cbo.analyze('sales', '{amount}');
SELECT relation, column_name, min FROM cbo.column_stats WHERE rows IS NOT NULL
ORDER BY relation::text COLLATE "C";

-- An exclusion covers partitions that come later.
SELECT cbo.exclude_column('sales', 'customer');
CREATE TABLE sales_5 PARTITION OF sales_rest FOR VALUES IN (5);
SELECT cbo.analyze('sales');
SELECT column_name, state, reason FROM cbo.describe('sales_5');
SELECT cbo.exclude_column('sales_5', 'customer', false);

-- With inheritance, each table's figures are of its own rows.
CREATE TABLE animals AS SELECT 4 AS legs;
CREATE TABLE birds (wings int) INHERITS (animals);
INSERT INTO birds VALUES (2, 2), (2, 2);
SELECT cbo.analyze('animals');
SELECT relation, column_name, rows, max FROM cbo.column_stats
WHERE relation IN ('animals'::regclass, 'birds'::regclass) ORDER BY relation::text, 2;

DROP VIEW tables;
DROP TABLE sales, birds, animals;
SELECT count(*) AS left_over FROM cbo.stored_rows();
DROP EXTENSION pg_cbo;
