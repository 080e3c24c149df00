"""Sequential minimal optimisation (Platt 1998) for the ordinal SVM of Chu and Keerthi (2007).

    maximise  Σ α_ik − ½ cᵀKc,  where c_i = Σ_k s_ik α_ik,  over the α that `duality` allows

As in SVMlight (Joachims 1999), the problem is decomposed into working sets and shrunk.
Each round picks a working set, optimises it on its own kernel block, and updates one score a row,
so a kernel value serves every boundary. Rounds may use float32 and skip pairs that seem settled.
A *proof* then brings the scores up to date, as `scores` describes, and measures the true gap.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ordsvm._native import ActivePairs
from ordsvm._records import Floats, Indices
from ordsvm._solvers.duality import ROUNDING, balanced, best_thresholds, kernel_bound
from ordsvm._solvers.kernel.providers import Provider, Providers, Submatrix, is_worth_storing
from ordsvm._solvers.kernel.scores import Scores
from ordsvm._solvers.problem import Budget, Problem, Solution, Stop

_WORKING_SET = 768  # pairs; the rows of their kernel block that steps use should stay in cache
_SMALL_PROBLEM = 1000  # up to this many pairs are all one working set
_MOST_STEPS = 20 * _WORKING_SET  # in one round
_MOST_IDLE_ROUNDS = 4  # that take no step, one after another
_MOST_SETBACKS = 3  # proofs that hardly narrow the gap, before the precision is raised
# A subproblem has this many pairs, and is left once its gap has fallen to this share.
_SUBPROBLEM, _SUBPROBLEM_GAP = 48_000, 0.1
_MOST_SUBPROBLEM_ROUNDS = 200


@dataclass(frozen=True)
class KernelSolution(Solution):
    """`scores` covers rows without cost too. `betas` has shape (boundaries, rows)."""

    scores: Floats
    betas: Floats


class _Dual:
    """The multipliers of all pairs, with the scores as they were at the last proof.

    A *pair* is a row and a boundary. Its signed multiplier β = s α lies between zero and its *end*,
    which is s × its cost. Adjacent boundaries also have multipliers μ, of the thresholds' order.
    """

    def __init__(self, problem: Problem, scores: Scores, start: Floats | None) -> None:
        self.problem, self.trimmed = problem, problem.trimmed()
        n_rows, n_boundaries = len(problem.ranks), self.trimmed.n_boundaries
        self._lowest_level = int(problem.ranks[problem.costs > 0].min())

        # Only the pairs that have a cost take part, in the order of their boundaries.
        costs = self.trimmed.pair_costs()
        boundaries, rows = np.nonzero(costs)
        self._rows = np.ascontiguousarray(rows)
        self._starts = np.searchsorted(boundaries, np.arange(n_boundaries + 1))
        self._places = boundaries * n_rows + rows  # in a flattened table of boundaries by rows
        sides = np.where(self.trimmed.ranks[rows] > boundaries, 1, -1)
        self._ends = costs[boundaries, rows] * sides

        self.betas = np.zeros(len(rows))
        self.mus = np.zeros(n_boundaries - 1 if problem.adjacent else 0)
        if start is not None:
            self._start_from(start[self._lowest_level : self._lowest_level + n_boundaries], costs)
        self.scores = scores

    def _start_from(self, betas: Floats, costs: Floats) -> None:
        """Take another problem's multipliers, once they are made feasible for this one."""
        alphas = np.minimum(np.abs(betas), costs)
        table = balanced(self.trimmed, alphas)
        feasible = table.ravel()[self._places]
        # Rounding in a change of C or in balancing must not set a bounded pair free.
        is_bounded = np.abs(feasible) > np.abs(self._ends) * (1 - 1e-12)
        self.betas = np.where(is_bounded, self._ends, feasible)
        self.mus[:] = np.maximum(-np.cumsum(table.sum(axis=1)), 0)[: len(self.mus)]
        self.mus[self.mus < 1e-12 * alphas.sum()] = 0

    def active_pairs(self) -> tuple[ActivePairs, float]:
        """All the pairs, ready to change `betas` and `mus` in place, and the dual objective."""
        coef, scores = self.scores.coef, self.scores.values
        pairs = ActivePairs(self._starts, self._rows, self.betas, self._ends, self.mus, scores)
        return pairs, float(np.abs(self.betas).sum() - coef @ scores / 2)

    def update_scores(self) -> Floats:
        """Bring the scores up to date. Return the multipliers by trimmed boundary and row."""
        table = np.zeros((self.trimmed.n_boundaries, len(self.problem.ranks)))
        table.ravel()[self._places] = self.betas
        self.scores.update(table.sum(axis=0))
        if not np.isfinite(self.scores.coef @ self.scores.values):
            raise FloatingPointError("the scores are not finite")
        return table

    def prove(self) -> KernelSolution:
        """The present model, with its objective and a true lower bound on the optimum."""
        table, scores = self.update_scores(), self.scores
        betas = np.zeros((self.problem.n_boundaries, table.shape[1]))
        betas[self._lowest_level : self._lowest_level + len(table)] = table
        thresholds, loss = scores.settle(self.problem, betas)
        penalty = float(scores.coef @ scores.values) / 2  # ½‖w‖² is ½ cᵀKc
        # A negative penalty is rounding error, or comes from an indefinite kernel.
        is_noise = abs(penalty) <= ROUNDING * scores.summed * scores.summed
        objective = loss + (abs(penalty) if is_noise else penalty)

        # Estimated scores move the objective and the dual objective alike, by at most `error`.
        # The gap is widest if the true penalty is the least, and as a share if the objective is.
        error, adjacent = scores.worst_error, self.problem.adjacent
        bound = kernel_bound(table, adjacent, penalty - error, scores.norms, scores.summed) - error
        if error:
            gap = (objective - bound) * objective / (objective - error)
            bound = objective - gap - scores.likely_error
        return KernelSolution(
            scores.coef, thresholds, objective, bound, Stop.CONVERGED, scores.values, betas
        )


