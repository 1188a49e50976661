"""What is remembered of one data set's queries from run to run."""

from __future__ import annotations

from dataclasses import asdict, replace

from bench.paths import cache_folder
from bench.store import Store
from bench.workload import DataSet, digest
from compare.measure import Timing, Trial
from compare.report import Outcome, Query
from compare.verify import Verdict
from test.harness import system
from test.harness.libpq import Row


class Records:
    """Rows depend on the data alone. Times also depend on the configuration, and on which
    loading of the database they come from, since ANALYZE samples at random."""

    def __init__(self, data_set: DataSet, database_id: str, configuration: str) -> None:
        data_id = digest(data_set.portable_schema(), data_set.data_sizes())
        root = cache_folder() / "records"
        times = root / "times" / f"{data_set.name}-{database_id}" / configuration
        self._rows = Store(root / "rows" / f"{data_set.folder.name}-{data_id}")
        self._stock = Store(times / "stock")
        self._cbo = Store(times / f"previous-{digest(str(system.ROOT))}")

    @staticmethod
    def _key(query: Query) -> str:
        return f"{query.name}-{digest(query.sql)}"

    def rows(self, query: Query, source: str) -> list[Row] | None:
        rows = self._rows.get(f"{source}/{self._key(query)}")
        return None if rows is None else [tuple(row) for row in rows]

    def put_rows(self, query: Query, source: str, rows: list[Row]) -> None:
        self._rows.put(f"{source}/{self._key(query)}", rows)

    def stock(self, query: Query, limit_ms: float) -> Timing | None:
        """Stock's time as it counts under this limit, if that can be told from the record."""
        record = self._stock.get(self._key(query))
        if record is None:
            return None
        timing = Timing(**record)
        if timing.ms >= limit_ms:
            return replace(timing, ms=limit_ms, timed_out=True)
        return None if timing.timed_out else timing

    def put_stock(self, query: Query, trial: Trial) -> None:
        """Keeps the best time ever seen: noise only adds, and would flatter pg_cbo later."""
        if trial.timing.error:
            return
        timing = replace(trial.timing, ms=trial.undisturbed_ms)
        if record := self._stock.get(self._key(query)):
            old = Timing(**record)
            timing = min(old, timing, key=lambda t: (t.timed_out, -t.ms if t.timed_out else t.ms))
            timing.planning_ms = min(old.planning_ms, trial.timing.planning_ms)
        self._stock.put(self._key(query), asdict(timing))
        if trial.rows is not None:
            self.put_rows(query, "stock", trial.rows)

    def previous(self, query: Query) -> Outcome | None:
        """The last result in this checkout."""
        record = self._cbo.get(self._key(query))
        if record is None:
            return None
        stock, cbo, limit_ms, verdict = record
        return Outcome(query, Timing(**stock), Timing(**cbo), limit_ms, Verdict(**verdict))

    def put_previous(self, outcome: Outcome) -> None:
        record = [
            asdict(outcome.stock),
            asdict(outcome.cbo),
            outcome.limit_ms,
            asdict(outcome.verdict),
        ]
        self._cbo.put(self._key(outcome.query), record)
