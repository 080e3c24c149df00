"""How far new rows have drifted from the training rows. It needs none of their levels.

The score and each column are compared with training by the population stability index (PSI). They
raise an alert only if the PSI is past a limit and a test also rules out chance.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, rel_entr

from ordsvm._columns.transforms import OneHot
from ordsvm._columns.values import Categories, Dates, Numbers, Parsed, Values
from ordsvm._errors import InputError
from ordsvm._io.read import TableSource
from ordsvm._io.table import Table
from ordsvm._model.decision import independent_units
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.profile import Histogram, Profile, evenly_spread
from ordsvm._model.terms import KernelSum
from ordsvm._model.threshold_model import Predictions
from ordsvm._records import Floats, Indices
from ordsvm._reports.explanation import margin_changes, mean_contributions, sample_of_rows
from ordsvm._reports.new_rows import parse_quietly, segments_of, training_groups, weighted_rows

MODERATE_PSI, LARGE_PSI = 0.1, 0.25  # These are customary.
SCORE = "(the score)"  # Its name where it is listed among the columns.
_EMPTY_BIN_SHARE = 1e-4
_MOST_NAMED_CATEGORIES = 10
_MOST_BINNED_ROWS = 100_000  # Their sampling error adds 1e-4 to a PSI.
_FALSE_ALERT_CHANCE = 1e-4  # This is for one column that has not drifted.
# The score raises no alert unless its quantiles move by this much in log odds, on average.
_LEAST_CHANGE_OF_LOG_ODDS = 0.1
# The shares of new rows that may be like those that the model learned from.
_SEEN_SHARES = 0.0, 0.25, 0.5, 0.75
_SCORE_TOLERANCE = 1e-6  # Rounding moves a score by less than this share of the scores' range.
_OLDER_KERNEL_NOTE = (
    "This model has no held-out scores, which files older than format 4 lack. A kernel scores its "
    "training rows unlike new ones, so the score raises no alert. Train again, or give rows that "
    "it has not seen to ordsvm configure --calibration (Python: calibration=)."
)
_SEGMENTS_NOTE = (
    "Each segment is set against all of training, from which it may always have differed, so it "
    "raises no alert. Periods do: dates, years, or a column with a name such as month or week."
)


class _SampleSize(NamedTuple):
    n_cases: float
    n_groups: float

    @property
    def cases_per_group(self) -> float:
        return self.n_cases / self.n_groups

    def effective(self, clustering: float) -> float:
        """The number of independent rows that would give shares as precise.

        `clustering` is the correlation between two rows of one group.
        """
        n_rows = 1 / ((1 - clustering) / self.n_cases + clustering / self.n_groups)
        return min(n_rows, _MOST_BINNED_ROWS)


class Sample(NamedTuple):
    """How some rows were drawn."""

    weights: Floats
    groups: Indices | None = None
    are_counts: bool = False

    def take(self, rows: Any) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(weights=self.weights[rows], groups=groups)

    def size(self, cases_per_group: float) -> _SampleSize:
        """Rows whose groups are not known are taken to have groups of this size."""
        n_cases = independent_units(self.weights, None, self.are_counts)
        if self.groups is None:
            return _SampleSize(n_cases, max(n_cases / cases_per_group, 1))
        return _SampleSize(n_cases, independent_units(self.weights, self.groups))


class ScoreDrift(NamedTuple):
    psi: float
    p_value: float
    seen_share: float  # The training rows' part in the reference for predicted levels.
    changes_odds: bool = True  # It is False if the score says too little for its drift to matter.


def measure_drift(
    fitted: FittedModel,
    source: TableSource,
    by: str | None = None,
    weight: str | None = None,
    limit: float = LARGE_PSI,
    reading: Any = None,
) -> dict[str, Any]:
    """All that `ordsvm drift --json` gives: for all rows, and for each period or segment."""
    by = None if by is None else str(by)
    table, weights, weight_kind = weighted_rows(fitted, source, weight, reading, by)
    sample = Sample(weights, training_groups(fitted, table), weight_kind == "counts")
    parsed = parse_quietly(fitted, table)  # Unknown and far values are what is measured here.
    if not (isinstance(limit, Real) and limit > 0):
        raise InputError(f"limit is a PSI, so it must be above zero, not {limit!r}.")
    if (profile := fitted.profile) is None:
        raise InputError(
            "This older model file has no summaries of its training rows. Train again."
        )
    if not weights.sum() > 0:
        raise InputError("There are no rows to compare with training's.")

    predictions = fitted.predictions(parsed)
    new_rows = _NewRows(fitted, profile, parsed, predictions.scores, predictions.ranks(), sample)
    watched, notes = _watched_names(fitted, profile)
    overall = new_rows.drift(slice(None), watched, limit)

    by_segment = {}
    if by is not None:
        segments = segments_of(table, by)
        if segments.are_periods:
            watched = [name for name in watched if not _is_same_column(table, name, by)]
        else:
            watched = []
            notes.append(_SEGMENTS_NOTE)
        for label, rows in segments.rows.items():
            if weights[rows].any():
                by_segment[label] = new_rows.drift(rows, watched, limit)
    return {
        "drifted": any(result["alerts"] for result in [overall, *by_segment.values()]),
        "limit": float(limit),
        "order": fitted.scale.levels.tolist(),
        **overall,
        "by": None if by is None else by_segment,
        "notes": notes,
    }


def _watched_names(fitted: FittedModel, profile: Profile) -> tuple[list[str], list[str]]:
    """What may raise an alert, and a note if the score may not. Dates and ids always move on."""
    columns = [
        column.name
        for column in fitted.columns
        if not (column.role.gives is Dates or column.role.recurs)
    ]
    has_kernel = any(isinstance(term, KernelSum) for term in fitted.terms)
    if has_kernel and _unseen_scores(fitted, profile) is None:
        return columns, [_OLDER_KERNEL_NOTE]
    return [SCORE, *columns], []


def _is_same_column(table: Table, name: str, other: str) -> bool:
    return table.has(name) and table.find(name) == table.find(other)


@dataclass(frozen=True, eq=False)
class _NewRows:
    fitted: FittedModel
    profile: Profile
    parsed: Parsed
    scores: Floats
    predicted: Indices
    sample: Sample

    def drift(self, rows: Any, watched: list[str], limit: float) -> dict[str, Any]:
        """The drift of some of the rows. Only the `watched` names raise alerts."""
        fitted, profile = self.fitted, self.profile
        parsed = {name: values[rows] for name, values in self.parsed.items()}
        scores, sample = self.scores[rows], self.sample.take(rows)
        weights = sample.weights
        score, columns = _score_and_columns(fitted, profile, parsed, scores, sample)

        tests = columns | {SCORE: score._asdict()}
        alerts = [
            name
            for name in watched
            if (name != SCORE or score.changes_odds)
            and tests[name]["psi"] > limit
            and tests[name]["p_value"] < _FALSE_ALERT_CHANCE
        ]

        means = mean_contributions(fitted.merged_terms, parsed, weights, _MOST_BINNED_ROWS)
        score_changes = {
            name: means.get(name, 0.0) - profile.mean_contributions.get(name, 0.0)
            for name in fitted.names
        }
        effects = margin_changes(fitted, parsed, weights, score_changes)
        ranked = sorted(columns, key=lambda name: (-effects[name], -columns[name]["psi"]))

        levels = _level_shares(fitted, self.predicted[rows], weights)
        expected = _expected_level_shares(fitted, profile, score.seen_share)
        return {
            "training_levels": None if expected is None else expected.tolist(),
            "rows": len(weights),
            "alerts": alerts,
            "score_psi": score.psi,
            "score_p_value": score.p_value,
            "score_change": float(weights @ scores / weights.sum() - fitted.mean_score),
            "levels": levels.tolist(),
            "levels_psi": None if expected is None else _psi(levels, expected),
            "columns": {
                name: {"score_change": score_changes[name]} | columns[name] for name in ranked
            },
        }


def stability(
    fitted: FittedModel, parsed: Parsed, scores: Floats, sample: Sample
) -> dict[str, Any] | None:
    """The PSIs that `evaluate` gives, or None if the model's file is too old to have summaries."""
    if fitted.profile is None:
        return None
    score, columns = _score_and_columns(fitted, fitted.profile, parsed, scores, sample)
    return {"score_psi": score.psi, "score_p_value": score.p_value, "columns": columns}


