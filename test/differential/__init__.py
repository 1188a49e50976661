"""Compares the answers to generated queries with pg_cbo on and off."""
