"""Random keys, predicates and aggregates over given terms. «Marked» literals may be bound."""

from datetime import timedelta
from typing import NamedTuple

from properties.data import DECIMALS, NUMBERS, OFFSETS, WORDS, literal
from properties.terms import (
    COARSER,
    FUNCTIONS,
    NUMERIC,
    TEMPORAL,
    TIME_FUNCTIONS,
    Term,
    bucket,
    for_dialect,
    operand,
)

FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>"}
NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "<>", "<>": "="}
COMPARISONS = [
    *(f"{{x}} {operator} {{a}}" for operator in FLIPPED for _ in range(2)),
    *("{a} < {x}", "{x} between {a} and {b}", "{x} not between {a} and {b}"),
    *("{x} in ({a}, {b})", "{x} in ({a}, {b}, null)", "{x} not in ({a}, {b})"),
    *("{x} not in ({a}, null)", "{x} is null", "{x} is not null", "not {x} is null"),
    *("{x} is distinct from {a}", "{x} is not distinct from {a}", "({x} <> {a} or {x} is null)"),
    "coalesce({x}, {a}) = {b}",
]
CONSTANTS = ["1 = 1", "true", "'a' = 'a'", "1 = 0", "(1 = 0 or 2 < 1)", "null is null"]
CLOCK_BOUNDS = [
    *("current_date", "current_date - 7", "current_date - interval '1 day'"),
    *("cast(now() + interval '-1 day' as date)", "date_trunc('month', current_date)"),
    *("date_trunc('week', now()) - interval '7 days'", "current_date - interval '6 hours'"),
]
SPREADS = ["var_pop({})", "var_samp({})", "stddev_pop({})", "stddev_samp({})", "stddev({})"]
RARE_AGGREGATES = [
    *("sum(distinct {})", "avg(distinct {})", "duckdb:median({})", "duckdb:entropy({})"),
    *("length(string_agg(cast({} as text), ''))", "count(distinct ({}, 1))"),
    *("duckdb:count_if({} > 1)", "duckdb:arg_max({}, {})", "duckdb:mean({})"),
    *("bit_xor(cast({} as integer))", "bit_or(cast({} as integer))"),
    "percentile_disc(0.5) within group (order by {})",
]
LINEAR = [
    *("{0} * 2", "-{0}", "{0} + 1", "3 * {0} - 1", "{0} / 2", "{0} * 0.5", "coalesce({0}, 0)"),
    *("coalesce({0}, 1)", "cast({0} as bigint)", "cast({0} as decimal(22,4))", "round({0})"),
]


def _family(term):
    """Terms of one family compare with each other."""
    return next((kinds for kinds in (NUMERIC, TEMPORAL) if term.kind in kinds), term.kind)


class Measure(NamedTuple):
    call: str
    """Such as `sum({})`."""
    argument: Term | None = None
    exact: bool = True
    """Whether it is the same to the last digit, in whatever order rows are added."""

    @property
    def sql(self):
        return self.over(self.argument.sql) if self.argument else self.call

    @property
    def numeric(self):
        keeps_kind = "min(" in self.call or "max(" in self.call or "bool_" in self.call
        return not (keeps_kind and self.argument) or self.argument.kind in NUMERIC

    def over(self, sql):
        return self.call.replace("{}", sql)


