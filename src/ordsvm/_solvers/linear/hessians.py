"""The Hessian of a threshold model in (w, θ), and how to solve with it.

    [ P + XᵀDX   −Uᵀ ]     A table with a row per data row and a column per boundary defines it:
    [ −U          T  ]     U is tableᵀ X, D its row sums, T its column sums. P is the penalty's.

With few columns the matrix is factorised. With many it is never formed, and conjugate gradients
solve with it. A row is *curved* if its part of the table is not zero. The last functions keep a
step within the constraints on the thresholds' order and the weights' signs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.optimize import nnls

from ordsvm import _native
from ordsvm._records import Floats, Indices
from ordsvm._solvers.linear.blocks import Blocks, RowBlock
from ordsvm._solvers.linear.storage import LARGEST_FACTOR, aligned, can_factorise
from ordsvm._solvers.problem import Budget, Problem, SignedPenalty

Solve = Callable[[Floats], Floats]  # It takes a vector, or a matrix of them as columns.
# Given a block, it returns the curved rows, their table, and any `threshold_sums` for the caller.
Tabulate = Callable[..., tuple[Indices, Floats, Any]]

_JITTERS = (1e-15, 1e-13, 1e-11, 1e-8, 1e-4, 1.0)  # A diagonal is raised by these shares, in turn.
_CONJUGATE_STEPS = 2000
_PRODUCTS_AT_ONCE = 2_000_000_000  # Python sees Ctrl-C only between matrix products.


@dataclass
class Hessian:
    """The loss's part of the Hessian, from `n_curved` rows: the matrix `sums` and its diagonal.

    A table may have columns beyond the boundaries', so that one pass serves the caller too. They
    give `sums` further rows and columns. `extra` is −Xᵀ times them, and `threshold_sums` is passed
    on from `Tabulate`.
    """

    sums: Floats
    diagonal: Floats
    extra: Floats
    threshold_sums: Floats
    n_curved: int

    def matrix(self, scale: float, threshold_terms: Floats, strengths: Floats) -> Floats:
        """Return `scale` × the loss's part, plus `threshold_terms` in T and a diagonal penalty."""
        return _native.completed_hessian(aligned(self.sums), scale, threshold_terms, strengths)

    def solver(self, scale: float, threshold_terms: Floats, strengths: Floats) -> Solve:
        return factorised(self.matrix(scale, threshold_terms, strengths))


@dataclass
class ImplicitHessian(Hessian):
    """A Hessian that is known only by its products with vectors.

    `sums` is the diagonal of XᵀDX, stacked on −U. `curved` is a
    state with each block's curved rows and their part of D. Unless `most_steps` is zero, a solve is
    inexact and stops after so many steps. It also stops once the residual's squared length is
    under `enough`. `n_steps` counts the steps of all solves.
    """

    curved: list[Any]
    blocks: Blocks
    budget: Budget
    most_steps: int
    n_steps: int = 0
    enough: float = 0.0

    def solver(self, scale: float, threshold_terms: Floats, strengths: Floats) -> Solve:
        d = self.blocks.n_columns
        corner = np.diag(scale * self.diagonal[d:]) + threshold_terms
        coupling = scale * self.sums[1:]

        def times(vector: Floats) -> Floats:
            self.n_steps += 1
            coef, thresholds = vector[:d], vector[d:]
            gram = self.blocks.sum(_gram_times, coef, states=[self.curved])
            upper = strengths[:d] * coef + scale * gram + thresholds @ coupling
            return np.concatenate([upper, coupling @ coef + corner @ thresholds])

        precondition_coef = self._preconditioner(scale, strengths[:d])
        precondition_thresholds = factorised(corner.copy())

        def precondition(vector: Floats) -> Floats:
            return np.concatenate(
                [precondition_coef(vector[:d]), precondition_thresholds(vector[d:])]
            )

        accuracy = 1e-2 if self.most_steps else 1e-14
        most_steps = self.most_steps or _CONJUGATE_STEPS
        solve_vector = partial(
            _conjugate_gradients,
            times,
            precondition,
            accuracy,
            self.enough,
            most_steps,
            self.budget,
        )
        return lambda right: np.apply_along_axis(solve_vector, 0, right)

    def _preconditioner(self, scale: float, strengths: Floats) -> Solve:
        """Approximate the inverse of P + XᵀDX.

        If few rows are curved, Woodbury's identity gives it from their Gram matrix. Otherwise the
        diagonal has to serve.
        """
        blocks, penalty = self.blocks, strengths[0]
        if self.most_steps or np.ptp(strengths) or not 0 < self.n_curved <= LARGEST_FACTOR:
            diagonal = strengths + scale * self.sums[0]
            return lambda vector: vector / diagonal
        row_numbers = blocks.gather(lambda block, kept: block.start + kept[0], states=[self.curved])
        X = blocks.X[np.concatenate(row_numbers)]
        weights = np.concatenate([block_weights for _, block_weights in self.curved])
        X = X.astype(np.float64) if blocks.is_sparse else X - blocks.centre
        X = sparse.diags_array(np.sqrt(scale / penalty * weights)) @ X
        transposed, step = X.T, 1 + _PRODUCTS_AT_ONCE // max(X.size, 1)
        strips = blocks.workers.map(
            lambda start: X[start : start + step] @ transposed, range(0, X.shape[0], step)
        )
        gram = np.vstack([strip.toarray() if blocks.is_sparse else strip for strip in strips])
        gram[np.diag_indices_from(gram)] += 1 + 1e-13 * gram.diagonal().max()
        solve = factorised(gram)
        return lambda vector: (vector - transposed @ solve(X @ vector)) / penalty


