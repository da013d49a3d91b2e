"""However a file is untidy, each row of its data is read in its place, or a warning or an error speaks of it."""

import random
import re
import warnings

import numpy as np
import pytest

import symfeat as sf
from symfeat._data import files
from symfeat._data.files import rows

TITLES = ["Results", "Run 4", "Operator,Ann", "Samples,3", "Exported,2024-01-31", "Scans to average: 5", "", "# a note"]
FOOTERS = ["", "Source: bench 2", "(12 rows)", "# the end"]
ODD_CELLS = ["", "NA", "---", "n.d.", "-", "?", "lost", "<0.1"]


def untidy(draw):
    """The lines of a file, the line of each row, and what each row has in the column `key`, the first or second."""
    width, count, key = draw.randint(2, 5), draw.randint(4, 30), draw.randint(0, 1)
    keys = [1000.5 + 7 * row for row in range(count)]
    table = [[f"{draw.uniform(-9, 99):.{draw.choice([0, 2])}f}" for _ in range(width)] for _ in keys]
    for column in range(width):
        odd, kind = draw.choice(ODD_CELLS), draw.choice(["numbers", "labels", "odd at first", "odd anywhere"])
        for row, cells in enumerate(table):
            if column == key:
                cells[column] = str(keys[row])
            elif kind == "labels":
                cells[column] = draw.choice(["ann", "bo", '"c, d"', "m", '"e ""f"""'])
            elif row < count // 3 if kind == "odd at first" else kind == "odd anywhere" and draw.random() < 0.3:
                cells[column] = odd
    separator, has_names = draw.choice(",;\t|"), draw.random() < 0.7
    lines = [title.replace(",", separator) for title in draw.sample(TITLES, draw.choice([0, 0, 1, 3]))]
    lines += [separator.join("key" if i == key else f"name{i}" for i in range(width))] * has_names
    lines += [separator.join(draw.choice(["mm", "[N]", ""]) for _ in range(width - 1)) + f"{separator}kg"] * (
        has_names and draw.random() < 0.2
    )
    places = []
    for cells in table:
        lines += draw.choice([[], [], [], [], [], [""], ["# checked"]])
        lines.append(separator.join(cells))
        places.append(len(lines))
    return [*lines, *draw.sample(FOOTERS, draw.choice([0, 0, 2]))], places, keys, "key" if has_names else f"x{key + 1}"


def outcome(path, name, **options):
    """The column, or None after an error, and the lines that were said to be left out."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = sf.read(path, **options)
            assert not any(each.startswith("1") for each in table.names), "A row was taken for the header."
            column = table.column(name)
        except sf.DataError:
            return None, []
    assert isinstance(column, np.ndarray)
    spans = [re.match(r"Left out lines? (\d+)", str(each.message)) for each in caught]
    return column[~np.isnan(column)].tolist(), [int(span[1]) for span in spans if span]


@pytest.mark.parametrize("seed", range(2))
def test_no_row_is_left_out_in_silence(tmp_path, monkeypatch, seed):
    draw, path, read_whole = random.Random(seed), tmp_path / "data.csv", 0
    monkeypatch.setattr(rows, "CHUNK_CHARACTERS", 100)
    for _ in range(75):
        lines, places, keys, name = untidy(draw)
        path.write_text("\n".join(lines))
        options = {} if draw.random() < 0.7 else {"header": name == "key"}
        found, left_out = outcome(path, name, **options)
        with monkeypatch.context() as large:
            large.setattr(files, "LARGE_BYTES", 0)
            large.setattr(rows, "SAMPLE_ROWS", 6)
            assert outcome(path, name, **options) == (found, left_out), lines
        if found is not None:
            expected = [key for key, line in zip(keys, places, strict=True) if line < min(left_out, default=np.inf)]
            assert [value for value in found if value > 1000] == expected, lines
            if {"Source: bench 2", "(12 rows)"} & set(lines):
                assert left_out, lines
            read_whole += found == keys
    assert read_whole > 50  # so errors are not the usual answer
