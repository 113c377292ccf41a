"""Rollups built from mappings hold what the same query, written by hand, returns."""

from datetime import datetime, timedelta, timezone

import pytest

from mappings import model, rollup, rows

SALES = """
select
    n as id,
    case when n % 17 > 0 then timestamp '2023-12-20' + n * interval '431 minutes' end as sold_at,
    date '2024-01-25' + cast(n % 40 as integer) as due,
    case n % 7
        when 0 then 'done' when 1 then 'Done' when 2 then 'it''s' when 3 then '50%_off'
        when 4 then '' when 5 then 'a\\b'
    end as status,
    case when n % 5 > 0 then cast(n % 23 * 1.25 as decimal(8, 2)) end as price,
    case when n % 3 > 0 then n % 2 = 0 end as gift,
    n % 6 as product_id, n % 4 as "order", n % 3 as "StoreCode", n % 2 as "unit count"
from generate_series(1, 400) as numbers (n)
"""
VIEW = {
    "dimensions": {
        "net": {"sql": "${price} - 1"},
        "doubled": {"sql": "${net} * 2 -- the reference must be bracketed", "label": "Doubled"},
        "store": {"sql": '"StoreCode"'},
    },
    "measures": {
        "revenue": {"aggregate_type": "sum", "sql": "${price}"},
        "mean": {"aggregate_type": "average", "sql": "${doubled}"},
        "spread": {"aggregate_type": "stddev", "sql": "price"},
        "scatter": {"aggregate_type": "variance", "sql": "${TABLE}.price"},
        "middle": {"aggregate_type": "median", "sql": "${id}"},
        "high": {"aggregate_type": "percentile", "percentile": 90, "sql": "${id}"},
        "first": {"aggregate_type": "min", "sql": "${sold_at}"},
        "statuses": {"aggregate_type": "count_distinct", "sql": "${status}"},
        "gifts": {"aggregate_type": "sum", "sql": "${price}", "filters": {"gift": {"is": True}}},
        "gift_share": {"sql": "${gifts} / nullif(${revenue}, 0)"},
        "range": {"sql": "max(${price}) - min(coalesce(${price}, 0))"},
        "margin": {"aggregate_type": "sum", "sql": "${price} - ${products.cost}"},
    },
    "joins": {
        "products": {"on_sql": "${sales.product_id} = ${products.id}"},
        "bundles": {
            "join_to_view": "products",
            "join_type": "inner",
            "on_sql": "${order} = ${bundles.id}",
        },
    },
}
PRODUCT_JOINS = [{"join_to_view": "makers", "on_sql": "${maker_id} = ${makers.id}"}]

# name: (fields, further keys of the mapping, the columns to read, the query that they must equal)
CASES = {
    "every_grain": (
        [f"sales.sold_at[{t}]" for t in ("minute", "hour", "date", "week", "month", "year")],
        {},
        "sold_at_minute, sold_at_hour, sold_at_date, sold_at_week, sold_at_month, sold_at_year,"
        " row_count__",
        "select date_trunc('minute', sold_at), date_trunc('hour', sold_at),"
        " date_trunc('day', sold_at), date_trunc('week', sold_at), date_trunc('month', sold_at),"
        " date_trunc('year', sold_at), count(*) from sales group by sold_at",
    ),
    "calendar_parts": (
        {
            "due[date]": "day",
            "due[day_of_week_name]": "weekday",
            "due[month_num]": "month",
            "due[day_of_quarter]": "nth",
        },
        {"filters": {"due": {"is": "2024-02-29"}}},
        "day, weekday, month, nth",
        "select date '2024-02-29', 'Thursday', 2, 60",
    ),
    "measures": (
        [
            "sales.status",
            "count",
            "mean",
            "spread",
            "scatter",
            "middle",
            "high",
            "first",
            "statuses",
        ],
        {},
        'status, "count", mean, spread, scatter, middle, high, "first", statuses',
        "select status, count(*), avg((price - 1) * 2), stddev_samp(price), var_samp(price),"
        " percentile_cont(0.5) within group (order by id),"
        " percentile_cont(0.9) within group (order by id), min(sold_at), count(distinct status)"
        " from sales group by 1",
    ),
    "parts": (
        {"gift": "gift", "mean": "mean", "spread": "spread", "revenue": "revenue"},
        {},
        "gift, mean__sum, mean__count, spread__count, revenue, spread__var_pop, row_count__",
        "select gift, sum((price - 1) * 2), count(price), count(price), sum(price), var_pop(price),"
        " count(*) from sales group by 1",
    ),
    "sql_alone": (
        {"store": "store", "gift_share": "share", "range": "width"},
        {},
        "store, share, share__gifts, share__revenue, width, width__max, width__min",
        'select "StoreCode", sum(price) filter (where gift) / nullif(sum(price), 0),'
        " sum(price) filter (where gift), sum(price), max(price) - min(coalesce(price, 0)),"
        " max(price), min(coalesce(price, 0)) from sales group by 1",
    ),
    "awkward_names": (
        {"sales.order": "group", "SALES.storecode": "StoreCode", "sales.unit count": 'a "b"'},
        {},
        '"group", "StoreCode", "a ""b"""',
        'select distinct "order", "StoreCode", "unit count" from sales',
    ),
    "grand_total": (["sales.revenue"], {}, "revenue", "select sum(price) from sales"),
    "chained_joins": (
        ["makers.country", "bundles.cost", "sales.margin"],
        {},
        "makers_country, bundles_cost, margin",
        "select m.country, b.cost, sum(s.price - p.cost) from sales s"
        " left join products p on p.id = s.product_id left join makers m on m.id = p.maker_id"
        ' join products b on b.id = s."order" group by 1, 2',
    ),
    "padded_base": (
        ["padding.cost", "sold"],
        {
            "measures": {"sold": {"aggregate_type": "count", "sql": "${id}"}},
            "joins": {
                "padding": {
                    "join_to_view": "products",
                    "join_type": "full_outer",
                    "on_sql": "${order} = ${padding.id}",
                }
            },
        },
        "padding_cost, sold",
        'select cost, count(s.id) from sales s full join products p on p.id = s."order" group by 1',
    ),
    "own_declarations": (
        ["status", "revenue"],
        {
            "dimensions": {"status": {"sql": "lower(${status})"}},
            "measures": {"revenue": {"aggregate_type": "max", "sql": "${price}"}},
            "filters": {"sales.gift": {"is": True}, "sales.count": {"greater_than": 20}},
        },
        "status, revenue",
        "select lower(status), max(price) from sales where gift group by 1 having count(*) > 20",
    ),
}

