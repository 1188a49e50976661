CREATE EXTENSION pg_cbo;

-- The names of the database and of the role vary with the installation.
SELECT current_database() AS database, current_user AS owner \gset
CREATE VIEW status AS
SELECT scope, active, detail,
       replace(replace(remedy, 'DATABASE ' || quote_ident(current_database()), 'DATABASE db'),
               'ROLE ' || quote_ident(session_user), 'ROLE me') AS remedy
FROM cbo.status() WHERE scope <> 'background updater';
GRANT SELECT ON status TO PUBLIC;
\pset format unaligned

SELECT * FROM status;

SET cbo.enable = off;
SELECT * FROM status WHERE scope = 'this session';
RESET cbo.enable;

-- A new session lacks pg_cbo until something loads it.
\c
EXPLAIN (CBO) SELECT 1;
SELECT * FROM status WHERE scope = 'this session';

-- The remedy keeps the libraries that are listed, and a setting counts before it is in effect here.
ALTER DATABASE :"database" SET session_preload_libraries = '$libdir/plpgsql';
SELECT * FROM status WHERE scope = 'new sessions';

-- Other roles do not learn what is listed.
CREATE ROLE regress_cbo_status;
SET ROLE regress_cbo_status;
SELECT * FROM status WHERE scope = 'new sessions';
RESET ROLE;
DROP ROLE regress_cbo_status;

-- The remedy works.
SELECT remedy FROM cbo.status() WHERE scope = 'new sessions' \gset
:remedy
SELECT * FROM status;
\c
SELECT * FROM status;

-- CREATE EXTENSION then has nothing to warn of.
BEGIN;
DROP EXTENSION pg_cbo CASCADE;
CREATE EXTENSION pg_cbo;
ROLLBACK;

-- Preloaded, but switched off.
ALTER DATABASE :"database" SET cbo.enable = off;
SELECT * FROM status;
ALTER DATABASE :"database" RESET cbo.enable;

-- A role's own list hides the database's.
ALTER ROLE :"owner" IN DATABASE :"database" SET session_preload_libraries = 'plpgsql';
SELECT * FROM status;

-- Preloaded for one role only, by a path. This session still has the database's former list.
ALTER DATABASE :"database" RESET session_preload_libraries;
ALTER ROLE :"owner" IN DATABASE :"database" SET session_preload_libraries = '$libdir/pg_cbo';
SELECT * FROM status;
ALTER ROLE :"owner" IN DATABASE :"database" RESET session_preload_libraries;
SELECT * FROM status;

DROP VIEW status;
DROP EXTENSION pg_cbo;
