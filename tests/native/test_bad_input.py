"""No input from Python can crash the native loops: each call works, or raises an ordinary error.

A sound call of every binding is spoilt in one argument at a time. Under the sanitizers, that also
finds reads that stay just outside an array.
"""

import numpy as np
import pytest
from scipy import sparse

from ordsvm import _native

N, D, B = 70, 5, 2
RAMP, PANEL = (0.5, 1.0, 1.0), _native.PANEL_BYTES // 8
random = np.random.default_rng(0)
X, RANKS = random.normal(size=(N, D)), random.integers(B + 1, size=N).astype(np.int32)
CSR = sparse.csr_array(np.where(X > 0, X, 0))
ONES, CUTS, EVERY = np.ones(N), np.array([-1.0, 1.0]), np.arange(N)
MODEL, LABELS = np.append(X[0], CUTS), (RANKS, ONES, B)
NO_COLUMNS = np.empty(0, np.int32), np.empty(0, np.intp)
ENTRIES = CSR.data, CSR.indices, CSR.indptr.astype(np.intp)
GROUPS = RANKS, np.ones((B + 1, 9)), RANKS
PLACES = RANKS.astype(np.float32)

DENSE, SPARSE = _native.Rows(X, X[0]), _native.Rows(*ENTRIES, D)
MATRICES = [DENSE, SPARSE, _native.Rows(X.astype(np.float32), X[0]), _native.Rows(X[:0], X[0])]
MATRICES += [_native.Rows(x, X[0], np.array(kept, int), 1) for x in MATRICES for kept in ([], [1])]


def points(kind=_native.Points64, is_sparse=False, width=D):
    if is_sparse:
        return kind(_native.Formula.MINIMUM_EXP, 1, CSR.data, ONES, width, *ENTRIES[1:])
    return kind(_native.Formula.POWER, 2, X[:, :width].ravel(), ONES, width, *NO_COLUMNS)


POINTS = [points(), points(width=2), points(is_sparse=True), points(is_sparse=True, width=9)]
TARGETS = [x.targets(EVERY[:count]) for x in POINTS for count in (0, 3, N)]


def active_pairs(starts, rows, betas, ends, mus, scores):
    """A whole round, so that whatever the constructor lets through gets used."""
    pairs = _native.ActivePairs(starts, rows, betas, ends, mus, scores)
    for _ in range(3):
        pairs.check(2)
        members = pairs.select(40, 2)
        pairs.step(np.eye(len(members), dtype=np.float32), 1e-3, 200)
        pairs.add_scores(np.zeros(len(pairs.shrink())))


def one_round(wanted, block, enough, max_steps, changes, n_threads):
    pairs = _native.ActivePairs(*PAIRS)
    pairs.check(n_threads)
    pairs.select(wanted, n_threads)
    pairs.step(block, enough, min(max_steps, 500))
    pairs.add_scores(changes)


def secants(upper, move, change, gradient):
    inverse = _native.QuasiNewton(upper)
    inverse.update(move, change)
    inverse.step(gradient)


def mixture_block(*arguments):
    _native.Mixture64(*arguments[:5]).fill(*arguments[5:])


def mixture_moments(*arguments):
    _native.Mixture32(*arguments[:5]).moments(*arguments[5:])


def sparse_solve(starts, rows, n_dense, matrix, vector):
    columns = _native.SparseColumns(starts, rows, n_dense)
    columns.eliminate(matrix)
    columns.solve_forward(matrix, vector)
    columns.solve_backward(matrix, vector)
    columns.invert(matrix)


