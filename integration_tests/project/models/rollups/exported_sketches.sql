{{ config(enabled=target.type == 'snowflake') }}

{{ aggaware.rollup(ref('trips')) }}
