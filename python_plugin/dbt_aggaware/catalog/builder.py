"""Makes the routing catalog from the manifest, the build records and the warehouse. Only reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timezone

from dbt_aggaware.catalog.keys import Key, recorded_keys, with_key
from dbt_aggaware.catalog.manifest import Manifest, dbt_name, meta, parse_relation
from dbt_aggaware.catalog.model import Catalog, Relation, Rollup, Stamp
from dbt_aggaware.catalog.records import Records, read_records
from dbt_aggaware.catalog.rollups import RollupReader
from dbt_aggaware.catalog.tables import Tables
from dbt_aggaware.catalog.views import Views
from dbt_aggaware.warehouse.connection import Connection
from dbt_aggaware.warehouse.freshness.probes import Reader, layout_digest
from dbt_aggaware.warehouse.freshness.verdicts import Judge
from dbt_aggaware.warehouse.session import read_session


def build_catalog(
    manifest: Manifest,
    connection: Connection,
    target: str,
    versions: Mapping[str, str | None] | None = None,
) -> Catalog:
    """The catalog as of now. `versions` has the results of probes that have only just been run."""
    written_at = datetime.now(timezone.utc).isoformat(timespec="seconds")
    session = read_session(connection)
    tables = Tables(connection, session)
    tables.fetch([*manifest.relations, manifest.records_table])
    records_table = tables.get(manifest.records_table)
    records = read_records(connection, records_table.relation) if records_table else Records()
    declared = {
        relation: node
        for relation, node in manifest.relations.items()
        if meta(node, "materialized_query")
    }
    # Under --defer, a rollup reads tables of another target.
    tables.fetch(_recorded_inputs(records, declared, manifest))
    records.builds = {
        table.relation: at for name, at in records.builds.items() if (table := tables.get(name))
    }

    views = Views(tables, connection)
    entries = RollupReader(manifest, records, tables, views, connection, session)
    rollups = [entries.rollup(relation, node) for relation, node in declared.items()]
    keys = [
        key
        for key in recorded_keys(records.keys, tables)
        if _watches_all(key, tables, views, connection)
    ]

    judge = Judge(Reader(connection, versions))
    judge.read(rollups, [key.stamps for key in keys])
    rollups = [_judged(rollup, judge) for rollup in rollups]

    described = dict(tables.described)
    if records_table:
        del described[records_table.relation]
    layouts = {relation: layout_digest(table) for relation, table in described.items()}
    for relation, node in manifest.relations.items():
        if table := tables.get(relation):
            rows = records.rollups.get(relation, {}).get("rows", table.rows)
            described[table.relation] = replace(table, model=dbt_name(node), rows=rows)

    key_stamps: dict[Relation, tuple[Stamp, ...]] = {}
    for key in keys:
        if judge.proves(key.stamps):
            described[key.relation] = with_key(described[key.relation], key)
            known = key_stamps.get(key.relation, ())
            key_stamps[key.relation] = tuple(dict.fromkeys(known + key.stamps))

    watched = {stamp.relation for each in rollups for stamp in each.evidence.inputs}
    watched |= {stamp.relation for stamps in key_stamps.values() for stamp in stamps}
    return Catalog(
        connection.dialect,
        session,
        described,
        tuple(rollups),
        written_at,
        target,
        records.stamp,
        key_stamps,
        layouts,
        files={relation: files for relation in watched if (files := views.files(relation))},
    )


def _recorded_inputs(
    records: Records, declared: Mapping[Relation, object], manifest: Manifest
) -> Iterator[Relation]:
    for rollup in declared:
        for name in records.rollups.get(rollup, {}).get("reads", ()):
            if relation := parse_relation(name, manifest.dialect):
                yield relation


def _watches_all(key: Key, tables: Tables, views: Views, connection: Connection) -> bool:
    """Whether a key's stamps would show every change to the tables that it is about."""
    stamped = {stamp.relation for stamp in key.stamps}
    return not views.doubt(stamped) and (
        any(stamp.scans for stamp in key.stamps)
        or all(getattr(table, "relation", None) in stamped for table in tables.behind(stamped))
    )


def _judged(rollup: Rollup, judge: Judge) -> Rollup:
    if rollup.unusable:
        return rollup
    verdict = judge.verdict(rollup)
    return replace(rollup, unusable=verdict.stale, settled_only=verdict.settled_only)