def _score_and_columns(
    fitted: FittedModel, profile: Profile, parsed: Parsed, scores: Floats, sample: Sample
) -> tuple[ScoreDrift, dict[str, dict[str, Any]]]:
    """The drift of the score, and by name that of each column."""
    one_hots = {
        transform.column: transform
        for transform in fitted.transforms
        if isinstance(transform, OneHot)
    }
    row_shares = sample.weights / sample.weights.sum()
    binned = sample_of_rows(len(row_shares), _MOST_BINNED_ROWS)
    new_size, training_size = _sample_sizes(fitted, profile, sample)

    def column_drift(name: str, values: Values) -> dict[str, Any]:
        training = profile.columns[name]
        if isinstance(values, Categories):
            new, old, facts = _category_shares(training, one_hots[name], values, row_shares)
        elif isinstance(values, Numbers):
            new, old = _number_shares(training, values[binned], row_shares[binned])
            facts = {
                "outside_range": float(row_shares[training.is_outside(values.values)].sum()),
                "missing": float(row_shares[np.isnan(values.values)].sum()),
            }
        else:
            new, old = training.shares_of(values[binned], row_shares[binned]), training.shares
            facts = {"missing": float(new[-1])}
        n_new = new_size.effective(training.clustering)
        n_old = training_size.effective(training.clustering)
        return {
            "psi": _psi(new, old),
            "p_value": _g_test(new, old, n_new, n_old),
            **facts,
            "training_missing": float(training.shares[-1]),
        }

    unrounded = fitted.unrounded_scores(parsed, scores, binned)
    score = score_drift(fitted, profile, unrounded, sample.take(binned))
    return score, {name: column_drift(name, parsed[name]) for name in fitted.names}


