"""DuckDB, where a routed query takes a millisecond, so each check is made only when it must be."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dbt_aggaware.catalog.model import Relation
from dbt_aggaware.dialects.duckdb import DIALECT
from dbt_aggaware.rewrite.result import Conditions, Parameters
from dbt_aggaware.statement_kinds import Kind
from dbt_aggaware.warehouse.callers.base import (
    WRITTEN,
    Caller,
    Reads,
    Unroutable,
    is_on_path,
    shadowed,
)
from dbt_aggaware.warehouse.connection import (
    DUCKDB_FILE,
    Answer,
    Connection,
    DbapiConnection,
    WarehouseError,
    files_of,
)
from dbt_aggaware.warehouse.engines.duckdb import SESSION, session_of
from dbt_aggaware.warehouse.freshness.signals import file_signal

_CALL = re.compile(r'(\w+)"?\s*\(')
_BUILT_IN = DIALECT.scalars | DIALECT.aggregates | DIALECT.estimators
_INCIDENTAL = r'"catalog","error_message".*|system\.main\.|\d+'
"""In a plan or its error: suggestions for a missing name, the name's prefix, and positions."""


class _Mark(NamedTuple):
    """Differs after any commit, and while any transaction holds changes."""

    files: str
    memory: tuple[Any, ...]


class DuckDBCaller(Caller):
    """DuckDB numbers the statements of all sessions in one series. While the number rises only
    by the reads that passed through here, all that was last checked still holds.
    """

    def __init__(self, connection: DbapiConnection) -> None:
        super().__init__(connection)
        self.lock = threading.RLock()
        self._second = _SecondSession(connection.driver)
        self._last_statement: int | None = None
        self._unshadowed: set[Relation | str] = set()
        self._in_transaction = False
        self._mark: _Mark | None = None
        """From before the open transaction, if any, began."""

    @property
    def inspector(self) -> Connection:
        return self._second

    def _check(self, reads: Reads, bare: tuple[Relation, ...]) -> Conditions:
        functions = _functions_in(reads.sql)
        names: tuple[Relation | str, ...] = (*bare, *functions)
        [(number, transaction)] = self.connection.rows("select current_query_id(), txid_current()")
        if self._last_statement != number - 1:
            self._unshadowed.clear()
        elif self.session and self._unshadowed.issuperset(names):
            self._last_statement = number
            return Conditions(self.session)

        self._last_statement = None
        tests = ", ".join([*map(self._is_unshadowed, bare), *map(self._is_built_in, functions)])
        databases = self.connection.rows(
            f"select {DUCKDB_FILE}, current_query_id(), txid_current(), (select [{tests}]),"
            f" {SESSION} from duckdb_databases()"
        )
        self._second.files = files_of(databases)
        number, next_transaction, are_themselves, *settings = databases[0][3:]
        session = session_of(*settings)
        for name, is_itself in zip(names, are_themselves, strict=True):
            if is_itself:
                self._unshadowed.add(name)
            elif isinstance(name, str):
                raise Unroutable(f"in this session `{name}` names a macro, not DuckDB's function")
            elif is_on_path(name, session):
                raise shadowed(name)

        self._in_transaction = transaction == next_transaction
        if self._in_transaction:
            # It reads the data as it was at its start, and freshness goes by the files as they are.
            if not (self._unwritten and self._mark and self._mark == self._take_mark()):
                self._mark = None
                raise Unroutable(WRITTEN)
            number += 1
        self._last_statement = number
        return Conditions(session)

    def _is_unshadowed(self, table: Relation) -> str:
        """Comparing plans takes the same time however many tables there are. Listing does not."""
        literal, quote = self.connection.literal, self.connection.quote
        return " = ".join(
            f"json_serialize_plan({literal(f'select 1 from {quote(name)}')})"
            for name in (table.name, table)
        )

    def _is_built_in(self, function: str) -> str:
        """A call with no arguments mostly fails, but fails alike only for the same function."""
        literal = self.connection.literal
        calls = (f'select {prefix}"{function}"() as x' for prefix in ("", "system.main."))
        return " = ".join(
            f"regexp_replace(json_serialize_plan({literal(call)}), {literal(_INCIDENTAL)}, '', 'g')"
            for call in calls
        )

    def _take_mark(self) -> _Mark:
        files = self._file_states()
        usage = self.connection.rows("from duckdb_memory()")
        self._count()
        return _Mark(files, tuple(u for u in usage if u[0] in ("TRANSACTION", "IN_MEMORY_TABLE")))

    def _file_states(self) -> str:
        files = self._second.database_files().values()
        return file_signal("", (f"{file}{end}" for file in files for end in ("", ".wal"))).value

    @contextmanager
    def running(self, kind: Kind) -> Iterator[None]:
        mark = None
        if kind is Kind.BEGIN:
            with suppress(WarehouseError):
                holds = self._mark and self._mark.files == self._file_states()
                mark = self._mark if holds else self._take_mark()
        elif kind in (Kind.WRITE, Kind.OTHER):
            self._last_statement = self._mark = None
        with super().running(kind):
            yield
        # Outside a transaction, `commit()` runs no statement.
        if kind is not Kind.END or self._in_transaction:
            self._count()
        if kind is Kind.BEGIN:
            self._mark, self._unwritten, self._in_transaction = mark, True, True
        elif kind is Kind.END:
            self._in_transaction = False

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """There are no savepoints, but a transaction that is routed in holds nothing to lose."""
        try:
            yield
        except Exception:
            if self._in_transaction:
                self.connection.driver.rollback()
                self.connection.driver.begin()
            raise

    def _count(self) -> None:
        if self._last_statement is not None:
            self._last_statement += 1


@lru_cache(maxsize=256)
def _functions_in(sql: str) -> tuple[str, ...]:
    """Those whose meaning the rewriter relies on. DuckDB calls count(*) count_star()."""
    return tuple(sorted(_BUILT_IN.intersection(_CALL.findall(sql.lower())) | {"count_star"}))


class _SecondSession(Connection):
    """Another session on the same database, whose errors abort no transaction of the user's."""

    dialect = "duckdb"
    idle_sessions = 1

    def __init__(self, first: Any) -> None:
        self._first = first
        self.files: Mapping[str, Path] | None = None

    def _run(self, sql: str, parameters: Parameters | None) -> Answer:
        with self._first.duplicate() as second:
            return DbapiConnection(second, "duckdb").run(sql, parameters)

    def database_files(self) -> Mapping[str, Path]:
        if self.files is None:
            self.files = files_of(self.rows(f"select {DUCKDB_FILE} from duckdb_databases()"))
        return self.files
