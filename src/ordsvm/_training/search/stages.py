"""A search by cross-validation, and its stages.

Each stage spends fits only where they can change the choice. A family is called simple unless it
`interacts`, as the kernels do.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordsvm._columns.values import Numbers
from ordsvm._training.families.family import Candidate, Family, Move
from ordsvm._training.search.trials import (
    FOLDS_AT_ONCE,
    Entry,
    Trials,
    ValidationResult,
    parallel,
    tie_margin,
)

Families = Sequence[type[Family]]

_ENOUGH_TESTED = 1800  # rows to tune on; the finalists are tested on all
_QUICK_SHARE = 0.08  # of the time, that a candidate may take on all the folds for tuning
_LEAST_C, _MOST_C = 2**-14, 2**8  # as multiples of the usual C

# Shares of the loss.
_WORTH_A_MOVE = 0.001
_WORTH_A_KERNEL_MOVE = 0.0025  # a kernel's fits cost far more
_HOPELESS = 0.04  # behind the leader by more than tuning makes up for
# Less of a lead is safe for a simpler model, which wins a tie, and for the learned kernel, which
# holds a tuned additive model within it.
_SAFE_LEAD_OF_SIMPLER, _SAFE_LEAD_OF_LEARNED = 0.01, 0.02
_OUT_OF_REACH = 0.015  # behind it by more than testing on the other folds would change


class Search:
    """The state of a search, and the steps that its stages are made of.

    Candidates are first compared on `n_first` folds, and then on `n_folds`. `seconds` is the time
    that the whole of training may take.
    """

    def __init__(self, trials: Trials, seconds: float, deadline: float) -> None:
        self.trials, self.settings = trials, trials.settings
        self._seconds, self.deadline = seconds, deadline
        self.winners: dict[str, Candidate] = {}  # the best of each family that is in the running
        self.was_cut_short = False
        # Each entry that the final round left out, and the leader on the same folds.
        self.left_behind: list[tuple[ValidationResult, ValidationResult]] = []
        n_tested = np.cumsum([len(test) for _, test in trials.splits])
        n_rounds = 1 + int(np.searchsorted(n_tested, _ENOUGH_TESTED)) // FOLDS_AT_ONCE
        self.n_folds = min(len(n_tested), n_rounds * FOLDS_AT_ONCE)
        self.n_first = min(len(n_tested), FOLDS_AT_ONCE)
        self._usual_C = trials.rows.usual_C
        columns = trials.rows.dataset.values.values()
        self._has_numbers = any(isinstance(values, Numbers) for values in columns)
        self._results: dict[tuple[Entry, int], ValidationResult] = {}

    def enter(self, starts: Sequence[Candidate]) -> None:
        """Take the best of a family's first candidates, if there is time for any."""
        if not self._has_numbers:  # then the scalings are all the same
            starts = list(dict.fromkeys(replace(start, scaling="z") for start in starts))
        if starts[0].family.has_boundaries_for_free and self.thresholds_may_move:
            starts = [replace(start, by_boundary=True) for start in starts]
        if tested := [start for start in starts if self.run(start, self.n_first)]:
            if len(tested) > 1:
                tested.sort(key=lambda start: self.loss(start, self.n_first))
            self.winners[tested[0].method] = tested[0]

    def tune(self, method: str) -> None:
        """Repeat each of the family's moves in turn, for as long as it helps."""
        for move in self._moves(self.winners[method]):
            while True:
                holder = self.winners[method]
                moved = move(holder)
                has_usual_C = moved.C == holder.C or _LEAST_C <= moved.C / self._usual_C <= _MOST_C
                if not (has_usual_C and moved.is_in_range and self._beats(moved, holder)):
                    break
                self.winners[method] = moved

    @property
    def thresholds_may_move(self) -> bool:
        return self.settings.may_move(len(self.trials.outcomes(1).inner))

    def ranking(self, n_folds: int) -> list[Candidate]:
        """The winners that can be tested on so many folds in time, the best first."""
        tested = [winner for winner in self.winners.values() if self.run(winner, n_folds)]
        return sorted(tested, key=lambda winner: self.loss(winner, n_folds))

    def loss(self, candidate: Candidate, n_folds: int) -> float:
        """The candidate's loss. If its thresholds move, it is the better of moving and fixed."""
        entries = {(candidate,), parallel((candidate,))}
        return min(self.result(entry, n_folds).loss for entry in entries)

    def result(self, entry: Entry, n_folds: int) -> ValidationResult:
        if (entry, n_folds) not in self._results:
            scores, outcomes = self.trials.scores(entry, n_folds), self.trials.outcomes(n_folds)
            validated = self.trials.self_validated.get(entry[0].method)
            # In a sum, only the kernel's share of the score is flattered.
            optimism = validated.optimism / len(entry) if validated else 0.0
            margins = None
            if self.settings.keeps_likelihood:
                margins = self.trials.log_odds(entry[0], n_folds)
            result = ValidationResult(entry, scores, outcomes, margins, optimism)
            self._results[entry, n_folds] = result
        return self._results[entry, n_folds]

    def run(self, candidate: Candidate, n_folds: int) -> bool:
        """Fit the candidate on so many folds if time allows, and say whether it has them all."""
        trials = self.trials
        if trials.results:
            is_done = trials.run(candidate, n_folds, self.deadline)
            self.was_cut_short |= not is_done
            return is_done
        # The first candidate has no deadline, since something must be tested. Its time shows how
        # many folds the others can have.
        trials.run(candidate, self.n_first)
        if trials.seconds[candidate] * self.n_folds / self.n_first > _QUICK_SHARE * self._seconds:
            self.n_folds = self.n_first
        return self._seconds == np.inf or trials.run(candidate, self.n_folds)

    def _moves(self, start: Candidate) -> Sequence[Move]:
        """The family's moves, without those that change nothing or that the user has ruled out."""
        if self.settings.is_fixed:
            return []
        moves = start.family.moves(self.settings)
        if not self._has_numbers:
            moves = [move for move in moves if move(start).scaling == start.scaling]
        if self.settings.C:
            moves = [move for move in moves if move(start).C == start.C]
        return moves

    def _beats(self, challenger: Candidate, holder: Candidate) -> bool:
        """Race on a few folds at a time. A challenger that falls behind goes no further."""
        final_gain = _WORTH_A_KERNEL_MOVE if holder.family.interacts else _WORTH_A_MOVE
        for reach in range(FOLDS_AT_ONCE, self.n_folds + FOLDS_AT_ONCE, FOLDS_AT_ONCE):
            n_folds = min(reach, self.n_folds)
            if not (self.run(holder, n_folds) and self.run(challenger, n_folds)):
                return False
            least_gain = final_gain if n_folds == self.n_folds else 0.0
            if self.loss(challenger, n_folds) >= self.loss(holder, n_folds) * (1 - least_gain):
                return False
        return True


