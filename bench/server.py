"""The benchmark's server: its configurations, its databases, and sessions in them."""

from __future__ import annotations

import contextlib
import fcntl
import tempfile
import time
from collections.abc import Iterator, Mapping

from bench import BenchError
from bench.cluster import LastingCluster
from bench.load import load_script, quote_name
from bench.paths import cache_folder
from bench.workload import DataSet, digest
from compare.session import Session
from test.harness import system
from test.harness.installation import Installation
from test.harness.libpq import Connection, ConnectionLost, DatabaseError

CONFIGURATIONS: dict[str, dict[str, str]] = {
    "tuned": {
        "shared_buffers": "4GB",
        "work_mem": "64MB",
        "effective_cache_size": "12GB",
        "jit": "off",
        "max_parallel_workers_per_gather": "0",
    },
    "factory": {},
}
# None of these changes a plan. Without autovacuum, stock's statistics and plans stay put.
COMMON_SETTINGS = {"autovacuum": "off", "fsync": "off", "max_wal_size": "2GB"}

PRELOAD = {"session_preload_libraries": "pg_cbo"}
# A stock session lacks the library. Should an event trigger load it, this keeps it idle.
STOCK = {"cbo.enable": "off"}

# What decides the extension's catalog and the statistics that it stores.
STATISTICS_SOURCES = (
    "pg_cbo.control",
    "pg_cbo--*.sql",
    "src/admin/**/*",
    "src/stats/**/*",
    "src/sketch/**/*",
)

USER_RELATIONS = """
    FROM pg_class WHERE relkind IN ('r', 'i', 'm') AND relnamespace = 'public'::regnamespace
"""


def libpq_options(settings: Mapping[str, str]) -> str:
    escaped = (f"{name}={value}".replace("\\", "\\\\") for name, value in settings.items())
    return " ".join("-c " + setting.replace(" ", "\\ ") for setting in escaped)


def _statistics_version() -> str:
    files = [path for pattern in STATISTICS_SOURCES for path in sorted(system.ROOT.glob(pattern))]
    return digest([path.read_bytes() for path in files if path.is_file()])


class Server:
    """One for each major version, shared by every checkout on the machine."""

    def __init__(
        self, installation: Installation, configuration: str, cbo_settings: Mapping[str, str]
    ) -> None:
        self.folder = cache_folder() / f"pg{installation.version}"
        self.folder.mkdir(exist_ok=True)
        self.cluster = LastingCluster(installation, self.folder / "data")
        self.configuration = configuration
        self.cbo_settings = {**PRELOAD, **cbo_settings}
        self._deployed = False

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Two runs at once would spoil each other's times, and swap each other's library."""
        with (self.folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                system.say("waiting for another run of the benchmark to finish")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def start(self) -> bool:
        """Makes the server run in this configuration. Returns whether one was running."""
        name = f"bench-{self.configuration}"
        was_running = self.cluster.attach()
        if was_running:
            with self.connect("postgres", {}) as connection:
                if connection.value("SHOW cluster_name") == name:
                    return True
            system.say(f"restarting the server in the {self.configuration} configuration")
            self.cluster.shut_down()
        settings = CONFIGURATIONS[self.configuration]
        self.cluster.settings = {**COMMON_SETTINGS, **settings, "cluster_name": name}
        self.cluster.start_detached()
        return was_running

    @contextlib.contextmanager
    def running(self, keep_running: bool) -> Iterator[None]:
        """Afterwards the server is stopped, unless it ran before or is to be kept."""
        was_running = self.start()
        try:
            yield
        finally:
            if not was_running and not keep_running:
                self.cluster.shut_down()

    def connect(self, database: str, settings: Mapping[str, str]) -> Connection:
        try:
            return self.cluster.connect(database, libpq_options(settings))
        except ConnectionLost:
            self.cluster.wait_for_recovery()
            return self.cluster.connect(database, libpq_options(settings))

    def stock_session(self, database: str, settings: Mapping[str, str] | None = None) -> Session:
        return Session(lambda: self.connect(database, {**STOCK, **(settings or {})}))

    def cbo_session(self, database: str, settings: Mapping[str, str] | None = None) -> Session:
        self.deploy()
        session = Session(lambda: self.connect(database, {**self.cbo_settings, **(settings or {})}))
        # The server would drop a misspelt cbo.* name with a mere warning.
        for name in self.cbo_settings:
            known = "SELECT FROM pg_settings WHERE lower(name) = lower($1)"
            if not session.connection.execute(known, [name]):
                raise BenchError(f'there is no setting "{name}"')
        return session

    def deploy(self) -> None:
        if not self._deployed:
            self.cluster.deploy_extension()
            self._deployed = True

    def database_id(self, database: str, stamp: str) -> str | None:
        """Identifies one loading of the database, if it exists and bears this stamp."""
        with self.connect("postgres", {}) as connection:
            rows = connection.execute(
                """SELECT system_identifier, oid FROM pg_database, pg_control_system()
                   WHERE datname = $1 AND shobj_description(oid, 'pg_database') = $2""",
                [database, stamp],
            )
        return digest(rows) if rows else None

    def drop_database(self, database: str) -> None:
        with self.connect("postgres", {}) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {quote_name(database)} WITH (FORCE)")

    def ensure_database(self, database: str, stamp: str, script: str) -> str:
        """Builds a database with a psql script, unless it is there. Returns its `database_id`."""
        if known := self.database_id(database, stamp):
            return known
        system.say(f"loading {database}")
        self.drop_database(database)
        name = quote_name(database)
        with self.connect("postgres", {}) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            with tempfile.NamedTemporaryFile("w", suffix=".sql") as file:
                file.write(script)
                file.flush()
                self.cluster.psql("-q", "-f", file.name, dbname=database)
            # Stamped last, so that an interrupted load is never taken for a whole one.
            connection.execute(f"COMMENT ON DATABASE {name} IS '{stamp}'; CHECKPOINT")
        return self.ensure_database(database, stamp, script)

    def load(self, data_set: DataSet) -> str:
        return self.ensure_database(data_set.name, data_set.fingerprint(), load_script(data_set))

    def ensure_extension(self, database: str, force: bool = False) -> None:
        """Creates the extension anew and gathers, if the code that does either has changed."""
        self.deploy()
        version = _statistics_version()
        with self.connect(database, {}) as connection:
            stamped = """SELECT FROM pg_extension
                         WHERE extname = 'pg_cbo' AND obj_description(oid, 'pg_extension') = $1"""
            if not force and connection.execute(stamped, [version]):
                return
            # The old version's event triggers may name functions that this library lacks.
            connection.execute("SET session_replication_role = replica")
            connection.execute("DROP EXTENSION IF EXISTS pg_cbo CASCADE")
        with self.cbo_session(database) as session:
            session.run("CREATE EXTENSION pg_cbo")
            started = time.monotonic()
            session.run("SELECT cbo.analyze()")
            system.say(f"cbo.analyze() on {database} took {time.monotonic() - started:.1f} s")
            session.run(f"COMMENT ON EXTENSION pg_cbo IS '{version}'")

    def warm(self, database: str) -> None:
        """Reads every table and index into the cache, so that one run of a slow query will do."""
        with self.connect(database, {}) as connection:
            try:
                connection.execute("BEGIN; CREATE EXTENSION IF NOT EXISTS pg_prewarm")
            except DatabaseError:
                system.say("this server lacks pg_prewarm, so first runs may find the cache cold")
                return
            connection.execute(f"SELECT pg_prewarm(oid) {USER_RELATIONS}; ROLLBACK")
