"""Random rollups, and queries derived from them: most can be answered, and many just cannot."""

from dataclasses import replace

from properties.blocks import ROLE, Block, Source, unmarked
from properties.data import SALES_COLUMNS, sales_with
from properties.expressions import Expressions, Measure
from properties.terms import COARSER, ROLES, TEMPORAL, Term, bucket, columns

# Each role that can be joined, on what, and the term that this needs of the tables so far.
JOINS = [
    *[("sh", "sh.id = s.shop_id", "s.shop_id"), ("i", "s.item_id = i.id", "s.item_id")] * 4,
    *[("t", "t.item_id = s.item_id", "s.item_id"), ("r", "r.id = sh.region_id", "sh.region_id")]
    * 3,
    ("f", "f.item_id = s.item_id", "s.item_id"),
    ("f", "f.item_id = s.item_id and f.shop_id = s.shop_id", "s.item_id"),
    ("sh", "sh.id = s.buyer + 1", "s.buyer"),
    ("sh", "sh.city = s.status", "s.status"),
    ("sh2", "sh2.id = s.buyer", "s.buyer"),
    ("sh2", "sh2.region_id = sh.region_id", "sh.region_id"),
    ("i", "i.id <= s.item_id", "s.item_id"),
    ("t", "t.item_id is not distinct from s.item_id", "s.item_id"),
    ("t", "t.item_id = i.id", "i.id"),
    ("c", "c.on_day = cast(s.sold_at as date)", "s.sold_at"),
    ("c", "c.on_day = s.due_on", "s.due_on"),
    # Equal values of different types must not stand for each other.
    ("c", "c.on_day = s.sold_at", "s.sold_at"),
    ("sh2", "sh2.id = s.price", "s.price"),
    ("i", "i.cost = s.buyer", "s.buyer"),
    ("s2", "s2.id = s.buyer", "s.buyer"),
    ("s2", "s2.item_id = s.item_id and s2.shop_id = s.buyer", "s.item_id"),
]
JOIN_KINDS = ["join"] * 5 + ["left join"] * 3 + ["right join", "full join"]
SAME_ROWS = ["staged_sales", "(select * from sales)", f"(select {SALES_COLUMNS} from staged_sales)"]
OTHER_ROWS = [
    *("paid_sales", "(select * from sales where status = 'paid')", "swapped_sales"),
    "(select * from sales where buyer > 1)",
    "(select * from sales order by id limit 20)",
    "(select * from sales where gift union all select * from sales where buyer = 1)",
    f"({sales_with(id='0', sold_at=bucket('sold_at', 'day').sql)})",
    f"({sales_with(qty='1', status='coalesce(status, channel)')})",
    f"({sales_with(id='0', qty='1', big='1').replace('select', 'select distinct')})",
    f"({sales_with(qty='count(*) over (partition by shop_id)')})",
]
SUBQUERIES = {
    "s.item_id": [
        "s.item_id in (select item_id from tags where score > «1»)",
        "s.item_id not in (select item_id from tags)",
        "exists (select 1 from tags x where x.item_id = s.item_id)",
        "not exists (select 1 from refunds x where x.item_id = s.item_id and x.amount > «1»)",
        "(select count(*) from tags x where x.item_id = s.item_id) > 1",
    ],
    "s.shop_id": [
        "s.shop_id in (select id from shops where region_id = «1»)",
        "s.shop_id = (select min(shop_id) from sales)",
        "exists (select 1 from shops x where x.id = s.shop_id and x.area < s.qty)",
        "s.shop_id > all (select region_id from shops)",
    ],
}
KEYS = ["shop_id", "item_id", "status", "channel", "buyer", "gift"]
INPUTS = ["qty", "price", "weight", "big", "ratio"]


