"""Every export gives the model's own answers, for each model and format in the matrix."""

import pytest
from export.matrix import MATRIX, RANKED_BY_HAND, case_named
from export.runners import exported_reasons, run_onnx, run_pmml, run_sas, run_sql
from numpy.testing import assert_allclose, assert_array_equal

# The rows are meant to hold missing values, unknown categories, far values and untidy spellings.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CELLS = [(name, target) for name, (targets, _) in MATRIX.items() for target in targets]


def run(case, target, request):
    """The columns that the export returns."""
    fitted = case.fitted.with_ranges(case.coverage, case.by_level)
    rows = case.rows if case.stored is None else case.stored
    if target == "onnx":
        return run_onnx(fitted, rows[: case.n_tidy])
    if target == "sas":
        return run_sas(fitted, rows, case.reasons)
    if target == "pmml":  # which gives reasons unasked
        return run_pmml(request.getfixturevalue("java"), fitted, rows)
    database = request.getfixturevalue("databases")(target.removeprefix("portable "))
    dialect = None if target.startswith("portable") else target
    found = run_sql(database, fitted, rows, dialect, case.reasons)
    if not (case.reasons or case.coverage or fitted.shifts or fitted.spread):
        assert list(found) == ["prediction", *fitted.probability_names, "score", *rows, "position"]
    if case.reasons and not fitted.policy.scaling:
        parts = found[[f"points_{name}" for name in fitted.names if f"points_{name}" in found]]
        assert_allclose(parts.sum(axis=1), found["score"], atol=1e-12)
    return found


@pytest.mark.parametrize(("name", "target"), CELLS)
def test_the_export_agrees_with_the_model(name, target, request):
    data_dir = request.getfixturevalue("data_dir") if name.startswith("data") else None
    case = case_named(name, data_dir)
    found, fitted = run(case, target, request), case.fitted
    answers = case.answers[: case.n_tidy] if target == "onnx" else case.answers

    assert found["prediction"].tolist() == answers["prediction"].tolist()
    assert_allclose(found["score"], answers["score"], rtol=1e-12, atol=case.tolerance)
    probabilities = found[fitted.probability_names], answers[fitted.probability_names]
    assert_allclose(*probabilities, atol=case.tolerance)
    if case.is_varied:
        assert answers["prediction"].nunique() > 1
        assert_allclose(*probabilities, rtol=1e-8)  # even the smallest keep their digits
    if case.coverage:
        assert_array_equal(found[["low", "high"]], answers[["low", "high"]])
    if fitted.policy.scaling:
        are_whole = fitted.points_scale.has_whole_terms
        assert_allclose(found["points"], answers["points"], rtol=0 if are_whole else 1e-12)
    if target == "onnx":
        return
    if fitted.shifts:
        thresholds = case.model.row_thresholds(case.rows)
        assert_allclose(found.filter(regex="^threshold_"), thresholds, atol=case.tolerance)
    if case.reasons:
        check_reasons(found, case)


def check_reasons(found, case):
    lines = case.reason_lines
    labels_by_stem = {"reason": lines.get("reason_code", lines.column)}
    if "reason_wording" in lines:
        labels_by_stem["reason_wording"] = lines.reason_wording
    ranks = lines.groupby("row").cumcount()
    for stem, labels in labels_by_stem.items():
        for rank in range(case.reasons.reasons):
            by_row = labels[ranks == rank].set_axis(lines.row[ranks == rank])
            expected = by_row.reindex(range(len(found))).fillna("").tolist()
            assert found[f"{stem}_{rank + 1}"].fillna("").str.strip().tolist() == expected


@pytest.mark.parametrize("name", [*RANKED_BY_HAND, "a hundred columns"])
def test_the_reasons_are_the_columns_that_do_most_harm(name):
    case = case_named(name)
    count, worse = case.reasons
    lines = case.model.explain(case.rows).pivot(index="row", columns="column")["contribution"]
    harms = lines[list(case.fitted.names)] * (-1 if worse == "low" else 1)
    expected = [
        row[row > 0].sort_values(ascending=False, kind="stable").index.tolist()[:count]
        for _, row in harms.iterrows()
    ]
    assert exported_reasons(run_sas(case.fitted, case.rows, case.reasons)) == expected


@pytest.mark.parametrize(
    "name",
    [
        "reasons of grids alone",
        "reasons of grids with curves and shifts",
        "stated: functions",
        "ordered columns",
    ],
)
def test_the_reasons_are_the_top_contributions(name):
    case = case_named(name)
    count, worse = case.reasons
    top = case.model.explain(case.rows, top=count, worse=worse).groupby("row")["column"].agg(list)
    reasons = case.reason_lines.groupby("row")["column"].agg(list)
    assert reasons[top.index].tolist() == top.tolist()
