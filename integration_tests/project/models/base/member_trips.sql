{{ config(materialized='view') }}

select id, started_at, station_id, fare as paid from {{ ref('trips') }} where pass = 'annual'
