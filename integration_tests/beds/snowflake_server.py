"""fakesnow, mended where dbt needs it.

Stand-ins: a sketch or bitmap is the exact list of its values, as bytes; the information schema
lists views, and tells when a table was created and last changed; and no table has a policy.
"""

import re
import sys
from importlib import import_module

import uvicorn
from fakesnow import info_schema, transforms
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.instance import FakeSnow
from sqlglot import exp

server = import_module("fakesnow.server")  # The package has a function of that name too.

STAND_INS = {
    "pack(items)": "encode(to_json(coalesce(items, []))::varchar)",
    "items(s)": "decode(s)::json::json[]",
    "listed(x)": "_stand_in_pack(list(to_json(x)) filter (x is not null))",
    "joined(s)": "_stand_in_pack(flatten(list(_stand_in_items(s))))",
    "size(s)": "len(list_distinct(_stand_in_items(s)))",
    "hash(a, b := 0, c := 0, d := 0, e := 0)": "(hash(a, b, c, d, e) >> 1)::bigint",
    "hll(x)": "count(distinct x)",
    "approx_count_distinct(x)": "count(distinct x)",
    "hll_accumulate(x)": "_stand_in_listed(x)",
    "hll_combine(s)": "case when count(s) > 0 then _stand_in_joined(s) end",
    "hll_estimate(s)": "_stand_in_size(s)",
    "hll_export(s)": "decode(s)::json",
    "hll_import(s)": "encode(s::varchar)",
    "datasketches_hll_accumulate(x, p := 12)": "_stand_in_listed(x)",
    "datasketches_hll_combine(s, p := 12)": "_stand_in_hll_combine(s)",
    "datasketches_hll_estimate(s)": "_stand_in_size(s)::double",
    "approx_percentile(x, q)": "quantile_cont(x::double, q)",
    "approx_percentile_accumulate(x)": "_stand_in_listed(x::double)",
    "approx_percentile_combine(s)": "_stand_in_joined(s)",
    "approx_percentile_estimate(s, q)": (
        "list_aggregate(_stand_in_items(s)::double[], 'quantile_cont', q)"
    ),
    "approx_top_k_accumulate(x, n)": "_stand_in_listed(x)",
    "approx_top_k_combine(s, n := 0)": "_stand_in_joined(s)",
    "approx_top_k_estimate(s, k := 1)": """to_json(list_transform(
        list_reverse_sort(list_transform(
            map_entries(list_histogram(_stand_in_items(s))), lambda e: {'n': e.value, 'v': e.key}
        ))[:k], lambda e: json_array(e.v::json, e.n)))""",
    "approx_top_k(x, k := 1, n := 0)": "_stand_in_approx_top_k_estimate(_stand_in_listed(x), k)",
    "minhash(k, x)": "_stand_in_listed(x)",
    "minhash_combine(s)": "_stand_in_joined(s)",
    "approximate_similarity(s)": """len(list_reduce(
        list(list_distinct(_stand_in_items(s))), lambda a, b: list_intersect(a, b)
        )) / _stand_in_size(_stand_in_joined(s))""",
    "bitmap_bucket_number(x)": "if(x > 0, 1 + (x - 1) // 32768, x // 32768)::bigint",
    "bitmap_bit_position(x)": "if(x > 0, (x - 1) % 32768, -x % 32768)::bigint",
    "bitmap_construct_agg(x)": "_stand_in_listed(x)",
    "bitmap_or_agg(s)": "_stand_in_joined(s)",
    "bitmap_count(s)": "_stand_in_size(s)",
}
_NAMES = "|".join(signature.partition("(")[0] for signature in STAND_INS)
_CALL_OR_TEXT = re.compile(rf"""'(?:[^'\\]|\\.)*'|"[^"]*"|\b({_NAMES})\s*\(""", re.I | re.S)

