"""A whole training run: the search, the final fit, its held-out scores and its warnings."""

import math
from dataclasses import replace

from ordsvm._columns.dataset import Dataset, check_width, warn_of_unused, with_sentence_vectors
from ordsvm._columns.encoder import Encoder
from ordsvm._errors import InputError
from ordsvm._io.text import listed
from ordsvm._native.threads import Workers
from ordsvm._reports.progress import Progress
from ordsvm._training.families.directions import with_known_columns
from ordsvm._training.families.family import Candidate, Family, family_named
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.outcome import (
    Outcome,
    outcome_of,
    warn_of_one_level,
    warn_of_opposition,
    warn_of_shortfalls,
)
from ordsvm._training.search.final_fit import fit_choice
from ordsvm._training.search.folds import with_usable_folds
from ordsvm._training.search.repeats import ready_for_folds
from ordsvm._training.search.selection import OnFit, choose
from ordsvm._training.search.trials import Entry
from ordsvm._warning import warn

_METHODS_OF_ESTIMATORS = ("linear", "logit", "additive", "rbf", "laplacian")
_SEARCH_SHARE = 0.9  # of the progress bar


def run_training(
    dataset: Dataset,
    settings: Settings,
    progress: Progress | None = None,
    rows: Rows | None = None,
    given: Entry = (),
) -> Outcome:
    """Train a model. On a cluster `rows` has all the rows, and `dataset` is a sample of them.

    For a refit, the earlier model's entry is `given` in place of a search.
    """
    if settings.encoder is not None:
        dataset = with_sentence_vectors(dataset, settings.encoder, progress)
    if rows is None:
        rows = Rows(ready_for_folds(with_usable_folds(dataset)))
    else:
        _check_methods_for_cluster(settings, rows.dataset)
        rows.dataset = with_usable_folds(rows.dataset)
    dataset = rows.dataset = _weighted_as_by_estimators(rows.dataset, settings)

    if dataset.is_null_model and math.inf != settings.C:
        raise InputError(
            "The null model has no column to penalise or learn from. Leave out --method, --loss "
            "and --C (Python: method=, loss=, C=)."
        )
    settings = with_known_columns(settings, dataset)
    family = Family if settings.method == "auto" else family_named(settings.method)
    encoder = family.encoder_of(rows, given[0].scaling if given else "z")
    if given:
        _check_that_columns_vary(encoder, dataset, given)
    check_width(encoder, dataset, rows.most_features, rows.taker)
    settings = family.prepared(settings, rows)

    with Workers():  # BLAS gets one thread, or its idle ones would spin between the small fits
        choice = choose(rows, settings, _fit_reporter(progress), given)
    if progress:
        methods = " + ".join(member.method for member in choice.entry)
        progress(_SEARCH_SHARE, f"fitting {methods} to every row")
    if not given:
        warn_of_unused(family.encoder_of(rows, choice.entry[0].scaling), dataset)
    outcome = outcome_of(fit_choice(rows, settings, choice), dataset)
    warn_of_shortfalls(outcome, rows, settings, choice)
    if not given:  # A refit is judged once it has the earlier model's decision rule.
        warn_of_one_level(outcome, settings)
    warn_of_opposition(dataset, settings, choice.entry[0])
    return outcome


def _check_that_columns_vary(encoder: Encoder, dataset: Dataset, given: Entry) -> None:
    """A refit has exactly the columns of the earlier model, so it may leave none out."""
    usable = {*encoder.widths, *(name for member in given for name in member.fixed_columns)}
    if unusable := [column.name for column in dataset.columns if column.name not in usable]:
        raise InputError(
            f"A refit keeps every column of the model, but in these rows {listed(unusable)} cannot "
            "be learned from: a column must not be empty or constant, and text must repeat some "
            "words. Give rows in which it varies, or train a new model without it."
        )


def _fit_reporter(progress: Progress | None) -> OnFit:
    """The number of fits is not known in advance, so each moves the bar a share of what is left."""
    n_fits = 0

    def on_fit(candidate: Candidate, n_rows: int) -> None:
        nonlocal n_fits
        n_fits += 1
        if progress:
            done = _SEARCH_SHARE * (1 - 0.96**n_fits)
            progress(done, f"testing {candidate.method} on {n_rows:,} rows")

    return on_fit


def _weighted_as_by_estimators(dataset: Dataset, settings: Settings) -> Dataset:
    """A stated method and C give that estimator's model, in which whole weights repeat rows."""
    has_penalty = settings.C is not None and math.isfinite(settings.C)
    is_estimator = has_penalty and settings.method in _METHODS_OF_ESTIMATORS
    if not (is_estimator and dataset.weighting.is_in_doubt and dataset.weighting.are_whole):
        return dataset
    unscaled = replace(dataset.weighting, unit=1.0)
    return replace(
        dataset,
        weights=dataset.weighting.as_written(dataset.weights),
        weighting=unscaled,
        guesses=dataset.guesses | unscaled.guesses,
    )


def _check_methods_for_cluster(settings: Settings, dataset: Dataset) -> None:
    """Refuse a method that needs every row in memory, or say that the search does without it."""
    in_memory = [name for name in settings.methods if not family_named(name).runs_on_cluster]
    if settings.method in in_memory:
        raise InputError(
            f"The {settings.method} method runs in memory, not on a cluster. Leave out "
            "--scheduler, or give --method additive."
        )
    if left_out := [name for name in in_memory if family_named(name).suits(dataset)]:
        warn(
            f"On a cluster the search leaves out {listed(left_out)}, for want of every row in "
            "memory. Without --scheduler it may find a better model."
        )
