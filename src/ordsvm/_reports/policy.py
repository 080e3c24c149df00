"""What is printed of an approval rate and of a recalibration."""

from ordsvm._errors import InputError
from ordsvm._model.approval import approval
from ordsvm._model.fitted_model import FittedModel
from ordsvm._reports.performance import worse_and_better_levels


def about_approval(fitted: FittedModel) -> str:
    """The share that is approved and the bad rate to expect, if `approve` set the cut-off."""
    if fitted.rule.approve is None or fitted.held_out is None:
        return ""
    worse_levels, better_levels = worse_and_better_levels(fitted)
    share, bad_rate, bad_rate_of_all = approval(fitted)
    text = (
        f"The cut-off was set to approve {100 * fitted.rule.approve:.4g}%. It gives level "
        f"{better_levels} to {share:.1%} of {len(fitted.held_out):,} held-out rows."
    )
    if bad_rate is not None:
        text += (
            f" Expect a bad rate (level {worse_levels}) of {bad_rate:.1%} among those approved, "
            f"against {bad_rate_of_all:.1%} among all."
        )
    return text


def about_recalibration(fitted: FittedModel) -> str:
    """For the description of a model. It is nothing, unless the model was recalibrated."""
    if (recalibration := fitted.policy.recalibration) is None:
        return ""
    sentence = f"The probabilities were recalibrated on {recalibration.rows:,} rows."
    if recalibration.had_estimates:
        sentence += " Estimates, errors and tests are only in the model from before that."
    return sentence


def check_not_recalibrated(fitted: FittedModel) -> None:
    """Refuse a request for the estimates that recalibrating has dropped."""
    if fitted.policy.recalibration and fitted.had_estimates:
        raise InputError(
            "This model's probabilities were recalibrated, so the estimates, errors and tests of "
            "its fit no longer describe it. Ask the model from before that, or refit this one."
        )


def what_recalibrating_did(earlier: FittedModel, fitted: FittedModel) -> str:
    """For the command that has just recalibrated the `earlier` model, and perhaps scaled it."""
    sentences = ["They now follow the levels' shares in those rows."]
    old, new = earlier.policy.scaling, fitted.policy.scaling
    stated = fitted.policy.as_stated().scaling
    if new and (new is stated or (old and old.worse != new.worse)):
        sentences.append("The points are scaled afresh.")
    elif old and new and stated:
        sentences.append(
            f"Every row keeps its points. The odds at {old.base_points:g} points go from "
            f"{old.base_odds:.3g} to {new.base_odds:.3g}, and the points that double them from "
            f"{old.pdo:.3g} to {new.pdo:.3g}. For new points on the earlier scale, also give "
            f"--pdo {stated.pdo:g}."
        )
    else:
        sentences.append("Every row keeps its score.")
    rule = fitted.rule
    if rule.kind == "cutoffs" and rule is earlier.rule:
        sentences.append("The cut-offs stay, and so does each row's level.")
    elif rule.approve is None and (rule.kind == "median" or rule.costs is not None):
        sentences.append("Predicted levels follow the new probabilities.")
    sentences.append("Ranges, measures and drift's reference now come from those rows.")
    return " ".join(sentences)
