"""Code a stated model's terms as R does, and learn their knots and categories."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Protocol

import numpy as np
from msgspec import structs

from ordsvm._columns.blocks import MOST_DENSE, MOST_FACTORS, Block, Polynomials, stepped_numbers
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.formula import Interaction, Statement
from ordsvm._columns.transforms import Cycle, Missing, OneHot, Transform
from ordsvm._columns.values import Categories, Numbers, Parsed
from ordsvm._columns.variables import Variable
from ordsvm._errors import InputError
from ordsvm._io.text import category_of, listed, quoted
from ordsvm._records import Floats

# R's `poly`, `ns`, `bs` and `scale` each take a column's numbers, u, and give the pieces of
# `Polynomials`: their origins, and their coefficients of shape (pieces, powers, features).
_Pieces = tuple[Floats, Floats]

_MOST_DEGREE, _MOST_DF = 20, 200


class TrainingRows(Protocol):
    """The part of a `Dataset` from which terms are coded."""

    @property
    def values(self) -> Parsed: ...

    @property
    def weights(self) -> Floats: ...

    @property
    def orders(self) -> Mapping[str, Sequence[str]]: ...

    def encoder(self) -> Encoder: ...


def main_effects(dataset: TrainingRows, encoder: Encoder) -> list[Block]:
    """The blocks of a model that has every column and no formula."""
    terms = [(Variable(name, name),) for name in encoder.widths]
    return list(_Coder(dataset, encoder, find=str, has_cycles=True).blocks("score", terms))


def stated_blocks(
    statement: Statement, dataset: TrainingRows, find: Callable[[str], str]
) -> list[Block]:
    """The blocks of every stated term. `find` gives the table's spelling of a column's name."""
    encoder = dataset.encoder()
    coder = _Coder(dataset, encoder, find, has_cycles=statement.formula is None)
    parts = statement.parts([*encoder.widths])
    _check_count([term for terms in parts.values() for term in terms], statement.has_errors)
    blocks = [block for part, terms in parts.items() for block in coder.blocks(part, terms)]
    # A term with a slope at each boundary has no common one besides.
    nominal = {frozenset(block.labels) for block in blocks if block.part == "nominal"}
    return [
        block for block in blocks if block.part != "score" or frozenset(block.labels) not in nominal
    ]


def _check_count(terms: Sequence[Interaction], has_errors: bool) -> None:
    """Terms are counted before they are coded, which takes far longer."""
    if any(len(term) > MOST_FACTORS for term in terms):
        raise InputError(
            f"The formula makes {len(terms):,} terms, but an interaction may have at most "
            f"{MOST_FACTORS} variables."
        )
    if has_errors and len({*terms}) > MOST_DENSE:
        raise InputError(
            f"The formula makes {len(terms):,} terms, but a fit by maximum likelihood takes at "
            f"most {MOST_DENSE:,} features. Leave some out."
        )


class _Coder:
    """Turns terms into blocks. A variable is coded once, and so is alike in all its terms."""

    def __init__(
        self, dataset: TrainingRows, encoder: Encoder, find: Callable[[str], str], has_cycles: bool
    ) -> None:
        self._dataset, self._encoder = dataset, encoder
        self._find, self._has_cycles = find, has_cycles
        self._one_hots: dict[str, OneHot] = {}
        self._references: dict[str, int] = {}
        self._numbers: dict[str, Polynomials] = {}
        self._missing_indicators = {
            missing.column: missing
            for missing in encoder.transforms
            if isinstance(missing, Missing)
        }

    def blocks(self, part: Any, terms: Sequence[Interaction]) -> Iterator[Block]:
        """As in R, a category loses its reference if the rest of its term is in an earlier one."""
        earlier_terms: set[frozenset[str]] = {frozenset()}
        seen = set()
        for term in terms:
            labels = tuple(map(self._label, term))
            if any(variable.kind == "offset" for variable in term):
                yield self._offset(term)
                continue
            rests = [frozenset(labels) - {label} for label in labels]
            is_contrast = [
                rest in earlier_terms or any(map(rest.issubset, earlier_terms)) for rest in rests
            ]
            earlier_terms.add(frozenset(labels))
            choices = [self._transforms(variable, is_crossed=len(term) > 1) for variable in term]
            for transforms in product(*choices):
                if transforms not in seen:  # Functions of one column share its missing indicator.
                    seen.add(transforms)
                    references = tuple(map(self._reference, transforms, is_contrast))
                    yield Block(part, labels, transforms, references)

    def _reference(self, transform: Transform, is_contrast: bool) -> int:
        """The index of the category that is dropped, or -1 if all features count."""
        if is_contrast and isinstance(transform, OneHot):
            return self._references[transform.column]
        return -1

    def _column(self, variable: Variable) -> str:
        name = self._find(variable.column)
        if name not in self._encoder.widths:
            raise InputError(
                f"Column {quoted(name)}, {variable.place}, is empty, constant, or text that never "
                "repeats, so it can have no effect."
            )
        return name

    def _label(self, variable: Variable) -> str:
        return self._column(variable) if variable.label == variable.column else variable.label

    def _offset(self, term: Interaction) -> Block:
        (variable, *others), name = term, self._column(term[0])
        if others or name in self._missing_indicators:
            why = "part of an interaction" if others else "missing in some rows"
            raise InputError(f"The offset {variable.place} cannot be {why}.")
        return Block("offset", (variable.label,), (self._polynomials(variable),), (-1,))

    def _transforms(self, variable: Variable, is_crossed: bool) -> list[Any]:
        """The transforms of one variable. Each of them starts a block of its own."""
        name = self._column(variable)
        usual, values = self._encoder.by_column[name], self._dataset.values[name]
        if isinstance(values, Categories) and not variable.needs_numbers:
            return [self._indicators(usual[0], values, variable)]
        if not (is_crossed or variable.needs_numbers):
            return [
                transform
                for transform in usual
                if self._has_cycles or not isinstance(transform, Cycle)
            ]
        numbers = self._polynomials(variable)
        if np.isnan(values.sizes).any():
            return [numbers, self._missing_indicators.setdefault(name, Missing(name))]
        return [numbers]

    def _polynomials(self, variable: Variable) -> Polynomials:
        name, label = self._column(variable), self._label(variable)
        if label in self._numbers:
            return self._numbers[label]
        if not isinstance(values := self._dataset.values[name], Numbers):
            taker = label if variable.needs_numbers else "an interaction"
            raise InputError(
                f"Column {quoted(name)}, {variable.place}, is read as {values.kind}, which {taker} "
                "cannot take."
            )
        is_known = ~np.isnan(values.values)
        numbers, basis = values.values[is_known], _BASES.get(variable.kind, _identity)
        try:
            with np.errstate(all="raise", under="ignore"):
                origins, table = basis(stepped_numbers(variable.steps, numbers), **variable.options)
                fields = name, label, variable.steps, origins, table.ravel()
                features = Polynomials(*fields, np.zeros(table.shape[2])).features(numbers)
                means = np.average(features, axis=1, weights=self._dataset.weights[is_known])
        except (ValueError, FloatingPointError) as error:
            raise InputError(f"Cannot make {label}, {variable.place}: {error}.") from None
        # A missing value takes the mean of each feature.
        return self._numbers.setdefault(label, Polynomials(*fields, means))

    def _indicators(self, usual: Transform, values: Categories, variable: Variable) -> OneHot:
        """An indicator for every category, since rare ones would otherwise join the reference."""
        assert isinstance(usual, OneHot)
        name, present = (
            usual.column,
            set(values.names[np.bincount(values.codes).nonzero()].tolist()),
        )
        if name not in self._one_hots:
            if not usual.n_ordered:
                categories = in_order(
                    {*present, *usual.categories}, self._dataset.orders.get(name, ())
                )
                usual = structs.replace(usual, categories=categories, omits_rare=False, is_id=False)
            self._one_hots[name] = usual
            # The reference is the first category that occurs, unless the formula names another.
            indices = (
                index for index, category in enumerate(usual.categories) if category in present
            )
            self._references[name] = next(indices, 0)
        keys = self._one_hots[name]
        if "ref" in variable.options:
            wanted = str(variable.options["ref"])
            wanted = wanted if wanted in present else category_of(wanted)
            if wanted not in present:
                raise InputError(
                    f"The reference of {quoted(name)}, {variable.place}, must be one of "
                    f"{listed([label for label in keys.labels if label], 30)}."
                )
            self._references[name] = keys.categories.index(wanted)
        return keys


def in_order(categories: set[str], declared: Sequence[str]) -> tuple[str, ...]:
    """In the column's own order, else numbers by value and words by alphabet. Missing is last."""
    indices = {
        label if label in categories else category_of(label): index
        for index, label in enumerate(declared)
    }

    def position(category: str) -> tuple[bool, int, float, str]:
        is_number = category.removeprefix("-").replace(".", "", 1).isdecimal()
        size = float(category) if is_number else np.inf
        return not category, indices.get(category, len(indices)), size, category

    return tuple(sorted(categories, key=position))


