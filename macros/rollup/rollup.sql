{#- The whole SQL of a model that is built from its `config.meta.materialized_query`:

        {{ aggaware.rollup(ref('order_items'), ref('products')) }}

    dbt shows a model its YAML only when it runs it, which is too late to find its parents.
    So the arguments name the base and each joined view that the mapping uses. -#}
{% macro rollup() %}
    {% set passed = varargs %}
    {% if not execute %}
        {{ return('select 1') }}
    {% endif %}

    {% set plan = aggaware._rollup_plan(model, aggaware._passed_relations(model, passed)) %}
    {% do aggaware._check_inputs_were_passed(plan) %}
    {% do aggaware._raise_mistakes(plan.errors) %}
    {% do aggaware._command_memory('plans').update({model.unique_id: plan}) %}
    {{ return(aggaware._select(plan, as_run=true)) }}
{% endmacro %}


{#- {unique_id: relation}: which of the model's parents each argument is. -#}
{% macro _passed_relations(node, passed) %}
    {% for argument in passed if argument.identifier is not string %}
        {% do exceptions.raise_compiler_error('Rollup ' ~ node.name ~ ": aggaware.rollup takes ref() and source(), but got '" ~ argument ~ "'.") %}
    {% endfor %}
    {% set relations = {} %}
    {% for parent in aggaware._parent_nodes(node) if parent.resource_type != 'function' %}
        {% set usual = builtins.source(parent.source_name, parent.name) if parent.resource_type == 'source'
            else builtins.ref(parent.package_name, parent.name, version=parent.get('version')) %}
        {#- A project's own ref() may point into another schema. -#}
        {% set named = passed | selectattr('identifier', 'eq', usual.identifier) | list %}
        {% set in_schema = named | selectattr('schema', 'eq', usual.schema) | list %}
        {% set in_database = in_schema | selectattr('database', 'eq', usual.database) | list %}
        {% do relations.update({parent.unique_id: (in_database + in_schema + named + [usual])[0]}) %}
    {% endfor %}
    {{ return(relations) }}
{% endmacro %}


{% macro _check_inputs_were_passed(plan) %}
    {% for view in plan.views.values() if view.node.unique_id not in plan.relations %}
        {% set call = "source('" ~ view.node.source_name ~ "', '" if view.node.resource_type == 'source' else "ref('" %}
        {% do aggaware._mistake(plan, 'view ' ~ view.name, 'pass ' ~ call ~ view.node.name ~ "') to aggaware.rollup.") %}
    {% endfor %}
{% endmacro %}