def constant_solution(problem: Problem) -> KernelSolution:
    """The model w = 0, whose objective no true bound can pass."""
    zeros = np.zeros(len(problem.ranks))
    thresholds, loss = best_thresholds(problem, zeros)
    betas = np.zeros((problem.n_boundaries, len(zeros)))
    return KernelSolution(zeros, thresholds, loss, 0.0, Stop.STALLED, zeros, betas)


def _stalled(best: KernelSolution, problem: Problem) -> KernelSolution:
    """Rounding error can leave a model that is worse than a constant."""
    better = min(best, constant_solution(problem), key=lambda solution: solution.objective)
    return replace(better, bound=best.bound, stop=Stop.STALLED)


def smo(
    providers: Providers,
    problem: Problem,
    budget: Budget,
    start: Floats | None = None,
) -> KernelSolution:
    """Solve the hinge problem. `start` is the `betas` of a like problem, scaled to this one's C."""
    with np.errstate(all="ignore"):
        dual = _Dual(problem, Scores(providers, budget.tol), start)
        n_pairs = len(dual.betas)
        best = None if start is None else dual.prove()
        # An early proof finds wrongly shrunk pairs before the rest are polished.
        goal = budget.tol * (10 if n_pairs > 2 * _WORKING_SET else 0.8)
        patience, n_setbacks = _Patience(n_pairs), 0
        is_spent = False
        if dual.scores.has_estimates and goal > budget.tol:
            # Estimates find those pairs as well as a proof would, and leave it little to correct.
            goal = 0.7 * budget.tol
            _run_rounds(dual, providers, goal, budget, patience)
            dual.update_scores()
            is_spent = budget.spent() is not None
        while True:
            if not is_spent:
                _run_rounds(dual, providers, goal, budget, patience)
            solution = dual.prove()
            gap = solution.objective - solution.bound
            if gap <= budget.tol * abs(solution.objective):
                return solution

            best_gap = np.inf if best is None else best.objective - best.bound
            if best is None or gap < best_gap:
                best = solution
            if stop := budget.spent():
                return replace(best, stop=stop)

            # When progress ends, rounding error is the likely cause.
            if gap > 0.9 * best_gap:
                n_setbacks += 1
            if patience.is_lost or n_setbacks > _MOST_SETBACKS:
                if not providers.raise_precision():
                    return _stalled(best, problem)
                patience, n_setbacks = _Patience(n_pairs), 0
            patience.allow(gap)
            goal = min(0.8 * budget.tol, 0.7 * goal)


class _Patience:
    """Tells when to give up: once very many steps have passed since the gap last halved."""

    def __init__(self, n_pairs: int) -> None:
        self._most_steps = 5_000_000 + 1000 * n_pairs
        self._gap, self._n_steps = np.inf, 0

    @property
    def is_lost(self) -> bool:
        return self._n_steps > self._most_steps

    def note(self, gap: float, n_steps: int) -> None:
        self._n_steps += n_steps + 1000  # the rest of a round takes as long as this many steps
        if gap < self._gap / 2:
            self._gap, self._n_steps = gap, 0

    def allow(self, gap: float) -> None:
        """A proof may show that the gap is wider than the rounds believed."""
        self._gap = max(self._gap, gap)


