"""The features of an additive model, which the additive family and estimator share.

A fit goes in two steps. A rough one has a knot at many quantiles of each number. The exact one has
only the knots for which the rough one found a use.
"""

from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from ordsvm._columns.bases import N_TRENDS, Basis, CurveBasis, merged
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import Interpolate, OneHot, Standardize, Transform
from ordsvm._records import Floats

ROWS_FOR_KNOTS = 40_000  # The rough fit of a longer table takes a sample of so many rows.
_INDICATOR_SIZE = 0.4  # beside a curve's ramps, which together have a length of 1


def feature_sizes(encoder: Encoder, roughness: float = 1.0) -> Floats:
    """The size that the penalty expects of each feature's coefficient.

    `roughness` is the size for a curve's ramps, as a multiple of that for its trends.
    """
    sizes = np.ones(encoder.width)
    for transform, span in encoder.spans:
        if isinstance(transform, Basis):
            sizes[span][N_TRENDS : transform.n_rising] = roughness
        elif not transform.is_scaled_as_one:
            sizes[span] = _INDICATOR_SIZE
    return sizes


def with_fewer_knots(encoder: Encoder, coef: Floats, n_cases: float) -> Encoder:
    """The encoder without the knots that add nothing to the curves that `coef` draws."""
    curves = [
        (transform.ramps, coef[span])
        for transform, span in encoder.spans
        if isinstance(transform, CurveBasis)
    ]
    thinned = iter(merged(curves, n_cases))
    transforms = (
        replace(transform, ramps=next(thinned)) if isinstance(transform, CurveBasis) else transform
        for transform in encoder.transforms
    )
    return Encoder(tuple(transforms))


def coefficient_signs(encoder: Encoder, directions: Mapping[str, int]) -> Floats:
    """The sign that each coefficient must keep so that its column goes its stated way, or 0."""
    signs = np.zeros(encoder.width)
    for transform, span in encoder.spans:
        signs[span][: n_rising_features(transform)] = directions.get(transform.column, 0)
    return signs


def n_rising_features(transform: Transform) -> int:
    """How many of the transform's features, from the first, never fall as its column rises."""
    if isinstance(transform, Basis):
        return transform.n_rising
    if isinstance(transform, OneHot):
        return transform.n_ordered
    return 1 if isinstance(transform, Standardize | Interpolate) else 0
