"""What a query costs, in rows read. It only has to rank plans for the same block."""

from __future__ import annotations

from datetime import datetime

from dbt_aggaware.catalog.model import Table
from dbt_aggaware.dialects.base import Dialect
from dbt_aggaware.sql.blocks import Block, Query, Source, blocks_of
from dbt_aggaware.sql.implication import Premises
from dbt_aggaware.sql.value_sets import Values

_UNKNOWN_ROWS = 10**9
_PER_COLUMN = 0.005
_FILTERING = 0.25
"""The share of a scan's cost that is paid even for the rows that its filter drops."""
_UNKNOWN_SPAN_DAYS = 1_000
_OPEN_RANGE = 0.1
_ONE_VALUE = 0.01


def scan_cost(table: Table) -> float:
    rows = _UNKNOWN_ROWS if table.rows is None else table.rows
    return (rows + 1) * (1 + _PER_COLUMN * len(table.columns))


def least_cost(table: Table, dialect: Dialect) -> float:
    """Of a scan that prunes as well as any can."""
    return min(scan_cost(table), dialect.smallest_scan) * _FILTERING


def cost_of(query: Query, dialect: Dialect) -> float:
    blocks = blocks_of(query)
    return sum(source_cost(join.source, block, dialect) for block in blocks for join in block.joins)


def source_cost(source: Source, block: Block, dialect: Dialect) -> float:
    if source.query:
        return cost_of(source.query, dialect)
    if source.table is None:
        return 0.0
    values = Premises(block.where, dialect).values
    own = {s.value[1]: v for s, v in values.items() if s.op == "column" and s.value[0] is source}
    return table_cost(source.table, own, dialect)


def table_cost(table: Table, values: dict[str, Values], dialect: Dialect) -> float:
    """Of a scan in which these columns are held to these values."""
    read = kept = 1.0
    for name, allowed in values.items():
        is_time = bool(allowed.cuts) and isinstance(allowed.cuts[0][0], datetime)
        if is_time or name in table.pruned_by or not (allowed.cuts or allowed.lowest):
            share = _share_of_time(allowed, table.spans.get(name)) if is_time else _share(allowed)
            kept *= share
            read *= share if name in table.pruned_by else 1.0
    least = min(1.0, dialect.smallest_scan / ((table.rows or _UNKNOWN_ROWS) + 1))
    return scan_cost(table) * (_FILTERING * max(read, least) + (1 - _FILTERING) * kept)


def _share(values: Values) -> float:
    if not values.cuts:
        return 1.0 if values.lowest else _ONE_VALUE
    return min(1.0, _ONE_VALUE * len(values.cuts) / 2) if all(values.hull()) else 0.5


def _share_of_time(values: Values, span: tuple[str, str] | None) -> float:
    edges = [moment for moment, _ in values.cuts]
    try:
        first, last = (datetime.fromisoformat(end).replace(tzinfo=None) for end in span or ())
    except ValueError:
        if not all(values.hull()):
            return _OPEN_RANGE if values.hull()[0] else 1.0
        first, last = datetime.min, datetime.max
    edges = [*([first] if values.lowest else []), *(min(max(e, first), last) for e in edges), last]
    days = (
        sum((b - a).total_seconds() for a, b in zip(edges[::2], edges[1::2], strict=False)) / 86400
    )
    whole = (last - first).days + 1 if span else _UNKNOWN_SPAN_DAYS
    return min(1.0, float(days + 1) / whole)
