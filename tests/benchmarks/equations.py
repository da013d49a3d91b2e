"""Fitting equations with no starts, beside the peers: `python tests/benchmarks/equations.py --help`."""

import argparse
import sys
import time
import warnings
import zlib
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import sympy
from scipy import optimize
from timing import best_times, machine, race, show

import symfeat as sf

sys.path.insert(0, str(Path(__file__).parent.parent))
import nist_nonlinear
from laws import HELD_OUT, TUNING


def attempt(equation, data, **options):
    """The model, or None if it was refused; the warnings or the refusal; and the seconds."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        start = time.perf_counter()
        try:
            model, said = sf.fit(equation, data, **options), []
        except sf.SymfeatError as error:
            model, said = None, [f"refused: {error}"]
        seconds = time.perf_counter() - start
    return model, said + [str(each.message) for each in caught if each.category is sf.SymfeatWarning], seconds


def nist():
    """Correct digits of the worst constant/error: with no starts, from each start, and at worst in other units."""

    def digits(problem, **options):
        model, *_ = attempt(problem.equation, problem.data, **options)
        if model is None:
            return 0.0, 0.0
        return problem.digits(model.constants, {name: model.table[name].error for name in model.constants})

    titles, passed = ["no starts", "start 1", "start 2", "other units"], np.zeros(4, int)
    print(" " * 10 + "".join(f"{title:>13}" for title in titles))
    for name in nist_nonlinear.EQUATIONS:
        problem = nist_nonlinear.read(name)
        found = [digits(problem), *(digits(problem, start=start) for start in problem.starts)]
        scaled = {units: digits(problem.in_units(*units))[0] for units in nist_nonlinear.UNITS}
        short = [units for units, value in scaled.items() if value < 8]
        # Lanczos1's residuals are rounding, so doubles cannot give its errors.
        good = [constants >= 8 and (errors >= 5 or name == "Lanczos1") for constants, errors in found] + [not short]
        passed += good
        cells = [f"{constants:.1f}/{errors:.1f}" for constants, errors in found] + [f"{min(scaled.values()):.1f}"]
        note = "" if all(good) else f"  short {short or ''}"
        print(f"{name:10}" + "".join(f"{cell:>13}" for cell in cells) + note, flush=True)
    print("of 27     " + "".join(f"{count:13}" for count in passed))


def draw(name, law, seed):
    return law.draw(np.random.default_rng([zlib.crc32(name.encode()), seed]))


def laws(half, draws, only):
    """How often the residual is no worse than that of SciPy started at the truth."""
    counts, times = Counter(), {}
    for name, law in {"tuning": TUNING, "held-out": HELD_OUT}[half].items():
        if only not in name:
            continue
        # The first fit of an equation may compile it.
        attempt(law.equation, draw(name, law, draws)[0])
        for seed in range(draws):
            data, truth = draw(name, law, seed)
            model, said, times[name, seed] = attempt(law.equation, data)
            ratio = np.inf if model is None else law.rss(data, model.constants) / law.reference_rss(data, truth)
            hit = bool(ratio <= 1 + 1e-6)
            counts[hit, bool(said)] += 1
            if not hit:
                note = f"warned: {said[0][:100]}" if said else "SILENT"
                print(f"miss: {name}, seed {seed}, RSS ratio {ratio:.7g}, {note}", flush=True)
    hits, slowest = counts[True, True] + counts[True, False], max(times, key=times.get)
    print(f"{half}: {hits} of {len(times)} draws ({hits / len(times):.1%})")
    print(
        f"warned: {counts[False, True]} of {len(times) - hits} misses, {counts[True, True] / max(hits, 1):.1%} of hits"
    )
    print(f"median {np.median(list(times.values())) * 1e3:.3g} ms, worst {times[slowest] * 1e3:.4g} ms {slowest}")


def from_random_starts(problem, count=100):
    """A function that runs SciPy from each start, and gives the best constants. SymPy's work is outside it."""
    inputs = {name: column for name, column in problem.data.items() if name != "y"}
    constants, y = sympy.symbols(list(problem.constants)), problem.target
    curve = sympy.sympify(problem.equation.split(" = ")[1])
    arguments = [*sympy.symbols(list(inputs)), constants]
    value = partial(sympy.lambdify(arguments, curve, "numpy", cse=True), *inputs.values())
    slopes = partial(sympy.lambdify(arguments, [curve.diff(b) for b in constants], "numpy", cse=True), *inputs.values())
    rng, shape = np.random.default_rng(0), (count, len(constants))
    starts = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-3, 3, shape)

    def jacobian(b):
        columns = np.empty((len(b), len(y)))
        for i, slope in enumerate(slopes(b)):
            columns[i] = slope
        return columns.T

    def search():
        least, best = np.inf, starts[0]
        with np.errstate(all="ignore"):
            for start in starts:
                try:
                    found = optimize.least_squares(lambda b: value(b) - y, start, jacobian, method="lm", x_scale="jac")
                except ValueError:  # The start is outside the domain.
                    continue
                if found.cost < least:
                    least, best = found.cost, found.x
        return dict(zip(problem.constants, best, strict=True))

    return search


