"""What `fit`, `show` and `configure` print of a model. Its page uses the same tables."""

import shlex
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from ordsvm._io.text import listed
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.terms import Term
from ordsvm._model.training_record import Training, Tried
from ordsvm._reports.brief import importance_table, reading_table
from ordsvm._reports.coefficients import (
    command_for_inference,
    inference_blocks,
)
from ordsvm._reports.document import Block, Commands, Styled, Summary, as_html, strong, table
from ordsvm._reports.overview import Overview
from ordsvm._reports.paper_table import side_by_side
from ordsvm._reports.performance import Performance, held_out_measures, held_out_performance
from ordsvm._reports.policy import about_approval, about_recalibration
from ordsvm._reports.random_effects import about_held_out_groups
from ordsvm._reports.scorecard import points_blocks, points_blocks_after_fit, score_limits_table
from ordsvm._reports.two_levels import held_out_table
from ordsvm._reports.wording import MEASURES, interval

ABOUT_RPS = (
    "RPS is the ranked probability score. Lower is better, and a near tie goes to the simpler."
)
_MEASURES_ON_A_SCREEN = {"rank_mae", "accuracy", "within_one_accuracy", "quadratic_weighted_kappa"}
_LONGEST_COMMAND_ON_A_SCREEN = 250
_NO_ERRORS = "There are no standard errors, since a penalty shrinks the estimates."
_NO_HELD_OUT_ROWS = (
    "This model's file is older than format 4 and lacks the held-out rows, so they cannot measure "
    "its stored decision. Train again, or give rows that it has not seen to ordsvm configure "
    "--calibration (Python: calibration=)."
)


def summary(
    models: Sequence[FittedModel], names: Sequence[str], reference: Mapping[str, Any]
) -> Summary:
    """What `show` prints: one model, or several models' estimates side by side."""
    if len(models) > 1:
        return Summary([side_by_side(models, names, reference)])
    (fitted,) = models
    for_paper = [side_by_side(models, names, reference)] if fitted.training.inference else []
    brief = list(screen_blocks(fitted, reference))
    return Summary(brief, for_paper, partial(_whole_model_blocks, fitted, reference))


def model_html(fitted: FittedModel) -> str:
    """The short form, for a notebook."""
    return as_html([*_opening_blocks(fitted), *_quality_blocks(fitted), importance_table(fitted)])


def policy_blocks(fitted: FittedModel) -> Iterator[Block]:
    """What `configure` has stored."""
    if fitted.policy.scaling:
        yield from points_blocks(fitted)
    yield how_decided(fitted)
    yield _reasons_table(fitted)
    if fitted.ranges:
        yield f"Ranges are set on {fitted.ranges.rows:,} rows."
    yield about_recalibration(fitted)


def screen_blocks(
    fitted: FittedModel,
    reference: Mapping[str, Any],
    overview: Overview | None = None,
    source: str | None = None,
) -> Iterator[Block]:
    """About a screen: what the model is, how good it is, and what matters most.

    Estimates, and points on a stated scale, are whole. Only `fit` knows the `overview` of the table
    and its `source`.
    """
    yield from _opening_blocks(fitted, overview)
    yield from _estimate_blocks(fitted, reference, source)
    if overview:
        yield from points_blocks_after_fit(fitted)
    elif fitted.policy.scaling:
        yield from points_blocks(fitted)
    yield _reasons_table(fitted)
    yield from _quality_blocks(fitted, {*_MEASURES_ON_A_SCREEN, fitted.rule.metric})
    if not fitted.training.inference:  # The tests of its terms say what matters.
        yield importance_table(fitted)


def _opening_blocks(fitted: FittedModel, overview: Overview | None = None) -> Iterator[Block]:
    training = fitted.training
    yield _sentences(
        f"{_headline(fitted)}.",
        _how_chosen(training),
        what_moves(fitted) if not training.inference else "",
        sql_note(training.tried or [], len(fitted.scale) == 2),
    )
    yield _formulas(training)
    yield reading_table(fitted, overview)
    yield _sentences(how_decided(fitted), about_recalibration(fitted))


