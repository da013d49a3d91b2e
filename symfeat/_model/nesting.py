"""Whether one model contains another, however each is written. It is tried on made-up rows in the training ranges."""

import numpy as np

from symfeat._data.table import Block, Column, Dates, Floats, Labels
from symfeat._engine.choice import choose_engine, computed, map_size
from symfeat._errors import SymfeatError
from symfeat._language import nodes
from symfeat._language.calculus import derivatives
from symfeat._language.functions import COMPARISONS, MEMBERSHIPS
from symfeat._language.nodes import CONSTANT, Node
from symfeat._model.fitted import Constants, Fitted
from symfeat._solvers.linalg import project_out

_TOLERANCE = 1e-6


def check_nested(small: Fitted, big: Fitted) -> None:
    has_terms = set(map(nodes.term_key, small.plan.terms)) <= set(map(nodes.term_key, big.plan.terms))
    if has_terms and small.plan.offsets == big.plan.offsets and not (small.constants or big.constants):
        return
    if set(small.plan.used) <= set(big.plan.used) | set(nodes.input_names(small.plan.offsets)):
        probes = Probes(small, big)
        wanted = np.column_stack([probes.columns(small), probes.score(small) - probes.score(big)])
        if _is_explained(project_out(wanted, probes.span(big)), wanted):
            return
        if big.constants and _can_follow(big.constants, probes, probes.score(small), small.constants):
            return
    remedy = (
        "Write the second so that some values of its constants give the first"
        if big.constants
        else "Add the first one's terms to the second"
    )
    raise SymfeatError(
        f"The models are not nested, as the second cannot give the first one's curve. {remedy}, or compare report.aic."
    )


class Probes:
    """Random rows on which both models have a value."""

    def __init__(self, small: Fitted, big: Fitted) -> None:
        rows, random = 1000 + 20 * len(big.plan.terms), np.random.default_rng(0)
        names = dict.fromkeys([*big.plan.used, *small.plan.used])
        self.block = Block({name: _drawn(name, (small, big), rows, random) for name in names}, rows)
        is_finite = np.isfinite([self.score(small), self.score(big)]).all(axis=0)
        self.block = self.block.take(np.flatnonzero(is_finite))

    def values(self, terms: tuple[Node, ...]) -> Floats:
        return computed(terms, map_size(terms), None, self.block)

    def score(self, fitted: Fitted) -> Floats:
        return self.values((fitted.plan.score(fitted.linear.stable[0].nested()),))[:, 0]

    def columns(self, fitted: Fitted) -> Floats:
        """The solver's basis, or an equation's slopes in its constants."""
        return np.nan_to_num(self.values(fitted.uncertainty.columns))

    def span(self, fitted: Fitted) -> Floats:
        """An orthonormal basis of the ways in which the fit could change."""
        columns = self.columns(fitted)
        lengths = np.hypot.reduce(columns, axis=0, initial=0.0)
        directions, sizes, _ = np.linalg.svd(columns / np.where(lengths > 0, lengths, 1), full_matrices=False)
        return np.asarray(directions[:, sizes > 1e-12])


def _drawn(name: str, models: tuple[Fitted, ...], rows: int, random: np.random.Generator) -> Column:
    """Values of one input: its levels if it has any, or else numbers in its range."""
    texts = [level for fitted in models for level in fitted.plan.text_levels.get(name, ())]
    known = [level for fitted in models for level in fitted.plan.inputs.column_levels.get(name, ())]
    may_lack = all(nodes.column(name) not in fitted.plan.required for fitted in models)
    gaps = (random.random(rows) < 0.1) & may_lack
    if any(name in fitted.plan.signature.as_text for fitted in models):
        levels = tuple(dict.fromkeys([*texts, *["\0other"] * (not known)]))
        return Labels(np.where(gaps, -1, random.integers(len(levels), size=rows)), levels)
    low, high = next((fitted.domain.ranges[name] for fitted in models if name in fitted.domain.ranges), (0.0, 1.0))
    # Skewed inputs have their knots near one end, and the numbers that terms test for are rarely drawn by chance.
    values = low + (high - low) * random.random(rows) ** random.choice([1, 1, 8], rows)
    tests = (
        node
        for fitted in models
        for node in nodes.postorder(fitted.plan.parts)
        if node.op in (*COMPARISONS, *MEMBERSHIPS)
    )
    tested = [arg.constant for node in tests if nodes.column(name) in node.args for arg in node.args]
    if named := known or [value for value in tested if value is not None and low <= value <= high]:
        values = np.where(
            random.random(rows) < (1 if known else 0.3), random.choice(np.array(named, float), rows), values
        )
    values[gaps] = np.nan
    kind = next((fitted.domain.kinds[name] for fitted in models if name in fitted.domain.kinds), "number")
    return Dates(values, None, kind == "duration") if kind in ("date", "duration") else values


def _is_explained(rest: Floats, whole: Floats) -> bool:
    left, size = (np.hypot.reduce(each, axis=0, initial=0.0) for each in (rest, whole))
    return bool((left <= _TOLERANCE * size).all())


def _can_follow(big: Constants, probes: Probes, curve: Floats, small: Constants | None) -> bool:
    """Whether some values of the constants give this curve. They are sought from the fitted ones of each model."""
    from scipy.optimize import least_squares

    slopes = [derivatives([big.right], {nodes.parameter(CONSTANT, i): nodes.ONE})[0] for i in range(len(big.names))]
    terms = (big.right, *slopes)
    evaluator = choose_engine(probes.block.rows, map_size(terms)).evaluator(terms)
    scale = float(np.ptp(curve) or np.abs(curve).max() or 1.0)

    def residuals(constants: Floats) -> Floats:
        return (evaluator.on_this_thread(probes.block, {CONSTANT: constants})[:, 0] - curve) / scale

    def jacobian(constants: Floats) -> Floats:
        return np.nan_to_num(evaluator.on_this_thread(probes.block, {CONSTANT: constants})[:, 1:] / scale)

    known = {} if small is None else dict(zip(small.names, small.values.tolist(), strict=True))
    shared = np.array([known.get(name, known.get(name.partition("[")[0], np.nan)) for name in big.names])
    starts = [np.where(np.isnan(shared), other, shared) for other in (big.values, 0.0, 1.0)]
    with np.errstate(all="ignore"):
        for start in (start for start in (*starts, big.values) if np.isfinite(residuals(start)).all()):
            found = least_squares(residuals, start, jacobian, x_scale="jac", xtol=1e-14, gtol=1e-14, max_nfev=200)
            if np.abs(found.fun).max() <= _TOLERANCE:
                return True
    return False
