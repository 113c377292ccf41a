"""Moves an aggregate into the operands of a UNION ALL, where each may find its own rollup."""

from __future__ import annotations

from collections.abc import Iterator

from dbt_aggaware.rewrite.placement import aggregated_early
from dbt_aggaware.rewrite.setting import Setting
from dbt_aggaware.sql.blocks import Block, Output, SetOperation, Source
from dbt_aggaware.sql.joins import is_row_level
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.terms import (
    Term,
    contains,
    replace,
)


def aggregated_by_operand(block: Block, setting: Setting) -> Iterator[tuple[Block, Source]]:
    """An aggregate over UNION ALL, with each operand aggregated first; and the new source."""
    for source, _, _ in block.joins if block.keys is not None else ():
        union = source.query
        if source.is_final or not isinstance(union, SetOperation) or union.operator != "UNION ALL":
            continue
        try:
            match = aggregated_early(block, source, setting, by_grain=True)
            assert isinstance(match.source.query, Block)
            operands = tuple(_over(match.source.query, source, each) for each in union.operands)
        except Miss:
            continue
        early = Source(source.alias, match.source.types, query=SetOperation("UNION ALL", operands))
        yield match.block.with_source(match.source, early), early


def _over(early: Block, source: Source, operand: Block | SetOperation) -> Block:
    if not isinstance(operand, Block) or not is_row_level(operand) or not operand.joins:
        raise Miss("an operand is not row by row")
    columns = {}
    for (name, wanted), output in zip((source.types or {}).items(), operand.outputs, strict=True):
        is_typed = output.term.op == "column" or contains([output.term], "column")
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
