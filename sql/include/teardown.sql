\set ECHO none
SET client_min_messages = warning;
DROP SCHEMA regress_cbo CASCADE;
DROP EXTENSION pg_cbo;
\set ECHO all
