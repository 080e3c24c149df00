"""A maximum-likelihood fit as a statistician expects it: named estimates, errors and tests."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray
from scipy.special import chdtrc

from ordsvm._columns.blocks import Block, crossed
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.fingerprints import fingerprints_of
from ordsvm._columns.transforms import (
    Cycle,
    Missing,
    MultiHot,
    OneHot,
    SparseFeatures,
    Tfidf,
    Words,
)
from ordsvm._errors import InputError
from ordsvm._io.text import listed
from ordsvm._model.training_record import Coefficient, Feature, Inference, Test, adjusted_wald
from ordsvm._records import Floats, Indices
from ordsvm._solvers.gaussian import quadratic_form
from ordsvm._solvers.linear.likelihood import Likelihood
from ordsvm._solvers.mixed.likelihood import MixedLikelihood
from ordsvm._training.families.parameters import Estimates, Parameters
from ordsvm._warning import warn

_MOST_FREED = 1500  # slopes in a test of parallel slopes
_MOST_CELLS_TO_REFIT = 3e7  # rows × features × terms; past it that test is a score test
_SEPARATED_ERROR = 30  # for one standard deviation or one category, times the root of a weight
_TESTED_PARTS = ("score", "nominal", "scale")

_TermKey = tuple[str, str]  # a part of the model, and the name of a term in it


def check_weights_are_known(dataset: Dataset) -> None:
    """Standard errors depend on the kind of weights, unless they are clustered."""
    if dataset.weighting.is_in_doubt and dataset.clusters is None:
        total = dataset.weights.sum() * dataset.weighting.unit
        raise InputError(
            f"The weights may be counts of {total:,.0f} cases, or the sampling weights of "
            f"{len(dataset.ranks):,}. Standard errors depend on which: give --weight-kind sampling "
            "or --weight-kind counts (Python: weight_kind=). If they are percentages, multiply "
            "them by the number of cases first."
        )


def clusters_of(dataset: Dataset) -> Indices | None:
    """Each row's cluster, if errors are robust. A sampled row is a cluster of its own."""
    if dataset.clusters is None:
        return np.arange(len(dataset.ranks)) if dataset.weight_kind == "sampling" else None
    distinct, codes = np.unique(dataset.clusters, return_inverse=True)
    if len(distinct) < 2:
        raise InputError("Clustered errors need two groups or more.")
    return codes


def inference_of(
    estimates: Estimates,
    likelihood: Likelihood | MixedLikelihood,
    dataset: Dataset,
    null_loss: float,
    *,
    n_deviations: int = 0,
) -> Inference:
    """`n_deviations` counts the random intercepts. `null_loss` is that of the null model."""
    layout = estimates.layout
    ranks = np.flatnonzero(np.bincount(dataset.ranks))
    boundaries = [f"{low}|{high}" for low, high in pairwise(dataset.scale.levels[ranks].tolist())]
    coefficients = _named_coefficients(layout, boundaries)
    estimated = np.flatnonzero([not coefficient.status for coefficient in coefficients])
    values, _ = estimates.in_own_units
    is_separated = estimates.is_separated & _have_huge_errors(layout, likelihood, dataset)
    for parameter, index in enumerate(estimated):
        coefficients[index] = structs.replace(
            coefficients[index],
            estimate=float(values[parameter]),
            status="separated" if is_separated[parameter] else "",
        )
    covariance, root = _covariance_and_root(estimates, likelihood, estimated, len(coefficients))

    terms = _indices_by_term([coefficients[index] for index in estimated])
    tests = _Tests(estimates, likelihood, dataset, terms)
    is_sampled = dataset.weight_kind == "sampling"
    errors = "robust" if is_sampled else "model"
    n_cases = len(dataset.ranks) if is_sampled else dataset.weights.sum()
    deviance, n_parameters = 2 * estimates.loss, len(estimated) + n_deviations
    inference = Inference(
        errors="clustered" if tests.n_clusters else errors,
        weights=dataset.weight_kind,
        n=float(n_cases),
        n_clusters=tests.n_clusters,
        n_parameters=n_parameters,
        log_likelihood=None if is_sampled else -deviance / 2,
        aic=None if is_sampled else deviance + 2 * n_parameters,
        bic=None if is_sampled else deviance + float(np.log(n_cases)) * n_parameters,
        coefficients=coefficients,
        covariance=covariance.tolist(),
        parallel_tests=[] if estimates.is_held or n_deviations else tests.of_parallel_slopes(),
        column_tests=tests.of_terms(),
        ranks=ranks.tolist(),
        empty_cells=[*_empty_cells([*layout.location.blocks, *layout.scale.blocks], dataset)],
        n_incomplete=dataset.n_incomplete,
        covariance_root=root.tolist(),
        pseudo_r2=None if is_sampled else max(0.0, round(1 - estimates.loss / null_loss, 12)),
        fingerprints=fingerprints_of(dataset),
    )
    _warn_of_untested(inference)
    _warn_of_unestimated(inference, is_mixed=n_deviations > 0)
    return inference


