"""Fit the chosen model to every row, and give it its calibration and its held-out record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
from msgspec import structs

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.roles.role import Column
from ordsvm._model.configuring import with_metric, with_required_scaling
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.held_out import N_BLOCKS, HeldOut
from ordsvm._model.policy import NO_POLICY
from ordsvm._model.terms.term import combination
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._model.training_record import Training
from ordsvm._records import Floats
from ordsvm._solvers.calibration import FLATTEST, Calibration
from ordsvm._solvers.problem import Stop
from ordsvm._training.families.family import Family, Fit
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.recipes import recipe_of
from ordsvm._training.search.folds import blocks, sample
from ordsvm._training.search.selection import Choice, choose
from ordsvm._training.search.trials import centres_and_spread

_ROWS_FOR_METRIC = 5000


def fit_model(dataset: Dataset, settings: Settings) -> FittedModel:
    """The model that the search finds, with no assessment and no warnings."""
    rows = Rows(dataset)
    return fit_choice(rows, settings, choose(rows, settings))


def fit_choice(rows: Rows, settings: Settings, choice: Choice) -> FittedModel:
    dataset = rows.dataset
    families = [
        choice.families.get(member.method) or member.family(rows, settings)
        for member in choice.entry
    ]
    fits = [family.fit(member) for family, member in zip(families, choice.entry, strict=True)]
    if choice.calibration:
        model = _stacked(fits, choice.calibration, dataset)
    else:
        model = replace(fits[0].model, slope=choice.slope)

    record = _training_record(choice, families, fits)
    fitted = FittedModel(
        target=dataset.target,
        scale=dataset.scale,
        columns=_columns_of(fits, dataset),
        terms=model.terms,
        thresholds=model.thresholds,
        slope=model.slope,
        link=model.link,
        shifts=model.shifts,
        shift_centres=model.shift_centres,
        spread=model.spread,
        training=structs.replace(record, parallel=False) if model.shifts else record,
        headerless=dataset.headerless,
        file_options=dataset.file_options,
        blocks=fits[0].blocks,
        held_out=_held_out_record(choice, model),
        policy=structs.replace(NO_POLICY, worse=settings.worse) if settings.worse else NO_POLICY,
    )
    fitted = with_required_scaling(fitted)
    return fitted if settings.metric is None else _with_rule_for(settings.metric, fitted, dataset)


def _stacked(fits: Sequence[Fit], calibration: Calibration, dataset: Dataset) -> ThresholdModel:
    """The fits and their calibration as one model.

    The calibration gives each boundary a logit that is linear in the fits' standardised scores. The
    model's score is the mean of those logits, in the units of the last fit. Each boundary's shift
    is what its own logit lacks of that mean.
    """
    tables, n_boundaries = _slope_tables(fits, calibration), len(calibration.cuts)
    centres, spreads = zip(*(centres_and_spread(fit, dataset) for fit in fits), strict=True)
    slope = float(_sizes(tables)[-1] / spreads[-1])
    tables = [table / spread / slope for table, spread in zip(tables, spreads, strict=True)]

    def summed(factors: Sequence[Floats]) -> ThresholdModel:
        return reduce(add, map(_blend, fits, factors, centres))

    means = [table.mean(axis=0) for table in tables]
    score = summed(means)
    model = replace(score, thresholds=calibration.cuts / slope + score.thresholds, slope=slope)
    if calibration.slopes.ndim == 1:
        return model
    shifts = [
        summed([mean - table[boundary] for mean, table in zip(means, tables, strict=True)])
        for boundary in range(n_boundaries)
    ]
    shift_centres = np.concatenate([shift.thresholds for shift in shifts])
    return model.with_shifts([shift.terms for shift in shifts], shift_centres)


def _blend(fit: Fit, factors: Floats, centres: Floats) -> ThresholdModel:
    """The sum of the fit's scores times factors. Its one threshold is its mean in training.

    `factors` and `centres` have an item for the shared score, then any for each boundary's own.
    """
    if not fit.boundaries:
        return replace(fit.model, thresholds=centres).scaled(float(factors[0]))
    terms = (combination(alike, factors) for alike in zip(fit.terms, *fit.boundaries, strict=True))
    return ThresholdModel(terms=tuple(terms), thresholds=np.array([factors @ centres]))


def _slope_tables(fits: Sequence[Fit], calibration: Calibration) -> list[Floats]:
    """For each fit, the calibration's slopes on its scores, with a line for each logit.

    The first column is for the shared score. Any others are for each boundary's own score, which
    counts only in that boundary's logit.
    """
    slopes, tables = iter(np.atleast_2d(calibration.slopes).T), []
    for fit in fits:
        columns = [next(slopes)]
        if fit.boundaries:
            columns.append(np.diag(next(slopes)))
        tables.append(np.column_stack(columns))
    return tables


def _sizes(tables: Sequence[Floats]) -> Floats:
    """How much each fit counts in the mean logit."""
    return np.asarray(np.maximum([table.sum(axis=1).mean() for table in tables], FLATTEST))


def _training_record(choice: Choice, families: Sequence[Family], fits: Sequence[Fit]) -> Training:
    """The record of a sum is that of its first, most complex member, with each member's share."""
    candidate, family, first = choice.entry[0], families[0], fits[0]
    settings, dataset = family.settings, family.rows.dataset
    members = [fit.candidate or member for fit, member in zip(fits, choice.entry, strict=True)]
    has_gap = all(member.loss not in (None, "logit") for member in families)
    has_C = "C" in family.tunes and np.inf > candidate.C
    record = structs.replace(
        first.record,
        method=candidate.method,
        title=family.title if settings.link == "logit" else f"Ordinal {settings.link} regression",
        link=settings.link if "link" in family.takes else None,
        hyperparameters=({"C": float(candidate.C)} if has_C else {}) | first.record.hyperparameters,
        loss=family.loss,
        boundaries=settings.boundaries if "boundaries" in family.takes else None,
        duality_gap=max(float(fit.solution.gap) for fit in fits) if has_gap else None,
        scaling=candidate.scaling,
        thresholds_refitted=choice.calibration is not None,
        candidates_tried=choice.n_tried,
        tried=None if settings.is_fixed else choice.tried or None,
        objective=float(first.solution.objective),
        converged=all(fit.solution.stop is Stop.CONVERGED for fit in fits),
        rows=family.rows.n_rows,
        target_missing=list(dataset.target_missing) or None,
        increasing=list(settings.increasing) or None,
        decreasing=list(settings.decreasing) or None,
        formula=settings.formula,
        nominal=list(settings.nominal) or None,
        scale=list(settings.scale) or None,
        weight=dataset.uses.get("weight"),
        weight_kind=dataset.weight_kind,
        group=dataset.uses.get("group"),
        held_out_groups=choice.held_out_groups,
        recipe=recipe_of(members, settings, dataset),
    )
    if len(fits) == 1 or choice.calibration is None:
        return record
    sizes = _sizes(_slope_tables(fits, choice.calibration))
    methods = [member.method for member in choice.entry]
    shares = dict(zip(methods, (sizes / sizes.sum()).tolist(), strict=True))
    last = choice.entry[-1]
    added = {"method": last.method, "C": last.C, "share": shares[last.method]}
    return structs.replace(record, added=added, members=shares)


