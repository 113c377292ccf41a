"""usage: sidemantic_peer.py GRAINS.json ROUNDS

Prints, for each of Sidemantic's engines, the median CPU seconds of each shape as semantic SQL.
Sidemantic is under the AGPL. This only calls it, in an environment of its own.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import sidemantic as peer
from sidemantic.sql.query_rewriter import QueryRewriter

SHAPES = [
    "select sales.revenue from sales where sales.d0 = 'v{n}'",
    "select sales.sold_at__month, sales.mean from sales where sales.sold_at >= '2024-01-01'"
    " and sales.sold_at < '{year}-01-01' order by sales.sold_at__month",
    "select products.category, sales.revenue from sales where sales.d0 = 'v{n}'",
    "with totals as (select sales.d1, sales.revenue from sales where sales.d0 = 'v{n}')"
    " select d1, revenue, rank() over (order by revenue desc) as place from totals",
]

grains, rounds = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2])
metrics = [
    peer.Metric(name="items", agg="count"),
    peer.Metric(name="revenue", agg="sum", sql="amount"),
    peer.Metric(name="mean", agg="avg", sql="amount"),
    peer.Metric(name="count_amount", agg="count", sql="amount"),
]
keys = sorted({key for _, _, keys in grains for key in keys})
sales = peer.Model(
    name="sales",
    table="sales",
    primary_key="id",
    relationships=[
        peer.Relationship(name="products", type="many_to_one", foreign_key="product_id")
    ],
    dimensions=[peer.Dimension(name="sold_at", type="time", granularity="day")]
    + [peer.Dimension(name=key, type="categorical") for key in keys],
    metrics=metrics,
    pre_aggregations=[
        peer.PreAggregation(
            name=name,
            measures=[metric.name for metric in metrics],
            dimensions=keys,
            time_dimension="sold_at",
            granularity=time_grain,
        )
        for name, time_grain, keys in grains
    ],
)
category = peer.Dimension(name="category", type="categorical")
layer = peer.SemanticLayer(auto_register=False, use_preaggregations=True)
layer.add_model(sales)
layer.add_model(
    peer.Model(name="products", table="products", primary_key="id", dimensions=[category])
)

seconds = {}
for engine in ("Python", "Rust"):
    rewriter = QueryRewriter(
        layer.graph, use_preaggregations=True, use_rust_rewriter=engine == "Rust"
    )
    seconds[engine] = []
    for shape in SHAPES:
        times = []
        for n in range(rounds + 1):
            sql = shape.format(n=n, year=2025 + n)
            start = time.process_time()
            rewriter.rewrite(sql)
            times.append(time.process_time() - start)
        seconds[engine].append(statistics.median(times[1:]))
print(json.dumps(seconds))
