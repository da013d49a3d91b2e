"""Tables for a paper."""

import pickle

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from engines import program, run
from helpers import CARS

import symfeat as sf
from symfeat._model.typesetting import to_error

cars = pd.read_csv(CARS, na_values="?").dropna()


def test_models_stand_side_by_side_with_their_errors():
    models = {"pooled": sf.fit("mpg ~ weight", cars), "within": sf.fit("mpg ~ weight + C(horsepower)", cars)}
    lines = [line.split() for line in str(sf.table(models, stars=True)).splitlines()]
    peers = [smf.ols(formula, cars).fit() for formula in ("mpg ~ weight", "mpg ~ weight + C(horsepower)")]
    assert lines[0] == ["pooled", "within"]
    assert lines[3] == ["weight", *(f"{peer.params.weight:.5f}***" for peer in peers)]
    assert lines[4] == [f"({peer.bse.weight:.5f})" for peer in peers]
    assert ["C(horsepower)", "yes"] in lines
    assert ["R²", *(f"{peer.rsquared:.3f}" for peer in peers)] in lines
    with pytest.raises(sf.SymfeatError, match="a dict of models"):
        sf.table(list(models.values()))


@pytest.mark.parametrize(
    ("value", "error", "digits"),
    [
        (212.6837, 6.947, "212.7"),
        (0.5, 0.0996, "0.50"),
        (-2913.0, 1987.0, "-2900"),
        (-0.0001, 0.3, "0.00"),
        (1.71653e-9, 2.3e-11, "1.717e-9"),
        (1.23456, float("nan"), "1.235"),
    ],
)
def test_a_number_ends_at_the_second_digit_of_its_error(value, error, digits):
    assert to_error(value, error) == digits


def test_latex_has_mathematics_for_terms_and_text_for_names(tmp_path):
    model = sf.fit("weight**2, spline(year, 2), cut(horsepower, 80, 120), onehot(origin)", cars, "mpg")
    latex = pickle.loads(pickle.dumps(model.table))[1:].latex()
    assert r"$\mathrm{weight}^{2}$ & $" in latex
    assert r"$\operatorname{spline}_{2}(\mathrm{year})$" in latex
    assert r"$80 < \mathrm{horsepower} \le 120$" in latex
    assert r"$\mathrm{origin} = \mathrm{USA}$" in latex
    models = {
        "\\input{a} & 5%": model,
        "[law]": sf.fit("log(mpg) = alpha[origin]*weight**k_1", cars, errors="HC1"),
        "classes": sf.fit("origin ~ weight", cars, method="logistic"),
        "lasso": sf.fit("mpg ~ weight + year", cars, method=sf.LeastSquares(l1=1e5)),
    }
    tables = [sf.table(models, stars=True), model.table, model.margins(cars), model.effects(cars, points=2)]
    body = "\n\n".join(table.latex() for table in tables)
    (tmp_path / "t.tex").write_text(
        r"\documentclass{article}\usepackage{amsmath}\begin{document}" + body + r"\end{document}"
    )
    run(program("pdflatex"), "-halt-on-error", "-interaction=batchmode", "-no-shell-escape", "t.tex", cwd=tmp_path)
    assert "input{a}&5%" in run(program("pdftotext"), "t.pdf", "-", cwd=tmp_path).replace(" ", "")


def test_a_model_that_was_transformed_back_is_headed_by_the_scale_of_its_figures():
    models = {"plain": sf.fit("mpg ~ weight", cars), "back": sf.fit("log(mpg) ~ weight", cars).back_transform()}
    assert [cells[0] for cells in sf.table(models).to_dict().values()] == ["", "mpg", "log(mpg)"]
