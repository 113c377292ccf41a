"""Answers an aggregate by merging stored sketches, where an estimate is asked for or allowed."""

from __future__ import annotations

from collections.abc import Mapping

from dbt_aggaware.rewrite.measures import without_conditions
from dbt_aggaware.rewrite.partials import Partials
from dbt_aggaware.rewrite.summary import StoredSketch
from dbt_aggaware.rewrite.translation import Translation
from dbt_aggaware.sql.inference import cast_to, type_of
from dbt_aggaware.sql.miss import Miss
from dbt_aggaware.sql.templates import INPUT, filled, matched
from dbt_aggaware.sql.terms import TRUE, Term, conjuncts, only_if


class Sketches:
    def __init__(self, translation: Translation, partials: Partials) -> None:
        self._translate, self._partials = translation, partials
        self._cover, self._dialect = translation.cover, translation.dialect
        self.error: float | None = None
        """The greatest expected error so far. None while everything is exact."""
        self.rows = 0
        """What the merges add to the cost of each stored row."""

    def note_error(self, error: float) -> None:
        self.error = max(self.error or 0.0, error)

    def estimate(self, term: Term) -> Term | None:
        refusal = None
        unfiltered = Term(term.op, term.value, (TRUE, *term.args[1:]))
        for sketch in self._dialect.sketches if self._cover.summary.sketches else ():
            # Building the very sketch that is stored is answered by the merge alone.
            for pattern, answer in (*sketch.answers.items(), (sketch.build, "_s")):
                holes = matched(pattern, unfiltered, self._dialect)
                if holes is None:
                    continue
                argument, conditions = without_conditions(holes.pop(INPUT))
                conditions += conjuncts(term.args[0])
                for stored in self._cover.summary.sketches.get(self._cover.canonical(argument), ()):
                    if stored.sketch is not sketch or (answer == "_s" and holes != stored.holes):
                        continue
                    refusal = self._refusal(term, stored) if answer != "_s" else None
                    merged = None if refusal else self._merged(stored, argument, conditions)
                    if merged:
                        return self._answer(
                            term, answer, {**stored.holes, **holes, "_s": merged}, stored
                        )
        if refusal:
            raise refusal
        return None

    def _refusal(self, term: Term, stored: StoredSketch) -> Miss | None:
        error = expected_error(stored)
        if not error or self._cover.setting.approximate:
            return None
        promised = self._dialect.promised_error.get(
            self._dialect.synonyms.get(term.value.name, term.value.name)
        )
        if promised is None:
            return Miss(
                "it can only estimate {0}",
                term,
                advice="ask for estimates, with /* aggaware: approximate */",
            )
        if error > promised * 1.001:
            return Miss(
                "its sketch is less accurate than {0}", term, advice="raise the sketch's precision"
            )
        return None

    def _merged(self, stored: StoredSketch, argument: Term, conditions: list[Term]) -> Term | None:
        canonical = self._cover.canonical
        inner = [each for each in conditions if canonical(each) in stored.conditions]
        constant, varying = self._partials.split([each for each in conditions if each not in inner])
        if (
            varying
            or set(map(canonical, inner)) != stored.conditions
            or not self._partials.skips_padding(argument, inner)
        ):
            return None
        column = only_if(constant, self._translate.read(stored.stored))
        return filled(stored.sketch.merge, {**stored.holes, "_s": column}, self._dialect)

    def _answer(
        self, term: Term, answer: str, holes: Mapping[str, Term], stored: StoredSketch
    ) -> Term:
        if error := expected_error(stored):
            self.note_error(error)
        self.rows += stored.sketch.rows
        result = filled(answer, holes, self._dialect)
        wanted = type_of(term, self._dialect)
        return cast_to(result, wanted, self._dialect) if wanted.sql else result


def expected_error(stored: StoredSketch) -> float:
    sketch = stored.sketch
    if sketch.size is None or sketch.size[0] not in stored.holes:
        return sketch.error
    hole, usual, is_exponent = sketch.size
    size = float(stored.holes[hole].value)
    growth = 2 ** (size - usual) if is_exponent else size / usual
    return float(sketch.error / growth**sketch.error_falls_as)
