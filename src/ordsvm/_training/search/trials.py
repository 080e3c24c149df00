"""Fit candidates on folds, and measure how well their scores predict the test rows."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.new_values import has_new_ids
from ordsvm._model.links import LINKS
from ordsvm._model.terms.term import TermSums
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.calibration import (
    Calibration,
    Outcomes,
    calibrate,
    centre_and_spread,
    logistic,
)
from ordsvm._solvers.problem import OutOfTimeError, Stop
from ordsvm._training.families.family import Candidate, Family, Fit
from ordsvm._training.families.far_values import stray_scores_clipped
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.search.folds import Split, sample
from ordsvm._training.search.repeats import Recurring

FOLDS_AT_ONCE = 2
_VALUES_FOR_THREADS = 60_000
_ROWS_FOR_SPREAD = 20_000
_COMPLEXITY_OF_MOVING = 6  # what moving thresholds add to `Family.complexity`

# What the search compares: one candidate, or a sum of them with the most complex first. Its
# thresholds move with the row if any member is `by_boundary`.
Entry: TypeAlias = tuple[Candidate, ...]


def parallel(entry: Entry) -> Entry:
    """The same entry with fixed thresholds."""
    return tuple(replace(member, by_boundary=False) for member in entry)


class Trial(NamedTuple):
    """One fit's scores on a fold's test rows, and its own thresholds.

    Both are standardised: they count the score's training deviation, `spread`, from its training
    mean. The first line of `scores` is the shared score, and any others are each boundary's own. A
    model that has shifts or a spread also gives `margins`, as `Predictions` does.
    """

    scores: Floats
    thresholds: Floats
    spread: float
    margins: Floats | None = None


def centres_and_spread(fit: Fit, dataset: Dataset) -> tuple[Floats, float]:
    """The training means of the shared score and each boundary's, and the former's deviation.

    Fits to other rows differ in both, so calibration is relative to them.
    """
    if fit.moments:
        return fit.moments
    if fit.scores is None or fit.boundaries:
        dataset = sample(dataset, _ROWS_FOR_SPREAD, 0, is_by_time=False)
        scores = TermSums([fit.terms, *fit.boundaries])(dataset.values)
    else:
        scores = [fit.scores]
    clipped = stray_scores_clipped(np.asarray(scores), dataset.values)
    centres = np.average(clipped, axis=1, weights=dataset.weights)
    return centres, centre_and_spread(clipped[0], dataset.weights)[1]


class Fold:
    """One split of the rows. Its rows are taken, and its families made, once a fit needs them."""

    def __init__(self, whole: Rows, split: Split, settings: Settings) -> None:
        self._whole, self._split, self._settings = whole, split, settings
        self._families: dict[str, Family] = {}

    def family(self, candidate: Candidate) -> Family:
        if candidate.method not in self._families:
            self._families[candidate.method] = candidate.family(self.rows, self._settings)
        return self._families[candidate.method]

    @cached_property
    def rows(self) -> Rows:
        """The rows to learn from."""
        return self._whole.without(*self._split)

    @cached_property
    def test(self) -> Dataset:
        return self._whole.dataset.take(self._split[1])

    def free_designs(self) -> None:
        """Drop the matrices that were kept for further fits on this fold."""
        for family in self._families.values():
            family.rows.free_designs()
            family.free_designs()

    def trial(self, candidate: Candidate, deadline: float) -> Trial | None:
        """Fit the candidate roughly and score the test rows, or give None if time runs out."""
        family = self.family(candidate)
        family.deadline = deadline
        try:
            fit = family.fit(candidate, is_rough=True)
        except OutOfTimeError:
            return None
        if fit.solution.stop is Stop.MAX_TIME:
            return None
        centres, spread = centres_and_spread(fit, self.rows.dataset)
        scores = TermSums([fit.terms, *fit.boundaries])(self.test.values) - centres[:, None]
        scores = stray_scores_clipped(scores, self.test.values)
        margins = None
        if fit.model.shifts or fit.model.spread:
            margins = fit.model.predictions(self.test.values).margins()
        thresholds = fit.model.thresholds - centres[0]
        return Trial(scores / spread, thresholds / spread, spread, margins)


class Trials:
    """The trials of every candidate so far, so that nothing is fitted twice.

    Folds are always fitted in order, so `n_folds` means the first so many.
    """

    def __init__(
        self,
        rows: Rows,
        splits: Sequence[Split],
        settings: Settings,
        on_fit: Callable[[Candidate], None],
    ) -> None:
        self.rows, self.settings, self.splits, self._on_fit = rows, settings, splits, on_fit
        self.folds = [Fold(rows, split, settings) for split in splits]
        self.results: dict[Candidate, list[Trial]] = {}
        self.seconds: dict[Candidate, float] = {}  # for the folds that are fitted at once
        self.self_validated: dict[str, Family] = {}
        dataset = rows.dataset
        self._outcomes = Outcomes.of(dataset.ranks, dataset.weights, len(dataset.scale))

    def run(self, candidate: Candidate, n_folds: int, deadline: float = np.inf) -> bool:
        """Fit the candidate on so many folds if time allows, and say whether it has them all."""
        earlier = self.results.get(candidate, [])
        if not (waiting := self.folds[len(earlier) : n_folds]):
            return True
        n_rounds, started = math.ceil(len(waiting) / FOLDS_AT_ONCE), time.perf_counter()
        if started + n_rounds * self._expected_seconds(candidate) > deadline:
            return False
        self._on_fit(candidate)
        if candidate.family.validates_itself:
            new = self._self_validated_trials(candidate, deadline)
        else:
            with Workers() as workers:
                map_folds: Any = map if self._is_brief(candidate) else workers.map
                trial_on = partial(Fold.trial, candidate=candidate, deadline=deadline)
                new = list(map_folds(trial_on, waiting))
        self.seconds[candidate] = (time.perf_counter() - started) / n_rounds
        if not all(new):
            return False
        self.results[candidate] = [*earlier, *filter(None, new)]
        # A fit with a score for each boundary has the shared score too.
        fixed = replace(candidate, by_boundary=False)
        if len(self.results.get(fixed, ())) < len(self.results[candidate]):
            self.results[fixed] = self.results[candidate]
            self.seconds[fixed] = self.seconds[candidate]
        return True

    def free_designs(self) -> None:
        for fold in self.folds:
            fold.free_designs()

    def settled(self, candidate: Candidate) -> Candidate:
        """The candidate, with whatever its folds learned that a final fit should keep."""
        folds = self.folds[: len(self.results[candidate])]
        return candidate.family.settled(candidate, [fold.family(candidate) for fold in folds])

    def tested_rows(self, n_folds: int) -> Indices:
        return np.concatenate([test for _, test in self.splits[:n_folds]])

    def outcomes(self, n_folds: int) -> Outcomes:
        return self._outcomes.take(self.tested_rows(n_folds))

    def has_new_id(self, n_folds: int) -> Any:
        """Whether each tested row has an id that its fold did not learn. None without ids."""
        if by_factor := self.has_new_group(n_folds):
            return np.any([*by_factor.values()], axis=0)
        if not any(column.role.recurs for column in self.rows.dataset.columns):
            return None
        by_fold = []
        for fold in self.folds[:n_folds]:
            by_column = has_new_ids(fold.rows.encoder("z").transforms, fold.test.values)
            by_fold.append(np.any([np.zeros(len(fold.test.ranks)), *by_column.values()], axis=0))
        return np.concatenate(by_fold)

    def has_new_group(self, n_folds: int) -> dict[str, Any]:
        """For each random intercept, whether each tested row's group was new to its fold."""
        dataset, splits, by_factor = self.rows.dataset, self.splits[:n_folds], {}
        for grouping in dataset.groupings:
            groups = grouping.codes(dataset.values)
            by_fold = [~np.isin(groups[test], groups[learn]) for learn, test in splits]
            by_factor[grouping.name] = np.concatenate(by_fold)
        return by_factor

    def is_repeat(self, n_folds: int) -> Any:
        """Whether each tested row's fold learned from its group. None unless groups may recur."""
        groups = self.rows.dataset.groups
        if groups is None or not isinstance(self.rows.dataset, Recurring):
            return None
        splits = self.splits[:n_folds]
        return np.concatenate([np.isin(groups[test], groups[learn]) for learn, test in splits])

    def scores(self, entry: Entry, n_folds: int) -> Floats:
        """The tested rows' scores, as `calibrate` takes them.

        The last axis has each member's shared score, then its boundaries' if it is `by_boundary`.
        """
        inputs = []
        for member in entry:
            scores = np.hstack([trial.scores for trial in self.results[member][:n_folds]])
            inputs.append(scores[0])
            if member.by_boundary:
                inputs.append(scores[1:])
        return np.stack(np.broadcast_arrays(*inputs), axis=-1)

    def log_odds(self, candidate: Candidate, n_folds: int) -> Floats:
        """The uncalibrated log odds that each tested row lies above each boundary."""
        margins = [
            trial.spread * (trial.thresholds - trial.scores[0, :, None])
            if trial.margins is None
            else trial.margins
            for trial in self.results[candidate][:n_folds]
        ]
        link = LINKS[self.settings.link]
        log_below, log_above = link.log_tails(np.vstack(margins) + link.median)
        return log_above - log_below

    def _expected_seconds(self, candidate: Candidate) -> float:
        for other, seconds in reversed(self.seconds.items()):
            if other.method == candidate.method:
                return seconds
        # A first fit also encodes the columns, and the later families are the slower.
        return 2 * min(self.seconds.values(), default=0.0)

    def _is_brief(self, candidate: Candidate) -> bool:
        """Whether a fit is mostly Python, so that threads would only wait for one another."""
        n_values = self.rows.n_rows * self.rows.encoder("z").width
        return n_values < _VALUES_FOR_THREADS and not candidate.family.interacts

    def _self_validated_trials(self, candidate: Candidate, deadline: float) -> list[Trial | None]:
        family = candidate.family(self.rows, self.settings)
        family.deadline = deadline
        try:
            by_split = family.cross_validate(candidate, self.splits)
        except OutOfTimeError:
            return [None]
        self.self_validated[candidate.method] = family
        # Such a family is always calibrated, so its own thresholds are not needed.
        return [Trial(scores, np.empty(0), 1.0) for scores in by_split]


