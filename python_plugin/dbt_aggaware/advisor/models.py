"""Names a proposal and its columns, and writes it as a dbt model with its YAML."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from dbt_aggaware.advisor.bases import Bases
from dbt_aggaware.advisor.stars import Key, Measure, Proposal
from dbt_aggaware.sql.blocks import Join, Output, Source
from dbt_aggaware.sql.inference import type_of
from dbt_aggaware.sql.printer import show
from dbt_aggaware.sql.terms import ONE, ROW_COUNT, ZERO, Term, columns_in, replace, sources_in
from dbt_aggaware.sql.time_functions import reading_of

LONGEST_NAME = 50
"""Postgres allows 63 bytes, and dbt adds `__dbt_backup`."""

_TIMEFRAMES = {"day": "date", "sunday_week": "week"}
_ADJECTIVES = {"minute": "by_minute", "day": "daily", "sunday_week": "weekly"}
_AGGREGATE_TYPES = {"var_pop": "variance_pop"}
_TYPED = ("count", "sum", "min", "max", "var_pop")
_WORDS = {
    "=": "", "in": "", "<>": "not", ">": "over", ">=": "from", "<": "under", "<=": "up_to",
    "*": "times", "/": "per", "+": "plus", "-": "minus", "and": "and", "or": "or",
}  # fmt: skip


class _Inline(dict[str, Any]):
    """Written on one line."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


_Dumper.add_representer(
    _Inline,
    lambda dumper, entries: dumper.represent_mapping("tag:yaml.org,2002:map", entries, True),
)


