{#- Row-level security, views that ask who reads them, and masks set by security labels,
    on `relation` and on whatever it reads if it is a view. -#}
{% macro postgres__found_protections(relation) %}
    {% set found = [] %}
    {% for table in aggaware._postgres_tables(relation) %}
        {% set here = [] %}
        {% if table.row_security %}
            {% do here.append(dict(aggaware._protection('row policy', 'that row-level security enforces', []),
                binds_builder=table.binds_builder)) %}
            {% for policy in table.policies or [] %}
                {% do here.append(aggaware._postgres_policy(table, policy)) %}
            {% endfor %}
        {% endif %}
        {% if aggaware._asks_who_reads(table.view_sql or '') %}
            {% do here.append(aggaware._protection('row policy', 'in its SQL, which asks who reads it')) %}
        {% endif %}
        {% for column, label in (table.masks or {}).items() %}
            {% do here.append(aggaware._protection('mask', label, [], column)) %}
        {% endfor %}
        {% for protection in here %}
            {% do found.append(protection if table.is_direct else dict(protection, behind=table.name)) %}
        {% endfor %}
    {% endfor %}
    {{ return(found) }}
{% endmacro %}


{#- The rule is the end of a CREATE POLICY statement, with <table> for the table's own name. -#}
{% macro _postgres_policy(table, policy) %}
    {% set condition = modules.re.sub('(?<![\\w."])' ~ modules.re.escape(table.name) ~ '\\.', '<table>.',
        policy.condition or 'false') %}
    {% set rule = 'as ' ~ ('permissive' if policy.permissive else 'restrictive') ~ ' for select to ' ~ policy.roles
        ~ ' using (' ~ condition ~ ')' %}
    {% set columns = none if '<table>.*' in condition else policy.columns or [] %}
    {{ return(dict(aggaware._protection('row policy', policy.name, columns, rule=rule), is_postgres_policy=true)) }}
{% endmacro %}


{% macro _postgres_tables(relation) %}
    {% set root = 'to_regclass(' ~ aggaware._text(relation.render()) ~ ')::oid' %}
    {% set sql %}
        with recursive reached (oid) as (
            select {{ root }}
            union
            select dependency.refobjid
            from reached
            join pg_class as view on view.oid = reached.oid and view.relkind = 'v'
            join pg_rewrite as rule on rule.ev_class = view.oid
            join pg_depend as dependency on dependency.objid = rule.oid
                and dependency.classid = 'pg_rewrite'::regclass and dependency.refclassid = 'pg_class'::regclass
        )
        select coalesce(json_agg(json_build_object(
            'name', quote_ident(class.relname),
            'is_direct', class.oid = {{ root }},
            'row_security', class.relrowsecurity,
            'binds_builder', row_security_active(class.oid),
            'view_sql', case when class.relkind = 'v' then pg_get_viewdef(class.oid) end,
            'masks', (
                select json_object_agg(attname, label)
                from pg_seclabel join pg_attribute on attrelid = objoid and attnum = objsubid
                where classoid = 'pg_class'::regclass and objoid = class.oid and label ilike 'masked%'
            ),
            'policies', (
                select json_agg(json_build_object(
                    'name', polname,
                    'permissive', polpermissive,
                    'condition', pg_get_expr(polqual, polrelid),
                    'roles', (
                        select string_agg(
                            case when role = 0 then 'public' else role::regrole::text end, ', ' order by role
                        )
                        from unnest(polroles) as role
                    ),
                    'columns', (
                        select json_agg(distinct attname)
                        from pg_depend join pg_attribute on attrelid = refobjid and attnum = refobjsubid
                        where classid = 'pg_policy'::regclass and objid = policy.oid and refobjid = class.oid
                    )
                ))
                from pg_policy as policy
                where polrelid = class.oid and polcmd in ('r', '*')
            )
        )), '[]')::text as tables
        from reached join pg_class as class using (oid)
    {% endset %}
    {{ return(fromjson(run_query(sql).rows[0][0])) }}
{% endmacro %}


{#- A post-hook that gives a rollup on Postgres the row policies of the tables that it reads. -#}
{% macro copy_row_policies() %}
    {% if not execute or adapter.type() != 'postgres' %}
        {{ return('') }}
    {% endif %}
    {% set statements = [] %}
    {% set present = aggaware._found_protections(this) | map(attribute='rule') | list %}
    {% for relation in aggaware._passed_relations(model, []).values() if not relation.is_cte %}
        {% for policy in aggaware._found_protections(relation)
            if policy.kind == 'row policy' and policy.rule not in present %}
            {% do statements.append(
                'create policy ' ~ aggaware._quoted(policy.name) ~ ' on ' ~ this ~ ' '
                    ~ policy.rule.replace('<table>', this.include(database=false, schema=false).render())
                if policy.is_postgres_policy else 'alter table ' ~ this ~ ' enable row level security'
            ) %}
        {% endfor %}
    {% endfor %}
    {{ return(statements | join(';\n')) }}
{% endmacro %}