def _whole(name: str, value: Any, least: int, most: int) -> int:
    if not (isinstance(value, int | float) and value % 1 == 0 and least <= value <= most):
        raise ValueError(f"{name} must be a whole number from {least} to {most}")
    return int(value)


def _identity(u: Floats) -> _Pieces:
    return np.zeros(1), np.array([[[0.0], [1.0]]])


def _scale(u: Floats) -> _Pieces:
    return np.array([u.mean()]), np.array([[[0.0], [1 / u.std(ddof=1)]]])


def _poly(u: Floats, degree: Any = 1, raw: Any = False) -> _Pieces:
    """Polynomials that are orthonormal over the rows, or plain powers if `raw`."""
    degree = _whole("degree", degree, 1, _MOST_DEGREE)
    if raw:
        return np.zeros(1), np.eye(degree + 1)[None, :, 1:]
    if degree >= len(np.unique(u)):
        raise ValueError("degree must be less than the number of distinct values")
    triangle: Any = np.linalg.qr(np.vander((u - u.mean()) / u.std(), degree + 1, True), "r")
    powers = np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None])
    return np.array([u.mean()]), (powers / u.std() ** np.arange(degree + 1)[:, None])[None, :, 1:]


def _bs(
    u: Floats, df: Any = None, knots: Any = None, degree: Any = 3, Boundary_knots: Any = None
) -> _Pieces:
    """All B-splines but the first. The outer pieces go on beyond the boundary knots."""
    degree = _whole("degree", degree, 1, 5)
    edges = _knots(u, df, knots, Boundary_knots, degree, degree)
    origins = np.unique(edges)[:-1]
    return origins, _taylor(edges, degree, origins)


