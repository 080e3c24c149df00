"""A least-squares SVM with a learned kernel. One pass fits every fold, boundary and row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder, weighted
from ordsvm._columns.transforms import Interpolate, OneHot
from ordsvm._columns.values import Parsed
from ordsvm._io.text import listed
from ordsvm._model.terms import Curve, KernelSum, Lookup, Term
from ordsvm._model.terms.kernel import Support
from ordsvm._model.terms.term import combination
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._model.training_record import Training
from ordsvm._native.threads import OneWorker, Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.calibration import centre_and_spread
from ordsvm._solvers.learned.least_squares import LandmarkFits, Regression, Sums, Task
from ordsvm._solvers.learned.mixture import ADDITIVE, LAPLACIAN, RBF, Mixture, Points
from ordsvm._solvers.learned.solve import OtherRows, Solved, solve_least_squares
from ordsvm._solvers.problem import Budget, Solution
from ordsvm._training.families.family import Candidate, Family, Fit, Move
from ordsvm._training.families.kernel_features import (
    KernelFeatures,
    LearnedWeights,
    is_flattered_by_kernel,
    is_learnable,
)
from ordsvm._training.families.rows import Rows, node_masses
from ordsvm._training.families.settings import Settings

Split = tuple[Indices, Indices]

_FOLD_TOL = 0.03  # a gap this small moves a held-out error by far less than its noise
# Scoring the rows that taught the kernel lowers their squared error by about this number over the
# rows, by simulation. On enough rows that is less than a fold loses by learning from fewer.
_OPTIMISM = 10.0
_KERNELS_OTHERWISE = 3
_ROWS_FOR_MEANS = 20_000


@dataclass(frozen=True)
class LearnedCandidate(Candidate):
    """Without `weights`, a fit learns its kernel."""

    weights: LearnedWeights | None = None


class LearnedKernel(Family):
    name, title, complexity = "learned", "Least-squares ordinal SVM with a learned kernel", 15
    tunes, losses, replaces = (), ("least_squares",), ("laplacian", "rbf")
    interacts = has_boundaries = has_boundaries_for_free = validates_itself = runs_on_gpu = True
    exports_to_sql = is_tuned_on_sample = False

    def __init__(self, rows: Rows, settings: Settings) -> None:
        super().__init__(rows, settings)
        # What cross-validation leaves for the final fit.
        self._weights: LearnedWeights | None = None
        self._solved: Solved | None = None
        self._spread = 1.0

    @classmethod
    def suits(cls, dataset: Dataset) -> bool:
        """Sparse rows are left to the other kernels."""
        kinds = {values.kind for values in dataset.values.values()}
        return "sparse" not in kinds and any(map(is_learnable, _transforms_of_sample(dataset)))

    @classmethod
    def objection(cls, dataset: Dataset) -> str | None:
        transforms = _transforms_of_sample(dataset)
        if wide := {transform.column for transform in transforms if not is_learnable(transform)}:
            return (
                f"A learned kernel cannot weigh so many features as {listed(sorted(wide))} has. "
                "Use the method auto, which adds a linear model for them, or drop them."
            )
        return None

    @classmethod
    def starts(cls, settings: Settings, usual_C: float) -> list[Candidate]:
        return [LearnedCandidate(cls.name, "rank")]

    @classmethod
    def moves(cls, settings: Settings) -> list[Move]:
        return []

    def cross_validate(self, candidate: Any, splits: Sequence[Split]) -> list[Floats]:
        dataset, scores, kernels = self.rows.dataset, [], []
        n_inputs = len(self._features.ranked)
        # A refit's rows may be those that taught its kernel. If few, each fold learns its own.
        given = None if is_flattered_by_kernel(dataset, n_inputs) else candidate.weights
        plan = (
            [(np.empty(0, np.intp), splits)] if given else _kernels_for(splits, dataset, n_inputs)
        )
        for teaching_rows, served in plan:
            kernels.append(given or self._learn(dataset.take(teaching_rows)))
            if len(teaching_rows) == len(dataset.ranks):
                self.optimism = _OPTIMISM / len(teaching_rows)
            self._solved = None  # frees its kernel matrix before the next is made
            self._solved = self._solve(kernels[-1], candidate, served, is_rough=True)
            scores += self._solved.held_out_scores
        self._weights = candidate.weights or LearnedWeights.mean(kernels)
        if len(kernels) > 1 or given is not candidate.weights:  # the final fit has another kernel
            self._solved = None

        tested = np.concatenate([test for _, test in splits])
        shared = np.concatenate(scores).mean(axis=1)
        self._spread = centre_and_spread(shared, dataset.weights[tested])[1]
        means = self._mean_targets(candidate.by_boundary)
        standardised = [(of_split - means).T / self._spread for of_split in scores]
        if not candidate.by_boundary:
            return standardised
        return [np.vstack([of_split.mean(axis=0), of_split]) for of_split in standardised]

    def solve(self, candidate: LearnedCandidate, is_rough: bool) -> Fit:
        dataset = self.rows.dataset
        weights = candidate.weights or self._weights or self._learn(dataset)
        fits, _ = self._solved or self._solve(weights, candidate, [], is_rough)
        self._solved = None
        with Workers() as workers:
            solution = fits.solution(self.budget(is_rough), workers)
        support = dataset.take(fits.support)
        n_landmarks = len(support.ranks) if isinstance(fits, LandmarkFits) else None
        del fits  # frees the kernel matrix

        features, kernel = self._features.in_use(weights)
        by_target, offsets = self._terms(features, kernel, support.values, solution.coef)
        # The shared score is the mean of the boundaries', so it runs with the expected rank.
        n_targets, n_boundaries = len(by_target), len(dataset.scale) - 1
        shares = np.full(n_targets, 1 / n_targets)
        terms = tuple(combination(alike, shares) for alike in zip(*by_target, strict=True))
        intercepts = solution.thresholds - offsets
        thresholds = intercepts.mean() - 1 + (2 * np.arange(n_boundaries) + 1) / n_boundaries
        # The intercepts are free, so each boundary's scores average what its targets do.
        centres = intercepts + self._mean_targets(by_boundary=n_targets > 1)
        boundary_centres = centres if candidate.by_boundary else np.empty(0)
        return Fit(
            Encoder(features.ranked),
            ThresholdModel(terms=terms, thresholds=thresholds),
            Solution(solution.coef, thresholds, solution.objective, solution.bound, solution.stop),
            Training(columns_weighted=True, landmarks=n_landmarks),
            boundaries=by_target if candidate.by_boundary else (),
            moments=(np.append(centres.mean(), boundary_centres), self._spread),
            candidate=replace(candidate, weights=self._features.for_refit(weights)),
        )

    @cached_property
    def _features(self) -> KernelFeatures:
        return KernelFeatures.of(self.rows)

    def _learn(self, dataset: Dataset) -> LearnedWeights:
        """Learn the kernel, and again without its useless inputs if they are many."""
        parts = LAPLACIAN, RBF, ADDITIVE
        features, budget = self._features, self.budget(is_rough=True)
        weights = features.learn(dataset, parts, budget)
        if screened := features.screened(weights):
            return features.learn(dataset, parts, budget, start=screened)
        return weights

    def _solve(
        self, weights: LearnedWeights, candidate: Candidate, splits: Sequence[Split], is_rough: bool
    ) -> Solved:
        rows, dataset = self.rows, self.rows.dataset
        features, kernel = self._features.in_use(weights)
        mixture = features.mixture(kernel)
        targets = _targets_by_level(len(dataset.scale), candidate.by_boundary)
        encoding = _Encoding(features, targets, float(dataset.weights.mean()))
        regression = encoding.regression(dataset.values, dataset.ranks, dataset.weights)
        task = Task(regression, mixture, splits, self.settings.device)

        def sums_on(landmarks: Points) -> Sums:
            return rows.sum_over(partial(encoding.sums, mixture, landmarks))

        others = None if rows.is_local else OtherRows(rows.n_rows, sums_on, rows.can_split_all)
        budget = Budget(_FOLD_TOL, max_time=self.budget(is_rough).max_time)
        with Workers() as workers:
            return solve_least_squares(task, self.settings.seed, budget, workers, others)

    def _mean_targets(self, by_boundary: bool) -> Floats:
        dataset = self.rows.dataset
        totals = np.bincount(dataset.ranks, dataset.weights, len(dataset.scale))
        return np.asarray(totals @ _targets_by_level(len(totals), by_boundary) / totals.sum())

    def _terms(
        self, features: KernelFeatures, kernel: Mixture, support: Parsed, coef: Floats
    ) -> tuple[tuple[tuple[Term, ...], ...], Floats]:
        """Each target's terms, and the constants by which their sums fall short of K × `coef`.

        The terms are two kernel sums, and one for each column from the kernel's additive part.
        `coef` has shape (support rows, targets).
        """
        by_term: list[list[Any]] = []
        for name, part in ("laplacian", LAPLACIAN), ("rbf", RBF):
            encoder, factors = features.scales(part, kernel.weights)
            transforms: Any = encoder.transforms
            vectors = Support.of(weighted(encoder.matrix(support), factors), self.settings.device)
            coefs = np.ascontiguousarray(coef.T) * kernel.amplitudes[part]
            by_term.append(
                [KernelSum(name, 1.0, transforms, factors, vectors, line) for line in coefs]
            )

        training = self.rows.dataset
        if (n_rows := len(training.ranks)) > _ROWS_FOR_MEANS:
            sampled = np.random.default_rng(0).choice(n_rows, _ROWS_FOR_MEANS, replace=False)
            training = training.take(sampled)
        shares = training.weights / training.weights.sum()
        offsets = (kernel.diagonal - kernel.amplitudes.sum()) * coef.sum(axis=0)
        for transform, weight in zip(features.ranked, kernel.weights[ADDITIVE], strict=True):
            columns = support[transform.column], training.values[transform.column]
            if isinstance(transform, Interpolate):
                by_term.append(_curves(transform, weight * coef, *columns, shares))
            elif isinstance(transform, OneHot):
                lookups, shortfalls = _lookups(transform, weight * coef, *columns, shares)
                by_term.append(lookups)
                offsets += shortfalls
        return tuple(zip(*by_term, strict=True)), offsets


class _Encoding(NamedTuple):
    """How rows, here or on a cluster, become the solver's. `targets` has a row for each level."""

    features: KernelFeatures
    targets: Floats
    mean_weight: float

    def regression(self, parsed: Parsed, ranks: Indices, weights: Floats) -> Regression:
        points = self.features.points(parsed)
        return Regression(points, self.targets[ranks], weights / self.mean_weight)

    def sums(
        self, mixture: Mixture, landmarks: Points, parsed: Parsed, ranks: Indices, weights: Floats
    ) -> Sums:
        regression = self.regression(parsed, ranks, weights)
        return Sums.of(regression, mixture, landmarks, Budget(0), OneWorker())


