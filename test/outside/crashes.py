"""Notices that a server has crashed, and says where."""

from __future__ import annotations

import re
import resource
import shutil

from ..harness import system
from ..harness.cluster import Cluster

_SIGN = re.compile(r"^.*(terminated by signal|TRAP: |runtime error: ).*\n.*", re.MULTILINE)


def allow_cores() -> None:
    """Call it before a server starts."""
    _, most = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))


def crash_report(cluster: Cluster) -> str:
    """Empty if the running server has not crashed. It has backtraces if gdb is installed."""
    report = [sign[0] for sign in _SIGN.finditer(cluster.log_path.read_text(errors="replace"))]
    program = (
        cluster.socket_dir / "root" / cluster.installation.bindir.relative_to("/") / "postgres"
    )
    for core in cluster.datadir.glob("core*") if shutil.which("gdb") else ():
        frames = system.run(["gdb", "-batch", "-q", "-ex", "bt 20", program, core])
        report += [line for line in frames.splitlines() if line.startswith("#")]
        core.unlink()
    return "\n".join(report)
