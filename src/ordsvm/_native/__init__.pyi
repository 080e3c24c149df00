# The signatures of the native loops. Each is described in the C++ file that is named above it.

from enum import Enum
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.intp]
_Ranks: TypeAlias = NDArray[np.int32]
_Values: TypeAlias = NDArray[Any]  # float32 or float64
_Ramp: TypeAlias = tuple[float, float, float]

BUILD: str
BUILDS: list[str]
PANEL_BYTES: int
SOURCE_BATCH: int
COLUMN_RUN: int

# rows.cpp: the matrix that the linear solvers read.
class Rows:
    @overload
    def __init__(self, dense: _Values, centre: _Floats, /) -> None: ...
    @overload
    def __init__(
        self, values: _Values, columns: _Ranks, starts: _Indices, width: int, /
    ) -> None: ...
    @overload
    def __init__(self, view: Rows, centre: _Floats, dense: _Indices, n_threads: int, /) -> None: ...
    @property
    def n_columns(self) -> int: ...
    def times(self, vector: _Floats, n_threads: int, /) -> _Floats: ...
    def combined(self, chosen: _Indices, table: _Floats, n_threads: int, /) -> _Floats: ...
    def gram_diagonal(self, chosen: _Indices, weights: _Floats, n_threads: int, /) -> _Floats: ...
    def gram_times(
        self, chosen: _Indices, weights: _Floats, vector: _Floats, n_threads: int, /
    ) -> _Floats: ...
    def squares(self) -> _Floats: ...

# packing.cpp: packed copies and samples of the rows.
def dense_layout(
    X: _Values, costs: _Floats, most_sparse: float, /
) -> tuple[_Floats, _Indices, float]: ...
def robust_centre(means: _Floats, sample: _Values, /) -> _Floats: ...
def importance_sample(rows: Rows, costs: _Floats, wanted: float, n_threads: int, /) -> _Floats: ...

# hessian.cpp: the Hessian from a table of curvatures.
def hessian(
    rows: Rows, chosen: _Indices, table: _Floats, n_boundaries: int, n_threads: int, /
) -> _Floats: ...
def completed_hessian(
    sums: _Floats, scale: float, corner: _Floats, diagonal: _Floats, /
) -> _Floats: ...

# margins.cpp: Newton's method for the hinge losses.
def margin_sweep(
    rows: Rows,
    ranks: _Ranks,
    costs: _Floats,
    reach: int,
    model: _Floats,
    ramp: _Ramp,
    factors: _Floats | None,
    n_threads: int,
) -> tuple[_Floats, _Floats]: ...
def curved_pairs(
    scores: _Floats, ranks: _Ranks, costs: _Floats, reach: int, thresholds: _Floats, ramp: _Ramp, /
) -> tuple[_Indices, _Floats, _Floats]: ...
def slopes_along(
    scores: _Floats,
    new_scores: _Floats,
    ranks: _Ranks,
    costs: _Floats,
    reach: int,
    thresholds: _Floats,
    moves: _Floats,
    ramp: _Ramp,
    t: float,
    n_threads: int,
    /,
) -> tuple[float, float]: ...
def pinned_thresholds(
    scores: _Floats, ranks: _Ranks, costs: _Floats, reach: int, thresholds: _Floats, ramp: _Ramp, /
) -> _Floats: ...

# logit.cpp: Newton's method for the cumulative logit.
def logit_sweep(
    rows: Rows, ranks: _Ranks, costs: _Floats, model: _Floats, n_threads: int, /
) -> tuple[_Floats, _Floats]: ...
def logit_row_terms(
    cuts: _Floats, ranks: NDArray[np.int32], scores: _Floats, costs: _Floats, /
) -> _Floats: ...
def logit_slopes(margins: _Floats, costs: _Floats) -> _Floats: ...
def logit_table(
    tails: _Floats, ranks: _Ranks, costs: _Floats, n_boundaries: int, floor: float, /
) -> tuple[_Indices, _Floats]: ...

# secants.cpp: BFGS corrections to a Cholesky factor.
class QuasiNewton:
    def __init__(self, upper: _Floats, /) -> None: ...
    def update(self, move: _Floats, change: _Floats, /) -> bool: ...
    def step(self, gradient: _Floats, /) -> _Floats: ...

# thresholds.cpp: the best thresholds for given scores.
def margin_loss(
    scores: _Floats,
    ranks: _Ranks,
    costs: _Floats,
    reach: int,
    thresholds: _Floats,
    is_squared: bool,
    /,
) -> float: ...
def level_totals(ranks: _Ranks, costs: _Floats, n_levels: int, /) -> _Floats: ...
def best_interval(
    scores: _Floats,
    ranks: _Ranks,
    costs: _Floats,
    reach: int,
    first: int,
    last: int,
    is_squared: bool,
    /,
) -> tuple[float, float]: ...

# coordinates.cpp: dual coordinate descent.
def visit_rows(
    rows: Rows,
    ranks: _Ranks,
    costs: _Floats,
    reach: int,
    visits: _Indices,
    squares: _Floats,
    proximity: float,
    is_squared: bool,
    alphas: _Floats,
    coef: _Floats,
    thresholds: _Floats,
    imbalance: _Floats,
    mus: _Floats,
    shrunk: NDArray[np.bool_],
) -> float: ...
def merged_columns(rows: Rows, /) -> tuple[_Floats, _Ranks, _Indices, _Indices, _Floats, int]: ...

# grouped.cpp: weights that are looked up by id.
def add_grouped_scores(
    codes: _Ranks, table: _Floats, places: _Ranks, coef: _Floats, scores: _Floats
) -> None: ...
def add_grouped_rows(
    codes: _Ranks, table: _Floats, places: _Ranks, by_row: _Floats, result: _Floats
) -> None: ...

