{{ config(materialized='incremental') }}

{{ aggaware.rollup(ref('payments')) }}
