"""Databricks."""

from __future__ import annotations

import re

from sqlglot import exp

from dbt_aggaware.dialects import vocabulary
from dbt_aggaware.dialects.base import Dialect, Sketch
from dbt_aggaware.dialects.vocabulary import meanings, words
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.terms import Term
from dbt_aggaware.sql.types import Type

_DISTINCT_COUNTS = ("approx_count_distinct(_x)", "count(distinct _x)")


class Databricks(Dialect):
    name = "databricks"
    outputs_keep_typed_case = True

    scalars = vocabulary.SCALARS | words("""
        contains endswith from_utc_timestamp hash hll_sketch_estimate make_date nvl2 startswith
        to_timestamp to_utc_timestamp try_divide xxhash64 timestampdiff
    """)
    aggregates = vocabulary.AGGREGATES | words("hll_sketch_agg hll_union_agg percentile")
    synonyms = vocabulary.SYNONYMS | meanings(coalesce="nvl", avg="mean")
    promised_error = {"approx_count_distinct": 0.05}  # noqa: RUF012
    array = "ARRAY({})"
    sketches = tuple(
        Sketch(
            build=build,
            merge="hll_union_agg(_s, true)",
            answers=dict.fromkeys(_DISTINCT_COUNTS, "hll_sketch_estimate(_s)"),
            error=0.0163,
            size=("_p", 12, True),
        )
        for build in ("hll_sketch_agg(_x)", "hll_sketch_agg(_x, _p)")
    )

    units = vocabulary.UNITS | meanings(year="yyyy yy", month="mm mon", day="dd")
    unit_words = {"timestampadd": 0, "timestampdiff": 0}  # noqa: RUF012
    to_date = words("date to_date")
    parts = vocabulary.PART_FUNCTIONS | meanings(month_end="last_day", week="weekofyear")
    formats = {"date_format": (1, 0)}  # noqa: RUF012
    format_fields = (
        ("[-/ .,:]|'[^']*'", ""),
        ("y+", "year"),
        ("[Qq]+", "quarter"),
        ("[ML]+", "month"),
        ("[dDE]+", "day"),
        ("H+", "hour"),
        ("m+", "minute"),
    )
    shifts = {"timestampadd": (0, 1, 2, 1)}  # noqa: RUF012
    interval = "INTERVAL {count} {unit}"

    overflow_is_an_error = False
    safe_scale = 6

    def unaliased_name(self, text: str, node: exp.Expr) -> str | None:
        simple = re.fullmatch(r"(?i)(sum|min|max|avg|count)\(\s*(?:\w+\.)?(\w+|\*)\s*\)", text)
        if simple:
            return f"{simple[1].lower()}({simple[2].replace('*', '1')})"
        return super().unaliased_name(text, node)

    def sum_type(self, of: Type) -> Type | None:
        if of.kind == "decimal" and of.digits is not None and of.scale is not None:
            return self.decimal(of.digits + 10, of.scale)
        return {"integer": self.type("BIGINT"), "float": self.type("DOUBLE")}.get(of.kind)

    def quotient_type(self, dividend: Type, divisor: Type) -> Type | None:
        if dividend.kind == divisor.kind == "integer":
            return self.type("DOUBLE")
        return super().quotient_type(dividend, divisor)

    def truncation_type(self, function: str, of: Type) -> Type:
        return self.type("TIMESTAMP")

    def is_float_statistic(self, of: Type) -> bool:
        return of.kind in ("integer", "float")

    def exact_average(self, total: Term, count: Term, of: Type) -> Term:
        if of.digits is None or of.scale is None or of.digits > 24:
            raise Miss("the type of an average of {} is not known", total)
        quotient = super().exact_average(total, count, of)
        return Term("cast", self.decimal(of.digits + 4, of.scale + 4), (quotient,))


DIALECT = Databricks()
