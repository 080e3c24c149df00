"""The ordinal logit on bins, with a normal prior on their points whose variances are learned.

Along a scale the points are a trend plus a step at each cut, so neighbouring bins lend each other
strength. Other bins stand alone. Each column has its own variances, which maximise the evidence
(MacKay 1992) in the Laplace approximation, and are drawn toward those of all columns.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtrc, expit

from ordsvm._columns.binning import Binning, Groups
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import Entries, Transform
from ordsvm._records import Floats, Indices
from ordsvm._solvers.gaussian import mackay_variance
from ordsvm._solvers.linear.logit import solve_logit
from ordsvm._solvers.problem import Budget, Problem, Solution, penalty_of
from ordsvm._training.families.rows import Design, Rows

N_KINDS = 3
TREND, STEP, ALONE = range(N_KINDS)  # the kinds of feature
_FIRST_VARIANCES = np.array([0.2, 0.4, 0.3]) ** 2  # by kind, in log-odds
_POOLING = 1.0  # the variance of all columns counts as so many well-determined coefficients
_ROUNDS = 4


class BinFeatures(Transform, frozen=True):
    """`table` has each bin's features, `kinds` each feature's kind, and `shares` each bin's."""

    binning: Binning
    table: Floats
    kinds: Indices
    shares: Floats

    @classmethod
    def of(cls, binning: Binning, dataset: Dataset) -> Self:
        values: Any = dataset.values[binning.column]
        masses: Any = np.bincount(binning.bins(values), dataset.weights, binning.n_bins)
        shares, n_ordered = masses / masses.sum(), binning.n_ordered
        rising = np.zeros((binning.n_bins, n_ordered))
        rising[:n_ordered] = _trend_and_steps(shares[:n_ordered])

        sizes = np.ones(binning.n_bins)
        if isinstance(binning, Groups):  # a group varies as the mean of its categories would
            squares = category_masses(binning.keys, values, dataset.weights)[1:] ** 2
            sizes[:-1] = np.sqrt(np.bincount(binning.places, squares)) / (masses[:-1] + 1e-300)
        alone = np.diag(sizes)[:, n_ordered + np.flatnonzero(shares[n_ordered:])]

        counts = [min(n_ordered, 1), max(n_ordered - 1, 0), alone.shape[1]]
        kinds = np.repeat([TREND, STEP, ALONE], counts)
        return cls(binning.column, binning, np.hstack([rising, alone]), kinds, shares)

    @classmethod
    def indicators(cls, binning: Binning) -> Self:
        """One plain feature for each bin, by which its rows can be counted."""
        n_bins = binning.n_bins
        return cls(binning.column, binning, np.eye(n_bins), np.full(n_bins, ALONE), np.empty(0))

    @property
    def width(self) -> int:
        return len(self.kinds)

    @property
    def n_filled(self) -> float:
        return self.width

    def fill(self, values: Any, zeros: Floats) -> None:
        zeros[:] = self.table.take(self.binning.bins(values), axis=0)

    def entries(self, values: Any) -> Entries:
        raise NotImplementedError("n_filled keeps the matrix dense")


def category_masses(keys: Any, values: Any, weights: Floats) -> Floats:
    """The weight of the rows with an unknown category, and then of those with each known one."""
    return np.asarray(np.bincount(keys.codes(values) + 1, weights, keys.width + 1), np.float64)


def _trend_and_steps(shares: Floats) -> Floats:
    """For bins along a scale: a feature that rises with their rank, and a step at each cut.

    All are centred, and the trend has a variance of about 1.
    """
    n_bins, shares = len(shares), (shares + 1e-9) / (shares + 1e-9).sum()
    trend = np.sqrt(12) * (shares.cumsum() - shares / 2)
    steps = np.tri(n_bins, max(n_bins - 1, 0), -1) * np.sqrt((shares[1:] + shares[:-1]) / 2)
    features = np.column_stack([trend, steps])[:, :n_bins]
    return np.asarray(features - shares @ features)


def posterior_mode(
    rows: Rows, design: Design, variances: Floats, signs: Floats, tol: float
) -> Solution:
    """The likeliest coefficients under a prior with these variances, among those of these signs."""
    penalty = penalty_of(1 / variances, signs)
    problem = Problem(design.ranks, design.weights, len(rows.dataset.scale), penalty=penalty)
    return solve_logit(design.X, problem, Budget(tol))


