"""Exports of dates, gaps, categories and truth values, run in the engines that they are for."""

import datetime as dt
import math
import re

import engines
import numpy as np
import pandas as pd
import pytest

import symfeat as sf

RANDOM = np.random.default_rng(0)
EDGES = ["1900-03-01", "1969-12-31 23:59:59", "1970-01-01", "2000-02-29 07:00", "2020-12-31 23:00", "2100-03-01"]
MOMENTS = [*map(dt.datetime.fromisoformat, EDGES)] + [
    dt.datetime(1950, 1, 1) + dt.timedelta(minutes=int(n)) for n in RANDOM.integers(0, 60_000_000, 30)
]


def term(text):
    return sf.FeatureMap([text]).formula([1])


def run(export_engine, jobs):
    return export_engine[1]([(formula, data, {}) for formula, data in jobs])


def test_the_parts_of_a_date_are_those_of_python(export_engine):
    def years(moment):
        start, end = (dt.datetime(moment.year + i, 1, 1) for i in (0, 1))
        return moment.year + (moment - start) / (end - start)

    parts = {f"{name}(d)": lambda d, name=name: getattr(d, name) for name in ("year", "month", "day", "hour")} | {
        "weekday(d)": dt.datetime.isoweekday,
        "dayofyear(d)": lambda d: d.timetuple().tm_yday,
        "days(d)": engines.in_days,
        "years(d)": years,
        'd >= "2000-02-29 07:00"': lambda d: d >= MOMENTS[3],
        'd > "2000-02-29 07:00"': lambda d: d > MOMENTS[3],
    }
    for (text, part), values in zip(
        parts.items(), run(export_engine, [(term(t), {"d": [*MOMENTS, None]}) for t in parts]), strict=True
    ):
        np.testing.assert_allclose(values, [*map(part, MOMENTS), math.nan], rtol=1e-14, atol=1e-11, err_msg=text)


def test_a_date_with_no_time_is_at_midnight(export_engine):
    days = [moment.date() for moment in MOMENTS]
    jobs = [(term(text), {"d": days}) for text in ("hour(d)", "years(d)", 'd < "2000-02-29 07:00"')]
    hours, *others = run(export_engine, jobs)
    assert not hours.any()
    for (formula, data), values in zip(jobs[1:], others, strict=True):
        np.testing.assert_allclose(values, formula.evaluate(data), rtol=1e-14)


def test_sqlite_reads_text_with_an_offset_on_its_own_clock():
    data = {"d": ["2020-01-01T00:30+02:00", "2020-12-31 23:59:30.5-05:00", "2021-06-01T12:00:00Z"]}
    for text in "hour(d)", "year(d)", "weekday(d)", "years(d)", "days(d)":
        np.testing.assert_allclose(engines.in_sqlite([(term(text), data, {})])[0], term(text).evaluate(data), 1e-14)


def table(rows=150):
    random = np.random.default_rng(1)
    days = [dt.date(2019, 1, 1) + dt.timedelta(int(n)) for n in random.integers(0, 900, rows)]
    data = {
        "d": days,
        "closed": [None if i % 4 else day for i, day in enumerate(days)],
        "x": [None if i % 7 == 3 else value for i, value in enumerate(random.uniform(0, 50, rows).tolist())],
        "z": random.uniform(1, 9, rows).tolist(),
        "g": [None if i % 9 == 2 else "aabbccde"[i % 8] for i in range(rows)],
        "flag": [None if i == 5 else bool(i % 3) for i in range(rows)],
    }
    return data | {"y": random.normal(size=rows).tolist()}


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_models_of_real_tables_agree_with_predict(export_engine):
    data = table()
    new = {name: column[:40] for name, column in data.items()}
    new["g"][0], new["z"][1] = "new", 11.0
    models = [
        sf.fit(terms, data, "y")
        for terms in (
            "years(d), fourier(years(d), 1, period=1), onehot(weekday(d))",
            f'cut(d, "2019-06-01", "2020-03-01"), d == "{data["d"][3]}", isna(closed), z',
            "isna(x), poly(impute(x), 2), coalesce(log(x), z)",
            "onehot(g, min_count=20)*poly(z, 1), onehot(floor(z/3))",
            'onehot(coalesce(g, "none"), ref="b"), cut(z, 3, 6)',
            'isna(g), coalesce(g in ("a", "d"), 0), floor(z) not in (2, 3)',
            "coalesce(days(closed - d), 1), z",
            "flag, flag*z",
            "onehot(flag), z",
        )
    ]
    for model, values in zip(models, run(export_engine, [(model.formula, new) for model in models]), strict=True):
        wanted = model.predict(new, unknown="nan")
        np.testing.assert_allclose(values, wanted, atol=1e-10, err_msg=engines.export(model.formula, export_engine[0]))
        assert np.isfinite(wanted).sum() > 30


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_smooths_agree_with_predict(export_engine):
    data = pd.DataFrame(table(400)).drop(columns="closed")
    data["y"] += np.sin(data.z) + data.x.fillna(9) * data.z / 50 + (data.g == "a")
    new = {name: column[:40] for name, column in table().items()}
    new["g"][0], new["z"][1] = "new", 11.0
    formulas = "s(z) + (1 | g)", "s(x, z, df=8) + s(d, period=365, df=4)", "s(z, df=5):flag", "s(.) + pairs(.)"
    if export_engine[0] == "excel":  # A cell holds no more than a few smooths.
        data, formulas = data.iloc[:60, 1:], ("s(z) + (1 | g)", "s(x, z, df=8)", "s(z, df=5):flag", "s(.)")
    models = [sf.fit(f"y ~ {terms}", data) for terms in formulas]
    for model, values in zip(models, run(export_engine, [(model.formula, new) for model in models]), strict=True):
        np.testing.assert_allclose(values, wanted := model.predict(new, unknown="nan"), atol=1e-9)
        assert np.isfinite(wanted).sum() > 30


