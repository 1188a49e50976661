CREATE EXTENSION pg_cbo;
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse

CREATE FUNCTION removed(query text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(rewrite ->> 'Detail', '; '), 'nothing')
    FROM cbo.explain(query, 'FORMAT JSON') AS plan,
         jsonb_array_elements(plan::jsonb -> 0 -> 'CBO' -> 'Rewrites') AS rewrite
    WHERE rewrite ->> 'Name' = 'join elimination'
$$;

CREATE TABLE owners (id int PRIMARY KEY, name text);
CREATE TABLE pets (id int PRIMARY KEY, owner_id int CONSTRAINT owned REFERENCES owners ON DELETE CASCADE);
INSERT INTO owners VALUES (1, 'Ann'), (2, 'Bo'), (3, 'Cy');
INSERT INTO pets VALUES (1, 1), (2, 1), (3, 2), (4, NULL);
CREATE VIEW homes AS SELECT p.id, o.id AS owner_id, o.name FROM pets p JOIN owners o ON o.id = p.owner_id;
CREATE ROLE regress_rely_reader;
GRANT SELECT ON pets TO regress_rely_reader;
\set count 'SELECT count(*) FROM pets p JOIN owners o ON o.id = p.owner_id'

SELECT removed(:'count');
COMMENT ON CONSTRAINT owned ON pets IS 'every pet has a home';
SELECT cbo.rely('pets', 'owned');
SELECT cbo.rely('pets', 'owned', true);
SELECT obj_description(oid) FROM pg_constraint WHERE conname = 'owned';
SELECT removed(:'count');
:count;
SELECT removed('SELECT owner_id FROM homes WHERE owner_id > 1'), removed('SELECT name FROM homes');
SELECT id, owner_id FROM homes WHERE owner_id > 1;
SELECT removed(:'count' || ' WHERE o.name = ''Bo'''), removed('SELECT 1 FROM homes FOR UPDATE');
SELECT removed('SELECT 1 FROM owners o LEFT JOIN pets p ON o.id = p.owner_id');

-- A limit goes below the join, and the pet without an owner does not use it up.
SET cbo.force_rewrites = on;
\set last 'SELECT p.id, o.name FROM pets p JOIN owners o ON o.id = p.owner_id'
SELECT line FROM cbo.explain(:'last' || ' ORDER BY 1 DESC LIMIT 1') AS line WHERE line ~ 'limit pushdown';
:last ORDER BY 1 DESC LIMIT 1;
SELECT count(*) FROM cbo.explain(:'last' || ' AND o.name <> ''Bo'' ORDER BY 1 DESC LIMIT 1') AS line
WHERE line ~ 'limit pushdown';
:last AND o.name <> 'Bo' ORDER BY 1 DESC LIMIT 1;
RESET cbo.force_rewrites;

-- The removed table's privileges and policies still count.
SET ROLE regress_rely_reader;
:count;
SELECT cbo.rely('pets', 'owned', false);
RESET ROLE;
GRANT SELECT ON owners TO regress_rely_reader;
ALTER TABLE owners ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_bo ON owners USING (id = 2);
PREPARE housed AS :count;
EXECUTE housed;
SET ROLE regress_rely_reader;
EXECUTE housed;
RESET ROLE;
ALTER TABLE owners DISABLE ROW LEVEL SECURITY;

-- Inside a statement the key is broken: the owner has gone, and the pets have not yet.
CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    prepared bigint;
BEGIN
    EXECUTE 'EXECUTE housed' INTO prepared;
    RAISE NOTICE '% pets, % housed, % by the prepared statement', (SELECT count(*) FROM pets),
        (SELECT count(*) FROM homes), prepared;
    RETURN NULL;
END $$;
CREATE TRIGGER "A" AFTER DELETE ON owners FOR EACH ROW EXECUTE FUNCTION report();
BEGIN;
EXECUTE housed;
DELETE FROM owners WHERE id = 1;
EXECUTE housed;
ROLLBACK;
DROP FUNCTION report CASCADE;

