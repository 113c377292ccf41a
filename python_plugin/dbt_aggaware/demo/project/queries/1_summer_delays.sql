-- Days add up to months, and the average comes from a stored sum and count.
select
    date_trunc('month', scheduled_at) as month,
    count(*) as flights,
    round(avg(departure_delay), 1) as average_delay
from flights
where scheduled_at >= '2013-06-01' and scheduled_at < '2013-09-01'
group by 1
order by 1
