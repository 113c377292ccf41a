{# Hashing text takes most of a DuckDB checksum's time, so text that nothing reads is left out. #}

{#
  The columns of `name` that its checksum may leave out, for a reader that names all of its own in
  the text `needed`. What the project's other rollups and keys name stays in, so that all share one.
#}
{% macro _unread_columns(name, needed) %}
  {% set memory = aggaware._command_memory('unread') %}
  {% do memory.update(aggaware._project_reading()) if not memory %}
  {% if name in memory.read_whole %}
    {% do return([]) %}
  {% endif %}
  {% set words = memory.words.union(aggaware._words_in(needed)) %}
  {% set columns = aggaware._warehouse_columns(aggaware._named_relation(name)) %}
  {% set unread = [] %}
  {% for column, type in columns.items() if modules.re.search('(?i)char|json|blob|struct|map|\\[', type) %}
    {% do unread.append(column) if modules.re.fullmatch('(?a)\\w+', column) and column | lower not in words %}
  {% endfor %}
  {% do return(unread if unread | length < columns | length else []) %}
{% endmacro %}


{# The `words` of all mappings, of their views and of those views' tests, and what other SQL reads. #}
{% macro _project_reading() %}
  {% set state = aggaware._run_state() %}
  {% set texts, read_whole = [], [] %}
  {% for node in state.rollups.values() %}
    {% set mapping = aggaware._meta(node, 'materialized_query') %}
    {% do texts.append(mapping) %}
    {% for id in aggaware._lineage(node.depends_on.nodes if mapping is not mapping and node.depends_on else []) %}
      {% do read_whole.append(aggaware._graph_node(id).relation_name) %}
    {% endfor %}
  {% endfor %}
  {% for id in state.upstream %}
    {% do texts.append(aggaware._meta(aggaware._graph_node(id), 'view')) %}
  {% endfor %}
  {% for node in graph.nodes.values() | selectattr('test_metadata') %}
    {% do texts.append(node.test_metadata.kwargs) if node.depends_on.nodes | select('in', state.upstream) | list %}
  {% endfor %}
  {% do return({'words': set(aggaware._words_in(texts)), 'read_whole': read_whole}) %}
{% endmacro %}


{#
  A plan's SQL, if that names each column that it reads. None if it may read others: through an
  ephemeral model, a subquery, a star, a pattern, a position or a whole row.
#}
{% macro _sql_naming_its_columns(plan) %}
  {% set code = aggaware._computed_sql_without_columns(plan) | lower | replace('count(*)', '') %}
  {% set indirect = ['\\b(select|columns|rowid|pivot|unpivot|table|summarize)\\b', '\\(\\s*from\\b', '[(,.]\\s*\\*',
    'null\\s*\\(', '#', '--', '/\\*'] %}
  {% for view in plan.views.values() %}
    {% do return(none) if view.relation.is_cte or '"' in view.name %}
    {% do indirect.append('(?<!\\w)' ~ modules.re.escape(view.name | lower) ~ '(?!\\w|"?\\.\\w+\\b(?!\\s*\\())') %}
  {% endfor %}
  {% do return(none if modules.re.search(indirect | join('|'), code) else aggaware._select(plan)) %}
{% endmacro %}
