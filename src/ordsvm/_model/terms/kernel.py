"""A weighted sum of kernel values at support rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from ordsvm._columns.encoder import Encoder, weighted
from ordsvm._columns.transforms import AnyTransform, OneHot, Transform
from ordsvm._columns.values import Parsed, Values
from ordsvm._io.text import counted
from ordsvm._model.terms.term import Term
from ordsvm._native.kernels import DISTANCE_POWERS, Kernel
from ordsvm._records import Floats, Positive, Record, require

# In `_SumByCategory` each combination of categories costs a call, which a small sum cannot repay.
_MOST_COMBINATIONS = 100
_LEAST_SUPPORT = 1000
# A left-out column is drawn from so many support rows. Centring makes up for having few.
_BACKGROUND_ROWS = 1024
_BACKGROUND_ROWS_IF_CENTRED = 64
_FEWEST_ROWS_FOR_CENTRES = 100
_NODES_FOR_CENTRES = 2  # so few nodes of quadrature err less than the sampling of rows does


class Support(Record, frozen=True, omit_defaults=True):
    """The matrix of support rows: its values row by row or, with `columns` and `starts`, as CSR."""

    shape: tuple[int, int]
    values: Floats
    columns: Floats | None = None
    starts: Floats | None = None

    @classmethod
    def of(cls, X: Any, device: str = "cpu") -> Self:
        shape = int(X.shape[0]), int(X.shape[1])
        is_dense = isinstance(X, np.ndarray)
        support = cls(shape, X.ravel()) if is_dense else cls(shape, X.data, X.indices, X.indptr)
        vars(support)["device"] = device
        return support

    @cached_property
    def device(self) -> str:
        """Where sums over these rows run. It is no field, so files and pickles need no GPU."""
        return "cpu"

    def __post_init__(self) -> None:
        (n_rows, width), n_entries = self.shape, len(self.values)
        if self.columns is None or self.starts is None:
            require(n_entries == n_rows * width, "the support rows do not have their shape")
            return
        # SciPy trusts these, so none may point outside its array.
        columns, starts = self.columns, self.starts
        is_whole = all(
            indices.dtype.kind == "i" or (indices == indices.round()).all()
            for indices in (columns, starts)
        )
        require(
            is_whole and len(columns) == n_entries and ((columns >= 0) & (columns < width)).all(),
            f"the support's columns are not whole numbers from 0 to {width - 1}",
        )
        is_rising = len(starts) == n_rows + 1 > 0 and (starts[1:] >= starts[:-1]).all()
        require(
            is_rising and (starts[0], starts[-1]) == (0, n_entries),
            "the start of each support row does not rise from 0 to the number of entries",
        )

    @cached_property
    def matrix(self) -> Any:
        if self.columns is None or self.starts is None:
            return self.values.reshape(self.shape)
        from scipy.sparse import csr_array  # slow to import, and other models do without

        indices = (np.asarray(stored, np.intp) for stored in (self.columns, self.starts))
        return csr_array((self.values, *indices), self.shape)

    @cached_property
    def explainers(self) -> dict[Any, Any]:
        """Shapley explainers are slow to set up, so all terms on these rows share this cache."""
        return {}


class KernelSum(Term, frozen=True, tag="kernel", omit_defaults=True):
    """Σ_j coef_j K(support_j, features × feature_weights), for a radial kernel.

    Support rows are not typical ones, so Shapley values against them do not average zero.
    `centres` has each column's mean over the training rows, which `contributions` subtracts and
    `baseline` adds. The baseline is then the training rows' mean score.
    """

    linear_fields = "coef", "centres"

    name: str
    gamma: Positive
    features: tuple[AnyTransform, ...]
    feature_weights: Floats
    support: Support
    coef: Floats
    centres: Floats | None = None  # files before format 4 lack them

    def __post_init__(self) -> None:
        require(self.name in DISTANCE_POWERS, f"the kernel {self.name!r} is unknown")
        shape = len(self.coef), len(self.feature_weights)
        is_sound = self.support.shape == shape and shape[1] == self.encoder.width
        require(is_sound and min(shape), "the kernel's support rows and weights differ in shape")
        grouped = list(chain.from_iterable(self.encoder.by_column.values()))
        require(grouped == [*self.features], "the features of a column do not stand together")
        has_centres = self.centres is None or len(self.centres) == len(self.encoder.widths)
        require(has_centres, "the kernel's columns do not each have a centre")

    @property
    def transforms(self) -> Sequence[Transform]:
        return self.features

    @property
    def columns(self) -> list[str]:
        return list(self.encoder.widths)

    @property
    def description(self) -> str:
        columns, rows = counted(len(self.encoder.widths), "column"), counted(len(self.coef), "row")
        return f"a kernel term ({self.name}, gamma = {self.gamma:g}) over {columns} and {rows}"

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.features)

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.name, self.gamma)

    def scores(self, parsed: Parsed) -> Floats:
        return np.asarray(self.scores_of_each([self], parsed)[0])

    def scores_of_each(self, terms: Sequence["KernelSum"], parsed: Parsed) -> Floats:
        X, coefs = self.encoder.matrix(parsed), np.array([term.coef for term in terms])
        if not (isinstance(X, np.ndarray) and self._by_category):
            return np.asarray(self._expansion(weighted(X, self.feature_weights), coefs))
        return self._by_category.scores(X, parsed, coefs)

    @property
    def baseline(self) -> float:
        offset = 0.0 if self.centres is None else self.centres.sum()
        return float(self._shapley.baseline(self.coef) + offset)

    def contributions(self, parsed: Parsed) -> dict[str, Floats]:
        X = weighted(self.encoder.matrix(parsed), self.feature_weights)
        (shapley_values,) = self._shapley(X, self.coef[None])
        if self.centres is not None:
            shapley_values -= self.centres
        return dict(zip(self.encoder.widths, shapley_values.T, strict=True))

    def centres_of_each(
        self, terms: Sequence["KernelSum"], parsed: Parsed, weights: Floats, n_explained: int
    ) -> Floats:
        """For terms like this one, the `centres` that make each baseline these rows' mean score.

        The mean contributions come from only the first `n_explained` rows. Each is then corrected
        by its regression on the score.
        """
        coefs = np.array([term.coef for term in terms])
        mean_scores = np.average(self.scores_of_each(terms, parsed), axis=1, weights=weights)
        explained = {name: parsed[name][:n_explained] for name in self.columns}
        X = weighted(self.encoder.matrix(explained), self.feature_weights)
        weights = weights[:n_explained]
        shapley = replace(self, centres=np.zeros(len(self.encoder.widths)))._shapley
        shapley_values = shapley(X, coefs, _NODES_FOR_CENTRES)

        centres = np.average(shapley_values, axis=1, weights=weights)
        deviations = shapley_values - centres[:, None]
        covariances = np.einsum("tr,trc->tc", weights * deviations.sum(axis=2), deviations)
        covariances += np.finfo(float).tiny  # a constant term's columns share alike
        if len(weights) < min(_FEWEST_ROWS_FOR_CENTRES, len(parsed[self.columns[0]])):
            centres[:] = 0  # the means of so few rows would be mostly noise
        shortfalls = mean_scores - [*map(shapley.baseline, coefs)] - centres.sum(axis=1)
        return np.asarray(
            centres + shortfalls[:, None] * (covariances / covariances.sum(axis=1, keepdims=True))
        )

    def partial_dependence(
        self, terms: Sequence[Any], parsed: Parsed
    ) -> Callable[[str, Values], Floats]:
        """For terms like this one, how these rows' mean scores change if all take the same value.

        The function takes a column and some of its values, and gives the shape (terms, values).
        A radial kernel is a product over columns, so the other columns' part is averaged once.
        """
        X = weighted(self.encoder.matrix(parsed), self.feature_weights)
        of_others = dict(zip(self.columns, self._shapley.means_without_each_column(X), strict=True))
        starts = dict(
            zip(self.columns, [0, *accumulate(self.encoder.widths.values())], strict=False)
        )
        coefs = np.array([term.coef for term in terms])
        mean_scores = self.scores_of_each(terms, parsed).mean(axis=1, keepdims=True)

        def changes(name: str, values: Values) -> Floats:
            encoder = Encoder(tuple(self.encoder.by_column[name]))
            span = slice(starts[name], starts[name] + encoder.width)
            features = weighted(encoder.matrix({name: values}), self.feature_weights[span])
            factors = self.kernel.from_differences(self.support.matrix[:, span], features)
            return np.asarray((coefs * of_others[name]) @ factors - mean_scores)

        return changes

    def feature_effects(self) -> Iterable[tuple[Transform, Floats]]:
        effects = self.coef @ self.support.matrix
        return [(transform, effects[span]) for transform, span in self.encoder.spans]

    @cached_property
    def _expansion(self) -> Any:
        from ordsvm._native.kernel_rows import KernelExpansion

        with np.errstate(over="ignore", invalid="ignore"):
            if self.support.device == "cuda":
                from ordsvm._native.cuda.kernels import GpuExpansion

                return GpuExpansion(self.kernel, self.support.matrix, self.coef)
            return KernelExpansion(self.kernel, self.support.matrix, self.coef)

    @cached_property
    def _by_category(self) -> "_SumByCategory | None":
        """The quicker way to sum over dense rows with categories, if it is worth its cost.

        That depends on the model alone, so that a row is rounded the same way in any batch.
        """
        if self.support.device == "cuda":  # where one large sum is quicker than many small ones
            return None
        spans, n_combinations = [], 1
        for transform, span in self.encoder.spans:
            if isinstance(transform, OneHot):
                n_with_column = n_combinations * (transform.width + 1)
                if n_with_column <= _MOST_COMBINATIONS:
                    spans.append((transform, span))
                    n_combinations = n_with_column
        n_saved_features, (n_support, width) = (
            sum(keys.width for keys, _ in spans),
            self.support.shape,
        )
        is_worthwhile = width / 4 <= n_saved_features < width and n_support >= _LEAST_SUPPORT
        is_dense = self.support.columns is None
        return _SumByCategory(self, spans) if is_worthwhile and is_dense else None

    @cached_property
    def _shapley(self) -> Any:
        from ordsvm._native.kernel_shapley import KernelShapley

        edges = [0, *accumulate(self.encoder.widths.values())]
        n_background = _BACKGROUND_ROWS if self.centres is None else _BACKGROUND_ROWS_IF_CENTRED
        key, explainers = (self.name, self.gamma, n_background, *edges), self.support.explainers
        if key not in explainers:
            explainers[key] = KernelShapley(self.kernel, self.support.matrix, edges, n_background)
        return explainers[key]


class _SumByCategory:
    """A kernel sum that handles some columns of categories once for each of their combinations.

    A radial kernel is a product over columns. For rows of the same categories, those columns'
    factors are the same, so they join the coefficients and leave a sum over fewer features.
    """

    def __init__(self, term: KernelSum, spans: Sequence[tuple[OneHot, slice]]) -> None:
        from ordsvm._native.kernel_rows import KernelExpansion

        support, scales = term.support.matrix, term.feature_weights
        power = DISTANCE_POWERS[term.name]
        self._keys = [keys for keys, _ in spans]
        self._others = np.delete(np.arange(len(scales)), np.r_[*(span for _, span in spans)])
        self._scales = scales[self._others]
        self._factors = []  # for each column: a row for an unknown category, then one for each
        with np.errstate(over="ignore", invalid="ignore"):
            self._expansion = KernelExpansion(term.kernel, support[:, self._others], term.coef)
            for keys, span in spans:
                rows = np.eye(keys.width + 1, keys.width, -1) * scales[span]
                distances = [(abs(support[:, span] - row) ** power).sum(axis=1) for row in rows]
                self._factors.append(term.kernel.of_distance(np.array(distances), np.exp))

    def scores(self, X: Floats, parsed: Any, coefs: Floats) -> Floats:
        """The scores, of shape (terms, rows), from a row of `coefs` for each term."""
        codes = [keys.codes(parsed[keys.column]) + 1 for keys in self._keys]
        combinations = np.ravel_multi_index(codes, [*map(len, self._factors)])
        scores, others = np.empty((len(coefs), len(X))), X[:, self._others] * self._scales
        for combination in np.unique(combinations):
            rows = np.flatnonzero(combinations == combination)
            factors = (
                by_code[column_codes[rows[0]]]
                for by_code, column_codes in zip(self._factors, codes, strict=True)
            )
            scores[:, rows] = self._expansion(others[rows], math.prod(factors, start=coefs))
        return scores
