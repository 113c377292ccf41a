"""A key is in the catalog only if it is enforced, or was checked on the data as it now is."""

from .support import TRUE, by_hand, catalog_of, sales_table, schema, source, table_of

COMBINATION = """{% test unique_combination_of_columns(model, combination_of_columns) %}
    select 1 from {{ model }} where false {% endtest %}"""


def column(name, *tests):
    return {"name": name, "data_tests": list(tests)}


def combination(*columns):
    return {"unique_combination_of_columns": {"arguments": {"combination_of_columns": [*columns]}}}


def test_only_keys_that_hold_are_proved_and_only_until_the_data_changes(project):
    project.sql(
        sales_table("sales")
        + """create table main.shops (id int, code int primary key);
        insert into main.shops values (1, 1), (2, 2), (3, 3)"""
    )
    to_shops = {"relationships": {"arguments": {"to": source("shops"), "field": "id"}}}
    sales = {
        "columns": [
            column("ID", "unique", "not_null"),
            column("shop", to_shops, {"unique": {"config": {"where": "id < 3"}}}),
            column("sold_at", {"not_null": {"config": {"warn_if": ">5", "error_if": ">5"}}}),
            column("amount", {"unique": {"config": {"enabled": False}}}),
            column("shop * 0", {"unique": {"config": {"severity": "warn"}}}),
        ],
        # This project's test of that name passes on anything.
        "data_tests": [combination("shop", "amount"), combination("shop")],
    }
    project.write(
        {
            "macros/combination.sql": COMBINATION,
            "models/daily.sql": by_hand("{{ " + source("sales") + " }}"),
            "models/schema.yml": schema(
                {"daily": TRUE}, {"sales": sales, "shops": {"columns": [column("id", "unique")]}}
            ),
        }
    )

    def keys(name):
        table = table_of(catalog_of(project), name)
        foreign = [(key.columns, key.target.name, key.target_columns) for key in table.foreign_keys]
        return set(table.not_null), set(table.unique), foreign

    project.dbt("build")
    sales_keys = {"id"}, {("id",), ("shop", "amount")}
    assert keys("sales") == (*sales_keys, [(("shop",), "shops", ("id",))])
    assert keys("shops") == ({"code"}, {("code",), ("id",)}, [])

    project.sql("update main.shops set id = 1")
    project.dbt("run")
    assert keys("sales") == (*sales_keys, [])
    assert keys("shops") == ({"code"}, {("code",)}, [])
