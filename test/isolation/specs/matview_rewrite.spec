# A materialized view is used only by snapshots for which it is right, and no query waits for it.
# "total" returns the sum, and then the view if that execution read it.

setup
{
    SET client_min_messages = error;
    CREATE EXTENSION pg_cbo;
    CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
    CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1) WITH (autovacuum_enabled = off);
    CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2) WITH (autovacuum_enabled = off);
    INSERT INTO t VALUES (1, 1), (2, 2);
    CREATE MATERIALIZED VIEW sums AS SELECT k, sum(v) FROM t GROUP BY k;
    CREATE UNIQUE INDEX ON sums (k);
    CREATE FUNCTION total(OUT total bigint, OUT from_view boolean) LANGUAGE plpgsql AS $$
    DECLARE
        scans bigint := pg_stat_get_xact_numscans('sums'::regclass);
    BEGIN
        total := (SELECT sum(v) FROM t);
        from_view := pg_stat_get_xact_numscans('sums'::regclass) > scans AND EXISTS (
            SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 'sums'::regclass);
    END $$;
    SELECT cbo.enable_rewrite('sums');
}

teardown
{
    SET client_min_messages = error;
    DROP TABLE t CASCADE;
    DROP FUNCTION total;
    DROP EXTENSION pg_cbo;
}

session reader
setup { LOAD 'pg_cbo'; SET cbo.force_rewrites = on; }
step total { SELECT * FROM total(); }
step old_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS started; }
step r_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step r_begin { BEGIN; }
step r_insert { INSERT INTO t VALUES (1, 1000); }
step r_commit { COMMIT; }

session refresher
setup { LOAD 'pg_cbo'; SET cbo.force_rewrites = on; }
step f_begin { BEGIN; }
step f_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM total(); }
step f_insert { INSERT INTO t VALUES (1, 100); }
step refresh { REFRESH MATERIALIZED VIEW sums; }
step refresh_concurrently { REFRESH MATERIALIZED VIEW CONCURRENTLY sums; }
step f_commit { COMMIT; }
step f_rollback { ROLLBACK; }

# Never loads the library.
session writer
step w_begin { BEGIN; }
step write { INSERT INTO t2 VALUES (2, 10); }
step w_refresh { REFRESH MATERIALIZED VIEW sums; }
step w_refresh_concurrently { REFRESH MATERIALIZED VIEW CONCURRENTLY sums; }
step w_reindex { REINDEX TABLE sums; }
step w_commit { COMMIT; }
step w_rollback { ROLLBACK; }

# A writer counts once it commits, even one that was open during the refresh.
permutation total w_begin write total w_commit total refresh total
permutation w_begin write refresh total w_commit total
permutation w_begin write refresh w_rollback total

# An old snapshot sees the frozen rows of a later refresh, and the old rows of a concurrent one.
permutation old_snapshot write refresh total r_commit total
permutation old_snapshot write refresh_concurrently total r_commit total
permutation old_snapshot write total r_commit total

# Neither a cached plan nor a new one waits for the view's lock, or for an index's.
permutation total f_begin refresh total total f_commit total
permutation f_begin refresh total f_rollback total
permutation total f_begin refresh_concurrently total f_commit total
permutation total w_begin w_reindex total w_commit total

# A query that did not use the view does not hold up its refresh.
permutation total write r_begin total refresh total r_commit

# A refresh without the library leaves no certificate.
permutation total write w_refresh total refresh total
permutation total write w_refresh_concurrently total

# Reading the view counts as reading the table.
permutation r_serializable total f_serializable r_insert f_insert r_commit f_commit
