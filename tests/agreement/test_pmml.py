"""PMML gives a model's answers in JPMML. That is slow to run, so it gets few cells."""

from functools import partial

import pytest
from agreement.cells import Cell
from agreement.checking import ALLOWED_WARNINGS, Faults
from agreement.exports import run_pmml
from agreement.properties import exporting_keeps_the_reasons

pytestmark = ALLOWED_WARNINGS

CELLS = [
    ("scorecard", "two_levels", "cutoffs"),
    ("scorecard", "sampled_groups", "cost"),
    ("scorecard", "counts", "approve"),
    ("additive", "counts", "default"),
    ("linear", "ids_over_time", "cutoffs"),
    ("cloglog", "sampled_groups", "cost"),
    ("AutoOrdinal", "sampled_groups", "default"),
    ("OrdinalLogit", "counts", "cost"),
    ("logit", "moving_groups", "default"),
    ("mixed", "counts", "cutoffs"),
    ("cells", "two_levels", "default"),
    ("rbf", "sampled_groups", "default"),
]


@pytest.mark.parametrize(("learner", "situation", "decision"), CELLS)
def test_pmml_changes_nothing(learner, situation, decision, java, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell = Cell.of(learner, situation).fitted().deciding_by(decision)
    check = partial(exporting_keeps_the_reasons, suffix="pmml", run=partial(run_pmml, java))
    with Faults() as faults:
        faults.attempt("pmml", check, cell, decision)
