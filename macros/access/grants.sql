{#- A rollup that has no `grants` gets those that all of its inputs have. -#}

{#- For the model being compiled: dbt then applies them as if they were its own. -#}
{% macro _inherit_grants(plan) %}
    {% set grants = config.get('grants') %}
    {% if grants is mapping and not grants and not aggaware._may_read_other_tables(plan) %}
        {% do grants.update(aggaware._common_grants(aggaware._parent_nodes(model))) %}
    {% endif %}
{% endmacro %}


{#- Through a subquery or a function. Nothing says who may read those. -#}
{% macro _may_read_other_tables(plan) %}
    {% set code = aggaware._computed_sql_without_columns(plan) %}
    {{ return(aggaware._mentions(code, 'select') or (adapter.type() == 'postgres'
        and aggaware._postgres_tables(none, code) | selectattr('is_direct', 'defined') | list)) }}
{% endmacro %}


{#- Whether a model's SQL selects from a name that is neither one of its CTEs nor given by Jinja. -#}
{% macro _names_a_table_itself(raw_code) %}
    {% set re = modules.re %}
    {% set code = re.sub('(?s){{.*?}}', '()', raw_code | lower) %}
    {% set code = re.sub("(?s)--[^\\n]*|/\\*.*?\\*/|{#.*?#}|'[^']*'|[\"`]", '', code) %}
    {% set code = re.sub('(distinct|(extract|trim|substring|overlay)\\s*\\([^()]*?)\\s+from\\b', '', code) %}
    {% set ctes = re.findall('(\\w+)\\s*(?:\\([^()]*\\))?\\s+as\\s*(?:not\\s+)?(?:materialized\\s*)?\\(', code) %}
    {% set sources = re.findall('\\b(?:from|join)\\s+(\\(\\)\\.|[\\w.-]+(?![\\w.-]|\\s*\\())', code) %}
    {{ return(sources | reject('in', ctes + ['lateral']) | list | length > 0) }}
{% endmacro %}


{#- For a hand-written rollup that has been built. `node` is compiled. An incremental one keeps
    its table from run to run, so once it shows too much it loses what it was given. -#}
{% macro grant_like_inputs(node) %}
    {% set relation = aggaware._node_relation(node).incorporate(type='table') %}
    {% set grants = aggaware._common_grants(aggaware._parent_nodes(node)) if not node.config.get('grants') %}
    {% if grants %}
        {% set is_unsafe = aggaware._names_a_table_itself(node.raw_code) or aggaware.access_refusal(node, relation) %}
        {% if not is_unsafe or node.config.materialized != 'table' or node.config.get('copy_grants') %}
            {% do apply_grants(relation, grants.fromkeys(grants, []) if is_unsafe else grants, should_revoke=true) %}
        {% endif %}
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
