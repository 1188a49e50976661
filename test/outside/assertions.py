"""Builds a server with assertions, which also poisons freed memory and checks its chunks."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from ..harness import system
from .source import cache_dir, source_tree

# Quick to compile, and enough for a backtrace with line numbers. It tells Valgrind of each chunk.
_FLAGS = "-Og -g1 -DUSE_VALGRIND"
_OPTIONS = ["--enable-cassert", "--with-icu", "--without-readline", "--without-zlib"]
# The extensions that pg_cbo's own tests use.
_CONTRIB = [
    *("auto_explain", "btree_gist", "citext", "file_fdw"),
    *("pg_stat_statements", "postgres_fdw"),
]


def assertion_server(version: int, jobs: int | None = None) -> Path:
    """The pg_config of such a server, which is built on first use."""
    prefix = cache_dir() / f"cassert-{version}"
    finished = prefix / "finished"
    with system.locked(cache_dir() / f"cassert-{version}.lock"):
        if not finished.exists():
            _build(source_tree(version), prefix, jobs or os.cpu_count() or 1)
            finished.touch()
    return prefix / "bin/pg_config"


def _build(source: Path, prefix: Path, jobs: int) -> None:
    system.require_compiler()
    for program in ("bison", "flex", "perl", "pkg-config", "valgrind"):
        system.require_program(program, [program])
    if system.can_install_packages():
        system.install_packages(["libicu-dev"])
    system.say(f"Building PostgreSQL with assertions into {prefix}; this takes some minutes")
    objects = prefix.with_name(f"{prefix.name}.objects")
    shutil.rmtree(objects, ignore_errors=True)
    objects.mkdir()
    configure = [str(source / "configure"), f"--prefix={prefix}", "CC=cc", f"CFLAGS={_FLAGS}"]
    system.run([*configure, *_OPTIONS], cwd=objects)
    for folder in (".", *(f"contrib/{name}" for name in _CONTRIB)):
        system.run(["make", "-s", f"-j{jobs}", "-C", folder, "install"], cwd=objects)
    shutil.rmtree(objects)
