{{ aggaware.rollup(source('tpch', 'orders')) }}
