"""No command writes over a file that it reads, by whatever name."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from helpers import cli, cli_process

import symfeat as sf

DATA = pd.DataFrame({"x": [1, 2, 4, 5, 7, 8], "y": [3, 5, 9, 11, 15, 18]})
TERMS = ("-t", "y", "-f", "x")

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links and /dev/stdin")


@pytest.fixture
def folder(tmp_path):
    DATA.to_csv(tmp_path / "in.csv", index=False)
    (tmp_path / "parts/a").mkdir(parents=True)
    DATA.to_parquet(tmp_path / "parts/a/0.parquet")
    sf.fit("x", DATA, "y").save(tmp_path / "m.json")
    (tmp_path / "soft.csv").symlink_to("in.csv")
    (tmp_path / "soft.png").symlink_to("m.json")
    (tmp_path / "here").symlink_to(".")
    os.link(tmp_path / "in.csv", tmp_path / "hard.svg")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "args",
    [
        ("fit", "in.csv", *TERMS, "--save", "in.csv"),
        ("fit", "in.csv", "-t", "absent", "-f", "x", "--save", "here/in.csv"),  # before any work
        ("select", "soft.csv", *TERMS, "--save", "./in.csv"),
        ("predict", "m.json", "in.csv", "-o", "soft.csv"),
        ("predict", "m.json", "i*.csv", "-o", "in.csv"),
        ("predict", "m.json", "parts", "-o", "parts/a/0.parquet"),
        ("predict", "m.json", "-", "-o", "in.csv"),
        ("predict", "m.json", "/dev/stdin", "-o", "in.csv"),
        ("predict", "m.json", "--at", "x=1", "-o", "m.json"),
        ("transform", "hard.svg", "-f", "x", "-o", "in.csv"),
        ("transform", "**/*.parquet", "-f", "x", "-o", "parts/a/0.parquet"),
        ("export", "m.json", "--to", "c", "-o", "m.json"),
        ("plot", "m.json", "in.csv", "-o", "hard.svg"),
        ("plot", "m.json", "in.csv", "-o", "soft.png"),
    ],
    ids=" ".join,
)
def test_an_output_that_is_an_input_is_refused(folder, args):
    before = contents(folder)
    with (folder / "in.csv").open() as redirected:
        reads_input = {"-", "/dev/stdin"} & set(args)
        result = cli_process(*args, cwd=folder, stdin=redirected) if reads_input else cli(*args, cwd=folder)
    assert (result.returncode, result.stdout) == (2, "")
    assert "is also an input" in result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("args", "name"), [(("predict", "m.json", "in.csv"), "in.csv"), (("show", "m.json"), "m.json")]
)
def test_standard_output_is_not_appended_to_an_input(folder, args, name):
    before = contents(folder)
    with (folder / name).open("a") as appended:
        assert subprocess.run([sys.executable, "-m", "symfeat", *args], cwd=folder, stdout=appended).returncode == 2
    assert contents(folder) == before


def test_other_files_are_replaced(folder):
    (folder / "parts/m.json").write_text("{}")
    assert cli("fit", "parts", *TERMS, "--save", "parts/m.json", cwd=folder).returncode == 0
    assert sf.load(folder / "parts/m.json").report.rows == 6
    assert cli("predict", "m.json", "-", "-o", "in.csv", cwd=folder, input="x\n1\n").returncode == 0
    assert len(pd.read_csv(folder / "in.csv")) == 1


def test_a_pipe_is_still_whole_after_the_check(folder):
    (folder / "out.csv").write_text("old")
    cli_process("transform", "/dev/stdin", "-f", "2*x", "-o", "out.csv", cwd=folder, input="x\n1\n")
    assert (folder / "out.csv").read_text() == "2*x\n2.0\n"
