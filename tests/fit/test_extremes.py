"""Extreme weights, units and outliers, against mpmath, and the limits on size."""

import pickle

import mpmath as mp
import numpy as np
import pytest
import sympy

import symfeat as sf

precise = np.vectorize(mp.mpf, otypes=[object])
on_both_engines = pytest.mark.parametrize("rows", [60, 1100])


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(120):
        yield


def powers(x, degree):
    return np.column_stack([precise(x) ** k for k in range(degree + 1)])


def inverse(matrix):
    return np.array((mp.matrix(matrix.tolist()) ** -1).tolist())


def weighted_gram(terms, weight):
    """mpmath's own inner product is several times as quick as NumPy's loop over its numbers."""
    scaled, gram = terms.T * weight, np.empty((terms.shape[1],) * 2, object)
    for i, j in zip(*np.triu_indices(len(gram)), strict=True):
        gram[i, j] = gram[j, i] = mp.fdot(scaled[i], terms[:, j])
    return gram


def ridge(terms, y, weight, l2):
    """The weights and the effective number of parameters. The first term goes free."""
    gram = weighted_gram(terms, weight)
    solver = inverse(gram + np.diag([0] + [l2] * (len(gram) - 1)))
    scaled = weight * y
    return solver @ [mp.fdot(column, scaled) for column in terms.T], float(np.trace(solver @ gram))


def twelve_decades(rows, degree):
    """A growth curve, or a power of x, with errors of 5%."""
    random = np.random.default_rng(0)
    x = random.uniform(0, 27, rows) if degree is None else 10 ** random.uniform(0, 12 / degree, rows)
    return x, (np.exp(x) if degree is None else 1 + x**degree) * random.normal(1, 0.05, rows)


@on_both_engines
@pytest.mark.parametrize("l2", [0, 1e-3])
@pytest.mark.parametrize("power", [None, 1, 3, 6])
def test_relative_errors_over_twelve_decades(rows, l2, power):
    (x, y), degree = twelve_decades(rows, power), power or 3
    folds, terms, target, weight = np.arange(rows) % 3, powers(x, degree), precise(y), precise(y**-2.0)
    squares = 0
    for held in (folds == fold for fold in range(3)):
        weights, _ = ridge(terms[~held], target[~held], weight[~held], l2)
        squares += weight[held] @ (terms[held] @ weights - target[held]) ** 2
    choice = sf.select([f"poly({degree})"], x, y, sample_weight=y**-2.0, folds=folds, method=sf.LeastSquares(l2=l2))
    assert choice.table[0].validation_error == pytest.approx(float(mp.sqrt(squares / weight.sum())), rel=1e-11)
    np.testing.assert_allclose(choice.best.weights, ridge(terms, target, weight, l2)[0].astype(float), rtol=1e-10)


@pytest.mark.parametrize("method", [sf.KernelRidge(kernel="gaussian", gamma=0.1), sf.KernelRidge(degree=3, gamma=0.1)])
def test_a_kernel_with_relative_errors_over_twelve_decades(method):
    x, y = twelve_decades(30, None)
    z, ones = precise(x), np.ones(30)
    kernel = (1 + 0.1 * np.outer(z, z)) ** 3 if method.kernel == "poly" else mp.e ** (-0.1 * (z[:, None] - z) ** 2)
    system = np.block([[kernel + np.diag(precise(y) ** 2), ones[:, None]], [ones, np.zeros(1)]])
    expected = np.column_stack([kernel, ones]) @ (inverse(system) @ np.append(y, 0))
    model = sf.fit("x1", x, y, sample_weight=y**-2.0, method=method)
    np.testing.assert_allclose(model.predict(x), expected.astype(float), rtol=1e-9)


@on_both_engines
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("method", [sf.LeastSquares(), sf.LeastSquares(l1=1), sf.Sparse(), sf.KernelRidge()])
def test_r2_with_a_huge_outlier_of_tiny_weight(rows, intercept, method):
    random = np.random.default_rng(0)
    x, weight = np.arange(rows) % 2.0, np.ones(rows)
    y = 2 * x + random.normal(size=rows)
    y[0], weight[0] = 1e12, 1e-30
    model = sf.fit(
        "x1, x1 < 1" if not intercept else "x1", x, y, sample_weight=weight, method=method, intercept=intercept
    )
    mean = precise(weight) @ y / precise(weight).sum()
    expected = float(1 - weight @ (precise(y) - model.predict(x)) ** 2 / (weight @ (precise(y) - mean) ** 2))
    assert model.evaluate(x, y, sample_weight=weight).r2 == pytest.approx(expected, rel=1e-12)
    if intercept or not isinstance(method, sf.Sparse):  # whose one term leaves R² uncentred
        assert model.report.r2 == pytest.approx(expected, rel=1e-12)


