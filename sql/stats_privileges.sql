SET client_min_messages = error;
CREATE EXTENSION pg_cbo;
SET cbo.autogather = off;
RESET client_min_messages;
\pset format unaligned

CREATE ROLE regress_cbo_owner;
CREATE ROLE regress_cbo_reader;
CREATE ROLE regress_cbo_auditor IN ROLE pg_read_all_data;
CREATE TABLE staff AS SELECT i AS id, 'secret' || i % 2 AS salary FROM generate_series(1, 10) i;
CREATE TABLE other AS SELECT 1 AS a;
ALTER TABLE staff OWNER TO regress_cbo_owner;
CREATE VIEW secrets_stored AS
SELECT count(*) > 0 AS stored FROM cbo.stored_rows() WHERE position('secret' IN data) > 0;

-- Without a table, a role gathers its own.
SET ROLE regress_cbo_owner;
SELECT cbo.analyze();
RESET ROLE;
SELECT relation FROM cbo.table_stats WHERE state <> 'missing';

-- A stranger can neither change nor see them.
SET ROLE regress_cbo_reader;
SELECT cbo.analyze('staff');
SELECT cbo.drop_stats('staff');
SELECT cbo.exclude_column('staff', 'id');
SELECT * FROM cbo.describe('staff');
SELECT count(*) FROM cbo.stored_stats;
SELECT (SELECT count(*) FROM cbo.table_stats) AS tables,
       (SELECT count(*) FROM cbo.column_stats) AS columns;
RESET ROLE;

-- A grant on one column shows that column.
GRANT SELECT (id) ON staff TO regress_cbo_reader;
SET ROLE regress_cbo_reader;
SELECT relation, column_name, max FROM cbo.column_stats;
SELECT column_name, max FROM cbo.describe('staff');
SELECT cbo.hll_count(cbo.sketch('staff', 'id'));
SELECT cbo.sketch('staff', 'salary');
RESET ROLE;

-- Row security hides everything, from pg_read_all_data too.
ALTER TABLE staff ENABLE ROW LEVEL SECURITY;
CREATE POLICY first_row ON staff USING (id = 1);
SET ROLE regress_cbo_reader;
SELECT count(ndv) FROM cbo.column_stats;
SELECT cbo.sketch('staff', 'id');
SET ROLE regress_cbo_auditor;
SELECT count(ndv) FROM cbo.column_stats;
SELECT count(*) FROM cbo.stored_stats;
SET ROLE regress_cbo_owner;
SELECT count(ndv) FROM cbo.column_stats;
RESET ROLE;

-- No privilege opens the store.
GRANT ALL ON cbo.stored_stats TO regress_cbo_auditor;
GRANT ALL ON FUNCTION cbo.stored_rows, cbo.rollup_members, cbo.forget_values TO regress_cbo_auditor;
ALTER ROLE regress_cbo_auditor BYPASSRLS;
ANALYZE cbo.stored_stats;
SET ROLE regress_cbo_auditor;
SELECT data FROM cbo.stored_stats;
SELECT count(*) FROM pg_stats WHERE tablename = 'stored_stats' AND attname = 'data';
DELETE FROM cbo.stored_stats;
SELECT count(*) FROM cbo.stored_rows();
SELECT cbo.rollup_members('staff'::regclass);
SELECT cbo.forget_values('staff'::regclass, 0);
SELECT count(*) FROM cbo.export_stats('cbo.stored_stats', '{data}', 10);
RESET ROLE;
DROP OWNED BY regress_cbo_auditor;

-- No value is in a TOAST table, which pg_read_all_data could read.
SELECT cbo.analyze('other');
INSERT INTO staff SELECT i, md5(i::text) FROM generate_series(11, 5000) i;
SELECT cbo.analyze('staff');
SELECT coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0) AS toast_bytes
FROM pg_class WHERE oid = 'cbo.stored_stats'::regclass;

-- Excluding a column deletes its values, and outlasts a rename and later gathers.
TABLE secrets_stored;
SET ROLE regress_cbo_owner;
SELECT cbo.exclude_column('staff', 'salary');
RESET ROLE;
TABLE secrets_stored;
ALTER TABLE staff RENAME salary TO pay;
SELECT cbo.analyze('staff');
SELECT cbo.analyze('staff', '{id}');
SELECT cbo.analyze('staff', '{pay}');
TABLE secrets_stored;
SELECT column_name, state, reason FROM cbo.describe('staff');
SELECT cbo.exclude_column('staff', 'pay', false);
SELECT cbo.analyze('staff');
TABLE secrets_stored;

-- An owner's DROP deletes values from a table that the owner cannot touch.
SET ROLE regress_cbo_owner;
ALTER TABLE staff DROP pay;
RESET ROLE;
TABLE secrets_stored;

-- A type's functions run as the table's owner, and their settings do not last.
CREATE FUNCTION point_hash(point) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    IF current_user <> 'regress_cbo_owner' THEN
        RAISE 'running as %', current_user;
    END IF;
    SET application_name = 'changed';
    RETURN $1[0];
END $$;
CREATE OPERATOR CLASS point_hash_ops DEFAULT FOR TYPE point USING hash AS
    OPERATOR 1 ~=, FUNCTION 1 point_hash(point);
ALTER TABLE staff ADD place point DEFAULT '(1,1)';
SELECT cbo.analyze('staff');
SELECT hot_keys, hot_counts, current_setting('application_name') <> 'changed' AS restored
FROM cbo.column_stats WHERE column_name = 'place';

DROP VIEW secrets_stored;
DROP TABLE staff, other;
DROP OPERATOR FAMILY point_hash_ops USING hash;
DROP FUNCTION point_hash;
DROP ROLE regress_cbo_owner, regress_cbo_reader, regress_cbo_auditor;
DROP EXTENSION pg_cbo;