def _columns_of(fits: Sequence[Fit], dataset: Dataset) -> tuple[Column, ...]:
    """The columns that any of the fits reads, in the table's order."""
    used = {column.name: column for fit in fits for column in fit.encoder.describe(dataset.columns)}
    return tuple(used[column.name] for column in dataset.columns if column.name in used)


def _held_out_record(choice: Choice, model: ThresholdModel) -> HeldOut | None:
    """The tested rows, each predicted by a fit, a calibration and a choice that never saw it."""
    if (tested := choice.tested) is None:
        return None
    n_rows, final_cuts = len(tested.ranks), model.slope * model.thresholds
    logits, scores, drift_scores = np.empty((3, n_rows))
    # Rows with the same cuts share a line of them. `cut_lines` has the index of each row's line.
    cut_lines, lines, n_lines = np.empty(n_rows, np.intp), [], 0
    for fold in choice.held_out_folds:
        # Each fit's cuts are laid onto the final model's, so that a score keeps its level.
        mean_cuts = fold.cuts.mean(axis=0)
        offsets = np.interp(fold.logits, mean_cuts, final_cuts - mean_cuts)
        logits[fold.rows] = fold.logits
        scores[fold.rows] = drift_scores[fold.rows] = (fold.logits + offsets) / model.slope
        if choice.calibration and fold.winner_scores is not None:
            margins = choice.calibration.margins(fold.winner_scores).mean(axis=1)
            drift_scores[fold.rows] = (margins + final_cuts.mean()) / model.slope
        is_parallel = np.allclose(fold.cuts, fold.cuts[0], rtol=1e-12, atol=1e-12)
        fold_lines = fold.cuts[:1] if is_parallel else fold.cuts
        cut_lines[fold.rows] = n_lines + np.arange(len(fold_lines))
        lines.append(fold_lines)
        n_lines += len(fold_lines)
    return HeldOut.bounded(
        np.concatenate(lines),
        {
            "ranks": tested.ranks,
            "weights": tested.weights,
            "groups": tested.groups,
            "blocks": blocks(tested, N_BLOCKS),
            "scores": scores,
            "drift_scores": drift_scores,
            "logits": logits,
            "cut_lines": cut_lines,
            "has_new_id": choice.has_new_id,
            "is_repeat": choice.is_repeat,
        },
        are_counts=tested.weight_kind == "counts",
        groups_are_copies=tested.groups is not None and tested.clusters is None,
        is_cross_validated=True,
    )


def _with_rule_for(metric: str, fitted: FittedModel, dataset: Dataset) -> FittedModel:
    """The model with the decision rule that is best for the metric."""
    if fitted.held_out is None:
        rows = sample(dataset, _ROWS_FOR_METRIC, 0)
        predictions, weights = fitted.predictions(rows.values), rows.weights
    else:
        predictions, weights = fitted.held_out.predictions(fitted), fitted.held_out.row_weights
    totals = np.bincount(dataset.ranks, dataset.weights, len(dataset.scale))
    return with_metric(fitted, metric, totals / totals.sum(), predictions.probabilities(), weights)
