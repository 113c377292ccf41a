"""Checks on DuckDB and Postgres, where a checksum is run once for each change of the signal."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Mapping

from dbt_aggaware.catalog.model import Catalog, Relation, Stamp
from dbt_aggaware.warehouse.connection import Connection, WarehouseError
from dbt_aggaware.warehouse.freshness import signals
from dbt_aggaware.warehouse.freshness.memory import Memory
from dbt_aggaware.warehouse.freshness.probes import Reader, Reading, digest, run_probes

WAIT_SECONDS = 30
"""How long to wait for another thread's checksum, which may be waiting for this one's locks."""


class LocalReader(Reader):
    def __init__(
        self,
        connection: Connection,
        catalog: Catalog,
        databases: Collection[str],
        memory: Memory,
        lock: threading.Lock,
    ) -> None:
        super().__init__(connection)
        self._catalog = catalog
        self._memory = memory
        self._lock = lock
        self._unwatched: Collection[str] = ()
        if connection.dialect == "postgres":
            self._signal = signals.postgres_signal(connection)
        else:
            files = {name.lower(): path for name, path in connection.database_files().items()}
            self._signal = signals.duckdb_signal(files[name] for name in databases if name in files)
            self._unwatched = [name for name in databases if name not in files]
        self._written_at = self._signal.written_at

    def read(self, stamps: Iterable[Stamp]) -> None:
        probes = {}
        for stamp in stamps:
            if stamp.probe not in self.versions:
                try:
                    probes[self._key(stamp)] = stamp.probe
                except WarehouseError as error:
                    self.versions[stamp.probe] = error

        def run(keys: list[str]) -> Mapping[str, Reading]:
            found = run_probes(self.connection, [probes[key] for key in keys])
            return {key: found[probes[key]] for key in keys}

        for key, reading in self._remembered(list(probes), run).items():
            self.versions[probes[key]] = reading

    def layouts(self, relations: Collection[Relation]) -> Mapping[Relation, Reading]:
        named = {repr(relation): relation for relation in relations}

        def run(keys: list[str]) -> Mapping[str, Reading]:
            found = Reader.layouts(self, [named[key] for key in keys])
            return {key: found[named[key]] for key in keys}

        watched = [key for key in named if named[key].database.lower() not in self._unwatched]
        found = self._remembered(watched, run)
        if len(found) < len(named):
            found |= run([key for key in named if key not in found])
        return {named[key]: reading for key, reading in found.items()}

    def _key(self, stamp: Stamp) -> str:
        """What a reading is remembered by: its probe, and the state of any files that it reads."""
        if stamp.relation.database.lower() in self._unwatched:
            raise WarehouseError("it is not in a DuckDB file")
        if patterns := self._catalog.files.get(stamp.relation):
            files = signals.glob_signal(patterns)
            self._written_at = max(self._written_at, files.written_at)
            return f"{stamp.probe} {digest(files.value)}"
        return stamp.probe

    def _remembered(
        self, keys: list[str], run: Callable[[list[str]], Mapping[str, Reading]]
    ) -> dict[str, Reading]:
        """The signal was read first. If it is ever seen again, nothing was written meanwhile."""
        scope, signal, _ = self._signal
        found: dict[str, Reading] = {**self._memory.recall(scope, signal, keys)}
        if len(found) == len(keys):
            return found
        locked = self._lock.acquire(timeout=WAIT_SECONDS)
        try:
            found |= self._memory.recall(scope, signal, keys)
            if unread := [key for key in keys if key not in found]:
                lasts = self.connection.dialect == "postgres" or signals.duckdb_is_quiet(
                    self.connection, self._written_at
                )
                readings = run(unread)
                if lasts:
                    self._memory.remember(scope, signal, readings)
                found |= readings
        finally:
            if locked:
                self._lock.release()
        return found
