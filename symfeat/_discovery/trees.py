"""The formulas that the search works on: a sum of terms, each a weight times powers of inputs and of functions of sums.

Invariants:
- A power that is in `SIMPLE` is held, and any other is fitted. So the search frees one by adding `FREE_OFFSET`.
- An odd power keeps the sign of its base. Any other is a power of the absolute value, so every formula is real.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from symfeat._discovery.functions import BRACKET, PRIMITIVES

INPUT = "input"
FREE_OFFSET = 1e-6
TINY_POWER, HUGE_POWER = 0.12, 8
_SIZES = {BRACKET: -2, "relu": -1, "expm1": 3}  # A function's size leaves out any weight of 1 inside it.

# Each part has a cost of description, in nats. A part earns its place if it adds as much to the log-likelihood.
TERM_COST, INPUT_COST, FITTED_POWER_COST = 4.0, 2.0, 6.0
_POWERS = {(1,): 0.5, (2, 1 / 2): 1.5, (3, 4, 3 / 2): 2.5, (5, 6, 5 / 2, 1 / 3, 2 / 3, 1 / 4): 3.5}
_POWERS |= {(*range(7, 13), 7 / 2, 4 / 3, 5 / 3, 3 / 4): 4.5}
SIMPLE = {sign * float(power): cost for powers, cost in _POWERS.items() for power in powers for sign in (1, -1)}


class Factor(NamedTuple):
    function: str
    argument: Any  # This is a `Sum`, or the number of an input.
    power: float = 1.0


class Term(NamedTuple):
    weight: float
    factors: tuple[Factor, ...] = ()
    is_held: bool = False  # A held weight is a simple number, and is not fitted.


Sum = tuple[Term, ...]
Path = tuple[int, ...]  # It leads to a term, to one of its factors, to a term of that, and so on.


def walk(tree: Sum, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each term and factor, before its parts."""
    for i, term in enumerate(tree):
        yield (*path, i), term
        for j, factor in enumerate(term.factors):
            yield (*path, i, j), factor
            if factor.function != INPUT:
                yield from walk(factor.argument, (*path, i, j))


def replaced(tree: Sum, path: Path, *parts: Any) -> Sum:
    """Put these terms or factors, or none, in the place of one."""
    i = path[0]
    if len(path) > 1:
        j, term = path[1], tree[i]
        factor = term.factors[j]
        if len(path) > 2:
            parts = (Factor(factor.function, replaced(factor.argument, path[2:], *parts), factor.power),)
        parts = (Term(term.weight, term.factors[:j] + parts + term.factors[j + 1 :], term.is_held),)
    return tree[:i] + parts + tree[i + 1 :]


def with_values(tree: Sum, values: Iterator[float]) -> Sum:
    """Give each part a new weight or power, in the order of `walk`."""

    def factor(old: Factor) -> Factor:
        power = next(values)
        return Factor(old.function, old.argument if old.function == INPUT else with_values(old.argument, values), power)

    return tuple([Term(next(values), tuple([factor(each) for each in old.factors]), old.is_held) for old in tree])


def own_cost(function: str) -> float:
    return INPUT_COST if function == INPUT else PRIMITIVES[function].cost


def cost(tree: Sum) -> float:
    total = 0.0
    for term in tree:
        total += TERM_COST
        for function, argument, power in term.factors:
            total += own_cost(function) + SIMPLE.get(power, FITTED_POWER_COST)
            # Such a power is a logarithm and a constant in one, and must not be cheaper than they are.
            total += TERM_COST * (abs(power) < TINY_POWER)
            if function != INPUT:
                total += cost(argument) - TERM_COST / 2 * (not function)  # A bracket has one weight fewer to fit.
    return total


def structure(tree: Sum) -> tuple[Any, ...]:
    """Return a key that formulas share if they differ only in order and in their fitted coefficients."""
    terms = [
        sorted((f, a if f == INPUT else structure(a), p if p in SIMPLE else 0.0) for f, a, p in term.factors)
        for term in tree
    ]
    return tuple(sorted(map(tuple, terms)))


def union(formulas: Sequence[Sum]) -> Sum:
    """Return the first formula, with the terms that only the others have beside it at a weight of 0."""
    others = {structure((term,)): term._replace(weight=0.0) for formula in formulas[1:] for term in formula}
    for term in formulas[0]:
        others.pop(structure((term,)), None)
    return (*formulas[0], *others.values())


def inputs_in(tree: Sum) -> list[int]:
    return sorted({part.argument for _, part in walk(tree) if isinstance(part, Factor) and part.function == INPUT})


def scaled(tree: Sum, scale: float, factors: tuple[Factor, ...] = ()) -> Sum:
    return tuple([Term(term.weight * scale, term.factors + factors) for term in tree])


def raised(factors: Sequence[Factor], power: float) -> tuple[Factor, ...]:
    return tuple([Factor(function, argument, own * power) for function, argument, own in factors])


def is_odd(power: float) -> bool:
    return power % 2 == 1


def with_factors(tree: Sum, change: Callable[[tuple[Factor, ...]], tuple[Factor, ...]]) -> Sum:
    """Change the factors of every term, from the inside out."""

    def inside(old: Factor) -> Factor:
        return old if old.function == INPUT else old._replace(argument=with_factors(old.argument, change))

    return tuple(Term(term.weight, change(tuple(map(inside, term.factors)))) for term in tree)


def merged(factors: Sequence[Factor]) -> tuple[Factor, ...]:
    """Add up the powers of each base. A power that was to be fitted still is."""
    powers: dict[tuple[str, Any], float] = {}
    for function, argument, power in factors:
        powers[function, argument] = powers.get((function, argument), 0.0) + power
    return tuple([Factor(*base, power) for base, power in powers.items() if power])


def size(tree: Sum, sizes: Sequence[int]) -> int:
    """Count the operations, inputs and numbers that it takes to write, before any weight is found to be 1."""
    total = 2 * len(tree) - 1 + all(term.weight < 0 for term in tree)
    for term in tree:
        for function, argument, power in term.factors:
            inner = sizes[argument] if function == INPUT else size(argument, sizes) + _SIZES.get(function, 1)
            is_fraction = power % 1 and power in SIMPLE and abs(power) != 0.5
            total += 1 + inner + (0 if abs(power) == 1 else 4 if is_fraction else 2)
    return total


def depth(tree: Sum) -> int:
    """Count the levels of sums within sums."""
    return max((1 + depth(f.argument) for term in tree for f in term.factors if f.function != INPUT), default=0)
