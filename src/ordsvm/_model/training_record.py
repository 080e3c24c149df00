"""The training record: how a model was chosen and fitted, with its estimates and their tests.

Predicting never reads it, and a refit starts from it.
"""

from typing import Annotated, Any

import msgspec
import numpy as np

from ordsvm._records import Finite, Floats, Positive, Record, require


class Tried(Record, frozen=True, omit_defaults=True):
    """A family, or a sum of several, that the search tried.

    It has its out-of-fold figures, unless it was dropped early.
    """

    methods: list[str]
    candidates: int
    exports_to_sql: bool
    chosen: bool
    ranked_probability_score: float | None
    rank_mae: float | None
    parallel: bool = True


class Test(Record, frozen=True, omit_defaults=True):
    """A test of one column or, if `column` is None, of them all.

    The statistic is χ², or F if the errors are clustered. It is None if the data allow no test.
    A `df_denominator` of 0 means that there were too few clusters.
    """

    column: str | None
    kind: str
    df: int
    statistic: float | None
    p_value: float | None
    df_denominator: int | None = None


class Feature(Record, frozen=True, omit_defaults=True):
    """A feature of a variable. It has a `category` if that is measured against a reference."""

    name: str
    variable: str
    category: str | None = None


class Coefficient(Record, frozen=True, omit_defaults=True):
    """One estimate. `column` names its term, and is None for a threshold.

    `part` is "" for the score, or else "nominal" or "scale". If there is a `status`, it is
    "reference", "empty", "collinear" or "separated". `factors` are the features that the
    coefficient multiplies, and are left empty for a main effect of the score.
    """

    name: str
    column: str | None
    estimate: Finite
    category: str | None = None
    status: str = ""
    part: str = ""
    boundary: str = ""
    factors: list[Feature] = msgspec.field(default_factory=list)

    @property
    def features(self) -> list[Feature]:
        main_effect = (
            [] if self.column is None else [Feature(self.name, self.column, self.category)]
        )
        return self.factors or main_effect


class GroupingFactor(Record, frozen=True, omit_defaults=True):
    """The factor of a random intercept, such as "school" or "school:class".

    `std_error` is that of its standard deviation, and is None if the deviation is zero. `test` is
    the likelihood ratio against the model without the factor. A variance of zero lies on the
    boundary, so the p-value is half that of χ² with one degree of freedom.
    """

    name: str
    columns: list[str]
    n_groups: int
    std_error: Finite | None
    test: Test


class GroupEffects(Record, frozen=True, omit_defaults=True):
    """The groups of one factor, with the conditional mode and error of each one's intercept."""

    labels: list[str]
    modes: list[Finite]
    std_errors: list[Finite]

    def __post_init__(self) -> None:
        is_whole = len(self.labels) == len(self.modes) == len(self.std_errors)
        require(is_whole, "its groups do not each have a random effect")


class Inference(Record, frozen=True, omit_defaults=True):
    """The estimates of an unpenalised fit, in the columns' own units, and their tests.

    With sampling weights there is no likelihood, and so no AIC or BIC.
    """

    errors: str  # "model", "robust" or "clustered"
    weights: str | None  # "counts" or "sampling"
    n: float
    n_clusters: int | None
    n_parameters: int
    log_likelihood: float | None
    aic: float | None
    bic: float | None
    coefficients: list[Coefficient]
    covariance: list[list[Finite]]
    column_tests: list[Test]
    parallel_tests: list[Test]
    ranks: list[int] = msgspec.field(default_factory=list)  # of the levels that have rows
    empty_cells: list[dict[str, str]] = msgspec.field(default_factory=list)  # of interactions
    n_incomplete: int = 0  # rows that were left out for a missing value or group
    # R with R Rᵀ = covariance. It is kept only for features so nearly collinear, such as powers of
    # a year, that sums over the covariance would lose all their digits.
    covariance_root: list[list[Finite]] = msgspec.field(default_factory=list)
    pseudo_r2: float | None = None  # McFadden's
    # By column, the target included: numbers that agree in two models of the same rows.
    fingerprints: dict[str, Finite] = msgspec.field(default_factory=dict)
    # The standard deviation of each random intercept, by its factor's name. `n_parameters` counts
    # these, but `coefficients` and `covariance` leave them out.
    random: dict[str, Finite] = msgspec.field(default_factory=dict)
    grouping_factors: list[GroupingFactor] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        sizes = {len(self.coefficients), len(self.covariance), *map(len, self.covariance)}
        require(len(sizes) == 1, "the covariance matrix does not match the coefficients")
        root_sizes = {len(self.covariance_root), *map(len, self.covariance_root)}
        require(root_sizes in ({0}, sizes), "the covariance's root does not match the coefficients")
        require(self.n_clusters is None or self.n_clusters > 1, "it has fewer than two clusters")
        names = [factor.name for factor in self.grouping_factors]
        require(names == list(self.random), "its grouping factors do not each have a deviation")

    @property
    def df(self) -> int | None:
        """The degrees of freedom of Student's t, for clustered errors."""
        return None if self.n_clusters is None else self.n_clusters - 1


