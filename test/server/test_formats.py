"""What each version stored still opens. Run this module to record the current version's file."""

from __future__ import annotations

import json
import re
import struct
import unittest
from pathlib import Path

from test.harness.cluster import temporary_cluster
from test.harness.installation import find_installation
from test.harness.libpq import Connection
from test.harness.system import ROOT

FOLDER = ROOT / "test/formats"
TABLE = """
    CREATE TABLE t AS
    SELECT i AS id, 'word ' || i % 3 AS word, nullif(i % 5, 0) / 4.0 AS price
    FROM generate_series(1, 60) i"""
FIGURES = """
    SELECT column_name, rows, nulls, ndv, min, max, hot_keys, hot_counts,
           cbo.hll_count(cbo.sketch('t', column_name))
    FROM cbo.column_stats_of('t')"""
ESTIMATE = "EXPLAIN (CBO, FORMAT JSON) SELECT * FROM t WHERE id % 3 = 1 AND word = 'word 1'"
SETTINGS = "SET client_min_messages = warning; SET cbo.sampling_effort = 1e6"

# SQL can write the store only while the catalog calls it a table.
_RECLASSIFY = """UPDATE pg_class SET (relkind, relhasrules, relispopulated) = {}
    WHERE oid = 'cbo.stored_stats'::regclass"""
STORE_AS_TABLE = _RECLASSIFY.format("('r', false, true)")
STORE_AS_IT_WAS = _RECLASSIFY.format("('m', true, false)")

# Offsets in a piece's header, whose layout never changes: see src/stats/store.c.
TABLE_AND_ROW_TYPE, SERVER_MAJOR, HEADER_CRC = 8, 34, 44


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def relabelled(first_chunk: bytes, relid: int, row_type: int, major: int) -> bytes:
    """As if this server had stored the piece, for its own copy of the table."""
    chunk = bytearray(first_chunk)
    struct.pack_into("=II", chunk, TABLE_AND_ROW_TYPE, relid, row_type)
    struct.pack_into("=H", chunk, SERVER_MAJOR, major)
    struct.pack_into("=I", chunk, HEADER_CRC, crc32c(bytes(chunk[:HEADER_CRC])))
    return bytes(chunk)


def observations(session: Connection) -> list[list[str | None]]:
    scan = json.loads(session.value(ESTIMATE))[0]
    estimate = [str(scan["Plan"]["Plan Rows"]), scan["CBO"]["Tree"]["Source"]]
    return [*map(list, session.execute(FIGURES)), estimate]


def record() -> None:
    with temporary_cluster(find_installation()) as cluster, cluster.connect() as session:
        session.execute(f"{TABLE}; CREATE EXTENSION pg_cbo; SELECT cbo.analyze('t'); {SETTINGS}")
        version = session.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_cbo'")
        pieces = "SELECT kind, attnum, chunk, encode(data, 'hex') FROM cbo.stored_rows()"
        stored = {
            "pieces": session.execute(pieces),
            "sketch": session.value("SELECT cbo.hll_agg(word) FROM t"),
            "observations": observations(session),
        }
    (FOLDER / f"{version}.json").write_text(json.dumps(stored, indent=1) + "\n")


class FormatsTest(unittest.TestCase):
    def check(self, file: Path) -> None:
        stored = json.loads(file.read_text())
        installation = find_installation()
        with temporary_cluster(installation) as cluster, cluster.connect() as session:
            session.execute(f"{TABLE}; CREATE EXTENSION pg_cbo VERSION '{file.stem}'; {SETTINGS}")
            oids = session.execute("SELECT oid, reltype FROM pg_class WHERE relname = 't'")[0]
            relid, row_type = (int(str(oid)) for oid in oids)
            session.execute(f"BEGIN; {STORE_AS_TABLE}")
            for kind, attnum, chunk, text in stored["pieces"]:
                data = bytes.fromhex(text)
                if chunk == "0":
                    data = relabelled(data, relid, row_type, installation.version)
                session.execute(
                    "INSERT INTO cbo.stored_stats VALUES ($1, $2, $3, $4, decode($5, 'hex'))",
                    [str(relid), kind, attnum, chunk, data.hex()],
                )
            session.execute(f"{STORE_AS_IT_WAS}; COMMIT")
            session.notices.clear()
            session.execute("ALTER EXTENSION pg_cbo UPDATE")
            self.assertEqual(observations(session), stored["observations"])
            merged = """SELECT cbo.hll_count(cbo.hll_union(sketch)) FROM (
                SELECT $1::cbo.hll UNION ALL SELECT cbo.hll_agg(word) FROM t) s (sketch)"""
            self.assertEqual(session.value(merged, [stored["sketch"]]), "3")
            self.assertEqual(session.notices, [])

    def test_every_version_opens(self) -> None:
        for file in sorted(FOLDER.glob("*.json")):
            with self.subTest(file.stem):
                self.check(file)

    def test_the_current_version_is_recorded_and_packaged(self) -> None:
        control = (ROOT / "pg_cbo.control").read_text()
        version = re.findall(r"default_version = '(.*)'", control)[0]
        self.assertTrue((FOLDER / f"{version}.json").exists())
        package = json.loads((ROOT / "META.json").read_text())
        self.assertEqual({package["version"], package["provides"]["pg_cbo"]["version"]}, {version})


if __name__ == "__main__":
    record()
