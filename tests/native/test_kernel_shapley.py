"""A kernel's Shapley values on many columns, where a short rule of quadrature serves most rows."""

import numpy as np
import pytest

from ordsvm._native.kernel_shapley import KernelShapley
from ordsvm._native.kernels import DISTANCE_POWERS, Kernel

N_COLUMNS = 100


def integrated_exactly(factors, means):
    """For each column c, (k_c − m_c) ∫ Π_{j≠c} (m_j + t (k_j − m_j)) dt, by a very long rule."""
    nodes, weights = np.polynomial.legendre.leggauss(N_COLUMNS)
    lines = means + np.outer((nodes + 1) / 2, factors - means)
    return (factors - means) * ((weights / 2) @ (lines.prod(axis=1, keepdims=True) / lines))


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@pytest.mark.parametrize("gamma", [0.001, 0.02])
def test_near_and_far_rows_get_exact_values_that_are_the_same_in_any_batch(name, gamma):
    random = np.random.default_rng(0)
    support, coef = random.normal(size=(8, N_COLUMNS)), random.normal(size=8)
    X = random.normal(size=(6, N_COLUMNS)) * np.array([[0.1], [1], [1], [3], [10], [30]])

    def factors_of(row):
        return np.exp(-gamma * np.abs(support - row) ** DISTANCE_POWERS[name])

    means = np.mean([factors_of(row) for row in support], axis=0)
    expected = [coef @ [*map(integrated_exactly, factors_of(row), means)] for row in X]
    shapley = KernelShapley(Kernel(name, gamma), support, list(range(N_COLUMNS + 1)), len(support))
    (values,) = shapley(X, coef[None])
    assert values == pytest.approx(np.array(expected), abs=1e-13)
    assert (shapley(X[1:2], coef[None])[0] == values[1]).all()
