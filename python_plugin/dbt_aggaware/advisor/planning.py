"""From what queries need to the rollups to propose."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbt_aggaware.advisor.bases import Bases
from dbt_aggaware.advisor.candidates import Candidates, Limit
from dbt_aggaware.advisor.choice import Budget, Floats, benefit, choose
from dbt_aggaware.advisor.lattice import serves
from dbt_aggaware.advisor.needs import Need
from dbt_aggaware.advisor.stars import Proposal, Star
from dbt_aggaware.warehouse.connection import Connection

Options = tuple[Need, ...]
"""The ways to answer one block. The first stores no join, if any such way exists."""

USUAL_SHARE = 0.1
"""Of the bases' rows, which is the budget unless one is given."""
LARGEST_SHARE = 0.5
USUAL_ROLLUPS = 20
PRICE = 0.002
"""The share of all the work that a rollup must save to be worth its upkeep."""
LEAST_NOVELTY, MOST_NOVELTY = 0.05, 0.5
KEPT_BENEFIT = 0.97
"""How much of the benefit to the log itself must survive providing for similar queries."""
MOST_STARS = 24
MOST_ESTIMATES = 4000
COUNTING_ROUNDS = 3
RUNNERS_UP = 12


class Wish(NamedTuple):
    """All the demand for one block."""

    weight: float
    runs: int


class Plan(NamedTuple):
    proposals: list[Proposal]
    budget: Budget
    obstacles: dict[Options, str]
    """Why each of the other blocks is not provided for."""


def plan(
    wishes: Mapping[Options, Wish],
    already_saved: float,
    bases: Bases,
    connection: Connection,
    limits: tuple[int | None, int | None],
    progress: Callable[[str], None],
) -> Plan:
    """`limits` are those on rows and on rollups, where the user gave them."""
    max_rows, max_rollups = limits
    limit = Limit(max_rows, LARGEST_SHARE) if max_rows else Limit(np.inf, USUAL_SHARE)
    stars = _sized(wishes, bases, connection, limit, progress)
    base_rows = sum({star.table.relation: each.base_rows for star, each in stars.items()}.values())
    rows = max_rows or max(1, int(USUAL_SHARE * base_rows))
    budget = Budget(rows, max_rollups or USUAL_ROLLUPS)
    progress("Choosing")
    market = _Market(wishes, stars)
    chosen = market.settle(budget, already_saved, progress)
    return Plan(market.proposals(chosen), budget, market.obstacles(chosen, budget))


def _demand(wishes: Mapping[Options, Wish]) -> dict[Star, dict[Need, float]]:
    """The stars in most demand first."""
    demand: dict[Star, dict[Need, float]] = defaultdict(lambda: defaultdict(float))
    for options, wish in wishes.items():
        for need in options:
            demand[need.star][need] += wish.weight
    return dict(sorted(demand.items(), key=lambda entry: -sum(entry[1].values())))


def _sized(
    wishes: Mapping[Options, Wish],
    bases: Bases,
    connection: Connection,
    limit: Limit,
    progress: Callable[[str], None],
) -> dict[Star, Candidates]:
    """Scans each table, and then each join whose keys alone would make large rollups."""
    stars: dict[Star, Candidates] = {}
    least = PRICE * sum(wish.weight for wish in wishes.values())

    def is_cheap(need: Need) -> bool:
        found = stars.get(need.star)
        if found is None or need not in found.grains:
            return False
        return found.estimate(found.grains[need]) <= min(found.largest, found.base_rows / 10) / 10

    for has_joins in (False, True):
        demand = _demand({o: wish for o, wish in wishes.items() if not is_cheap(o[0])})
        for star, needs in _demand(wishes).items():
            is_wanted = sum(demand.get(star, {}).values()) > least
            if is_wanted and (len(star.joins) > 1) == has_joins and len(stars) < MOST_STARS:
                progress(f"Sizing {' with '.join(join.source.alias for join in star.joins)}")
                stars[star] = Candidates(connection, star, needs, bases.rows(star.table), limit)
    return stars


def _novelty(wishes: Mapping[Options, Wish]) -> float:
    """Good and Turing's estimate of the share of queries to come that want a new grain."""
    runs: Counter[object] = Counter()
    for options, wish in wishes.items():
        runs[options[0].star, frozenset(options[0].keys)] += wish.runs
    seen_once = sum(count == 1 for count in runs.values()) / max(1, runs.total())
    return min(MOST_NOVELTY, max(LEAST_NOVELTY, seen_once))


