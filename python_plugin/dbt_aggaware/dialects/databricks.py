"""Databricks."""

from __future__ import annotations

import re

from sqlglot import exp

from dbt_aggaware.dialects import vocabulary
from dbt_aggaware.dialects.base import Dialect
from dbt_aggaware.dialects.sketches.databricks import KLL_TYPES, SKETCHES
from dbt_aggaware.dialects.vocabulary import meanings, words
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.terms import Term
from dbt_aggaware.sql.types import Type


def _kll(*verbs: str) -> list[str]:
    return [f"kll_{verb}_{of}" for verb in verbs for of in KLL_TYPES]


class Databricks(Dialect):
    name = "databricks"
    outputs_keep_typed_case = True

    scalars = vocabulary.SCALARS | words("""
        approx_top_k_estimate bitmap_bit_position bitmap_bucket_number bitmap_count bround contains
        endswith equal_null from_utc_timestamp hash hll_sketch_estimate isnan make_date
        months_between nanvl nullifzero nvl2 pmod sha2 startswith theta_sketch_estimate
        timestampdiff to_timestamp to_utc_timestamp try_divide xxhash64 zeroifnull
    """).union(_kll("sketch_get_n", "sketch_get_quantile"))
    aggregates = vocabulary.AGGREGATES | words("""
        approx_top_k_accumulate approx_top_k_combine bitmap_construct_agg bitmap_or_agg
        hll_sketch_agg hll_union_agg percentile theta_sketch_agg theta_union_agg
    """).union(_kll("sketch_agg", "merge_agg"))
    synonyms = vocabulary.SYNONYMS | meanings(
        avg="mean",
        bool_and="every",
        coalesce="nvl",
        percentile_approx="approx_percentile",
        stddev_samp="std",
        substring="substr",
        **{"if": "iff"},
    )
    estimators = words("approx_count_distinct approx_top_k percentile_approx")
    array = "ARRAY({})"
    sketches = SKETCHES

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
