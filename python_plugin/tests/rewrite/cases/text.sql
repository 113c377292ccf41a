-- rollup: by_status
select status, shop_id as "Order", count(*) as n, sum(price) as price from sales group by 1, 2;

-- routes: comment marks in the original
select count(*) as n /* a /* nested */ comment */ from sales where status <> '*/ drop' -- the end
;
-- routes: line breaks and quotes in text
select 'it''s
here' as "a ""b""", count(*) as n from (select * from sales) where status <> '\';
-- routes: names keep the case that the warehouse gives them
select STATUS, SUM( price ), +shop_id from SALES group by all;
-- routes: an alias that is also a column
select status, sum(price) as price from sales group by 1 having sum(price) > 0 order by price, status;
-- routes: an alias in WHERE and in a later output
select upper(status) as loud, count(*) as n, n + 1 as more from sales where loud <> 'PAID' group by loud;
-- routes: operators keep their nesting
select -(-sum(price)) as a, count(*) - (count(*) - 1) as b, count(*) % 7 // 2 as c, (not status = 'paid') is null as d,
    status || 'x' like 'p%' as e, 2 - -1 as f
from sales group by status;
-- routes: calls with keywords
select substring(status from 1 for 2) as a, trim(leading 'p' from status) as b, position('a' in status) as c, count(*) as n
from sales group by all;
-- routes: limit and offset
select status, count(*) as n from sales group by 1 order by all offset 1 rows fetch first 2 rows only;
-- routes: no spaces
select*from(select count(*)"n"from"sales"where status='paid')order by 1;
-- stays: aggaware: off
select count(*) from sales /* aggaware: off */;
-- stays: needs parentheses
select count(*) from sales where shop_id & 1 + 2 = 3;
-- stays: more than one statement
select count(*) from sales; select 1;
-- stays: not a query
create table copy as select count(*) from sales;
-- stays: does not parse
select count(*) from sales where (;
-- stays: sample
select count(*) from sales tablesample 10%;
-- stays: no column rowid
select count(*) from sales where rowid < 5;
-- stays: not known to be deterministic
select my_macro(status) from sales group by status;