@on_both_engines
@pytest.mark.parametrize("size", [1, 1e4, 1e8, 1e12])
def test_the_effective_parameters_of_equal_columns(rows, size):
    random = np.random.default_rng(0)
    x = random.uniform(1, 2, rows)
    X, y = np.column_stack([x, x]) * size, x * x + random.normal(0, 0.3, rows)
    _, expected = ridge(powers(X[:, 0], 2)[:, [0, 1, 1, 2, 2, 2]], y, 1, 1)
    choice = sf.select(["poly(2)"], X, y, method=sf.LeastSquares(l2=1))
    assert [choice.table[0].parameters, choice.best.report.parameters] == pytest.approx([expected] * 2, rel=1e-9)
    for method, target in [(sf.Logistic(l2=1), y > 2), (sf.Poisson(l2=1), random.poisson(x))] * (size == 1e8):
        assert sf.fit("poly(2)", X, target, method=method).report.parameters == pytest.approx(3)


def redundant_columns(rows):
    random = np.random.default_rng(0)
    a, b = random.integers(10**8, 2 * 10**8, (2, rows)).astype(float)
    g, year = random.integers(0, 2, rows) * 1.0, random.integers(1990, 2020, rows) * 1.0
    return {"a": a, "b": b, "copy": a, "thrice": 3 * a, "total": a + b, "g": g, "year": year, "again": year}


def exact_terms(model, data):
    columns = {name: precise(values) for name, values in data.items()}
    symbols = sympy.symbols(list(columns))
    terms = [sympy.lambdify(symbols, name)(*columns.values()) for name in model.features.names]
    return np.column_stack([term + 0 * columns["a"] for term in terms])


