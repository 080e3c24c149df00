"""The ratings model, for tables of who rated what.

The score is linear in the other columns. To that it adds an effect for each id, and blocks of
interactions: each id's slopes on the other party's latent factors and on a few columns, and each
id's effect on each day. Each block's penalty is learned.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import MultiHot, OneHot, Standardize
from ordsvm._columns.values import Dates, Numbers
from ordsvm._model.terms import Daily, Lookup, Product, Term
from ordsvm._model.terms.joint import Factor
from ordsvm._model.terms.one_column import linear_terms
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._model.training_record import Training
from ordsvm._records import Floats, Indices
from ordsvm._solvers.linear.grouped import Grouped, GroupedRows, GroupedSolver
from ordsvm._solvers.problem import Problem
from ordsvm._training.families.family import Candidate, Family, Fit, Move, times
from ordsvm._training.families.settings import Settings

_MANY_IDS = 100
_LEAST_SHARE = 3e-4  # of the score's variance; a block with less is left out of the final model
_ROWS_FOR_SHARES = 20_000
_N_LATENT_FACTORS = 16
_MOST_EXAMINED_TRAITS, _MOST_TRAITS, _WIDEST_TRAIT = 20, 6, 40
_UNIX_PERIODS = (86_400.0, 86_400e3)  # a day in seconds, and in milliseconds
_UNIX_DAYS = (7_300, 25_500)  # 1990 to 2039


@dataclass(frozen=True)
class RatingsCandidate(Candidate):
    """C multiplies the loss beside the blocks' penalties, which are learned unless given.

    Given `penalties` also name the interactions to keep.
    """

    penalties: tuple[tuple[str, float], ...] | None = None


class _Ids:
    """A column of ids in the training rows. `shares` are the ids' parts of those rows."""

    def __init__(self, keys: OneHot, dataset: Dataset) -> None:
        values: Any = dataset.values[keys.column]
        self.keys, self.name, self.count = keys, keys.column, keys.width
        self.codes = keys.codes(values).astype(np.int32)
        self._weights = dataset.weights / dataset.weights.sum()
        self.shares = self.shares_of(self.codes, self.count)
        log_shares = np.log(self.shares)
        self.popularity = log_shares - log_shares.mean()  # so a new id counts as a typical one

    def shares_of(self, codes: Any, count: int) -> Floats:
        """The share of the rows that has each code. The code -1 is left out."""
        return np.asarray(np.bincount(codes + 1, self._weights, count + 1)[1:], np.float64)

    def factor(self, table: Floats) -> Factor:
        """The factor of a product that has a line of the table for each id."""
        return Factor(self.keys, self.shares @ table, table.ravel())

    def lookup(self, values: Floats) -> Lookup:
        return Lookup(self.keys, values, mean=float(self.shares @ values))

    def has_variety(self, codes: Any) -> bool:
        """Whether the rows of some id differ in these codes."""
        example = np.zeros(self.count + 1, codes.dtype)
        example[self.codes] = codes
        return bool((example[self.codes] != codes)[self.codes >= 0].any())


class _Trait(NamedTuple):
    """Something that an id can have slopes on. Row i has the features `table[codes[i]]`."""

    table: Floats
    codes: Any
    factor: Factor


class _Interaction(NamedTuple):
    """A block of features. `term` takes its weights, of shape (groups, features)."""

    name: str
    rows: Grouped
    term: Callable[[Floats], Term]


