"""One round of the search: edits to the best formulas met so far, on one sample of rows and within an effort."""

import copy
import itertools
import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from symfeat._data.table import Floats
from symfeat._data.threads import serial_blas
from symfeat._discovery import additions, rewrites, trees
from symfeat._discovery.canonical import Canonicaliser
from symfeat._discovery.editor import Editor, Linearised
from symfeat._discovery.fitter import Fitter
from symfeat._discovery.functions import EXP
from symfeat._discovery.library import Library
from symfeat._discovery.observations import Observations
from symfeat._discovery.pool import Pool
from symfeat._discovery.probes import Probes
from symfeat._discovery.stages import Stage
from symfeat._discovery.trees import FREE_OFFSET, INPUT, Factor, Sum, Term

FEWEST_ROWS = 128
_TRY, _VISIT = 1e5, 5e5  # Their Python takes this long, in the units of `Fitter.effort`.
POLE_COST = 15.0  # A law may have a true pole, but must earn it.
_MOST_DEPTH = 2  # Where there is no law, deeper formulas are hard to read and predict no better.


class SearchSpace(NamedTuple):
    """The search space says which formulas may be tried."""

    functions: Sequence[str]
    most_size: int
    sizes: Sequence[int]  # Each input has this size when it is written out.
    units: Floats
    canonical: Canonicaliser
    probes: Probes


class Share(NamedTuple):
    """A part of a round, which is all that another process needs for it."""

    rows: Observations
    space: SearchSpace
    stage: Stage
    best: Sequence[Sum]
    starts: Sequence[Sum]
    seed: int
    most_cost: float | None  # None is for that of the best start.
    work: float


class Outcome(NamedTuple):
    pool: Pool
    before: float  # This was the shortest description before any edit.
    is_exact: bool


def run_share(share: Share) -> Outcome:
    with np.errstate(all="ignore"), serial_blas():
        own = Round(share.rows, share.space, share.stage, share.best, random.Random(share.seed))
        for tree in dict.fromkeys(share.starts):
            own.offer(tree, own.parsimony)
        before, offset = own.pool.shortest(), share.rows.cost_of_noise
        own.improve(share.most_cost or trees.cost(own.pool.best(1)[0]) * own.parsimony, share.work)
        own.pool.figures[0] += offset
        return Outcome(Pool.of([own.pool]), before + offset, own.is_exact)


