"""The numbers behind the figures of effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from ordsvm._columns.training_table import read_dataset
from ordsvm._model.terms import Curve
from ordsvm._reports.effects import Effects, importance_shares
from ordsvm._training.families.settings import Settings
from ordsvm._training.search.final_fit import fit_model


@pytest.mark.parametrize("settings", [Settings("linear", 1.0), Settings("rbf", 1.0, 0.05)])
def test_effects_recover_what_made_the_levels(settings):
    random, n = np.random.default_rng(0), 400
    (falling, noise), (kind, mood) = random.normal(size=(2, n)), random.integers(2, size=(2, n))
    filler = random.choice(["red", "green", "tall", "short", "old", "new", "wet", "dry"], (n, 4))
    reviews = [" ".join([*filler[row], ["awful", "superb"][mood[row]]]) for row in range(n)]
    frame = pd.DataFrame(
        {
            "noise": noise,
            "falling": falling,
            "review": reviews,
            "kind": np.array(["poor", "rich"])[kind],
            "y": np.digitize(-2 * falling + 2 * kind + 2 * mood, [0, 2, 4]),
        }
    )
    dataset = read_dataset(frame, "y")
    fitted = fit_model(dataset, settings)
    shares = importance_shares(fitted, dataset)
    assert list(shares)[::3] == ["falling", "noise"]
    assert sum(shares.values()) == pytest.approx(1)
    assert (np.diff(Effects(fitted, dataset).of("falling").of_score) < 0).all()
    assert Effects(fitted, dataset).of("kind").categories == ["rich", "poor"]
    words = Effects(fitted, dataset).of("review")
    assert (words.raising[0], words.lowering[0]) == ("superb", "awful")


def test_a_curve_is_exact_at_its_knots_and_an_ordered_scale_keeps_its_order():
    x = np.append(np.arange(101.0), [np.nan] * 19)
    frame = pd.DataFrame({"x": x, "use": ["High", "Low", "Low"] * 40, "y": [0, 1] * 60})
    dataset = read_dataset(frame, "y")
    fitted = fit_model(dataset, Settings("linear", 1.0))
    bent = Curve("x", np.array([0, 33.3, 99]), np.array([1.0, 1, 4]), missing=7.0, mean=2.0)
    fitted = replace(fitted, terms=(bent, fitted.terms[1]))
    curve, steps = Effects(fitted, dataset).of("x"), Effects(fitted, dataset).of("use")
    assert (curve.values.tolist(), curve.of_score.tolist()) == ([1, 33.3, 99], [-1, -1, 2])
    assert curve.shares[:-1] == pytest.approx([5 / 120] * 19)
    assert curve.missing == pytest.approx((19 / 120, 5))
    assert steps.categories == ["Low", "medium", "High"]
    assert steps.shares == pytest.approx([2 / 3, 0, 1 / 3])


@pytest.mark.parametrize("method", ["rbf", "laplacian"])
@pytest.mark.parametrize("n_kinds", [3, 90])  # With so many kinds the features are sparse.
def test_a_kernels_effect_is_the_change_in_the_mean_score(method, n_kinds):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(900, 2)), columns=["x", "z"])
    frame["kind"] = [f"kind {row % n_kinds}" for row in range(len(frame))]
    frame["y"] = np.digitize(frame.x * frame.z + frame.x, [-0.5, 0.5])
    dataset = read_dataset(frame, "y")
    (kernel,) = fit_model(dataset, Settings(method, 1.0, 0.3)).terms
    rows = dataset.take(np.arange(20)).values
    changes_at = kernel.partial_dependence([kernel], rows)
    for name, values in rows.items():
        means = [kernel.scores({**rows, name: values[np.full(20, row)]}).mean() for row in range(4)]
        expected = np.array([means]) - kernel.scores(rows).mean()
        assert changes_at(name, values[:4]) == pytest.approx(expected, abs=1e-9)