def _targets_by_level(n_levels: int, by_boundary: bool) -> Floats:
    """Each level's side of each boundary, as 1 or −1, or else its mean over the boundaries.

    A fit is linear in its targets, so the fit to their mean is the mean of their fits.
    """
    sides = np.where(np.arange(n_levels)[:, None] > np.arange(n_levels - 1), 1.0, -1.0)
    return sides if by_boundary else sides.mean(axis=1, keepdims=True)


def _kernels_for(
    splits: Sequence[Split], dataset: Dataset, n_columns: int
) -> list[tuple[Indices, Sequence[Split]]]:
    """For each kernel to learn: the rows that teach it, and the splits that it serves.

    A kernel flatters the scores of the rows that taught it. So it learns from rows that none of its
    splits test, unless the table is so long that this does not matter.
    """

    def never_tested(served: Sequence[Split]) -> Indices:
        return reduce(partial(np.intersect1d, assume_unique=True), (learn for learn, _ in served))

    n_rows = len(dataset.ranks)
    if len(splits) == 1 or dataset.times is not None:
        return [(never_tested(splits), splits)]
    if not is_flattered_by_kernel(dataset, n_columns):
        return [(np.arange(n_rows), splits)]
    size = math.ceil(len(splits) / _KERNELS_OTHERWISE)
    batches = [splits[start : start + size] for start in range(0, len(splits), size)]
    return [(never_tested(served), served) for served in batches]


