"""SQLAlchemy engines, used as pandas and Superset use them."""

import asyncio
import importlib
from contextlib import closing

import pandas
import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from dbt_aggaware import Router
from dbt_aggaware.errors import AggawareError

TOTALS = "select channel, sum(amount) as total from orders group by 1 order by 1"


def address(store, driver):
    if driver == "duckdb":
        return sa.URL.create(driver, database=str(store.database_file))
    server = store.postgres
    query = {"host": server["host"], "options": "-c search_path=main"}
    return sa.URL.create(
        f"postgresql+{driver}", server["user"], database=server["dbname"], query=query
    )


def watched(store):
    router, routed = Router.from_catalog(store.catalog_file), []
    router.listeners.append(lambda decision: routed.append(decision.rollups == ["daily"]))
    return router, routed


@pytest.fixture(params=["duckdb", "psycopg2", "psycopg"])
def driver(request):
    return request.param


@pytest.fixture
def store(request, driver):
    return request.getfixturevalue("duckdb_store" if driver == "duckdb" else "postgres_store")


@pytest.fixture
def engine(store, driver):
    engine = sa.create_engine(address(store, driver))
    yield engine
    engine.dispose()


def test_pandas_and_core_are_routed(store, engine):
    expected = store.sql(TOTALS)
    engine.connect().close()
    router, routed = watched(store)
    assert router.attach(engine) is engine

    assert list(pandas.read_sql_query(TOTALS, engine).itertuples(index=False)) == expected
    orders = sa.table("orders", sa.column("channel"), sa.column("amount"))
    query = sa.select(sa.func.sum(orders.c.amount)).where(orders.c.channel == "app")
    with engine.connect() as connection:
        assert connection.scalar(query) == dict(expected)["app"]
    assert routed == [True, True]


def test_a_transaction_sees_its_own_writes(store, engine):
    router, routed = watched(store)
    count = sa.text("select count(*) from orders")
    with router.attach(engine).connect() as connection:
        assert connection.scalar(count) == 30000
        connection.execute(sa.text("insert into orders (id) values (0)"))
        assert connection.scalar(count) == 30001
        connection.rollback()
        assert connection.scalar(count) == 30000
    assert routed == [True, False, True]


def test_supersets_raw_connections_are_routed(store, driver):
    expected = store.sql(TOTALS)
    router, routed = watched(store)
    url, options = router.superset(
        address(store, driver), {"poolclass": sa.NullPool}, "ann", None, None
    )
    with closing(sa.create_engine(url, **options).raw_connection()) as connection:
        cursor = connection.cursor()
        cursor.execute(TOTALS)
        assert cursor.fetchall() == expected
    assert routed == [True]


def test_supersets_one_line_leaves_other_databases_alone(duckdb_store, monkeypatch):
    monkeypatch.setenv("AGGAWARE_CATALOG", str(duckdb_store.catalog_file))
    mutator = importlib.import_module("dbt_aggaware.superset").DB_CONNECTION_MUTATOR
    assert mutator("sqlite://", {}, None, None, None) == ("sqlite://", {})
    assert "pool_events" in mutator("duckdb://", {}, None, None, None)[1]


def test_an_async_engine(postgres_store):
    router, routed = watched(postgres_store)

    async def read():
        engine = router.attach(create_async_engine(address(postgres_store, "psycopg")))
        async with engine.connect() as connection:
            rows = (await connection.execute(sa.text(TOTALS))).all()
        await engine.dispose()
        return rows

    assert asyncio.run(read()) == postgres_store.sql(TOTALS)
    assert routed == [True]


def test_an_engine_for_another_warehouse(duckdb_store):
    router, _ = watched(duckdb_store)
    with pytest.raises(AggawareError, match="for sqlite, and the rollups are in duckdb"):
        router.attach(sa.create_engine("sqlite://"))
