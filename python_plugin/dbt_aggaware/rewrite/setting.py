"""What every step of one rewrite needs to know."""

from __future__ import annotations

from dataclasses import dataclass, field

from dbt_aggaware.catalog.model import Relation, Session, Table
from dbt_aggaware.dialects.base import Dialect
from dbt_aggaware.rewrite.result import Conditions
from dbt_aggaware.sql.blocks import Source
from dbt_aggaware.sql.schema import Schema


@dataclass
class Setting:
    dialect: Dialect
    schema: Schema
    session: Session
    conditions: Conditions = field(default_factory=Conditions)
    approximate: bool = False

    def with_proved_keys(self, source: Source) -> Table | None:
        table = source.table
        return table if table and table.relation not in self.conditions.unproved else None

    def table(self, relation: Relation) -> Table:
        return self.schema.tables[relation]
