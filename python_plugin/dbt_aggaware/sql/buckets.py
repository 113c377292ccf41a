"""Proves that a term is constant on each time bucket, so that the bucket can stand for the time.

year(t + INTERVAL 3 MONTH)    is constant on each quarter of t
t >= DATE '2024-05-01'        is constant on each month of t
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta

from dbt_aggaware.dialects.base import Dialect
from dbt_aggaware.sql.constants import instant_of, time_of
from dbt_aggaware.sql.grains import GRAINS, floor, kept_by_shift, nests
from dbt_aggaware.sql.inference import conversion_subject, may_keep_offset, type_of
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.terms import MIRRORED, Term, replace
from dbt_aggaware.sql.time_functions import Shift, interval_of, reading_of, shift_of, unit_of
from dbt_aggaware.sql.types import Type
from dbt_aggaware.sql.zones import Zone, is_utc

Accepts = Callable[[str], bool]
Buckets = Callable[[Term, Accepts], Term | None]
"""The start of a time's bucket, if it is stored at a grain that is accepted."""


def bucket_of(key: Term, dialect: Dialect) -> tuple[Term, str] | None:
    """The time and the grain, if `key` is the start of a bucket."""
    grain = None
    while True:
        reading = reading_of(key, dialect)
        if reading and reading.truncates and (grain is None or nests(reading.grain, grain)):
            grain, key = grain or reading.grain, key.args[reading.position]
        elif reading and reading.truncates and grain and nests(grain, reading.grain):
            grain, key = reading.grain, key.args[reading.position]
        elif _is_relabelled(key, dialect):
            key = key.args[0]
        else:
            # DuckDB rounds nanoseconds before it truncates, at times into the next day.
            of = type_of(key, dialect)
            is_plain = of.is_time and (of.digits or 0) <= dialect.timestamp_digits
            return (key, grain) if grain and is_plain else None


def _is_relabelled(term: Term, dialect: Dialect) -> bool:
    """A cast between time types that leaves the clock reading as it is."""
    if term.op != "cast" or term.value.kind not in ("timestamp", "zoned"):
        return False
    before = type_of(term.args[0], dialect)
    is_as_fine = (term.value.digits or 0) >= (before.digits or dialect.timestamp_digits)
    return before.kind == "date" or (before.kind == term.value.kind and is_as_fine)


def smallest_step(of: Type) -> timedelta | None:
    if of.kind == "date":
        return timedelta(days=1)
    is_whole = of.is_time and of.digits is not None and of.digits <= 6
    return timedelta(microseconds=10 ** (6 - (of.digits or 0))) if is_whole else None


