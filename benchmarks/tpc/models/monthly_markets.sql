{{ aggaware.rollup(source('tpch', 'lineitem'), source('tpch', 'orders'), source('tpch', 'customer')) }}
