"""Postgres tells everything itself, so what bypasses the wrapper is seen too."""

from __future__ import annotations

import logging
import threading

from dbt_aggaware.catalog.model import Relation
from dbt_aggaware.rewrite.result import Conditions
from dbt_aggaware.warehouse.callers.base import WRITTEN, Caller, Reads, Unroutable, shadowed
from dbt_aggaware.warehouse.connection import DbapiConnection
from dbt_aggaware.warehouse.engines.postgres import SESSION, session_of

logger = logging.getLogger("dbt_aggaware")

_GRANTED = "has_schema_privilege(n.oid, 'usage') and has_any_column_privilege(c.oid, 'select')"


class PostgresCaller(Caller):
    def __init__(self, connection: DbapiConnection) -> None:
        super().__init__(connection)
        # Rolling back to our savepoint would undo what another thread wrote after it.
        self.lock = threading.RLock()
        self._reported: set[str] = set()

    def _check(self, reads: Reads, bare: tuple[Relation, ...]) -> Conditions:
        rollups = tuple(reads.rollups)
        [(*settings, has_written, hidden, protected, rollups_protected, granted, _)] = (
            self.connection.rows(
                f"""select {SESSION}, txid_current_if_assigned() is not null,
                    {self._each("not pg_table_is_visible(c.oid)", bare)},
                    {self._each("row_security_active(c.oid)", reads.tables)},
                    {self._each("row_security_active(c.oid)", rollups)},
                    {self._each(_GRANTED, rollups)},
                    {self.readable(reads.named)}"""
            )
        )
        for table, is_hidden in zip(bare, hidden, strict=True):
            if is_hidden:
                raise shadowed(table)
        if has_written:
            raise Unroutable(WRITTEN)

        stale = set()
        for index, name in enumerate(reads.rollups.values()):
            if any(protected) != bool(rollups_protected[index]):
                stale.add((name, "row policies bind this role on only one of it and its base"))
            elif granted[index] is False:
                stale.add((name, "this role has no permission to read it"))
                if name not in self._reported:
                    self._reported.add(name)
                    logger.warning("Not routing to %s: this role has no grant on it", name)
        return Conditions(session_of(*settings), frozenset(stale))

    def _each(self, test: str, relations: tuple[Relation, ...]) -> str:
        """An array with `test` of each relation, or NULL where there is none of that name."""
        literal = self.connection.literal
        tests = (
            f"(select {test} from pg_class c join pg_namespace n on n.oid = c.relnamespace"
            f" where nspname = {literal(relation.schema)} and relname = {literal(relation.name)})"
            for relation in relations
        )
        return f"array[{', '.join(tests)}]::boolean[]"
