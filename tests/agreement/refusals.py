"""The pairs that cannot work, and the words that refuse them. Any other refusal is a fault."""

from typing import NamedTuple

KERNELS = "learned rbf laplacian OrdinalSVC"
CONVERTED = (
    "CalibratedAuto CalibratedFormula CalibratedSVC LinearOrdinalSVC AdditiveOrdinalSVC OrdinalSVC "
    "OrdinalLogit ThresholdReduction"
)
MOVING = "moving_groups moving_sampled_ids"


class Refusal(NamedTuple):
    """Steps, learners and situations are lists of names with spaces between, or "any".

    A refusal must come, unless it `depends_on_the_search`, which may choose a simpler model.
    """

    steps: str
    learners: str
    situations: str
    words: str
    depends_on_the_search: bool = False

    def covers(self, step, cell):
        pairs = [
            (step, self.steps),
            (cell.learner_name, self.learners),
            (cell.situation_name, self.situations),
        ]
        return all(names == "any" or name in names.split() for name, names in pairs)


REFUSALS = [
    Refusal("fit", "ratings scorecard", MOVING, "cannot move"),
    Refusal("fit", "formula nominal scale probit cloglog CalibratedFormula", MOVING, "--nominal"),
    Refusal("fit", "mixed cells", MOVING, "cannot be combined with parallel=False"),
    Refusal("fit", "mixed cells", "sampled_groups", "cannot be combined with sampling weights"),
    Refusal("refit", CONVERTED, "any", "no recipe"),
    Refusal("cluster", "pairs ratings", "any", "not on a cluster"),
    Refusal("cluster", "formula", "any", "--scheduler cannot be combined"),
    Refusal("cutoffs", "nominal scale", "any", "takes no cut-offs"),
    # These two must find that the thresholds move, or the matrix would not try such models.
    Refusal("cutoffs", "logit additive", "moving_groups", "takes no cut-offs"),
    Refusal("cutoffs", "any", MOVING, "takes no cut-offs", depends_on_the_search=True),
    Refusal("cutoffs", "auto", "any", "takes no cut-offs", depends_on_the_search=True),
    Refusal("sql sas pmml", KERNELS, "any", "kernel"),
    Refusal("sql sas", "auto", "any", "cannot express", depends_on_the_search=True),
    Refusal("pmml", "logit", "moving_groups", "move with the row"),
    Refusal("sas", "ratings", "any", "SAS cannot express"),
    Refusal("sql", "ratings", "any", "cannot give the reasons"),
    Refusal("sql sas pmml", "penalised cells", "any", "cannot give the reasons"),
    Refusal("sql", "auto", "any", "cannot give the reasons", depends_on_the_search=True),
]
