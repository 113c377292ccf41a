"""The rollups that could be built on one star, with their sizes and what each would hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dbt_aggaware.advisor.lattice import MOST_KEYS, Lattice, grain_of, serves
from dbt_aggaware.advisor.needs import Need
from dbt_aggaware.advisor.sizes import Sample, survey
from dbt_aggaware.advisor.stars import FINISHED, Key, Measure, Proposal, Star
from dbt_aggaware.sql.grains import nests
from dbt_aggaware.sql.printer import show
from dbt_aggaware.sql.terms import ROW_COUNT
from dbt_aggaware.warehouse.connection import Connection

T = TypeVar("T")

MOST_MEASURES = 200
SPARE_MEASURES = 30
"""How many of the table's commonest measures a rollup holds, whether or not its queries ask."""
LEAST_COARSENING = 3
"""An expression is stored only if it has this many times fewer values than its columns."""
_COMPANIONS = {"sum": "count", "min": "max", "max": "min"}


class Limit(NamedTuple):
    """On the rows of one rollup."""

    rows: float
    share: float
    """Of its base's."""


class Place(NamedTuple):
    """Which grains answer a need, and at what cost."""

    grain: int
    is_exact: bool
    """Whether no finer grain will do."""
    reading_cost: int

    def is_served_by(self, grains: Sequence[int]) -> NDArray[np.bool_]:
        if self.is_exact:
            return np.array([grain == self.grain for grain in grains], bool)
        served: NDArray[np.bool_] = serves(grains, [self.grain])[0]
        return served


