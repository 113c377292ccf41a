-- shipments_by_day
select l_shipdate, l_returnflag, l_linestatus, count(*) as lines,
       sum(l_quantity) as quantity, count(l_quantity) as quantities,
       sum(l_extendedprice) as price, count(l_extendedprice) as prices,
       sum(l_discount) as discount, count(l_discount) as discounts,
       sum(l_extendedprice * (1 - l_discount)) as revenue,
       sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) as charge
from lineitem group by 1, 2, 3;

-- discounts_by_month
select date_trunc('month', l_shipdate) as month, l_discount, l_quantity, count(*) as lines,
       sum(l_extendedprice) as price
from lineitem group by 1, 2, 3;

-- trade_by_year
select date_trunc('year', o_orderdate) as order_year, date_trunc('year', l_shipdate) as ship_year,
       s_nationkey, c_nationkey, count(*) as lines,
       sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem
join orders on o_orderkey = l_orderkey
join customer on c_custkey = o_custkey
join supplier on s_suppkey = l_suppkey
group by 1, 2, 3, 4;

-- markets_by_year
select date_trunc('year', o_orderdate) as year, p_type, s_nationkey, n_regionkey,
       count(*) as lines, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem
join orders on o_orderkey = l_orderkey
join customer on c_custkey = o_custkey
join nation on n_nationkey = c_nationkey
join supplier on s_suppkey = l_suppkey
join part on p_partkey = l_partkey
group by 1, 2, 3, 4;

-- part_types_by_month
select date_trunc('month', l_shipdate) as month, p_type, count(*) as lines,
       sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join part on p_partkey = l_partkey group by 1, 2;

-- packaging
select p_brand, p_container, p_size, l_quantity, count(*) as lines,
       sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem join part on p_partkey = l_partkey
where l_shipinstruct = 'DELIVER IN PERSON' and l_shipmode in ('AIR', 'AIR REG')
group by 1, 2, 3, 4;

-- suppliers_by_quarter
select date_trunc('quarter', l_shipdate) as quarter, l_suppkey, count(*) as lines,
       sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem group by 1, 2;

-- supplies
select l_partkey, l_suppkey, date_trunc('year', l_shipdate) as year, count(*) as lines,
       sum(l_quantity) as quantity
from lineitem group by 1, 2, 3;

-- part_totals
select l_partkey, count(*) as lines, sum(l_quantity) as quantity, count(l_quantity) as quantities
from lineitem group by 1;

-- order_totals
select l_orderkey, count(*) as lines, sum(l_quantity) as quantity,
       sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem group by 1;

-- returns_by_order
select l_orderkey, count(*) as lines, sum(l_extendedprice * (1 - l_discount)) as revenue
from lineitem where l_returnflag = 'R' group by 1;

-- late_orders
select l_orderkey, count(*) as lines from lineitem where l_commitdate < l_receiptdate group by 1;

-- deliveries_by_month
select date_trunc('month', l_receiptdate) as month, l_shipmode, o_orderpriority,
       l_commitdate < l_receiptdate as received_late, l_shipdate < l_commitdate as shipped_early,
       count(*) as lines
from lineitem join orders on o_orderkey = l_orderkey group by 1, 2, 3, 4, 5;

-- customer_orders
select o_custkey, count(*) as orders from orders group by 1;

-- stock_by_nation
select ps_partkey, s_nationkey, count(*) as offers, min(ps_supplycost) as lowest_cost,
       sum(ps_supplycost * ps_availqty) as stock_value
from partsupp join supplier on s_suppkey = ps_suppkey group by 1, 2;
