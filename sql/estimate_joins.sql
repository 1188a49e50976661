\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

-- These tables stand for large ones: the sample holds a part of each, and planning is worth while.
SET cbo.sample_rows = 5000;
SET cbo.sampling_effort = 100;

-- Port 7, in country 7, has a third of the voyages. Each ship sails in one season.
CREATE TABLE countries AS SELECT i AS id, 'country ' || i AS name FROM generate_series(0, 199) AS i;
CREATE TABLE ports AS
SELECT i AS id, 'port ' || i AS name, i % 200 AS country, i < 100 AS is_major
FROM generate_series(0, 1999) AS i;
CREATE TABLE voyages AS
SELECT i AS id, port, 'port ' || port AS port_name, i % 500 AS ship, i % 500 / 10 AS season,
       CASE WHEN i % 50 = 0 THEN i / 50 % 20 END AS pilot, i % 1000 AS day
FROM generate_series(1, 20000) AS i,
     LATERAL (SELECT CASE WHEN i % 3 = 0 THEN 7 ELSE i % 2000 END) AS chosen (port);
CREATE TABLE crews AS
SELECT i AS id, i % 500 AS ship, i % 500 / 10 AS season, i % 500 AS hired
FROM generate_series(1, 2000) AS i;
ALTER TABLE countries ADD PRIMARY KEY (id);
ALTER TABLE ports ADD PRIMARY KEY (id), ADD FOREIGN KEY (country) REFERENCES countries;
ALTER TABLE voyages ADD PRIMARY KEY (id), ADD FOREIGN KEY (port) REFERENCES ports;
CALL gather('countries', 'ports', 'voyages', 'crews');

-- A filter picks a hot key one join away, two joins away, and through a text key.
SELECT accuracy($$SELECT 1 FROM ports p JOIN voyages v ON v.port = p.id WHERE p.name = 'port 7'$$);
SELECT accuracy($$SELECT 1 FROM countries c JOIN ports p ON p.country = c.id
                  JOIN voyages v ON v.port = p.id WHERE c.name = 'country 7'$$);
SELECT accuracy('SELECT 1 FROM ports p JOIN voyages v ON v.port_name = p.name WHERE p.id = 7');

-- A foreign key without a filter
SELECT accuracy('SELECT 1 FROM ports p JOIN voyages v ON v.port = p.id');

-- A join on a column that is no key, after filters that are correlated with it
SELECT accuracy('SELECT 1 FROM voyages v JOIN crews c USING (ship) WHERE v.season < 5 AND c.hired < 50');

-- A key of two correlated columns: undeclared, then unique on one side
SELECT accuracy('SELECT 1 FROM voyages JOIN crews USING (ship, season)');
CREATE TABLE logs AS SELECT DISTINCT ship, season FROM crews;
ALTER TABLE logs ADD PRIMARY KEY (ship, season);
CALL gather('logs');
SELECT accuracy('SELECT 1 FROM voyages JOIN logs USING (ship, season)');

-- A key that is mostly null
SELECT accuracy('SELECT 1 FROM voyages v JOIN ports p ON p.id = v.pilot WHERE p.is_major');

-- A cycle
SELECT accuracy('SELECT 1 FROM voyages v JOIN crews c ON c.ship = v.ship
                 JOIN logs l ON l.ship = c.hired AND l.season = v.season');

-- Inequality and OR conditions
SELECT accuracy('SELECT 1 FROM countries c JOIN logs l ON l.ship < c.id - 100');
SELECT accuracy('SELECT 1 FROM voyages v JOIN crews c ON c.ship = v.ship AND v.day <= c.hired + 0
                 AND v.day >= c.hired + 0');
SELECT accuracy('SELECT 1 FROM voyages v JOIN crews c
                 ON c.ship = v.ship AND (c.hired = v.day OR c.season = v.port)');

-- Outer, semi and anti joins
SELECT accuracy('SELECT 1 FROM voyages LEFT JOIN crews USING (ship, season)');
SELECT accuracy($$SELECT 1 FROM ports p LEFT JOIN voyages v ON v.port = p.id WHERE p.name = 'port 7'$$);
SELECT accuracy($$SELECT 1 FROM voyages v
                  WHERE EXISTS (SELECT FROM ports p WHERE p.id = v.port AND p.name = 'port 7')$$);
SELECT accuracy($$SELECT 1 FROM voyages v
                  WHERE NOT EXISTS (SELECT FROM ports p WHERE p.id = v.port AND p.name <> 'port 7')$$);

-- Groups after a join
SELECT accuracy('SELECT v.ship FROM voyages v JOIN crews c ON c.id = v.season WHERE c.hired < 3
                 GROUP BY v.ship');

-- PostgreSQL's numbers under pg_cbo's search
\set keys 'SELECT 1 FROM voyages JOIN crews USING (ship, season)'
SET cbo.estimator = postgres;
SELECT estimate(:'keys') = stock_estimate(:'keys'), explained(:'keys') #>> '{CBO,Planner}';
RESET cbo.estimator;

-- A probe is priced by the rows that it returns for this outer side, not for an average one.
CREATE INDEX ON voyages (port);
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SELECT node ->> 'Algorithm' <> 'sequential',
       q_error((node -> 'Rows')::float8, (node -> 'Actual Rows')::float8) < 2
FROM nodes($$SELECT v.* FROM ports p JOIN voyages v ON v.port = p.id WHERE p.name = 'port 7'$$,
           'ANALYZE') AS node
WHERE node ->> 'Alias' = 'v';

\i :teardown
