"""Formulas as users type them: their faults, their models' files and exports, and their tables."""

import json
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import ordsvm


def drawn(n=400, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.uniform(18, 80, n).round(1),
            "net pay": random.lognormal(7, 0.5, n).round(),
            "area": random.choice(["North", "South", "West"], n),
            "has.car": random.choice(["no", "yes"], n),
            "wave": random.choice([2, 9, 10], n),
        }
    )
    latent = (table.age - 50) / 10 * np.where(table.area == "South", -1, 1)
    return table.assign(y=np.digitize(latent + random.logistic(size=n), [-1, 1]))


TABLE = drawn()


@cache
def stated(formula="y ~ area * age", **options):
    return ordsvm.train(TABLE, formula=formula, **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ area + agee", "no column 'agee'.*character 12 .*Did you mean 'age'"),
        ("y ~ area + ns(log(aeg), df=2)", "no column 'aeg'.*character 19 "),
        ("y ~ . - wve", "no column 'wve'.*character 9 "),
        ("y ~ area + lgo(age)", "no function 'lgo', at character 12 .*Did you mean 'log'"),
        ("y ~ ns(sqr(age))", "no function 'sqr', at character 8 "),
        ("y ~ net pay", "backticks"),
        ("y ~ (age + area", "Cannot read the formula"),
        ("y ~ age | area", "Cannot read the formula"),
        ("y ~ ns(age, dof=3)", "ns takes one column, then df"),
        ("y ~ ns(age, df=0)", "df must be a whole number"),
        ("y ~ ns(wave, df=9)", "knots.*fall together"),
        ("y ~ poly(wave, 3)", "number of distinct values"),
        ("y ~ log(age / wave)", "takes one column"),
        ("y ~ log(area)", "'area'.*is read as category"),
        ("y ~ log(age - 20)", r"row.* leaves log\(age - 20\) undefined"),
        ("y ~ C(area, ref='East')", "must be one of 'North', 'South', 'West'"),
        ("y ~ area:offset(age)", "part of an interaction"),
        ("y ~ y + age", "target 'y' cannot"),
        ("log(y) ~ age", "must be one column"),
        ("~ age", "Name the target"),
        ("y ~ " + "*".join("abcdefghijklmnopqrst"), "too many interactions"),
        ("y ~ (age + area)^wave", "must be a whole number"),
        ("y ~ poly(age, wave, degree=2)", "poly takes one column"),
        ("y ~ log(age, 1)", "base of a logarithm"),
        ("y ~ I(age * 'a')", "must be numbers"),
        ("y ~ log(net pay)", "backticks"),
        ("y ~ log(age", "character 8: this bracket is never closed"),
        ("y ~ age +", "ends before"),
        ("y ~ 2:age", "Cannot read"),
        ("", "A formula is text"),
    ],
)
def test_a_fault_is_named(formula, message):
    with pytest.raises(ordsvm.InputError, match=message):
        stated(formula)


@pytest.mark.parametrize(
    "code",
    ["open('ran', 'w')", "{open('ran', 'w')}", "log(__import__('os').mkdir('ran'))", "age.sum()"],
)
def test_a_formula_is_never_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for options in {"formula": f"y ~ {code}"}, {"formula": "y ~ age", "scale": f"~ {code}"}:
        with pytest.raises(ordsvm.InputError):
            ordsvm.train(TABLE, **options)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "rbf"}, "formula is for the methods linear, logit"),
        ({"method": "linear", "scale": "age"}, "scale is for the methods logit"),
        ({"increasing": "age"}, "combined with increasing"),
        ({"nominal": "area", "parallel": True}, "forbids"),
        ({"nominal": "arae"}, "no column 'arae', which is named in nominal. Did you mean 'area'"),
        ({"target": "wave"}, "the formula's is 'y'"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ordsvm.InputError, match=message):
        stated(**options)


