"""Rollups for the TPC-H and TPC-DS schemas, written with the standard queries in view."""

import re
from pathlib import Path

# TPC-DS is a set of stars. Each rollup keeps some of a fact table's keys, and for each of its
# numeric columns a sum and a count.
PREFIXES = {
    "store_sales": "ss",
    "catalog_sales": "cs",
    "web_sales": "ws",
    "store_returns": "sr",
    "catalog_returns": "cr",
    "web_returns": "wr",
    "inventory": "inv",
}
SALES = """quantity list_price sales_price coupon_amt wholesale_cost ext_sales_price ext_list_price
    ext_discount_amt ext_wholesale_cost ext_tax net_paid net_profit"""
INPUTS = {
    "ss": SALES,
    "cs": SALES,
    "ws": SALES,
    "sr": "return_quantity return_amt net_loss",
    "cr": "return_quantity return_amount return_amt_inc_tax net_loss",
    "wr": "return_quantity return_amt net_loss",
    "inv": "quantity_on_hand",
}
STARS = {
    "store_sales": [
        *("sold_date store", "sold_date store item", "sold_date store customer"),
        *("sold_date addr", "sold_time store hdemo", "sold_date store customer hdemo addr ticket"),
    ],
    "catalog_sales": [
        *("sold_date call_center catalog_page", "sold_date item call_center"),
        *("sold_date bill_customer ship_customer", "sold_date sold_time warehouse ship_mode"),
        "sold_date ship_date warehouse ship_mode call_center",
    ],
    "web_sales": [
        *("sold_date web_site web_page", "sold_date item", "sold_date bill_customer bill_addr"),
        *("sold_date sold_time warehouse ship_mode", "sold_time ship_hdemo web_page"),
        "sold_date ship_date warehouse ship_mode web_site",
    ],
    "store_returns": ["returned_date store customer", "returned_date item"],
    "catalog_returns": [
        *("returned_date call_center catalog_page", "returned_date item"),
        "returned_date call_center returning_customer returning_addr",
    ],
    "web_returns": [
        "returned_date web_page item",
        "returned_date returning_customer returning_addr",
    ],
    "inventory": ["date item"],
}
# These are nearly as large as their tables. They seldom pay, but put more rewrites to the test.
FINEST = {
    "store_sales": "sold_date sold_time item store customer cdemo hdemo addr promo ticket",
    "catalog_sales": """sold_date sold_time ship_date item bill_customer bill_cdemo bill_addr
        ship_addr promo warehouse call_center catalog_page order""",
    "web_sales": """sold_date sold_time ship_date item bill_customer bill_addr ship_customer
        ship_addr promo warehouse web_site web_page order""",
    "inventory": "date item warehouse",
}


def definitions(suite: str) -> dict[str, str]:
    return _tpch() if suite == "tpch" else _tpcds()


def _tpch() -> dict[str, str]:
    text = Path(__file__).with_name("tpch_rollups.sql").read_text()
    return dict(re.findall(r"-- (\w+)\n(.*?);", text, re.DOTALL))


def _tpcds() -> dict[str, str]:
    rollups = {}
    for fact, grains in STARS.items():
        for grain in grains:
            rollups[f"{PREFIXES[fact]}_by_{grain.replace(' ', '_')}"] = _star(fact, grain.split())
    for fact, grain in FINEST.items():
        rollups[f"{PREFIXES[fact]}_finest"] = _star(fact, grain.split())
    rollups["ss_by_quantity"] = (
        f"select ss_quantity, {_measures('ss')} from store_sales group by all"
    )
    rollups["inv_by_month"] = f"""
        select d_year, d_moy, d_month_seq, inv_item_sk, inv_warehouse_sk, {_measures("inv")},
               var_pop(inv_quantity_on_hand) as spread
        from inventory join date_dim on d_date_sk = inv_date_sk group by all"""
    return rollups


def _star(fact: str, keys: list[str]) -> str:
    prefix = PREFIXES[fact]
    columns = (f"{prefix}_{key}_{'number' if key in ('ticket', 'order') else 'sk'}" for key in keys)
    return f"select {', '.join(columns)}, {_measures(prefix)} from {fact} group by all"


def _measures(prefix: str) -> str:
    inputs = {name: f"{prefix}_{name}" for name in INPUTS[prefix].split()}
    if "sales_price" in inputs:
        inputs["paid"] = f"{prefix}_quantity * {prefix}_sales_price"
        inputs["ext_paid"] = f"{prefix}_quantity * {prefix}_ext_sales_price"
        inputs["net"] = f"{prefix}_quantity * {prefix}_net_paid"
        inputs["listed"] = f"{prefix}_quantity * {prefix}_list_price"
        inputs["undiscounted"] = f"{prefix}_ext_list_price - {prefix}_ext_discount_amt"
    parts = (f"sum({x}) as {name}_sum, count({x}) as {name}_count" for name, x in inputs.items())
    return f"count(*) as lines, {', '.join(parts)}"