def _ns(u: Floats, df: Any = None, knots: Any = None, Boundary_knots: Any = None) -> _Pieces:
    """The cubic splines that are straight beyond the boundary knots."""
    edges = _knots(u, df, knots, Boundary_knots, 1, 3)
    origins = np.append(edges[0], np.unique(edges))
    table = _taylor(edges, 3, origins)
    # These are the combinations of B-splines whose second derivative is zero at both ends.
    unbent = np.linalg.qr(table[[0, -1], 2].T, "complete")[0][:, 2:]
    table[[0, -1], 2:] = 0
    return origins, table @ unbent


def _knots(u: Floats, df: Any, inner: Any, ends: Any, least_df: int, degree: int) -> Floats:
    """All the knots, ends included. The inner ones lie at quantiles, unless they are given."""
    ends = np.array([u.min(), u.max()]) if ends is None else np.sort(np.ravel(ends).astype(float))
    if len(ends) != 2 or not (within := u[(u >= ends[0]) & (u <= ends[-1])]).size:
        raise ValueError("Boundary.knots must be two numbers with some rows between")
    if inner is None:
        count = _whole("df", least_df if df is None else df, least_df, _MOST_DF) - least_df
        inner = np.quantile(within, np.arange(1, count + 1) / (count + 1))
    edges = np.concatenate([ends[:1], np.sort(np.ravel(inner).astype(float)), ends[1:]])
    is_inside = edges[0] < edges[1] and edges[-2] < edges[-1]
    if not is_inside or np.unique(edges, return_counts=True)[1].max() > degree:
        shown = ", ".join(f"{edge:g}" for edge in edges)
        raise ValueError(
            f"its knots, {shown}, fall together or outside its ends. Give a lower df, or knots"
        )
    return edges


def _taylor(edges: Floats, degree: int, origins: Floats) -> Floats:
    """The Taylor coefficients of all B-splines but the first, at each origin."""
    from scipy.interpolate import BSpline

    count = len(edges) + degree - 1
    splines = BSpline(np.pad(edges, degree, "edge"), np.eye(count)[:, 1:], degree)
    return np.stack(
        [splines(origins, power) / math.factorial(power) for power in range(degree + 1)], axis=1
    )


_BASES: dict[str, Callable[..., _Pieces]] = {"poly": _poly, "ns": _ns, "bs": _bs, "scale": _scale}
