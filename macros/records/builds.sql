{#
  The record of one rollup. A rollup that `rollup()` builds takes its inputs' versions before it
  reads them. Any other is recorded at the end of the run, and is compared with its definition
  unless it is plain that nothing has changed since it was built.
#}

{#
  Called by `rollup()` before it builds. `inputs` is {unique_id: relation}. Returns the time
  before which an incremental refresh may keep what the table has, or none if it must rebuild.
#}
{% macro begin_build(definition_sql, inputs) %}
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
  {% set record = aggaware._new_record(model, definition_sql) %}
  {% set reading = aggaware._reading(inputs, inputs) %}
  {% set settled = aggaware._settlement(model, reading, last.get('settled')) %}

  {% set is_incremental = model.config.materialized == 'incremental' %}
  {% set refreshes = is_incremental and not flags.FULL_REFRESH and settled and last.get('settled')
    and not last.problem and not last.changed
    and (last.definition, last.session) == (record.definition, record.session)
    and dict(settled, before=last.settled.before) == last.settled
    and aggaware._relation_kinds([model.relation_name])[model.relation_name] == 'table'
    and aggaware._own_stamps(model) == last.own
  %}
  {% do aggaware._add_inputs(record, reading, settled, unsettled_only=is_incremental) %}
  {% do state.builds.update({model.unique_id: record}) %}
  {% do return(last.settled.before if refreshes else none) %}
{% endmacro %}


{# Whether a header may set another time zone for the build, or a hook change the table after it. #}
{% macro _may_be_altered(node) %}
  {% for hook in node.config['post-hook'] | map(attribute='sql') | map('lower') %}
    {% if ('this' in hook or node.alias | lower in hook) and modules.re.search('delete|insert|merge|truncate|update', hook) %}
      {% do return(true) %}
    {% endif %}
  {% endfor %}
  {% do return(node.config.get('sql_header')) %}
{% endmacro %}


{# The post-hook of `rollup()`: inside the build's transaction, the table is surely this build's. #}
{% macro finish_build() %}
  {% set state = aggaware._run_state() if aggaware._keeps_records() %}
  {% if state and model.unique_id in state.builds %}
    {% do state.kinds.pop(model.relation_name, none) %}
    {% set record = state.builds[model.unique_id] %}
    {# Only now has dbt compiled any ephemeral input, and run any pre-hook that sets the time zone. #}
    {% do record.update(
      definition=aggaware.rollup_definition(model, []).sql,
      session=adapter.dispatch('session_settings', 'aggaware')(),
    ) %}
    {% do aggaware._add_table(record, model) %}
  {% endif %}
  {% do return('') %}
{% endmacro %}


{% macro _built_rollup_record(result, errors) %}
  {% set state = aggaware._run_state() %}
  {% set node = state.rollups[result.node.unique_id] %}
  {% set begun = state.builds.get(node.unique_id) %}

  {% if result.status != 'success' %}
    {% set record = aggaware._refused_record(node, 'its last build failed') %}
  {% elif aggaware._limiting_flag() %}
    {% set record = aggaware._refused_record(node, 'it was last built with ' ~ aggaware._limiting_flag()) %}
  {% elif node.config.materialized in ('view', 'ephemeral') %}
    {% set record = aggaware._refused_record(node, 'it is a view, which stores nothing') %}
  {% elif begun and begun.own %}
    {% set record = begun %}
  {% else %}
    {% set compiled = result.node.to_dict() %}
    {% do aggaware.grant_like_inputs(compiled) %}
    {% set record = aggaware._observed_record(compiled, errors, result) %}
  {% endif %}
  {% do return(aggaware._rollup_row(node, record)) %}
{% endmacro %}


{# Sources are recorded as they are declared, and again when their table changes under `max_staleness`. #}
{% macro _declared_source_records(errors) %}
  {% set rows = [] %}
  {% for id, node in aggaware._run_state().rollups.items() if node.resource_type == 'source' %}
    {% set last = aggaware._last_record('rollup', node.relation_name) %}
    {% if not last.get('own') or last.lacks_input
      or last.declared != fromjson(tojson(aggaware._declaration(node, last.declared.views)))
      or last.max_staleness != aggaware._max_staleness(node)
      or (last.max_staleness and aggaware._own_stamps(node) != last.own)
    %}
      {% do rows.append(aggaware._rollup_row(node, aggaware._observed_record(node, errors, compare=false))) %}
    {% endif %}
  {% endfor %}
  {% do return(rows) %}
{% endmacro %}


{#
  The record of a table that is already there. `result` is the step of this run that built it.
  With `compare` off, nothing is claimed of its rows.
#}
{% macro _observed_record(node, errors, result=none, compare=true) %}
  {% set name = node.relation_name %}
  {% set kind = aggaware._relation_kinds([name])[name] %}
  {% if kind in (none, 'view') %}
    {% do return(aggaware._refused_record(node, 'it is a view, which stores nothing' if kind else 'its table does not exist')) %}
  {% endif %}
  {% set relation = aggaware._named_relation(name) %}
  {% set record = aggaware._new_record(node, '') %}
  {% do aggaware._add_table(record, node) %}

  {% set definition = aggaware._observed_definition(node, record.columns, result) %}
  {% do errors.extend(definition.errors) %}
  {% if not definition.sql or definition.errors %}
    {% do return(aggaware._refused_record(node, definition.get('problem') or 'its mapping has a mistake: ' ~ definition.errors[0])) %}
  {% endif %}
  {% set reading = aggaware._reading(definition.inputs, definition.inputs) %}
  {% do record.update(definition=definition.sql, problem=aggaware.access_refusal(node, relation, definition.inputs)) %}
  {% if not compare %}
    {% do record.update(changed='it is not built by dbt, and `aggaware verify` has not recorded it') %}
    {% do aggaware._add_inputs(record, dict(reading, versioned=[]), none) %}
    {% do return(record) %}
  {% endif %}

  {% do aggaware._add_inputs(record, reading, aggaware._settlement(node, reading)) %}
  {% do record.update(changed='the warehouse cannot tell when its table changes') if not record.own %}
  {% set is_its_own_query = result and aggaware._is_its_own_query(node) %}
  {% if not (record.problem or record.changed) and not (
    is_its_own_query and record.inputs
    and aggaware._held_at(record.inputs, result, 'started_at')
    and aggaware._held_at(record.own, result, 'completed_at')
  ) %}
    {% set differing = run_query(
      'select count(*) as differing from (\n' ~ aggaware.differences_sql(definition.sql, relation) ~ '\n) as differences'
    ).rows[0][0] | int %}
    {% if differing and is_its_own_query and not aggaware._was_contended(name) %}
      {% set early = aggaware._run_state().early.get(node.unique_id) %}
      {% do record.update(changed='its inputs changed during its build, or its query is not repeatable', settled=early) %}
    {% elif differing %}
      {% set verdict = 'it differs from its definition in ' ~ differing ~ ' groups, which `aggaware verify` names' %}
      {# Where dbt built it, the cause may be a partial backfill, which no staleness excuses. #}
      {% do record.update({'problem' if result else 'changed': verdict, 'settled': none}) %}
      {% do log('aggaware: ' ~ node.name ~ ' will not be used: ' ~ verdict, info=true) if result %}
    {% endif %}
  {% endif %}
  {% do return(record) %}
{% endmacro %}


{# Whether another run may have replaced the rollup `name` since this one began. One of a day ago is over. #}
{% macro _was_contended(name) %}
  {% set began = run_started_at.isoformat(timespec='microseconds') %}
  {% set day_ago = (run_started_at - modules.datetime.timedelta(days=1)).isoformat() %}
  {% set overlapping %}
    select invocation from {{ aggaware._records_relation().render() }}
    where kind in ('start', 'rollup') and subject = {{ aggaware._text(name) }}
      and invocation <> '{{ invocation_id }}' and recorded_at > '{{ day_ago }}'
    group by invocation
    having count(case when kind = 'rollup' and recorded_at < '{{ began }}' then 1 end) = 0
  {% endset %}
  {% do return(run_query(overlapping).rows | length > 0) %}
{% endmacro %}


{# Whether a build leaves just what the rollup's definition gives in an ordinary session. #}
{% macro _is_its_own_query(node) %}
  {% do return(
    node.config.get('materialized') == 'table' and aggaware._meta(node, 'materialized_query') is not mapping
    and not (node.config['pre-hook'] or node.config['post-hook'] or node.config.get('sql_header'))
  ) %}
{% endmacro %}


{# As `rollup_definition`, for `materialized_query: true` too. Without `sql`, `problem` says why. #}
{% macro _observed_definition(node, columns, result) %}
  {% set relations = {} %}
  {% set parents = node.get('depends_on', {}).get('nodes', []) %}
  {% set is_mapped = aggaware._meta(node, 'materialized_query') is mapping %}
  {% set state = aggaware._run_state() %}
  {% if is_mapped %}
    {% for id in state.upstream if id in graph.nodes and graph.nodes[id].get('defer_relation') %}
      {% do relations.update({id: aggaware._relation_read(graph.nodes[id])}) %}
    {% endfor %}
    {% do return(aggaware.rollup_definition(node, columns, relations)) %}
  {% endif %}

  {% for id, named in aggaware._lineage(parents).items() if named %}
    {% do relations.update({id: aggaware._relation_read(aggaware._graph_node(id))}) %}
  {% endfor %}
  {% set definition = {'sql': none, 'errors': [], 'inputs': relations} %}
  {% if node.get('language') != 'sql' or node.config.get('incremental_strategy') == 'microbatch' %}
    {% do definition.update(problem='it has no one query that defines it: give it a mapping') %}
  {% elif result and (node.config.materialized != 'incremental' or node.unique_id in state.afresh) %}
    {% do definition.update(sql=node.compiled_code) %}
  {% else %}
    {# An incremental run's SQL reads only part of the rows. #}
    {% do definition.update(
      sql=aggaware._last_full_sql(node),
      problem='its SQL in full is not known: run it with --full-refresh, or give it a mapping'
    ) %}
  {% endif %}
  {% do return(definition) %}
{% endmacro %}


{# The definition that `node` had at its last build, unless it has been edited since. #}
{% macro _last_full_sql(node) %}
  {% set last = aggaware._last_record('rollup', node.relation_name) %}
  {% set declared = fromjson(tojson(aggaware._declaration(node, last.declared.views))) if last %}
  {% do return(last.definition if last and last.declared == declared else '') %}
{% endmacro %}


{#
  `problem` says why the table must never be read. `changed` says why it cannot be taken to be up
  to date; `max_staleness` may excuse that, and its settled rows may hold.
  `as_selected` says that its columns have the types that its definition gives them.
#}
{% macro _new_record(node, definition) %}
  {% do return({
    'definition': definition,
    'declared': aggaware._declaration(node, []),
    'built_at': aggaware._utc_now(),
    'session': aggaware._session_settings(),
    'max_staleness': aggaware._max_staleness(node),
    'as_selected': not node.get('contract', {}).get('enforced')
      and (aggaware._is_its_own_query(node) or aggaware._calls_rollup(node)),
    'problem': none,
    'changed': none,
  }) %}
{% endmacro %}


{% macro _refused_record(node, problem) %}
  {% set record = aggaware._new_record(node, aggaware._last_full_sql(node)) %}
  {% do record.update(problem=problem) %}
  {% do return(record) %}
{% endmacro %}


{% macro _rollup_row(node, record) %}
  {% set views = record.pop('views', []) %}
  {% do record.update(declared=aggaware._declaration(node, views)) %}
  {% do return({'kind': 'rollup', 'subject': node.relation_name, 'at': record.get('finished_at'), 'body': record}) %}
{% endmacro %}


{#
  Adds the versions of what the rollup reads. A base that settles also gets a checksum of its
  unsettled rows, which shows new data quickly. With `unsettled_only` it gets no other, or a
  refresh would cost as much as a rebuild.
#}
{% macro _add_inputs(record, reading, settled, unsettled_only=false) %}
  {% set probes, anchors = [], [] %}
  {% for name in reading.versioned %}
    {% set settles = settled and name == settled.relation and aggaware._versions_by_checksum() %}
    {% if settles %}
      {% set rows = aggaware._rows_since(settled.column, settled.before) ~ ' or ' ~ aggaware._quoted(settled.column) ~ ' is null' %}
      {% do probes.extend(aggaware._probe_list([name], 'data', rows)) %}
    {% endif %}
    {% if settles and unsettled_only %}
      {% do anchors.extend(settled.anchors) %}
    {% else %}
      {% do probes.extend(aggaware._probe_list([name], ['size', 'data'])) %}
    {% endif %}
  {% endfor %}
  {% set shapes = aggaware._probe_list(reading.names.values(), 'shape') + aggaware._probe_list(reading.named, 'access') %}
  {% set stamps = aggaware._stamped(probes + shapes) %}
  {% do record.update(
    views=reading.names | list,
    reads=reading.names.values() | list,
    inputs=stamps[:probes | length] + anchors,
    shapes=stamps[probes | length:],
    settled=settled,
    lacks_input=reading.missing | length > 0,
    changed=record.changed or reading.doubt,
  ) %}
{% endmacro %}


{% macro _add_table(record, node) %}
  {% set name = node.relation_name %}
  {% do aggaware._relation_kinds([name]) %}
  {% set count = 'select count(*) from ' ~ name %}
  {% do record.update(
    own=aggaware._own_stamps(node),
    columns=adapter.get_columns_in_relation(aggaware._named_relation(name)) | map(attribute='name') | list,
    rows=aggaware._run_probes([count])[count] | int,
    finished_at=aggaware._utc_now(),
  ) %}
{% endmacro %}


{# The version of the rollup's own table, read anew. #}
{% macro _own_stamps(node) %}
  {% set name = node.relation_name %}
  {% set probes = aggaware._probe_list([name], 'data') if aggaware._relation_kinds([name])[name] == 'table' else [] %}
  {% for item in probes %}
    {% do aggaware._run_state().versions.pop(item.probe, none) %}
  {% endfor %}
  {% do return(aggaware._stamped(probes)) %}
{% endmacro %}


{#
  What the project says of a rollup, so that an edit can be told: its SQL's checksum, its mapping,
  and those entries of the views `view_ids` that the mapping names, however indirectly.
#}
{% macro _declaration(node, view_ids) %}
  {% set mapping = aggaware._meta(node, 'materialized_query') %}
  {% set words = aggaware._words_in(mapping) %}
  {% set views = {} %}
  {% for round in range(4) if mapping is mapping %}
    {% for id in view_ids if aggaware._graph_node(id) %}
      {% set view = aggaware._meta(aggaware._graph_node(id), 'view') or {} %}
      {% for section in ('dimensions', 'measures', 'joins') %}
        {% for name, entry in (view[section].items() if view.get(section) is mapping else []) if (name | string).lower() in words %}
          {% do views.setdefault(id, {}).setdefault(section, {}).update({name: entry}) %}
          {% do words.extend(aggaware._words_in(entry)) %}
        {% endfor %}
      {% endfor %}
    {% endfor %}
  {% endfor %}
  {% do return({'checksum': node.get('checksum', {}).get('checksum'), 'mapping': mapping, 'views': views}) %}
{% endmacro %}


{% macro _max_staleness(node) %}
  {% set mapping = aggaware._meta(node, 'materialized_query') %}
  {% set text = (mapping.get('max_staleness') if mapping is mapping) or aggaware._meta(node, 'max_staleness') %}
  {% do return({'text': text, 'seconds': aggaware.duration_seconds(text, node.name ~ ': max_staleness')} if text else none) %}
{% endmacro %}
