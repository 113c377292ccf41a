"""Carrying a view's promise of settled rows down to the table that the rewriter sees under it."""

from __future__ import annotations

from dataclasses import replace

from dbt_aggaware.catalog.model import Rollup, Settled
from dbt_aggaware.sql.binder import Binder, Context
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.schema import Schema
from dbt_aggaware.sql.statement import Statement


def settled_under_views(rollup: Rollup, schema: Schema) -> Settled | None:
    """The same promise about a table's column, where the view passes that on unchanged.

    It holds only for the rows that the view shows, but the rollup has no others.
    """
    settled, quote = rollup.settled, schema.dialect.quote
    if not settled:
        return None
    view = ".".join(quote(part) for part in settled.relation if part)
    try:
        statement = Statement(f"select {quote(settled.column)} from {view}", schema.dialect)
        context = Context(schema, rollup.session, opens_view=lambda table: True)
        [(_, time)] = Binder(statement, context).query(statement.tree).outputs
    except Miss:
        return settled
    if time.op == "column":
        source, column = time.value
        if source.table:
            return replace(settled, relation=source.table.relation, column=column)
    return settled
