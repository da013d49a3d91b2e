"""Time and peak memory of a fit from a large file, each in a process of its own.

    python tests/benchmarks/files.py [SCALE]

At the default scale of 1 it needs about 4 GB in the temporary folder, and the peer needs about 8 GB of memory.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import machine

ROWS = {"parquet": 20_000_000, "csv": 5_000_000}
INPUTS = [f"x{i}" for i in range(1, 7)]
WEIGHTS = {"1": 1, "x1": 2, "x2*x3": -3, "x4**3": 0.5}  # any other is 0


def write(path, rows):
    import duckdb

    inputs = ", ".join(f"2 * random() - 1 AS {name}" for name in INPUTS)
    target = "1 + 2*x1 - 3*x2*x3 + 0.5*x4*x4*x4 + 0.1*(random() - 0.5)"
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(f"COPY (SELECT *, {target} AS y FROM (SELECT {inputs} FROM range({rows}))) TO '{path}'")


def with_symfeat(path):
    import symfeat as sf

    model = sf.fit("poly(3)", path, "y")
    return dict(zip(model.features.names, model.weights, strict=True))


def with_pandas(path):
    import pandas as pd
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import PolynomialFeatures

    frame, terms = pd.read_csv(path), PolynomialFeatures(3, include_bias=False)
    ridge = Ridge(alpha=1e-9, copy_X=False).fit(terms.fit_transform(frame[INPUTS]), frame["y"])
    names = [name.replace("^", "**").replace(" ", "*") for name in terms.get_feature_names_out()]
    return {"1": ridge.intercept_, **dict(zip(names, ridge.coef_, strict=True))}


def in_process(job, *arguments):
    """Seconds from start to exit, peak resident MB, and the result."""
    start = time.perf_counter()
    command = [sys.executable, __file__, job.__name__, *map(str, arguments)]
    megabytes, result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return time.perf_counter() - start, megabytes, result


def measure(job, path, rows):
    seconds, megabytes, weights = in_process(job, path)
    assert all(abs(weight - WEIGHTS.get(name, 0)) < 2 / rows**0.5 for name, weight in weights.items())
    print(f"| {path.suffix[1:]} | {rows:,} | {job.__name__[5:]} | {seconds:.1f} | {megabytes:.0f} |", flush=True)
    return seconds, megabytes, weights


def main(scale):
    print(machine(), "", "| File | Rows | With | Seconds | Peak MB |", "|---|---|---|---|---|", sep="\n")
    targets = []
    for suffix, most in ROWS.items():
        with tempfile.TemporaryDirectory() as folder:
            path, runs = Path(folder, f"rows.{suffix}"), []
            for rows in round(most * scale / 10), round(most * scale):
                in_process(write, path, rows)
                if not runs:
                    in_process(with_symfeat, path)  # fills the cache of compiled code
                runs.append(measure(with_symfeat, path, rows))
            (few_seconds, few_megabytes, _), (seconds, megabytes, weights) = runs
            targets += [
                (f"{suffix}: peak MB", megabytes, 600),
                (f"{suffix}: time for ten times the rows", seconds / few_seconds, 12),
                (f"{suffix}: memory for ten times the rows", megabytes / few_megabytes, 1.2),
            ]
            if suffix == "csv":
                peer_seconds, _, expected = measure(with_pandas, path, rows)
                assert all(abs(weights[name] - weight) < 1e-9 for name, weight in expected.items())
                targets.append(("csv: time as a share of pandas and scikit-learn's", seconds / peer_seconds, 0.5))
    print()
    for name, value, limit in targets:
        print(f"{name}: {value:.3g} (at most {limit}: {'met' if value <= limit else 'MISSED'})")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (write, with_symfeat, with_pandas)}
    if sys.argv[1:] and sys.argv[1] in jobs:
        result = jobs[sys.argv[1]](*sys.argv[2:])
        unit = 1 if sys.platform == "darwin" else 1024
        print(json.dumps([resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6, result]))
    else:
        main(float(sys.argv[1]) if sys.argv[1:] else 1)
