"""Write down what a training run chose, and turn that record back into its settings and entry."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from ordsvm._columns.dataset import Dataset
from ordsvm._columns.training_table import KnownColumns
from ordsvm._columns.transforms import OneHot
from ordsvm._io.reading import Reading
from ordsvm._io.text import fold
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.training_record import Recipe
from ordsvm._training.families.family import Candidate, family_named
from ordsvm._training.families.settings import Settings


def recipe_of(members: Sequence[Candidate], settings: Settings, dataset: Dataset) -> Recipe:
    reading, has_penalty = settings.reading, math.inf != settings.C
    time = None if settings.time is None else str(settings.time)
    time_role = next(
        (role for name, role in reading.roles.items() if time and fold(name) == fold(time)), None
    )
    not_features = [*dataset.uses.values(), *filter(None, [time])]
    return Recipe(
        members=[_fields_of(member) for member in members],
        method=settings.method,
        C=float(settings.C) if settings.C and has_penalty else None,
        has_penalty=has_penalty,
        gamma=settings.gamma and float(settings.gamma),
        loss=settings.loss,
        boundaries=settings.boundaries,
        seed=int(settings.seed),
        roles={
            column.name: knowledge
            for column in dataset.columns
            if (knowledge := column.role.knowledge())
        },
        weight_kind=None if dataset.weighting.is_in_doubt else dataset.weight_kind,
        time=time,
        time_role=time_role if isinstance(time_role, str) else None,
        missing_codes={
            name: codes for name in not_features if (codes := reading.missing_codes(name))
        },
        identifiers=tuple(dataset.identifiers),
    )


def _fields_of(member: Candidate) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(
        member, enc_hook=lambda numbers: numbers.tolist(), order="deterministic"
    )
    if math.isinf(member.C):  # JSON has no infinity, and `has_penalty` says the same.
        del fields["C"]
    return fields


def settings_of(recipe: Recipe, fitted: FittedModel, reading: Reading) -> Settings:
    """The settings that made the model. `reading` has the user's options for the new table."""
    training = fitted.training
    codes = recipe.missing_codes | {fitted.target: tuple(training.target_missing or ())}
    roles = {recipe.time: recipe.time_role} if recipe.time and recipe.time_role else {}

    def among_columns(directed: list[str] | None) -> tuple[str, ...]:
        """A scorecard may have left out a column that had a direction."""
        return tuple(name for name in directed or () if name in fitted.names)

    return Settings(
        method=recipe.method,
        C=recipe.C if recipe.has_penalty else math.inf,
        gamma=recipe.gamma,
        loss=recipe.loss,
        boundaries=recipe.boundaries,
        metric=fitted.rule.metric,
        seed=recipe.seed,
        increasing=among_columns(training.increasing),
        decreasing=among_columns(training.decreasing),
        link=fitted.link,
        formula=training.formula,
        nominal=tuple(training.nominal or ()),
        scale=tuple(training.scale or ()),
        quadrature=training.quadrature or 1,
        target=fitted.target,
        order=fitted.scale.levels.tolist(),
        weight=training.weight,
        weight_kind=recipe.weight_kind,
        group=training.group,
        time=recipe.time,
        reading=replace(reading.with_missing(codes), roles=roles),
    )


def entry_of(recipe: Recipe, settings: Settings) -> tuple[Candidate, ...]:
    """The chosen candidates.

    Each keeps its C, however many the new rows are. C multiplies the sum of the rows' losses, so
    it stands for a fixed prior, which more rows outweigh and fewer rows lean on.
    """
    members = []
    for fields in recipe.members:
        kind = type(family_named(fields["method"]).starts(settings, 1.0)[0])
        member = msgspec.convert(fields, kind, dec_hook=_as_array)
        members.append(member if recipe.has_penalty else replace(member, C=math.inf))
    return tuple(members)


def _as_array(_field_type: Any, numbers: Any) -> Any:
    return np.array(msgspec.convert(numbers, list[float]))


def known_columns(recipe: Recipe, fitted: FittedModel) -> KnownColumns:
    features = [
        msgspec.structs.replace(
            column, role=column.role.with_knowledge(recipe.roles.get(column.name, {}))
        )
        for column in fitted.columns
    ]
    orders = {
        keys.column: list(keys.categories) for keys in fitted.transforms if isinstance(keys, OneHot)
    }
    return KnownColumns(features, recipe.identifiers, orders)
