{% macro duckdb__offered_sketches() %}
  {{- return({
    'distinct_sketch': {'default': 12, 'least': 8, 'most': 16},
    'quantile_sketch': {'default': 200, 'least': 10, 'most': 10000},
  }) -}}
{% endmacro %}


{#- Probabilistic counting (Flajolet and Martin, 1985): 2^precision bitmaps of 24 bits each. -#}
{% macro duckdb__distinct_sketch(expression, precision, family) %}
  {%- set bitmaps = 2 ** precision -%}
  {%- set rest = 'hash(' ~ expression ~ ') >> ' ~ precision -%}
  bitstring_agg(cast(hash({{ expression }}) % {{ bitmaps }} * 24 + least(23, bit_count(xor({{ rest }}, ({{ rest }}) + 1)) - 1) as integer), 0, {{ bitmaps * 24 - 1 }}) filter (where ({{ expression }}) is not null)
{% endmacro %}


{#-
  The count, and `precision` evenly spaced quantiles that each stand for an equal share of it.
  A smaller group keeps every value.
-#}
{% macro duckdb__quantile_sketch(expression, precision, family) %}
  {%- set value = 'cast(' ~ expression ~ ' as double)' -%}
  struct_pack(size := count({{ value }}), points := case when count({{ value }}) <= {{ precision }} then list_sort(list({{ value }}) filter (where {{ value }} is not null)) else quantile_disc({{ value }}, list_transform(range({{ precision }}), lambda nth: (nth + 0.5) / {{ precision }})) end)
{% endmacro %}
