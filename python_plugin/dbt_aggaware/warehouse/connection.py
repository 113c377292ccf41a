"""Running SQL on any of the warehouses, whoever opened the connection."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from dbt_aggaware.catalog.model import DialectName, Relation
from dbt_aggaware.errors import AggawareError
from dbt_aggaware.rewrite.result import Parameters

Row = tuple[Any, ...]

_LIBPQ_IDLE = 0


class WarehouseError(AggawareError):
    """The warehouse could not be reached, or refused a statement."""


class Answer(NamedTuple):
    columns: list[str]
    types: list[str]
    """In the driver's own words, so comparable only between answers from one driver."""
    rows: list[Row]


class Connection(ABC):
    dialect: DialectName
    target_schema: str | None = None
    """On a profile's connection, the schema in which dbt builds."""

    def run(self, sql: str, parameters: Parameters | None = None) -> Answer:
        with driver_errors():
            return self._run(sql, parameters)

    def rows(self, sql: str) -> list[Row]:
        return self.run(sql).rows

    @abstractmethod
    def _run(self, sql: str, parameters: Parameters | None) -> Answer: ...

    def database_files(self) -> Mapping[str, Path]:
        """The file of each DuckDB database that has one."""
        return {}

    def quote(self, name: Relation | str) -> str:
        if isinstance(name, Relation):
            return ".".join(self.quote(part) for part in name if part)
        if self.dialect == "bigquery":
            return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
        mark = "`" if self.dialect == "databricks" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def literal(self, text: str) -> str:
        if self.dialect == "duckdb" or (self.dialect == "postgres" and "\\" not in text):
            return "'" + text.replace("'", "''") + "'"
        escaped = text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
        return f"E'{escaped}'" if self.dialect == "postgres" else f"'{escaped}'"


class DbapiConnection(Connection):
    """A DB-API connection, left in the transaction state in which it was found."""

    def __init__(self, driver: Any, dialect: DialectName) -> None:
        self.driver = driver
        self.dialect = dialect
        self._files: Mapping[str, Path] | None = None

    def _run(self, sql: str, parameters: Parameters | None) -> Answer:
        with self.recoverable(), self._cursor() as cursor:
            cursor.execute(*((sql,) if parameters is None else (sql, parameters)))
            described = cursor.description or ()
            return Answer(
                [column[0] for column in described],
                [str(column[1]) for column in described],
                [tuple(row) for row in cursor.fetchall()] if described else [],
            )

    def _cursor(self) -> Any:
        """A cursor that gives plain rows, even where the user's are dictionaries."""
        if self.dialect == "duckdb":
            # DuckDB's `cursor()` is another session, with another transaction.
            return nullcontext(self.driver)
        if hasattr(self.driver, "row_factory"):
            from psycopg.rows import tuple_row

            return self.driver.cursor(row_factory=tuple_row)
        if hasattr(self.driver, "cursor_factory"):
            from psycopg2.extensions import cursor

            return self.driver.cursor(cursor_factory=cursor)
        return closing(self.driver.cursor())

    @contextmanager
    def recoverable(self, *, commit: bool = True) -> Iterator[None]:
        """Keep an error inside from aborting the open transaction, as it would on Postgres.

        A transaction that the driver opens for the statements inside is committed, or with
        `commit=False` left open.
        """
        if self.dialect != "postgres":
            yield
        elif self.in_transaction():
            self._command("savepoint aggaware")
            try:
                yield
            except Exception:
                self._command("rollback to savepoint aggaware; release savepoint aggaware")
                raise
            self._command("release savepoint aggaware")
        elif self.driver.autocommit:
            yield
        else:
            try:
                yield
            except Exception:
                self.driver.rollback()
                raise
            if commit:
                self.driver.commit()

    def in_transaction(self) -> bool:
        """On Postgres. A driver that is not built on libpq tells only its mode."""
        if info := getattr(self.driver, "info", None):
            return bool(info.transaction_status != _LIBPQ_IDLE)
        return not self.driver.autocommit

    def _command(self, sql: str) -> None:
        with self._cursor() as cursor:
            cursor.execute(sql)

    def database_files(self) -> Mapping[str, Path]:
        if self.dialect != "duckdb":
            return {}
        if self._files is None:
            found = self.rows(
                "select database_name, path from duckdb_databases()"
                " where type = 'duckdb' and path is not null"
            )
            self._files = {name: Path(path).absolute() for name, path in found}
        return self._files

    def forget_files(self) -> None:
        """A database may have been attached or detached."""
        self._files = None


@contextmanager
def driver_errors() -> Iterator[None]:
    """Drivers share no base class for their errors, so give them one."""
    try:
        yield
    except AggawareError:
        raise
    except Exception as error:
        raise WarehouseError(str(error).strip() or type(error).__name__) from error
