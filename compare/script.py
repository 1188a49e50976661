"""Cuts the text of a psql script into statements, where psql would."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"""(?P<space>\s+|--[^\n]*)
    |(?P<comment>/\*)
    |(?P<quoted>[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"
        |(?P<tag>\$(?:{_NAME})?\$).*?(?P=tag))
    |(?P<unclosed>[eE]?'|"|\$(?:{_NAME})?\$)
    |(?P<word>\w[\w$]*)
    |(?P<parameter>\$\d+)
    |(?P<end>\\?;)
    |(?P<command>\\[^\n]*)
    |(?P<variable>:(?P<quote>['"]?)(?P<name>\w+)(?P=quote))
    |(?P<other>::|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_COPY_DATA_END = re.compile(r"^\\\.$|\Z", re.MULTILINE)
_FROM_STDIN = re.compile(r"\\?COPY\b.*\bFROM STDIN\b", re.IGNORECASE)
_ROUTINE = re.compile(r"CREATE (OR REPLACE )?(FUNCTION|PROCEDURE)\b")
_ARGUMENT = re.compile(r"'((?:[^']|'')*)'|([^\s']+)")

_SENDING_COMMANDS = {"g", "gx", "gset", "gexec", "gdesc", "crosstabview", "watch"}
# Ignoring these can change which queries run, or what they mean. The rest only shape output.
_NOTEWORTHY_COMMANDS = {"c", "connect", "i", "include", "ir", "include_relative", "if", "copy"}


class ScriptError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class Statement:
    """An SQL statement with the comments before it, or a psql command that was not obeyed."""

    line: int = 0
    pieces: list[str] = field(default_factory=list)
    # The upper-cased tokens, and the index in `pieces` of each.
    words: list[str] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    has_parameters: bool = False

    @property
    def sql(self) -> str:
        return "".join(self.pieces).strip()

    @property
    def outline(self) -> str:
        return " ".join(self.words)

    def add(self, text: str, line: int) -> None:
        self.line = self.line or line
        self.words.append(text.upper())
        self.positions.append(len(self.pieces))
        self.pieces.append(text)

    def without_first_words(self, count: int) -> str:
        """Comments stay, since they may hold hints."""
        dropped = set(self.positions[:count])
        return "".join(text for at, text in enumerate(self.pieces) if at not in dropped).strip()

    def is_complete(self) -> bool:
        """Semicolons inside a rule's parentheses or a routine's BEGIN ATOMIC end nothing."""
        count = self.words.count
        if _ROUTINE.match(" ".join(self.words[:4])):
            return count("BEGIN") + count("CASE") <= count("END")
        return self.words[:1] != ["CREATE"] or count("(") <= count(")")


class _Splitter:
    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._line = 1
        self._variables: dict[str, str] = {}
        self._statement = Statement()

    def statements(self) -> Iterator[Statement]:
        while token := _TOKEN.match(self._text, self._position):
            line, kind = self._line, token.lastgroup
            text = self._take(self._comment_end() if kind == "comment" else token.end())
            if kind == "unclosed":
                raise ScriptError(line, f"the quote {text} is never closed")
            if kind in ("space", "comment"):
                self._statement.pieces.append(text)
            elif kind == "command":
                yield from self._command(text.strip(), line)
            elif kind == "end" and self._statement.is_complete():
                yield from self._finish()
            else:
                self._statement.has_parameters |= kind == "parameter"
                self._statement.add(self._expand(token) if kind == "variable" else text, line)
        yield from self._finish()

    def _take(self, end: int) -> str:
        text = self._text[self._position : end]
        self._position, self._line = end, self._line + text.count("\n")
        return text

    def _comment_end(self) -> int:
        depth = 0
        for mark in _COMMENT_MARK.finditer(self._text, self._position):
            depth += 1 if mark[0] == "/*" else -1
            if depth == 0:
                return mark.end()
        raise ScriptError(self._line, "the comment /* is never closed")

    def _expand(self, token: re.Match[str]) -> str:
        value, quote = self._variables.get(token["name"]), token["quote"]
        if value is None:
            return token[0]
        return quote + value.replace(quote, quote * 2) + quote if quote else value

    def _finish(self) -> Iterator[Statement]:
        statement, self._statement = self._statement, Statement()
        self._skip_copy_data(statement.outline)
        if statement.words:
            yield statement

    def _skip_copy_data(self, command: str) -> None:
        if _FROM_STDIN.match(command) and (
            end := _COPY_DATA_END.search(self._text, self._position)
        ):
            self._take(end.end())

    def _command(self, text: str, line: int) -> Iterator[Statement]:
        name, *arguments = [
            bare or quoted.replace("''", "'") for quoted, bare in _ARGUMENT.findall(text[1:])
        ] or [""]
        name = name.rstrip(";")
        if name in _SENDING_COMMANDS:
            yield from self._finish()
        elif name == "set" and arguments:
            self._variables[arguments[0]] = "".join(arguments[1:])
        elif name in ("r", "reset"):
            self._statement = Statement()
        elif name in _NOTEWORTHY_COMMANDS:
            self._skip_copy_data(text)
            yield Statement(line, [text], ["\\" + name], [0])


def split(text: str) -> list[Statement]:
    return list(_Splitter(text).statements())
