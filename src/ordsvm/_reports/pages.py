"""The pages that `--report` writes for `fit`, `evaluate`, `drift` and `compare`.

Each is a document: a verdict, then any warnings, then sections of tables and figures.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from ordsvm import __version__
from ordsvm._columns.dataset import Dataset
from ordsvm._io.text import counted, listed
from ordsvm._io.writing import replacing
from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports import plots, summary
from ordsvm._reports.coefficients import inference_blocks
from ordsvm._reports.comparison import Comparison, compared_measures, comparison_tables
from ordsvm._reports.document import (
    Block,
    Group,
    Paragraph,
    Styled,
    TextTable,
    as_page,
    bullets,
    note,
    scrolling,
    section,
    strong,
    table,
)
from ordsvm._reports.drift_tables import drift_tables, drift_verdict
from ordsvm._reports.evaluation_tables import cutoffs_table
from ordsvm._reports.figures import Figures, bins_section, effects_section
from ordsvm._reports.overview import Overview, Run, header_of, reading_section
from ordsvm._reports.performance import Performance, held_out_measures
from ordsvm._reports.plots import MOST_LEVELS_IN_DETAIL, Plot
from ordsvm._reports.random_effects import about_held_out_groups, effects_by_factor
from ordsvm._reports.scorecard import points_blocks, score_limits_table
from ordsvm._reports.two_levels import LEADING, UNDEFINED, held_out_table, measures_of
from ordsvm._reports.wording import distinct_short_names, interval, level_names, shortened

_FEW_HELD_OUT_ROWS = 100
_MOST_LEVELS_SIDE_BY_SIDE = 7  # A wider confusion matrix leaves no room for a figure beside it.
_WEIGHTED = " Rows count by their weights."


def write_fit_report(
    path: Path, figures: Figures, overview: Overview, run: Run, changes: Sequence[Block] = ()
) -> None:
    """Without rows, as for a saved model, the page has only what the model itself holds.

    `changes` tell how a refitted model differs from the one before it.
    """
    fitted, performance = figures.fitted, figures.performance
    measured = held_out_measures(fitted)
    sections: list[Block] = []
    if changes:
        sections.append(section("changes", "What the refit changed", *changes))
    if performance:
        verdict = _verdict_of_fit(performance, measured)
        sections += _held_out_sections(figures, performance, measured, overview.is_weighted)
    else:
        verdict = _verdict_without_rows(fitted)
    if fitted.training.inference:
        sections += (Group([block], "section") for block in inference_blocks(fitted, {}))
    if fitted.training.random_effects:
        sections.append(_groups_section(figures))
    sections += _scorecard_sections(figures, performance.cutoffs() if performance else None)
    if fitted.is_scorecard:
        sections.append(bins_section(figures))
    elif figures.rows:
        sections.append(effects_section(figures, figures.rows))
    sections += [reading_section(overview), *_model_sections(fitted)]
    doubts = _doubts(overview, performance)
    _write_page(path, "Model report", overview, run, verdict, sections, doubts)


def write_validation_report(
    path: Path,
    performance: Performance,
    details: Mapping[str, Any],
    printed_tables: Mapping[str, TextTable],
    run: Run,
    model_name: str,
) -> None:
    fitted = performance.fitted
    figures, tables = Figures(fitted, None, performance), dict(printed_tables)
    plots_by_table = {"calibration": figures.counts()}
    if performance.n_levels > MOST_LEVELS_IN_DETAIL:
        plots_by_table["confusion"] = figures.confusion()
        tables["confusion"] = tables["confusion"]._replace(rows=[])
        del tables["mix"]
    if details["by"]:
        plots_by_table["segments"] = plots.segments(fitted, details["by"])
    tables.pop("cutoffs", None)  # They go between the curves and the points.
    sections = [_table_section(name, tables[name], plots_by_table.get(name)) for name in tables]
    sections += _scorecard_sections(figures, details["cutoffs"])
    verdict = _verdict_of_validation(fitted, details["metrics"], model_name)
    overview = Overview.of_model(fitted, run.source, details["rows"], details["period"])
    _write_page(path, "Validation report", overview, run, verdict, sections)


def write_drift_report(path: Path, fitted: FittedModel, drift: Mapping[str, Any], run: Run) -> None:
    plots_by_table = {"columns": plots.drift_by_column(fitted, drift)} if drift["columns"] else {}
    if drift["by"]:
        plots_by_table["periods"] = plots.drift_by_period(drift)
    sections = [
        _table_section(f"drift-{name}", grid, plots_by_table.get(name))
        for name, grid in drift_tables(fitted, drift, is_for_page=True).items()
    ]
    overview = Overview.of_model(fitted, run.source, drift["rows"])
    _write_page(path, "Drift report", overview, run, [_lead(drift_verdict(drift))], sections)


def write_compare_report(path: Path, comparison: Comparison, dataset: Dataset, run: Run) -> None:
    overview = Overview.of(dataset, dataset.encoder().describe(dataset.columns), run)
    distances = section(
        "distances",
        "How far behind the best",
        note(
            "Each line is a paired 95% interval. Where it reaches zero (blue), the difference may "
            "be luck."
        ),
        plots.distances_behind(comparison).image(
            "Each method's distance behind the best, with its interval"
        ),
    )
    measures = compared_measures(comparison).values()
    meanings = (Paragraph(strong(f"{title}."), f" {text}") for title, text, _ in measures)
    methods = section(
        "methods",
        "All measures",
        note(
            "Seconds are for one fold, tuning included.", _WEIGHTED if overview.is_weighted else ""
        ),
        *comparison_tables(comparison, is_for_page=True),
        bullets(meanings, style="note"),
    )
    verdict = _verdict_of_comparison(comparison)
    sections = [distances, methods, reading_section(overview)]
    _write_page(path, "Comparison of methods", overview, run, verdict, sections)


def _write_page(
    path: Path,
    kind: str,
    overview: Overview,
    run: Run,
    verdict: Sequence[Block],
    sections: Sequence[Block],
    doubts: Sequence[str] = (),
) -> None:
    main: list[Block] = [Group(verdict, "section", name="verdict")]
    footer = f"Written by ordsvm {__version__}."
    if warnings := dict.fromkeys([*doubts, *(run.warnings or ())]):
        main.append(section("warnings", "Before you rely on this", bullets(warnings)))
    elif run.warnings is not None:
        footer += " The run gave no warnings."
    blocks = [
        header_of(overview, f"{kind} · {date.today().isoformat()} · ordsvm {__version__}"),
        Group([*main, *sections], "main"),
        Paragraph(footer, element="footer", style="note"),
    ]
    page = as_page(f"{kind}: {overview.target}", blocks)
    with replacing(path) as file:
        file.write(page.encode())


def _lead(*spans: str) -> Paragraph:
    return Paragraph(*spans, style="lead")


def _card(value: str, title: str, comparison: str) -> Paragraph:
    return Paragraph(strong(value), f" {title} ", Styled(comparison, style="note"), element="div")


def _table_section(name: str, grid: TextTable, plot: Plot | None = None) -> Block:
    """The figure goes between the table's heading and its rows."""
    image = plot.image(grid.title) if plot else ""
    return section(name, grid.title, note(grid.note), image, grid._replace(title="", note=""))


