"""Cuts a failing case down until nothing more can go, and describes what is left."""

from dataclasses import replace

from properties import data
from properties.cases import ask


def shrink_query(box, world, query):
    kind = ask(box, world, query).kind
    return _smallest(query, type(query).smaller, lambda q: ask(box, world, q).kind == kind)


def shrink_world(connection, world, query):
    outcome = ask(world.build(connection), world, query)
    if outcome.kind != "crash":
        used = {name: world.rollups[name] for name in outcome.rewrite.rollups}
        candidates = [replace(world, rollups=used)]
    else:
        candidates = [replace(world, rollups={name: r}) for name, r in world.rollups.items()]

    def still_fails(smaller):
        return ask(smaller.build(connection), smaller, query).kind == outcome.kind

    return _smallest(next(filter(still_fails, candidates), world), _smaller_worlds, still_fails)


def describe(connection, world, query):
    outcome = ask(world.build(connection), world, query)
    sql, parameters = query.statement(world)
    lines = [f"{outcome.kind} on {world.dialect}, world {world.seed}: {outcome.detail}"]
    lines += [f"  {name}: {world.definition(name)}" for name in world.rollups]
    lines.append(f"  query: {sql}" + f"  -- {parameters}" * bool(parameters))
    if outcome.kind != "crash":
        rewritten = outcome.rewrite.sql.split("\n*/", 1)[-1]
        lines.append(f"  rewritten: {' '.join(rewritten.split())}")
    text = " ".join(lines)
    for table, rows in world.rows.items():
        shown = [column for column in data.TABLES[table] if column in text]
        if rows:
            values = (", ".join(data.literal(row[column]) for column in shown) for row in rows[:8])
            lines.append(f"  {table}({', '.join(shown)}): ({'), ('.join(values)})")
    if (world.build_zone, world.query_zone) != ("UTC", "UTC"):
        lines.append(f"  built in {world.build_zone}, asked in {world.query_zone}")
    if world.settled_before:
        lines.append(f"  settled only, and then: {world.changes()[:400]}")
    if world.keys_proved:
        lines.append("  every key that holds of these rows is proved")
    return "\n".join(lines)


def _smallest(case, smaller, still_fails):
    """Greedy descent. After a cut it goes on from the same place, which saves most retries."""
    start = 0
    while True:
        options = list(smaller(case))
        order = [*range(min(start, len(options)), len(options)), *range(min(start, len(options)))]
        start = next((index for index in order if still_fails(options[index])), None)
        if start is None:
            return case
        case = options[start]


def _smaller_worlds(world):
    if world.keys_proved:
        yield replace(world, keys_proved=False)
    if world.settled_before:
        yield replace(world, settled_before=None)
        yield from (replace(world, late_sales=rows) for rows in _fewer(world.late_sales))
    if (world.build_zone, world.query_zone) != ("UTC", "UTC"):
        yield replace(world, build_zone="UTC", query_zone="UTC")
    for table, rows in world.rows.items():
        yield from (replace(world, rows=world.rows | {table: fewer}) for fewer in _fewer(rows))
    for name, block in world.rollups.items():
        yield from (replace(world, rollups=world.rollups | {name: b}) for b in block.smaller())


def _fewer(rows):
    if len(rows) > 1:
        yield []
    if len(rows) > 4:
        yield from (rows[: len(rows) // 2], rows[len(rows) // 2 :], rows[::2], rows[1::2])
    if len(rows) <= 12:
        yield from (rows[:index] + rows[index + 1 :] for index in range(len(rows)))
