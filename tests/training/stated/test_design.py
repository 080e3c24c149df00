"""Tests and intervals follow the design of a sample: its weights and its groups."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ordsvm

pytestmark = pytest.mark.filterwarnings("ignore:The model is a constant")


def fit(table, **options):
    return ordsvm.train(table, "y", C=np.inf, **options)


def schools(count, seed, kinds="abcd"):
    random, school = np.random.default_rng(seed), np.arange(count).repeat(40)
    latent = random.normal(size=count)[school] + random.logistic(size=len(school))
    kind = random.choice([*kinds], len(school))
    return pd.DataFrame({"kind": kind, "school": school, "y": np.digitize(latent, [-0.8, 0.8])})


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    y = np.digitize(x + random.logistic(size=400), [-1, 1])
    return pd.DataFrame({"x": x, "w": random.integers(800, 5000, 400), "y": y})


def test_whole_weights_of_people_need_their_kind_stated(people, command):
    people.to_csv("t.csv", index=False)
    line = "fit t.csv --target y --weight w -o m"
    assert "--weight-kind" in command(f"{line} --C inf", 2).err
    command(f"{line} --method linear --C 0.001")
    command(f"{line} --C inf --weight-kind sampling")
    scaled = fit(people.assign(w=people.w / 1000), weight="w")
    assert_allclose(
        ordsvm.load("m").coef_table().std_error, scaled.coef_table().std_error, rtol=1e-5
    )


def test_whole_weights_of_people_do_not_narrow_the_intervals_of_evaluate(people):
    model = fit(people.drop(columns="w"))
    scaled = model.evaluate(people.assign(w=people.w / 1000), weight="w")
    assert model.evaluate(people, weight="w") == pytest.approx(scaled)


@pytest.mark.parametrize("drop", [[], ["Type", "Cont"]])
def test_a_table_of_counts_has_the_errors_of_its_cases(data_dir, drop):
    table = pd.read_csv(data_dir / "survey/housing.csv")[["Sat", "Infl", "Type", "Cont", "Freq"]]
    table["y"] = table.pop("Sat").map({"Low": 0, "Medium": 1, "High": 2})
    model = fit(table, weight="Freq", drop=drop)
    cases = fit(table.loc[table.index.repeat(table.Freq)], drop=[*drop, "Freq"])
    assert_allclose(model.coef_table().std_error, cases.coef_table().std_error, rtol=1e-6)
    assert model.evaluate(table, weight="Freq", details=True)["weights"] == "counts"


def test_with_groups_tests_are_t_and_f():
    model = fit(schools(10, 0), group="school")
    table, (test,) = model.coef_table(), model.training["inference"]["column_tests"]
    law = stats.t(9, table.estimate, table.std_error)
    assert_allclose([table.low_95, table.high_95], law.interval(0.95))
    assert_allclose(table.p_value, 2 * np.minimum(law.cdf(0), law.sf(0)))
    effects, covariance = table.estimate[:3], np.array(table.attrs["covariance"])[:3, :3]
    f = effects @ np.linalg.solve(covariance, effects) * 7 / (3 * 9)
    assert (test["df"], test["df_denominator"]) == (3, 7)
    assert_allclose([test["statistic"], test["p_value"]], [f, stats.f.sf(f, 3, 7)])


def test_with_eight_groups_true_nulls_are_rejected_at_the_stated_rate(monkeypatch):
    monkeypatch.setattr("ordsvm._training.search.selection.splits", lambda *_, **__: [])
    p_values = []
    for seed in range(150):
        model = fit(schools(8, seed), group="school")
        tests = (model.training["inference"][x][0] for x in ("column_tests", "parallel_tests"))
        p_values.append([model.coef_table().p_value.iloc[0], *(x["p_value"] for x in tests)])
    assert_allclose(np.mean(np.array(p_values) < 0.1, axis=0), 0.1, atol=0.06)


def test_too_few_groups_are_named_and_give_no_p_value(command):
    schools(5, 0, "abcdef").to_csv("t.csv", index=False)
    said = command(
        "fit t.csv --target y --group school --C inf -o m --report r.html", may_warn=True
    )
    assert "5 groups are too few to test the effect of 'kind', or the parallel" in said.err
    for text in said.out, command("show m").out, Path("r.html").read_text():
        assert "too few groups" in " ".join(text.split())
        assert "t has 4 df" in " ".join(text.split())
    inference = ordsvm.load("m").training["inference"]
    assert {x["p_value"] for x in inference["column_tests"] + inference["parallel_tests"]} == {None}
