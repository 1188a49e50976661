"""A private mirror of an installation, to which the extension can be added.

A server finds its libraries and extensions relative to its own executable. So a copy of that
one file, among links to all the rest, is an installation that shares nothing writable with the
original, and whose pg_cbo.so no later build can replace under a running server.
"""

from __future__ import annotations

from pathlib import Path

from .build import copy_staged_extension
from .installation import Installation
from .system import HarnessError


def create_overlay(installation: Installation, stage: Path | None, root: Path) -> Path:
    """Fills the directory `root` and returns the server executable in it."""

    def mirrored(path: Path) -> Path:
        return root / path.relative_to("/")

    if stage is not None:
        copy_staged_extension(stage, root)
    linked = [installation.sharedir / "extension", installation.sharedir, installation.pkglibdir]
    if installation.libdir.parent == installation.bindir.parent:
        linked.append(installation.libdir)  # The executable may look for libraries in ../lib.
    for directory in linked:
        _link_entries(directory, mirrored(directory))

    program = (installation.bindir / "postgres").read_bytes()
    if installation.is_conda:
        for directory in (installation.sharedir, installation.pkglibdir):
            program = _replace_path(program, directory, mirrored(directory))
    executable = mirrored(installation.bindir / "postgres")
    executable.parent.mkdir(parents=True, exist_ok=True)
    executable.write_bytes(program)
    executable.chmod(0o755)
    return executable


def _link_entries(source: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        link = destination / entry.name
        # A pg_cbo that is installed in the original must not stand in for the one under test.
        if not entry.name.startswith("pg_cbo") and not link.is_symlink() and not link.exists():
            link.symlink_to(entry)


def _replace_path(program: bytes, old: Path, new: Path) -> bytes:
    """Relocates a conda build as conda does: its paths are fixed, and padded to be rewritten."""
    replacement = bytes(new) + b"\0"
    padded = bytes(old).ljust(len(replacement), b"\0")
    if padded not in program:
        raise HarnessError(f"cannot relocate {old} to {new}; try a shorter TMPDIR")
    return program.replace(padded, replacement)
