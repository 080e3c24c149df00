"""The linear ordinal SVM, and what it shares with every family that is linear in its features."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ordsvm._columns.curve_features import coefficient_signs
from ordsvm._columns.dataset import MAX_FEATURES
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import Interpolate
from ordsvm._model.links import LINKS
from ordsvm._model.terms.one_column import linear_terms
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._records import Floats
from ordsvm._solvers.linear.logit import solve_logit
from ordsvm._solvers.linear.solve import solve_linear
from ordsvm._solvers.problem import (
    Budget,
    Penalty,
    Problem,
    SignedPenalty,
    Solution,
    least_exact,
    penalty_of,
)
from ordsvm._training.families.directions import directed, without_cycles
from ordsvm._training.families.family import Candidate, Family, Fit
from ordsvm._training.families.far_values import with_strays_clipped
from ordsvm._training.families.rows import Design, Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.families.stated_features import StatedFeatures, check_size

_RANK_KNOTS = 8  # each becomes a line of the scorecard, and a branch of the SQL


class LinearInFeatures(Family):
    """A family whose score is its features times coefficients. With no `losses`, it is a logit."""

    has_boundaries = True

    def __init__(self, rows: Rows, settings: Settings) -> None:
        super().__init__(rows, settings)
        self._designs: dict[str, Design] = {}  # by scaling

    def solve(self, candidate: Candidate, is_rough: bool) -> Fit:
        if self.rows.dataset.blocks:
            return self._solve_stated(candidate, is_rough)
        return self.solve_design(self._design(candidate.scaling), candidate, is_rough)

    def solve_design(
        self, design: Design, candidate: Candidate, is_rough: bool, strength: float | Floats = 1.0
    ) -> Fit:
        """`strength` is that of the ridge penalty: one number, or one for each feature."""
        signs = coefficient_signs(design.encoder, self.settings.directions)
        solutions = self._solutions(design, candidate, is_rough, penalty_of(strength, signs))
        terms, *boundary_terms = (
            linear_terms(design.encoder, solution.coef, design.means) for solution in solutions
        )
        return Fit(
            without_cycles(self.rows.encoder(candidate.scaling), self.settings),
            ThresholdModel(terms=terms, thresholds=solutions[0].thresholds),
            least_exact(solutions),
            scores=design.scores(solutions[0].coef),
            boundaries=tuple(boundary_terms),
        )

    def free_designs(self) -> None:
        self._designs.clear()

    def _design(self, scaling: str) -> Design:
        if scaling not in self._designs:
            self._designs[scaling] = self._new_design(scaling)
        return self._designs[scaling]

    def _new_design(self, scaling: str) -> Design:
        rows, plain = self.rows, self.rows.encoder(scaling)
        clipped = with_strays_clipped(plain, rows.dataset)
        if scaling == "z" and clipped is plain and not self.settings.directions:
            return rows.design(scaling)  # other families use this one too
        return rows.encoded(_with_few_knots(directed(clipped, self.settings, rows.dataset)))

    @cached_property
    def _stated(self) -> StatedFeatures:
        check_size(self.rows.dataset.blocks, MAX_FEATURES, "a model")
        return StatedFeatures(self.rows.dataset.blocks, self.rows.dataset, is_penalised=True)

    def _solve_stated(self, candidate: Candidate, is_rough: bool) -> Fit:
        """Fit the features that a formula states."""
        stated, dataset = self._stated, self.rows.dataset
        ranks = dataset.ranks.astype(np.int32)
        design = Design(self.rows.encoder("z"), stated.X, ranks, dataset.weights)
        # A rough fit can stop before the row of a stray value is certain.
        is_rough = is_rough and not stated.has_strays
        solutions = self._solutions(design, candidate, is_rough, Penalty(1.0))
        terms, constant = stated.terms(solutions[0].coef)
        return Fit(
            design.encoder,
            ThresholdModel(terms=terms, thresholds=solutions[0].thresholds - constant),
            least_exact(solutions),
            boundaries=tuple(stated.terms(solution.coef)[0] for solution in solutions[1:]),
        )

    def _solutions(
        self, design: Design, candidate: Candidate, is_rough: bool, penalty: Penalty | SignedPenalty
    ) -> list[Solution]:
        """The solution for the shared score, and then any for each boundary's own."""

        def solve(problem: Problem) -> Solution:
            if self.loss not in (None, "logit"):
                return solve_linear(design.X, problem, self.budget(is_rough))
            budget = self.budget(is_rough) if is_rough else Budget(1e-8)
            return solve_logit(design.X, problem, budget, link=LINKS[self.settings.link])

        problem = replace(self.problem(design, candidate.C), penalty=penalty)
        shared = solve(problem)
        if candidate.by_boundary:
            return [shared, *self.each_boundary(problem, shared, solve)]
        return [shared]


class LinearSvm(LinearInFeatures):
    name, title = "linear", "Linear ordinal SVM"
    takes = "loss", "boundaries", "increasing", "decreasing", "formula"
    losses = "squared_hinge", "hinge"

    @classmethod
    def further_starts(cls, start: Candidate, settings: Settings, rows: Rows) -> list[Candidate]:
        """Wide rows are fitted exactly at every C near the usual, so no move from it would gain."""
        if settings.C or settings.is_fixed or not rows.are_wide:
            return []
        return [replace(start, C=start.C / 256)]


def _with_few_knots(encoder: Encoder) -> Encoder:
    transforms = (
        transform.coarsened(_RANK_KNOTS) if isinstance(transform, Interpolate) else transform
        for transform in encoder.transforms
    )
    return Encoder(tuple(transforms))
