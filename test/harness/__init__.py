"""Finds PostgreSQL, builds pg_cbo against it, and runs private servers."""