class Bucketing:
    def __init__(
        self,
        dialect: Dialect,
        buckets: Buckets,
        translate: Callable[[Term], Term],
        zone: Zone,
    ) -> None:
        self._dialect = dialect
        self._buckets = buckets
        self._translate = translate
        self.zone = zone

    def on_buckets(self, term: Term) -> Term | None:
        """`term` over stored buckets, if its outermost operation is constant on them."""
        op, name, _ = term
        if op == "is null":
            return self._replaced(term, 0, lambda _: True)
        if op in MIRRORED:
            return self._bound(term, 0, op) or self._bound(term, 1, MIRRORED[op])
        if reading := reading_of(term, self._dialect):
            return self._replaced(term, reading.position, lambda g: nests(g, reading.grain))
        if (bare := self._without_utc(term)) and (found := self.on_buckets(bare)):
            return found._replace(args=(*found.args, term.args[-1]))
        if op == "call" and name in self._dialect.day_differences:
            return self._difference(term)
        return self._by_day_arithmetic(term) if op in ("+", "-") else None

    def _without_utc(self, term: Term) -> Term | None:
        """BigQuery's `DATE(t, 'UTC')` as `DATE(t)`, in a session where they are the same."""
        takes_zone = term.op == "call" and term.value in self._dialect.take_zone_last
        is_named = takes_zone and term.args[1:] and term.args[-1].op == "string"
        is_same = is_named and is_utc(term.args[-1].value) and self.zone.is_utc()
        return term._replace(args=term.args[:-1]) if is_same else None

    def _replaced(self, term: Term, position: int, accepts: Accepts) -> Term | None:
        standin = self.standin(term.args[position], accepts)
        if standin is None:
            return None
        args = [standin if at == position else self._translate(a) for at, a in enumerate(term.args)]
        return Term(term.op, term.value, tuple(args))

    def standin(self, time: Term, accepts: Accepts) -> Term | None:
        """A term that lies in the same bucket as `time`, for a grain that is accepted."""
        if start := self._buckets(time, accepts):
            return start
        if not time.args:
            return None
        reading = reading_of(time, self._dialect)
        if reading and reading.truncates:
            # Either the truncation's own value is known, or it keeps the buckets that matter.
            return self._replaced(
                time,
                reading.position,
                lambda g: nests(g, reading.grain) or (nests(reading.grain, g) and accepts(g)),
            )
        if _is_relabelled(time, self._dialect) or self._is_relabelled_in_utc(time):
            return self._replaced(time, 0, accepts)
        if (position := self._converted_to_itself(time)) is not None:
            return self._replaced(time, position, accepts)
        if shift := shift_of(time, self._dialect):
            if (
                type_of(time.args[shift.position], self._dialect).kind == "zoned"
                and not self.zone.is_utc()
            ):
                return None
            return self._replaced(
                time,
                shift.position,
                lambda g: any(
                    accepts(h) and (k := _kept(h, shift)) and nests(g, k) for h in GRAINS
                ),
            )
        return None

    def _is_relabelled_in_utc(self, time: Term) -> bool:
        types = [type_of(each, self._dialect) for each in (time, time.args[0])]
        is_across = {each.kind for each in types} == {"timestamp", "zoned"}
        return (
            time.op == "cast"
            and is_across
            and types[0].digits == types[1].digits
            and self.zone.is_utc()
        )

    def _converted_to_itself(self, time: Term) -> int | None:
        """The subject's position, if `time` converts it from UTC to UTC."""
        position = conversion_subject(time)
        zones = [arg for at, arg in enumerate(time.args) if at != position]
        if position is None or not all(z.op == "string" and is_utc(z.value) for z in zones):
            return None
        kinds = {type_of(each, self._dialect).kind for each in (time, time.args[position])}
        return (
            position
            if kinds == {"timestamp"} or ("zoned" in kinds and self.zone.is_utc())
            else None
        )

    def _bound(self, comparison: Term, position: int, op: str) -> Term | None:
        if op in ("=", "<>"):
            return None
        time, bound = comparison.args[position], comparison.args[1 - position]
        of = type_of(time, self._dialect)
        if not of.is_time:
            return None
        moment = self.moment(bound, of)
        if op in (">", "<="):
            step = smallest_step(of)
            if not (moment and step and moment.year < 9999):
                return None
            moment = (floor(moment, "day") or moment if of.kind == "date" else moment) + step
        if moment:
            return self._replaced(
                comparison, position, lambda g: _starts(moment, g) and self.is_clear(moment, of)
            )
        return self._replaced(
            comparison, position, lambda g: self.is_aligned(bound, g) and self.is_steady(g, of)
        )

    def is_clear(self, reading: datetime, of: Type) -> bool:
        """Whether a reading of the clock is one value of this type."""
        return of.kind != "zoned" or self.zone.shows_once(reading)

    def is_steady(self, grain: str, of: Type) -> bool:
        """Whether the start of every bucket is."""
        if of.kind != "zoned":
            return True
        return self.zone.never_repeats_midnight() if nests("day", grain) else self.zone.is_utc()

    def moment(self, bound: Term, of: Type) -> datetime | None:
        """What the session's clock reads at a constant bound on a time of this type."""
        bound = self._without_utc(bound) or bound
        is_zoned = of.kind == "zoned" or type_of(bound, self._dialect).kind == "zoned"
        instant = instant_of(bound) if is_zoned else None
        moment = self.zone.reading_at(instant) if instant else time_of(bound, of, self._dialect)
        return moment if moment and self.is_clear(moment, of) else None

    def is_aligned(self, bound: Term, grain: str) -> bool:
        """Whether `bound` is the start of a bucket, whatever its value."""
        dialect, bound = self._dialect, self._without_utc(bound) or bound
        if moment := time_of(bound, Type("zoned"), dialect):
            return _starts(moment, grain) and self.zone.shows_once(moment)
        if nests(grain, "day") and type_of(bound, dialect).kind == "date":
            return True
        if reading := reading_of(bound, dialect):
            if not reading.truncates or may_keep_offset(bound, dialect):
                return False
            inner = bound.args[reading.position]
            return nests(grain, reading.grain) or (
                nests(reading.grain, grain) and self.is_aligned(inner, grain)
            )
        if bound.op == "cast" and bound.value.is_time:
            return self.is_aligned(bound.args[0], grain)
        if bound.op == "call" and bound.value in ("timestamp", "datetime") and len(bound.args) == 1:
            return self.is_aligned(bound.args[0], grain)
        shift = shift_of(bound, dialect)
        if shift is None or _kept(grain, shift) != grain:
            return False
        is_calendar_step = shift.unit not in ("second", "minute", "hour") and bound.op != "call"
        is_date = type_of(bound.args[shift.position], dialect).kind == "date"
        is_safe = shift.on_the_clock or is_date or is_calendar_step or self.zone.is_utc()
        return is_safe and self.is_aligned(bound.args[shift.position], grain)

    def _difference(self, term: Term) -> Term | None:
        at = self._dialect.day_differences[term.value]
        unit = "day" if at is None else unit_of(term.args[at], self._dialect)
        if unit not in ("day", "month", "quarter", "year") or len(term.args) != 2 + (
            at is not None
        ):
            return None
        args = [
            self.standin(arg, lambda grain: nests(grain, "day")) or self._translate(arg)
            for arg in term.args
        ]
        return Term(term.op, term.value, tuple(args))

    def _by_day_arithmetic(self, term: Term) -> Term | None:
        """`day - day_of_month` is constant on a month, and `day - day_of_week` on a week."""
        try:
            weights = _linear_in_days(term, 1, self._dialect)
        except Miss:
            return None
        days = [time for (time, part), weight in weights.items() if part is None and weight == 1]
        if len(weights) != 2 or len(days) != 1:
            return None
        grains = [g for part, g in _RESTARTS_EACH.items() if weights.get((days[0], part)) == -1]
        start = self.standin(days[0], lambda grain: nests(grain, grains[0])) if grains else None
        return start and replace(term, {days[0]: start}.get)