def _verdict_of_fit(performance: Performance, measured: Mapping[str, Any]) -> list[Block]:
    if performance.n_levels == 2:
        lead, cards = _two_level_headlines(performance, measured)
    else:
        lead, cards = _headlines(performance)
    return [
        lead,
        summary.probability_verdict(performance),
        about_held_out_groups(performance.fitted),
        summary.about_ids(measured),
        summary.about_repeats(measured),
        Group(cards, style="cards"),
    ]


def _two_level_headlines(
    performance: Performance, measured: Mapping[str, Any]
) -> tuple[Block, list[Paragraph]]:
    metrics, intervals = performance.metrics, measured.get("held_out_intervals", {})
    opening = f"On {counted(performance.n_rows, 'row')} that it had not seen, "
    if "auc" not in metrics:
        lead = _lead(opening, "there was one level only, so its AUC is ", strong(UNDEFINED), ".")
    else:
        auc = strong(f"AUC was {metrics['auc']:.3f}")
        is_clear = "auc" in intervals and intervals["auc"][0] > 0.5
        verdict = "where guessing gives 0.5" if is_clear else "not clearly better than guessing"
        lead = _lead(opening, "the model's ", auc, f", {verdict}. Brackets give 95% intervals.")
    remarks = {
        name: f"({interval(intervals[name], measure.number_format)})"
        for name, measure in measures_of(performance.fitted).items()
        if name in intervals
    }
    return lead, _two_level_cards(performance.fitted, metrics, remarks)


