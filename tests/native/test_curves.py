"""The native interpolation of curves, against NumPy's."""

import numpy as np
import pytest

from ordsvm import _native


@pytest.mark.parametrize("n_knots", [2, 3, 8, 37])
def test_each_curve_is_interpolated_as_by_numpy(n_knots):
    random = np.random.default_rng(0)
    knots, values = np.sort(random.normal(size=n_knots)), random.normal(size=(3, n_knots))
    beside_knots = np.nextafter(knots, [[-np.inf], [np.inf]]).ravel()
    x = np.r_[2 * random.normal(size=500), knots, beside_knots, np.nan, np.inf, -np.inf]
    expected = [np.interp(x, knots, heights) for heights in values]
    np.testing.assert_allclose(_native.curve_heights(x, knots, values), expected, 0, 1e-15)
