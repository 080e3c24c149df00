"""Choose a model: search, test the finalists on about all the rows, and calibrate the winner."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.values import Documents, SparseRows, Vectors
from ordsvm._errors import InputError
from ordsvm._model.training_record import Tried
from ordsvm._records import Floats, Indices
from ordsvm._solvers.calibration import Calibration, Outcomes, calibrate, fit_slope
from ordsvm._training.families.family import Candidate, Family, family_named
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.search.folds import (
    Split,
    blocks,
    hold_out,
    sample_among,
    splits,
    with_repeats_tested,
)
from ordsvm._training.search.stages import (
    Families,
    Search,
    enter_families,
    final_round,
    try_moving_thresholds,
    try_variants,
    tune_contenders,
)
from ordsvm._training.search.trials import (
    FOLDS_AT_ONCE,
    Entry,
    Trial,
    Trials,
    ValidationResult,
    simplest_of_best,
)

SEARCHED_ROWS = 8000  # a table that is much longer is first searched on a sample of this size
_N_FOLDS = 6
_FEWER_FOLDS = 3  # for a refit that has so many rows in all, and so many for each feature:
_ROWS_FOR_FEWER_FOLDS, _ROWS_PER_FEATURE_FOR_FEWER_FOLDS = 1000, 50
_CELLS_PER_SECOND = 100_000  # rows × levels that a search can take, for each second it is given
_STILL_IN_REACH = 0.15  # a simple family this far behind on a sample may yet win on all rows
_EXACT_COST = 2.5  # of a final fit, in rough fits to as many rows
_SVM_SLOPE = 2.0  # about what the margin of an SVM is worth, in log odds

OnFit = Callable[[Candidate, int], None]  # takes the number of rows that are being searched


class HeldOutFold(NamedTuple):
    """The predictions for some tested rows, whose indices among all tested rows are `rows`.

    `cuts` are in logits too, and have shape (rows, boundaries). If the model is calibrated,
    `winner_scores` are the rows' uncalibrated scores from the finalist that wins on all rows.
    """

    rows: Indices
    logits: Floats
    cuts: Floats
    winner_scores: Floats | None = None


@dataclass(frozen=True, eq=False)
class Choice:
    """What to fit to all the rows, and what the search learned on the way."""

    entry: Entry
    # The families that validated themselves. They have done most of their final fit.
    families: dict[str, Family] = field(default_factory=dict)
    calibration: Calibration | None = None  # if None, the solver's thresholds stay
    slope: float = _SVM_SLOPE  # for the solver's thresholds
    tested: Dataset | None = None
    held_out_folds: Sequence[HeldOutFold] = ()  # the predictions for the `tested` rows
    has_new_id: Any = None  # for each tested row, if the table has ids
    held_out_groups: dict[str, str] | None = None  # as the training record has it
    is_repeat: Any = None  # for each tested row, if the table's groups may recur
    n_learned: int = 0  # the rows that a fold learned from
    tried: list[Tried] = field(default_factory=list)
    n_tried: int = 0
    was_cut_short: bool = False


class _Searches:
    """Makes the searches of one training run, which share its time and report its progress."""

    def __init__(self, settings: Settings, on_fit: OnFit) -> None:
        self.settings, self._on_fit = settings, on_fit
        self.seconds, self._started = settings.max_time or np.inf, time.perf_counter()
        self.made: list[Search] = []

    def deadline(self, share_of_time: float) -> float:
        return float(self._started + share_of_time * self.seconds)

    def new(self, rows: Rows, folds: list[Split], share_of_time: float) -> Search:
        folds = with_repeats_tested(rows.dataset, folds, self.settings.seed)
        on_fit = self._on_fit  # closing over `self` would make a cycle, and keep every fold alive
        trials = Trials(
            rows, folds, self.settings, lambda candidate: on_fit(candidate, rows.n_rows)
        )
        self.made.append(Search(trials, self.seconds, self.deadline(share_of_time)))
        return self.made[-1]


def choose(
    rows: Rows, settings: Settings, on_fit: OnFit = lambda *_: None, given: Entry = ()
) -> Choice:
    """Compare the families on six folds or, if the table is large, on one held-out part of it.

    An entry that is `given` takes the place of the search, and is only tested.
    """
    searches, dataset = _Searches(settings, on_fit), rows.dataset
    families = [] if given else _families_for(rows, settings)
    given = tuple(_without_time_limit(member, rows, settings) for member in given)
    affordable_rows = searches.seconds * _CELLS_PER_SECOND / len(dataset.scale)
    sample_size = int(np.clip(affordable_rows, 1000, SEARCHED_ROWS))
    is_large = rows.n_rows > 1.25 * sample_size or not rows.is_local
    one_split = hold_out(dataset, settings.seed) if is_large else []
    n_folds = _n_folds_for_refit(rows, settings, given) if given else _N_FOLDS
    folds = one_split or splits(dataset, n_folds, settings.seed, latest_share=0.5)
    if not folds:
        candidate = given[0] if given else _first_candidate(families[0], rows, settings)
        return Choice((candidate,), slope=1.0 if settings.keeps_likelihood else _SVM_SLOPE)
    if given:
        result = _tested(searches.new(rows, folds, share_of_time=1), given)
        return replace(_choice_among([result], searches.made), tried=[], n_tried=1)
    if one_split:
        learn, _ = one_split[0]
        sampled = sample_among(dataset, learn, sample_size, settings.seed)
        finalists = _search_large(searches, families, rows, one_split, sampled)
    else:
        finalists = _search_small(searches, families, rows, folds)
    return _choice_among(finalists, searches.made)


def _families_for(rows: Rows, settings: Settings) -> list[type[Family]]:
    """The families that are worth trying on this table, the simplest first."""
    allowed = sorted(map(family_named, settings.methods), key=lambda family: family.complexity)
    if objection := allowed[0].objection(rows.dataset):
        raise InputError(objection)
    suited = [
        family
        for family in allowed
        if family.suits(rows.dataset) and (rows.is_local or family.runs_on_cluster)
    ]
    if any(family.is_made_for(rows.dataset) for family in suited):
        return [family for family in suited if not family.interacts]
    replaced = {name for family in suited for name in family.replaces}
    return [family for family in suited if family.name not in replaced] or allowed


def _first_candidate(family: type[Family], rows: Rows, settings: Settings) -> Candidate:
    """What the family fits when there is no search."""
    return _without_time_limit(family.starts(settings, rows.usual_C)[0], rows, settings)


def _without_time_limit(candidate: Candidate, rows: Rows, settings: Settings) -> Candidate:
    family = candidate.family(rows, settings)
    return family.for_all_rows(candidate, n_trial_rows=1, n_trials=np.inf)


def _n_folds_for_refit(rows: Rows, settings: Settings, given: Entry) -> int:
    """Fewer folds also test every row, but learn from fewer, which shows unless rows are plenty.

    Where training had nothing to choose, a refit keeps its folds, and so gives just its model.
    """
    dataset = rows.dataset
    n_independent = len(dataset.ranks if dataset.groups is None else np.unique(dataset.groups))
    balance = Outcomes.of(dataset.ranks, dataset.weights, len(dataset.scale)).balance
    for_features = _ROWS_PER_FEATURE_FOR_FEWER_FOLDS * rows.encoder(given[0].scaling).width
    are_plenty = n_independent * balance >= max(_ROWS_FOR_FEWER_FOLDS, for_features)
    return _FEWER_FOLDS if are_plenty and not settings.is_fixed else _N_FOLDS


def _tested(search: Search, entry: Entry) -> ValidationResult:
    """The entry on every fold. Only a few folds' matrices are in memory at a time."""
    trials = search.trials
    search.n_folds = len(trials.splits)
    for n_done in range(0, search.n_folds, FOLDS_AT_ONCE):
        for member in entry:
            trials.run(member, n_done + FOLDS_AT_ONCE)
        trials.free_designs()
    return search.result(entry, search.n_folds)


