{{ aggaware.rollup(source('tpch', 'lineitem')) }}
