"""A cluster learns the model that one machine does, from all the rows, or refuses in words."""

import logging
import shlex
from dataclasses import replace

import numpy as np
import pytest
from agreement.cells import LEARNERS, Cell
from agreement.checking import ALLOWED_WARNINGS, Faults
from agreement.properties import true_mae
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import ordsvm
from ordsvm._dask.tables import sampling

# Training says which kernels a cluster approximates, and which methods it does without.
pytestmark = [
    ALLOWED_WARNINGS,
    pytest.mark.filterwarnings("ignore:An exact kernel fit .* landmarks"),
    pytest.mark.filterwarnings("ignore:On a cluster the search leaves out"),
]

# The learner, the situation and the number of rows. Kernels are slow, so they get few rows, and
# thresholds move only if many held-out rows support that.
CELLS = [
    ("auto", "two_levels", 450),
    ("linear", "ids_over_time", 900),
    ("logit", "moving_groups", 3000),
    ("logit", "sampled_groups", 900),
    ("additive", "moving_sampled_ids", 900),
    ("pairs", "counts", 900),
    ("ratings", "counts", 900),
    ("learned", "sampled_groups", 1800),
    ("learned", "counts", 1800),
    ("rbf", "counts", 360),
    ("scorecard", "two_levels", 900),
    ("cloglog", "counts", 900),
    ("formula", "counts", 900),
]


@pytest.fixture(scope="module")
def scheduler():
    """One worker in this process, which is quick to start."""
    cluster = LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster, set_as_default=False):
        yield cluster.scheduler_address


def command_line(situation):
    words = ["--target", "level", "--order", ",".join(situation.levels)]
    for name, value in situation.options.items():
        if name == "roles":
            words += ["--role", ",".join(f"{column}={role}" for column, role in value.items())]
        elif value is False:
            words.append(f"--no-{name}")
        else:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)


def is_the_model_of_one_machine(cell):
    """A named method searches only a sample, so one machine is given the C that it chose."""
    theirs, options = cell.model.training, dict(cell.situation.options)
    is_named = "method" in options
    if is_named and "C" in theirs:
        options["C"] = theirs["C"]
    model = ordsvm.train(cell.rows, "level", list(cell.situation.levels), **options)
    assert theirs["rows"] == model.training["rows"] == len(cell.rows)
    # `auto` may choose another method from the sample, but not one that is clearly worse.
    errors = [true_mae(x, cell.new_rows)[0] for x in (cell, replace(cell, model=model))]
    assert errors[0] < errors[1] + 0.05
    if is_named:
        scores = [x.latent_score(cell.new_rows) for x in (model, cell.model)]
        assert np.corrcoef(scores)[0, 1] > 0.95
        # It is a sum over the rows, so a fit to the sample alone would be a third short.
        # A learned kernel's is also divided by its noise, which the sample estimates.
        tolerance = 0.2 if theirs["method"] == "learned" else 0.1
        assert_allclose(theirs["objective"], model.training["objective"], rtol=tolerance)


@pytest.mark.parametrize(("learner", "situation", "n_rows"), CELLS)
def test_a_cluster_changes_nothing(learner, situation, n_rows, scheduler, command, monkeypatch):
    # With the usual sample of 10,000 rows, a smaller table would never reach the workers.
    monkeypatch.setattr(sampling, "SAMPLED_ROWS", n_rows * 2 // 3)

    def fit_on_the_cluster(rows, situation):
        rows.to_parquet("rows.parquet", row_group_size=n_rows // 3)
        line = f"fit rows.parquet {command_line(situation)} --scheduler {scheduler} -o model.ordsvm"
        try:
            command(line)
        except AssertionError as failure:  # The status was not 0, and this holds the message.
            raise ordsvm.InputError(str(failure)) from None
        return ordsvm.load("model.ordsvm"), None

    with Faults() as faults:
        cell = Cell.of(learner, situation, n_rows)
        cell = replace(cell, fit=fit_on_the_cluster, is_calibrated_on_sample=True)
        if cell := faults.attempt("cluster", Cell.fitted, cell):
            faults.attempt("one machine", is_the_model_of_one_machine, cell)
            faults.check_properties(cell, turn=list(LEARNERS).index(learner))
