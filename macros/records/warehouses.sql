{#
  Each warehouse's probes for one relation, as scalar queries that give text:

    kind      'table', 'view', 'other' (its changes cannot be seen), or NULL if it is missing
    data      changes whenever its rows or columns do; off DuckDB and Postgres it starts with
              the time of that change, in milliseconds since 1970, and a colon
    size      a quick sign that rows have come or gone, where `data` is slow
    shape     changes with its columns, a view's SQL or its row security, but not with its rows
    identity  changes when a table is replaced
    clock     the time, in milliseconds since 1970

  `stored` has the parts of its name as string literals, in the case that the warehouse stores.
  A checksum covers the `rows` that meet a condition, and DuckDB's ROW_HASH is filled in by `_row_hash`.
#}

{% macro default__version_probes(relation, stored, kind, rows) %}
  {% do exceptions.raise_compiler_error(
    'aggaware works with DuckDB, Postgres, Snowflake, BigQuery and Databricks, not ' ~ target.type
  ) %}
{% endmacro %}


{# No metadata moves on an UPDATE, so the version is a checksum. #}
{% macro duckdb__version_probes(relation, stored, kind, rows) %}
  {% set place %}
    lower(database_name) = lower({{ stored.database }}) and lower(schema_name) = lower({{ stored.schema }})
  {% endset %}
  {% set view %}
    from duckdb_views() where {{ place }} and lower(view_name) = lower({{ stored.identifier }})
  {% endset %}
  {% set kind_probe %}
    select 'view' {{ view }} union all
    select 'table' from duckdb_tables() where {{ place }} and lower(table_name) = lower({{ stored.identifier }})
  {% endset %}
  {# Only a plan shows a column's collation. #}
  {% set columns %}
    concat(typeof(first(aggaware_row)), list_transform(json_extract(
      json_serialize_plan({{ aggaware._text('from ' ~ relation.render() ~ ' limit 0') }}, optimize := true),
      '$.plans[0].return_types[*]'), lambda type: regexp_extract(type, '"collation": ?"([^"]*)', 1))::text)
  {% endset %}
  {% set table = relation.render() ~ ' as aggaware_row' %}
  {% set data %}
    select concat(count(*), ':', sum(ROW_HASH), ':', (select md5({{ columns }}) from {{ table }} where false))
    from {{ table }} where {{ rows }}
  {% endset %}
  {% set shape %}
    select md5(concat({{ columns }}{% if kind == 'view' %}, (select sql {{ view }}), (
      select string_agg(macro_definition, ',' order by macro_definition)
      from duckdb_functions() where not internal and database_name <> 'temp'
    ){% endif %}))
    from {{ table }} where false
  {% endset %}
  {% set size = 'select count(*)::text from ' ~ relation.render() if kind == 'table' %}
  {% do return({'kind': kind_probe, 'data': data, 'size': size, 'shape': shape}) %}
{% endmacro %}


{#
  The statistics counters lag behind commits, so the version is a checksum. For a table it is
  enough to sum over the transactions that wrote the rows, which is far quicker than reading them.
#}
{% macro postgres__version_probes(relation, stored, kind, rows) %}
  {% set entry %}
    from pg_catalog.pg_class as c join pg_catalog.pg_namespace as n on n.oid = c.relnamespace
    where n.nspname = {{ stored.schema }} and c.relname = {{ stored.identifier }}
  {% endset %}
  {% set kind_probe %}
    select case when c.relkind = 'v' then 'view' when c.relkind = 'f' then 'other' else 'table' end
    {{ entry }}
  {% endset %}
  {% set columns %}
    (select string_agg(concat_ws(' ', attnum, attname, atttypid, atttypmod, attcollation, (
      select string_agg(enumlabel, ' ' order by enumsortorder) from pg_catalog.pg_enum where enumtypid = atttypid
    )), ',' order by attnum)
    from pg_catalog.pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped)
  {% endset %}
  {% set row_hash = 'to_jsonb(aggaware_row)::text, 0' if kind == 'view' else 'xmin::text, tableoid::bigint' %}
  {% set data %}
    select concat((select 'hidden:' {{ entry }} and row_security_active(c.oid)),
      count(*), ':', sum(hashtextextended({{ row_hash }})), ':', (select md5({{ columns }}) {{ entry }}))
    from {{ relation.render() }} as aggaware_row where {{ rows }}
  {% endset %}
  {# A view's text names schemas only where the reader's search path needs them, so they are taken out and listed. #}
  {% set view %}
    (select concat(
        regexp_replace(pg_get_viewdef(c.oid), '(?<![\w"])(' || string_agg(distinct regexp_replace(
          used.relnamespace::regnamespace::text, '(\W)', '\\\1', 'g'), '|') || ')\.', '', 'g'),
        string_agg(distinct used.relnamespace::regnamespace || '.' || used.relname, ','))
      from pg_catalog.pg_rewrite as r
      join pg_catalog.pg_depend as d on d.objid = r.oid and d.classid = 'pg_rewrite'::regclass
      join pg_catalog.pg_class as used on used.oid = d.refobjid and d.refclassid = 'pg_class'::regclass
      where r.ev_class = c.oid)
  {% endset %}
  {% set functions %}
    (select string_agg(distinct f.xmin::text, ',')
      from pg_catalog.pg_rewrite as r
      join pg_catalog.pg_depend as d on d.objid = r.oid and d.classid = 'pg_rewrite'::regclass
      join pg_catalog.pg_proc as f on f.oid = d.refobjid and d.refclassid = 'pg_proc'::regclass
      where r.ev_class = c.oid)
  {% endset %}
  {% set shape %}
    select md5(concat(
      c.relrowsecurity,
      (select string_agg(xmin::text, ',' order by oid) from pg_catalog.pg_policy where polrelid = c.oid),
      {{ columns }}{{ ', ' ~ view ~ ', ' ~ functions if kind == 'view' }})) {{ entry }}
  {% endset %}
  {# TRUNCATE keeps the oid, and starts a new file. #}
  {% set identity = "select concat(c.oid, ':', c.relfilenode) " ~ entry %}
  {% do return({'kind': kind_probe, 'data': data, 'shape': shape, 'identity': identity}) %}
{% endmacro %}


{# LAST_ALTERED does not lag. It also moves on upkeep, which costs only a rebuild. #}
{% macro snowflake__version_probes(relation, stored, kind, rows) %}
  {% set database = relation.include(schema=false, identifier=false).render() %}
  {% set named = 'where table_schema = ' ~ stored.schema ~ ' and table_name = ' ~ stored.identifier %}
  {% set entry = 'from ' ~ database ~ '.information_schema.tables ' ~ named %}
  {% set kind_probe %}
    select max(case table_type when 'BASE TABLE' then 'table' when 'VIEW' then 'view' else 'other' end)
    {{ entry }}
  {% endset %}
  {% set data %}
    select max(date_part(epoch_millisecond, last_altered) || ':' || coalesce(row_count, 0)) {{ entry }}
  {% endset %}
  {% set shape %}
    select md5(listagg(
        column_name || ' ' || data_type || ' ' || coalesce(numeric_scale, 0) || coalesce(collation_name, ''), ','
      ) within group (order by ordinal_position)
      {% if kind == 'view' %}
      || (select coalesce(max(view_definition), '') from {{ database }}.information_schema.views {{ named }})
      {% endif %})
    from {{ database }}.information_schema.columns {{ named }}
  {% endset %}
  {% do return({
    'kind': kind_probe,
    'data': data,
    'shape': shape,
    'identity': "select max('' || date_part(epoch_millisecond, created)) " ~ entry,
    'clock': "select '' || date_part(epoch_millisecond, current_timestamp())",
  }) %}
{% endmacro %}


{# Streamed rows move no metadata until they are flushed. COUNT(*) sees them, and reads no bytes. #}
{% macro bigquery__version_probes(relation, stored, kind, rows) %}
  {% set dataset = relation.include(identifier=false).render() %}
  {% set entry = 'from ' ~ dataset ~ '.__TABLES__ where table_id = ' ~ stored.identifier %}
  {% set named = 'where table_name = ' ~ stored.identifier %}
  {% set kind_probe %}
    select max(case when table_type in ('BASE TABLE', 'CLONE', 'SNAPSHOT') then 'table'
      when table_type = 'VIEW' then 'view' else 'other' end)
    from {{ dataset }}.INFORMATION_SCHEMA.TABLES {{ named }}
  {% endset %}
  {% set counted = '(select count(*) from ' ~ relation.render() ~ ')' if kind == 'table' else '0' %}
  {% set data %}
    select concat(cast(max(last_modified_time) as string), ':', cast({{ counted }} as string)) {{ entry }}
  {% endset %}
  {% set shape %}
    select to_hex(md5(concat(
      string_agg(concat(column_name, ' ', data_type), ',' order by ordinal_position)
      {% if kind == 'view' %}
      , (select max(view_definition) from {{ dataset }}.INFORMATION_SCHEMA.VIEWS {{ named }})
      {% endif %})))
    from {{ dataset }}.INFORMATION_SCHEMA.COLUMNS {{ named }}
  {% endset %}
  {% do return({
    'kind': kind_probe,
    'data': data,
    'shape': shape,
    'identity': 'select cast(max(creation_time) as string) ' ~ entry,
    'clock': 'select cast(unix_millis(current_timestamp()) as string)',
  }) %}
{% endmacro %}


{#
  LAST_ALTERED follows only the definition, so a table's version is the head of its Delta log,
  with the time rounded up, since it is given in whole seconds. Other formats have no log.
#}
{% macro databricks__version_probes(relation, stored, kind, rows) %}
  {% if not kind %}
    {% set found = adapter.get_relation(
      relation.database, relation.schema, relation.identifier, needs_information=true
    ) %}
    {% set is_table = found and found.type in ('table', 'streaming_table') and found.is_delta %}
    {% do return({'known_kind': ('view' if found.is_view else 'table' if is_table else 'other') if found else none}) %}
  {% endif %}
  {% set history %}
    select concat(unix_seconds(max(timestamp)) * 1000 + 999, ':', max(version))
    from (describe history {{ relation.render() }} limit 1)
  {% endset %}
  {% set view %}
    from {{ relation.include(schema=false, identifier=false).render() }}.information_schema.views
    where table_schema = lower({{ stored.schema }}) and table_name = lower({{ stored.identifier }})
  {% endset %}
  {% set definition = 'select md5(max(view_definition)) ' ~ view %}
  {% set columns = 'select md5(typeof(first(struct(*)))) from ' ~ relation.render() ~ ' where false' %}
  {% do return({
    'data': "select concat('0:', (" ~ definition ~ '))' if kind == 'view' else history,
    'shape': definition if kind == 'view' else columns,
    'clock': 'select cast(unix_millis(current_timestamp()) as string)',
  }) %}
{% endmacro %}


{# The settings of this session that decide which bucket a time falls in. #}
{% macro _session_settings() %}
  {% set state = aggaware._run_state() %}
  {% if 'session' not in state %}
    {% do state.update(session=adapter.dispatch('session_settings', 'aggaware')()) %}
  {% endif %}
  {% do return(state.session) %}
{% endmacro %}


{% macro default__session_settings() %}
  {% set zones = {'bigquery': '@@time_zone', 'databricks': 'current_timezone()'} %}
  {% set zone = zones.get(target.type, "current_setting('TimeZone')") %}
  {% do return({'time_zone': run_query('select ' ~ zone ~ ' as time_zone').rows[0][0]}) %}
{% endmacro %}


{% macro duckdb__session_settings() %}
  {% do return(aggaware._zone_and_settings([
    'Calendar', 'default_collation', 'default_null_order', 'default_order', 'ieee_floating_point_ops',
    'integer_division',
  ])) %}
{% endmacro %}


{% macro postgres__session_settings() %}
  {% do return(aggaware._zone_and_settings([
    'DateStyle', 'IntervalStyle', 'bytea_output', 'extra_float_digits', 'lc_monetary', 'lc_numeric', 'lc_time',
  ])) %}
{% endmacro %}


{# Under other values of the settings `names`, the same SQL may give other results. #}
{% macro _zone_and_settings(names) %}
  {% set query %}
    select current_setting('TimeZone') as time_zone
    {%- for name in names %}, '=' || current_setting('{{ name }}') as setting_{{ loop.index }}{% endfor %}
  {% endset %}
  {% set row = run_query(query).rows[0] %}
  {% set settings = {} %}
  {% for name in names %}
    {# The sign keeps dbt from reading a value as a number or as NULL. #}
    {% do settings.update({name: row[loop.index][1:]}) %}
  {% endfor %}
  {% do return({'time_zone': row[0], 'settings': settings}) %}
{% endmacro %}


{% macro snowflake__session_settings() %}
  {% set settings = {} %}
  {% for row in run_query('show parameters').rows %}
    {% do settings.update({row[0]: row[1]}) %}
  {% endfor %}
  {% set week = [settings.get('WEEK_START'), settings.get('WEEK_OF_YEAR_POLICY')] %}
  {% do return({'time_zone': settings.get('TIMEZONE'), 'week_start': none if none in week else week | join('/')}) %}
{% endmacro %}
