import numpy as np
import pytest

import symfeat as sf
from symfeat._engine.cpu import call
from symfeat._featuremap import plan_of
from symfeat._language import resolve
from symfeat._plan import plan


def table(seed, rows=1500):
    random = np.random.default_rng(seed)
    p, q = random.normal(seed, 1 + seed, (2, rows))
    return {"p": p, "q": q, "g": random.choice(["u", "v", "w"], rows), "y": random.poisson(2, rows)}


@pytest.mark.parametrize("method", [sf.LeastSquares(), sf.Poisson()])
def test_a_refit_on_other_rows_analyses_and_assembles_nothing(method, spy):
    terms = f"poly(p, q, 2), onehot(g), sin(p*{len(repr(method))})"
    spans, programs = spy(plan, "analyse"), spy(call, "assemble")
    sf.fit(terms, table(1), "y", method=method)
    first = len(spans), len(programs)
    sf.fit(terms, table(2), "y", method=method)
    assert (len(spans), len(programs)) == first
    assert first[0] == 1


def test_terms_are_read_again_only_if_the_rows_answer_otherwise(spy):
    terms, rows = "1, p, onehot(g), spline(q, 3)", table(1)
    sf.fit(terms, rows, "y")
    readings = spy(resolve, "Reading")
    sf.fit(terms, rows | {"p": -rows["p"], "g": rows["g"][::-1]}, "y")
    assert not readings
    for other in (rows | {"g": np.char.upper(rows["g"])}, rows | {"q": 2 * rows["q"]}, rows):
        unmet = sf.FeatureMap(terms + " " * (1 + len(readings)))  # no plan of this text is kept
        assert sf.fit(terms, other, "y").features.names == unmet.bind(other).names


def test_a_refit_is_refused_in_the_words_of_a_first_fit():
    messages = []
    for _ in range(2):
        with pytest.raises(sf.DataError, match="cannot be scaled") as refusal:
            sf.fit("q, scale(p)", table(1) | {"p": np.ones(1500)}, "y")
        messages.append(str(refusal.value))
        sf.fit("q, scale(p)", table(1), "y")
    assert messages[0] == messages[1]


def test_blocks_keep_what_generators_made_at_any_depth():
    found = plan_of(sf.fit("y ~ g*spline(scale(p), 2)", table(1)).features)
    assert [(block.label, len(block.terms), block.variables) for block in found.blocks] == [
        ("1", 1, ()),
        ("g", 2, ("g",)),
        ("spline(scale(p), 2)", 2, ("spline(scale(p), 2)",)),
        ("g:spline(scale(p), 2)", 4, ("g", "spline(scale(p), 2)")),
    ]
    (block,) = found.keeping([5, 8]).blocks
    assert block.terms == (found.terms[5], found.terms[8])
    assert [(each.generator, len(each.columns)) for each in block.generated] == [
        ("onehot", 3),
        ("scale", 1),
        ("spline", 2),
    ]


@pytest.mark.parametrize(
    ("terms", "sizes"),
    [
        ("onehot(_)", [70, 60]),
        ("a == 3, onehot(a)", [70]),
        ("poly(b, 0)*onehot(a)", [70]),
        ("1, onehot(a), b*onehot(a)", []),
    ],
)
def test_wide_categories_are_found_however_they_are_written(terms, sizes):
    rows = {"a": np.arange(420) % 70, "b": np.arange(420) % 60}
    wide = plan_of(sf.FeatureMap(f"1e-3, {terms}").bind(rows)).wide
    assert [len(category) for category in (wide.indexed.categories if wide else ())] == sizes


def test_folds_share_one_plan(spy):
    spans = spy(plan, "analyse")
    sf.select(["poly(p, 2), cos(3*q)"], table(1), "y > 1", method=sf.Logistic())
    assert len(spans) == 1


def test_each_term_remembers_what_was_written_for_it():
    found = plan_of(sf.FeatureMap(["poly(p, 2) ,(p + q)*2", "p*q, p"]))
    written = [found.as_written(i) for i in range(len(found.terms))]
    assert written == [*["poly(p, 2)"] * 3, "(p + q)*2", "p*q"]
    with pytest.raises(sf.FeatureError, match=r"^poly\(q, 130\) passes the limit of degree"):
        sf.fit("p, poly(q, 130), onehot(g)", table(0, 200), "y")
