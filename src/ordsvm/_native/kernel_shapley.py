"""Exact Shapley values of a radial kernel expansion, for groups of features.

RBF and Laplacian kernels are products over columns, K = Π_c k_c. When absent columns are drawn
independently from a background, a coalition's value is such a product too, with each absent k_c
replaced by its mean m_c. The sum over coalitions then collapses to an integral:

    φ_c = Σ_s weight_s (k_c − m_c) ∫₀¹ Π_{j≠c} (m_j + t (k_j − m_j)) dt

The integrand is a polynomial, so Gauss-Legendre quadrature with half as many nodes as columns is
exact. Far fewer are exact to rounding if the distance Σ_j |k_j − m_j| is small, as it mostly is:
no factor is above 1, so the integrand's n-th derivative is at most the distance's n-th power.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ordsvm import _native
from ordsvm._native.kernel_rows import KernelSpace
from ordsvm._native.kernels import Kernel
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices

_PANEL_ROWS, _MOST_PANELS = _native.PANEL_BYTES // 8, 4
_VALUES_AT_ONCE = 1_000_000
_MOST_NODES = 64  # past 128 columns the rule's error is far below rounding


class _Rules(NamedTuple):
    """Two rules of quadrature, end to end. The first is for distances up to `reach`."""

    nodes: Floats
    weights: Floats
    n_short: int
    reach: float


class KernelShapley:
    """Column c is the features from edges[c] to edges[c + 1].

    The background is up to `n_background` support rows. One instance serves any weights.
    """

    def __init__(self, kernel: Kernel, support: Any, edges: list[int], n_background: int) -> None:
        self._spans = [slice(*span) for span in pairwise(edges)]
        self._spaces = [KernelSpace(kernel, support[:, span]) for span in self._spans]
        self._support = self._prepared(support)
        n_support = support.shape[0]
        count = min(n_support, n_background)
        background, shares = np.arange(count) * n_support // count, np.full(count, 1 / count)
        with Workers() as workers:
            means = [
                rows.sums(background, shares, rows.targets(np.arange(n_support)), workers.n_spare())
                for rows in self._support
            ]
        self._means = np.column_stack(means)[:n_support]  # m_c, for each support row
        self._mean_kernels = self._means.prod(axis=1)

    def baseline(self, weights: Floats) -> float:
        """The mean score of rows whose columns are drawn independently from the background."""
        return float(weights @ self._mean_kernels)

    def __call__(self, X: Any, weights: Floats, most_nodes: int = _MOST_NODES) -> Floats:
        """Shape (expansions, rows, columns), for the expansion of each row of `weights`.

        Each row sums to its score less `baseline`, unless `most_nodes` makes the integral rough.
        """
        columns, n_rows = self._prepared(X), X.shape[0]
        rules = self._rules(min((len(columns) + 1) // 2, most_nodes))
        with Workers() as workers:
            # Even a few rows are shared among the threads.
            n_panels = math.ceil(max(n_rows, 1) / (_PANEL_ROWS * workers.count))
            step = _PANEL_ROWS * min(n_panels, _MOST_PANELS)
            pieces = [
                np.arange(start, min(start + step, n_rows)) for start in range(0, n_rows, step)
            ]
            parts = workers.map(partial(self._of_rows, columns, weights, rules), pieces)
            return np.concatenate([np.empty((len(weights), 0, len(columns))), *parts], axis=1)

    def means_without_each_column(self, X: Any) -> Floats:
        """Shape (columns, support rows): the mean over these rows of Π_{j≠c} k_j."""
        n_rows, columns = X.shape[0], self._prepared(X)
        targets = [rows.targets(np.arange(n_rows)) for rows in columns]
        means = np.empty(self._means.shape[::-1])
        for sources, padded in self._factors(targets):
            # Dividing the kernel by a factor would fail where that has underflowed.
            factors = padded[..., :n_rows]
            products = np.ones_like(factors)
            for column in range(1, len(columns)):
                np.multiply(products[column - 1], factors[column - 1], out=products[column])
            of_later_columns = np.ones_like(factors[0])
            for column in reversed(range(len(columns))):
                products[column] *= of_later_columns
                of_later_columns *= factors[column]
            means[:, sources] = products.mean(axis=2)
        return means

    def _rules(self, n_nodes: int) -> _Rules:
        """The rule of `n_nodes`, after a shorter one for usual distances if that saves enough."""
        # |k − m| ≤ (1 − k) + (1 − m), whose mean over the background is 2 (1 − m).
        usual_distance = 2 * np.quantile((1 - self._means).sum(axis=1), 0.9)
        for n_short in range(1, 1 + 2 * n_nodes // 3):
            if (reach := _reach(n_short)) >= usual_distance:
                nodes, weights = np.hstack([_quadrature_rule(n_short), _quadrature_rule(n_nodes)])
                return _Rules(nodes, weights, n_short, reach)
        return _Rules(*_quadrature_rule(n_nodes), n_short=0, reach=-1.0)

    def _prepared(self, X: Any) -> list[Any]:
        return [
            space.rows(X[:, span]) for space, span in zip(self._spaces, self._spans, strict=True)
        ]

    def _of_rows(self, columns: list[Any], weights: Floats, rules: _Rules, chosen: Any) -> Floats:
        """The Shapley values of the `chosen` rows."""
        targets = [rows.targets(chosen) for rows in columns]
        results = np.zeros((len(weights), len(columns), targets[0].n_padded))
        for sources, factors in self._factors(targets):
            means = self._means[sources]
            for of_sources, result in zip(weights, results, strict=True):
                _native.add_shapley_shares(factors, means, of_sources[sources], *rules, result)
        return results[..., : len(chosen)].mT

    def _factors(self, targets: list[Any]) -> Iterator[tuple[Indices, Floats]]:
        """A few support rows at a time, and their k_c, of shape (columns, those rows, targets).

        Each array of factors is overwritten by the next.
        """
        n_support, n_padded = len(self._means), targets[0].n_padded
        step = 1 + _VALUES_AT_ONCE // (len(targets) * n_padded)
        memory = np.empty(len(targets) * min(step, n_support) * n_padded)
        for start in range(0, n_support, step):
            sources = np.arange(start, min(start + step, n_support))
            factors = np.ndarray((len(targets), len(sources), n_padded), buffer=memory)
            for rows, packed, out in zip(self._support, targets, factors, strict=True):
                rows.fill(sources, packed, out)
            yield sources, factors


def _reach(n_nodes: int) -> float:
    """The greatest distance at which the rule's error is within rounding.

    With n nodes it is at most n!⁴ / ((2n + 1) (2n)!³) times the integrand's derivative of order 2n.
    """
    order = 2 * n_nodes
    error = math.factorial(n_nodes) ** 4 / ((order + 1) * math.factorial(order) ** 3)
    return float((np.finfo(float).eps / error) ** (1 / order))


@cache
def _quadrature_rule(n_nodes: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights, on the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    return (nodes + 1) / 2, weights / 2
