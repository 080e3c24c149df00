"""Rows prepared for the tiles, and kernel sums over them on a pool of threads."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ordsvm import _native
from ordsvm._native import COLUMN_RUN, PANEL_BYTES, SOURCE_BATCH, Formula
from ordsvm._native.kernels import Kernel, scaled_row_sums, sum_of_calls
from ordsvm._native.threads import OneWorker, Workers, raise_if_cancelled

Array = NDArray[Any]

_LOG2_E = float(np.log2(np.e))
# Each kernel's formula in tiles.cpp, and a factor on its γ. Tiles raise 2, not e, to a power, which
# gives log₂ e. The 2 is there because ‖x − z‖² holds 2 x·z, and because tanh(t) needs the power 2t.
_TILES = {
    "rbf": (Formula.PRODUCT_EXP, 2 * _LOG2_E),
    "laplacian": (Formula.MINIMUM_EXP, _LOG2_E),
    "poly": (Formula.POWER, 1.0),
    "sigmoid": (Formula.TANH, 2 * _LOG2_E),
}
# In multiply-adds: less is not worth a second thread, and more in one call would delay Ctrl-C.
_SHARED_WORK, _LONGEST_CALL = 5e5, 4e9
# A radial exponent is a difference of terms; up to this size float64 leaves it eight decimals.
_LARGEST_TERM = 1e7
_FINISHING_COST = 12  # of a value's exponential or power, in multiply-adds
_ENTRIES_PREPARED = 2_000_000  # of new rows at a time, so that they stay in the largest cache
_FLOAT32_ROUNDING = 2.0**-24  # the largest relative error of one operation
# With fewer columns, float32 saves too little time to be worth a score's digits.
WIDE_COST = _FINISHING_COST + 64


def aligned_empty(shape: tuple[int, int], dtype: Any) -> Array:
    """Registers are stored faster where they do not straddle two cache lines."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return np.ndarray(shape, dtype, memory, start)


