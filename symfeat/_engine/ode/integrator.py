"""The call of the integrator's machine code, for many trials of the constants at once."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symfeat._data.table import Floats
from symfeat._engine.cpu.cache import MachineCode
from symfeat._engine.cpu.call import address
from symfeat._engine.cpu.structures import LANES, aligned
from symfeat._engine.ode import tableaus
from symfeat._engine.ode.layout import MOST_STAGES, Job
from symfeat._language.nodes import Node

_TYPES = {field[0]: field[1] for field in Job._fields_}


def _translated() -> Any:
    from symfeat._engine.cpu.translator import Translation
    from symfeat._engine.ode.stepping import integrate

    return Translation(integrate)


_INTEGRATE = MachineCode("integrator", _translated, ("_engine/ode/*.py",), "i")


class Problem(NamedTuple):
    """An initial value problem. Its leaves are the states, the constants, the time and the columns of data."""

    leaves: tuple[Node, ...]
    constants: int
    starts: tuple[Node, ...]
    rates: tuple[Node, ...]
    means: tuple[Node, ...]  # to be given at each stop
    resets: tuple[Node, ...]  # the states to go on from after each stop


class Stops(NamedTuple):
    """The times to integrate to, one run after another. Between two stops, the data follows a straight line."""

    firsts: NDArray[np.int64]  # of each run, and then the number of stops
    times: Floats
    data: Floats  # a row for each stop
    places: NDArray[np.int64]  # for each stop and constant: which of the values it takes


class Accuracy(NamedTuple):
    tolerance: float  # of each step, as a share of each state
    floor: float  # A state counts as at least this share of the largest that it has been.
    most_steps: int  # in one trial


class Solutions(NamedTuple):
    means: Floats  # by trial, target and stop: the value, and then any sensitivities; NaN from where a trial failed
    failures: NDArray[np.int64]  # for each trial: the stop that it did not reach, or -1
    steps: NDArray[np.int64]


class Integrator:
    """One problem on its stops, with the memory for its work. It serves one thread."""

    def __init__(self, problem: Problem, stops: Stops, with_slopes: bool) -> None:
        from symfeat._engine.ode.functions import compiled  # It imports LLVM, which only these models need.

        states, constants, targets = len(problem.rates), problem.constants, len(problem.means)
        parts = problem.starts, problem.rates, problem.means + problem.resets
        self._functions = [compiled(part, problem.leaves, states + constants) for part in parts]
        self._lanes = 1 + constants * with_slopes
        vectors = -(-self._lanes // LANES)
        width = vectors * LANES
        sizes = states, constants, stops.data.shape[1], targets, len(stops.firsts) - 1, len(stops.times)
        self._job = Job(*self._functions, tableaus.EXPLICIT, tableaus.IMPLICIT, *sizes, vectors=vectors)
        self._arrays: dict[str, NDArray[Any]] = {}

        arguments = aligned(states + constants, width)
        arguments[states:, 1 : self._lanes] = np.eye(constants, self._lanes - 1)
        present, base, change = aligned(3, states + targets, width)
        slopes = aligned(MOST_STAGES * states, width)
        outputs = np.zeros(max(function.size + function.slopes for function in self._functions))
        self._point_to(**stops._asdict(), arguments=arguments, present=present, base=base, change=change, slopes=slopes)
        self._point_to(inputs=np.zeros(len(problem.leaves)), outputs=outputs)
        self._point_to(matrix=np.zeros(states * states), peaks=np.zeros(states))

    def _point_to(self, **arrays: NDArray[Any]) -> None:
        self._arrays |= arrays  # The job has only their addresses.
        for name, array in arrays.items():
            setattr(self._job, name, ctypes.cast(address(array), _TYPES[name]))

    def __call__(self, values: Floats, accuracy: Accuracy) -> Solutions:
        """`values` has a row for each trial."""
        job = self._job
        job.trials, job.count = values.shape
        job.tolerance, job.floor, job.most_steps = accuracy
        means = aligned(len(values), job.targets, job.stops, job.vectors * LANES)
        failures, steps = np.zeros((2, len(values)), np.int64)
        self._point_to(values=np.ascontiguousarray(values, np.float64), means=means, failures=failures, steps=steps)
        _INTEGRATE.function()(ctypes.addressof(job))
        for trial in (failures >= 0).nonzero()[0].tolist():
            means[trial, :, failures[trial] :] = np.nan
        return Solutions(means[..., : self._lanes], failures, steps)