def _covariance_and_root(
    estimates: Estimates, likelihood: Likelihood | MixedLikelihood, estimated: Indices, size: int
) -> tuple[Floats, Floats]:
    """The covariance of all the coefficients, with zeros for those that have no estimate.

    Where features are nearly collinear, a variance worked out from it loses its digits. Only then
    does its square root come too, which keeps them.
    """
    _, jacobian = estimates.in_own_units
    covariance, cells = np.zeros((size, size)), np.ix_(estimated, estimated)
    covariance[cells] = jacobian @ likelihood.covariance @ jacobian.T
    if not estimates.layout.basis.is_changed.any():
        return covariance, np.zeros((0, 0))
    eigenvalues, eigenvectors = np.linalg.eigh(likelihood.covariance)
    root = np.zeros((size, size))
    root[cells] = jacobian @ (eigenvectors * np.sqrt(eigenvalues.clip(0)))
    return covariance, root


def _have_huge_errors(
    layout: Parameters, likelihood: Likelihood | MixedLikelihood, dataset: Dataset
) -> NDArray[np.bool_]:
    """Whether each estimate has. The thresholds are taken at the reference categories."""
    uncentring = layout.uncentring(np.where(layout.basis.is_changed, 0.0, layout.location.means))
    variances = (uncentring @ likelihood.inverse * uncentring).sum(axis=1)
    errors = np.sqrt(np.abs(variances) * dataset.weights.mean())
    return np.asarray(errors > min(_SEPARATED_ERROR, errors.max() / 2))


def _named_coefficients(layout: Parameters, boundaries: Sequence[str]) -> list[Coefficient]:
    """Every coefficient in the layout's order, with its name and status but no value as yet."""
    coefficients = [*_coefficients_of_part(layout, "score")]
    coefficients += [Coefficient(boundary, None, 0.0) for boundary in boundaries]
    for boundary in boundaries:
        coefficients += _coefficients_of_part(layout, "nominal", boundary)
    return [*coefficients, *_coefficients_of_part(layout, "scale")]


def _coefficients_of_part(
    layout: Parameters, part: str, boundary: str = ""
) -> Iterator[Coefficient]:
    features, basis = layout.features_of(part)
    for block, span in features.spans_of_part(part):
        products = product(*map(_features, block.transforms, block.labels, block.references))
        for factors, status in zip(products, basis.statuses[span], strict=True):
            name = ":".join(factor.name for factor in factors)
            if part != "score":
                name = f"{boundary or part}: {name}"
                yield Coefficient(name, block.term, 0.0, None, status, part, boundary, [*factors])
            elif len(factors) > 1:
                yield Coefficient(name, block.term, 0.0, None, status, factors=[*factors])
            else:
                yield Coefficient(name, block.term, 0.0, factors[0].category, status)


