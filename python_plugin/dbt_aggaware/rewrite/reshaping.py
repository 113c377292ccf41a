"""Equivalent shapes of a block, tried when a rollup may serve them better."""

from __future__ import annotations

from collections.abc import Iterator

from dbt_aggaware.rewrite.measures import measure_of
from dbt_aggaware.rewrite.placement import aggregated_early
from dbt_aggaware.rewrite.setting import Setting
from dbt_aggaware.sql.blocks import Block, Output, SetOperation, Source
from dbt_aggaware.sql.inference import cast_to, type_of
from dbt_aggaware.sql.joins import is_row_level
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.terms import (
    ONE,
    ZERO,
    Term,
    aggregate,
    all_of,
    contains,
    only_if,
    operation,
    replace,
)


def collapsed(block: Block, setting: Setting) -> Block | None:
    """A sum of sums as one sum, and likewise for counts and extremes."""
    source, dialect = block.joins[0].source, setting.dialect
    inner = source.query
    if (
        len(block.joins) > 1
        or block.keys is None
        or block.grouping_sets
        or not isinstance(inner, Block)
    ):
        return None
    if (
        not inner.keys
        or inner.grouping_sets
        or inner.having
        or inner.qualify
        or inner.distinct
        or inner.limit
    ):
        return None
    columns = {
        source.column(name): o.term
        for name, o in zip(source.types or (), inner.outputs, strict=True)
    }

    def of_keys(term: Term) -> Term:
        result = replace(term, columns.get)
        if contains([result], "aggregate", "window", "subquery") or (
            term in columns and not contains([result], "column")
        ):
            raise Miss("not a key")
        return result

    def merged(term: Term) -> Term | None:
        if term.op == "column":
            return of_keys(term)
        if term.op != "aggregate":
            return None
        outer = measure_of(term, dialect)
        if term.value.distinct or (
            outer
            and outer.function in dialect.idempotent
            and not contains([replace(term, columns.get).args[-1]], "aggregate")
        ):
            return Term(term.op, term.value, tuple(map(of_keys, term.args)))
        part = outer and outer.argument and columns.get(outer.argument)
        measure = measure_of(part, dialect) if part and part.op == "aggregate" else None
        if not (outer and measure):
            raise Miss("not an aggregate of an aggregate")
        conditions, wanted = list(map(of_keys, outer.conditions)), type_of(term, dialect)
        if (outer.function, measure.function) == ("sum", "count"):
            value = (
                operation("case", all_of(measure.conditions), ONE, ZERO)
                if measure.conditions
                else ONE
            )
        elif (
            measure.argument
            and outer.function == measure.function
            and (outer.function == "sum" or outer.function in dialect.idempotent)
        ):
            value = only_if(measure.conditions, measure.argument)
        else:
            raise Miss("not an aggregate that merges by itself")
        if not wanted.sql:
            raise Miss("its type is not certain")
        return cast_to(aggregate(outer.function, only_if(conditions, value)), wanted, dialect)

    try:
        result = block.with_row_terms(of_keys).with_result_terms(lambda term: replace(term, merged))
    except Miss:
        return None
    return result._replace(joins=inner.joins, where=(*inner.where, *result.where))


def aggregated_by_operand(block: Block, setting: Setting) -> Iterator[tuple[Block, Source]]:
    """An aggregate over UNION ALL, with each operand aggregated first. Yields the new source too."""
    for source, _, _ in block.joins if block.keys is not None else ():
        union = source.query
        if source.is_final or not isinstance(union, SetOperation) or union.operator != "UNION ALL":
            continue
        try:
            match = aggregated_early(block, source, setting, by_grain=True)
            assert isinstance(match.source.query, Block)
            operands = tuple(
                _over(match.source.query, source, each, setting) for each in union.operands
            )
        except Miss:
            continue
        early = Source(source.alias, match.source.types, query=SetOperation("UNION ALL", operands))
        yield match.block.with_source(match.source, early), early


def _over(early: Block, source: Source, operand: Block | SetOperation, setting: Setting) -> Block:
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