class OlderMeasures(Record, frozen=True, omit_defaults=True):
    """The held-out figures of the median, which formats 1 to 3 stored in place of the rows."""

    held_out: dict[str, int | float] | None = None
    held_out_intervals: dict[str, list[float]] | None = None
    held_out_by_ids: dict[str, dict[str, int | float]] | None = None  # "known" and "new"
    held_out_by_repeats: dict[str, dict[str, int | float]] | None = None  # "new" and "repeated"


class Recipe(Record, frozen=True, kw_only=True, omit_defaults=True):
    """What a refit needs, and the rest of the model does not say. It holds nothing of any row.

    `members` are the fields of the candidates that the search chose, the most complex first.
    """

    members: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    # These are the options as the user stated them. They decide whether a fit is calibrated.
    method: str
    C: Positive | None = None
    has_penalty: bool = True  # JSON cannot hold an infinite C
    gamma: Positive | None = None
    loss: str | None = None
    boundaries: str = "all"
    seed: int = 0
    # These say how to read the table.
    roles: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)  # as `Role.knowledge`
    weight_kind: str | None = None  # None if it was in doubt
    time: str | None = None
    time_role: str | None = None  # if it was stated
    # By name, for the columns of weights, groups and times.
    missing_codes: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)
    identifiers: tuple[str, ...] = ()  # the columns that were left out, but can show repeated rows


class Training(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A field that does not apply to the method is None. `title` names the method for people."""

    method: str = ""
    title: str = ""
    hyperparameters: dict[str, Finite] = msgspec.field(default_factory=dict)
    learner: str | None = None
    columns_weighted: bool | None = None
    loss: str | None = None
    boundaries: str | None = None
    duality_gap: float | None = None
    scaling: str | None = None
    thresholds_refitted: bool | None = None
    candidates_tried: int | None = None
    objective: float | None = None
    converged: bool | None = None
    rows: int | None = None
    landmarks: int | None = None
    increasing: list[str] | None = None
    decreasing: list[str] | None = None
    link: str | None = None
    formula: str | None = None
    nominal: list[str] | None = None
    scale: list[str] | None = None
    weight: str | None = None  # the column of the weights
    weight_kind: str | None = None  # "counts" or "sampling"
    group: str | None = None
    target_missing: list[str] | None = None  # the codes that mean no level
    inference: Inference | None = None
    # These three are for a model with random intercepts.
    quadrature: int | None = None  # the number of points; 1 is Laplace's approximation
    held_out_groups: dict[str, str] | None = None  # by factor: mostly "known", or mostly "new"
    random_effects: dict[str, GroupEffects] | None = None  # by factor
    penalties: dict[str, Finite] | None = None  # by block
    added: dict[str, str | float] | None = None  # the simplest model in a sum
    members: dict[str, float] | None = None  # each method of a sum, and its share
    parallel: bool | None = None  # False if the thresholds move
    kernel_rows: int | None = None  # if a learned kernel was fitted to only so many
    tried: list[Tried] | None = None
    older_measures: OlderMeasures | None = None
    recipe: Recipe | None = None  # None unless `train` made the model, in format 4 or later

    def view(self) -> dict[str, Any]:
        """The record as `Model.training` and `--json` give it, but for the held-out measures."""
        view: dict[str, Any] = {}
        # The random effects have a table of their own, and the recipe is only for a refit.
        shown = msgspec.structs.replace(self, random_effects=None, recipe=None)
        for name, value in msgspec.to_builtins(shown).items():
            if name not in ("title", "older_measures"):
                view |= value if name == "hyperparameters" else {name: value}
        if self.inference:  # the fit has no penalty, and JSON has no infinity
            view["C"] = None
            view["inference"].pop("fingerprints", None)
        return view


def wald_columns(estimates: Floats, errors: Floats, df: int | None = None) -> dict[str, Floats]:
    """Wald's test and 95% interval for each estimate, as the columns of a table.

    The ratio "z" is referred to Student's t on `df` degrees of freedom, or else to the normal.
    """
    from scipy.special import ndtr, ndtri, stdtr, stdtrit  # slow to import, so predicting does not

    ratios = estimates / errors
    half_widths = (ndtri(0.975) if df is None else stdtrit(df, 0.975)) * errors
    return {
        "estimate": estimates,
        "std_error": errors,
        "z": ratios,
        "p_value": 2 * (ndtr(-np.abs(ratios)) if df is None else stdtr(df, -np.abs(ratios))),
        "low_95": estimates - half_widths,
        "high_95": estimates + half_widths,
    }


def adjusted_wald(chi_square: float, df: int, n_clusters: int) -> tuple[float, float]:
    """The statistic and p-value of a Wald test of k coefficients, adjusted for G > k clusters.

    F = (G − k) χ² / (k (G − 1)) is referred to k and G − k degrees of freedom.
    """
    from scipy.special import fdtrc

    statistic = (n_clusters - df) * chi_square / (df * (n_clusters - 1))
    return statistic, float(fdtrc(df, n_clusters - df, statistic))
