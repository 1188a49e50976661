"""The tests of pg_cbo, and the tools that run them."""