@pytest.mark.parametrize(
    ("terms", "rows", "l2"),
    [
        ("poly(a, copy, 2)", 60, 1),
        ("poly(a, copy, 2)", 1100, 1e-9),
        ("poly(a, thrice, g, 2)", 60, 1),
        ("poly(a, b, total, 2)", 60, 1),
        ("poly(a, g, 3)", 60, 1),
        ("poly(year, again, 4)", 60, 1),
        ("poly(a, b, 3)", 6, 1),
    ],
)
def test_redundant_terms_get_the_weights_that_a_tiny_penalty_defines(terms, rows, l2):
    data, y = redundant_columns(rows), np.random.default_rng(1).normal(size=rows)
    model = sf.fit(terms, data, y, method=sf.LeastSquares(l2=l2))
    with mp.workdps(250):
        design = exact_terms(model, data)
        solver = inverse((gram := weighted_gram(design, 1)) + np.diag([0] + [l2] * (len(gram) - 1)))
        weights, variances = solver @ (design.T @ y), (solver @ gram * solver).sum(axis=1)
    sizes, errors = abs(design).max(axis=0).astype(float), model.report.sigma * variances.astype(float) ** 0.5
    np.testing.assert_allclose(model.weights * sizes, weights.astype(float) * sizes, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(model.standard_errors * sizes, errors * sizes, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("method", [sf.Logistic, sf.Poisson, sf.Huber, sf.Quantile])
def test_copies_share_their_weight_equally_under_every_method(method):
    data, y = redundant_columns(200), np.random.default_rng(1).poisson(1, 200)
    y = np.minimum(y, 2) if method is sf.Logistic else y + np.sin(np.arange(200)) ** 2
    model = sf.fit("g, a, copy, a**2, a*copy, copy**2", data, y, method=method(l2=1))
    for values in (np.atleast_2d(model.weights), np.atleast_2d(model.standard_errors)):
        np.testing.assert_allclose(values[:, [3, 5, 6]], values[:, [2, 4, 4]], rtol=1e-6)


def test_weights_that_rounding_would_decide_are_refused():
    data = redundant_columns(8)
    with pytest.raises(sf.DataError, match="rounding would decide their weights"):
        sf.fit("poly(a, copy, g, 3)", data, np.arange(8) ** 0.5, method=sf.LeastSquares(l2=1))


@on_both_engines
@pytest.mark.parametrize(
    ("method", "edges"),
    [
        (sf.LeastSquares(l2=1, standardize=True), None),
        (sf.LeastSquares(l1=0.1, standardize=True), None),
        (sf.Logistic(l2=1, standardize=True), [0]),
        (sf.Logistic(l2=1, l1=0.1, standardize=True), [-0.5, 0.5]),
        (sf.Poisson(l2=1, standardize=True), [-1, -0.5, 0, 0.5, 1]),
    ],
)
def test_a_standardised_penalty_is_the_same_in_any_units(rows, method, edges):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 2, rows)
    y = np.sin(3 * x) + random.normal(0, 0.5, rows)
    y = y if edges is None else np.digitize(y, edges)

    def figures(unit):
        model, sizes = sf.fit("poly(9)", x * unit, y, method=method), unit ** np.arange(10.0)
        model, at = pickle.loads(pickle.dumps(model)), np.full(model.weights.shape, 1e-3) / sizes
        losses = [model.loss(x * unit, y), model.loss(x * unit, y, weights=at), model.report.parameters]
        gradient = model.gradient(x * unit, y, weights=at) / sizes
        return np.concatenate([model.decision_function(x * unit).ravel(), losses, gradient.ravel()])

    expected = figures(1.0)
    for unit in (1e-19, 1e18):
        np.testing.assert_allclose(figures(unit), expected, rtol=1e-8, atol=1e-9)


def test_units_change_no_validation_error_until_doubles_cannot_hold_the_terms():
    x, method = np.linspace(1, 2, 50), sf.LeastSquares(l2=1, standardize=True)
    errors = [
        sf.select(["poly(9)"], x * u, np.sin(x), method=method).table[0].validation_error for u in (1, 1e-19, 1e18)
    ]
    assert errors == pytest.approx([errors[0]] * 3, rel=1e-9)
    with pytest.raises(sf.DataError, match=r"x1\*\*8 is beyond the range .* Change the units"):
        sf.fit("poly(9)", x * 1e-40, np.sin(x), method=method)


def test_a_weight_that_would_underflow_in_predictions_is_refused():
    x = np.linspace(1, 2, 50)
    with pytest.raises(sf.DataError, match="beyond the range"):
        sf.fit("x1", x * 1e40, np.sin(9 * x), method=sf.KernelRidge(degree=9, standardize=True))


def test_the_loss_at_weights_too_large_to_square():
    x = np.linspace(1, 2, 20)
    expected = sf.fit("x1", x, np.sin(x)).loss(x, np.sin(x))
    assert sf.fit("x1", x * 1e-170, np.sin(x)).loss(x * 1e-170, np.sin(x)) == pytest.approx(expected)


def assert_is_the_minimum(model, x, y):
    """Of a line under a ridge of 1: Newton's step in high precision is then next to nothing."""
    terms, weights = powers(x, 1), precise(np.atleast_2d(model.weights))
    count, scores = len(weights), terms @ weights.T
    odds = np.vectorize(mp.exp)(scores if count > 1 else np.column_stack([0 * scores, scores]))
    shares, observed = (odds / odds.sum(axis=1)[:, None])[:, -count:], np.eye(max(count, 2))[y * 1][:, -count:]
    gradient = (shares - observed).T @ terms + weights * [0, 1]
    pairs = [[shares[:, a] * (int(a == b) - shares[:, b]) for b in range(count)] for a in range(count)]
    hessian = np.block([[weighted_gram(terms, curvature) for curvature in row] for row in pairs])
    step = inverse(hessian + np.diag([1e-60, 1] * count)) @ gradient.ravel()
    assert model.report.converged
    assert (abs(step.reshape(count, 2)) < 1e-8 * abs(weights).max(axis=0)).all()


@on_both_engines
@pytest.mark.parametrize("edges", [[0.2], [-0.5, 0.5]])
@pytest.mark.parametrize("unit", [1e3, 1e9, 1e18])
def test_a_ridge_holds_separable_classes_in_any_units(rows, edges, unit):
    x = np.random.default_rng(0).normal(size=rows)
    y = np.digitize(x, edges)
    assert_is_the_minimum(sf.fit("x1", x * unit, y, method=sf.Logistic(l2=1)), x * unit, y)


@on_both_engines
@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize("power", [1, 2])
def test_weighted_counts_over_twelve_decades(rows, l2, power):
    random = np.random.default_rng(0)
    x = random.uniform(0, 27, rows)
    y = random.poisson(np.exp(x)) + 1.0
    model = sf.fit("poly(2)", x, y, sample_weight=y**-power, method=sf.Poisson(l2=l2))
    terms, ridge = powers(x, 2), np.diag([0, l2, l2])
    means, weighted = np.vectorize(mp.exp)(terms @ model.weights), terms.T * y**-power
    step = inverse((weighted * means) @ terms + ridge) @ (weighted @ (means - y) + ridge @ model.weights)
    assert abs(terms @ step).max() < 1e-7


def three_classes(rows, outlier, label):
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    return np.append(x, outlier), np.append(np.digitize(2 * x + random.logistic(size=rows), [-1, 1]), label)


@on_both_engines
@pytest.mark.parametrize(("outlier", "label"), [(1e9, 2), (1e15, 2), (-1e25, 0), (1e5, 1)])
def test_softmax_with_a_far_outlier(rows, outlier, label):
    x, y = three_classes(rows, outlier, label)
    assert_is_the_minimum(sf.fit("x1", x, y, method=sf.Logistic(l2=1)), x, y)


@pytest.mark.parametrize("method", [sf.Logistic(), sf.Logistic(l1=1)])
def test_an_outlier_in_its_own_class_changes_no_softmax(method):
    x, y = three_classes(200, 1e15, 2)
    model, without = (sf.fit("x1", x[:end], np.array(list("abc"))[y[:end]], method=method) for end in (None, -1))
    np.testing.assert_allclose(model.weights, without.weights, rtol=1e-8)


GROUP = np.arange(61) % 5 == 0
X, Y = three_classes(60, 0, 1)


@pytest.mark.parametrize(
    ("data", "y", "method"),
    [
        (*three_classes(60, 1e15, 0), sf.Logistic(l2=1)),
        (*three_classes(60, 1e15, 1), sf.Logistic(l1=1)),
        (np.column_stack([X, GROUP * 1e12]), (Y > 0) | GROUP, sf.Logistic(l2=1)),
        (np.column_stack([X, GROUP * 1e12]), Y * ~GROUP, sf.Poisson(l2=1)),
        (X * 1e9, X > 0, sf.Logistic(l2=1, solver="gd")),
    ],
)
def test_a_minimum_that_rounding_hides_gets_a_warning(data, y, method):
    # Gradient descent stops far short. Whether Newton's method could go on from there hangs on the last bits.
    remedy = "stronger penalty that ignores units" if method.descends else "standardize=True"
    with pytest.warns(sf.SymfeatWarning, match=f"not converged.*{remedy}"):
        assert not sf.fit("_", data, y, method=method).report.converged


@pytest.mark.parametrize(
    ("levels", "method", "message"),
    [
        (5100, sf.LeastSquares(l1=1), "5,100 terms passes the limit of 5,000"),
        (5100, sf.Poisson(l1=1), "5,100 terms passes the limit of 5,000"),
        (2600, sf.Logistic(), "10,400 weights, and the limit is 10,000"),
    ],
)
def test_limits_are_checked_before_any_work_on_the_terms(monkeypatch, levels, method, message):
    monkeypatch.setattr("symfeat._plan.plan.analyse", None)
    data = {"g": np.arange(2 * levels) // 2, "y": np.arange(2 * levels) % 5}
    with pytest.raises(sf.DataError, match=message):
        sf.fit("onehot(g)", data, "y", method=method)
    with pytest.raises(sf.DataError, match=message):
        sf.select(["onehot(g)"], data, "y", method=method, folds=2)


@pytest.mark.parametrize(
    "method", ["least-squares", "huber", "poisson", "logistic", sf.LeastSquares(l2=1), sf.Logistic(l2=1)]
)
@pytest.mark.filterwarnings("ignore:(The terms s|In row)")
def test_terms_that_only_look_redundant_beside_an_outlier(method):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 2))
    y = X[:, 0] + X[:, 1] ** 2 - 1 + random.logistic(size=150) > 0
    X[7], y[7] = 1e12, method == "poisson"
    expect, kind = (pytest.warns, sf.SymfeatWarning) if isinstance(method, str) else (pytest.raises, sf.DataError)
    with expect(kind, match=r"x1 = 1e\+12, x2 = 1e\+12, rounding"):
        sf.fit("poly(2)", X, y * 1, method=method)
    with pytest.warns(sf.SymfeatWarning, match="combinations of the others"):
        sf.fit("x1, 2*x1", X, y * 1)


@pytest.mark.filterwarnings("ignore:.*nearly redundant")
@pytest.mark.parametrize("method", ["least-squares", "perceptron"])
def test_a_row_whose_score_rounding_swamps_is_named(method):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 2))
    y = X[:, 0] + X[:, 1] ** 2 - 1 + random.logistic(size=150) > 0
    X[0], y[0] = 1e7, False
    with pytest.warns(sf.SymfeatWarning, match="In row 0 .* cancel"):
        sf.fit("poly(2)", X, y * 1, method=method)
