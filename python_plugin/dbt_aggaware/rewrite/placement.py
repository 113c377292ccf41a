"""Aggregates a source early, as if it had a rollup that the query computes for itself.

SELECT b.k, sum(a.x) FROM a JOIN b ON a.j = b.j GROUP BY 1
SELECT b.k, sum(a.s) FROM (SELECT j, sum(x) AS s FROM a GROUP BY 1) AS a JOIN b ON ...
"""

from __future__ import annotations

from collections.abc import Iterator

from dbt_aggaware.catalog.model import Relation, Rollup
from dbt_aggaware.rewrite.cover import Cover
from dbt_aggaware.rewrite.demand import demand_of
from dbt_aggaware.rewrite.matching import Match, Matcher
from dbt_aggaware.rewrite.pairing import Partner
from dbt_aggaware.rewrite.result import Statistics
from dbt_aggaware.rewrite.setting import Setting
from dbt_aggaware.rewrite.summary import Summary
from dbt_aggaware.sql.blocks import Block, Join, Output, Source
from dbt_aggaware.sql.failures import may_fail
from dbt_aggaware.sql.inference import type_of
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.terms import Term, columns_in, contains, sources_in
from dbt_aggaware.sql.types import UNKNOWN

SMALLEST_TABLE = 50_000
LEAST_FAN_OUT = 3
LEAST_REDUCTION = 8


def aggregated_early(
    block: Block, source: Source, setting: Setting, by_grain: bool = False
) -> Match:
    """The block over `source` grouped by what the rest of the block needs of it."""
    dialect = setting.dialect
    is_filtered_first = (
        not block.is_rigid and next(j for j in block.joins if j.source is source).kind == "inner"
    )
    own = [
        t
        for t in block.where
        if is_filtered_first
        and sources_in(t) == {source}
        and not contains([t], "outer", "subquery")
    ]
    rest = block._replace(where=tuple(term for term in block.where if term not in own))
    demand = demand_of(rest, [source], dialect)
    if demand.estimates or not (demand.keys or by_grain):
        raise Miss("there is nothing to group by, or an estimate to keep")
    if may_fail(demand.aggregates, dialect):
        raise Miss("an aggregate could fail on rows that the joins drop")
    outputs = [
        Output(
            key.value[1],
            dialect.truncate(grain, key, type_of(key, dialect))
            if by_grain and grain and "_" not in grain
            else key,
        )
        for key, grain in demand.keys.items()
    ]
    keys = tuple(term for _, term in outputs)
    taken = {name.lower() for name, _ in outputs if name}
    for number, term in enumerate(demand.aggregates, 1):
        name = dialect.stored(f"{term.value.name}_{number}", quoted=False)
        outputs.append(Output(name + "_" * (name.lower() in taken), term))
    definition = Block((Join(source),), tuple(outputs), tuple(own), keys)
    types = {name: type_of(term, dialect) for name, term in outputs if name}
    if by_grain:
        # What a truncation returns is not certain, so it is given its column's type.
        cast = [
            Output(n, Term("cast", source.type_of(n or ""), (t,)) if t in keys and t.args else t)
            for n, t in outputs
        ]
        definition = definition._replace(
            outputs=tuple(cast), keys=tuple(t for _, t in cast[: len(keys)])
        )
        types = {name: type_of(term, dialect) for name, term in cast if name}
    if any(
        type_of(c, dialect) == UNKNOWN for c in columns_in(*own, *keys, *demand.aggregates)
    ) or not all(type_of(term, dialect).sql for term in demand.aggregates):
        raise Miss("the type of a partial aggregate is not certain")
    summary = Summary(
        Rollup(source.alias, Relation("", "", ""), ""),
        definition._replace(where=()),
        types,
        dialect,
    )
    early = Source(source.alias, types, query=definition, is_final=True)
    return Matcher(
        Cover(rest, summary, {source: Partner(source)}, setting), early, as_set=False
    ).match()


def placements(block: Block, setting: Setting, statistics: Statistics) -> Iterator[Match]:
    """Early aggregations that the data shows to pay, the largest table first."""
    if block.keys is None or len(block.joins) < 2:
        return
    sized = [
        (j.source.table.rows or 0, j.source)
        for j in block.joins
        if j.source.table and not j.source.query
    ]
    for rows, source in sorted(sized, key=lambda each: -each[0]):
        if (
            rows < SMALLEST_TABLE
            or source.is_final
            or not _is_multiplied(block, source, statistics)
        ):
            continue
        try:
            match = aggregated_early(block, source, setting)
        except Miss:
            continue
        assert isinstance(match.source.query, Block)
        groups = _groups(
            source, [key.value[1] for key in match.source.query.keys or ()], statistics
        )
        if groups is not None and groups * LEAST_REDUCTION <= rows:
            yield match


def _groups(source: Source, columns: list[str], statistics: Statistics) -> int | None:
    table = source.table
    if table is None or table.rows is None:
        return None
    if any(set(key) <= set(columns) for key in table.unique):
        return table.rows
    return statistics.groups(table.relation, tuple(sorted(columns)))


def _is_multiplied(block: Block, source: Source, statistics: Statistics) -> bool:
    """Whether the joins give each of the source's rows several partners.

    A filter on another table may leave few, and the warehouse may then skip most of the source.
    """
    links: dict[tuple[Source, Source], list[tuple[str, str]]] = {}
    for term in (*block.where, *(term for join in block.joins for term in join.on)):
        sources = sources_in(term)
        if term.op == "=" and len(sources) == 2 and all(arg.op == "column" for arg in term.args):
            for (a, ours), (b, theirs) in (pair := [arg.value for arg in term.args], pair[::-1]):
                links.setdefault((a, b), []).append((ours, theirs))
        elif sources - {source}:
            return False
    tested = {join.source for join in block.joins if join.kind in ("semi", "anti")}
    reached, fan_out = [source], 1.0
    for near in reached:
        for (start, far), columns in links.items():
            if start is not near or far in reached:
                continue
            reached.append(far)
            rows = far.table and far.table.rows
            theirs = _groups(far, [name for _, name in columns], statistics) if rows else None
            if not rows or not theirs or far in tested:
                return False
            if rows >= 2 * theirs:
                ours = _groups(near, [name for name, _ in columns], statistics)
                fan_out *= rows / max(theirs, ours or rows)
    return fan_out >= LEAST_FAN_OUT