class Expressions:
    def __init__(self, random, dialect, edges, *, careless=True):
        self.careless = careless
        self.random = random
        self.dialect = dialect
        self.edges = edges

    def chance(self, probability):
        return self.random.random() < probability

    def strays(self, probability):
        """Whether to choose something that the rollup may well be unable to answer."""
        return self.careless and self.chance(probability)

    def pick(self, options):
        return self.random.choice(options)

    def template(self, templates):
        return self.pick(for_dialect(self.dialect, templates))

    def some(self, options, sizes):
        return self.random.sample(options, min(len(options), self.pick(sizes)))

    def function_of(self, term):
        """`term` itself, or something that depends on it alone."""
        if term.kind in TEMPORAL:
            return self._function_of_time(term)
        if self.chance(0.7):
            return term
        template, kind = self.template(FUNCTIONS[term.kind])
        return Term(template.format(operand(term.sql)), kind)

    def _function_of_time(self, term):
        if self.chance(0.3):
            return term
        column = term.column or term.sql
        grain = self.pick(COARSER["raw" if self.strays(0.2) else term.grain])
        if grain != "raw" and self.chance(0.45):
            return bucket(column, grain, as_date=grain in COARSER["day"] and self.chance(0.3))
        template, kind = self.template(TIME_FUNCTIONS[grain])
        return Term(template.format(column), kind)

    def value(self, kind):
        if kind in TEMPORAL:
            return self.instant("day" if kind == "date" else "raw")
        if kind == "text":
            return f"«{literal(self.pick(WORDS))}»"
        if kind == "bool":
            return self.pick(["true", "false"])
        whole = self.chance(0.9 if kind in ("int", "big") else 0.4)
        return f"«{self.pick(NUMBERS if whole else DECIMALS)}»"

    def instant(self, grain):
        """A time that starts a bucket of `grain`, in one of many spellings."""
        if self.strays(0.07):
            return self.pick(CLOCK_BOUNDS)
        moment = self.pick(self.edges)
        if grain in ("raw", "minute", "hour"):
            hours = timedelta(hours=self.pick([0, 1, 5, 6]))
            moment += self.pick(OFFSETS) if grain == "raw" else hours
            return self.pick(
                ["«timestamp '{}'»", "«'{}'»", "cast('{}' as timestamp)", "timestamptz '{}+00'"]
            ).format(moment)
        if self.chance(0.15):
            return f"date_trunc('{grain}', timestamp '{moment + self.pick(OFFSETS)}')"
        day = moment.date()
        day = {
            "day": day,
            "week": day - timedelta(day.weekday()),
            "month": day.replace(day=1),
            "quarter": day.replace(day=1, month=(day.month - 1) // 3 * 3 + 1),
            "year": day.replace(day=1, month=1),
        }[grain]
        spellings = ["«date '{}'»", "«'{}'»", "«timestamp '{} 00:00:00'»"] * 3 + [
            *("'{}'::date", "'{} 00:00:00.000000'", "timestamptz '{} 00:00:00+00'"),
            *("date '{}' + interval '1 month'", "date '{}' - 1", "timestamp '{} 00:00:00+05:30'"),
        ]
        return self.pick(spellings).format(day)

    def time_range(self, term):
        """Bounds on the column under a bucket: on its edges, or cutting through it."""
        grain = "raw" if self.strays(0.4) else term.grain
        low, high = self.instant(grain), self.instant(grain)
        shape = self.pick(
            ["{x} >= {a}", "{x} < {b}", "{x} >= {a} and {x} < {b}", "{a} <= {x}"] * 3
            + ["{x} > {a}", "{x} <= {b}", "{x} between {a} and {b}", "{x} = {a}"]
            + ["cast({x} as date) between {a} and {b}", "cast({x} as date) <= {b}"]
            + ["({x} < {a} or {x} >= {b})", "({x} >= {a} or {x} is null)", "not {x} < {a}"]
        )
        return shape.format(x=term.column or term.sql, a=low, b=high)

    def predicate(self, terms, depth=2):
        if not terms or self.chance(0.03):
            return self.pick(CONSTANTS)
        if depth and self.chance(0.2):
            shape = self.pick(
                ["({0} or {1})", "({0} and {1})", "not ({0})", "not ({0} and {1})"] * 2
                + ["({0}) is not true", "({0}) is null", "({0}) is false", "({0} or not ({0}))"]
            )
            return shape.format(*(self.predicate(terms, depth - 1) for _ in range(2)))
        term = self.pick(terms)
        if term.kind in TEMPORAL and self.chance(0.7):
            return self.time_range(term)
        term = self.function_of(term)
        x = operand(term.sql)
        twins = [other for other in terms if _family(other) == _family(term) and other != term]
        if twins and self.chance(0.12):
            return f"{x} {self.pick([*FLIPPED, '=', '='])} {operand(self.pick(twins).sql)}"
        if term.kind == "bool":
            return self.pick(["{}", "not {}", "{} is not true", "{} = false", "{} is null"]).format(
                x
            )
        if term.kind == "text" and self.chance(0.15):
            return f"{x} {self.pick(['like', 'ilike', 'not like'])} 'p%'"
        return self.pick(COMPARISONS).format(x=x, a=self.value(term.kind), b=self.value(term.kind))

    def restated(self, predicate, terms):
        """A predicate that equals or implies `predicate`, or very nearly does."""
        if not self.strays(0.7):
            return predicate
        x, _, rest = predicate.partition(" ")
        operator, _, value = rest.partition(" ")
        kind = next((term.kind for term in terms if term.sql == x), None)
        if kind and operator in FLIPPED and " and " not in value:
            other = self.value(kind)
            return self.pick(
                [
                    f"{value} {FLIPPED[operator]} {x}",
                    f"not ({x} {NEGATED[operator]} {value})",
                    f"({x} {NEGATED[operator]} {value}) is not true",
                    f"{x} {operator} {other}",
                    f"{x} {self.pick(list(FLIPPED))} {value}",
                    f"{x} in ({value}, {other})",
                    f"{x} = {other}",
                    f"{x} between {value} and {other}",
                ]
            )
        shape = self.pick(
            ["not (not ({0}))", "({0}) is true", "({0}) is not false", "({0} or {1})"]
        )
        return shape.format(predicate, self.predicate(terms))

    def stored_measures(self, term):
        """Aggregates of `term` that a rollup might keep."""
        calls = [["count({})"], ["count(distinct {})"], ["min({})", "max({})"]]
        if term.kind == "bool":
            calls[2] = ["bool_or({})", "bool_and({})"]
        if term.kind in NUMERIC:
            calls += [["sum({})"], ["avg({})"], ["coalesce(sum({}), 0)"]]
            calls += [["sum({})", "count({})"], ["sum({})", "count({})", "min({})", "max({})"]] * 4
        if term.kind in ("int", "float", "decimal"):
            calls += [["sum({})", "count({})", "var_pop({})"]] * 2
        return [self._measure(call, term) for call in self.pick(calls)]

    def aggregate_of(self, term):
        """Any aggregate of `term`."""
        calls = ["count({})", "count(distinct {})"]
        calls += ["bool_or({})", "bool_and({})"] if term.kind == "bool" else ["min({})", "max({})"]
        if term.kind in NUMERIC:
            calls += ["sum({})", "sum({})", "avg({})"]
        if term.kind in ("int", "decimal") and self.chance(0.2):
            calls = for_dialect(self.dialect, SPREADS + RARE_AGGREGATES)
        return self._measure(self.pick(calls), term)

    def measure_from(self, stored, keys):
        """An aggregate that `stored` measures and `keys` can probably give."""
        if not stored or self.chance(0.2):
            if keys and self.chance(0.7):
                return self.aggregate_of(self.function_of(self.pick(keys)))
            calls = ["count(*)", "count(1)", "sum(1)", "min(1)", "count(*) / 2", "sum(2.5)"]
            return Measure(self.pick(calls))
        measure = self.pick(stored)
        term = measure.argument
        if term and self.strays(0.12):
            return self.aggregate_of(term)
        if measure.call == "var_pop({})":
            measure = self._measure(self.pick(SPREADS), term)
        elif measure.call == "sum({})" and self.chance(0.3):
            measure = self._measure("avg({})", term)
        if term and term.kind in NUMERIC and self.chance(0.15):
            measure = self._scaled(measure, keys)
        if keys and self.chance(0.2):
            measure = self.conditional(measure, self.predicate(keys, 1))
        return self._finished(measure) if measure.numeric and self.chance(0.15) else measure

    def conditional(self, measure, condition):
        term = measure.argument
        if self.chance(0.3) and measure.call.count("(") == 1:
            return measure._replace(call=f"{measure.call} filter (where {condition})")
        if not term:
            call, ending = self.pick([("count", "end"), ("sum", "else 0 end"), ("sum", "end")])
            return Measure(call + "({})", Term(f"case when {condition} then 1 {ending}", "int"))
        otherwise = self.pick(["", " else 0", " else 1"]) if term.kind in NUMERIC else ""
        sql = f"case when {condition} then {term.sql}{otherwise} end"
        return measure._replace(argument=Term(sql, term.kind))

    def _scaled(self, measure, keys):
        term = measure.argument
        factors = [key for key in keys if key.kind in ("int", "decimal")]
        templates = LINEAR + ["cast({0} as double precision)"] * (term.kind != "big")
        if factors and self.chance(0.4):
            templates = [f"{{0}} {sign} {operand(self.pick(factors).sql)}" for sign in "*+-"]
        template = self.pick(templates)
        exact = measure.exact and "double" not in template and "/" not in template
        sql = template.replace("{0}", operand(term.sql))
        return Measure(measure.call, Term(sql, term.kind), exact)

    def _finished(self, measure):
        """Arithmetic around an aggregate, which shows up any change of its type."""
        shapes = ["coalesce(@, 0)", "@ + 1", "-@", "@ * 1.0 / nullif(count(*), 0)", "@ / 2"]
        if measure.exact:
            shapes += ["round(@)", "case when @ > 2 then 1 else 0 end"]
        shape = self.pick(shapes)
        exact = measure.exact and "/" not in shape
        return Measure(shape.replace("@", measure.call), measure.argument, exact)

    @staticmethod
    def _measure(call, term):
        exact = not call.removeprefix("duckdb:").startswith(
            ("avg", "var", "stddev", "entropy", "mean")
        )
        return Measure(call, term, exact)
