{% macro try_sketch(kind, precision=none, data_type=none) %}
  {% do print(aggaware.sketch(kind, 'x', precision, data_type, 'measure m')) %}
{% endmacro %}
