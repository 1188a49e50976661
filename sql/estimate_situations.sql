\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

-- Situations in which PostgreSQL's statistics are missing, old or misleading. Settings are default.
CREATE TABLE books WITH (autovacuum_enabled = off) AS
SELECT i AS id, i % 100 AS shelf, 'title ' || i AS title FROM generate_series(1, 30000) AS i;
ALTER TABLE books ADD PRIMARY KEY (id);
CREATE INDEX ON books (title);

-- Nobody has gathered any statistics.
\set unseen 'SELECT * FROM books WHERE shelf / 50 = 1'
SELECT accuracy(:'unseen'), sources(:'unseen');
SET cbo.dynamic_sampling = off;
SELECT estimate(:'unseen') = stock_estimate(:'unseen'), sources(:'unseen');
RESET cbo.dynamic_sampling;
SET cbo.show_warnings = on;
SELECT count(*) FROM books;
RESET cbo.show_warnings;
CALL gather('books');

-- A temporary table
CREATE TEMP TABLE picks AS SELECT i AS id, i % 8 = 0 AS is_done, 'new' AS state
FROM generate_series(1, 20000) AS i;
SELECT accuracy($$SELECT 1 FROM picks JOIN books USING (id) WHERE state = 'new'$$);
DROP TABLE picks;

-- Rows that this transaction loaded
CREATE TABLE imports AS SELECT 1 AS run, i AS line FROM generate_series(1, 50) AS i;
CREATE TABLE checks AS TABLE imports;
CALL gather('imports', 'checks');
BEGIN;
INSERT INTO imports SELECT 2, i FROM generate_series(1, 5000) AS i;
INSERT INTO checks SELECT 2, i FROM generate_series(1, 5000) AS i;
SELECT accuracy('SELECT 1 FROM imports JOIN checks USING (run, line) WHERE run = 2');
ROLLBACK;

-- A new tenant, too small to make the statistics stale
CREATE TABLE notes AS SELECT i AS id, i % 10 AS tenant FROM generate_series(1, 30000) AS i;
CALL gather('notes');
INSERT INTO notes SELECT i, 10 FROM generate_series(1, 3000) AS i;
SELECT accuracy('SELECT 1 FROM notes JOIN books USING (id) WHERE tenant = 10');

-- An indexed lookup in a table larger than its sample picks a hot key.
CREATE TABLE loans AS
SELECT i AS id, CASE WHEN i % 3 = 0 THEN 123 ELSE i END AS book FROM generate_series(1, 30000) AS i;
CREATE INDEX ON loans (book);
SET cbo.sample_rows = 1000;
CALL gather('books', 'loans');
RESET cbo.sample_rows;
SELECT accuracy($$SELECT 1 FROM books b JOIN loans l ON l.book = b.id WHERE b.title = 'title 123'$$);

-- Two CTEs that PostgreSQL takes for a row each
CREATE TABLE gauges AS SELECT i AS id, i % 20 AS hall, 'On' AS power, 'Bar' AS scale
FROM generate_series(1, 6000) AS i;
CALL gather('gauges');
SELECT $$WITH x AS MATERIALIZED (SELECT * FROM gauges WHERE lower(power) = 'on' AND lower(scale) = 'bar'),
              y AS MATERIALIZED (SELECT * FROM gauges WHERE upper(power) = 'ON' AND upper(scale) = 'BAR')
         SELECT 1 FROM x JOIN y USING (id, hall)$$ AS ctes \gset
SELECT accuracy(:'ctes'), algorithms(:'ctes');

-- ANALYZE has seen the partitions but not their parent.
CREATE TABLE sales (id int, month int) PARTITION BY LIST (month);
CREATE TABLE sales_0 PARTITION OF sales FOR VALUES IN (0);
CREATE TABLE sales_1 PARTITION OF sales FOR VALUES IN (1);
INSERT INTO sales SELECT i, i % 2 FROM generate_series(1, 20000) AS i;
CALL gather('sales_0', 'sales_1');
SELECT accuracy('SELECT 1 FROM sales a JOIN sales b USING (id)');

