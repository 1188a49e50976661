\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup
\set SHOW_CONTEXT never

CREATE TABLE sales AS
SELECT i AS id, i % 200 AS item, i % 20 AS store, i % 50 AS day FROM generate_series(1, 20000) i;
CREATE TABLE items AS SELECT i AS id, i % 5 AS kind FROM generate_series(0, 199) i;
CREATE TABLE stores AS SELECT i AS id FROM generate_series(0, 19) i;
CREATE TABLE days AS SELECT i AS id FROM generate_series(0, 49) i;
ALTER TABLE sales ADD PRIMARY KEY (id);
ALTER TABLE items ADD PRIMARY KEY (id);
CALL gather('sales', 'items', 'stores', 'days');

-- The joins of a plan, each as (outer algorithm inner).
CREATE FUNCTION joins_of(node jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE
        WHEN node ? 'Join Type' THEN
            format('(%s %s %s)', joins_of(node #> '{Plans,-2}'),
                   lower(split_part(node ->> 'Node Type', ' ', 1)), joins_of(node #> '{Plans,-1}'))
        WHEN node ? 'Relation Name' AND node ->> 'Node Type' <> 'ModifyTable' THEN node ->> 'Alias'
        ELSE (SELECT string_agg(joins_of(input), ' + ') FROM jsonb_array_elements(node -> 'Plans') input)
    END;
END $$;
CREATE FUNCTION joins(query text) RETURNS text LANGUAGE sql AS $$
    SELECT joins_of(explained(query) -> 'Plan')
$$;
CREATE FUNCTION quiet_answer(query text) RETURNS text[] LANGUAGE sql
SET client_min_messages = error AS $$ SELECT answer(query) $$;

-- The same, having checked the answer.
CREATE FUNCTION try(query text) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN quiet_answer(query) IS NOT DISTINCT FROM stock_answer(query)
                THEN joins(query) ELSE 'WRONG ANSWER' END
$$;
CREATE FUNCTION report(query text) RETURNS SETOF text LANGUAGE sql
SET client_min_messages = error AS $$
    SELECT trim(line) FROM cbo.explain(query, 'COSTS OFF') line WHERE line ~ '^  (Hint|Rewrite):'
$$;
\set two 'i.kind FROM sales s JOIN items i ON i.id = s.item'
\set star 'i.kind FROM sales s, items i, stores t, days d WHERE i.id = s.item AND t.id = s.store AND d.id = s.day'
\set outer 'i.kind FROM sales s LEFT JOIN items i ON i.id = s.item LEFT JOIN stores t ON t.id = i.kind'

-- Sides and algorithms
SELECT try('SELECT ' || :'two');
SELECT try('SELECT /*+ MAPJOIN(s) */ ' || :'two');
SELECT try('/*+ streamtable(I) */ SELECT ' || :'two');
SELECT try('SELECT ' || :'two' || ' WHERE s.id = 7');
SELECT try('SELECT /*+ MAPJOIN(i) */ ' || :'two' || ' WHERE s.id = 7');
SELECT try('SELECT /*+ MAPJOIN(s) */ s.id FROM sales s LEFT JOIN items i ON i.kind = s.item');
SELECT try('SELECT /*+ MAPJOIN(s) */ s.id FROM sales s FULL JOIN items i ON i.id = s.item');
SELECT joins('UPDATE /*+ MAPJOIN(s) */ sales s SET day = kind FROM items i WHERE i.id = s.item');
SELECT joins('MERGE /*+ MAPJOIN(s) */ INTO sales s USING items i ON i.id = s.item WHEN MATCHED THEN DELETE');
SELECT joins('INSERT INTO sales SELECT /*+ MAPJOIN(sales) */ sales.* FROM sales JOIN items i ON i.id = item');

-- MAPJOIN overrides the threshold, but not the server's limit on memory
CREATE FUNCTION strategy(query text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s, batched: %s', node ->> 'Strategy', (node -> 'Batches')::int > 1)
    FROM nodes(query, 'ANALYZE') node WHERE node ->> 'Operation' = 'Join'
$$;
SET cbo.mapjoin_size = '64kB';
SET enable_mergejoin = off;
SET enable_nestloop = off;
SELECT strategy('SELECT /*+ STREAMTABLE(i) */ ' || :'two');
SELECT strategy('SELECT /*+ MAPJOIN(s) */ ' || :'two');
SET work_mem = '64kB';
SELECT strategy('SELECT /*+ MAPJOIN(s) */ ' || :'two');
RESET work_mem;
RESET enable_mergejoin;
RESET enable_nestloop;
RESET cbo.mapjoin_size;
SET cbo.auto_convert_join = off;
SELECT strategy('SELECT /*+ MAPJOIN(i) */ ' || :'two');
RESET cbo.auto_convert_join;

-- Orders: whole, bushy with a cross join, partial, and among outer joins
SELECT try('SELECT /*+ JOIN_ORDER(d, s, i, t) STREAMTABLE(d) */ ' || :'star');
SELECT try('SELECT /*+ JOIN_ORDER(s i (t d)) MAPJOIN(i) STREAMTABLE(s) */ ' || :'star') ~ '^\(\(s hash i\) hash \([td] nested [td]\)\)$';
SELECT try('SELECT /*+ JOIN_ORDER(i, s) MAPJOIN(s) */ ' || :'star') ~ '\(i hash s\)';
SELECT try('SELECT /*+ JOIN_ORDER(s, i, t), MAPJOIN(i, t) */ ' || :'outer');
SELECT try('SELECT /*+ JOIN_ORDER(i, t, s), MAPJOIN(s, t) */ ' || :'outer');
SET cbo.costmodel_extended = off;
SET cbo.join_shape = left_deep;
SELECT try('SELECT /*+ JOIN_ORDER(d, s, i, t) STREAMTABLE(d) */ ' || :'star');
RESET cbo.costmodel_extended;
RESET cbo.join_shape;

-- Wide joins, under each strategy
CREATE FUNCTION chain(width int, hints text) RETURNS text LANGUAGE sql AS $$
    SELECT format('SELECT /*+ %s */ t1.id FROM stores t1 ', hints)
           || string_agg(format('JOIN stores t%s ON t%1$s.id + 1 = t%s.id + 1', i, i - 1), ' ')
    FROM generate_series(2, width) i
$$;
SET cbo.planning_budget = '10s';
SELECT width, plan #>> '{CBO,Searches,0,Strategy}' = 'exact' AS is_exact,
       shape ~ '^\(+t5 hash t2\) \w+ t7\)' AND shape ~ 'hash t3\)'
FROM unnest('{7,20,100}'::int[]) width,
     explained(chain(width, 'JOIN_ORDER(t5 t2 t7) STREAMTABLE(t5) MAPJOIN(t2, t3)')) plan,
     joins_of(plan -> 'Plan') shape;
SELECT translate(joins(chain(30, format('STREAMTABLE(t30) JOIN_ORDER(%1$s, %2$s) MAPJOIN(%2$s)', 't30',
                                        string_agg('t' || i, ' ')))), '()', '')
FROM generate_series(29, 1, -1) i;
RESET cbo.planning_budget;

-- Row counts: of a table, a join, what contains them, a function, and a partitioned table
CREATE TABLE parts (id int) PARTITION BY HASH (id);
CREATE TABLE parts_0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parts SELECT generate_series(0, 199);
CALL gather('parts');
SELECT estimate('SELECT /*+ ROW_COUNT(items, 7) */ * FROM items');
SELECT sources('SELECT /*+ ROW_COUNT(items, 7) */ * FROM items');
SELECT estimate('SELECT /*+ ROW_COUNT(s, i, 1.5e6) */ ' || :'two');
SELECT round(estimate('SELECT /*+ ROW_COUNT(i, 20) */ ' || :'star') / estimate('SELECT ' || :'star') * 100);
SELECT round(estimate('SELECT /*+ ROW_COUNT(s t 200) */ ' || :'star') / 100) * 100;
SELECT estimate('SELECT /*+ ROW_COUNT(i, 1) */ ' || :'outer') = estimate('SELECT ' || :'outer');
SELECT estimate('SELECT /*+ ROW_COUNT(g, 12345) */ * FROM unnest(ARRAY[1, 2]) g');
SELECT estimate('SELECT /*+ ROW_COUNT(parts, 5000) */ * FROM parts') BETWEEN 4999 AND 5001;
SELECT try('SELECT /*+ ROW_COUNT(s, 1) */ ' || :'two') ~ '^\(s nested|hash s';
SET cbo.estimator = postgres;
SELECT estimate('SELECT /*+ ROW_COUNT(s, i, 3) */ ' || :'two');
RESET cbo.estimator;

-- NO_CBO gives PostgreSQL's own plan, costs and all
CREATE FUNCTION stock_plan(query text) RETURNS jsonb LANGUAGE sql SET cbo.enable = off AS $$
    SELECT explained(query) -> 'Plan'
$$;
\set skewed '* FROM sales a JOIN sales b USING (id) WHERE a.store = 1 AND a.item = 1 AND b.day = 1'
SELECT explained(hint || 'SELECT ' || :'skewed') -> 'Plan' = stock_plan('SELECT ' || :'skewed')
FROM unnest(ARRAY['', '/*+ NO_CBO */']) hint;
SELECT report('SELECT /*+ no_cbo() MAPJOIN(s) */ ' || :'two');

-- Names
CREATE VIEW sold AS SELECT s.*, i.kind FROM sales s JOIN items i ON i.id = s.item;
SELECT try('SELECT /*+ MAPJOIN("S ""1") */ 1 FROM sales "S ""1" JOIN items "s" ON s.id = item');
SELECT try('SELECT /*+ MAPJOIN(S) */ 1 FROM sales "S" JOIN items s ON s.id = item');
SELECT try(format('SELECT /*+ MAPJOIN(%sx) */ 1 FROM sales %1$s JOIN items i ON i.id = item', repeat('a', 63))) ~ 'hash a';
SELECT try('SELECT /*+ MAPJOIN(v, v.s) */ kind FROM sold v JOIN stores s ON s.id = v.store');
SELECT try('WITH w AS (TABLE sold) SELECT /*+ MAPJOIN(w) */ kind FROM w JOIN stores t ON t.id = store');
SELECT try('SELECT /*+ MAPJOIN(j) */ kind FROM (sales JOIN items i ON i.id = item) j JOIN stores t ON t.id = store');
SELECT try('SELECT /*+ MAPJOIN(q) */ 1 FROM (SELECT * FROM sales OFFSET 0) q JOIN items i ON i.id = item');

-- A hint after SELECT looks at its own level first
SELECT try('SELECT /*+ MAPJOIN(i) */ ' || :'two' || ' UNION ALL SELECT /*+ MAPJOIN(s) */ ' || :'two')
       ~ '^\(s hash i\) \+ \(i_1 hash s_1\)$';
SELECT try('SELECT 1 FROM stores s JOIN (SELECT /*+ MAPJOIN(s) */ kind FROM sales s JOIN items i ON i.id = item OFFSET 0) q ON kind = s.id')
       ~ '\(i hash s_1\)';
SELECT try('SELECT /*+ MAPJOIN(s) */ s.day FROM sales s JOIN (SELECT s.id FROM stores s OFFSET 0) q ON q.id = store GROUP BY s.day') ~ 'hash s\)';
SELECT try('SELECT 1 FROM items i WHERE EXISTS (SELECT /*+ MAPJOIN(s) */ FROM sales s WHERE s.day = i.id)');

-- What only looks like a hint
SELECT try($q$SELECT '/*+ X */', E'\'/*+ X */', $$/*+ X */$$, $a$ $$ /*+ X */ $a$, U&'/*+ X */' AS "/*+ X */",
                     /* /*+ X */ */ /* + X */ -- /*+ X */
                     $q$ || :'two');
SET standard_conforming_strings = off;
SET escape_string_warning = off;
SELECT try($q$SELECT '\'/*+ X */', /*+ MAPJOIN(s) */ $q$ || :'two');
RESET standard_conforming_strings;

-- Bad hints are named, and the good ones beside them still count
SELECT try('SELECT /*+ FASTER(s) MAPJOIN() STREAMTABLE(s, i) ROW_COUNT(s, -1) ROW_COUNT(s, 1,000) MAPJOIN(s) JOIN_ORDER(s, s) HashJoin(s i) MAPJOIN(i */ ' || :'two');
SELECT try('SELECT /*+ MAPJOIN(sales, "S", s.i, s) */ ' || :'two');
SELECT try('/*+ MAPJOIN(s) */ SELECT ' || :'two' || ' UNION ALL SELECT ' || :'two') IS NOT NULL;
SELECT try('SELECT /*+ MAPJOIN(s, i) STREAMTABLE(s) ROW_COUNT(s 5) ROW_COUNT(s 6) */ ' || :'two');
SELECT try('SELECT /*+ JOIN_ORDER(s, i) JOIN_ORDER(s, t) STREAMTABLE(i) STREAMTABLE(d) */ ' || :'star') ~ '^\(+i \w+ s\)';
SELECT try('SELECT /*+ JOIN_ORDER(s, t) */ ' || :'outer') <> 'WRONG ANSWER';
SELECT try('SELECT /*+ MAPJOIN(t) */ 1 FROM stores t JOIN days d ON t.id < d.id') <> 'WRONG ANSWER';
SELECT try('SELECT /*+ MAPJOIN(stores) */ 1 FROM stores');
SELECT try('SELECT /*+ JOIN_ORDER(t, d) */ (SELECT max(id) FROM days d) FROM stores t');
SET join_collapse_limit = 1;
SELECT try('SELECT /*+ JOIN_ORDER(s, t) MAPJOIN(s) STREAMTABLE(t) */ 1 FROM sales s JOIN items i ON i.id = item JOIN stores t ON t.id = store');
RESET join_collapse_limit;
SET enable_hashjoin = off;
SELECT try('SELECT /*+ MAPJOIN(s) */ ' || :'two') !~ 'hash';
RESET enable_hashjoin;

-- Limits
SELECT right(report(format('SELECT /*+ %s */ 1', repeat('x', 40000))), 60);
SELECT right(report(format('SELECT /*+ JOIN_ORDER(%s) */ 1', repeat('(', 100) || repeat(')', 100))), 60);
SELECT right(report(format('SELECT /*+ JOIN_ORDER(%s) */ 1', repeat('t ', 257))), 60);
SELECT count(*), min(line) FROM report(format('SELECT /*+ %s */ 1', repeat('x ', 2000))) line WHERE line ~ 'Hint';
SELECT count(*), min(line) FROM report(format('SELECT %s 1', repeat('/*+x*/', 100))) line WHERE line ~ 'Hint';

-- Each of several statements has its own, inside EXPLAIN too
\set VERBOSITY terse
DO $do$ BEGIN EXECUTE $$
    SELECT /*+ one */ 1; /*+ two */ SELECT ';'; SELECT 3; /*+ four */ -- ;
    SELECT 4; EXPLAIN /*+ five */ SELECT 5; /*+ six */ EXPLAIN SELECT 6; EXPLAIN SELECT 7
$$; END $do$;
\set VERBOSITY default

-- Prepared statements, cursors, CREATE TABLE AS, and functions
PREPARE before (int) AS /*+ MAPJOIN(s) */ SELECT :two WHERE s.day > $1;
SELECT joins('EXECUTE before(3)');
SET plan_cache_mode = force_generic_plan;
SELECT joins('EXECUTE before(3)');
RESET plan_cache_mode;
DEALLOCATE before;
SELECT joins('DECLARE c CURSOR FOR SELECT /*+ MAPJOIN(s) */ ' || :'two');
SELECT joins('CREATE TABLE copied AS SELECT /*+ MAPJOIN(s) */ ' || :'two');
DO $$
DECLARE
    n int;
BEGIN
    SELECT /*+ MAPJOIN(s, first) */ count(*) INTO n FROM sales s JOIN items i ON i.id = s.item;
    PERFORM /*+ MAPJOIN(s, second) */ FROM sales s JOIN items i ON i.id = s.item;
    n := (SELECT /*+ MAPJOIN(s, third) */ count(*) FROM sales s JOIN items i ON i.id = s.item);
    EXECUTE '/*+ MAPJOIN(s, fourth) */ SELECT FROM sales s JOIN items i ON i.id = s.item';
END $$;

-- Before the first word of a query, where PL/pgSQL drops them. An unknown hint shows that it was read.
\set VERBOSITY terse
CREATE FUNCTION hinted() RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE
    n int;
    r record;
    bound CURSOR FOR /*+ of_bound_cursor */ SELECT 1;
    unbound refcursor;
BEGIN
    /*+ of_select_into */ SELECT count(*) INTO n FROM days;
    SELECT count(*) INTO n FROM days;
    /*+ of_perform */
    -- Between the two.
    PERFORM FROM days; /*+ of_update */ UPDATE days SET id = 0 WHERE id < 0;
    RAISE DEBUG '/*+ in_a_string */'; PERFORM FROM stores;
    IF n > 0 THEN /*+ in_branch */ PERFORM FROM items; END IF;
    FOR r IN /*+ of_loop */ SELECT 2 LOOP PERFORM 3; END LOOP;
    FOR r IN bound LOOP END LOOP;
    OPEN unbound FOR /*+ of_open */ SELECT 4;
    RETURN QUERY /*+ of_return */ SELECT /*+ and_inside */ 5;
END $$;
SELECT hinted();
DO $$ BEGIN
    DO $inner$ BEGIN /*+ of_inner_block */ PERFORM FROM days; END $inner$;
    /*+ of_outer_block */ PERFORM FROM days;
END $$;
CREATE OR REPLACE FUNCTION hinted() RETURNS SETOF int LANGUAGE plpgsql AS $$
BEGIN PERFORM FROM days; END $$;
SELECT hinted();
CREATE OR REPLACE FUNCTION hinted() RETURNS SETOF int LANGUAGE plpgsql AS $$
BEGIN /*+ added_later */ PERFORM FROM days; END $$;
SELECT hinted();
DROP FUNCTION hinted;
DO $$
DECLARE
    plan jsonb;
BEGIN
    /*+ MAPJOIN(s) */ EXPLAIN (FORMAT JSON) SELECT FROM sales s JOIN items i ON i.id = s.item INTO plan;
    RAISE NOTICE '%', joins_of(plan -> 0 -> 'Plan');
END $$;

-- EXECUTE takes none
PREPARE plain AS SELECT 1;
/*+ NO_CBO */ EXECUTE plain;
SELECT joins('/*+ MAPJOIN(s) */ EXECUTE plain');
DEALLOCATE plain;
\set VERBOSITY default

-- A function that runs during planning neither takes the statement's hints nor ends them
CREATE FUNCTION folded() RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT count(*) FROM sales s JOIN items i ON i.id = s.item);
END $$;
SELECT try('SELECT /*+ MAPJOIN(s) */ folded(), ' || :'two');

-- Rewrites go on where the hints survive them, and are held back where not
SET cbo.force_rewrites = on;
\set grouped 'kind, count(*) FROM sales s JOIN items i ON i.id = s.item GROUP BY kind'
SELECT substring(report('SELECT /*+ MAPJOIN(s) */ ' || :'grouped') FROM '^[^;]*used|aggregate pushdown');
SELECT try('SELECT /*+ MAPJOIN(s) */ ' || :'grouped');
\set distinct 'DISTINCT i.kind FROM items i JOIN sales s ON s.item = i.id JOIN stores t ON t.id = i.kind'
SELECT bool_or(line ~ 'semi-join') FROM report('SELECT ' || :'distinct') line;
SELECT try('SELECT /*+ JOIN_ORDER(s, t) */ ' || :'distinct') ~ '\([st] nested [st]\)';
RESET cbo.force_rewrites;
SELECT try('SELECT /*+ MAPJOIN(i) */ s.id FROM sales s JOIN items i ON i.id = s.item ORDER BY s.id LIMIT 1');

-- Parallel plans obey too
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT try('SELECT /*+ MAPJOIN(b) */ count(*) FROM sales a JOIN sales b ON a.id = b.id + 1');
SELECT jsonb_path_query_array(explained('SELECT /*+ MAPJOIN(b) */ count(*) FROM sales a JOIN sales b ON a.id = b.id + 1'),
                              'strict $.Plan.** ? (@."Parallel Aware" == true)."Node Type"');
SET max_parallel_workers_per_gather = 0;

-- EXPLAIN
SELECT report('SELECT /*+ MAPJOIN(i) ROW_COUNT(s, 19000) SLOWER */ ' || :'two');
SELECT report('SELECT /*+ MAPJOIN(s) */ i.kind FROM sales s JOIN items i ON i.id = s.id WHERE i.id < 5');
SELECT hint - 'Cost Ratio', (hint -> 'Cost Ratio')::float8 > 1.5
FROM jsonb_array_elements(explained('SELECT /*+ MAPJOIN(s, x) */ i.kind FROM sales s JOIN items i ON i.id = s.id WHERE i.id < 5')
                          #> '{CBO,Hints}') hint;

-- With pg_cbo off a hint is a comment
SET cbo.enable = off;
SELECT /*+ NONSENSE */ 1;
RESET cbo.enable;

-- Attached hints
SELECT cbo.query_id('SELECT ' || :'two' || ' WHERE s.day > 3') AS id \gset
SELECT cbo.attach_hints(:id, 'MAPJOIN(s)', 'a note');
SELECT joins('SELECT ' || :'two' || ' WHERE s.day > 5');
SELECT joins('SELECT ' || :'two' || ' WHERE s.day < 45');
SELECT regexp_replace(report('SELECT /*+ MAPJOIN(i) */ ' || :'two' || ' WHERE s.day > 5'), 'used; the opt.*', 'used');
SELECT query_id = :id, hints, note FROM cbo.attached_hints;
BEGIN;
SELECT cbo.attach_hints(:id, 'NO_CBO');
SELECT explained('SELECT ' || :'two' || ' WHERE s.day > 5') #>> '{CBO,Reason}';
ROLLBACK;
SELECT joins('SELECT ' || :'two' || ' WHERE s.day > 5');
SELECT cbo.attach_hints(:id, 'MAPJOIN(s');
SELECT cbo.attach_hints(:id, 'SeqScan(s)');
SELECT cbo.attach_hints(:id, '/*+ MAPJOIN(s) */');
SELECT cbo.attach_hints(:id, repeat('NO_CBO ', 5000));
SELECT cbo.attach_hints(NULL, 'NO_CBO');
SELECT cbo.query_id('SELECT 1; SELECT 2');
SELECT 'hints for ' || :id AS function \gset
\set VERBOSITY sqlstate
CREATE ROLE regress_hinter;
SET ROLE regress_hinter;
SELECT cbo.attach_hints(:id, 'NO_CBO');
SELECT cbo.detach_hints(:id);
DROP FUNCTION cbo.:"function";
RESET ROLE;
\set VERBOSITY default
SELECT cbo.detach_hints(:id), cbo.detach_hints(:id), cbo.detach_hints(NULL);
SELECT joins('SELECT ' || :'two' || ' WHERE s.day > 5');

-- Another role's function is not believed, and a role that is granted attach_hints replaces it
GRANT CREATE ON SCHEMA cbo TO regress_hinter;
GRANT SELECT ON sales, items TO regress_hinter;
GRANT EXECUTE ON FUNCTION cbo.attach_hints TO regress_hinter;
SET ROLE regress_hinter;
CREATE FUNCTION cbo.:"function"() RETURNS record LANGUAGE sql AS $$SELECT 'MAPJOIN(s)', NULL, NULL, NULL$$;
SELECT count(*), joins('SELECT ' || :'two' || ' WHERE s.day > 5') FROM cbo.attached_hints;
SELECT cbo.attach_hints(:id, 'MAPJOIN(s)');
SELECT note IS NULL, attached_by = session_user, joins('SELECT ' || :'two' || ' WHERE s.day > 5')
FROM cbo.attached_hints;
RESET ROLE;
DROP OWNED BY regress_hinter;
DROP ROLE regress_hinter;

-- Any text comes back as it was given
CREATE TABLE notes AS SELECT * FROM unnest(ARRAY['', 'NULL', '''', '''''', '\', '\''', E'a\n'', ''$$',
                                                 repeat(md5('long'), 5000)]) WITH ORDINALITY n (note, id);
SET DateStyle = 'SQL, DMY';
BEGIN;
SELECT count(cbo.attach_hints(-id, 'MAPJOIN("it''s \")', note)) FROM notes;
SET DateStyle = 'SQL, MDY';
SELECT count(*), min(hints), bool_and(attached_at = now())
FROM cbo.attached_hints JOIN notes USING (note) WHERE query_id = -id;
COMMIT;

\i :teardown
