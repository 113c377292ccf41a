"""Moves an aggregate into a subselect or the operands of a UNION ALL, to find rollups there."""

from __future__ import annotations

from collections.abc import Iterator

from dbt_aggaware.dialects.base import Dialect
from dbt_aggaware.rewrite.placement import aggregated_early
from dbt_aggaware.rewrite.setting import Setting
from dbt_aggaware.sql.blocks import Block, Output, SetOperation, Source
from dbt_aggaware.sql.inference import type_of
from dbt_aggaware.sql.joins import is_row_level
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.terms import (
    LITERALS,
    Term,
    replace,
)


def aggregated_by_operand(block: Block, setting: Setting) -> Iterator[tuple[Block, Source]]:
    """An aggregate over UNION ALL, with each operand aggregated first; and the new source."""
    for source, _, _ in block.joins if block.keys is not None else ():
        rows = _row_level_operands(source)
        if not rows:
            continue
        try:
            match = aggregated_early(block, source, setting, by_grain=True)
            assert isinstance(match.source.query, Block)
            operands = tuple(
                _over(match.source.query, source, each, setting.dialect) for each in rows
            )
        except Miss:
            continue
        query = SetOperation("UNION ALL", operands) if operands[1:] else operands[0]
        early = Source(source.alias, match.source.types, query=query)
        yield match.block.with_source(match.source, early), early


def _row_level_operands(source: Source) -> list[Block]:
    query = source.query
    if query is None or source.is_final or (source.cte and source.cte.args.get("materialized")):
        return []
    is_union = isinstance(query, SetOperation) and query.operator == "UNION ALL"
    operands = query.operands if isinstance(query, SetOperation) and is_union else (query,)
    # No aggregate that can be done in two steps depends on the order of rows.
    rows = [o._replace(order=()) for o in operands if isinstance(o, Block) and o.joins]
    return rows if len(rows) == len(operands) and all(map(is_row_level, rows)) else []


def _over(early: Block, source: Source, operand: Block, dialect: Dialect) -> Block:
    columns = {}
    for (name, wanted), output in zip((source.types or {}).items(), operand.outputs, strict=True):
        is_typed = output.term.op not in LITERALS and type_of(output.term, dialect) == wanted
        columns[source.column(name)] = (
            output.term if is_typed or not wanted.sql else Term("cast", wanted, (output.term,))
        )

    def inlined(term: Term) -> Term:
        return replace(term, columns.get)

    result = early.with_row_terms(inlined).with_result_terms(inlined)
    outputs = tuple(Output(*output) for output in result.outputs)
    return result._replace(
        joins=operand.joins, where=(*operand.where, *result.where), outputs=outputs
    )
