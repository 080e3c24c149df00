"""The scorecard family: choose its columns and bins, and fit their points."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ordsvm._columns.binning import Binning, Groups
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.transforms import Cycle, Missing, OneHot, Transform
from ordsvm._columns.values import Categories, Numbers
from ordsvm._io.text import listed
from ordsvm._model.terms import Binned
from ordsvm._model.threshold_model import ThresholdModel
from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Positive, require
from ordsvm._solvers.problem import Solution
from ordsvm._training.families.family import Candidate, Family, Fit
from ordsvm._training.families.rows import Rows, random_subset
from ordsvm._training.families.scorecard.bins import (
    ChosenBins,
    Merger,
    chi_squared,
    fine_groups,
    fine_intervals,
)
from ordsvm._training.families.scorecard.posterior import (
    ALONE,
    N_KINDS,
    BinFeatures,
    Posterior,
    posterior_mode,
)
from ordsvm._training.families.scorecard.stated_bins import stated_binnings
from ordsvm._training.families.settings import Settings, StatedBins
from ordsvm._warning import warn

_MOST_FEATURES = 1500
_MOST_CELLS = 2e7  # rows × features, from which bins are chosen
_ROWS_PER_BIN, _LEAST_SHARES = 30, (0.01, 0.05)
_CLEAR_EVIDENCE = 0.001  # a p-value
# In units of χ², how much worse and better than the search's bins others may fit, and still count
# as its kind. Choosing cuts by eye can gain about this much from noise alone.
_MOST_WORSE, _MOST_BETTER = 6.0, 20.0
_ROWS_TO_KEEP_BINS = 1000  # in a refit's fold; fewer would be flattered by bins that they chose
_ONE_POINT = np.log(2) / 20  # in log odds, where 20 points double the odds, as on a new card


@dataclass(frozen=True)
class ScorecardCandidate(Candidate):
    """A refit's candidate has the card's `binnings`, and the prior's `variances` for each."""

    binnings: tuple[Binning, ...] = ()
    variances: tuple[tuple[Positive, ...], ...] = ()

    def __post_init__(self) -> None:
        n_kinds = [len(by_kind) for by_kind in self.variances]
        require(n_kinds == [N_KINDS] * len(self.binnings), "its bins do not each have a prior")

    @property
    def fixed_columns(self) -> Sequence[str]:
        return [binning.column for binning in self.binnings]


@dataclass(frozen=True)
class _Constraints:
    """The search keeps the `stated` bins, and uses no column that is `left_out`."""

    stated: Mapping[str, Binning] = field(default_factory=dict)
    left_out: Collection[str] = ()


class _FineFit(NamedTuple):
    """The posterior of the points for fine bins, and the rows that it rests on."""

    posterior: Posterior
    dataset: Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class _PreparedBins(StatedBins):
    """Stated bins, what the folds keep of them, and the fit to all rows that judged that."""

    in_folds: _Constraints
    fine: _FineFit