def _search_small(
    searches: _Searches, families: Families, rows: Rows, folds: list[Split]
) -> list[ValidationResult]:
    search = searches.new(rows, folds, share_of_time=0.45)
    enter_families(search, families)
    tune_contenders(search, families)
    try_variants(search, families)
    try_moving_thresholds(search)
    return final_round(search, searches.deadline(0.7))


def _search_large(
    searches: _Searches, families: Families, rows: Rows, one_split: list[Split], sampled: Dataset
) -> list[ValidationResult]:
    """The families that are tuned on a sample send on their best. The rest start on all rows."""
    settings = searches.settings
    on_sample = [family for family in families if family.is_tuned_on_sample]
    on_all = [family for family in families if not family.is_tuned_on_sample]
    # A simple family for long tables holds the other simple ones as special cases.
    has_long_simple = any(not family.interacts for family in on_all)
    if has_long_simple and rows.n_rows > Family.most_tuned_rows and not settings.max_time:
        on_sample = []
    promoted = _best_on_sample(searches, on_sample, rows, sampled) if on_sample else []

    search = searches.new(rows, one_split, share_of_time=0.55)
    for candidate in promoted:
        search.enter([candidate])
    enter_families(search, on_all)
    if rows.is_local:
        quick = [
            family
            for family in families
            if not family.interacts and rows.n_rows <= family.most_tuned_rows
        ]
        tune_contenders(search, quick)
    try_moving_thresholds(search)
    return final_round(search, searches.deadline(0.55))


