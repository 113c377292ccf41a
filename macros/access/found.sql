{#- The protections (see declared.sql) that the warehouse reports on `relation`. -#}
{% macro _found_protections(relation) %}
    {{ return(adapter.dispatch('found_protections', 'aggaware')(relation)) }}
{% endmacro %}


{% macro default__found_protections(relation) %}
    {{ return([]) }}
{% endmacro %}


{% macro snowflake__found_protections(relation) %}
    {% set references = run_query(
        'select policy_kind, policy_db, policy_schema, policy_name, ref_column_name, ref_arg_column_names\nfrom table('
        ~ relation.include(schema=false, identifier=false).render()
        ~ '.information_schema.policy_references(ref_entity_name => '
        ~ aggaware._text(relation.render()) ~ ", ref_entity_domain => 'table'))"
    ) %}
    {% set found = [] %}
    {% for kind, database, schema, name, column, arguments in references.rows %}
        {#- Aggregation, join and privacy policies hide rows in ways that no rollup can copy. -#}
        {% set columns = fromjson(arguments or '[]') if column or kind == 'ROW_ACCESS_POLICY' else none %}
        {% set full_name = [database, schema, name] | join('.') %}
        {% do found.append(aggaware._protection('mask' if column else 'row policy', full_name, columns, column)) %}
    {% endfor %}

    {#- A role that may only select sees no references, but its query plan shows a row policy. -#}
    {% if 'row policy' not in found | map(attribute='kind') %}
        {% set steps = run_query('explain using text select * from ' ~ relation.render()).rows %}
        {% if 'RowAccessPolicy' in steps | map('join', ' ') | join(' ') %}
            {% do found.append(aggaware._protection('row policy', "that dbt's role may not see")) %}
        {% endif %}
    {% endif %}
    {{ return(found) }}
{% endmacro %}


{% macro bigquery__found_protections(relation) %}
    {% set table = adapter.get_bq_table(relation) %}
    {% set found = [] %}
    {% for column in (table.schema if table else []) %}
        {% for name in modules.re.findall('projects/[^\'"]+/(?:policyTags|dataPolicies)/[^\'"]+',
            column.to_api_repr() | string) %}
            {% do found.append(aggaware._protection('mask', name, [], column.name)) %}
        {% endfor %}
    {% endfor %}

    {#- The one sign of row policies that SQL can see: the bytes processed are kept secret. -#}
    {% if table and aggaware._hides_bytes('select 1 from ' ~ relation.render() ~ ' limit 0')
        and not aggaware._hides_bytes('select 1') %}
        {% do found.append(dict(aggaware._protection('row policy', 'that no post-hook declares'),
            unless_declared=true)) %}
    {% endif %}
    {{ return(found) }}
{% endmacro %}


{% macro _hides_bytes(sql) %}
    {% set response, rows = adapter.execute(sql) %}
    {{ return(response.bytes_processed is none) }}
{% endmacro %}


{% macro databricks__found_protections(relation) %}
    {% set found = [] %}
    {% if (relation.database or 'hive_metastore') | lower not in ('hive_metastore', 'spark_catalog') %}
        {% set where = ' where table_catalog = ' ~ aggaware._text(relation.database | lower)
            ~ ' and table_schema = ' ~ aggaware._text(relation.schema | lower)
            ~ ' and table_name = ' ~ aggaware._text(relation.identifier | lower) %}
        {% set rows = run_query(
            'select filter_name, null, target_columns from system.information_schema.row_filters' ~ where
            ~ '\nunion all\nselect mask_name, column_name, using_columns from system.information_schema.column_masks'
            ~ where
        ).rows %}
        {% for name, column, columns in rows %}
            {% do found.append(aggaware._protection('mask' if column else 'row policy', name, columns or [], column)) %}
        {% endfor %}
    {% endif %}
    {{ return(found) }}
{% endmacro %}