class _Progress(NamedTuple):
    """The rows whose coefficients changed, their changes, and what the dual objective gained."""

    rows: Indices
    changes: Floats
    gain: float
    n_steps: int


def _run_rounds(
    dual: _Dual, providers: Providers, goal: float, budget: Budget, patience: _Patience
) -> None:
    """Improve the multipliers until the relative gap looks like `goal`, or progress ends."""
    pairs, objective = dual.active_pairs()
    n_rows = len(dual.problem.ranks)
    provider, targets, sums = providers.working, np.arange(n_rows), None
    n_rounds = n_idle_rounds = n_summed = 0
    most_members = _SMALL_PROBLEM + 8 * dual.problem.n_boundaries  # each may get 8 beyond its share
    while not patience.is_lost and n_idle_rounds <= _MOST_IDLE_ROUNDS:
        n_threads = providers.workers.n_spare()
        violation, gap, n_useful = pairs.check(n_threads)
        is_open = gap > goal * abs(objective)  # which is false for NaN too
        if not is_open or not n_useful or (n_rounds and budget.spent()):
            break
        n_rounds += 1

        # Drop the pairs that have settled, and store the kernel among the rest if that pays.
        if n_useful < 0.85 * len(pairs) and len(pairs) > _SMALL_PROBLEM and violation < 1:
            targets, sums = pairs.shrink(), None
            n_summed = 0  # rows that settle quickly will not repay their storing
        if is_worth_storing(provider, len(targets), n_summed, providers.cache_size):
            provider, sums = Submatrix(provider, targets, n_rows, providers.workers), None
        if sums is None:
            sums = dual.scores.summing_onto(provider, targets, most_members)

        if providers.sums_are_cheap and len(pairs) > 2 * _SUBPROBLEM and not n_idle_rounds:
            primal = objective + gap
            progress = _optimise_subproblem(pairs, provider, n_threads, budget, primal, gap)
        else:
            # Where boundaries take turns, the one with the worst violation may have had no turn.
            # So after an idle round, smaller violations count too.
            violation *= 0.1**n_idle_rounds
            progress = _optimise_working_set(pairs, provider, n_threads, violation)
            if progress.n_steps:
                budget.step(objective + progress.gain + gap, gap)
        if not progress.n_steps:
            n_idle_rounds += 1
            continue

        pairs.add_scores(sums(progress.rows, progress.changes))
        objective += progress.gain
        patience.note(gap, progress.n_steps)
        n_idle_rounds, n_summed = 0, n_summed + len(progress.rows)


def _optimise_working_set(
    pairs: ActivePairs, provider: Provider, n_threads: int, violation: float
) -> _Progress:
    """Step until the working set's worst violation is a small share of `violation`."""
    is_whole = len(pairs) <= _SMALL_PROBLEM
    block = provider.block(pairs.select(_SMALL_PROBLEM if is_whole else _WORKING_SET, n_threads))
    enough = violation * (0.003 if is_whole else 0.12)
    return _Progress(*pairs.step(block, enough, _MOST_STEPS))


def _optimise_subproblem(
    pairs: ActivePairs,
    provider: Provider,
    n_threads: int,
    budget: Budget,
    objective: float,
    gap: float,
) -> _Progress:
    """Run rounds on some thousands of the pairs, and keep only their scores up to date.

    Where kernel sums are cheap, a round's time goes on scanning the pairs, so it pays to scan all
    of them less often. `objective` and `gap` are the whole problem's, and are reported as progress.
    """
    subproblem, targets = pairs.subproblem(_SUBPROBLEM, n_threads)
    sums = provider.summing_onto(targets)
    violation, inner_gap, n_useful = subproblem.check(n_threads)
    goal, gain, n_steps = _SUBPROBLEM_GAP * inner_gap, 0.0, 0
    for _ in range(_MOST_SUBPROBLEM_ROUNDS):
        if not (n_useful and inner_gap > goal):
            break
        progress = _optimise_working_set(subproblem, provider, n_threads, violation)
        if not progress.n_steps:
            break
        gain, n_steps = gain + progress.gain, n_steps + progress.n_steps
        budget.step(objective, gap)
        if budget.spent():
            break
        subproblem.add_scores(sums(progress.rows, progress.changes))
        violation, inner_gap, n_useful = subproblem.check(n_threads)
    return _Progress(*pairs.collect_changes(), gain, n_steps)