def nist_time(only):
    """NIST with no starts, warm, beside SciPy from 100 random starts of either sign and of sizes 1e-3 to 1e3."""
    ratios, solved = [], []
    for name in nist_nonlinear.EQUATIONS:
        if only not in name:
            continue
        problem = nist_nonlinear.read(name)
        ours, theirs = partial(sf.fit, problem.equation, problem.data), from_random_starts(problem)
        with warnings.catch_warnings(action="ignore"):
            # SciPy's default tolerances give about four digits where the minimum is flat.
            missed = {"symfeat": problem.digits(ours().constants)[0] < 8, "SciPy": problem.digits(theirs())[0] < 3}
            times = best_times({"symfeat": ours, "SciPy": theirs}, seconds=0.3, least=2)
        ratios.append(0.0 if missed["symfeat"] else times["SciPy"] / times["symfeat"])
        solved.append(not missed["SciPy"])
        show(name + "".join(f" ({who} missed)" for who in missed if missed[who]), times)
    print(f"median {np.median(ratios):.1f}x, with our misses as 0x; SciPy solved {sum(solved)} of {len(solved)}")


def large(rows):
    """Two exponentials and a constant, beside curve_fit with the exact Jacobian and a start within 10%."""

    def curve(t, a, k, b, m, c):
        return a * np.exp(-k * t) + b * np.exp(-m * t) + c

    def jacobian(t, a, k, b, m, c):
        fast, slow = np.exp(-k * t), np.exp(-m * t)
        return np.array([fast, -a * t * fast, slow, -b * t * slow, np.ones_like(t)])

    def ours():
        found = sf.fit("y = a*exp(-k*t) + b*exp(-m*t) + c", {"t": t, "y": y}).constants
        return [found[name] for name in ("akbmc" if found["k"] > found["m"] else "bmakc")]

    t, truth = np.linspace(0, 10, rows), np.array([3, 2, 1.5, 0.3, 0.5])
    y = np.random.default_rng(0).normal(curve(t, *truth), 0.05)
    start = truth * [1.1, 0.9, 0.9, 1.1, 1.1]
    peers = {"curve_fit": lambda: optimize.curve_fit(curve, t, y, start, jac=jacobian, col_deriv=True)[0]}
    race(f"two exponentials, {rows:,} rows", ours, peers, rtol=1e-5, seconds=3)


def with_optimistix(t, Y, starts):
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    solver = optimistix.LevenbergMarquardt(rtol=1e-6, atol=1e-6)

    def residuals(b, y):
        return b[0] * jax.numpy.exp(-b[1] * t) + b[2] - y

    def one(start, y):
        return optimistix.least_squares(residuals, solver, start, y, throw=False).value

    every = jax.jit(jax.vmap(one))
    return lambda: np.asarray(every(starts, Y))


def each(curves):
    """Curves of 50 points, beside peers that get the exact Jacobian and starts within 10%."""

    def curve(t, a, k, c):
        return a * np.exp(-k * t) + c

    def jacobian(t, a, k, c):
        decay = np.exp(-k * t)
        return np.array([decay, -a * t * decay, ones])

    def ours():
        table = sf.fit_each("y = a*exp(-k*t) + c", data, by="well").table.to_dict()
        return np.column_stack([table[name] for name in "akc"])[np.argsort(table["well"])]

    def loop():
        fits = zip(Y, starts, strict=True)
        return np.array([optimize.curve_fit(curve, t, y, start, jac=jacobian, col_deriv=True)[0] for y, start in fits])

    rng, t, ones = np.random.default_rng(0), np.linspace(0, 10, 50), np.ones(50)
    truth = np.exp(rng.uniform(np.log([1, 0.2, 0.2]), np.log([10, 2, 2]), (curves, 3)))
    Y = rng.normal(curve(t, *truth.T[:, :, None]), 0.05)
    starts = truth * rng.uniform(0.9, 1.1, truth.shape)
    data = {"well": np.repeat(np.arange(curves), len(t)), "t": np.tile(t, curves), "y": Y.ravel()}
    peers = {"a loop of curve_fit": loop, "optimistix": with_optimistix(t, Y, starts)}
    race(f"{curves:,} curves of 50 points", ours, peers, rtol=1e-4, seconds=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(work, **sizes):
        sub = commands.add_parser(work.__name__.replace("_", "-"), help=work.__doc__.replace("%", "%%"))
        sub.set_defaults(work=work)
        if work is laws:
            sub.add_argument("half", nargs="?", choices=["tuning", "held-out"], default="tuning")
        for name, default in sizes.items():
            sub.add_argument(name, nargs="?", type=int, default=default)
        return sub

    command(nist)
    command(large, rows=1_000_000)
    command(each, curves=10_000)
    for sub in command(laws, draws=10), command(nist_time):
        sub.add_argument("--only", default="", help="part of a name")
    options = vars(parser.parse_args())
    print(machine())
    options.pop("work")(**options)


if __name__ == "__main__":
    main()
