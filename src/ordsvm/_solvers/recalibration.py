"""Fit a finished model's slope and cuts to new rows, under any link:

    P(level ≤ k) = F(slope × (cut_k − margin_k) / spread)

A row's margin is its score, less its shift at that boundary. At any slope, the cuts are those that
make each level's expected share equal its observed one. The slope is the one under which the rows
are then likeliest. With two levels and the logit link, this is Platt scaling. Maximum likelihood
in the cuts too would match the shares only in that case.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize_scalar

from ordsvm._model.links import Link
from ordsvm._records import Floats, Indices

_LEAST_SHARE = 1e-9  # A level that has no rows gets this share, so that its cuts are finite.
_MOST_ROWS_FOR_SLOPE = 50_000
# The log of the slope's change has a standard normal prior, and stays within this limit. So rows
# that the scores happen to part without an error do not give certainty.
_MOST_LOG_CHANGE = 6.0
_NEAR_LOG_CHANGE = 0.05  # The cuts of a slope this near are a better start than rough ones.
_LEAST_LOG_PROBABILITY = -50.0  # One row that seems impossible must not decide the slope alone.


class LabelledMargins(NamedTuple):
    """`margins` has the shape (rows, boundaries). The weights are in cases of evidence."""

    margins: Floats
    spreads: Floats
    ranks: Indices
    weights: Floats

    def link_values(self, slope: float, cuts: Floats) -> Floats:
        """The arguments of F. Where thresholds cross, they are not yet in order."""
        return np.asarray(slope * (cuts - self.margins) / self.spreads[:, None])

    def thinned(self, n_rows: int) -> "LabelledMargins":
        """About so many rows, among which each level has the same weight as before."""
        if len(self.ranks) <= n_rows:
            return self
        generator, levels = np.random.default_rng(0), np.unique(self.ranks)
        rows_by_level = [np.flatnonzero(self.ranks == rank) for rank in levels]
        kept = np.concatenate(
            [generator.permutation(rows)[: n_rows // len(levels)] for rows in rows_by_level]
        )
        ranks, weights = self.ranks[kept], self.weights[kept]
        factors = np.bincount(self.ranks, self.weights)[ranks] / np.bincount(ranks, weights)[ranks]
        return LabelledMargins(self.margins[kept], self.spreads[kept], ranks, weights * factors)


def fit_slope_and_cuts(rows: LabelledMargins, link: Link, old_slope: float) -> tuple[float, Floats]:
    """The cuts are in the margins' units."""
    sample = rows.thinned(_MOST_ROWS_FOR_SLOPE)
    cuts_by_log_change: dict[float, Floats] = {}

    def loss(log_change: float) -> float:
        slope, start = old_slope * np.exp(log_change), None
        nearest = min(cuts_by_log_change, key=lambda tried: abs(tried - log_change), default=np.inf)
        if abs(nearest - log_change) < _NEAR_LOG_CHANGE:
            start = cuts_by_log_change[nearest]
        cuts = cuts_by_log_change[log_change] = _matching_cuts(sample, link, slope, start)
        values = np.sort(sample.link_values(slope, cuts), axis=1)
        edges = np.pad(values, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        indices = np.arange(len(edges))
        logs = link.log_between(edges[indices, sample.ranks], edges[indices, sample.ranks + 1])
        return float(log_change**2 / 2 - sample.weights @ np.fmax(logs, _LEAST_LOG_PROBABILITY))

    bounds = (-_MOST_LOG_CHANGE, _MOST_LOG_CHANGE)
    log_change = minimize_scalar(loss, bounds=bounds).x
    slope = old_slope * float(np.exp(log_change))
    return slope, _matching_cuts(rows, link, slope, cuts_by_log_change[log_change])


def _matching_cuts(
    rows: LabelledMargins, link: Link, slope: float, start: Floats | None = None
) -> Floats:
    """The cuts at which each boundary's expected odds, over all rows, are its observed odds."""
    n_boundaries = rows.margins.shape[1]
    row_shares = rows.weights / rows.weights.sum()
    shares = np.maximum(np.bincount(rows.ranks, row_shares, n_boundaries + 1), _LEAST_SHARE)
    below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[::-1][1:]
    if start is None:
        start = _rough_cuts(rows, link, slope, below, above)
    log_row_shares = np.log(row_shares)[:, None]

    # The unknowns are the cuts' moves from the start, in the link's units.
    @lru_cache(maxsize=1)  # The solver asks for the misfits and their Jacobian at the same point.
    def log_expected_shares(*moves: float) -> list[Floats]:
        """The logs of the expected shares below and above each boundary."""
        values = np.sort(rows.link_values(slope, start + np.array(moves) / slope), axis=1)
        return [_log_mean(tail, row_shares) for tail in link.log_tails(values)]

    def misfits(moves: Floats) -> Floats:
        log_below, log_above = log_expected_shares(*moves)
        return np.asarray(log_below - log_above - np.log(below / above))

    def jacobian(moves: Floats) -> Floats:
        values = rows.link_values(slope, start + moves / slope)
        sources = values.argsort(axis=1)  # For each boundary, whose cut was sorted into its place.
        values = np.take_along_axis(values, sources, axis=1)
        log_densities = (
            link.log_density(values)[0] + log_row_shares - sum(log_expected_shares(*moves))
        )
        rates = np.exp(np.minimum(log_densities, 100)) / rows.spreads[:, None]
        cells = np.arange(n_boundaries) * n_boundaries + sources
        sums = np.bincount(cells.ravel(), rates.ravel(), n_boundaries**2)
        return np.asarray(sums, np.float64).reshape(n_boundaries, -1)

    solution = least_squares(misfits, np.zeros(n_boundaries), jacobian, gtol=1e-10, max_nfev=50)
    return np.asarray(start + solution.x / slope)


def _log_mean(logs: Floats, row_shares: Floats) -> Floats:
    """The log of each column's weighted mean. SciPy's `logsumexp` takes several times as long."""
    largest = logs.max(axis=0)
    return np.asarray(largest + np.log(row_shares @ np.exp(logs - largest)))


def _rough_cuts(
    rows: LabelledMargins, link: Link, slope: float, below: Floats, above: Floats
) -> Floats:
    """The quantiles of margin plus noise, with one draw of the link's noise for each row."""
    chances = np.random.default_rng(0).permutation(len(rows.ranks)) + 0.5
    noise = link.quantile(chances, len(chances) - chances) * rows.spreads / slope
    return np.array(
        [
            np.quantile(margins + noise, share, weights=rows.weights, method="inverted_cdf")
            for margins, share in zip(rows.margins.T, below / (below + above), strict=True)
        ]
    )
