"""What looking for hints and counting cost a statement that has none, in planning time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from test.harness.installation import Installation

from . import Figure, best_times, cbo_session, stock_session, target_cluster

_LOOKUPS = """
    DO $$ BEGIN
        FOR i IN 1..20000 LOOP
            EXECUTE 'SELECT balance FROM accounts WHERE id = ' || i;
        END LOOP;
    END $$
"""


def measure(installation: Installation) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(target_cluster(installation))
        stock = stack.enter_context(stock_session(cluster))
        cbo = stack.enter_context(cbo_session(cluster))
        cbo.execute("CREATE TABLE accounts (id int PRIMARY KEY, balance int)")
        cbo.execute("INSERT INTO accounts SELECT i, 0 FROM generate_series(1, 100000) i")
        cbo.execute("VACUUM ANALYZE accounts")

        def compare(name: str, at_most: float) -> Figure:
            theirs, ours = best_times(
                lambda: stock.execute(_LOOKUPS), lambda: cbo.execute(_LOOKUPS)
            )
            detail = f"{ours:.0f} ms against {theirs:.0f} ms"
            return Figure(name, ours / theirs, at_most=at_most, detail=detail)

        yield compare("lookups by key, planned each time", 1.05)

        # Most of this is the server's computing of query ids.
        cbo.execute("SELECT cbo.attach_hints(i, 'NO_CBO') FROM generate_series(1, 1000) i")
        yield compare("the same, with hints attached to 1,000 other statements", 1.1)
