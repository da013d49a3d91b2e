"""Multiplying out, against exact evaluation and against NumPy's polynomials."""

import math
import os
import random
import re

import mpmath
import numpy as np
import pytest
from helpers import python
from numpy.polynomial import Chebyshev, Legendre, Polynomial

import symfeat as sf


def expanded(term):
    return sf.FeatureMap(term).expand().names[0]


def long_sum(count, name="x"):
    return "(" + " + ".join(f"{name}{i}" for i in range(1, count + 1)) + ")"


def random_term(rng, depth):
    """Its numbers are short in binary, so the expanded coefficients are exact as doubles."""
    if not depth:
        return rng.choice(["a", "b", "c", "3", "0.5", "sin(a)", "(1/b)", "(a - c)", "(b + 1)"])
    form = rng.choice(["({} + {})", "({} - {})", "{}*{}", "({} + {})**2", "-{}/4", "{}/c"])
    return form.format(random_term(rng, depth - 1), random_term(rng, depth - 1))


def coefficients(name):
    """Of a written-out polynomial in x."""
    return eval(name, {"x": Polynomial([0, 1])}).coef


@pytest.mark.parametrize("seed", range(40))
def test_an_expanded_term_has_the_same_value(seed):
    rng = random.Random(seed)
    term = random_term(rng, 3)
    with mpmath.workdps(60):
        values = {name: mpmath.mpf(rng.uniform(0.5, 2)) for name in "abc"} | {"sin": mpmath.sin}
        assert abs(eval(expanded(term), values) - eval(term, values)) < 1e-40
    assert "(" not in expanded(term).replace("sin(a)", "")


def test_like_terms_are_collected_across_many_atoms():
    x, y = long_sum(30), long_sum(30, "y")
    name = expanded(f"({x} + {y})*({x} - {y})")
    assert not any("x" in term and "y" in term for term in re.split(" [+-] ", name))
    assert len(re.split(" [+-] ", name)) == 2 * math.comb(31, 2)
    rng = random.Random(0)
    values = {f"{letter}{i}": rng.randrange(10**9) for letter in "xy" for i in range(1, 31)}
    assert eval(name, values) == eval(f"{x}**2 - {y}**2", values)


def test_thousands_of_atoms():
    names = sf.FeatureMap(f"expand({long_sum(5000)}*(a + b))").names
    assert names == [f"x{i}*{other}" for i in range(1, 5001) for other in "ab"]


def test_a_name_is_never_read_by_sympy():
    assert expanded("(`a, b` + I)*(g0 - I)") == "-`a, b`*I + `a, b`*g0 - I**2 + I*g0"


def test_powers_have_numpys_coefficients():
    expected = Polynomial([-3, 0.5, 1]) ** 7 * Polynomial([1, 2])
    np.testing.assert_array_equal(coefficients(expanded("(x**2 + x/2 - 3)**7*(1 + 2*x)")), expected.coef)


@pytest.mark.parametrize(
    ("generator", "function", "kind"), [("chebyshev", "chebyshevt", Chebyshev), ("legendre", "legendrep", Legendre)]
)
def test_orthogonal_polynomials_have_numpys_coefficients(generator, function, kind):
    for degree, name in enumerate(sf.FeatureMap(f"{generator}(x, 6)").names[1:], 1):
        np.testing.assert_allclose(coefficients(name), kind.basis(degree).convert(kind=Polynomial).coef, rtol=1e-15)
    expected = kind.basis(12)(Polynomial([1, 2]))
    np.testing.assert_allclose(coefficients(expanded(f"{function}(12, 2*x + 1)")), expected.coef, rtol=1e-13)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("(a + b + c + d)**900", "1,000,000 steps"),
        (f"{long_sum(1200)}*{long_sum(1200, 'y')}", "1,000,000 steps"),
        (f"{long_sum(3000)}**2", "1,000,000 steps"),
        ("((0.1*x)**1000)**1000", "1,000,000 steps"),
        ("(1e200*x + 1)**2", "1.8e308"),
    ],
    ids=lambda value: value[:20],
)
def test_the_limits_refuse(term, message):
    with pytest.raises(sf.FeatureError, match=message):
        expanded(term)


def test_sympy_may_use_other_rationals():
    code = "import symfeat as sf; print(sf.FeatureMap('(x/2 - 1)**2, legendre(x, 2)').expand().names)"
    assert (
        python(code, env=os.environ | {"SYMPY_GROUND_TYPES": "python"})
        == "['0.25*x**2 - x + 1', '1', 'x', '1.5*x**2 - 0.5']"
    )


def test_a_large_fit_with_no_product_of_sums_does_not_import_sympy():
    code = """
import sys, numpy as np, symfeat as sf
a, b, y = np.random.default_rng(0).uniform(1, 2, (3, 2000))
data = {"a": a, "b": b, "g": [f"level {i % 40}" for i in range(2000)]}
for terms in "poly(3)", "1, sin(_), log(a), a/b, b/a**2", "1, scale(a), spline(b, 4)", "poly(a, 2)*onehot(g)":
    sf.fit(terms, data, y).predict(data)
print("sympy" in sys.modules)
"""
    assert python(code) == "False"