def _two_level_cards(
    fitted: FittedModel, metrics: Mapping[str, float], remarks: Mapping[str, str]
) -> list[Paragraph]:
    measures, cards = measures_of(fitted), []
    for name in LEADING:
        if name in metrics:
            value, remark = measures[name].show(metrics[name]), remarks.get(name, "")
        else:
            value, remark = "–", UNDEFINED
        cards.append(_card(value, measures[name].title, remark))
    return cards


def _headlines(performance: Performance) -> tuple[Block, list[Paragraph]]:
    if performance.error_saved > 0:
        saving = strong(f"{performance.error_saved:.0%} lower")
        claim = ["the model's MAE was ", saving, " than that of"]
    elif performance.has_skill:
        skill = strong("probabilities told rows apart")
        claim = ["the model's ", skill, ", but its levels were no nearer than those of"]
    else:
        claim = ["the model was ", strong("no better"), " than"]
    median = shortened(level_names(performance.fitted)[performance.median_rank], 40)
    lead = _lead(
        f"On {counted(performance.n_rows, 'row')} that it had not seen, ",
        *claim,
        *(" a constant that always answers “", median, "”, the median level."),
    )
    headlines = [
        ("rank_mae", "MAE: levels off, on average", ".2f"),
        ("accuracy", "accuracy: exactly right", ".0%"),
        ("within_one_accuracy", "within one level", ".0%"),
    ]
    metrics, baseline = performance.metrics, performance.baseline_metrics
    cards = [
        _card(f"{metrics[name]:{spec}}", title, f"The constant: {baseline[name]:{spec}}")
        for name, title, spec in headlines
    ]
    return lead, cards


def _verdict_without_rows(fitted: FittedModel) -> list[Block]:
    if fitted.training.older_measures:
        about_file = note(
            "This model's file is older than format 4 and holds no rows, so this page has only its "
            "recorded figures. Give the report a table to test it on."
        )
        return [about_file, *summary.held_out_blocks(fitted)]
    return [
        _lead(
            "This model is ",
            strong("untested"),
            ": no rows were held out, so its accuracy is unknown. Run ",
            Styled("ordsvm evaluate", "code"),
            " on rows that it has not seen.",
        )
    ]


def _verdict_of_validation(
    fitted: FittedModel, metrics: Mapping[str, float], model_name: str
) -> list[Block]:
    training = fitted.training
    spans = ["The model is ", model_name] if model_name else ["The model"]
    spans.append(f": {training.title or 'weights from another learner'}")
    if training.rows:
        spans.append(f", fitted on {counted(training.rows, 'row')}")
    held_out = held_out_measures(fitted, with_intervals=False).get("held_out", {})
    opening = Paragraph(*spans, f". {summary.how_decided(fitted)}")
    if len(fitted.scale) == 2:
        remarks = {
            name: f"Held out in training: {measure.show(held_out[name])}"
            for name, measure in measures_of(fitted).items()
            if name in held_out
        }
        return [opening, Group(_two_level_cards(fitted, metrics, remarks), style="cards")]
    titles = {
        "somers_d": "Somers' D (Gini)",
        "rank_mae": "MAE, in levels",
        "ranked_probability_score": "ranked probability score",
    }
    cards = []
    for name, title in titles.items():
        if name in metrics:
            earlier = f"Held out in training: {held_out[name]:z.3f}" if name in held_out else ""
            cards.append(_card(f"{metrics[name]:z.3f}", title, earlier))
    return [opening, Group(cards, style="cards")]


