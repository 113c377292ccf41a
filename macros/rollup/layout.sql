{#- Rollups are stored in time order, so that a query for a range of dates skips most of one. -#}

{#- The keys that are a time or a bucket of one, finest first. -#}
{% macro _time_keys(plan) %}
    {% set keys = [] %}
    {% for timeframe in [none] + aggaware._bucket_units() | list %}
        {% for output in plan.outputs if output.field and not output.measure and output.field.timeframe == timeframe %}
            {% do keys.append(output)
                if timeframe or aggaware._value_kind(output.field.data_type) in ('date', 'timestamp') %}
        {% endfor %}
    {% endfor %}
    {{ return(keys) }}
{% endmacro %}


{% macro _order_by(plan) %}
    {% set key = (aggaware._time_keys(plan) + plan.outputs | rejectattr('measure') | list)[:1] %}
    {% if not key or adapter.type() == 'bigquery' or model.config.materialized not in ('table', 'incremental') %}
        {{ return('') }}
    {% endif %}
    {{ return('\norder by ' ~ (plan.outputs.index(key[0]) + 1)) }}
{% endmacro %}


{#- Order alone skips nothing on BigQuery and Postgres. The configs that do are filled in here,
    since config() works only while dbt parses, when the mapping cannot be seen. -#}
{% macro _default_layout(plan) %}
    {% set settings = config.model.config.extra %}
    {% if settings is not mapping or model.config.materialized not in ('table', 'incremental') %}
        {{ return(none) }}
    {% endif %}
    {% set keys = aggaware._time_keys(plan)[:1] %}
    {% if adapter.type() == 'postgres' and keys and config.get('indexes') is none %}
        {% do settings.update(indexes=[{'columns': [aggaware._quoted(keys[0].name)], 'type': 'brin'}]) %}
    {% elif adapter.type() == 'bigquery' and config.get('cluster_by') is none %}
        {% for output in plan.outputs if output.field and not output.measure and output not in keys %}
            {% do keys.append(output)
                if modules.re.match('(?i)string|int|bool|date|timestamp', output.field.data_type or '') %}
        {% endfor %}
        {% set columns = [] %}
        {% for key in keys if aggaware._is_bare_on_bigquery(key.name) %}
            {% do columns.append(key.name) %}
        {% endfor %}
        {% do settings.update(cluster_by=columns[:4]) if columns %}
    {% endif %}
{% endmacro %}


{#- dbt takes a quoted name in cluster_by for a change of clustering, and drops the table. -#}
{% macro _is_bare_on_bigquery(name) %}
    {% set reserved = 'all and any array as asc assert_rows_modified at between by case cast collate contains create
        cross cube current default define desc distinct else end enum escape except exclude exists extract false
        fetch following for from full graph_table group grouping groups hash having if ignore in inner intersect
        interval into is join lateral left like limit lookup merge natural new no not null nulls of on or order
        outer over partition preceding proto qualify range recursive respect right rollup rows select set some
        struct tablesample then to treat true unbounded union unnest using when where window with within' %}
    {{ return(modules.re.fullmatch('[A-Za-z_][A-Za-z0-9_]*', name) and name | lower not in reserved.split()) }}
{% endmacro %}
