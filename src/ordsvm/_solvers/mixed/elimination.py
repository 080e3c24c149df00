"""The curvature of the random effects, H = I + Λ ZᵀW Z Λ: its factors, solves and inverse.

Z marks each row's groups, W holds the rows' curvatures, and Λ each group's standard deviation.
A row is in one group of each factor, so a factor's own block of H is diagonal. It stays diagonal
when factors nested in it are eliminated. So a *chain* of factors, each nested in the next, is
eliminated in sparse columns that gain no entries, and only the other factors form a dense block.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import blas, lapack

from ordsvm import _native
from ordsvm._errors import InputError
from ordsvm._records import Floats, Indices

MOST_DENSE_GROUPS = 5000


class Groups:
    """The groups of all factors, numbered in the order of elimination, and the pattern of H.

    `codes` has each row's group in each factor, and `spans` each factor's range of groups. For
    each of the `pairs` of factors, `places` says where H keeps the cell of each row's two groups.
    """

    def __init__(self, factors: Sequence[Indices], n_rows: int) -> None:
        sizes = [int(codes.max()) + 1 for codes in factors]
        chain = _largest_chain(factors, sizes)
        self.size, self.n_sparse = sum(sizes), sum(sizes[factor] for factor in chain)
        self.n_dense = self.size - self.n_sparse
        if self.n_dense > MOST_DENSE_GROUPS:
            raise InputError(
                f"The random terms are too large to fit: {self.n_dense:,} groups are crossed with "
                f"the largest factor, and the limit is {MOST_DENSE_GROUPS:,}. Drop a random term, "
                "or keep fewer of its groups. Nested factors may have any number of groups."
            )
        order = chain + [factor for factor in range(len(factors)) if factor not in chain]
        self.codes = np.empty((len(factors), n_rows), np.intp)
        self.spans, start = [slice(0)] * len(factors), 0
        for factor in order:
            self.codes[factor] = factors[factor].astype(np.intp) + start
            self.spans[factor] = slice(start, start + sizes[factor])
            start += sizes[factor]
        self.factor_of = np.repeat(np.array(order, np.intp), [sizes[factor] for factor in order])
        self.pairs = list(combinations_with_replacement(order, 2))
        self._lay_out(chain)

    def _lay_out(self, chain: list[int]) -> None:
        """Give each cell of H a place, in the layout that `_native.SparseColumns` describes."""
        firsts, seconds = np.array(self.pairs, np.intp).reshape(-1, 2).T
        columns, rows = self.codes[firsts], self.codes[seconds]
        is_sparse = np.isin(firsts, chain)
        cells = (columns * self.size + rows)[is_sparse]
        entries, sparse_places = np.unique(cells, return_inverse=True)
        self.n_entries = len(entries)
        self.places = len(entries) + (columns - self.n_sparse) * self.n_dense + rows - self.n_sparse
        self.places[is_sparse] = sparse_places.reshape(cells.shape)
        starts = entries.searchsorted(np.arange(self.n_sparse + 1) * self.size)
        self.columns = _native.SparseColumns(starts, entries % self.size, self.n_dense)
        dense_diagonal = len(entries) + np.arange(self.n_dense) * (self.n_dense + 1)
        self.diagonal = np.append(starts[:-1], dense_diagonal)

    def totals(self, by_row: Floats) -> Floats:
        """Return Zᵀ by_row, the sum over each group's rows."""
        totals = np.zeros(self.size)
        for codes in self.codes:
            totals += np.bincount(codes, by_row, self.size)
        return totals

    def added_to(self, by_row: Floats, by_group: Floats) -> Floats:
        """Return by_row + Z by_group."""
        for codes in self.codes:
            by_row = by_row + by_group.take(codes)
        return by_row


def _largest_chain(factors: Sequence[Indices], sizes: list[int]) -> list[int]:
    """Return the chain of nested factors that has the most groups, with the finest first."""

    def n_groups(chain: list[int]) -> int:
        return sum(sizes[factor] for factor in chain)

    chains: list[list[int]] = []
    for factor in sorted(range(len(factors)), key=lambda factor: -sizes[factor]):
        inside = [chain for chain in chains if _is_nested(factors[chain[-1]], factors[factor])]
        chains.append([*max(inside, key=n_groups, default=[]), factor])
    return max(chains, key=n_groups, default=[])


def _is_nested(inner: Indices, outer: Indices) -> bool:
    parents = np.empty(int(inner.max()) + 1, outer.dtype)
    parents[inner] = outer
    return bool((parents[inner] == outer).all())


class Factorisation:
    """H, factored. Its `log_determinant` is not finite if rounding or overflow spoiled that."""

    def __init__(self, groups: Groups, deviations: Floats, curvatures: Floats) -> None:
        self._groups, self.deviations = groups, deviations
        products = [deviations[first] * deviations[second] for first, second in groups.pairs]
        by_place = np.outer(products, curvatures).ravel()
        values = np.bincount(groups.places.ravel(), by_place, groups.n_entries + groups.n_dense**2)
        self._values = values.astype(np.float64, copy=False)  # An empty count is of integers.
        self._values[groups.diagonal] += 1
        groups.columns.eliminate(self._values)
        has_failed = False
        if groups.n_dense:
            block = self._dense_block(self._values)
            _, has_failed = lapack.dpotrf(block, lower=True, clean=False, overwrite_a=True)
        logs = np.log(self._values[groups.diagonal])
        # The dense block's diagonal holds the roots of its pivots.
        self.log_determinant = np.inf if has_failed else logs.sum() + logs[groups.n_sparse :].sum()

    def _dense_block(self, values: Floats) -> Floats:
        """Return a view in Fortran's order, which LAPACK changes in place."""
        size = self._groups.n_dense
        return values[self._groups.n_entries :].reshape(size, size).T

    def solve(self, vector: Floats) -> Floats:
        groups, solution = self._groups, vector.copy()
        groups.columns.solve_forward(self._values, solution)
        if groups.n_dense:
            block, part = self._dense_block(self._values), solution[groups.n_sparse :]
            part[:] = blas.dtrsv(block, blas.dtrsv(block, part, lower=True), lower=True, trans=1)
        groups.columns.solve_backward(self._values, solution)
        return solution

    def inverse_on_pattern(self) -> Floats:
        """Return the entries of H⁻¹ in the places where H has its own."""
        values = self._values.copy()
        if self._groups.n_dense:
            lapack.dpotri(self._dense_block(values), lower=True, overwrite_c=True)
        self._groups.columns.invert(values)
        return values
