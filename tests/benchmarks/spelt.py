"""A million cells of money, or of dates that are not ISO 8601, in a CSV file. pandas is given the format."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import race

import symfeat as sf

ROWS = 1_000_000
SPELLINGS = "%d/%m/%Y", "%d/%m/%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S.%f"


def _ours(path):
    column = sf.read(path).column("cell")
    return np.asarray(getattr(column, "days", column))


def _pandas(path, spelling):
    cells = pd.read_csv(path, usecols=["cell"]).cell
    if spelling == "money":
        return cells.str.replace("$", "").str.replace(",", "").astype(float)
    return (pd.to_datetime(cells, format=spelling) - pd.Timestamp(0)) / pd.Timedelta(days=1)


def spelt_cells():
    random = np.random.default_rng(0)
    moments = pd.to_datetime(random.integers(10**15, 17 * 10**14, ROWS), unit="us")
    columns = {"money": [f"${amount:,.2f}" for amount in random.lognormal(8, 2, ROWS)]}
    columns |= {spelling: moments.strftime(spelling) for spelling in SPELLINGS}
    for spelling, cells in columns.items():
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame({"cell": cells, "one": 1}).to_csv(path := Path(folder, "cells.csv"), index=False)
            race(spelling, partial(_ours, path), {"pandas": partial(_pandas, path, spelling)}, rtol=1e-12)
