"""Cumulative link models with random intercepts, as R's `clmm` fits them.

The fixed terms are laid out, named and tested as in any stated model. Each grouping factor adds a
term that holds its groups' conditional modes, and that gives any other group zero.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from msgspec import structs
from scipy.special import chdtrc

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.grouping import Grouping
from ordsvm._columns.transforms import OneHot
from ordsvm._columns.values import Dates, iso_date
from ordsvm._errors import InputError
from ordsvm._io.text import listed, quoted
from ordsvm._model.links import LINKS
from ordsvm._model.terms import CellTable, Lookup, Term
from ordsvm._model.terms.cells import MOST_CELLS, CellAxis
from ordsvm._model.training_record import GroupEffects, GroupingFactor, Inference, Test, Training
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.mixed.elimination import Groups
from ordsvm._solvers.mixed.likelihood import MixedDesign, MixedLikelihood
from ordsvm._solvers.problem import Problem, Solution, Stop
from ordsvm._training.families.family import Fit
from ordsvm._training.families.inference import inference_of
from ordsvm._training.families.link_maximum import null_loss_of
from ordsvm._training.families.parameters import Estimates, Parameters
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.families.stated_model import (
    by_feature,
    design_of,
    layout_of,
    model_and_scores,
)
from ordsvm._warning import warn

_UNEXPLAINED = 1e-7  # a residual that is a smaller share of a column than this is only rounding


def check_mixed_model(dataset: Dataset) -> None:
    """Refuse what cannot be fitted, and say what `group` does beside the formula."""
    if dataset.weighting.is_in_doubt:
        raise InputError(
            "Random intercepts take only weights that count cases. If these do, say so with "
            "--weight-kind counts (Python: weight_kind=)."
        )
    if dataset.weight_kind == "sampling":
        raise InputError(
            "Random intercepts cannot be combined with sampling weights. For errors that allow "
            "for both, leave out the random intercepts and give --group (Python: group=)."
        )
    if len(dataset.groupings) > 1:
        # This refuses too many crossed groups now, since the held-out fits may have just fewer.
        codes = [grouping.codes(dataset.values) for grouping in dataset.groupings]
        Groups(codes, len(dataset.ranks))
    grouped = {keys.column for grouping in dataset.groupings for keys in grouping.transforms}
    if (group := dataset.uses.get("group")) and group not in grouped:
        warn(
            f"Beside random intercepts, the group {quoted(group)} only splits the held-out rows, "
            f"and the errors are not clustered by it. To allow for it, add (1 | {group})."
        )


def fit_mixed(rows: Rows, settings: Settings, is_rough: bool) -> Fit:
    """The fit by maximum likelihood. Unless it is rough, it has estimates with errors and tests."""
    dataset = rows.dataset
    present = np.flatnonzero(np.bincount(dataset.ranks))  # only levels with rows are fitted
    layout = layout_of(list(dataset.blocks), dataset, len(present) - 1, is_penalised=False)
    fixed = design_of(layout)
    factors = [_Factor.of(grouping, dataset) for grouping in dataset.groupings]
    if not is_rough:
        _check_against_fixed_terms(factors, fixed.X)

    codes = [factor.codes for factor in factors]
    design = MixedDesign(fixed.X, fixed.offsets, codes, settings.quadrature)
    ranks = present.searchsorted(dataset.ranks).astype(np.int32)
    problem = Problem(ranks, dataset.weights, len(present))
    link = LINKS[settings.link]
    likelihood = MixedLikelihood(design, problem, link, is_rough=is_rough)

    coefficients = by_feature(layout, likelihood.fitted, fixed, present)
    model, scores = model_and_scores(layout, coefficients)
    for factor, modes in zip(factors, likelihood.modes, strict=True):
        model = replace(model, terms=(*model.terms, factor.term(modes)))
        scores = scores + modes[factor.codes]
    stop = Stop.CONVERGED if likelihood.is_converged else Stop.STALLED
    cuts = likelihood.fitted[layout.threshold_span]
    solution = Solution(likelihood.fitted, cuts, likelihood.loss, likelihood.loss, stop)
    if is_rough:
        return Fit(rows.encoder("z"), model, solution, scores=scores)

    with Workers() as workers:
        null_loss = null_loss_of(fixed, problem, link, workers)
    effects = zip(factors, likelihood.modes, likelihood.mode_errors, strict=True)
    record = Training(
        hyperparameters={"alpha": 0.0},
        inference=_inference(layout, likelihood, factors, dataset, null_loss),
        quadrature=int(settings.quadrature),
        random_effects={
            factor.name: GroupEffects(factor.labels(dataset), modes.tolist(), errors.tolist())
            for factor, modes, errors in effects
        },
    )
    return Fit(rows.encoder("z"), model, solution, record, scores, blocks=tuple(dataset.blocks))


class _Factor(NamedTuple):
    """The groups that some rows have, as a table of zeros, and the index of each row's group."""

    name: str
    table: CellTable
    codes: Indices

    @classmethod
    def of(cls, grouping: Grouping, dataset: Dataset) -> Self:
        axes = [
            CellAxis(keys)
            if isinstance(keys, OneHot)
            else CellAxis(keys, np.unique(dataset.values[keys.column].keys))
            for keys in grouping.transforms
        ]
        if math.prod(axis.size for axis in axes) > MOST_CELLS:
            raise InputError(
                f"The columns of {quoted(grouping.name)} have too many combinations. Join them "
                "into one column."
            )
        return cls(grouping.name, *CellTable.of_rows(axes, dataset.values, dataset.weights))

    @property
    def n_groups(self) -> int:
        return len(self.table.cells)

    def term(self, modes: Floats) -> Term:
        """The plainest term that gives each group its mode."""
        keys, *others = self.table.transforms
        if others or not isinstance(keys, OneHot):
            return structs.replace(self.table, values=modes)
        values = np.zeros(keys.width)
        values[self.table.cell_positions[0] - 1] = modes
        return Lookup(keys, values, mean=float(self.table.shares @ modes))

    def labels(self, dataset: Dataset) -> list[str]:
        """Each group's name, such as "North:3"."""
        by_axis = []
        for axis, positions in zip(self.table.axes, self.table.cell_positions, strict=True):
            names = _value_names(axis, isinstance(dataset.values[axis.column], Dates))
            by_axis.append([names[position - 1] for position in positions.tolist()])
        return list(map(":".join, zip(*by_axis, strict=True)))