class Model:
    def __init__(self, proposal: Proposal, bases: Bases, taken: set[str]) -> None:
        """Adds its name to `taken`."""
        self.proposal, self._bases, self._star = proposal, bases, proposal.star
        self._dialect, table = proposal.star.dialect, proposal.star.table
        self.base = self._star.source.alias
        keys = sorted(
            proposal.keys, key=lambda key: (not self._is_time(key), self._words(key.term))
        )
        measures = [*proposal.measures, *self._join_markers()]
        measures.sort(key=lambda m: (m.argument.op != "column", self._words(m.argument)))

        columns: set[str] = set()
        self.keys = {_unique(self._key_name(key), columns): key for key in keys}
        # A declared field must not hide a column or a field that the base's view has.
        reserved = columns | {name.lower() for name in table.columns} | bases.declared_fields(table)
        self._dimensions = {
            key: name if name not in reserved - columns else _unique(name, reserved)
            for name, key in self.keys.items()
            if key.made_from
        }
        self.count = _unique("row_count", reserved)
        self.measures = {_unique(self._measure_name(each), reserved): each for each in measures}
        self.name = _unique(self._model_name(), taken)

    def _is_time(self, key: Key) -> bool:
        return type_of(key.term, self._dialect).is_time

    def _join_markers(self) -> list[Measure]:
        """The macro makes a join only if some field uses it."""
        terms = [
            *(k.term for k in self.proposal.keys),
            *(m.argument for m in self.proposal.measures),
        ]
        used = sources_in(*terms, *(t.args[0] for join in self._star.joins for t in join.on))
        unused = (join for join in self._star.joins[1:] if join.source not in used)
        return [Measure("count", join.on[0].args[1]) for join in unused]

    def _words(self, term: Term) -> str:
        """An expression in words: `delay > 15` gives `delay_over_15`."""
        op, value, args = term
        reading = reading_of(term, self._dialect)
        if op == "column":
            words = [value[1]]
        elif reading and reading.part:
            words = [self._words(args[reading.position]), reading.part]
        elif op == "case" and len(args) == 3 and args[1] == ONE:
            words = [self._words(args[0])]
        elif op == "case" and len(args) == 3 and (args[2].op == "null" or args[2] == ZERO):
            words = [self._words(args[0]), self._words(args[1])]
        elif op == "case":
            words = [*sorted(column.value[1] for column in columns_in(term)), "band"]
        elif op in _WORDS:
            words = [f"_{_WORDS[op]}_".join(map(self._words, args))]
        elif op == "is null":
            words = [self._words(args[0]), "missing"]
        else:
            label = (
                "not"
                if op == "not"
                else value
                if op in ("call", "number", "string", "bool")
                else ""
            )
            words = [str(label), *map(self._words, args)]
        return _slug("_".join(words))

    def _key_name(self, key: Key) -> str:
        source = key.term.value[0] if key.term.op == "column" else self._star.source
        prefix = "" if source is self._star.source else f"{source.alias}_"
        if not key.grain:
            return _slug(prefix + self._words(key.term))
        unit = key.grain.rpartition("_")[2]
        return _slug(f"{prefix}{self._words(key.term).removesuffix('_at')}_{unit}")

    def _measure_name(self, measure: Measure) -> str:
        argument = measure.argument
        is_tally = argument.op == "case" and argument.args[1:] == (ONE, ZERO)
        suffix = "count" if is_tally and measure.kind == "sum" else measure.kind
        return f"{_shortened(self._words(argument), 40)}_{suffix}"

    def _model_name(self) -> str:
        grains = [key.grain or "day" for key in self.keys.values() if self._is_time(key)]
        period = _ADJECTIVES.get(grains[0], f"{grains[0]}ly") if grains else ""
        others = [self._words(k.term) for k in self.keys.values() if not self._is_time(k)]
        name = _slug(f"{self.base}_{period}" if period or others else f"{self.base}_total")
        for place, word in enumerate(others):
            longer = f"{name}_{'' if place else 'by_'}{word.removesuffix('_id')}"
            if len(longer) > LONGEST_NAME - 4 * (place < len(others) - 1):
                return f"{name}_etc"
            name = longer
        return name

    @property
    def outputs(self) -> list[Output]:
        """The columns that the macro will build."""
        terms = {name: self._star.term_of(key) for name, key in self.keys.items()}
        terms[self.count] = ROW_COUNT
        terms |= {name: measure.term(self._dialect) for name, measure in self.measures.items()}
        return [Output(self._dialect.stored(name, False), term) for name, term in terms.items()]

    @property
    def joined(self) -> list[str]:
        return [join.source.alias for join in self._star.joins[1:]]

    def files(self) -> dict[str, str]:
        tables = (join.source.table for join in self._star.joins)
        parents = ", ".join(self._bases.reference(table) for table in tables if table)
        grain = f"by {', '.join(self.keys)}" if self.keys else "in one row"
        entry = {
            "name": self.name,
            "description": f"Rollup of {' with '.join([self.base, *self.joined])} {grain}.",
            "config": {"materialized": "table", "meta": {"materialized_query": self._mapping()}},
        }
        text = yaml.dump(
            {"version": 2, "models": [entry]},
            Dumper=_Dumper,
            sort_keys=False,
            allow_unicode=True,
            width=2**20,
        )
        return {
            f"{self.name}.sql": f"{{{{ aggaware.rollup({parents}) }}}}\n",
            f"{self.name}.yml": text,
        }

    def _mapping(self) -> dict[str, Any]:
        fields = {self._field(key): name for name, key in self.keys.items()}
        fields |= {f"{self.base}.{name}": name for name in (self.count, *self.measures)}
        dimensions = {
            name: _Inline(sql=self._sql(key.term)) for key, name in self._dimensions.items()
        }
        terms = [*(term for _, term in self.outputs), *(t for j in self._star.joins for t in j.on)]
        for column in sorted(self._bases.hidden_columns(self._star.table)):
            if self._star.source.column(column) in columns_in(*terms):
                dimensions[column] = _Inline(sql=f"${{{column}}}")
        measures = {self.count: _Inline(aggregate_type="count")}
        measures |= {name: self._measure(measure) for name, measure in self.measures.items()}
        joins = {join.source.alias: self._join(join) for join in self._star.joins[1:]}
        parts = {"joins": joins, "dimensions": dimensions, "measures": measures, "fields": fields}
        return {"base_view": self.base} | {name: part for name, part in parts.items() if part}

    def _field(self, key: Key) -> str:
        if key.made_from:
            return f"{self.base}.{self._dimensions[key]}"
        source, column = key.term.value
        timeframe = f"[{_TIMEFRAMES.get(key.grain, key.grain)}]" if key.grain else ""
        return f"{source.alias}.{column}{timeframe}"

    def _measure(self, measure: Measure) -> _Inline:
        if measure.kind not in _TYPED and measure.sketch is None:
            return _Inline(sql=self._sql(measure.term(self._dialect)))
        kind = _AGGREGATE_TYPES.get(measure.kind, measure.kind)
        return _Inline(aggregate_type=kind, sql=self._sql(measure.argument))

    def _join(self, join: Join) -> _Inline:
        near: Source = join.on[0].args[0].value[0]
        declared = _Inline(on_sql=" AND ".join(self._sql(term, near) for term in join.on))
        if near is not self._star.source:
            declared["join_from_view"] = near.alias
        declared["join_type"] = "inner" if join.kind == "inner" else "always_left"
        return declared

    def _sql(self, term: Term, home: Source | None = None) -> str:
        def field(each: Term) -> Term | None:
            if each.op != "column":
                return None
            source, column = each.value
            view = "" if source is (home or self._star.source) else f"{source.alias}."
            return Term("parameter", (f"${{{view}{column}}}", None))

        return show(replace(term, field), self._dialect)


def write_models(models: Iterable[Model], folder: Path) -> list[Path]:
    """Never overwrites: a file that has appeared since the models were named is an error."""
    written = []
    for model in models:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in model.files().items():
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
            written.append(folder / name)
    return written


def _slug(text: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", text.lower()))


def _shortened(name: str, length: int) -> str:
    return name if len(name) <= length else name[: length + 1].rpartition("_")[0] or name[:length]


def _unique(wish: str, taken: set[str]) -> str:
    wish = wish if wish[:1].isalpha() else f"value_{wish.lstrip('_')}".rstrip("_")
    name, number = _shortened(wish, LONGEST_NAME), 1
    while name in taken:
        number += 1
        name = f"{_shortened(wish, LONGEST_NAME - 4)}_{number}"
    taken.add(name)
    return name
