{#- An incremental rollup is replaced by its own settled buckets plus the rest, recomputed:

        select ... from rollup where day < :cutoff
        union all
        select ... from base where created_at >= :cutoff or created_at is null group by ...

    dbt's incremental strategies match rows by key, so they would duplicate groups with a NULL key
    and keep groups that have vanished. A replacement does neither, copes with changed columns,
    and leaves the old table as it was if the run is killed.

    On DuckDB, where copying would be most of the work, the unsettled buckets are deleted and
    appended instead, in one transaction. Only the plugin can ask that of dbt at this late stage. -#}

{% macro _prepare_refresh() %}
    {% if not should_full_refresh() or config.get('incremental_strategy') == 'microbatch' %}
        {% set setting = 'incremental_strategy' if should_full_refresh() else 'full_refresh' %}
        {% do exceptions.raise_compiler_error('Rollup ' ~ model.name ~ ': remove the config ' ~ setting
            ~ ". An incremental rollup chooses what to recompute by its base's settles_after.") %}
    {% endif %}
    {% if adapter.type() == 'postgres' and (load_relation(this) or {}).is_table %}
        {#- Keeps another run, though no reader, from replacing the table once it has been judged. -#}
        {% do run_query('lock table ' ~ this ~ ' in share update exclusive mode') %}
    {% endif %}
{% endmacro %}


{#- None where all of the rollup must be recomputed. -#}
{% macro _refresh_sql(plan, settled_before) %}
    {% if model.config.materialized != 'incremental' or flags.FULL_REFRESH or not settled_before %}
        {{ return(none) }}
    {% endif %}
    {% set key = aggaware._event_time_key(plan) %}
    {% if not key or not aggaware._buckets_stand_alone(plan) or plan.protections or aggaware._found_protections(this) %}
        {{ return(none) }}
    {% endif %}

    {% set cutoff = aggaware._cutoff(key.field, settled_before) %}
    {% set bucket = aggaware._quoted(key.name) %}
    {#- The test on the bucket is the exact one. That on the bare column lets the base prune. -#}
    {% set time = plan.base.alias ~ '.' ~ aggaware._quoted(key.field.column) %}
    {% set unsettled = ['(' ~ time ~ ' >= ' ~ cutoff ~ ' or ' ~ time ~ ' is null)',
        'coalesce(' ~ key.sql ~ ' >= ' ~ cutoff ~ ', true)'] %}
    {% set recomputed = aggaware._select(plan, also=unsettled) ~ aggaware._order_by(plan) %}

    {% if aggaware._can_refresh_in_place() %}
        {% do plan.update(
            deletion='delete from ' ~ this ~ ' where ' ~ bucket ~ ' >= ' ~ cutoff ~ ' or ' ~ bucket ~ ' is null') %}
        {% do modules.aggaware.override_config(config,
            {'full_refresh': false, 'incremental_strategy': 'append', 'on_schema_change': 'ignore'}) %}
        {{ return(recomputed) }}
    {% endif %}

    {% set columns = [] %}
    {% for output in plan.outputs %}
        {% do columns.append(aggaware._quoted(output.name)) %}
    {% endfor %}
    {% set settled = 'select ' ~ columns | join(', ') ~ '\nfrom ' ~ this ~ '\nwhere ' ~ bucket ~ ' < ' ~ cutoff %}
    {% set kept = adapter.dispatch('kept_rows', 'aggaware')(plan, settled) %}
    {{ return(kept and kept ~ '\nunion all\n(' ~ recomputed ~ ')') }}
{% endmacro %}


{#- Not where the model has SQL, hooks or indexes of its own, which are meant for a new table. -#}
{% macro _can_refresh_in_place() %}
    {% set code = modules.re.sub('(?s){#.*?#}|--[^\\n]*|{{-?\\s*config\\([^{}]*\\)\\s*-?}}', '', model.raw_code) %}
    {{ return(adapter.type() == 'duckdb' and 'aggaware' in modules
        and (adapter.catalog_supports_transactions is undefined or adapter.catalog_supports_transactions(this))
        and modules.re.fullmatch('\\s*{{-?\\s*aggaware\\.rollup\\([^{}~|+]*\\)\\s*-?}}\\s*', code)
        and (model.config['pre-hook'] + model.config['post-hook']) | length == 2
        and not config.get('indexes')) }}
{% endmacro %}


{% macro _event_time_key(plan) %}
    {% set event_time = aggaware.view_settling(plan.base.node).column %}
    {% set column = aggaware._spelled(event_time, plan.base.columns) %}
    {% for key in aggaware._time_keys(plan) if column and key.field.data_type %}
        {% if (key.field.view, key.field.column) == (plan.base.name, column) %}
            {{ return(key) }}
        {% endif %}
    {% endfor %}
    {{ return(none) }}
{% endmacro %}


{#- Whether a bucket depends on its own rows of the base alone: not on the clock or chance, and not
    on other rows by way of a window, a subquery or a join of the base to itself. -#}
{% macro _buckets_stand_alone(plan) %}
    {% set code = modules.re.sub('^select|"[^"]*"|`[^`]*`', '', aggaware._select(plan)) %}
    {% set words = '\\b(over|select|current_\\w+|localtime\\w*|now|today|sysdate|getdate)\\b' %}
    {% set calls = '\\b(age|rand|random|\\w*uuid\\w*)\\s*\\(|timestamp\\s*\\(\\s*\\)' %}
    {{ return(not modules.re.search('(?i)' ~ words ~ '|' ~ calls, code)
        and plan.base.node.unique_id not in plan.joins | map(attribute='view.node.unique_id')) }}
{% endmacro %}


{#- The start of the bucket that `settled_before` falls in. -#}
{% macro _cutoff(field, settled_before) %}
    {% set data_type = field.data_type | lower %}
    {% set unit = aggaware._bucket_units().get(field.timeframe) %}
    {% set moment = modules.datetime.datetime.fromisoformat(settled_before[:19]) %}
    {% if unit and data_type.startswith('timestamp_tz') %}
        {#- Snowflake truncates each such value in its own offset, so buckets overlap. -#}
        {% set moment = aggaware._shifted(aggaware._shifted(moment, -1, unit), -2, 'day') %}
    {% endif %}

    {% set is_zone_aware = modules.re.search('with time zone|tz', data_type.replace('_ntz', ''))
        or (data_type == 'timestamp' and adapter.type() in ('bigquery', 'databricks')) %}
    {% set text = moment.date() if data_type == 'date' else moment ~ ('+00:00' if is_zone_aware else '') %}
    {% set literal = "cast('" ~ text ~ "' as " ~ data_type ~ ')' %}
    {{ return(aggaware._time_bucket(unit, literal, data_type) if unit else literal) }}
{% endmacro %}


{#- A query for the rows of `sql` that still works while dbt replaces the table that it reads.
    None where there is no such query. -#}
{% macro default__kept_rows(plan, sql) %}
    {{ return(sql) }}
{% endmacro %}


{#- On DuckLake, dbt drops the table first. -#}
{% macro duckdb__kept_rows(plan, sql) %}
    {{ return(none if adapter.catalog_supports_rename is defined and not adapter.catalog_supports_rename(this)
        else sql) }}
{% endmacro %}


{#- dbt drops the table first if its partitioning or clustering has changed. -#}
{% macro bigquery__kept_rows(plan, sql) %}
    {% set partition_by = adapter.parse_partition_by(config.get('partition_by')) %}
    {{ return(sql if adapter.is_replaceable(this, partition_by, config.get('cluster_by')) else none) }}
{% endmacro %}


{#- dbt-databricks may drop or empty the table first, so the rows wait in another. -#}
{% macro databricks__kept_rows(plan, sql) %}
    {% set staged = this.incorporate(path={'identifier': this.identifier ~ '__dbt_kept'}, type='table') %}
    {% do run_query('drop table if exists ' ~ staged) %}
    {% do run_query('create table ' ~ staged ~ ' as\n' ~ sql) %}
    {% do plan.update(staged=staged) %}
    {{ return('select * from ' ~ staged) }}
{% endmacro %}
