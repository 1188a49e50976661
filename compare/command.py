"""Runs your queries with PostgreSQL's plans and with pg_cbo's, and reports which got faster, which
got slower and which return different rows. It changes nothing in the database."""

from __future__ import annotations

import argparse
import codecs
import io
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from compare import Failure, judge, measure, output
from compare.database import Database
from compare.judge import Result
from compare.libpq import Connection
from compare.query_files import Entry, read_entries
from compare.report import QueryLines, write_json

EXIT_WORSE, EXIT_TROUBLE, EXIT_INCOMPLETE = 1, 2, 3
DEFAULT_LIMIT_SECONDS = 60
_MAX_LIMIT_SECONDS = 2_000_000  # statement_timeout is an int of milliseconds.
_CONNECTION_OPTIONS = {
    "dbname": ("-d", "a database's name, a connection string or a URI"),
    "host": ("-h", "the server's host, or its socket's directory"),
    "port": ("-p", "the server's port"),
    "user": ("-U", "the role; its password comes from ~/.pgpass or PGPASSWORD"),
}
_EPILOG = """The PG* environment variables apply as in psql. Exit status: 0 if no query got worse;
1 if one is slower, differs, or fails only with pg_cbo; 2 if the comparison could not be made;
3 if none got worse, but some could not be compared."""


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) <= _MAX_LIMIT_SECONDS:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'"{text}" is not a positive number of seconds')


def parse_setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name.strip() or not equals:
        raise argparse.ArgumentTypeError(f'"{text}" is not NAME=VALUE')
    return name.strip(), value.strip()


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "pg_cbo_compare", description=__doc__, epilog=_EPILOG, add_help=False
    )
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a file of SQL, or a folder of .sql")
    add("-?", "--help", action="help", help="show this help")
    for name, (flag, description) in _CONNECTION_OPTIONS.items():
        add(flag, f"--{name}", help=description)
    add(
        "--limit",
        type=_seconds,
        default=DEFAULT_LIMIT_SECONDS,
        metavar="SECONDS",
        help="the time limit of each run of a query (%(default)s)",
    )
    add(
        "--set",
        type=parse_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a setting for pg_cbo's side; may be repeated",
    )
    add("--quick", action="store_true", help="repeat each query less often")
    add("--plan-only", action="store_true", help="compare the plans, and run nothing")
    add("--plans", type=Path, metavar="FOLDER", help="save both plans of each query, for diff -r")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--encoding", type=_encoding, default="utf-8", help="of the files (%(default)s)")
    return parser.parse_intermixed_args()


def _connect(libdir: Path | None, arguments: argparse.Namespace) -> Connection:
    given = {name: value for name in _CONNECTION_OPTIONS if (value := getattr(arguments, name))}
    fixed = {"client_encoding": "UTF8", "fallback_application_name": "pg_cbo_compare"}
    return Connection(libdir, {**given, **fixed})


def _save(arguments: argparse.Namespace, results: Sequence[Result]) -> None:
    try:
        if arguments.plans:
            arguments.plans.mkdir(parents=True, exist_ok=True)
            output.save_plans(arguments.plans, results)
        if arguments.json:
            write_json(arguments.json, {"queries": output.as_json(results)})
    except OSError as error:
        raise Failure(f"cannot write {error.filename}: {error.strerror}") from error


def _compare(
    database: Database, entries: Sequence[Entry], arguments: argparse.Namespace
) -> list[Result]:
    effort = None if arguments.plan_only else measure.QUICK if arguments.quick else measure.FULL
    results: list[Result] = []
    _save(arguments, results)  # A path that cannot be written should not cost a whole run.
    print(database.description)
    for note in database.notes:
        print(f"Note: {note}")
    lines = QueryLines([entry.name for entry in entries])
    try:
        for position, entry in enumerate(entries, 1):
            results.append(judge.judge(database, entry, arguments.limit * 1000, effort))
            lines.add(position, results[-1].outcome, output.marks(results[-1]))
    finally:
        _save(arguments, results)
    return results


def _run(libdir: Path | None) -> int:
    arguments = _parse_arguments()
    entries = read_entries(arguments.paths, arguments.encoding)
    if all(entry.skipped_because for entry in entries):
        raise Failure("found no query: only SELECT, WITH, VALUES and TABLE are compared")
    with Database(lambda: _connect(libdir, arguments), dict(arguments.set)) as database:
        results = _compare(database, entries, arguments)
    output.print_summary(results)
    words = {result.word for result in results}
    if words.intersection(judge.WORSE):
        return EXIT_WORSE
    return (
        EXIT_INCOMPLETE if words.intersection(judge.NOT_COMPARED) or words == {judge.SKIPPED} else 0
    )


def main(libdir: Path | None = None) -> int:
    """libpq is looked for in `libdir` first."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a query's letters.
    signal.signal(signal.SIGTERM, lambda received, _: sys.exit(128 + received))
    try:
        return _run(libdir)
    except Failure as error:
        print(f"pg_cbo_compare: {error}", file=sys.stderr)
        return EXIT_TROUBLE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
