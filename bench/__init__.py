"""pg_cbo's benchmark. docs/benchmark.md has the method and the commands."""

from test.harness.system import HarnessError


class BenchError(HarnessError):
    """A failure that the user can act on, reported without a traceback."""
