"""Measures with bootstrap intervals, at the cost of one pass over the rows.

Rows, or whole groups, are dealt at random into blocks, and the blocks' sums are resampled. A
resample sees the scores only in quantile bins, so its change from the binned value is added to the
exact one.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from ordsvm._model import measures
from ordsvm._records import Floats, Indices

_BLOCKS = 400
_RESAMPLES = 400
_FEWEST_RESAMPLES = 20  # Fewer that define a measure give it no interval.
_SCORE_BINS = 128
_ROWS_FOR_BIN_EDGES = 20_000
_MANY_BOUNDARIES = 30  # With more, a quarter as many blocks and resamples are used.
_MOST_CASES = 1_000_000
_CELLS_AT_ONCE = 100_000  # This bounds the memory that measuring the resamples takes.


class Ratings(NamedTuple):
    """What a model or its rival says of each row: a score, perhaps a rank, and named losses.

    With two levels, precision and recall are those of the level at `positive_rank`.
    """

    scores: Floats
    predicted: Indices | None = None
    losses: Mapping[str, Floats] = {}
    positive_rank: int = 1


class Estimate(NamedTuple):
    """A measure's value, and how far it changes in each resample.

    `n_trials` is given for a share of only some rows, which may be very few.
    """

    value: float
    changes: Floats
    n_trials: float | None = None

    def less(self, other: "Estimate") -> "Estimate":
        """The paired difference of two estimates from the same resamples."""
        return Estimate(self.value - other.value, self.changes - other.changes)

    def interval(self, least: float = -np.inf, most: float = np.inf) -> list[float]:
        """The ends of the 95% interval, or an empty list if the resamples tell nothing."""
        changes = self.changes[np.isfinite(self.changes)]
        if len(changes) < _FEWEST_RESAMPLES:
            return []
        ends = self.value + np.quantile(changes, [0.025, 0.975])
        ends = np.array([min(ends[0], self.value), max(ends[1], self.value)])
        if self.n_trials:
            return measures.at_least_wilson(ends, self.value, self.n_trials)
        return list(np.clip(ends, least, most).tolist())


def with_intervals(estimates: dict[str, Estimate], is_bounded: bool = True) -> dict[str, float]:
    """The values by name, and then their intervals' ends, kept in range if `is_bounded`."""
    metrics = {name: estimate.value for name, estimate in estimates.items()}
    for name, estimate in estimates.items():
        bounds = measures.range_of(name) if is_bounded else (-np.inf, np.inf)
        if ends := estimate.interval(*bounds):
            metrics[f"{name}_low_95"], metrics[f"{name}_high_95"] = ends
    return metrics


