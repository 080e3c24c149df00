"""Cumulative links: P(level ≤ k) = F(cut_k − score), for a distribution function F."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ordsvm._records import Floats

Exp = Callable[[Any], Any]


class RowTerms(NamedTuple):
    """Each row's negative log-likelihood, and its derivatives in its lower and upper cut."""

    loss: Floats
    by_lower: Floats
    by_upper: Floats
    lower_twice: Floats
    upper_twice: Floats
    by_both: Floats


class Link(ABC):
    """`cdf` and `survival` use only arithmetic and the `exp` that they are given.

    An export passes its own symbols and `exp`, and so spells the same formula in its language.
    """

    @abstractmethod
    def cdf(self, z: Any, exp: Exp) -> Any:
        """F(z)."""

    @abstractmethod
    def survival(self, z: Any, exp: Exp) -> Any:
        """1 − F(z), without losing the digits of a small result."""

    @abstractmethod
    def quantile(self, below: Any, above: Any) -> Any:
        """F⁻¹(below / (below + above))."""

    @abstractmethod
    def log_tails(self, z: Floats) -> tuple[Floats, Floats]:
        """log F(z) and log(1 − F(z))."""

    @abstractmethod
    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        """log F′(z), and its slope."""

    @abstractmethod
    def log_density_curvature(self, z: Floats) -> Floats:
        """The second derivative of log F′(z)."""

    @property
    def median(self) -> float:
        return float(self.quantile(1, 1))

    def log_between(self, lower: Floats, upper: Floats) -> Floats:
        """log(F(upper) − F(lower)). It is NaN if the two are out of order.

        The difference is taken within the nearer tail, where it loses no digits.
        """
        below_lower, above_lower = self.log_tails(lower)
        below_upper, above_upper = self.log_tails(upper)
        larger, smaller = np.where(
            lower > 0, [above_lower, above_upper], [below_upper, below_lower]
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            log_share = np.where(larger == -np.inf, 0.0, np.log(-np.expm1(smaller - larger)))
        return np.asarray(larger + log_share)

    def log_probabilities(self, scores: Floats, cuts: Floats) -> Floats:
        """The logs of the levels' probabilities, of shape (rows, levels).

        `cuts` is one vector for all rows, or a matrix with a vector for each. A level between two
        equal cuts gets −∞.
        """
        edges = np.pad(cuts - scores[:, None], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        return self.log_between(edges[:, :-1], edges[:, 1:])

    def row_terms(self, lower: Floats, upper: Floats) -> RowTerms:
        """`lower` and `upper` are the cuts around each row's level, less its score.

        They are infinite at the ends of the scale.
        """
        log_probability = self.log_between(lower, upper)

        def relative_density_and_slope(z: Floats) -> tuple[Floats, Floats]:
            is_finite = np.isfinite(z)
            log_density, slope = self.log_density(np.where(is_finite, z, 0.0))
            return np.exp(np.where(is_finite, log_density - log_probability, -np.inf)), slope

        at_lower, lower_slope = relative_density_and_slope(lower)
        at_upper, upper_slope = relative_density_and_slope(upper)
        return RowTerms(
            loss=-log_probability,
            by_lower=at_lower,
            by_upper=-at_upper,
            lower_twice=at_lower * (at_lower + lower_slope),
            upper_twice=at_upper * (at_upper - upper_slope),
            by_both=-at_lower * at_upper,
        )

    def probabilities(self, scores: Floats, cuts: Floats) -> Floats:
        """The levels' probabilities, of shape (rows, levels)."""
        return np.exp(self.log_probabilities(scores, cuts))

    def mode_thresholds(self, cuts: Floats) -> Floats:
        """The scores past which the likeliest level lies above each boundary, by bisection."""
        if len(cuts) == 1:
            return np.asarray(cuts - self.quantile(1, 1))
        low, high = np.full(len(cuts), cuts[0] - 50), np.full(len(cuts), cuts[-1] + 50)
        for _ in range(60):
            middle = (low + high) / 2
            is_above = self.log_probabilities(middle, cuts).argmax(axis=1) > np.arange(len(cuts))
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return np.maximum.accumulate(low)


class Logit(Link):
    """F is the logistic function σ, which gives proportional odds.

    σ(u) − σ(l) is taken as σ(u) σ(−l) (1 − exp(l − u)), which no rounding makes negative.
    """

    def cdf(self, z: Any, exp: Exp) -> Any:
        return self.survival(-z, exp)

    def survival(self, z: Any, exp: Exp) -> Any:
        return 1.0 / (1.0 + exp(z))

    def quantile(self, below: Any, above: Any) -> Any:
        return np.log(below / above)

    def log_tails(self, z: Floats) -> tuple[Floats, Floats]:
        shared = np.log1p(np.exp(-np.abs(z)))
        return np.minimum(z, 0) - shared, -np.maximum(z, 0) - shared

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        return np.add(*self.log_tails(z)), -np.tanh(z / 2)

    def log_density_curvature(self, z: Floats) -> Floats:
        return -2 * np.exp(self.log_density(z)[0])

    def log_probabilities(self, scores: Floats, cuts: Floats) -> Floats:
        # The rows lie along the last axis, since NumPy is slow to loop over a few levels.
        cuts = np.atleast_2d(cuts).T
        margins = np.subtract(scores, cuts, order="C")
        shared = np.log1p(np.exp(-np.abs(margins)))
        result = np.zeros((len(cuts) + 1, len(scores)))
        result[:-1] -= shared + np.maximum(margins, 0)
        result[1:] -= shared + np.maximum(-margins, 0)
        with np.errstate(divide="ignore"):
            result[1:-1] += np.log(-np.expm1(cuts[:-1] - cuts[1:]))
        return np.ascontiguousarray(result.T)


class Probit(Link):
    """F is the normal distribution function."""

    def cdf(self, z: Any, exp: Exp) -> Any:
        return self.survival(-z, exp)

    def survival(self, z: Any, exp: Exp) -> Any:
        """SQLite has no erfc, so it is computed from its integral, by the midpoint rule.

        With a term for the poles, that is exact to 1e-16 (Chiarella and Reichel 1968).
        """
        x, nodes = z * 0.5**0.5, np.arange(0.25, 6, 0.5) ** 2
        first, *rest = (float(np.exp(-node)) / (x * x + float(node)) for node in nodes)
        body = sum(rest, first) * (x / (2 * np.pi)) * exp(-(x * x))
        return body + 1.0 / (1.0 + exp(x * (4 * np.pi)))

    def quantile(self, below: Any, above: Any) -> Any:
        from scipy.special import ndtri  # slow to import, and a logit model does without

        return np.sign(above - below) * ndtri(np.minimum(below, above) / (below + above)) + 0.0

    def log_tails(self, z: Floats) -> tuple[Floats, Floats]:
        from scipy.special import log_ndtr

        small = log_ndtr(-np.abs(z))
        large = np.log1p(-np.exp(small))
        return np.where(z < 0, small, large), np.where(z < 0, large, small)

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        return -(z * z + np.log(2 * np.pi)) / 2, -z

    def log_density_curvature(self, z: Floats) -> Floats:
        return np.full_like(z, -1.0)


class Cloglog(Link):
    """F(z) = 1 − exp(−exp(z)), which gives proportional hazards."""

    def cdf(self, z: Any, exp: Exp) -> Any:
        return 1.0 - self.survival(z, exp)

    def survival(self, z: Any, exp: Exp) -> Any:
        return exp(-exp(z))

    def quantile(self, below: Any, above: Any) -> Any:
        return np.log(np.log1p(below / above))

    def log_tails(self, z: Floats) -> tuple[Floats, Floats]:
        hazard = np.exp(np.minimum(z, 700))
        with np.errstate(divide="ignore"):
            below = np.where(z < 0, np.log(-np.expm1(-hazard)), np.log1p(-np.exp(-hazard)))
        return np.where(z < -40, z, below), np.where(z == np.inf, -z, -hazard)

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        hazard = np.exp(np.minimum(z, 700))
        return z - hazard, 1 - hazard

    def log_density_curvature(self, z: Floats) -> Floats:
        return -np.exp(np.minimum(z, 700))


class Mirrored(Link):
    """The link of the reversed scale: F(z) = 1 − G(−z)."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def cdf(self, z: Any, exp: Exp) -> Any:
        return self._link.survival(-z, exp)

    def survival(self, z: Any, exp: Exp) -> Any:
        return self._link.cdf(-z, exp)

    def quantile(self, below: Any, above: Any) -> Any:
        return -self._link.quantile(above, below)

    def log_tails(self, z: Floats) -> tuple[Floats, Floats]:
        return self._link.log_tails(-z)[::-1]

    def log_density(self, z: Floats) -> tuple[Floats, Floats]:
        log_density, slope = self._link.log_density(-z)
        return log_density, -slope

    def log_density_curvature(self, z: Floats) -> Floats:
        return self._link.log_density_curvature(-z)


LOGIT = Logit()
LINKS: dict[str, Link] = {
    "logit": LOGIT,
    "probit": Probit(),
    "cloglog": Cloglog(),
    "loglog": Mirrored(Cloglog()),
}


def cuts_around(cuts: Floats, ranks: Any, scores: Floats) -> tuple[Floats, Floats]:
    """The cuts below and above each row's level, less its score."""
    edges = np.concatenate([[-np.inf], cuts, [np.inf]])
    return edges[ranks] - scores, edges[ranks + 1] - scores