def _quality_blocks(
    fitted: FittedModel, names: Container[str | None] = MEASURES
) -> Iterator[Block]:
    """The held-out measures. With more than two levels, only those of these `names` are given."""
    performance = held_out_performance(fitted)
    if performance is None:
        yield from held_out_blocks(fitted)
        return
    measured = held_out_measures(fitted)
    if len(fitted.scale) == 2:
        yield held_out_table(fitted, measured)
    else:
        yield measures_table(performance, measured.get("held_out_intervals"), names=names)
    yield _sentences(
        probability_verdict(performance),
        about_held_out_groups(fitted),
        about_ids(measured),
        about_repeats(measured),
    )


def _sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _whole_model_blocks(fitted: FittedModel, reference: Mapping[str, Any]) -> list[Block]:
    training = fitted.training
    blocks = [
        _headline(fitted),
        _formulas(training),
        _sentences(_how_chosen(training), _how_scaled(training)),
        _columns_table(fitted),
        how_decided(fitted),
        about_recalibration(fitted),
    ]
    # The estimates already give the thresholds, in the columns' own units.
    if not (training.inference and fitted.rule.kind == "median"):
        blocks.append(score_limits_table(fitted))
    if not training.inference:
        blocks.append(what_moves(fitted))
    if len(tried := training.tried or []) > 1:
        is_binary = len(fitted.scale) == 2
        blocks += [tried_table(tried, is_binary), ABOUT_RPS, sql_note(tried, is_binary)]
    blocks += [*_quality_blocks(fitted), *_estimate_blocks(fitted, reference)]
    if fitted.policy.scaling or not training.inference:
        blocks += points_blocks(fitted)
    return [*blocks, _reasons_table(fitted)]


def _headline(fitted: FittedModel) -> str:
    training, settings = fitted.training, []
    if training.learner:
        settings.append(f"weights from {training.learner}")
    loss = (training.loss or "").replace("_", " ")
    if loss and loss not in training.title.lower().replace("-", " "):
        settings.append(loss)
    if training.boundaries:
        settings.append(f"{training.boundaries} boundaries")
    if training.landmarks:
        settings.append(f"on {training.landmarks:,} landmarks")
    if not fitted.had_estimates:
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
    return " ".join(sentences)


def _how_scaled(training: Training) -> str:
    if not training.scaling or (training.candidates_tried or 0) <= 1:
        return ""
    weighted = ", with a weight for each" if training.columns_weighted else ""
    return f"Columns are scaled as {scaling_name(training)}{weighted}."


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
    if fitted.profile and (shares := fitted.profile.importance):
        with_shares = [(name, reading, f"{shares.get(name, 0):.1%}") for name, reading in rows]
        return table(["Column", "Read as", "Importance"], with_shares, n_text_columns=2)
    return table(["Column", "Read as"], rows, n_text_columns=2)


def how_decided(fitted: FittedModel) -> str:
    """Nothing, for a model that gives the median level."""
    rule = fitted.rule
    if rule.approve:
        return about_approval(fitted)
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
        return listed([name for name in fitted.names if name in read], 6)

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
    fitted: FittedModel, reference: Mapping[str, Any], source: str | None = None
) -> Iterator[Block]:
    """A penalised logit has no estimates. The command that gives them needs the `source` table."""
    if fitted.training.inference or reference:
        yield from inference_blocks(fitted, reference)
    elif fitted.training.link and not fitted.had_estimates:
        command = command_for_inference(fitted, source) if source and source != "-" else ""
        if 0 < len(command) <= _LONGEST_COMMAND_ON_A_SCREEN:
            yield Commands(f"{_NO_ERRORS} For those, run:", [shlex.split(command)])
        else:
            yield f'{_NO_ERRORS} For those, fit with --C inf (Python: C=float("inf")).'


def _reasons_table(fitted: FittedModel) -> Block:
    rows = ((name, reason.code, reason.wording) for name, reason in fitted.policy.reasons.items())
    return table(["Column", "Reason's code", "Wording"], rows, n_text_columns=3)


def tried_table(all_tried: Sequence[Tried], is_binary: bool = False) -> Block:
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
    header = ["Tried", "", "Candidates", "RPS", "MAE"]
    if is_binary:  # With two levels the MAE is only the error rate at one cut-off.
        header, rows = header[:-1], [row[:-1] for row in rows]
    return table(header, rows, n_text_columns=2)


