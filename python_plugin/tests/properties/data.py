"""A small schema and awkward rows for it. Values are few, so that groups and joins collide."""

from datetime import date, datetime, time, timedelta

TABLES = {
    "sales": {
        "id": "integer",
        "sold_at": "timestamp",
        "seen_at": "timestamptz",
        "due_on": "date",
        "shop_id": "integer",
        "item_id": "integer",
        "buyer": "smallint",
        "status": "text",
        "channel": "text",
        "gift": "boolean",
        "qty": "integer",
        "big": "bigint",
        "price": "decimal(10,2)",
        "weight": "double precision",
        "ratio": "real",
    },
    "shops": {"id": "integer", "region_id": "integer", "city": "text", "area": "integer"},
    "regions": {"id": "integer", "name": "text", "tax": "decimal(5,3)"},
    "items": {"id": "integer", "category": "text", "cost": "decimal(10,2)"},
    "tags": {"item_id": "integer", "tag": "text", "score": "integer"},
    "refunds": {"item_id": "integer", "shop_id": "integer", "reason": "text", "amount": "integer"},
    "calendar": {"on_day": "date", "period": "integer"},
}
SALES_COLUMNS = ", ".join(TABLES["sales"])


def sales_with(**changes):
    """A select of every column of sales, with `changes` standing in for some."""
    columns = (
        f"{changes[name]} as {name}" if name in changes else name for name in TABLES["sales"]
    )
    return f"select {', '.join(columns)} from sales"


VIEWS = {
    "renamed": f"select {', '.join(f'{c} as raw_{c}' for c in TABLES['sales'])} from sales",
    "staged_sales": f"select {', '.join(f'raw_{c} as {c}' for c in TABLES['sales'])} from renamed",
    "paid_sales": "select * from sales where status = 'paid'",
    "swapped_sales": sales_with(status="channel", channel="status", buyer="buyer + 1"),
}

WORDS = ["paid", "open", "Paid", "web", "", "it's 5% */ ?"]
NUMBERS = [1, 2, 3, 0, -1, 5]
DECIMALS = ["1.00", "2.50", "0.01", "-3.75", "0", "19.99"]
EDGES = [
    datetime.fromisoformat(day)
    for day in (
        *("2023-12-31", "2024-01-01", "2024-01-07", "2024-01-31", "2024-02-01", "2024-02-29"),
        *("2024-03-01", "2024-03-10", "2024-04-01", "2024-11-03", "2024-12-30", "2025-01-01"),
    )
]
OFFSETS = [
    *(timedelta(microseconds=n) for n in (0, 0, 1, -1)),
    *(timedelta(minutes=n) for n in (0.5, 30, 60, 150, 330, -330, 720, 1440)),
]
UNIQUE = {"sales": "id", "shops": "id", "regions": "id", "items": "id", "calendar": "on_day"}
REFERENCES = {
    "sales": {"shop_id": "shops.id", "item_id": "items.id"},
    "shops": {"region_id": "regions.id"},
}


def some_edges(random):
    """The midnights around which one data set's times, and its queries' bounds, lie."""
    today = datetime.combine(date.today(), time())
    recent = [today - timedelta(days) for days in (0, 1, 7)] if random.random() < 0.1 else []
    return random.sample(EDGES, random.randint(2, 6)) + recent


def some_rows(random, edges):
    """Rows for each table, as dicts. Each column has its own share of NULLs, often none."""

    def table(size, **domains):
        blank = {name: random.choice([0, 0, 0, 0.1, 0.1, 0.5]) for name in domains}
        return [
            {
                name: None if random.random() < blank[name] else random.choice(values)
                for name, values in domains.items()
            }
            for _ in range(size if random.random() < 0.96 else 0)
        ]

    def dimension(key, values, **domains):
        flaw = random.choice([None] * 6 + ["duplicate", "orphan", "null"])
        values = {
            None: values,
            "duplicate": [*values, values[0]],
            "orphan": values[1:],
            "null": [*values, None],
        }[flaw]
        rows = table(len(values), **domains)
        return [{key: value, **row} for value, row in zip(values, rows, strict=False)]

    def few(values):
        return values[: random.randint(2, len(values))]

    times = [edge + offset for edge in edges for offset in random.sample(OFFSETS, 5)]
    days = sorted({moment.date() for moment in times})
    huge = random.random() < 0.25
    # Quarters add up exactly in any order. Far from zero, they upset a naive variance.
    floats = [n / 4 + random.choice([0, 0, 1e6]) * huge for n in (1, 2, -7, 0, 10)]
    sales = table(
        random.choice([1, 6, 40, 80, 80, 160]),
        sold_at=times + ["infinity"] * (random.random() < 0.02),
        seen_at=times + [f"{edge + timedelta(hours=n)}+00" for edge in edges for n in (4.5, 5.5)],
        due_on=days,
        shop_id=[1, 2, 3],
        item_id=[1, 2, 3, 5],
        buyer=few(NUMBERS),
        status=few(WORDS),
        channel=["web", "open", "paid"],
        gift=[True, False],
        qty=NUMBERS + [1_000_000_000] * huge,
        big=NUMBERS + [4 * 10**18, -4 * 10**18] * huge,
        price=DECIMALS + ["99999999.99"] * huge,
        ratio=[0.25, 1, -2.5, "-0.0", 0],
        weight=floats + (["NaN", "Infinity"] if random.random() < 0.05 else []),
    )
    return {
        "sales": [{"id": number, **row} for number, row in enumerate(sales)],
        "shops": dimension(
            "id",
            [1, 2, 3, 4],
            region_id=[1, 2],
            city=few(WORDS),
            area=NUMBERS + [2_000_000_000] * huge,
        ),
        "regions": dimension("id", [1, 2, 3], name=WORDS, tax=["0.125", "0.001", "1"]),
        "items": dimension("id", [1, 2, 3, 4, 5], category=few(WORDS), cost=DECIMALS),
        "tags": table(7, item_id=[1, 2, 3, 4], tag=few(WORDS), score=NUMBERS),
        "refunds": table(
            12, item_id=[1, 2, 4], shop_id=[1, 2, 4], reason=few(WORDS), amount=NUMBERS
        ),
        "calendar": dimension("on_day", days, period=[1, 2, 3]),
    }


def true_keys(rows):
    """The keys that hold of `rows`, in the form that a sandbox takes."""

    def values(table, column):
        return [row[column] for row in rows[table] if row[column] is not None]

    keys = {}
    for table, columns in TABLES.items():
        ids = values(table, UNIQUE[table]) if table in UNIQUE else [0, 0]
        keys[table] = {
            "unique": [UNIQUE[table]] if len(set(ids)) == len(ids) else [],
            "not_null": [c for c in columns if len(values(table, c)) == len(rows[table])],
            "foreign_keys": {
                column: target
                for column, target in REFERENCES.get(table, {}).items()
                if set(values(table, column)) <= set(values(*target.split(".")))
            },
        }
    return keys


def literal(value):
    if value is None:
        return "null"
    return str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"


def insert(table, rows):
    values = ", ".join(f"({', '.join(literal(row[c]) for c in TABLES[table])})" for row in rows)
    return f"insert into {table} values {values};" if rows else ""


def setup_sql(rows):
    statements = [
        f"create table {table} ({', '.join(map(' '.join, columns.items()))});"
        + insert(table, rows[table])
        for table, columns in TABLES.items()
    ]
    return "\n".join(statements + [f"create view {name} as {sql};" for name, sql in VIEWS.items()])
