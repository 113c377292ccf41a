models:
  - name: daily_trips
    data_tests: [aggaware.matches_base]
    config:
      meta:
        materialized_query:
          base_view: trips
          fields:
            "trips.started_at[date]": day
            trips.station_id: station_id
            trips.is_long: is_long
            trips.count: trips
            trips.fares: fares
            trips.fare_average: fare_average
            trips.top_fare: top_fare
            trips.member_fares: member_fares
            trips.minutes_average: minutes_average
            trips.distance_stddev: distance_stddev

  - name: weekly_passes
    config:
      meta:
        materialized_query:
          base_view: trips
          fields: ["trips.started_at[week]", trips.pass, trips.count, trips.riders]

  - name: district_months
    config:
      meta:
        materialized_query:
          base_view: trips
          fields:
            "trips.started_at[month]": month
            stations.district: district
            trips.fares: fares

  - name: pass_distances
    config: { meta: { materialized_query: true } }

  - name: daily_payments
    config:
      meta:
        materialized_query:
          base_view: payments
          measures:
            # A refresh asks the warehouse whether a function such as this one is the user's own.
            largest: { aggregate_type: max, sql: "abs(${amount})" }
          fields:
            "payments.paid_at[date]": day
            payments.tender: tender
            payments.takings: takings
            payments.largest: largest

  - name: monthly_sketches
    config:
      meta:
        materialized_query:
          base_view: trips
          fields:
            "trips.started_at[month]": month
            trips.station_id: station_id
            trips.rider_sketch: rider_sketch
            trips.pass_sketch: pass_sketch
            trips.start_sketch: start_sketch
            trips.fare_sketch: fare_sketch

  - name: station_quantiles
    config:
      meta:
        materialized_query:
          base_view: trips
          fields: [trips.station_id, trips.distance_quantiles, trips.minutes_quantiles]

  - name: station_top_passes
    config:
      meta:
        materialized_query:
          base_view: trips
          fields: [trips.station_id, trips.top_passes]

  - name: station_minhashes
    config:
      meta:
        materialized_query:
          base_view: trips
          fields: [trips.station_id, trips.rider_minhash]

  - name: rider_bitmaps
    config:
      meta:
        materialized_query:
          base_view: trips
          fields: [trips.station_id, trips.is_long, trips.rider_bitmap]

  - name: exported_sketches
    config:
      meta:
        materialized_query:
          base_view: trips
          measures:
            lengths: { sql: "HLL_EXPORT(HLL_ACCUMULATE(${minutes}))", hidden: true }
          fields: [trips.pass, trips.lengths]

  - name: trip_calendar
    config:
      meta:
        materialized_query:
          base_view: trips
          measures:
            day_passes: { aggregate_type: count, filters: { pass: { starts_with: da } } }
            odd_passes: { aggregate_type: count, filters: { pass: { contains: ["_", "o'\\%"] } } }
          fields:
            "trips.started_at[date]": day
            "trips.started_at[day_of_week_name]": weekday_name
            "trips.started_at[day_of_quarter]": day_of_quarter
            "trips.started_at[month_num]": month_number
            trips.day_passes: day_passes
            trips.odd_passes: odd_passes
