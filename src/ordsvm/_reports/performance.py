"""How well a model predicts rows whose levels are known.

`Performance` is the one place where measures, curves and cut-offs are worked out. Its rows are
either those that training held out, which this module reads from the model, or a new table's, which
`evaluation` reads. Both are measured under the decision rule that the model now has.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ordsvm._model import measures
from ordsvm._model.approval import is_worse_end_in_doubt
from ordsvm._model.decision import ends_of
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.held_out import HeldOut
from ordsvm._model.threshold_model import Predictions
from ordsvm._records import Floats, Indices
from ordsvm._reports.wording import sides_of_boundary

_ROWS_AT_ONCE = 20_000  # Their probabilities fit in the processor's cache.
_RELIABILITY_BINS = 10
_FEWEST_IN_RELIABILITY_BIN = 10
_CURVE_POINTS = 400
_APPROVAL_RATES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])


class Reliability(NamedTuple):
    """For bins of similar probabilities: their mean, and how often the event came true."""

    stated: Floats
    observed: Floats


class RiskCurves(NamedTuple):
    """The shares of all, of bad and of good rows, as rows are taken from the riskiest on."""

    of_all: Floats
    of_bad: Floats
    of_good: Floats
    bad_rate: float
    roc_area: float


def are_high_levels_worse(fitted: FittedModel) -> bool:
    """They count as the worse unless the model says otherwise."""
    return fitted.worse != "low"


def positive_rank(fitted: FittedModel) -> int:
    """Of two levels, the one that precision and recall are for: the worse, or else the higher.

    Points take the lower level for the worse unless told otherwise. That counts here wherever
    `approve` would accept it.
    """
    lower_share = fitted.profile.levels[0] if fitted.profile else 1.0
    return 1 if are_high_levels_worse(fitted) or is_worse_end_in_doubt(fitted, lower_share) else 0


def worse_and_better_levels(fitted: FittedModel) -> tuple[str, str]:
    """The two sides of the model's boundary, in words."""
    lower, upper = sides_of_boundary(fitted)
    return (upper, lower) if are_high_levels_worse(fitted) else (lower, upper)


