"""A system with its rows in memory: its levels, runs, starting values and limits."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from symfeat._data.table import Floats
from symfeat._engine.missing import requirements
from symfeat._errors import DataError, Option, counted, listing, warn
from symfeat._families.family import Family
from symfeat._fit.equation.thinning import gathered
from symfeat._fit.solvers import family_of_means
from symfeat._fit.system.likelihood import Likelihood, Work
from symfeat._fit.system.request import Request
from symfeat._fit.units import units_of
from symfeat._formula.lines import evaluated
from symfeat._language import nodes
from symfeat._language.calculus import derivatives
from symfeat._language.equations import Constant, for_each_level
from symfeat._language.generator_calls import GeneratorCalls
from symfeat._language.learned import Questions
from symfeat._language.nodes import CONSTANT, ONE, Node, apply
from symfeat._language.pitfalls import slips_in_system
from symfeat._language.printing import name_of
from symfeat._language.system import System
from symfeat._language.system_reading import read_system
from symfeat._model.system.curves import Curves
from symfeat._model.system.fitted import required_by, series_codes
from symfeat._model.system.formula import origin_text
from symfeat._model.system.points import Places, Points, in_data, level_codes
from symfeat._model.system.trajectories import Trajectories, places_in, runs_of
from symfeat._model.units import in_system
from symfeat._plan.equation import Equation
from symfeat._plan.lines import equation_of, first_reading, scope_of
from symfeat._rows.inputs import Inputs
from symfeat._rows.sample import Batch, Sample
from symfeat._rows.statistics import Statistics
from symfeat._solvers.many_starts import Limits

_MOST_SLOPES = 50_000_000  # rows times targets times constants, which are all held in memory


@dataclass(frozen=True, eq=False)
class Problem:
    request: Request
    system: System
    equation: Equation  # for its names, starts and bounds
    inputs: Inputs
    sample: Sample  # the rows that have every input
    rows: Batch
    samples: tuple[Sample, ...]  # those that have each target too
    likelihood: Likelihood
    constraints: tuple[tuple[str, Node], ...]  # those that are no bound, each with what it keeps at 0 or more
    forcings: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: Request) -> "Problem":
        given = [node for _, node in request.input_errors]
        series = [nodes.column(request.series)] if request.series else []
        required = tuple(dict.fromkeys([*required_by(request.system), *series, *requirements(given)]))
        sample = request.sample(required)
        _check_size(sample.census.rows, len(request.system.targets), len(request.system.constants))
        rows, questions = gathered(sample), Questions(Statistics(sample))
        system, _, levels = first_reading(request.written, request.table, request.hints)
        if any(constant.by for constant in system.constants):
            system, _, levels = read_system(request.written, scope_of(request.table, request.hints), questions)
        if system.states:
            calls = GeneratorCalls(None, questions, nodes.constant("pi"), {})
            system = _with_starts(system, rows, request.series, calls)
            levels = {**levels, **calls.levels}
        equation = equation_of(system, request.hints)
        samples = tuple(request.sample(required, place) for place in range(len(system.targets)))
        families = tuple(family_of_means(request.method, own) for own in samples)
        _check_counts(equation, samples)
        points = Points.of(system, rows.block)
        _check_size(len(points), len(samples), points.count)
        rows.check_finite(in_data(system)[1], np.nan_to_num(points.data, posinf=np.inf, neginf=-np.inf), "input")
        source, forcings = _runs(request, system, points, rows) if system.states else _curves(system, points, rows)
        likelihood = _likelihood(request, source, rows, samples, families)
        inputs = Inputs(system.inputs, levels=levels, units=_checked_names(request, system))
        return cls(request, system, equation, inputs, sample, rows, samples, likelihood, _constraints(system), forcings)

    def on_table(self, means: Floats) -> Floats:
        """The means of one trial, by target and by row of the whole table."""
        whole = np.full((means.shape[1], self.rows.numbers[-1] + 1), np.nan)
        whole[:, self.rows.numbers] = means[0, :, :, 0]
        return whole

    def limits(self, count: int) -> Limits:
        """The limits for so many points."""
        bounds = self.equation.bounds
        slacks = functools.partial(_slacks, tuple(node for _, node in self.constraints)) if self.constraints else None
        return Limits(np.broadcast_to(bounds, (count, *bounds.shape)), slacks)


def _check_size(rows: int, targets: int, constants: int) -> None:
    if rows * targets * (constants + 1) > _MOST_SLOPES:
        raise DataError(
            f"{counted(rows, 'row')} of {counted(targets, 'target')} with {counted(constants, 'constant')} pass the "
            f"limit of {_MOST_SLOPES:,} for their product. Use fewer rows, as by taking the mean at each time."
        )


def _check_counts(equation: Equation, samples: tuple[Sample, ...]) -> None:
    values, free = sum(sample.census.rows for sample in samples), int(np.count_nonzero(np.less(*equation.bounds)))
    if free > values:
        raise DataError(
            f"The model has {free:,} constants, but only {counted(values, 'measured value')} to fit them on. Use more "
            "rows, or fewer constants."
        )
    for sample in samples:
        sample.check_size_of_target(name_of(sample.target.shown))


def _with_starts(system: System, rows: Batch, series: str | None, calls: GeneratorCalls) -> System:
    """The system with its origin, and with a constant for each starting value that is not given, in each run."""
    assert system.time is not None
    times, origin = rows.values(system.time), system.origin
    rows.check_finite([system.time], times, "time")
    if not (lacking := [state.name for state in system.states if state.start is None]):
        return system
    levels = calls.indicators_by_level(nodes.column(series)) if series else ()
    if origin is None:
        codes = level_codes(levels, rows.block)
        firsts = [float(times[codes == code].min()) for code in range(len(levels) or 1)]
        each = (apply("*", nodes.number(first), test) for first, (_, test) in zip(firsts, levels, strict=False))
        origin = nodes.number(firsts[0]) if len(set(firsts)) == 1 else nodes.total(each)
    at = origin_text(system.time, origin)
    added = [Constant(f"{name}({at})", series, levels) for name in lacking]
    starts = {name: nodes.parameter(CONSTANT, len(system.constants) + i) for i, name in enumerate(lacking)}
    states = tuple(state._replace(start=state.start or starts[state.name]) for state in system.states)
    return dataclasses.replace(system, constants=(*system.constants, *added), states=states, origin=origin)


def _runs(request: Request, system: System, points: Points, rows: Batch) -> tuple[Trajectories, tuple[str, ...]]:
    """The rows in their runs, and the inputs of the rates that change within one."""
    assert system.origin is not None
    plain, parts = in_data(system)
    series = series_codes(rows.block, request.series)
    runs = runs_of(system, dataclasses.replace(points, data=np.zeros_like(points.data)), series, is_forced=True)
    order = np.argsort(runs, kind="stable")
    changes = np.diff(points.data[order], axis=0)[np.diff(runs[order]) == 0]

    def changing(expressions: list[Node | None]) -> tuple[str, ...]:
        return nodes.input_names(parts[i] for i in places_in("datum", expressions) if i and changes[:, i].any())

    remedy = ("Name the column that tells one run from another with ", Option("series"), ".")
    if names := changing([state.start for state in plain.states]):
        raise DataError(f"A starting value depends on {listing(names)}, which changes within a run. ", *remedy)
    forcings = changing([state.rate for state in plain.states])
    is_turning = (changes[:, 0] > 0).any() and (changes[:, 0] < 0).any() and request.series is None
    trajectories = Trajectories(system, points, runs, np.broadcast_to(rows.values(system.origin), len(points)))
    if forcings and (is_turning or trajectories.has_clash):
        raise DataError(
            f"The rates depend on {listing(forcings)}, which changes from row to row, but the times repeat or start "
            "again. For an input that changes with time, sort the rows and give it one value at each time. ",
            *remedy,
        )
    _check_phases(system, points, series)
    return trajectories, forcings


def _check_phases(system: System, points: Points, series: Places) -> None:
    """Each level of a constant in a rate is a run. But if the time never starts again, the levels may be phases."""
    order = np.argsort(series, kind="stable")
    goes_on = np.diff(series[order]) == 0
    if (np.diff(points.data[order, 0])[goes_on] <= 0).any():
        return
    of_starts = {system.constants[i].by for i in places_in(CONSTANT, (state.start for state in system.states))}
    for place in places_in(CONSTANT, (state.rate for state in system.states)):
        name, by, _ = system.constants[place]
        if by not in of_starts and np.diff(points.places[order, place])[goes_on].any():
            raise DataError(
                f"{by} changes as the time goes on. If its levels are phases of one run, write the switch in place of "
                f"{name}[{by}], as in (k1 + k2*(t > 10)). If each is a run of its own, say so with ",
                *(Option("series"), f'"{by}".'),
            )


def _curves(system: System, points: Points, rows: Batch) -> tuple[Curves, tuple[str, ...]]:
    """A law's root is sought from its measured value. There are no forcings."""
    guesses = rows.evaluate(tuple(nodes.column(law.name) for law in system.laws))
    for column in guesses.T:
        column[np.isnan(column)] = np.nanmedian(column)
    return Curves(system, points, guesses), ()


