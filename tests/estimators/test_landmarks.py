"""Nyström's approximation, against explicit features and against the exact kernel."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from ordsvm import LinearOrdinalSVC, OrdinalSVC
from ordsvm.datasets import make_ratings


@pytest.mark.parametrize("n_rows", [150, 9000], ids=["interior point", "sampled Newton"])
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("keeps_features", [True, False])
def test_it_is_the_linear_svm_on_nystrom_features(
    kernel, storage, n_rows, keeps_features, monkeypatch
):
    if not keeps_features:
        monkeypatch.setattr("ordsvm._solvers.kernel.solve._MOST_KEPT_VALUES", 0)
    X, y = make_ratings(n_rows, 5, 4, random_state=0)
    model = OrdinalSVC(kernel=kernel, gamma=0.2, n_landmarks=35, tol=1e-7).fit(storage(X), y)
    values = pairwise_kernels(X, X[model.support_], metric=kernel, gamma=0.2)
    features = values @ np.linalg.inv(linalg.sqrtm(values[model.support_]).real)
    expected = LinearOrdinalSVC(loss="hinge", tol=1e-7).fit(features, y)
    assert model.objective_ == pytest.approx(expected.objective_, rel=2e-7)
    assert_allclose(model.latent_score(X), expected.latent_score(features), atol=0.02)


@pytest.mark.parametrize("kernel", ["rbf", "poly", rbf_kernel])
@pytest.mark.parametrize("boundaries", ["all", "adjacent"])
def test_every_row_as_a_landmark_is_the_exact_model(kernel, boundaries):
    X, y = make_ratings(60, 3, 3, random_state=1)
    X[-5:] = X[:5]  # repeated landmarks make their kernel singular
    options = {"kernel": kernel, "boundaries": boundaries, "tol": 1e-7}
    model = OrdinalSVC(n_landmarks=500, **options).fit(X, y)
    assert model.objective_ == pytest.approx(OrdinalSVC(**options).fit(X, y).objective_, rel=1e-5)


def test_the_features_are_never_all_held(monkeypatch):
    monkeypatch.setattr("ordsvm._solvers.linear.blocks._LARGEST_BLOCK", 100_000)
    X, y = make_ratings(60_000, 3, 3, random_state=0)
    model = OrdinalSVC(n_landmarks=128).fit(X[:9000], y[:9000])  # imports
    tracemalloc.start()
    try:
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60_000 * 128 * 8 / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_landmarks": 0}, "n_landmarks"),
        ({"n_landmarks": 3001}, "3000"),
        ({"n_landmarks": 5, "kernel": "precomputed"}, "precomputed"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        OrdinalSVC(**options).fit(np.eye(4), [0, 0, 1, 1])


@pytest.mark.parametrize("n_distinct", [1, 2, 5])
def test_landmarks_of_low_rank_keep_their_penalty(n_distinct):
    X, y = np.arange(20.0)[:, None] % n_distinct, [0, *[1] * 15, 0, 2, 2, 2]
    options = {"tol": 1e-7, "class_weight": "balanced"}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model is a constant")
        model, exact = (OrdinalSVC(n_landmarks=n, **options).fit(X, y) for n in (20, None))
    assert model.objective_ == pytest.approx(exact.objective_, rel=1e-6)