# grids.cpp: values that are interpolated on a grid.
def grid_moments(
    first: _Values,
    second: _Values,
    residuals: _Floats,
    curvatures: _Floats,
    height: int,
    width: int,
    /,
) -> _Floats: ...
def add_grid(
    first: _Values,
    second: _Values,
    values: _Floats,
    curvatures: _Floats,
    scores: _Floats,
    residuals: _Floats,
) -> None: ...
def bin_sums(
    first: NDArray[np.int16],
    second: NDArray[np.int16],
    derivatives: _Values,
    height: int,
    width: int,
    /,
) -> _Floats: ...

# grouped.cpp: the loss of the model with grouped weights.
def squared_hinge_derivatives(
    scores: _Floats, ranks: _Ranks, costs: _Floats, thresholds: _Floats, /
) -> tuple[float, _Floats, _Floats, _Floats]: ...
def squared_hinge_curvature(
    scores: _Floats,
    changes: _Floats,
    ranks: _Ranks,
    costs: _Floats,
    thresholds: _Floats,
    moves: _Floats,
    /,
) -> float: ...

# textbook_smo.cpp: the baseline SimplifiedSMO.
def textbook_passes(
    rows: Rows,
    signs: _Floats,
    limits: _Floats,
    alphas: _Floats,
    coef: _Floats,
    bias: float,
    draws: _Indices,
    tol: float,
    quiet: int,
    max_passes: int,
) -> tuple[int, int, float]: ...

# tiles.cpp: kernel values and their sums.
class Formula(Enum):
    PRODUCT_EXP = 0
    MINIMUM_EXP = 1
    POWER = 2
    TANH = 3

class Targets32:
    @property
    def n_padded(self) -> int: ...

class Targets64:
    @property
    def n_padded(self) -> int: ...

class _Points:
    def __init__(
        self,
        formula: Formula,
        degree: int,
        entries: _Values,
        biases: _Values,
        width: int,
        columns: _Ranks,
        starts: _Indices,
        /,
    ) -> None: ...
    def targets(self, rows: _Indices, n_threads: int = 1) -> Targets32 | Targets64: ...
    def meet(
        self,
        sources: _Indices,
        weights: _Values | None,
        targets: Targets32 | Targets64,
        out: _Values,
        first: int,
        last: int,
        n_threads: int,
        is_mirrored: bool = False,
    ) -> None: ...

class Points32(_Points): ...
class Points64(_Points): ...

def scale_rows(
    X: _Values,
    centre: _Floats,
    scale: float,
    sums_squares: bool,
    out: _Values | None,
    n_threads: int,
) -> _Floats: ...
def add_to_cache(
    cache: _Values,
    rows: _Indices,
    places: _Indices,
    place_of: _Indices,
    first: int,
    last: int,
    computed: _Values,
    n_threads: int,
) -> None: ...
def gathered(matrix: _Values, places: _Indices, columns: _Indices, n_threads: int) -> _Values: ...
def gathered_sums(
    matrix: _Values, places: _Indices, weights: _Floats, n_threads: int
) -> _Floats: ...

# shapley.cpp: the Shapley values of a radial kernel.
def add_shapley_shares(
    factors: _Floats,
    means: _Floats,
    weights: _Floats,
    nodes: _Floats,
    node_weights: _Floats,
    n_short: int,
    reach: float,
    result: _Floats,
) -> None: ...

# curves.cpp: piecewise-linear curves.
def curve_heights(x: _Floats, knots: _Floats, values: _Floats) -> _Floats: ...

# csv_lines.cpp: texts and figures as lines of CSV.
def csv_lines(
    text: NDArray[np.uint8],
    starts: NDArray[Any],
    codes: NDArray[Any],
    figures: _Floats,
    is_figure: NDArray[np.bool_],
) -> NDArray[np.uint8]: ...

# selection.cpp and steps.cpp: SMO.
class ActivePairs:
    def __init__(
        self,
        starts: _Indices,
        rows: _Indices,
        betas: _Floats,
        ends: _Floats,
        mus: _Floats,
        scores: _Floats,
    ) -> None: ...
    def __len__(self) -> int: ...
    def check(self, n_threads: int, /) -> tuple[float, float, int]: ...
    def shrink(self) -> _Indices: ...
    def select(self, wanted: int, n_threads: int, /) -> _Indices: ...
    def step(
        self, block: _Values, enough: float, max_steps: int, /
    ) -> tuple[_Indices, _Floats, float, int]: ...
    def subproblem(self, wanted: int, n_threads: int, /) -> tuple[ActivePairs, _Indices]: ...
    def collect_changes(self) -> tuple[_Indices, _Floats]: ...
    def add_scores(self, changes: _Values, /) -> None: ...

# elimination.cpp: the sparse part of a factorisation that ends in a dense block.
class SparseColumns:
    def __init__(self, starts: _Indices, rows: _Indices, n_dense: int, /) -> None: ...
    def eliminate(self, matrix: _Floats) -> None: ...
    def invert(self, factors: _Floats) -> None: ...
    def solve_forward(self, factors: _Floats, vector: _Floats) -> None: ...
    def solve_backward(self, factors: _Floats, vector: _Floats) -> None: ...

# mixture.cpp: the learned kernel.
class Mixture64:
    def __init__(
        self, ranks: Any, values: Any, n_numbers: int, weights: Any, sizes: Any, /
    ) -> None: ...
    def fill(self, first: int, out: Any, n_threads: int) -> None: ...

class Mixture32(Mixture64):
    def moments(self, factors: Any, n_threads: int, /) -> NDArray[np.float64]: ...
