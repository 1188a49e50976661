"""Finds the queries in a user's files, and the settings that each is to run under."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from compare import Failure
from compare.script import ScriptError, Statement, split

_QUERY = re.compile(r"(SELECT|WITH|VALUES|TABLE)\b|\(")
_EXPLAIN = re.compile(r"EXPLAIN (\( (?!SELECT |WITH |\()[^()]* \) |(ANALY[SZ]E )?(VERBOSE )?)")
_SETTING = re.compile(r"(SET|RESET) |SELECT (PG_CATALOG \. )?SET_CONFIG \( [^()]* \)$")
# The transaction, the time limit and the encoding belong to the comparison.
_RESERVED_SETTING = re.compile(
    r"""((SET|RESET) (LOCAL |SESSION )?|SELECT .*?\( )["']?"""
    r"(TRANSACTION|CHARACTERISTICS|CONSTRAINTS|NAMES|CLIENT_ENCODING|STATEMENT_TIMEOUT)"
)
_TRANSACTION_END = re.compile(r"(COMMIT|END|ABORT|ROLLBACK(?! TO))\b")
_OTHER_STATEMENTS = re.compile(
    r"\\|(ABORT|ALTER|ANALY[SZ]E|BEGIN|CALL|CHECKPOINT|CLOSE|CLUSTER|COMMENT|COMMIT|COPY|CREATE"
    r"|DEALLOCATE|DECLARE|DELETE|DISCARD|DO|DROP|END|EXECUTE|FETCH|GRANT|IMPORT|INSERT|LISTEN|LOAD"
    r"|LOCK|MERGE|MOVE|NOTIFY|PREPARE|REASSIGN|REFRESH|REINDEX|RELEASE|REVOKE|ROLLBACK|SAVEPOINT"
    r"|SECURITY|SHOW|START|TRUNCATE|UNLISTEN|UPDATE|VACUUM)\b"
)


@dataclass(frozen=True)
class Entry:
    """A statement of a file. One that is neither skipped nor faulty is a query to compare."""

    file: str
    line: int
    sql: str
    settings: tuple[str, ...] = ()
    skipped_because: str = ""
    fault: str = ""

    @property
    def name(self) -> str:
        return f"{self.file}:{self.line}"


def _read(path: Path, encoding: str) -> str:
    try:
        data = path.read_bytes()
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise Failure(f"{path} is not in {encoding}; name its encoding with --encoding") from error
    if "\0" in text:
        raise Failure(f"{path} holds NUL bytes; if it is text, name its encoding with --encoding")
    # Files that were joined have a byte order mark at the start of each part.
    return re.sub("(?m)^\ufeff", "", text)


def _entries(file: str, statements: Sequence[Statement]) -> Iterator[Entry]:
    settings: list[Statement] = []
    for statement in statements:
        explain = _EXPLAIN.match(statement.outline)
        prefix = explain[0] if explain else ""
        outline = statement.outline[len(prefix) :]
        place = (file, statement.line, statement.without_first_words(len(prefix.split())))
        if _RESERVED_SETTING.match(outline) and _SETTING.match(outline):
            yield Entry(*place, skipped_because="the comparison controls this setting")
        elif _SETTING.match(outline):
            settings.append(statement)
        elif _OTHER_STATEMENTS.match(outline):
            if _TRANSACTION_END.match(outline):
                settings = [each for each in settings if each.words[1] != "LOCAL"]
            yield Entry(*place, skipped_because=f"{outline.split()[0]} is not a query")
        elif not _QUERY.match(outline):
            yield Entry(*place, fault=f"no SQL statement starts with {statement.words[0]!r}")
        elif statement.has_parameters:
            yield Entry(*place, fault="it has parameters such as $1; put values in their place")
        else:
            yield Entry(*place, settings=tuple(each.sql for each in settings))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in (".sql", ".psql", ".pgsql")
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise Failure(f"there is no .sql file in {path}")
    return files


def read_entries(paths: Sequence[Path], encoding: str) -> list[Entry]:
    """Files are named from the folder that holds them all, so that names survive a move."""
    absolute = [Path(os.path.abspath(path)) for path in paths]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in absolute])
    entries: list[Entry] = []
    for file in dict.fromkeys(file for path in absolute for file in _files(path)):
        try:
            entries += _entries(str(file.relative_to(root)), split(_read(file, encoding)))
        except ScriptError as error:
            raise Failure(f"{file}:{error.line}: {error}") from error
    return entries
