"""The ways from a table to a model: `train`, `compare`, and what their commands add to them.

Each makes one record of its options, reads the table as that says, and hands both to `_training`.
The search is imported only once the table is read, so that bad input is refused without a wait.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordsvm._api import Model
from ordsvm._columns.dataset import Dataset
from ordsvm._columns.training_table import wanted_for_training
from ordsvm._errors import InputError
from ordsvm._io.read import TableSource
from ordsvm._io.writing import replacing
from ordsvm._reports.comparison import Comparison
from ordsvm._reports.overview import Run, TrainingRows
from ordsvm._reports.progress import progress_bar
from ordsvm._training.families.settings import Settings
from ordsvm._training.reading import read_for_training, run_of

if TYPE_CHECKING:
    from ordsvm._training.families.rows import Rows


def train(
    table: TableSource,
    target: str | None = None,
    order: Sequence[Any] | None = None,
    *,
    method: str = "auto",
    C: float | None = None,
    gamma: float | None = None,
    loss: str | None = None,
    boundaries: str = "all",
    increasing: Sequence[str] = (),
    decreasing: Sequence[str] = (),
    metric: str | None = None,
    max_time: float | None = None,
    seed: int = 0,
    group: str | None = None,
    time: str | None = None,
    drop: Sequence[str] = (),
    weight: str | None = None,
    roles: Mapping[str, str | Sequence[Any]] | None = None,
    reading: Mapping[str, Any] | None = None,
    link: str = "logit",
    weight_kind: str | None = None,
    encoder: str | os.PathLike[str] | None = None,
    parallel: bool | None = None,
    formula: str | None = None,
    nominal: Sequence[str] = (),
    scale: Sequence[str] = (),
    bins: Any = None,
    max_columns: int | None = None,
    min_share: float | None = None,
    worse: str | None = None,
    device: str = "cpu",
    quadrature: int = 1,
    verbose: bool | None = None,
) -> Model:
    """Find and fit a model that predicts the column `target` from the table's other columns.

    Parameters
    ----------
    table : path, frame of pandas, polars or Arrow, dict of columns, or list of dicts
    target : str
        The column of levels, unless `formula` names it. Rows where it is missing are dropped.
    order : list, default=None
        The levels, lowest first. Needed for three or more text levels, unless the column is an
        ordered categorical or they lie on a well-known answer scale.
    method : str, default="auto"
        "linear", "logit", "additive", "pairs", "ratings", "learned", "rbf" or "laplacian". "auto"
        chooses among them, and their sums, by cross-validation. "scorecard" gives whole points
        for a few bins of each column.
    C, gamma : float, default=None
        As in the SVMs, and chosen from the data unless given. For "logit", `alpha` is 1 / C,
        and `float("inf")` fits with no penalty, which `Model.coef_table` needs. For "pairs", C
        multiplies the rows' weights.
    loss : {"squared_hinge", "hinge", "logit"}, default=None
        By default "squared_hinge". The kernels have only "hinge", and "logit" is for "additive".
    boundaries : {"all", "adjacent"}, default="all"
        Whether a row must keep its margin from every threshold, or only from the two beside it.
    increasing, decreasing : list of str, default=()
        Numbers, dates or ordered columns that may only raise the score, or only lower it. This
        holds for every possible value, and rules out the kernels.
    metric : str, default=None
        A function of predicted levels in `ordsvm.metrics`. The model stores the decision rule that
        is best by it. By default it predicts the median, which is best by "rank_mae".
    max_time : float, default=None
        The search is shortened so that training takes about this many seconds, once the table is
        read. A large "rbf" or "laplacian" fit may then be approximated, with a warning.
    seed : int, default=0
        The random seed for splitting into folds.
    group, time, weight : str, default=None
        Columns that are not features. Rows of one `group`, such as a customer, share a fold. With
        `time`, a column of dates or numbers, each fold is tested on later rows than it learns from.
        `weight` is a column of counts or sampling weights: see `weight_kind`.
    drop : list of str, default=()
        Columns to leave out.
    roles : dict, default=None
        "number", "category", "ordered", "date", "duration", "text", "id", "tags", "vector" or
        "sparse" by column name, in place of a guess; or an ordered column's values, lowest first.
    reading : dict, default=None
        Values in place of guesses about the table, under the keys "format", "encoding",
        "separator", "header" (its line, or 0 for none), "sheet", "decimal" and "date_order".
        "missing" lists the codes of missing values, for all columns or in a dict by column, and
        "skip_bad_rows": True leaves out damaged rows, with a warning.
    link : {"logit", "probit", "cloglog", "loglog"}, default="logit"
        The link function of the method "logit", with the names that R's `clm` uses.
    weight_kind : {"counts", "sampling"}, default=None
        A count of 2 is two rows. Sampling weights are rescaled, so their unit changes nothing. By
        default fractions are sampling weights, and whole numbers are counts in a table of counts.
        For standard errors, the kind of any other whole numbers must be given.
    encoder : str or path, default=None
        A sentence model's name on Hugging Face, or its folder. Its vectors join each text's words.
    parallel : bool, default=None
        True keeps the thresholds the same for every row. False lets them move with the row where
        held-out rows support that. By default they may move only under the method "auto", and only
        if no `C`, `increasing` or `decreasing` is given.
    formula : str, default=None
        The model's terms, as in R: "grade ~ region * age + ns(income, df=3)". Other columns are not
        read. With no `method`, `C` or `loss`, it is fitted as an ordinal logit with no penalty.
        "(1 | school)", "(1 | school/class)" and "(1 | rater:day)" add random intercepts.
    nominal, scale : list of str, default=()
        Columns that move each threshold on its own, or that change the spread, as in R's `clm`.
        An item may also be a function of a column, or a formula such as "~ a * b".
    bins : dict, frame or path, default=None
        For a scorecard. By column, its cuts or its groups of categories, as in `{"age": [25, 40],
        "region": [["North", "West"], ["South"]]}`; other columns are cut as usual. Or the table of
        `Model.scorecard`, perhaps edited, whose columns are then the only ones.
    max_columns : int, default=None
        The most columns that a scorecard keeps.
    min_share : float, default=None
        The least share of the rows in a bin, but for those of `bins`, missing values and special
        codes. By default it is the share of 30 rows, kept between 0.01 and 0.05.
    worse : {"low", "high"}, default=None
        The end of the levels that gets fewer points, as `Model.configure` stores it.
    device : {"cpu", "cuda"}, default="cpu"
        With "cuda" an NVIDIA GPU computes the kernel methods' sums, in training and when the
        returned model predicts. It needs the extra `cuda`. A saved model needs no GPU.
    quadrature : int, default=1
        The points of adaptive Gauss-Hermite quadrature, for a formula with one grouping factor.
        One point is Laplace's approximation.
    verbose : bool, default=None
        Whether to show progress. By default only long work in a notebook does.

    Returns
    -------
    Model
        Its scores on held-out rows are in `training["held_out"]`, and their 95% intervals in
        `training["held_out_intervals"]`.

    Notes
    -----
    **Matching an estimator.** If you name a method and give its `C`, and a kernel's `gamma`, the
    model has the score and thresholds of that estimator on standardised columns, with outliers
    clipped. Only then is a count of 2 exactly the same as two rows. The model still predicts the
    median level, whereas `OrdinalLogit` predicts the likeliest.

    **Whole weights of unknown kind** are fitted as repeated rows in two cases. One is when some
    are 2 and at least half are 3 or less, as after merging equal rows. The other is when `C` is
    given with "linear", "logit", "additive", "rbf" or "laplacian". Intervals still treat them as
    sampling weights.

    **Landmarks.** Where a few hundred rows can represent the others, "learned" bases its score on
    only those landmarks, which makes predicting quick. It still learns from every row.

    **Sentence models.** The encoder's configuration sets the most tokens, the default prompt, the
    pooling and any dense layers, whose weights must be in safetensors. Any other module or option
    that would change the vectors is refused. A model without `modules.json` takes the mean over as
    many tokens as it has positions, or 512 if it does not say. A model file of format 2 keeps
    the encoding that it was trained with, which is the mean over at most 256 tokens.

    Examples
    --------
    >>> import ordsvm, pandas as pd
    >>> X, y = ordsvm.datasets.make_ratings(200, 3, noise=0.2, random_state=0)
    >>> model = ordsvm.train(pd.DataFrame(X).assign(stars=y + 1), "stars", method="linear")
    >>> model.order, model.training["held_out"]["rank_mae"] < 0.5
    ([1, 2, 3, 4, 5], True)
    """
    options = dict(locals())  # every argument, by its name
    del options["table"], options["verbose"]
    settings = Settings.of(**options)
    return _trained_model(table, read_for_training(table, settings), settings, verbose)


def compare(
    table: TableSource,
    target: str,
    order: Sequence[Any] | None = None,
    *,
    metric: str | None = None,
    max_rows: int = 2000,
    seed: int = 0,
    group: str | None = None,
    time: str | None = None,
    drop: Sequence[str] = (),
    weight: str | None = None,
    roles: Mapping[str, str | Sequence[Any]] | None = None,
    reading: Mapping[str, Any] | None = None,
    verbose: bool | None = None,
) -> pd.DataFrame:
    """Cross-validate the methods of `train`, the baselines and a constant on the same folds.

    Parameters
    ----------
    metric : str, default=None
        The function in `ordsvm.metrics` by which methods are tuned and ranked. By default
        "rank_mae", or the AUC if there are two levels.
    max_rows : int, default=2000
        A larger table is compared on a sample of about this many rows, with a warning.
    table, target, order, seed, group, time, drop, weight, roles, reading, verbose
        As in `train`.

    Returns
    -------
    DataFrame with a row for each method
        The best is first. Its columns are the metrics; `behind`, how much worse than the best the
        method is in `metric`; `behind_low` and `behind_high`, a paired 95% interval for that; and
        `seconds` for one fold, tuning included. With two levels it also has `auc`, `somers_d`,
        `ks_1`, `precision` and `recall`, each with `_low_95` and `_high_95`. Its `attrs` hold
        `target`, `metric`, `rows`, `table_rows`, `folds` and `order`. `ordsvm compare --json`
        gives those too, and the methods under `entries`.

    Notes
    -----
    Each baseline tries z-scores and ranks as its features, and C from 0.001 to 100. `OneVsOne` is
    left out above 12 levels. Scores become quantiles within each fold before they are pooled. The
    intervals come from the bootstrap of `Model.evaluate`, over rows or groups.

    Examples
    --------
    >>> import ordsvm, pandas as pd
    >>> X, y = ordsvm.datasets.make_ratings(60, 2, n_levels=3, random_state=0)
    >>> ordsvm.compare(pd.DataFrame(X).assign(stars=y), "stars").index[-1]
    'constant'
    """
    options = dict(locals())  # every argument, by its name
    comparison, _, _ = compare_methods(**options)
    return comparison.frame()


def compare_methods(
    table: TableSource, max_rows: int, verbose: bool | None, **options: Any
) -> tuple[Comparison, Dataset, Run]:
    """The work of `compare`. The rows and the run are returned too, for the command's report."""
    settings = Settings.of(**options)
    dataset = read_for_training(table, settings)

    from ordsvm._training.compare import run_comparison

    with progress_bar(verbose) as progress:
        comparison = run_comparison(dataset, settings, max_rows, progress)
    return comparison, dataset, run_of(table, dataset, settings)