def enter_families(search: Search, families: Families) -> None:
    """Test each family's first candidates. One that follows another waits for `try_variants`."""
    names, rows = [family.name for family in families], search.trials.rows
    for family in families:
        if family.follows in names or (rows.are_wide and family.when_wide_yields_to in names):
            continue
        starts = family.starts(search.settings, rows.usual_C)
        if len(families) > 1:  # Among rivals one start shows whether a family is worth tuning.
            starts = starts[:1]
        search.enter([*starts, *family.further_starts(starts[0], search.settings, rows)])


def tune_contenders(search: Search, families: Families) -> None:
    """Tune those of the families that are near the leader: the simple ones first, and the best.

    A kernel is slow to tune, so it is dropped unless it already adds to the best simple model.
    """
    ranking = [winner for winner in search.ranking(search.n_first) if winner.family in families]
    for candidate in sorted(ranking, key=lambda winner: winner.family.interacts):
        family = candidate.family
        if family.interacts and family.moves(search.settings) and not _adds(search, candidate):
            del search.winners[candidate.method]
        elif _is_worth_tuning(search, candidate):
            search.tune(candidate.method)


def _adds(search: Search, kernel: Candidate) -> bool:
    n_folds = search.n_first
    simple = [winner for winner in search.ranking(n_folds) if not winner.family.interacts]
    if not simple:
        return True
    loss = min(search.result(entry, n_folds).loss for entry in [(kernel,), (kernel, simple[0])])
    least_gain = tie_margin(search.trials.outcomes(n_folds)) / 2
    return loss < search.loss(simple[0], n_folds) * (1 - least_gain)


def _is_worth_tuning(search: Search, candidate: Candidate) -> bool:
    """Whether no rival has a lead that tuning would at best turn into a tie."""
    family, n_folds = candidate.family, search.n_first
    loss = search.loss(candidate, n_folds)
    for rival in search.ranking(n_folds):
        lead = _HOPELESS
        if rival.family.validates_itself:
            lead = _SAFE_LEAD_OF_LEARNED
        elif rival.family.complexity < family.complexity and not family.interacts:
            lead = _SAFE_LEAD_OF_SIMPLER
        if loss > search.loss(rival, n_folds) * (1 + lead):
            return False
    return True


def try_variants(search: Search, families: Families) -> None:
    """A variant is tried where the family that it follows leads, and tuned if it keeps up."""
    for family in families:
        if family.name in search.winners or family.follows not in search.winners:
            continue
        if (followed := search.winners[family.follows]) not in _tied_leaders(search):
            continue
        starts = family.starts(search.settings, search.trials.rows.usual_C)
        search.enter([start for start in starts if start.scaling == followed.scaling] or starts)
        entered = search.winners.get(family.name)
        if entered is not None and _is_contender(search, entered):
            search.tune(family.name)


