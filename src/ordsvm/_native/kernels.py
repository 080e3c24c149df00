"""Kernels, given by a formula or by a function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ordsvm import _native
from ordsvm._errors import InputError

KERNEL_NAMES = ("poly", "rbf", "laplacian", "sigmoid")
DISTANCE_POWERS = {"rbf": 2, "laplacian": 1}  # a radial kernel's distance is Σ |x − z|^power
ENTRIES_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Kernel:
    """As in scikit-learn:

    poly (γ x·z + coef0)^degree, rbf exp(−γ ‖x − z‖²), laplacian exp(−γ ‖x − z‖₁), and
    sigmoid tanh(γ x·z + coef0).
    """

    name: str
    gamma: float
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_radial(self) -> bool:
        """Whether it depends only on x − z."""
        return self.name in DISTANCE_POWERS

    @property
    def is_surely_definite(self) -> bool:
        return self.is_radial or (self.name == "poly" and self.coef0 >= 0)

    def overflows_on(self, X: Any) -> bool:
        """For "poly": whether the longest row's value with itself is beyond float64."""
        if isinstance(X, np.ndarray):
            squares = scaled_row_sums(X, of_squares=True)
        else:
            squares = X.astype(np.float64, copy=False).power(2).sum(axis=1)
        with np.errstate(over="ignore"):
            return not np.isfinite((self.gamma * squares.max() + self.coef0) ** self.degree)

    def from_differences(self, left: Any, right: Any) -> NDArray[np.float64]:
        """A radial kernel's matrix. It is slow, but keeps its digits however far out rows lie."""
        distances = _distances(left, right, squared=DISTANCE_POWERS[self.name] == 2)
        return np.asarray(self.of_distance(distances, np.exp))

    def of_distance(self, distance: Any, exp: Callable[[Any], Any]) -> Any:
        """A radial kernel's value. An export passes its own symbol and `exp`."""
        return exp(distance * -self.gamma)


def _distances(left: Any, right: Any, squared: bool) -> NDArray[np.float64]:
    """‖x − z‖² or ‖x − z‖₁, for every pair of rows."""
    from scipy import sparse  # slow to import, and a linear model does without
    from scipy.spatial.distance import cdist

    if not (sparse.issparse(left) or sparse.issparse(right)):
        return np.asarray(cdist(left, right, "sqeuclidean" if squared else "cityblock"))
    if left.shape[0] > right.shape[0]:
        return _distances(right, left, squared).T
    left, right = (sparse.csr_array(rows, dtype=np.float64) for rows in (left, right))
    distances = []
    for row in range(left.shape[0]):
        differences = abs(left[np.full(right.shape[0], row)] - right)
        distances.append((differences * differences if squared else differences).sum(axis=1))
    return np.array(distances)


def scaled_row_sums(
    X: NDArray[Any],
    centre: ArrayLike = 0.0,
    scale: float = 1.0,
    *,
    of_squares: bool = False,
    out: NDArray[Any] | None = None,
    n_threads: int = 1,
) -> NDArray[np.float64]:
    """Each row's sum of (X − centre) × scale, or of its squares. `out` gets those entries."""
    X = np.require(X, np.float32 if X.dtype == np.float32 else np.float64, ["C", "A"])
    centres = np.full(X.shape[1], centre, np.float64)
    return _native.scale_rows(X, centres, scale, of_squares, out, n_threads)


def scaled_gamma(moments: Sequence[tuple[float, float, float]], d: int) -> float:
    """1 / (columns × the variance of all entries), from the `entry_moments` of all parts of X."""
    weights, means, variances = np.array(moments).T
    spread = variances + (means - np.average(means, weights=weights)) ** 2
    variance = np.average(spread, weights=weights)
    return 1.0 if variance == 0 else float(1 / (d * variance))


def entry_moments(X: Any, row_weights: ArrayLike) -> tuple[float, float, float]:
    """The rows' total weight, and the weighted mean and variance of their entries."""
    weights = np.broadcast_to(np.asarray(row_weights, np.float64), X.shape[:1])
    if not weights.any():
        return 0.0, 0.0, 0.0
    d, shares = X.shape[1], weights / weights.sum()
    if isinstance(X, np.ndarray):
        # BLAS would wake its threads for these two sums, and they would spin against the fit's.
        mean = (shares * scaled_row_sums(X)).sum() / d
        variance = (shares * scaled_row_sums(X, mean, of_squares=True)).sum() / d
    else:
        mean = (shares @ X).sum() / d
        n_stored = np.diff(X.indptr)
        of_stored = (np.repeat(shares, n_stored) * (X.data - mean) ** 2).sum()
        of_zeros = (shares * (d - n_stored)).sum() * mean**2
        variance = (of_stored + of_zeros) / d
    return float(weights.sum()), float(mean), float(variance)


def call_kernel(function: Callable[[Any, Any], Any], left: Any, right: Any) -> NDArray[np.float64]:
    """The matrix that a user's kernel function gives, checked and in float64."""
    values = function(left, right)
    values = np.array(values.toarray() if hasattr(values, "toarray") else values, float, order="C")
    if values.shape != (left.shape[0], right.shape[0]):
        raise InputError(
            f"For {left.shape[0]} and {right.shape[0]} rows the kernel function gave shape "
            f"{values.shape}. It must give a value for every pair of rows."
        )
    if not np.isfinite(values).all():
        raise InputError("The kernel function gave a value that is not finite.")
    return np.asarray(values)


def sum_of_calls(
    function: Callable[[Any, Any], Any], support: Any, weights: NDArray[np.float64], X: Any
) -> NDArray[np.float64]:
    """function(X, support) × weights, in pieces of bounded size."""
    if not len(weights):
        return np.zeros(X.shape[0])
    step = 1 + ENTRIES_AT_ONCE // len(weights)
    pieces = (X[start : start + step] for start in range(0, X.shape[0], step))
    return np.concatenate([call_kernel(function, piece, support) @ weights for piece in pieces])
