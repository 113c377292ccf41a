"""The settings of a connection that decide what a query's text means."""

from __future__ import annotations

from dataclasses import replace

from dbt_aggaware.catalog.model import Session
from dbt_aggaware.warehouse.connection import Connection
from dbt_aggaware.warehouse.engines import engine


def read_session(connection: Connection) -> Session:
    """On a profile's connection, names are looked up in the target's schema if nowhere else."""
    session = engine(connection).session()
    schema = connection.target_schema
    if schema and schema.lower() not in map(str.lower, session.schemas):
        return replace(session, schemas=(*session.schemas, schema))
    return session
