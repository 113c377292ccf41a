"""One SELECT as data, the ways to spell it, and the ways to make it smaller."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from properties.terms import ROLES

ROLE = re.compile(rf"\b({'|'.join(ROLES)})\.(?=[a-z])")
MIRRORED = {"left join": "right join", "right join": "left join"}
# Output names that collide with columns of the base, and so with those of a rollup.
AWKWARD_NAMES = ["qty", "status", "price", "sold_at", "buyer", "channel", '"Total: €"', '"a.b"']


class Source(NamedTuple):
    role: str
    relation: str
    join: str = ""
    on: str = ""


@dataclass(frozen=True)
class Block:
    sources: tuple
    keys: tuple = ()
    measures: tuple = ()
    where: tuple = ()
    having: tuple = ()
    grouping: str = "plain"
    """One of plain, rows, distinct, rollup, cube and sets."""

    @property
    def names(self):
        return self.key_names + self.measure_names

    @property
    def key_names(self):
        return [f"k{n}" for n in range(len(self.keys))]

    @property
    def measure_names(self):
        return [f"m{n}" for n in range(len(self.measures))]

    def smaller(self):
        for field in ("sources", "where", "measures", "keys", "having"):
            items = getattr(self, field)
            for index in range(field == "sources", len(items)):
                block = replace(self, **{field: items[:index] + items[index + 1 :]})
                if block.keys or block.measures:
                    yield block
        for index, source in enumerate(self.sources):
            if source.relation != ROLES[source.role]:
                yield self.with_source(index, relation=ROLES[source.role])
        if self.grouping in ("rollup", "cube", "sets"):
            yield replace(self, grouping="plain")

    def with_source(self, index, **changes):
        sources = list(self.sources)
        sources[index] = sources[index]._replace(**changes)
        return replace(self, sources=tuple(sources))

    def sql(self, style, names=None, extra=(), tail=""):
        """`style` is an `Expressions`. `extra` adds outputs, and `tail` closing clauses."""
        names = names or self.names
        expressions = [item.sql for item in self.keys + self.measures]
        outputs = [f"{e} as {n}" if n else e for e, n in zip(expressions, names, strict=True)]
        outputs += extra
        if self.keys and self.grouping in ("rollup", "cube", "sets") and names != self.names:
            outputs.append(f"grouping({', '.join(key.sql for key in self.keys)}) as level")
        sources, conditions = self._from(style)
        clauses = [
            f"select {'distinct ' * (self.grouping == 'distinct')}{', '.join(outputs)}",
            f"from {sources}",
            _clause("where", " and ", [*conditions, *self.where]),
            self._group_by(style, names, outputs),
            _clause("having", " and ", self.having),
            tail,
        ]
        return self._aliased(" ".join(filter(None, clauses)), style)

    def _from(self, style):
        sources = list(self.sources)
        if len(sources) > 1 and all(s.join == "join" for s in sources[1:]) and style.chance(0.25):
            style.random.shuffle(sources)
            listed = ", ".join(f"{source.relation} <{source.role}>" for source in sources)
            return listed, [source.on for source in self.sources[1:]]
        if len(sources) > 1 and sources[1].join[:4] not in ("semi", "anti") and style.chance(0.25):
            first, second = sources[:2]
            join = MIRRORED.get(second.join, second.join)
            sources[:2] = second._replace(join="", on=""), first._replace(join=join, on=second.on)
        parts = []
        for role, relation, join, on in sources:
            shared = re.fullmatch(r"\w+\.(\w+) = \w+\.\1", on)
            using = shared and len(sources) == 2 and style.chance(0.4)
            condition = f" using ({shared[1]})" if using else f" on {on}" if on else ""
            parts.append(f"{join} {relation} <{role}>{condition}".strip())
        return " ".join(parts), []

    def _group_by(self, style, names, outputs):
        keys = [key.sql for key in self.keys]
        if not keys or self.grouping in ("rows", "distinct"):
            return ""
        if self.grouping == "sets":
            return f"group by grouping sets (({', '.join(keys)}), ({keys[0]}), ())"
        if self.grouping != "plain":
            return f"group by {self.grouping} ({', '.join(keys)})"
        spellings = [keys, [str(n + 1) for n in range(len(keys))]]
        if style.dialect == "duckdb" and style.chance(0.15) and len(names) == len(outputs):
            return "group by all"
        if names == self.names:
            spellings.append(self.key_names)
        return _clause("group by", ", ", style.pick(spellings))

    def _aliased(self, sql, style):
        """Roles become aliases: their own, others, or none where there is one table."""
        roles = [source.role for source in self.sources]
        if len(roles) == 1 and "(select" not in sql and style.chance(0.6):
            return ROLE.sub("", sql).replace(f" <{roles[0]}>", "")
        spelling = style.pick(["{}", "{}", "{}_x", '"T {}"'])
        for role in roles:
            sql = sql.replace(f"<{role}>", spelling.format(role))
        return ROLE.sub(lambda m: spelling.format(m[1]) + "." if m[1] in roles else m[0], sql)


def unmarked(sql):
    return sql.replace("«", "").replace("»", "")


def _clause(keyword, separator, items):
    return f"{keyword} {separator.join(items)}" if items else ""
