{{ aggaware.rollup(ref('flights')) }}
