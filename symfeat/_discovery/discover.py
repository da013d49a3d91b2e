"""`discover`, as the list of its steps."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from symfeat._checks import check_amount, check_count
from symfeat._data.adapters import as_table
from symfeat._data.threads import serial_blas
from symfeat._discovery import trees
from symfeat._discovery.canonical import Canonicaliser
from symfeat._discovery.division import Division
from symfeat._discovery.front import Entry, Judge, Writer, thinned
from symfeat._discovery.functions import allowed_primitives
from symfeat._discovery.observations import weights_under
from symfeat._discovery.probes import Probes
from symfeat._discovery.problem import Problem, problem_of
from symfeat._discovery.refit import Refit, Refitter
from symfeat._discovery.result import Discovery, verdict
from symfeat._discovery.round import SearchSpace
from symfeat._discovery.search import Search
from symfeat._discovery.verdict import additive_error, is_law
from symfeat._discovery.writing import write_formula
from symfeat._errors import SymfeatError, records_warnings, warn
from symfeat._families.gaussian import LeastSquares
from symfeat._families.identity_link import IdentityLink
from symfeat._families.method import Method
from symfeat._language.printing import text
from symfeat._model.assessment import assess
from symfeat._model.model import Model
from symfeat._model.tables import Columns, Results
from symfeat._rows.dataset import Dataset
from symfeat._rows.folds import TEST, check_time_order
from symfeat._rows.names import as_written
from symfeat._units import headings

MOST_SIZE = 250
_CHOICE_BY_ALL = (
    "The rows are few, so all of them chose the best. "
    "The validation errors leave out one row at a time, and are optimistic."
)
_CHOICE_BY_VALIDATION = "The validation rows chose the best, so its errors are optimistic."


@records_warnings
def discover(
    data: Any,
    target: Any,
    *,
    inputs: str | Sequence[str] | None = None,
    functions: str | Sequence[str] | None = None,
    max_size: int = 150,
    effort: float = 1.0,
    seed: int = 0,
    test: float | None = None,
    groups: Any = None,
    time_order: bool = False,
    sample_weight: Any = None,
    method: Method | str | None = None,
) -> Discovery:
    """Search for formulas that predict the target, from the simplest to the most accurate.

    Parameters
    ----------
    data, target, sample_weight
        These are as in `fit`.
    inputs : str or list of str, optional
        The columns or expressions to build on. By default, every other column.
    functions : str or list of str, optional
        Some of exp, log, sin, cos, tanh, cosh, sinh, atan, asin and relu. By default, all of them.
        Sums, products and powers are always allowed.
    max_size : int, default 150
        The most operations, inputs and numbers in a formula, up to 250.
    effort : float, default 1
        This scales the work. An exact law ends the search early.
    seed : int, default 0
        The same data, effort and seed give the same result, on any number of cores of one kind of processor.
    test : float, optional
        A share of the rows to set aside. Only the best formula is scored on them, once.
    groups : str or array, optional
        Rows of one group stay together, among the rows that fit, that choose or that test.
    time_order : bool, default False
        If true, the rows that choose and that test are the last ones.
    method : Method or str, optional
        Any that an equation takes. By default, least squares, or `Logistic()` for two classes.

    Returns
    -------
    Discovery
        The `best` model, the `table` of all, and whether the best `is_law`.

    Examples
    --------
    >>> found = sf.discover({"r": range(1, 30), "y": [3 / r**2 for r in range(1, 30)]}, "y")
    >>> print(found.best.formula, found.is_law)
    y = 3/r**2 True
    """
    check_amount("effort", effort, positive=True)
    check_count("max_size", max_size, 1, MOST_SIZE)
    check_time_order(time_order, None, groups)
    primitives = allowed_primitives(functions)
    table = as_written(as_table(data), [target, "_" if inputs is None else inputs, sample_weight, groups])
    table = table.divided_by_position()  # Test rows, groups and wild rows are all known by their places.
    problem = problem_of(Dataset(table, target, sample_weight), inputs, method, test, groups, time_order, seed)
    dataset, folds = problem.dataset, problem.folds

    with np.errstate(all="ignore"), serial_blas():
        search = _search_of(problem, primitives, max_size, time_order, seed)
        try:
            search.run(effort)
        except KeyboardInterrupt:
            warn("The search was interrupted, so these are the best formulas so far.")
        last = search.finish()

        rows = search.weighted(problem.rows)
        used = problem.kept[rows.is_complete[problem.kept] | search.fills_gaps]
        evidence = rows[used]
        tame = used[~evidence.wild_rows(search.best_fit(evidence), search.stage.seeks_law)]
        division = Division(*(own[np.isin(own, tame)] for own in problem.division))
        training, held_out, whole = (dataclasses.replace(rows[own], price=math.inf) for own in (*division, tame))
        probes = Probes(whole, seed, time_order)
        judge = Judge(training, held_out, whole, probes, problem.units, _writer(problem, search.fills_gaps))
        front = [
            entry for entry in judge.front(last) if entry.formula.size <= max_size or not trees.inputs_in(entry.tree)
        ]
        first = front[judge.chosen(front)]
        has_law = is_law(first, judge)

        refitter = Refitter(dataset, folds, problem.method, whole, problem.units.target)
        if problem.method == LeastSquares():
            is_binding = has_law and bool(evidence.is_complete.all())  # A law need not hold where a gap was filled.
            fence = evidence.fence(evidence.fitter().evaluate(first.tree).sums[0], is_binding)
            refitter = refitter.without_wild_rows(first, fence)
        best, refit, results = _refitted(front, judge, refitter)
        has_law &= best is first

    model = next(row.model for row in results if row.size == best.formula.size)
    additive = None if has_law else additive_error(problem, division)
    choice = _CHOICE_BY_VALIDATION if len(held_out) else _CHOICE_BY_ALL
    notes = verdict(model, has_law, best.score.validation_error, additive), choice
    score = assess(refit.fitted, refit.plan.sample_of(dataset, folds.part([TEST]))) if folds.held_out else None
    return Discovery(model, results, score, has_law, notes)


def _search_of(problem: Problem, functions: Sequence[str], max_size: int, time_order: bool, seed: int) -> Search:
    rows, units, family = problem.rows, problem.units, problem.family
    sizes = [variable.filled.size for variable in problem.variables]
    probes = Probes(rows[problem.kept], seed, time_order)
    space = SearchSpace(functions, max_size, sizes, units.inputs, Canonicaliser(rows.inputs), probes)
    weigh = (lambda means: weights_under(family, means * units.target)) if isinstance(family, IdentityLink) else None
    return Search(rows[problem.division.training], space, seed, weigh)


def _writer(problem: Problem, fills_gaps: bool) -> Writer:
    shown = [variable.filled if fills_gaps else variable.node for variable in problem.variables]
    names = problem.dataset.table.names
    taken = (*names, *(each.bare for each in headings(names).values()), text(problem.dataset.target.shown))
    return functools.partial(write_formula, shown, problem.units, taken)


def _refitted(front: list[Entry], judge: Judge, refitter: Refitter) -> tuple[Entry, Refit, Results]:
    """Fit the front on all the rows. A formula that cannot be fitted leaves it, but the constant always can be."""
    done: dict[int, Refit] = {}  # No two formulas of the front have one size.
    while True:
        places, refits = thinned(front, best := judge.chosen(front)), {}
        try:
            for place in places:
                if (size := front[place].formula.size) not in done:
                    done[size] = refitter(front[place])
                refits[place] = done[size]
            break
        except SymfeatError as error:
            if len(front) == 1:
                raise
            if place == best:
                warn("The best formula cannot be fitted on all the rows, so another takes its place. ", *error.args)
            front = front[:place] + front[place + 1 :]
    for warning in refits[best].warnings:  # Those of the others are in their summaries.
        warn(*warning.args)
    columns: Columns = {
        "size": [front[place].formula.size for place in places],
        "train_error": [front[place].score.train_error for place in places],
        "validation_error": [front[place].score.validation_error for place in places],
        "equation": [refit.equation for refit in refits.values()],
        "model": [Model(refit.fitted) for refit in refits.values()],
    }
    return front[best], refits[best], Results(columns)
