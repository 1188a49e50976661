"""Checks that the folders of src include each other in one direction only."""

from __future__ import annotations

import re
from pathlib import Path

from .system import ROOT, HarnessError

SOURCES = ROOT / "src"

# Lowest first, as in docs/contributing.md. "base" is compat/ and the other files at the top of src.
LAYERS = (
    ("search", "sketch"),
    ("base",),
    ("stats", "trees"),
    ("certificate", "estimate", "statement"),
    ("monitor", "shards", "updater"),
    ("hints",),
    ("runtime",),
    ("rewrite",),
    ("matview",),
    ("planner", "reexecution"),
    ("admin", "explain"),
    ("pg_cbo.c", "pg_cbo_upkeep.c"),
)
_HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def check_layers() -> None:
    """A file may include the headers of its own folder and of lower layers."""
    faults = [fault for file in sorted(SOURCES.rglob("*.[ch]")) for fault in _faults_of(file)]
    if faults:
        raise HarnessError("\n".join(faults))


def _faults_of(file: Path) -> list[str]:
    name, part = file.relative_to(ROOT), _part_of(file)
    if part not in _HEIGHTS:
        return [f"{name}: {part} has no layer; give it one in test/harness/layers.py"]
    faults = []
    for include in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
        # The compiler's order of search. What neither finds is the server's or the system's.
        headers = [path for path in (file.parent / include, SOURCES / include) if path.is_file()]
        other = _part_of(headers[0]) if headers else part
        if other != part and _HEIGHTS.get(other, -1) >= _HEIGHTS[part]:
            faults.append(f"{name}: includes {include}, but {other} is not below {part}")
    return faults


def _part_of(file: Path) -> str:
    first, *rest = file.resolve().relative_to(SOURCES.resolve()).parts
    return "base" if first == "compat" or (not rest and first not in _HEIGHTS) else first