@dataclass(frozen=True)
class KernelRows:
    """Rows that are scaled so that a kernel value follows from two of them and their `biases`.

    `values` is a dense array, or the three arrays of a CSR matrix with `n_columns`.
    """

    formula: Formula
    degree: int
    values: Any
    biases: Array
    n_columns: int

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.values, tuple)

    @property
    def cost(self) -> float:
        """Roughly the multiply-adds in one kernel value."""
        if self.is_sparse:
            return _FINISHING_COST + 2 * len(self.values[0]) / len(self.biases)
        return _FINISHING_COST + self.n_columns

    @property
    def loses_digits(self) -> bool:
        """Whether some row is so far out that the tiles would misjudge its neighbours."""
        if self.formula == Formula.MINIMUM_EXP:
            terms = self.values[0] if self.is_sparse else self.values
        elif self.formula == Formula.PRODUCT_EXP:
            terms = self.biases
        else:
            return False
        return bool(max(terms.max(initial=0), -terms.min(initial=0)) > _LARGEST_TERM)

    def norms(self) -> Array:
        """Sizes such that rounding errs in K_ij by about ε × norm_i × norm_j."""
        kind, degree = self.formula, self.degree
        if kind == Formula.PRODUCT_EXP:
            terms = np.abs(self.biases)
        else:
            terms = self._row_sizes(of_squares=kind != Formula.MINIMUM_EXP)
        terms = terms.astype(np.float64)
        if kind == Formula.POWER:
            return np.asarray(np.sqrt((terms + 2 * np.abs(self.biases)) ** degree * max(degree, 1)))
        return np.asarray(np.sqrt(1 + terms))

    def _row_sizes(self, of_squares: bool) -> Array:
        """Each row's sum of squares, or of absolute values."""
        if self.is_sparse:
            entries, _, starts = self.values
            return _row_sums(entries * entries if of_squares else np.abs(entries), starts)
        if of_squares:
            return scaled_row_sums(self.values, of_squares=True)
        return scaled_row_sums(np.abs(self.values))

    def float32_errors(self) -> Array:
        """Sizes such that, in a sum from float32 rows, K_ij errs by at most size_i + size_j.

        This is the worst case for a radial kernel, or for "poly" with coef0 ≥ 0. It counts every
        rounding that an entry meets: its own, those of the sum over columns, and the biases'.
        """
        if self.is_sparse:
            n_roundings = 8 + int(np.diff(self.values[2]).max())
        else:
            n_roundings = 8 + COLUMN_RUN + self.n_columns // COLUMN_RUN
        # These come after the sum over columns: the exponential or the power, and a batch's sum.
        n_later, squares = 12 + SOURCE_BATCH, self.norms() ** 2
        unit = 1.01 * _FLOAT32_ROUNDING  # the excess covers products of two errors
        if self.formula == Formula.POWER:
            degree = max(self.degree, 1)
            growth = np.expm1(unit * (degree * (n_roundings + 1) + n_later))
            return np.asarray(growth * squares / degree / 2 + np.finfo(np.float32).tiny ** 0.5)
        # The terms of an exponent have sizes that sum to at most terms_i + terms_j.
        terms = (squares - 1) * (2 if self.formula == Formula.MINIMUM_EXP else 1)
        return np.asarray(np.expm1(unit * (2 * np.log(2) * n_roundings * terms + n_later)) / 2)

    def in_float32(self, n_threads: int = 1) -> "KernelRows":
        if self.is_sparse:
            values: Any = (self.values[0].astype(np.float32), *self.values[1:])
        else:
            values = np.empty(self.values.shape, np.float32)
            scaled_row_sums(self.values, out=values, n_threads=n_threads)
        return replace(self, values=values, biases=self.biases.astype(np.float32))

    def __getstate__(self) -> dict[str, Any]:
        """The native object cannot be pickled, and is made again when it is needed."""
        return {name: value for name, value in vars(self).items() if name != "_points"}

    @cached_property
    def _points(self) -> Any:
        kind = _native.Points32 if self.biases.itemsize == 4 else _native.Points64
        if self.is_sparse:
            entries, columns, starts = self.values
        else:
            entries, columns, starts = (
                self.values.ravel(),
                np.empty(0, np.int32),
                np.empty(0, np.intp),
            )
        return kind(
            self.formula, self.degree, entries, self.biases, self.n_columns, columns, starts
        )

    def targets(self, chosen: Array, n_threads: int = 1) -> Any:
        """Some rows, laid out to be met by many others. They are padded to `n_padded`."""
        return self._points.targets(chosen, n_threads)

    def sums(
        self,
        sources: Array,
        weights: Array,
        targets: Any,
        n_threads: int = 1,
        are_first: bool = False,
    ) -> Array:
        """Σ_i weights_i K(sources_i, target), in float64, for each target and its padding.

        A matrix of weights gives a row of sums for each of its rows, from the same kernel values.
        If the sources `are_first` among the targets, symmetry halves the work on those.
        """
        out = np.zeros((*weights.shape[:-1], targets.n_padded))
        flat = np.ascontiguousarray(weights, self.biases.dtype).ravel()
        self._meet(sources, flat, targets, np.atleast_2d(out), n_threads, are_first)
        return out

    def fill(self, sources: Array, targets: Any, out: Array, n_threads: int = 1) -> Array:
        """Write K into `out`, with a row for each source, and return it."""
        self._meet(sources, None, targets, out, n_threads)
        return out

    def _meet(
        self,
        sources: Array,
        weights: Any,
        targets: Any,
        out: Array,
        n_threads: int,
        are_first: bool = False,
    ) -> None:
        """Run the tiles over the targets' panels, in calls that are short enough to interrupt."""
        n_panels = targets.n_padded * self.biases.itemsize // PANEL_BYTES
        work = len(sources) * targets.n_padded * self.cost * self.biases.itemsize / 4
        n_threads = n_threads if work > _SHARED_WORK else 1
        share = int(n_panels * _LONGEST_CALL / (work + 1))  # of panels, for a thread in one call
        # Mirrored sums are rounded call by call, so their calls must not depend on the threads.
        is_mirrored = are_first and share >= 4
        step = 2 * share if is_mirrored else n_threads * max(share, 1)
        for first in range(0, n_panels, step):
            last = min(first + step, n_panels)
            self._points.meet(sources, weights, targets, out, first, last, n_threads, is_mirrored)
            raise_if_cancelled()


