"""The rows that an equation is fitted on: held in memory, in one group or many."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from symfeat._caching import cached_property
from symfeat._data.table import Block, Floats
from symfeat._engine.choice import choose_minimiser
from symfeat._engine.interface import Engine, Minimiser
from symfeat._engine.signature import Signature
from symfeat._fit.equation.scales import Scales, Step, atom_of, scales_of, steps_of
from symfeat._fit.equation.separable import Separable, separate, with_nodes
from symfeat._fit.equation.thinning import chance_of_decisive_rows, thinned
from symfeat._language import nodes
from symfeat._language.nodes import CONSTANT, ONE, ZERO, Node, apply
from symfeat._plan.equation import Equation
from symfeat._plan.plan import Plan
from symfeat._rows.sample import Batch, Sample, Weighting
from symfeat._solvers.levenberg_marquardt import Layout, Starts

Places = NDArray[np.intp]
Mask = NDArray[np.bool_]

SEARCHED_ROWS = 1000  # Data with more than twice as many is first searched on a sample.
FEW_GROUPS = 100  # Up to this many groups get the full effort.


@dataclass(frozen=True, eq=False)
class Objective:
    """An equation to be fitted to a sample. Constants are in the solver's order here and in all that follows."""

    plan: Plan
    equation: Equation
    separable: Separable
    scales: Scales
    sample: Sample
    start: Floats  # NaN where there is none
    bounds: Floats

    @classmethod
    def of(cls, plan: Plan, sample: Sample, *, with_levels: bool = True) -> "Objective":
        assert plan.equation is not None
        plain = plan.equation.without_levels()
        equation = plan.equation if with_levels else plain
        separable = separate(equation.right, equation.constants)
        scales = scales_of(separate(plain.right, plain.constants))
        if any(constant.levels for constant in equation.constants):  # These get starts of their own, and no draws.
            phases = {i: scales.phases[j] for i, j in enumerate(separable.written.tolist()) if j in scales.phases}
            scales = Scales(scales.atoms, (), (), phases)
        hints = equation.start[separable.order], equation.bounds[:, separable.order]
        return cls(plan, equation, separable, scales, sample, *hints)

    @property
    def target(self) -> Node:
        return self.sample.target.node

    @cached_property
    def residual(self) -> Node:
        return nodes.product([self.sample.root_weight, apply("-", self.target, self.separable.right)])

    @cached_property
    def jacobian(self) -> tuple[Node, ...]:
        """Minus the derivative of the residual in each constant."""
        root = self.sample.root_weight
        return tuple(own if own is ZERO else nodes.product([root, own]) for own in self.separable.jacobian())

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The steps whose constants are free to move."""
        fixed = np.flatnonzero(np.equal(*self.bounds)).tolist()
        return tuple(step for step in steps_of(self.separable) if step.place not in fixed and step.partner not in fixed)

    @property
    def free(self) -> int:
        """The number of constants that their bounds do not fix."""
        return int(np.count_nonzero(np.less(*self.bounds)))

    def reweighted(self, factor: Node) -> "Objective":
        """The same with each row's weight multiplied by a factor, by which least squares imitates another loss."""
        weighting = Weighting(nodes.product([self.sample.weight or ONE, factor]))
        return replace(self, sample=replace(self.sample, weighting=weighting))

    def columns(self, with_slopes: bool) -> tuple[tuple[Node, ...], Layout]:
        return _columns(self.separable, self.target, self.sample.root_weight, with_slopes)


@functools.lru_cache(maxsize=32)
def _columns(
    separable: Separable, target: Node, root_weight: Node, with_slopes: bool
) -> tuple[tuple[Node, ...], Layout]:
    layout = separable.layout if with_slopes else separable.layout._replace(slopes=separable.layout.slopes[:0])
    rest = target if separable.fixed is ZERO else apply("-", target, separable.fixed)
    columns = (*separable.terms, rest, *separable.slopes)[: layout.columns]
    return tuple(nodes.product([root_weight, column]) for column in columns), layout


