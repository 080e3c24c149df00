"""Fit a model's recipe to new rows, and give the result that model's configuration."""

from dataclasses import replace

import numpy as np
from msgspec import ValidationError

from ordsvm._columns import sentences
from ordsvm._columns.binning import Groups
from ordsvm._columns.dataset import Dataset, with_sentence_vectors
from ordsvm._columns.training_table import KnownColumns
from ordsvm._columns.transforms import SentenceVectors
from ordsvm._errors import InputError
from ordsvm._io.read import TableSource, read_table
from ordsvm._io.reading import Reading
from ordsvm._io.text import counted, listed, quoted
from ordsvm._model.approval import FEWEST_ROWS, with_approval
from ordsvm._model.configuring import with_scaling, with_stored_cost
from ordsvm._model.decision import DecisionRule
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.terms import Binned
from ordsvm._model.training_record import Recipe
from ordsvm._reports.overview import TrainingRows
from ordsvm._reports.progress import Progress
from ordsvm._training.families.settings import Settings
from ordsvm._training.outcome import warn_of_one_level
from ordsvm._training.reading import read_for_training, run_of
from ordsvm._training.recipes import entry_of, known_columns, settings_of
from ordsvm._training.training_run import run_training
from ordsvm._warning import warn


def refit(
    old: FittedModel, source: TableSource, reading: Reading, progress: Progress | None
) -> tuple[FittedModel, TrainingRows]:
    recipe = _recipe(old)
    try:
        settings = settings_of(recipe, old, reading)
        entry, known = entry_of(recipe, settings), known_columns(recipe, old)
    except (KeyError, TypeError, ValidationError) as error:
        raise InputError(f"The recipe in this model's file is damaged: {error}.") from None

    dataset = _read(old, source, settings, known)
    _check_rows(old, dataset)
    if vectors := next((t for t in old.transforms if isinstance(t, SentenceVectors)), None):
        encoder = sentences.required(vectors.encoder, vectors.fingerprint)
        dataset = with_sentence_vectors(dataset, encoder, progress)
    outcome = run_training(dataset, settings, progress, given=entry)
    new = outcome.fitted
    if new.held_out is None and old.training.candidates_tried:
        raise InputError(
            "These rows cannot be split into some to learn from and some to test on, so the new "
            "model could not be measured. Give more rows, groups or moments."
        )
    _warn_of_changed_bins(old, new)
    new = replace(new, headerless=new.headerless or old.headerless)
    new = _configured_like(old, new)
    warn_of_one_level(replace(outcome, fitted=new), settings)
    return new, TrainingRows.of(new, outcome.dataset, run_of(source, dataset, settings))


def _recipe(fitted: FittedModel) -> Recipe:
    training = fitted.training
    if training.recipe is not None:
        return training.recipe
    if training.learner:
        raise InputError(
            f"This model has no recipe to refit, since its weights came from {training.learner}. "
            "Run ordsvm expand, that learner and ordsvm fit --from-weights on the new rows."
        )
    advice = "Train it once more with ordsvm fit (Python: train), and that model can be refitted."
    if fitted.is_scorecard:
        advice += (
            " To keep the bins, write them with ordsvm show --save FILE, and give that file to "
            "--bins (Python: bins=model.scorecard())."
        )
    raise InputError(
        "This model has no recipe to refit. A file older than format 4 lacks one, even if it has "
        f"been saved again since. {advice} A model from Model.from_estimator has none either: fit "
        "its estimator to the new rows, and convert that."
    )


def _read(
    old: FittedModel, source: TableSource, settings: Settings, known: KnownColumns
) -> Dataset:
    """The table is found and read as `evaluate` would, and then parsed as training rows."""
    uses = [name for name in (settings.weight, settings.group, settings.time) if name]
    schema = replace(old.schema([old.target, *uses]), kept=known.identifiers)
    table = read_table(source, schema, settings.reading).with_spellings(schema.names)
    identifiers = [name for name in known.identifiers if table.has(name)]
    dataset = read_for_training(table, settings, known._replace(identifiers=identifiers))
    if old.profile:
        old.profile.warn_of_far_values(table, dataset.values)
    return dataset


