"""The public `Model`: a fitted model that takes raw tables.

Its methods read their arguments and call the packages that do the work. Most import those only
when they are called, so that loading a model and predicting start quickly.
"""

import copy
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordsvm._columns.target import Level
from ordsvm._columns.transforms import SentenceVectors
from ordsvm._columns.values import Parsed
from ordsvm._errors import InputError
from ordsvm._io.read import TableSource, read_table
from ordsvm._io.reading import Reading
from ordsvm._io.table import Table
from ordsvm._io.writing import expanded
from ordsvm._model.configuring import (
    check_arguments,
    configured,
    with_approval_kept,
    with_cost,
    with_scaling,
    with_worse,
)
from ordsvm._model.decision import check_coverage
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.model_file import read_model_file, write_model_file
from ordsvm._records import Floats
from ordsvm._reports.explanation import explanation, importance, lines_asked, showing_progress
from ordsvm._reports.new_rows import Uses
from ordsvm._reports.progress import progress_bar

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ordsvm._reports.document import Summary
    from ordsvm._reports.findings import Drift
    from ordsvm._reports.overview import TrainingRows


class Model:
    """An ordinal model together with its preprocessing. Get one from `train` or `load`.

    A table is the path of a file; a pandas, polars or Arrow frame; a dict, of one row or of
    columns; or a list of dicts. Its columns are matched by name, and those that the model does not
    use are ignored. `reading` overrides guesses about the table, as in `train`. Threads may share
    a model.

    Examples
    --------
    >>> import ordsvm, pandas as pd
    >>> table = pd.DataFrame({"age": range(20, 80, 2), "risk": [1] * 10 + [2] * 10 + [3] * 10})
    >>> model = ordsvm.train(table, "risk", method="linear", C=1)
    >>> new = pd.DataFrame({"age": [25, 50, 75]})
    >>> model.predict(new).tolist()
    [1, 2, 3]
    >>> model.predict_proba(new).shape
    (3, 3)
    """

    def __init__(self, fitted: FittedModel, training_rows: "TrainingRows | None" = None) -> None:
        self._fitted = fitted
        self._training_rows = training_rows  # for reports; only a model from `train` has them

    def __reduce__(self) -> Any:
        """A pickle, like a model file, holds no training rows that were kept for the report."""
        return Model, (self._fitted,)

    @classmethod
    def from_estimator(cls, estimator: Any, table: TableSource, target: str) -> "Model":
        """A fitted estimator of ours as a model with the same scores and predictions.

        Parameters
        ----------
        estimator : estimator
            Linear, additive, logit, or with the RBF or Laplacian kernel. It may follow
            `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler` or `RobustScaler` in a pipeline, and
            stand inside `CalibratedOrdinal`, `FrozenEstimator` or a search such as `GridSearchCV`.
        table : path or frame
            Rows with its columns, before any scaling. If it was fitted to an array, they are the
            table's other columns, in order. They give explanations their baseline.
        target : str
            The column of levels. An estimator without probabilities is calibrated on it. If it
            learned these rows and may know them by heart, copies of it are cross-validated.

        Examples
        --------
        >>> import ordsvm, pandas as pd
        >>> table = pd.DataFrame({"age": range(20, 80, 2), "risk": [1] * 15 + [2] * 15})
        >>> svm = ordsvm.LinearOrdinalSVC().fit(table[["age"]], table["risk"])
        >>> Model.from_estimator(svm, table, "risk").predict({"age": 70}).tolist()
        [2]
        """
        from ordsvm._estimators.conversion import model_of

        # An `AutoOrdinal`, alone or as the winner of a search, holds a model already.
        inner_model = getattr(getattr(estimator, "best_estimator_", estimator), "model_", None)
        if not isinstance(inner_model, Model):
            return cls(model_of(estimator, table, str(target)))
        if inner_model.target == str(target):
            return inner_model
        return cls(model_of(estimator, table, str(target)), inner_model._training_rows)

    @property
    def target(self) -> str:
        """The name of the column that the model predicts."""
        return self._fitted.target

    @property
    def order(self) -> list[Level]:
        """The levels, lowest first."""
        return list(self._fitted.scale.levels.tolist())

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the model reads."""
        return list(self._fitted.names)

    @property
    def thresholds(self) -> Floats:
        """Shape (n_levels - 1,). A row's level is `order[k]` if k of them lie below its score.

        If the thresholds move with the row, these are the typical row's: see `row_thresholds`.
        """
        return self._fitted.public_thresholds.copy()

    @property
    def training(self) -> dict[str, Any]:
        """The record of how the model was chosen, with its scores under "held_out".

        Those are the scores of the levels that it now predicts, so they follow `configure`.
        `ordsvm fit --json` prints the record. These keys are among those that it may have:

        - "held_out_intervals": the scores' 95% intervals, from a jackknife over 30 blocks of rows
          that keeps groups together.
        - "held_out_by_ids": separate scores for rows with "known" and "new" ids.
        - "held_out_by_repeats": separate scores for "new" and "repeated" rows, if the table has
          repeats that may recur. "held_out" then has the scores of the worse kind.
        - "held_out_groups": for each random intercept, whether the held-out rows' groups were
          mostly "known" or "new".
        - "tried": the best candidates of the search. The errors of one that dropped out early are
          estimated from the folds that it finished.
        - "members": each method's share of a combined model.
        - "inference": for a fit with no penalty, its "coefficients", "covariance", "column_tests",
          "parallel_tests" and McFadden's "pseudo_r2". A test's "statistic" is χ², or F if it has a
          "df_denominator". "random" has each random intercept's standard deviation, and
          "grouping_factors" its number of groups, standard error and test.
        """
        return copy.deepcopy(self._training)

    def predict(
        self, table: TableSource, *, cost: Any = None, reading: Mapping[str, Any] | None = None
    ) -> NDArray[Any]:
        """The level of each row, shape (n_rows,): the median, or that of least expected `cost`.

        `cost` is "absolute", "squared", "zero_one", "balanced" (which lets rare levels be
        predicted), or a matrix with true levels down and predicted across: an array, a labelled
        frame or a file. With no `cost`, a model decides as `configure` or `metric` made it, and
        one from `from_estimator` as its estimator did.
        """
        fitted = with_cost(self._fitted, cost)
        return fitted.scale.levels[fitted.predictions(self._parsed(table, reading)).ranks()]

    def predict_proba(
        self,
        table: TableSource,
        *,
        intervals: bool = False,
        reading: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Shape (n_rows, n_levels), lowest level first. By default the prediction is their median.

        With `intervals`, a model that has a `coef_table` gives a line for each row and level:
        `row`, `level`, `estimate`, `std_error`, `low_95` and `high_95`.

        With random intercepts, a row's probabilities are those at its group's mode, and its errors
        include that of the mode. A new or blank group gives those of a typical group, at zero.
        """
        rows = self._read(table, reading)
        parsed, index = self._fitted.parse(rows), _row_labels(table, rows)
        if intervals:
            from ordsvm._reports.marginal import probability_intervals

            return probability_intervals(self._fitted, parsed, index)
        probabilities = self._fitted.predictions(parsed).probabilities()
        return pd.DataFrame(probabilities, index, self._level_index.view(), copy=False)

    def predict_range(
        self,
        table: TableSource,
        coverage: float = 0.9,
        *,
        by_level: bool = False,
        reading: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Each row's `low` and `high` levels, between which the true one lies with this chance.

        A range always holds the prediction. The chance is over rows that are drawn as the held-out
        ones were. With `by_level` it holds among the rows of each true level too, which makes
        ranges wider.
        """
        check_coverage(coverage)
        fitted = self._fitted.with_ranges(coverage, by_level)
        rows, levels = self._read(table, reading), fitted.scale.levels
        low_ranks, high_ranks = fitted.predictions(self._fitted.parse(rows)).range_ends()
        ranges = {"low": levels[low_ranks], "high": levels[high_ranks]}
        return pd.DataFrame(ranges, _row_labels(table, rows))

    def points(self, table: TableSource, *, reading: Mapping[str, Any] | None = None) -> Floats:
        """Each row's total, shape (n_rows,), from a scorecard or a model with a stored scaling."""
        if self._fitted.policy.scaling is None:
            raise InputError("This model has no points. Give it some with configure(pdo=20).")
        return np.asarray(self._fitted.points(self.latent_score(table, reading=reading)))

    def latent_score(
        self, table: TableSource, *, reading: Mapping[str, Any] | None = None
    ) -> Floats:
        """The score of each row, shape (n_rows,). A higher score means a higher level."""
        return self._fitted.scores(self._parsed(table, reading))

    def row_thresholds(
        self, table: TableSource, *, reading: Mapping[str, Any] | None = None
    ) -> Floats:
        """Each row's thresholds, in order, shape (n_rows, n_levels - 1).

        A row's level is `order[k]` if k of them lie below its score. In a parallel model every
        row has `thresholds`.
        """
        thresholds = self._fitted.predictions(self._parsed(table, reading)).thresholds
        limits = self._fitted.rule.score_limits(thresholds)
        return np.broadcast_to(thresholds if limits is None else limits, thresholds.shape).copy()

    def evaluate(
        self,
        table: TableSource,
        *,
        weight: str | None = None,
        weight_kind: str | None = None,
        group: str | None = None,
        cost: Any = None,
        by: str | None = None,
        incumbent: str | None = None,
        incumbent_order: Sequence[Any] | None = None,
        coverage: float | None = None,
        by_level: bool = False,
        details: bool = False,
        reading: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Metrics by name, on a table that has the target.

        Each has a bootstrap interval, under its name with "_low_95" and "_high_95". With two levels
        there are also "auc", and "precision" and "recall" for the worse level, or else the higher.
        A measure that the rows do not define is left out.

        Parameters
        ----------
        weight, weight_kind, group : str, default=None
            As in `train`. `weight` and `group` are by default the columns that training had, if
            this table has them too. The bootstrap keeps a group's rows together.
        cost : str, array or frame, default=None
            As in `predict`. It adds "mean_cost".
        by : str, default=None
            A column of segments or periods, each of which is also measured.
        incumbent : str, default=None
            A column with another model's levels or scores, to compare with.
        incumbent_order : list, default=None
            Its grades in order, if they are neither numbers nor this model's levels.
        coverage, by_level
            As in `predict_range`, for "range_coverage" and "range_width". By default 0.9.
        details : bool, default=False
            Whether to give all that `ordsvm evaluate --json` does, with the metrics under
            "metrics". `by` and `incumbent` imply it.

        Notes
        -----
        The intervals come from up to 400 bootstrap resamples of blocks of rows. A level's expected
        count is compared with its observed one by a binomial test, or by a z or t test if there
        are sampling weights or groups.

        Ties lower Somers' D and KS, so the model is given as many as an incumbent has. Levels are
        compared with levels, or else the model's score is cut into grades of the same sizes as the
        incumbent's. An incumbent's scores are reversed if they fall as the level rises.
        """
        from ordsvm._reports.findings import evaluate

        uses = Uses(weight, weight_kind, group, by, incumbent, incumbent_order, coverage, by_level)
        return evaluate(with_cost(self._fitted, cost), table, uses, Reading.of(reading), details)

    def drift(
        self,
        table: TableSource,
        *,
        by: str | None = None,
        weight: str | None = None,
        limit: float = 0.25,
        reading: Mapping[str, Any] | None = None,
    ) -> "Drift":
        """How new rows differ from training's. It needs no target.

        Parameters
        ----------
        by : str, default=None
            A column of periods or segments, each of which is also measured. Many dates go by month.
            Only periods raise alerts, since a segment may always have differed from the rest.
        weight : str, default=None
            By default the column that training had, if this table has it too.
        limit : float, default=0.25
            The population stability index (PSI) past which the score or a column raises an alert.

        Returns
        -------
        dict
            As `ordsvm drift --json` gives it. It prints as tables, and its method `report(path)`
            writes a page. Its keys are:

            - "drifted", "alerts" and "notes": whether there is an alert, what raised it, and what
              could not be watched.
            - "score_psi" and "score_change": the score's PSI, and the change in its mean.
            - "columns": each column's "psi", its part of "score_change", its "new_categories", and
              the shares "missing", "new_share" and "outside_range". They are in order of how far
              they moved the mean score or, if the thresholds move, the `margin` of `explain`.
            - "levels", "training_levels" and "levels_psi": the predicted levels' shares now and in
              training, and their PSI.
            - "by": the same for each period or segment.

        Notes
        -----
        Numbers are binned by training's deciles, categories by the 20 commonest, and text, tags
        and vectors by their length. Missing values, far values and new categories have bins of
        their own. The score is compared with the nearest mix of held-out and training scores,
        since new rows may repeat old ones.
        """
        from ordsvm._reports.findings import drift

        return drift(self._fitted, table, by, weight, limit, reading)

    def report(
        self, path: str | os.PathLike[str], table: TableSource = None, **options: Any
    ) -> None:
        """Write the page of `ordsvm fit --report` or, with a table, that of `ordsvm evaluate`.

        `options` are those of `evaluate`. A model that was loaded holds no features of its rows, so
        without a table its page shows no importance or effects.
        """
        from ordsvm._reports.findings import write_report

        write_report(self._fitted, self._training_rows, expanded(Path(path)), table, options)

    def plot(
        self,
        kind: str,
        table: TableSource = None,
        *,
        column: str | None = None,
        ax: "Axes | None" = None,
        **options: Any,
    ) -> "Axes":
        """Draw one of the pages' figures on Matplotlib axes, by default new, and return them.

        Parameters
        ----------
        kind : str
            "scores", "calibration", "confusion", "counts", "roc", "cap" and "segments" need the
            target. "importance", "effect", "drift" and "periods" do not. "random_effects" is the
            caterpillar plot of a model with random intercepts, and takes no table. A model with a
            stored scaling is drawn in points. For a scorecard, "effect" with no table draws a
            column's bins, with their shares and bad rates.
        table : path or frame, default=None
            By default the held-out rows or, for "importance" and "effect", a sample of the training
            rows, which only a model from `train` still has.
        column : str, default=None
            For "effect". By default the one that matters most. Its effect is drawn from its 1st to
            its 99th percentile, or for its ten commonest categories. For "random_effects" it names
            the grouping factor, by default the first.
        **options
            Those of `evaluate` or `drift`, such as `weight`. "segments" and "periods" need `by`.
        """
        from ordsvm._reports.findings import plot_of

        return plot_of(self._fitted, self._training_rows, kind, table, column, options).on(ax)

    def configure(
        self,
        *,
        base_points: float | None = None,
        base_odds: float | None = None,
        pdo: float | None = None,
        boundary: Level | None = None,
        worse: str | None = None,
        cost: Any = None,
        cutoffs: float | Sequence[float] | None = None,
        approve: float | None = None,
        reasons: Any = None,
        calibration: TableSource = None,
        recalibrate: bool = False,
        reading: Mapping[str, Any] | None = None,
    ) -> "Model":
        """A copy that holds how it is to be used. What is not given stays as it is.

        Parameters
        ----------
        base_points, base_odds, pdo, boundary
            Scale the score to points, as in `scorecard`. A scorecard's bins are rounded afresh, and
            its score is in points. Cut-offs that were stored earlier keep their odds.
        worse : {"low", "high"}, default=None
            The end of the levels that gets fewer points, and toward which reasons push.
        cost : str, array, frame or path, default=None
            As in `predict`. "absolute" goes back to the median.
        cutoffs : float or list of float, default=None
            One for each boundary: in points if the model has them, and otherwise scores. A total
            on a cut-off takes the lower level. The probabilities stay as they are.
        approve : float, default=None
            A share, such as 0.7. The cut-off at `boundary` is set so that this share of the
            held-out rows, by weight, gets the better levels. Tied rows stay together. `summary`
            gives the share that was reached, and the bad rate to expect. The model must know its
            `worse` end, and have at least 30 such rows. Other cut-offs move only to stay in order.
            If the thresholds or the spread move with the row, the limit is on the probability of
            the worse levels instead. It replaces a stored cost or cut-offs, and is set again when
            `worse` or `boundary` changes.
        reasons : dict, frame or path, default=None
            By column, its code or `(code, wording)`. Or a table of `column`, `code` and `wording`.
        calibration : path or frame, default=None
            Rows with the target that the fit did not see, to take the held-out rows' place. The
            ranges, the printed measures and drift's reference then come from them. They are
            weighted and grouped by the columns that training had, if they have them.
        recalibrate : bool, default=False
            Whether also to fit the probabilities to `calibration`, so that each level's expected
            share there is its observed one. Scores, points and cut-offs stay, so the odds that
            points stand for change. The median and a cost follow the new probabilities. A fit with
            no penalty loses its estimates and their intervals. The other arguments but `worse`
            apply after it.

        Examples
        --------
        >>> import ordsvm, pandas as pd
        >>> table = pd.DataFrame({"debt": ["low", "high"] * 50, "bad": [0, 1] * 40 + [1, 0] * 10})
        >>> card = ordsvm.train(table, "bad", method="scorecard")
        >>> card = card.configure(base_points=500, base_odds=1, worse="high", cutoffs=510)
        >>> card.points(table[:2]) > 510, card.predict(table[:2])
        (array([ True, False]), array([0, 1]))
        """
        scaling = {
            "base_points": base_points,
            "base_odds": base_odds,
            "pdo": pdo,
            "boundary": boundary,
        }
        check_arguments(cost, cutoffs, approve, calibration, recalibrate)
        fitted, rows = with_worse(self._fitted, worse), None
        if calibration is not None:
            from ordsvm._calibration import CalibrationRows

            rows = CalibrationRows(fitted, calibration, reading)
            if recalibrate:
                fitted = rows.recalibrated(fitted)
        is_approving = approve is not None or fitted.rule.approve is not None
        fitted = configured(fitted, scaling, worse, cost, cutoffs, reasons, is_approving)
        if rows is not None:
            fitted = rows.held_out_by(fitted)
        return Model(with_approval_kept(self._fitted, fitted, approve), self._training_rows)

    def refit(
        self,
        table: TableSource,
        *,
        reading: Mapping[str, Any] | None = None,
        verbose: bool | None = None,
    ) -> "Model":
        """A new model with this one's recipe, fitted to the table's rows with no search.

        It has the same method, hyperparameters, columns, roles, levels, bins, directions, formula
        and configuration. Its held-out scores are from these rows. The table needs the target, and
        any columns of weights, groups or time that training had. `verbose` is as in `train`.

        Cut-offs keep their points or, in a model without points, their odds. A share to approve
        is set again on the new rows, and a recalibration is dropped. A model from `from_estimator`
        or from a file older than format 4 has no recipe, and raises `InputError`.

        Examples
        --------
        >>> import ordsvm, pandas as pd
        >>> table = pd.DataFrame({"age": range(20, 80, 2), "risk": [1] * 15 + [2] * 15})
        >>> model = ordsvm.train(table, "risk", method="linear")
        >>> later = model.refit(table.assign(risk=[1] * 20 + [2] * 10))
        >>> model.predict({"age": 55}).tolist(), later.predict({"age": 55}).tolist()
        ([2], [1])
        """
        from ordsvm._training.refitting import refit

        with progress_bar(verbose) as progress:
            return Model(*refit(self._fitted, table, Reading.of(reading), progress))

    def coef_table(self, reference: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Estimates in the columns' own units, with errors, tests, intervals and odds ratios.

        Only a fit with no penalty has them: a formula, or `C=float("inf")`. `reference` gives, by
        column, the category that the others are against; by default the first. The frame's
        `attrs["covariance"]` matches its rows, and `training["inference"]` has the likelihood,
        McFadden's R² as "pseudo_r2", and the tests of terms and of parallel slopes.

        With random intercepts, an estimate compares rows of the same group, and
        `training["inference"]["random"]` has each grouping factor's standard deviation.

        Notes
        -----
        The model is P(level ≤ k) = F(threshold_k − Σ estimate × value), where F is the link's
        distribution function. Dates are in days. An ordered category is coded like any other, and
        spellings that differ in their capitals, such as "AA" and "Aa", are different categories.
        Terms that repeat others, empty cells of an interaction and terms that separate the levels
        are named, and get no errors.

        McFadden's R² is 1 minus the ratio of the log-likelihood to that of the null model, which
        has only the thresholds and any offsets. In the intraclass correlation, the link's own
        variance is π²/3 for the logit, 1 for the probit and π²/6 for the others.

        If `nominal` terms would make the thresholds cross, the fit keeps them in order in every
        training row, and warns. The other terms then get Wald tests, and neither the nominal terms
        nor parallel slopes are tested.

        With `group` and G groups, the column `z` holds Student's t, and `attrs["df"]` its degrees
        of freedom. A χ² statistic W on k degrees of freedom becomes F = (G − k) W / (k (G − 1)),
        on k and G − k degrees of freedom.
        """
        from ordsvm._reports.coefficients import coef_table

        return coef_table(self._fitted, reference or {})

    def random_effects(self) -> pd.DataFrame:
        """The random intercepts of a formula such as `rating ~ age + (1 | school)`.

        There is a line for each group. `group` names its factor, and `value` the group itself.
        `estimate` is the conditional mode of its intercept, and `std_error` the conditional
        standard deviation. `plot("random_effects")` draws them.
        """
        from ordsvm._reports.random_effects import random_effects

        return random_effects(self._fitted)

    def marginal_effects(
        self,
        table: TableSource,
        *,
        weight: str | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Each column's effect on each level's probability, averaged over the table's rows.

        The frame has `column`, `contrast`, `level`, `estimate`, `std_error`, `low_95` and
        `high_95`. A category is set against its reference, and a number's effect is the slope.
        `weight` is by default the column that training had, if this table has it too. The model
        must have a `coef_table`.

        With random intercepts the effects are conditional: they are the mean changes in
        `predict_proba`, with each row at its group's mode, or at zero for a new or blank group.
        Their errors take the modes as given.
        """
        from ordsvm._reports.marginal import marginal_effects
        from ordsvm._reports.new_rows import weighted_rows

        rows, weights, _ = weighted_rows(self._fitted, table, weight, reading)
        return marginal_effects(self._fitted, self._fitted.parse(rows), weights)

    def summary(
        self,
        *others: "Model",
        names: Sequence[str] | None = None,
        reference: Mapping[str, Any] | None = None,
    ) -> "Summary":
        """What `ordsvm show` prints. With `others`, the models' estimates side by side.

        It prints, or shows in a notebook, about a screen. `to_text()` and `to_html()` give all of
        the model. So do `to_markdown()` and `to_latex()`, which for a model with estimates give
        the table for a paper.
        `names` head the models' columns, and `reference` is as in `coef_table`.

        Each model gets a likelihood-ratio test against the nearest earlier one that is nested in
        it, or in which it is nested, as `age` is in `ns(age, df=3)`. Both need the same rows,
        weights, link and quadrature, and errors from the likelihood. A note says why a model has
        no test.
        """
        from ordsvm._reports.summary import summary

        if not all(isinstance(model, Model) for model in others):
            raise TypeError("summary takes other models, as in first.summary(second, third).")
        models = [model._fitted for model in (self, *others)]
        if names is None:
            names = [f"({number})" for number in range(1, len(models) + 1)]
        return summary(models, names, reference or {})

    def explain(
        self,
        table: TableSource,
        *,
        top: int | None = None,
        worse: str | None = None,
        reasons: int | None = None,
        reading: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """A line for each row and column, with the row's largest contribution first.

        `row` is a pandas frame's index label, else the position from 0. `to_lower` and `to_upper`
        are the score's distances to the thresholds either side, and are empty if the stored cost
        has no thresholds. `baseline` plus a row's contributions is its score. With `top`, the
        columns past that many are summed in one line.

        With `worse`, "low" or "high", the lines are a row's reasons: only the columns that pushed
        it toward that end of the levels, strongest first, and at most `top`. A row below the best
        level that has no such column gets those that are furthest below their best.
        `reasons=N` gives up to N of them, toward the end that the model was configured with.

        A configured model adds each row's `points`, and a reason's `reason_code` and
        `reason_wording`. A scorecard adds `column_points`, which are those of its table.

        If the model's thresholds move with the row, what is explained is `margin`: the score less
        the row's shift at the boundary that decides it, which lies just above the level
        `boundary`. `baseline` and the contributions then add up to that, and the distances are to
        the row's own thresholds. `typical_prediction` is the level that `thresholds` would give
        the score, and `thresholds_decided` is True where the row's own give another.
        """
        rows = self._read(table, reading)
        top, worse = lines_asked(self._fitted, top, worse, reasons)
        with showing_progress(progress_bar):
            return explanation(self._fitted, rows, _row_labels(table, rows), top, worse)

    def scorecard(
        self,
        *,
        base_points: float | None = None,
        base_odds: float | None = None,
        pdo: float | None = None,
        boundary: Level | None = None,
        worse: str | None = None,
    ) -> pd.DataFrame:
        """Each column's bins, knots or categories and their points. A kernel model has none.

        The points are scaled as the model was configured; if it was not, they add up to the score.
        Any argument scales them to odds. The others are then the model's, or else as below.

        Parameters
        ----------
        base_points : float, default=600
            The total at which the odds are `base_odds` to 1.
        base_odds : float, default=50
            The odds of the better side of the boundary against the worse.
        pdo : float, default=20
            The points that double the odds.
        boundary : level, default=the middle boundary
            The level just below the boundary.
        worse : {"low", "high"}, default="low"
            The end of the levels that gets fewer points.

        Returns
        -------
        DataFrame
            With `column`, `kind`, `value` and `points`. By `kind`, the points are:

            - "base": for every row.
            - "knot": at `value`, interpolated between knots and flat beyond them.
            - "slope": times (x − `value`), in days for a date.
            - "category", "missing", "unknown": for that category, no value, any other category.
            - "cosine", "sine": times that of 2π × days since 1970 / `value`.
            - "word": times the word's TF-IDF in the row.
            - "tag": if the row has the tag.
            - "cutoff": the total that divides the level `value` from the next. A total on it takes
              the lower level. `column` is None for these and for the base.

            If the thresholds move with the row, `shift_1`, `shift_2`, ... hold more points. A
            row's total in `shift_k` adds to the k-th cutoff, and its cutoffs are then put in
            order. Such a card cannot be scaled to odds.

            The method "scorecard" has the kinds "interval", from `low` to just below `high`;
            "group", whose `value` lists categories with bars between; and "special", for a code.
            Each bin also has its training `rows`, their `share`, their mix of levels in
            `share_<level>`, its `woe` at `boundary`, and its column's `iv`.

        Examples
        --------
        >>> import ordsvm, pandas as pd
        >>> table = pd.DataFrame({"debt": ["low", "high"] * 15, "grade": [2, 1] * 14 + [1, 2]})
        >>> model = ordsvm.train(table, "grade", method="linear", C=1)
        >>> card = model.scorecard(base_points=600, base_odds=1, pdo=20)
        >>> card[card.kind == "category"].value.tolist()
        ['low', 'medium', 'high']
        >>> card[card.kind == "cutoff"].points.round().tolist()
        [600.0]
        """
        from ordsvm._reports.scorecard import scorecard

        return scorecard(with_scaling(self._fitted, base_points, base_odds, pdo, boundary, worse))

    def importance(
        self, table: TableSource, *, reading: Mapping[str, Any] | None = None
    ) -> "pd.Series[float]":
        """Each column's mean absolute contribution over the table's rows, largest first."""
        with showing_progress(progress_bar):
            return importance(self._fitted, [self._parsed(table, reading)])

    def export(
        self,
        path: str | os.PathLike[str],
        to: str | None = None,
        *,
        dialect: str | None = None,
        table: str = "input",
        reasons: int | None = None,
        worse: str | None = None,
        coverage: float | None = None,
        by_level: bool = False,
    ) -> None:
        """Write the model and its preprocessing as "onnx", "sql", "sas" or "pmml"; by default, as
        the path's suffix says. SQL and SAS read the rows of `table`.

        With `reasons`, all but ONNX also name up to that many columns that pushed each row toward
        the `worse` end of the scale, "low" or "high", the largest contribution first. With
        `coverage` they give `low` and `high`, as `predict_range` does.

        Notes
        -----
        SQL and SAS match categories and ids as `predict` does, with these exceptions:

        - An unusual space, or a circled or full-width letter, can make a category unknown, unless
          training spelt it that way.
        - A number stored as text is unknown if it has a new decimal comma or exponent, or more
          leading zeros than training's codes allow. So is an id of a million or more in a `REAL`
          column of PostgreSQL.
        - True and false also match t and f, yes and no, and 1 and 0, because databases convert
          them.
        - Value labels and their codes both match. If a cell could be either, SAS takes it as a
          code, and SQL and ONNX as a label.
        """
        from ordsvm._export import export

        fitted = self._fitted.with_ranges(coverage, by_level)
        export(fitted, expanded(Path(path)), to, dialect, table, reasons, worse)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. If that fails, any earlier file at `path` stays whole."""
        write_model_file(self._fitted, expanded(Path(path)))

    def _read(self, table: TableSource, reading: Mapping[str, Any] | None) -> Table:
        """The table's cells, without any damaged rows that `reading` says to skip."""
        rows = read_table(table, self._fitted.schema(), Reading.of(reading))
        return self._fitted.sound_rows(rows)

    def _parsed(self, table: TableSource, reading: Mapping[str, Any] | None) -> Parsed:
        return self._fitted.parse(self._read(table, reading))

    @property
    def _sentence_encoders(self) -> set[str]:
        """The names or folders of the sentence models that the text columns need."""
        return {
            transform.encoder
            for transform in self._fitted.transforms
            if isinstance(transform, SentenceVectors)
        }

    @cached_property
    def _training(self) -> dict[str, Any]:
        from ordsvm._reports.performance import training_view

        return training_view(self._fitted)

    @cached_property
    def _level_index(self) -> pd.Index:
        """It is kept, since building an index takes long beside the prediction of one row."""
        return pd.Index(self.order)

    def _repr_html_(self) -> str:
        from ordsvm._reports.summary import model_html

        return model_html(self._fitted)

    def __repr__(self) -> str:
        return f"<Model of {self.target!r}: {len(self.order)} levels, {len(self.columns)} columns>"


def _row_labels(source: TableSource, rows: Table) -> pd.Index:
    """A pandas frame's own index, and for any other table the positions from 0."""
    return rows.frame.index if isinstance(source, pd.DataFrame) else pd.RangeIndex(len(rows))


def load(path: str | os.PathLike[str], *, encoder: str | os.PathLike[str] | None = None) -> Model:
    """Read a model file. Loading runs no code from it, and a damaged file raises `InputError`.

    A model trained with a sentence encoder looks for it on this machine. `encoder` names another
    folder, or a model on Hugging Face to download.

    Examples
    --------
    >>> import ordsvm, pandas as pd
    >>> table = pd.DataFrame({"age": range(20, 80, 2), "risk": [1] * 15 + [2] * 15})
    >>> ordsvm.train(table, "risk", method="linear", C=1).save("risk.ordsvm")
    >>> ordsvm.load("risk.ordsvm")
    <Model of 'risk': 2 levels, 1 columns>
    """
    encoder_name = None if encoder is None else os.fspath(encoder)
    return Model(read_model_file(expanded(Path(path)), encoder_name))