def _row_sums(entries: Array, starts: Array) -> Array:
    """The sum of each row of a CSR matrix."""
    counts = np.diff(starts.astype(np.intp))
    sums = np.zeros(len(counts))
    sums[counts > 0] = np.add.reduceat(entries, starts[:-1][counts > 0].astype(np.intp))
    return sums


class KernelSpace:
    """How rows are prepared for one kernel: settled by some rows, then applied alike to any.

    A radial kernel ignores a shift, so columns are centred on their medians. Distances lose fewer
    digits near the origin, and a scaled one-hot column becomes mostly zero again.
    """

    def __init__(self, kernel: Kernel, X: Any) -> None:
        self._kernel = kernel
        n, d = X.shape
        sample = X[:: 1 + n // 128]
        n_nonzero = sample.nnz if sparse.issparse(X) else np.count_nonzero(sample)
        self._is_sparse = d > 32 and n_nonzero < 0.25 * sample.shape[0] * d
        self._centre: Array | None = None
        if not kernel.is_radial or (self._is_sparse and sparse.issparse(X)):
            return
        sample = sample[:: 1 + sample.shape[0] // 32]
        sample = sample.toarray() if sparse.issparse(sample) else sample
        median = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
        if self._is_sparse and kernel.gamma * (median @ median) < 100:
            return  # the rows are mostly zero and near the origin as they are
        self._centre = median
        nonzero_per_row = np.count_nonzero(sample != median) / len(sample)
        self._is_sparse = len(sample) >= 16 and d > 32 and nonzero_per_row < 0.3 * d

    @property
    def is_centred(self) -> bool:
        """If so, `rows` makes sparse rows dense on the way."""
        return self._centre is not None

    def rows(self, X: Any, n_threads: int = 1, dtype: Any = np.float64) -> KernelRows:
        """Centre and scale the rows, so that γ is in them, and work out their biases."""
        kernel, d = self._kernel, X.shape[1]
        kind, unit = _TILES[kernel.name]
        scale = unit * kernel.gamma if kernel.name == "laplacian" else (unit * kernel.gamma) ** 0.5
        if self._is_sparse:
            entries, columns, starts = self._entries(X)
            entries *= scale
            if kernel.name == "laplacian":
                # The minimum with an absent entry must be zero, so negative entries are made
                # positive, in columns of their own.
                entries, columns, d = np.abs(entries), columns + d * (entries < 0), 2 * d
            values: Any = (
                entries.astype(dtype, copy=False),
                columns.astype(np.int32),
                starts.astype(np.intp),
            )
            sums = _row_sums(entries * entries if kernel.name == "rbf" else entries, starts)
        else:
            X = X.toarray() if sparse.issparse(X) else X
            centre = 0.0 if self._centre is None else self._centre
            values, is_rbf = np.empty(X.shape, dtype), kernel.name == "rbf"
            sums = scaled_row_sums(
                X, centre, scale, of_squares=is_rbf, out=values, n_threads=n_threads
            )
        if not np.isfinite(sums).all():
            raise FloatingPointError("a row is not finite")
        if kernel.is_radial:
            biases = sums / (-2 if kernel.name == "rbf" else -1)
        else:
            biases = np.full(len(sums), unit * kernel.coef0 / 2)
        return KernelRows(kind, kernel.degree, values, biases.astype(dtype, copy=False), d)

    def _entries(self, X: Any) -> tuple[Array, Array, Array]:
        """The centred rows as new CSR arrays: entries, their columns, and where each row starts."""
        n, d = X.shape
        if sparse.issparse(X) and self._centre is None:
            X = sparse.csr_array(X, dtype=np.float64, copy=True)
            X.sum_duplicates()
            return X.data, X.indices, X.indptr
        X = np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X)
        centre = np.zeros(d) if self._centre is None else self._centre
        places = np.flatnonzero(centre != X)
        columns = places - places // d * d
        entries = X.ravel()[places] - centre[columns]
        return entries, columns, np.searchsorted(places, np.arange(n + 1) * d)


class KernelExpansion:
    """The function Σ_i weights_i K(support_i, x), in float64.

    With `allows_float32`, kernel values of wide rows are in float32 if the scores keep about four
    decimals. That depends on the support alone, so a row is rounded the same way in any batch.
    """

    def __init__(
        self, kernel: Kernel, support: Any, weights: Array, allows_float32: bool = False
    ) -> None:
        self._kernel, self._raw_support, self._weights = kernel, support, weights
        if not len(weights):
            return
        self._space = KernelSpace(kernel, support)
        if allows_float32 and support.shape[1] + _FINISHING_COST >= WIDE_COST:
            with np.errstate(over="ignore", invalid="ignore"):
                self._support = self._space.rows(support, dtype=np.float32)
                self._loses_digits = False
                if _scores_well_in_float32(self._support, weights):
                    return
        self._support = self._space.rows(support)
        self._loses_digits = self._support.loses_digits

    def __call__(self, X: Any, weights: Array | None = None) -> Array:
        """Other `weights` may be a matrix, which gives a row of scores for each of its rows."""
        weights = self._weights if weights is None else weights
        scores = np.zeros((*weights.shape[:-1], X.shape[0]))
        if not (len(self._weights) and X.shape[0]):
            return scores
        if self._loses_digits:
            return sum_of_calls(self._kernel.from_differences, self._raw_support, weights.T, X).T
        n, sources = X.shape[0], np.arange(len(self._weights))
        width, dtype = self._support.cost, self._support.biases.dtype
        if self._space.is_centred:
            width = max(width, X.shape[1])
        step = 64 * (1 + int(_ENTRIES_PREPARED / 64 // width))
        # Limiting BLAS's threads would take longer than scoring one row.
        is_small = n * len(sources) * self._support.cost < 10 * _SHARED_WORK
        threads = nullcontext(OneWorker()) if is_small else Workers()
        with threads as workers, np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, n, step):
                n_threads = workers.n_spare()
                rows = self._space.rows(
                    X[start : start + step] if n > step else X, n_threads, dtype
                )
                targets = rows.targets(np.arange(len(rows.biases)), n_threads)
                sums = self._support.sums(sources, weights, targets, n_threads)
                scores[..., start : start + step] = sums[..., : len(rows.biases)]
        if dtype == np.float32 and not np.isfinite(scores).all():
            far = np.flatnonzero(~np.isfinite(np.atleast_2d(scores)).all(axis=0))
            in_float64 = KernelExpansion(self._kernel, self._raw_support, self._weights)
            scores[..., far] = in_float64(X[far], weights)
        if not np.isfinite(scores).all():
            raise FloatingPointError("a score is not finite")
        return scores


def _scores_well_in_float32(support: KernelRows, weights: Array) -> bool:
    """Whether rounding errors, which mostly cancel, leave about four decimals of a score."""
    norms = support.norms()
    error = _FLOAT32_ROUNDING * norms.max() * np.sqrt(((weights * norms) ** 2).sum())
    is_in_range = norms.max() > 1e-6  # far smaller values could underflow
    return bool(support.cost >= WIDE_COST and error < 2e-4 and is_in_range)