def train_on_file(table: Path, **options: Any) -> Model:
    """`train` for the command `fit`, which shows progress on a terminal and for any search."""
    settings = Settings.of(**options)
    return _trained_model(
        table, read_for_training(table, settings), settings, _shows_progress(settings)
    )


def train_on_cluster(scheduler: str, files: Sequence[Path], **options: Any) -> Model:
    """`train` on files that a Dask cluster reads. The search works on a sample of their rows."""
    if options.get("device") == "cuda":  # before `Settings` looks for a GPU
        raise InputError(
            "The device cuda needs all rows in memory. Leave out --scheduler or --device."
        )
    settings = Settings.of(**options)
    if settings.encoder or settings.is_stated:
        raise InputError(
            "--scheduler cannot be combined with --encoder, --formula, --nominal or --scale."
        )

    from ordsvm._dask.tables.rows import training_rows_on
    from ordsvm._dask.tables.sampling import Source

    target, order, reading = settings.target_column, settings.order, settings.reading
    fold_columns = [name for name in (settings.group, settings.time) if name]
    schema = wanted_for_training(target, order, reading, fold_columns)
    source = Source(target, order, settings.weight, reading, schema)
    with training_rows_on(
        scheduler, files, source, settings.seed, lambda sample: read_for_training(sample, settings)
    ) as (sample, all_rows):
        return _trained_model(None, sample, settings, _shows_progress(settings), all_rows)


