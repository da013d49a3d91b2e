"""From a table and the options of `discover` to the rows that a search works on."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symfeat._data.table import Block, Floats
from symfeat._discovery.division import Division, without_copies
from symfeat._discovery.observations import Observations
from symfeat._discovery.snapping import Units
from symfeat._discovery.variables import Places, Variable, screened, variables_of
from symfeat._errors import DataError, Option, SymfeatError
from symfeat._families import as_method
from symfeat._families.binomial import Logistic
from symfeat._families.family import Family
from symfeat._families.gaussian import LeastSquares
from symfeat._families.method import Method
from symfeat._featuremap import written
from symfeat._fit.equation.thinning import gathered
from symfeat._fit.solvers import family_of_means
from symfeat._language import nodes
from symfeat._language.nodes import Node
from symfeat._language.printing import text
from symfeat._rows.dataset import Dataset
from symfeat._rows.folds import Folds
from symfeat._rows.inputs import Inputs
from symfeat._rows.sample import Batch, Sample
from symfeat._rows.strata import Strata, is_given, labels_in

MOST_COLUMNS, LEAST_ROWS = 5000, 5
_SAMPLED_ROWS = 12_000


class Problem(NamedTuple):
    dataset: Dataset
    folds: Folds
    method: Method
    family: Family
    variables: list[Variable]
    block: Block  # These are the user's columns behind the variables.
    response: Floats
    rows: Observations
    units: Units
    kept: Places  # These rows are no copies of others.
    division: Division


def problem_of(
    dataset: Dataset,
    inputs: str | Sequence[str] | None,
    method: Method | str | None,
    test: float | None,
    groups: Any,
    time_order: bool,
    seed: int,
) -> Problem:
    folds, members = _folds(dataset, test, seed, groups, time_order)
    terms, kinds = _input_terms(dataset, inputs, folds), dict(dataset.table.kinds)
    names = nodes.input_names(terms)
    sample = dataset.sample(Inputs(names), names, (), folds.learning)
    batch = gathered(sample, _SAMPLED_ROWS)
    method, family = _method_and_family(method, sample, batch)
    response = batch.values(family.response(sample.target.node))
    kept, copies = without_copies(_values(variables_of(terms, kinds, batch, np.arange(len(response)))), response)
    division = Division.of(kept, None if members is None else members[batch.numbers], time_order, seed)
    variables = screened(variables_of(terms, kinds, batch, division.training), response, division.training)
    rows, units = _in_own_units(variables, response, batch.weights * copies, bool(family.classes))
    columns = {name: batch.block.columns[name] for name in nodes.input_names(each.node for each in variables)}
    block = Block(columns, batch.block.rows)
    return Problem(dataset, folds, method, family, variables, block, response, rows, units, kept, division)


def _folds(dataset: Dataset, test: float | None, seed: int, groups: Any, time_order: bool) -> tuple[Folds, Any]:
    """Return the test rows, and each row's group if there are any."""
    folds = dataclasses.replace(Folds.test_only(dataset.table, test, seed), in_time_order=time_order and bool(test))
    if not is_given(groups):
        return folds, None
    members, names = labels_in(dataset.table, groups, "groups")
    dataset.reserved += names
    strata = Strata.of(None, members, dataset.table.rows, seed)
    return folds.within(strata) if folds.held_out else folds, strata.groups


def _input_terms(dataset: Dataset, inputs: str | Sequence[str] | None, folds: Folds) -> list[Node]:
    table = dataset.table
    if inputs is None:
        names = [name for name, kind in table.kinds.items() if kind != "other" and name not in dataset.reserved]
        copies = dataset.copies_of_target(names)
        terms = [nodes.column(name) for name in names if name not in copies]
    else:
        given = [inputs] if isinstance(inputs, str) else list(inputs)
        terms = [nodes.column(each) for each in given if each in table.kinds]
        if others := [each for each in given if each not in table.kinds]:
            plan = written(others).against(table, reserved=dataset.reserved, intercept=False)
            terms += plan.learned(plan.sample_of(dataset, folds.learning)).terms if plan.needs else plan.terms
    if dataset.target.node in terms:
        raise DataError(f"{text(dataset.target.shown)} is the target. Leave it out of ", Option("inputs"), ".")
    if len(terms) > MOST_COLUMNS:
        raise DataError(
            f"There are {len(terms):,} inputs, and the limit is {MOST_COLUMNS:,}. Choose some with ",
            Option("inputs"),
            ".",
        )
    return terms


def _method_and_family(given: Method | str | None, sample: Sample, batch: Batch) -> tuple[Method, Family]:
    if batch.block.rows < LEAST_ROWS:
        raise DataError(f"A search needs at least {LEAST_ROWS} rows, but the data has {batch.block.rows}.")
    is_binary = sample.target_is_text or (
        sample.target_range == (0, 1) and set(np.unique(batch.values(sample.target.node))) == {0, 1}
    )
    method = (Logistic() if is_binary else LeastSquares()) if given is None else as_method(given)
    if not method.fits_equations:
        raise SymfeatError(f"A search takes the methods that an equation does, and not {method!r}. Leave it out.")
    if not isinstance(method, Logistic):
        return method, family_of_means(method, sample)
    family = method.family.for_target(sample)
    if len(family.classes) > 2:
        raise DataError(
            f"A search takes a number or two classes, but the target has {len(family.classes)} classes. "
            'Compare it with one, as in origin == "Japan".'
        )
    return method, family if family.classes else family_of_means(method, sample)


def _values(variables: Sequence[Variable]) -> Floats:
    if not variables:
        raise DataError(
            "No input varies, so there is nothing to build a formula on. Check the columns, or ", Option("inputs"), "."
        )
    return np.array([variable.values for variable in variables])


def _in_own_units(
    variables: Sequence[Variable], response: Floats, weights: Floats, has_classes: bool
) -> tuple[Observations, Units]:
    values = _values(variables)
    sizes = np.array([np.exp(np.log(np.abs(row[row != 0])).mean()) for row in values])
    # A wild row must not set the unit.
    usual = np.minimum(np.abs(response), np.quantile(np.abs(response), 0.98, method="lower") or np.inf)
    unit = float(np.hypot.reduce(usual)) / math.sqrt(len(response)) or 1.0
    is_complete = ~np.any([variable.gaps for variable in variables], axis=0)
    rows = Observations(values / sizes[:, None], response / unit, weights, weights, is_complete, has_classes)
    return rows, Units(sizes, unit)
