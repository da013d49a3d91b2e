"""Whether a fitted equation can be trusted: `python tests/benchmarks/equation_trust.py --help`."""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from equations import attempt, draw

sys.path.insert(0, str(Path(__file__).parent.parent))
from laws import HELD_OUT, TUNING, Law

line, decades = np.linspace, np.geomspace

# Each has its inputs, its true constants and its noise. Few rows tell t from z.
PROBLEMS = {
    "well": [
        ("y = Vm*x/(K + x)", decades(0.02, 2, 12), {"Vm": 200, "K": 0.1}, 4),
        ("y = a*exp(-k*x) + c", line(0, 10, 30), {"a": 5, "k": 0.5, "c": 1}, 0.05),
        ("y = lo + (hi - lo)/(1 + (m/x)^n)", decades(0.01, 100, 24), {"lo": 1, "hi": 9, "m": 2, "n": 1.3}, 0.1),
        ("y = a*exp(-((x - m)/s)^2) + c", line(0, 10, 80), {"a": 3, "m": 4, "s": 0.8, "c": 0.5}, 0.08),
        ("y = a*x^b", line(1, 10, 8), {"a": 2, "b": 1.5}, 0.5),
    ],
    "poorly": [
        ("y = A*exp(-E/(8.314*x))", line(300, 340, 8), {"A": 1e9, "E": 6e4}, 0.05),
        ("y = a*exp(b*x)", line(2010, 2021, 12), {"a": 1e-130, "b": 0.15}, 3),
        ("y = a*x^b", line(100, 300, 8), {"a": 1e-5, "b": 2.5}, 1.5),
        ("y = Vm*x/(K + x)", line(0.1, 1, 10), {"Vm": 10, "K": 2}, 0.2),
        ("y = A*(1 - exp(-k*x))", line(1, 7, 6), {"A": 20, "k": 0.2}, 1),
        ("y = a*exp(-k*x) + c", line(0, 2, 15), {"a": 5, "k": 0.5, "c": 1}, 0.15),
        ("y = lo + (hi - lo)/(1 + (x/ec)^h)", decades(0.01, 10, 16), {"lo": 0, "hi": 100, "ec": 5, "h": 1}, 3),
        ("y = K/(1 + exp(-r*(x - m)))", line(0, 10, 12), {"K": 100, "r": 0.5, "m": 10}, 1.5),
        ("y = a*exp(-((x - m)/s)^2)", line(0, 4, 20), {"a": 3, "m": 4.5, "s": 2}, 0.08),
        ("y = a*exp(-k*x) + b*exp(-m*x)", line(0, 6, 25), {"a": 1, "k": 0.3, "b": 2, "m": 1.5}, 0.02),
    ],
}


def coverage(kind, draws):
    """How often a 95% interval holds the true constant, where it is well or poorly determined."""
    rng, shares = np.random.default_rng(0), []
    for equation, x, truth, noise in PROBLEMS[kind or "poorly"]:
        signal, covered = Law(equation, "", "").curve({"x": x}, truth), Counter()
        for _ in range(draws):
            model = attempt(equation, {"x": x, "y": rng.normal(signal, noise)})[0]
            for name, value in truth.items():
                covered[name] += bool(model and model.table[name].low <= value <= model.table[name].high)
        shares += [count / draws for count in covered.values()]
        print(f"{equation}: " + ", ".join(f"{name} {count / draws:.1%}" for name, count in covered.items()), flush=True)
    chance = 1.96 * np.sqrt(0.95 * 0.05 / draws)
    print(f"mean {np.mean(shares):.1%}, from {min(shares):.1%} to {max(shares):.1%}; by chance ±{chance:.1%}")


WAVES = [
    "y = a*sin(2*pi*x/T + p) + c",
    "y = a*cos(w*x) + b*sin(w*x) + c + d*x",
    "y = c + a*cos(2*pi*f*(x - x0))",
]


def cycles(_, draws):
    """How often a cycle of any period, in any units, is fitted as well as it is at the true frequency."""
    for rows in (50, 300, 2000, 20_000, 100_000, 1_000_000):
        for is_even in (True, False):
            count, hits, seconds = max(int(draws * min(1, (2000 / rows) ** 0.5)), 2), 0, []
            for seed in range(count):
                rng = np.random.default_rng([rows, is_even, seed])
                steps = np.arange(rows) if is_even else rng.uniform(0, rows, rows)
                period = np.exp(rng.uniform(np.log(2.2 if is_even else 0.6), np.log(rows / 2)))
                # Long series get so much noise that no sample of them shows the cycle.
                noise = np.exp(rng.uniform(np.log(0.02), np.log(rows**0.5 / 14)))
                angles = 2 * np.pi * steps / period
                y = rng.normal(3 + np.sin(angles + rng.uniform(0, 7)), noise)
                x = (steps + rng.choice([0, rows])) * 10 ** rng.uniform(-4, 4)
                model, _, time = attempt(WAVES[seed % len(WAVES)], {"x": x, "y": y})
                least = np.linalg.lstsq(np.column_stack([np.sin(angles), np.cos(angles), np.ones(rows)]), y)[1][0]
                is_hit = model is not None and model.report.rmse**2 * rows <= least * (1 + 1e-9)
                hits, seconds = hits + is_hit, [*seconds, time]
                if not is_hit:
                    print(f"miss: seed {seed}, period {period:.4g}, noise {noise:.3g}")
            spacing = "even" if is_even else "random"
            print(f"{rows:,} rows, {spacing}: {hits} of {count}, in {np.median(seconds) * 1e3:.0f} ms", flush=True)


