from dataclasses import replace

import duckdb
import pytest

from dbt_aggaware import Router
from dbt_aggaware.catalog.storage import save_catalog
from sandbox import Sandbox

SETUP = """
    create table sales as
    select timestamp '2024-01-01' + to_hours(n) as sold_at,
           n % 3 as shop, n % 50 as buyer, n as cents
    from range(240) as numbers(n);
    create table shops as select n as id, 'region ' || n % 2 as region from range(3) as numbers(n)
"""
ROLLUPS = {
    "daily": """select date_trunc('day', sold_at) as sold, shop, count(*) as n, sum(cents) as cents
                from sales group by 1, 2""",
    "regional": "select region, count(*) as n from sales join shops on id = shop group by all",
    "broken": "select buyer, count(*) as n from sales group by 1",
}


@pytest.fixture(scope="package")
def box():
    box = Sandbox(duckdb.connect(), SETUP, ROLLUPS)
    box.amend_rollup("broken", unusable="its last build failed")
    return box


@pytest.fixture
def catalog_file(box, tmp_path):
    path = tmp_path / "routing_catalog.json"
    save_catalog(replace(box.catalog, written_at="2024-02-01T00:00:00Z"), path)
    return path


@pytest.fixture
def router(catalog_file):
    return Router.from_catalog(catalog_file)


@pytest.fixture
def hit():
    return "select shop, sum(cents) as cents from sales group by 1"


@pytest.fixture
def miss():
    return "select shop, max(cents) as most from sales group by 1"