def score_drift(
    fitted: FittedModel, profile: Profile, scores: Floats, sample: Sample
) -> ScoreDrift:
    """Compare unrounded scores with the nearest mix of held-out and training scores.

    A flexible model scores rows that it has not seen as it scored the held-out ones. But new rows
    may repeat those that it learned, or their ids or bins, and then they score as those did.
    """
    new_size, training_size = _sample_sizes(fitted, profile, sample)
    clustering = profile.score.clustering
    n_new, n_training = new_size.effective(clustering), training_size.effective(clustering)

    def compared(new: Floats, old: Floats, n_old: float, seen_share: float) -> ScoreDrift:
        return ScoreDrift(_psi(new, old), _g_test(new, old, n_new, n_old), seen_share)

    new = profile.score.shares_of(Numbers(scores), sample.weights)
    against_training = compared(new, profile.score.shares, n_training, seen_share=1)
    if (reference := _unseen_scores(fitted, profile)) is None:
        return against_training

    unseen_scores, held_out = reference
    n_held_out = held_out.size(training_size.cases_per_group).effective(clustering)
    # The raised edges keep equal scores in one bin, whatever their rounding.
    raised = unseen_scores + _SCORE_TOLERANCE * np.ptp(unseen_scores)
    bins = Histogram.of(Numbers(raised), held_out.weights)
    new = bins.shares_of(Numbers(scores), sample.weights)
    unseen = seen = bins.shares_of(Numbers(unseen_scores), held_out.weights)
    if profile.sums is not None:
        training_scores = profile.sums.reshape(fitted.sums.count, -1)[0]
        seen = bins.shares_of(Numbers(training_scores), np.ones(len(training_scores)))
    against_mixes = [
        compared(new, share * seen + (1 - share) * unseen, min(n_held_out, n_training), share)
        for share in _SEEN_SHARES
    ]
    nearest = min([against_training, *against_mixes], key=lambda candidate: candidate.psi)
    if _psi(seen, unseen) < MODERATE_PSI:  # Then the training rows give the more exact levels.
        nearest = nearest._replace(seen_share=1)

    new_quantiles = scores[evenly_spread(scores, sample.weights)]
    old_quantiles = unseen_scores[evenly_spread(unseen_scores, held_out.weights)]
    change_of_log_odds = fitted.slope * np.abs(new_quantiles - old_quantiles).mean()
    return nearest._replace(changes_odds=bool(change_of_log_odds > _LEAST_CHANGE_OF_LOG_ODDS))


def _unseen_scores(fitted: FittedModel, profile: Profile) -> tuple[Floats, Sample] | None:
    """The scores of rows that the model did not learn from, if it has any."""
    if (record := fitted.held_out) is not None:
        sample = Sample(record.row_weights, record.group_codes, record.are_counts)
        return record.drift_scores, sample
    if (scores := profile.unseen_scores) is not None:
        return scores, Sample(np.ones(len(scores)))
    return None


