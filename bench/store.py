"""What earlier runs measured, as files in the cache folder."""

from __future__ import annotations

import gzip
import json
import os
from pathlib import Path
from typing import Any


class Store:
    """JSON values by key. A write is atomic, so an interrupted run loses nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json.gz"

    def get(self, key: str) -> Any:
        try:
            return json.loads(gzip.decompress(self._path(key).read_bytes()))
        except FileNotFoundError:
            return None

    def put(self, key: str, value: object) -> None:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(gzip.compress(json.dumps(value).encode(), compresslevel=1))
        partial.replace(path)