class ValidationResult:
    """How well an entry's out-of-fold scores predict, once they are calibrated.

    The loss is the ranked probability score. A model that will not be calibrated gives `margins`,
    its own log odds of each row's lying above each boundary. A calibration would hide from the
    search that a strong penalty flattens them.
    """

    def __init__(
        self,
        entry: Entry,
        scores: Floats,
        outcomes: Outcomes,
        margins: Floats | None = None,
        optimism: float = 0.0,
    ) -> None:
        self.entry, self.scores, self.outcomes = entry, scores, outcomes
        if margins is None:
            margins = calibrate(scores, outcomes).margins(scores)
        self._margins, self._optimism = margins, optimism

    @cached_property
    def calibration(self) -> Calibration:
        """The sharpened calibration, which a saved model gets."""
        return calibrate(self.scores, self.outcomes, is_sharpened=True)

    @property
    def has_moving_thresholds(self) -> bool:
        return any(member.by_boundary for member in self.entry)

    @property
    def complexity(self) -> float:
        complexity = self.entry[0].family.complexity + (len(self.entry) - 1) / 2
        return complexity + _COMPLEXITY_OF_MOVING if self.has_moving_thresholds else complexity

    @cached_property
    def loss(self) -> float:
        return self.loss_on(slice(None))

    def loss_on(self, rows: Any) -> float:
        """The loss on some tested rows, with a charge for the slopes that were fitted to them."""
        n_slopes = self.scores.shape[-1] - 1 if self.has_moving_thresholds else 0
        charge = 1 + self._optimism + n_slopes / (len(self.outcomes.ranks) * self.outcomes.balance)
        mean = np.average(self.squared_errors[rows], weights=self.outcomes.weights[rows])
        return float(charge * mean)

    @cached_property
    def squared_errors(self) -> Floats:
        """Each row's ranked probability score, on a sample of the boundaries if they are many."""
        boundaries = self.outcomes.boundaries
        is_above = self.outcomes.ranks[:, None] > boundaries
        errors = logistic(self._margins[:, boundaries]) - is_above
        return np.asarray((errors**2).mean(axis=1))

    @property
    def ranked_probability_score(self) -> float:
        return float(np.average(self.squared_errors, weights=self.outcomes.weights))

    @property
    def rank_mae(self) -> float:
        errors = np.abs((self._margins > 0).sum(axis=1) - self.outcomes.ranks)
        return float(np.average(errors, weights=self.outcomes.weights))


def tie_margin(outcomes: Outcomes) -> float:
    """The relative gain that is too small to pay for a more complex model.

    It grows as the rows get fewer, since few rows show such gains by luck.
    """
    return 0.002 + 3 / (len(outcomes.ranks) * outcomes.balance)


def simplest_of_best(
    results: Sequence[ValidationResult], rows: Any = slice(None)
) -> ValidationResult:
    """Among the results that tie with the best on these rows, the least complex."""
    losses = {result: result.loss_on(rows) for result in results}
    allowed = min(losses.values()) * (1 + tie_margin(results[0].outcomes)) + 1e-12
    tied = (result for result in results if losses[result] <= allowed)
    return min(tied, key=lambda result: (result.complexity, losses[result]))