def test_names_and_operators_have_their_meaning_in_r():
    def terms(formula):
        return stated(formula).coef_table().index.tolist()[:-2]

    assert terms("y ~ . - Area - `net pay`") == ["age", "has.car=yes", "wave"]
    assert terms("Y ~ age:has.car + log(`net pay`)") == [
        "log(net pay)",
        "age:has.car=no",
        "age:has.car=yes",
    ]
    assert terms("y ~ C(wave) + relevel(area, ref='west')") == [
        *("wave=9", "wave=10", "area=North", "area=South")
    ]
    assert stated("y ~ age").columns == ["age"]
    plain = ordsvm.train(TABLE, "y", C=np.inf).coef_table()
    pd.testing.assert_frame_equal(stated("y ~ .").coef_table(), plain)
    with pytest.warns(UserWarning, match="intercept"):
        assert terms("y ~ age - 1") == ["age"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("age %in% area", "age:area"),
        ("wave + age %in% (area + has.car)", "wave + age:area:has.car"),
        ("wave * age %in% area", "wave + age:area + wave:age:area"),
        ("area / age", "area + area:age"),
        ("(age + area + wave)^40", "age * area * wave"),
        ("(age + area + wave)^2 - area:wave", "age * area + age * wave"),
        ("-wave + age", "age"),
        ("age + as.factor(wave)", "age + C(wave)"),
        ('relevel(factor(area), ref="West")', "C(area, ref='West')"),
        ("relevel(as.factor(wave), '9')", "C(wave, ref=9)"),
        ("log(age, 2)", "log2(age)"),
        ("log(age, base = 10)", "log10(age)"),
        ("splines::ns(age, 3L)", "ns(age, df=3)"),
        ("stats::poly(age, 2, raw = TRUE)", "age + I(age^2)"),
        ("log(in.come) + I(lambda^2)", "log(age) + {wave**2}"),
    ],
)
def test_a_formula_is_read_as_in_r(typed, meant):
    table = TABLE.assign(**{"in.come": TABLE.age, "lambda": TABLE.wave})
    ours, expected = (ordsvm.train(table, formula=f"y ~ {x}").coef_table() for x in (typed, meant))
    assert_allclose(np.sort(ours.estimate), np.sort(expected.estimate), atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "message"),
    [("*".join(f"x{j}" for j in range(11)), "2,047 terms"), (".^4", "1,470 terms")],
)
def test_too_many_terms_are_counted(formula, message):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 14))).add_prefix("x")
    with pytest.raises(ordsvm.InputError, match=message):
        ordsvm.train(table.assign(y=TABLE.y), formula=f"y ~ {formula}")


@pytest.mark.parametrize("method", ["logit", "linear"])
def test_a_penalised_formula_may_have_over_a_thousand_features(method):
    shop, product = np.random.default_rng(0).integers(33, size=(2, len(TABLE)))
    table, formula = TABLE.assign(shop=shop, product=product), "y ~ area * age"
    wide = f"{formula} + C(shop) * C(product) + age:C(shop)"
    model = ordsvm.train(table, formula=wide, method=method, C=1)
    assert np.corrcoef(model.latent_score(table), stated().latent_score(table))[0, 1] > 0.5


def test_a_named_column_is_kept_and_the_others_are_not_read():
    table = TABLE.assign(id=TABLE.index, note=["1,5", "2.5 kg", "x", "3 m"] * 100)
    assert ordsvm.train(table, formula="y ~ id + age").columns == ["age", "id"]


def test_empty_cells_repeats_and_separation_are_named():
    table = TABLE.query("not (area == 'North' and `has.car` == 'yes')")
    with (
        pytest.warns(UserWarning, match="empty cells.*area=North:has.car=yes"),
        pytest.warns(UserWarning, match="collinear.*'area=West:has.car=yes'"),
    ):
        model = ordsvm.train(table, formula="y ~ area * has.car + age")
    effects = model.marginal_effects(table)
    assert effects.estimate.notna().tolist() == (effects.column == "age").tolist()
    with pytest.warns(UserWarning, match=r"collinear.*'poly\(age, 2\)\[1\]'"):
        stated("y ~ age + poly(age, 2)")
    without_top = TABLE.query("not (area == 'West' and y == 2)")
    with pytest.warns(UserWarning, match=r"Separation: '1\|2: area=West' tell"):
        model = ordsvm.train(without_top, formula="y ~ age", nominal="area")
    assert model.coef_table().std_error.isna().sum() == 1
    all_in_the_middle = TABLE.query("area != 'West' or y == 1")
    with pytest.warns(UserWarning, match="Separation: .*'scale: area=West'"):
        ordsvm.train(all_in_the_middle, formula="y ~ wave", scale="area")


@pytest.mark.parametrize(
    "options",
    [
        {"method": "linear"},
        {"loss": "hinge"},
        {"C": 1},
        {"method": "logit", "link": "probit"},
        {"method": "linear", "parallel": False},
        {"C": 100, "nominal": "has.car", "scale": "wave"},
    ],
    ids=str,
)
def test_a_formula_serves_the_svms_and_a_penalty(options):
    model, new = stated(**options), drawn(2000, 1)
    assert "inference" not in model.training
    ours, best = (x.evaluate(new)["ranked_probability_score"] for x in (model, stated()))
    assert (
        ours
        < 1.04 * best
        < 0.8 * stated("y ~ area + age").evaluate(new)["ranked_probability_score"]
    )


