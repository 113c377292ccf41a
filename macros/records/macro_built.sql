{# The record of a rollup that `rollup()` builds, which takes its inputs' versions before it reads them. #}

{#
  Called by `rollup()` before it builds. Returns the time before which an incremental refresh may
  keep what the table has, or none if it must rebuild.
#}
{% macro begin_build(plan) %}
  {% if not aggaware._keeps_records() or model.resource_type != 'model'
    or model.config.materialized not in ('table', 'incremental')
    or model.config.get('incremental_strategy') == 'microbatch'
    or aggaware._limiting_flag() or aggaware._may_be_altered(model)
  %}
    {% do return(none) %}
  {% endif %}
  {% set state = aggaware._run_state() %}
  {% do aggaware._load_records() %}
  {% set last = aggaware._last_record('rollup', model.relation_name) %}
  {% set record = aggaware._new_record(model, aggaware._select(plan)) %}
  {% set inputs = aggaware._plan_inputs(plan) %}
  {% set reading = aggaware._reading(inputs, inputs) %}
  {% set settled = aggaware._settlement(model, reading, last.get('settled')) %}

  {% set is_incremental = model.config.materialized == 'incremental' %}
  {% set refreshes = is_incremental and not flags.FULL_REFRESH and settled and last.get('settled')
    and not last.problem and not last.changed
    and (last.definition, last.session) == (record.definition, record.session)
    and last.columns | map('lower') | list == plan.outputs | map(attribute='name') | map('lower') | list
    and aggaware._carries_on(settled, last.settled)
    and aggaware._relation_kinds([model.relation_name])[model.relation_name] == 'table'
    and aggaware._own_stamps(model) == last.own
    and not aggaware._calls_user_function(record.definition)
  %}
  {% do aggaware._add_inputs(record, reading, settled, aggaware._sql_naming_its_columns(plan), is_incremental) %}
  {% do record.update(kept_rows=true) if refreshes %}
  {% do state.builds.update({model.unique_id: record}) %}
  {% do return(last.settled.before if refreshes else none) %}
{% endmacro %}


{# Such a function may have been replaced since the kept rows were computed. BigQuery's are always qualified. #}
{% macro _calls_user_function(sql) %}
  {% set called = modules.re.findall('([\\w.]+)\\s*\\(', modules.re.sub('["`]', '', sql | lower)) %}
  {% set generated = 'sum count min max avg date_trunc cast coalesce extract filter where and or not in on then' %}
  {% set called = called | reject('in', generated.split()) | list %}
  {% set listings = {
    'duckdb': 'select function_name from duckdb_functions() where not internal',
    'postgres': "select proname::text from pg_catalog.pg_proc where pronamespace <> 'pg_catalog'::regnamespace"
      ~ " and oid not in (select objid from pg_catalog.pg_depend where deptype = 'e')",
    'snowflake': 'show user functions',
    'databricks': 'show user functions',
  } %}
  {% set defined = [] %}
  {% for row in (run_query(listings[target.type]).rows if called and target.type in listings else []) %}
    {% do defined.append(row[1 if target.type == 'snowflake' else 0].split('.')[-1] | trim('`') | lower) %}
  {% endfor %}
  {% for name in called %}
    {% set is_qualified = '.' in name and name.split('.')[0] not in ('hll_count', 'kll_quantiles', 'safe', 'net') %}
    {% do return(true) if is_qualified or name in defined %}
  {% endfor %}
  {% do return(false) %}
{% endmacro %}


{#
  Whether the table may end up as other than its query gives: a contract may round it, a header or
  a hook may set a time zone, and a hook may write to it. What a hook's macro does cannot be seen.
#}
{% macro _may_be_altered(node) %}
  {% set re = modules.re %}
  {% for hook in (node.config['pre-hook'] + node.config['post-hook']) | map(attribute='sql') | map('lower') %}
    {% set sql = re.sub('{{\\s*(aggaware\\.\\w+\\(\\)|target\\.\\w+)\\s*}}', '', hook) %}
    {% for statement in re.sub('{{\\s*this\\s*}}', node.alias | lower, sql).split(';') %}
      {% set is_upkeep = re.match(
        '\\s*(grant|revoke|analyze|vacuum|comment|create\\s+(unique\\s+)?index)\\b', statement
      ) %}
      {% set may_act = node.alias | lower in statement
        or re.search('^\\s*(set|reset|alter|call|do)\\b|set_config', statement) %}
      {% do return(true) if re.search('{[{%]', statement) or (may_act and not is_upkeep) %}
    {% endfor %}
  {% endfor %}
  {% do return(node.config.get('sql_header') or node.get('contract', {}).get('enforced')) %}
{% endmacro %}


{# The post-hook of `rollup()`: inside the build's transaction, the table is surely this build's. #}
{% macro finish_build() %}
  {% set state = aggaware._run_state() if aggaware._keeps_records() %}
  {% if state and model.unique_id in state.builds %}
    {% set record = state.builds[model.unique_id] %}
    {% do state.kinds.pop(model.relation_name, none) if not record.get('kept_rows') %}
    {# Only now has dbt compiled any ephemeral input. #}
    {% do record.update(definition=aggaware.rollup_definition(model, []).sql) %}
    {% do aggaware._add_table(record, model) %}
  {% endif %}
  {% do return('') %}
{% endmacro %}
