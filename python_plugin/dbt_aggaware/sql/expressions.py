"""Syntax trees to terms. Only what is listed here is understood, and all else is a miss."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from sqlglot import exp

from dbt_aggaware.sql.inference import type_of
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.statement import Statement, allow_only, spelling
from dbt_aggaware.sql.terms import (
    FALSE,
    NULL,
    TRUE,
    Aggregate,
    Term,
    call,
    form,
    operation,
)

_OPERATORS: dict[type, str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/",
}  # fmt: skip
_INFIX: dict[type, str] = {
    exp.Mod: "%", exp.DPipe: "||", exp.Pow: "^", exp.Like: "LIKE", exp.ILike: "ILIKE",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM", exp.NullSafeNEQ: "IS DISTINCT FROM",
    exp.BitwiseAnd: "&", exp.BitwiseOr: "|", exp.BitwiseLeftShift: "<<",
    exp.BitwiseRightShift: ">>", exp.SimilarTo: "SIMILAR TO",
}  # fmt: skip
_CLOCKS: dict[type, str] = {
    exp.CurrentDate: "CURRENT_DATE", exp.CurrentTimestamp: "CURRENT_TIMESTAMP",
    exp.CurrentDatetime: "CURRENT_DATETIME", exp.Localtimestamp: "LOCALTIMESTAMP",
}  # fmt: skip

# Warehouses agree on how arithmetic nests inside a test. Other mixes need parentheses.
_TESTS = (
    exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is,
    exp.In, exp.Between, exp.Like, exp.ILike, exp.SimilarTo, exp.Escape, exp.Not,
)  # fmt: skip
_BITWISE = (exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseLeftShift, exp.BitwiseRightShift)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.IntDiv, exp.Pow)
_UNCLEAR_INSIDE: dict[type, frozenset[type]] = {
    **dict.fromkeys((*_TESTS, *_ARITHMETIC), frozenset((*_TESTS, *_BITWISE))),
    **dict.fromkeys((exp.DPipe, *_BITWISE), frozenset((*_TESTS, *_BITWISE, *_ARITHMETIC))),
    exp.Pow: frozenset((*_TESTS, *_BITWISE, exp.Pow, exp.Neg)),
    exp.AtTimeZone: frozenset((*_TESTS, *_BITWISE, *_ARITHMETIC, exp.Neg)),
}
_UNKNOWN = "{} is not known to be deterministic and row by row"
_KEY = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_WORD = re.compile(r"\w+(?:\(\w+\))?")
_WHOLE_NUMBER = re.compile(r"-?\d{1,15}")
_INTERVAL_UNITS = frozenset({"second", "minute", "hour", "day", "week", "month", "quarter", "year"})


class TermBuilder:
    """Builds the terms of one SELECT. Subclasses say what names and subqueries mean."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.dialect = statement.dialect
        self.may_return_rows = False
        self.in_aggregate = False
        self.has_aggregates = False
        self.has_windows = False
        self.named_windows: dict[str, exp.Window] = {}

    def column(self, node: exp.Column) -> Term:
        raise NotImplementedError

    def subquery(self, node: exp.Expr, as_set: bool = False) -> Term:
        raise NotImplementedError

    def finished(self, term: Term) -> Term:
        """Sees each cast and call once it is built."""
        return term

    def term(self, node: exp.Expr) -> Term:
        kind = type(node)
        if kind is exp.Column:
            return self.column(node)  # type: ignore[arg-type]
        if kind is exp.Literal:
            return Term("string" if node.args["is_string"] else "number", node.args["this"])
        build = _BUILDERS.get(kind)
        if build is None:
            raise Miss(_UNKNOWN, self.statement.quoted(node))
        return build(self, node)

    def terms(self, nodes: Iterable[exp.Expr]) -> tuple[Term, ...]:
        return tuple([self.term(node) for node in nodes])

    def _operands(self, node: exp.Expr, *names: str) -> tuple[Term, ...]:
        nodes = [node.args[name] for name in names]
        unclear = _UNCLEAR_INSIDE[type(node)]
        for operand in nodes:
            if type(operand) in unclear:
                raise Miss("{} needs parentheses to be unambiguous", self.statement.quoted(node))
        return self.terms(nodes)

    def _binary(self, node: exp.Expr) -> Term:
        return Term(_OPERATORS[type(node)], None, self._operands(node, "this", "expression"))

    def _infix(self, node: exp.Expr, escape: exp.Expr | None = None) -> Term:
        is_division = isinstance(node, exp.IntDiv)
        template = (
            self.dialect.integer_division if is_division else f"{{0}} {_INFIX[type(node)]} {{1}}"
        )
        args = self._operands(node, "this", "expression")
        if escape:
            template, args = template + " ESCAPE {2}", (*args, self.term(escape))
        if node.args.get("negate") and isinstance(node.expression, exp.Any | exp.All):
            raise Miss("NOT LIKE with ANY or ALL is not handled")
        term = Term("form", template, args)
        return operation("not", term) if node.args.get("negate") else term

    def _escape(self, node: exp.Escape) -> Term:
        if type(node.this) not in _INFIX:
            raise Miss("{} is not handled", self.statement.quoted(node))
        return self._infix(node.this, node.expression)

    def _connector(self, node: exp.And | exp.Or) -> Term:
        nodes, kind = [], type(node)
        while type(node) is kind:
            nodes.append(node.args["expression"])
            node = node.args["this"]
        return Term("and" if kind is exp.And else "or", None, self.terms([node, *nodes[::-1]]))

    def _negative(self, node: exp.Neg) -> Term:
        operand = self.term(node.this)
        if operand.op == "number" and operand.value[0] != "-":
            return Term("number", "-" + operand.value)
        return operation("neg", operand)

    def _is(self, node: exp.Is) -> Term:
        subject, value = self._operands(node, "this", "expression")
        if value not in (NULL, TRUE, FALSE):
            raise Miss("{} is not handled", self.statement.quoted(node))
        test = form(f"{{0}} IS {str(value.value).upper()}", subject)
        test = operation("is null", subject) if value == NULL else test
        return operation("not", test) if node.args.get("negate") else test

    def _in(self, node: exp.In) -> Term:
        allow_only(node, ("this", "expressions", "query"))
        (subject,) = self._operands(node, "this")
        if query := node.args.get("query"):
            if isinstance(query.this, exp.Subquery):
                raise Miss("warehouses differ on IN with doubled parentheses")
            return form("{0} IN {1}", subject, self.subquery(query, as_set=True))
        if not node.expressions:
            raise Miss("an IN list is empty")
        return Term("in", None, (subject, *self.terms(node.expressions)))

    def _between(self, node: exp.Between) -> Term:
        allow_only(node, ("this", "low", "high"))
        subject, low, high = self._operands(node, "this", "low", "high")
        # DuckDB casts all three to one type, so a typed bound decides how a bare one is read.
        bare = [bound for bound in (low, high) if bound.op in ("string", "parameter")]
        own, other = (type_of(t, self.dialect) for t in (subject, high if low in bare else low))
        is_day = bare and bare[0].op == "string" and len(bare[0].value) == len("2000-01-01")
        if len(bare) == 1 and own.kind != other.kind and not (is_day and own.is_time):
            return form("{0} BETWEEN {1} AND {2}", subject, low, high)
        return operation("and", operation(">=", subject, low), operation("<=", subject, high))

    def _quantified(self, node: exp.Any | exp.All) -> Term:
        word = node.key.upper()
        if isinstance(node.this, exp.Query):
            return Term("quantified", word, (self.subquery(node.this, as_set=True),))
        items = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
        return Term("quantified", word, self.terms(items))

    def _case(self, node: exp.Case) -> Term:
        subject = node.this and self.term(node.this)
        args: list[Term] = []
        for branch in node.args["ifs"]:
            condition = self.term(branch.this)
            args += [operation("=", subject, condition) if subject else condition]
            args += [self.term(branch.args["true"])]
        default = node.args.get("default")
        return operation("case", *args, self.term(default) if default else NULL)

    def _cast(self, node: exp.Cast) -> Term:
        allow_only(node, ("this", "to", "safe", "requires_string"))
        wanted = self.dialect.type_from(node.args["to"])
        is_sized_time = wanted.is_time and node.to.expressions
        if is_sized_time or (wanted.kind == "other" and node.to.this.name not in _PLAIN_TYPES):
            raise Miss("a cast to {} is not handled", wanted.sql)
        operand = self.term(node.this)
        if isinstance(node, exp.TryCast):
            return form(f"{self.dialect.try_cast}({{0}} AS {wanted.sql})", operand)
        if operand.op in ("column", "cast") and type_of(operand, self.dialect) == wanted:
            return operand
        return self.finished(Term("cast", wanted, (operand,)))

    def _interval(self, node: exp.Interval) -> Term:
        amount, unit = node.this, node.args.get("unit")
        if unit is None and amount.is_string:
            return form("INTERVAL {0}", self.term(amount))
        name = unit.name.lower().removesuffix("s") if isinstance(unit, exp.Var) else ""
        if name in _INTERVAL_UNITS and not isinstance(amount, exp.Literal):
            return Term("interval", name, (self.term(amount),))
        if name in _INTERVAL_UNITS and _WHOLE_NUMBER.fullmatch(amount.name):
            return Term("interval", name, (Term("number", amount.name),))
        raise Miss("{} is not handled", self.statement.quoted(node))

    def _word(self, node: exp.Expr) -> Term:
        if isinstance(node, exp.Literal):
            return self.term(node)
        text = node.name if type(node) is exp.Var else node.sql().replace(" ", "")
        if not _WORD.fullmatch(text):
            raise Miss("{} is not a date part", text)
        return Term("word", text.upper())

    def _clock(self, node: exp.Expr) -> Term:
        allow_only(node, ())
        return Term("clock", _CLOCKS[type(node)])

    def _keyword_call(self, node: exp.Expr) -> Term:
        name, template = _KEYWORD_CALLS[type(node)]
        allow_only(node, tuple(template))
        present = [(arg, text) for arg, text in template.items() if node.args.get(arg)]
        pieces: list[str] = []
        args: list[Term] = []
        for arg, text in present:
            value = node.args[arg]
            pieces.append(value if isinstance(value, str) else f"{text}{{{len(args)}}}")
            args += [] if isinstance(value, str) else [self.term(value)]
        return form(f"{name}({' '.join(pieces)})", *args)

    def _json_field(self, node: exp.Expr) -> Term:
        """Only plain keys, which sqlglot prints as it read them."""
        path, subject = node.expression, node.this
        keys = path.expressions[1:] if isinstance(path, exp.JSONPath) else [path]
        is_plain = all(isinstance(k, exp.JSONPathKey) and _KEY.fullmatch(str(k.this)) for k in keys)
        is_clear = isinstance(subject, exp.Column | exp.Cast | exp.Paren | exp.JSONExtract)
        if not (is_plain and is_clear) or isinstance(node.parent, _ARITHMETIC) or node.expressions:
            raise Miss(_UNKNOWN, self.statement.quoted(node))
        template = node.copy()
        template.set("this", exp.Var(this="{0}"))
        return form(template.sql(self.dialect.sqlglot), self.term(subject))

    def _listing(self, node: exp.Tuple | exp.Array) -> Term:
        holes = _holes(0, len(node.expressions))
        is_tuple = isinstance(node, exp.Tuple)
        if not is_tuple and any(isinstance(item, exp.Query) for item in node.expressions):
            raise Miss("an array of a subquery is not handled")
        template = f"({holes})" if is_tuple else self.dialect.array.format(holes)
        return Term("form", template, self.terms(node.expressions))

    def _element(self, node: exp.Bracket) -> Term:
        """BigQuery's `[OFFSET(i)]`. A bare index is left out, since sqlglot shifts it."""
        if node.args.get("offset") != 0 or len(node.expressions) != 1:
            raise Miss("{} is not handled", self.statement.quoted(node))
        template = "{0}[SAFE_OFFSET({1})]" if node.args.get("safe") else "{0}[OFFSET({1})]"
        return form(template, self.term(node.this), self.term(node.expressions[0]))

    def _function_name(self, node: exp.Expr) -> tuple[str, exp.Expr]:
        prefix = ""
        if isinstance(node, exp.Dot) and isinstance(node.this, exp.Identifier | exp.Column):
            prefix, node = f"{node.this.name}.", node.expression
        name = node.args.get("this")
        if type(node) is not exp.Anonymous or not isinstance(name, str) or name[-1:] != " ":
            raise Miss(_UNKNOWN, self.statement.quoted(node))
        return (prefix + name[:-1]).lower(), node

    def _call(self, node: exp.Expr) -> Term:
        name, node = self._function_name(node)
        meaning = self.dialect.synonyms.get(name, name)
        if meaning in self.dialect.aggregate_names:
            return self._aggregate(node, name)
        if name in self.dialect.row_functions and not self.may_return_rows:
            raise Miss("{} multiplies rows", name)
        if name in self.dialect.clocks and not node.expressions:
            return Term("clock", f"{name.upper()}()")
        word = self.dialect.unit_word(name, len(node.expressions))
        args = [
            self._word(n) if i == word else self.term(n) for i, n in enumerate(node.expressions)
        ]
        if meaning == "if" and len(args) == 3:
            return operation("case", *args)
        return self.finished(call(name, *args))

    def _aggregate(self, node: exp.Expr, name: str = "", windowed: bool = False) -> Term:
        was_in_aggregate = self.in_aggregate
        self.in_aggregate = was_in_aggregate or not windowed
        condition = TRUE
        ordering: tuple[Term, ...] = ()
        if isinstance(node, exp.Filter):
            condition, node = self.term(node.expression.this), node.this
        if isinstance(node, exp.WithinGroup):
            ordering, node = self._sort_keys(node.expression), node.this
        if not name:
            name, node = self._function_name(node)
        nodes, distinct, trailing = list(node.expressions), False, None
        if nodes and isinstance(nodes[-1], exp.Order):
            trailing, nodes[-1] = self._sort_keys(nodes[-1]), nodes[-1].this
        if nodes and isinstance(nodes[0], exp.Distinct):
            allow_only(nodes[0], ("expressions",))
            distinct, nodes = True, [*nodes[0].expressions, *nodes[1:]]
        if name == "count" and len(nodes) == 1 and isinstance(nodes[0], exp.Star):
            allow_only(nodes.pop(), ())
        args = self.terms(nodes)
        if trailing:
            template = f"{{0}} ORDER BY {_holes(1, len(trailing))}"
            args = (*args[:-1], Term("clause", template, (args[-1], *trailing)))
        self.in_aggregate = was_in_aggregate
        self.has_aggregates = self.has_aggregates or not windowed
        function = Aggregate(name, distinct, len(ordering))
        return Term("aggregate", function, (condition, *args, *ordering))

    def ordering(self, order: exp.Order) -> list[tuple[exp.Expr, str]]:
        allow_only(order, ("this", "expressions"))
        nulls = self.statement.null_orders(order)
        directions = {True: " DESC", False: " ASC", None: ""}
        for item in order.expressions:
            allow_only(item, ("this", "desc", "nulls_first"))
        return [
            (item.this, directions[item.args.get("desc")] + nulls.get(position, ""))
            for position, item in enumerate(order.expressions)
        ]

    def _sort_keys(self, order: exp.Order) -> tuple[Term, ...]:
        items = [(self.term(node), direction) for node, direction in self.ordering(order)]
        return tuple(Term("clause", "{0}" + way, (key,)) if way else key for key, way in items)

    def _nulls_treatment(self, node: exp.IgnoreNulls | exp.RespectNulls) -> Term:
        if not isinstance(node.parent, exp.Anonymous):
            raise Miss("{} is not handled", self.statement.quoted(node))
        word = "IGNORE" if isinstance(node, exp.IgnoreNulls) else "RESPECT"
        return Term("clause", f"{{0}} {word} NULLS", (self.term(node.this),))

    def _window(self, node: exp.Window) -> Term:
        allow_only(node, ("this", "partition_by", "order", "spec", "over", "alias"))
        clauses, parent = dict(node.args), node.args.get("alias")
        if parent:
            named = self.named_windows.get(self.statement.key(parent))
            if named is None or named.args.get("alias"):
                raise Miss("the window {} is not handled", spelling(parent))
            clauses = {**named.args, **{key: value for key, value in clauses.items() if value}}
        function = self._aggregate(node.this, windowed=True)
        args, pieces = list(function.args), []
        partition = self.terms(clauses.get("partition_by") or ())
        order = self._sort_keys(clauses["order"]) if clauses.get("order") else ()
        for words, keys in (("PARTITION BY", partition), ("ORDER BY", order)):
            pieces += [f"{words} {_holes(len(args), len(keys))}"] if keys else []
            args += keys
        if frame := clauses.get("spec"):
            allow_only(frame, ("kind", "start", "start_side", "end", "end_side"))
            edges = [self._frame_edge(frame, edge, args) for edge in ("start", "end")]
            extent = f"BETWEEN {edges[0]} AND {edges[1]}" if edges[1] else edges[0]
            pieces.append(f"{frame.args['kind'].upper()} {extent}")
        self.has_windows = True
        return Term("window", (function.value, len(function.args), " ".join(pieces)), tuple(args))

    def _frame_edge(self, frame: exp.Expr, edge: str, args: list[Term]) -> str:
        value = frame.args.get(edge) or ""
        if not isinstance(value, str):
            args.append(self.term(value))
            value = _holes(len(args) - 1, 1)
        return f"{value} {frame.args.get(edge + '_side') or ''}".strip().upper()


