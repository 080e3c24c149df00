"""The additive model: a curve for each number and date, and points for each category."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ordsvm._columns.bases import CurveBasis, Ramps, n_pieces_for
from ordsvm._columns.curve_features import ROWS_FOR_KNOTS, feature_sizes, with_fewer_knots
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import Standardize, Transform
from ordsvm._columns.values import Documents
from ordsvm._training.families.directions import as_steps, directed
from ordsvm._training.families.family import Candidate, Fit, Move, times
from ordsvm._training.families.linear import LinearInFeatures
from ordsvm._training.families.rows import Design, Rows, random_subset
from ordsvm._training.families.settings import Settings


@dataclass(frozen=True)
class AdditiveCandidate(Candidate):
    """`roughness` is the size of a curve's ramps, as a multiple of that of its trends."""

    roughness: float = 1.0

    @property
    def is_in_range(self) -> bool:
        return 0.1 < self.roughness < 10


class Additive(LinearInFeatures):
    name, title, complexity = "additive", "Additive ordinal model", 5
    takes = ("loss", "boundaries", "increasing", "decreasing")
    losses = ("squared_hinge", "hinge", "logit")
    # So few rows cannot teach a curve for every column, and the kernel finds the few that have one.
    when_wide_yields_to = "learned"

    @classmethod
    def suits(cls, dataset: Dataset) -> bool:
        """With text alone it would only repeat the linear model."""
        return not all(isinstance(values, Documents) for values in dataset.values.values())

    @classmethod
    def starts(cls, settings: Settings, usual_C: float) -> list[Candidate]:
        return [AdditiveCandidate(cls.name, "z", settings.C or usual_C / 16)]

    @classmethod
    def moves(cls, settings: Settings) -> list[Move]:
        C_moves = [times(C=4), times(C=1 / 4)]
        return [*C_moves, times(roughness=3), times(roughness=1 / 3), *C_moves]

    def solve(self, candidate: Any, is_rough: bool) -> Fit:
        """A rough fit has every knot. An exact one has those that a rough fit found a use for."""
        design = self._design("z") if is_rough else self.rows.encoded(self._thinned(candidate))
        strengths = feature_sizes(design.encoder, candidate.roughness) ** -2
        return self.solve_design(design, candidate, is_rough, strengths)

    @cached_property
    def _encoder(self) -> Encoder:
        """The encoder with every knot."""
        dataset = self.rows.dataset
        n_pieces = n_pieces_for(self.rows.n_cases, len(dataset.columns))

        def curved(transform: Transform) -> Transform:
            numbers: Any = dataset.values[transform.column]
            if not isinstance(transform, Standardize) or np.isnan(numbers.values).all():
                return as_steps(transform, dataset)
            return CurveBasis(transform.column, Ramps.of(numbers.values, dataset.weights, n_pieces))

        plain = directed(self.rows.encoder("z"), self.settings, dataset)
        return Encoder(tuple(map(curved, plain.transforms)))

    def _new_design(self, scaling: str) -> Design:
        return self.rows.encoded(self._encoder)

    def _thinned(self, candidate: AdditiveCandidate) -> Encoder:
        """The encoder with the knots that a rough fit uses. On a long table it fits a sample."""
        encoder, dataset = self._encoder, self.rows.dataset
        if not any(isinstance(transform, CurveBasis) for transform in encoder.transforms):
            return encoder
        if len(dataset.ranks) > ROWS_FOR_KNOTS:
            dataset = random_subset(dataset, ROWS_FOR_KNOTS)
        n_sampled = len(dataset.ranks)
        on_sample = Candidate(self.name, "z", candidate.C * self.rows.n_rows / n_sampled)
        strengths = feature_sizes(encoder, candidate.roughness) ** -2
        design = Rows(dataset).encoded(encoder)
        rough = self.solve_design(design, on_sample, is_rough=True, strength=strengths)
        n_cases = self.rows.n_cases * n_sampled / self.rows.n_rows
        return with_fewer_knots(encoder, rough.solution.coef, n_cases)
