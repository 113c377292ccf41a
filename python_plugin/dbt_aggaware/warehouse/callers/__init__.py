"""What the connection that will run a query can see, and whether a rollup may stand in there.

A catalog describes committed tables as their builder saw them. A session may have another search
path or time zone, temporary tables, writes of its own, or fewer privileges.
"""

from __future__ import annotations

from dbt_aggaware.warehouse.callers.base import Caller, Unroutable
from dbt_aggaware.warehouse.callers.cloud import (
    BigQueryCaller,
    DatabricksCaller,
    ReadingCaller,
    SnowflakeCaller,
)
from dbt_aggaware.warehouse.callers.duckdb import DuckDBCaller
from dbt_aggaware.warehouse.callers.postgres import PostgresCaller
from dbt_aggaware.warehouse.connection import DbapiConnection

__all__ = ["Caller", "Unroutable", "caller_on"]

_CALLERS: dict[str, type[Caller]] = {
    "duckdb": DuckDBCaller,
    "postgres": PostgresCaller,
    "snowflake": SnowflakeCaller,
    "bigquery": BigQueryCaller,
    "databricks": DatabricksCaller,
}


def caller_on(
    connection: DbapiConnection, opener: Caller | None = None, *, only_reads: bool = False
) -> Caller:
    """`opener` has just opened the session. `only_reads` vouches that it has run only queries."""
    if isinstance(opener, DuckDBCaller):
        return DuckDBCaller(connection, opener)
    if only_reads and connection.dialect in ("snowflake", "bigquery", "databricks"):
        return ReadingCaller(connection)
    return _CALLERS[connection.dialect](connection)