def _verdict_of_comparison(comparison: Comparison) -> list[Block]:
    best, measure = comparison.entries[0], comparison.measure
    best_value = measure.show(best.measures[comparison.metric])
    about_others = "All others are clearly behind."
    if close := comparison.close_to_best:
        about_others = f"These are too close to it to tell apart: {', '.join(close)}."
    return [
        _lead(
            f"Of {len(comparison.entries)} methods, ",
            strong(best.method),
            f" did best by “{measure.title}”, with {best_value}. {about_others}",
        ),
        note(
            f"All were tested on the same {counted(comparison.folds, 'fold')} of "
            f"{counted(comparison.rows, 'row')}, always on rows that they had not seen. The "
            "constant gives every row the same answer, so a useful method must beat it."
        ),
    ]


def _doubts(overview: Overview, performance: Performance | None) -> list[str]:
    doubts = []
    if performance and performance.error_saved <= 0 and not performance.has_skill:
        doubts.append("The model did no better than giving every row the same answer.")
    if performance and (n_rows := performance.n_rows) < _FEW_HELD_OUT_ROWS:
        doubts.append(f"The model was tested on only {n_rows} of the rows, so figures are rough.")
    if empty := [overview.levels[rank] for rank, n in enumerate(overview.level_sizes) if n == 0]:
        doubts.append(f"These levels have no rows to learn from: {listed(empty)}.")
    return doubts


def _held_out_sections(
    figures: Figures, performance: Performance, measured: Mapping[str, Any], is_weighted: bool
) -> Iterator[Block]:
    is_detailed = performance.n_levels <= MOST_LEVELS_IN_DETAIL
    yield _scores_section(figures, is_detailed)
    measures: Block
    if performance.n_levels == 2:
        title, measures = "Measures", held_out_table(figures.fitted, measured, is_for_page=True)
    else:
        title, intervals = "Against the constant", measured.get("held_out_intervals")
        measures = summary.measures_table(performance, intervals, is_for_page=True)
    yield section(
        "measures",
        title,
        note(
            "Each row is predicted by a model that was fitted, chosen among the finalists and "
            "calibrated on other rows.",
            _WEIGHTED if is_weighted else "",
        ),
        measures,
    )
    confusion = section(
        "confusion",
        "Where it goes wrong",
        note(
            "Each line holds the rows of one true level, split by what the model predicted. The "
            "diagonal is right. Darker cells hold more of their line."
        ),
        _shaded_confusion(performance)
        if is_detailed
        else figures.confusion().image("The confusion matrix as a heat map"),
    )
    calibration = section(
        "calibration",
        "Calibration",
        note(
            f"On average the model gave its answer a probability of {performance.confidence:.0%}, "
            f"and it was right {performance.metrics['accuracy']:.0%} of the time. Points near the "
            "dotted line mean that its probabilities can be taken at face value."
        ),
        figures.calibration().image("Stated probabilities against how often they came true"),
    )
    is_narrow = performance.n_levels <= _MOST_LEVELS_SIDE_BY_SIDE
    yield Group([confusion, calibration], style="pair" if is_narrow else "")


def _scores_section(figures: Figures, is_detailed: bool) -> Block:
    sentences = ["The model gives each row a score, and thresholds cut the score into levels."]
    totals, title = "scores", "How well the score separates the levels"
    if figures.fitted.policy.scaling:
        sentences = ["The model gives each row points, and cut-offs turn the points into levels."]
        totals, title = "points", "How well the points separate the levels"
    if is_detailed:
        sentences.append(
            f"Each hill shows the {totals} at one true level, or dots do if it has few rows. The "
            "less the hills overlap, the better."
        )
    else:
        sentences.append(
            f"Each line covers the middle 80% of the {totals} at one true level; the dot is their "
            "median."
        )
    if figures.fitted.shifts:
        sentences.append(
            "The thresholds move with the row: the dashed lines are a typical row's, and each bar "
            "covers those of the middle 80% of the training rows."
        )
    image = figures.scores().image(f"{totals.capitalize()} at each true level, with the thresholds")
    return section("scores", title, note(" ".join(sentences)), image)


