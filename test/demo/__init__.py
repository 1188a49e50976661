"""Shows a few queries on generated data, with pg_cbo off and on."""
