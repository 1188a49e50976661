"""The background updater, on servers that run it."""

from __future__ import annotations

import contextlib
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

from test.harness import libpq, system
from test.harness.cluster import THROWAWAY_SETTINGS, Cluster, temporary_cluster
from test.harness.installation import find_installation

from .waiting import wait_for, wait_for_value

LIBRARY = "-c session_preload_libraries=pg_cbo -c cbo.autogather=off"
SETTINGS = {
    "cbo.auto_analyze": None,
    "cbo.auto_analyze_naptime": "1s",
    "autovacuum": "off",
    "autovacuum_vacuum_cost_delay": "100ms",
    "vacuum_cost_limit": 10000,
}
PROCESSES = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pg_cbo {}'"

# With these the worker reads under three pages a second, so the table takes it minutes.
CRAWL = {"vacuum_cost_page_hit": "20", "vacuum_cost_limit": "1"}
CRAWLING_ROWS = 100_000


def value(session: libpq.Connection, query: str) -> str | None:
    rows = session.execute(query)
    return rows[0][0] if rows else None


def rows_of(table: str) -> str:
    return f"SELECT rows FROM cbo.table_stats_of('{table}')"


def insert(session: libpq.Connection, table: str, rows: int) -> None:
    session.execute(f"INSERT INTO {table} SELECT generate_series(1, {rows})")
    session.execute("SELECT pg_stat_force_next_flush()")


def create_gathered(session: libpq.Connection, table: str, rows: int = 1000) -> None:
    session.execute(f"CREATE TABLE {table} (a int, b int DEFAULT 0)")
    insert(session, table, rows)
    session.execute(f"SELECT cbo.analyze('{table}')")


def wait_for_visits(session: libpq.Connection) -> None:
    """Returns once a visit that began after the call has taken every table that it would."""
    session.execute("SET client_min_messages = error; DROP TABLE IF EXISTS canary")
    create_gathered(session, "canary")
    for rows in (2000, 3000):
        insert(session, "canary", 1000)
        wait_for_value(session, rows_of("canary"), str(rows))


