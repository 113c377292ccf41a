-- The hint accepts an estimate, so twelve sketches merge for each airport.
/* aggaware: approximate */
select origin, count(distinct tail_number) as aircraft
from flights
group by 1
order by 1
