flights:
  target: local
  outputs:
    local:
      type: duckdb
      path: flights.duckdb
      threads: 2
