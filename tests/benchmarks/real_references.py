"""What SciPy, mpmath and R say of a law on a real table. Nothing here uses symfeat."""

import ast
import json
import operator
import subprocess
import warnings
import zlib
from functools import cache

import mpmath
import numpy as np
import sympy
from scipy import optimize, stats

STARTS = 200
mp = mpmath.mp.clone()
mp.dps = 50


def _real(value):
    return value if isinstance(value, mp.mpf) else mp.nan


def _exp(x):
    """Far beyond the range of doubles this is 0 or infinite, as mpmath would never finish exp(exp(1e9))."""
    return mp.exp(mp.sign(x) * mp.inf if abs(x) > 1e7 else x)


def _divide(a, b):
    return a / b if b else a * mp.inf


def _power(a, b):
    if b == 0 or a == 1:
        return mp.one
    return _exp(b * mp.log(a)) if a >= 0 else _real(a**b)


# These give the limits that doubles give, as at a dose of 0, and NaN in place of a complex number.
EXACT = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    "exp": _exp,
    "sin": mp.sin,
    "cos": mp.cos,
    "erf": mp.erf,
    "abs": abs,
    "max": max,
    "min": min,
    "log": lambda x: _real(mp.log(x)),
    "log10": lambda x: _real(mp.log10(x)),
    "sqrt": lambda x: _real(mp.sqrt(x)),
    "where": lambda condition, a, b: a if condition else b,
}
SYMBOLIC = {name: getattr(sympy, name) for name in ["exp", "log", "sqrt", "sin", "cos", "erf", "pi"]} | {
    "log10": lambda x: sympy.log(x) / sympy.log(10),
    "where": lambda condition, a, b: sympy.Piecewise((a, condition), (b, True)),
    "max": lambda a, b: sympy.Piecewise((a, a > b), (b, True)),
    "min": lambda a, b: sympy.Piecewise((a, a < b), (b, True)),
}


def exactly(text, values):
    """An expression at 50 digits, as an array. `values` holds arrays and numbers of mpmath."""
    source = text.replace("^", "**")

    def apply(key, *arguments):
        return np.frompyfunc(EXACT[key], len(arguments), 1)(*map(walk, arguments))

    def walk(node):
        match node:
            case ast.Constant():
                return mp.mpf(ast.get_source_segment(source, node))
            case ast.Name():
                return +mp.pi if node.id == "pi" else values[node.id]
            case ast.UnaryOp():
                return apply(type(node.op), node.operand)
            case ast.BinOp():
                return apply(type(node.op), node.left, node.right)
            case ast.Compare(ops=[comparison]):
                return apply(type(comparison), node.left, *node.comparators)
            case ast.Call():
                return apply(node.func.id, *node.args)
        raise ValueError(f"Cannot read {ast.unparse(node)}.")

    with np.errstate(all="ignore"):
        return walk(ast.parse(source, mode="eval").body)


def _names(text):
    found = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name) and node.id not in SYMBOLIC]
    return list(dict.fromkeys(node.id for node in sorted(found, key=lambda node: node.col_offset)))


class Problem:
    """A case with its rows. Constants are passed as sequences, in the order of `constants`."""

    def __init__(self, case):
        self.name, self.equation, self.frame = case.name, case.equation, case.data()
        self.left, self.right = case.equation.split(" = ")
        self.inputs = [name for name in _names(self.right) if name in self.frame]
        self.constants = [name for name in _names(self.right) if name not in self.frame]
        self.columns = {name: self.frame[name].to_numpy(float) for name in _names(self.left) + self.inputs}
        self.exact_columns = {name: np.frompyfunc(mp.mpf, 1, 1)(column) for name, column in self.columns.items()}
        self.exact_target = exactly(self.left, self.exact_columns)
        self.target = self.exact_target.astype(float)

    @property
    def key(self):
        """It changes with the equation and the rows, so that no stale reference is used."""
        rows = b"".join(column.tobytes() for column in self.columns.values())
        return f"{self.name} {zlib.crc32(self.equation.encode() + rows):08x}"

    def exact_curve(self, values):
        constants = dict(zip(self.constants, map(mp.mpf, values), strict=True))
        return exactly(self.right, self.exact_columns | constants)

    def exact_rss(self, values):
        rss = float(mp.fsum((self.exact_curve(values) - self.exact_target) ** 2))
        return np.inf if np.isnan(rss) else rss