class Bootstrap:
    """Weights that `are_counts` are resampled case by case, unless their rows have `groups`."""

    def __init__(
        self, ranks: Any, weights: Floats, n_levels: int, groups: Any, are_counts: bool
    ) -> None:
        self._ranks, self._weights, self._n_levels = ranks, weights, n_levels
        self._are_counts = are_counts
        random = np.random.default_rng(0)

        # The cases are what is dealt into blocks. Each has a row and a weight.
        self._case_rows: Any = slice(None)
        self._case_weights = weights
        self._widening = 1.0  # The resamples' changes are multiplied by this.
        if are_counts and groups is None and (weights != 1).any():
            self._split_into_cases(weights)

        reduction = 4 if n_levels - 1 > _MANY_BOUNDARIES else 1
        self._deal_into_blocks(groups, _BLOCKS // reduction, random)

        # How often each resample draws each block. The first line is the rows as they are.
        n_blocks = self._n_blocks
        n_resamples = _RESAMPLES // reduction if n_blocks > 1 else 0
        draws = random.multinomial(n_blocks, np.full(n_blocks, 1 / n_blocks), n_resamples)
        self._draws = np.vstack([np.ones(n_blocks), draws])
        if n_blocks > 1:  # Few blocks show too little spread, as Student's t allows for.
            t_over_z = stdtrit(n_blocks - 1, 0.975) / ndtri(0.975)
            self._widening *= t_over_z * (n_blocks / (n_blocks - 1)) ** 0.5

    def _split_into_cases(self, counts: Floats) -> None:
        """If there are too many cases, several stay together, and the changes are scaled down."""
        n_pieces = np.ceil(counts / max(1, counts.sum() / _MOST_CASES)).astype(np.intp)
        self._case_rows = np.repeat(np.arange(len(counts)), n_pieces)
        self._case_weights = (counts / n_pieces)[self._case_rows]
        self._widening = (counts.sum() / (self._case_weights @ self._case_weights)) ** 0.5

    def _deal_into_blocks(self, groups: Any, most_blocks: int, random: np.random.Generator) -> None:
        """A unit is a whole group if there are groups, and otherwise a case."""
        units = None if groups is None else np.unique(groups, return_inverse=True)[1]
        n_units = len(self._case_weights) if units is None else int(units.max()) + 1
        self._n_blocks = min(n_units, most_blocks)
        if n_units > 50 * self._n_blocks:  # Then blocks are even enough without a slow shuffle.
            blocks = random.integers(self._n_blocks, size=n_units)
        else:
            blocks = random.permutation(n_units) % self._n_blocks
        self._blocks = blocks if units is None else blocks[units]

    def estimates(self, ratings: Ratings) -> dict[str, Estimate]:
        """Every measure that is defined on these rows, by name."""
        estimates: dict[str, Estimate] = {}
        if ratings.predicted is not None:
            of_levels = self.of_levels(ratings.predicted, measures.MEASURES.values())
            estimates |= zip(measures.MEASURES, of_levels, strict=True)

        histograms = self._score_histograms(ratings.scores)
        binned = measures.discrimination_of(histograms.swapaxes(0, 1), histograms.sum(axis=1))
        exact = measures.discrimination(self._ranks, ratings.scores, self._weights, self._n_levels)
        names = ["somers_d", *(f"ks_{boundary}" for boundary in range(1, self._n_levels))]
        for name, value, resampled in zip(names, exact, binned.T, strict=True):
            estimate = self._estimate(value, resampled)
            if name != "somers_d":
                # KS is a maximum, so chance raises it, and raises it again in a resample. Mirrored
                # changes (the basic bootstrap) take that bias off, where plain ones would add it.
                estimate = estimate._replace(changes=-estimate.changes)
            estimates[name] = estimate
        if self._n_levels == 2:
            gini = estimates["somers_d"]
            estimates["auc"] = Estimate(measures.auc_of(gini.value), gini.changes / 2)
            if ratings.predicted is not None:
                estimates |= self._precision_and_recall(ratings.predicted, ratings.positive_rank)

        total_weights = histograms.sum(axis=(1, 2))
        for name, losses in ratings.losses.items():
            weighted = self._case_weights * losses[self._case_rows]
            block_sums = np.bincount(self._blocks, weighted, self._n_blocks)
            means = self._draws @ block_sums / total_weights
            estimates[name] = self._estimate(means[0], means)
        return {
            name: estimate for name, estimate in estimates.items() if np.isfinite(estimate.value)
        }

    def of_levels(self, predicted: Any, functions: Iterable[Callable[..., Any]]) -> list[Estimate]:
        """The estimates of some functions of the confusion matrix, which take stacks of them."""
        K = self._n_levels
        resampled = self._resampled(self._ranks * K + predicted, K * K).reshape(-1, K, K)
        exact = measures.confusion(self._ranks, predicted, K, self._weights)
        stacks = np.array_split(
            resampled, min(len(resampled), 1 + resampled.size // _CELLS_AT_ONCE)
        )
        return [
            self._estimate(measure(exact), np.concatenate([measure(stack) for stack in stacks]))
            for measure in functions
        ]

    def _precision_and_recall(self, predicted: Indices, positive_rank: int) -> dict[str, Estimate]:
        tables = self._resampled(self._ranks * 2 + predicted, 4).reshape(-1, 2, 2)
        n_trials = measures.trials_of_precision_and_recall(
            self._ranks, predicted, self._weights, positive_rank, self._are_counts
        )
        return {
            name: self._estimate(shares[0], shares)._replace(n_trials=n_trials[name])
            for name, shares in measures.precision_and_recall(tables, positive_rank).items()
        }

    def _score_histograms(self, scores: Floats) -> Floats:
        """The weight at each level and in each bin of scores: shape (resamples, levels, bins)."""
        sample = scores[:: 1 + len(scores) // _ROWS_FOR_BIN_EDGES]
        shares = np.arange(1, _SCORE_BINS) / _SCORE_BINS
        edges = np.unique(np.quantile(sample, shares, method="lower"))
        n_bins = len(edges) + 1
        cells = self._ranks * n_bins + np.searchsorted(edges, scores)
        return self._resampled(cells, self._n_levels * n_bins).reshape(-1, self._n_levels, n_bins)

    def _resampled(self, cells: Any, n_cells: int) -> Floats:
        """The weight in each cell: for the rows as they are, and then for each resample."""
        block_cells = self._blocks * n_cells + cells[self._case_rows]
        sums = np.bincount(block_cells, self._case_weights, self._n_blocks * n_cells)
        return np.asarray(self._draws @ sums.reshape(self._n_blocks, n_cells))

    def _estimate(self, value: float, resampled: Floats) -> Estimate:
        return Estimate(float(value), self._widening * (resampled[1:] - resampled[0]))
