"""Finds a PostgreSQL server with its headers, or fetches one."""

from __future__ import annotations

import glob
import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import system
from .system import HarnessError

SUPPORTED_VERSIONS = (15, 16, 17, 18)

_SYSTEM_PG_CONFIGS = (
    "/usr/lib/postgresql/*/bin/pg_config",
    "/usr/pgsql-*/bin/pg_config",
    "/usr/local/pgsql/bin/pg_config",
)


@dataclass(frozen=True)
class Installation:
    pg_config: Path
    version: int
    bindir: Path
    libdir: Path
    pkglibdir: Path
    sharedir: Path
    server_includedir: Path

    @property
    def is_conda(self) -> bool:
        return (self.bindir.parent / "conda-meta").is_dir()

    def environment(self) -> dict[str, str]:
        """The environment for this installation's programs."""
        environment = system.clean_environment()
        if self.libdir.is_relative_to(system.cache_dir()) and not self.is_conda:
            environment["LD_LIBRARY_PATH"] = str(self.libdir)
        return environment


def find_installation(version: int | None = None) -> Installation:
    """The server that PG_CONFIG names, else the system's, else one fetched into the cache."""
    if pg_config := os.environ.get("PG_CONFIG"):
        return _named_installation(pg_config, version)
    wanted = SUPPORTED_VERSIONS if version is None else (version,)
    candidates = [shutil.which("pg_config")]
    for pattern in (*_SYSTEM_PG_CONFIGS, f"{system.cache_dir()}/debian-*{_SYSTEM_PG_CONFIGS[0]}"):
        candidates += sorted(glob.glob(pattern), reverse=True)
    for candidate in filter(None, candidates):
        try:
            found = _inspect(Path(candidate))
        except HarnessError:
            continue
        if found.version in wanted:
            return found
    return fetch_installation(wanted)


def _named_installation(pg_config: str, version: int | None) -> Installation:
    found = _inspect(Path(shutil.which(pg_config) or pg_config).absolute())
    if version not in (None, found.version):
        raise HarnessError(f"PG_CONFIG names PostgreSQL {found.version}, not {version}")
    return found


def _inspect(pg_config: Path) -> Installation:
    directories = ["--bindir", "--libdir", "--pkglibdir", "--sharedir", "--includedir-server"]
    answers = system.run([pg_config, "--version", "--pgxs", *directories]).splitlines()
    major = re.match(r"PostgreSQL (\d+)", answers[0]) if answers else None
    if not major or int(major[1]) not in SUPPORTED_VERSIONS or len(answers) != len(directories) + 2:
        raise HarnessError(f"{pg_config} does not belong to PostgreSQL 15, 16, 17 or 18")
    found = Installation(pg_config, int(major[1]), *map(Path, answers[2:]))
    programs = [found.bindir / name for name in ("postgres", "initdb", "psql")]
    for needed in (Path(answers[1]), found.server_includedir / "postgres.h", *programs):
        if not needed.exists():
            raise HarnessError(f"the installation of {pg_config} lacks {needed}")
    return found


def fetch_installation(wanted: tuple[int, ...]) -> Installation:
    cached = [v for v in wanted if (system.cache_dir() / f"postgresql-{v}").is_dir()]
    if cached or system.conda_program():
        version = max(cached or wanted)
        prefix = system.conda_environment(f"postgresql-{version}", [f"postgresql={version}"])
        return _inspect(prefix / "bin/pg_config")
    if shutil.which("apt-get"):
        if system.is_root():
            system.say("Updating apt's list of packages")
            system.run(["apt-get", "update"])
        for version in reversed(wanted):
            if system.run(["apt-cache", "search", "-n", f"^postgresql-server-dev-{version}$"]):
                return _unpack_debian_packages(version)
    raise HarnessError(
        f"found no PostgreSQL {' or '.join(map(str, wanted))} with server headers. Install one "
        "(on Debian or Ubuntu: postgresql-NN and postgresql-server-dev-NN), set PG_CONFIG to its "
        "pg_config, or put micromamba on PATH so that one can be fetched."
    )


def _unpack_debian_packages(version: int) -> Installation:
    """Unpacks rather than installs them: that needs no root, and starts no system cluster."""
    prefix = system.cache_dir() / f"debian-{version}"
    system.say(f"Fetching PostgreSQL {version} with apt-get into {prefix}")
    server = [f"postgresql-{version}", f"postgresql-client-{version}"]
    plan = system.run(["apt-get", "install", "--simulate", "--no-install-recommends", *server])
    missing_libraries = re.findall(r"^Inst (lib\S+)", plan, re.MULTILINE)
    packages = {*server, *missing_libraries, f"postgresql-server-dev-{version}", "libpq-dev"}
    with tempfile.TemporaryDirectory(dir=system.cache_dir()) as scratch:
        system.run(["apt-get", "download", "libpq5", *sorted(packages - {"libpq5"})], cwd=scratch)
        for package in sorted(Path(scratch).glob("*.deb")):
            system.run(["dpkg", "-x", package, Path(scratch, "tree")])
        shutil.rmtree(prefix, ignore_errors=True)
        Path(scratch, "tree").rename(prefix)
    return _inspect(prefix / f"usr/lib/postgresql/{version}/bin/pg_config")
