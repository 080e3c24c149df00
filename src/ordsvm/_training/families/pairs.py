"""The additive model with terms for pairs of columns: a cumulative logit that tunes itself."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import Cycle, Missing, OneHot, Standardize
from ordsvm._model.terms import Curve, Grid, Lookup, Term
from ordsvm._model.terms.one_column import linear_terms
from ordsvm._model.terms.term import combination
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._native.threads import Workers
from ordsvm._records import Floats
from ordsvm._solvers.backfitting import Backfit, RidgeBlock, TermBlock
from ordsvm._solvers.grids import Prior
from ordsvm._solvers.problem import Matrix, OutOfTimeError, Problem
from ordsvm._training.families.family import Candidate, Family, Fit, Move
from ordsvm._training.families.grid_selection import (
    FULL_TUNING,
    Dimension,
    DimensionKey,
    GridLayout,
    GridSelection,
    dimensions_of,
)
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings

_LEAST_ROWS = 20_000  # on fewer, a kernel sees every row
_SHARE_FOR_CHOOSING = 0.6  # of the time, so that the grids chosen by then can still be fitted
_MOST_GROWTH = 1.5  # in rows, beyond which what a fold chose is only a start

# For the scores of single boundaries.
_MOST_FITTED_BOUNDARIES = 10  # the scores of those between are interpolated
_BOUNDARY_TOL = 1e-3
_BOUNDARY_EVIDENCE = 3.0  # for which a boundary has its own values in a grid
_BOUNDARY_SHRINKAGE = 27  # a boundary's own values start with a prior variance so much smaller
_BOUNDARY_TUNING = 3  # rounds


class ChosenGrid(NamedTuple):
    """A grid that a fit kept, described so that it can be laid over other rows."""

    keys: tuple[DimensionKey, ...]
    resolutions: tuple[int, ...]
    prior: Prior


@dataclass(frozen=True)
class PairsCandidate(Candidate):
    """C multiplies the rows' weights. `chosen` are the grids that a fit on `n_rows` rows kept.

    If the choice `is_final`, as in a refit, no fit adds to them.
    """

    chosen: tuple[ChosenGrid, ...] = ()
    n_rows: int = 0
    is_final: bool = False


class _LinearPart(NamedTuple):
    """The features of a column that cannot be the axis of a grid, such as a text."""

    encoder: Encoder
    X: Matrix
    means: Floats


class _GridModel(NamedTuple):
    """A fit and its blocks. `ridges` has one for each linear part.

    Every column has a layout, so that it has a term. A layout that `grids` lacks has only zeros.
    """

    fit: Backfit
    layouts: list[GridLayout]
    grids: dict[GridLayout, Any]
    ridges: list[RidgeBlock]

    @property
    def chosen(self) -> tuple[ChosenGrid, ...]:
        return tuple(
            ChosenGrid(
                tuple(dimension.key for dimension in layout.dimensions),
                layout.resolutions,
                block.prior,
            )
            for layout, block in self.grids.items()
        )


class Pairs(Family):
    name, title, complexity = "pairs", "Additive ordinal model with pairs", 6
    takes, losses, tol = ("loss",), ("logit",), 5e-5
    has_boundaries = True
    is_tuned_on_sample = runs_on_cluster = False

    def __init__(self, rows: Rows, settings: Settings) -> None:
        super().__init__(rows, settings)
        self._models: dict[float, _GridModel] = {}  # by C

    @classmethod
    def suits(cls, dataset: Dataset) -> bool:
        kinds = ("number", "date", "category")
        has_axes = any(values.kind in kinds for values in dataset.values.values())
        return has_axes and len(dataset.ranks) >= _LEAST_ROWS

    @classmethod
    def starts(cls, settings: Settings, usual_C: float) -> list[Candidate]:
        return [PairsCandidate(cls.name, "z", settings.C or 1.0)]

    @classmethod
    def moves(cls, settings: Settings) -> list[Move]:
        return []

    @classmethod
    def settled(cls, candidate: Any, folds: Sequence[Self]) -> Any:
        """Keep the grids that half of the folds chose. Few rows can afford to choose afresh."""
        if candidate.is_final:
            return candidate
        models = [fold._models[candidate.C] for fold in folds if candidate.C in fold._models]
        if not models or any(model.fit.n_rows < _LEAST_ROWS / 2 for model in models):
            return candidate
        votes: Counter[frozenset[DimensionKey]] = Counter()
        latest = {}
        for model in models:
            for grid in model.chosen:
                votes[frozenset(grid.keys)] += 1
                latest[frozenset(grid.keys)] = grid
        kept = tuple(grid for keys, grid in latest.items() if 2 * votes[keys] >= len(models))
        return replace(candidate, chosen=kept, n_rows=models[0].fit.n_rows)

    def solve(self, candidate: PairsCandidate, is_rough: bool) -> Fit:
        with Workers() as workers:
            if candidate.C not in self._models:
                self._models[candidate.C] = self._fitted(candidate, workers)
            model = self._models[candidate.C]
            terms, offset = self._terms_of(model)
            solution = model.fit.solution
            return Fit(
                self.rows.encoder("z"),
                ThresholdModel(terms=terms, thresholds=solution.thresholds - offset),
                solution,
                scores=model.fit.scores - offset,
                boundaries=self._by_boundary(model, terms) if candidate.by_boundary else (),
                candidate=replace(candidate, chosen=model.chosen, is_final=True),
            )

    @cached_property
    def _linear_parts(self) -> list[_LinearPart]:
        dataset, parts = self.rows.dataset, []
        for transform in self.rows.encoder("z").transforms:
            if not isinstance(transform, Standardize | Cycle | Missing | OneHot):
                encoder = Encoder((transform,))
                X = encoder.matrix(dataset.values)
                parts.append(_LinearPart(encoder, X, dataset.weights @ X / dataset.weights.sum()))
        return parts

    def _fitted(self, candidate: PairsCandidate, workers: Workers) -> _GridModel:
        """Start from the candidate's grids, choose more if need be, and fit them all."""
        dataset = self.rows.dataset
        costs = candidate.C * dataset.weights
        problem = Problem(dataset.ranks.astype(np.int32), costs, len(dataset.scale))
        now = time.perf_counter()
        fit = Backfit(problem, now + _SHARE_FOR_CHOOSING * (self.deadline - now), dataset.groups)
        dimensions = {
            dimension.key: dimension for dimension in dimensions_of(self.rows.encoder("z"), dataset)
        }
        selection = GridSelection([*dimensions.values()], fit)
        selection.restore(_layouts_of(candidate.chosen, dimensions))
        ridges = [RidgeBlock(part.X) for part in self._linear_parts]
        for ridge in ridges:
            fit.adopt(ridge, ridge.proposal(fit, FULL_TUNING))
        if not candidate.is_final and fit.n_rows > _MOST_GROWTH * candidate.n_rows:
            selection.grow(workers)
        fit.deadline = self.deadline
        fit.converge(self.tol)
        layouts = _with_every_column([*selection.grids], dimensions.values(), dataset)
        return _GridModel(fit, layouts, selection.grids, ridges)

    def _terms_of(self, model: _GridModel) -> tuple[tuple[Term, ...], float]:
        """The terms, and the constant by which their sum falls short of the fit's scores."""
        terms, offsets = [], []
        for layout in model.layouts:
            term, offset = _plainest_term(layout, model.grids.get(layout))
            terms.append(term)
            offsets.append(offset)
        for part, ridge in zip(self._linear_parts, model.ridges, strict=True):
            terms += linear_terms(part.encoder, ridge.values, part.means)
        return tuple(terms), sum(offsets)

    def _by_boundary(
        self, model: _GridModel, terms: Sequence[Term]
    ) -> tuple[tuple[Term, ...], ...]:
        """The terms of each boundary's own score. Among many, only some boundaries are fitted."""
        problem = model.fit.problem
        below, above = problem.totals.cumsum()[:-1], problem.totals[::-1].cumsum()[-2::-1]
        inner = np.flatnonzero((below > 0) & (above > 0))
        if len(inner) < 2:
            return (tuple(terms),) * problem.n_boundaries
        positions = np.linspace(0, len(inner) - 1, min(len(inner), _MOST_FITTED_BOUNDARIES))
        fitted = inner[np.rint(positions).astype(np.intp)]
        with Workers() as workers:
            fitted_terms = [*workers.map(partial(self._of_boundary, model, terms), fitted.tolist())]
        boundaries = range(problem.n_boundaries)
        shares = [np.interp(boundaries, fitted, unit) for unit in np.eye(len(fitted))]
        return tuple(
            tuple(combination(alike, factors) for alike in zip(*fitted_terms, strict=True))
            for factors in np.transpose(shares)
        )

    def _of_boundary(self, model: _GridModel, terms: Sequence[Term], boundary: int) -> list[Term]:
        """A multiple of the shared score, plus what a binary logit at this boundary adds to it."""
        shared = model.fit
        sides = (shared.problem.ranks > boundary).astype(np.int32)
        if shared.is_late:
            raise OutOfTimeError
        fit = Backfit(Problem(sides, shared.problem.costs, 2), self.deadline, shared.groups)
        slope = fit.start_from(shared.scores, shared.thresholds[boundary : boundary + 1])
        grids: dict[GridLayout, TermBlock] = {}
        for layout, shared_block in model.grids.items():
            if fit.is_late:
                break
            prior = shared_block.prior
            block = layout.block(fit, prior._replace(variance=prior.variance / _BOUNDARY_SHRINKAGE))
            proposal = block.proposal(fit, _BOUNDARY_TUNING)
            if proposal.evidence > _BOUNDARY_EVIDENCE:
                fit.adopt(block, proposal)
                grids[layout] = block
        if grids:
            fit.converge(_BOUNDARY_TOL)
        zero_ridges = [RidgeBlock(part.X) for part in self._linear_parts]
        added, _ = self._terms_of(_GridModel(fit, model.layouts, grids, zero_ridges))
        factors = float(slope.values[0]), 1.0
        return [combination(alike, factors) for alike in zip(terms, added, strict=True)]


