"""The training rows in blocks. Every step of a linear solver is a sum over them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ordsvm import _native
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.linear.storage import (
    EntryCounts,
    Landmarks,
    Layout,
    Timings,
    centre_of,
    far_columns_centred,
    rows_of,
)
from ordsvm._solvers.problem import Budget, Matrix, Problem, Ranks

_LARGEST_BLOCK = 3_000_000  # A pass over more entries than this would delay Ctrl-C.
_ROWS_PER_UNKNOWN = 40  # The Hessian of a sample with so many is a good preconditioner.

SAMPLE_STRIDE = 8  # A warm start is solved on one row in so many.
MANY_BLOCKS, SUBSET_STRIDE = 8, 32  # See `Blocks.spaced_subset`.


class RowBlock(NamedTuple):
    """A run of rows that begins at row `start`. A pass over it may use `n_threads`.

    With landmarks, `rows` is missing until it is read, and `compute` gives any chosen rows.
    """

    rows: _native.Rows
    ranks: Ranks
    costs: Floats
    reach: int
    start: int
    n_threads: int
    compute: Callable[[Indices], _native.Rows] | None = None

    def select(self, chosen: Indices) -> tuple[_native.Rows, Indices]:
        """Return rows that include the chosen ones, and their indices among those.

        With landmarks, this spares computing the other rows' kernel values.
        """
        if not self.compute:
            return self.rows, chosen
        # A user's kernel may refuse to be called with no rows.
        computed = chosen if len(chosen) else np.arange(1)
        return self.compute(computed), np.arange(len(chosen))


class Distributed(ABC):
    """A matrix whose rows are on other machines."""

    @abstractmethod
    def as_blocks(
        self, problem: Problem, workers: Workers, landmarks: Landmarks | None
    ) -> "Blocks":
        """Return blocks that do on those machines what `Blocks` does in memory."""


class Blocks:
    """Rows held in memory, centred on `centre`, and worked on by a pool of threads.

    With `landmarks`, a block's rows are kernel values, which are computed whenever they are read.
    The rows have `width` entries, and a solver sees `n_columns`. These are equal unless a `basis`
    maps one to the other. If the `layout` is kept, there is one block, which is a packed copy.

    A *state* is a list with an item for each block, such as the scores of its rows. It stays where
    the block is, so the same solver can run on a cluster.
    """

    is_local = True

    def __init__(
        self,
        X: Matrix,
        problem: Problem,
        centre: Floats,
        workers: Workers,
        landmarks: Landmarks | None = None,
        basis: Floats | None = None,
        layout: Layout | None = None,
    ) -> None:
        self.X, self.problem, self.centre = X, problem, centre
        self.workers, self.landmarks, self.basis = workers, landmarks, basis
        self.layout, self.is_packed = layout, bool(layout and layout.is_kept)
        self.n_rows, self.width = X.shape[0], len(centre)
        self.n_columns = self.width if basis is None else basis.shape[1]
        self.is_sparse = not isinstance(X, np.ndarray) and sparse.issparse(X) and not landmarks
        self._divide()

    @property
    def timings(self) -> Timings:
        layout, n = self.layout, self.n_rows
        stored = EntryCounts(0, self.X.size / n) if self.is_sparse else EntryCounts(self.width, 0)
        packed = EntryCounts(len(layout.dense), layout.sparse_per_row) if layout else stored
        stored = packed if self.is_packed else stored
        return Timings(n, self.width, self.problem.n_boundaries, stored, packed)

    def _divide(self) -> None:
        """Cut the rows into blocks."""
        n, n_boundaries = self.n_rows, self.problem.n_boundaries
        work = 0 if self.is_packed else int(n * (sum(self.timings.stored) + 2 * n_boundaries))
        # An even number of blocks keeps two threads equally busy.
        n_pairs = math.ceil(work / (2 * _LARGEST_BLOCK))
        count = min(n, 1 if work <= _LARGEST_BLOCK else 2 * n_pairs)
        self._spans = list(pairwise(n * index // count for index in range(count + 1)))
        n_threads = self.workers.n_spare() if count == 1 else 1
        self._blocks = [self.block(start, stop, n_threads) for start, stop in self._spans]

    def for_rows(self, coef: Floats) -> Floats:
        """Map a solver's weights to the columns of the rows, and keep any thresholds after them."""
        d = self.n_columns
        return coef if self.basis is None else np.concatenate([self.basis @ coef[:d], coef[d:]])

    def from_rows(self, sums: Floats) -> Floats:
        """Map sums of the rows to a solver's columns, and keep the rest of the last axis."""
        if self.basis is None:
            return sums
        return np.concatenate([sums[..., : self.width] @ self.basis, sums[..., self.width :]], -1)

    def block(self, start: int, stop: int, n_threads: int = 1) -> RowBlock:
        """Return a run of rows. With landmarks their entries are left out until they are read."""
        problem, rows, compute = self.problem, None, None
        if self.landmarks:
            compute = partial(_kernel_rows, self.landmarks, self.X, start, n_threads)
        else:
            rows = rows_of(self.X, self.centre, start, stop, self.layout, n_threads)
        ranks, costs = problem.ranks[start:stop], problem.costs[start:stop]
        return RowBlock(rows, ranks, costs, problem.reach, start, n_threads, compute)  # type: ignore[arg-type]

    def sum(
        self,
        function: Callable[..., Any],
        *args: Any,
        states: Sequence[Any] = (),
        reads_rows: bool = True,
    ) -> Any:
        """Add up `function(block, *items, *args)`, where `items` are the block's in `states`."""
        if self.is_packed:  # A pass over the one block may take only microseconds.
            return function(self._blocks[0], *[state[0] for state in states], *args)
        return reduce(add, self._map(function, args, states, reads_rows))

    def sum_and_keep(
        self, function: Callable[..., Any], *args: Any, states: Sequence[Any] = ()
    ) -> tuple[Any, list[Any]]:
        """Sum what `function` returns first, and keep what it returns second as a new state."""
        if self.is_packed and not states:
            total, item = function(self._blocks[0], *args)
            return total, [item]
        total, new_state = None, []
        for summand, item in self._map(function, args, states):
            total = summand if total is None else add(total, summand)
            new_state.append(item)
        return total, new_state

    def gather(self, function: Callable[..., Any], *args: Any, states: Sequence[Any] = ()) -> Any:
        """List each block's result. On a cluster the results travel, so they should be small."""
        return list(self._map(function, args, states))

    def score_range(self, coef: Floats) -> Floats:
        """Return the extremes of X × coef over the rows with a cost. No basis is applied."""
        lows, highs = zip(*self.gather(_score_range, coef), strict=True)
        return np.array([min(lows), max(highs)])

    def split(self, by_row: Floats) -> list[Floats]:
        """Turn an array with an item for each row into a state."""
        return [np.ascontiguousarray(by_row[start:stop]) for start, stop in self._spans]

    def matvec(self, coef: Floats) -> Floats:
        """Return X × coef."""
        weights = self.for_rows(coef)
        return np.concatenate(self.gather(lambda block: block.rows.times(weights, block.n_threads)))

    def transpose_matvec(self, by_row: Floats) -> Floats:
        """Return Xᵀ × by_row."""

        def product(block: RowBlock, factors: Floats) -> Any:
            all_rows = np.arange(len(factors))
            return block.rows.combined(all_rows, factors[:, None], block.n_threads)[0]

        return self.from_rows(self.sum(product, states=[self.split(by_row)]))

    def sample(self) -> "Blocks":
        """Draw one row in every `SAMPLE_STRIDE`, with costs that make up for the others."""
        stride = SAMPLE_STRIDE
        count = self.n_rows // stride
        chosen = np.arange(count) * stride + np.random.default_rng(0).integers(stride, size=count)
        costs = self.problem.costs[chosen] * stride
        problem = replace(self.problem, ranks=self.problem.ranks[chosen], costs=costs)
        X = self.X[chosen] if sparse.issparse(self.X) else self.X.take(chosen, axis=0)
        return Blocks(
            X, problem, self.centre, self.workers, self.landmarks, self.basis, self.layout
        )

    def on_sample(self, function: Callable[["Blocks", Budget], Any], budget: Budget) -> Any:
        """Run `function(sample, budget)` where the sample lies. Its result should be small."""
        return function(self.sample(), budget)

    @cached_property
    def hessian_sample(self) -> Self | None:
        """The same rows with most costs at zero, but nearly the same Hessian.

        It is an importance sample, and is None unless the rows are packed and many.
        """
        enough = _ROWS_PER_UNKNOWN * (self.n_columns + self.problem.n_boundaries)
        if not self.is_packed or self.n_rows <= 2 * enough:
            return None
        wanted = min(1.5 * enough, self.n_rows / 2)
        result, (block,) = copy(self), self._blocks
        costs = _native.importance_sample(block.rows, block.costs, wanted, block.n_threads)
        result._blocks = [block._replace(costs=costs)]
        return result

    def spaced_subset(self) -> Self | None:
        """Return a few evenly spaced blocks, good for sums only, or None unless there are many."""
        if len(self._blocks) < MANY_BLOCKS:
            return None
        result = copy(self)
        result._spans, result._blocks = self._spans[::SUBSET_STRIDE], self._blocks[::SUBSET_STRIDE]
        return result

    def _map(
        self,
        function: Callable[..., Any],
        args: Any,
        states: Sequence[Any],
        reads_rows: bool = True,
    ) -> Any:
        def run(index: int) -> Any:
            block = self._blocks[index]
            if self.landmarks and reads_rows:
                X = self.X[slice(*self._spans[index])]
                block = block._replace(rows=self.landmarks.transient_rows(X, block.n_threads))
            return function(block, *[state[index] for state in states], *args)

        count = len(self._blocks)
        return [run(0)] if count == 1 else self.workers.map(run, range(count))


