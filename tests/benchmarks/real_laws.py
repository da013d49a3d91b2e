"""Textbook laws on real tables, fitted with no starts, and judged by SciPy, mpmath and R.

A hit has a sum of squares within 1e-5 of the least that SciPy reaches from 200 starts, both at 50 digits. If SciPy's
is lower through a pole or an alias, that is a reason, but the fit must still match SciPy's best without one. A fit is
sound if R's confint gives finite ends for all its constants, from SciPy's values.

The references take a few minutes and need R with MASS and jsonlite. They are kept in the user's cache folder.
"""

import argparse
import json
import os
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import platformdirs
import real_references as references

import symfeat as sf

# This goes first, as the cases' file has the name of this one.
sys.path.insert(0, str(Path(__file__).parent.parent))
from real_laws import HELD_OUT, TUNING

CACHE = platformdirs.user_cache_path("symfeat-benchmarks") / "real_laws.json"
HIT = 1e-5  # of the sum of squares
PRINTED, CONSTANTS = 0.05, 1e-4  # of the RMSE
ENDS = 0.02  # of the interval's width


def save(known):
    CACHE.parent.mkdir(parents=True, exist_ok=True)
    draft = CACHE.with_suffix(".part")
    draft.write_text(json.dumps(known))
    draft.replace(CACHE)


def add_intervals(known, fits):
    if fits:
        for (problem, _), found in zip(fits, references.intervals(fits), strict=True):
            known[problem.key].setdefault("intervals", []).append(found)
        save(known)


def load(problems):
    """The references, with those that were missing. A case's first intervals are from SciPy's constants."""
    known = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    missing = [problem for problem in problems if problem.key not in known]
    if missing:
        print(f"Computing {len(missing)} references, for {CACHE}", flush=True)
    for problem in missing:
        known[problem.key] = references.search(problem)
        save(known)
    fresh = [problem for problem in problems if "intervals" not in known[problem.key]]
    add_intervals(known, [(problem, known[problem.key]["values"]) for problem in fresh])
    return known


class Attempt:
    """symfeat's fit of a problem. Its time is the processor's, and includes the intervals."""

    def __init__(self, problem):
        self.problem, self.refusal, self.rss = problem, "", np.inf
        with warnings.catch_warnings(record=True, action="always") as caught:
            start = time.process_time()
            try:
                model = sf.fit(problem.equation, problem.frame)
                self.ends = {name: [model.table[name].low, model.table[name].high] for name in problem.constants}
            except sf.SymfeatError as error:
                self.refusal = str(error)
            self.seconds = time.process_time() - start
            if not self.refusal:
                self.values = [float(model.constants[name]) for name in problem.constants]
                self.formula, self.predicted = str(model.formula), np.asarray(model.predict(problem.frame))
                self.rss = problem.exact_rss(self.values)
        self.warnings = list(dict.fromkeys(str(each.message) for each in caught))

    def gap(self, curve):
        """How far an exact curve is from the predictions, as a share of the RMSE."""
        gap = np.asarray(curve - self.predicted, float)
        return np.linalg.norm(gap) / np.linalg.norm(self.predicted - self.problem.target)


def is_sound(reference):
    return len(reference["intervals"][0]["ends"]) == len(reference["values"])


def is_comparable(attempt, reference):
    """Intervals are compared only at the minimum where R has some."""
    return abs(attempt.rss / reference["rss"] - 1) <= HIT and bool(reference["intervals"][0]["ends"])


def ends_at(attempt, reference):
    """The reference ends about the attempt's own solution, which may be a twin of SciPy's, with two parts swapped."""
    for found in reference["intervals"]:
        widths = [np.ptp(found["ends"][name]["R"]) if name in found["ends"] else 0 for name in attempt.ends]
        sizes = np.abs(found["values"])
        # R's widths may exceed the values, and then they would hide a change of sign.
        room = 0.02 * np.where(widths, np.minimum(widths, 10 * sizes), sizes)
        if np.all(np.abs(np.subtract(attempt.values, found["values"])) <= room):
            return found["ends"]
    return None


def judge_minimum(attempt, reference):
    """Like the other judges, this yields a verdict, and a note if there is something to show."""
    if attempt.refusal:
        yield "refused", attempt.refusal
    elif attempt.rss <= reference["least"] * (1 + HIT):
        yield "hit", ""
        if attempt.rss < reference["least"] * (1 - HIT):
            yield "below SciPy", ""
    elif attempt.rss <= reference["rss"] * (1 + HIT):
        yield "reason", f"RSS {attempt.rss:.7g}; SciPy's {reference['least']:.7g} has {reference['reason']}"
    else:
        theirs = ", ".join(f"{n}={v:.6g}" for n, v in zip(attempt.problem.constants, reference["values"], strict=True))
        note = f"RSS {attempt.rss:.7g} by {attempt.formula}; SciPy's is {reference['rss']:.7g} at {theirs}"
        yield "miss" if attempt.warnings else "silent miss", note


