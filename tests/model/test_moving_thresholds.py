"""Models with shifts and a spread, against their formula."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from moving import by_the_formula, moving_parts, rows_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import somersd

from ordsvm import InputError, Model, load
from ordsvm._model.terms.term import combination
from ordsvm._native.kernel_rows import KernelExpansion

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of unknown categories
KINDS = [{}, {"spread": False}, {"shifts": False}, {"n_levels": 2}, {"n_support": 1100}]


@pytest.fixture(params=range(10))
def case(request):
    """A model, rows, and their scores, unsorted thresholds and probabilities."""
    fitted, rows = moving_parts(request.param, **KINDS[request.param % 5]), rows_of(request.param)
    model = Model(fitted)
    return model, rows, *by_the_formula(fitted, model._parsed(rows, None))


def test_probabilities_follow_the_formula_and_the_prediction_is_their_median(case):
    model, rows, scores, thresholds, expected = case
    found = model.predict_proba(rows).to_numpy()
    assert_allclose(model.latent_score(rows), scores, atol=1e-12)
    assert_allclose(model.row_thresholds(rows), np.sort(thresholds), atol=1e-12)
    assert_allclose(found, expected, atol=1e-11)
    assert found.min() >= 0
    assert_array_equal(model.predict(rows), (expected.cumsum(axis=1) < 0.5).sum(axis=1))
    assert_array_equal(model.predict(rows, cost="zero_one"), expected.argmax(axis=1))


def test_the_cases_have_thresholds_that_cross():
    model = Model(fitted := moving_parts(0))
    thresholds = by_the_formula(fitted, model._parsed(rows_of(0), None))[1]
    assert 0.1 < (np.diff(thresholds) < 0).any(axis=1).mean() < 0.9


def test_a_row_gets_the_same_bits_in_any_batch_and_after_saving(case, tmp_path):
    model, rows, *_ = case
    model.save(tmp_path / "m")
    for method in "latent_score", "row_thresholds", "predict_proba":
        whole = np.asarray(getattr(model, method)(rows))
        assert_array_equal(getattr(load(tmp_path / "m"), method)(rows), whole)
        for some in slice(7, 8), slice(20, 55):
            assert_array_equal(getattr(model, method)(rows[some]), whole[some])
    together = model._fitted.predictions(model._parsed(rows, None)).scores
    assert_array_equal(together, model.latent_score(rows))


@pytest.mark.parametrize("seed", range(4))
def test_far_rows_have_probabilities(seed):
    far = pd.DataFrame({"x": [1e12, -1e12, 0, 0], "vague": [1e9, -1e9] * 2, "edge": 1e15})
    found = Model(moving_parts(seed)).predict_proba(far.assign(shop="a", buyer="b1"))
    assert_allclose(found.sum(axis=1, skipna=False), 1)
    assert (found >= 0).all(axis=None)


def test_explanations_add_up_and_say_when_the_thresholds_decided(case):
    model, rows, scores, thresholds, _ = case
    lines = model.explain(rows)
    first, ranks = lines.drop_duplicates("row"), model.predict(rows)
    margins = scores
    if "margin" in lines:
        shifts = (np.sort(thresholds) - model.thresholds)[rows.index, first.boundary]
        assert_allclose(first.margin, margins := scores - shifts)
    assert_allclose(lines.groupby("row").contribution.sum() + first.baseline.values, margins)
    edges = np.pad(np.sort(thresholds), [(0, 0), (1, 1)], constant_values=np.nan)
    assert_allclose(first.to_lower, scores - edges[rows.index, ranks])
    assert_allclose(first.to_upper, edges[rows.index, ranks + 1] - scores)
    assert ("thresholds_decided" in lines) == bool(model._fitted.shifts)
    if model._fitted.shifts:
        typical = (model.thresholds < scores[:, None]).sum(axis=1)
        assert_array_equal(first.typical_prediction, typical)
        assert_array_equal(first.thresholds_decided, typical != ranks)
        assert model.importance(rows)["edge"] > 0


def test_evaluation_uses_each_rows_probabilities():
    model, rows = Model(moving_parts(0)), rows_of(0).assign(y=np.arange(60) % 4)
    expected = by_the_formula(model._fitted, model._parsed(rows, None))[2]
    found = model.evaluate(rows)
    assert found["accuracy"] == pytest.approx((model.predict(rows) == rows.y).mean())
    errors = expected.cumsum(axis=1)[:, :-1] - (rows.y.to_numpy()[:, None] <= np.arange(3))
    assert found["ranked_probability_score"] == pytest.approx((errors**2).mean())
    ranking = somersd(rows.y, expected @ np.arange(4)).statistic
    assert found["somers_d"] == pytest.approx(ranking, abs=2e-3)


def card_totals(card, row, name):
    """What someone who follows the card's description gets."""
    total = card[card.kind == "base"][name].sum()
    for column, lines in card.groupby("column"):
        own, cell = dict([*lines.groupby("kind")]), row[column]
        if pd.isna(cell):
            total += own["missing"][name].item()
        elif "category" in own:
            total += own["category"].set_index("value")[name].get(cell, own["unknown"][name].item())
        else:
            total += np.interp(cell, own["knot"].value.astype(float), own["knot"][name])
            total += own["slope"][name].item() * (cell - own["slope"].value.item())
            for kind, wave in ("cosine", np.cos), ("sine", np.sin):
                if kind in own:
                    total += own[kind][name].item() * wave(
                        2 * np.pi * cell / own[kind].value.item()
                    )
    return total


