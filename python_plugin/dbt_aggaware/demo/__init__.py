"""A small dbt project over real flights, for `aggaware demo`."""