def test_durations(export_engine):
    waits = [dt.timedelta(hours=hours) for hours in (0, 5, 23.5, 30, 77)]
    model = sf.fit("days(wait), hour(wait)", {"wait": waits, "y": [1, 2, 4, 3, 9]}, "y")
    if export_engine[0] == "ansi":
        hours = sf.fit("hour(wait)", {"wait": waits, "y": [0, 5, 23, 6, 5]}, "y").formula
        np.testing.assert_allclose(run(export_engine, [(hours, {"wait": waits})])[0], [0, 5, 23, 6, 5], atol=1e-12)
    if export_engine[0] in ("sqlite", "ansi"):
        with pytest.raises(sf.SymfeatError, match="no function for the length of a duration"):
            engines.export(model.formula, export_engine[0])
        return
    [values] = run(export_engine, [(model.formula, {"wait": waits})])
    np.testing.assert_allclose(values, model.predict({"wait": waits}), rtol=1e-12)


def test_a_step_after_a_logarithm_or_a_root_is_exact(export_engine):
    cases = {
        "floor(log10(x))": ([1000, 999, 1e15, 0.001], [3, 2, 15, -3]),
        "floor(cbrt(x))": ([1000, 64, 999, -27], [10, 4, 9, -3]),
        "ceil(log2(x))": ([2**29, 2**31, 2**29 + 1, 8], [29, 31, 30, 3]),
        "log10(x) + 1 >= 4": ([1000, 999], [1, 0]),
    }
    results = run(export_engine, [(term(text), {"x": [*map(float, x)]}) for text, (x, _) in cases.items()])
    assert [values.tolist() for values in results] == [wanted for _, wanted in cases.values()]
    for backend in ("numpy", "numba"):
        assert [sf.FeatureMap(t).transform(x, backend=backend)[:, 0].tolist() for t, (x, _) in cases.items()] == [
            wanted for _, wanted in cases.values()
        ]


@pytest.mark.parametrize("run_in", [engines.in_sqlite, engines.in_duckdb])
def test_ansi_sql_runs_in_other_databases_too(run_in, monkeypatch):
    data = table()
    model = sf.fit("poly(z, 3), sigmoid(z), impute(x), onehot(g), flag, max(log(z), 1)", data, "y")
    source = model.formula.export("sql", dialect="ansi")
    monkeypatch.setattr(engines, "export", lambda *_: source)
    np.testing.assert_allclose(run_in([(model.formula, data, {})])[0], model.predict(data), atol=1e-9)
    assert not re.search(r"::|`|greatest|least|isnan|TRY", source)


def test_code_states_the_range_and_what_number_a_date_is():
    data = {"a */ b\n?": [1.5, 2, 7], "d": ["2020-01-01", "2020-02-01", "2020-03-01 12:00"], "y": [1, 2, 4]}
    formula = sf.fit("`a */ b\n?`, days(d)", data, "y").formula
    for source in (formula.export("c"), formula.export("python"), formula.export("sql", dialect="ansi")):
        assert "from 1.5 to 7." in source
        assert "Fitted for d from 2020-01-01 to 2020-03-01 12:00:00." in source
    assert all("d is days since 1970-01-01" in formula.export(to) for to in ("c", "python"))
    assert formula.export("sql", dialect="ansi").partition("/* Fitted")[2].count("*/") == 1
    predict = engines.python_function(formula.export("python"))
    np.testing.assert_allclose(predict([1.5, 2, 7], pd.to_datetime(data["d"], format="ISO8601")), data["y"])