PATTERN = np.array([0, 3, 6]), np.array([0, 1, 2, 1, 2, 3]), 2
MIXTURE = X, X, 3, np.ones((3, D)), np.ones(3)
PAIRS = np.array([0, 30, N]), EVERY, np.zeros(N), np.sign(X[:, 0]), np.zeros(1), X[:, 1].copy()
DUALS = np.zeros((N, B)), np.zeros(D), CUTS, np.zeros(B), np.zeros(B - 1), np.zeros(N, bool)
CALLS = {
    "Rows": (lambda *x: _native.Rows(*x).squares(), X, X[0]),
    "Rows of CSR": (lambda *x: _native.Rows(*x).squares(), *ENTRIES, D),
    "Rows packed": (lambda *x: _native.Rows(*x).squares(), DENSE, X[0], np.array([1, 3]), 2),
    "Rows.times": (_native.Rows.times, DENSE, X[0], 2),
    "Rows.combined": (_native.Rows.combined, DENSE, EVERY, X, 2),
    "Rows.gram_diagonal": (_native.Rows.gram_diagonal, DENSE, EVERY, ONES, 2),
    "Rows.gram_times": (_native.Rows.gram_times, DENSE, EVERY, ONES, X[0], 2),
    "dense_layout": (None, X, ONES, 0.2),
    "robust_centre": (None, X[0] + 9, X),
    "completed_hessian": (None, np.eye(D + 1), 2.0, np.eye(B), X[0]),
    "level_totals": (None, RANKS, ONES, B + 1),
    "importance_sample": (None, DENSE, ONES, 9.0, 2),
    "hessian": (None, DENSE, EVERY, X, B, 2),
    "margin_sweep": (None, DENSE, *LABELS, MODEL, RAMP, np.ones(2 * B), 2),
    "curved_pairs": (None, ONES, *LABELS, CUTS, RAMP),
    "slopes_along": (None, ONES, ONES, *LABELS, CUTS, CUTS, RAMP, 0.5, 2),
    "pinned_thresholds": (None, ONES, *LABELS, CUTS, RAMP),
    "logit_sweep": (None, DENSE, RANKS, ONES, MODEL, 2),
    "logit_table": (None, np.ones((2, N)), *LABELS, 0.1),
    "logit_slopes": (None, np.ones((2, 3, 64)).cumsum(axis=0), ONES[:64]),
    "logit_row_terms": (None, np.array([-9.0, -1, 1, 9]), RANKS, ONES, ONES),
    "SparseColumns": (sparse_solve, *PATTERN, np.arange(10.0, 0, -1), np.ones(4)),
    "QuasiNewton": (secants, np.eye(D), X[0], X[0], X[1]),
    "margin_loss": (None, ONES, *LABELS, CUTS, True),
    "best_interval": (None, np.sort(X[:, 0]), *LABELS, 0, 1, False),
    "visit_rows": (None, SPARSE, *LABELS, EVERY, ONES, 0.1, False, *DUALS),
    "merged_columns": (None, SPARSE),
    "add_grouped_scores": (None, *GROUPS, np.ones(27), ONES),
    "add_grouped_rows": (None, *GROUPS, ONES, np.ones(27)),
    "grid_moments": (None, PLACES, PLACES, ONES, ONES, B + 1, B + 1),
    "add_grid": (None, PLACES, PLACES, np.eye(B + 1), ONES, ONES, ONES),
    "bin_sums": (None, RANKS, RANKS, X[:, :2].astype(np.float32), B + 1, B + 1),
    "squared_hinge_derivatives": (None, ONES, RANKS, ONES, CUTS),
    "squared_hinge_curvature": (None, ONES, ONES, RANKS, ONES, CUTS, CUTS),
    "textbook_passes": (
        None,
        *(SPARSE, np.sign(X[:, 0]), ONES, np.zeros(N), np.zeros(D), 0.0),
        *(np.zeros((2, N), int), 0.1, 0, 5),
    ),
    "Points64": (
        lambda *x: _native.Points64(_native.Formula.TANH, *x).targets(EVERY),
        *(2, X.ravel(), ONES, D, *NO_COLUMNS),
    ),
    "Points32": (
        lambda *x: _native.Points32(_native.Formula.TANH, *x).targets(EVERY),
        *(2, CSR.data, ONES, D, *ENTRIES[1:]),
    ),
    "Points64.targets": (POINTS[0].targets, EVERY),
    "Points64.meet": (POINTS[0].meet, EVERY, ONES, TARGETS[1], np.ones((1, PANEL)), 0, 1, 2),
    "Points64.meet sparse": (POINTS[2].meet, EVERY, None, TARGETS[7], np.ones((N, PANEL)), 0, 1, 2),
    "Points64.meet mirrored": (
        POINTS[0].meet,
        EVERY[:D],
        ONES[:D],
        POINTS[0].targets(EVERY[:D]),
        np.ones((1, PANEL)),
        0,
        1,
        2,
        True,
    ),
    "scale_rows": (None, X, X[0], 0.5, True, np.empty((N, D), np.float32), 2),
    "add_to_cache": (None, np.ones((2, N)), EVERY[:2], EVERY[:2], np.full(N, -1), 0, N, X, 2),
    "gathered": (None, X, EVERY, EVERY[:D], 2),
    "gathered_sums": (None, X, EVERY, ONES, 2),
    "add_shapley_shares": (
        None,
        np.ones((D, N, PANEL)),
        X,
        ONES,
        CUTS,
        CUTS,
        1,
        0.5,
        np.ones((D, PANEL)),
    ),
    "Mixture64": (mixture_block, *MIXTURE, 3, np.zeros((9, N)), 2),
    "Mixture32": (mixture_moments, *MIXTURE, np.ones((N, N)), 2),
    "curve_heights": (None, X[:, 0], np.arange(float(D)), X),
    "csv_lines": (None, np.ones(N, np.uint8), np.arange(N + 1), EVERY[None], X.T, np.arange(6) > 0),
    "ActivePairs": (active_pairs, *PAIRS),
    "ActivePairs.step": (one_round, 40, np.eye(99), 1e-3, 200, ONES, 2),
}


