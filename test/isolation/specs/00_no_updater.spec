# Runs first. The other specs need statistics that change only when they say so.

session admin
step switch_off
{
    DO $$ BEGIN
        EXECUTE format('ALTER DATABASE %I SET cbo.auto_analyze = none', current_database());
    END $$;
}

permutation switch_off