def judge_digits(attempt):
    problem = attempt.problem
    printed = attempt.gap(references.exactly(attempt.formula.split(" = ")[1], problem.exact_columns))
    if not printed <= PRINTED:
        yield "formula off", f"by {printed:.3g} of the RMSE: {attempt.formula}"
    constants = attempt.gap(problem.exact_curve(attempt.values))
    if not constants <= CONSTANTS:
        yield "constants off", f"by {constants:.3g} of the RMSE"


def judge_intervals(attempt, ends):
    def agree(ours, theirs, width):
        return ours == theirs or abs(ours - theirs) <= ENDS * width

    faults, overruled = [], []
    for name, found in ends.items():
        width = np.ptp(found["R"])
        exact_width = np.ptp(found["exact"]) if np.isfinite(found["exact"]).all() else width
        for side, ours, r, exact in zip(["low", "high"], attempt.ends[name], found["R"], found["exact"], strict=True):
            if not agree(ours, r, width):
                note = f"{name} {side} {ours:.5g} (R {r:.5g}, exact {exact:.5g})"
                (overruled if agree(ours, exact, exact_width) else faults).append(note)
    if faults:
        yield "intervals off", ", ".join(faults)
    elif overruled:
        yield "R off", ", ".join(overruled)
    else:
        yield "intervals agree", ""


def judge(attempt, reference):
    yield from judge_minimum(attempt, reference)
    if not attempt.refusal:
        yield from judge_digits(attempt)
        if fault := references.Peer(attempt.problem).reason(np.array(attempt.values)):
            yield "wild curve", f"{attempt.formula} has {fault}"
    if is_comparable(attempt, reference) and (ends := ends_at(attempt, reference)):
        yield from judge_intervals(attempt, ends)
    kind = "sound" if is_sound(reference) else "unsound"
    yield kind, ""
    if attempt.warnings:
        yield f"{kind}, warned", " | ".join(warning[:160] for warning in attempt.warnings)


def show_totals(half, counts, times):
    fits, misses = len(times), counts["miss"] + counts["silent miss"]
    compared = counts["intervals agree"] + counts["R off"] + counts["intervals off"]
    slowest, seconds = max(times, key=times.get), list(times.values())
    print(f"""
{half}: {fits} fits
minimum:   {counts["hit"]} hits ({counts["below SciPy"]} below SciPy), {counts["reason"]} with a reason, \
{misses} misses ({counts["silent miss"]} silent), {counts["refused"]} refused
curves:    {counts["wild curve"]} have a pole among the rows or are an alias
digits:    {counts["formula off"]} printed formulas and {counts["constants off"]} sets of constants are off
intervals: of {compared} fits, {counts["intervals agree"]} agree with R, \
{counts["R off"]} with the exact profile where R is off, and {counts["intervals off"]} are off
warned:    {counts["sound, warned"]} of {counts["sound"]} sound fits \
({counts["sound, warned"] / max(counts["sound"], 1):.1%}), {counts["unsound, warned"]} of {counts["unsound"]} others
time:      median {np.median(seconds) * 1e3:.3g} ms, total {sum(seconds):.3g} s, worst {times[slowest] * 1e3:.4g} ms""")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("half", nargs="?", choices=["tuning", "held-out"], default="tuning")
    parser.add_argument("--only", default="", metavar="TEXT", help="part of a name, such as drc::lettuce or gompertz")
    parser.add_argument("--totals", action="store_true", help="show no single case, so that the half stays unseen")
    options = parser.parse_args()
    cases = {"tuning": TUNING, "held-out": HELD_OUT}[options.half]
    problems = [references.Problem(case) for name, case in cases.items() if options.only in name]
    if not problems:
        parser.error(f"no case of the {options.half} half has {options.only!r} in its name")
    print(f"symfeat from {Path(sf.__file__).parent}")
    known = load(problems)

    # The times are those of a warm process, which has loaded its machine code.
    os.environ.setdefault("SYMFEAT_BACKEND", "numba")
    Attempt(problems[0])
    pairs = [(Attempt(problem), known[problem.key]) for problem in problems]
    twins = [pair[0] for pair in pairs if is_comparable(*pair) and ends_at(*pair) is None]
    add_intervals(known, [(attempt.problem, attempt.values) for attempt in twins])

    counts = Counter()
    for attempt, reference in pairs:
        for verdict, note in judge(attempt, reference):
            counts[verdict] += 1
            if note and not options.totals:
                print(f"{verdict.upper()} [{attempt.problem.name}] {note}")
    times = {attempt.problem.name: attempt.seconds for attempt, _ in pairs}
    show_totals(options.half, counts, times)
    if not options.totals:
        print(f"slowest:   {max(times, key=times.get)}")


if __name__ == "__main__":
    main()