class RunningUpdater(unittest.TestCase):
    """Each test has a database of its own, on a server without shared_preload_libraries."""

    cluster: Cluster

    @classmethod
    def setUpClass(cls) -> None:
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        cls.cluster = stack.enter_context(temporary_cluster(find_installation(), SETTINGS))

    def setUp(self) -> None:
        self.admin = self.cluster.connect()
        self.addCleanup(self.admin.close)
        self.admin.execute("CREATE DATABASE app")
        self.addCleanup(self.admin.execute, "DROP DATABASE IF EXISTS app WITH (FORCE)")
        self.session = self.connect()
        self.session.execute("CREATE EXTENSION pg_cbo")

    def connect(self, user: str = "postgres", options: str = LIBRARY) -> libpq.Connection:
        session = self.cluster.connect("app", options, user)
        self.addCleanup(session.close)
        return session

    def configure(self, settings: dict[str, str]) -> None:
        for name, setting in settings.items():
            self.admin.execute(f"ALTER DATABASE app SET {name} = '{setting}'")

    def create_role(self, name: str) -> libpq.Connection:
        self.admin.execute(f"CREATE ROLE {name} LOGIN")
        return self.connect(name, "")

    def start_crawling(self) -> None:
        create_gathered(self.session, "slow", 1)
        self.configure(CRAWL)
        wait_for_value(self.admin, PROCESSES.format("updater"), "0")
        insert(self.session, "slow", CRAWLING_ROWS)
        self.wait_until_crawling()

    def wait_until_crawling(self) -> None:
        scanning = "SELECT pages_done > 0 FROM cbo.gather_progress WHERE phase = 'scanning'"
        wait_for_value(self.session, scanning, "t")

    def test_existing_refreshes_only_what_has_statistics(self) -> None:
        session = self.session
        session.execute("CREATE TABLE bare (a int); CREATE TABLE partly (a int, b int)")
        session.execute("SELECT cbo.analyze('partly', '{a}')")
        create_gathered(session, "quiet")
        gathered_at = "SELECT gathered_at FROM cbo.table_stats_of('quiet')"
        before = value(session, gathered_at)
        without_library = self.connect(options="")
        for table, rows in (("bare", 5000), ("partly", 5000), ("quiet", 50)):
            insert(without_library, table, rows)
        wait_for_value(session, rows_of("partly"), "5000")
        wait_for_visits(session)
        columns = "SELECT count(rows) FROM cbo.describe('{}')"
        self.assertEqual(value(session, columns.format("partly")), "1")
        self.assertEqual(value(session, columns.format("bare")), "0")
        self.assertEqual(value(session, gathered_at), before)

        self.configure({"cbo.auto_analyze": "all"})
        wait_for_value(session, rows_of("bare"), "5000")
        wait_for_value(session, columns.format("partly"), "2")

    def test_most_stale_first_and_opting_out(self) -> None:
        session = self.session
        session.execute("CREATE TABLE parent (a int) PARTITION BY LIST (a)")
        for table, key in (("left_alone", 1), ("taken", 2)):
            session.execute(f"CREATE TABLE {table} PARTITION OF parent FOR VALUES IN ({key})")
        session.execute("SELECT cbo.analyze('parent'), cbo.set_auto_analyze('parent', false)")
        session.execute("SELECT cbo.set_auto_analyze('taken', true)")
        session.execute("INSERT INTO parent SELECT 1 + i % 2 FROM generate_series(1, 2000) i")
        self.configure({"cbo.auto_analyze": "none"})
        wait_for_value(self.admin, PROCESSES.format("launcher"), "0")
        for table, added in (("little", 200), ("most", 900), ("much", 500)):
            create_gathered(session, table)
            insert(session, table, added)
        self.configure({"cbo.auto_analyze": "existing"})
        order = (
            "SELECT string_agg(relation::text, ' ' ORDER BY gathered_at) FROM cbo.table_stats "
            "WHERE rows > 1000 AND relation <> 'parent'::regclass"
        )
        wait_for_value(self.connect(), order, "most much little")
        self.assertEqual(value(session, rows_of("taken")), "1000")
        self.assertEqual(value(session, rows_of("left_alone")), "0")

    def test_gives_way_to_ddl(self) -> None:
        self.start_crawling()
        without_library = self.connect(options="-c deadlock_timeout=1h")
        without_library.execute("ALTER TABLE slow ADD c int")
        self.assertEqual(value(self.session, rows_of("slow")), "1")
        self.wait_until_crawling()
        self.session.execute("DROP EXTENSION pg_cbo")
        wait_for_value(self.admin, PROCESSES.format("launcher"), "0")

    def test_gives_way_to_commands_on_its_database(self) -> None:
        self.start_crawling()
        self.session.close()
        crawling = PROCESSES.format("updater") + " AND query = 'updating public.slow'"
        for command in (
            "CREATE DATABASE copied TEMPLATE app",
            "DROP DATABASE copied",
            "ALTER DATABASE app RENAME TO renamed",
            "DROP DATABASE renamed",
        ):
            if command != "DROP DATABASE copied":
                wait_for_value(self.admin, crawling + " AND datname <> 'copied'", "1")
            self.admin.execute(command)

    def test_progress_is_for_owners(self) -> None:
        owner, stranger = self.create_role("slow_owner"), self.create_role("passer_by")
        self.start_crawling()
        progress = "SELECT background, relation, pages_total > 0 FROM cbo.gather_progress"
        self.assertEqual(stranger.execute(progress), [("t", None, None)])
        self.session.execute("ALTER TABLE slow OWNER TO slow_owner")
        self.wait_until_crawling()
        self.assertEqual(owner.execute(progress), [("t", "slow", "t")])
        queue = "SELECT relation FROM cbo.auto_analyze_queue"
        self.assertEqual((value(owner, queue), value(stranger, queue)), ("slow", None))

    def test_follows_vacuum(self) -> None:
        session = self.session
        create_gathered(session, "t", 20_000)
        summary = "SELECT gathered_at FROM cbo.table_stats_of('t')"
        session.execute("UPDATE pg_class SET relispopulated = true WHERE relname = 'stored_stats'")
        stored = "SELECT max(xmin::text::bigint) FROM cbo.stored_stats"
        before = value(session, summary), value(session, stored)
        session.execute("SET synchronous_commit = on; CREATE TABLE flushed ()")

        def stores_after_vacuum() -> bool:
            session.execute("VACUUM t")
            return value(session, stored) != before[1]

        wait_for(stores_after_vacuum, True)
        wait_for_value(session, "SELECT count(*) FROM cbo.auto_analyze_queue", "0")
        self.assertEqual(value(session, summary), before[0])

    def test_runs_as_owner_and_backs_off_from_an_error(self) -> None:
        session = self.session
        owner, stranger = self.create_role("shaky_owner"), self.create_role("onlooker")
        session.execute("""
            CREATE TYPE pair AS (n int);
            CREATE FUNCTION hash_pair(pair) RETURNS int LANGUAGE plpgsql AS $$
            BEGIN
                IF $1.n = 13 THEN CREATE TEMP TABLE escape (); END IF;
                IF $1.n = 14 THEN RAISE 'as %', current_user; END IF;
                RETURN $1.n;
            END $$;
            CREATE FUNCTION same(pair, pair) RETURNS bool RETURN $1.n = $2.n;
            CREATE OPERATOR === (FUNCTION = same, LEFTARG = pair, RIGHTARG = pair);
            CREATE OPERATOR CLASS pair_ops DEFAULT FOR TYPE pair USING hash
                AS OPERATOR 1 ===, FUNCTION 1 hash_pair(pair);
            CREATE TABLE shaky (p pair);
            ALTER TABLE shaky OWNER TO shaky_owner;
            SELECT cbo.analyze('shaky');
            INSERT INTO shaky VALUES (ROW(14));
        """)
        message = "SELECT message FROM cbo.auto_analyze_errors"
        wait_for_value(owner, message, "as shaky_owner")
        self.assertIsNone(value(stranger, "SELECT relation FROM cbo.auto_analyze_errors"))
        self.assertEqual(value(owner, "SELECT reason FROM cbo.auto_analyze_queue"), "failed")

        session.execute("UPDATE shaky SET p = ROW(13)")
        restricted = "cannot create temporary table within security-restricted operation"
        wait_for_value(owner, message, restricted)
        doubled = (
            "SELECT failures > 1 AND retry_at - failed_at = interval '1s' * 2 ^ failures "
            "FROM cbo.auto_analyze_errors"
        )
        self.assertEqual(value(owner, doubled), "t")
        session.execute("UPDATE shaky SET p = ROW(1)")
        session.execute("ALTER TABLE shaky ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        self.assertIsNone(value(owner, message))
        wait_for_visits(session)
        wait_for_value(session, rows_of("shaky"), "1")
        wait_for_value(session, message, None)

    def test_choices_survive_a_dump_that_leaves_a_table_out(self) -> None:
        self.session.execute("""
            CREATE TABLE "Odd name" (a int); CREATE TABLE omitted (a int); CREATE TABLE gone ();
            SELECT cbo.set_auto_analyze(t, false)
            FROM unnest('{"\\"Odd name\\"", omitted, gone}'::regclass[]) t;
            DROP TABLE gone;
        """)
        script = str(self.cluster.datadir / "dump.sql")
        dump = [str(self.cluster.installation.bindir / "pg_dump"), "-T", "omitted", "-f", script]
        system.run([*dump, "app"], env=self.cluster.client_environment())
        self.admin.execute("CREATE DATABASE restored")
        self.addCleanup(self.admin.execute, "DROP DATABASE restored WITH (FORCE)")
        self.cluster.psql("-f", script, dbname="restored")
        with self.cluster.connect("restored") as restored:
            choices = "SELECT relation, enabled FROM cbo.auto_analyze_choices"
            self.assertEqual(restored.execute(choices), [('"Odd name"', "f")])


@contextlib.contextmanager
def standby_of(primary: Cluster) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="pg_cbo-data-") as datadir:
        backup = [str(primary.installation.bindir / "pg_basebackup"), "-D", datadir]
        system.run([*backup, "-R", "-N", "-c", "fast"], env=primary.client_environment())
        system.give_to_server_user(Path(datadir))
        settings = {**THROWAWAY_SETTINGS, **primary.settings}
        with Cluster(primary.installation, Path(datadir), settings) as standby:
            yield standby