class Scorecard(Family):
    name, title, tunes = "scorecard", "Scorecard", ()
    takes = "increasing", "decreasing", "bins", "max_columns", "min_share"
    keeps_likelihood = True

    @classmethod
    def suits(cls, dataset: Dataset) -> bool:
        """It gives up some accuracy for a table that people can read, so it must be asked for."""
        return False

    @classmethod
    def objection(cls, dataset: Dataset) -> str | None:
        names = [*cls.encoder_of(Rows(dataset), "z").widths]
        if any(_can_be_binned(dataset.values[name]) for name in names):
            return None
        return (
            f"A scorecard takes numbers, dates and categories, and {listed(names)} are none. Use "
            "--method additive, or name a role with --role (Python: method=, roles=)."
        )

    @classmethod
    def encoder_of(cls, rows: Rows, scaling: str) -> Encoder:
        """A column of special codes alone counts too. Other methods see only missing values."""
        encoder = rows.encoder(scaling)
        of_codes = [
            Missing(name)
            for name, values in rows.dataset.values.items()
            if name not in encoder.widths
            and isinstance(values, Numbers)
            and len(np.unique(values.with_codes[rows.dataset.weights > 0])) > 1
        ]
        return Encoder((*encoder.transforms, *of_codes))

    @classmethod
    def prepared(cls, settings: Settings, rows: Rows) -> Settings:
        dataset, encoder = rows.dataset, cls.encoder_of(rows, "z")
        bins = stated_binnings(settings, dataset, encoder) if settings.bins else None
        others = [name for name in encoder.widths if not _can_be_binned(dataset.values[name])]
        if 0 < len(others) < len(encoder.widths) and not (bins and bins.are_all):
            warn(f"Left out the columns that a scorecard cannot cut into bins: {listed(others)}.")
        if bins is None:
            return settings
        family = cls(rows, replace(settings, bins=bins))
        in_folds = family._constraints_in_folds(bins)
        prepared = _PreparedBins(bins.source, bins.are_all, in_folds=in_folds, fine=family._fine)
        return replace(settings, bins=prepared)

    @classmethod
    def starts(cls, settings: Settings, usual_C: float) -> list[Candidate]:
        return [ScorecardCandidate(cls.name)]

    def solve(self, candidate: ScorecardCandidate, is_rough: bool) -> Fit:
        """A rough fit is one in a fold, and keeps only some of the stated bins.

        A refit's rows may be those that chose its bins, so a small fold takes these as stated.
        """
        constraints, bins, dataset = _Constraints(), self.settings.bins, self.rows.dataset
        if candidate.binnings:
            is_small_fold = is_rough and self.rows.n_rows < _ROWS_TO_KEEP_BINS
            if not (is_small_fold and self._encoder.widths):
                return self._as_fit(candidate, *self._points(candidate, is_rough), is_rough)
            of_card = {binning.column: binning for binning in candidate.binnings}
            constraints = self._constraints_in_folds(StatedBins(of_card, are_all=True))
        elif isinstance(bins, _PreparedBins) and is_rough:
            constraints = bins.in_folds
        elif isinstance(bins, _PreparedBins):
            unlisted = dataset.values.keys() - bins.source.keys()
            constraints = _Constraints(bins.source, unlisted if bins.are_all else ())
            self._fine = bins.fine
        with Workers():  # NumPy's and SciPy's threads would spin against each other
            chosen = self._chosen_bins(constraints)

        # Bins were chosen in an approximation, so a step may yet go the wrong way. If one does,
        # its two bins are merged and the points are fitted again. A column whose bins end
        # within a point of each other is dropped, unless it was stated or the card has no other.
        while True:
            binnings = tuple(column.binning for column in chosen.values())
            variances = tuple(map(self._fine.posterior.prior_variances, chosen))
            candidate = replace(candidate, binnings=binnings, variances=variances)
            features, solution, heights = self._points(candidate, is_rough)
            mended, without_points = {}, []
            for (name, column), column_heights in zip(chosen.items(), heights, strict=True):
                if len(wrong := column.wrong_steps(column_heights)):
                    mended[name] = column.without_step(wrong[0])
                if np.ptp(column_heights) < _ONE_POINT and name not in constraints.stated:
                    without_points.append(name)
            if mended:
                chosen |= mended
            elif without_points and len(chosen) > 1:
                del chosen[without_points[0]]
            else:
                return self._as_fit(candidate, features, solution, heights, is_rough)

    def _constraints_in_folds(self, bins: StatedBins) -> _Constraints:
        """What folds keep of the stated bins, which the user may have chosen on the same rows.

        Most often they are a card's own table, a little edited. Held-out rows had a say in those
        bins and columns, so folds that kept them would flatter the card. Whatever the search could
        have chosen is therefore chosen again in each fold. Only what the user has plainly changed
        is tested as it stands.
        """
        dataset = self.rows.dataset
        with Workers():
            searched = self._chosen_bins(_Constraints())
            p_values = self._fine.posterior.p_values_alone
        changed = {}
        for name, binning in bins.source.items():
            rival = chi_squared(searched[name].binning, dataset) if name in searched else 0.0
            if not -_MOST_WORSE <= chi_squared(binning, dataset) - rival <= _MOST_BETTER:
                changed[name] = binning
        if not bins.are_all:
            return _Constraints(changed)
        if len(changed) == len(bins.source):  # the whole card is the user's own
            return _Constraints(changed, {*dataset.values} - {*bins.source})
        # A weak column is absent because of these rows. A strong one is absent by choice.
        informative = [name for name, p_value in p_values.items() if p_value < _CLEAR_EVIDENCE]
        return _Constraints(changed, {*searched, *informative} - {*bins.source})

    def _chosen_bins(self, constraints: _Constraints) -> dict[str, ChosenBins]:
        """The card's columns and their bins, in the table's order."""
        settings, stated = self.settings, constraints.stated
        merger = Merger(self._fine.posterior, self._fine.dataset, self._min_share)
        merger.leave_out(constraints.left_out)
        merger.keep_supported(stated)
        if most := settings.max_columns:
            merger.keep_best(most, stated if len(stated) <= most else ())
        chosen = merger.merge(settings.directions, stated)
        return {name: chosen[name] for name in self.rows.dataset.values if name in chosen}

    @cached_property
    def _encoder(self) -> Encoder:
        return self.encoder_of(self.rows, "z")

    @cached_property
    def _min_share(self) -> float:
        usual = np.clip(_ROWS_PER_BIN / self.rows.n_cases, *_LEAST_SHARES)
        return self.settings.min_share or float(usual)

    @cached_property
    def _fine(self) -> _FineFit:
        """Stated bins have no say in it, so a card's own bins give the card back."""
        dataset = self.rows.dataset
        features = self._screened([BinFeatures.of(bins, dataset) for bins in self._fine_bins()])
        most_rows = int(_MOST_CELLS / sum(column.width for column in features))
        if len(dataset.ranks) > most_rows:
            dataset = random_subset(dataset, most_rows)
        return _FineFit(Posterior(features, Rows(dataset)), dataset)

    def _fine_bins(self) -> list[Binning]:
        dataset, by_column = self.rows.dataset, self._encoder.by_column
        binnings: list[Binning] = []
        for column in dataset.columns:
            if column.name not in by_column:
                continue
            values, keys = dataset.values[column.name], by_column[column.name][0]
            if isinstance(values, Numbers):
                binnings.append(fine_intervals(column, values, dataset.weights, self._min_share))
            elif isinstance(values, Categories) and isinstance(keys, OneHot):
                binnings.append(fine_groups(keys, values, dataset.weights))
        return binnings

    def _screened(self, features: list[BinFeatures]) -> list[BinFeatures]:
        """Of too many columns, the stated ones and those whose bins differ most in their levels."""
        if sum(column.width for column in features) <= _MOST_FEATURES:
            return features
        stated = self.settings.bins.source if self.settings.bins else {}

        def strength(column: BinFeatures) -> float:
            if column.column in stated:
                return np.inf
            df = np.count_nonzero(column.shares)
            return float((chi_squared(column.binning, self.rows.dataset) - df) / df**0.5)

        ranked = sorted(features, key=strength, reverse=True)
        widths = np.cumsum([column.width for column in ranked])
        return ranked[: widths.searchsorted(_MOST_FEATURES) + 1]

    def _points(
        self, candidate: ScorecardCandidate, is_rough: bool
    ) -> tuple[list[BinFeatures], Solution, list[Floats]]:
        """The features, the solution, and each column's part of the score in each of its bins."""
        features = [BinFeatures.of(binning, self.rows.dataset) for binning in candidate.binnings]
        encoder, directions = Encoder(tuple(features)), self.settings.directions
        variances = np.concatenate(
            [
                np.take(by_kind, column.kinds)
                for column, by_kind in zip(features, candidate.variances, strict=True)
            ]
        )
        signs = np.concatenate(
            [
                np.where(column.kinds == ALONE, 0.0, directions.get(column.column, 0))
                for column in features
            ]
        )
        tol = 1e-5 if is_rough else 1e-9
        solution = posterior_mode(self.rows, self.rows.encoded(encoder), variances, signs, tol)
        heights = [
            column.table @ solution.coef[span]
            for column, (_, span) in zip(features, encoder.spans, strict=True)
        ]
        return features, solution, heights

    def _as_fit(
        self,
        candidate: ScorecardCandidate,
        features: list[BinFeatures],
        solution: Solution,
        heights: list[Floats],
        is_rough: bool,
    ) -> Fit:
        if is_rough:
            counts = [column.shares[:, None] for column in features]
        else:
            counts = self._counts_by_level(features)
        terms = []
        transforms: list[Transform] = []
        for column, values, column_counts in zip(features, heights, counts, strict=True):
            binning, masses = column.binning, column_counts.sum(axis=1)
            mean = float(masses @ values / masses.sum())
            # A bin that had no rows, such as one for missing values, counts as average.
            values[(masses == 0) & (np.arange(len(masses)) >= binning.n_ordered)] = mean
            terms.append(Binned(binning, values, values, column_counts.ravel(), mean=mean))
            if isinstance(binning, Groups) or is_rough:  # Only a final fit describes its columns.
                transforms += binning.transforms
            else:
                transforms += self._encoder.by_column.get(column.column, binning.transforms)
        used = tuple(transform for transform in transforms if not isinstance(transform, Cycle))
        model = ThresholdModel(terms=tuple(terms), thresholds=solution.thresholds)
        return Fit(Encoder(used), model, solution, candidate=candidate)

    def _counts_by_level(self, features: list[BinFeatures]) -> list[Floats]:
        """For each column, the training rows in each bin and level, in the weights' own units."""
        dataset = self.rows.dataset
        indicators = Encoder(tuple(BinFeatures.indicators(column.binning) for column in features))
        sums = self.rows.encoded(indicators).sums_by_level(len(dataset.scale))
        sums = dataset.weighting.as_written(sums)
        return [sums[span] for _, span in indicators.spans]


def _can_be_binned(values: Any) -> bool:
    return isinstance(values, Numbers | Categories)