def hessian_of(
    blocks: Blocks, tabulate: Tabulate, args: Any, state: Any, budget: Budget, most_steps: int = 0
) -> Hessian:
    """Sum the Hessian over the blocks, each of which is given to `tabulate` with its state.

    Unless `most_steps` is zero, conjugate gradients are tried even where a factor would fit.
    """
    n_boundaries = blocks.problem.n_boundaries
    order = blocks.n_columns + n_boundaries
    if can_iterate(blocks) and (most_steps or not can_factorise(blocks.n_rows, blocks.width)):
        summed, curved = blocks.sum_and_keep(
            _implicit_sums, tabulate, args, n_boundaries, states=[state]
        )
        sums, totals, threshold_sums, n_curved = summed
        sums, extra = sums[: n_boundaries + 1], sums[n_boundaries + 1 :]
        fields = sums, np.concatenate([sums[0], totals]), extra, threshold_sums, n_curved
        return ImplicitHessian(*fields, curved, blocks, budget, most_steps)
    dense = None
    if blocks.layout and not blocks.is_packed and blocks.timings.packed != blocks.timings.stored:
        dense = blocks.layout.dense
    matrix, threshold_sums, n_curved = blocks.sum(
        _formed_sums, tabulate, args, n_boundaries, dense, states=[state], reads_rows=False
    )
    if blocks.basis is not None:
        matrix = blocks.from_rows(blocks.from_rows(matrix).T)
    extra = matrix[order:, : blocks.n_columns]
    return Hessian(matrix, matrix.diagonal()[:order], extra, threshold_sums, n_curved)


def can_iterate(blocks: Blocks) -> bool:
    """Return whether the blocks offer the products that conjugate gradients need."""
    return blocks.is_local and blocks.basis is None and not blocks.is_packed


def _formed_sums(
    block: RowBlock,
    state: Any,
    tabulate: Tabulate,
    args: Sequence[Any],
    n_boundaries: int,
    dense: Indices | None,
) -> Any:
    """Return one block's part of the matrix, packing its rows first if many are curved."""
    chosen, table, threshold_sums = tabulate(block, state, *args)
    rows, chosen = block.select(chosen)
    if dense is not None and len(chosen) > len(block.ranks) / 16:
        rows = _native.Rows(rows, np.zeros(rows.n_columns), dense, block.n_threads)
    return (
        _native.hessian(rows, chosen, table, n_boundaries, block.n_threads),
        threshold_sums,
        len(chosen),
    )


def _implicit_sums(
    block: RowBlock, state: Any, tabulate: Tabulate, args: Sequence[Any], n_boundaries: int
) -> Any:
    """Return one block's part of an `ImplicitHessian`, and its curved rows to keep."""
    chosen, table, threshold_sums = tabulate(block, state, *args)
    rows, weights = block.rows, table[:, :n_boundaries].sum(axis=1)
    diagonal = rows.gram_diagonal(chosen, weights, block.n_threads)
    sums = np.vstack([diagonal, -rows.combined(chosen, table, block.n_threads)])
    return (sums, table[:, :n_boundaries].sum(axis=0), threshold_sums, len(chosen)), (
        chosen,
        weights,
    )


