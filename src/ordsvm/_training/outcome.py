"""What a training run ends with: the model, the profile of its training rows, and its warnings."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from ordsvm._columns.cores import map_on_cores
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.values import Categories, Numbers, Values
from ordsvm._io.text import listed
from ordsvm._model.decision import independent_units
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.profile import Histogram, Profile, evenly_spread
from ordsvm._model.terms import KernelSum
from ordsvm._model.threshold_model import Predictions
from ordsvm._records import Floats, Indices
from ordsvm._reports.explanation import (
    mean_contributions,
    training_importance,
    with_centred_kernels,
)
from ordsvm._reports.performance import Performance, held_out_performance
from ordsvm._training.families.directions import opposed
from ordsvm._training.families.family import Candidate
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.search.folds import sample
from ordsvm._training.search.selection import Choice
from ordsvm._warning import warn

_ROWS_TO_PROFILE = 20_000
# A large kernel is slow to score, so it gets fewer rows. Drift rests on its held-out scores.
_KERNEL_VALUES_TO_PROFILE, _FEWEST_ROWS_TO_PROFILE = 4_000_000, 1000
_ROWS_TO_TEST_DIRECTIONS = 20_000


@dataclass(frozen=True, eq=False)
class Outcome:
    fitted: FittedModel
    dataset: Dataset

    @cached_property
    def held_out(self) -> Performance | None:
        """None if the table has too few rows, groups or moments to split."""
        return held_out_performance(self.fitted)


def outcome_of(fitted: FittedModel, dataset: Dataset) -> Outcome:
    fitted = with_centred_kernels(fitted, dataset.values, dataset.weights)
    return Outcome(replace(fitted, profile=_profile(fitted, dataset)), dataset)


def _profile(fitted: FittedModel, learned: Dataset) -> Profile:
    """A summary of the training rows, with which explanations and drift compare new ones.

    Rows that the fit left out for a missing value count too, since new tables will have such rows.
    """
    dataset = learned.with_incomplete or learned
    weights, groups = dataset.weights, _related_rows(dataset)
    are_counts = dataset.weight_kind == "counts"

    def histogram_of(name: str) -> Histogram:
        histogram = Histogram.of(dataset.values[name], weights, groups, are_counts)
        if not learned.with_incomplete:
            return histogram
        unlearned = _unlearned_share(dataset.values[name], weights, learned.values[name])
        return structs.replace(histogram, unseen=min(histogram.unseen + unlearned, 1.0))

    by_column = map_on_cores(histogram_of, fitted.names, len(weights))
    histograms = dict(zip(fitted.names, by_column, strict=True))

    n_support = max((len(x.coef) for x in fitted.terms if isinstance(x, KernelSum)), default=1)
    n_affordable = _KERNEL_VALUES_TO_PROFILE // n_support
    n_scored = int(np.clip(n_affordable, _FEWEST_ROWS_TO_PROFILE, _ROWS_TO_PROFILE))
    scored = sample(dataset, n_scored, 0, is_by_time=False)
    sums = np.array(fitted.unrounded.sums(scored.values))
    # Over the rows that were learned, a centred kernel's mean contributions are zero, and so are
    # those of a term of one column.
    uncentred = [
        term
        for term in fitted.merged_terms
        if learned.with_incomplete or (len(term.columns) > 1 and not isinstance(term, KernelSum))
    ]
    return Profile(
        np.bincount(learned.ranks, learned.weights, len(learned.scale)) / learned.weights.sum(),
        Histogram.of(Numbers(sums[0]), scored.weights, _related_rows(scored)),
        histograms,
        sums[:, _typical_rows(fitted, sums, scored.weights)].ravel(),
        float(np.average(sums[0], weights=scored.weights)),
        mean_contributions(uncentred, scored.values, scored.weights, _ROWS_TO_PROFILE // 4),
        n_cases=independent_units(weights, None, are_counts),
        n_groups=None if groups is None else independent_units(weights, groups),
        importance=training_importance(fitted, learned.values, learned.weights),
    )


def _typical_rows(fitted: FittedModel, sums: Floats, weights: Floats) -> Indices:
    """A few rows that have the scores, and the predicted levels, in the same shares as all do."""
    if len(sums) == 1:
        return evenly_spread(sums[0], weights)
    # The score alone does not decide the level, so the rows go by level, and then by score.
    order = np.lexsort((sums[0], Predictions.of_sums(fitted, sums).ranks()))
    return order[evenly_spread(np.arange(len(order), dtype=float), weights[order])]


def _unlearned_share(values: Values, weights: Floats, learned: Values) -> float:
    """The share of rows in categories that only incomplete rows have.

    Such a category is unknown to the model, but a new table that has it has not drifted.
    """
    if not (isinstance(learned, Categories) and isinstance(values, Categories)):
        return 0.0
    is_unknown = ~np.isin(values.names, [*learned.names[np.unique(learned.codes)], ""])
    return float(np.average(is_unknown[values.codes], weights=weights))


def _related_rows(dataset: Dataset) -> Indices | None:
    """Codes of groups. The cells of a weighted table share a fold too, but are not related."""
    if dataset.groups is None or (dataset.clusters is None and dataset.weight_kind is not None):
        return None
    return np.unique(dataset.groups, return_inverse=True)[1]


def warn_of_opposition(dataset: Dataset, settings: Settings, candidate: Candidate) -> None:
    """Fit once more without the stated directions, to see whether the data contradict them."""
    if not settings.directions:
        return
    sampled = sample(dataset, _ROWS_TO_TEST_DIRECTIONS, 0)
    undirected = replace(settings, increasing=(), decreasing=())
    terms = candidate.family(Rows(sampled), undirected).fit(candidate, is_rough=True).terms
    if columns := opposed(terms, settings, sampled):
        warn(
            f"The data go strongly against the direction stated for {listed(columns)}. The "
            "model keeps it, at a cost in accuracy. Check the direction and the values' coding.",
        )


def warn_of_shortfalls(outcome: Outcome, rows: Rows, settings: Settings, choice: Choice) -> None:
    """Say where the run did less than the user may expect of it."""
    fitted = outcome.fitted
    if fitted.held_out is None and not settings.is_fixed:
        warn(
            "There are too few rows, groups or moments to hold any out. So nothing was searched "
            "for or tested, and the model is the simplest, at its usual settings."
        )
    if 0 < choice.n_learned < rows.n_rows / 2:
        warn(
            f"The held-out scores are those of a fit to {choice.n_learned:,} rows. The model "
            f"learned from {rows.n_rows:,}, so it may do better. Test it with `evaluate`."
        )
    if choice.was_cut_short:
        warn("The time budget ended the search early. More time may find a better model.")
    # A family that validates itself takes landmarks where held-out rows show that they serve.
    n_landmarks = fitted.training.landmarks
    if n_landmarks and not choice.entry[0].family.validates_itself:
        warn(
            f"An exact kernel fit on {rows.n_rows:,} rows would take too long, so the model is an "
            f"approximation on {n_landmarks:,} landmarks. For the exact one, name the method, set "
            "no time budget and use no cluster."
        )
    if not fitted.training.converged and rows.dataset.groupings:
        warn(
            "The fit did not converge, so its estimates, errors and tests cannot be trusted. Try "
            "fewer terms or random intercepts, or merge rare levels and categories."
        )
    elif not fitted.training.converged:
        warn("The final fit stopped short of its optimum. A lower C makes it easier.")


def warn_of_one_level(outcome: Outcome, settings: Settings) -> None:
    """Say if the model's decision rule gives all the training rows the same level."""
    fitted = outcome.fitted
    if not settings.is_stated and (rank := _only_rank(fitted, outcome.dataset)) is not None:
        warn(_one_level_message(outcome, fitted.scale.levels.tolist()[rank]))