METADATA = """
create table if not exists _fs_global.changes (
    name varchar primary key, created timestamptz, altered timestamptz
);
create view if not exists {schema}.own_tables as
    select * from {schema}._fs_tables_as_shipped union all by name
    select table_catalog, table_schema, table_name, 'VIEW' as table_type from {schema}._fs_views;
create view if not exists {schema}._fs_tables as
    select own.* replace (changes.created as "CREATED", changes.altered as "LAST_ALTERED")
    from {schema}.own_tables as own
    left join _fs_global.changes on name = table_schema || '.' || table_name;
"""
TEXT_MENDS = {
    # DuckDB keeps temporary objects in a catalog of their own.
    r"\b(create\s+or\s+replace)\s+temporary\b": r"\1",
    r"\bdatetime_precision\b": "9",
    r"\btable\(\s*\S*policy_references\(.*?\)\s*\)": (
        "(select '' as policy_db, '' as policy_schema, '' as policy_name, '' as policy_kind,"
        " '' as ref_column_name, '' as ref_arg_column_names where false)"
    ),
    r"\bexplain using text (.*)": r"select 'no policy' as content from (\1\n) limit 1",
}

shipped_connect, shipped_metadata = FakeSnow.connect, info_schema.per_db_creation_sql
shipped_execute, shipped_run = FakeSnowflakeCursor.execute, FakeSnowflakeCursor._execute
shipped_transform = FakeSnowflakeCursor._transform


def connect_with_stand_ins(*arguments, **options):
    connection = shipped_connect(*arguments, **options)
    for signature, body in STAND_INS.items():
        connection._duck_conn.execute(f"create temp macro _stand_in_{signature} as {body}")
    return connection


def create_metadata(catalog):
    shipped = shipped_metadata(catalog).replace("._fs_tables AS", "._fs_tables_as_shipped AS")
    return f"{shipped};{METADATA.format(schema=f'{catalog}._fs_information_schema')}"


def execute_mended(cursor, sql, *rest, **options):
    sql = _CALL_OR_TEXT.sub(lambda found: f"_stand_in_{found[1]}(" if found[1] else found[0], sql)
    for pattern, mend in TEXT_MENDS.items():
        sql = re.sub(pattern, mend, sql, flags=re.I | re.S)
    return shipped_execute(cursor, sql, *rest, **options)


def name_outputs_and_transform(cursor, statement, *rest):
    """Snowflake names an output by its text in capitals, where DuckDB has ways of its own."""
    for output in statement.selects if isinstance(statement, exp.Select) else ():
        if not isinstance(output, exp.Alias | exp.Column | exp.Star):
            name = output.sql("snowflake", comments=False).upper().replace("_STAND_IN_", "")
            output.replace(exp.alias_(output, name, quoted=True))
    return shipped_transform(cursor, statement, *rest)


def run_and_note_change(cursor, statement, *rest):
    # An error inside one of DuckDB's transactions would hang dbt.
    if isinstance(statement, exp.Transaction | exp.Commit | exp.Rollback):
        statement = exp.select("1")
    shipped_run(cursor, statement, *rest)
    if isinstance(statement, exp.Create | exp.Insert | exp.Update | exp.Delete | exp.Alter):
        table = statement.this.find(exp.Table)
        created = "created = now()," if isinstance(statement, exp.Create) else ""
        with cursor._duck_conn.cursor() as aside:
            aside.execute(
                "insert into _fs_global.changes values (?, now(), now())"
                f" on conflict do update set {created} altered = now()",
                [f"{table.db}.{table.name}"],
            )


class FinalError(server.ServerError):
    """The connector would retry a status of 500 for ever."""

    def __init__(self, status_code, code, message):
        super().__init__(200 if status_code == 500 else status_code, code, message)


if __name__ == "__main__":
    FakeSnow.connect, info_schema.per_db_creation_sql = connect_with_stand_ins, create_metadata
    FakeSnowflakeCursor.execute, FakeSnowflakeCursor._execute = execute_mended, run_and_note_change
    FakeSnowflakeCursor._transform = name_outputs_and_transform
    transforms.numeric_agg_implicit_cast = lambda node: node  # It sums decimals as doubles.
    server.ServerError = FinalError
    uvicorn.run(server.app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
