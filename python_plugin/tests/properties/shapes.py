"""Whole queries built around a block: nesting, windows, set operations and BI tools' habits.

Each shape takes a block and an `Expressions` to draw from, and gives SQL, or None if it does
not fit the block. No shape orders, compares or groups by a figure whose last digits may differ.
"""

from dataclasses import replace

from properties.blocks import AWKWARD_NAMES, Source
from properties.expressions import Measure
from properties.terms import Term

ORDERED = "/* ordered */ "
"""Opens a query whose rows come in one possible order."""


def plain(block, style):
    return block.sql(style)


def awkward_names(block, style):
    names = style.random.sample(AWKWARD_NAMES + block.names, len(block.names))
    return block.sql(style, [name if name not in block.names else "" for name in names])


def unaliased(block, style):
    return block.sql(style, [""] * len(block.names))


def hidden_key(block, style):
    if len(block.names) > 1 and block.keys:
        return f"select {', '.join(block.names[1:])} from ({block.sql(style)}) q"
    return None


def renamed_outside(block, style):
    return f"select * from ({block.sql(style)}) q({', '.join(reversed(block.names))})"


def first_of_each(block, style):
    if not (block.keys and all(measure.exact for measure in block.measures)):
        return None
    order = ", ".join(name + style.pick(["", " desc"]) for name in block.names)
    return f"select distinct on (k0) * from ({block.sql(style)}) q order by k0, {order}"


def member_of(block, style):
    if not (block.keys and block.keys[0].kind == "int"):
        return None
    test = style.pick(["id in", "id not in", "area > any", "area >= all"])
    return f"select id from shops where {test} (select k0 from ({block.sql(style)}) q)"


def joined_outside(block, style):
    """An aggregate as one side of a join, which is aggregated again."""
    if not (block.keys and block.keys[0].kind == "int"):
        return None
    join = style.pick(["join", "left join", "right join", "full join"])
    calls = [f"{style.pick(['sum', 'max', 'count'])}({m}) as {m}" for m in _comparable(block)]
    outputs = ", ".join(["tag", *calls, *["count(*) as n"] * style.chance(0.4)])
    return f"select {outputs} from tags {join} ({block.sql(style)}) q on k0 = item_id group by tag"


def union_then_aggregate(block, style):
    other = replace(block, where=(*block.where, style.predicate(list(block.keys))))
    calls = [f"{style.pick(['sum', 'min', 'avg'])}({m}) as {m}" for m in _comparable(block)]
    keys = block.key_names[:1]
    exact = all(measure.exact for measure in block.measures)
    operator = "union" if exact and style.chance(0.3) else "union all"
    union = f"{block.sql(style)} {operator} {other.sql(style)}"
    outputs = ", ".join([*keys, *calls, *["count(*) as n"] * (style.chance(0.4) or not calls)])
    return f"select {outputs} from ({union}) q" + " group by k0" * len(keys)


def top_rows(block, style):
    order = _total_order(block, style)
    if order:
        limit = style.pick(["", " limit 3", " limit 2 offset 1", " fetch next 4 rows only"])
        return ORDERED + block.sql(style, tail=f"order by {order}{limit}")
    return None


def filtered_outside(block, style):
    terms = [Term(name, key.kind) for name, key in zip(block.key_names, block.keys, strict=True)]
    terms += [Term(name, "int") for name in _comparable(block)]
    return f'select * from ({block.sql(style)}) "_" where {style.predicate(terms)} limit 1000001'


def aggregate_of_aggregate(block, style):
    keys = style.some(block.key_names, [0, 1, 1])
    functions = ["sum", "sum", "max", "min", "avg", "count"]
    calls = [f"{style.pick(functions)}({m}) as {m}" for m in _comparable(block)]
    outputs = ", ".join([*keys, *calls, *["count(*) as n"] * (style.chance(0.4) or not calls)])
    group_by = f" group by {keys[0]}" if keys else ""
    return f"with q as ({block.sql(style)}) select {outputs} from q{group_by}"


def window_over_aggregate(block, style):
    comparable = [m for m in block.measures if m.exact and m.numeric]
    if not (comparable and block.keys):
        return None
    value, key = style.pick(comparable).sql, block.keys[0].sql
    window = style.pick(
        [
            f"sum({value}) over (partition by {key})",
            f"sum({value}) over (order by {key})",
            f"rank() over (order by {value} desc)",
            "count(*) over ()",
        ]
    )
    qualify = style.dialect == "duckdb" and style.chance(0.4)
    return block.sql(style, extra=[f"{window} as w"], tail="qualify w < 3" * qualify)


def window_over_rows(block, style):
    if block.grouping in ("rows", "distinct"):
        return block.sql(style, extra=[f"count(*) over (partition by {block.keys[0].sql}) as w"])
    return None


