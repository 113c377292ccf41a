"""Runs a query on DuckDB or Postgres, and says how two answers differ."""

import math
from dataclasses import dataclass

import duckdb


@dataclass
class Answer:
    columns: list[tuple[str, str]]
    rows: list[tuple]


def execute(connection, sql, parameters=None):
    """Run `sql`, and return a cursor on its result."""
    # A DuckDB cursor is a session of its own, which would lose this one's settings.
    on_duckdb = isinstance(connection, duckdb.DuckDBPyConnection)
    cursor = connection if on_duckdb else connection.cursor()
    cursor.execute(sql, parameters)
    return cursor


def answer(connection, sql, parameters=None):
    cursor = execute(connection, sql, parameters)
    return Answer([(column[0], str(column[1])) for column in cursor.description], cursor.fetchall())


def difference(expected, actual, *, ordered=False):
    """The first way in which names, types or rows differ, but for the last digits of floats."""
    if expected.columns != actual.columns:
        return f"columns {actual.columns}, expected {expected.columns}"
    if len(expected.rows) != len(actual.rows):
        return f"{len(actual.rows)} rows, expected {len(expected.rows)}"
    arrange = list if ordered else _sorted
    pairs = zip(arrange(expected.rows), arrange(actual.rows), strict=True)
    unequal = [(wanted, got) for wanted, got in pairs if not _same(wanted, got)]
    # Floats that differ in their last digits can sort either way, so look for each row's twin.
    spare = [got for _, got in unequal]
    for wanted, got in unequal:
        twin = next((index for index, row in enumerate(spare) if _same(wanted, row)), None)
        if ordered or twin is None:
            return f"row {got}, expected {wanted}"
        del spare[twin]
    return None


def _sorted(rows):
    def key(row):
        floats = [value for value in row if isinstance(value, float) and not math.isnan(value)]
        return [str(value) for value in row if not isinstance(value, float)], floats

    return sorted(rows, key=key)


def _same(a, b):
    if a == b:
        return True
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9) or (math.isnan(a) and math.isnan(b))
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_same, a, b))
    return a != a and b != b  # Postgres's numeric NaN