class _RatingModel(NamedTuple):
    """The solver's weights are those of `others` and the popularities, the ids, then interactions.

    `owners` gives, for each weight, the index of its penalty among the `names`.
    """

    id_columns: list[_Ids]
    others: Encoder
    means: Floats  # of the features of `others`
    interactions: list[_Interaction]
    names: list[str]
    owners: Indices
    solver: GroupedSolver

    def terms(self, coef: Floats) -> tuple[Term, ...]:
        linear, *grouped = (coef[span] for span in self.solver.rows.spans)
        width, n_id_columns = self.others.width, len(self.id_columns)
        terms = [*linear_terms(self.others, linear[:width], self.means)]
        effects, popularity_slopes = grouped[:n_id_columns], linear[width:]
        for ids, effect, slope in zip(self.id_columns, effects, popularity_slopes, strict=True):
            terms.append(ids.lookup(effect + slope * ids.popularity))
        for interaction, weights in zip(self.interactions, grouped[n_id_columns:], strict=True):
            terms.append(interaction.term(weights.reshape(interaction.rows.n_groups, -1)))
        return tuple(terms)


class Ratings(Family):
    name, title, complexity = "ratings", "Ratings ordinal SVM", 7
    takes, losses, tol = ("loss",), ("squared_hinge",), 1e-4
    is_tuned_on_sample = runs_on_cluster = False
    most_tuned_rows = 2_000_000

    @classmethod
    def suits(cls, dataset: Dataset) -> bool:
        return bool(_id_counts(dataset))

    @classmethod
    def objection(cls, dataset: Dataset) -> str | None:
        if cls.suits(dataset):
            return None
        return "The ratings method needs ids. Name them with --role COLUMN=id (Python: roles=)."

    @classmethod
    def is_made_for(cls, dataset: Dataset) -> bool:
        return sum(count > _MANY_IDS for count in _id_counts(dataset)) > 1

    @classmethod
    def starts(cls, settings: Settings, usual_C: float) -> list[Candidate]:
        return [RatingsCandidate(cls.name, "z", settings.C or 1.0)]

    @classmethod
    def moves(cls, settings: Settings) -> list[Move]:
        return [times(C=1 / 1.6), times(C=1.6)]

    @classmethod
    def settled(cls, candidate: Any, folds: Sequence[Self]) -> Any:
        """Keep each block that some fold found useful, with the geometric mean of its penalties."""
        if candidate.penalties is not None:
            return candidate
        logs: dict[str, list[float]] = {}
        for fold in folds:
            for name, penalty in fold._useful_penalties().items():
                logs.setdefault(name, []).append(np.log(penalty))
        means = {name: float(np.exp(np.mean(of_folds))) for name, of_folds in logs.items()}
        return replace(candidate, penalties=tuple(means.items()))

    def solve(self, candidate: RatingsCandidate, is_rough: bool) -> Fit:
        self._given = None if candidate.penalties is None else dict(candidate.penalties)
        model, budget = self._model, self.budget(is_rough)
        if self._given is None:
            penalties = self._learned_penalties
        else:
            usual = float(np.median([*self._given.values()]))
            penalties = np.array([self._given.get(name, usual) for name in model.names])
        solution = model.solver.solve(penalties[model.owners] / candidate.C, budget)
        by_block = dict(zip(model.names, penalties.tolist(), strict=True))
        return Fit(
            self.rows.encoder("z"),
            ThresholdModel(terms=model.terms(solution.coef), thresholds=solution.thresholds),
            solution,
            Training(penalties=by_block),
            model.solver.scores.copy(),
            candidate=replace(candidate, penalties=tuple(by_block.items())),
        )

    @cached_property
    def _model(self) -> _RatingModel:
        dataset, id_columns, other_transforms = self.rows.dataset, [], []
        for transform in self.rows.encoder("z").transforms:
            if isinstance(transform, OneHot) and transform.is_id:
                id_columns.append(_Ids(transform, dataset))
            else:
                other_transforms.append(transform)
        others = Encoder(tuple(other_transforms))
        interactions = [
            block
            for block in _interactions(id_columns, others, dataset, self.settings.seed)
            if block.rows.n_groups and (self._given is None or block.name in self._given)
        ]

        X = others.matrix(dataset.values) if others.width else np.zeros((len(dataset.ranks), 0))
        means = np.asarray(dataset.weights @ X / dataset.weights.sum())
        linear = [X, *(np.append(ids.popularity, 0.0)[ids.codes][:, None] for ids in id_columns)]
        X = sparse.hstack(linear, "csr") if sparse.issparse(X) else np.hstack(linear)
        effects = [Grouped.indicators(ids.codes, ids.count) for ids in id_columns]
        rows = GroupedRows(X, [*effects, *(block.rows for block in interactions)])
        names = [
            *others.widths,
            *(f"{ids.name} count" for ids in id_columns),
            *(ids.name for ids in id_columns),
            *(block.name for block in interactions),
        ]
        sizes = [*others.widths.values(), *[1] * len(id_columns), *rows.sizes[1:]]
        owners = np.repeat(np.arange(len(names)), sizes)
        ranks = dataset.ranks.astype(np.int32)
        problem = Problem(ranks, dataset.weights, len(dataset.scale), squared=True)
        solver = GroupedSolver(rows, problem)
        return _RatingModel(id_columns, others, means, interactions, names, owners, solver)

    @cached_property
    def _learned_penalties(self) -> Floats:
        return self._model.solver.learned(self._model.owners, self.budget(is_rough=True))

    def _useful_penalties(self) -> dict[str, float]:
        """The learned penalties, without the interactions that hardly move the score."""
        model, solver = self._model, self._model.solver
        penalties = dict(zip(model.names, self._learned_penalties, strict=True))
        sampled = slice(None, None, 1 + len(solver.scores) // _ROWS_FOR_SHARES)
        spans = solver.rows.spans[1 + len(model.id_columns) :]
        for interaction, span in zip(model.interactions, spans, strict=True):
            groups, n_groups, table, codes = interaction.rows
            weights = solver.coef[span].reshape(n_groups, -1)
            scores = (weights[groups[sampled]] * table[codes[sampled]]).sum(axis=1)
            if np.mean(scores**2) < _LEAST_SHARE * solver.scores.var():
                del penalties[interaction.name]
        return penalties


def _id_counts(dataset: Dataset) -> list[int]:
    columns: Any = (dataset.values[column.name] for column in dataset.columns if column.role.recurs)
    return [len(values.names) for values in columns]


def _interactions(
    id_columns: list[_Ids], others: Encoder, dataset: Dataset, seed: int
) -> Iterator[_Interaction]:
    """The interactions of the parties, which are the two columns that have the most ids."""
    parties = sorted(id_columns, key=lambda ids: -ids.count)[:2]
    if not parties:  # a fold of a small table may hold only one id
        return
    if len(parties) == 2:
        first, second = parties
        first_factors, second_factors = _latent_factors(first, second, seed)
        yield _slopes(first, _trait_of_ids(second, second_factors))
        yield _slopes(second, _trait_of_ids(first, first_factors))

    simple = [
        transform
        for transform in others.transforms
        if isinstance(transform, Standardize | OneHot | MultiHot)
    ]
    traits = [
        _trait_of_column(transform, dataset, parties[0])
        for transform in simple[:_MOST_EXAMINED_TRAITS]
        if transform.width <= _WIDEST_TRAIT
    ]
    for ids in parties:
        varied = [trait for trait in traits if ids.has_variety(trait.codes)]
        # What describes the other party comes first.
        varied.sort(key=lambda trait: all(party.has_variety(trait.codes) for party in parties))
        yield from (_slopes(ids, trait) for trait in varied[:_MOST_TRAITS])

    for name in others.by_column:
        if period := _day_length(dataset.values[name]):
            yield from (_daily_effects(ids, name, period, dataset) for ids in parties)
            break


def _slopes(ids: _Ids, trait: _Trait) -> _Interaction:
    """Each id's own slopes on the trait's features."""
    return _Interaction(
        f"{ids.name} × {trait.factor.transform.column}",
        Grouped(ids.codes, ids.count, np.ascontiguousarray(trait.table), trait.codes),
        lambda weights: Product(ids.factor(weights), trait.factor),
    )


def _trait_of_ids(ids: _Ids, factors: Floats) -> _Trait:
    """A row without an id gets a last line of zeros."""
    table = np.vstack([factors, np.zeros(factors.shape[1])])
    codes = np.where(ids.codes < 0, ids.count, ids.codes).astype(np.int32)
    return _Trait(table, codes, ids.factor(factors))


def _trait_of_column(transform: Any, dataset: Dataset, ids: _Ids) -> _Trait:
    """The table has the transform's features for each distinct value of its column."""
    values = dataset.values[transform.column]
    codes, distinct = pd.factorize(values.keys, use_na_sentinel=False)
    examples, table = np.empty(len(distinct), np.intp), np.zeros((len(distinct), transform.width))
    examples[codes] = np.arange(len(codes))
    transform.fill(values[examples], table)
    mean = ids.shares_of(codes, len(distinct)) @ table
    return _Trait(table, codes.astype(np.int32), Factor(transform, mean))


def _latent_factors(first: _Ids, second: _Ids, seed: int) -> tuple[Floats, Floats]:
    """Each id's part of the leading singular vectors of who rated what. No level is used."""
    has_both, shape = (first.codes >= 0) & (second.codes >= 0), (first.count, second.count)
    cells = first.codes[has_both], second.codes[has_both]
    rated = sparse.csr_array((np.ones(has_both.sum()), cells), shape)
    rated.data[:] = 1
    # Damping the busiest ids keeps them from filling the leading vectors.
    first_damping = (rated.sum(axis=1) + 1)[:, None] ** -0.25
    second_damping = (rated.sum(axis=0) + 1)[:, None] ** -0.25
    n_vectors = min(_N_LATENT_FACTORS + 8, *shape)
    right = np.random.default_rng(seed).normal(size=(second.count, n_vectors))
    for _ in range(6):  # subspace iteration (Halko, Martinsson and Tropp 2011)
        left = np.linalg.qr(first_damping * (rated @ (second_damping * right)))[0]
        projected = second_damping * (rated.T @ (first_damping * left))
        right, singular_values, rotation = np.linalg.svd(projected, full_matrices=False)

    def normalised(vectors: Floats, ids: _Ids) -> Floats:
        """Long vectors get a length near 1. Short ones are mostly noise, so they stay short."""
        vectors = (vectors * singular_values)[:, :_N_LATENT_FACTORS]
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors = vectors / (norms + np.median(norms) + 1e-12)
        return np.asarray(vectors - ids.shares @ vectors)

    return normalised(left @ rotation.T, first), normalised(right, second)


def _day_length(values: Any) -> float | None:
    """The length of a day in the column's units, if it holds dates or Unix times."""
    if not isinstance(values, Numbers):
        return None
    if isinstance(values, Dates):
        return 1.0
    low, high = np.nanmin(values.values), np.nanmax(values.values)
    for period in _UNIX_PERIODS:
        if _UNIX_DAYS[0] < low / period < high / period < _UNIX_DAYS[1]:
            return period
    return None


def _daily_effects(ids: _Ids, name: str, period: float, dataset: Dataset) -> _Interaction:
    """An effect for each id on each day on which it has rows."""
    moments: Any = dataset.values[name]
    day_codes, days = pd.factorize(np.floor(moments.values / period), sort=True)
    is_known = (day_codes >= 0) & (ids.codes >= 0)
    row_keys = np.where(is_known, day_codes * ids.count + ids.codes, np.nan)
    codes, keys = pd.factorize(row_keys, sort=True)
    shares = ids.shares_of(codes, len(keys))
    label = "day"
    while label in dataset.values:  # the slopes on such a column have this name already
        label = f"each {label}"
    return _Interaction(
        f"{ids.name} × {label}",
        Grouped.indicators(codes.astype(np.int32), len(keys)),
        lambda weights: Daily(ids.keys, name, period, days, keys, weights.ravel(), shares),
    )