def try_moving_thresholds(search: Search) -> None:
    """Give the best simple model a score for each boundary, which it keeps if that gains.

    A kernel's fit at each boundary is too slow to try unasked, unless it comes for free.
    """
    n_folds, is_asked = search.n_folds, search.settings.parallel is False
    if not search.thresholds_may_move:
        return
    ranking = search.ranking(n_folds)
    eligible = [winner for winner in ranking if is_asked or not winner.family.interacts]
    if not eligible or eligible[0].by_boundary or not eligible[0].family.has_boundaries:
        return
    fixed, moving = eligible[0], replace(eligible[0], by_boundary=True)
    least_gain = tie_margin(search.trials.outcomes(n_folds)) / 2

    def fixed_loss(candidate: Candidate) -> float:
        return search.result(parallel((candidate,)), n_folds).loss

    def gains(candidate: Candidate) -> bool:
        allowed = fixed_loss(candidate) * (1 - least_gain)
        return search.result((candidate,), n_folds).loss < allowed

    # A model that has them for free shows whether there is anything to gain.
    is_promising = all(gains(winner) for winner in ranking if winner.by_boundary)
    is_near = search.loss(fixed, n_folds) <= min(map(fixed_loss, ranking)) * (1 + _OUT_OF_REACH)
    is_near = is_near and (_is_contender(search, fixed) or len(search.trials.splits) == 1)
    if is_promising and is_near and search.run(moving, n_folds) and gains(moving):
        search.winners[fixed.method] = moving


def final_round(search: Search, deadline: float) -> list[ValidationResult]:
    """The entries that are within reach of the best, on as many folds as there is time for."""
    search.deadline = deadline
    entries = _entries(search)
    losses = {entry: search.result(entry, search.n_folds).loss for entry in entries}
    least_gain = tie_margin(search.trials.outcomes(search.n_folds))
    reach = min(losses.values()) * (1 + _OUT_OF_REACH + least_gain)

    def is_finalist(entry: Entry) -> bool:
        """A sum must also gain on its kernel, to repay the further fits of its other member."""
        kernel_loss, n_added = losses[entry[:1]], len(entry) - 1
        return losses[entry] <= min(reach, kernel_loss * (1 - least_gain * n_added))

    finalists = [entry for entry in entries if is_finalist(entry)]
    behind = [entry for entry in entries if not is_finalist(entry)]
    leader = search.result(min(finalists, key=losses.__getitem__), search.n_folds)
    search.left_behind = [(search.result(entry, search.n_folds), leader) for entry in behind]

    members = dict.fromkeys(member for entry in finalists for member in entry)
    # A fit with moving thresholds gives the one without for free, so it goes first.
    moving_first = sorted(members, key=lambda member: not member.by_boundary)
    search.trials.free_designs()  # nothing more is fitted on the folds that are done
    while search.n_folds < len(search.trials.splits):
        n_folds = min(len(search.trials.splits), search.n_folds + FOLDS_AT_ONCE)
        if not all(search.run(member, n_folds) for member in moving_first):
            break
        search.n_folds = n_folds
        search.trials.free_designs()
    return [search.result(entry, search.n_folds) for entry in finalists]


def _entries(search: Search) -> list[Entry]:
    """Each winner alone, and each kernel added to the best simple winner.

    An entry whose thresholds move also stands with fixed ones.
    """
    ranking = search.ranking(search.n_folds)
    simple = [winner for winner in ranking if not winner.family.interacts]
    entries: list[Entry] = [(winner,) for winner in ranking]
    if simple:
        entries += [(winner, simple[0]) for winner in ranking if winner not in simple]
    return list(dict.fromkeys(form for entry in entries for form in (parallel(entry), entry)))


def _is_contender(search: Search, candidate: Candidate) -> bool:
    best = search.loss(search.ranking(search.n_first)[0], search.n_first)
    return search.loss(candidate, search.n_first) <= best * (1 + _HOPELESS)


def _tied_leaders(search: Search) -> list[Candidate]:
    ranking, n_folds = search.ranking(search.n_first), search.n_folds
    contenders = [winner for winner in ranking if _is_contender(search, winner)]
    tested = [winner for winner in contenders if search.run(winner, n_folds)]
    losses = {winner: search.loss(winner, n_folds) for winner in tested}
    allowed = min(losses.values(), default=0) * (1 + tie_margin(search.trials.outcomes(n_folds)))
    return [winner for winner in tested if losses[winner] <= allowed]