def write_expansion(table: Path, output: Path, is_vw: bool, **options: Any) -> None:
    """Write the table as a binary problem, in the format of LIBSVM or of Vowpal Wabbit."""
    from ordsvm._training.expansion import Expansion

    settings = Settings.of(**options)
    dataset = read_for_training(table, settings)
    if dataset.weight_kind and not is_vw:  # an ARFF file may have weights with no --weight
        other_remedy = ", or leave out --weight" if settings.weight else ""
        raise InputError(f"The LIBSVM format has no row weights. Use --to vw{other_remedy}.")
    expansion = Expansion.of(dataset, settings.boundaries)
    with replacing(output) as file:
        for lines in expansion.lines(is_vw):
            file.write("".join(lines).encode())


def model_from_weights(table: Path, weights_file: Path, **options: Any) -> Model:
    """The model whose weights another learner found from the rows of `write_expansion`."""
    from ordsvm._training.expansion import Expansion

    settings = Settings.of(**options)
    if replace(settings, metric=None) != Settings(boundaries=settings.boundaries):
        raise InputError(
            "--from-weights trains nothing, so it takes no options of training, such as --method, "
            "--C or --loss."
        )
    dataset = read_for_training(table, settings)
    fitted = Expansion.of(dataset, settings.boundaries).model_from(weights_file)
    return Model(fitted, TrainingRows.of(fitted, dataset, run_of(table, dataset, settings)))


def _trained_model(
    table: TableSource,
    dataset: Dataset,
    settings: Settings,
    verbose: bool | None,
    all_rows: "Rows | None" = None,
) -> Model:
    """Search and fit. On a cluster, `dataset` is only a sample of `all_rows`."""
    from ordsvm._training.training_run import run_training

    with progress_bar(verbose) as progress:
        outcome = run_training(dataset, settings, progress, all_rows)
    run = run_of(table, dataset, settings)
    return Model(outcome.fitted, TrainingRows.of(outcome.fitted, outcome.dataset, run))


def _shows_progress(settings: Settings) -> bool:
    return sys.stderr.isatty() or not settings.is_fixed
