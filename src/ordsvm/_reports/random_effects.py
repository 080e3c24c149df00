"""What a model with random intercepts says of its groups."""

import math

import pandas as pd

from ordsvm._errors import InputError
from ordsvm._io.text import listed
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.training_record import GroupEffects
from ordsvm._reports.document import TextTable
from ordsvm._reports.policy import check_not_recalibrated
from ordsvm._reports.wording import number, p_value

# The variance of each link's distribution, which is that of the rows within a group.
_RESIDUAL_VARIANCES = {
    "logit": math.pi**2 / 3,
    "probit": 1.0,
    "cloglog": math.pi**2 / 6,
    "loglog": math.pi**2 / 6,
}


def effects_by_factor(fitted: FittedModel) -> dict[str, GroupEffects]:
    check_not_recalibrated(fitted)
    if not fitted.training.random_effects:
        raise InputError(
            "This model has no random intercepts. A formula states them, as in "
            "'rating ~ age + (1 | school)'."
        )
    return fitted.training.random_effects


def random_effects(fitted: FittedModel) -> pd.DataFrame:
    """The frame of `Model.random_effects`."""
    frames = [
        pd.DataFrame(
            {
                "group": name,
                "value": effects.labels,
                "estimate": effects.modes,
                "std_error": effects.std_errors,
            }
        )
        for name, effects in effects_by_factor(fitted).items()
    ]
    return pd.concat(frames, ignore_index=True)


def intraclass_correlations(fitted: FittedModel) -> dict[str, float]:
    """Each factor's share of the latent variance that the fixed terms leave."""
    inference = fitted.training.inference
    variances = {name: sd**2 for name, sd in inference.random.items()} if inference else {}
    total = sum(variances.values()) + _RESIDUAL_VARIANCES[fitted.link]
    return {name: variance / total for name, variance in variances.items()}


def approximation_name(fitted: FittedModel) -> str:
    """How the intercepts were integrated out, or nothing for a model that has none."""
    if not fitted.training.random_effects:
        return ""
    n_points = fitted.training.quadrature or 1
    return "Laplace" if n_points == 1 else f"quadrature, {n_points} points"


def factors_table(fitted: FittedModel) -> TextTable:
    """It has no rows for a model without random intercepts."""
    inference, correlations = fitted.training.inference, intraclass_correlations(fitted)
    assert inference is not None
    rows = [
        [
            factor.name,
            f"{factor.n_groups:,}",
            number(inference.random[factor.name], ".4g"),
            number(factor.std_error, ".4g"),
            number(correlations[factor.name]),
            number(factor.test.statistic, ".2f"),
            p_value(factor.test.p_value),
        ]
        for factor in inference.grouping_factors
    ]
    note = (
        "The intraclass correlation (ICC) is a factor's share of the latent variance, of which the "
        f"{fitted.link} link gives {_RESIDUAL_VARIANCES[fitted.link]:.3g}. χ² is the likelihood "
        "ratio for dropping the factor, and p is halved since a variance cannot be negative. "
        f"Approximation: {approximation_name(fitted)}."
    )
    header = ["Factor", "Groups", "SD", "Error", "ICC", "χ²", "p"]
    return TextTable("Random intercepts", header, rows, note)


def about_held_out_groups(fitted: FittedModel) -> str:
    """Whether the held-out scores are for known groups or new ones, if the model has groups."""
    kinds = fitted.training.held_out_groups
    if not (kinds and fitted.held_out and fitted.held_out.is_cross_validated):
        return ""
    parts = [
        f"{kind} groups of {listed([name for name in kinds if kinds[name] == kind])}"
        for kind in sorted({*kinds.values()})
    ]
    return f"The held-out scores are for {', and '.join(parts)}."
