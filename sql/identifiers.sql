\getenv directory PG_ABS_SRCDIR
\set setup :directory '/sql/include/setup.sql'
\i :setup

-- Each name serves as a schema, table, column, alias, constraint and materialized view.
CREATE TABLE names (label text, name text);
INSERT INTO names VALUES
    ('plain', 'plain'), ('keyword', 'select'), ('capitals and spaces', ' Two Words '), ('dot', 'a.b'),
    ('quotes', $$it's "x"); --$$), ('backslashes', $$a\"b\l\$$), ('lines', E'a\nb\r\tc'),
    ('percent', '%s%n%1$I'), ('comment end', 'a*/, 1 / 0 /*'), ('comment start', 'a/*b'),
    ('hint', '/*+ NO_CBO */'), ('markup', '<a>&amp;{}[],:'), ('dollars', '$$ $1'),
    ('not ASCII', 'é日本'), ('long', repeat('x', 62) || '"');
SET client_min_messages = warning;

CREATE FUNCTION as_text(query text, options text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(line, E'\n') FROM cbo.explain(query, options) AS line
$$;

-- Every line is a known statement of the language, once its strings are taken out.
CREATE FUNCTION is_dot(graph text) RETURNS bool LANGUAGE sql AS $$
    SELECT bool_and(line ~ '^(digraph plan \{|\}|  (graph|node|edge|n\d+( -> n\d+)?) \[[A-Za-z0-9=,. ]*\];)?$')
    FROM regexp_split_to_table(regexp_replace(graph, '"([^"\\\n]|\\["\\l])*"', '', 'g'), '\n') AS line
$$;
SELECT is_dot(E'  n1 [label="a\\"b"];'), is_dot(E'  n1 [label="a"b"];'), is_dot(E'  n1 [label="a\nb"];');

-- Lists what works, and undoes it all.
CREATE FUNCTION try(name text) RETURNS text LANGUAGE plpgsql AS $body$
DECLARE
    i text := quote_ident(name);
    t text := format('%I.%1$I', name);
    k text := format('%I.%I', name, 'k' || right(name, -1));
    m text := format('%I.%I', name, 'm' || right(name, -1));
    query text := format('SELECT %1$s.%1$s FROM %2$s %1$s JOIN %3$s k USING (%1$s)', i, t, k);
    wrong text := format('SELECT * FROM %s %s WHERE n %% 1 = 0', t, i);
    remedy jsonb;
    works text[];
BEGIN
    EXECUTE format($$
        CREATE SCHEMA %1$s;
        CREATE TABLE %3$s (%1$s int PRIMARY KEY);
        CREATE TABLE %2$s (%1$s int NOT NULL CONSTRAINT %1$s REFERENCES %3$s, n int);
        INSERT INTO %3$s SELECT generate_series(0, 9);
        INSERT INTO %2$s SELECT i %% 10, i FROM generate_series(1, 1000) AS i;
        CREATE MATERIALIZED VIEW %4$s AS SELECT %1$s, sum(n) AS total FROM %2$s GROUP BY 1$$, i, t, k, m);

    -- Advice can be pasted as it stands.
    SET LOCAL cbo.sampling_effort = 0;
    FOR remedy IN SELECT jsonb_array_elements(explained(wrong, 'ANALYZE') #> '{CBO,Remedies}') LOOP
        IF remedy ->> 'Kind' = 'statistics' THEN
            EXECUTE remedy ->> 'Statement';
            works := works || (SELECT 'gather' FROM cbo.describe(t::regclass)
                               WHERE column_name = name AND ndv = 10);
        ELSIF remedy ->> 'Kind' = 'hint' THEN
            works := works || CASE estimate(remedy ->> 'Statement' || wrong) WHEN 1000 THEN 'hint'
                                   ELSE 'BROKEN HINT' END;
        END IF;
    END LOOP;

    SET LOCAL cbo.force_rewrites = on;
    works := works || ARRAY[
        (SELECT 'JSON' WHERE explained(query, 'ANALYZE, VERBOSE') #> '{CBO,Tables}'
                             @> jsonb_build_array(jsonb_build_object('Schema', name, 'Relation Name', name, 'Alias', name))),
        (SELECT 'DOT' WHERE is_dot(as_text(query, 'ANALYZE, VERBOSE, FORMAT DOT'))),
        (SELECT 'text' WHERE strpos(as_text(query, 'ANALYZE, VERBOSE'), 'Table: ' || t) > 0),
        (SELECT 'compare' FROM cbo.compare(query, true) HAVING bool_or(strpos(pg_cbo, i) > 0)),
        (SELECT 'export' FROM cbo.export_stats(t::regclass, ARRAY[name], 0) WHERE ndv = 10)];

    PERFORM cbo.attach_hints(cbo.query_id(wrong), format('ROW_COUNT(%s, 77)', i));
    works := works || (SELECT 'attach' WHERE estimate(wrong) = 77);
    PERFORM cbo.rely(t::regclass, name);
    works := works || (SELECT 'rely' WHERE algorithms(query) IS NULL AND answer(query) = stock_answer(query));
    PERFORM cbo.enable_rewrite(m::regclass);
    query := format('SELECT %s, sum(n) FROM %s GROUP BY 1', i, t);
    works := works || (SELECT 'view' WHERE explained(query) #>> '{CBO,Rewrites,0,Name}' = 'materialized view'
                                       AND is_dot(as_text(query, 'FORMAT DOT')) AND answer(query) = stock_answer(query));
    PERFORM cbo.exclude_column(t::regclass, name);
    works := works || (SELECT 'exclude' FROM cbo.describe(t::regclass) WHERE column_name = name AND ndv IS NULL);
    RAISE USING MESSAGE = array_to_string(works, ' ');
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $body$;

-- No comment can hold a name with a comment's mark in it, so no hint is advised for one.
SET compute_query_id = on;
SELECT try(name), string_agg(label, ', ' ORDER BY label COLLATE "C") FROM names GROUP BY 1 ORDER BY count(*) DESC;

\i :teardown
