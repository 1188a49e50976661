"""Private PostgreSQL clusters, reachable only through a socket in a private directory."""

from __future__ import annotations

import atexit
import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import libpq, system
from .build import build_extension
from .installation import Installation
from .overlay import create_overlay
from .system import HarnessError

SUPERUSER = "postgres"
PORT = 5432  # Only names the socket file.

_START_SECONDS = 300  # Long enough for crash recovery of a benchmark's database.
_STOP_SECONDS = 60
_POLL_SECONDS = 0.05
_LOG_TAIL_LINES = 30

THROWAWAY_SETTINGS = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}


class Cluster:
    """A data directory and, while started or used in a `with`, its server.

    Each start builds the extension and makes it available. Settings last for that start alone;
    None leaves one to the server.
    """

    def __init__(
        self,
        installation: Installation,
        datadir: Path,
        settings: Mapping[str, object] | None = None,
        with_extension: bool = True,
    ) -> None:
        self.installation = installation
        self.datadir = Path(datadir).absolute()
        self.settings = dict(settings or {})
        self.with_extension = with_extension
        # A program to run the server under, with its options.
        self.wrapper = shlex.split(os.environ.get("CBO_SERVER_WRAPPER", ""))
        self.stage: Path | None = None  # an installed pg_cbo to use, instead of this checkout's
        self.log_path = self.datadir / "server.log"
        self._runtime_dir: Path | None = None
        self._server: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Cluster:
        if not self.is_initialized:
            self.init()
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_initialized(self) -> bool:
        return (self.datadir / "PG_VERSION").exists()

    @property
    def socket_dir(self) -> Path:
        if self._runtime_dir is None:
            raise HarnessError(f"the server of {self.datadir} is not running")
        return self._runtime_dir

    def init(self, options: Sequence[str] = ()) -> None:
        """Runs initdb, for UTF-8 and the C locale unless `options` say otherwise."""
        self.datadir.mkdir(mode=0o700, parents=True, exist_ok=True)
        system.give_to_server_user(self.datadir)
        initdb = [str(self.installation.bindir / "initdb"), "-D", str(self.datadir), "--no-sync"]
        initdb += ["-U", SUPERUSER, "--auth=trust", "--encoding=UTF8", "--locale=C", *options]
        system.run(system.as_server_user(initdb), cwd="/", env=self.installation.environment())

    def start(self) -> None:
        if self._server is not None:
            raise HarnessError(f"the server of {self.datadir} is already running")
        stage = (self.stage or build_extension(self.installation)) if self.with_extension else None
        self._runtime_dir = Path(tempfile.mkdtemp(prefix="pg_cbo-"))
        atexit.register(self.stop)
        try:
            executable = create_overlay(self.installation, stage, self._runtime_dir / "root")
            system.give_to_server_user(self._runtime_dir)
            self._launch(executable)
            self.wait_until_ready()
        except BaseException:
            self.stop(immediately=True)
            raise

    def _launch(self, executable: Path) -> None:
        settings = {
            "cbo.auto_analyze": "none",  # Statistics change only when a test says so.
            **self.settings,
            "listen_addresses": "",
            "port": PORT,
            "unix_socket_directories": self.socket_dir,
        }
        command = [*self.wrapper, str(executable), "-D", str(self.datadir)]
        for name, value in settings.items():
            if value is not None:
                command += ["-c", f"{name}={value}"]
        with self.log_path.open("wb") as log:
            self._server = subprocess.Popen(
                system.as_server_user(command),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=self.installation.environment(),
                start_new_session=True,  # Ctrl-C in psql must not reach the server.
            )

    def wait_until_ready(self) -> None:
        """Waits for the server to accept connections, after a start or a crash."""
        deadline = time.monotonic() + _START_SECONDS
        while self._server and self._server.poll() is None and time.monotonic() < deadline:
            try:
                self.connect().close()
            except libpq.ConnectionLost as error:
                if "FATAL" in str(error) and "the database system is" not in str(error):
                    raise  # The server is up, and waiting will not change its answer.
                time.sleep(_POLL_SECONDS)
            else:
                return
        raise HarnessError(f"the server did not start:\n{self.log_tail()}")

    def stop(self, immediately: bool = False) -> None:
        """Stops the server, if it runs. Immediately means without a checkpoint."""
        if self._server is not None:
            self._server.send_signal(signal.SIGQUIT if immediately else signal.SIGINT)
            try:
                self._server.wait(_STOP_SECONDS)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                self._server.send_signal(signal.SIGQUIT)
                self._server.wait()
            self._server = None
        if self._runtime_dir is not None:
            shutil.rmtree(self._runtime_dir, ignore_errors=True)
            self._runtime_dir = None
        atexit.unregister(self.stop)

    def log_tail(self) -> str:
        lines = self.log_path.read_text(errors="replace").splitlines()
        return "\n".join(lines[-_LOG_TAIL_LINES:])

    def connect(
        self, dbname: str = "postgres", options: str = "", user: str = SUPERUSER
    ) -> libpq.Connection:
        """Opens a session. `options` are as libpq's, for example "-c work_mem=64MB"."""
        parameters = {"host": str(self.socket_dir), "port": str(PORT), "user": user}
        parameters.update(dbname=dbname, options=options, client_encoding="UTF8")
        return libpq.connect(self.installation.libdir, parameters)

    def client_environment(self) -> dict[str, str]:
        """The environment in which PostgreSQL's client programs reach this server."""
        address = {"PGHOST": str(self.socket_dir), "PGPORT": str(PORT), "PGUSER": SUPERUSER}
        return {**self.installation.environment(), **address, "PGDATABASE": "postgres"}

    def run_client(self, program: str, *arguments: str) -> str:
        """Runs one of PostgreSQL's client programs on this server, and returns what it printed."""
        command = [str(self.installation.bindir / program), *arguments]
        return system.run(command, env=self.client_environment())

    def psql(self, *arguments: str, dbname: str = "postgres", **options: Any) -> str:
        """Runs psql, stopping at the first error, and returns what it printed."""
        psql = [str(self.installation.bindir / "psql"), "-X", "-v", "ON_ERROR_STOP=1"]
        environment = {**self.client_environment(), "PGDATABASE": dbname}
        return system.run([*psql, *arguments], env=environment, **options)


@contextlib.contextmanager
def temporary_cluster(
    installation: Installation, settings: Mapping[str, object] | None = None
) -> Iterator[Cluster]:
    """A running cluster that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="pg_cbo-data-") as datadir:
        cluster = Cluster(installation, Path(datadir), {**THROWAWAY_SETTINGS, **(settings or {})})
        try:
            cluster.init()
            cluster.start()
            yield cluster
        finally:
            cluster.stop(immediately=True)
