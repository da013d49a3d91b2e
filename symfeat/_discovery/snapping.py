"""Putting a formula's weights in the user's units, and making them simple numbers where the data agrees."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._discovery import trees
from symfeat._discovery.fitter import Fitter
from symfeat._discovery.functions import BRACKET, EXP
from symfeat._discovery.trees import INPUT, SIMPLE, Factor, Path, Sum, Term

_ODD, _EVEN = ("sin", "tanh", "sinh", "atan", "asin"), ("cos", "cosh")
# A fraction may be multiplied by one of these, at this cost in nats.
_IRRATIONALS = {"1": (1.0, 0.0), "pi": (math.pi, 1.5), "pi**2": (math.pi**2, 3.5), "pi**3": (math.pi**3, 5.0)}
_IRRATIONALS |= {"sqrt(2)": (2**0.5, 3.5), "sqrt(3)": (3**0.5, 4.5), "sqrt(2*pi)": (math.tau**0.5, 3.5)}
_IRRATIONALS |= {"sqrt(pi)": (math.pi**0.5, 4.5), "log(2)": (math.log(2), 4.5), "log(10)": (math.log(10), 4.5)}
# A weight snaps if that is 50 times as likely as a chance agreement. The prior gives 1 a mass of 0.3, and any other
# number a density of 0.1 for each factor of e.
_LEAST_EVIDENCE = math.log(50 * 0.1 / 0.3 * math.sqrt(math.tau))
_MOST_ERRORS = 3.0


class Simple(NamedTuple):
    """This is the number above/below*irrational**power."""

    above: int
    below: int
    irrational: str
    power: int


@functools.cache
def _simple_numbers() -> tuple[list[Simple], Floats, Floats]:
    """Return the numbers, their logarithms and their costs."""
    pairs = [(p, q) for p in range(1, 65) for q in range(1, 65) if math.gcd(p, q) == 1 and p * q <= 64]
    numbers = [Simple(p, q, name, k) for p, q in pairs for name in _IRRATIONALS for k in (1, -1)[: 1 + (name != "1")]]
    # Other fractions read better as decimals: 2.2, not 11/5.
    numbers = [n for n in numbers if n.irrational != "1" or n.below == 1 or (n.below % 5 and n.above <= 5)]
    logs = [math.log(p / q * _IRRATIONALS[name][0] ** k) for p, q, name, k in numbers]
    costs = [1.5 * math.log(p * q) + _IRRATIONALS[name][1] for p, q, name, _ in numbers]
    return numbers, np.array(logs), np.array(costs)


def nearest_simple(size: float, error: float) -> tuple[Simple, float, float]:
    """Return the likeliest simple number for a size with this relative error, its value, and the evidence for it."""
    numbers, logs, costs = _simple_numbers()
    gaps = (logs - math.log(size)) / error
    evidence = np.where(np.abs(gaps) < _MOST_ERRORS, -costs - gaps**2 / 2 - math.log(error), -np.inf)
    best = int(evidence.argmax())
    return numbers[best], math.exp(logs[best]), float(evidence[best])


class Units(NamedTuple):
    inputs: Floats
    target: float

    def of(self, term: Term, is_outermost: bool) -> float:
        """Return what turns its weight into one for the user's units."""
        log = -sum(power * math.log(self.inputs[place]) for function, place, power in term.factors if function == INPUT)
        return math.exp(min(max(log + is_outermost * math.log(self.target), -700), 700))


def normalised(tree: Sum, units: Units, fitter: Fitter) -> Sum:
    """Choose the scale and the sign of each inner sum as a person would. A refit of a power changes that scale."""
    return tuple(_normalised(term, units, fitter) for term in tree)


