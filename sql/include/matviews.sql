\set ECHO none
-- What the tests of materialized views share.
CREATE TABLE region (id int PRIMARY KEY, name text NOT NULL);
CREATE TABLE shop (id int PRIMARY KEY, region int NOT NULL, city varchar(20), size numeric);
CREATE TABLE product (id int PRIMARY KEY, kind text, weight int);
CREATE TABLE sale (id int PRIMARY KEY, shop int NOT NULL, product int, day date NOT NULL,
                   units int, price numeric(8, 2), rate float8, at timestamptz);
INSERT INTO region VALUES (0, 'north'), (1, 'south'), (2, 'west');
INSERT INTO shop SELECT i, i % 3, nullif('city ' || i % 4, 'city 3'), round(i % 2, i % 3)
FROM generate_series(1, 12) i;
INSERT INTO product SELECT i, nullif('kind ' || i % 5, 'kind 4'), nullif(i % 7, 0)
FROM generate_series(1, 20) i;
INSERT INTO sale
SELECT i, 1 + i % 12, nullif(i % 21, 0), date '2020-01-01' + i % 5 * 200, nullif(i % 11, 0),
       nullif(i % 13, 0) * 1.25, i % 8 / 4.0, timestamptz '2020-01-01 UTC' + i % 50 * interval '1 h'
FROM generate_series(1, 6000) i;
CALL gather('region', 'shop', 'product', 'sale');

CREATE FUNCTION views_used(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(r ->> 'Detail', ' + '), 'tables')
    FROM jsonb_array_elements(explained(query) #> '{CBO,Rewrites}') r
    WHERE r ->> 'Name' = 'materialized view'
$$;
CREATE FUNCTION why_not(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%s: %s', v ->> 'Name', v ->> 'Detail'), '; ' ORDER BY v ->> 'Name')
    FROM jsonb_array_elements(explained(query, 'VERBOSE') #> '{CBO,Views Not Used}') v
$$;

-- As text, so that scales count too.
CREATE FUNCTION result_of(query text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    r record;
    found text[] := '{}';
BEGIN
    FOR r IN EXECUTE query LOOP
        found := found || r::text;
    END LOOP;
    RETURN ARRAY(SELECT unnest(found) ORDER BY 1);
END $$;
CREATE FUNCTION stock_result_of(query text) RETURNS text[] LANGUAGE sql STABLE
SET cbo.enable = off AS 'SELECT result_of(query)';

CREATE FUNCTION served(query text) RETURNS text LANGUAGE sql AS $$
    SELECT format('%s, %s rows%s', views_used(query), cardinality(ours),
                  CASE WHEN ours <> stock_result_of(query) THEN ', WRONG' END)
    FROM result_of(query) ours
$$;

CREATE PROCEDURE offer(name text, query text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE MATERIALIZED VIEW %I WITH (autovacuum_enabled = off) AS %s', name, query);
    PERFORM cbo.enable_rewrite(quote_ident(name)::regclass);
END $$;
\set ECHO all
