select
    cast(n as {{ dbt.type_int() }}) as id,
    case mod(n, 3) when 0 then 'harbour' when 1 then 'old town' end as district,
    cast(10 + 3 * n as {{ dbt.type_int() }}) as docks
from ({{ numbers(1) }}) as numbers
where n <> 7