# Each has the columns that the equation is linear in, given on which side of each step a row is.
STEPS = {
    "y = where(x < t, a, b)": lambda x, after: [after, 1 - after],
    "y = a + b*x + c*(x > t)": lambda x, after: [x**0, x, after],
    "y = (a + b*x)*(x <= t) + (c + d*x)*(x > t)": lambda x, after: [after, after * x, 1 - after, (1 - after) * x],
    "y = a + b*sign(x/t - 1)": lambda x, after: [x**0, after],
    "y = a + b*(x > t) + c*(x > u)": lambda x, first, second: [x**0, first, second],
    "y = a + b*(abs(x - t) < u)": lambda x, first, second: [x**0, first - second],
}


def steps(_, draws):
    """How often a fit with steps reaches the least sum of squares of an exhaustive search."""
    for equation, columns in STEPS.items():
        count, hits = columns.__code__.co_argcount - 1, 0
        for seed in range(draws):
            rng = np.random.default_rng(seed)
            x = np.sort(rng.uniform(1, 2, rng.integers(20, 400 if count == 1 else 60))) * 10 ** rng.uniform(-4, 4)

            def design(cuts, x=x, columns=columns):
                return np.column_stack(columns(x / x[0], *(1.0 * (np.arange(len(x)) >= cut) for cut in cuts)))

            true = design(np.sort(rng.choice(range(3, len(x) - 3), count, replace=False)))
            y = rng.normal(true @ rng.normal(size=true.shape[1]), 10 ** rng.uniform(-1.5, 0))
            every = {tuple(sorted(np.add(cuts, 1))) for cuts in np.ndindex(*[len(x) - 1] * count)}
            least = min(np.sum((y - (X := design(cuts)) @ np.linalg.lstsq(X, y)[0]) ** 2) for cuts in every)
            model = attempt(equation, {"x": x, "y": y})[0]
            hits += model is not None and model.report.rmse**2 * len(x) <= least * (1 + 1e-7)
        print(f"{equation}: {hits} of {draws}", flush=True)


def poles(_, draws):
    """How far a quadratic over a quadratic strays between 25 noisy points of a smooth curve."""
    x, dense = line(0, 5, 25), line(0, 5, 100_001)
    for name, curve in {"a root": np.sqrt, "a logarithm": np.log1p, "a hump": lambda x: 3 * x * np.exp(-x / 2)}.items():
        errors, warned = [], 0
        for seed in range(draws):
            data = {"x": x, "y": np.random.default_rng(seed).normal(curve(x), 0.05)}
            model, said, _ = attempt("y = (a + b*x + c*x^2)/(1 + d*x + f*x^2)", data)
            errors.append(np.abs(model.predict({"x": dense}) - curve(dense)).max() / 0.05)
            warned += any("pole" in each for each in said)
        print(f"{name}: median {np.median(errors):.1f} σ, worst {max(errors):.1f} σ; {warned} of {draws} name a pole")


def alarms(_, draws):
    """How often the tests of the residuals warn: of true laws, and where the target is shuffled or is another law's."""
    laws, counts = list((TUNING | HELD_OUT).items()), Counter()
    for seed in range(draws):
        for name, law in laws:
            data = draw(name, law, seed)[0]
            column = list(data)[-1]
            shuffled = data | {column: np.random.default_rng(seed).permutation(data[column])}
            for kind, rows in (("true", data), ("shuffled", shuffled)):
                said = attempt(law.equation, rows)[1]
                counts[kind, "a test of the residuals"] += any("pattern" in s or "explains nothing" in s for s in said)
                counts[kind, "any warning"] += bool(said)
    for (kind, what), count in counts.items():
        print(f"{kind}, {what}: {count} of {draws * len(laws)}")


if __name__ == "__main__":
    parser, works = argparse.ArgumentParser(description=__doc__), (coverage, cycles, steps, poles, alarms)
    parser.add_argument("work", choices=[work.__name__ for work in works])
    parser.add_argument("draws", type=int)
    parser.add_argument("--determined", choices=PROBLEMS, help="for coverage")
    options = parser.parse_args()
    globals()[options.work](options.determined, options.draws)