-- A transaction with one snapshot can see orphans of its own making.
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT removed(:'count');
DELETE FROM owners WHERE id = 3;
SELECT removed(:'count');
ROLLBACK;

-- An orphan shows which plan a prepared statement runs: 4 without the join, 3 with it.
SET session_replication_role = replica;
INSERT INTO pets VALUES (5, 99);
RESET session_replication_role;
EXECUTE housed;
SELECT cbo.rely('pets', 'owned', false);
SELECT obj_description(oid) FROM pg_constraint WHERE conname = 'owned';
EXECUTE housed;
SELECT cbo.rely('pets', 'owned');
EXECUTE housed;
COMMENT ON CONSTRAINT owned ON pets IS NULL;
EXECUTE housed;
SELECT cbo.rely('pets', 'owned', false);
EXECUTE housed;
COMMENT ON CONSTRAINT owned ON pets IS '[pg_cbo: rely]';
EXECUTE housed;
ALTER TABLE pets ALTER CONSTRAINT owned DEFERRABLE;
EXECUTE housed;
SELECT cbo.rely('pets', 'owned');
ALTER TABLE pets ALTER CONSTRAINT owned NOT DEFERRABLE;
EXECUTE housed;
ALTER TABLE pets DROP CONSTRAINT owned;
EXECUTE housed;
ALTER TABLE pets ADD CONSTRAINT owned FOREIGN KEY (owner_id) REFERENCES owners NOT VALID;
SELECT cbo.rely('pets', 'owned');
DELETE FROM pets WHERE id = 5;
ALTER TABLE pets VALIDATE CONSTRAINT owned;
SELECT removed(:'count');

SELECT cbo.rely('pets', 'pets_pkey');
SELECT cbo.rely('pets', 'missing');
SELECT cbo.rely('homes', 'owned');
SELECT cbo.rely('pets', NULL);

-- Keys of several columns, partitions, and values that are equal but not the same.
CREATE TABLE prices (shop int, price numeric, PRIMARY KEY (shop, price)) PARTITION BY LIST (shop);
CREATE TABLE prices_1 PARTITION OF prices FOR VALUES IN (1);
CREATE TABLE prices_2 PARTITION OF prices FOR VALUES IN (2);
CREATE TABLE tags (shop int, price numeric, CONSTRAINT priced FOREIGN KEY (shop, price) REFERENCES prices);
INSERT INTO prices VALUES (1, 1.0), (1, 2), (2, 2);
INSERT INTO tags VALUES (1, 1.00), (2, 2), (7, NULL);
SELECT cbo.rely('tags', 'priced');
SELECT removed('SELECT t.* FROM tags t JOIN prices p USING (shop, price)');
SELECT t.* FROM tags t JOIN prices p USING (shop, price) ORDER BY 1;
SELECT removed('SELECT p.price FROM tags t JOIN prices p USING (shop, price)'),
       removed('SELECT t.* FROM tags t JOIN prices p USING (shop)'),
       removed('SELECT t.* FROM tags t JOIN prices_1 p USING (shop, price)');

-- A unique index under another collation admits two partners. Without ICU, "C" stands in.
DO $$ BEGIN
    SET LOCAL client_min_messages = warning;
    CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION caseless FROM "C";
END $$;
CREATE TABLE breeds (name text COLLATE caseless NOT NULL);
CREATE UNIQUE INDEX ON breeds (name COLLATE "C");
CREATE TABLE dogs (breed text COLLATE caseless CONSTRAINT bred REFERENCES breeds (name));
INSERT INTO breeds VALUES ('pug'), ('Pug');
INSERT INTO dogs VALUES ('pug');
SELECT cbo.rely('dogs', 'bred');
SELECT count(*) = 1 + ('a' = 'A' COLLATE caseless)::int FROM dogs JOIN breeds ON name = breed;

DROP VIEW homes;
DROP TABLE pets, owners, tags, prices, dogs, breeds;
DROP COLLATION caseless;
DROP FUNCTION removed;
DROP ROLE regress_rely_reader;
DROP EXTENSION pg_cbo;
