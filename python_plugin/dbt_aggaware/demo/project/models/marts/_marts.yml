models:
  - name: flights
    description: One row for each flight. Times are New York's; delays are in minutes.
    config:
      meta:
        # What a rollup may store. Every column is a dimension without being listed.
        view:
          dimensions:
            is_late: { sql: "${arrival_delay} > 15" }
          measures:
            count: { aggregate_type: count }
            cancelled_count:
              aggregate_type: count
              filters:
                is_cancelled: { is: true }
            total_distance: { aggregate_type: sum, sql: "${distance}" }
            average_departure_delay: { aggregate_type: average, sql: "${departure_delay}" }
            average_arrival_delay: { aggregate_type: average, sql: "${arrival_delay}" }
            longest_arrival_delay: { aggregate_type: max, sql: "${arrival_delay}" }
            aircraft_sketch: { aggregate_type: distinct_sketch, sql: "${tail_number}" }
    columns:
      - name: carrier
        # Once they pass, these tests prove that a join to airlines keeps every flight.
        data_tests:
          - not_null
          - relationships: { arguments: { to: "ref('airlines')", field: carrier } }

  - name: airlines
    columns:
      - name: carrier
        data_tests: [unique, not_null]

  - name: airports
    columns:
      - name: code
        data_tests: [unique, not_null]