FILTERS = [
    ({"status": {"is": "it's"}}, "status = 'it''s'"),
    ({"status": ["done", "", None]}, "status in ('done', '') or status is null"),
    ({"status": {"is": "DONE", "case_insensitive": True}}, "status in ('done', 'Done')"),
    ({"status": {"not": "done"}}, "status is distinct from 'done'"),
    ({"status": {"not": ["done", None]}}, "status <> 'done'"),
    ({"status": {"not": None}}, "status is not null"),
    ({"status": {"contains": "%_"}}, "status = '50%_off'"),
    ({"status": {"contains": "\\"}}, "status = 'a\\b'"),
    ({"status": {"not_ends_with": "one"}}, "coalesce(status, '') not in ('done', 'Done')"),
    ({"status": {"starts_with": ["d", "i"]}}, "status in ('done', 'it''s')"),
    ({"status": {"is_empty": True}}, "coalesce(status, '') = ''"),
    ({"status": {"not_is_empty": True}}, "status <> ''"),
    ({"status": {"not_is_empty": "false"}}, "coalesce(status, '') = ''"),
    ({"status": {"is": "done", "case_insensitive": "False"}}, "status = 'done'"),
    (
        {"sold_at": {"between": ["2024-01-01", "2024-01-10"]}},
        "cast(sold_at as date) between '2024-01-01' and '2024-01-10'",
    ),
    ({"sold_at": {"less_than_or_equal_to": "2024-01"}}, "sold_at < '2024-02-01'"),
    ({"sold_at": {"greater_than": "2024-01-31"}}, "sold_at >= '2024-02-01'"),
    (
        {"due": {"greater_than_or_equal_to": "2024-02", "less_than": "2024-02-09 08:00"}},
        "due between '2024-02-01' and '2024-02-09'",
    ),
    ({"gift": {"is": "falsey"}}, "gift is not true"),
    ({"gift": {"is": False}}, "not gift"),
    ({"net": {"greater_than": 4, "less_than_or_equal_to": 9}}, "price > 5 and price <= 10"),
    ({"price": {"not_between": [5, 10]}}, "price < 5 or price > 10 or price is null"),
    (
        {"price": {"or": [{"is": None}, {"and": [{"less_than": 5}, {"not": 2.5}]}]}, "gift": True},
        "(price is null or price < 5 and price <> 2.5) and gift",
    ),
    ({"sold_at": {"is": "2024/1/5"}}, "cast(sold_at as date) = '2024-01-05'"),
    ({"sold_at": {"is": "2024-Q1"}}, "sold_at >= '2024-01-01' and sold_at < '2024-04-01'"),
    ({"sold_at[month]": {"is": "2024-02"}}, "extract(month from sold_at) = 2"),
    ({"sold_at": {"before": "2024-01-03 12:30"}}, "sold_at < '2024-01-03 12:30:00'"),
    ({"due": {"on_or_after": "2024-02-01 09:00"}}, "due > '2024-02-01'"),
    (
        {"due": {"between_dates": ["2024-01-30", "2024-02-02"]}},
        "due between '2024-01-30' and '2024-02-01'",
    ),
    (
        {"due": {"time_for_duration": ["2024-01-31", "1 month"]}},
        "due between '2024-01-31' and '2024-02-28'",
    ),
    ({"sold_at": {"day_of_week": ["sat", "Sunday"]}}, "extract(dow from sold_at) in (0, 6)"),
    (
        {"sold_at": {"not_hour_of_day": 7}},
        "extract(hour from sold_at) is distinct from 7",
    ),
    ({"products.cost": {"greater_than": 2}}, "product_id in (3, 4)"),
]


