name: nyc
profile: nyc

flags:
  send_anonymous_usage_stats: false

models:
  nyc:
    +materialized: table
