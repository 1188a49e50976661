"""Builds the extension outside the source tree and stages it without installing it."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from . import system
from .installation import Installation
from .system import ROOT

DEFAULT_FLAGS = "-O2 -g"


def strict_flags(installation: Installation) -> str:
    """Warnings are errors, except in the server's headers."""
    return f"-Wall -Wextra -Wno-unused-parameter -Werror -isystem {installation.server_includedir}"


def header_flags(installation: Installation) -> list[str]:
    """For compiling against the server without PGXS. The Makefile's stand-in headers come last."""
    stand_ins = ROOT.glob(f"build/pg{installation.version}*/objects/build/include")
    folders = [installation.server_includedir, installation.bindir.parent / "include"]
    flags = ["-D_GNU_SOURCE", *(f"-isystem{folder}" for folder in folders)]
    return [*flags, *(f"-idirafter{folder}" for folder in stand_ins)]


def build_extension(installation: Installation, extra_flags: str = "", variant: str = "") -> Path:
    """Brings the build up to date and returns the DESTDIR that it is staged in.

    CBO_CFLAGS in the environment adds compiler flags, and CBO_STRICT the strict ones. A variant
    has a directory of its own.
    """
    if os.environ.get("CBO_STRICT"):
        extra_flags += f" {strict_flags(installation)}"
    system.require_compiler()
    directory = ROOT / "build" / f"pg{installation.version}{variant}"
    objects, stage = directory / "objects", directory / "stage"
    directory.mkdir(parents=True, exist_ok=True)
    flags = f"{DEFAULT_FLAGS} {extra_flags} {os.environ.get('CBO_CFLAGS', '')}".strip()
    make = ["make", "-s", "-f", str(ROOT / "Makefile"), "VPATH="]
    make += [f"PG_CONFIG={installation.pg_config}", f"COPT={flags}", f"DESTDIR={stage}"]

    with system.locked(directory / "lock"):
        # Make notices neither changed flags nor a source file that is gone.
        if _changed(directory / "command", f"{make}\n{(ROOT / 'Makefile').read_text()}"):
            shutil.rmtree(objects, ignore_errors=True)
        if _changed(directory / "sources", str(sorted(ROOT.glob("src/**/*.c")))):
            (objects / "pg_cbo.so").unlink(missing_ok=True)
        objects.mkdir(exist_ok=True)
        warnings = system.run([*make, f"-j{os.cpu_count() or 1}", "all"], cwd=objects)
        shutil.rmtree(stage, ignore_errors=True)
        system.run([*make, "install"], cwd=objects)
    if warnings:
        system.say(warnings.rstrip())
    return stage


def copy_staged_extension(stage: Path, destination: Path) -> None:
    """Copies a stage that no other build is halfway through replacing."""
    with system.locked(stage.parent / "lock"):
        shutil.copytree(stage, destination, dirs_exist_ok=True)


def _changed(stamp: Path, content: str) -> bool:
    if stamp.exists() and stamp.read_text() == content:
        return False
    stamp.write_text(content)
    return True