def _likelihood(
    request: Request, source: Curves | Trajectories, rows: Batch, samples: tuple[Sample, ...],
    families: tuple[Family, ...],
) -> Likelihood:  # fmt: skip
    values, roots, rough = np.zeros((3, len(samples), rows.block.rows))
    for place, (sample, family) in enumerate(zip(samples, families, strict=True)):
        own = gathered(sample)
        at: Places = np.searchsorted(rows.numbers, own.numbers)
        values[place, at], roots[place, at] = own.values(sample.target.node), np.sqrt(own.weights)
        rough[place, at] = own.values(family.node(family.root_curvature, family.start(sample)))
    is_known = [bool(sample.sigma) or family.knows_variance for sample, family in zip(samples, families, strict=True)]
    groups = np.where(is_known, -1, np.arange(len(samples)))
    return Likelihood(source, values, roots, rough, families, groups, _input_errors(request, source, rows), Work())


def _input_errors(request: Request, source: Curves | Trajectories, rows: Batch) -> dict[int, Floats]:
    parts, found = in_data(source.system)[1], {}
    for name, node in request.input_errors:
        values = rows.values(node)
        if len(bad := np.flatnonzero(~((values >= 0) & (values < 1e100)))):
            where = f"{values[bad[0]]:g} in row {rows.numbers[bad[0]]} (counting from 0)"
            raise DataError(Option("sigma"), f" for {name} is {where}. Standard deviations must be from 0 to 1e100.")
        if nodes.column(name) not in parts:
            raise DataError(Option("sigma"), f" gives an error to {name}, in which no line has a slope. Leave it out.")
        found[parts.index(nodes.column(name))] = values
    return found


