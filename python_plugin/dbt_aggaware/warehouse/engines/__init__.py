"""How each warehouse is asked about itself. One module for each holds all that differs."""

from __future__ import annotations

from importlib import import_module

from dbt_aggaware.warehouse.connection import Connection
from dbt_aggaware.warehouse.engines.base import Engine


def engine(connection: Connection) -> Engine:
    kind: type[Engine] = import_module(f"{__name__}.{connection.dialect}").ENGINE
    return kind(connection)