def set_operation(block, style):
    operators = ["union all"]
    if all(measure.exact for measure in block.measures):
        operators += ["union", "intersect", "except", "except all"]
    other = replace(block, where=(*block.where, style.predicate(list(block.keys))))
    return f"{block.sql(style)} {style.pick(operators)} {other.sql(style)}"


def rows_then_aggregate(block, style):
    """MetricFlow's way: an inner select computes each key and input, and an outer one adds up."""
    if (
        block.grouping != "plain"
        or not block.measures
        or any("." in m.call for m in block.measures)
    ):
        return None
    inputs = tuple(measure.argument or Term("1", "int") for measure in block.measures)
    rows = replace(block, keys=block.keys + inputs, measures=(), having=(), grouping="rows")
    pairs = zip(block.measures, block.measure_names, strict=True)
    outputs = block.key_names + [f"{measure.over(name)} as {name}" for measure, name in pairs]
    group_by = f" group by {', '.join(block.key_names)}" if block.keys else ""
    inner = rows.sql(style, block.names)
    if block.keys and style.chance(0.4):
        outer = f"select {', '.join(outputs)} from base{group_by}"
        return (
            f"with base as ({inner}), a as ({outer}), b as (select k0, count(*) as n from base"
            " group by 1) select a.*, coalesce(a.k0, b.k0) as k, n"
            " from a full join b on a.k0 = b.k0"
        )
    return f"select {', '.join(outputs)} from ({inner}) subq{group_by}"


def source_as_cte(block, style):
    """The CTE may take the name of the very table that it reads, or of a rollup."""
    name = style.pick(["base", "sales", "rollup_0"])
    inner = block.with_source(0, relation=name).sql(style)
    return f"with {name} as (select * from {block.sources[0].relation} x) {inner}"


def share_of_total(block, style):
    if block.measures:
        total = replace(block, keys=(), measures=block.measures[:1], having=(), grouping="plain")
        return f"select q.*, ({total.sql(style)}) as total from ({block.sql(style)}) q"
    return None


def correlated(block, style):
    if not block.measures:
        return None
    link = style.pick(
        ["s.shop_id = o.id", "s.item_id = o.id", "s.buyer < o.area", "o.city = s.status"]
    )
    inner = replace(
        block, keys=(), measures=block.measures[:1], where=(*block.where, link), grouping="plain"
    )
    # The outer table has an `id` too, so the inner one must keep its alias.
    return style.pick(
        [
            "select o.id, ({}) as m from shops o",
            "select o.id, q.* from shops o left join lateral ({}) q on true",
            "select o.id from shops o where exists ({})",
        ]
    ).replace("{}", inner.sql(style))


def top_series(block, style):
    """Superset's series limit: the base joined to its own top groups."""
    if not block.keys:
        return None
    counted = replace(
        block, keys=block.keys[:1], measures=(Measure("count(*)"),), having=(), grouping="plain"
    )
    top = counted.sql(style, tail="order by 2 desc, 1 limit 2")
    series = Source("top", "series", "join", f"top_key = ({block.keys[0].sql})")
    joined = replace(block, sources=(*block.sources, series))
    return f"with series(top_key, top_n) as ({top}) {joined.sql(style)}"


def pivot(block, style):
    texts = [key for key in block.keys if key.kind == "text"]
    measure = next((m for m in block.measures if m.argument and m.call.endswith("({})")), None)
    if style.dialect == "duckdb" and texts and measure and block.grouping == "plain":
        others = tuple(key for key in block.keys if key != texts[0])
        keys = (texts[0], measure.argument, *others)
        rows = replace(block, keys=keys, measures=(), having=(), grouping="rows")
        aggregate = measure.over("k1")
        return f"select * from ({rows.sql(style)}) pivot ({aggregate} for k0 in ('paid', 'open'))"
    return None


SHAPES = [
    *[plain] * 12,
    *[awkward_names, unaliased, top_rows, rows_then_aggregate, window_over_aggregate] * 2,
    *(hidden_key, filtered_outside, aggregate_of_aggregate, window_over_rows, set_operation),
    *(source_as_cte, share_of_total, correlated, top_series, pivot),
    *(renamed_outside, first_of_each, member_of, joined_outside, union_then_aggregate),
]
STORED_SHAPES = [
    *(top_rows, rows_then_aggregate, window_over_aggregate, window_over_rows, filtered_outside),
    *(aggregate_of_aggregate, set_operation, hidden_key, renamed_outside, union_then_aggregate),
]


def _comparable(block):
    pairs = zip(block.measure_names, block.measures, strict=True)
    return [name for name, measure in pairs if measure.exact and measure.numeric]


def _total_order(block, style):
    """An order under which only equal rows tie."""
    if not block.keys or block.grouping in ("rollup", "cube", "sets"):
        return None
    items = style.some(_comparable(block), [0, 1]) + block.key_names
    if block.measures and style.chance(0.3):
        items.insert(0, "count(*)")
    directions = ["", "", " desc", " nulls first", " desc nulls last"]
    return ", ".join(item + style.pick(directions) for item in items)
