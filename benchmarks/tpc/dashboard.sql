-- Each tile is a query on the base tables, then the same answer written by hand on the rollups.

-- tile: headline totals
select sum(l_extendedprice * (1 - l_discount)) as revenue, sum(l_quantity) as units, count(*) as lines
from lineitem;
select sum(revenue), sum(units), sum(lines) from daily_shipments;

-- tile: revenue by year
select extract(year from l_shipdate) as y, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem group by 1 order by 1;
select extract(year from shipped_on), sum(revenue) from daily_shipments group by 1 order by 1;

-- tile: revenue by month
select date_trunc('month', l_shipdate) as m, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem group by 1 order by 1;
select date_trunc('month', shipped_on), sum(revenue) from daily_shipments group by 1 order by 1;

-- tile: weekly units in one year
select date_trunc('week', l_shipdate) as w, sum(l_quantity) as units
from lineitem where l_shipdate >= date '1997-01-01' and l_shipdate < date '1998-01-01'
group by 1 order by 1;
select date_trunc('week', shipped_on), sum(units)
from daily_shipments where shipped_on >= date '1997-01-01' and shipped_on < date '1998-01-01'
group by 1 order by 1;

-- tile: last 90 days
select l_shipdate, count(*) as lines, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem where l_shipdate between date '1998-05-04' and date '1998-08-01' group by 1 order by 1;
select shipped_on, sum(lines), sum(revenue)
from daily_shipments where shipped_on between date '1998-05-04' and date '1998-08-01'
group by 1 order by 1;

-- tile: pricing summary
select l_returnflag, l_linestatus, sum(l_extendedprice * (1 - l_discount)) as revenue,
       avg(l_quantity) as units, avg(l_discount) as discount, count(*) as lines
from lineitem where l_shipdate <= date '1998-09-02' group by 1, 2 order by 1, 2;
select flag, status, sum(revenue), sum(units) / sum(lines), sum(mean_discount__sum) / sum(lines),
       sum(lines)
from daily_shipments where shipped_on <= date '1998-09-02' group by 1, 2 order by 1, 2;

-- tile: shipping modes
select l_shipmode, count(*) as lines, max(l_extendedprice) as top_price
from lineitem group by 1 order by 2 desc;
select ship_mode, sum(lines), max(top_price) from daily_shipments group by 1 order by 2 desc;

-- tile: return rate by quarter
select date_trunc('quarter', l_shipdate) as q,
       1.0 * sum(case when l_returnflag = 'R' then 1 else 0 end) / count(*) as returned
from lineitem group by 1 order by 1;
select date_trunc('quarter', shipped_on),
       1.0 * sum(case when flag = 'R' then lines else 0 end) / sum(lines)
from daily_shipments group by 1 order by 1;

-- tile: day of the week
select extract(dow from l_shipdate) as d, avg(l_quantity) as units from lineitem group by 1 order by 1;
select extract(dow from shipped_on), sum(units) / sum(lines) from daily_shipments group by 1 order by 1;

-- tile: share of each mode
select l_shipmode, sum(l_quantity) / sum(sum(l_quantity)) over () as share from lineitem group by 1;
select ship_mode, sum(units) / sum(sum(units)) over () from daily_shipments group by 1;

-- tile: growth on the year before
with months as (
  select date_trunc('month', l_shipdate) as m, sum(l_extendedprice * (1 - l_discount)) as revenue
  from lineitem group by 1
)
select m, revenue - lag(revenue, 12) over (order by m) as growth from months order by m;
with months as (
  select date_trunc('month', shipped_on) as m, sum(revenue) as revenue from daily_shipments group by 1
)
select m, revenue - lag(revenue, 12) over (order by m) from months order by m;

-- tile: subtotals by mode and flag
select l_shipmode, l_returnflag, sum(l_quantity) as units
from lineitem group by rollup (l_shipmode, l_returnflag);
select ship_mode, flag, sum(units) from daily_shipments group by rollup (ship_mode, flag);

-- tile: air freight, from a subselect
select "_".l_linestatus, sum("_".net) as a0
from (select *, l_extendedprice * (1 - l_discount) as net from lineitem
      where l_shipmode in ('AIR', 'REG AIR')) "_"
group by "_".l_linestatus limit 1000001;
select status, sum(revenue) from daily_shipments where ship_mode in ('AIR', 'REG AIR')
group by 1 limit 1000001;

-- tile: filter choices
select distinct l_shipmode, l_returnflag from lineitem order by 1, 2;
select distinct ship_mode, flag from daily_shipments order by 1, 2;

-- tile: cost of small discounts
select sum(l_extendedprice * l_discount) as forgone from lineitem
where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
  and l_discount between 0.05 and 0.07 and l_quantity < 24;
select sum(gross * discount) from monthly_discounts
where ship_month >= date '1994-01-01' and ship_month < date '1995-01-01'
  and discount between 0.05 and 0.07 and quantity < 24;

-- tile: discount histogram
select l_discount, count(*) as lines, sum(l_extendedprice) as gross from lineitem group by 1 order by 1;
select discount, sum(lines), sum(gross) from monthly_discounts group by 1 order by 1;

-- tile: order size bands
select case when l_quantity < 10 then 'small' when l_quantity < 40 then 'medium' else 'large' end as band,
       sum(l_extendedprice) as gross
from lineitem group by 1;
select case when quantity < 10 then 'small' when quantity < 40 then 'medium' else 'large' end, sum(gross)
from monthly_discounts group by 1;

