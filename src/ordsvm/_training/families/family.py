"""What a model family must do, and what it takes and returns."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, cast

from ordsvm._columns.blocks import Block
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder
from ordsvm._errors import InputError
from ordsvm._model.terms import Term
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._model.training_record import Training
from ordsvm._records import Floats, Indices
from ordsvm._registry import FAMILIES
from ordsvm._solvers.problem import Budget, OutOfTimeError, Problem, Solution, Stop
from ordsvm._training.families.rows import Design, Rows
from ordsvm._training.families.settings import Settings

_ROUGH_TOL = 3e-3  # enough to rank candidates
_ROUGH_ROUNDS = 300
_ROWS_PER_ROUND = 25  # a kernel round visits few rows, so a long table needs more rounds


@dataclass(frozen=True)
class Candidate:
    """A method and its hyperparameters: one point of the search.

    A family with more to tune adds fields. `by_boundary` asks for a score for each boundary, beside
    the shared one, so that the thresholds can move with the row. A model file stores the fields for
    a refit, so they must have types that msgspec can convert.
    """

    method: str
    scaling: str = "z"
    C: float = 1.0
    by_boundary: bool = field(default=False, kw_only=True)

    @property
    def family(self) -> type["Family"]:
        return family_named(self.method)

    @property
    def is_in_range(self) -> bool:
        """Whether the added fields have values that are worth trying."""
        return True

    @property
    def fixed_columns(self) -> Sequence[str]:
        """The columns that a fit keeps even if they are constant in its rows."""
        return ()


Move = Callable[[Any], Candidate]  # a step of the search, from a candidate to a neighbour


def times(**factors: float) -> Move:
    """The move that multiplies these fields of a candidate."""

    def move(candidate: Any) -> Candidate:
        products = {name: getattr(candidate, name) * factor for name, factor in factors.items()}
        return cast(Candidate, replace(candidate, **products))

    return move


def rescale(candidate: Candidate) -> Candidate:
    """The move from z-scores to ranks, or back."""
    return replace(candidate, scaling="z" if candidate.scaling == "rank" else "rank")


@dataclass(frozen=True, eq=False)
class Fit:
    """A family's uncalibrated model, with what the search and the model file need to know of it."""

    encoder: Encoder  # has every transform behind the terms
    model: ThresholdModel
    solution: Solution  # for its objective, its gap and why the solver stopped
    record: Training = field(default_factory=Training)  # what only the family knows
    scores: Floats | None = None  # of the training rows, if they came cheaply
    # The terms of each boundary's own score. They differ from the model's only in coefficients.
    boundaries: tuple[tuple[Term, ...], ...] = ()
    moments: tuple[Floats, float] | None = None  # as `centres_and_spread` gives, if already known
    blocks: tuple[Block, ...] = ()  # the features of a fit that has standard errors
    # The candidate with whatever this fit chose for itself, so that a refit has nothing to choose.
    candidate: Candidate | None = None

    @property
    def terms(self) -> tuple[Term, ...]:
        """Those of the shared score."""
        return self.model.terms