def _only_rank(fitted: FittedModel, dataset: Dataset) -> int | None:
    """The rank that the model predicts for the training rows, if they all get the same one."""
    for size in 500, 5000:  # the small sample nearly always shows two levels
        predicted = fitted.predictions(sample(dataset, size, 0).values).ranks()
        if np.ptp(predicted):
            return None
    return int(predicted[0])


def _one_level_message(outcome: Outcome, level: object) -> str:
    if outcome.held_out and outcome.held_out.has_skill:
        rule = outcome.fitted.rule
        reasons = {
            "median": "is their median",
            "cost": "has the least expected cost",
            "cutoffs": "is what the stored cut-offs give",
        }
        reason = f"gives the best {rule.metric}" if rule.metric else reasons[rule.kind]
        metrics = outcome.held_out.metrics
        name, title = ("auc", "the AUC") if "auc" in metrics else ("somers_d", "Somers' D")
        return (
            f"The predicted level is {level!r} for the training rows, since that {reason}. "
            f"The model's score and probabilities do tell rows apart ({title} is "
            f"{metrics[name]:.2f} on held-out rows), so decide by those: "
            "ordsvm configure stores a cost or cut-offs."
        )
    return (
        f"The model is a constant: it gives the level {level!r} to the training rows. Their "
        "columns say too little; or try another method or loss, or weights for rare levels."
    )
