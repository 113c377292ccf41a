"""A mistake in the YAML names the model, the key and what to write instead."""

import pytest

from dbt_projects import DbtProject
from mappings import model, rollup

VIEW = {
    "measures": {"revenue": {"aggregate_type": "sum", "sql": "${price}"}},
    "joins": {
        "shops": {"on_sql": "${shop_id} = ${shops.id}"},
        "tags": {"on_sql": "${id} = ${tags.id}", "relationship_type": "one_to_many"},
    },
}


def measure(**declared):
    return {"fields": ["m"], "measures": {"m": declared}}


def filtered(filters):
    return {"fields": ["count"], "filters": filters}


def padded(join_type, fields):
    join = {"on_sql": "${shop_id} = ${shops.id}", "join_type": join_type}
    return {"fields": fields, "joins": {"shops": join}}


# name: (the mapping, less its base_view; what the message says after the model's name)
MISTAKES = {
    "field": (
        {"fields": ["sales.statsu"]},
        "field 'sales.statsu': unknown field 'statsu'. Did you mean 'status'?",
    ),
    "measure": ({"fields": ["sales.revenu"]}, "Did you mean 'revenue'?"),
    "view": (
        {"fields": ["shop.id"]},
        "field 'shop.id': unknown view 'shop'. Did you mean 'shops'?",
    ),
    "base": (
        {"base_view": "sale", "fields": ["id"]},
        "base_view: unknown view 'sale'. Did you mean 'sales'?",
    ),
    "timeframe": (
        {"fields": ["sold_at[monht]"]},
        "unknown timeframe 'monht'. Did you mean 'month'?",
    ),
    "not_a_time": ({"fields": ["status[month]"]}, "[month] needs a date or a timestamp"),
    "key": ({"fields": ["id"], "filter": {}}, "unknown key 'filter'. Did you mean 'filters'?"),
    "no_fields": ({}, "fields: this key is required"),
    "same_column": ({"fields": {"id": "a", "status": "A"}}, "'A' already holds another field"),
    "no_join": ({"fields": ["fleeting.id"]}, "no join leads from sales to fleeting"),
    "no_ref": ({"fields": ["shops.id"]}, "view shops: pass ref('shops') to aggaware.rollup"),
    "repeats": ({"fields": ["tags.id", "revenue"]}, "the join to tags repeats rows of sales"),
    "joined_count": ({"fields": ["shops.count"]}, "a count of shops needs sql"),
    "full_join_count": (padded("full_outer", ["count", "shops.id"]), "a count of sales needs sql"),
    "right_join_filter": (
        {**padded("right_left", ["shops.id"]), "filters": {"count": {"greater_than": 0}}},
        "the join to shops makes rows that have none of sales",
    ),
    "weekday": (filtered({"sold_at": {"day_of_week": 0}}), "from 1 to 7 (Monday to Sunday)"),
    "flag": (filtered({"status": {"is_empty": "maybe"}}), "is_empty takes true or false"),
    "type": (measure(aggregate_type="summ", sql="${id}"), "Did you mean 'sum'?"),
    "measure_key": (measure(agregate_type="sum"), "Did you mean 'aggregate_type'?"),
    "no_sql": (measure(aggregate_type="sum"), "measure sales.m: aggregate_type sum needs sql"),
    "reference": (measure(aggregate_type="sum", sql="${prise}"), "Did you mean 'price'?"),
    "nested": (measure(aggregate_type="sum", sql="${revenue}"), "revenue is a measure"),
    "circle": (
        {"fields": ["a"], "dimensions": {"a": {"sql": "${b}"}, "b": {"sql": "${a}"}}},
        "in a circle: sales.a, sales.b, sales.a",
    ),
    "deep": (
        {
            "fields": ["d0"],
            "dimensions": {f"d{n}": {"sql": f"${{d{n + 1}}} + 1"} for n in range(99)},
        },
        "more than 16 deep",
    ),
    "operator": (filtered({"price": {"greather_than": 1}}), "Did you mean 'greater_than'?"),
    "pair": (filtered({"price": {"between": 1}}), "filter 'price': between takes a list of two"),
    "norway": (filtered({"status": {"is": False}}), "Put it in quotes"),
    "ambiguous_date": (filtered({"sold_at": {"before": "01/02/2024"}}), "cannot read the date"),
    "no_such_day": (filtered({"sold_at": {"before": "2023-02-29"}}), "cannot read the date"),
    "unit": (filtered({"sold_at": {"on_or_after": "3 dyas ago"}}), "Did you mean 'day'?"),
    "ephemeral_field": (
        {"base_view": "fleeting", "fields": ["statsu"]},
        "field 'statsu': unknown field 'statsu'. Did you mean 'status'?",
    ),
}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    project = DbtProject(tmp_path_factory.mktemp("project"))
    sales = "select 1 as id, 1 as shop_id, 'new' as status, 2.5 as price, now() as sold_at"
    project.write(
        {
            **model("sales", sales, {"meta": {"view": VIEW}}),
            **model("shops", "select 1 as id"),
            **model("tags", "select 1 as id"),
            **model("fleeting", "select * from {{ ref('sales') }}", {"materialized": "ephemeral"}),
            **rollup(
                "by_hand",
                {"base_view": "sales", "fields": {"status": "stauts", "sales.count": "n"}},
                sql="select status, count(*) as n from {{ ref('sales') }} group by 1",
            ),
        }
    )
    moving = {"base_view": "sales", **filtered({"sold_at": {"on_or_after": "last month"}})}
    project.write(rollup("moving", moving, sql="select count(*) from {{ ref('sales') }}"))
    for name, (mapping, _) in MISTAKES.items():
        reads = ["sales", "tags", "fleeting"]
        project.write(rollup(f"bad_{name}", {"base_view": "sales", **mapping}, reads))
    return project.dbt("run", fails=True)


def messages(output, name):
    return "\n".join(line for line in output.splitlines() if f"Rollup {name}, " in line)


@pytest.mark.parametrize("name", MISTAKES)
def test_message(output, name):
    assert MISTAKES[name][1] in messages(output, f"bad_{name}")


def test_column_that_a_hand_written_table_lacks(output):
    assert "unknown column 'stauts'. Did you mean 'status'?" in messages(output, "by_hand")


def test_relative_date_on_a_hand_written_table(output):
    assert "'last month' does not say which rows" in messages(output, "moving")


def test_compiles_before_the_base_is_built(tmp_path):
    project = DbtProject(tmp_path)
    project.write(model("sales", "select 1 as id"))
    project.write(rollup("totals", {"base_view": "sales", "fields": ["id", "count"]}))
    assert '"sales"."id" as "id"' in project.dbt("compile", "--select", "totals")
