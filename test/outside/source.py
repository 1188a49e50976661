"""Fetches PostgreSQL's source from Debian, through the mirrors that apt already uses."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from ..harness import system
from ..harness.system import HarnessError

# A Debian release carries one major version. None carries 16.
_SUITES = {15: "bookworm", 17: "trixie", 18: "forky"}
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def cache_dir() -> Path:
    path = system.cache_dir() / "outside"
    path.mkdir(exist_ok=True)
    return path


def source_tree(version: int) -> Path:
    """The unpacked source of a major version, without Debian's patches."""
    tree = cache_dir() / f"source-{version}"
    with system.locked(cache_dir() / f"source-{version}.lock"):
        if not tree.is_dir():
            system.say(f"Fetching the source of PostgreSQL {version} into {tree}")
            with tempfile.TemporaryDirectory(dir=cache_dir()) as scratch:
                archive = _download(version, Path(scratch))
                unpacked = Path(scratch, "tree")
                unpacked.mkdir()
                options = ["--strip-components=1", "--no-same-owner"]
                system.run(["tar", "-xf", archive, "-C", unpacked, *options])
                unpacked.rename(tree)
    return tree


def _debian_mirror() -> str:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    if not system.run(query) and system.is_root():
        system.run(["apt-get", "update"])
    mirrors = system.run(query).split()
    if not mirrors:
        raise HarnessError("apt knows no mirror of Debian; run apt-get update on a Debian system")
    return mirrors[0]


def _download(version: int, scratch: Path) -> Path:
    """Keeps its own list of sources and its own indexes, so that apt's stay as they are."""
    if version not in _SUITES:
        raise HarnessError(f"no release of Debian has the source of PostgreSQL {version}")
    if not shutil.which("apt-get"):
        raise HarnessError("fetching PostgreSQL's source needs Debian's apt-get")
    entry = f"deb-src [signed-by={_KEYRING}] {_debian_mirror()} {_SUITES[version]} main\n"
    (scratch / "sources.list").write_text(entry)
    for name in ("lists/partial", "parts", "cache"):
        (scratch / name).mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::Etc::SourceList={scratch}/sources.list"]
    apt += ["-o", f"Dir::Etc::SourceParts={scratch}/parts", "-o", f"Dir::Cache={scratch}/cache"]
    apt += ["-o", f"Dir::State::Lists={scratch}/lists"]
    system.run([*apt, "update", "--error-on=any"])
    system.run([*apt, "source", "--download-only", f"postgresql-{version}"], cwd=scratch)
    return next(scratch.glob("*.orig.tar.bz2"))