def sql_note(all_tried: Sequence[Tried], is_binary: bool = False) -> str:
    """What the best model that exports to SQL would cost, if the chosen one does not."""
    chosen = next((tried for tried in all_tried if tried.chosen), None)
    rivals = [tried for tried in all_tried if tried.exports_to_sql and tried.rank_mae is not None]
    if chosen is None or chosen.exports_to_sql or not rivals:
        return ""
    best = min(rivals, key=lambda tried: tried.ranked_probability_score or 0.0)
    name, field, spec = "MAE", "rank_mae", ".3f"
    if is_binary:
        name, field, spec = "RPS", "ranked_probability_score", ".4f"
    of_best, of_chosen = getattr(best, field), getattr(chosen, field)
    change = f" ({of_best / of_chosen - 1:+.1%})" if of_chosen else ""
    options = f"--method {best.methods[0]}{'' if best.parallel else ' --no-parallel'}"
    return (
        f"This model cannot become SQL. The best that can is {options}, "
        f"with an {name} of {of_best:{spec}} for this one's {of_chosen:{spec}}{change}."
    )


def held_out_blocks(fitted: FittedModel) -> Iterator[Block]:
    """The held-out measures in brief. Older files have these too."""
    is_binary = len(fitted.scale) == 2
    measured = held_out_measures(fitted, with_intervals=is_binary)
    metrics = measured.get("held_out", {})
    rows = [
        (measure.title, f"{metrics[name]:z.3f}")
        for name, measure in MEASURES.items()
        if name in metrics
    ]
    yield (
        held_out_table(fitted, measured)
        if is_binary
        else table(["On held-out rows", "Model"], rows)
    )
    yield about_held_out_groups(fitted)
    yield about_repeats(measured)
    if metrics and not rows:
        yield _NO_HELD_OUT_ROWS


def measures_table(
    performance: Performance,
    intervals: Mapping[str, Sequence[float]] | None,
    is_for_page: bool = False,
    names: Container[str | None] = MEASURES,
) -> Block:
    """The model beside the baseline. A page shows shares in percent, and explains each measure."""
    header = [f"On {performance.n_rows:,} held-out rows", "Model", "Always the median"]
    if intervals:
        header.append("Model's 95% interval")
    if is_for_page:
        header.append(Styled("Meaning", style="aside"))
    rows = []
    for name, measure in MEASURES.items():
        if name not in names:
            continue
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
    sentence = (
        f"The probabilities are {verdict} the levels' shares alone (RPS {of_model:.4f} against "
        f"{of_shares:.4f})."
    )
    if performance.n_levels == 2:  # The table has the Gini coefficient, which is Somers' D.
        return sentence
    return f"{sentence} Somers' D is {performance.metrics['somers_d']:z.3f}."


def _measure_of_parts(parts: Mapping[str, Mapping[str, float]]) -> tuple[str, str]:
    """The key and title of the measure by which parts of the held-out rows are compared."""
    has_auc = all("auc" in metrics for metrics in parts.values())
    return ("auc", "AUC") if has_auc else ("rank_mae", "MAE")


def about_ids(measured: Mapping[str, Any]) -> str:
    """`measured` comes from `held_out_measures`. A model without ids gives nothing."""
    kinds = {"known": "whose ids were all known", "new": "with a new or missing id"}
    by_kind = measured.get("held_out_by_ids", {})
    key, title = _measure_of_parts(by_kind)
    parts = [
        f"{metrics[key]:.3f} on {metrics['rows']:,} rows {kinds[kind]}"
        for kind, metrics in by_kind.items()
    ]
    return f"The {title} is {', and '.join(parts)}." if parts else ""


def about_repeats(measured: Mapping[str, Any]) -> str:
    """`measured` comes from `held_out_measures`. A table without repeated rows gives nothing."""
    kinds = {"new": "that are new to the model", "repeated": "that repeat one it learned from"}
    by_kind = measured.get("held_out_by_repeats", {})
    key, title = _measure_of_parts(by_kind)
    parts = [f"{metrics[key]:.3f} on rows {kinds[kind]}" for kind, metrics in by_kind.items()]
    if not parts:
        return ""
    return (
        f"The {title} is {', and '.join(parts)}. The held-out scores are the worse; candidates "
        "were compared on both together."
    )
