models:
  - name: daily_flights
    description: Serves any day, week, month or year, by airport of origin.
    config:
      meta:
        # Each field of the view, and the column that holds it. The macro writes the SQL.
        materialized_query:
          base_view: flights
          fields:
            "flights.scheduled_at[date]": day
            flights.origin: origin
            flights.is_late: is_late
            flights.count: flights
            flights.cancelled_count: cancelled
            flights.average_departure_delay: average_departure_delay

  - name: monthly_routes
    description: Holds the keys of airlines and airports, so queries can still join to them.
    config:
      meta:
        materialized_query:
          base_view: flights
          fields:
            "flights.scheduled_at[month]": month
            flights.carrier: carrier
            flights.origin: origin
            flights.destination: destination
            flights.count: flights
            flights.total_distance: distance
            flights.average_arrival_delay: average_arrival_delay
            flights.longest_arrival_delay: longest_arrival_delay

  - name: monthly_aircraft
    description: Distinct counts do not add up, but sketches of them merge.
    config:
      meta:
        materialized_query:
          base_view: flights
          fields:
            "flights.scheduled_at[month]": month
            flights.origin: origin
            flights.aircraft_sketch: aircraft_sketch

  - name: delays_by_hour
    description: Written by hand. Its own SQL is its definition.
    config:
      meta:
        materialized_query: true
