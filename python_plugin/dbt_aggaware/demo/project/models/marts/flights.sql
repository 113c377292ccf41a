select
    make_timestamp(year, month, day, hour, minute, 0) as scheduled_at,
    carrier,
    flight as flight_number,
    tailnum as tail_number,
    origin,
    dest as destination,
    dep_time is null as is_cancelled,
    dep_delay as departure_delay,
    arr_delay as arrival_delay,
    air_time,
    distance
from {{ source('nycflights13', 'flights') }}
order by scheduled_at
