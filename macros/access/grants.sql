{#- Gives a model that has no `grants` those that all of its inputs have. `rollup` does this
    itself, and a hand-written rollup asks for it with pre_hook="{{ aggaware.inherit_grants() }}". -#}
{% macro inherit_grants() %}
    {% set grants = config.get('grants') if execute %}
    {% if grants is mapping and not grants %}
        {% do grants.update(aggaware._common_grants(aggaware._parent_nodes(model))) %}
    {% endif %}
    {{ return('') }}
{% endmacro %}


{% macro _common_grants(nodes) %}
    {% set common = {} %}
    {% for node in nodes %}
        {% set is_first = loop.first %}
        {% set declared = aggaware._common_grants(aggaware._parent_nodes(node)) if aggaware._is_ephemeral(node)
            else node.config.get('grants') or {} %}
        {% set granted = {} %}
        {% for privilege, grantees in declared.items() %}
            {% do granted.update({privilege | lower: [grantees] if grantees is string else grantees | list}) %}
        {% endfor %}
        {#- A privilege with no grantees stays, so that dbt revokes it from those who had it. -#}
        {% for privilege in (granted | list + common | list) | unique %}
            {% set grantees = granted.get(privilege, []) %}
            {% do common.update({privilege: grantees if is_first else common.get(privilege, []) | select('in', grantees) | list}) %}
        {% endfor %}
    {% endfor %}
    {{ return(common) }}
{% endmacro %}
