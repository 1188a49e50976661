# Each transaction counts the rows and then adds one, so the two have no serial order. A count from
# statistics must be as much of a read as a scan is, whether the other's write comes before or after.

setup
{
    SET client_min_messages = error;
    SET synchronous_commit = on;
    CREATE EXTENSION pg_cbo;
    CREATE TABLE t (id int) WITH (fillfactor = 10, autovacuum_enabled = off);
}
setup { INSERT INTO t SELECT generate_series(1, 2800); }
setup { VACUUM t; }
setup { SELECT FROM cbo.analyze('t'); }
teardown { DROP TABLE t; DROP EXTENSION pg_cbo; }

session first
setup { BEGIN; LOAD 'pg_cbo'; COMMIT; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step first_plan { EXPLAIN (COSTS OFF) SELECT count(*) FROM t; }
step first_count { SELECT count(*) FROM t; }
step first_insert { INSERT INTO t VALUES (0); }
step first_commit { COMMIT; }

session second
setup { BEGIN; LOAD 'pg_cbo'; COMMIT; BEGIN ISOLATION LEVEL SERIALIZABLE; }
step second_count { SELECT count(*) FROM t; }
step second_insert { INSERT INTO t VALUES (0); }
step second_commit { COMMIT; }

permutation first_plan first_count second_count first_insert second_insert first_commit second_commit
permutation first_count first_insert second_count second_insert first_commit second_commit

# With one writer there is no conflict.
permutation first_count second_count second_insert second_commit first_count first_commit