def test_levels_without_rows_leave_the_estimates_alone():
    options = {"formula": "y ~ age", "nominal": "area", "scale": "has.car"}
    model = ordsvm.train(TABLE, order=[-1, 0, 1, 1.5, 2, 3], **options)
    expected = stated(**options)
    assert_allclose(model.coef_table().estimate, expected.coef_table().estimate)
    assert_allclose(
        model.predict_proba(TABLE)[[0, 1, 2]], expected.predict_proba(TABLE), atol=1e-12
    )


def test_it_is_an_argument_of_the_classifier():
    X, y = TABLE.drop(columns="y"), TABLE.y
    plain, crossed = (
        cross_val_score(ordsvm.AutoOrdinal(formula=x), X, y.to_numpy(), cv=2).mean()
        for x in ("~ area + age", "level ~ area * age")
    )
    assert crossed > plain + 0.05


def test_a_value_or_category_that_the_model_cannot_take_is_refused():
    with pytest.raises(ordsvm.InputError, match=r"leaves log\(age\) undefined"):
        stated("y ~ sqrt(age + 9) + log(age)").predict({"age": 0})
    with (
        pytest.warns(UserWarning, match="does not know"),
        pytest.raises(ValueError, match="'east'"),
    ):
        stated().predict_proba({"age": 30, "area": "East"}, intervals=True)


def test_explanations_are_shapley_values():
    model, rows = stated("y ~ area * age * has.car"), TABLE[:3]
    lines = model.explain(rows).pivot(index="row", columns="column", values="contribution")
    others = TABLE[["area"]].merge(pd.DataFrame({"age": [TABLE.age.mean()]}), how="cross")
    others = others.merge(TABLE[["has.car"]], how="cross").value_counts(normalize=True)

    def value(row, known):
        table = others.index.to_frame(index=False).assign(**row[known])
        return model.latent_score(table) @ others

    orders = [([], 1 / 3), (["area"], 1 / 6), (["has.car"], 1 / 6), (["area", "has.car"], 1 / 3)]
    for label, row in rows.iterrows():
        share = sum((value(row, [*known, "age"]) - value(row, known)) * x for known, x in orders)
        assert lines.age[label] == pytest.approx(share)


def test_tables_for_a_paper_keep_text_as_text():
    name = r"z_b & <i>50%</i> | $x$ \y"
    table = TABLE.replace({"area": {"South": name}})
    first, second = (ordsvm.train(table, formula=x) for x in ("y ~ area", "y ~ area * age"))
    both = first.summary(second, names=["plain", "#2"])
    assert f"area={name}:age" in str(both)
    assert r"area=z\_b \& \<i\>50%\</i\> \| \$x\$ \\y:age |  | " in both.to_markdown()
    assert r"z\_b \& \textless{}i\textgreater{}50\%" in both.to_latex()
    assert {x.replace(r"\&", "").count("&") for x in both.to_latex().splitlines()} == {0, 2}
    assert "<i>" not in both._repr_html_() + second.summary()._repr_html_()
    line = second.coef_table().loc["age"]
    assert f"{line.estimate:.3f}*** ({line.std_error:.3f})" in str(both)


def test_the_commands(command):
    TABLE.to_csv("t.csv", index=False)
    printed = command(
        "fit t.csv --formula 'y ~ area * age' --scale has.car -o a --report a.html"
    ).out
    assert "scale: has.car=yes" in printed
    assert "area=South:age" in Path("a.html").read_text(encoding="utf-8")
    command("fit t.csv --target y --nominal area,has.car --scale 'ns(age, df=2)' -o b")
    assert command("show a").out.startswith(f"{ordsvm.load('a').summary()}\n\nNext")
    assert "| Term | a | b |" in command("show a b --format markdown --reference area=West").out
    assert "South - North" in command("show a --effects t.csv").out
    assert len(json.loads(command("show b --profiles t.csv --json").out)["profiles"]) == 1200
    assert "--target" in command("fit t.csv -o a", 2).err

    printed = command("fit t.csv --target y --method logit --link probit --drop wave -o c").out
    (line,) = (
        x for x in printed.replace("\\\n", "").splitlines() if x.startswith("  ordsvm fit t.csv")
    )
    assert "Tests of each term" in command(shlex.join(shlex.split(line)[1:])).out
    estimated = ordsvm.load("estimates.ordsvm")
    assert (estimated.columns, estimated.training["link"]) == (ordsvm.load("c").columns, "probit")
