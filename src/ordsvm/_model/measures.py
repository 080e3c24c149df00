"""Measures of quality: of predicted levels, of probabilities and of scores.

A confusion table has the true ranks down and the predicted ranks across, and holds weights. The
measures of a table also take a stack of them, and then give an array.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ordsvm._columns.weights import effective_rows
from ordsvm._errors import InputError, as_input_error

Confusion = NDArray[Any]
_Z_95 = 1.959964


def confusion(
    true_ranks: NDArray[np.intp],
    predicted_ranks: NDArray[np.intp],
    n_levels: int,
    sample_weight: ArrayLike | None = None,
) -> Confusion:
    """The (K, K) table of row counts, or of summed weights."""
    n_rows = len(true_ranks)
    if n_rows != len(predicted_ranks):
        raise InputError(
            f"There are {n_rows:,} true labels but {len(predicted_ranks):,} predictions."
        )
    if n_rows == 0:
        raise InputError("There are no rows to evaluate.")
    weights = None if sample_weight is None else checked_weights(sample_weight, n_rows)
    cells = np.asarray(true_ranks, dtype=np.intp) * n_levels + predicted_ranks
    return np.bincount(cells, weights, minlength=n_levels**2).reshape(n_levels, n_levels)


def rank_mae(table: Confusion) -> Any:
    """The mean number of levels between truth and prediction. Lower is better."""
    return _ratio(_total(table * _distances(table)), _total(table))


def macro_mae(table: Confusion) -> Any:
    """Rank MAE within each true level, averaged over the levels that have rows."""
    totals = table.sum(axis=-1)
    errors = (table * _distances(table)).sum(axis=-1)
    return _ratio(_ratio(errors, totals).sum(axis=-1), np.count_nonzero(totals, axis=-1))


def accuracy(table: Confusion) -> Any:
    """The share of rows predicted exactly."""
    return _share_within(table, 0)


def within_one_accuracy(table: Confusion) -> Any:
    """The share of rows predicted at most one level off."""
    return _share_within(table, 1)


def quadratic_weighted_kappa(table: Confusion) -> Any:
    """Cohen's kappa with squared rank distances: 1 is perfect, 0 is chance or a constant."""
    shares = table / _total(table)[..., None, None]
    penalties = _distances(table) ** 2
    by_chance = np.vecdot(shares.sum(axis=-1) @ penalties, shares.sum(axis=-2))
    return _ratio(by_chance - _total(shares * penalties), by_chance)


def kendall_tau(table: Confusion) -> Any:
    """Kendall's tau-b, from -1 to 1. It is 0 if truth or prediction is constant."""
    shares = table / _total(table)[..., None, None]
    ranks = np.arange(table.shape[-1])
    signs = np.sign(ranks[:, None] - ranks).astype(float)
    concordance = _total(shares * (signs @ shares @ signs.T))
    true_untied, predicted_untied = (
        np.vecdot(margin @ np.abs(signs), margin)
        for margin in (shares.sum(axis=-1), shares.sum(axis=-2))
    )
    scale = np.sqrt(true_untied * predicted_untied)
    return _ratio(np.clip(concordance, -scale, scale), scale)


MEASURES: dict[str, Callable[[Confusion], Any]] = {
    "rank_mae": rank_mae,
    "macro_mae": macro_mae,
    "accuracy": accuracy,
    "within_one_accuracy": within_one_accuracy,
    "quadratic_weighted_kappa": quadratic_weighted_kappa,
    "kendall_tau": kendall_tau,
}
LOWER_IS_BETTER = frozenset({"rank_mae", "macro_mae"})


def precision_and_recall(table: Confusion, positive_rank: int) -> dict[str, Any]:
    """Those of one level, by name. Each is NaN if it has no rows to be a share of."""
    hits = table[..., positive_rank, positive_rank]
    with np.errstate(invalid="ignore"):
        return {
            "precision": hits / table[..., :, positive_rank].sum(axis=-1),
            "recall": hits / table[..., positive_rank, :].sum(axis=-1),
        }


def trials_of_precision_and_recall(
    ranks: Any, predicted: Any, weights: Any, positive_rank: int, are_counts: bool
) -> dict[str, float]:
    """By name, how many equally weighted cases each of the two is a share of."""

    def n_cases(is_counted: Any) -> float:
        total = float(weights @ is_counted)
        return total if are_counts or not total else effective_rows(weights[is_counted])

    return {
        "precision": n_cases(predicted == positive_rank),
        "recall": n_cases(ranks == positive_rank),
    }


def at_least_wilson(ends: Iterable[float], share: float, n_trials: float) -> list[float]:
    """A share's 95% interval, widened to Wilson's where that reaches further.

    Resampling finds no spread in a share of 0 or 1, and too little in a share of a few rows.
    """
    pull = _Z_95**2 / n_trials
    centre = (share + pull / 2) / (1 + pull)
    half_width = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    all_ends = [*ends, share, centre - half_width, centre + half_width]
    return [float(max(min(all_ends), 0.0)), float(min(max(all_ends), 1.0))]


def auc_of(gini: Any) -> Any:
    """The area under the ROC curve, from Somers' D of two levels. A tie counts as half."""
    return (1 + gini) / 2


