"""Tables, rollups and a rewriter on one connection, with no dbt."""

from dataclasses import replace

import duckdb
from answers import answer, difference, execute
from dbt_aggaware.catalog.model import Catalog, ForeignKey, Relation, Rollup, Session, Table
from dbt_aggaware.rewrite.rewriter import Rewriter

COLUMNS = {
    "duckdb": """
        select database_name, schema_name, table_name, column_name, data_type, sql
        from duckdb_columns() c left join (select view_oid, sql from duckdb_views())
          on view_oid = table_oid
        where not internal order by table_oid, column_index""",
    "postgres": """
        select current_database(), nspname, relname, attname, format_type(atttypid, atttypmod),
               case when relkind = 'v' then pg_get_viewdef(c.oid) end
        from pg_attribute join pg_class c on c.oid = attrelid
          join pg_namespace n on n.oid = relnamespace
        where relkind in ('r', 'v') and attnum > 0 and not attisdropped
          and nspname = any(current_schemas(false))
        order by c.oid, attnum""",
}


class Sandbox:
    """Runs `setup`, builds each of `rollups` as a table, and catalogs all that there then is.

    `keys` gives what is proved of a table, as in
    `{"sales": {"unique": ["id"], "not_null": ["shop"], "foreign_keys": {"shop": "shops.id"}}}`.
    Test data is too small for a rollup to pay, so a base claims `scale` times the rows it has.
    """

    def __init__(self, connection, setup, rollups=None, keys=None, *, scale=1000, statistics=None):
        self.connection = connection
        self.statistics = statistics
        dialect = "duckdb" if isinstance(connection, duckdb.DuckDBPyConnection) else "postgres"
        rollups = rollups or {}
        if setup:
            self.execute(setup)
        for name, definition in rollups.items():
            self.execute(f"create table {name} as {definition}")
        database, schema, zone = self.execute(
            "select current_database(), current_schema(), current_setting('TimeZone')"
        ).fetchone()
        self.session = Session(database, (schema,), zone)
        tables = {
            table.relation: self._counted(table, 1 if table.model in rollups else scale)
            for table in self._tables(dialect)
        }
        built = tuple(
            Rollup(name, self.relation(name), definition, session=self.session)
            for name, definition in rollups.items()
        )
        self._use(Catalog(dialect, self.session, tables, built))
        for name, proved in (keys or {}).items():
            self._prove(name, **proved)

    def execute(self, sql, parameters=None):
        return execute(self.connection, sql, parameters)

    def relation(self, name):
        schema, _, table = name.rpartition(".")
        return Relation(self.session.database, schema or self.session.schemas[0], table)

    def amend_table(self, name, **fields):
        """Change what the catalog says of a table."""
        relation = self.relation(name)
        table = replace(self.catalog.tables[relation], **fields)
        self._use(replace(self.catalog, tables={**self.catalog.tables, relation: table}))

    def amend_rollup(self, name, **fields):
        """Change what the catalog says of a rollup."""
        rollups = (replace(r, **fields) if r.name == name else r for r in self.catalog.rollups)
        self._use(replace(self.catalog, rollups=tuple(rollups)))

    def check(self, sql, parameters=None, *, ordered=False, **options):
        """Rewrite `sql`, run it both ways, and assert equal names, types and rows."""
        expected = answer(self.connection, sql, parameters)
        rewrite = self.rewriter.rewrite(sql, parameters, **options)
        if rewrite.sql != sql:
            try:
                actual = answer(self.connection, rewrite.sql, rewrite.parameters)
            except Exception as error:
                raise AssertionError(f"the rewrite fails: {error}\n{rewrite.sql}") from error
            fault = difference(expected, actual, ordered=ordered)
            assert fault is None, f"{fault}\n{rewrite.sql}"
        return rewrite

    def routes(self, sql, parameters=None, *, to=None, **options):
        """As `check`, and it must read a rollup: just the one named `to`, if that is given."""
        rewrite = self.check(sql, parameters, **options)
        assert rewrite.rollups, f"not routed: {rewrite.reasons}"
        assert to is None or rewrite.rollups == [to], f"read {rewrite.rollups}\n{rewrite.sql}"
        return rewrite

    def stays(self, sql, parameters=None, *, because="", **options):
        """It must come back byte for byte, with a reason that holds `because`. It is not run."""
        rewrite = self.rewriter.rewrite(sql, parameters, **options)
        assert (rewrite.sql, rewrite.rollups) == (sql, []), f"rewritten:\n{rewrite.sql}"
        assert any(because in reason for reason in rewrite.reasons), f"reasons: {rewrite.reasons}"
        return rewrite

    def _use(self, catalog):
        self.catalog = catalog
        self.rewriter = Rewriter(catalog, self.statistics)

    def _tables(self, dialect):
        tables = {}
        for *parts, column, kind, view_sql in self.execute(COLUMNS[dialect]).fetchall():
            relation = Relation(*parts)
            if relation not in tables:
                if view_sql and dialect == "duckdb":
                    view_sql = view_sql.split(" AS ", 1)[1]
                view_sql = view_sql and view_sql.strip().rstrip(";")
                tables[relation] = Table(relation, {}, model=relation.name, view_sql=view_sql)
            tables[relation].columns[column] = kind
        return tables.values()

    def _counted(self, table, scale):
        if table.view_sql:
            return table
        name = ".".join(f'"{part}"' for part in table.relation)
        (rows,) = self.execute(f"select count(*) from {name}").fetchone()
        return replace(table, rows=max(rows, 1) * scale)

    def _prove(self, name, unique=(), not_null=(), foreign_keys=None):
        references = []
        for column, target in (foreign_keys or {}).items():
            table, _, key = target.rpartition(".")
            references.append(ForeignKey((column,), self.relation(table), (key,)))
        self.amend_table(
            name,
            unique=tuple((key,) if isinstance(key, str) else tuple(key) for key in unique),
            not_null=tuple(not_null),
            foreign_keys=tuple(references),
        )
