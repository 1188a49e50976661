\echo Use "CREATE EXTENSION pg_cbo" to load this file. \quit

GRANT USAGE ON SCHEMA cbo TO PUBLIC;
