"""Where SMO gets its kernel values: from tiles, a function, memory or a GPU.

A provider covers a fixed set of rows. It can serve any number of fits on them, so folds (as zero
costs) and values of C share whatever it holds. In a kernel sum, the *sources* are the rows that
have weights, and the *targets* are the rows that each get a sum.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, TypeGuard

import numpy as np

from ordsvm import _native
from ordsvm._native.cuda.kernels import GpuRows, GpuTiles
from ordsvm._native.kernel_rows import WIDE_COST, Array, KernelRows, KernelSpace, aligned_empty
from ordsvm._native.kernels import ENTRIES_AT_ONCE, Kernel, call_kernel, sum_of_calls
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.problem import Matrix

Sums = Callable[[Indices, Floats], Array]  # from sources and their weights to each target's sum

_VALUES_IN_CALL = 100_000_000  # that one native call sums; more would delay Ctrl-C
_VALUES_COPIED = 250_000  # at a time, when only a few columns of a matrix are summed
_VALUES_IN_STRIP = 1_000_000  # computed at a time for a cache, so that they are read back quickly
_SUBMATRIX_MB = 64
_WORTH_ESTIMATING = 1e9  # multiply-adds in the whole matrix; with fewer, any proof is quick
# These two are costs of one kernel value, in multiply-adds.
_READING_COST = 20  # of writing it to memory, or of reading it back
_WORTH_CACHING = 250  # a cheaper value comes faster from the tiles than from a cache


class Provider(Protocol):
    """What SMO asks of a kernel matrix K."""

    def block(self, rows: Indices) -> Array:
        """K[rows][:, rows], C-ordered, perhaps with further columns. The next call may reuse it."""

    def norms(self) -> Floats:
        """Each row's ‖φ‖, or more: rounding errs in K_ij by about ε × norm_i × norm_j."""

    def summing_onto(self, targets: Indices) -> Sums:
        """The function weights × K[sources][:, targets]."""