def _value_names(axis: CellAxis, are_dates: bool) -> list[str]:
    if isinstance(axis.transform, OneHot):
        return [label.removesuffix(" 00:00:00") for label in axis.transform.labels]
    assert axis.numbers is not None
    return [iso_date(value) if are_dates else f"{value:.15g}" for value in axis.numbers.tolist()]


def _check_against_fixed_terms(factors: Sequence[_Factor], X: Floats) -> None:
    """If the fixed terms can fit any value for each group, they can fit one drawn at random."""
    for factor in factors:
        if factor.n_groups > X.shape[1] + 1:
            continue
        values = np.random.default_rng(0).normal(size=factor.n_groups)[factor.codes]
        with_constant = np.column_stack([np.ones(len(X)), X])
        residuals = values - with_constant @ np.linalg.lstsq(with_constant, values)[0]
        if residuals.std() < _UNEXPLAINED * values.std():
            raise InputError(
                f"The fixed terms already give each group of {quoted(factor.name)} a value of its "
                "own, which leaves nothing for a random intercept. Keep only one of the two."
            )


def _inference(
    layout: Parameters,
    likelihood: MixedLikelihood,
    factors: Sequence[_Factor],
    dataset: Dataset,
    null_loss: float,
) -> Inference:
    estimates = Estimates(
        layout, likelihood.fitted, likelihood.loss, likelihood.is_separated, is_held=False
    )
    # A stated group only splits the folds. The errors are those of the model.
    unclustered = replace(dataset, clusters=None)
    inference = inference_of(
        estimates, likelihood, unclustered, null_loss, n_deviations=len(factors)
    )

    errors, deviances = likelihood.deviation_errors.tolist(), likelihood.deviances_without_factors()
    records = [
        GroupingFactor(
            factor.name,
            factor.table.columns,
            factor.n_groups,
            error if math.isfinite(error) else None,
            _boundary_test(factor.name, deviance),
        )
        for factor, error, deviance in zip(factors, errors, deviances, strict=True)
    ]
    names = [factor.name for factor in factors]
    deviations = dict(zip(names, likelihood.deviations.tolist(), strict=True))
    _warn_of_deviations(deviations, factors, dataset.ranks)
    return structs.replace(inference, random=deviations, grouping_factors=records)


def _boundary_test(name: str, deviance: float | None) -> Test:
    """If the variance is zero, the statistic is as likely to be 0 as to be drawn from χ²."""
    if deviance is None:
        return Test(name, "likelihood ratio", 1, None, None)
    p_value = float(chdtrc(1, deviance)) / 2 if deviance > 0 else 1.0
    return Test(name, "likelihood ratio", 1, float(deviance), p_value)


def _warn_of_deviations(
    deviations: dict[str, float], factors: Sequence[_Factor], ranks: Indices
) -> None:
    if at_zero := [name for name, deviation in deviations.items() if not deviation]:
        warn(
            f"The variance of {listed(at_zero)} is estimated at zero: the groups differ no more "
            "than chance makes them. The other estimates are those of the model without it."
        )
    for factor in factors:
        level_of_group = np.empty(factor.n_groups, ranks.dtype)
        level_of_group[factor.codes] = ranks
        if (level_of_group[factor.codes] == ranks).all():
            warn(
                f"Separation: within each group of {quoted(factor.name)} all rows have the same "
                "level, so its variance has no finite estimate, and no estimate or error can be "
                "trusted. Fit one row for each group, with no random intercept."
            )