class Family(ABC):
    """The class proposes candidates. An instance fits them to one set of rows."""

    name: ClassVar[str]
    title: ClassVar[str]

    # What it can be asked for.
    takes: ClassVar[tuple[str, ...]] = ()  # the optional fields of `Settings` that it honours
    tunes: ClassVar[tuple[str, ...]] = ("C",)  # those that the search chooses unless they are given
    losses: ClassVar[tuple[str, ...]] = ()  # the default comes first
    tol: ClassVar[float] = 1e-5
    has_boundaries: ClassVar[bool] = False  # it heeds `Candidate.by_boundary`
    has_boundaries_for_free: ClassVar[bool] = False  # and that takes no longer than a plain fit
    keeps_likelihood: ClassVar[bool] = False  # it is neither tuned nor calibrated
    exports_to_sql: ClassVar[bool] = True
    runs_on_cluster: ClassVar[bool] = True
    runs_on_gpu: ClassVar[bool] = False

    # How the search compares it with the others.
    complexity: ClassVar[int] = 0  # a family with more must clearly beat one with less
    follows: ClassVar[str | None] = None  # it is tried only where the family of this name leads
    replaces: ClassVar[tuple[str, ...]] = ()  # `auto` leaves these out where it suits the table
    when_wide_yields_to: ClassVar[str | None] = None  # on wide rows this family is tried instead
    interacts: ClassVar[bool] = False  # it is a kernel, and is also tried added to a simple model
    validates_itself: ClassVar[bool] = False  # `cross_validate` replaces a fit to each fold

    # How the search treats it on a large table.
    is_tuned_on_sample: ClassVar[bool] = True  # it meets all rows only if it does well on a sample
    most_tuned_rows: ClassVar[int] = 200_000  # on more rows than this it is fitted but not tuned

    def __init__(self, rows: Rows, settings: Settings) -> None:
        self.rows, self.settings = rows, settings
        self.deadline = math.inf  # for a rough fit, on the clock of `time.perf_counter`
        self.optimism = 0.0  # the share by which `cross_validate` understates the error

    @classmethod
    def suits(cls, dataset: Dataset) -> bool:
        """Whether `auto` should try it on this table."""
        return True

    @classmethod
    def objection(cls, dataset: Dataset) -> str | None:
        """The reason why it cannot be fitted to this table at all, if there is one."""
        return None

    @classmethod
    def encoder_of(cls, rows: Rows, scaling: str) -> Encoder:
        """An encoder with features for every column that the family can tell from a constant."""
        return rows.encoder(scaling)

    @classmethod
    def prepared(cls, settings: Settings, rows: Rows) -> Settings:
        """The settings, checked against the table. It is called if the user named this method."""
        return settings

    @classmethod
    def is_made_for(cls, dataset: Dataset) -> bool:
        """Whether the table is so plainly its kind that `auto` need not try a kernel."""
        return False

    @classmethod
    def starts(cls, settings: Settings, usual_C: float) -> list[Candidate]:
        """The candidates from which the search begins."""
        scalings = ["z"] if settings.is_fixed or settings.is_stated else ["z", "rank"]
        return [Candidate(cls.name, scaling, settings.C or usual_C / 16) for scaling in scalings]

    @classmethod
    def further_starts(cls, start: Candidate, settings: Settings, rows: Rows) -> list[Candidate]:
        """Candidates that may be far better than `start` on these rows, and are tested with it."""
        return []

    @classmethod
    def moves(cls, settings: Settings) -> list[Move]:
        """The search makes each of these in turn, for as long as it helps."""
        moves = [times(C=4), times(C=1 / 4)]
        if not settings.is_stated:
            moves.append(rescale)
        return moves

    @classmethod
    def settled(cls, candidate: Candidate, folds: Sequence[Self]) -> Candidate:
        """The search's winner, with whatever its folds learned that later fits should keep."""
        return candidate

    def for_all_rows(self, candidate: Any, n_trial_rows: int, n_trials: float) -> Candidate:
        """The candidate to fit on all rows: the sample's winner, or a cheaper version of it.

        There is time for about `n_trials` fits of `n_trial_rows` rows.
        """
        return cast(Candidate, candidate)

    def cross_validate(
        self, candidate: Candidate, splits: Sequence[tuple[Indices, Indices]]
    ) -> list[Floats]:
        """For each split's test rows, the shared score and then any of each boundary's own.

        They are standardised by the `moments` that a later fit of this instance will give.
        """
        raise NotImplementedError

    @abstractmethod
    def solve(self, candidate: Any, is_rough: bool) -> Fit:
        """Fit the candidate to the rows. A rough fit only has to rank candidates."""

    def fit(self, candidate: Candidate, is_rough: bool = False) -> Fit:
        try:
            return self.solve(candidate, is_rough)
        except FloatingPointError:
            raise InputError(
                "The sums overflowed: C, gamma or the weights are too large."
            ) from None

    def free_designs(self) -> None:  # noqa: B027
        """Drop any matrices that were kept for further fits. What `settled` needs must stay."""

    @property
    def loss(self) -> str | None:
        return self.settings.loss or next(iter(self.losses), None)

    def budget(self, is_rough: bool) -> Budget:
        if not is_rough:
            return Budget(self.tol)
        seconds_left = self.deadline - time.perf_counter()
        n_rounds = max(_ROUGH_ROUNDS, self.rows.n_rows // _ROWS_PER_ROUND)
        return Budget(_ROUGH_TOL, n_rounds, seconds_left if seconds_left < math.inf else None)

    def problem(self, design: Design, C: float) -> Problem:
        n_levels = len(self.rows.dataset.scale)
        is_squared = self.loss == "squared_hinge"
        is_adjacent = self.settings.boundaries == "adjacent"
        return Problem(design.ranks, design.weights * C, n_levels, is_squared, is_adjacent)

    def each_boundary(
        self, problem: Problem, shared: Solution, solve: Callable[[Problem], Solution]
    ) -> list[Solution]:
        """For each boundary, the binary fit of whether a row lies above it.

        A boundary with no rows on one side keeps the `shared` solution.
        """
        solutions, is_counted = [], problem.costs > 0
        for boundary in range(problem.n_boundaries):
            sides = (problem.ranks > boundary).astype(problem.ranks.dtype)
            has_both_sides = sides[is_counted].min() < sides[is_counted].max()
            solution = shared
            if has_both_sides:
                solution = solve(replace(problem, ranks=sides, n_levels=2))
            if solution.stop is Stop.MAX_TIME:
                raise OutOfTimeError
            solutions.append(solution)
        return solutions


def family_named(name: str) -> type[Family]:
    return cast(type[Family], FAMILIES[name])
