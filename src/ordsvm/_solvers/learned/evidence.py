"""Learn the kernel by its evidence: the likelihood of the target under a Gaussian process.

With A = K + noise / weights and α = A⁻¹y, the gradient of the log evidence in any parameter is
½ Σ_ij (ααᵀ − A⁻¹)_ij ∂A_ij (Rasmussen and Williams 2006, chapter 5). Adam climbs it in the logs of
the parameters, on a few new batches of rows at each step, so the time does not grow with the table.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from ordsvm._native.threads import Workers
from ordsvm._records import Floats, Indices
from ordsvm._solvers.calibration import centre_and_spread
from ordsvm._solvers.learned.mixture import ADDITIVE, REACH, Mixture, Points, block_of
from ordsvm._solvers.problem import Budget

_STEPS, _RATE = 25, 0.55  # of Adam
_BATCH_ROWS = 256
# A step has a batch for every so many rows of the table, up to this many batches.
_ROWS_FOR_A_BATCH, _MOST_BATCHES = 150, 3
# A column that matters only together with another shows no gain until that one has been found.
# So at first weights fall slowly, or it would be lost by then.
_CAUTIOUS_STEPS, _CAUTIOUS_FALL = 9, 0.3
# The amplitudes are those of the two parts that can see interactions. Where they have faded beside
# the noise, learning stops early. Where they are strong, larger batches find finer detail.
_FAINT, _FEWEST_STEPS = 0.2, 13
_STRONG, _LARGE_BATCHES, _LARGE_BATCH_ROWS = 2.0, 2, 600
_STRIP = 96  # rows of a batch's kernel matrix that are computed at once
_SMALL_TRIANGLE = 48  # rows of one that LAPACK inverts as quickly as its halves
_WORK_FOR_THREADS = 5e6  # rows² × features; less is over before a second thread helps
_AVERAGED_STEPS = 7  # the last ones, whose mean is the result
_MOST_ROWS_OF_EVIDENCE = 2400  # against the prior, a step's batches count as at most so many rows
_PRIOR = 0.7  # the precision of a log weight about the mean of its part


def learn_mixture(
    points: Points,
    target: Any,
    row_weights: Floats,
    start: Mixture,
    owners: Indices,
    budget: Budget,
    workers: Workers,
) -> tuple[Floats, Floats]:
    """The two arguments of `start.scaled` that give the kernel of greatest evidence.

    `owners` numbers the column behind each feature, and a column's features share their weights.
    """
    n_owners, random = owners.max() + 1, np.random.default_rng(0)
    centre, spread = centre_and_spread(target, row_weights)
    target = (target - centre) / spread
    points = points.in_float32()

    logs = np.zeros(3 * n_owners + 3)  # of the weights, and last of the amplitudes and the noise
    adam, path = _Adam(), [logs]
    for step in range(_STEPS):
        if budget.spent():
            break
        log_weights = logs[:-3].reshape(3, -1)
        mixture = start.scaled(log_weights[:, owners], logs[-3:])
        if step >= _FEWEST_STEPS and mixture.amplitudes.sum() < _FAINT * mixture.noise:
            break
        batches = _batches(points, target, mixture, random)
        gradients = [
            _gradient(points.take(rows), target[rows], row_weights[rows], mixture, workers)
            for rows in batches
        ]
        by_feature, others = (np.sum(parts, axis=0) for parts in zip(*gradients, strict=True))
        by_owner = np.array([np.bincount(owners, of_part, n_owners) for of_part in by_feature])
        scale = min(len(target), _MOST_ROWS_OF_EVIDENCE) / sum(map(len, batches))
        prior = _PRIOR * (log_weights - log_weights.mean(axis=1, keepdims=True))
        move = adam.move(np.append(scale * by_owner - prior, scale * others))
        if step < _CAUTIOUS_STEPS:
            move[:-3] = np.maximum(move[:-3], _CAUTIOUS_FALL * move[:-3])
        logs = logs + move
        path.append(logs)
    logs = np.mean(path[-_AVERAGED_STEPS:], axis=0)
    return logs[:-3].reshape(3, -1), logs[-3:]


class _Adam:
    """The steps of Kingma and Ba (2015), with short memories, since there are few of them."""

    _MEAN_DECAY, _SQUARE_DECAY = 0.6, 0.9

    def __init__(self) -> None:
        self._n_steps = 0
        self._mean: Any = 0.0
        self._square: Any = 0.0

    def move(self, gradient: Floats) -> Floats:
        self._n_steps += 1
        self._mean += (1 - self._MEAN_DECAY) * (gradient - self._mean)
        self._square += (1 - self._SQUARE_DECAY) * (gradient**2 - self._square)
        mean = self._mean / (1 - self._MEAN_DECAY**self._n_steps)
        square = self._square / (1 - self._SQUARE_DECAY**self._n_steps)
        return np.asarray(_RATE * mean / (np.sqrt(square) + 1e-3))


def _batches(
    points: Points, target: Floats, mixture: Mixture, random: np.random.Generator
) -> list[Indices]:
    """A batch is one row's nearest neighbours, which show detail that a random sample would miss.

    See Chen et al. (2020), on stochastic gradients for Gaussian processes. Rows of unusual levels
    are the likelier centres, or a rare level would seldom be seen.
    """
    n_rows, n_numbers = len(target), points.n_numbers
    if n_rows <= _BATCH_ROWS:
        return [np.arange(n_rows)]
    size, count = _BATCH_ROWS, int(np.clip(n_rows // _ROWS_FOR_A_BATCH, 1, _MOST_BATCHES))
    is_strong = mixture.amplitudes.sum() > _STRONG * mixture.noise
    # A kernel of one part is learned again in every fold, so it keeps to the quick batches.
    has_every_part = mixture.amplitudes.all()
    if is_strong and has_every_part and n_rows >= _LARGE_BATCHES * _LARGE_BATCH_ROWS:
        size, count = _LARGE_BATCH_ROWS, _LARGE_BATCHES
    chances = target**2 + 1e-9
    weights = mixture.weights[:ADDITIVE].sum(axis=0).astype(np.float32)
    batches = []
    for centre in random.choice(n_rows, count, p=chances / chances.sum()):
        apart = np.abs(points.ranks - points.ranks[centre])
        apart[:, n_numbers:] = apart[:, n_numbers:] > 0
        distances = apart @ weights + 1e-6 * random.random(n_rows)  # ties fall at random
        batches.append(np.argpartition(distances, size)[:size])
    return batches


def _gradient(
    points: Points, target: Floats, row_weights: Floats, mixture: Mixture, workers: Workers
) -> tuple[Floats, Floats]:
    """The log evidence's gradient in the log weights, and in the log amplitudes and noise."""
    n, noises = len(target), mixture.noise / row_weights
    matrix = mixture.on(points, np.float32)
    n_threads = workers.n_spare() if n * points.ranks.size > _WORK_FOR_THREADS else 1
    covariance = np.empty((n, n), np.float32)  # only its lower triangle is filled, or read
    for start in range(0, n, _STRIP):
        stop = min(start + _STRIP, n)
        rows = range(start, stop)
        covariance[start:stop, :stop] = block_of(matrix, rows, stop, np.float32, n_threads)
    covariance.ravel()[:: n + 1] += noises + 1e-5 * covariance[0, 0]
    factor, failed = lapack.spotrf(covariance.T, overwrite_a=True, clean=False)
    if failed:
        raise FloatingPointError("the kernel is not finite")
    alphas = lapack.spotrs(factor, target.astype(np.float32))[0]

    # A⁻¹ − ααᵀ weighs each pair of rows in the gradient. `moments` sums those below the diagonal.
    pair_weights = lapack.slauum(_inverse_of_triangle(factor), overwrite_c=True)[0].T
    blas.ssyr(-1.0, alphas, a=pair_weights.T, overwrite_a=True)
    moments, diagonal = matrix.moments(pair_weights, n_threads), pair_weights.diagonal() / 2
    by_feature = moments[:, :-1].copy()
    by_feature[ADDITIVE] -= REACH * (moments[ADDITIVE, -1] + diagonal.sum())
    others = np.append(moments[:2, -1] + mixture.amplitudes * diagonal.sum(), diagonal @ noises)
    return by_feature * mixture.weights, -others


def _inverse_of_triangle(upper: Any) -> Any:
    """Invert an upper triangle in place, by halves. What lies below the diagonal is not read.

    Most of the work is then in matrix products, so this is about twice as fast as `strtri` alone.
    """
    if len(upper) <= _SMALL_TRIANGLE:
        upper[:] = lapack.strtri(upper)[0]
        return upper
    half = len(upper) // 2
    first = _inverse_of_triangle(upper[:half, :half])
    second = _inverse_of_triangle(upper[half:, half:])
    corner = blas.strmm(1.0, second, upper[:half, half:], side=True)
    upper[:half, half:] = blas.strmm(-1.0, first, corner, overwrite_b=True)
    return upper