def _sample_sizes(
    fitted: FittedModel, profile: Profile, sample: Sample
) -> tuple[_SampleSize, _SampleSize]:
    """The size of the new rows, and that of the training rows."""
    n_cases = profile.n_cases or fitted.training.rows or _MOST_BINNED_ROWS
    training_size = _SampleSize(n_cases, profile.n_groups or n_cases)
    return sample.size(training_size.cases_per_group), training_size


def _psi(new: Floats, old: Floats) -> float:
    """The population stability index: Σ (new − old) ln(new / old) over the bins' shares."""
    new, old = np.maximum([new, old], _EMPTY_BIN_SHARE)
    return float((new - old) @ np.log(new / old))


def _g_test(new: Floats, old: Floats, n_new: float, n_old: float) -> float:
    """The p-value of a two-sample G-test. A few rows have a large PSI by chance alone."""
    pooled = (n_new * new + n_old * old) / (n_new + n_old)
    statistic = 2 * (n_new * rel_entr(new, pooled) + n_old * rel_entr(old, pooled)).sum()
    df = max(int(np.count_nonzero(pooled)) - 1, 1)
    # This is Williams' correction for few rows, as for bins of equal shares.
    statistic /= 1 + (df + 2) / 6 * (1 / n_new + 1 / n_old - 1 / (n_new + n_old))
    return float(chdtrc(df, max(statistic, 0)))


def _number_shares(
    training: Histogram, values: Numbers, row_shares: Floats
) -> tuple[Floats, Floats]:
    """The bins' new and old shares. Far values get a last bin, except dates, which must move on."""
    is_far = training.is_far(values.values) & (not isinstance(values, Dates))
    far_share = row_shares[is_far].sum() / row_shares.sum()
    near = np.zeros(len(training.shares))
    if row_shares[~is_far].any():
        near = training.shares_of(values, row_shares * ~is_far) * (1 - far_share)
    return np.append(near, far_share), np.append(training.shares, 0)


def _category_shares(
    training: Histogram, one_hot: OneHot, values: Categories, row_shares: Floats
) -> tuple[Floats, Floats, dict[str, Any]]:
    """The bins' new and old shares, and what is reported of new and missing categories."""
    shares: Any = np.bincount(values.codes, row_shares, len(values.names))
    categories = Categories(np.arange(len(shares)), values.names, {})
    new, old = training.shares_of(categories, shares), training.shares
    is_unknown = (one_hot.codes(categories) < 0) & (values.names != "")
    unknown_shares = shares * is_unknown
    commonest = np.argsort(-unknown_shares, kind="stable")[: np.count_nonzero(unknown_shares)]
    if not (one_hot.omits_rare or one_hot.is_id):
        # Past the share that training leads us to expect, new categories leave the bin of "all
        # others" for a bin of their own.
        excess = max(unknown_shares.sum() - training.unseen, 0)
        new[-2] = max(new[-2] - excess, 0)
        new, old = np.append(new, excess), np.append(old, 0)
    facts = {
        "new_share": float(unknown_shares.sum()),
        "new_categories": values.names[commonest[:_MOST_NAMED_CATEGORIES]].tolist(),
        "missing": float(shares[values.names == ""].sum()),
    }
    return new, old, facts


def _level_shares(fitted: FittedModel, ranks: Indices, weights: Floats) -> Floats:
    return np.asarray(np.bincount(ranks, weights, len(fitted.scale)) / weights.sum())


def _expected_level_shares(
    fitted: FittedModel, profile: Profile, seen_share: float
) -> Floats | None:
    """The predicted levels' shares, in this mix of training rows and held-out ones."""
    seen = unseen = None
    if profile.sums is not None:
        sums = fitted.points_scale.rounded(profile.sums.reshape(fitted.sums.count, -1))
        ranks = Predictions.of_sums(fitted, sums).ranks()
        seen = _level_shares(fitted, ranks, np.ones(len(ranks)))
    if (record := fitted.held_out) is not None:
        unseen = _level_shares(fitted, record.predictions(fitted).ranks(), record.row_weights)
    elif (scores := profile.unseen_scores) is not None:
        unseen = _level_shares(fitted, Predictions(fitted, scores).ranks(), np.ones(len(scores)))
    if seen is None or unseen is None:
        return unseen if seen is None else seen
    return seen_share * seen + (1 - seen_share) * unseen
