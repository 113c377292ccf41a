"""Sets every candidate against every demand, and settles on the best set."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbt_aggaware.advisor.candidates import Candidates, Place
from dbt_aggaware.advisor.choice import Budget, Floats, benefit, choose, gains_over
from dbt_aggaware.advisor.lattice import serves
from dbt_aggaware.advisor.needs import Need
from dbt_aggaware.advisor.stars import Proposal, Star

Options = tuple[Need, ...]
"""The ways to answer one block. The first stores no join, if any such way exists."""

PRICE = 0.002
"""The share of all the work that a rollup must save to be worth its upkeep."""
LEAST_NOVELTY, MOST_NOVELTY = 0.05, 0.5
KEPT_BENEFIT = 0.97
"""How much of the benefit to the log itself must survive providing for similar queries."""
MOST_ESTIMATES = 4000
COUNTING_ROUNDS = 3
RUNNERS_UP = 12
MOST_DEMANDS = 2500


class Wish(NamedTuple):
    """All the demand for one block."""

    weight: float
    """The work that the existing rollups leave."""
    whole: float
    """The work on the base alone."""
    runs: int


def _novelty(wishes: Mapping[Options, Wish]) -> float:
    """Good and Turing's estimate of the share of queries to come that want a new grain."""
    runs: Counter[object] = Counter()
    for options, wish in wishes.items():
        runs[options[0].star, frozenset(options[0].keys_without())] += wish.runs
    seen_once = sum(count == 1 for count in runs.values()) / max(1, runs.total())
    return min(MOST_NOVELTY, max(LEAST_NOVELTY, seen_once))


