"""Proportional-odds logistic regression."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ordsvm._dask.arrays.inputs import by_partition
from ordsvm._errors import check_choice, check_not_negative
from ordsvm._estimators import solving
from ordsvm._estimators.linear import LinearThresholdClassifier
from ordsvm._model.links import LINKS, Link
from ordsvm._model.training_record import wald_columns
from ordsvm._solvers.linear.logit import solve_logit
from ordsvm._solvers.problem import Penalty, Problem
from ordsvm._warning import warn

if TYPE_CHECKING:
    import pandas as pd


class OrdinalLogit(LinearThresholdClassifier):
    """Ordinal logistic regression: P(level ≤ k) = σ(θ_k − w·x), as in R's `polr`.

    It minimises the weighted negative log-likelihood plus `alpha` / 2 × ‖w‖². With two levels it
    is logistic regression with C = 1 / `alpha`. `predict` gives the likeliest level.

    Parameters
    ----------
    alpha : float, default=0.0
        The L2 penalty. The thresholds carry none.
    link : {"logit", "probit", "cloglog", "loglog"}, default="logit"
        The distribution function in place of σ, as R's `clm` names it.
    order, class_weight, max_iter, max_time, verbose
        As in `LinearOrdinalSVC`.
    tol : float, default=1e-8
        The share of the objective that another Newton step may still promise.

    Attributes
    ----------
    coef_, coef_errors_ : ndarray of shape (n_features,)
        w and its standard errors. Weights count as repeated rows. An error is NaN where collinear
        columns leave the value open, past 1,000 columns, and with far more columns than rows.
    thresholds_, threshold_errors_ : ndarray of shape (n_levels - 1,)
        θ and its standard errors. With the logit or probit, θ cuts the score at the median level.
    decision_thresholds_ : ndarray of shape (n_levels - 1,)
        Cutting the score at these gives the likeliest level, as `predict` does.
    order_, classes_, objective_, n_iter_, converged_
        As in `LinearOrdinalSVC`. Without a penalty, `objective_` is half the deviance.

    Examples
    --------
    >>> OrdinalLogit(alpha=0.1).fit([[0], [3], [6]], [1, 2, 3]).predict([[0], [7]])
    array([1, 3])
    """

    # This is how a `Model` that is made from this estimator names it.
    _method, _title = "logit", "Ordinal regression"

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        link: str = "logit",
        order: ArrayLike | None = None,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-8,
        max_iter: int | None = 200,
        max_time: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.link = link
        self.order = order
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.max_time = max_time
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X of shape (n, n_features) and y of shape (n,), as in `LinearOrdinalSVC.fit`."""
        check_not_negative(self.alpha, "alpha")
        check_choice(self.link, "link", tuple(LINKS))
        budget = solving.budget_of(self)
        rows, ranks, weights = self._read(X, y, sample_weight, self.class_weight)
        problem = Problem(ranks, weights, len(self.order_), penalty=Penalty(float(self.alpha)))
        with solving.explained_overflow(rows):
            solution = solve_logit(rows, problem, budget, link=self._link)
        self.coef_, self._information = solution.coef, solution.information
        self._mode_thresholds: list[NDArray[np.float64]] = []
        solving.record(self, solution, budget, is_proven=False)
        if solution.is_separated:
            self.converged_ = False
            warn(
                "Perfect separation: some columns tell some levels apart without error, so their "
                "coefficients grow without limit and their standard errors mean nothing. Set alpha "
                "above zero, or merge rare categories.",
                ConvergenceWarning,
            )
        self._warn_if_flat(rows, "class_weight='balanced' or a smaller alpha")
        return self

    @property
    def _link(self) -> Link:
        return LINKS[self.link]

    # These three cost more than a small fit does, so they are worked out when they are read.

    @property
    def coef_errors_(self) -> NDArray[np.float64]:
        return self._information.standard_errors()[0]

    @property
    def threshold_errors_(self) -> NDArray[np.float64]:
        return self._information.standard_errors()[1]

    @property
    def decision_thresholds_(self) -> NDArray[np.float64]:
        if not self._mode_thresholds:
            self._mode_thresholds.append(self._link.mode_thresholds(self.thresholds_))
        return self._mode_thresholds[0]

    @decision_thresholds_.setter
    def decision_thresholds_(self, values: NDArray[np.float64]) -> None:
        self._mode_thresholds = [values]

    @property
    def _cuts(self) -> NDArray[np.float64]:
        return self.decision_thresholds_

    def _ranks_at(self, scores: NDArray[np.float64]) -> NDArray[np.intp]:
        # The likeliest level needs none of the digits that the tails lose in these differences.
        cumulative = np.zeros((len(scores), len(self.thresholds_) + 2))
        cumulative[:, -1] = 1
        with np.errstate(over="ignore"):
            cumulative[:, 1:-1] = self._link.cdf(self.thresholds_ - scores[:, None], np.exp)
        return np.asarray((cumulative[:, 1:] - cumulative[:, :-1]).argmax(axis=1))

    @by_partition
    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Shape (n, K), with columns as in `classes_`."""
        return np.exp(self.predict_log_proba(X))

    @by_partition
    def predict_log_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The logarithm of `predict_proba`, shape (n, K)."""
        return self._in_class_order(
            self._link.log_probabilities(self.latent_score(X), self.thresholds_)
        )

    def coef_table(self) -> "pd.DataFrame":
        """A row for each coefficient and threshold, with Wald's test and 95% interval."""
        import pandas as pd

        check_is_fitted(self, "thresholds_")
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(self.coef_))])
        boundaries = [f"{low}|{high}" for low, high in pairwise(self.order_.tolist())]
        estimates = np.concatenate([self.coef_, self.thresholds_])
        errors = np.concatenate(self._information.standard_errors())
        columns = wald_columns(estimates, errors)
        return pd.DataFrame(columns, index=[*names, *boundaries])
