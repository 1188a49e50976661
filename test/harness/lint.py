"""Runs the formatters in checking mode, the linters, and a build that allows no warning."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import system
from .build import build_extension, header_flags, strict_flags
from .installation import Installation
from .layers import check_layers
from .suites import Tally
from .system import ROOT, HarnessError

_PYTHON_FOLDERS = ("bench", "compare", "test")
_PYTHON_LINTERS = ("ruff=0.16", "mypy=2.3")  # New releases bring new rules.


def build_strictly(installation: Installation) -> Path:
    if os.environ.get("CBO_STRICT"):  # Every build is strict already.
        return build_extension(installation)
    return build_extension(installation, strict_flags(installation), variant="-strict")


def run_linters(installation: Installation) -> Tally:
    python = [folder for folder in _PYTHON_FOLDERS if (ROOT / folder).is_dir()]
    c_files = _files("src/**/*.[ch]", "test/**/*.[ch]")
    scripts = _files(".ci/run", "packaging/*.sh")
    checks: dict[str, Callable[[], object]] = {
        "layers": check_layers,
        "compiler": lambda: build_strictly(installation),
        "clang-format": lambda: _run("clang-format", "--dry-run", "--Werror", *c_files),
        "clang-tidy": lambda: _run_clang_tidy(installation, c_files),
        "shellcheck": lambda: _run("shellcheck", *scripts),
        "ruff format": lambda: _run(_python_linter("ruff"), "format", "--diff", *python),
        "ruff check": lambda: _run(_python_linter("ruff"), "check", *python),
        "mypy": lambda: _run(_python_linter("mypy"), *python),
    }
    tally = Tally()
    for name, check in checks.items():
        try:
            check()
        except HarnessError as error:
            print(error)
            tally.record(f"lint/{name}", passed=False)
        else:
            tally.record(f"lint/{name}", passed=True)
    return tally


def _files(*patterns: str) -> list[str]:
    return sorted(str(file.relative_to(ROOT)) for p in patterns for file in ROOT.glob(p))


def _run(program: str, *arguments: str) -> None:
    system.require_program(program, [program])
    system.run([program, *arguments], cwd=ROOT)


def _python_linter(name: str) -> str:
    if system.conda_program() is None and (installed := shutil.which(name)):
        return installed
    prefix = system.conda_environment("-".join(_PYTHON_LINTERS).replace("=", ""), _PYTHON_LINTERS)
    return str(prefix / "bin" / name)


def _run_clang_tidy(installation: Installation, files: Sequence[str]) -> None:
    system.require_program("clang-tidy", ["clang-tidy"])
    # Assertions tell the analyzer what cannot happen.
    flags = ["-std=gnu11", "-DUSE_ASSERT_CHECKING", "-Isrc", *header_flags(installation)]

    def findings(file: str) -> str:
        try:
            system.run(["clang-tidy", "--quiet", file, "--", *flags], cwd=ROOT)
        except HarnessError as error:
            return f"{error}\n"
        return ""

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        if report := "".join(pool.map(findings, [file for file in files if file.endswith(".c")])):
            raise HarnessError(report)
