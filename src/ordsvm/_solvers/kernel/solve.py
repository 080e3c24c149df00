"""The kernel ordinal SVM, exact or on landmarks, as a weighted sum over some of the rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ordsvm._native.kernels import Kernel
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.kernel import providers
from ordsvm._solvers.kernel.smo import KernelSolution, constant_solution, smo
from ordsvm._solvers.linear.blocks import Distributed
from ordsvm._solvers.linear.solve import solve_linear
from ordsvm._solvers.linear.storage import Landmarks, landmark_places
from ordsvm._solvers.problem import Budget, Matrix, Problem, Solution, Stop

CACHE_MB = 500
_MOST_KEPT_VALUES = (
    3_000_000  # This is no more than the blocks of values that a pass would compute.
)


@dataclass(frozen=True)
class KernelFit:
    """The score is Σ_j dual_coef_j K(support_vectors_j, x), and `support` numbers those rows.

    A precomputed kernel has no `support_vectors`. If the kernel does not look positive
    semi-definite, `is_definite` is false and the gap proves nothing.
    """

    solution: Solution
    support: Indices
    support_vectors: Matrix
    dual_coef: Floats
    is_definite: bool = True


def solve_kernel(
    X: Matrix,
    problem: Problem,
    budget: Budget,
    kernel: Any,
    *,
    n_landmarks: int | None = None,
    seed: int | None = 0,
    cache_size: float = CACHE_MB,
    start: Floats | None = None,
    is_rough: bool = False,
    device: str = "cpu",
) -> KernelFit:
    """`kernel` is a `Kernel`, a function or "precomputed". With landmarks X may be `Partitions`.

    `start` is as in `smo`, and `is_rough` as in `providers_for`. The device "cuda" is only for an
    exact fit with a `Kernel`.
    """
    if n_landmarks is not None:
        support = landmark_places(X.shape[0], n_landmarks, seed)
        landmarks = Landmarks(kernel, X[support])
        approximate = _solve_on_landmarks(X, problem, budget, landmarks)
        return KernelFit(approximate, support, landmarks.rows, approximate.coef)

    with Workers() as workers:
        if device == "cuda":
            sources = providers.providers_on_gpu(kernel, X, workers)
        elif isinstance(kernel, Kernel):
            sources = providers.providers_for(kernel, X, cache_size, workers, is_rough)
        elif callable(kernel):
            sources = providers.providers_calling(kernel, X, cache_size, workers)
        else:
            sources = providers.Providers(workers, providers.Stored(X, workers))
        solution, is_definite = smo(sources, problem, budget, start), True
        if not (isinstance(kernel, Kernel) and kernel.is_surely_definite):
            solution, is_definite = _checked_for_definiteness(solution, sources.exact, problem)
    support = np.flatnonzero(solution.coef)
    vectors = None if isinstance(kernel, str) else X[support]
    return KernelFit(solution, support, vectors, solution.coef[support], is_definite)


def _solve_on_landmarks(
    X: Matrix, problem: Problem, budget: Budget, landmarks: Landmarks
) -> Solution:
    """A small problem keeps its features. A larger one computes them again in every pass."""
    if isinstance(X, Distributed) or X.shape[0] * landmarks.width > _MOST_KEPT_VALUES:
        return solve_linear(X, problem, budget, landmarks)
    with Workers() as workers:
        basis = landmarks.basis()
        features = landmarks(X, workers.n_spare()) @ basis
    solution = solve_linear(features, problem, budget)
    return replace(solution, coef=(basis @ solution.coef)[: landmarks.rows.shape[0]])


def _checked_for_definiteness(
    solution: KernelSolution, provider: providers.Provider, problem: Problem
) -> tuple[KernelSolution, bool]:
    """The solution, without its bound if that is false, and whether the kernel looks definite."""
    is_definite = providers.looks_definite(provider, np.flatnonzero(problem.costs))
    # That test samples the rows. It can miss what the solver met: a "bound" above a real objective.
    least_objective = min(solution.objective, constant_solution(problem).objective)
    if solution.bound > least_objective * (1 + 1e-9):
        is_definite = is_definite and solution.stop is not Stop.CONVERGED
        solution = replace(solution, bound=0.0)
    return solution, is_definite
