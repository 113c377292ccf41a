{{ aggaware.rollup(ref('trips')) }}
