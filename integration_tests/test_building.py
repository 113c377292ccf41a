"""The `warehouse` fixture has run `dbt build`, with its `matches_base` test."""

import json

import pytest
from warehouse import ADAPTER, assert_same


def test_a_mapping_holds_what_it_says(warehouse):
    expected = "select station_id, sum(fare) as fares, max(fare) as top from bikes.trips group by 1"
    stored = "select station_id, sum(fares), max(top_fare) from bikes.daily_trips group by 1"
    expected = warehouse.run(expected)
    assert_same(expected, expected._replace(rows=warehouse.run(stored).rows))


def test_calendar_parts_mean_the_same_everywhere(warehouse):
    columns = "cast(day as date), weekday_name, day_of_quarter, month_number"
    rows = warehouse.run(f"select {columns} from bikes.trip_calendar where day is not null").rows
    assert len(rows) == 75
    for day, *parts in rows:
        quarter = day.replace(month=day.month - (day.month - 1) % 3, day=1)
        assert parts == [f"{day:%A}", (day - quarter).days + 1, day.month]


def test_a_filters_text_is_only_text(warehouse):
    [(expected,)] = warehouse.run("select count(*) from bikes.trips where pass = 'day'").rows
    stored = warehouse.run("select sum(day_passes), sum(odd_passes) from bikes.trip_calendar")
    assert stored.rows == [(expected, 0)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(
            {"kind": "minhash_sketch"},
            f"{ADAPTER} has no minhash_sketch. It offers: distinct_sketch, quantile_sketch",
            marks=pytest.mark.skipif(ADAPTER == "snowflake", reason="it has every sketch"),
        ),
        ({"kind": "distinct_sketch", "precision": 2}, "is a whole number from"),
        ({"kind": "quantile_sketch", "data_type": "date"}, "needs numbers, not date"),
    ],
)
def test_a_sketch_that_cannot_be_built_is_a_clear_error(warehouse, arguments, message):
    output = warehouse.dbt(
        "run-operation", "try_sketch", "--args", json.dumps(arguments), fails=True
    )
    assert "measure m" in output
    assert message in output
