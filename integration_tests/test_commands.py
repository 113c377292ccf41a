import json

from warehouse import ADAPTER

from dbt_aggaware import Router

TOTAL = "select count(*) as trips from bikes.trips where station_id > 0"


def test_catalog_is_made_again_from_the_records(warehouse):
    catalog = warehouse.directory / "target" / "routing_catalog.json"
    catalog.unlink()
    assert "daily_trips" in warehouse.aggaware("catalog")
    snapshot = Router.from_catalog(catalog)
    assert snapshot.rewrite(warehouse.sql(TOTAL)).rollups


def test_rewrite(warehouse):
    result = json.loads(warehouse.aggaware("rewrite", "--json", TOTAL))
    assert result["rollups"], result["reasons"]


def test_query(warehouse):
    [(trips,)] = warehouse.run(TOTAL).rows
    printed = warehouse.aggaware("query", "--format", "csv", TOTAL)
    assert printed.lower().split() == ["trips", str(trips)]


def test_explain(warehouse):
    assert "daily_trips" in warehouse.aggaware("explain", "select sum(id) as n from bikes.trips")


def test_verify_compares_rollups_with_their_bases(warehouse):
    assert "monthly_sketches" in warehouse.aggaware("verify")


def test_verify_runs_a_file_both_ways(warehouse, tmp_path):
    queries = tmp_path / "queries.sql"
    queries.write_text(warehouse.sql(TOTAL))
    warehouse.aggaware("verify", queries)


def test_advise_sizes_a_rollup_from_the_data(warehouse, tmp_path):
    log = tmp_path / "log.sql"
    log.write_text(
        warehouse.sql("select pass, max(id) as last_id from bikes.trips group by 1;" * 3)
    )
    assert "pass" in warehouse.aggaware("advise", log)


def test_a_wrapped_connection_routes(warehouse):
    with warehouse.project.connect() as connection:
        driver = connection.open().driver
        if ADAPTER == "bigquery":
            from google.cloud.bigquery import dbapi

            driver = dbapi.Connection(driver, prefer_bqstorage_client=False)
        cursor = Router.from_project().wrap(driver).cursor()
        cursor.execute(warehouse.sql(TOTAL))
        assert [tuple(row) for row in cursor.fetchall()] == connection.rows(warehouse.sql(TOTAL))
        assert cursor.last_rewrite.rollups, cursor.last_rewrite.reasons
