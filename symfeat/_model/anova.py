"""Type II tests of the terms as the user wrote them, by Wald's statistic.

For least squares with ordinary errors that is exactly the F of the two residual sums of squares. It needs no rows.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from symfeat._data.table import Floats
from symfeat._errors import SymfeatError, listing, warn
from symfeat._language import nodes
from symfeat._language.nodes import ONE, Node
from symfeat._language.polynomials import add_into
from symfeat._model.fitted import Fitted, Wald
from symfeat._model.tables import Results
from symfeat._plan.plan import Plan
from symfeat._solvers.linalg import upper_factor
from symfeat._solvers.problem import Exact, quotient, to_float, to_floats

SINGULAR = 1e-10  # A covariance has no inverse if the other values leave one only this share of its error.


def tests_of(chi2: Floats, df: Floats, residual_df: float) -> dict[str, Floats]:
    """The columns statistic and p of an F test, or of a χ² test if `residual_df` is infinite."""
    from scipy.special import chdtrc, fdtrc

    if residual_df == math.inf:
        return {"statistic": chi2, "p": np.asarray(chdtrc(df, chi2), np.float64)}
    with np.errstate(all="ignore"):
        return {"statistic": chi2 / df, "p": np.asarray(fdtrc(df, residual_df, chi2 / df), np.float64)}


def anova_table(fitted: Fitted) -> Results:
    tests = wald_tests(fitted)
    if (
        fitted.robust
        and not fitted.is_exact
        and (untested := [test.name for test in tests if test.df and math.isnan(test.chi2)])
    ):
        cause = "There are too few clusters" if fitted.robust.clusters else "Too few rows have a residual"
        warn(f"{cause} to test {listing(untested)}. Use fewer terms, or ordinary errors.")
    df, chi2 = np.array([test.df for test in tests]), np.array([test.chi2 for test in tests])
    # A smooth that has all but shrunk away is still tested on one degree of freedom.
    figures = tests_of(chi2, np.where(df > 0, np.maximum(df, 1), df), fitted.residual_df)
    return Results({"name": [test.name for test in tests], "df": df, **figures}, "name")


def wald_tests(fitted: Fitted) -> tuple[Wald, ...]:
    if fitted.constants is not None:
        raise SymfeatError(
            "An equation has constants, not terms. See its table, or test it against another by compare."
        )
    body, uncertainty = fitted.linear, fitted.uncertainty
    fitted.check_testable()
    if fitted.saved_tests is not None:
        return fitted.saved_tests
    if body.find_coefficients is None:
        raise SymfeatError(
            "This model was saved without the terms as they were written, which anova needs. Fit it again."
        )
    plan, count = fitted.plan, len(fitted.plan.terms)
    places = _places(plan)
    # With several scores each weight sums to 0 over them, so the last adds nothing.
    scores = max(len(body.weights) - 1, 1)
    is_estimated = ~np.isnan(uncertainty.errors[:count]) | (body.weights != 0).any(axis=0)
    estimated = {label: [i for i in own if is_estimated[i]] for label, own in places.items()}
    most = fitted.robust.clusters - 1 if fitted.robust and fitted.robust.clusters else math.inf
    hypotheses, tests = _Hypotheses(fitted, scores), []
    for label, containing in _containing(plan, places).items():
        own, others = estimated[label], [i for other in containing for i in estimated[other]]
        chi2 = math.nan
        if own and scores * len(others + own) <= most and not fitted.is_exact:
            chi2 = hypotheses.wald(others, own)
        tests.append(Wald(label, scores * len(own), chi2))
    return tuple(tests)


def _places(plan: Plan) -> dict[str, list[int]]:
    """The places of the terms under each label. The constant has none."""
    places = defaultdict(list)
    for place, (term, block) in enumerate(zip(plan.terms, plan.owners, strict=True)):
        if term is not ONE:
            places[block.label].append(place)
    return places


def _containing(plan: Plan, places: dict[str, list[int]]) -> dict[str, list[str]]:
    """For each label, the others that have each of its products of variables within a longer one."""
    categories = {
        factor: (each.generator, each.inputs)
        for each in plan.generated("onehot", "cut")
        for indicator in each.columns
        for factor in nodes.factor_powers(indicator)
    }

    def variables(place: int) -> frozenset[object]:
        block = plan.owners[place]
        return frozenset(block.variables) if block.kind == "interaction" else _factors(plan.terms[place], categories)

    products = {label: set(map(variables, own)) for label, own in places.items()}
    having = defaultdict(list)
    for label, own in products.items():
        for product in own:
            for variable in product:
                having[variable].append((label, product))

    def around(product: frozenset[object]) -> set[str]:
        candidates = min((having[variable] for variable in product), key=len, default=[])
        return {label for label, other in candidates if product < other}

    found = {label: set.intersection(*map(around, own)) - {label} for label, own in products.items()}
    return {label: sorted(others, key=places.__getitem__) for label, others in found.items()}


def _factors(term: Node, categories: Mapping[Node, object]) -> frozenset[object]:
    """The variables that a term multiplies, where an indicator stands for its category.

    Numbers and signs are none. x**2 is a variable of its own, as in R, so it does not contain x; and so is 1/x.
    """
    powers, pending = Counter[Node](), [(term, 1)]
    while pending:
        node, power = pending.pop()
        if node.op in ("*", "/", "neg"):
            pending += zip(node.args, (power, -power if node.op == "/" else power), strict=False)
        elif exponent := nodes.whole_exponent(node):
            pending.append((node.args[0], power * exponent))
        elif node.constant is None:
            powers[node] += power
    return frozenset(categories.get(node, (node, power)) for node, power in powers.items())


class _Hypotheses:
    """Hypotheses that some weights are 0, as equations in the coefficients of the solver's basis.

    In raw units the weights of a polynomial are correlated to the last digit. So the equations are first reduced by
    exact Gaussian elimination, which leaves their solutions as they are and makes them far from parallel.
    """

    def __init__(self, fitted: Fitted, scores: int) -> None:
        body, self._count, self._uncertainty = fitted.linear, len(fitted.plan.terms), fitted.uncertainty
        assert body.find_coefficients is not None
        self._basis, self._coefficients = body.find_coefficients()
        self._weights, wide = body.weights[:scores], fitted.plan.wide
        # The basis may leave out wide categories, whose indicators are then the first columns.
        places = wide.others.tolist() if wide and len(self._basis) < self._count else range(self._count)
        self._in_basis = {place: term for term, place in enumerate(places)}
        columns = range(self._count - len(self._basis), self._count)
        self._of_columns = [
            self._uncertainty.for_columns([i * self._count + c for c in columns]) for i in range(scores)
        ]
        self._errors = np.hypot.reduce(self._of_columns[0], axis=1, initial=0.0).tolist()
        self._ranks = {pivot.term: rank for rank, pivot in enumerate(self._basis.span.pivots)}

    def wald(self, first: Sequence[int], second: Sequence[int]) -> float:
        """The statistic for the `second` terms, given that the `first` are 0."""
        of_levels = self._uncertainty.wald(self._weights[0], second) if len(second) > 1 and not first else None
        if of_levels is not None:
            return of_levels
        values, factor = self._of(first, second)
        return float(np.sum(_whitened(values, self._uncertainty.net(factor))[len(self._weights) * len(first) :] ** 2))

    def _of(self, first: Sequence[int], second: Sequence[int]) -> tuple[Floats, Floats]:
        """The left sides at the fit, and a factor of their covariance. Those of the `first` terms come first."""
        if not first and len(second) == 1:
            rows = [score * self._count + second[0] for score in range(len(self._weights))]
            return self._weights[:, second[0]], self._uncertainty.for_weights(rows)
        parts = [[self._in_basis[i] for i in own if i in self._in_basis] for own in (first, second)]
        # From the highest degree down, most equations reduce to one coefficient each.
        reduced = self._reduced(i for own in parts for i in sorted(own, key=self._ranks.__getitem__)[::-1])
        values = [
            sum(share * score[column] for column, share in row.items())
            for row in reduced
            for score in self._coefficients[: len(self._weights)]
        ]
        factor = [to_floats(row.values()) @ score[list(row)] for row in reduced for score in self._of_columns]
        for own, place in ((second, len(values)), (first, len(parts[0]))):
            if levels := [i for i in own if i not in self._in_basis]:
                values[place:place] = self._weights[0, levels]
                factor[place:place] = self._uncertainty.for_weights(levels)
        return to_floats(values), np.array(factor)

    def _reduced(self, terms: Iterable[int]) -> list[dict[int, Exact]]:
        rows: list[dict[int, Exact]] = []
        pivots: dict[int, int] = {}  # the row of each column that has one
        for term in terms:
            row = dict(self._basis.shares_of_weights[term])
            while shared := sorted(row.keys() & pivots.keys(), key=pivots.__getitem__):
                for column in shared:
                    if column in row:
                        add_into(row, rows[pivots[column]], -row[column])  # type: ignore[arg-type]
            largest = max(map(abs, row.values()))
            pivot = max(row, key=lambda column: abs(to_float(quotient(row[column], largest))) * self._errors[column])
            pivots[pivot] = len(rows)
            rows.append({column: quotient(share, row[pivot]) for column, share in row.items()})
        return rows


def _whitened(values: Floats, factor: Floats) -> Floats:
    """Each value given those before it, in its own standard errors."""
    with np.errstate(all="ignore"):
        errors = np.hypot.reduce(factor, axis=1, initial=0.0)
        if len(values) <= factor.shape[1] and np.isfinite(scaled := factor / errors[:, None]).all():
            root = upper_factor(scaled.T)
            if np.abs(root.diagonal()).min() > SINGULAR:
                return np.asarray(np.linalg.solve(root.T, values / errors))
    return np.full(len(values), np.nan)