def _transforms_of_sample(dataset: Dataset) -> Sequence[Any]:
    sampled = np.arange(0, len(dataset.ranks), 1 + len(dataset.ranks) // 500)
    return dataset.take(sampled).encoder().transforms


def _curves(
    ranking: Interpolate, coef: Floats, support: Any, training: Any, shares: Floats
) -> list[Curve]:
    """For each target, the curve −Σ_j coef_j |rank − rank_j| over the support rows j.

    A missing value has the middle rank, 0. It counts as one more knot, after the last.
    """
    support_ranks = np.nan_to_num(ranking.features(support.values)[0])
    heights = -np.abs(np.append(ranking.values, 0)[:, None] - support_ranks) @ coef
    n_knots = len(ranking.knots)
    positions = np.interp(training.values, ranking.knots, np.arange(n_knots))
    positions[np.isnan(training.values)] = n_knots
    means = node_masses(positions, shares, n_knots + 1) @ heights
    return [
        Curve(ranking.column, ranking.knots, line[:-1].copy(), missing=float(line[-1]), mean=mean)
        for line, mean in zip(heights.T, means.tolist(), strict=True)
    ]


def _lookups(
    keys: OneHot, coef: Floats, support: Any, training: Any, shares: Floats
) -> tuple[list[Lookup], Floats]:
    """For each target, −Σ_j coef_j × a category's distance from that of support row j.

    A lookup gives an unknown category 0. So that category's value is taken from all the others,
    and is returned second.
    """
    codes = keys.codes(support) + 1
    sums = np.array([np.bincount(codes, line, keys.width + 1) for line in coef.T])
    values = sums[:, 1:] - sums.sum(axis=1, keepdims=True) / 2
    means = values @ np.bincount(keys.codes(training) + 1, shares, keys.width + 1)[1:]
    lookups = [
        Lookup(keys, line, mean=mean) for line, mean in zip(values, means.tolist(), strict=True)
    ]
    return lookups, -sums[:, 1:].sum(axis=1) / 2
