"""From a formula of the front to a fitted model."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symfeat._discovery.front import Entry
from symfeat._discovery.observations import Fence, Mask, Observations
from symfeat._discovery.search import ROUNDING_ERROR
from symfeat._discovery.variables import Places
from symfeat._discovery.writing import WrittenFormula
from symfeat._engine.missing import requirements
from symfeat._errors import SymfeatWarning, collected_warnings, listing, warn
from symfeat._families.gaussian import LeastSquares
from symfeat._families.method import Method
from symfeat._fit.driver import fit_sample
from symfeat._fit.equation.solver import polish
from symfeat._fit.planning import plan_for
from symfeat._fit.units import with_units
from symfeat._language import nodes
from symfeat._language.nodes import ONE, apply, number
from symfeat._language.printing import text, unambiguous_texts
from symfeat._model.fitted import Fitted
from symfeat._plan.equation import Hints
from symfeat._plan.plan import Plan
from symfeat._plan.written import equation_plan
from symfeat._rows.dataset import Dataset
from symfeat._rows.folds import Folds
from symfeat._rows.inputs import Inputs
from symfeat._rows.sample import Batch, Weighting

_OPTIMISM = (
    "This formula was chosen by a search on these rows, so its errors, p-values and intervals are optimistic. "
    "Judge it on new rows."
)
_RELATIVE = "The noise grows with the target, so sigma is a relative error of {:.2g}%, as the search estimated it."


class Refit(NamedTuple):
    equation: str
    plan: Plan
    fitted: Fitted
    warnings: list[SymfeatWarning]


class Refitter(NamedTuple):
    """A refitter fits formulas with the noise that the search found, on all but the test rows and the wild ones."""

    dataset: Dataset
    folds: Folds
    method: Method
    rows: Observations
    unit: float  # This is the target's unit in `rows`.
    wild: Places = np.zeros(0, np.intp)

    def __call__(self, entry: Entry) -> Refit:
        formula, dataset = entry.formula, self.dataset
        notes = [_OPTIMISM]
        left, right = unambiguous_texts([dataset.target.shown, formula.right])
        terms = [term for term in formula.terms if term is not ONE]
        if self.rows.has_classes or not terms:
            # An equation has no classes, and cannot be a bare constant.
            parts = ["1" if ONE in formula.terms else "0", *(f"I({term})" for term in unambiguous_texts(terms))]
            equation = f"{left} ~ {' + '.join(parts)}"
            plan, solver = plan_for(formula.terms, dataset, False), None
        else:
            fixed = {name: (value, value) for name, value in formula.values.items() if formula.is_snapped}
            equation = f"{left} = {right}"
            plan = with_units(
                equation_plan(right, dataset.table, Hints.of(formula.values, fixed)), dataset, warns=False
            )
            solver = polish if self.method == LeastSquares() else None
        sample = plan.sample_of(dataset, self.folds.learning)
        if len(self.wild):
            sample = dataclasses.replace(sample, part=functools.partial(_is_kept, self.wild, sample.part))
        if solver and sample.weighting is None and self.rows.threshold < math.inf:
            curve, count = self.rows.fitter().evaluate(entry.tree), len(self.rows)
            share = self.rows.noise(curve.sums[0])[0] * math.sqrt(count / max(count - len(curve.jacobian), 1))
            sample = dataclasses.replace(sample, weighting=self._weighting(formula, share))
            notes += [_RELATIVE.format(100 * share)] * (share > ROUNDING_ERROR)
        with collected_warnings() as warnings:
            fitted = fit_sample(plan, sample, self.method, solver)
        return Refit(equation, plan, fitted.with_notes(notes), warnings)

    def _weighting(self, formula: WrittenFormula, share: float) -> Weighting:
        """Equal weights would leave the small values of a wide-ranging law to chance. An exact one has no sigma."""
        least = max(self.rows.threshold * self.unit, 1e-40 * (self.unit if share <= ROUNDING_ERROR else 1))
        size = apply("+", number(least), apply("abs", formula.with_numbers()))
        if share > ROUNDING_ERROR:
            return Weighting(apply("*", number(share), size), is_sigma=True)
        return Weighting(nodes.power(apply("/", number(self.unit), size), 2))

    def without_wild_rows(self, entry: Entry, fence: Fence) -> "Refitter":
        """Look at every row, as the search may have had only a sample, and name those that are outside the fence."""
        curve, target = entry.formula.with_numbers(), self.dataset.target.node
        names = nodes.input_names([curve])
        sample = self.dataset.sample(Inputs(names), names, requirements([curve]), self.folds.learning)
        weight = sample.census.weight / sample.census.rows

        def far_rows(batch: Batch) -> list[tuple[int, float, float]]:
            both = batch.evaluate((target, curve))
            is_far = fence.excludes(both[:, 0] / self.unit, both[:, 1] / self.unit, batch.weights / weight)
            return list(zip(batch.numbers[is_far].tolist(), *both[is_far].T.tolist(), strict=True))

        with np.errstate(all="ignore"):
            found = sample.reduce(far_rows, operator.add)
        if not found:
            return self
        (row, value, fitted), others = found[0], [row for row, *_ in found[1:]]
        warn(
            f"Row {row} (counting from 0) is wild: {text(self.dataset.target.shown)} is {value:.6g}, where the formula "
            f"gives {fitted:.6g}.{f' So are the rows {listing(others)}.' * bool(others)} The formulas are fitted "
            f"without {'them' if others else 'it'}. Check for a mistyped cell."
        )
        return self._replace(wild=np.array([row, *others]))


def _is_kept(wild: Places, part: Callable[[Places], Mask] | None, numbers: Places) -> Mask:
    return ~np.isin(numbers, wild) & (True if part is None else part(numbers))
