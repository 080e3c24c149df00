"""The features of a stated model as a solver takes them, and its coefficients as terms."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ordsvm._columns.blocks import MOST_DENSE, Block, Polynomials, crossed, dense_features, spans_of
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder, weighted
from ordsvm._columns.transforms import Missing, OneHot, Standardize
from ordsvm._errors import InputError
from ordsvm._io.text import quoted
from ordsvm._model.terms import FormulaTerm, Term
from ordsvm._model.terms.joint import by_column
from ordsvm._model.terms.one_column import linear_terms
from ordsvm._records import Floats, Indices
from ordsvm._training.families.far_values import stray_rows

# Coefficients, by the transforms whose features are crossed. A table has an axis for each of those.
_Tables = dict[tuple[Any, ...], Any]


def check_size(blocks: Sequence[Block], most: int, taker: str) -> None:
    if (width := sum(block.width for block in blocks)) > most:
        widest = max(blocks, key=lambda block: block.width)
        raise InputError(
            f"The columns make {width:,} features, but {taker} takes at most {most:,}. Leave some "
            f"out: the widest is {quoted(widest.term)}."
        )


class StatedFeatures:
    """X is the features over their `sizes`, so that functions of numbers count like z-scores.

    A penalty would wipe out a feature that a stray value has squeezed, so if the fit
    `is_penalised`, such a feature takes its size from the other rows.
    """

    def __init__(
        self, blocks: Sequence[Block], dataset: Dataset, is_penalised: bool = False
    ) -> None:
        self.blocks, self.spans, self.dataset = blocks, spans_of(blocks), dataset
        self.columns = {transform.column for block in blocks for transform in block.transforms}
        self.width = sum(block.width for block in blocks)
        self.shares = dataset.weights / dataset.weights.sum()
        X = self._matrix()
        strays = self._strays() if is_penalised else {}
        self.has_strays = bool(strays)
        self.sizes = np.ones(self.width)
        for block, span in self.spans:
            names = [transform.column for transform in block.transforms]
            if marks := [strays[name] for name in names if name in strays]:
                shares = self.shares * ~np.any(marks, axis=0)
                self.sizes[span] = _deviations(X[:, span], block, shares / shares.sum())
            elif any(isinstance(transform, Polynomials) for transform in block.transforms):
                self.sizes[span] = _deviations(X[:, span], block, self.shares)
        self.X: Any = weighted(X, 1 / self.sizes) if (self.sizes != 1).any() else X
        self.means: Floats = self.shares @ self.X

    def centred(self) -> Self:
        """Subtract the means from X, in place. It must be dense."""
        self.X -= self.means
        return self

    def spans_of_part(self, part: str) -> list[tuple[Block, slice]]:
        """The blocks of the "score", "nominal", "scale" or "offset", and where they lie in X."""
        return [(block, span) for block, span in self.spans if block.part == part]

    def indices(self, part: str, statuses: Sequence[str] | None = None) -> Indices:
        """Those of a part's features or, given their statuses, of the ones with an estimate."""
        features = (j for _, span in self.spans_of_part(part) for j in range(span.start, span.stop))
        return np.array([j for j in features if not (statuses and statuses[j])], np.intp)

    @cached_property
    def units(self) -> Floats:
        """Factors and centres, such that the centred X × factors + centres is in its own units."""
        factors, centres = np.hstack([np.empty((2, 0)), *(block.units for block in self.blocks)])
        return np.array([factors * self.sizes, centres + factors * self.sizes * self.means])

    @property
    def from_zero(self) -> Floats:
        """What to add to the centred X, so that it is zero where its columns' own values are."""
        factors, centres = self.units
        return np.asarray(centres / factors)

    def terms(self, coef: Floats, part: str | None = None) -> tuple[tuple[Term, ...], float]:
        """Terms, and the constant that the uncentred X times `coef` has besides.

        They are centred, so that an unknown category counts as an average one.
        """
        tables = self._tables(coef, self.spans if part is None else self.spans_of_part(part))
        self._centre_categories(tables)
        constant, terms = float(tables.pop((), 0.0)), self._take_plain_terms(tables)
        for factors, table in tables.items():
            means = tuple(self._means(*of_column) for of_column in by_column(factors))
            baseline = FormulaTerm(factors, means, table.ravel()).baseline
            terms.append(FormulaTerm(factors, means, table.ravel(), -baseline))
            constant += baseline
        return tuple(terms), constant

    def _matrix(self) -> Any:
        parsed, n_rows = self.dataset.values, len(self.shares)
        if self.width <= MOST_DENSE:
            return dense_features(self.blocks, parsed)
        arrays = []
        for block in self.blocks:
            rows, features, values = block.entries(parsed)
            arrays.append(sparse.csr_array((values, (rows, features)), (n_rows, block.width)))
        return sparse.hstack(arrays, "csr")

    def _strays(self) -> dict[str, Any]:
        """For each column that has stray values, a mark on their rows."""
        marks = {name: stray_rows(self.dataset.values[name]) for name in self.columns}
        return {name: is_stray for name, is_stray in marks.items() if is_stray is not None}

    def _tables(self, coef: Floats, spans: Sequence[tuple[Block, slice]]) -> _Tables:
        """Axes go in order of column, so that blocks of the same transforms share a table."""
        tables: _Tables = {}
        for block, span in spans:
            shape = [transform.width for transform in block.transforms]
            table = (coef[span] / self.sizes[span]).reshape(shape)
            order = np.argsort([transform.column for transform in block.transforms], kind="stable")
            factors = tuple(block.transforms[axis] for axis in order)
            tables[factors] = tables.get(factors, 0) + table.transpose(order)
        return tables

    def _centre_categories(self, tables: _Tables) -> None:
        """Move each table's mean along each axis of categories to the table without that axis."""
        for degree in range(max(map(len, tables), default=0), 0, -1):
            for factors in [factors for factors in tables if len(factors) == degree]:
                for axis, factor in enumerate(factors):
                    if isinstance(factor, OneHot):
                        mean = np.tensordot(tables[factors], self._means(factor), (axis, 0))
                        tables[factors] = tables[factors] - np.expand_dims(mean, axis)
                        others = factors[:axis] + factors[axis + 1 :]
                        tables[others] = tables.get(others, 0) + mean

    def _take_plain_terms(self, tables: _Tables) -> list[Term]:
        """Remove the tables that need no formula, and give their terms."""
        singles = [factors[0] for factors in tables if len(factors) == 1]
        plain = [single for single in singles if not isinstance(single, Polynomials | Missing)]
        # An indicator of missing values becomes part of its column's line, so it comes after that.
        lines = {single.column for single in singles if isinstance(single, Standardize)}
        plain += [
            single for single in singles if type(single) is Missing and single.column in lines
        ]
        coef = np.concatenate([[], *(tables.pop((transform,)) for transform in plain)])
        means = np.concatenate([[], *map(self._means, plain)])
        return [*linear_terms(Encoder(tuple(plain)), coef, means)]

    @cached_property
    def _known_means(self) -> dict[Any, Any]:
        return {block.transforms: (self.means * self.sizes)[span] for block, span in self.spans}

    def _means(self, *factors: Any) -> Floats:
        """The means, over the rows, of the products of these transforms' features."""
        if factors not in self._known_means:
            features, values = crossed(factors, self.dataset.values)
            masses = values * self.shares[:, None]
            width = np.prod([factor.width for factor in factors])
            self._known_means[factors] = np.bincount(features.ravel(), masses.ravel(), width)
        return np.asarray(self._known_means[factors])


def _deviations(X: Any, block: Block, shares: Floats) -> Floats:
    """Each feature's standard deviation. A constant one gets its size instead, or 1 if it is 0."""
    with np.errstate(all="ignore"):
        means, squares = shares @ X, shares @ X**2
        is_dense = isinstance(X, np.ndarray)
        variances = shares @ (X - means) ** 2 if is_dense else squares - means**2
    if not np.isfinite(squares).all():
        raise InputError(f"The values of {quoted(block.term)} are too large. Scale them down.")
    varies = variances > 1e-24 * squares
    return np.asarray(np.where(varies, variances, np.where(squares == 0, 1.0, squares)) ** 0.5)