class Starting(unittest.TestCase):
    def test_preloaded_at_boot_and_after_promotion(self) -> None:
        settings = {**SETTINGS, "shared_preload_libraries": "pg_cbo", "cbo.autogather": "off"}
        with temporary_cluster(find_installation(), settings) as primary:
            with primary.connect() as admin:
                wait_for_value(admin, PROCESSES.format("launcher"), "0")  # Nothing needs it.
                admin.execute("CREATE DATABASE app")
                with primary.connect("app") as session:
                    session.execute("CREATE EXTENSION pg_cbo")
                    create_gathered(session, "t")
            with standby_of(primary) as standby, standby.connect("app") as session:
                status = "SELECT detail FROM cbo.status() WHERE scope = 'background updater'"
                self.assertEqual(value(session, status), "the server is a standby")
                self.assertEqual(value(session, PROCESSES.format("launcher")), "0")
                session.execute("SELECT pg_promote()")
                insert(session, "t", 1000)
                wait_for_value(session, rows_of("t"), "2000")

            # No session of a database that has the extension asks for it.
            primary.stop()
            primary.start()
            with primary.connect() as admin:
                wait_for_value(admin, PROCESSES.format("launcher"), "1")

    def test_says_when_no_slot_is_free(self) -> None:
        settings = {**SETTINGS, "max_worker_processes": 1, "max_logical_replication_workers": 0}
        with temporary_cluster(find_installation(), settings) as cluster, cluster.connect() as user:
            user.execute("CREATE EXTENSION pg_cbo")
            status = "SELECT detail FROM cbo.status() WHERE scope = 'background updater'"
            wait_for_value(user, status, "no background worker slot was free")