@cache
def _compiled(right, inputs, constants):
    """The curve, its derivatives and its denominators as functions, and the places of the linear constants."""
    symbols = {name: sympy.Symbol(name) for name in inputs + constants}
    curve, unknowns = eval(right.replace("^", "**"), SYMBOLIC | symbols), [symbols[name] for name in constants]
    slopes, linear = [curve.diff(unknown) for unknown in unknowns], []
    conditions = curve.atoms(sympy.core.relational.Relational)
    for i, unknown in enumerate(unknowns):
        in_condition = any(condition.has(unknown) for condition in conditions)
        if not in_condition and not slopes[i].has(unknown, *(unknowns[j] for j in linear)):
            linear.append(i)
    denominators = [power.base for power in curve.atoms(sympy.Pow) if power.exp.is_negative]
    arguments = [[symbols[name] for name in inputs], unknowns]
    functions = [sympy.lambdify(arguments, each, "scipy", cse=True) for each in (curve, slopes, denominators)]
    return *functions, linear


class Peer:
    """SciPy's Levenberg-Marquardt on a problem, with the exact Jacobian."""

    def __init__(self, problem):
        self.problem, self.y = problem, problem.target
        self.x = [problem.columns[name] for name in problem.inputs]
        compiled = _compiled(problem.right, tuple(problem.inputs), tuple(problem.constants))
        self.curve, self.slopes, self.denominators, self.linear = compiled

    def residuals(self, values):
        residuals = self.curve(self.x, values) - self.y
        # A step out of the domain must look bad, so that it is shortened.
        return residuals if residuals @ residuals < 1e200 else np.full(len(self.y), 1e100)

    def jacobian(self, values):
        """It has a row for each constant."""
        rows = np.empty((len(values), len(self.y)))
        for i, slope in enumerate(self.slopes(self.x, values)):
            rows[i] = slope
        rows[~np.isfinite(rows)] = 0  # At a dose of 0, the limit of 0*log(0) is 0.
        return rows

    def descend(self, start, evaluations, tolerance, fixed=None):
        """The sum of squares and the constants. `leastsq` is `method="lm"` with less overhead."""
        values, free = np.array(start, float), [i for i in range(len(start)) if i != fixed]

        def whole(some):
            values[free] = some
            return values

        found, *_ = optimize.leastsq(
            lambda some: self.residuals(whole(some)),
            values[free],
            Dfun=lambda some: self.jacobian(whole(some))[free],
            col_deriv=True,
            ftol=tolerance,
            xtol=tolerance,
            maxfev=evaluations,
        )
        residuals = self.residuals(whole(found))
        return float(residuals @ residuals), values

    def draw(self, rng):
        """A random start and its sum of squares. The linear constants are solved for."""
        values = np.empty(len(self.problem.constants))
        for i in range(len(values)):
            x = self.x[rng.integers(len(self.x))]
            row, span, sign = x[rng.integers(len(x))] or x.max(), np.ptp(x), 1 if rng.random() < 0.8 else -1
            near, wide, share = 10 ** rng.uniform(-1, 1), 10 ** rng.uniform(-6, 6), rng.random()
            places = [x.min() + share * span, row * near]
            lengths = [sign * span * near / 3, span / (0.5 + share * len(x) / 2)]
            rates = [sign * 3 * near / span, sign * near / row]
            others = [sign * near, sign * near, sign * wide, self.y[rng.integers(len(x))] * near**0.3]
            values[i] = (places + lengths + rates + others)[rng.integers(10)]
        if self.linear:
            values[self.linear] = 0
            values[self.linear] = np.linalg.lstsq(self.jacobian(values)[self.linear].T, -self.residuals(values))[0]
        residuals = self.residuals(values)
        return float(residuals @ residuals), values

    @np.errstate(all="ignore")
    def reason(self, values):
        """Whether the curve has a pole or is an alias, by a dense path through the rows."""
        rows = np.unique(np.column_stack(self.x), axis=0)
        steps = np.sort(np.random.default_rng(0).uniform(0, len(rows) - 1, 40 * len(rows)))
        path = [np.interp([0, *steps, len(rows) - 1], np.arange(len(rows)), column) for column in rows.T]
        if any(np.any(each < 0) and np.any(each > 0) for each in self.denominators(path, values)):
            return "a pole"
        turns = np.count_nonzero(np.diff(np.sign(np.diff(self.curve(path, values)))))
        periodic = "sin(" in self.problem.right or "cos(" in self.problem.right
        return "an alias" if periodic and turns >= len(rows) - 1 else ""

    def search(self):
        """The least sum of squares with its reason, if it has one, and the best fit that needs no reason."""
        rng = np.random.default_rng(zlib.crc32(self.problem.name.encode()))
        first = operator.itemgetter(0)
        # The best of many draws is a good start, and the best of few is a different one.
        starts = [min((self.draw(rng) for _ in range(3 if i % 2 else 20)), key=first) for i in range(STARTS)]
        ends = sorted((self.descend(start, 100, 1e-9) for _, start in starts), key=first)
        ends = [end for end in ends if np.isfinite(end[1]).all()]
        plain = [end for end in ends if not self.reason(end[1])]
        ends += [self.descend(values, 3000, 1e-15) for _, values in ends[:2] + plain[:6]]
        least, best = (np.inf, ""), (np.inf, None)
        for rss, values in sorted(ends, key=first):
            if rss >= best[0]:
                break
            exact, reason = self.problem.exact_rss(values), self.reason(values)
            least = min(least, (exact, reason))
            if exact < best[0] and not reason:
                best = exact, values.tolist()
        return {"least": least[0], "reason": least[1], "rss": best[0], "values": best[1]}

    def profile_end(self, values, i, step):
        """Where the refitted sum of squares reaches the 95% level, on a walk from the minimum in the step's sense."""
        rss, inside = self.descend(values, 200, 1e-13)
        df = len(self.y) - len(values)
        level = rss * (1 + stats.t.ppf(0.975, df) ** 2 / df)

        def refit(value):
            return self.descend([*inside[:i], value, *inside[i + 1 :]], 500, 1e-12, fixed=i)

        for taken in range(200):
            rss, moved = refit(inside[i] + step)
            if rss < level:
                inside, step = moved, step * (1.3 if taken > 15 else 1)
                continue
            end = optimize.brentq(lambda value: refit(value)[0] - level, inside[i], moved[i], xtol=abs(step) * 1e-6)
            if abs(refit(end)[0] / level - 1) < 1e-4:
                return end
            step /= 4  # The sum jumps here. If that was a refit that lost its way, shorter steps will pass.
            if inside[i] + step == inside[i]:
                return inside[i]
        return np.copysign(np.inf, step)


