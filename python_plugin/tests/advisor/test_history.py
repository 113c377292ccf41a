from contextlib import closing

import duckdb
import psycopg2
import pytest

from dbt_aggaware.advisor.history import read_history
from dbt_aggaware.advisor.originals import Guesser
from dbt_aggaware.errors import AggawareError
from dbt_aggaware.warehouse.connection import DbapiConnection
from postgres_server import postgres_server, programs
from requirements import require
from sandbox import Sandbox

SALES = "create table sales as select timestamp '2024-01-01' as sold_at, 1 as shop, 2 as amount"
DAILY = """select date_trunc('day', sold_at) as day, shop, count(*) as n, sum(amount) as total
           from sales group by 1, 2"""


def test_postgres_gives_normalised_queries_that_can_still_be_advised_on():
    require(programs() is not None, "Postgres is not installed")
    server = postgres_server(shared_preload_libraries="pg_stat_statements")
    with server as arguments, closing(psycopg2.connect(**arguments)) as driver:
        driver.autocommit = True
        box, connection = (
            Sandbox(driver, SALES, {"daily": DAILY}),
            DbapiConnection(driver, "postgres"),
        )
        with pytest.raises(AggawareError, match="needs the extension pg_stat_statements"):
            read_history(connection, 30, "postgres", "public")
        box.execute("create extension pg_stat_statements")
        for shop in range(3):
            box.execute(f"""
                select date_trunc('month', sold_at), extract(year from sold_at) as y, count(1) as n,
                       sum(case when shop = {shop} then amount else 0 end) as own
                from sales where sold_at >= '2024-01-01' and sold_at < date '2024-06-01'
                group by 1, 2 limit 10""")
        (query,) = (
            q for q in read_history(connection, 30, "postgres", "public") if "as own" in q.sql
        )
    assert query.runs == 3 and query.seconds > 0 and "date_trunc($1" in query.sql
    rewrite = box.rewriter.rewrite(Guesser(box.catalog).filled(query.sql))
    assert rewrite.rollups == ["daily"], rewrite.reasons


@pytest.mark.parametrize(
    ("logged", "filled"),
    [
        ("sold_at >= ? and shop > ?", "sold_at >= '2001-01-03' and shop > ?"),
        ("s.SOLD_AT < %(end)s", "s.SOLD_AT < '2099-01-07'"),
        ("sold_at between $1 and $2", "sold_at between '2001-01-03' and '2099-01-07'"),
        ("sold_at > current_date - interval $3", "sold_at > current_date - interval '1 day'"),
        ("sold_at::date = '2024-01-01 10:00'", "sold_at::date = '2024-01-01 10:00'"),
    ],
)
def test_only_what_decides_the_grain_is_guessed(logged, filled):
    assert Guesser(Sandbox(duckdb.connect(), SALES).catalog).filled(logged) == filled