def _features(transform: Any, label: str, reference: int) -> list[Feature]:
    """The names of a transform's features. `label` is its variable, as the formula writes it."""
    match transform:
        case OneHot(labels=names):
            return [
                Feature(f"{label}={name or '(missing)'}", label, name if reference >= 0 else None)
                for name in names
            ]
        case Missing():
            return [Feature(f"{transform.column} (missing)", label)]
        case Words(words=words):
            endings = [f"={word}" for word in words]
        case Cycle():
            endings = [f" ({wave}, {transform.name})" for wave in ("cosine", "sine")]
        case MultiHot(tags=words) | Tfidf(terms=words):
            endings = [f" has {word}" for word in words]
        case SparseFeatures(indices=indices):
            endings = [f"[{index:.0f}]" for index in indices]
        case _ if transform.width > 1:
            first = 1 if hasattr(transform, "steps") else 0  # R counts a function's basis from 1
            endings = [f"[{first + index}]" for index in range(transform.width)]
        case _:
            endings = [""]
    return [Feature(label + ending, label) for ending in endings]


def _indices_by_term(estimated: Sequence[Coefficient]) -> dict[_TermKey, Indices]:
    indices: dict[_TermKey, list[int]] = {}
    for index, coefficient in enumerate(estimated):
        if coefficient.column is not None:
            indices.setdefault((coefficient.part or "score", coefficient.column), []).append(index)
    return {term: np.array(of_term) for term, of_term in indices.items()}


class _Tests:
    """The tests of one fit. `terms` has the indices of each term's parameters."""

    def __init__(
        self,
        estimates: Estimates,
        likelihood: Likelihood | MixedLikelihood,
        dataset: Dataset,
        terms: dict[_TermKey, Indices],
    ) -> None:
        self._estimates, self._likelihood, self._terms = estimates, likelihood, terms
        self._n_rows = len(dataset.ranks)
        self.n_clusters = None if dataset.clusters is None else len(np.unique(dataset.clusters))
        # With sampling weights or clusters, a likelihood ratio does not follow χ².
        self._has_likelihood = dataset.weight_kind != "sampling" and dataset.clusters is None

    def of_terms(self) -> list[Test]:
        """As in R's `drop1`: each term is tested for what the other terms cannot stand in for.

        Wald's test serves where the likelihood ratio is not χ², or the smaller model is invalid.
        """
        layout, is_held = self._estimates.layout, self._estimates.is_held
        hypotheses = {
            term: layout.hypothesis(*term, self._terms.get(term, np.arange(0)))
            for term in _droppable_terms([*layout.location.blocks, *layout.scale.blocks])
        }
        testable = {
            (part, name): contrasts
            for (part, name), contrasts in hypotheses.items()
            if len(contrasts) and not (is_held and part == "nominal")
        }
        deviances = {}
        if self._has_likelihood and not is_held:
            in_basis = [
                np.linalg.qr((contrasts @ layout.from_basis).T)[0].T
                for contrasts in testable.values()
            ]
            refitted = self._likelihood.deviances_without(in_basis)
            deviances = dict(zip(testable, refitted, strict=True))
        tests = []
        for term, contrasts in hypotheses.items():
            kind, statistic = "likelihood ratio" if deviances else "Wald", deviances.get(term)
            if statistic is None and term in testable:
                kind, statistic = "Wald", self._wald(contrasts)
            part, name = term
            title = name if part == "score" else f"{part}: {name}"
            tests.append(self._test(title, kind, len(contrasts), statistic))
        return tests

    def of_parallel_slopes(self) -> list[Test]:
        """Whether slopes differ by boundary: for all the score's terms at once, then for each."""
        layout = self._estimates.layout
        assert isinstance(self._likelihood, Likelihood)
        n_slopes, n_later_boundaries = len(layout.score), layout.n_boundaries - 1
        if not (n_slopes and n_later_boundaries):
            return []
        slopes = {name: indices for (part, name), indices in self._terms.items() if part == "score"}
        freed = {None: np.arange(n_slopes)} | slopes
        is_quick = (
            self._n_rows * n_slopes * len(slopes) <= _MOST_CELLS_TO_REFIT
            and n_later_boundaries * n_slopes <= _MOST_FREED
        )
        deviances: list[float | None] = [None] * len(freed)
        if self._has_likelihood and is_quick:
            deviances = self._likelihood.deviances_of_parallel([*freed.values()])
        tests = []
        for (name, indices), deviance in zip(freed.items(), deviances, strict=True):
            df, kind, statistic = n_later_boundaries * len(indices), "likelihood ratio", deviance
            if deviance is None and df <= _MOST_FREED:
                kind, statistic = "score", self._likelihood.score_of_parallel(indices)
            tests.append(self._test(name, kind, df, statistic))
        return tests

    def _wald(self, contrasts: Floats) -> float | None:
        """The statistic for the estimates in their own units. It is worked out in the basis."""
        values, jacobian = self._estimates.in_own_units
        contrasts = contrasts * self._estimates.layout.units
        directions, triangle = np.linalg.qr((contrasts @ jacobian).T)
        sizes = np.linalg.solve(triangle.T, contrasts @ values)
        return quadratic_form(sizes, directions.T @ self._likelihood.covariance @ directions)

    def _test(self, column: str | None, kind: str, df: int, statistic: float | None) -> Test:
        """A χ² test or, with clusters, an F test."""
        df_denominator = None if self.n_clusters is None else max(self.n_clusters - df, 0)
        if statistic is None or df_denominator == 0:
            return Test(column, kind, df, None, None, df_denominator)
        if self.n_clusters:
            adjusted, p_value = adjusted_wald(statistic, df, self.n_clusters)
            return Test(column, kind, df, adjusted, p_value, df_denominator)
        return Test(column, kind, df, float(statistic), float(chdtrc(df, statistic)))