def blocks_of(
    X: Matrix,
    problem: Problem,
    workers: Workers,
    layout: Layout | None = None,
    landmarks: Landmarks | None = None,
) -> Blocks:
    """Put the rows in blocks: packed if the layout is kept, and else where and as they lie."""
    if layout and (layout.is_kept or isinstance(X, np.ndarray)):
        return Blocks(X, problem, layout.centre, workers, layout=layout)
    if isinstance(X, Distributed):
        return X.as_blocks(problem, workers, landmarks)
    if landmarks:
        return Blocks(X, problem, np.zeros(landmarks.width), workers, landmarks, landmarks.basis())
    if sparse.issparse(X):
        X, centre = far_columns_centred(X, problem.costs)
        return Blocks(X, problem, centre, workers, layout=layout)
    return Blocks(X, problem, centre_of(X, problem.costs), workers)


def add(left: Any, right: Any) -> Any:
    """Add two blocks' summands, which are numbers, arrays, or tuples of those."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def _kernel_rows(
    landmarks: Landmarks, X: Matrix, start: int, n_threads: int, chosen: Indices
) -> _native.Rows:
    return landmarks.transient_rows(X[start + chosen], n_threads)


def _score_range(block: RowBlock, coef: Floats) -> tuple[float, float]:
    scores = block.rows.times(coef, block.n_threads)
    scores = scores if block.costs.all() else scores[block.costs > 0]
    return scores.min(initial=np.inf), scores.max(initial=-np.inf)
