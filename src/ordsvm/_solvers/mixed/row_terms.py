"""Each row's loss, with the derivatives up to the third that Laplace's approximation needs."""

from functools import cached_property

import numpy as np

from ordsvm import _native
from ordsvm._model.links import LOGIT, Link
from ordsvm._records import Floats
from ordsvm._solvers.problem import Problem


class ScoreTerms:
    """The rows' `losses` at some scores, and their derivatives, all times the rows' costs.

    `by_cut` has the slopes in each row's lower and upper cut, with the shape (2, rows).
    `by_cut_and_score` is its derivative in the score, and `by_cut_and_score_twice` the next one.
    A rise in the score is a fall in both cuts, which gives the derivatives in the score alone.
    """

    def __init__(self, link: Link, problem: Problem, thresholds: Floats, scores: Floats) -> None:
        cuts, ranks = np.concatenate([[-np.inf], thresholds, [np.inf]]), problem.ranks
        if link is LOGIT:
            terms = _native.logit_row_terms(cuts, ranks, scores, problem.costs)[:, : len(ranks)]
        else:
            terms = _terms_of_link(link, cuts[:-1][ranks] - scores, cuts[1:][ranks] - scores)
            terms *= problem.costs
        self.losses, self.by_cut = terms[0], terms[1:3]
        self.by_cut_and_score, self.by_cut_and_score_twice = terms[3:5], terms[5:7]

    @cached_property
    def slopes(self) -> Floats:
        return in_score(self.by_cut)

    @cached_property
    def curvatures(self) -> Floats:
        # Every link's loss is convex, but far in a tail rounding can hide that.
        return np.maximum(in_score(self.by_cut_and_score), 0.0)


def in_score(by_cut: Floats) -> Floats:
    """Turn derivatives in each row's two cuts into the derivative in its score."""
    return np.asarray(-by_cut[0] - by_cut[1])


def _terms_of_link(link: Link, lower: Floats, upper: Floats) -> Floats:
    """Return the seven terms in the order of `ScoreTerms`, from the margins at both cuts.

    A slope in a cut is ± the density there over the row's probability. So its logarithmic
    derivative in the score, its *growth*, is the loss's slope less the log density's.
    """
    terms, margins = np.empty((7, len(lower))), np.array([lower, upper])
    is_end = np.isinf(margins)
    margins[is_end] = 0.0
    log_densities, log_density_slopes = link.log_density(margins)
    terms[0] = -link.log_between(lower, upper)
    by_cut = terms[1:3]
    np.multiply(np.exp(np.where(is_end, 0.0, log_densities + terms[0])), ~is_end, out=by_cut)
    by_cut[1] *= -1
    growths = in_score(by_cut) - log_density_slopes
    terms[3:5] = by_cut * growths
    growth_slopes = in_score(terms[3:5]) + link.log_density_curvature(margins)
    terms[5:7] = terms[3:5] * growths + by_cut * growth_slopes
    return terms
