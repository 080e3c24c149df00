"""The solver for random intercepts, against R, against direct integration, and on hard rows.

clmm.json has the answers of `ordinal::clmm` 2022.11.16, with the mode of each factor's first group.
With one factor its compiled code swaps cloglog and loglog, so that model used `useMatrix = TRUE`.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm
from solvers.mixed_problems import MODELS, Stated, clustered_rows

from ordsvm import InputError, _native
from ordsvm._model.links import LINKS, Logit, cuts_around
from ordsvm._solvers.mixed.elimination import MOST_DENSE_GROUPS, Groups
from ordsvm._solvers.mixed.laplace import MarginalLoss
from ordsvm._solvers.mixed.likelihood import MixedDesign, MixedLikelihood
from ordsvm._solvers.problem import Problem

CLMM = json.loads(Path(__file__).with_name("clmm.json").read_text())
TABLE = clustered_rows()


def fit(model, table=TABLE, **options):
    return MixedLikelihood(*model.arguments(table), **options)


def balanced_rows(seed, deviation, slope=1.0):
    random = np.random.RandomState(seed)
    table = TABLE.assign(pupil=np.arange(len(TABLE)) % 60)
    latent = slope * table["x"] + random.logistic(size=len(table))
    latent += deviation * random.normal(size=60)[table["pupil"]]
    return table.assign(y=np.digitize(latent, np.quantile(latent, [0.25, 0.5, 0.75])))


@pytest.mark.parametrize("name", MODELS)
def test_the_fit_is_that_of_clmm(name):
    ours = fit(MODELS[name])
    assert ours.is_converged
    assert not ours.is_separated
    answers = {
        "loss": ours.loss,
        "fitted": ours.fitted,
        "errors": np.sqrt(ours.covariance.diagonal()),
        "deviations": ours.deviations,
        "modes": [modes[0] for modes in ours.modes],
        "mode_errors": [errors[0] for errors in ours.mode_errors],
    }
    for quantity, values in answers.items():
        assert_allclose(values, CLMM[name][quantity], 0, 1e-4, err_msg=quantity)


def test_two_levels_give_the_fit_of_glmer():
    """These are from lme4's glmer(binary ~ x + z + (1 | pupil), binomial, nAGQ = 15)."""
    ours = fit(Stated(("pupil",), n_points=15, target="binary"))
    assert_allclose(ours.loss, 362.135938, 0, 1e-4)
    assert_allclose(ours.parameters, [0.799614, -0.455253, -0.247283, 1.115247], 0, 1e-4)
    assert_allclose(np.sqrt(ours.covariance.diagonal()), [0.118775, 0.137983, 0.145704], 0, 1e-4)


@pytest.mark.parametrize("link", LINKS)
def test_quadrature_gives_the_integral(link):
    model = Stated(("pupil",), link, n_points=30, has_counts_and_offset=True)
    design, problem, _ = model.arguments(TABLE)
    slopes, thresholds, deviation = np.array([0.5, -0.2]), np.array([-1.0, 0.3, 1.2]), 0.8
    grid, spacing = np.linspace(-8, 8, 321, retstep=True)
    scores = design.X @ slopes + design.offsets + deviation * grid[:, None]
    logs = LINKS[link].log_between(*cuts_around(thresholds, problem.ranks, scores)) * problem.costs
    by_group = np.array([np.bincount(design.factors[0], by_row) for by_row in logs])
    integrals = logsumexp(by_group + norm.logpdf(grid)[:, None], axis=0) + np.log(spacing)
    marginal = MarginalLoss(design, problem, LINKS[link])
    point = marginal.at(np.r_[slopes, thresholds, deviation], 1e-14)
    assert_allclose(point.loss, -integrals.sum(), 0, 1e-5)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    ("factors", "n_points"), [(("pupil",), 3), (("rater", "school", "pupil", "item", "class"), 1)]
)
def test_the_gradient_is_exact(link, factors, n_points):
    model = Stated(factors, link, n_points, has_counts_and_offset=True)
    marginal = MarginalLoss(*model.arguments(TABLE))
    parameters = np.r_[0.5, -0.2, -1.0, 0.3, 1.2, [1.4, -0.5, 0.7, 0.05, 0.3][: len(factors)]]
    differences = [
        marginal.at(parameters + step, 1e-16).loss - marginal.at(parameters - step, 1e-16).loss
        for step in 1e-5 * np.eye(len(parameters))
    ]
    assert_allclose(marginal.at(parameters, 1e-16).gradient, np.divide(differences, 2e-5), 0, 1e-5)


