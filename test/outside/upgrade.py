"""Runs pg_upgrade on a database that uses everything that pg_cbo stores."""

from __future__ import annotations

import tempfile
from pathlib import Path

from ..harness import system
from ..harness.build import build_extension
from ..harness.cluster import SUPERUSER, Cluster
from ..harness.installation import Installation
from ..harness.overlay import create_overlay
from ..harness.suites import Tally
from ..harness.system import HarnessError
from ..server import shop

_LOG_TAIL_LINES = 30
_SKETCH = "CREATE TABLE sketches AS SELECT cbo.hll_agg(customer) AS buyers FROM orders"
_COUNT = "SELECT cbo.hll_count(buyers) FROM sketches"


def _programs_with_extension(installation: Installation, root: Path) -> Path:
    """pg_ctl starts the server that lies beside it, so it has to be a copy too."""
    bindir = create_overlay(installation, build_extension(installation), root).parent
    for program in installation.bindir.glob("*"):
        target = bindir / program.name
        if program.name == "pg_ctl":
            target.write_bytes(program.read_bytes())
            target.chmod(0o755)
        elif not target.exists():
            target.symlink_to(program)
    return bindir


def try_upgrade(old: Installation, new: Installation) -> Tally:
    tally = Tally()
    with tempfile.TemporaryDirectory(prefix="pg_cbo-") as name:
        scratch = Path(name)
        before = Cluster(old, scratch / "old", shop.SETTINGS)
        after = Cluster(new, scratch / "new", shop.SETTINGS)
        before.init(["--data-checksums"])
        after.init(["--data-checksums"])
        with before, before.connect() as session:
            shop.open_shop(session)
            session.execute(_SKETCH)
            stored = session.execute(shop.STORED_CHOICES), session.value(_COUNT)
            expected = shop.stock_answers(session)

        command: list[str | Path] = [new.bindir / "pg_upgrade", "--no-sync", "-U", SUPERUSER]
        command += ["-b", _programs_with_extension(old, scratch / "b"), "-d", before.datadir]
        command += ["-B", _programs_with_extension(new, scratch / "B"), "-D", after.datadir]
        for option in ("-o", "-O"):
            command += [option, "-c shared_preload_libraries=pg_cbo"]
        system.give_to_server_user(scratch)
        try:
            system.run(system.as_server_user(command), cwd=scratch, env=new.environment())
        except HarnessError:
            for log in after.datadir.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
                system.say("\n".join(log.read_text().splitlines()[-_LOG_TAIL_LINES:]))
            raise

        with after, after.connect() as session:
            kept = session.execute(shop.STORED_CHOICES), session.value(_COUNT)
            if kept != stored:
                print(f"before: {stored}\nafter: {kept}")
            tally.record("upgrade/choices_and_sketches", kept == stored)
            tally.record("upgrade/answers", shop.answers(session) == expected)
            session.execute("CALL cbo.analyze_database()")
            session.execute("REFRESH MATERIALIZED VIEW daily")
            states = session.execute("SELECT DISTINCT state FROM cbo.table_stats")
            tally.record("upgrade/gathered_again", states == [("current",)])
            tally.record("upgrade/answers_with_statistics", shop.answers(session) == expected)
            tally.record("upgrade/no_warning", not session.notices)
            closed = "SELECT NOT ispopulated FROM pg_matviews WHERE schemaname = 'cbo'"
            tally.record("upgrade/store_closed", session.value(closed) == "t")
            session.execute("DROP TABLE sketches; DROP EXTENSION pg_cbo; DROP SCHEMA cbo")
    return tally