def _checked_names(request: Request, system: System) -> dict[str, str]:
    """Warn of slips of the pen and of units that clash. Returns the units."""
    for message in slips_in_system(system, request.table.names, request.columns):
        warn(message)
    names = [*request.columns, *system.unknowns, *(constant.name for constant in system.constants)]
    if units := units_of(names, request.table, request.table):
        written = {nodes.parameter(CONSTANT, i): constant.name for i, constant in enumerate(system.constants)}
        for clash in in_system(system, units).clashes[:1]:
            warn(clash.message(written))
    return units


def _constraints(system: System) -> tuple[tuple[str, Node], ...]:
    return tuple(
        (system.shown(apply(">=", left, right)), slack)
        for left, right in system.joint_constraints
        for _, slack in for_each_level(apply("-", left, right), system.constants)
    )


@functools.lru_cache(maxsize=32)
def _with_slopes(slacks: tuple[Node, ...], count: int) -> list[Node]:
    slopes = (derivatives(slacks, {nodes.parameter(CONSTANT, i): ONE}) for i in range(count))
    return [*slacks, *(slope for own in slopes for slope in own)]


def _slacks(slacks: tuple[Node, ...], constants: Floats) -> tuple[Floats, Floats]:
    count, size = constants.shape
    leaves = {nodes.parameter(CONSTANT, i): column for i, column in enumerate(constants.T)}
    values = np.array([np.broadcast_to(each, count) for each in evaluated(_with_slopes(slacks, size), leaves)])
    both = values.reshape(1 + size, len(slacks), count).T
    return both[:, :, 0], both[:, :, 1:]