def _holes(first: int, count: int) -> str:
    return ", ".join(f"{{{index}}}" for index in range(first, first + count))


_PLAIN_TYPES = ("TIMESTAMPTZ", "CHAR", "BPCHAR", "BIT", "JSON", "JSONB", "VARIANT")
_KEYWORD_CALLS: dict[type, tuple[str, dict[str, str]]] = {
    exp.Substring: ("SUBSTRING", {"this": "", "start": "FROM ", "length": "FOR "}),
    exp.Trim: ("TRIM", {"position": "", "expression": "", "this": "FROM "}),
    exp.StrPosition: ("POSITION", {"substr": "", "this": "IN "}),
}
_BUILDERS: dict[type, Callable[[TermBuilder, Any], Term]] = {
    **dict.fromkeys(_OPERATORS, TermBuilder._binary),
    **dict.fromkeys((*_INFIX, exp.IntDiv), TermBuilder._infix),
    **dict.fromkeys(_CLOCKS, TermBuilder._clock),
    **dict.fromkeys(_KEYWORD_CALLS, TermBuilder._keyword_call),
    **dict.fromkeys((exp.And, exp.Or), TermBuilder._connector),
    **dict.fromkeys((exp.Any, exp.All), TermBuilder._quantified),
    **dict.fromkeys((exp.Cast, exp.TryCast), TermBuilder._cast),
    **dict.fromkeys((exp.Tuple, exp.Array), TermBuilder._listing),
    **dict.fromkeys((exp.Anonymous, exp.Dot), TermBuilder._call),
    **dict.fromkeys((exp.Filter, exp.WithinGroup), TermBuilder._aggregate),
    **dict.fromkeys((exp.IgnoreNulls, exp.RespectNulls), TermBuilder._nulls_treatment),
    **dict.fromkeys((exp.JSONExtract, exp.JSONExtractScalar), TermBuilder._json_field),
    exp.Between: TermBuilder._between,
    exp.Bracket: TermBuilder._element,
    exp.Case: TermBuilder._case,
    exp.Escape: TermBuilder._escape,
    exp.In: TermBuilder._in,
    exp.Interval: TermBuilder._interval,
    exp.Is: TermBuilder._is,
    exp.Neg: TermBuilder._negative,
    exp.Window: TermBuilder._window,
    exp.Null: lambda self, node: NULL,
    exp.Boolean: lambda self, node: TRUE if node.this else FALSE,
    exp.RawString: lambda self, node: Term("string", node.this),
    exp.Paren: lambda self, node: self.term(node.this),
    exp.Not: lambda self, node: operation("not", self.term(node.this)),
    exp.Subquery: lambda self, node: self.subquery(node),
    exp.Exists: lambda self, node: form("EXISTS {0}", self.subquery(node.this, as_set=True)),
    exp.AtTimeZone: lambda self, node: Term(
        "form", "{0} AT TIME ZONE {1}", self._operands(node, "this", "zone")
    ),
    exp.Extract: lambda self, node: self.finished(
        operation("extract", self._word(node.this), self.term(node.expression))
    ),
}
