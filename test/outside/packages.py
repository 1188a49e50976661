"""Installs pg_cbo from each form that it is handed out in, and runs the main job."""

from __future__ import annotations

import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from ..harness import system
from ..harness.cluster import THROWAWAY_SETTINGS, Cluster
from ..harness.installation import Installation
from ..harness.suites import Tally
from ..harness.system import ROOT
from ..server import shop

_DIST = ROOT / "build/dist"


def _make(installation: Installation, folder: Path, *arguments: str) -> None:
    make = ["make", "-s", f"-j{os.cpu_count() or 1}", f"PG_CONFIG={installation.pg_config}"]
    system.run([*make, *arguments], cwd=folder)


def _from_archive(installation: Installation, scratch: Path) -> None:
    _make(installation, ROOT, "dist")
    meta = json.loads((ROOT / "META.json").read_text())
    name = "{name}-{version}".format(**meta)
    with zipfile.ZipFile(_DIST / f"{name}.zip") as archive:
        archive.extractall(scratch)
    provided = meta["provides"]["pg_cbo"]
    has_files = all((scratch / name / provided[key]).is_file() for key in ("file", "docfile"))
    if not has_files or provided["version"] != meta["version"]:
        raise system.HarnessError("META.json does not describe the archive")
    _make(installation, scratch / name, "install", f"DESTDIR={scratch}/stage")


def _from_clone(installation: Installation, scratch: Path) -> None:
    system.run(["git", "clone", "-q", ROOT.as_uri(), scratch / "clone"])
    _make(installation, scratch / "clone", "install", f"DESTDIR={scratch}/stage")


def _from_debian_package(installation: Installation, scratch: Path) -> None:
    _make(installation, ROOT, "deb")
    built = _DIST.glob(f"postgresql-{installation.version}-pg-cbo_*.deb")
    system.run(["dpkg", "-x", max(built, key=os.path.getmtime), scratch / "stage"])


FORMS: dict[str, Callable[[Installation, Path], None]] = {
    "archive": _from_archive,
    "clone": _from_clone,
    "deb": _from_debian_package,
}


def _does_main_job(installation: Installation, scratch: Path) -> bool:
    cluster = Cluster(installation, scratch / "data", THROWAWAY_SETTINGS)
    cluster.stage = scratch / "stage"
    with cluster, cluster.connect() as session:
        shop.open_shop(session)
        plan = session.value(f"EXPLAIN (CBO, FORMAT JSON) {shop.QUERIES[-4]}")
        is_planned = bool(json.loads(plan)[0]["CBO"]["Searches"])
        return is_planned and shop.answers(session) == shop.stock_answers(session)


def try_packages(installation: Installation, forms: list[str]) -> Tally:
    tally = Tally()
    for form in forms:
        with tempfile.TemporaryDirectory(prefix="pg_cbo-package-") as scratch:
            Path(scratch).chmod(0o755)
            FORMS[form](installation, Path(scratch))
            tally.record(f"package/{form}", _does_main_job(installation, Path(scratch)))
    return tally