def search(problem):
    with warnings.catch_warnings(action="ignore"):
        return Peer(problem).search()


CONFINT = """
library(MASS)
where <- ifelse
erf <- function(x) 2*pnorm(x*sqrt(2)) - 1
patient <- nls.control(maxiter = 1000, minFactor = 1e-8, nDcentral = TRUE)
ends <- function(job) tryCatch({
    fit <- nls(as.formula(job$formula, globalenv()), as.data.frame(job$data), job$start, patient)
    unname(suppressMessages(confint(fit)))
}, error = function(error) NULL)
jobs <- jsonlite::fromJSON(file("stdin"), simplifyDataFrame = FALSE)
cat(jsonlite::toJSON(suppressWarnings(lapply(jobs, ends)), digits = NA, na = "null", null = "null"))
"""


def intervals(fits):
    """For each problem and its constants: R's ends and the exact ones, for the constants where R gives both."""
    jobs = [
        {
            "formula": problem.equation.replace(" = ", " ~ ").replace("max(", "pmax(").replace("min(", "pmin("),
            "data": {name: column.tolist() for name, column in problem.columns.items()},
            "start": dict(zip(problem.constants, values, strict=True)),
        }
        for problem, values in fits
    ]
    done = subprocess.run(
        ["Rscript", "-e", CONFINT], input=json.dumps(jobs), stdout=subprocess.PIPE, text=True, check=True
    )
    for (problem, values), from_r in zip(fits, json.loads(done.stdout), strict=True):
        peer, ends = Peer(problem), {}
        for i, pair in enumerate(from_r or []):
            if None not in pair:
                steps = -abs(pair[0] - values[i]) / 8, abs(pair[1] - values[i]) / 8
                with warnings.catch_warnings(action="ignore"):
                    exact = [peer.profile_end(values, i, step) for step in steps]
                ends[problem.constants[i]] = {"R": pair, "exact": exact}
        yield {"values": values, "ends": ends}
