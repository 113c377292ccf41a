"""Stand-ins for what Databricks adds to Spark: Delta tables, and Unity Catalog's views.

Tables are Parquet. The SQL of every query is Spark's own to run.
"""

import re
import threading
import uuid
from datetime import UTC, datetime
from typing import NamedTuple

CATALOG = "unity"

_NAME = r"(?P<table>(?:`[^`]+`|\w+)(?:\.(?:`[^`]+`|\w+))*)"
_COMMENTS = r"(?:\s|/\*.*?\*/|--[^\n]*\n)*+"
_HISTORY = re.compile(rf"(?i)describe\s+history\s+{_NAME}(?:\s+limit\s+1)?")
_METADATA = re.compile(r"(?i)`?\w+`?\.`?information_schema`?\.`?(\w+)`?")
_PLACE = "table_catalog, table_schema, table_name"
_COLUMNS = {
    "tables": "table_type, data_source_format, table_owner",
    "columns": "column_name, ordinal_position, full_data_type, is_nullable, partition_index",
    "views": "view_definition",
    "row_filters": "filter_name, target_columns",
    "column_masks": "column_name, mask_name, using_columns",
}


class Entry(NamedTuple):
    columns: list[tuple[str, str]]
    view_sql: str | None
    version: int
    changed_at: datetime


def _statement(pattern):
    words = pattern.replace(" ", r"\s+").replace("NAME", _NAME)
    return re.compile(_COMMENTS + words, re.I | re.S)


class Unity:
    def __init__(self, spark):
        self._spark = spark
        self._lock = threading.Lock()
        self._entries = {}
        self._played = {
            _statement(r"create or replace table NAME.*?\bas\b(?P<sql>.*)"): self._replace,
            _statement(r"create or replace view NAME.*?\bas\b(?P<sql>.*)"): self._create_view,
            _statement(r"(?:create table(?: if not exists)?|insert into) NAME.*"): self._write,
            _statement(r"delete from NAME where (?P<condition>.*)"): self._delete,
            _statement(r"drop (?:table|view) (?:if exists )?NAME.*"): self._drop,
            _statement(r"describe (?:table )?extended NAME\s*"): self._describe,
            _statement(r"optimize NAME.*"): lambda found: self._nothing(),
        }

    def sql(self, text, parameters=None):
        # Not inside string literals, where the build records keep SQL for later.
        pieces = re.split(r"('(?:[^'\\]|\\.)*+'|/\*.*?\*/|--[^\n]*)", text, flags=re.S)
        with self._lock:
            pieces[::2] = map(self._localized, pieces[::2])
            text = "".join(pieces)
            for pattern, play in self._played.items():
                if found := pattern.fullmatch(text):
                    return play(found)
            return self._spark.sql(text, parameters)

    def _localized(self, code):
        code = re.sub(rf"(?i)\b{CATALOG}\b", "spark_catalog", code)
        code = re.sub(r"(?i)\bcurrent_catalog\(\)", f"'{CATALOG}'", code)
        code = re.sub(r"(?i)\busing\s+delta\b", "using parquet", code)
        return _HISTORY.sub(self._history, _METADATA.sub(self._metadata, code))

    def _history(self, found):
        if entry := self._entries.get(_key(found)):
            return (
                f"select {entry.version}L as version, timestamp '{entry.changed_at}' as timestamp"
            )
        return f"select * from {found['table']}"

    def _metadata(self, found):
        view = found[1].lower()
        names = f"{_PLACE}, {_COLUMNS[view]}"
        rows = [
            (CATALOG, *key, *row)
            for key, entry in self._entries.items()
            for row in _metadata_rows(view, entry)
        ]
        values = ", ".join(f"({', '.join(map(_literal, row))})" for row in rows)
        nulls = ", ".join("string(null)" for _ in names.split(","))
        body = f"values {values}" if rows else f"(select {nulls} where false)"
        return f"(select * from {body} as listed({names}))"

    def _replace(self, found):
        self._swap_in(found["table"], found["sql"])
        return self._commit(found)

    def _create_view(self, found):
        self._spark.sql(found[0])
        return self._commit(found, found["sql"].replace("spark_catalog", CATALOG))

    def _write(self, found):
        self._spark.sql(found[0])
        return self._commit(found)

    def _delete(self, found):
        table, condition = found["table"], found["condition"]
        self._swap_in(table, f"select * from {table} where ({condition}\n) is not true")
        return self._commit(found)

    def _drop(self, found):
        self._entries.pop(_key(found), None)
        return self._spark.sql(found[0])

    def _describe(self, found):
        value = "if(col_name = 'Provider', 'delta', data_type) as data_type"
        return self._spark.sql(found[0]).selectExpr("col_name", value, "comment")

    def _swap_in(self, table, sql):
        schema, name = table.split(".")[-2:]
        aside = f"{schema}.aside_{uuid.uuid4().hex}"
        self._spark.sql(f"create table {aside} using parquet as {sql}")
        self._spark.sql(f"drop table if exists {table}")
        self._spark.sql(f"alter table {aside} rename to {schema}.{name}")

    def _commit(self, found, view_sql=None):
        last = self._entries.get(_key(found))
        columns = self._spark.table(found["table"]).dtypes
        version = last.version + 1 if last else 0
        self._entries[_key(found)] = Entry(columns, view_sql, version, datetime.now(UTC))
        return self._nothing()

    def _nothing(self):
        return self._spark.sql("select 1 as done where false")


def _key(found):
    return tuple(found["table"].replace("`", "").lower().split(".")[-2:])


def _metadata_rows(view, entry):
    if view == "tables":
        return [("VIEW", None, "tester") if entry.view_sql else ("MANAGED", "DELTA", "tester")]
    if view == "columns":
        return [(name, at, kind, "YES", None) for at, (name, kind) in enumerate(entry.columns)]
    return [(entry.view_sql,)] if view == "views" and entry.view_sql else []


def _literal(value):
    if isinstance(value, str):
        return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return "null" if value is None else str(value)
