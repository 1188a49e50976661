-- Runs first. The other tests need statistics that change only when they say so.
SELECT current_database() AS database \gset
ALTER DATABASE :"database" SET cbo.auto_analyze = none;
