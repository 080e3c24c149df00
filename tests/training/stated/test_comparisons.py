"""The null model, McFadden's R², and the tests between models. The values are from R's clm."""

import math
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ordsvm

ORDER = ["Too Little", "About Right", "Too Much"]
pytestmark = pytest.mark.filterwarnings("ignore:.*repeat an earlier row")


@pytest.fixture(scope="module")
def poll(data_dir):
    table = pd.read_csv(data_dir / "tables/survey.csv.gz")
    return table.assign(band=table.age // 20, w=0.5 + table.index % 7 / 4)


def fit(table, terms, **options):
    return ordsvm.train(table, order=ORDER, formula=f"poverty ~ {terms}", **options)


def last_cell(summary, title):
    return re.search(rf"^{title}  .* (\S+)$", str(summary), re.MULTILINE)[1]


@pytest.mark.parametrize(
    ("link", "distribution"),
    [
        ("logit", stats.logistic),
        ("probit", stats.norm),
        ("cloglog", stats.gumbel_l),
        ("loglog", stats.gumbel_r),
    ],
)
def test_the_null_model_gives_the_levels_shares(poll, link, distribution):
    counts = poll.poverty.value_counts()[ORDER].to_numpy()
    shares, model = counts / len(poll), fit(poll, "1", link=link)
    assert_allclose(model.coef_table().estimate, distribution.ppf(shares.cumsum()[:-1]), atol=1e-8)
    assert model.training["inference"]["log_likelihood"] == pytest.approx(counts @ np.log(shares))
    assert model.training["inference"]["pseudo_r2"] == 0
    for table, n_rows in (poll[:3], 3), ({"unused": 1}, 1), ([{}, {}], 2):
        assert_allclose(model.predict_proba(table), [shares] * n_rows)
    errors = model.predict_proba({}, intervals=True).std_error
    assert_allclose(errors, np.sqrt(shares * (1 - shares) / len(poll)), rtol=1e-6)


def test_the_null_model_is_an_ordinary_model(poll, command):
    poll[:300].to_csv("t.csv", index=False)
    order = ",".join(ORDER)
    command(f"fit t.csv --formula 'poverty ~ 1' --order '{order}' -o m --report fit.html")
    assert "R² is 0.0000" in " ".join(command("show m").out.split())
    assert len(command("predict m t.csv").out.splitlines()) == 301
    for line in "evaluate m t.csv", "drift m t.csv --by gender":
        command(f"{line} --report page.html")
    command("explain m t.csv")
    command("export m -o m.sql")
    model = ordsvm.load("m")
    with closing(sqlite3.connect(":memory:")) as database:
        poll[:2].to_sql("input", database)
        database.create_function("exp", 1, math.exp)
        exported = pd.read_sql(Path("m.sql").read_text(), database)
    assert_allclose(exported.filter(regex="^p_"), model.predict_proba(poll[:2]))
    assert model.importance(poll).empty
    with pytest.raises(ordsvm.InputError, match="no number or category"):
        model.marginal_effects(poll)


def test_the_null_model_takes_its_ranges_from_calibration_rows(poll):
    model = fit(poll[::2], "1")
    with pytest.raises(ordsvm.InputError, match=r"without any\. Give some"):
        model.predict_range({})
    ranges = model.configure(calibration=poll[1::2]).predict_range({}, coverage=0.7)
    assert ranges.iloc[0].tolist() == ORDER[:2]  # which hold 50% and 35% of the answers


def test_mcfaddens_r2_is_against_the_thresholds_and_offsets(poll):
    plain, with_offset = (
        fit(poll, "gender + age"),
        fit(poll, "gender + offset(age/100)", link="cloglog"),
    )
    assert plain.training["inference"]["pseudo_r2"] == pytest.approx(0.00781741154)
    assert with_offset.training["inference"]["pseudo_r2"] == pytest.approx(0.000398137547, 1e-5)
    assert "thresholds and offsets alone" in with_offset.summary().to_markdown()
    sampled = fit(poll, "gender", weight="w")
    assert "pseudo_r2" not in sampled.training["inference"]
    assert "McFadden" not in str(sampled.summary())


@pytest.mark.parametrize(
    ("small", "large", "options", "statistic", "df"),
    [
        ("1", "gender + age", {}, 83.961943, 2),
        ("age", "ns(age, df=3)", {}, 14.2311133, 2),
        ("band", "C(band)", {}, 20.1601301, 3),
        ("age + I(age^2)", "poly(age, 3)", {}, 10.7269102, 1),
        ("gender + age", "age * gender", {}, 0.0539460, 1),
        ("offset(age/100)", "age", {}, 4.3513422, 1),
        ("age + country", "age", {"nominal": ["country"]}, 363.936275, 3),
        ("age + gender", "age + gender", {"scale": ["gender"]}, 2.7549125, 1),
    ],
)
def test_nested_models_are_tested_as_by_anova(poll, small, large, options, statistic, df):
    first, second = fit(poll, small), fit(poll[::-1], large, **options)
    for summary in first.summary(second), second.summary(first):
        assert last_cell(summary, "Likelihood ratio χ²") == f"{statistic:.2f}"
        assert last_cell(summary, "df") == str(df)
        p_value = float(last_cell(summary, "p").lstrip("<"))
        assert p_value == pytest.approx(stats.chi2.sf(statistic, df), abs=1e-4)


def test_other_models_get_a_reason_and_no_test(poll):
    table = poll[::4]
    base = fit(table, "ns(age, df=3)")
    others = [
        ("neither is nested", fit(table, "ns(age, df=4)")),
        ("neither is nested", fit(table, "age + country")),
        ("neither is nested", fit(table, "1", nominal=["age"], scale=["gender"])),
        ("neither is nested", fit(table, "ns(age, df=3) + gender + offset(band)")),
        ("the same model", base),
        ("links differ", fit(table, "age", link="probit")),
        ("different rows", fit(table[1:], "age")),
        ("different rows", fit(table.assign(age=table.age.to_numpy()[::-1]), "age")),
        ("robust or clustered", fit(table, "age", weight="w")),
    ]
    for reason, other in others:
        text = " ".join(str(base.summary(other)).split())
        assert reason in text
        assert "Tested against" not in text


def test_a_model_is_tested_against_the_nearest_that_allows_it(poll):
    counts = poll.groupby(["poverty", "gender"]).size().reset_index(name="n")
    null, by_age = fit(poll, "1"), fit(poll, "age")
    summary = null.summary(by_age, fit(counts, "gender", weight="n"), names=["Null", "A", "B"])
    assert re.search(r"Tested against +Null +Null\n", str(summary))
    assert r"Likelihood ratio $\chi$$^2$ &" in summary.to_latex()
