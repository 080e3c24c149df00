"""A table's columns as the inputs of a learned kernel, and the weights that it learns for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import (
    Interpolate,
    OneHot,
    SparseFeatures,
    Standardize,
    Tfidf,
    Transform,
)
from ordsvm._columns.values import Parsed
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.learned.evidence import learn_mixture
from ordsvm._solvers.learned.mixture import ADDITIVE, LAPLACIAN, RBF, Mixture, Points
from ordsvm._solvers.problem import Budget
from ordsvm._training.families.rows import Rows

_MOST_LEARNED_ROWS = 10_000
_ROWS_FOR_ONE_KERNEL, _ROWS_PER_COLUMN_FOR_ONE_KERNEL = 400, 15
# An input is useless if it has less than this share of the leading ones' mean importance.
_USELESS_SHARE, _N_LEADING = 0.03, 10
_FEWEST_USELESS = 20  # fewer do too little harm to be worth learning the kernel again
_WIDEST = 1024  # features of one transform; words and sparse rows are left to linear models
_SOFT_LIMIT = 3.0  # standard deviations, which a softened z-score never passes
_Z_KNOTS = np.sinh(np.linspace(-4.5, 4.5, 31))

# Where learning starts. The weights of each part are shared among all the inputs.
_FIRST_WEIGHTS, _FIRST_AMPLITUDES, _FIRST_NOISE = (1.0, 0.5, 0.15), (0.3, 0.3), 0.4

_InputKey = str  # a kind of transform and a column, which identify an input in any rows


@dataclass(frozen=True, eq=False)
class LearnedWeights:
    """The logs of a `Mixture`'s parameters over their first values, which hold for other rows.

    `by_input` has three for each input, one for each part. `others` are those of the two amplitudes
    and the noise. The `useless` inputs are left out of the kernel.

    The first values are shared among the inputs. `n_inputs` says among how many, for a table that
    no longer has the useless ones.
    """

    by_input: dict[_InputKey, Floats]
    others: Floats
    useless: frozenset[_InputKey] = frozenset()
    n_inputs: int | None = None

    @classmethod
    def mean(cls, folds: Sequence["LearnedWeights"]) -> "LearnedWeights":
        """The mean of the folds' logs. An input is useless only if it is in every fold."""
        useless = frozenset.intersection(*(fold.useless for fold in folds))
        logs: dict[_InputKey, list[Floats]] = {}
        for fold in folds:
            for key, of_fold in fold.by_input.items():
                logs.setdefault(key, []).append(of_fold)
        means = {key: np.mean(of_folds, axis=0) for key, of_folds in logs.items()}
        return cls(means, np.mean([fold.others for fold in folds], axis=0), useless)


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """The kernel's inputs. Each has one weight in each part of the kernel, and two transforms.

    The Laplacian and additive parts read the `ranked` transform, and the RBF part the `valued` one.
    They differ only for numbers.
    """

    ranked: tuple[Transform, ...]
    valued: tuple[Transform, ...]

    @classmethod
    def of(cls, rows: Rows, scaling: str | None = None) -> Self:
        """With a `scaling`, all parts read just the features that it gives."""
        ranked = tuple(filter(is_learnable, rows.encoder(scaling or "rank").transforms))
        if scaling:
            return cls(ranked, ranked)
        z_scores = {
            transform.column: transform
            for transform in rows.encoder("z").transforms
            if isinstance(transform, Standardize)
        }

        def valued(transform: Transform) -> Transform:
            if not isinstance(transform, Interpolate | Standardize):
                return transform
            plain = z_scores.get(transform.column, transform)
            return _softened(plain) if isinstance(plain, Standardize) else plain

        return cls(ranked, tuple(map(valued, ranked)))

    def points(self, parsed: Parsed) -> Points:
        """The rows as the solver takes them: the features of numbers, then categories' codes."""
        columns: Any = parsed
        ranks: list[Any] = []
        values, n_numbers = [], 0
        for index in self._order:
            transform = self.ranked[index]
            if isinstance(transform, OneHot):
                codes = transform.codes(columns[transform.column])
                ranks.append(codes)
                values.append(np.where(codes >= 0, 0.5, 0.0))
            else:
                ranks.append(_dense(transform, parsed))
                values.append(_dense(self.valued[index], parsed))
                n_numbers += transform.width
        return Points(np.column_stack(ranks).astype(float), np.column_stack(values), n_numbers)

    def learn(
        self,
        dataset: Dataset,
        parts: Sequence[int],
        budget: Budget,
        start: LearnedWeights | None = None,
    ) -> LearnedWeights:
        """Learn a kernel with only these parts, from equal weights or from those of `start`."""
        start = start or LearnedWeights({}, np.zeros(3))
        if not self.ranked:
            return start
        rows = np.random.default_rng(0).permutation(len(dataset.ranks))[:_MOST_LEARNED_ROWS]
        dataset, is_used = dataset.take(rows), np.isin(range(3), parts)
        features, (weights, amplitudes, noise) = self.in_use(start)
        first = Mixture(weights * is_used[:, None], amplitudes * is_used[:2], noise)
        points, mixture = features.points(dataset.values), features.mixture(first)
        row_weights = dataset.weights / dataset.weights.mean()
        with (
            Workers() as workers
        ):  # This holds BLAS to one thread, the quickest for small matrices.
            logs, others = learn_mixture(
                points,
                dataset.ranks,
                row_weights,
                mixture,
                features._input_of_feature,
                budget,
                workers,
            )
        by_input = dict(start.by_input)
        for key, of_input in zip(map(_key, features.ranked), logs.T, strict=True):
            by_input[key] = by_input.get(key, 0) + of_input
        return LearnedWeights(by_input, start.others + others, start.useless)

    def screened(self, learned: LearnedWeights) -> LearnedWeights | None:
        """The weights with their useless inputs marked, if there are many and they are most.

        The prior keeps each one's weight off zero, and together they would blur every distance.
        """
        weights, amplitudes, _ = self.by_input(learned)
        importances = np.append(amplitudes, 1) @ weights
        leading = np.sort(importances)[-_N_LEADING:]
        is_useless = importances < _USELESS_SHARE * leading.mean()
        if is_useless.sum() < max(len(importances) / 2, _FEWEST_USELESS):
            return None
        return replace(learned, useless=frozenset(map(_key, compress(self.ranked, is_useless))))

    def for_refit(self, learned: LearnedWeights) -> LearnedWeights:
        """The weights in a form that gives this same kernel, whatever inputs a table adds."""
        return replace(learned, n_inputs=learned.n_inputs or len(self.ranked))

    def in_use(self, learned: LearnedWeights) -> tuple["KernelFeatures", Mixture]:
        """The inputs that are not useless, and their kernel, with a weight for each input."""
        is_kept = [_key(transform) not in learned.useless for transform in self.ranked]
        ranked, valued = compress(self.ranked, is_kept), compress(self.valued, is_kept)
        by_input = self.by_input(learned)
        kernel = by_input._replace(weights=by_input.weights[:, is_kept])
        return KernelFeatures(tuple(ranked), tuple(valued)), kernel

    def by_input(self, learned: LearnedWeights) -> Mixture:
        """The kernel, with a weight for each input. An input that is new counts as typical."""
        typical = np.median([*learned.by_input.values()] or np.zeros((1, 3)), axis=0)
        logs = [learned.by_input.get(_key(transform), typical) for transform in self.ranked]
        first_weights = self._first_weights(learned.n_inputs or len(self.ranked))
        first = Mixture(first_weights, np.array(_FIRST_AMPLITUDES), _FIRST_NOISE)
        return first.scaled(np.reshape(logs, (-1, 3)).T, learned.others)

    def mixture(self, by_input: Mixture) -> Mixture:
        """The same kernel, with a weight for each feature of `points`."""
        return by_input._replace(weights=by_input.weights[:, self._input_of_feature])

    def scales(self, part: int, weights: Floats) -> tuple[Encoder, Floats]:
        """The features, and factors on them, that give a part as a kernel with a gamma of 1."""
        transforms = self.valued if part == RBF else self.ranked
        # Two categories differ in two indicators, so each has half the weight.
        n_differing = [2 if isinstance(transform, OneHot) else 1 for transform in transforms]
        widths = [transform.width for transform in transforms]
        factors = np.repeat(weights[part] / n_differing, widths)
        return Encoder(transforms), np.sqrt(factors) if part == RBF else factors

    def _first_weights(self, n_inputs: int) -> Floats:
        """Shape (3, inputs): every input counts alike. Only numbers and categories get curves."""
        weights = np.outer(_FIRST_WEIGHTS, np.ones(len(self.ranked))) / max(n_inputs, 1)
        for index, transform in enumerate(self.ranked):
            if not isinstance(transform, Interpolate | OneHot):
                weights[ADDITIVE, index] = 0
            if transform.is_scaled_as_one:
                weights[LAPLACIAN, index] /= transform.width**0.5
        return weights

    @cached_property
    def _order(self) -> list[int]:
        """The inputs in the order of `points`, with the categories last."""
        is_category = [isinstance(transform, OneHot) for transform in self.ranked]
        return sorted(range(len(self.ranked)), key=is_category.__getitem__)

    @cached_property
    def _input_of_feature(self) -> Indices:
        return np.repeat(self._order, [_n_features(self.ranked[index]) for index in self._order])


