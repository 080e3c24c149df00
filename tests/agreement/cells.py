"""The axes of the matrix. A new method, option or decision is one more line here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from agreement.population import LEVELS, Situation
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

import ordsvm

N_TRAINING_ROWS = 300
N_NEW_ROWS = 1200

IDS = {"roles": {"user": "id", "item": "id"}}
SAMPLING = {"weight": "weight", "weight_kind": "sampling"}
# Options share situations, to keep the matrix quick.
SITUATIONS = {
    "two_levels": Situation(levels=(LEVELS[0], LEVELS[-1]), repeated_share=0.15),
    "counts": Situation({"weight": "weight", "weight_kind": "counts"}),
    "sampled_groups": Situation({**SAMPLING, "group": "branch"}),
    "ids_over_time": Situation({**IDS, "time": "month"}),
    "moving_groups": Situation({"parallel": False, "group": "branch"}),
    "moving_sampled_ids": Situation({"parallel": False, **SAMPLING, **IDS}),
}


class Learner:
    """A way to get a model. Its `fit` also gives the estimator that was converted, or None."""

    knows_the_weight_column = True

    def __init__(self, estimator=None, **options):
        self.estimator, self.options = estimator, options

    def can_be_told(self, situation):
        return True

    def prepared(self, rows):
        return rows

    def baseline_rows(self, cell):
        """The rows from whose mean the model measures contributions."""
        return cell.rows


class Trained(Learner):
    """A model from `ordsvm.train` with these options."""

    def fit(self, rows, situation):
        options = situation.options | self.options
        return ordsvm.train(rows, "level", list(situation.levels), **options), None


class Mixed(Trained):
    """Its grouping columns are the ids. It has no roles to state, since the formula gives them."""

    def fit(self, rows, situation):
        options = situation.options | self.options | {"roles": None}
        return ordsvm.train(rows, "level", list(situation.levels), **options), None


class Converted(Learner):
    """A model from `Model.from_estimator`, of an estimator that takes raw columns."""

    def fit(self, rows, situation):
        estimator, parameters = clone(self.estimator), dict(situation.options)
        arguments = {}
        if "weight" in parameters:
            arguments["sample_weight"] = rows[parameters.pop("weight")]
        if "group" in parameters:
            arguments["groups"] = rows[parameters.pop("group")]
            if _is_calibrated(estimator):
                estimator.set_params(cv=GroupKFold(2))
        innermost = estimator.estimator if _is_calibrated(estimator) else estimator
        known = {name: x for name, x in parameters.items() if name in innermost.get_params()}
        innermost.set_params(order=list(situation.levels), **known)
        estimator.fit(features(rows), rows.level, **arguments)

        unseen = self.unseen_rows(situation)
        model = ordsvm.Model.from_estimator(estimator, unseen, "level")
        if "held_out" not in model.training:
            model = model.configure(calibration=unseen)
        return model, estimator

    def unseen_rows(self, situation):
        return self.prepared(situation.draw(N_TRAINING_ROWS, seed=2))


class ConvertedFromNumbers(Converted):
    """The same for an estimator of complete numbers. Its only option is `sample_weight`."""

    knows_the_weight_column = False

    def can_be_told(self, situation):
        # To scikit-learn every weight is a count, which multiplies C.
        return situation.options in ({}, SITUATIONS["counts"].options)

    def prepared(self, rows):
        return rows.assign(trade=(rows.trade == "volatile") * 1.0).fillna({"debt": 0.0})

    def baseline_rows(self, cell):
        return self.unseen_rows(cell.situation)


def features(rows):
    return rows.drop(columns=["level", "weight", "branch"], errors="ignore")


def _is_calibrated(estimator):
    return isinstance(estimator, ordsvm.CalibratedOrdinal)


LEARNERS = {
    "auto": Trained(),
    "linear": Trained(method="linear"),
    "logit": Trained(method="logit"),
    "additive": Trained(method="additive"),
    "pairs": Trained(method="pairs"),
    "ratings": Trained(method="ratings", **IDS),
    "learned": Trained(method="learned"),
    "rbf": Trained(method="rbf", C=1, gamma=0.2),
    # This one all but memorises its rows, so their scores are unlike those of new rows.
    "laplacian": Trained(method="laplacian", C=30, gamma=1),
    "scorecard": Trained(method="scorecard"),
    "formula": Trained(formula="level ~ ."),
    "penalised": Trained(formula="level ~ . + income:trade", C=1),
    "nominal": Trained(formula="level ~ . - trade", nominal=["trade"]),
    "scale": Trained(formula="level ~ .", scale=["trade"]),
    "probit": Trained(formula="level ~ . - income + ns(income, df=2)", link="probit"),
    "cloglog": Trained(method="logit", link="cloglog"),
    "AutoOrdinal": Converted(ordsvm.AutoOrdinal(method="additive")),
    "CalibratedAuto": Converted(ordsvm.CalibratedOrdinal(ordsvm.AutoOrdinal("logit", C=1), cv=2)),
    "CalibratedFormula": Converted(
        ordsvm.CalibratedOrdinal(ordsvm.AutoOrdinal(formula="~ ."), cv=2, cost="absolute")
    ),
    "CalibratedSVC": ConvertedFromNumbers(ordsvm.CalibratedOrdinal(ordsvm.LinearOrdinalSVC())),
    "LinearOrdinalSVC": ConvertedFromNumbers(ordsvm.LinearOrdinalSVC()),
    "AdditiveOrdinalSVC": ConvertedFromNumbers(ordsvm.AdditiveOrdinalSVC()),
    "OrdinalSVC": ConvertedFromNumbers(ordsvm.OrdinalSVC()),
    "OrdinalLogit": ConvertedFromNumbers(ordsvm.OrdinalLogit(link="loglog")),
    "ThresholdReduction": ConvertedFromNumbers(ordsvm.ThresholdReduction(LogisticRegression())),
    "mixed": Mixed(formula="level ~ . + (1 | user)", drop=["item"], quadrature=3, **IDS),
    "cells": Mixed(formula="level ~ . + (1 | user:item)", link="probit", **IDS),
}


def cautious_cost(model, rows):
    """Predicting a level too high costs five times as much as predicting it too low."""
    true, predicted = np.indices((len(model.order),) * 2)
    return {"cost": np.where(predicted > true, 5, 1) * np.abs(predicted - true)}


def strict_cutoffs(model, rows):
    """Three rows in four get the worst level. A scorecard's cut-offs are in points."""
    is_scorecard = model.training["method"] == "scorecard"
    totals = model.points(rows) if is_scorecard else model.latent_score(rows)
    shares = [0.75, 0.9][: len(model.order) - 1]
    # A row within rounding of a cut-off may fall on either side of it in an export.
    return {"cutoffs": list(np.quantile(totals, shares) + 1e-6)}


