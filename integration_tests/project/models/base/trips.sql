-- Awkward on purpose: NULLs, rows on midnight, an empty string, names that differ only in case,
-- a station that does not exist, and groups of unequal size.
with drawn as (
    select
        n,
        mod(n * 7919 + mod(n * n, 613), 10007) as a,
        mod(n * 104729 + mod(n * n, 977), 10009) as b,
        mod(n * 1299709 + mod(n * n, 311), 10037) as c
    from ({{ numbers(4) }}) as numbers
)

select
    n as id,
    case
        when mod(a, 97) = 0 then null
        when mod(a, 11) = 0 then {{ moment('mod(b, 75) * 1440') }}
        else {{ moment('mod(b * 13, 108000)') }}
    end as started_at,
    cast(case when mod(c, 53) > 0 then 1 + mod(mod(c, 23), 7) end as {{ dbt.type_int() }}) as station_id,
    case when mod(a, 29) > 0 then mod(a, 1 + mod(b, 3000)) - 20 end as rider_id,
    case mod(b, 7) when 0 then null when 1 then '' when 2 then 'Day' when 3 then 'day' else 'annual' end as pass,
    cast(1 + mod(c, 59) as {{ dbt.type_int() }}) as minutes,
    cast(case when mod(b, 17) > 0 then mod(a, 2500) * 0.01 end as {{ type_money() }}) as fare,
    cast(case when mod(c, 5) > 0 then 1000 + mod(b, 4001) end as {{ type_double() }}) / 7 as distance
from drawn
