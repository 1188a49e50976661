"""A cluster whose server may outlive the process that started it."""

from __future__ import annotations

import atexit
import os
import shutil
import signal
import time
from pathlib import Path

from bench import BenchError
from test.harness import system
from test.harness.build import build_extension
from test.harness.cluster import Cluster
from test.harness.installation import Installation
from test.harness.libpq import ConnectionLost

# Long enough for crash recovery, or the last checkpoint, of a large database.
PATIENCE_SECONDS = 300
POLL_SECONDS = 0.05
# Lines of postmaster.pid, from 0.
PID_LINE, SOCKET_DIR_LINE = 0, 4


class LastingCluster(Cluster):
    def __init__(self, installation: Installation, datadir: Path) -> None:
        super().__init__(installation, datadir, with_extension=False)

    def _postmaster(self) -> tuple[int, Path] | None:
        """The process id and socket directory of the server, if one runs on this data."""
        try:
            lines = (self.datadir / "postmaster.pid").read_text().splitlines()
            pid, socket_dir = int(lines[PID_LINE]), Path(lines[SOCKET_DIR_LINE])
            # After a reboot the file is still there, and the id may be another program's.
            command = Path(f"/proc/{pid}/cmdline").read_bytes()
        except (OSError, IndexError, ValueError):
            return None
        return (pid, socket_dir) if bytes(self.datadir) in command else None

    @property
    def pid(self) -> int:
        postmaster = self._postmaster()
        if postmaster is None:
            raise BenchError(f"the server of {self.datadir} is not running")
        return postmaster[0]

    def attach(self) -> bool:
        """Adopts the server that is running, if any."""
        postmaster = self._postmaster()
        if postmaster:
            self._runtime_dir = postmaster[1]
        return postmaster is not None

    def start_detached(self) -> None:
        if not self.is_initialized:
            self.init()
        self.start()
        atexit.unregister(self.stop)

    def shut_down(self) -> None:
        """Stops the server, whichever process started it."""
        postmaster = self._postmaster()
        if postmaster is None:
            return
        pid, socket_dir = postmaster
        os.kill(pid, signal.SIGINT)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._postmaster():
            if time.monotonic() > deadline:
                raise BenchError(f"the server (process {pid}) did not stop")
            time.sleep(POLL_SECONDS)
        self.stop()
        shutil.rmtree(socket_dir, ignore_errors=True)

    def wait_for_recovery(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._postmaster() and time.monotonic() < deadline:
            try:
                self.connect().close()
            except ConnectionLost:
                time.sleep(POLL_SECONDS)
            else:
                return
        raise BenchError(f"the server does not accept connections:\n{self.log_tail()}")

    def deploy_extension(self) -> None:
        """Builds this checkout for new sessions. Open ones keep the library that they loaded."""
        stage = build_extension(self.installation)
        with system.locked(stage.parent / "lock"):
            for source in filter(Path.is_file, stage.rglob("*")):
                target = self.socket_dir / "root" / source.relative_to(stage)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target.with_suffix(".new"))
                target.with_suffix(".new").replace(target)
