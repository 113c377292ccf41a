{#- A rollup that has no `grants` gets those that all of its inputs have. -#}

{#- For the model being compiled: dbt then applies them as if they were its own. -#}
{% macro _inherit_grants() %}
    {% set grants = config.get('grants') %}
    {% if grants is mapping and not grants %}
        {% do grants.update(aggaware._common_grants(aggaware._parent_nodes(model))) %}
    {% endif %}
{% endmacro %}


{#- For a hand-written rollup that has been built. `node` is compiled. -#}
{% macro grant_like_inputs(node) %}
    {% set relation = aggaware._node_relation(node).incorporate(type='table') %}
    {% set grants = aggaware._common_grants(aggaware._parent_nodes(node)) if not node.config.get('grants') %}
    {% if grants and not aggaware.access_refusal(node, relation) %}
        {% do apply_grants(relation, grants, should_revoke=true) %}
        {% if adapter.type() == 'postgres' %}
            {#- dbt refuses to commit unless a statement has opened a transaction. -#}
            {% call statement('open_transaction') %}select 1{% endcall %}
            {% do adapter.commit() %}
        {% endif %}
    {% endif %}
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
            {% set so_far = grantees if is_first else common.get(privilege, []) %}
            {% do common.update({privilege: so_far | select('in', grantees) | list}) %}
        {% endfor %}
    {% endfor %}
    {{ return(common) }}
{% endmacro %}
