"""What `fit`, `show` and `configure` print of a model. Its page uses the same tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from ordsvm._io.text import listed
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.terms import Term
from ordsvm._model.training_record import Training, Tried
from ordsvm._reports.coefficients import (
    NO_INFERENCE,
    command_for_inference,
    inference_blocks,
)
from ordsvm._reports.document import Block, Styled, Summary, Verbatim, as_html, strong, table
from ordsvm._reports.paper_table import side_by_side
from ordsvm._reports.performance import Performance, held_out_measures, held_out_performance
from ordsvm._reports.random_effects import about_held_out_groups
from ordsvm._reports.scorecard import points_blocks, points_blocks_after_fit, score_limits_table
from ordsvm._reports.wording import MEASURES, interval

ABOUT_RPS = (
    "RPS is the ranked probability score. Lower is better, and a near tie goes to the simpler."
)
_MOST_LISTED_COLUMNS = 60  # With more, those of the commonest kind are only counted.
_NO_HELD_OUT_ROWS = (
    "This model's file is older than format 4 and lacks the held-out rows, so they cannot measure "
    "its stored decision. Train again, or give rows that it has not seen to ordsvm configure "
    "--calibration (Python: calibration=)."
)
_READING_ADVICE = (
    "To read a column otherwise: --role COLUMN=ROLE, --decimal, --date-order, --missing or --drop. "
    "For the file: --encoding, --separator, --header or --sheet."
)


def summary(
    models: Sequence[FittedModel], names: Sequence[str], reference: Mapping[str, Any]
) -> Summary:
    """What `show` prints: one model in full, or several models' estimates side by side."""
    if len(models) > 1:
        return Summary([side_by_side(models, names, reference)])
    (fitted,) = models
    has_estimates = fitted.training.inference is not None
    blocks = [
        *_model_blocks(fitted),
        *held_out_blocks(fitted),
        *_estimate_blocks(fitted, reference),
    ]
    if fitted.policy.scaling or not has_estimates:
        blocks += points_blocks(fitted)
    blocks.append(_reasons_table(fitted))
    return Summary(blocks, [side_by_side(models, names, reference)] if has_estimates else ())


def model_html(fitted: FittedModel) -> str:
    """The short form, for a notebook."""
    return as_html([*_model_blocks(fitted), *held_out_blocks(fitted)])


def policy_blocks(fitted: FittedModel) -> Iterator[Block]:
    """What `configure` has stored."""
    if fitted.policy.scaling:
        yield from points_blocks(fitted)
    yield how_decided(fitted)
    yield _reasons_table(fitted)
    if fitted.ranges:
        yield f"Ranges are set on {fitted.ranges.rows:,} rows."


def fit_blocks(fitted: FittedModel, guesses: Mapping[str, str], source: str) -> Iterator[Block]:
    """What `fit` prints. `guesses` are about the file `source`."""
    measured = held_out_measures(fitted)
    yield from _model_blocks(fitted, guesses)
    if len(tried := fitted.training.tried or []) > 1:
        yield tried_table(tried)
        yield ABOUT_RPS
        yield Verbatim(sql_note(tried))
    yield about_repeats(measured)
    yield from _estimate_blocks(fitted, {}, source)
    yield from points_blocks_after_fit(fitted)
    if performance := held_out_performance(fitted):
        yield measures_table(performance, measured.get("held_out_intervals"))
        yield Verbatim(probability_verdict(performance))
        yield about_held_out_groups(fitted)
        yield Verbatim(about_ids(measured))


def _model_blocks(fitted: FittedModel, guesses: Mapping[str, str] | None = None) -> Iterator[Block]:
    """With the `guesses` about its file, the options that change them are named too."""
    training = fitted.training
    yield Verbatim(_headline(fitted))
    yield Verbatim(_formulas(training))
    yield _how_chosen(training)
    yield table(["File", "Read as"], (guesses or {}).items(), n_text_columns=2)
    yield _columns_table(fitted)
    if guesses is not None:
        yield _READING_ADVICE
    yield how_decided(fitted)
    # The estimates already give the thresholds, in the columns' own units.
    if not (training.inference and fitted.rule.kind == "median"):
        yield score_limits_table(fitted)
    if not training.inference:
        yield what_moves(fitted)