def test_the_scorecard_gives_the_models_predictions():
    model, rows = Model(moving_parts(0)), rows_of(1, 8)
    card, names = model.scorecard(), ["points", "shift_1", "shift_2", "shift_3"]
    assert card.columns.tolist() == ["column", "kind", "value", *names, "log_spread"]
    totals = np.array([[card_totals(card, row, x) for x in names] for _, row in rows.iterrows()])
    cutoffs = np.sort(card[card.kind == "cutoff"].points.to_numpy() + totals[:, 1:])
    assert_allclose(totals[:, 0], model.latent_score(rows))
    assert_allclose(cutoffs, model.row_thresholds(rows))


@pytest.mark.parametrize("kind", KINDS[1:3])
def test_odds_are_refused(kind):
    with pytest.raises(InputError, match="parallel=True"):
        Model(moving_parts(0, **kind)).scorecard(pdo=20)


def test_a_kernel_among_the_shifts_leaves_no_scorecard():
    fitted = replace(moving_parts(0, n_support=5), terms=moving_parts(0).terms)
    with pytest.raises(InputError, match="no scorecard"):
        Model(fitted).scorecard()


def test_the_commands(command):
    model, rows = Model(moving_parts(0)), rows_of(0)
    model.save("m")
    rows.to_csv("rows.csv", index=False)
    predicted = pd.read_csv(io.StringIO(command("predict m rows.csv", may_warn=True).out))
    assert_array_equal(predicted.prediction, model.predict(rows))
    assert_allclose(predicted.filter(like="p_"), model.predict_proba(rows), atol=1e-12)
    explained = pd.read_csv(io.StringIO(command("explain m rows.csv", may_warn=True).out))
    assert_array_equal(explained.thresholds_decided, model.explain(rows).thresholds_decided)
    shown = command("show m --format text").out
    assert all(x in shown for x in ("its own thresholds", "Shift 3", "Log spread", "base"))
    lines = json.loads(command("show m --json").out)["scorecard"]
    assert [x["shift_2"] for x in lines] == model.scorecard().shift_2.tolist()
    assert "--parallel" in command("show m --pdo 20", status=2).err
    Model(moving_parts(0, n_support=5)).save("k")
    assert "The score and each shift hold a kernel term" in command("show k --format text").out


def test_terms_combine_linearly():
    model = Model(fitted := moving_parts(0, n_support=20))
    parsed, factors = model._parsed(rows_of(0), None), np.array([0.5, -2, 3])
    for alike in zip(*fitted.shifts, strict=True):
        combined = combination(alike, factors)
        assert_allclose(combined.scores(parsed), factors @ [x.scores(parsed) for x in alike])
        assert combined.baseline == pytest.approx(factors @ [x.baseline for x in alike])
    with pytest.raises(ValueError, match="differ"):
        combination(fitted.terms[:2], [1, 1])


def test_a_kernel_is_stored_and_computed_once(tmp_path, monkeypatch):
    Model(moving_parts(0, n_support=400)).save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert archive.namelist() == ["model.json", "0.npy"]
        assert archive.read("model.json").count(b'"b5"') == 1
    model, calls, call = load(tmp_path / "m"), [], KernelExpansion.__call__
    assert model._fitted.shifts[2][-1].support is model._fitted.terms[-2].support
    monkeypatch.setattr(KernelExpansion, "__call__", lambda *x: calls.append(x) or call(*x))
    model.predict(rows_of(0))
    assert [weights.shape for *_, weights in calls] == [(4, 400)] * 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: x["shifts"].pop(), "one for each boundary"),
        (lambda x: x["shift_centres"].pop(), "each have a centre"),
        (lambda x: x.update(shifts=[3, 4, 5]), "shifts"),
        (lambda x: x.update(spread=[3]), "not a record"),
        (lambda x: x.update(rule={"cutoffs": [1, 2, 3]}), "cut-offs beside"),
        (lambda x: x["spread"][0].update(column="other"), "do not match its columns"),
        (lambda x: x["shifts"][1][0]["values"].pop(), "'edge'"),
        (lambda x: x["shifts"][1][0].update(knots={"as_in": 99}), "cannot give"),
        (lambda x: x["shifts"][1][0].update(knots={"as_in": 3}), "cannot give"),
        (lambda x: x["shifts"][1][0].update(knots={"as_in": -1}), ">= 0"),
        (lambda x: x["shifts"][1][0].update(values={"as_in": 0}), "cannot give"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    Model(moving_parts(0)).save(path := tmp_path / "m")
    with zipfile.ZipFile(path) as archive:
        damage(description := json.loads(archive.read("model.json")))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(description))
    with pytest.raises(InputError, match=f"damaged.*{message}"):
        load(path)