-- tile: top suppliers
select s_name, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join supplier on s_suppkey = l_suppkey group by 1 order by 2 desc limit 10;
select s_name, sum(revenue)
from supplier_totals join supplier on s_suppkey = supplier_id group by 1 order by 2 desc limit 10;

-- tile: supply by nation
select n_name, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join supplier on s_suppkey = l_suppkey join nation on n_nationkey = s_nationkey
group by 1 order by 2 desc;
select n_name, sum(revenue)
from supplier_totals join supplier on s_suppkey = supplier_id join nation on n_nationkey = s_nationkey
group by 1 order by 2 desc;

-- tile: active suppliers
select count(distinct l_suppkey) as suppliers from lineitem;
select count(supplier_id) from supplier_totals;

-- tile: top brands
select p_brand, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join part on p_partkey = l_partkey group by 1 order by 2 desc limit 10;
select brand, sum(revenue) from monthly_products group by 1 order by 2 desc limit 10;

-- tile: makers by year
select p_mfgr, extract(year from l_shipdate) as y, sum(l_quantity) as units
from part, lineitem where l_partkey = p_partkey group by 1, 2 order by 1, 2;
select maker, extract(year from ship_month), sum(units) from monthly_products group by 1, 2 order by 1, 2;

-- tile: one brand's trend
select date_trunc('month', l_shipdate) as m, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join part on p_partkey = l_partkey where p_brand = 'Brand#23' group by 1 order by 1;
select ship_month, sum(revenue) from monthly_products where brand = 'Brand#23' group by 1 order by 1;

-- tile: most returned brands
select p_brand, count(*) filter (where l_returnflag = 'R') as returned, count(*) as lines
from lineitem join part on p_partkey = l_partkey
where l_shipdate >= date '1993-01-01' and l_shipdate < date '1995-01-01' group by 1 order by 2 desc;
select brand, sum(lines) filter (where flag = 'R'), sum(lines) from monthly_products
where ship_month >= date '1993-01-01' and ship_month < date '1995-01-01' group by 1 order by 2 desc;

-- tile: market segments
select c_mktsegment, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join orders on o_orderkey = l_orderkey join customer on c_custkey = o_custkey group by 1;
select segment, sum(revenue) from monthly_markets group by 1;

-- tile: regions by year
select r_name, extract(year from o_orderdate) as y, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join orders on o_orderkey = l_orderkey join customer on c_custkey = o_custkey
join nation on n_nationkey = c_nationkey join region on r_regionkey = n_regionkey
group by 1, 2 order by 1, 2;
select r_name, extract(year from order_month), sum(revenue)
from monthly_markets join nation on n_nationkey = nation_id join region on r_regionkey = n_regionkey
group by 1, 2 order by 1, 2;

-- tile: Asian nations in one year
select n_name, sum(l_extendedprice * (1 - l_discount)) as revenue
from customer, orders, lineitem, nation, region
where c_custkey = o_custkey and l_orderkey = o_orderkey and c_nationkey = n_nationkey
  and n_regionkey = r_regionkey and r_name = 'ASIA'
  and o_orderdate >= date '1996-01-01' and o_orderdate < date '1997-01-01'
group by 1 order by 2 desc;
select n_name, sum(revenue)
from monthly_markets join nation on n_nationkey = nation_id join region on r_regionkey = n_regionkey
where r_name = 'ASIA' and order_month >= date '1996-01-01' and order_month < date '1997-01-01'
group by 1 order by 2 desc;

-- tile: running total of a segment
select date_trunc('quarter', o_orderdate) as q,
       sum(count(*)) over (order by date_trunc('quarter', o_orderdate)) as lines
from lineitem join orders on o_orderkey = l_orderkey join customer on c_custkey = o_custkey
where c_mktsegment = 'BUILDING' group by 1 order by 1;
select date_trunc('quarter', order_month), sum(sum(lines)) over (order by date_trunc('quarter', order_month))
from monthly_markets where segment = 'BUILDING' group by 1 order by 1;

-- tile: orders by month
select date_trunc('month', o_orderdate) as m, count(*) as orders, avg(o_totalprice) as mean_total
from orders group by 1 order by 1;
select date_trunc('month', ordered_on), sum(orders), sum(total) / sum(orders)
from daily_orders group by 1 order by 1;

-- tile: open orders by priority
select o_orderpriority, count(*) as orders, sum(o_totalprice) as total
from orders where o_orderstatus = 'O' group by 1 order by 1;
select priority, sum(orders), sum(total) from daily_orders where status = 'O' group by 1 order by 1;

-- tile: busiest days
select o_orderdate, sum(o_totalprice) as total from orders group by 1 order by 2 desc limit 5;
select ordered_on, sum(total) from daily_orders group by 1 order by 2 desc limit 5;

-- tile: ordered against shipped
select o.y, o.total, s.revenue
from (select extract(year from o_orderdate) as y, sum(o_totalprice) as total from orders group by 1) o
join (select extract(year from l_shipdate) as y, sum(l_extendedprice * (1 - l_discount)) as revenue
      from lineitem group by 1) s on s.y = o.y;
select o.y, o.total, s.revenue
from (select extract(year from ordered_on) as y, sum(total) as total from daily_orders group by 1) o
join (select extract(year from shipped_on) as y, sum(revenue) as revenue
      from daily_shipments group by 1) s on s.y = o.y;
