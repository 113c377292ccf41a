-- No rollup holds air_time, so this one comes back untouched.
select origin, round(avg(air_time)) as minutes_in_air
from flights
group by 1
order by 1