_RESTARTS_EACH = {
    "day": "month",
    "day_of_year": "year",
    "iso_day_of_week": "week",
    "day_of_week": "sunday_week",
}


def _linear_in_days(
    term: Term, weight: int, dialect: Dialect
) -> dict[tuple[Term, str | None], int]:
    """A sum of days as weights on (time, None) for its date and (time, part) for its parts."""
    op, value, args = term
    reading = reading_of(term, dialect)
    if op == "number" or (op == "interval" and args[0].op == "number" and value == "day"):
        return {}
    if reading and (reading.part or (reading.truncates and reading.grain == "day")):
        time = args[reading.position]
        while (inner := reading_of(time, dialect)) and inner.truncates and inner.grain == "day":
            time = time.args[inner.position]
        return {(time, reading.part): weight}
    if op == "column" and type_of(term, dialect).kind == "date":
        return {(term, None): weight}
    if (op == "interval" and value == "day") or (op == "cast" and value.kind == "integer"):
        return _linear_in_days(args[0], weight, dialect)
    if op == "*" and _ONE_DAY in args:
        return _linear_in_days(args[1 - args.index(_ONE_DAY)], weight, dialect)
    if op not in ("+", "-", "neg"):
        raise Miss("not a sum of days")
    total: dict[tuple[Term, str | None], int] = {}
    for at, arg in enumerate(args):
        sign = -1 if op == "neg" or (op == "-" and at) else 1
        for key, each in _linear_in_days(arg, sign * weight, dialect).items():
            total[key] = total.get(key, 0) + each
    return total


_ONE_DAY = Term("interval", "day", (Term("number", "1"),))


def _kept(grain: str, shift: Shift) -> str | None:
    step = interval_of(shift)
    # An amount that is not spelt out may be a fraction of its unit.
    return (
        kept_by_shift(grain, *step)
        if step
        else None
        if not shift.is_whole
        else kept_by_shift(grain, 1, shift.unit)
    )


def _starts(moment: datetime, grain: str) -> bool:
    return moment.year > 1 and floor(moment, grain) == moment
