"""Runs the manual's SQL examples, and checks their output, and its links, names and defaults.

docs/contributing.md has the rules that an example follows.
"""

from __future__ import annotations

import math
import re
import textwrap
import unittest
from dataclasses import dataclass
from pathlib import Path

from test.harness.cluster import Cluster, temporary_cluster
from test.harness.installation import find_installation
from test.harness.system import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SKETCH = "-- Sketch"
MOST_SKETCHES = 3
# Estimates come from random samples.
TOLERANCE = 0.25

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```\n", re.DOTALL | re.MULTILINE)
_SEPARATOR = "== next example =="
# Times, costs and the search's steps vary with the machine or the server's version.
_UNSTEADY = re.compile(r"\b(cost|cpu|io|time)=[\d.]+|[\d.]+ (ms|times the cost|of \d+ steps)")
_LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
_SETTINGS_TABLE = re.compile(r"^\| Setting[^|]*\| Default \|.*\n.*\n((?:\|.*\n)+)", re.MULTILINE)
# Hive's own names have further dots.
_NAME = re.compile(r"(?<![\w.])cbo\.(\w+)\b(?!\.\w)")
_DEFAULTS = """
    SELECT substr(name, 5), CASE source WHEN 'default' THEN current_setting(name) ELSE boot_val END
    FROM pg_settings WHERE name LIKE 'cbo.%'"""
_OBJECTS = """
    SELECT proname FROM pg_proc WHERE pronamespace = 'cbo'::regnamespace
    UNION SELECT typname FROM pg_type WHERE typnamespace = 'cbo'::regnamespace"""
_NUMBER = r"(?<![\w.])(\d+(?:\.\d+)?)"


@dataclass
class Example:
    line: int
    sql: str
    shown: str = ""


def read_examples(page: Path) -> list[Example]:
    text = page.read_text()
    examples: list[Example] = []
    end_of_sql = None
    for block in _BLOCK.finditer(text):
        language, body = block[2], textwrap.dedent(block[3])
        if language == "sql":
            examples.append(Example(text.count("\n", 0, block.start()) + 1, body))
        elif not language and end_of_sql and not text[end_of_sql : block.start()].strip():
            examples[-1].shown = body
        end_of_sql = block.end() if language == "sql" else None
    return examples


def _steady(line: str) -> str:
    return re.sub("--+", "--", " ".join(_UNSTEADY.sub("?", line).split()))


def _line_matches(shown: str, printed: str) -> bool:
    parts = re.split(_NUMBER, _steady(shown))
    texts = [re.escape(text).replace(r"\.\.\.", ".*") for text in parts[::2]]
    match = re.fullmatch(_NUMBER.join(texts), _steady(printed))
    return match is not None and all(
        math.isclose(float(left), float(right), rel_tol=TOLERANCE)
        for left, right in zip(parts[1::2], match.groups())
    )


def first_untrue_line(shown: str, printed: str) -> str | None:
    """The shown lines must be among the printed ones, in order."""
    remaining = iter(printed.splitlines())
    for line in shown.splitlines():
        if line.strip(" .") and not any(_line_matches(line, each) for each in remaining):
            return line
    return None


def anchors(page: Path) -> set[str]:
    headings = re.findall("^#+ (.*)", _BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def stated_defaults(page: Path) -> dict[str, str]:
    """A row may name several settings, with one default for all or one for each."""
    stated: dict[str, str] = {}
    for row in "".join(_SETTINGS_TABLE.findall(page.read_text())).splitlines():
        cells = row.replace("empty", "``").split("|")
        names = re.findall(r"`(?:cbo\.)?(\w+)`", cells[1])
        values = re.findall("`(.*?)`", cells[2]) or [cells[2].strip().removesuffix(".0")]
        stated.update(zip(names, values * len(names)))
    return stated


class Manual(unittest.TestCase):
    def test_links_lead_somewhere_and_to_every_page(self) -> None:
        linked = {PAGES[0]}
        for page in PAGES:
            for file, anchor in _LINK.findall(page.read_text()):
                target = (page.parent / file).resolve() if file else page
                with self.subTest(f"{page.name}: {file}#{anchor}"):
                    self.assertTrue(target.is_file())
                    self.assertTrue(not anchor or anchor in anchors(target))
                if target != page:
                    linked.add(target)
        self.assertEqual(set(PAGES) - linked, set())

    def test_names_and_defaults_are_the_servers(self) -> None:
        with temporary_cluster(find_installation()) as cluster, cluster.connect() as session:
            session.execute("CREATE EXTENSION pg_cbo")
            defaults = {row[0]: row[1] for row in session.execute(_DEFAULTS)}
            names = {*defaults, *(row[0] for row in session.execute(_OBJECTS))}
        self.assertEqual(stated_defaults(ROOT / "docs/reference.md"), defaults)
        for page in PAGES:
            with self.subTest(page.name):
                self.assertEqual(stated_defaults(page).items() - defaults.items(), set())
                self.assertEqual(set(_NAME.findall(page.read_text())) - names, set())

    def test_untrue_output_is_noticed(self) -> None:
        printed = "Scan a (rows=100 cost=5.00 source=sample)\nScan b"
        self.assertIsNone(first_untrue_line("Scan a (rows=95 cost=9.10 ...)\n...\nScan b", printed))
        for shown in ("Scan a (rows=10 ...)", "Scan a (... source=guess)", "Scan b\nScan a ..."):
            self.assertIsNotNone(first_untrue_line(shown, printed))

    def test_few_examples_are_sketches(self) -> None:
        examples = [example for page in PAGES for example in read_examples(page)]
        self.assertEqual(len(examples), sum(page.read_text().count("```sql") for page in PAGES))
        self.assertLessEqual(sum(each.sql.startswith(SKETCH) for each in examples), MOST_SKETCHES)

    def test_examples_run_and_print_what_is_shown(self) -> None:
        with temporary_cluster(find_installation(), {"autovacuum": "off"}) as cluster:
            cluster.psql("-f", str(ROOT / "docs" / "examples.sql"))
            for page in PAGES:
                examples = [each for each in read_examples(page) if not each.sql.startswith(SKETCH)]
                if examples:
                    with self.subTest(page.name):
                        self.check_page(cluster, page, examples)

    def check_page(self, cluster: Cluster, page: Path, examples: list[Example]) -> None:
        script = "".join(f"\\echo {_SEPARATOR}\n{example.sql}" for example in examples)
        template = "template0" if "CREATE TABLE" in script else "postgres"
        if "CREATE EXTENSION pg_cbo" not in script:
            script = f"CREATE EXTENSION pg_cbo; SELECT cbo.analyze();\n{script}"
        with cluster.connect("template1") as session:
            session.execute("DROP DATABASE IF EXISTS app")
            session.execute(f"CREATE DATABASE app TEMPLATE {template} STRATEGY file_copy")
        file = cluster.datadir / page.name
        file.write_text(script)
        outputs = cluster.psql("-f", str(file), dbname="app").split(_SEPARATOR)[1:]
        self.assertEqual(len(outputs), len(examples))
        for example, printed in zip(examples, outputs):
            if untrue := first_untrue_line(example.shown, printed):
                self.fail(f"{page.name}:{example.line} shows\n{untrue}\nbut prints{printed}")