def _layouts_of(
    chosen: Iterable[ChosenGrid], dimensions: dict[DimensionKey, Dimension]
) -> Iterator[tuple[GridLayout, Prior]]:
    """The chosen grids over these rows, which may lack a dimension or its finest resolution."""
    for keys, resolutions, prior in chosen:
        if all(key in dimensions for key in keys):
            sides = tuple(dimensions[key] for key in keys)
            finest = [len(side.axes) - 1 for side in sides]
            yield GridLayout(sides, tuple(map(min, resolutions, finest))), prior


def _with_every_column(
    layouts: list[GridLayout], dimensions: Iterable[Dimension], dataset: Dataset
) -> list[GridLayout]:
    """The layouts and one for each column without its own, in the table's order, pairs last."""
    present = {layout.dimensions[0] for layout in layouts if not layout.is_pair}
    absent = [
        GridLayout.coarsest(dimension)
        for dimension in dimensions
        if dimension.kind == "shape" and not dimension.key.period and dimension not in present
    ]
    order = {name: index for index, name in enumerate(dataset.values)}
    return sorted(
        layouts + absent, key=lambda layout: (layout.is_pair, order[layout.dimensions[0].column])
    )


def _plainest_term(layout: GridLayout, block: TermBlock | None) -> tuple[Term, float]:
    """The plainest term for a grid's values, and the constant by which it falls short of them."""
    axes = tuple(dimension.axis(resolution) for dimension, resolution in layout.sides)
    shape = [axis.size for axis in axes]
    table = np.zeros(shape) if block is None else block.values.reshape(shape).copy()
    # The last node of an axis is for unknown values. If training had none, they count as average.
    for index, axis in enumerate(axes):
        if not axis.shares[-1]:
            along = np.moveaxis(table, index, 0)
            along[-1] = axis.shares @ along

    if layout.is_pair:
        first, second = axes
        mean = float(first.shares @ (table @ second.shares))
        if first.column == second.column and block is not None:
            dataset = layout.dimensions[0].dataset  # one column is not independent of itself
            scores = Grid(axes, table.ravel()).scores(dataset.values)
            mean = float(np.average(scores, weights=dataset.weights))
        return Grid(axes, table.ravel(), mean), 0.0
    (axis,), unknown = axes, float(table[-1])
    mean = float(axis.shares @ table)
    if isinstance(axis.transform, OneHot):
        return Lookup(axis.transform, table[:-1] - unknown, mean=mean - unknown), unknown
    if axis.period is None and axis.steps == 1 and axis.knots is not None:
        return Curve(axis.column, axis.knots, table[:-1], missing=unknown, mean=mean), 0.0
    return Grid(axes, table.ravel(), mean), 0.0