def _check_rows(old: FittedModel, dataset: Dataset) -> None:
    """Refuse too few rows, and rows that lack a level."""
    n_rows = len(dataset.ranks)
    n_cases = dataset.weights.sum() if dataset.weight_kind == "counts" else n_rows
    fewest = min(FEWEST_ROWS, old.training.rows or FEWEST_ROWS)
    if max(n_rows, n_cases) < fewest:
        raise InputError(
            f"A refit needs at least {fewest} rows, and the table has only "
            f"{counted(n_rows, 'usable row')}."
        )
    is_absent = np.bincount(dataset.ranks, minlength=len(old.scale)) == 0
    if old.profile:  # A stated order may list a level that training had no rows of either.
        is_absent &= old.profile.levels > 0
    if is_absent.any():
        absent = listed(old.scale.levels[is_absent].tolist())
        raise InputError(
            f"The table has no rows of the level {absent} of {quoted(old.target)}. A refit needs "
            "rows of every level that the model learned."
        )


def _warn_of_changed_bins(old: FittedModel, new: FittedModel) -> None:
    """A scorecard's bins stay, so say where the new rows no longer suit them."""
    emptied, with_new_categories = [], []
    for before, after in zip(old.terms, new.terms, strict=False):
        if not (isinstance(before, Binned) and isinstance(after, Binned)):
            return
        if ((before.shares > 0) & (after.shares == 0)).any():
            emptied.append(before.binning.column)
        if isinstance(before.binning, Groups) and after.shares[-1] > before.shares[-1] == 0:
            with_new_categories.append(before.binning.column)
    if with_new_categories:
        warn(
            f"The card does not list some categories that {listed(with_new_categories)} now has. "
            "They share its line for any other value."
        )
    if emptied:
        warn(
            f"Some bins of {listed(emptied)} have no rows now. The card keeps them. An interval "
            "takes points from its neighbours' trend, and any other bin counts as average."
        )


def _configured_like(old: FittedModel, new: FittedModel) -> FittedModel:
    """A recalibration does not carry over, since the refit's probabilities fit its own rows."""
    policy, rule = old.policy.as_stated(), old.rule
    new = replace(new, policy=policy)
    if policy.scaling:  # This rounds a scorecard's points afresh.
        new = with_scaling(new, worse=policy.scaling.worse)
    if _is_same_card(old, new) and old.held_out and old.held_out.is_cross_validated:
        # The old folds also chose among the columns that the card left out, as no refit can.
        new = replace(new, held_out=old.held_out)
    if rule.metric:  # Training has chosen the rule that serves it on these rows.
        return new
    if rule.costs is not None and not rule.approve:
        return with_stored_cost(new, rule.cost_matrix)
    if rule.cutoffs is not None:
        new = _with_cutoffs_of(old, new)
    return with_approval(new, rule.approve) if rule.approve else new


def _is_same_card(old: FittedModel, new: FittedModel) -> bool:
    """Whether a scorecard was refitted to its own rows, as its bins' counts and points show."""
    return old.is_scorecard and all(
        isinstance(before, Binned)
        and isinstance(after, Binned)
        and np.allclose(before.counts_by_level, after.counts_by_level, rtol=1e-9, atol=0)
        and np.allclose(before.fitted, after.fitted, atol=1e-4)
        for before, after in zip(old.terms, new.terms, strict=True)
    )


def _with_cutoffs_of(old: FittedModel, new: FittedModel) -> FittedModel:
    """Cut-offs keep their points. Plain scores mean nothing in another fit, so those keep odds."""
    limits = old.public_thresholds
    if old.policy.scaling:
        cutoffs = new.points_scale.scores(old.points(limits))
    else:
        margins = old.slope * (limits - old.thresholds)
        cutoffs = new.thresholds + margins / new.slope
    if old.rule.approve:  # Only a cut-off that is neither the share's nor the median's was stated.
        is_unstated = (limits == limits[old.boundary]) | (limits == old.thresholds)
        cutoffs = np.where(is_unstated, new.thresholds, cutoffs)
    return replace(new, rule=DecisionRule(np.sort(cutoffs)))
