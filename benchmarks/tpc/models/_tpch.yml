version: 2

sources:
  - name: tpch
    schema: main
    tables:
      - name: lineitem
        config:
          meta:
            view:
              measures:
                revenue: { aggregate_type: sum, sql: "${l_extendedprice} * (1 - ${l_discount})" }
                gross: { aggregate_type: sum, sql: "${l_extendedprice}" }
                top_price: { aggregate_type: max, sql: "${l_extendedprice}" }
                units: { aggregate_type: sum, sql: "${l_quantity}" }
                mean_units: { aggregate_type: average, sql: "${l_quantity}" }
                mean_discount: { aggregate_type: average, sql: "${l_discount}" }
              joins:
                part: { on_sql: "${l_partkey} = ${part.p_partkey}", join_type: inner }
                orders: { on_sql: "${l_orderkey} = ${orders.o_orderkey}", join_type: inner }
      - name: orders
        config:
          meta:
            view:
              measures:
                total: { aggregate_type: sum, sql: "${o_totalprice}" }
                mean_total: { aggregate_type: average, sql: "${o_totalprice}" }
              joins:
                customer: { on_sql: "${o_custkey} = ${customer.c_custkey}", join_type: inner }
      - name: customer
      - name: part
      - name: partsupp
      - name: supplier
      - name: nation
      - name: region

models:
  - name: daily_shipments
    config:
      meta:
        materialized_query:
          base_view: lineitem
          fields:
            lineitem.l_shipdate: shipped_on
            lineitem.l_returnflag: flag
            lineitem.l_linestatus: status
            lineitem.l_shipmode: ship_mode
            lineitem.count: lines
            lineitem.revenue: revenue
            lineitem.top_price: top_price
            lineitem.units: units
            lineitem.mean_units: mean_units
            lineitem.mean_discount: mean_discount

  - name: monthly_discounts
    config:
      meta:
        materialized_query:
          base_view: lineitem
          fields:
            "lineitem.l_shipdate[month]": ship_month
            lineitem.l_discount: discount
            lineitem.l_quantity: quantity
            lineitem.count: lines
            lineitem.gross: gross

  - name: supplier_totals
    config:
      meta:
        materialized_query:
          base_view: lineitem
          fields:
            lineitem.l_suppkey: supplier_id
            lineitem.count: lines
            lineitem.revenue: revenue

  - name: monthly_products
    config:
      meta:
        materialized_query:
          base_view: lineitem
          fields:
            "lineitem.l_shipdate[month]": ship_month
            part.p_mfgr: maker
            part.p_brand: brand
            lineitem.l_returnflag: flag
            lineitem.count: lines
            lineitem.revenue: revenue
            lineitem.units: units

  - name: monthly_markets
    config:
      meta:
        materialized_query:
          base_view: lineitem
          fields:
            "orders.o_orderdate[month]": order_month
            customer.c_nationkey: nation_id
            customer.c_mktsegment: segment
            lineitem.count: lines
            lineitem.revenue: revenue

  - name: daily_orders
    config:
      meta:
        materialized_query:
          base_view: orders
          fields:
            orders.o_orderdate: ordered_on
            orders.o_orderstatus: status
            orders.o_orderpriority: priority
            orders.count: orders
            orders.total: total
            orders.mean_total: mean_total