def is_flattered_by_kernel(dataset: Dataset, n_inputs: int) -> bool:
    """Whether the rows are so few that a kernel which they taught would score them too well."""
    n_independent = len(dataset.ranks if dataset.groups is None else np.unique(dataset.groups))
    return n_independent < max(_ROWS_FOR_ONE_KERNEL, _ROWS_PER_COLUMN_FOR_ONE_KERNEL * n_inputs)


def is_learnable(transform: Transform) -> bool:
    is_sparse = isinstance(transform, Tfidf | SparseFeatures)
    return isinstance(transform, OneHot) or not (is_sparse or transform.width > _WIDEST)


def _key(transform: Transform) -> _InputKey:
    kind = getattr(transform, "name", transform.__struct_config__.tag)  # a cycle has a name
    return f"{kind} of {transform.column}"


def _n_features(transform: Transform) -> int:
    """In `points`, a category has one feature: its code."""
    return 1 if isinstance(transform, OneHot) else transform.width


def _dense(transform: Transform, parsed: Parsed) -> Floats:
    column = parsed[transform.column]
    features = np.zeros((len(column), transform.width))
    transform.fill(column, features)
    return features


def _softened(plain: Standardize) -> Transform:
    """z / √(1 + (z / limit)²), so that an outlier stays within reach of the other rows."""
    knots = plain.center + plain.scale * _Z_KNOTS
    if not (np.isfinite(knots).all() and (np.diff(knots) > 0).all()):
        return plain
    return Interpolate(plain.column, knots, _Z_KNOTS / np.hypot(1, _Z_KNOTS / _SOFT_LIMIT))