@functools.lru_cache(maxsize=32)
def _with_columns(terms: tuple[Node, ...], count: int) -> tuple[Node, ...]:
    """The terms with each constant as a column, so that every row can have values of its own."""
    return tuple(with_nodes(terms, [nodes.column(f"\0constant {i}") for i in range(count)]))


class Problem(ABC):
    """An objective on groups of rows, each with constants of its own."""

    is_spent = False

    def __init__(self, objective: Objective, sizes: Places, variations: Floats, squares: Floats) -> None:
        """`variations` and `squares` are the target's weighted sums of squares, about its mean and about 0."""
        self.objective, self.sizes, self.variations, self.squares = objective, sizes, variations, squares
        self.ends = np.cumsum(sizes)
        self.firsts = self.ends - sizes
        self._spans = np.column_stack([self.firsts, self.ends])
        self.groups = np.arange(len(sizes))
        self.floors = 1e-26 * squares  # sums of squared residuals that differ by less are equal

    @abstractmethod
    def _run(self, starts: Starts, iterations: int, tolerance: float, with_slopes: bool) -> None: ...

    def minimised(
        self,
        groups: Places,
        constants: Floats,
        iterations: int = 0,
        tolerance: float = 0.0,
        *,
        bounds: Floats | None = None,
        with_factors: bool = False,
    ) -> Starts:
        """Minimise from each row of `constants`, on its group. With no iterations, only the weights are solved for."""
        count, size = constants.shape
        starts = Starts(
            self._spans[groups],
            np.ascontiguousarray(self.objective.bounds[None] if bounds is None else bounds),
            np.array(constants, np.float64, order="C"),
            np.empty(count),
            np.empty(count, np.int64),
            np.empty((count * with_factors, size, size)),
        )
        if count:
            self._run(starts, iterations, tolerance, bool(iterations or with_factors))
        return starts

    def ties(self, groups: Places, rss: Floats, best: Floats, share: float = 1e-7) -> Mask:
        """Whether each fit is as good as the best of its group."""
        return np.asarray(rss <= best * (1 + share) + self.floors[groups])


