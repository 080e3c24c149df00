"""The kernel ordinal SVM."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ordsvm._dask.arrays.inputs import by_partition, is_collection
from ordsvm._dask.arrays.partitions import Partitions
from ordsvm._errors import InputError, as_input_error, check_choice, check_positive
from ordsvm._estimators import solving
from ordsvm._estimators.base import ThresholdClassifier
from ordsvm._estimators.linear import linear_scores
from ordsvm._estimators.validation import FLOAT_ROWS, assert_all_finite, check_scalar, validate_data
from ordsvm._model.links import cuts_around
from ordsvm._native.cuda.kernels import GpuExpansion
from ordsvm._native.cuda.runtime import DEVICES, load_cupy
from ordsvm._native.kernel_rows import KernelExpansion
from ordsvm._native.kernels import KERNEL_NAMES, Kernel, entry_moments, scaled_gamma, sum_of_calls
from ordsvm._records import Floats
from ordsvm._solvers.kernel.smo import KernelSolution
from ordsvm._solvers.kernel.solve import solve_kernel
from ordsvm._solvers.linear.solve import solve_linear
from ordsvm._solvers.linear.storage import LARGEST_FACTOR
from ordsvm._solvers.problem import Budget, Matrix, Problem
from ordsvm._warning import warn

_ON_MARGIN = 1.001  # a margin is 1, and a solver meets it only nearly
_REMEDIES = "class_weight='balanced', a larger C, scaled columns, or another gamma or kernel"


class OrdinalSVC(ThresholdClassifier):
    """A kernel support vector machine for ordered levels.

    It minimises ½‖w‖² + C Σ_i c_i Σ_k max(0, 1 − s_ik (f(x_i) − θ_k)), with the score
    f(x) = Σ_j `dual_coef_[j]` K(`support_vectors_[j]`, x). With two levels this is `SVC`.

    Parameters
    ----------
    kernel : {"rbf", "laplacian", "poly", "sigmoid", "linear", "precomputed"} or callable
        As in scikit-learn; "laplacian" is exp(−γ ‖x − z‖₁). A callable takes two sets of rows
        and gives their kernel matrix. "linear" uses the linear solver and sets `coef_` in place
        of the support attributes.
    gamma : float, "scale" or "auto", default="scale"
        "scale" is 1 / (n_features × X.var()), with rows counted by `sample_weight`, and "auto"
        is 1 / n_features.
    degree : int, default=3
        For "poly".
    coef0 : float, default=0.0
        For "poly" and "sigmoid".
    cache_size : float, default=500
        The most megabytes of kernel values to keep. A cheap kernel keeps at most 64.
    n_landmarks : int, default=None
        Fit Nyström's approximation on this many random rows, at most 3,000, in time that grows
        only with the rows. They become the support, and the gap is that of the approximation.
        A Dask input needs it.
    random_state : int, default=0
        For the choice of landmarks.
    device : {"cpu", "cuda"}, default="cpu"
        Where kernel values are computed, in `fit` and in prediction. "cuda" needs an NVIDIA GPU
        and the extra `cuda`, and is for exact fits with "rbf", "laplacian", "poly" or "sigmoid".
        After `set_params(device="cpu")` a fitted estimator predicts without a GPU.
    C, boundaries, order, class_weight, tol, max_time, verbose
        As in `LinearOrdinalSVC`.
    max_iter : int, default=None
        The most rounds to run. A round optimises some hundreds of multipliers.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The training rows that the score uses. As in `SVC`, they are grouped by class, in the order
        of `classes_`, unless X was on Dask.
    support_vectors_ : ndarray or sparse matrix of shape (n_support, n_features)
        Those rows. Absent with a precomputed kernel.
    dual_coef_ : ndarray of shape (n_support,)
    n_support_ : ndarray of shape (n_levels,)
        The support rows of each of `classes_`. With "linear", those on or inside a margin.
    thresholds_, intercept_, order_, classes_, objective_, duality_gap_, n_iter_, converged_
        As in `LinearOrdinalSVC`.

    Notes
    -----
    In `SVC`, `gamma="scale"` and `class_weight="balanced"` ignore `sample_weight`. To get its model
    with weighted rows, pass `gamma=1 / (X.shape[1] * X.var())`, and in place of "balanced" pass
    `{c: len(y) / (2 * (y == c).sum()) for c in set(y)}`.

    Examples
    --------
    >>> OrdinalSVC(C=10).fit([[0], [3], [6]], [1, 2, 3]).predict([[0], [7]])
    array([1, 3])
    """

    _kernel: Any  # a `Kernel`, a callable, "linear" or "precomputed"
    _method, _title = "linear", "Ordinal SVM"  # how a `Model` that is made from it names it

    def __init__(
        self,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        boundaries: str = "all",
        *,
        cache_size: float = 500,
        n_landmarks: int | None = None,
        random_state: Any = 0,
        order: ArrayLike | None = None,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-5,
        max_iter: int | None = None,
        max_time: float | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.boundaries = boundaries
        self.cache_size = cache_size
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.order = order
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.verbose = verbose
        self.device = device

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X of shape (n, n_features) and y of shape (n,), as in `LinearOrdinalSVC.fit`."""
        self._check_arguments()
        self._check_device(self.kernel)
        if self.device == "cuda":
            self._check_gpu_fit(X)
        if is_collection(X) and self.n_landmarks is None and self.kernel != "linear":
            remedy = "compute X first" if self.kernel == "precomputed" else "set n_landmarks"
            raise InputError(f"An exact kernel fit needs all rows in memory. On Dask, {remedy}.")
        budget = solving.budget_of(self)
        rows, ranks, weights = self._read(X, y, sample_weight, self.class_weight)
        with np.errstate(over="ignore"):
            costs = weights * self.C
        problem = Problem(ranks, costs, len(self.order_), adjacent=self.boundaries == "adjacent")
        for name in "coef_", "support_", "support_vectors_", "dual_coef_", "n_support_":
            self.__dict__.pop(name, None)  # an earlier fit may have had another kernel

        if self.kernel == "linear":
            self._fit_linear(rows, problem, weights, budget)
        else:
            self._fit_kernel(rows, problem, sample_weight, budget)
        return self

    def _fit_linear(self, rows: Matrix, problem: Problem, weights: Floats, budget: Budget) -> None:
        with solving.explained_overflow(rows):
            solution = solve_linear(rows, problem, budget)
        self.coef_, self._kernel = solution.coef, "linear"
        solving.record(self, solution, budget)
        if not isinstance(rows, Partitions):
            scores = linear_scores(rows, self.coef_)
            below, above = cuts_around(self.thresholds_, problem.ranks, scores)
            is_support = (np.minimum(-below, above) < _ON_MARGIN) & (weights > 0)
            self._count_support(problem.ranks[is_support])
        self._warn_if_flat(rows, _REMEDIES)

    def _fit_kernel(
        self, rows: Matrix, problem: Problem, sample_weight: ArrayLike | None, budget: Budget
    ) -> None:
        ranks = problem.ranks
        with solving.explained_overflow(rows), np.errstate(all="ignore"):
            self._kernel = self._resolved_kernel(rows, sample_weight)
            fit = solve_kernel(
                _gram_matrix(rows) if self.kernel == "precomputed" else rows,
                problem,
                budget,
                self._kernel,
                n_landmarks=self.n_landmarks,
                seed=self._seed if self.n_landmarks else 0,
                cache_size=self.cache_size,
                device=self.device,
            )
        by_class = np.arange(len(fit.support))
        if not isinstance(rows, Partitions):
            self._count_support(ranks[fit.support])
            by_class = np.lexsort((fit.support, self._class_places()[ranks[fit.support]]))
        self.support_, self.dual_coef_ = fit.support[by_class], fit.dual_coef[by_class]
        if self.kernel != "precomputed":
            self.support_vectors_ = fit.support_vectors[by_class]
        solving.record(self, fit.solution, budget)
        if not fit.is_definite:
            self.converged_ = False
            warn(
                "The kernel is indefinite (not positive semi-definite) on these rows, so the model "
                "may be only a local optimum and duality_gap_ proves nothing. Prefer 'rbf'.",
                ConvergenceWarning,
            )
        if isinstance(fit.solution, KernelSolution):
            self._warn_if_constant(fit.solution.scores, _REMEDIES)
        else:
            self._warn_if_flat(rows, f"more landmarks, {_REMEDIES}")

    @by_partition
    def latent_score(self, X: ArrayLike) -> NDArray[np.float64]:
        """The score of each row, shape (n,). With a precomputed kernel, X is K(new, training).

        Kernel values are in float64, with one exception. If X and the training rows are both
        float32, with 64 or more dense columns, they are in float32 as long as the scores keep
        about four decimals. A row's score never depends on the rows beside it.
        """
        check_is_fitted(self, "thresholds_")
        self._check_device(self._kernel)
        rows = validate_data(self, X, **FLOAT_ROWS, reset=False)
        with solving.explained_overflow(rows):
            return self._scoring(rows.dtype)(rows)

    def _scoring(self, dtype: Any = np.float64) -> Callable[[Any], NDArray[np.float64]]:
        kernel = self._kernel
        if kernel == "linear":
            return partial(linear_scores, coef=self.coef_)
        if kernel == "precomputed":
            coef = np.zeros(self.n_features_in_)
            coef[self.support_] = self.dual_coef_
            return partial(linear_scores, coef=coef)
        # Summed in the rows' order, so that the spelling of the labels changes no digit of a score.
        by_row = np.argsort(self.support_)
        vectors, coef = self.support_vectors_[by_row], self.dual_coef_[by_row]
        if callable(kernel):
            return partial(sum_of_calls, kernel, vectors, coef)
        if self.device == "cuda":
            return GpuExpansion(kernel, vectors, coef)
        return KernelExpansion(kernel, vectors, coef, vectors.dtype == dtype == np.float32)

    def _threshold_model(self, inputs: Any) -> Any:
        """The fitted model as terms of a table's columns, for `Model.from_estimator`."""
        if hasattr(self, "coef_"):
            return inputs.linear_model(self.coef_, self.thresholds_)
        gamma = float(self._kernel.gamma)
        return inputs.kernel_model(
            self.kernel, gamma, self.support_vectors_, self.dual_coef_, self.thresholds_
        )

    @property
    def _seed(self) -> Any:
        state = self.random_state
        return state.randint(2**31) if isinstance(state, np.random.RandomState) else state

    def _class_places(self) -> NDArray[np.intp]:
        """For each rank, the place of its level in `classes_`."""
        return np.argsort(np.argsort(self.order_))

    def _count_support(self, ranks: NDArray[np.int32]) -> None:
        counts = np.bincount(ranks, minlength=len(self.order_)).astype(np.int32)
        self.n_support_ = counts[np.argsort(self.order_)]

    def _check_arguments(self) -> None:
        check_positive(self.C, "C")
        check_positive(self.cache_size, "cache_size")
        check_choice(self.boundaries, "boundaries", ("all", "adjacent"))
        if not callable(self.kernel):
            check_choice(self.kernel, "kernel", (*KERNEL_NAMES, "linear", "precomputed"))
        if isinstance(self.gamma, str):
            check_choice(self.gamma, "gamma", ("scale", "auto"))
        else:
            check_positive(self.gamma, "gamma")
        if self.n_landmarks is not None:
            check_scalar(
                self.n_landmarks, "n_landmarks", Integral, min_val=1, max_val=LARGEST_FACTOR
            )
            with as_input_error():
                np.random.default_rng(self._seed)
            if self.kernel == "precomputed":
                raise InputError("n_landmarks cannot be used with a precomputed kernel.")
        check_scalar(self.degree, "degree", Integral, min_val=0)
        if not (isinstance(self.coef0, Real) and np.isfinite(float(self.coef0))):
            raise InputError(f"coef0 must be a finite number, not {self.coef0!r}.")

    def _check_device(self, kernel: Any) -> None:
        """Prediction checks it too, since `set_params` may change the device after the fit."""
        check_choice(self.device, "device", DEVICES)
        if self.device == "cuda" and not (isinstance(kernel, Kernel) or kernel in KERNEL_NAMES):
            given = "a function" if callable(kernel) else repr(kernel)
            raise InputError(
                f"The device cuda is for the kernels {', '.join(KERNEL_NAMES)}, not for {given}. "
                "Use the device cpu."
            )

    def _check_gpu_fit(self, X: Any) -> None:
        if is_collection(X):
            raise InputError("The device cuda needs all rows in memory. On Dask, compute X first.")
        if self.n_landmarks is not None:
            raise InputError("The device cuda is for exact fits. Leave out n_landmarks or device.")
        load_cupy()  # so that a missing GPU is reported before any work

    def _resolved_kernel(self, rows: Matrix, sample_weight: ArrayLike | None) -> Any:
        """A `Kernel`, "precomputed" or the callable."""
        if not isinstance(self.kernel, str) or self.kernel == "precomputed":
            assert_all_finite(
                rows.sampled_rows if isinstance(rows, Partitions) else rows, input_name="X"
            )
            return self.kernel
        if self.gamma == "scale" and isinstance(rows, Partitions):
            moments = rows.gather(lambda part: entry_moments(part.X, part.weights))
            gamma = scaled_gamma(moments, rows.shape[1])
        elif self.gamma == "scale":
            weights = 1 if sample_weight is None else sample_weight
            gamma = scaled_gamma([entry_moments(rows, weights)], rows.shape[1])
        else:
            gamma = 1 / rows.shape[1] if self.gamma == "auto" else float(self.gamma)
        return Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def _gram_matrix(rows: Matrix) -> NDArray[Any]:
    if sparse.issparse(rows):
        raise InputError("A precomputed kernel must be a dense array, not a sparse one.")
    if rows.shape[0] != rows.shape[1]:
        raise InputError(f"A precomputed kernel must be square, but has shape {rows.shape}.")
    step = 1 + len(rows) // 200
    sample = rows[::step, ::step]
    if np.abs(sample - sample.T).max() > 1e-5 * np.abs(sample).max():
        raise InputError("A precomputed kernel must be symmetric.")
    return np.asarray(rows)