class Market:
    """The demands are those of the log, equal ones together, and then similar ones."""

    def __init__(self, wishes: Mapping[Options, Wish], stars: Mapping[Star, Candidates]) -> None:
        self._wishes, self._stars = wishes, stars
        alike: dict[tuple[tuple[Star, Place], ...], list[Options]] = defaultdict(list)
        for options in wishes:
            placed = (n for n in options if n.star in stars and n in stars[n.star].placed)
            alike[tuple((n.star, stars[n.star].placed[n]) for n in placed)].append(options)
        logged = {ways: sum(wishes[each].weight for each in alike[ways]) for ways in alike}
        heaviest = sorted(logged, key=lambda ways: -logged[ways])[:MOST_DEMANDS]
        self._logged = [alike[ways] for ways in heaviest]
        similar = self._explore()
        self._candidates = [(found, grain) for found in stars.values() for grain in found.sizes]

        weights = [logged[ways] for ways in heaviest]
        weights += [weight for each in similar.values() for weight in each.values()]
        wholes = [sum(wishes[each].whole for each in alike[ways]) for ways in heaviest]
        wholes += weights[len(wholes) :]
        self._scale = sum(weights) or 1
        self._weights, self._wholes = (np.array([weights, wholes]) / self._scale)[:, :, None]
        # For each demand and candidate, what a stored row costs to read; or 0 if it cannot serve.
        self._reading = np.zeros((len(weights), len(self._candidates)), np.uint8)
        row, column = len(heaviest), 0
        for star, found in stars.items():
            grains = list(found.sizes)
            block = self._reading[:, column : column + len(grains)]
            block[row : row + len(similar[star])] = serves(grains, list(similar[star]))
            for at, ways in enumerate(heaviest):
                for place in (place for each, place in ways if each == star):
                    block[at, place.is_served_by(grains)] = min(255, place.reading_cost)
            row, column = row + len(similar[star]), column + len(grains)

    def _explore(self) -> dict[Star, dict[int, float]]:
        """Finds each star's candidates, with effort in proportion to its demand."""
        demand: dict[Star, dict[Need, float]] = {star: defaultdict(float) for star in self._stars}
        for options, wish in self._wishes.items():
            for need in (need for need in options if need.star in demand):
                demand[need.star][need] += wish.weight / len(options)
        total, novelty = sum(sum(each.values()) for each in demand.values()), _novelty(self._wishes)
        similar = {}
        for star, needs in demand.items():
            effort = max(200, int(MOST_ESTIMATES * sum(needs.values()) / total))
            similar[star] = self._stars[star].explore(needs, novelty, effort)
        return similar

    def _rows(self) -> Floats:
        return np.array([found.sizes[grain] for found, grain in self._candidates], float)

    def _savings(self, among: list[int] | slice = slice(None)) -> Floats:
        """Each demand's work now, less what each candidate would leave of it."""
        bases = np.array([found.base_rows for found, _ in self._candidates], float)
        fits = self._rows() <= [found.largest for found, _ in self._candidates]
        shares = np.where(fits, self._rows() / bases, 1).astype(np.float32)
        savings: Floats = self._reading[:, among].astype(np.float32)
        savings *= -shares[among]
        savings *= self._wholes
        savings += self._weights
        savings *= self._reading[:, among] > 0
        return np.maximum(savings, 0, out=savings)

    def settle(
        self, budget: Budget, already_saved: float, progress: Callable[[str], None]
    ) -> list[int]:
        """Chooses on estimates, counts the finalists, and chooses again until all are counted."""
        chosen: list[int] = []
        for scans in range(COUNTING_ROUNDS + 1 if self._candidates else 0):
            savings = self._savings()
            is_counted = np.array([grain in found.counted for found, grain in self._candidates])
            price = PRICE * (savings.max(axis=1).sum() + already_saved / self._scale)
            if scans == COUNTING_ROUNDS:
                savings[:, ~is_counted] = 0
            chosen = self._choose(savings, budget, float(price), chosen)
            if is_counted[chosen].all():
                break
            progress("Counting the rows of the best candidates")
            finalists = [self._candidates[at] for at in chosen + self._runners_up(savings, chosen)]
            for found in self._stars.values():
                found.count(dict.fromkeys(grain for each, grain in finalists if each is found))
        return chosen

    def _choose(self, savings: Floats, budget: Budget, price: float, start: list[int]) -> list[int]:
        rows, logged = self._rows(), savings[: len(self._logged)]
        for_the_log = choose(logged, rows, budget, price, start)
        for _ in range(3):
            chosen = choose(savings, rows, budget, price, start or for_the_log)
            if benefit(logged, chosen) >= KEPT_BENEFIT * benefit(logged, for_the_log):
                return chosen
            savings[len(logged) :] /= 3
        return for_the_log

    def _runners_up(self, savings: Floats, chosen: list[int]) -> list[int]:
        """What to fall back on if the chosen prove larger or smaller than estimated."""
        rows, found = self._rows(), []
        for leaving in sorted(chosen, key=lambda at: -rows[at])[: RUNNERS_UP // 2]:
            others = savings[:, [at for at in chosen if at != leaving]].max(axis=1, initial=0)
            gains = gains_over(others, savings, np.arange(len(others)))
            gains[chosen] = 0
            found += [int((gains * (rows <= rows[leaving] * share)).argmax()) for share in (0.7, 1)]
        return found

    def proposals(self, chosen: list[int]) -> list[Proposal]:
        offers = self._savings(chosen)[: len(self._logged)]
        proposals = []
        picked = [self._candidates[at] for at in chosen]
        for place, (found, grain) in enumerate(picked):
            taken = np.flatnonzero((offers[:, place] > 0) & (offers.argmax(axis=1) == place))
            needs = [need for row in taken for options in self._logged[row] for need in options]
            others = [g for f, g in picked if f is found and g != grain]
            proposals.append(found.proposal(grain, needs, others))
        return proposals

    def obstacles(self, chosen: list[int], budget: Budget) -> dict[Options, str]:
        rows = np.flatnonzero(self._savings(chosen)[: len(self._logged)].any(axis=1))
        served = {options for row in rows for options in self._logged[row]}
        room = budget.rows - self._rows()[chosen].sum() if len(chosen) < budget.rollups else None
        return {each: self._obstacle(each, room) for each in self._wishes if each not in served}

    def _obstacle(self, options: Sequence[Need], room: float | None) -> str:
        sized = [(self._stars[need.star], need) for need in options if need.star in self._stars]
        sizes = [
            (f.estimate(f.placed[need].grain), f.largest) for f, need in sized if need in f.placed
        ]
        blocked = [found.obstacles[need] for found, need in sized if need in found.obstacles]
        if blocked and not sizes:
            return blocked[-1]
        if sizes and all(rows > largest for rows, largest in sizes):
            return "its keys together make too many rows for a rollup"
        if sizes and room is None:
            return "it would take more rollups than --max-rollups allows"
        if sizes and all(rows > (room or 0) for rows, _ in sizes):
            return "the rows that --max-rows allows are better spent on other queries"
        return "it is too rare or too cheap to be worth a rollup"
