{{ config(enabled=target.type in ('snowflake', 'databricks')) }}

{{ aggaware.rollup(ref('trips')) }}
