"""Likelihood-ratio tests between saved models, where one is a special case of another.

A model holds no rows. So fingerprints say whether two had the same ones, and their features on
made-up rows say whether they are nested. That finds `age` within `ns(age, df=3)` or `C(age)`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import chdtrc

from ordsvm._columns.blocks import Block, Polynomials, features_in_own_units
from ordsvm._columns.transforms import OneHot, Standardize
from ordsvm._columns.values import Categories, Numbers, Parsed, Values, with_row_count
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.training_record import Inference
from ordsvm._records import Floats

_LEAST_PROBE_ROWS, _PROBE_ROWS_PER_FEATURE = 500, 15
_SAME_FINGERPRINT = 1e-11  # as a share of the rows' total weight
_SPANNED = 1e-7  # the share of a feature that others may leave unexplained, for rounding


class LikelihoodRatio(NamedTuple):
    """`df` counts all the parameters that the larger model adds, and `n_variances` is of those."""

    statistic: float
    df: int
    n_variances: int

    @property
    def p_value(self) -> float:
        """A variance cannot be negative, so each counts with a chance of one half.

        That is the chi-bar-square mixture of Self and Liang (1987). It is exact for one variance,
        and for several whose estimates are independent.
        """
        total = 0.0
        for n_zero in range(self.n_variances + 1):
            df = self.df - n_zero
            tail = chdtrc(df, self.statistic) if df else self.statistic <= 0
            total += math.comb(self.n_variances, n_zero) * float(tail)
        return float(total / 2**self.n_variances)


def likelihood_ratio(first: FittedModel, second: FittedModel) -> LikelihoodRatio | str:
    """The test between two models, in either order, or else the reason why there is none."""
    smaller, larger = sorted([first, second], key=lambda fitted: _fit(fitted).n_parameters)
    if reason := _why_not_comparable(smaller, larger):
        return reason
    small, large = _fit(smaller), _fit(larger)
    if not (_factors(small) <= _factors(large) and _has_nested_features(smaller, larger)):
        return "neither is nested in the other"
    df = large.n_parameters - small.n_parameters
    n_variances = len(large.random) - len(small.random)
    if not df or df < n_variances:
        return "they are the same model"
    assert large.log_likelihood is not None
    assert small.log_likelihood is not None
    # Rounding to the solvers' precision makes the statistic of a variance at zero exactly zero.
    statistic = round(2 * (large.log_likelihood - small.log_likelihood), 6)
    return LikelihoodRatio(max(0.0, statistic), df, n_variances)


def _fit(fitted: FittedModel) -> Inference:
    assert fitted.training.inference is not None
    return fitted.training.inference


def _factors(fit: Inference) -> set[frozenset[str]]:
    return {frozenset(factor.columns) for factor in fit.grouping_factors}


def _why_not_comparable(smaller: FittedModel, larger: FittedModel) -> str:
    small, large = _fit(smaller), _fit(larger)
    if {small.errors, large.errors} != {"model"}:
        return "with robust or clustered errors a likelihood ratio does not follow χ²"
    if (
        smaller.target != larger.target
        or smaller.scale.levels.tolist() != larger.scale.levels.tolist()
    ):
        return "their targets or levels differ"
    if smaller.link != larger.link:
        return "their links differ"
    if not (small.fingerprints and large.fingerprints):
        return "a file from an earlier version does not record its rows"
    for name in small.fingerprints.keys() & large.fingerprints.keys():
        if abs(small.fingerprints[name] - large.fingerprints[name]) > _SAME_FINGERPRINT * small.n:
            return "they were fitted to different rows, values or weights"
    if small.random and large.random and smaller.training.quadrature != larger.training.quadrature:
        return "their points of quadrature differ"
    if not (smaller.training.converged and larger.training.converged):
        return "a fit stopped short of its maximum"
    if _is_held(small) or _is_held(large):
        return "a fit holds its thresholds together"
    return ""


def _is_held(fit: Inference) -> bool:
    """Such a fit is not at a free maximum, and so it has left its nominal terms untested."""
    return any(
        str(test.column).startswith("nominal: ") and test.df and test.statistic is None
        for test in fit.column_tests
    )


def _has_nested_features(smaller: FittedModel, larger: FittedModel) -> bool:
    """Whether each part of the larger model can do all that the smaller one's does.

    A nominal term can also do the work of the score's, and either can do that of an offset.
    """
    if not {*smaller.names} <= {*larger.names}:
        return False
    for block in smaller.blocks:
        if not (_can_probe(block) or any(_stands_for(other, block) for other in larger.blocks)):
            return False

    small, large = _probed_features(smaller, larger)
    offsets = small["offset"].sum(axis=1) - large["offset"].sum(axis=1)
    if np.ptp(offsets) <= _SPANNED * np.ptp(small["offset"].sum(axis=1)):
        offsets[:] = 0
    # The other estimates can absorb a constant factor of the spread, but an offset cannot.
    has_offset = any(block.part == "offset" for block in (*smaller.blocks, *larger.blocks))
    return (
        _is_spanned(small["nominal"], large["nominal"])
        and _is_spanned(
            np.column_stack([small["score"], offsets]),
            np.hstack([large["score"], large["nominal"]]),
        )
        and _is_spanned(small["scale"], large["scale"], has_constant=not has_offset)
    )


def _can_probe(block: Block) -> bool:
    return all(
        isinstance(transform, OneHot | Polynomials | Standardize) for transform in block.transforms
    )


def _stands_for(larger: Block, smaller: Block) -> bool:
    """Features such as words and tags have no made-up values, so both models must name them."""
    has_part = larger.part == smaller.part or (larger.part, smaller.part) == ("nominal", "score")
    small, large = (
        {
            (label, type(one), one.width)
            for label, one in zip(block.labels, block.transforms, strict=True)
        }
        for block in (smaller, larger)
    )
    return has_part and small == large


def _probed_features(*models: FittedModel) -> list[dict[str, Floats]]:
    """Each model's features by part, on the same made-up rows. References are left out."""
    blocks = [block for fitted in models for block in fitted.blocks if _can_probe(block)]
    n_rows = _LEAST_PROBE_ROWS + _PROBE_ROWS_PER_FEATURE * max(
        sum(block.width for block in fitted.blocks if _can_probe(block)) for fitted in models
    )
    transforms: dict[str, list[Any]] = {}
    for block in blocks:
        for transform in block.transforms:
            transforms.setdefault(transform.column, []).append(transform)
    random = np.random.default_rng(0)
    probes = {
        name: _probe_values(models, of_column, random.random(n_rows))
        for name, of_column in transforms.items()
    }

    by_model = []
    for fitted in models:
        parsed = with_row_count(_as_read_by(fitted, probes), n_rows)
        by_part = {part: np.empty((n_rows, 0)) for part in ("score", "offset", "nominal", "scale")}
        for block in filter(_can_probe, fitted.blocks):
            cells = np.array([*np.ndindex(*(transform.width for transform in block.transforms))])
            is_kept = (cells != block.references).all(axis=1)
            features = features_in_own_units([block], parsed)[:, is_kept]
            by_part[block.part] = np.hstack([by_part[block.part], features])
        by_model.append(by_part)
    return by_model