class Tiles:
    """Computes every value anew, with the native tiles."""

    def __init__(self, rows: KernelRows, workers: Workers) -> None:
        self._rows, self._workers = rows, workers
        self.cost, self.itemsize, self.is_sparse = rows.cost, rows.biases.itemsize, rows.is_sparse
        # A small problem asks for the same block in every round.
        self._last_block: tuple[Indices, Array] | None = None
        # Blocks share this memory, since fresh pages would cost more than computing the values.
        self._memory = np.empty(0, rows.biases.dtype)

    def block(self, rows: Indices) -> Array:
        if self._last_block is not None:
            last_rows, last_values = self._last_block
            if np.array_equal(last_rows, rows):
                return last_values
        out = self._between(rows, self._targets(rows))
        self._last_block = rows.copy(), out
        return out

    def _targets(self, rows: Indices) -> Any:
        return self._rows.targets(rows, self._workers.n_spare())

    def _between(self, sources: Indices, targets: Any) -> Array:
        """K[sources][:, targets], in memory that the next call writes over."""
        size, self._last_block = len(sources) * targets.n_padded, None
        if size > len(self._memory):
            self._memory = aligned_empty((1, size + size // 4), self._memory.dtype)[0]
        out = self._memory[:size].reshape(len(sources), targets.n_padded)
        if not len(sources):
            return out
        return self._rows.fill(sources, targets, out, self._workers.n_spare())

    def norms(self) -> Floats:
        return self._rows.norms()

    def summing_onto(self, targets: Indices) -> Sums:
        packed = self._targets(targets)

        def sums(sources: Indices, weights: Floats) -> Array:
            are_first = np.array_equal(sources, targets[: len(sources)])
            padded = self._rows.sums(sources, weights, packed, self._workers.n_spare(), are_first)
            return padded[: len(targets)]

        return sums

    def among(self, rows: Indices) -> Array:
        """Like `block`, in memory of its own."""
        targets = self._targets(rows)
        out = aligned_empty((len(rows), targets.n_padded), self._memory.dtype)
        return self._rows.fill(rows, targets, out, self._workers.n_spare())

    def add_to_cache(
        self, matrix: Array, rows: Indices, places: Indices, place_of: Indices
    ) -> None:
        """Set matrix[places] to K[rows]. Row j is there already if place_of[j] is not negative.

        K is symmetric, so a row that is there gives its column of the new rows.
        """
        targets, n = self._targets(rows), len(place_of)
        step = 64 * (1 + _VALUES_IN_STRIP // 64 // targets.n_padded)
        for first in range(0, n, step):
            last = min(first + step, n)
            computed = self._between(first + np.flatnonzero(place_of[first:last] < 0), targets)
            n_threads = self._workers.n_spare()
            _native.add_to_cache(matrix, rows, places, place_of, first, last, computed, n_threads)


class Function:
    """Calls function(A, B), which gives the kernel between two sets of rows."""

    def __init__(self, function: Callable[[Any, Any], Any], X: Matrix) -> None:
        self._function, self._X = function, X

    def block(self, rows: Indices) -> Array:
        return call_kernel(self._function, self._X[rows], self._X[rows])

    def norms(self) -> Floats:
        n = self._X.shape[0]
        pieces = np.array_split(np.arange(n), 1 + n // 64)
        diagonal = np.concatenate([self.block(rows).diagonal().copy() for rows in pieces])
        return np.asarray(np.sqrt(np.abs(diagonal)))

    def summing_onto(self, targets: Indices) -> Sums:
        X = self._X[targets]
        return lambda sources, weights: sum_of_calls(self._function, self._X[sources], weights, X)

    def add_to_cache(
        self, matrix: Array, rows: Indices, places: Indices, place_of: Indices
    ) -> None:
        step = 16 + ENTRIES_AT_ONCE // len(place_of)
        for start in range(0, len(rows), step):
            batch = slice(start, start + step)
            matrix[places[batch]] = call_kernel(self._function, self._X[rows[batch]], self._X)


Source = Tiles | Function  # the providers that can fill a cache


class Stored:
    """Reads a matrix that is already there."""

    def __init__(self, matrix: Array, workers: Workers) -> None:
        self._matrix, self._workers = matrix, workers

    def _places(self, sources: Indices) -> Indices:
        """The rows of the stored matrix that hold these sources."""
        return sources

    def block(self, rows: Indices) -> Array:
        return _native.gathered(self._matrix, self._places(rows), rows, self._workers.n_spare())

    def norms(self) -> Floats:
        return np.asarray(np.sqrt(np.abs(self._matrix.diagonal()), dtype=np.float64))

    def summing_onto(self, targets: Indices) -> Sums:
        # Unless the targets are few, it is quicker to sum whole rows than to pick them out.
        are_few = 8 * len(targets) < self._matrix.shape[1]
        width = len(targets) if are_few else self._matrix.shape[1]
        values_at_once = _VALUES_COPIED if are_few else _VALUES_IN_CALL

        def sums(sources: Indices, weights: Floats) -> Array:
            places, n_threads = self._places(sources), self._workers.n_spare()
            step, total = 1 + values_at_once // width, np.zeros(width)
            for start in range(0, len(places), step):
                batch = slice(start, start + step)
                matrix, rows = self._matrix, places[batch]
                if are_few:
                    matrix = _native.gathered(matrix, rows, targets, n_threads)
                    rows = np.arange(len(rows))
                total += _native.gathered_sums(matrix, rows, weights[batch], n_threads)
            return total if are_few else total[targets]

        return sums


class Cache(Stored):
    """Keeps another provider's most recently used rows. Memory is touched only as it fills."""

    def __init__(self, source: Source, n: int, capacity: int, dtype: Any, workers: Workers) -> None:
        super().__init__(np.empty((capacity, n), dtype), workers)
        self._source, self._clock = source, 0
        # Each row's place in the cache, and the row in each place. In both, −1 means none.
        self._place_of = np.full(n, -1)
        self._row_in, self._last_use = np.full(capacity, -1), np.zeros(capacity, np.intp)

    def block(self, rows: Indices) -> Array:
        return super().block(rows) if self._can_hold(rows) else self._source.block(rows)

    def norms(self) -> Floats:
        return self._source.norms()

    def summing_onto(self, targets: Indices) -> Sums:
        from_cache = super().summing_onto(targets)
        # Laying out the targets takes time and memory, and most fits never need it.
        from_source = cache(lambda: self._source.summing_onto(targets))

        def sums(sources: Indices, weights: Floats) -> Array:
            if self._can_hold(sources):
                return from_cache(sources, weights)
            is_held = self._place_of[sources] >= 0
            of_others = from_source()(sources[~is_held], weights[~is_held])
            return np.asarray(of_others + from_cache(sources[is_held], weights[is_held]))

        return sums

    def is_repeatable(self, n_sources: int) -> bool:
        """Whether sums of so many sources are in float64, over values that never change.

        Then a change and its reversal leave no error behind. Sparse tiles may round K_ij and K_ji
        apart, and a row that comes back into the cache may get either.
        """
        is_dense = isinstance(self._source, Tiles) and not self._source.is_sparse
        return is_dense and min(n_sources, len(self._place_of)) <= len(self._matrix)

    def _can_hold(self, rows: Indices) -> bool:
        return min(len(rows), len(self._place_of)) <= len(self._matrix)

    def _places(self, sources: Indices) -> Indices:
        """Missing rows are computed first, in place of the least recently used ones."""
        self._clock += 1
        places = self._place_of[sources]
        self._last_use[places[places >= 0]] = self._clock
        missing = np.unique(sources[places < 0])
        if len(missing):
            freed = np.argsort(self._last_use, kind="stable")[: len(missing)]
            evicted = self._row_in[freed]
            self._place_of[evicted[evicted >= 0]] = -1
            self._row_in[freed], self._last_use[freed] = missing, self._clock
            self._source.add_to_cache(self._matrix, missing, freed, self._place_of)
            self._place_of[missing] = freed
        return self._place_of[sources]


class Submatrix(Stored):
    """The kernel among some of n rows, which are the only ones that it can be asked about."""

    def __init__(self, source: Tiles, rows: Indices, n: int, workers: Workers) -> None:
        super().__init__(source.among(rows), workers)
        self._place_of = np.full(n, -1)
        self._place_of[rows] = np.arange(len(rows))

    def block(self, rows: Indices) -> Array:
        return super().block(self._place_of[rows])

    def summing_onto(self, targets: Indices) -> Sums:
        sums = super().summing_onto(self._place_of[targets])
        return lambda sources, weights: sums(self._place_of[sources], weights)


def is_worth_storing(
    provider: Provider, n_targets: int, n_summed: int, megabytes: float
) -> TypeGuard[Tiles]:
    """Whether a `Submatrix` would have repaid half its cost over the last `n_summed` sources."""
    if not isinstance(provider, Tiles):
        return False
    fits = n_targets**2 * provider.itemsize <= min(megabytes, _SUBMATRIX_MB) * 2**20
    saving = n_summed * (provider.cost - _READING_COST)
    return fits and 2 * saving > n_targets * (provider.cost + _READING_COST)


def cached(source: Source, n: int, megabytes: float, dtype: Any, workers: Workers) -> Provider:
    """The source behind a cache, or the source itself if not even one row would fit."""
    capacity = min(n, int(megabytes * 2**20 / (n * np.dtype(dtype).itemsize)))
    return Cache(source, n, capacity, dtype, workers) if capacity else source


class Providers:
    """The float64 provider that proves results, and those to iterate with, quickest first.

    `sums_are_cheap` says that a round's kernel sums take less time than its scan of the pairs.
    With `working_errors`, no working provider's K_ij errs by more than error_i + error_j, and a
    proof may take most scores from one.
    """

    def __init__(
        self,
        workers: Workers,
        exact: Provider,
        *working: Callable[[], Provider],
        cache_size: float = 0,
        sums_are_cheap: bool = False,
        working_errors: Floats | None = None,
    ) -> None:
        self.working_errors = working_errors
        self.cache_size, self.sums_are_cheap = cache_size, sums_are_cheap
        self.workers, self.exact = workers, exact
        self._makers = list(working)  # each is made only when needed, since it may hold a cache
        self.working = self._makers.pop(0)() if self._makers else exact

    def raise_precision(self) -> bool:
        """Move on to a more precise working provider, if there is one."""
        if not self._makers:
            return False
        self.working = self.exact  # frees the old cache before the next is made
        self.working = self._makers.pop(0)()
        return True


def providers_for(
    kernel: Kernel, X: Matrix, cache_size: float, workers: Workers, is_rough: bool = False
) -> Providers:
    """If `is_rough`, float32 stands in for float64 even in proofs, so their gap is only near."""
    rows = _prepared_rows(kernel, X, workers)
    if rows.loses_digits:
        return providers_calling(kernel.from_differences, X, cache_size, workers)
    exact = Tiles(rows, workers)

    def with_cache(source: Tiles, dtype: Any) -> Provider:
        if rows.cost < _WORTH_CACHING:
            return source
        return cached(source, X.shape[0], cache_size, dtype, workers)

    def in_float32() -> Tiles:
        return Tiles(rows.in_float32(workers.n_spare()), workers)

    makers: list[Callable[[], Provider]] = [lambda: with_cache(exact, np.float64)]
    if not (_suits_float32(kernel, rows) or _is_tame_polynomial(kernel, rows)):
        return Providers(workers, exact, *makers, cache_size=cache_size)
    if is_rough:
        return Providers(workers, with_cache(in_float32(), np.float32), cache_size=cache_size)
    makers.insert(0, lambda: with_cache(in_float32(), np.float32))
    is_costly = rows.cost >= WIDE_COST and X.shape[0] ** 2 * rows.cost > _WORTH_ESTIMATING
    errors = rows.float32_errors() if is_costly else None
    return Providers(workers, exact, *makers, cache_size=cache_size, working_errors=errors)


def providers_on_gpu(kernel: Kernel, X: Matrix, workers: Workers) -> Providers:
    """Proofs run there too, in float64. Nothing is cached, since computing a value is quicker."""
    prepared = _prepared_rows(kernel, X, workers)
    rows = GpuRows(kernel, X, prepared)
    exact = GpuTiles(rows, np.float64)
    if prepared.loses_digits or not _suits_float32(kernel, prepared):
        return Providers(workers, exact, sums_are_cheap=True)
    return Providers(
        workers, exact, lambda: GpuTiles(rows, np.float32), lambda: exact, sums_are_cheap=True
    )


def _prepared_rows(kernel: Kernel, X: Matrix, workers: Workers) -> KernelRows:
    rows = KernelSpace(kernel, X).rows(X, workers.n_spare())
    if kernel.name == "poly" and kernel.overflows_on(X):
        raise FloatingPointError("a kernel value is not finite")
    return rows


def _suits_float32(kernel: Kernel, rows: KernelRows) -> bool:
    """An exponent is a difference of terms the size of the biases. Float32 has seven digits."""
    sizes = np.abs(rows.biases)
    return bool(kernel.is_radial and sizes.mean() < 100 and sizes.max() < 3e4)


def _is_tame_polynomial(kernel: Kernel, rows: KernelRows) -> bool:
    """Whether its values are near enough to 1 for float32, and costly enough to need it."""
    if kernel.name != "poly" or not kernel.is_surely_definite or rows.cost < WIDE_COST:
        return False
    norms = rows.norms()
    return bool(1e-3 < norms.mean() < 30 and norms.max() < 300)


def providers_calling(
    function: Callable[[Any, Any], Any], X: Matrix, cache_size: float, workers: Workers
) -> Providers:
    """For a kernel that is a Python function, which is slow enough to be always worth a cache."""
    exact = cached(Function(function, X), X.shape[0], cache_size, np.float64, workers)
    return Providers(workers, exact)


def looks_definite(provider: Provider, rows: Indices) -> bool:
    """Whether the kernel on a sample of these rows is positive semi-definite, up to rounding."""
    sample = rows[:: 1 + len(rows) // 400].copy()
    eigenvalues = np.linalg.eigvalsh(provider.block(sample)[:, : len(sample)].astype(np.float64))
    return bool(eigenvalues[0] >= -1e-6 * eigenvalues[-1])
