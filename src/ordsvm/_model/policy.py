"""How a model is put to use: the scale of its points, and the wording of its reasons."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from ordsvm._errors import InputError
from ordsvm._records import Finite, Floats, Positive, Record

End = Literal["low", "high"]
ENDS = {"low": -1, "high": 1}  # the sign of a contribution toward each end of the scale


@dataclass(frozen=True)
class PointsScale:
    """The conversion between a model's score and its points: points = offset + factor × score.

    Every model has one. If the user has asked for no scaling, the points are the score itself.
    A scorecard's terms are already whole points, so its offset is whole and its factor is ±1.
    """

    offset: float = 0.0
    factor: float = 1.0
    has_whole_terms: bool = False

    def points(self, scores: Any) -> Any:
        """This uses only arithmetic, so an export can pass expressions in place of numbers."""
        return self.offset + self.factor * scores

    def scores(self, points: Any) -> Any:
        return (points - self.offset) / self.factor

    def rounded(self, scores: Floats) -> Floats:
        """Scores that were stored before any rounding, as the model itself would give them."""
        return np.rint(scores) if self.has_whole_terms else scores

    def limits(self, score_limits: Floats) -> Floats:
        """The limits between levels in points, each moved to a total that a row can have."""
        reachable = np.floor(score_limits) if self.has_whole_terms else score_limits
        return np.asarray(self.points(reachable))

    @property
    def decimals(self) -> int:
        """The number of decimals with which points are shown."""
        return 0 if self.has_whole_terms else 2

    @property
    def term_sign(self) -> float:
        """Multiplies a term's value to give the points that an exported program adds up.

        It is −1 for a scorecard whose points fall as its score rises, and otherwise 1.
        """
        return self.factor if self.has_whole_terms else 1.0


class Scaling(Record, frozen=True):
    """The user's statement of what points mean, in the terms of credit scoring.

    At `base_points`, the odds of the better side of a boundary are `base_odds` to 1. Every `pdo`
    points double those odds. The boundary lies just above the level whose rank is `boundary`.
    """

    base_points: Finite
    base_odds: Positive
    pdo: Positive
    boundary: Annotated[int, msgspec.Meta(ge=0)]
    worse: End

    def exact_scale(self, thresholds: Floats, slope: float) -> PointsScale:
        """The scale of a logit model, whose log-odds are ±slope × (score − threshold)."""
        points_per_log_odds = self.pdo / math.log(2)
        factor = -ENDS[self.worse] * points_per_log_odds * slope
        points_at_even_odds = self.base_points - points_per_log_odds * math.log(self.base_odds)
        return PointsScale(points_at_even_odds - factor * float(thresholds[self.boundary]), factor)


class Reason(Record, frozen=True, omit_defaults=True):
    """What a person is told when a column is among the reasons for their level."""

    code: str
    wording: str = ""


class Recalibration(Record, frozen=True, omit_defaults=True):
    """Says that the probabilities were fitted again, to so many rows.

    Every row kept its points, so the policy's scaling tells the odds that they have come to mean.
    `stated_scaling` is the user's. `had_estimates` is True if an unpenalised fit lost its own.
    """

    rows: int
    stated_scaling: Scaling | None = None
    had_estimates: bool = False


class Policy(Record, frozen=True, omit_defaults=True):
    """What `configure` has stored. `worse` is set only if the user stated it.

    `boundary` is the one at which a model without a scaling approves rows.
    """

    scaling: Scaling | None = None
    worse: End | None = None
    reasons: dict[str, Reason] = msgspec.field(default_factory=dict)
    boundary: Annotated[int, msgspec.Meta(ge=0)] | None = None
    recalibration: Recalibration | None = None

    def as_stated(self) -> "Policy":
        """The policy as the user gave it, without what recalibrating has changed."""
        if self.recalibration is None:
            return self
        scaling = self.recalibration.stated_scaling
        return msgspec.structs.replace(self, scaling=scaling, recalibration=None)

    def reason(self, column: str) -> Reason:
        """A column that was given no reason has its own name as the code."""
        return self.reasons.get(column) or Reason(column)

    def worse_end(self, given: str | None = None) -> str:
        """The end that is given, or else the stored one. It is an error if there is neither."""
        if (end := given or self.worse) not in ENDS:
            raise InputError(
                "Reasons need to know which end of the scale is worse. Give --worse low or "
                "--worse high (Python: worse=)."
            )
        return str(end)


NO_POLICY = Policy()  # a model file leaves this default out
