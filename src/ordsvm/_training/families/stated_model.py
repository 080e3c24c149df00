"""What every fit of a link model by maximum likelihood needs before and after its solver.

The blocks become a layout of parameters and a design, and the fitted parameters become a model.
"""

from typing import NamedTuple

import numpy as np

from ordsvm._columns.blocks import MOST_DENSE, Block
from ordsvm._columns.dataset import Dataset
from ordsvm._errors import InputError
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._records import Floats, Indices
from ordsvm._solvers.linear.link_rows import LinkDesign
from ordsvm._solvers.problem import padded_thresholds
from ordsvm._training.families.parameters import Parameters, basis_of
from ordsvm._training.families.stated_features import StatedFeatures, check_size

_MOST_PARAMETERS = 3000
_FAR = 40.0  # a margin whose probability rounds to nothing


def layout_of(
    blocks: list[Block], dataset: Dataset, n_boundaries: int, is_penalised: bool
) -> Parameters:
    """The centred features of the model, and which of them have an estimate."""
    check_size(blocks, MOST_DENSE, "a fit by maximum likelihood")
    location_blocks = [block for block in blocks if block.part != "scale"]
    scale_blocks = [block for block in blocks if block.part == "scale"]
    location = StatedFeatures(location_blocks, dataset, is_penalised).centred()
    scale = StatedFeatures(scale_blocks, dataset).centred()
    basis = basis_of(location, may_change=not is_penalised)
    layout = Parameters(location, scale, basis, basis_of(scale, may_change=False), n_boundaries)
    if layout.size > _MOST_PARAMETERS:
        raise InputError(f"The model has over {_MOST_PARAMETERS:,} parameters. Drop some terms.")
    return layout


def design_of(layout: Parameters) -> LinkDesign:
    location, scale, offset = layout.location, layout.scale, layout.offset
    X, kept = layout.basis.X, np.append(layout.score, layout.nominal)
    if not np.array_equal(kept, np.arange(location.width)):
        X = X.take(kept, axis=1)
    S, offsets = scale.X[:, layout.spread], None
    if len(offset):
        # Centring the spread's features would scale an offset, whose coefficient must stay 1.
        S = S + scale.from_zero[layout.spread]
        offsets = location.X[:, offset] @ location.sizes[offset]
    return LinkDesign(X, len(layout.nominal), S, offsets)


class _Coefficients(NamedTuple):
    """Those of every feature and boundary, with zeros for the features that have no estimate."""

    coef: Floats  # of the score and the offsets
    thresholds: Floats
    shifts: Floats  # shape (boundaries, features), for the nominal ones
    log_spread: Floats


def by_feature(
    layout: Parameters, fitted: Floats, design: LinkDesign, present: Indices
) -> _Coefficients:
    """Spread the fitted parameters over all features and levels. `present` are those with rows."""
    location, n_fitted = layout.location, layout.n_boundaries
    parameters = layout.from_basis @ fitted
    coef, shifts = np.zeros(location.width), np.zeros((n_fitted, location.width))
    log_spread = np.zeros(layout.scale.width)
    coef[layout.score] = parameters[layout.score_span]
    coef[layout.offset] = location.sizes[layout.offset]
    shifts[:, layout.nominal] = parameters[layout.nominal_span].reshape(n_fitted, -1)
    log_spread[layout.spread] = parameters[layout.spread_span]

    # A level without rows gets no probability: its thresholds are equal, or far beyond the scores.
    cuts, n_levels = parameters[layout.threshold_span], len(location.dataset.scale)
    has_empty_end = present[0] > 0 or present[-1] < n_levels - 1
    far = np.abs(location.X @ (coef - shifts).T).max() if has_empty_end else 0.0
    far += _FAR * np.exp((design.S @ parameters[layout.spread_span]).max())
    floor, ceiling = cuts[0] - (far + abs(cuts[0])), cuts[-1] + (far + abs(cuts[-1]))
    thresholds = padded_thresholds(cuts, present, n_levels, floor, ceiling)
    nearest = (present.searchsorted(np.arange(n_levels - 1), "right") - 1).clip(0, n_fitted - 1)
    return _Coefficients(coef, thresholds, shifts[nearest], log_spread)


def model_and_scores(
    layout: Parameters, coefficients: _Coefficients
) -> tuple[ThresholdModel, Floats]:
    """The coefficients as terms, and the training rows' scores."""
    location, scale = layout.location, layout.scale
    coef, thresholds, shifts, log_spread = coefficients
    spread, spread_constant = scale.terms(log_spread)
    # The spread's constant has no place in a model, so everything else is divided by it.
    centres = scale.means - scale.from_zero if len(layout.offset) else scale.means
    factor = np.exp(centres @ log_spread - spread_constant)
    # What the boundaries' slopes have in common belongs to the score.
    common = shifts.mean(axis=0)
    coef, shifts = factor * (coef - common), factor * (shifts - common)

    terms, constant = location.terms(coef)
    mean = location.means @ coef - constant
    model = ThresholdModel(terms=terms, thresholds=factor * thresholds + mean, spread=spread)
    if any(block.part == "nominal" for block in location.blocks):
        by_boundary = (location.terms(shift, "nominal") for shift in shifts)
        shift_terms, constants = zip(*by_boundary, strict=True)
        model = model.with_shifts(shift_terms, shifts @ location.means - constants)
    return model, location.X @ coef + mean