def _droppable_terms(blocks: Sequence[Block]) -> Iterator[_TermKey]:
    """As `drop1` has it, a term is tested only if no interaction contains it."""
    for part in _TESTED_PARTS:
        of_part = [block for block in blocks if block.part == part]
        variables: dict[str, set[str]] = {}
        for block in of_part:
            variables.setdefault(block.term, {*block.labels})
        for term, labels in variables.items():
            if not any(labels < {*block.labels} for block in of_part):
                yield part, term


def _empty_cells(blocks: Sequence[Block], dataset: Dataset) -> Iterator[dict[str, str]]:
    """The combinations of an interaction's categories that have no rows, though each one has."""
    interactions = {}
    for block in blocks:
        factors = [transform for transform in block.transforms if isinstance(transform, OneHot)]
        if len(factors) > 1:
            interactions[frozenset(factors)] = factors
    for factors in interactions.values():
        shape = [factor.width for factor in factors]
        features, values = crossed(factors, dataset.values)
        counts = np.bincount(features.ravel(), values.ravel(), np.prod(shape)).reshape(shape)
        seen = [np.unique(codes).tolist() for codes in counts.nonzero()]
        for cell in product(*seen):
            if not counts[cell]:
                coded = zip(factors, cell, strict=True)
                yield {factor.column: factor.labels[code] for factor, code in coded}


def _warn_of_untested(inference: Inference) -> None:
    kinds = {"effect": inference.column_tests, "parallel slopes": inference.parallel_tests}
    untested = []
    for kind, tests in kinds.items():
        if names := [test.column or "(all columns)" for test in tests if test.df_denominator == 0]:
            untested.append(f"the {kind} of {listed(names)}")
    if untested:
        warn(
            f"{inference.n_clusters} groups are too few to test {', or '.join(untested)}. A test "
            "needs more groups than it has degrees of freedom."
        )


def _warn_of_unestimated(inference: Inference, is_mixed: bool) -> None:
    def having(status: str) -> list[str]:
        coefficients = inference.coefficients
        return [coefficient.name for coefficient in coefficients if coefficient.status == status]

    cells = [
        ":".join(f"{column}={category or '(missing)'}" for column, category in cell.items())
        for cell in inference.empty_cells
    ]
    if cells:
        warn(
            f"An interaction has empty cells, so nothing is known of {listed(cells)}. Merge some "
            "categories, or drop the interaction."
        )
    if names := having("collinear"):
        warn(
            "These are collinear with the columns before them, so they have no estimate: "
            f"{listed(names)}.",
        )
    if names := having("separated"):
        other_remedy = "leave out their terms" if is_mixed else "give a finite C"
        warn(
            f"Separation: {listed(names)} tell some levels apart without error, so their estimates "
            f"are not finite. Merge rare categories, or {other_remedy}.",
        )