def _gram_times(block: RowBlock, curved: tuple[Indices, Floats], vector: Floats) -> Any:
    return block.rows.gram_times(*curved, vector, block.n_threads)[0]


def _conjugate_gradients(
    times: Solve,
    precondition: Solve,
    accuracy: float,
    enough: float,
    most_steps: int,
    budget: Budget,
    right: Floats,
) -> Floats:
    """Solve a positive definite system by preconditioned conjugate gradients.

    Unlike SciPy's, this judges the preconditioned residual, which no column's scale can sway.
    """
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    squared_norm = residual @ direction
    target_norm = accuracy * squared_norm
    for _ in range(most_steps):
        image = times(direction)
        curvature = direction @ image
        if curvature <= 0:
            break
        solution += squared_norm / curvature * direction
        residual -= squared_norm / curvature * image
        preconditioned = precondition(residual)
        previous, squared_norm = squared_norm, residual @ preconditioned
        if squared_norm <= target_norm or residual @ residual < enough or budget.spent():
            break
        direction = preconditioned + squared_norm / previous * direction
    return solution


def cholesky(matrix: Floats) -> Floats:
    """Factorise a symmetric matrix in place, with its diagonal raised enough to outweigh rounding.

    The factor is the result's lower triangle. The rest still holds the matrix's entries.
    """
    matrix = np.ascontiguousarray(matrix)
    diagonal = matrix.ravel()[:: len(matrix) + 1]
    original = diagonal.copy()
    for jitter in _JITTERS:
        np.multiply(original, 1 + jitter, diagonal)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return factor  # type: ignore[no-any-return]
        for row in range(len(matrix)):  # The other triangle is untouched, and restores this one.
            matrix[row, row:] = matrix[row:, row]
    raise FloatingPointError("the Hessian is not finite")


def factorised(matrix: Floats) -> Solve:
    """Return a function that solves with a symmetric matrix, which is overwritten."""
    factor = cholesky(matrix)
    return lambda right: np.asarray(lapack.dpotrs(factor, right, lower=True)[0])


def constraints_of(problem: Problem, n_columns: int) -> Any:
    """Return the matrix A for which a model must have A × model ≥ 0, or None if it is free.

    When every row meets all boundaries, the thresholds fall into order by themselves.
    """
    if not (problem.adjacent or problem.has_signs):
        return None
    identity = sparse.eye_array(n_columns + problem.n_boundaries, format="csr")
    rows = [identity[n_columns + 1 :] - identity[n_columns:-1]] if problem.adjacent else []
    if isinstance(problem.penalty, SignedPenalty):
        signed = np.flatnonzero(problem.penalty.signs)
        rows.append(sparse.diags_array(problem.penalty.signs[signed]) @ identity[signed])
    return sparse.vstack(rows, format="csr")


def constrained_step(solve: Solve, gradient: Floats, model: Floats, constraints: Any) -> Floats:
    """Return Newton's step within the constraints A, by an active-set method.

        minimise  g·p + ½ pᵀHp  over the step p, subject to  A (model + p) ≥ 0

    The Lagrange multipliers solve a non-negative least-squares problem (Lawson and Hanson 1974).
    Each constraint in it costs a solve with H, so one joins only once a step has broken it.
    """
    free_step = step = -solve(gradient)
    active, responses = np.arange(0), np.empty((len(model), 0))
    while True:
        is_broken = constraints @ (model + step) < 0
        is_broken[active] = False
        if not is_broken.any():
            return step
        joining = np.flatnonzero(is_broken)
        responses = np.hstack([responses, solve(constraints[joining].toarray().T)])
        active = np.append(active, joining)
        normals = constraints[active]
        inner = normals @ responses
        root = np.tril(cholesky((inner + inner.T) / 2))
        target = lapack.dtrtrs(root, -(normals @ (model + free_step)), lower=True)[0]
        step = free_step + responses @ nnls(root.T, target, maxiter=30 * len(active))[0]


def undo_rounding(problem: Problem, model: Floats) -> None:
    """Move a model that is feasible but for rounding onto its constraints, in place."""
    coef, thresholds = model[: -problem.n_boundaries], model[-problem.n_boundaries :]
    if problem.adjacent:
        np.maximum.accumulate(thresholds, out=thresholds)
    if isinstance(problem.penalty, SignedPenalty):
        coef[:] = problem.penalty.allowed(coef)