def spoilt(value):
    yield from (None, "text")
    if isinstance(value, np.ndarray):
        yield from (value[:0], value[:-1], value[::-1], value[None], np.concatenate([value, value]))
        yield from (value[..., :0], value[..., :-1].copy(), value.astype(np.float16))
        is_real = value.dtype.kind == "f"
        wild = np.array([np.nan, np.inf, -1e300, 0] if is_real else [-1, N, 2**31 - 1])
        yield from (np.full_like(value, x) for x in wild)
        yield from (
            np.where(value == value.max(initial=0), x, value).astype(value.dtype) for x in wild
        )
        frozen = value.copy()
        frozen.flags.writeable = False
        yield frozen
        yield np.ndarray(value.shape, value.dtype, bytearray(b"\0" + value.tobytes()), 1)
    elif isinstance(value, _native.Rows):
        yield from MATRICES
    elif isinstance(value, _native.Targets64):
        yield from TARGETS
    elif isinstance(value, int):
        yield from (0, -1, 1, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63))
    elif isinstance(value, float):
        yield from (0.0, -1.0, np.nan, np.inf)
    elif isinstance(value, tuple):
        yield from ((np.nan,) * 3, (0.0,) * 3, value[:2])


def copied(arguments):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]


def test_every_binding_is_tried():
    bound = {name for name, x in vars(_native).items() if type(x).__module__.startswith("nanobind")}
    assert bound - {"Targets32", "Targets64"} == {x.split()[0].split(".")[0] for x in CALLS}


@pytest.mark.parametrize("name", CALLS)
def test_a_spoilt_argument_raises_or_is_harmless(name):
    function, *sound = CALLS[name]
    function, n_refused = function or getattr(_native, name), 0
    function(*copied(sound))
    for place, argument in enumerate(sound):
        with np.errstate(all="ignore"):
            values = list(spoilt(*copied([argument])))
        for value in values:
            arguments = copied(sound)
            arguments[place] = value
            try:
                function(*arguments)
            except (ValueError, TypeError, MemoryError):
                n_refused += 1
    assert n_refused >= len(sound)


def test_steps_need_a_working_set():
    with pytest.raises(ValueError, match="no working set"):
        _native.ActivePairs(*copied(PAIRS)).step(np.eye(99), 0.1, 9)
