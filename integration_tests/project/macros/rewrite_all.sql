{#- Many rewrites for the price of one start of dbt. The last line printed is their JSON. -#}
{% macro rewrite_all(queries) %}
  {% set rewritten = [] %}
  {% for sql in queries %}
    {% do rewritten.append(aggaware.rewrite_query(sql=sql)) %}
  {% endfor %}
  {% do print(tojson(rewritten)) %}
{% endmacro %}