def _headline(fitted: FittedModel) -> str:
    training, settings = fitted.training, []
    if training.learner:
        settings.append(f"weights from {training.learner}")
    if training.loss:
        settings.append(training.loss.replace("_", " "))
    if training.boundaries:
        settings.append(f"{training.boundaries} boundaries")
    if training.landmarks:
        settings.append(f"on {training.landmarks:,} landmarks")
    if not training.inference:
        settings += (f"{name} = {value:g}" for name, value in training.hyperparameters.items())
    headline = f"{training.title or 'Model'} for {fitted.target}"
    if training.rows is not None:
        headline += f", fitted on {training.rows:,} rows"
    return f"{headline} ({', '.join(settings)})" if settings else headline


def _formulas(training: Training) -> str:
    """The formula, and the terms that move the thresholds or the spread."""
    parts = [training.formula] if training.formula else []
    for name, terms in ("nominal", training.nominal), ("scale", training.scale):
        if terms:
            parts.append(f"{name}: {', '.join(terms)}")
    return "; ".join(parts)


def _how_chosen(training: Training) -> str:
    sentences = [f"Summed with {added_models(training)}."] if training.added else []
    if (n_tried := training.candidates_tried or 0) > 1:
        sentences.append(f"Chosen from {n_tried} candidates.")
        if training.scaling:
            weighted = ", with a weight for each" if training.columns_weighted else ""
            sentences.append(f"Columns are scaled as {scaling_name(training)}{weighted}.")
    return " ".join(sentences)


def scaling_name(training: Training) -> str:
    return "ranks" if training.scaling == "rank" else "z-scores"


def added_models(training: Training) -> str:
    """The members of a sum, other than the first. Only the last one's C is recorded."""
    last: Any = training.added
    middle = list((training.members or {}).items())[1:-1]
    members = [f"the {method} model, at a share of {share:.0%}" for method, share in middle]
    members.append(
        f"the {last['method']} model (C = {last['C']:g}), at a share of {last['share']:.0%}"
    )
    return ", and ".join(members)


def _columns_table(fitted: FittedModel) -> Block:
    rows = []
    for column in fitted.columns:
        parts = column.description, fitted.directions.get(column.name)
        rows.append((column.name, ", ".join(filter(None, parts))))
    if len(rows) > _MOST_LISTED_COLUMNS:
        commonest, count = Counter(reading for _, reading in rows).most_common(1)[0]
        others = [(name, reading) for name, reading in rows if reading != commonest]
        rows = [(f"({count:,} columns)", commonest), *others]
    return table(["Column", "Read as"], rows, n_text_columns=2)


def how_decided(fitted: FittedModel) -> str:
    """Nothing, for a model that gives the median level."""
    rule = fitted.rule
    if rule.metric:
        return f"Levels are decided so as to be best by “{MEASURES[rule.metric].title}”."
    if rule.costs is not None:
        return "Levels are decided by expected cost."
    return "" if rule.cutoffs is None else "Levels are decided by stated cut-offs."


def what_moves(fitted: FittedModel) -> str:
    """Nothing, for a model whose thresholds and spread are the same for every row."""

    def columns_of(terms: Iterable[Term]) -> str:
        read = {name for term in terms for name in term.columns}
        if len(read) == len(fitted.names) > 1:
            return "every column"
        return listed([name for name in fitted.names if name in read])

    sentences = []
    if fitted.shifts:
        columns = columns_of(chain(*fitted.shifts))
        sentences.append(f"Each row has its own thresholds, which move with {columns}.")
        sentences.append("So rows with the same score may get different levels.")
    if fitted.spread:
        columns = columns_of(fitted.spread)
        sentences.append(f"The spread of a row's probabilities changes with {columns}.")
    return " ".join(sentences)


def _estimate_blocks(
    fitted: FittedModel, reference: Mapping[str, Any], source: str = "TABLE"
) -> Iterator[Block]:
    if fitted.training.inference or reference:
        yield from inference_blocks(fitted, reference)
    elif fitted.training.link:
        yield NO_INFERENCE
        yield Verbatim(f"  {command_for_inference(fitted, source)}")


def _reasons_table(fitted: FittedModel) -> Block:
    rows = ((name, reason.code, reason.wording) for name, reason in fitted.policy.reasons.items())
    return table(["Column", "Reason's code", "Wording"], rows, n_text_columns=3)


