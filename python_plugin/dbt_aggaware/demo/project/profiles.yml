nyc:
  target: local
  outputs:
    local:
      type: duckdb
      path: nyc.duckdb
      threads: 2