def test_the_native_logit_is_the_general_one():
    design, problem, _ = MODELS["crossed, counts"].arguments(TABLE[:-1])
    native, general = (MixedLikelihood(design, problem, link) for link in (LINKS["logit"], Logit()))
    assert_allclose(native.parameters, general.parameters, 0, 1e-8)


def test_a_deviance_is_that_of_the_smaller_model():
    model = Stated(("pupil", "rater"))
    whole, slopes = fit(model), np.eye(5)[:2]
    smaller = [model._replace(columns=columns) for columns in [("z",), ("x",), ()]]
    smaller += [model._replace(factors=factors) for factors in [("rater",), ("pupil",)]]
    deviances = whole.deviances_without([slopes[:1], slopes[1:], slopes])
    deviances += whole.deviances_without_factors()
    assert_allclose(deviances, [2 * (fit(other).loss - whole.loss) for other in smaller], 0, 2e-3)


def test_dropping_the_only_factor_leaves_the_levels_shares():
    ours, counts = fit(MODELS["no slopes"]), np.bincount(TABLE["y"])
    null_loss = -counts @ np.log(counts / counts.sum())
    assert_allclose(ours.deviances_without_factors(), 2 * (null_loss - ours.loss), 0, 1e-3)


def test_a_deviation_of_zero_is_exact_and_returns_when_a_group_feature_is_dropped():
    # Every group has the same rows, but for a shift that `z` explains.
    group, row = np.divmod(np.arange(len(TABLE)), 10)
    table = TABLE.assign(pupil=group, z=group % 2, y=(row + 5 * (group % 2)) // 4)
    model = Stated(("pupil",), columns=("z",))
    ours = fit(model, table)
    assert ours.is_converged
    assert ours.is_zero.all()
    assert not np.any([*ours.deviations, *ours.modes[0], *ours.mode_errors[0]])
    assert np.isnan(ours.deviation_errors).all()
    assert ours.deviances_without_factors() == [0.0]
    smaller = fit(model._replace(columns=()), table)
    assert smaller.deviations[0] > 0.5
    deviances = ours.deviances_without([np.eye(4)[:1]])
    assert_allclose(deviances, 2 * (smaller.loss - ours.loss), 0, 1e-3)


@pytest.mark.parametrize("start", [None, [0.0, 0, -1, 0, 1, 0], [0.0, 0, 1, 0, -1, 1]])
@pytest.mark.parametrize("is_rough", [False, True])
def test_no_start_leaves_a_deviation_stuck_at_zero(start, is_rough):
    table, model = balanced_rows(0, deviation=1, slope=15), MODELS["one factor"]
    best = fit(model, table, start=np.array([15.0, 0, -10, 0, 10, 1]))
    assert best.deviations[0] > 0.5
    ours = fit(model, table, start=start and np.array(start), is_rough=is_rough)
    assert_allclose(ours.loss, best.loss, 0, 1e-2 if is_rough else 1e-7)


@pytest.mark.parametrize("link", LINKS)
def test_a_large_deviation_converges(link):
    ours = fit(Stated(("pupil",), link, n_points=9), balanced_rows(1, deviation=10))
    assert ours.is_converged
    assert not ours.is_separated
    assert 4 < ours.deviations[0] < 14


@pytest.mark.parametrize("link", LINKS)
def test_separation_is_found(link):
    table = TABLE.assign(z=(TABLE["y"] == 3) & (TABLE["count"] == 1))
    assert fit(Stated(("pupil",), link), table).is_separated


def test_nested_factors_need_no_dense_block():
    rows = np.arange(8 * MOST_DENSE_GROUPS)
    assert Groups([rows // 4, rows % 7, rows // 2, rows // 8], len(rows)).n_dense == 7


def test_too_many_crossed_groups_are_refused():
    rows = np.arange(3 * MOST_DENSE_GROUPS + 3)
    design = MixedDesign(np.empty((len(rows), 0)), None, [rows // 2, rows // 3])
    problem = Problem((rows % 2).astype(np.int32), np.ones(len(rows)), 2)
    with pytest.raises(InputError, match=r"5,001 groups are crossed .* the limit is 5,000"):
        MixedLikelihood(design, problem, LINKS["logit"])


def test_the_native_elimination_checks_its_arrays():
    with pytest.raises(ValueError, match="start on the diagonal"):
        _native.SparseColumns(np.array([0, 1]), np.array([1]), 1)
    unfilled = _native.SparseColumns(np.array([0, 3, 4]), np.array([0, 1, 2, 1]), 1)
    with pytest.raises(ValueError, match="another size"):
        unfilled.eliminate(np.ones(4))
    with pytest.raises(ValueError, match="lacks a filled entry"):
        unfilled.eliminate(np.ones(5))
