"""The questions that every warehouse answers."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from dbt_aggaware.catalog.model import Relation, Session, Table
from dbt_aggaware.warehouse.connection import Connection, Row, WarehouseError

T = TypeVar("T")

BATCH = 100
"""Relations to a statement, where each needs a branch of its own."""

_VIEW_HEAD = re.compile(
    r"""(?: "[^"]*" | '(?:[^'\\]|\\.)*' | --[^\n]*\n | /\*.*?\*/ | [^"'] )*? \b as \b""",
    re.I | re.S | re.X,
)


class Engine(ABC):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @abstractmethod
    def session(self) -> Session: ...

    @abstractmethod
    def tables(self, relations: Sequence[Relation]) -> Iterable[Table]:
        """Every table or view named as one of `relations` is, in any case. Others may come too."""

    def literals(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.connection.literal, sorted(set(texts))))

    def rows_if_allowed(self, sql: str) -> list[Row]:
        """For what may be missing or hidden from this role, and can be done without."""
        try:
            return self.connection.rows(sql)
        except WarehouseError:
            return []

    def union(self, items: Sequence[T], branch: Callable[[T], str]) -> Iterator[Row]:
        """The rows of one SELECT for each item, in few round trips."""
        for start in range(0, len(items), BATCH):
            branches = map(branch, items[start : start + BATCH])
            yield from self.connection.rows("\nunion all\n".join(branches))


def folded(relation: Relation) -> Relation:
    return Relation(*(part.lower() for part in relation))


def grouped(rows: Iterable[Row], width: int) -> dict[Row, list[Row]]:
    """Rows by their first `width` values, which are taken off."""
    groups: dict[Row, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[:width], []).append(row[width:])
    return groups


def select_of(create_view: str | None) -> str:
    """The query in a CREATE VIEW statement, or "" if the text is hidden."""
    head = _VIEW_HEAD.match(create_view or "")
    return head.string[head.end() :].strip().removesuffix(";") if head else ""
