-- The rollup stands in for flights, and is joined to airlines.
select airlines.name, count(*) as flights, round(avg(arrival_delay), 1) as average_delay
from flights
join airlines on airlines.carrier = flights.carrier
group by 1
order by average_delay
limit 3
