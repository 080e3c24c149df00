"""The ordinal SVM with a radial kernel and a learned weight for each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy import sparse

from ordsvm._columns.encoder import weighted
from ordsvm._model.terms.kernel import KernelSum, Support
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._model.training_record import Training
from ordsvm._native.kernels import DISTANCE_POWERS, Kernel
from ordsvm._records import Floats
from ordsvm._solvers.kernel.smo import KernelSolution
from ordsvm._solvers.kernel.solve import solve_kernel
from ordsvm._solvers.learned.mixture import LAPLACIAN, RBF
from ordsvm._solvers.problem import Problem, Solution, least_exact
from ordsvm._training.families.family import Candidate, Family, Fit, Move, rescale, times
from ordsvm._training.families.kernel_features import (
    KernelFeatures,
    LearnedWeights,
    is_flattered_by_kernel,
)
from ordsvm._training.families.rows import Design, Rows
from ordsvm._training.families.settings import Settings

LANDMARKS = 1500  # when an exact fit would take too long
ALWAYS_EXACT_ROWS = 16_000
MOST_EXACT_ROWS = 100_000  # for `auto`; an exact fit's time grows with the square of the rows
_ROWS_PER_LANDMARK = 100  # a landmark costs about as much as this many more rows in an exact fit
_LEAST_SHARPNESS = 0.25  # a flatter kernel needs a huge C
_ROWS_FOR_DISTANCE = 2000


@dataclass(frozen=True)
class KernelCandidate(Candidate):
    """Without `weights` or a stated gamma, a fit learns each column's weight, and so gamma too.

    Only a refit's candidate has its own `gamma`.
    """

    weights: LearnedWeights | None = None
    gamma: float | None = None
    n_landmarks: int | None = None


class KernelSvm(Family):
    """A kernel's sharpness is its gamma times the rows' mean distance from their centre."""

    takes, tunes, losses = ("loss", "boundaries", "gamma"), ("C", "gamma"), ("hinge",)
    interacts = has_boundaries = runs_on_gpu = True
    exports_to_sql = False

    part: ClassVar[int]  # the part of the learned kernel that has this form
    first_scaling: ClassVar[str]
    first_C: ClassVar[float]  # as a multiple of the usual C
    usual_sharpness: ClassVar[float]  # if no column's weight can be learned

    def __init__(self, rows: Rows, settings: Settings) -> None:
        super().__init__(rows, settings)
        self._learned: dict[str, LearnedWeights] = {}  # by scaling
        self._last_fit: tuple[float, Floats] | None = None  # its C and its dual variables

    @classmethod
    def starts(cls, settings: Settings, usual_C: float) -> list[Candidate]:
        scaling = "z" if settings.is_fixed else cls.first_scaling
        return [KernelCandidate(cls.name, scaling, settings.C or cls.first_C * usual_C)]

    @classmethod
    def moves(cls, settings: Settings) -> list[Move]:
        return [times(C=4), times(C=1 / 4), rescale]

    @classmethod
    def settled(cls, candidate: Any, folds: Sequence[Self]) -> Any:
        """Keep the mean of the weights that the folds learned, unless a refit has its own."""
        if candidate.gamma:
            return candidate
        scaling = candidate.scaling
        learned = [fold._learned[scaling] for fold in folds if scaling in fold._learned]
        return replace(candidate, weights=LearnedWeights.mean(learned)) if learned else candidate

    def for_all_rows(self, candidate: Any, n_trial_rows: int, n_trials: float) -> Candidate:
        """Take landmarks if an exact fit cannot be had in time."""
        n_rows, affordable_cells = self.rows.n_rows, n_trials * n_trial_rows**2
        is_too_many = self.settings.method == "auto" and n_rows > MOST_EXACT_ROWS
        if not self.rows.is_local:
            n_landmarks = LANDMARKS
        elif self.settings.device == "cuda":  # which computes only exact fits
            n_landmarks = None
        elif is_too_many or (n_rows > ALWAYS_EXACT_ROWS and n_rows**2 > affordable_cells):
            affordable = affordable_cells / n_rows / _ROWS_PER_LANDMARK
            n_landmarks = int(np.clip(affordable, 100, LANDMARKS))
        else:  # Only a refit's candidate may have some already.
            n_landmarks = candidate.n_landmarks if n_rows > ALWAYS_EXACT_ROWS else None
        return cast(Candidate, replace(candidate, n_landmarks=n_landmarks))

    def solve(self, candidate: KernelCandidate, is_rough: bool) -> Fit:
        dataset = self.rows.dataset
        if is_rough and candidate.gamma and is_flattered_by_kernel(dataset, len(dataset.columns)):
            # A refit's rows may be those that taught its weights, so a fold learns its own.
            candidate = replace(candidate, weights=None, gamma=None)
        gamma, feature_weights, learned = self._gamma_and_weights(candidate)
        design = self._design(candidate.scaling, feature_weights)
        problem, fits = self.problem(design, candidate.C), []

        def solve(problem: Problem, start: Floats | None = None) -> Solution:
            fit = solve_kernel(
                design.X,
                problem,
                self.budget(is_rough),
                Kernel(self.name, gamma),
                n_landmarks=candidate.n_landmarks,
                seed=self.settings.seed,
                start=start,
                is_rough=is_rough,
                device=self.settings.device,
            )
            fits.append(fit)
            return fit.solution

        shared, scores = solve(problem, self._warm_start(candidate.C) if is_rough else None), None
        if isinstance(shared, KernelSolution):
            self._last_fit, scores = (candidate.C, shared.betas), shared.scores
        solutions, vectors, coefs = [shared], fits[0].support_vectors, [fits[0].dual_coef]
        if candidate.by_boundary:
            solutions += self.each_boundary(problem, shared, solve)
            coefs = [solution.coef for solution in solutions]
            if not candidate.n_landmarks:  # they share the rows that any of them rests on
                rows = np.flatnonzero(np.any(coefs, axis=0))
                vectors, coefs = design.X[rows], [coef[rows] for coef in coefs]

        encoder = self.rows.encoder(candidate.scaling)
        transforms: Any = encoder.transforms
        support = Support.of(vectors, self.settings.device)
        terms, *boundary_terms = (
            (KernelSum(self.name, gamma, transforms, feature_weights, support, coef),)
            for coef in coefs
        )
        record = Training(
            hyperparameters={"gamma": gamma},
            columns_weighted=bool(np.ptp(feature_weights)),
            landmarks=len(coefs[0]) if candidate.n_landmarks else None,
        )
        model = ThresholdModel(terms=terms, thresholds=shared.thresholds)
        return Fit(
            encoder,
            model,
            least_exact(solutions),
            record,
            scores,
            tuple(boundary_terms),
            candidate=replace(candidate, weights=learned, gamma=gamma),
        )

    def _design(self, scaling: str, feature_weights: Floats) -> Design:
        if not self.rows.is_local:
            return self.rows.encoded(self.rows.encoder(scaling), feature_weights)
        plain = self.rows.design(scaling)
        return replace(plain, X=weighted(plain.X, feature_weights))

    def _warm_start(self, C: float) -> Floats | None:
        """The last fit's dual variables, scaled to this C."""
        if self._last_fit is None:
            return None
        last_C, betas = self._last_fit
        return betas * (C / last_C)

    def _gamma_and_weights(
        self, candidate: KernelCandidate
    ) -> tuple[float, Floats, LearnedWeights | None]:
        """Gamma, each feature's weight, and what they came from. Unlearnable features get 1."""
        dataset, power = self.rows.dataset, DISTANCE_POWERS[self.name]
        encoder = self.rows.encoder(candidate.scaling)
        weights, gamma, learned = np.ones(encoder.width), 0.0, None
        if self.settings.gamma:
            return float(self.settings.gamma), weights, None
        features = KernelFeatures.of(self.rows, candidate.scaling)
        if features.ranked:
            learned = candidate.weights or self._learned_weights(features, candidate.scaling)
            learned = features.for_refit(learned)
            _, factors = features.scales(self.part, features.by_input(learned).weights)
            is_learned = [transform in features.ranked for transform in encoder.transforms]
            widths = [transform.width for transform in encoder.transforms]
            weights[np.repeat(is_learned, widths)] = factors / factors.mean()
            gamma = float(factors.mean() ** power)
        if candidate.gamma:
            return candidate.gamma, weights, learned
        n_rows = len(dataset.ranks)
        sampled = dataset.take(np.arange(0, n_rows, 1 + n_rows // _ROWS_FOR_DISTANCE))
        distance = _mean_distance(weighted(encoder.matrix(sampled.values), weights), power)
        least_sharpness = _LEAST_SHARPNESS if gamma else self.usual_sharpness
        return max(gamma, least_sharpness / distance), weights, learned

    def _learned_weights(self, features: KernelFeatures, scaling: str) -> LearnedWeights:
        if scaling not in self._learned:
            budget = self.budget(is_rough=True)
            self._learned[scaling] = features.learn(self.rows.dataset, (self.part,), budget)
        return self._learned[scaling]


class Laplacian(KernelSvm):
    name, title, complexity = "laplacian", "Laplacian ordinal SVM", 10
    part = LAPLACIAN
    first_scaling, first_C, usual_sharpness = "rank", 1.0, 1.0


class Rbf(KernelSvm):
    name, title, complexity = "rbf", "RBF ordinal SVM", 20
    part, follows = RBF, "laplacian"
    first_scaling, first_C, usual_sharpness = "z", 4.0, 0.5


def _mean_distance(X: Any, power: int) -> float:
    """The rows' mean distance from their centre: squared Euclidean for power 2, and L1 for 1."""
    centre = np.asarray(X.mean(axis=0))
    if sparse.issparse(X):
        from_zero = np.abs(centre) ** power
        corrections = np.abs(X.data - centre[X.indices]) ** power - from_zero[X.indices]
        distance = from_zero.sum() + corrections.sum() / X.shape[0]
    else:
        distance = (np.abs(X - centre) ** power).mean(axis=0).sum()
    return float(distance) if distance > 0 else 1.0
