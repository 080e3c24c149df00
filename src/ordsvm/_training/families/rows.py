"""The training rows as a family sees them, whether they are in memory or in partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder, weighted
from ordsvm._columns.values import Parsed
from ordsvm._records import Floats, Indices
from ordsvm._solvers.problem import Matrix, Ranks

Summable = TypeVar("Summable")


@dataclass(frozen=True, eq=False)
class Design:
    """What a solver takes. X holds the encoder's features, each times its feature weight."""

    encoder: Encoder
    X: Matrix
    ranks: Ranks
    weights: Floats

    def scores(self, coef: Floats) -> Floats | None:
        """Each row's score, or None if the rows are on a cluster."""
        return np.asarray(self.X @ coef)

    @cached_property
    def means(self) -> Floats:
        """Each feature's mean over the rows."""
        return np.asarray(self.weights @ self.X / self.weights.sum())

    def sums_by_level(self, n_levels: int) -> Floats:
        """Shape (features, levels): each feature's weighted sum over the rows of each level."""
        return sums_by_rank(self.X, self.ranks, self.weights, n_levels)


def sums_by_rank(X: Matrix, ranks: Ranks, weights: Floats, n_levels: int) -> Floats:
    return np.column_stack([(weights * (ranks == rank)) @ X for rank in range(n_levels)])


class Rows:
    """Rows in memory. All that is learned from them, their encoding included, is kept for reuse."""

    is_local = True
    most_features: int | None = None  # a limit that is lower than any model's own
    taker = "a model"  # what sets the limit, as a message names it

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.n_rows = dataset, len(dataset.ranks)
        self._encoders: dict[str, Encoder] = {}
        self._designs: dict[str, Design] = {}

    @property
    def usual_C(self) -> float:
        """The power of four that brings C times a typical weight nearest to one."""
        return float(4.0 ** -round(np.log2(self.dataset.weights.mean()) / 2))

    @property
    def are_wide(self) -> bool:
        """Whether there are more columns than rows."""
        return len(self.dataset.columns) > self.n_rows

    @property
    def n_cases(self) -> float:
        """The sum of the counts, or the effective number of sampled rows."""
        return float(self.n_rows * self.dataset.weights.mean())

    def sum_over(self, function: Callable[[Parsed, Indices, Floats], Summable]) -> Summable:
        """The sum, over parts of the rows, of a function of their columns, ranks and weights."""
        return function(self.dataset.values, self.dataset.ranks, self.dataset.weights)

    @property
    def can_split_all(self) -> bool:
        """Whether a fold learns from all the rows that it does not test, or only from `dataset`."""
        return True

    def without(self, learn: Indices, test: Indices) -> "Rows":
        """The rows to learn from in a split of `dataset`."""
        return Rows(self.dataset.take(learn))

    def encoder(self, scaling: str) -> Encoder:
        if scaling not in self._encoders:
            self._encoders[scaling] = self._fit_encoder(scaling)
        return self._encoders[scaling]

    def design(self, scaling: str) -> Design:
        if scaling not in self._designs:
            self._designs[scaling] = self.encoded(self.encoder(scaling))
        return self._designs[scaling]

    def free_designs(self) -> None:
        """Drop the matrices that were kept for reuse."""
        self._designs.clear()

    def encoded(self, encoder: Encoder, feature_weights: Floats | None = None) -> Design:
        X = encoder.matrix(self.dataset.values)
        X = X if feature_weights is None else weighted(X, feature_weights)
        return Design(encoder, X, self.dataset.ranks.astype(np.int32), self.dataset.weights)

    def _fit_encoder(self, scaling: str) -> Encoder:
        return self.dataset.encoder(scaling)


def random_subset(dataset: Dataset, size: int) -> Dataset:
    """About `size` rows at random, with one of the lowest level and one of the highest."""
    chosen = np.random.default_rng(0).permutation(len(dataset.ranks))[:size]
    extremes = [dataset.ranks.argmin(), dataset.ranks.argmax()]
    return dataset.take(np.union1d(chosen, extremes))


def node_masses(positions: Any, weights: Floats, n_nodes: int) -> Floats:
    """The rows' weight at each node, when a row between two nodes is shared by its nearness."""
    lower = positions.astype(np.intp)
    toward_upper = np.bincount(lower, weights * (positions - lower), n_nodes)
    masses = np.bincount(lower, weights, n_nodes) - toward_upper + np.roll(toward_upper, 1)
    return np.asarray(masses, np.float64)