def _shaded_confusion(performance: Performance) -> Block:
    levels = level_names(performance.fitted)
    names = [
        Styled(short, tooltip=level)
        for short, level in zip(distinct_short_names(levels, 16), levels, strict=True)
    ]
    rows = []
    for true_rank, counts in enumerate(performance.confusion):
        row = [names[true_rank]]
        for predicted_rank, count in enumerate(counts):
            share = count / (counts.sum() or 1)
            styles = {"right": predicted_rank == true_rank, "dark": share > 0.7, "zero": count == 0}
            style = " ".join(name for name, applies in styles.items() if applies)
            text = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
            row.append(Styled(text, style=style, shade=share))
        rows.append(row)
    caption = Paragraph("Predicted level", style="above-matrix")
    return Group([caption, table(["True level", *names], rows)], style="matrix")


def _groups_section(figures: Figures) -> Block:
    images = [
        figures.random_effects(name).image(f"The random intercepts of {name}, in order")
        for name in effects_by_factor(figures.fitted)
    ]
    about = note(
        "Each dot is the likeliest intercept of one group, which is drawn toward zero if the group "
        "has few rows. An interval is coloured where it leaves out zero."
    )
    return section("groups", "How the groups differ", about, *images)


def _scorecard_sections(
    figures: Figures, cutoffs: Sequence[Mapping[str, Any]] | None
) -> Iterator[Block]:
    """The curves, cut-offs and points, each for a model that has them."""
    fitted, performance = figures.fitted, figures.performance
    has_one_boundary = fitted.policy.scaling or fitted.policy.worse or len(fitted.scale) == 2
    if has_one_boundary and performance and performance.risk_curves:
        cap = figures.cap().image("The cumulative accuracy profile")
        roc = figures.roc().image("The receiver operating characteristic")
        about = note("Rows are taken in order of risk. The sooner a curve rises, the better.")
        yield section("curves", "How well it ranks", about, Group([cap, roc], style="pair"))
    if cutoffs:
        yield _table_section("cutoffs", cutoffs_table(fitted, cutoffs))
    if fitted.policy.scaling:
        yield section("points", "Points", *points_blocks(fitted))


def _model_sections(fitted: FittedModel) -> Iterator[Block]:
    training = fitted.training
    method = str(training.title)
    if training.landmarks:
        method += f", on {training.landmarks:,} landmarks"
    settings = [("Method", method)]
    if training.added:
        settings.append(("Summed with", summary.added_models(training)))
    if training.rows:
        settings.append(("Rows learned from", f"{training.rows:,}"))
    if training.candidates_tried:
        settings.append(("Candidates tried", f"{training.candidates_tried:,}"))
    settings += ((name, f"{value:.4g}") for name, value in training.hyperparameters.items())
    if training.scaling:
        settings.append(("Numbers scaled as", summary.scaling_name(training)))
    decision: list[Block] = [
        scrolling(score_limits_table(fitted)),
        note(summary.how_decided(fitted)),
        note(summary.what_moves(fitted)),
    ]
    halves: list[Block] = [table(["Setting", "Value"], settings, n_text_columns=2), Group(decision)]
    yield section("model", "The model", Group(halves, style="pair"))

    if len(tried := training.tried or []) > 1:
        about = note(f"Each family's best candidate, on the folds. {summary.ABOUT_RPS}")
        is_binary = len(fitted.scale) == 2
        blocks = about, summary.tried_table(tried, is_binary), summary.sql_note(tried, is_binary)
        yield section("search", "What was tried", *blocks)
