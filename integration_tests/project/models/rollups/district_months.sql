{{ aggaware.rollup(ref('trips'), ref('stations')) }}
