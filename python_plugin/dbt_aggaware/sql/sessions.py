"""What a term's value depends on besides its columns: the clock, and the session's settings."""

from __future__ import annotations

from collections.abc import Iterable

from dbt_aggaware.dialects.base import Dialect
from dbt_aggaware.sql.inference import conversion_subject, type_of
from dbt_aggaware.sql.terms import Term, subterms
from dbt_aggaware.sql.time_functions import unit_of
from dbt_aggaware.sql.types import UNKNOWN, Type

_RELATIVE_TIMES = frozenset({"now", "today", "yesterday", "tomorrow"})
_ZONE_FREE = frozenset({"is null", "aggregate"})
_MAKE_ZONED = ("to_timestamp", "timezone", "convert_timezone", "timestamp", "from_unixtime")
_UTC = frozenset({"utc", "etc/utc", "gmt", "etc/gmt", "z", "+00:00", "uct", "zulu"})


def depends_on_clock(terms: Iterable[Term]) -> bool:
    return any(
        term.op == "clock"
        or (term.op == "string" and term.value.strip().lower().partition(" ")[0] in _RELATIVE_TIMES)
        for term in subterms(terms)
    )


def settings_needed(terms: list[Term], dialect: Dialect, kept_as: Type = UNKNOWN) -> frozenset[str]:
    """The fields of Session that the terms depend on."""
    needed = set()
    if kept_as.kind == "zoned" and terms[0].op not in ("column", "aggregate"):
        needed.add("time_zone")
    for term in subterms(terms):
        # AT TIME ZONE names the zone that it reads an instant in.
        is_free = term.op in _ZONE_FREE or (term.op == "form" and conversion_subject(term) == 0)
        if not is_free and any(_is_zoned(arg, dialect) for arg in term.args):
            needed.add("time_zone")
        if term.op == "cast" and term.value.kind == "zoned":
            needed.add("time_zone")
        if dialect.weeks_follow_session:
            part = dialect.parts.get(term.value) if term.op == "call" else unit_of(term, dialect)
            if part and part.startswith("session_"):
                needed.add("week_start")
    return frozenset(needed)


def _is_zoned(term: Term, dialect: Dialect) -> bool:
    if conversion_subject(term) is not None:
        return type_of(term, dialect).kind != "timestamp"
    if term.op == "call":
        return term.value in _MAKE_ZONED
    return term.op in ("column", "aggregate") and type_of(term, dialect).kind == "zoned"


def is_utc(zone: str | None) -> bool:
    return zone is not None and zone.lower() in _UTC
