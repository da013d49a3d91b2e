"""Weighted sums of terms, and how few digits each can be printed with and still be the fitted model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._engine.horner import nested_sum
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node
from symfeat._solvers.linalg import upper_factor

ALL_DIGITS = 17
FORMS = ("plain", "centred", "factored")

SHORT = 5  # digits that nobody minds reading


@dataclass(frozen=True)
class Sum:
    terms: tuple[Node, ...]
    weights: tuple[float, ...]
    # At 1, 2, ... 17 digits: how far the printed sum is from the fit, as a multiple of what is allowed.
    # Empty if there is no fit to compare with.
    errors: tuple[float, ...] = ()

    def keeps_fit(self, digits: int) -> bool:
        return not self.errors or self.errors[digits - 1] <= 1

    @property
    def digits(self) -> int:
        """The fewest digits that keep the fit."""
        enough = (digits for digits, error in enumerate(self.errors, 1) if error <= 1)
        return next(enough, ALL_DIGITS)

    def only(self, places: Sequence[int]) -> "Sum":
        """A sum of some of the terms, with the errors of the whole."""
        return Sum(tuple(self.terms[i] for i in places), tuple(self.weights[i] for i in places), self.errors)

    def nested(self) -> Node:
        """The sum in the form that is computed."""
        return nested_sum(self.terms, self.weights)

    def node(self, digits: int = ALL_DIGITS) -> Node:
        """The sum in the form that is printed."""
        pairs = [(w, term) for w, term in zip(rounded(self.weights, digits), self.terms, strict=True) if w]
        return _in_order([nodes.weighted(weight, term) for weight, term in pairs], pairs)

    def shortened(self) -> Node:
        """The printed form with the fewest digits."""
        return self.node(self.digits)

    def written(self, numbers: Sequence[Node]) -> Node:
        """The sum with these nodes in the places of the weights."""
        kept = [place for place, weight in enumerate(self.weights) if weight]
        pairs = [(self.weights[place], self.terms[place]) for place in kept]
        return _in_order([_times(numbers[place], self.terms[place]) for place in kept], pairs)


def _in_order(summands: list[Node], pairs: Sequence[tuple[float, Node]]) -> Node:
    if len(pairs) in (2, 3) and pairs[0][1] is ONE and pairs[0][0] < 0 < pairs[1][0]:
        summands.append(summands.pop(0))  # 3*x - 2 rather than -2 + 3*x
    return nodes.total(summands)


def _times(number: Node, term: Node) -> Node:
    """The product that `nodes.weighted` gives, for a number that is a node."""
    if term.op == "neg":
        number, term = nodes.negate(number), term.args[0]
    (_, first), *rest = nodes.chain(term, ("*", "/"))
    result = nodes.product([number, first])
    for op, factor in rest:
        result = nodes.apply(op, result, factor)
    return result


@dataclass(frozen=True)
class Score:
    """One function of the inputs, written in each of the forms."""

    plain: Sum
    centred: Sum
    factored: Sum
    stable: Sum  # what predictions and exports are computed from
    boundary: Sum | None = None  # if its zero divides two classes; rescaled only where there is no offset

    @classmethod
    def as_given(cls, total: Sum) -> "Score":
        leading = leading_weight(total)
        return cls(total, total, total, total, Sum(total.terms, tuple(weight / leading for weight in total.weights)))

    def shortest(self, digits: int | None = None) -> Sum:
        """The plain form, unless another is clearly shorter, or alone keeps the fit."""
        forms = [self.plain, self.centred, self.factored]
        faithful = [form for form in forms if form.keeps_fit(digits or form.digits)]
        if not faithful:
            return self.shortest() if digits else min(forms, key=lambda form: form.errors[-1])
        best, *others = faithful
        for other in () if digits else others:
            # Centring brings back the lower terms that a penalty has removed.
            sparser = np.count_nonzero(best.weights) < np.count_nonzero(other.weights)
            saving = 2 if other is self.centred else 6
            if best.digits > SHORT and best.digits - other.digits >= saving and not sparser:
                best = other
        return best


@dataclass(frozen=True)
class Tolerance:
    """How far a printed formula may be from the fit, as a norm of the given order."""

    allowed: float
    negligible: float  # below this a term is rounding noise, and is not printed at all
    order: int


def leading_weight(total: Sum) -> float:
    """The weight of the first term of the highest degree, passing over those that are small beside their peers."""
    degrees = [sum(nodes.factor_powers(term).values()) * (term.constant is None) for term in total.terms]
    top = max((degree for degree, weight in zip(degrees, total.weights, strict=True) if weight), default=0)
    peers = [weight for degree, weight in zip(degrees, total.weights, strict=True) if degree == top and weight]
    least = 0.1 * max(map(abs, peers), default=0.0)
    return next((weight for weight in peers if abs(weight) >= least), 1.0)


def rounded(weights: Sequence[float], digits: int) -> list[float]:
    return [float(f"{weight:.{digits - 1}e}") for weight in weights]


def measured(
    terms: Sequence[Node], weights: Floats, effects: Floats, ranking: Sequence[int], tolerance: Tolerance
) -> Sum:
    """The sum with its rounding errors, where a change d in the weights moves the fit by the norm of effects @ d.

    `ranking` puts lower degrees first.
    """
    with np.errstate(all="ignore"):
        sizes = (np.add if tolerance.order == 1 else np.hypot).reduce(np.abs(effects), axis=0)
        if not np.isfinite(sizes @ weights):
            return Sum(tuple(terms), tuple(np.nan_to_num(weights).tolist()), (np.finfo(float).max,) * ALL_DIGITS)
        shown = _without_noise(weights, effects, ranking, tolerance.negligible)
        # Whoever evaluates the formula rounds each term once or twice.
        evaluation = 2.0**-52 * (sizes @ np.abs(shown))
        changes = np.array([rounded(shown.tolist(), digits) for digits in range(1, ALL_DIGITS + 1)]) - weights
        distances = np.linalg.norm(effects @ changes.T, tolerance.order, axis=0) + evaluation
        return Sum(tuple(terms), tuple(shown.tolist()), tuple(np.nan_to_num(distances / tolerance.allowed).tolist()))


def _without_noise(weights: Floats, effects: Floats, ranking: Sequence[int], allowance: float) -> Floats:
    """The weights with 0 for what is only rounding. Lower powers make up for the noise that a high one loses."""
    live = [term for term in ranking if weights[term]]
    if not 0 < len(live) <= len(effects):
        return weights
    factor = upper_factor(effects[:, live])
    change = np.zeros(len(live))
    for i in reversed(range(len(live))):
        carried = factor[i, i + 1 :] @ change[i + 1 :]
        cost = abs(carried - factor[i, i] * weights[live[i]])
        if cost <= allowance / np.sqrt(len(live)):
            change[i] = -weights[live[i]]
        elif carried:
            change[i] = -carried / factor[i, i]
    shown = weights.copy()
    shown[live] += change
    return shown if np.linalg.norm(effects @ (shown - weights)) <= 2 * allowance else weights