def _normalised(term: Term, units: Units, fitter: Fitter) -> Term:
    weight, factors = term.weight, []
    for function, inner, power in term.factors:
        if function == "expm1":
            function, inner = BRACKET, (Term(1.0, (Factor(EXP, inner),)), Term(-1.0, is_held=True))
        if function != INPUT:
            inner = normalised(inner, units, fitter)
            lead, scale = _lead(inner), 1.0
            if function in (BRACKET, *_ODD, *_EVEN):
                values = fitter.evaluate(inner).sums[0]
                is_odd = trees.is_odd(power)
                is_free = function in _EVEN or values.min() < 0 < values.max()
                is_negative = weight < 0 if is_free and is_odd and not function else lead.weight < 0
                scale = -1.0 if (is_negative if is_free else values.max() <= 0) else 1.0
                weight *= scale if is_odd and function not in _EVEN else 1.0
            if function in (BRACKET, "relu"):
                size = abs(lead.weight) * units.of(lead, False)
                weight, scale = weight * size**power, scale / size
                inner = tuple(each._replace(is_held=True) if each is lead else each for each in inner)
            keeps = math.isclose(abs(scale), 1)
            inner = tuple(Term(w * scale, f, is_held and (keeps or f == lead.factors)) for w, f, is_held in inner)
        factors.append(Factor(function, inner, power))
    return Term(weight, tuple(factors), term.is_held)


def _lead(terms: Sum) -> Term:
    """Return the term that gets the weight 1: x in K + x, but the 1 in 1 + k*x/y."""
    varying = [term for term in terms if term.factors]
    if len(varying) == len(terms) or all(
        len(t.factors) == 1 and t.factors[0].function == INPUT and t.factors[0].power > 0 for t in varying
    ):
        return min(varying, key=lambda term: (trees.cost((term,)), term.weight < 0))
    return next(term for term in terms if not term.factors)


def snapped(tree: Sum, units: Units, fitter: Fitter, keeps_outermost: bool) -> Sum:
    """Snap one weight at a time, the surest first, and refit the others after each."""
    tree, loss = fitter.refine(normalised(tree, units, fitter), tolerance=1e-9)
    refused: set[Path] = set()
    while choices := [c for c in _choices(tree, units, fitter, keeps_outermost) if c[1] not in refused]:
        _, path, term = max(choices, key=lambda choice: choice[0])
        new, own = fitter.refine(trees.replaced(tree, path, term), tolerance=1e-9)
        if own < max(loss + _MOST_ERRORS**2, fitter.exact):
            tree, loss = new, own
        refused.add(path)
    return tree


def _choices(tree: Sum, units: Units, fitter: Fitter, keeps_outermost: bool) -> Iterator[tuple[float, Path, Term]]:
    parts = list(trees.walk(tree))
    for place, error in fitter.standard_errors(tree).items():
        path, term = parts[place]
        if not isinstance(term, Term) or not term.weight or (keeps_outermost and len(path) == 1):
            continue
        # With a fitted power, a weight has no units that could make it simple.
        size = abs(term.weight) * units.of(term, len(path) == 1)
        if all(factor.power in SIMPLE for factor in term.factors) and 0 < size < math.inf and error < abs(term.weight):
            _, value, evidence = nearest_simple(size, max(error / abs(term.weight), 1e-11))
            if evidence > _LEAST_EVIDENCE:
                yield evidence, path, Term(term.weight * value / size, term.factors, True)


def with_logarithms_opened(tree: Sum, units: Units) -> Sum:
    """Write b*log(c*x*exp(u)) as a + b*log(x) + b*u. The search keeps the first, as it has one term fewer."""
    terms, offset = list[Term](), 0.0
    for term in tree:
        if [(f.function, f.power) for f in term.factors] != [("log", 1)] or len(inner := term.factors[0].argument) > 1:
            terms.append(term)
            continue
        weight, factors, is_held = inner[0]
        terms += [new for f in factors if f.function == EXP for new in trees.scaled(f.argument, term.weight)]
        product = Term(weight, tuple(f for f in factors if f.function != EXP), True)
        if not is_held:
            product = product._replace(weight=math.copysign(1 / units.of(product, False), weight))
            offset += term.weight * math.log(weight / product.weight)
        terms.append(term._replace(factors=(Factor("log", (product,)),)))
    if not offset:
        return tuple(terms)
    return (*(term for term in terms if term.factors), Term(offset + sum(t.weight for t in terms if not t.factors)))
