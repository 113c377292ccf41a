"""Reads recent queries from the warehouse's own history."""

from __future__ import annotations

from typing import NamedTuple

from dbt_aggaware.advisor.workload import Query
from dbt_aggaware.errors import AggawareError
from dbt_aggaware.warehouse.connection import Connection, WarehouseError

MOST_TEXTS = 100_000


class _History(NamedTuple):
    sql: str
    """Gives each text with its runs, milliseconds and bytes."""
    needs: str


_HISTORIES = {
    "snowflake": _History(
        """
        select query_text, count(*), sum(execution_time), sum(bytes_scanned)
        from snowflake.account_usage.query_history
        where start_time >= dateadd(day, -{days}, current_timestamp())
          and query_type = 'SELECT' and upper(execution_status) = 'SUCCESS'
        """,
        "the role needs the database role SNOWFLAKE.GOVERNANCE_VIEWER",
    ),
    "bigquery": _History(
        """
        select query, count(*), sum(total_slot_ms), sum(total_bytes_processed)
        from {place}.INFORMATION_SCHEMA.JOBS
        where creation_time >= timestamp_sub(current_timestamp(), interval {days} day)
          and statement_type = 'SELECT' and state = 'DONE' and error_result is null
        """,
        "the account needs the permission bigquery.jobs.listAll",
    ),
    "databricks": _History(
        """
        select statement_text, count(*), sum(execution_duration_ms), sum(read_bytes)
        from system.query.history
        where start_time >= current_timestamp() - interval {days} days
          and statement_type = 'SELECT' and execution_status = 'FINISHED'
        """,
        "the principal needs SELECT on system.query.history",
    ),
    "postgres": _History(
        r"""
        select query, sum(calls), sum(total_exec_time), null
        from pg_stat_statements
        where dbid = (select oid from pg_database where datname = current_database())
          and query ~* '\mselect\M'
        """,
        "it needs the extension pg_stat_statements, and the role pg_read_all_stats to see others",
    ),
}


def read_history(
    connection: Connection, days: int, database: str, schema: str, region: str | None = None
) -> list[Query]:
    """The costliest queries of the last `days`. Postgres keeps no dates, and gives all it has."""
    history = _HISTORIES.get(connection.dialect)
    if history is None:
        raise AggawareError(
            "DuckDB keeps no query history: give a file of SQL, or a log from AGGAWARE_LOG"
        )
    try:
        place = _place(connection, database, schema, region) if "{place}" in history.sql else ""
        source = history.sql.format(days=days, place=place)
        rows = connection.rows(f"{source} group by 1 order by 3 desc nulls last limit {MOST_TEXTS}")
    except WarehouseError as error:
        raise AggawareError(f"cannot read the query history; {history.needs}: {error}") from None
    return [
        Query(
            sql.rstrip("; \t\r\n"),
            int(runs),
            None if milliseconds is None else float(milliseconds) / 1000,
            None if scanned is None else float(scanned),
        )
        for sql, runs, milliseconds, scanned in rows
        if sql and runs
    ]


def _place(connection: Connection, project: str, dataset: str, region: str | None) -> str:
    """BigQuery keeps jobs by region. Those that matter ran where the target's dataset is."""
    if region is None:
        # With no region named, this view is documented to list only the datasets in the US.
        locations = connection.rows(
            f"select location from {connection.quote(project)}.INFORMATION_SCHEMA.SCHEMATA "
            f"where schema_name = {connection.literal(dataset)}"
        )
        if not locations:
            raise AggawareError(f"cannot tell where the dataset {dataset} is: give --region")
        region = str(locations[0][0])
    qualifier = "region-" + region.lower().removeprefix("region-")
    return f"{connection.quote(project)}.{connection.quote(qualifier)}"
