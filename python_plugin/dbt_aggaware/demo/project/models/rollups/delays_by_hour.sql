select
    origin,
    hour(scheduled_at) as departure_hour,
    count(*) as flights,
    count(departure_delay) as departures,
    sum(departure_delay) as total_departure_delay
from {{ ref('flights') }}
group by 1, 2
