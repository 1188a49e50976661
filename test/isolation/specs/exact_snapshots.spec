# Answers from statistics while others write. The table has four zones, and "scanned" tells how many
# of them the first of two queries had to read. That is left out after a vacuum, which moves the
# pages' LSNs only where there are checksums.

setup
{
    SET client_min_messages = error;
    SET synchronous_commit = on;
    CREATE EXTENSION pg_cbo;
    CREATE TABLE t (id int) WITH (fillfactor = 10, autovacuum_enabled = off);
    CREATE FUNCTION answer(OUT count bigint, OUT max int, OUT same_as_scan bool, OUT scanned int)
    LANGUAGE plpgsql SET cbo.force_rewrites = on AS $$
    DECLARE
        plan jsonb;
    BEGIN
        EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) SELECT count(*), max(id) FROM t' INTO plan;
        scanned := plan -> 0 -> 'Plan' -> 'Zones Scanned';
        SELECT count(*), max(id) INTO count, max FROM t;
        same_as_scan := (count, max) = (SELECT count(*), max(id) FROM (TABLE t OFFSET 0) q);
    END $$;
}
setup { INSERT INTO t SELECT generate_series(1, 2800); }
setup { VACUUM t; }
setup { SELECT FROM cbo.analyze('t'); }
teardown { DROP TABLE t; DROP FUNCTION answer(); DROP EXTENSION pg_cbo; }

session writer
setup { LOAD 'pg_cbo'; SET synchronous_commit = on; }
step w_begin { BEGIN; }
step w_insert { INSERT INTO t VALUES (5000); }
step w_delete { DELETE FROM t WHERE id = 1; }
step w_replace { UPDATE t SET id = 7000 WHERE id = 2; }
step w_lock { SELECT FROM t WHERE id = 2 FOR KEY SHARE; }
step w_answer { SELECT * FROM answer(); }
step w_commit { COMMIT; }
step w_rollback { ROLLBACK; }

session other
setup { LOAD 'pg_cbo'; SET synchronous_commit = on; }
step o_begin { BEGIN; }
step o_insert { INSERT INTO t VALUES (6000); }
step o_update { UPDATE t SET id = 8000 WHERE id = 2; }
step o_hold_xid { SELECT FROM pg_current_xact_id(); }
step o_commit { COMMIT; }
step o_vacuum { VACUUM t; }
step o_analyze { SELECT FROM cbo.analyze('t'); }

session reader
setup { LOAD 'pg_cbo'; }
step r_answer { SELECT * FROM answer(); }
step r_values { SELECT count, max, same_as_scan FROM answer(); }

session old
setup { LOAD 'pg_cbo'; }
step old_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step old_answer { SELECT count, max, same_as_scan FROM answer(); }
step old_commit { COMMIT; }

# An open writer. Its commit changes no page, so nobody may certify its zones before that.
permutation w_begin w_insert r_answer w_answer o_analyze w_commit r_answer r_answer
permutation w_begin w_delete r_answer w_answer o_analyze w_commit r_answer r_answer

# An old snapshot must not use what a newer one certified, nor the other way round.
permutation old_begin w_insert w_delete r_answer old_answer r_answer o_analyze old_answer old_commit

# Two parallel inserts, which commit in the reverse order. Both readers' snapshots have one xmax.
permutation w_begin w_insert o_begin o_insert r_answer o_commit old_begin r_answer w_commit r_answer
    old_answer old_commit

# A rollback.
permutation w_begin w_insert w_delete w_answer r_answer w_rollback r_answer r_answer

# A vacuum in between sets the map's bits again, over the same number of rows.
permutation r_answer w_replace o_vacuum r_values r_answer
permutation old_begin w_delete o_vacuum r_values old_answer old_commit o_vacuum r_values

# An update behind a row lock names its writer through a multixact.
permutation w_begin w_lock o_begin o_update r_answer o_commit r_answer r_answer w_commit

# A long transaction elsewhere does not keep finished writes from being certified.
permutation o_begin o_hold_xid w_insert r_answer r_answer o_commit