class Candidates:
    def __init__(
        self,
        connection: Connection,
        star: Star,
        demand: Mapping[Need, float],
        usual: Iterable[Measure],
        base_rows: int,
        limit: Limit,
    ) -> None:
        """`usual` are measures that other queries take of the same base."""
        self.star = star
        keys = _by_weight((_with_origins(need.keys), w) for need, w in demand.items())
        keys = keys[: 2 * MOST_KEYS]
        measures = _by_weight((_with_companions(need.measures), w) for need, w in demand.items())
        measures = list(dict.fromkeys([*measures, *usual]))
        terms = {measure: measure.term(star.dialect) for measure in measures[:MOST_MEASURES]}
        runnable = [term for measure, term in terms.items() if measure.sketch is None]
        self._survey = survey(connection, star, list(map(star.term_of, keys)), runnable)
        self.measures = [m for m, term in terms.items() if term not in self._survey.failures]
        self.base_rows = base_rows if len(star.joins) > 1 else self._survey.rows
        self.largest = min(limit.rows, limit.share * self.base_rows)

        fitting = [key for key in keys if 0 < self._values(key) <= self.largest]
        self._keys = [key for key in fitting if self._is_coarse(key)][:MOST_KEYS]
        self._bits = {key: place for place, key in enumerate(self._keys)}
        self._lattice = Lattice(len(self._keys), self._rules())
        self._sample = Sample(connection, star, list(map(star.term_of, self._keys)))
        self.placed: dict[Need, Place] = {}
        self.obstacles: dict[Need, str] = {}
        for need in demand:
            self._place(need)
        self.sizes: dict[int, float] = {}
        self.counted: set[int] = set()
        self._estimates: dict[int, float] = {}

    def _values(self, key: Key) -> float:
        return self._survey.values.get(self.star.term_of(key), np.inf)

    def _is_coarse(self, key: Key) -> bool:
        finer = np.prod([self._values(origin) for origin in key.made_from], dtype=float)
        return not key.made_from or bool(self._values(key) * LEAST_COARSENING <= finer)

    def _rules(self) -> Iterator[tuple[int, int]]:
        """Times first, since an expression may be made from a time that a finer one gives."""
        for coarse, place in self._bits.items():
            for fine, given in self._bits.items():
                if fine == coarse or fine.term != coarse.term or coarse.grain is None:
                    continue
                if fine.grain is None or nests(fine.grain, coarse.grain):
                    yield 1 << given, place
        for key, place in self._bits.items():
            if key.made_from and all(origin in self._bits for origin in key.made_from):
                yield grain_of(self._bits[origin] for origin in key.made_from), place

    def _place(self, need: Need) -> None:
        star, failures = self.star, self._survey.failures
        keys = [
            k for key in need.keys for k in ([key] if key in self._bits else key.made_from or [key])
        ]
        lacking = [star.term_of(key) for key in keys if key not in self._bits]
        lacking += [m.term(star.dialect) for m in need.measures if m not in self.measures]
        if ROW_COUNT in failures:
            self.obstacles[need] = f"{star.source.alias} cannot be read: {failures[ROW_COUNT]}"
        elif not lacking:
            self.placed[need] = Place(
                self._lattice.completed(grain_of(self._bits[key] for key in keys)),
                any(measure.kind == FINISHED for measure in need.measures),
                max((measure.reading_cost for measure in need.measures), default=1),
            )
        elif lacking[0] in failures:
            text = show(lacking[0], star.dialect)
            self.obstacles[need] = f"{text} fails on the whole table: {failures[lacking[0]]}"
        elif (values := self._survey.values.get(lacking[0], 0)) > self.largest:
            text = show(lacking[0], star.dialect)
            self.obstacles[need] = f"it needs each {text}, and {values:,} are too many for a rollup"

    def estimate(self, grain: int) -> float:
        if grain not in self._estimates:
            keys = self._lattice.essential(grain)
            least = max((self._values(self._keys[key]) for key in keys), default=1)
            self._estimates[grain] = max(least, self._sample.estimate(keys, self.largest))
        return self._estimates[grain]

    def explore(
        self, demand: Mapping[Need, float], novelty: float, effort: int
    ) -> dict[int, float]:
        """Finds the candidates. Returns the grains that similar queries may want, with weights."""
        known: dict[int, float] = defaultdict(float)
        for need, weight in demand.items():
            if need in self.placed and weight:
                known[self.placed[need].grain] += weight
        similar = {
            grain: novelty * w for grain, w in self._lattice.similar(known, effort // 2).items()
        }
        wanted = {g: known.get(g, 0) + similar.get(g, 0) for g in (*known, *similar)}
        self.sizes = self._lattice.explore(wanted, self.estimate, self.largest, effort)
        for place in self.placed.values():
            if place.is_exact and self.estimate(place.grain) <= self.largest:
                self.sizes[place.grain] = self.estimate(place.grain)
        return similar

    def count(self, grains: Iterable[int]) -> None:
        """Counts their rows, and corrects the other estimates by how far these were out."""
        unknown = [grain for grain in grains if grain not in self.counted]
        if not unknown:
            return
        counts = self._sample.count([self._lattice.essential(grain) for grain in unknown])
        self.sizes.update(zip(unknown, counts, strict=True))
        self.counted.update(unknown)
        known = sorted(self.counted, key=self.estimate)
        places = np.log([self.estimate(grain) for grain in known])
        errors = [self.sizes[grain] / self.estimate(grain) for grain in known]
        for grain in self.sizes.keys() - self.counted:
            estimate = self.estimate(grain)
            self.sizes[grain] = estimate * float(np.interp(np.log(estimate), places, errors))

    def proposal(self, grain: int, served: Iterable[Need]) -> Proposal:
        rows = round(self.sizes[grain])
        answered = (
            n for n in served if n in self.placed and self.placed[n].is_served_by([grain])[0]
        )
        wanted = {measure for need in answered for measure in need.measures}
        wanted.update(
            measure
            for measure in self.measures[:SPARE_MEASURES]
            if measure.kind != FINISHED
            if not measure.sketch or 10 * rows * measure.reading_cost <= self.base_rows
        )
        stored = (self._keys[place] for place in self._lattice.essential(grain))
        keys = tuple(sorted(stored, key=lambda key: -self._values(key)))
        measures = tuple(measure for measure in self.measures if measure in wanted)
        return Proposal(self.star, keys, measures, rows, self.base_rows)


def _by_weight(uses: Iterable[tuple[Iterable[T], float]]) -> list[T]:
    totals: dict[T, float] = defaultdict(float)
    for items, weight in uses:
        for item in items:
            totals[item] += weight
    return sorted(totals, key=lambda item: -totals[item])


def _with_origins(keys: Iterable[Key]) -> list[Key]:
    return [each for key in keys for each in (*key.made_from, key)]


def _with_companions(measures: Iterable[Measure]) -> Iterator[Measure]:
    """Who sums a column may average it next, and who wants its least may want its greatest."""
    for measure in measures:
        yield measure
        if measure.argument.op == "column" and measure.kind in _COMPANIONS:
            yield measure._replace(kind=_COMPANIONS[measure.kind])
