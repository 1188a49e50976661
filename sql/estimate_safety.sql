\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

-- Planning runs filters on samples. Nothing of that may show, even with every setting at its boldest.
SET cbo.sampling_effort = 1e6;
SET cbo.sample_user_functions = on;

CREATE TABLE accounts AS
SELECT i AS id, i % 10 AS divisor, CASE WHEN i % 10 = 0 THEN 'none' ELSE i::text END AS number,
       'secret ' || i % 2 AS pin
FROM generate_series(1, 1000) AS i;
ALTER TABLE accounts ADD PRIMARY KEY (id);
CREATE TABLE unseen WITH (autovacuum_enabled = off) AS TABLE accounts;
CREATE TABLE parts (LIKE accounts) PARTITION BY RANGE (id);
CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (500);
CREATE TABLE parts_high (pin text, number text, divisor int, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_high DEFAULT;
INSERT INTO parts TABLE accounts;
CALL gather('accounts', 'parts');

-- A sequence counts calls, since no rollback undoes it.
CREATE SEQUENCE calls;
GRANT ALL ON calls TO PUBLIC;
CREATE FUNCTION count_call() RETURNS bool LANGUAGE sql AS $$ SELECT nextval('calls') > 0 $$;
CREATE FUNCTION calls_in_planning(query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    before bigint := nextval('calls');
BEGIN
    PERFORM explained(query);
    RETURN nextval('calls') > before + 1;
END $$;
CREATE FUNCTION volatile_test(text) RETURNS bool VOLATILE LANGUAGE plpgsql
AS 'BEGIN RETURN count_call(); END';
CREATE FUNCTION stable_test(text) RETURNS bool STABLE LANGUAGE plpgsql COST 0.001
AS 'BEGIN RETURN count_call(); END';
CREATE FUNCTION stable_test(text, text) RETURNS bool STABLE LANGUAGE plpgsql
AS 'BEGIN RETURN count_call(); END';
CREATE DOMAIN tested AS text CHECK (volatile_test(VALUE));

-- A stable function runs, on stored and on fresh samples, unless the setting is off.
SELECT calls_in_planning('SELECT * FROM accounts WHERE stable_test(pin)'),
       calls_in_planning('SELECT * FROM unseen WHERE stable_test(pin)'),
       calls_in_planning('SELECT * FROM accounts WHERE id BETWEEN 5 AND 6 AND stable_test(pin)'),
       calls_in_planning('SELECT * FROM accounts a JOIN unseen u ON stable_test(a.pin, u.pin)');
BEGIN;
SET LOCAL cbo.sample_user_functions = off;
SELECT calls_in_planning('SELECT * FROM accounts WHERE stable_test(pin)');
ROLLBACK;

-- A volatile function never does, wherever it hides.
SELECT condition, bool_or(calls_in_planning(format('SELECT * FROM %s AS t WHERE %s', name, condition)))
FROM unnest('{accounts,unseen,parts}'::text[]) AS name,
     unnest(ARRAY['volatile_test(pin)', 'id = 5 AND volatile_test(pin)', $$id > nextval('calls')$$,
                  'CASE WHEN id > 0 THEN volatile_test(pin) END', 'pin::tested IS NULL',
                  'ARRAY[pin]::tested[] IS NULL', $$('{' || id || '}')::tested[] IS NULL$$,
                  '(SELECT volatile_test(pin))',
                  $$jsonb_populate_record(ROW(NULL::tested[]), ('{"f1": [' || id || ']}')::jsonb) IS NULL$$,
                  'EXISTS (SELECT FROM accounts a WHERE volatile_test(a.pin || t.pin))'])
     WITH ORDINALITY AS conditions (condition, position)
GROUP BY position, condition ORDER BY position;

-- Rows that the query never gets to raise no error, and the transaction goes on.
BEGIN;
SELECT count(*) FROM accounts WHERE id = 5 AND 10 / divisor = 2;
SELECT sources('SELECT * FROM accounts WHERE 10 / divisor = 2'),
       sources('SELECT * FROM accounts WHERE 10 / (divisor + 1) = 2');
SELECT id FROM accounts WHERE number::int > 0 LIMIT 1;
SELECT id FROM unseen WHERE number::int > 0 LIMIT 1;
SELECT id FROM parts WHERE number::int > 0 LIMIT 1;
SELECT estimate('SELECT * FROM accounts a JOIN unseen u ON a.id = u.id AND a.id / u.divisor > 1') > 0;
SELECT txid_current_if_assigned() IS NULL;
COMMIT;

-- Nor do they send a notice, as a stop word would.
SELECT estimate($$SELECT * FROM accounts WHERE to_tsvector('english', 'cat')
                  @@ plainto_tsquery('english', CASE WHEN divisor = 5 THEN 'the' ELSE 'cat' END)$$) > 0;
-- The client's own level is back afterwards, even if a function that sets it has failed.
CREATE FUNCTION divides(int) RETURNS bool STABLE LANGUAGE plpgsql COST 0.001 SET client_min_messages = warning
AS 'BEGIN RETURN 10 / $1 > 2; END';
SELECT estimate('SELECT * FROM accounts WHERE divides(divisor)') > 0;
SHOW client_min_messages;
-- A block sample calls no hash function that can fail.
CREATE FUNCTION refuse_hash(point) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE ''hashed''; END';
CREATE OPERATOR CLASS point_hash DEFAULT FOR TYPE point USING hash AS OPERATOR 1 ~=, FUNCTION 1 refuse_hash(point);
CREATE TABLE places WITH (autovacuum_enabled = off) AS SELECT point(i, i) AS at FROM generate_series(1, 1000) i;
SELECT count(*) FROM places WHERE at IS NOT NULL;
DROP OPERATOR FAMILY point_hash USING hash;

-- Nor do rows that were deleted after they were sampled.
BEGIN;
DELETE FROM accounts WHERE divisor = 0;
SELECT count(*) FROM accounts WHERE 10 / divisor = 2;
ROLLBACK;

-- An error that the query does reach is still raised, and a cancel is not swallowed.
SELECT count(*) FROM accounts WHERE 10 / divisor = 2;
CREATE FUNCTION cancels(int) RETURNS bool STABLE LANGUAGE plpgsql
AS 'BEGIN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60); RETURN true; END';
\set VERBOSITY terse
EXPLAIN SELECT * FROM accounts WHERE cancels(id);
\set VERBOSITY default

-- A function that writes although it is declared stable leaves nothing behind.
CREATE TABLE traces (id int);
CREATE FUNCTION trace(int) RETURNS bool LANGUAGE sql AS 'INSERT INTO traces VALUES ($1) RETURNING true';
CREATE FUNCTION writes(int) RETURNS bool STABLE LANGUAGE plpgsql AS 'BEGIN RETURN trace($1); END';
SELECT sources('SELECT * FROM accounts WHERE writes(divisor)');
SELECT count(*) FROM traces;

-- A function that takes far longer than it declares is given up after a few calls.
CREATE FUNCTION slow(int) RETURNS bool STABLE LANGUAGE plpgsql COST 1
AS 'BEGIN FOR i IN 1..1000000 LOOP END LOOP; RETURN count_call(); END';
SELECT nextval('calls') AS before \gset
SELECT sources('SELECT * FROM parts WHERE slow(id)');
SELECT nextval('calls') - :before BETWEEN 2 AND 100;

-- No function sees a value that the role may not read, and no estimate depends on one.
CREATE ROLE regress_cbo_clerk;
GRANT USAGE ON SCHEMA cbo TO regress_cbo_clerk;
CREATE FUNCTION leak(text) RETURNS bool STABLE LANGUAGE plpgsql COST 0.001
AS $$ BEGIN
    -- INFO, as a lesser message would be swallowed.
    IF current_setting('test.may_read', true) IS NULL THEN RAISE INFO 'saw %', $1; END IF;
    RETURN true;
END $$;
CREATE FUNCTION leak(text, text) RETURNS bool STABLE LANGUAGE plpgsql
AS $$ BEGIN RETURN leak($1); END $$;
CREATE OPERATOR <<< (FUNCTION = leak, LEFTARG = text, RIGHTARG = text, RESTRICT = scalarltsel);
CREATE FUNCTION is_exposed(relation text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    scan text := format('SELECT pin FROM %s WHERE ', relation);
BEGIN
    PERFORM explained(scan || 'leak(pin)'), explained(scan || $q$pin <<< 'x'$q$);
    RETURN calls_in_planning(scan || 'stable_test(pin)')
        OR calls_in_planning(scan || 'id = 5 AND stable_test(pin)')
        OR calls_in_planning(format('SELECT 1 FROM %s a JOIN %1$s b ON stable_test(a.pin, b.pin)', relation))
        OR estimate(scan || $q$upper(pin) = 'SECRET 1'$q$) <> estimate(scan || $q$upper(pin) = 'SECRET 2'$q$);
EXCEPTION WHEN insufficient_privilege THEN
    RETURN NULL;
END $$;
\pset null denied

-- Column privileges. Planning precedes the check of privileges, so a call would count here too.
GRANT SELECT (id, divisor) ON accounts, unseen, parts TO regress_cbo_clerk;
SELECT nextval('calls') AS before \gset
SET ROLE regress_cbo_clerk;
SELECT is_exposed('accounts'), is_exposed('unseen'), is_exposed('parts'), is_exposed('parts_high');
EXPLAIN SELECT id FROM accounts WHERE stable_test(pin);
EXPLAIN SELECT id FROM unseen WHERE pin::int = 1;
EXPLAIN SELECT id FROM parts WHERE stable_test(pin);
SELECT nextval('calls') = :before + 1;
SELECT sources('SELECT id FROM parts WHERE divisor + 1 = 2');
RESET ROLE;

-- Views read with their owner's rights, and PostgreSQL itself runs an operator on its statistics then.
CREATE VIEW plain AS SELECT * FROM accounts WHERE divisor = 11;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM accounts WHERE divisor = 11;
CREATE VIEW over_parts AS SELECT * FROM parts WHERE divisor = 11;
CREATE VIEW both_tables AS TABLE accounts UNION ALL TABLE unseen;
GRANT SELECT ON plain, barrier, over_parts, both_tables TO regress_cbo_clerk;
ALTER OPERATOR <<< (text, text) SET (RESTRICT = NONE);
SET ROLE regress_cbo_clerk;
SELECT is_exposed('plain'), is_exposed('barrier'), is_exposed('over_parts'), is_exposed('both_tables');
RESET ROLE;
ALTER OPERATOR <<< (text, text) SET (RESTRICT = scalarltsel);

-- Row security, on tables and on the parent of partitions
GRANT SELECT ON accounts, unseen, parts TO regress_cbo_clerk;
ALTER TABLE accounts ENABLE ROW LEVEL SECURITY;
ALTER TABLE unseen ENABLE ROW LEVEL SECURITY;
ALTER TABLE parts ENABLE ROW LEVEL SECURITY;
CREATE POLICY odd ON accounts USING (id % 2 = 1);
CREATE POLICY odd ON unseen USING (id % 2 = 1);
CREATE POLICY odd ON parts USING (id % 2 = 1);
SET ROLE regress_cbo_clerk;
SELECT is_exposed('accounts'), is_exposed('unseen'), is_exposed('parts'), is_exposed('barrier');
RESET ROLE;

-- The same checks do notice a role that may read everything.
ALTER ROLE regress_cbo_clerk BYPASSRLS;
SET ROLE regress_cbo_clerk;
SET test.may_read = on;
SELECT is_exposed('accounts'), is_exposed('unseen'), is_exposed('parts');
RESET ROLE;

-- A column that its owner excluded from statistics is not read while planning either.
ALTER TABLE unseen ALTER pin SET STATISTICS 0;
SELECT calls_in_planning('SELECT * FROM unseen WHERE stable_test(pin)');

DROP OWNED BY regress_cbo_clerk;
DROP ROLE regress_cbo_clerk;

\i :teardown