class Posterior:
    """A normal approximation for the features' coefficients, from rows in memory."""

    def __init__(self, features: Sequence[BinFeatures], rows: Rows) -> None:
        self.design = design = rows.encoded(Encoder(tuple(features)))
        self._kinds = kinds = np.concatenate([column.kinds for column in features])
        self.variances = _FIRST_VARIANCES[kinds]
        mode = posterior_mode(rows, design, self.variances, np.zeros(len(kinds)), 1e-4)

        # The likelihood is taken as quadratic about that mode.
        self.curvatures = _curvatures(design, mode)
        centred = design.X - self.curvatures @ design.X / (self.curvatures.sum() + 1e-300)
        centred *= np.sqrt(self.curvatures)[:, None]
        information = centred.T @ centred
        gradient_at_zero = information @ mode.coef + mode.coef / self.variances

        # The features of one kind in one column form a group, with one variance.
        columns = np.repeat(np.arange(len(features)), [column.width for column in features])
        groups = N_KINDS * columns + kinds
        for _ in range(_ROUNDS):
            self._update(information, gradient_at_zero)
            self._pooled = self._learned_variances(kinds, _FIRST_VARIANCES)
            by_group = self._learned_variances(groups, np.tile(self._pooled, len(features)))
            self.variances = by_group[groups]
        self._update(information, gradient_at_zero)
        names = [column.column for column in features]
        self._by_column = dict(zip(names, by_group.reshape(-1, N_KINDS), strict=True))

    @property
    def spans(self) -> Any:
        """Each column's `BinFeatures`, and where its coefficients lie."""
        return self.design.encoder.spans

    def copy(self) -> Self:
        """A copy that can be conditioned while this one stays as it is."""
        other = copy(self)
        other.mean, other.covariance = self.mean.copy(), self.covariance.copy()
        return other

    def prior_variances(self, column: str) -> tuple[float, ...]:
        """The variance of each kind of feature, for other bins of a column.

        They are not learned again, since bins that were chosen to differ would overstate them.
        """
        return tuple(self._by_column.get(column, self._pooled).tolist())

    def condition(self, span: slice, contrasts: Floats) -> None:
        """Set these contrasts of some coefficients to zero. The others make up what they can."""
        across = self.covariance[:, span] @ contrasts.T
        gain = across @ np.linalg.inv(self._covariance_of(span, contrasts))
        self.mean -= gain @ (contrasts @ self.mean[span])
        self.covariance -= gain @ across.T

    def loss_if_zero(self, span: slice, contrasts: Floats) -> float:
        """What the log posterior loses if these contrasts of some coefficients must be zero."""
        sizes = contrasts @ self.mean[span]
        return float(sizes @ np.linalg.solve(self._covariance_of(span, contrasts), sizes) / 2)

    def p_value(self, span: slice) -> float:
        """The p-value for a column's adding nothing to the others that are still in."""
        precision = np.linalg.inv(self._covariance_of(span, np.eye(span.stop - span.start)))
        information = precision - np.diag(1 / self.variances[span])
        return _score_test(precision @ self.mean[span], information, self._kinds[span])

    @cached_property
    def p_values_alone(self) -> dict[str, float]:
        """For each column, the p-value for the mean level's being the same in all its bins."""
        ranks, weights = self.design.ranks, self.design.weights
        # With no points, a row's gradient is the share of levels below its own less that above.
        shares = np.bincount(ranks, weights) / weights.sum()
        errors = (2 * shares.cumsum() - shares - 1)[ranks]
        gradient, curvature = (weights * errors) @ self.design.X, weights @ errors**2
        p_values = {}
        for features, span in self.spans:
            centred = features.table - features.shares @ features.table
            information = curvature * (centred.T * features.shares) @ centred
            p_values[features.column] = _score_test(gradient[span], information, features.kinds)
        return p_values

    def _update(self, information: Floats, gradient_at_zero: Floats) -> None:
        """Set the mean and the covariance under the present variances."""
        factor, _ = lapack.dpotrf(information + np.diag(1 / self.variances))
        upper, _ = lapack.dpotri(factor)
        self.covariance: Floats = upper + np.triu(upper, 1).T
        self.mean: Floats = self.covariance @ gradient_at_zero

    def _learned_variances(self, groups: Indices, usual: Floats) -> Floats:
        """A variance for each group of coefficients, drawn toward its `usual` one."""
        determined = 1 - self.covariance.diagonal() / self.variances  # by the rows, not the prior
        squares: Any = np.bincount(groups, self.mean**2, len(usual))
        counts: Any = np.bincount(groups, determined, len(usual))
        return np.asarray(mackay_variance(squares, counts, usual, _POOLING))

    def _covariance_of(self, span: slice, contrasts: Floats) -> Floats:
        covariance = contrasts @ self.covariance[span, span] @ contrasts.T
        return np.asarray(covariance + 1e-10 * np.eye(len(covariance)))


def _curvatures(design: Design, solution: Solution) -> Floats:
    """A row's curvature is the sum of the logistic density at its two thresholds."""
    edges, scores = np.r_[-np.inf, solution.thresholds, np.inf], design.X @ solution.coef
    below = expit(edges[[design.ranks, design.ranks + 1]] - scores)
    return np.asarray((below * (1 - below)).sum(axis=0) * design.weights)


def _score_test(gradient: Floats, information: Floats, kinds: Indices) -> float:
    """The p-value of a column's coefficients, from the likelihood's slope and curvature at zero.

    The statistic is what the posterior gains under the first prior, which the rows did not choose.
    So a trend counts for more than one bin out of line. Without an effect it is a weighted sum of
    χ² variables, which is matched to one χ² by its mean and variance (Satterthwaite 1946).
    """
    covariance = np.linalg.inv(information + np.diag(1 / _FIRST_VARIANCES[kinds]))
    determined = covariance @ information
    mean, half_variance = np.trace(determined), (determined * determined.T).sum()
    if min(mean, half_variance) <= 0:  # the column has only one bin with rows
        return 1.0
    scale = half_variance / mean
    return float(chdtrc(mean / scale, max(gradient @ covariance @ gradient, 0) / scale))
