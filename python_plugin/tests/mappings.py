"""Shorthand for the files that declare a rollup."""

from collections import Counter


def rollup(name, mapping, reads=None, *, sql=None, tests=(), **config):
    """The SQL and YAML files of a rollup, which the macro builds unless `sql` is given."""
    if sql is None:
        parents = [
            each if "(" in each else f"ref('{each}')" for each in reads or [mapping["base_view"]]
        ]
        sql = f"{{{{ aggaware.rollup({', '.join(parents)}) }}}}"
    meta = {"materialized_query": mapping}
    return model(name, sql, {"meta": meta, **config}, data_tests=list(tests))


def model(name, sql, config=None, **properties):
    declared = {"name": name, "config": config or {}, **properties}
    return {f"models/{name}.sql": sql, f"models/{name}.yml": {"models": [declared]}}


def rows(project, sql):
    """The rows of a query in no order, with floats rounded."""
    return Counter(
        tuple(round(value, 7) if isinstance(value, float) else value for value in row)
        for row in project.sql(sql)
    )
