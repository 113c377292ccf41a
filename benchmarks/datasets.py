"""The data sets, each made once and kept in the workspace."""

import shutil
from pathlib import Path

import duckdb

from benchmarks.workspace import Workspace, run


def tpch(workspace: Workspace, scale_factor: float) -> Path:
    """A DuckDB file with TPC-H's tables."""

    def load(path: Path) -> None:
        files = workspace.scratch("parquet")
        run(workspace.tool("tpc", "tpchgen-cli"), "parquet", "-s", scale_factor, "-o", files)
        with duckdb.connect(path) as connection:
            for file in files.iterdir():
                connection.execute(f"create table {file.stem} as from read_parquet(?)", [str(file)])
        shutil.rmtree(files)

    return workspace.cached(f"tpch-{scale_factor:g}.duckdb", load)


def lines_by_date(workspace: Workspace, scale_factor: float) -> Path:
    """A DuckDB file with TPC-H's order lines as they would arrive, in order of shipping."""

    def load(path: Path) -> None:
        with duckdb.connect(path) as connection:
            connection.execute(f"attach '{tpch(workspace, scale_factor)}' as tpch (read_only)")
            connection.execute("create table lineitem as from tpch.lineitem order by l_shipdate")

    return workspace.cached(f"lines-by-date-{scale_factor:g}.duckdb", load)


def suite(workspace: Workspace, name: str, scale_factor: float) -> Path:
    """A DuckDB file with the tables of `tpch` or `tpcds`, and its queries in `suite.queries`."""
    return workspace.cached(
        f"{name}-suite-{scale_factor:g}.duckdb",
        lambda path: workspace.run_script("tpc", "tpc_suite.py", name, scale_factor, path),
    )


def standard_queries(path: Path) -> dict[int, str]:
    with duckdb.connect(path, read_only=True) as connection:
        return dict(connection.execute("from suite.queries order by 1").fetchall())


def events_sql(first: int, last: int, per_day: int, products: int) -> str:
    """Events numbered `first` up to `last`, in order of time, from ten million users."""
    return f"""
        select timestamp '2024-01-01' + to_microseconds(n * (86400000000 // {per_day})) as at_time,
               cast(hash(n, 1) % {products} as integer) as product_id,
               cast(hash(n, 2) % 10000000 as bigint) as user_id,
               ['web', 'app', 'shop'][cast(hash(n, 3) % 3 as integer) + 1] as channel,
               cast(hash(n, 4) % 100000 / 100 as decimal(10, 2)) as amount
        from range({first}, {last}) numbers(n)"""


def postgres_events_sql(first: int, last: int, per_day: int, products: int) -> str:
    """The like of `events_sql`."""
    return f"""
        select timestamp '2024-01-01' + n * interval '1 day' / {per_day} as at_time,
               abs(hashint4(n) % {products}) as product_id,
               abs(hashint4(n + 1) % 10000000)::bigint as user_id,
               (array['web', 'app', 'shop'])[abs(hashint4(n + 2) % 3) + 1] as channel,
               (abs(hashint4(n + 3) % 100000) / 100.0)::decimal(10, 2) as amount
        from (select generate_series({first}, {last - 1}) as n) as numbers"""
