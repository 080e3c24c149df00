"""All that a model file holds: a model that predicts, and what was learned about its training."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ordsvm._columns.blocks import Block
from ordsvm._columns.columns import parse_new
from ordsvm._columns.levels import LevelScale
from ordsvm._columns.new_values import check_new_values, warn_of_new_ids
from ordsvm._columns.transforms import OneHot, Transform
from ordsvm._columns.values import Parsed
from ordsvm._errors import InputError
from ordsvm._io.skipping import without_bad_cells
from ordsvm._io.table import Headerless, Schema, Table
from ordsvm._io.text import fold
from ordsvm._model.decision import COVERAGES, Ranges, check_coverage, independent_units
from ordsvm._model.held_out import HeldOut
from ordsvm._model.margin import Margin
from ordsvm._model.profile import Profile
from ordsvm._model.threshold_model import Predictions, ThresholdModel
from ordsvm._model.training_record import Training
from ordsvm._warning import warn

_FEW_PREDICTIONS = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel(ThresholdModel):
    """A model that reads new tables as training did, explains itself and gives ranges of levels."""

    target: str
    scale: LevelScale
    training: Training
    profile: Profile | None = None
    held_out: HeldOut | None = None
    older_ranges: Ranges | None = None  # format 3 stored these in place of the held-out rows
    headerless: Headerless | None = None
    file_options: dict[str, str] = field(default_factory=dict)  # those that training was given
    blocks: tuple[Block, ...] = ()  # the features behind the estimates in `training`

    # Reading a new table

    def schema(self, others: Sequence[str] = ()) -> Schema:
        """The schema of a new table: the model's columns and `others`, as training read them."""
        if not others:
            return self._schema
        return replace(self._schema, names=list(dict.fromkeys([*self.names, *others])))

    @cached_property
    def _schema(self) -> Schema:
        levels = self.scale.levels.tolist()
        known_words = {fold(str(level)) for level in levels}
        for transform in self.transforms:
            if isinstance(transform, OneHot):
                known_words.update(transform.categories)
        for column in self.columns:
            known_words.update(column.missing_codes)
        return Schema(
            self.names,
            roles={column.name: column.role.gives.kind for column in self.columns},
            target=self.target,
            levels=levels,
            headerless=self.headerless,
            file_options=self.file_options,
            known_words=known_words,
        )

    @cached_property
    def transforms(self) -> list[Transform]:
        """One transform of each kind for each column, however many terms share it."""
        distinct = {}
        for term in self.all_terms:
            for transform in term.transforms:
                key = type(transform), transform.column, getattr(transform, "steps", ())
                distinct[key] = transform
        return list(distinct.values())

    def sound_rows(self, table: Table) -> Table:
        """The table without the rows that cannot be parsed, if the user has asked to skip them."""
        return without_bad_cells(table, self.parse)

    def parse(self, table: Table) -> Parsed:
        """The values of the model's columns. Those that are unlike training's bring warnings."""
        parsed = parse_new(table, self.columns)
        check_new_values(self.transforms, table, parsed)
        warn_of_new_ids(self.transforms, table, parsed)
        if self.profile:
            self.profile.warn_of_far_values(table, parsed)
        return parsed

    # Describing the model

    @cached_property
    def margin(self) -> Margin:
        """The quantity that explanations, reasons and importance split among the columns."""
        # If the margin held this very model, the two would keep each other alive, and a dropped
        # model's memory would wait for the garbage collector. The copy shares all the arrays.
        return Margin(copy(self), self.profile)

    @property
    def mean_score(self) -> float:
        """The mean score of the training rows."""
        stored = self.profile.mean_score if self.profile else None
        # A scorecard's stored mean dates from before its points were rounded.
        if stored is None or self.points_scale.has_whole_terms:
            return sum(term.baseline for term in self.merged_terms)
        return stored

    @property
    def had_estimates(self) -> bool:
        """Whether the fit was unpenalised. Recalibrating drops such a fit's estimates."""
        recalibration = self.policy.recalibration
        return recalibration.had_estimates if recalibration else self.training.inference is not None

    @cached_property
    def directions(self) -> dict[str, str]:
        """The directions that the user stated, by column: "increasing" or "decreasing"."""
        rising = dict.fromkeys(self.training.increasing or (), "increasing")
        return rising | dict.fromkeys(self.training.decreasing or (), "decreasing")

    @property
    def outputs(self) -> list[str]:
        """The names of the columns that predicting adds to a table."""
        ends = ["low", "high"] if self.gives_ranges else []
        points = ["points"] if self.policy.scaling else []
        return ["prediction", *ends, "score", *points, *self.probability_names]

    @property
    def probability_names(self) -> list[str]:
        return [f"p_{level}" for level in self.scale.levels.tolist()]

    # Ranges of levels

    @property
    def gives_ranges(self) -> bool:
        return self.range_floors is not None

    @cached_property
    def ranges(self) -> Ranges | None:
        """The ranges that the held-out rows give under the present decision rule."""
        if self.held_out is None:
            return self.older_ranges
        rows = self.held_out.reported(self)

        def ranges_of(predictions: Predictions) -> Ranges:
            return Ranges.of(
                rows.true_ranks,
                predictions.probabilities(),
                predictions.ranks(),
                rows.row_weights,
                rows.group_codes,
                rows.are_counts,
            )

        predictions = rows.predictions(self)
        ranges = ranges_of(predictions)
        if (own_predictions := self._nearest_of_few(predictions)) is None:
            return ranges
        return Ranges(ranges.rows, np.minimum(ranges.floors, ranges_of(own_predictions).floors))

    def _nearest_of_few(self, held_out: Predictions) -> Predictions | None:
        """If the model makes only a few distinct predictions, the nearest to each held-out one.

        The fits that predicted the held-out rows made slightly different ones. A floor set among
        those could lie just above the model's own probability, and so fail a whole category.
        """
        if self.profile is None or self.profile.sums is None:
            return None
        sums = self.profile.sums.reshape(self.sums.count, -1)
        distinct = np.unique(self.points_scale.rounded(sums), axis=1)
        if distinct.shape[1] > min(_FEW_PREDICTIONS, sums.shape[1] / 2):
            return None
        own = Predictions.of_sums(self, distinct)
        theirs, ours = held_out.probabilities(), own.probabilities()
        return own[((ours**2).sum(axis=1) - 2 * theirs @ ours.T).argmin(axis=1)]

    def with_ranges(
        self, coverage: float | None, by_level: bool = False, is_requested: bool = True
    ) -> "FittedModel":
        """The model that also gives each row a range of levels.

        If the coverage `is_requested` by the user, ranges that would say nothing bring a warning.
        """
        if coverage is None:
            if by_level:
                raise InputError("--by-level needs --coverage (Python: by_level=, coverage=).")
            return self
        check_coverage(coverage)
        if self.ranges is None:
            # Training holds out no rows for the null model, so training again would not help it.
            advice = "Train again, or give some" if self.columns else "Give some"
            raise InputError(
                "Ranges need rows that the fit did not see, and this model was saved without any. "
                f"{advice}: ordsvm configure MODEL --calibration TABLE (Python: "
                "model.configure(calibration=table))."
            )
        floors = self.ranges.floors_at(coverage, by_level)
        if is_requested and not floors.any():
            warn(self._why_ranges_are_whole(coverage))
        return replace(self, range_floors=floors)

    def _why_ranges_are_whole(self, coverage: float) -> str:
        if coverage > COVERAGES[-1]:
            return f"Above a coverage of {COVERAGES[-1]:g}, every range is the whole scale."
        opening = f"At a coverage of {coverage:g} every range is the whole scale, because"
        rows = self.held_out.reported(self) if self.held_out else None
        if rows is not None and rows.groups is not None and not rows.groups_are_copies:
            n_groups = independent_units(rows.row_weights, rows.group_codes)
            if n_groups < coverage / (1 - coverage):
                highest_coverage = math.floor(100 * n_groups / (n_groups + 1)) / 100
                return (
                    f"{opening} the promise is for a new group, and the held-out rows are worth "
                    f"only {n_groups:.3g} groups of equal size. Those allow a coverage of up to "
                    f"{highest_coverage:g}. If new rows come from these same groups, train "
                    "without --group (Python: group=)."
                )
        return (
            f"{opening} the held-out rows are too few to promise that of a narrower one. Ask for "
            "less, or set the ranges on more rows: ordsvm configure MODEL --calibration TABLE "
            "(Python: model.configure(calibration=table))."
        )