def _probe_values(
    models: Sequence[FittedModel], transforms: Sequence[Any], fractions: Floats
) -> Values:
    """A column's value for each fraction: one of its categories, or that quantile of it."""
    one_hots = [transform for transform in transforms if isinstance(transform, OneHot)]
    if one_hots:
        names = sorted(set.intersection(*({*one_hot.categories} for one_hot in one_hots)))
        return Categories((fractions * len(names)).astype(np.intp), np.array(names, object), {})
    edges = []
    for fitted in models:
        histogram = fitted.profile.columns.get(transforms[0].column) if fitted.profile else None
        if histogram is not None and histogram.edges is not None:
            edges += [histogram.low, *histogram.edges, histogram.high]
    quantiles = np.unique(edges)
    return Numbers(np.interp(fractions, np.linspace(0, 1, len(quantiles)), quantiles))


def _as_read_by(fitted: FittedModel, probes: Parsed) -> dict[str, Values]:
    """One model may take as numbers what the other takes as categories."""
    parsed = dict(probes)
    for column in fitted.columns:
        values = parsed.get(column.name)
        if isinstance(values, Categories) and issubclass(column.role.gives, Numbers):
            numbers = np.asarray(pd.to_numeric(values.names, errors="coerce"), float)
            parsed[column.name] = Numbers(numbers[values.codes])
    return parsed


def _is_spanned(features: Floats, others: Floats, has_constant: bool = True) -> bool:
    """Whether each feature is a sum of multiples of the others, and perhaps of a constant."""

    def normalised(X: Floats) -> Floats:
        if has_constant:
            X = X[:, np.ptp(X, axis=0) > 0]
            X = X - X.mean(axis=0)
        X = X[:, X.any(axis=0)]
        return np.asarray(X / np.linalg.norm(X, axis=0))

    residuals, others = normalised(features), normalised(others)
    if residuals.size and others.size:
        basis = orth(others, 1e-12)
        residuals = residuals - basis @ (basis.T @ residuals)
    return bool((np.linalg.norm(residuals, axis=0) <= _SPANNED).all())
