{#- A view's promise that rows whose `column` is more than `seconds` old no longer change.
    Returns {base, column, seconds}, or none where it makes no such promise. -#}
{% macro view_settling(node) %}
    {% set declaration = aggaware._meta(node, 'view') %}
    {% if declaration is not mapping or declaration.get('settles_after') is none %}
        {{ return(none) }}
    {% endif %}
    {% set scope = aggaware._new_scope('View ' ~ node.name, node, {}) %}
    {% set duration = aggaware._duration(scope, 'settles_after', declaration.settles_after) %}
    {% if not node.config.get('event_time') %}
        {% do aggaware._mistake(scope, 'settles_after', "it needs dbt's config event_time, to name the column that dates a row.") %}
    {% endif %}
    {% do aggaware._raise_mistakes(scope.errors) %}
    {{ return({
        'base': node.unique_id,
        'column': node.config.event_time | trim('"`'),
        'seconds': aggaware._longest_seconds(duration.count, duration.unit),
    }) }}
{% endmacro %}


{#- The promise of a rollup's base: its base_view, or else the one parent that makes a promise. -#}
{% macro rollup_settling(node) %}
    {% set mapping = aggaware._meta(node, 'materialized_query') %}
    {% set bases = aggaware._view_nodes(node, mapping.get('base_view') | string) if mapping is mapping else aggaware._parent_nodes(node) %}
    {% set promises = [] %}
    {% for base in bases %}
        {% do promises.append(aggaware.view_settling(base)) %}
    {% endfor %}
    {% set made = promises | select | list %}
    {{ return(made[0] if made | length == 1 else none) }}
{% endmacro %}
