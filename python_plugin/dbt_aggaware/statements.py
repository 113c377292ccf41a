"""Reads files of SQL, and splits them into statements.

sqlglot's tokenizer would do, but it holds a whole log in memory and gives up at one open quote.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dbt_aggaware.errors import AggawareError


class Statement(NamedTuple):
    sql: str
    """With the comments before it, and without the semicolon after it."""
    line: int
    """Where the statement itself starts, counted from 1."""


def _quoted(quote: str, *, backslashes: bool) -> str:
    if backslashes:
        return rf"{quote}[^{quote}\\]*(?:\\.[^{quote}\\]*)*(?:{quote}|\\?\Z)"
    return rf"{quote}[^{quote}]*(?:{quote}|\Z)"


_PLAIN = {quote: _quoted(quote, backslashes=False) for quote in "'\"`"}
_ESCAPED = {quote: _quoted(quote, backslashes=True) for quote in "'\"`"}
_DOLLARS = r"(?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)"
_TRIPLE = r"(?P<triple>'''|\"\"\")(?:\\.|.)*?(?:(?P=triple)|\Z)"
_POSTGRES = (r"(?<=\b[eE])" + _ESCAPED["'"], _PLAIN["'"], _PLAIN['"'], _DOLLARS)

_QUOTES = {
    "duckdb": _POSTGRES,
    "postgres": _POSTGRES,
    "snowflake": (_ESCAPED["'"], _PLAIN['"'], _DOLLARS),
    "bigquery": (_TRIPLE, *_ESCAPED.values()),
    "databricks": (r"(?<=\b[rR])" + _PLAIN["'"], _ESCAPED["'"], _ESCAPED['"'], _PLAIN["`"]),
}
_LINE_COMMENT = {"snowflake": "--|//", "bigquery": "--|#"}
_NESTS_COMMENTS = {"duckdb", "postgres", "databricks"}
_COMMENT_MARK = re.compile(r"/\*|\*/")
_TEXT = re.compile(r"\S")


def read_text(path: Path) -> str:
    """`-` is standard input. Line ends stay as they are, since they may lie inside a string."""
    piped = str(path) == "-"
    try:
        return (sys.stdin.buffer.read() if piped else path.read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError:
        name = "standard input" if piped else path
        raise AggawareError(f"{name} is not UTF-8 text: save it as UTF-8") from None


def read_statements(paths: Iterable[Path], dialect: str) -> Iterator[tuple[Path, Statement]]:
    """The statements of files, and of the .sql files anywhere under folders."""
    for path in paths:
        for file in sorted(path.rglob("*.[sS][qQ][lL]")) if path.is_dir() else [path]:
            for statement in split_statements(read_text(file), dialect):
                yield file, statement


def split_statements(text: str, dialect: str) -> Iterator[Statement]:
    """Each statement that is more than comments. An open quote or comment runs to the end."""
    start, line, counted_to = 0, 1, 0
    for first, end in _spans(text, dialect):
        if first is not None:
            line += text.count("\n", counted_to, first)
            counted_to = first
            yield Statement(text[start:end].strip(), line)
        start = end + 1


def _spans(text: str, dialect: str) -> Iterator[tuple[int | None, int]]:
    """For each stretch between semicolons, its first character outside comments, and its end."""
    marks = _marks(dialect)
    position, first = 0, None
    while True:
        mark = marks.search(text, position)
        assert mark, "the end of the text is a mark"
        kind = mark.lastgroup
        if first is None:
            found = _TEXT.search(text, position, mark.end() if kind == "quote" else mark.start())
            first = found.start() if found else None
        position = mark.end()
        if kind == "block":
            position = _end_of_comment(text, position, nested=dialect in _NESTS_COMMENTS)
        elif kind == "end":
            yield first, mark.start()
            if not mark.group():
                return
            first = None


@cache
def _marks(dialect: str) -> re.Pattern[str]:
    line_comment = _LINE_COMMENT.get(dialect, "--")
    return re.compile(
        rf"(?=[-;/#$'\"`]|\Z)(?:(?P<end>;|\Z)|(?P<block>/\*)|(?P<line>(?:{line_comment})[^\r\n]*)"
        rf"|(?P<quote>{'|'.join(_QUOTES[dialect])}))",
        re.DOTALL,
    )


def _end_of_comment(text: str, position: int, *, nested: bool) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, position):
        depth += -1 if mark.group() == "*/" else int(nested)
        if not depth:
            return mark.end()
    return len(text)
