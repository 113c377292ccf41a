import duckdb
import pytest

from sandbox import Sandbox

# NULL in most columns, rows on and beside midnight, orphans, and groups of unequal size.
SHOP = """
    create table sales as select
        i::bigint as id,
        case when i % 23 > 0
            then timestamp '2023-12-20' + to_minutes((i * i % 997) * (case when i % 5 = 0 then 1440 else 173 end) % 200000)
        end as sold_at,
        (1 + i % 4)::int as shop_id,
        case when i % 11 > 0 then (i * 7 % 9)::int end as item_id,
        case when i % 13 > 0 then (i * i % 37)::int end as buyer,
        ['paid', 'paid', 'open', 'Open', '', null][1 + i * i % 13 % 6] as status,
        (1 + i % 6)::int as qty,
        case when i % 7 > 0 then ((i * 31 % 900 - 100) / 8)::decimal(9, 2) end as price,
        case when i % 3 > 0 then (i % 17 - 4) / 4.0::double end as weight,
        {'os': ['ios', 'mac'][1 + i % 2]} as device,
        json_object('page', 'p' || i % 3) as props
    from range(600) as t (i);
    create table shops as
        select i::int as id, ['north', 'south'][1 + i % 2] as region, (10 * i)::int as area
        from range(1, 6) as t (i);
    create table items as
        select i::int as id, ['toy', 'book', null][1 + i % 3] as kind, (i * 1.25)::decimal(6, 2) as cost
        from range(2, 12) as t (i);
    create table tags as
        select (i % 7)::int as item_id, 't' || i % 4 as tag from range(16) as t (i);
"""  # noqa: E501

KEYS = {
    "sales": {
        "unique": ["id"],
        "not_null": ["id", "shop_id", "qty"],
        "foreign_keys": {"shop_id": "shops.id"},
    },
    "shops": {"unique": ["id"], "not_null": ["id"]},
    "items": {"unique": ["id"]},
}


@pytest.fixture(scope="session")
def shop():
    """Makes a small shop with the given rollups, as `name=definition`."""

    def make(setup="", keys=KEYS, **rollups):
        connection = duckdb.connect(config={"threads": 1})
        connection.execute("set TimeZone = 'UTC'")
        return Sandbox(connection, SHOP + setup, rollups, keys)

    return make
