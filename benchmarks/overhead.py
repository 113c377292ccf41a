"""What routing costs the queries that it cannot help, and what early aggregation gains."""

from benchmarks import datasets, projects
from benchmarks.projects import Cursors
from benchmarks.report import Figure, Report, at_most, duration, faster
from benchmarks.timing import medians, timed, unseen
from benchmarks.workspace import Workspace

FAN_OUT = """
    select ps_availqty // 1000 as band, sum(l_extendedprice) as gross, count(*) as pairs
    from lineitem join partsupp on ps_suppkey = l_suppkey group by 1"""
KEY_JOINS = {
    "lines to orders": """
        select o_orderpriority, sum(l_tax) from lineitem join orders on o_orderkey = l_orderkey
        group by 1""",
    "lines to parts": """
        select p_container, avg(l_tax) from lineitem join part on p_partkey = l_partkey
        group by 1""",
    "lines to offers": """
        select l_shipmode, sum(ps_supplycost) from lineitem
        join partsupp on ps_partkey = l_partkey and ps_suppkey = l_suppkey group by 1""",
    "customers to orders": """
        select c_mktsegment, max(o_totalprice) from customer
        left join orders on o_custkey = c_custkey group by 1""",
}
QUICK = {
    "a constant": "select 1",
    "a small join": """
        select r_name, count(*) from nation join region on r_regionkey = n_regionkey group by 1""",
    "one order's lines": "select * from lineitem where l_orderkey = 7",
    "one order's total": "select sum(l_quantity) from lineitem where l_orderkey = 7",
    "a row count": "select count(*) from lineitem",
    "the first rows": "select l_shipmode from lineitem limit 10",
    "the latest date": "select max(l_shipdate) from lineitem",
}


def measure(workspace: Workspace) -> Report:
    project = projects.tpch_project(workspace, 1)
    projects.dbt(project, "run")
    standard = datasets.standard_queries(datasets.suite(workspace, "tpch", 0.01))
    queries = QUICK | {f"TPC-H {number}": sql for number, sql in standard.items()}
    queries |= {tile.name: tile.sql for tile in projects.tiles()}
    with projects.cursors(project) as cursors:
        first = timed(lambda: cursors.routed(FAN_OUT))
        assert cursors.checked_rewrite(FAN_OUT).preaggregated
        fan_out = _both_ways(cursors, FAN_OUT, rounds=2)
        joins = {name: _both_ways(cursors, sql) for name, sql in KEY_JOINS.items()}
        times = joins | {name: _both_ways(cursors, sql) for name, sql in queries.items()}
    ratio, join = max((after / before, name) for name, (before, after) in joins.items())
    excess = {name: after - (1.1 * before + 0.002) for name, (before, after) in times.items()}
    worst = max(excess, key=excess.__getitem__)
    over = sum(seconds > 0 for seconds in excess.values())
    closest = f"{worst}, {' to '.join(map(duration, times[worst]))}"
    return Report(
        [
            faster("Early aggregation under a join that multiplies rows", *fan_out, 20),
            Figure("The same the first time, which probes the data", duration(first)),
            at_most("Time of a key join with routing on, at worst", ratio, 1.05, note=join),
            Figure(
                "Queries that routing slows by more than 10% plus 2 ms",
                f"{over} of {len(times)} (the worst: {closest})",
                "none",
                not over,
            ),
        ]
    )


def _both_ways(cursors: Cursors, sql: str, rounds: int = 11) -> list[float]:
    cursors.checked_rewrite(sql)
    return medians(lambda: cursors.direct(sql), lambda: cursors.routed(unseen(sql)), rounds=rounds)
