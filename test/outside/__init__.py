"""Checks by other people's tools: PostgreSQL's own suites, sqlsmith, sanitizers, libFuzzer."""