@pytest.fixture(scope="module")
def built(shared_project):
    project = shared_project
    project.sql(
        "create table makers as select * from (values (0, 'fr'), (1, null)) as m (id, country)"
    )
    products = "select n as id, n as cost, n % 3 as maker_id from generate_series(1, 4) as p (n)"
    maker_view = {"measures": {"top": {"aggregate_type": "max", "sql": "${id}"}}}
    makers = {"name": "makers", "config": {"meta": {"view": maker_view}}}
    everything = ["sales", "products", "source('raw', 'makers')"]
    filtered = {
        f"test_{n}": {"aggregate_type": "sum", "sql": "${id}", "filters": filters}
        for n, (filters, _) in enumerate(FILTERS)
    }
    project.write(
        {
            "macros/ref.sql": "{% macro ref(name) %}"
            "{{ return(builtins.ref(name).include(database=false)) }}{% endmacro %}",
            "models/raw.yml": {"sources": [{"name": "raw", "schema": "main", "tables": [makers]}]},
            **model("sales", SALES, {"meta": {"view": VIEW}}),
            **model("products", products, {"meta": {"view": {"joins": PRODUCT_JOINS}}}),
            **model(
                "gifts",
                "select * from {{ ref('sales') }} where gift",
                {"materialized": "ephemeral"},
            ),
            **rollup(
                "on_ephemeral",
                {"base_view": "gifts", "fields": ["order", "StoreCode", "count"]},
                tests=["aggaware.matches_base"],
            ),
            **rollup(
                "on_source",
                {"base_view": "raw__makers", "fields": ["country", "top"]},
                everything[2:],
            ),
            **rollup(
                "filtered",
                {"base_view": "sales", "fields": list(filtered), "measures": filtered},
                everything,
            ),
        }
    )
    days = "select current_date + cast(n as integer) as day from generate_series(-20, 20) as d (n)"
    past_week = {"day": {"time_for_duration": ["7 days ago", "7 days"]}}
    project.write(model("days", days))
    project.write(rollup("recent", {"base_view": "days", "fields": ["day"], "filters": past_week}))
    for name, (fields, more, _, _) in CASES.items():
        mapping = {"base_view": "sales", "fields": fields, **more}
        project.write(rollup(name, mapping, everything, tests=["aggaware.matches_base"]))
    project.dbt("build")
    return project


@pytest.mark.parametrize("name", CASES)
def test_holds_what_the_query_returns(built, name):
    _, _, columns, query = CASES[name]
    assert rows(built, f"select {columns} from {name}") == rows(built, query)


@pytest.mark.parametrize("number", range(len(FILTERS)), ids=[sql for _, sql in FILTERS])
def test_filter(built, number):
    expected = built.sql(f"select sum(id) from sales where {FILTERS[number][1]}")
    assert built.sql(f"select test_{number} from filtered") == expected != [(None,)]


def test_ephemeral_base(built):
    assert rows(built, 'select "order", "StoreCode", "count" from on_ephemeral') == rows(
        built, 'select "order", "StoreCode", count(*) from sales where gift group by 1, 2'
    )


def test_view_on_a_source(built):
    assert set(built.sql("select country, top from on_source")) == {("fr", 0), (None, 1)}


def test_relative_dates_are_fixed_when_built(built):
    today = datetime.now(timezone.utc).date()
    (first, last, days), *_ = built.sql("select min(day), max(day), count(*) from recent")
    assert days == 7
    assert last - first == timedelta(days=6)
    assert today - last <= timedelta(days=1)  # Midnight may have passed since the build.
    assert last <= today


def test_inputs_are_named_in_full_whatever_ref_does(built):
    compiled = (built.directory / "target/compiled/sample/models/grand_total.sql").read_text()
    assert '"."main"."sales"' in compiled


def test_rows_are_stored_in_time_order(built):
    times = [time for (time,) in built.sql("select sold_at_minute from every_grain") if time]
    assert times == sorted(times)


def test_fields_query(built):
    built.write(
        {
            "macros/ask.sql": "{% macro ask() %}{{ log('<sql>' ~ aggaware.fields_query("
            "['products.cost', 'sales.revenue'], {'sales.status': 'done'}) ~ '</sql>', true) }}"
            "{% endmacro %}"
        }
    )
    query = built.dbt("run-operation", "ask").split("<sql>")[1].split("</sql>")[0]
    assert rows(built, query) == rows(
        built,
        "select cost, sum(price) from sales left join products on products.id = product_id"
        " where status = 'done' group by 1",
    )
