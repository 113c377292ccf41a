"""usage: tpc_suite.py tpch|tpcds SCALE FILE

Writes a suite's tables to a DuckDB file, and its standard queries to the table `suite.queries`.
"""

import sys
from importlib.resources import files
from pathlib import Path

import duckdb

suite, scale, path = sys.argv[1:]
(extension,) = Path(str(files(f"duckdb_extension_{suite}"))).rglob("*.duckdb_extension")
with duckdb.connect(path) as connection:
    connection.load_extension(str(extension))
    connection.execute(f"call {'dbgen' if suite == 'tpch' else 'dsdgen'}(sf = {scale})")
    connection.execute(f"create schema suite; create table suite.queries as from {suite}_queries()")