class InMemory(Problem):
    """Rows in memory, sorted by group, and within it along the input that the constants have most to do with."""

    def __init__(self, objective: Objective, batch: Batch, codes: Places | None = None, rows: int = 0) -> None:
        """`codes` gives each row's group. If the rows are a sample, `rows` counts those that it was drawn from."""
        self.along = main_input(objective.scales)
        along, count = batch.values(self.along), batch.block.rows
        codes = np.zeros(count, np.intp) if codes is None else codes
        steps = np.diff(codes)
        if ((steps < 0) | ((steps == 0) & (along[1:] < along[:-1]))).any():
            order = np.lexsort((along, codes))
            batch, along = batch.take(order), along[order]
        self.batch = batch
        self.thinning = max(1.0, rows / count)
        sizes = np.bincount(codes)
        self.values = np.ascontiguousarray(batch.evaluate((*objective.scales.atoms, objective.target)).T)
        firsts, target = np.cumsum(sizes) - sizes, self.values[-1]

        def sums(values: Floats) -> Floats:
            return np.add.reduceat(values if batch.weight is None else values * batch.weight, firsts)

        self.weights = sizes if batch.weight is None else np.add.reduceat(batch.weight, firsts)
        means = sums(target) / self.weights
        variations = sums((target - np.repeat(means, sizes)) ** 2)
        super().__init__(objective, sizes, variations, variations + self.weights * means**2)
        self.is_sample = False  # of other rows in memory
        self._minimisers: dict[tuple[Engine, bool], Minimiser] = {}

    def _run(self, starts: Starts, iterations: int, tolerance: float, with_slopes: bool) -> None:
        columns, layout = self.objective.columns(with_slopes)
        engine = choose_minimiser(columns, layout, starts, iterations)
        if (key := (engine, with_slopes)) not in self._minimisers:
            self._minimisers[key] = engine.minimiser(columns, layout, self.batch.block)
        self._minimisers[key](starts, iterations, tolerance, int(self.sizes.max()))

    def thinned(self, rows: int) -> "InMemory":
        """About so many of the rows of a single group."""
        objective = self.objective
        chance = chance_of_decisive_rows(objective.sample, objective.separable.right, rows)
        batch = thinned(self.batch, rows / self.sizes[0], chance)
        sample = InMemory(objective, batch, rows=objective.sample.census.rows)
        sample.is_sample, sample.gaps = True, self.gaps
        return sample

    @property
    def few(self) -> "InMemory":
        """The rows on which the search begins."""
        return self._few if self.sizes[0] > 2 * SEARCHED_ROWS else self

    @cached_property
    def _few(self) -> "InMemory":
        return self.thinned(SEARCHED_ROWS)

    def rows_of(self, groups: Places) -> Places:
        """The places of the rows of one group after another."""
        sizes = self.sizes[groups]
        return np.arange(sizes.sum()) + np.repeat(self.ends[groups] - np.cumsum(sizes), sizes)

    def evaluated(self, terms: tuple[Node, ...], groups: Places, constants: Floats) -> Floats:
        """A column for each term, with each row of `constants` on its group, one group after another."""
        block = self.batch.block if np.array_equal(groups, self.groups) else self.batch.block.take(self.rows_of(groups))
        if len(groups) == 1:
            return self.batch.engine.evaluator(terms).on_this_thread(block, {CONSTANT: constants[0]})
        return self.on_block(terms, block, np.repeat(constants.T, self.sizes[groups], axis=1))

    def on_block(
        self, terms: tuple[Node, ...], block: Block, constants: Floats, more: Mapping[str, Floats] = {}
    ) -> Floats:
        """A column for each term, where each row of `constants` has a value for each row of the block."""
        own = {f"\0constant {i}": values for i, values in enumerate(constants)}
        evaluator = self.batch.engine.evaluator(_with_columns(terms, len(constants)))
        return evaluator(Block({**block.columns, **own, **more}, block.rows))

    def residuals(self, groups: Places, constants: Floats) -> Floats:
        return self.evaluated((self.objective.residual,), groups, constants)[:, 0]

    @cached_property
    def spans(self) -> Floats:
        """For each atom, its greatest value less its least in each group."""
        greatest, least = (end.reduceat(self.values[:-1], self.firsts, axis=1) for end in (np.maximum, np.minimum))
        return np.asarray(greatest - least)

    @cached_property
    def gaps(self) -> Floats:
        """For each wave, the least step of its atom from one row of a group to another, or 0 if it is not sorted."""
        scales, along = self.objective.scales, nodes.input_names([self.along])
        gaps = np.zeros((len(scales.waves), len(self.sizes)))
        for gap, wave in zip(gaps, scales.waves, strict=True):
            if nodes.input_names([scales.atoms[wave.atom]]) == along:
                steps = np.abs(np.diff(self.values[wave.atom], append=np.inf))
                steps[self.ends - 1] = steps[steps == 0] = np.inf
                gap[:] = np.nan_to_num(np.minimum.reduceat(steps, self.firsts), posinf=0.0)
        return gaps


@functools.lru_cache(maxsize=32)
def main_input(scales: Scales) -> Node:
    """The input to sort the rows along."""
    ruled = [at[1] for node in nodes.postorder(rule.value for rule in scales.rules) if (at := atom_of(node))]
    first = scales.atoms[next(i for i in (*(wave.atom for wave in scales.waves), *ruled, 0) if i < len(scales.atoms))]
    names = Signature.of([first]).as_number
    return nodes.column(min(names)) if len(names) == 1 else first