def recalibrated_approval(model, rows):
    return {"calibration": rows[:600], "recalibrate": True, "approve": 0.4}


# The arguments of `configure` that store each decision. The first changes none.
DECISIONS = {
    "default": lambda model, rows: {},
    "cost": cautious_cost,
    "cutoffs": strict_cutoffs,
    "approve": recalibrated_approval,
}


@dataclass(frozen=True)
class Cell:
    """A learner in a situation, with the rows that it learns from and those that judge it."""

    learner_name: str
    situation_name: str
    situation: Situation
    rows: Any
    new_rows: Any
    model: Any = None
    estimator: Any = None
    fit: Any = None  # takes the rows and the situation, and gives the model and the estimator
    is_calibrated_on_sample: bool = False  # as on a cluster

    @classmethod
    def of(cls, learner_name, situation_name, n_rows=N_TRAINING_ROWS):
        learner, situation = LEARNERS[learner_name], SITUATIONS[situation_name]
        # A learner's own options may call for columns too, as the ids of `ratings` do.
        situation = replace(situation, options=situation.options | learner.options)
        rows = learner.prepared(situation.training_rows(n_rows))
        new_rows = learner.prepared(situation.draw(N_NEW_ROWS, seed=1))
        return cls(learner_name, situation_name, situation, rows, new_rows, fit=learner.fit)

    def fitted(self):
        model, estimator = self.fit(self.rows, self.situation)
        return replace(self, model=model, estimator=estimator)

    def weights_of(self, rows):
        """The weights that the model's measures and ranges should follow."""
        if "weight" in rows and LEARNERS[self.learner_name].knows_the_weight_column:
            return rows.weight.to_numpy(float)
        return np.ones(len(rows))

    def deciding_by(self, decision):
        arguments = DECISIONS[decision](self.model, self.new_rows)
        return replace(self, model=self.model.configure(worse="low", **arguments))
