select pass, minutes, count(*) as trips, min(distance) as shortest, count(distance) as measured
from {{ ref('trips') }}
where station_id <= 3
group by 1, 2
