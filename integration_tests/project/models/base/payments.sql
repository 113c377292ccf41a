select
    n as id,
    case when mod(n, 101) > 0 then {{ moment('n * 61') }} end as paid_at,
    case mod(n, 5) when 0 then null when 1 then 'cash' else 'card' end as tender,
    cast(mod(n * 37, 900) * 0.01 as {{ type_money() }}) as amount
from ({{ numbers(3) }}) as numbers