def _best_on_sample(
    searches: _Searches, families: Families, rows: Rows, sampled: Dataset
) -> list[Candidate]:
    """The candidates that may win on all the rows, or cheaper versions of them if time is short."""
    settings = searches.settings
    is_settled = settings.is_fixed and not settings.max_time
    folds = [] if is_settled else splits(sampled, _N_FOLDS, settings.seed, latest_share=0.5)
    if not folds:
        return [_first_candidate(families[0], rows, settings)]
    search = searches.new(Rows(sampled), folds, share_of_time=0.2)
    enter_families(search, families)
    tune_contenders(search, families)
    try_variants(search, families)

    ranking = search.ranking(search.n_folds)
    simple = [winner for winner in ranking if not winner.family.interacts]
    leading_kernels = list(takewhile(lambda winner: winner not in simple, ranking))
    if simple and rows.n_rows <= Family.most_tuned_rows:
        reach = search.loss(simple[0], search.n_folds) * (1 + _STILL_IN_REACH)
        simple = [winner for winner in simple if search.loss(winner, search.n_folds) <= reach]
    else:
        simple = simple[:1]

    trials, seconds_left = search.trials, searches.deadline(1) - time.perf_counter()
    trials.free_designs()
    n_trial_rows, promoted = len(folds[0][0]), []
    for winner in [*simple, *leading_kernels[:1]]:  # the quick ones first, in case time runs out
        n_trials = seconds_left / (2 + _EXACT_COST) / trials.seconds[winner]
        family = winner.family(rows, settings)
        promoted.append(family.for_all_rows(trials.settled(winner), n_trial_rows, n_trials))
    return promoted


def _choice_among(finalists: list[ValidationResult], searches: list[Search]) -> Choice:
    """The winner, with its calibration and a held-out prediction for each tested row."""
    last, best = searches[-1], simplest_of_best(finalists)
    trials, n_folds, settings = last.trials, last.n_folds, last.settings
    tested = trials.rows.dataset.take(trials.tested_rows(n_folds))
    candidates = dict.fromkeys(tried for search in searches for tried in search.trials.results)
    counts = Counter(candidate.method for candidate in candidates)
    choice = Choice(
        tuple(map(trials.settled, best.entry)),
        trials.self_validated,
        tested=tested,
        has_new_id=trials.has_new_id(n_folds),
        held_out_groups=_usual_groups(trials.has_new_group(n_folds), tested.weights) or None,
        is_repeat=trials.is_repeat(n_folds),
        n_learned=trials.folds[0].rows.n_rows,
        tried=_tried(last, finalists, best, counts),
        n_tried=counts.total(),
        was_cut_short=any(search.was_cut_short for search in searches),
    )

    outcomes = trials.outcomes(n_folds)
    folds = np.repeat(np.arange(n_folds), [len(test) for _, test in trials.splits[:n_folds]])
    if (settings.is_fixed or settings.keeps_likelihood) and not best.has_moving_thresholds:
        winner_trials = trials.results[best.entry[0]][:n_folds]
        slope = 1.0 if settings.keeps_likelihood else _slope_of(winner_trials, outcomes)
        held_out_folds = _with_solver_thresholds(winner_trials, slope, folds)
        return replace(choice, slope=slope, held_out_folds=held_out_folds)
    parts = folds if n_folds > 2 else blocks(tested, _N_FOLDS)
    held_out_folds = _cross_fitted(finalists, outcomes, parts)
    return replace(choice, calibration=best.calibration, held_out_folds=held_out_folds)