class Generator(Expressions):
    def rollup(self, settles):
        """One that `settles` is likelier to keep the time by which its base does."""
        sources = [Source("s", self._sales(self.pick(["sales"] * 9 + OTHER_ROWS[:1]), 0.06))]
        for _ in range(self.pick([0, 0, 0, 0, 1, 1, 2, 3])):
            terms = self._columns(sources)
            self._join(sources, terms, terms)
        terms = self._columns(sources)
        favoured = [t for t in terms if t.sql.removeprefix("s.") in KEYS]
        keys = self.some(favoured, [1, 2, 3, 3, 4]) + self.some(terms, [0, 0, 1])
        keys += self.some([t for t in terms if not t.sql.startswith("s.")], [0, 1, 2, 3])
        keys = [key if key.kind in TEMPORAL or self.chance(0.7) else self._key(key) for key in keys]
        if self.chance(0.95 if settles else 0.75):
            keys.append(self._time_key(["s.sold_at"] * (20 if settles else 4)))
        where = [self._filter(keys + terms[:10]) for _ in range(self.pick([0, 0, 0, 0, 1, 1, 2]))]
        block = Block(tuple(sources), _distinct(keys), where=tuple(where))
        if self.chance(0.12):
            keys += self.some(terms, [2, 5, 20])
            return replace(
                block, keys=_distinct(keys), grouping=self.pick(["rows"] * 3 + ["distinct"])
            )
        measures = [Measure("count(*)")] * self.chance(0.9)
        for _ in range(self.pick([1, 2, 3, 4])):
            measures += self.stored_measures(self._input(terms))
        if self.chance(0.15):
            measures.append(self.conditional(self.pick(measures), self.predicate(terms, 0)))
        having = (self._having(measures),) if self.chance(0.06) else ()
        grouping = self.pick(["rollup", "sets"]) if self.chance(0.04) else "plain"
        return replace(block, measures=_distinct(measures), having=having, grouping=grouping)

    def query(self, rollup):
        sources, lost = self._sources_like(rollup)
        everything = self._columns(sources)

        def kept(items):
            return [
                item for item in items if not lost & set(ROLE.findall(getattr(item, "sql", item)))
            ]

        terms = kept(rollup.keys) + [self.pick(everything)] * self.strays(0.07)
        for _ in range(self.pick([0, 0, 0, 0, 1, 1, 2])):
            terms += self._join(sources, terms, everything)
        where = [self.restated(p, everything) for p in kept(rollup.where) if not self.strays(0.12)]
        where += [self._filter(terms) for _ in range(self.pick([0, 0, 1, 1, 1, 2]))]
        block = Block(tuple(sources), where=tuple(where))
        final = rollup.having or any("distinct" in measure.call for measure in rollup.measures)
        exact_grain = not self.strays(0.5) if final else self.chance(0.1)
        keys = (
            kept(rollup.keys) if exact_grain else map(self._key, self.some(terms, [0, 1, 1, 2, 3]))
        )
        keys = _distinct(keys)
        if keys and self.chance(0.4 if rollup.grouping in ("rows", "distinct") else 0.06):
            grouping = self.pick(["distinct", "plain", rollup.grouping, rollup.grouping])
            return replace(block, keys=keys, grouping=grouping)
        stored = kept(rollup.measures)
        measures = [self.measure_from(stored, terms) for _ in range(self.pick([1, 1, 2, 3]))]
        having = [h for h in kept(rollup.having) if not self.strays(0.2)]
        if self.chance(0.15):
            having.append(self._having([self.measure_from(stored, terms)]))
        subtotals = len(keys) <= 4 and self.chance(0.1)
        grouping = self.pick(["rollup", "cube", "sets"]) if subtotals else "plain"
        return replace(
            block, keys=keys, measures=tuple(measures), having=tuple(having), grouping=grouping
        )

    def _sources_like(self, rollup):
        """The rollup's tables, now and then with one left out or joined another way."""
        first, *joined = rollup.sources
        sources, lost = [first._replace(relation=self._sales(first.relation, 0.07))], set()
        for source in joined:
            if lost & set(ROLE.findall(source.on)) or self.strays(0.3):
                lost.add(source.role)
            elif self.strays(0.25):
                sources.append(source._replace(join=self.pick(JOIN_KINDS)))
            else:
                sources.append(source)
        return sources, lost

    def _sales(self, relation, other_rows):
        if self.strays(other_rows):
            return self.pick(OTHER_ROWS)
        if relation == "paid_sales":
            return self.pick(OTHER_ROWS[:2])
        plain = relation in ("sales", *SAME_ROWS)
        return self.pick(["sales"] * 12 + SAME_ROWS) if plain else relation

    def _join(self, sources, terms, everything):
        """Join one more table to `sources`, if one fits, and return the terms that it brings."""
        usable = everything if self.strays(0.07) else terms
        held = {term.column or term.sql for term in usable}
        roles = {source.role for source in sources}
        options = [join for join in JOINS if join[2] in held and join[0] not in roles]
        if not options:
            return []
        role, on, _ = self.pick(options)
        kind, relation, brought = self.pick(JOIN_KINDS), ROLES[role], columns(role)
        if self.chance(0.15):
            on += f" and {self.predicate(brought if self.chance(0.6) else terms, 0)}"
        elif self.chance(0.08):
            inside = ROLE.sub("", self.predicate(brought, 0))
            relation = f"(select * from {relation} where {inside})"
        if self.dialect == "duckdb" and terms is not everything and self.chance(0.05):
            kind, brought = self.pick(["semi join", "anti join"]), []
        sources.append(Source(role, relation, kind, on))
        return brought

    def _filter(self, terms):
        subqueries = [sql for term in terms for sql in SUBQUERIES.get(term.sql, [])]
        return self.pick(subqueries) if subqueries and self.chance(0.1) else self.predicate(terms)

    def _key(self, term):
        key = self.function_of(term)
        return key._replace(sql=unmarked(key.sql))

    def _time_key(self, favoured):
        column = self.pick([*favoured, "s.seen_at", "s.due_on"])
        if column == "s.due_on" and self.chance(0.5):
            return Term(column, "date", column, "day")
        grain = self.pick(["day"] * 4 + ["month", "hour"] + COARSER["minute"])
        return bucket(column, grain, as_date=grain in COARSER["day"] and self.chance(0.3))

    def _input(self, terms):
        if self.chance(0.2):
            return self._key(self.pick(terms))
        term = self.pick([t for t in terms if t.sql.removeprefix("s.") in INPUTS])
        others = [t for t in terms if t.kind == "decimal" and t != term]
        if others and term.kind != "big" and self.chance(0.3):
            return Term(f"{term.sql} {self.pick('*-')} {self.pick(others).sql}", "decimal")
        return term

    def _having(self, measures):
        comparable = [m for m in measures if m.exact and m.numeric] or [Measure("count(*)")]
        return (
            f"{self.pick(comparable).sql} {self.pick(['>', '>=', '<', '<>'])} {self.value('int')}"
        )

    @staticmethod
    def _columns(sources):
        visible = (s for s in sources if s.join not in ("semi join", "anti join"))
        return [term for source in visible for term in columns(source.role)]


def _distinct(items):
    return tuple({item.sql: item for item in items}.values())