class Round:
    def __init__(
        self, rows: Observations, space: SearchSpace, stage: Stage, best: Sequence[Sum], rng: random.Random
    ) -> None:
        """The inputs of the `best` formulas are favoured in new candidates."""
        self.pool = Pool()
        self.is_exact = False
        self._space, self._stage = space, stage
        self._probes = copy.copy(space.probes)  # A copy has its own fitter, as rounds may run on several threads.
        self._fitter, self.rows = rows.fitter(), len(rows)
        # For prediction a part need not be true. With many rows it is the limit on size that binds.
        self.parsimony = 1.0 if stage.seeks_law else max(0.5, len(rows) / 5000, min(40 / len(rows), 1))
        chances = np.full(len(rows.inputs), 0.25 if best else 1.0)
        for tree in best[:4]:
            chances[trees.inputs_in(tree)] = 1
        steps = [name for name in ("relu", "tanh", "log") if name in space.functions and not stage.seeks_law]
        size = min(max(200_000 // len(rows), 200), 800) if stage.seeks_law else 250
        library = Library(self._fitter, space.units, chances, size, steps, rng)
        self._editor = Editor(self._fitter, library, space.functions, stage, rng)
        # The first formulas are a constant, a power law, its logarithm, a line, and for prediction its exponential.
        self._constant = constant = Term(float(np.median(rows.target)) or 1.0)
        self.offer((constant,), 0)
        self._plain = list(_power_laws(rows, self._fitter, "log" in space.functions))
        for tree, parsimony in itertools.product(self._plain, (1, 8)):
            self.offer(tree, parsimony)
        line = tuple(Term(0.0, (Factor(INPUT, place),)) for place in range(len(rows.inputs)))
        self.offer((constant, *line), 1)
        if EXP in space.functions and not stage.seeks_law:
            self.offer((constant._replace(factors=(Factor(EXP, line),)),), 1)

    def offer(self, tree: Sum, parsimony: float, bound: float = math.inf, has_limits: bool = True) -> tuple[Sum, float]:
        """Fit and prune a formula, and keep it if its loss is under the bound. Otherwise its loss is infinite."""
        space, stage = self._space, self._stage
        tree, loss = self._fitter.refine(tree, parsimony, bound, stage.iterations, stage.tolerance / self.rows)
        self._editor.effort += _TRY if loss == math.inf else 3 * _TRY
        if loss == math.inf:
            return tree, loss
        try:
            tree = space.canonical(tree) or (Term(0.0),)
        except (OverflowError, ZeroDivisionError):
            return tree, math.inf
        cost = trees.cost(tree) * self.parsimony
        is_leading = loss + cost < self.pool.shortest(cost) + 3
        if has_limits and is_leading:
            for limit in rewrites.limits(tree, self._fitter, space.functions):
                self.offer(limit, parsimony, has_limits=False)
        is_large = trees.size(tree, space.sizes) > space.most_size and any(term.factors for term in tree)
        if is_large and not stage.seeks_law and parsimony < 20 * self.parsimony:
            return self.offer(tree, 3 * parsimony + 1)
        # A few rows can be fitted exactly by a formula that means nothing.
        if is_large or trees.cost(tree) > 2 * self.rows + 14:
            return tree, math.inf
        if not stage.seeks_law and (
            trees.depth(tree) > _MOST_DEPTH or not self._probes.is_well_behaved(tree, is_law=False)
        ):
            return tree, math.inf
        self.is_exact |= loss < self._fitter.exact
        is_odd = stage.seeks_law and is_leading and not self._probes.is_well_behaved(tree, is_law=True)
        self.pool.add(tree, loss + POLE_COST * is_odd, cost)
        return tree, loss

    def plain_formulas(self) -> list[Sum]:
        """Return a power law and its logarithm, with the powers that earn their place."""
        fitted = (self._fitter.refine(tree, 1.0, iterations=50) for tree in self._plain[:2])
        plain = (self._space.canonical(tree) for tree, loss in fitted if loss < math.inf)
        # A tiny power stands for a logarithm, which the other formula has.
        return [tree for tree in plain if any(abs(f.power) > trees.TINY_POWER for term in tree for f in term.factors)]

    def add_simple_formulas(self) -> None:
        """Fill the simple end of the front, where the search spends little time, with lone inputs and hard prunings."""
        for tree in self.pool.best(3):
            for parsimony in (2, 4, 8, 16, 32, 64):
                self.offer(tree, parsimony * self.parsimony)
        for place in range(len(self._fitter.inputs)):
            alone = Term(self._constant.weight, (Factor(INPUT, place),))
            for tree in (alone,), (self._constant, alone._replace(weight=0.0)):
                self.offer(tree, 0)
            self.offer(self._editor.with_free_powers((alone,), 1), 8)

    def improve(self, most_cost: float, effort: float) -> None:
        """Edit formulas that cost no more than that."""
        editor = self._editor
        end = self._fitter.effort + editor.effort + effort
        exact_visits = 0  # A few more edits may shorten an exact formula.
        while self._fitter.effort + editor.effort < end and exact_visits < 20:
            exact_visits += self.is_exact
            editor.effort += _VISIT
            self._visit(most_cost)

    def _visit(self, most_cost: float) -> None:
        editor, stage, rng = self._editor, self._stage, self._editor.rng
        parsimony = self.parsimony
        if stage.seeks_law:
            # Far from the law, the error is no noise and any part seems to earn its place. So prune hard at times.
            parsimony = max(30 * min(FEWEST_ROWS / self.rows, 1), 1) ** rng.random()
        is_elite = self.is_exact or rng.random() < stage.elitism
        tree, loss = self.pool.visit(math.inf if is_elite else rng.uniform(4, most_cost), stage.focus)
        if rng.random() < stage.deletion or self.is_exact:
            smaller = editor.with_free_powers(editor.without_a_part(tree), editor.random_freedom())
            pruned, own = self.offer(smaller, parsimony)
            if own < math.inf and not (self.is_exact and rng.random() < 0.5):
                tree, loss = pruned, own
        if (at := Linearised(editor, tree)).is_finite:
            product = additions.with_product(at) if stage.seeks_law else additions.with_best_gain(at, self.parsimony)
            rewritten = rewrites.rewritten(at)
            edits = rng.choices((product, additions.with_function(at), rewritten, rewrites.wrapped(at)), stage.edits)[0]
            # A new part must lower the loss, while a rewrite may raise it a little.
            bound = loss + (3 if edits is rewritten else -2)
            for candidate in list(edits):
                self.offer(candidate, parsimony ** rng.random() if stage.seeks_law else parsimony, bound)


def _power_laws(rows: Observations, fitter: Fitter, with_log: bool) -> Iterator[Sum]:
    """Yield a product of powers and its logarithm, each from a linear fit on the logarithms of the inputs.

    A power that is nearly whole starts there if its input has both signs, as only an odd one can carry a sign.
    """
    places = np.flatnonzero((rows.inputs != 0).mean(axis=1) > 0.99).tolist()
    design, is_known = np.vstack([np.ones(len(rows)), fitter.logs[places]]).T, rows.target != 0

    def product(weight: float, powers: Floats, held: float | None = None) -> Sum:
        own = zip(places, np.clip(powers, -20, 20).tolist(), strict=True)
        factors = (
            Factor(INPUT, i, p + FREE_OFFSET * (p != held) if fitter.is_positive[i] else float(round(p)))
            for i, p in own
        )
        return (Term(weight, tuple(factor for factor in factors if factor.power)),)

    size, *powers = np.linalg.lstsq(design[is_known], np.log(np.abs(rows.target[is_known])))[0]
    tree = product(math.exp(np.clip(size, -600, 600)), np.array(powers))
    yield trees.scaled(tree, 1.0 if np.sign(fitter.evaluate(tree).sums[0]) @ np.sign(rows.target) >= 0 else -1.0)
    offset, *slopes = np.linalg.lstsq(design, rows.target)[0]
    large = sorted((slope for slope in slopes if abs(slope) > 0.2 * np.abs(slopes).max()), key=abs)
    for slope in dict.fromkeys(large[:1] + large[-1:] if with_log else ()):
        inner = product(math.exp(np.clip(offset / slope, -600, 600)), np.array(slopes) / slope, held=1.0)
        yield (Term(float(slope), (Factor("log", inner),)),)
