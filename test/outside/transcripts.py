"""Compares two transcripts of a regression test, allowing what SQL leaves open."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

_RULE = re.compile(r"-+(\+-+)*")
_FOOTER = re.compile(r"\(\d+ rows?\)")
_LITERAL_OR_COMMENT = re.compile(r"'(?:[^']|'')*'|--[^\n]*|\$\$.*?\$\$", re.DOTALL)
_INNERMOST_PARENTHESES = re.compile(r"\([^()]*\)")
_FUNCTION = re.compile(r"function\s+(\w+)\s*\([^$;]*\$\$(.*?)\$\$", re.IGNORECASE | re.DOTALL)

# The isolation tester does not echo the functions of a test's set-up.
_PLAN_HEADINGS = ("QUERY PLAN", "explain_filter")

# The server's counts of scans and of blocks tell of the plan, and of the samples that chose it.
_READ_COUNTERS = re.compile(r"\b(seq_scan|idx_scan|heap_blks_read)\b|:io_sum_")

# The suite's probe for leaks. A plan may call it for fewer rows, but for no others.
_LEAK_NOTICE = "NOTICE:  f_leak => "


@dataclass(frozen=True)
class Result:
    """A table that psql or the isolation tester printed."""

    statement: str
    heading: str
    rows: tuple[str, ...]
    is_plan: bool

    @property
    def is_ordered(self) -> bool:
        text, replaced = self.statement, 1
        while replaced:
            text, replaced = _INNERMOST_PARENTHESES.subn(" ", text)
        return re.search(r"\border\s+by\b", text, re.IGNORECASE) is not None

    def essence(self) -> tuple[str, ...]:
        if self.is_plan:
            return ("(a plan)",)
        if _READ_COUNTERS.search(self.statement):
            return ("(counts of reads)",)
        return (self.heading, *(self.rows if self.is_ordered else sorted(self.rows)))


@dataclass
class Comparison:
    allowed: Counter[str] = field(default_factory=Counter)
    forbidden: list[str] = field(default_factory=list)  # one unified diff for each place


def _cells(line: str) -> str:
    """Without the padding, which depends on the other rows."""
    return "|".join(cell.strip() for cell in line.split("|"))


def _last_statement(lines: list[str]) -> str:
    text = _LITERAL_OR_COMMENT.sub(" ", "\n".join(lines))
    return text.rstrip().removesuffix(";").rpartition(";")[2]


def _table_end(lines: list[str], rule: int) -> int | None:
    """Where the footer is, if this line is the rule under a table's heading."""
    if not _RULE.fullmatch(lines[rule]) or lines[rule - 1].startswith("--"):
        return None
    for position in range(rule + 1, len(lines)):
        if _FOOTER.fullmatch(lines[position]):
            return position
        if lines[position].startswith("--") or lines[position].endswith(";"):
            return None
    return None


def _shows_plan(transcript: str) -> re.Pattern[str]:
    """Matches EXPLAIN, and calls of the test's own functions that run it."""
    names = [name for name, body in _FUNCTION.findall(transcript) if "explain" in body.lower()]
    return re.compile(rf"\b({'|'.join(['explain', *names])})\b", re.IGNORECASE)


def parse(transcript: str) -> list[str | Result]:
    lines = transcript.splitlines()
    shows_plan = _shows_plan(transcript)
    items: list[str | Result] = []
    echoed: list[str] = []
    position = 0
    while position < len(lines):
        end = _table_end(lines, position + 1) if position + 1 < len(lines) else None
        if end is None:
            items.append(lines[position])
            echoed.append(lines[position])
            position += 1
            continue
        rows = tuple(map(_cells, lines[position + 2 : end]))
        statement, heading = _last_statement(echoed), _cells(lines[position])
        is_plan = heading in _PLAN_HEADINGS or shows_plan.search(statement) is not None
        items.append(Result(statement, heading, rows, is_plan))
        echoed = []
        position = end + 1
    return items


def _essence(items: list[str | Result]) -> Iterator[str]:
    """Functions raise notices in the order of the rows."""
    notices: list[str] = []
    for item in [*items, ""]:
        if isinstance(item, str) and item.startswith("NOTICE:"):
            notices.append(item)
            continue
        yield from sorted(notices)
        notices = []
        yield from (item,) if isinstance(item, str) else item.essence()


def _only_spares_leaks(place: str) -> bool:
    changes = [line for line in place.splitlines()[1:] if line.startswith(("+", "-"))]
    return all(line.startswith(f"-{_LEAK_NOTICE}") for line in changes)


def compare(reference: str, actual: str) -> Comparison:
    comparison = Comparison()
    if reference == actual:
        return comparison
    before, after = parse(reference), parse(actual)
    results = ([item for item in items if isinstance(item, Result)] for items in (before, after))
    for old, new in zip(*results):
        if old != new and old.essence() == new.essence():
            is_count = _READ_COUNTERS.search(old.statement)
            kind = "plan text" if old.is_plan else "counts of reads" if is_count else "row order"
            comparison.allowed[kind] += 1
    lines = difflib.unified_diff(list(_essence(before)), list(_essence(after)), n=6, lineterm="")
    for place in "\n".join(lines).split("\n@@")[1:]:
        if _only_spares_leaks(place):
            comparison.allowed["fewer calls of a filter"] += 1
        else:
            comparison.forbidden.append(place)
    return comparison
