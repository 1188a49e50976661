"""pg_cbo_compare, and the engine that the benchmark shares with it.

This package is installed on its own, so it imports nothing of bench/ or test/.
"""


class Failure(Exception):
    """A failure whose message tells the user all that there is to know."""