def _usual_groups(has_new_group: dict[str, Any], weights: Floats) -> dict[str, str]:
    """For each random intercept, whether most tested rows were of "known" groups or "new" ones."""
    return {
        name: "new" if np.average(is_new, weights=weights) > 0.5 else "known"
        for name, is_new in has_new_group.items()
    }


def _slope_of(trials: list[Trial], outcomes: Outcomes) -> float:
    """The slope that best turns the fits' own margins into log odds."""
    boundaries = outcomes.boundaries
    margins = [
        (trial.scores[0, :, None] - trial.thresholds[boundaries]) * trial.spread for trial in trials
    ]
    ranks = np.searchsorted(boundaries, outcomes.ranks)
    return fit_slope(np.concatenate(margins), ranks, outcomes.weights)


def _with_solver_thresholds(trials: list[Trial], slope: float, folds: Indices) -> list[HeldOutFold]:
    """Each fold's predictions from its fit's own thresholds. `folds` has each tested row's fold."""
    held_out_folds = []
    for fold, trial in enumerate(trials):
        scores, factor = trial.scores[0], slope * trial.spread
        if trial.margins is None:
            cuts = np.tile(factor * trial.thresholds, (len(scores), 1))
        else:
            cuts = trial.margins + trial.spread * scores[:, None]
        held_out_folds.append(HeldOutFold(np.flatnonzero(folds == fold), factor * scores, cuts))
    return held_out_folds


def _cross_fitted(
    finalists: Sequence[ValidationResult], outcomes: Outcomes, parts: Indices
) -> list[HeldOutFold]:
    """Predictions that the choice and the calibration did not see. `parts` has each row's part.

    The best of many candidates looks better on the folds than it is. So each part of the tested
    rows is predicted by the finalist that wins on the other parts, with a calibration fitted to
    those others. That removes the bias as bootstrap bias-corrected cross-validation does
    (Tsamardinos et al. 2018), with no further fit, and leaves a prediction for every row.
    """
    held_out_folds, winner = [], simplest_of_best(finalists)
    for part in np.unique(parts):
        rows, others = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
        if not len(others):
            others = rows
        best = simplest_of_best(finalists, others)
        calibration = calibrate(
            best.scores[..., others, :],
            outcomes.take(others),
            is_sharpened=True,
            near=best.calibration,
        )
        margins = calibration.margins(best.scores[..., rows, :])
        logits = (margins + calibration.cuts).mean(axis=1)
        cuts = logits[:, None] - margins
        held_out_folds.append(HeldOutFold(rows, logits, cuts, winner.scores[..., rows, :]))
    return held_out_folds


def _tried(
    search: Search, finalists: list[ValidationResult], best: ValidationResult, counts: Counter[str]
) -> list[Tried]:
    """The finalists, the entries that fell behind, and the families that were dropped earlier.

    An entry that fell behind was tested on only the first folds. Its errors there are scaled as
    the leader's change from those folds to all, so that every figure can be compared.
    """
    errors = {
        result.entry: (result.ranked_probability_score, result.rank_mae) for result in finalists
    }
    for result, leader in search.left_behind:
        score, mae = errors[leader.entry]
        errors[result.entry] = (
            result.ranked_probability_score * score / leader.ranked_probability_score,
            result.rank_mae * (mae / leader.rank_mae if leader.rank_mae else 1),
        )
    tested = {member.method for entry in errors for member in entry}
    dropped = [(Candidate(method),) for method in counts if method not in tested]
    columns = search.trials.rows.dataset.values.values()
    suits_sql = not any(isinstance(values, Documents | SparseRows | Vectors) for values in columns)
    return [
        Tried(
            methods=[member.method for member in entry],
            candidates=max(counts[entry[0].method], 1),
            exports_to_sql=suits_sql and all(member.family.exports_to_sql for member in entry),
            chosen=entry == best.entry,
            ranked_probability_score=errors[entry][0] if entry in errors else None,
            rank_mae=errors[entry][1] if entry in errors else None,
            parallel=not any(member.by_boundary for member in entry),
        )
        for entry in [*errors, *dropped]
    ]
