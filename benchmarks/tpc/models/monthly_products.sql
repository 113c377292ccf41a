{{ aggaware.rollup(source('tpch', 'lineitem'), source('tpch', 'part')) }}