-- Many partitions are joined by their roll-up. The calendar has far more days than the facts do.
CREATE TABLE calendar AS SELECT i AS day, i / 30 AS month FROM generate_series(0, 29999) AS i;
CREATE TABLE readings (day int, sensor int, batch int) PARTITION BY RANGE (day);
\set ECHO none
SELECT format('CREATE TABLE readings_%s PARTITION OF readings FOR VALUES FROM (%s) TO (%s)
               WITH (autovacuum_enabled = off)', i, i * 10, i * 10 + 10)
FROM generate_series(0, 69) AS i \gexec
\set ECHO all
INSERT INTO readings SELECT i % 700, i % 997, i FROM generate_series(1, 280000) AS i;
CREATE INDEX ON readings (sensor, batch);
CALL gather('calendar', 'readings');
\set some_months 'SELECT 1 FROM readings JOIN calendar USING (day) WHERE month BETWEEN 3 AND 8'
SELECT accuracy(:'some_months'), sources(:'some_months');

-- A probe by an index's second column searches all of every partition's index.
SELECT algorithms('SELECT 1 FROM calendar JOIN readings ON batch = calendar.day WHERE month < 3');

-- ANALYZE's sample misses a long tail of distinct values.
CREATE TABLE clicks AS
SELECT CASE WHEN i % 10 = 0 THEN i ELSE -(i % 7) END AS visitor FROM generate_series(1, 50000) AS i;
ALTER TABLE clicks ALTER visitor SET STATISTICS 1;
CALL gather('clicks');
SELECT accuracy('SELECT visitor FROM clicks GROUP BY visitor');

-- Two columns have nearly as many combinations as the table has rows.
CREATE TABLE visits AS SELECT i % 499 AS page, i % 503 AS visitor FROM generate_series(1, 50000) AS i;
CALL gather('visits');
SELECT accuracy('SELECT page, visitor FROM visits GROUP BY 1, 2');

-- Vacuum cuts off the pages that a load added and never used.
CREATE TABLE loaded AS SELECT i AS id FROM generate_series(1, 16000) AS i;
CALL gather('loaded');
VACUUM loaded;
SELECT estimate('TABLE loaded'), state FROM cbo.table_stats WHERE relation = 'loaded'::regclass;

-- Under a LIMIT, the matching rows lie at the far end of the index that gives the order.
CREATE TABLE posts AS SELECT i AS id, i / 100 AS thread FROM generate_series(1, 200000) AS i;
ALTER TABLE posts ADD PRIMARY KEY (id);
CREATE INDEX ON posts (thread);
CALL gather('posts');
\set far_end 'SELECT id FROM posts WHERE thread >= 1970 ORDER BY id LIMIT 1'
\set near_end 'SELECT id FROM posts WHERE thread >= 1970 ORDER BY id DESC LIMIT 1'
SELECT work(:'far_end') * 20 < stock_work(:'far_end'), work(:'near_end') < 10;

-- The only filter is on a table written past join_collapse_limit.
SELECT format($$SELECT * FROM posts p %s JOIN books b ON b.id = p.id WHERE b.title = 'title 25000'$$,
              string_agg(format('LEFT JOIN gauges g%s ON g%1$s.id = p.thread + %1$s', i), ' '))
       AS last_filtered
FROM generate_series(1, 8) AS i \gset
CREATE UNIQUE INDEX ON gauges (id);
SELECT work(:'last_filtered') * 20 < stock_work(:'last_filtered');

-- BRIN asks for a column's statistics in a way of its own, and still learns of the correlation.
CREATE TABLE timeline AS SELECT i AS taken, i % 7 AS value FROM generate_series(1, 50000) AS i;
CREATE INDEX ON timeline USING brin (taken) WITH (pages_per_range = 2);
CALL gather('timeline');
\set narrow 'SELECT * FROM timeline WHERE taken BETWEEN 100 AND 199'
SELECT explained(:'narrow') #>> '{Plan,Node Type}', accuracy(:'narrow');

\i :teardown