def tried_table(all_tried: Sequence[Tried]) -> Block:
    """Each family's best candidate, as it did on the folds."""
    rows = []
    for tried in all_tried:
        name = " + ".join(tried.methods)
        if not tried.parallel:
            name += ", moving thresholds"
        n_candidates = str(tried.candidates) if len(tried.methods) == 1 and tried.parallel else ""
        rps, mae = tried.ranked_probability_score, tried.rank_mae
        if rps is None or mae is None:
            rows.append([name, "dropped early", n_candidates, "", ""])
        else:
            result = "chosen" if tried.chosen else ""
            rows.append([name, result, n_candidates, f"{rps:.4f}", f"{mae:.3f}"])
    return table(["Tried", "", "Candidates", "RPS", "MAE"], rows, n_text_columns=2)


def sql_note(all_tried: Sequence[Tried]) -> str:
    """What the best model that exports to SQL would cost, if the chosen one does not."""
    chosen = next(tried for tried in all_tried if tried.chosen)
    rivals = [tried for tried in all_tried if tried.exports_to_sql and tried.rank_mae is not None]
    if chosen.exports_to_sql or not rivals:
        return ""
    best = min(rivals, key=lambda tried: tried.ranked_probability_score or 0.0)
    change = f" ({(best.rank_mae or 0.0) / chosen.rank_mae - 1:+.1%})" if chosen.rank_mae else ""
    options = f"--method {best.methods[0]}{'' if best.parallel else ' --no-parallel'}"
    return (
        f"This model cannot become SQL. The best that can is {options}, "
        f"with an MAE of {best.rank_mae:.3f} for this one's {chosen.rank_mae:.3f}{change}."
    )


def held_out_blocks(fitted: FittedModel) -> Iterator[Block]:
    """The held-out measures in brief. Older files have these too."""
    measured = held_out_measures(fitted, with_intervals=False)
    metrics = measured.get("held_out", {})
    rows = [
        (measure.title, f"{metrics[name]:z.3f}")
        for name, measure in MEASURES.items()
        if name in metrics
    ]
    yield table(["On held-out rows", "Model"], rows)
    yield about_held_out_groups(fitted)
    yield about_repeats(measured)
    if metrics and not rows:
        yield _NO_HELD_OUT_ROWS


def measures_table(
    performance: Performance,
    intervals: Mapping[str, Sequence[float]] | None,
    is_for_page: bool = False,
) -> Block:
    """The model beside the baseline. A page shows shares in percent, and explains each measure."""
    header = [f"On {performance.n_rows:,} held-out rows", "Model", "Always the median"]
    if intervals:
        header.append("Model's 95% interval")
    if is_for_page:
        header.append(Styled("Meaning", style="aside"))
    rows = []
    for name, measure in MEASURES.items():
        spec = measure.number_format if is_for_page else "z.3f"
        value = format(performance.metrics[name], spec)
        row = [measure.title, strong(value), format(performance.baseline_metrics[name], spec)]
        if intervals:
            row.append(interval(intervals[name], spec))
        if is_for_page:
            row.append(Styled(measure.meaning, style="note aside"))
        rows.append(row)
    return table(header, rows)


def probability_verdict(performance: Performance) -> str:
    verdict = "better than" if performance.has_skill else "not clearly better than"
    of_model = performance.metrics["ranked_probability_score"]
    of_shares = performance.mean(performance.errors_of_shares)
    name = "The Gini coefficient" if performance.n_levels == 2 else "Somers' D"
    return (
        f"The probabilities are {verdict} the levels' shares alone (RPS {of_model:.4f} against "
        f"{of_shares:.4f}). {name} is {performance.metrics['somers_d']:z.3f}."
    )


def about_ids(measured: Mapping[str, Any]) -> str:
    """`measured` comes from `held_out_measures`. A model without ids gives nothing."""
    kinds = {"known": "whose ids were all known", "new": "with a new or missing id"}
    parts = [
        f"{metrics['rank_mae']:.3f} on {metrics['rows']:,} rows {kinds[kind]}"
        for kind, metrics in measured.get("held_out_by_ids", {}).items()
    ]
    return f"The MAE is {', and '.join(parts)}." if parts else ""


def about_repeats(measured: Mapping[str, Any]) -> str:
    """`measured` comes from `held_out_measures`. A table without repeated rows gives nothing."""
    kinds = {"new": "that are new to the model", "repeated": "that repeat one it learned from"}
    parts = [
        f"{metrics['rank_mae']:.3f} on rows {kinds[kind]}"
        for kind, metrics in measured.get("held_out_by_repeats", {}).items()
    ]
    if not parts:
        return ""
    return (
        f"The MAE is {', and '.join(parts)}. The held-out scores are the worse; candidates were "
        "compared on both together."
    )