@dataclass(frozen=True, eq=False)
class Performance:
    """A model's predictions for some rows, beside the rows' true ranks and their weights.

    The baseline always answers the median level, which is the constant with the lowest MAE.
    """

    fitted: FittedModel
    predictions: Predictions
    ranks: Indices
    weights: Floats

    @classmethod
    def on_record(cls, fitted: FittedModel, record: HeldOut) -> Self:
        return cls(fitted, record.predictions(fitted), record.true_ranks, record.row_weights)

    @property
    def n_rows(self) -> int:
        return len(self.ranks)

    @property
    def n_levels(self) -> int:
        return len(self.fitted.scale)

    @property
    def scores(self) -> Floats:
        return self.predictions.scores

    @cached_property
    def predicted(self) -> Indices:
        return self.predictions.ranks()

    @cached_property
    def probabilities(self) -> Floats:
        return self.predictions.probabilities()

    @cached_property
    def confusion(self) -> measures.Confusion:
        return measures.confusion(self.ranks, self.predicted, self.n_levels, self.weights)

    @cached_property
    def losses(self) -> dict[str, Floats]:
        """Each row's value of the measures that are means over rows, by the measure's name."""
        log_losses, squared_errors, _, *range_ends = self._row_statistics
        losses = {"log_loss": log_losses, "ranked_probability_score": squared_errors}
        if (costs := self.fitted.rule.stated_costs) is not None:
            losses["mean_cost"] = costs[self.ranks, self.predicted]
        if range_ends:
            low, high = range_ends
            is_covered = (low <= self.ranks) & (self.ranks <= high)
            losses["range_coverage"] = is_covered.astype(np.float64)
            losses["range_width"] = high - low + 1
        return losses

    @property
    def expected_ranks(self) -> Floats:
        return np.asarray(self._row_statistics[2])

    @property
    def ranking(self) -> Floats:
        """What orders the rows: the score or, if more than the score moves, the expected level."""
        return self.scores if self.fitted.is_parallel else self.expected_ranks

    @cached_property
    def _row_statistics(self) -> Floats:
        """Each row's log loss, ranked probability score, expected rank and any range's two ends."""
        floors, batches = self.fitted.range_floors, []
        for start in range(0, self.n_rows, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            ranks, probabilities = self.ranks[rows], self.predictions[rows].probabilities()
            statistics: list[Any] = [
                measures.log_losses(ranks, probabilities),
                measures.ranked_probability_scores(ranks, probabilities),
                sum(rank * chances for rank, chances in enumerate(probabilities.T)),
            ]
            if floors is not None:
                statistics += ends_of(probabilities, self.predicted[rows], floors)
            batches.append(np.array(statistics))
        return np.hstack(batches)

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.weights))

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The count of rows, the measures of the predicted levels, and those of probabilities.

        Two levels have further measures. One that these rows do not define is left out.
        """
        metrics = {
            "rows": self.n_rows,
            **measures.summarize(self.confusion),
            "ranked_probability_score": self.mean(self.losses["ranked_probability_score"]),
        }
        if self.n_levels > 2:
            somers_d = measures.somers_d(self.ranks, self.expected_ranks, self.weights)
            return metrics | {"somers_d": somers_d}
        of_two_levels = self.two_level_measures(self.weights, self.confusion)
        defined = {name: value for name, value in of_two_levels.items() if not np.isnan(value)}
        return metrics | {"somers_d": 0.0} | defined

    def two_level_measures(self, weights: Floats, confusion: Floats) -> dict[str, float]:
        """By name, were the rows to have these weights and this table. NaN means undefined."""
        cells = self._cells_by_level_and_ranking
        masses = np.bincount(cells, weights, 2 * (cells.max() // 2 + 1)).reshape(-1, 2).T
        gini, ks = measures.discrimination_of(masses, masses.sum(axis=0))
        values = {"auc": measures.auc_of(gini), "somers_d": gini, "ks_1": ks}
        values |= measures.precision_and_recall(confusion, positive_rank(self.fitted))
        return {name: float(value) for name, value in values.items()}

    @cached_property
    def _cells_by_level_and_ranking(self) -> Indices:
        """Each row's cell in a table with a line for each distinct `ranking` and two columns."""
        return 2 * np.unique(self.ranking, return_inverse=True)[1] + self.ranks

    @cached_property
    def baseline_metrics(self) -> dict[str, float]:
        return measures.summarize(measures.always_the_median(self.confusion))

    @property
    def median_rank(self) -> int:
        return int(measures.always_the_median(self.confusion).sum(axis=0).argmax())

    @property
    def error_saved(self) -> float:
        """The share of the baseline's MAE that the model avoids."""
        baseline = self.baseline_metrics["rank_mae"]
        return 1 - self.metrics["rank_mae"] / baseline if baseline else 0.0

    @cached_property
    def errors_of_shares(self) -> Floats:
        """Each row's ranked probability score, were its probabilities the levels' shares."""
        totals = np.bincount(self.ranks, self.weights, self.n_levels)
        return measures.ranked_probability_scores(self.ranks, totals[None, :] / totals.sum())

    @property
    def has_skill(self) -> bool:
        """Whether the probabilities beat the levels' shares, by more than a standard error."""
        gains = self.errors_of_shares - self.losses["ranked_probability_score"]
        shares = self.weights / self.weights.sum()
        mean_gain = shares @ gains
        standard_error = np.sqrt(shares**2 @ (gains - mean_gain) ** 2)
        return bool(mean_gain > standard_error + 1e-12)

    @property
    def confidence(self) -> float:
        """The mean probability given to the predicted level."""
        return self.mean(self.probabilities[np.arange(self.n_rows), self.predicted])

    def reliability_of_levels(self) -> Reliability:
        """That of the probabilities of having exactly a level."""
        came_true = self.ranks[:, None] == np.arange(self.n_levels)
        return _reliability(self.probabilities, came_true, self.weights)

    def reliability_by_decile(self) -> Reliability:
        """That of the positive level's probability. If it is rare, even bins would be empty."""
        rank = positive_rank(self.fitted)
        chances = self.probabilities[:, rank]
        n_bins = np.clip(self.n_rows // (2 * _FEWEST_IN_RELIABILITY_BIN), 1, _RELIABILITY_BINS)
        bins = np.quantile(chances, np.arange(1, n_bins) / n_bins).searchsorted(chances)
        return _reliability(chances[:, None], self.ranks[:, None] == rank, self.weights, bins)

    def reliability_of_tails(self) -> Reliability:
        """That of the probabilities of having a level or a higher one."""
        at_least = 1 - self.probabilities.cumsum(axis=1)[:, :-1]
        came_true = self.ranks[:, None] >= np.arange(1, self.n_levels)
        return _reliability(at_least, came_true, self.weights)

    @property
    def _is_bad(self) -> Any:
        """Whether each row lies on the worse side of the model's boundary."""
        return (self.ranks > self.fitted.boundary) == are_high_levels_worse(self.fitted)

    @cached_property
    def risk_curves(self) -> RiskCurves | None:
        """The ROC and CAP curves, or None unless there are both bad and good rows."""
        fitted = self.fitted
        if fitted.is_parallel:
            heights = self.scores
        else:
            heights = self.probabilities[:, fitted.boundary + 1 :].sum(axis=1)
        safety = -heights if are_high_levels_worse(fitted) else heights
        positions = np.unique(safety, return_inverse=True)[1]
        bad = np.append(0, np.bincount(positions, self.weights * self._is_bad).cumsum())
        good = np.append(0, np.bincount(positions, self.weights * ~self._is_bad).cumsum())
        if not (bad[-1] and good[-1]):
            return None
        total = bad[-1] + good[-1]
        of_all, of_bad, of_good = (bad + good) / total, bad / bad[-1], good / good[-1]
        area = float(np.trapezoid(of_bad, of_good))
        drawn = np.unique(np.linspace(0, len(bad) - 1, _CURVE_POINTS).astype(np.intp))
        return RiskCurves(of_all[drawn], of_bad[drawn], of_good[drawn], bad[-1] / total, area)

    def cutoffs(self) -> list[dict[str, Any]] | None:
        """What the model's cut-off and some others would approve and decline, strictest first.

        It is None unless the model knows its worse end, and decides by its score alone. As in
        `configure`, a total on a cut-off takes the lower level.
        """
        fitted, weights, scale = self.fitted, self.weights, self.fitted.points_scale
        if not (fitted.is_parallel and (fitted.policy.scaling or fitted.policy.worse)):
            return None
        if is_worse_end_in_doubt(fitted, weights @ self._is_bad / weights.sum()):
            return None
        approves_low_scores = are_high_levels_worse(fitted)
        rates = _APPROVAL_RATES if approves_low_scores else 1 - _APPROVAL_RATES
        quantiles = np.quantile(self.scores, rates, weights=weights, method="inverted_cdf")
        is_whole = scale.has_whole_terms or abs(scale.factor) > 5
        candidates = scale.points(quantiles).round(0 if is_whole else 3).tolist()
        limits = fitted.point_limits
        of_model = [] if limits is None else [float(limits[fitted.boundary])]
        cutoffs = sorted(
            {*candidates, *of_model}, key=scale.scores, reverse=not approves_low_scores
        )

        scores, bad_weights, lines = scale.rounded(self.scores), weights * self._is_bad, []
        for cutoff in cutoffs:
            is_approved = (scores <= scale.scores(cutoff)) == approves_low_scores
            bad_declined = bad_weights @ ~is_approved
            lines.append(
                {
                    "cutoff": cutoff,
                    "is_the_models": cutoff in of_model,
                    "approval_rate": _ratio(weights @ is_approved, weights.sum()),
                    "bad_rate": _ratio(bad_weights @ is_approved, weights @ is_approved),
                    "bad_rate_of_declined": _ratio(bad_declined, weights @ ~is_approved),
                    "bad_declined": _ratio(bad_declined, bad_weights.sum()),
                }
            )
        return lines


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _reliability(
    probabilities: Floats,
    came_true: NDArray[np.bool_],
    weights: Floats,
    bins: Indices | None = None,
) -> Reliability:
    """`probabilities` and `came_true` have shape (rows, events), and all events are pooled.

    By default the bins are of even width.
    """
    if bins is None:
        scaled = np.clip(probabilities * _RELIABILITY_BINS, 0, _RELIABILITY_BINS - 1)
        bins = scaled.astype(np.intp).ravel()
    weights = np.repeat(weights, probabilities.shape[1])
    totals = np.bincount(bins, weights)
    is_kept = (np.bincount(bins) >= _FEWEST_IN_RELIABILITY_BIN) & (totals > 0)

    def means_by_bin(values: NDArray[Any]) -> Floats:
        return np.asarray(np.bincount(bins, weights * values.ravel())[is_kept] / totals[is_kept])

    return Reliability(means_by_bin(probabilities), means_by_bin(came_true))


def held_out_performance(fitted: FittedModel) -> Performance | None:
    """None if no rows were held out, or if the model's file is too old to have them."""
    if fitted.held_out is None:
        return None
    return Performance.on_record(fitted, fitted.held_out.reported(fitted))


def training_view(fitted: FittedModel) -> dict[str, Any]:
    """The training record with the held-out measures, as `Model.training` and `--json` give it."""
    return fitted.training.view() | held_out_measures(fitted)


def held_out_measures(fitted: FittedModel, with_intervals: bool = True) -> dict[str, Any]:
    """The measures under "held_out", with their intervals and those of parts of the rows.

    A key that does not apply to this model is left out.
    """
    if (record := fitted.held_out) is None:
        return _measures_of_older_file(fitted)

    def metrics_by_part(parts: dict[str, HeldOut]) -> dict[str, dict[str, float]]:
        return {name: Performance.on_record(fitted, part).metrics for name, part in parts.items()}

    reported = record.reported(fitted)
    performance = Performance.on_record(fitted, reported)
    result = {
        "held_out": performance.metrics,
        "held_out_intervals": _jackknife_intervals(performance, reported) if with_intervals else {},
        "held_out_by_ids": metrics_by_part(record.by_ids()),
        "held_out_by_repeats": metrics_by_part(record.by_repeats()),
    }
    return {key: value for key, value in result.items() if value}


def _measures_of_older_file(fitted: FittedModel) -> dict[str, Any]:
    """Formats 1 to 3 store measures but no rows. Those of levels hold only for the median rule."""
    stored: dict[str, Any] = msgspec.to_builtins(fitted.training.older_measures or {})
    if len(fitted.scale) == 2 and "somers_d" in stored.get("held_out", {}):
        stored["held_out"]["auc"] = measures.auc_of(stored["held_out"]["somers_d"])
    if fitted.rule.kind == "median":
        return stored
    return {
        key: {name: value for name, value in stored[key].items() if name not in measures.MEASURES}
        for key in ("held_out", "held_out_intervals")
        if key in stored
    }


def _jackknife_intervals(performance: Performance, record: HeldOut) -> dict[str, list[float]]:
    """95% intervals, by a jackknife over blocks of rows that keep groups and moments whole."""
    from scipy.special import stdtrit  # SciPy is slow to import.

    blocks, block_of_row = np.unique(record.blocks, return_inverse=True)
    if (n_blocks := len(blocks)) < 2:
        return {}
    ranks, predicted, weights = performance.ranks, performance.predicted, performance.weights
    replicates = _measures_without_each_block(performance, block_of_row)
    n_trials = {}
    if performance.n_levels == 2:
        n_trials = measures.trials_of_precision_and_recall(
            ranks, predicted, weights, positive_rank(performance.fitted), record.are_counts
        )
    # A measure that is undefined without one of the blocks gets NaN.
    names = [name for name in replicates if name in performance.metrics]
    errors = np.sqrt(n_blocks - 1) * np.std([replicates[name] for name in names], axis=1)
    if record.is_cross_validated:
        # Each row also teaches the other folds' models, which ties their errors together in a
        # small table (Bates, Hastie and Tibshirani 2024). The factor was set by simulation.
        # Copies of a row teach nothing more, so they count once.
        has_copies = record.groups_are_copies
        n_distinct = len(np.unique(np.asarray(record.groups))) if has_copies else len(record)
        errors *= 1 + 4 / np.sqrt(n_distinct)
    # Even if no row was predicted wrongly, the interval leaves room for one error.
    half_widths = np.maximum(stdtrit(n_blocks - 1, 0.975) * errors, 1 / len(record))
    intervals = {}
    for name, half_width in zip(names, half_widths, strict=True):
        value = performance.metrics[name]
        ends = np.clip([value - half_width, value + half_width], *measures.range_of(name))
        ends = ends[~np.isnan(ends)].tolist()
        if name in n_trials:
            ends = measures.at_least_wilson(ends, value, n_trials[name])
        if ends:
            intervals[name] = ends
    if "auc" in intervals:  # The two must agree, also where the room for one error sets them.
        intervals["somers_d"] = [2 * end - 1 for end in intervals["auc"]]
    return intervals


def _measures_without_each_block(performance: Performance, block_of_row: Indices) -> dict[str, Any]:
    """Each measure by name, with a value for each block that is left out."""
    n_levels, weights = performance.n_levels, performance.weights
    n_blocks = block_of_row.max() + 1
    is_other_block = 1 - np.eye(n_blocks)

    def sums_without(values: Floats) -> Floats:
        return is_other_block @ np.bincount(block_of_row, values)

    cells = (block_of_row * n_levels + performance.ranks) * n_levels + performance.predicted
    by_block = np.bincount(cells, weights, n_blocks * n_levels**2).reshape(n_blocks, -1)
    confusions = (is_other_block @ by_block).reshape(n_blocks, n_levels, n_levels)
    values: dict[str, Any] = measures.summarize(confusions)
    squared_errors = performance.losses["ranked_probability_score"]
    values["ranked_probability_score"] = sums_without(weights * squared_errors) / sums_without(
        weights
    )
    if n_levels == 2:
        of_two_levels = [
            performance.two_level_measures(weights * (block_of_row != block), confusion)
            for block, confusion in enumerate(confusions)
        ]
        values |= {name: [row[name] for row in of_two_levels] for name in of_two_levels[0]}
    return values
