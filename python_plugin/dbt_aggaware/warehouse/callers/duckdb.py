"""DuckDB, where a routed query takes a millisecond, so each check is made only when it must be."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dbt_aggaware.catalog.model import Relation
from dbt_aggaware.rewrite.result import Conditions, Parameters
from dbt_aggaware.statement_kinds import Kind
from dbt_aggaware.warehouse.callers.base import WRITTEN, Caller, Reads, Unroutable, shadowed
from dbt_aggaware.warehouse.connection import (
    DUCKDB_FILES,
    Answer,
    Connection,
    DbapiConnection,
    WarehouseError,
    files_of,
)
from dbt_aggaware.warehouse.engines.duckdb import SESSION, session_of
from dbt_aggaware.warehouse.freshness.signals import file_signal

_USUAL_SETTINGS = {"default_collation": "", "integer_division": False, "Calendar": "gregorian"}
"""Settings that change what a query means, and that a rollup's build does not record."""


class DuckDBCaller(Caller):
    """DuckDB numbers the statements of all sessions in one series. While the number rises only
    by the reads that passed through here, all that was last checked still holds.
    """

    def __init__(self, connection: DbapiConnection) -> None:
        super().__init__(connection)
        self.lock = threading.RLock()
        self._second = _SecondSession(connection.driver)
        self._last_statement: int | None = None
        self._unshadowed: set[Relation] = set()
        self._in_transaction = False
        self._state_at_begin: Hashable = None

    @property
    def inspector(self) -> Connection:
        return self._second

    def _check(self, reads: Reads, bare: tuple[Relation, ...]) -> Conditions:
        [(number, transaction)] = self.connection.rows("select current_query_id(), txid_current()")
        undisturbed = self._last_statement == number - 1
        if undisturbed and self.session and self._unshadowed.issuperset(bare):
            self._last_statement = number
            if self._in_transaction and not self._unwritten:
                raise Unroutable(WRITTEN)
            return Conditions(self.session)

        self._last_statement = None
        if not undisturbed:
            self._unshadowed.clear()
        columns = [
            "current_query_id(), txid_current()",
            DUCKDB_FILES,
            f"[{', '.join(map(self._is_unshadowed, bare))}]",
            *(f"current_setting('{name}')" for name in _USUAL_SETTINGS),
            SESSION,
        ]
        [(number, next_transaction, files, unshadowed, *settings)] = self.connection.rows(
            f"select {', '.join(columns)}"
        )
        for (name, usual), value in zip(_USUAL_SETTINGS.items(), settings, strict=False):
            if value != usual:
                raise Unroutable(f"this session sets {name}, which changes what queries mean")
        for table, is_itself in zip(bare, unshadowed, strict=True):
            if not is_itself:
                raise shadowed(table)
        self._last_statement = number
        self._in_transaction = transaction == next_transaction
        self._second.files = files_of(files)
        # A transaction reads the data as it was at its start, and freshness is judged by the
        # files as they are now.
        if self._in_transaction and not (self._unwritten and self._state_at_begin == self._state()):
            self._last_statement = None
            raise Unroutable(WRITTEN)
        self._unshadowed.update(bare)
        return Conditions(session_of(*settings[len(_USUAL_SETTINGS) :]))

    def _is_unshadowed(self, table: Relation) -> str:
        """Comparing plans takes the same time however many tables there are. Listing does not."""
        by_name, in_full = (
            f"json_serialize_plan({self.connection.literal(f'from {self.connection.quote(name)}')})"
            for name in (table.name, table)
        )
        return f"{by_name} = {in_full}"

    def _state(self) -> Hashable:
        """Differs after a commit, and while any transaction holds changes."""
        [(files, memory)] = self.connection.rows(
            f"""select {DUCKDB_FILES}, list(memory_usage_bytes + temporary_storage_bytes)
                from duckdb_memory() where tag in ('TRANSACTION', 'IN_MEMORY_TABLE')"""
        )
        self._count()
        paths = [f"{path}{ending}" for path in files_of(files).values() for ending in ("", ".wal")]
        return file_signal("", paths).value, tuple(memory)

    @contextmanager
    def running(self, kind: Kind) -> Iterator[None]:
        state = None
        if kind is Kind.BEGIN:
            with suppress(WarehouseError):
                state = self._state()
        elif kind in (Kind.WRITE, Kind.OTHER):
            self._last_statement = None
        with super().running(kind):
            yield
        # Outside a transaction, `commit()` runs no statement.
        if kind is not Kind.END or self._in_transaction:
            self._count()
        if kind is Kind.BEGIN:
            self._state_at_begin, self._unwritten, self._in_transaction = state, True, True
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
            self.files = files_of(self.rows(f"select {DUCKDB_FILES}")[0][0])
        return self.files
