"""Cheap signs, on DuckDB and Postgres, that nothing at all has been written since a checksum."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from dbt_aggaware.warehouse.connection import Connection, WarehouseError

CLOCK_TICK = 0.02
"""Two writes to a file within one tick of the kernel's clock leave it the same time."""
COARSE_TICK = 2.0
"""The same, on a file system that keeps no fractions of a second."""
COMMIT_TIME = 0.5
"""Allowed for another connection's commit to become visible, once it has written to the log."""

_POSTGRES = """select
    concat_ws(' ', extract(epoch from pg_postmaster_start_time()), current_database(),
        current_user, current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle')),
    pg_current_snapshot()::text,
    pg_current_xact_id_if_assigned() is not null"""


class Signal(NamedTuple):
    scope: str
    value: str
    written_at: float = 0.0
    """For files, when the newest was written."""


def postgres_signal(connection: Connection) -> Signal:
    """The snapshot lists the transactions that have ended, so every commit changes it at once."""
    [(scope, snapshot, has_written)] = connection.rows(_POSTGRES)
    if has_written:
        raise WarehouseError("this transaction has written")
    return Signal(scope, snapshot)


def duckdb_signal(files: Iterable[Path]) -> Signal:
    """A commit appends to the log, and a checkpoint writes to the database's file.

    The files are never opened: closing one would drop this process's lock on it.
    """
    paths = sorted(map(str, files))
    return file_signal(" ".join(paths), [each for path in paths for each in (path, f"{path}.wal")])


def glob_signal(patterns: Iterable[str]) -> Signal:
    paths = [path for pattern in patterns for path in sorted(glob.glob(pattern, recursive=True))]
    if not paths or any(map(os.path.isdir, paths)):
        raise WarehouseError("the files behind it were not found")
    return file_signal("", paths)


def file_signal(scope: str, paths: Iterable[str]) -> Signal:
    states, newest = [], 0
    for path in paths:
        try:
            status = os.stat(path)
        except FileNotFoundError:
            continue
        # Unlike the time of modification, ctime cannot be set back by a copy or a restore.
        states.append((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        newest = max(newest, status.st_ctime_ns)
    return Signal(scope, repr(states), newest / 1e9)


def duckdb_is_quiet(connection: Connection, written_at: float) -> bool:
    """Whether what `connection` reads next is what files last written at that time hold."""
    first, connections = connection.rows("select txid_current(), (from duckdb_connection_count())")[
        0
    ]
    if connection.rows("select txid_current()") == [(first,)]:
        return False  # An open transaction has a snapshot of its own.
    if has_come_to_rest(written_at):
        return True
    if written_at.is_integer():
        return False
    time.sleep(min(max(CLOCK_TICK - (time.time() - written_at), 0), CLOCK_TICK))
    return bool(connections <= 1 + connection.idle_sessions)


def has_come_to_rest(written_at: float) -> bool:
    """Whether a commit written at that time is visible, and a further one would show."""
    return time.time() - written_at > (COARSE_TICK if written_at.is_integer() else COMMIT_TIME)