class _Market:
    """Every candidate against every demand: first those of the log, then similar ones."""

    def __init__(self, wishes: Mapping[Options, Wish], stars: Mapping[Star, Candidates]) -> None:
        self._wishes, self._stars = list(wishes), stars
        demand, novelty = _demand(wishes), _novelty(wishes)
        total = sum(sum(demand[star].values()) for star in stars)
        self._candidates: list[tuple[Candidates, int]] = []
        similar = {}
        for star, found in stars.items():
            effort = max(200, int(MOST_ESTIMATES * sum(demand[star].values()) / total))
            # A block that can be answered two ways is still one block.
            own = defaultdict[Need, float](float)
            for options, wish in wishes.items():
                for need in (need for need in options if need.star is star):
                    own[need] += wish.weight / len(options)
            similar[star] = found.explore(own, novelty, effort)
            self._candidates += [(found, grain) for grain in found.sizes]

        weights = [wish.weight for wish in wishes.values()]
        weights += [weight for each in similar.values() for weight in each.values()]
        self._weights = np.array(weights, np.float32)[:, None] / (sum(weights) or 1)
        self._scale = sum(weights) or 1
        # For each demand and candidate, what a stored row costs to read; or 0 if it cannot serve.
        self._reading = np.zeros((len(weights), len(self._candidates)), np.uint8)
        row, column = len(wishes), 0
        for star, found in stars.items():
            grains = list(found.sizes)
            block = self._reading[:, column : column + len(grains)]
            block[row : row + len(similar[star])] = serves(grains, list(similar[star]))
            known = [(at, n) for at, o in enumerate(wishes) for n in o if n in found.grains]
            served = serves(grains, [found.grains[need] for _, need in known])
            for (at, need), each in zip(known, served, strict=True):
                costs = (measure.reading_cost for measure in need.measures)
                block[at] = each * min(255, max(costs, default=1))
            row, column = row + len(similar[star]), column + len(grains)

    def _rows(self) -> Floats:
        return np.array([found.sizes[grain] for found, grain in self._candidates], float)

    def _savings(self) -> Floats:
        """The share of each demand's work that is spared, times its weight."""
        bases = np.array([found.base_rows for found, _ in self._candidates], float)
        fits = self._rows() <= [found.largest for found, _ in self._candidates]
        left = self._reading * np.where(fits, self._rows() / bases, 1).astype(np.float32)
        savings: Floats = np.where(self._reading > 0, np.maximum(0, 1 - left), 0) * self._weights
        return savings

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
        rows, logged = self._rows(), savings[: len(self._wishes)]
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
            gains = np.maximum(savings - others[:, None], 0).sum(axis=0)
            gains[chosen] = 0
            found += [int((gains * (rows <= rows[leaving] * share)).argmax()) for share in (0.7, 1)]
        return found

    def proposals(self, chosen: list[int]) -> list[Proposal]:
        logged = self._savings()[: len(self._wishes), chosen]
        proposals = []
        for place, at in enumerate(chosen):
            found, grain = self._candidates[at]
            taken = np.flatnonzero((logged[:, place] > 0) & (logged.argmax(axis=1) == place))
            served = [n for wish in taken for n in self._wishes[wish] if n.star is found.star]
            proposals.append(found.proposal(grain, served))
        return proposals

    def obstacles(self, chosen: list[int], budget: Budget) -> dict[Options, str]:
        is_served = (self._savings()[: len(self._wishes), chosen] > 0).any(axis=1)
        room = budget.rows - self._rows()[chosen].sum() if len(chosen) < budget.rollups else 0
        return {
            options: self._obstacle(options, room)
            for options, served in zip(self._wishes, is_served, strict=True)
            if not served
        }

    def _obstacle(self, options: Sequence[Need], room: float) -> str:
        sized = [(self._stars[need.star], need) for need in options if need.star in self._stars]
        sizes = [(f.estimate(f.grains[need]), f.largest) for f, need in sized if need in f.grains]
        blocked = [found.obstacles[need] for found, need in sized if need in found.obstacles]
        if blocked and not sizes:
            return blocked[-1]
        if sizes and all(rows > largest for rows, largest in sizes):
            return "its keys together make too many rows for a rollup"
        if sizes and all(rows > room for rows, _ in sizes):
            return "the budget is better spent on other queries"
        return "it is too rare or too cheap to be worth a rollup"