def range_of(name: str) -> tuple[float, float]:
    """The least and the most that a measure can be."""
    if name == "mean_cost":
        return -np.inf, np.inf
    if name == "range_width":
        return 1.0, np.inf
    if name in ("quadratic_weighted_kappa", "kendall_tau", "somers_d"):
        return -1.0, 1.0
    if name in LOWER_IS_BETTER or name == "log_loss":
        return 0.0, np.inf
    return 0.0, 1.0


def log_losses(ranks: NDArray[np.intp], probabilities: Any) -> NDArray[np.float64]:
    """A level that was given no probability costs 36, as in scikit-learn."""
    of_true_level = probabilities[np.arange(len(ranks)), ranks]
    return np.asarray(-np.log(np.maximum(of_true_level, np.finfo(np.float64).eps)))


def ranked_probability_scores(ranks: NDArray[np.intp], probabilities: Any) -> NDArray[np.float64]:
    """Each row's mean squared error of P(level ≤ k), over the boundaries k."""
    is_up_to = ranks[:, None] <= np.arange(probabilities.shape[1] - 1)
    return np.asarray(((probabilities.cumsum(axis=1)[:, :-1] - is_up_to) ** 2).mean(axis=1))


def somers_d(ranks: NDArray[np.intp], scores: Any, weights: Any) -> float:
    """Concordant less discordant pairs, as a share of the pairs of rows whose levels differ."""
    return float(np.nan_to_num(discrimination(ranks, scores, weights, int(ranks.max()) + 1)[0]))


def discrimination(ranks: NDArray[np.intp], scores: Any, weights: Any, n_levels: int) -> Any:
    """Somers' D, followed by the Kolmogorov–Smirnov distance at each boundary.

    A figure is NaN if one of its sides has no rows.
    """
    order = np.argsort(scores)
    ranks, scores, weights = ranks[order], scores[order], weights[order]
    score_codes = np.append(0, np.cumsum(scores[1:] != scores[:-1]))
    masses_by_level = (
        np.bincount(score_codes, weights * (ranks == rank)) for rank in range(n_levels)
    )
    return discrimination_of(masses_by_level, np.bincount(score_codes, weights))


def discrimination_of(masses_by_level: Iterable[Any], total_masses: Any) -> Any:
    """As `discrimination`, from each level's weight at each score and the sum over the levels.

    The scores rise along the last axis. Any axes before it hold separate samples.
    """
    all_up_to = total_masses.cumsum(axis=-1)
    n_all = all_up_to[..., -1]
    lower_up_to = np.zeros(total_masses.shape)  # the weight of the lower levels, up to each score
    net_concordant, n_pairs, distances = 0.0, 0.0, []
    with np.errstate(divide="ignore", invalid="ignore"):
        for rank, masses in enumerate(masses_by_level):
            level_up_to = masses.cumsum(axis=-1)
            if rank > 0:
                n_lower = lower_up_to[..., -1]
                n_higher = n_all - n_lower
                gaps = lower_up_to - all_up_to * (n_lower / n_all)[..., None]
                distance = np.abs(gaps).max(axis=-1) * n_all / n_lower / n_higher
                distances.append(np.where(n_higher > 1e-12 * n_lower, distance, np.nan))

                # These are the pairs of a row of this level and a row of a lower level.
                new_pairs = level_up_to[..., -1] * n_lower
                concordant_or_tied = np.einsum("...i,...i", masses, lower_up_to)
                concordant = np.einsum("...i,...i", masses[..., 1:], lower_up_to[..., :-1])
                net_concordant = net_concordant + (concordant_or_tied + concordant) - new_pairs
                n_pairs = n_pairs + new_pairs
            lower_up_to += level_up_to
        return np.stack([np.divide(net_concordant, n_pairs), *distances], axis=-1)


def summarize(table: Confusion) -> dict[str, float]:
    """Every measure, by name."""
    return {name: measure(table) for name, measure in MEASURES.items()}


def always_the_median(table: Confusion) -> Confusion:
    """The table that the same rows would give if their median level were always predicted."""
    totals, constant = table.sum(axis=1), np.zeros_like(table)
    constant[:, np.searchsorted(totals.cumsum(), totals.sum() / 2)] = totals
    return constant


def _distances(table: Confusion) -> NDArray[np.intp]:
    ranks = np.arange(table.shape[-1], dtype=np.intp)
    distances: NDArray[np.intp] = np.abs(ranks[:, None] - ranks)
    return distances


def _share_within(table: Confusion, n_levels_off: int) -> Any:
    is_near = _distances(table) <= n_levels_off
    near, far = table[..., is_near].sum(axis=-1), table[..., ~is_near].sum(axis=-1)
    return _ratio(near, near + far)  # summed apart, so that rounding cannot take it above 1


def _total(table: Confusion) -> Any:
    return table.sum(axis=(-2, -1))


def _ratio(numerator: Any, denominator: Any) -> Any:
    """It is 0 where the denominator is, and a plain float for one table."""
    ratio = numerator / np.where(denominator > 0, denominator, np.inf) + 0.0
    return ratio if ratio.ndim else float(ratio)


def checked_weights(sample_weight: ArrayLike, n_rows: int) -> NDArray[np.float64]:
    with as_input_error():
        weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight must hold one weight for each of {n_rows:,} rows, "
            f"but has shape {weights.shape}."
        )
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError("sample_weight must be finite, not negative, and not all zero.")
    return weights
