"""The matrix of models and formats: each model, rows to score, and where its export is run."""

import unicodedata
import warnings
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import combinations, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pytest
from applicants import OPTIONS, applicants
from export import linear_cases as cases
from export.linear_cases import category, frame_of, model_of, number
from export.runners import (
    Reasons,
)
from moving import moving_parts, rows_of, with_its_columns
from scipy import sparse

from benchmarks.tables import TABLES, TARGET, split
from ordsvm import Model, load, train
from ordsvm._columns.training_table import read_dataset
from ordsvm._columns.transforms import Missing, Standardize
from ordsvm._model.terms import Grid
from ordsvm._model.terms.joint import Axis
from ordsvm._model.terms.kernel import KernelSum, Support
from ordsvm._training.families.kernel import KernelCandidate
from ordsvm._training.families.rows import Rows
from ordsvm._training.families.settings import Settings
from ordsvm._training.search.final_fit import fit_choice
from ordsvm._training.search.selection import Choice

# A database runs the query for its own dialect or, if "portable", the one for all three.
DIALECTS = ("sqlite", "duckdb", "postgres")
PORTABLE = tuple(f"portable {name}" for name in DIALECTS)
SQL = (*DIALECTS, *PORTABLE)
WITH_REASONS = (*DIALECTS, "sas")
USUAL = (*DIALECTS, "sas", "onnx")


@dataclass
class Case:
    """The model is given `rows`. So is an export, unless they are `stored` otherwise."""

    fitted: Any
    rows: pd.DataFrame
    reasons: Reasons | None = None
    stored: pd.DataFrame | None = None
    n_tidy: int | None = None  # ONNX cannot tidy text, so it is given only these first rows
    coverage: float | None = None
    by_level: bool = False
    tolerance: float = 1e-10
    is_varied: bool = False  # whether the rows must get several levels, as a check on the case

    @cached_property
    def model(self):
        return Model(self.fitted)

    @cached_property
    def answers(self):
        """The model's own, under the names that an export gives them."""
        model, rows = self.model, self.rows
        answers = pd.DataFrame(model.predict_proba(rows).to_numpy())
        answers.columns = self.fitted.probability_names
        answers["prediction"] = model.predict(rows).tolist()
        answers["score"] = np.asarray(model.latent_score(rows))
        if self.fitted.policy.scaling:
            answers["points"] = np.asarray(model.points(rows))
        if self.coverage:
            ranges = model.predict_range(rows, self.coverage, by_level=self.by_level)
            answers[["low", "high"]] = np.asarray(ranges)
        return answers

    @cached_property
    def reason_lines(self):
        return self.model.explain(self.rows, reasons=self.reasons.reasons, worse=self.reasons.worse)


# By name: the places where the export is run, and the function that builds the case.
MATRIX = {}


def add(name, targets, build, *arguments, **options):
    MATRIX[name] = targets, partial(build, *arguments, **options)


_built = {}


def case_named(name, data_dir=None):
    """A case is built once, for all its targets. Those of real data need `data_dir`."""
    if name not in _built:
        _, build = MATRIX[name]
        _built[name] = build() if data_dir is None else build(data_dir=data_dir)
    return _built[name]


def saved_and_loaded(model):
    with TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        return load(Path(folder, "model"))


# Awkward values and names, under random weights


def hand_built(build, reasons=None, **options):
    return Case(*build(), reasons, **options)


for build in cases.numbers, cases.curves, cases.split_terms:
    add(build.__name__, (*SQL, "sas", "onnx"), hand_built, build)
for build in cases.odd_texts, cases.codes:
    add(build.__name__, (*SQL, "sas"), hand_built, build)
add("dates", USUAL, hand_built, cases.dates, tolerance=1e-8)

RANKED_BY_HAND = {
    "ties toward low": (cases.ties, Reasons(3, "low")),
    "ties toward high": (cases.ties, Reasons(3, "high")),
    "more reasons than columns": (cases.split_terms, Reasons(3, "low")),
    "reasons with odd names": (cases.odd_texts, Reasons(2, "high")),
    "reasons of curves": (cases.curves, Reasons(4, "low")),
}
for name, arguments in RANKED_BY_HAND.items():
    add(name, (*SQL, "sas"), hand_built, *arguments)
add("a hundred columns", DIALECTS, hand_built, partial(cases.curves, 100), Reasons(4, "high"))


# Grids

grid_random, N_GRID_ROWS = np.random.default_rng(0), 60
TOWN, SHOP = category("town", ["Ayr", "O'Neil", ""]), category("shop", ["a", "b"])
PLAIN = model_of(
    number("x"), number("z"), ("date", Standardize("day", 0.0, 1e4), Missing("day")), TOWN, SHOP
)
GRID_ROWS = pd.DataFrame(
    {
        "x": grid_random.choice([-9, -1, 0, 0.3, 1.7, 2, 9, np.nan], N_GRID_ROWS),
        "z": grid_random.normal(size=N_GRID_ROWS),
        "day": np.datetime64("1969-06-01", "s")
        + grid_random.integers(9000, size=N_GRID_ROWS).astype("m8[h]"),
        "town": grid_random.choice(["Ayr", "AYR", "O'Neil", "Cork", None], N_GRID_ROWS),
        "shop": grid_random.choice(["a", "b", "c"], N_GRID_ROWS),
    }
)
GRID_ROWS.loc[::7, "day"] = None


def axis(transform, knots=None, steps=1, period=None):
    size = transform.width + 1 if knots is None else (len(knots) - 1) * steps + 2
    knots = None if knots is None else np.array(knots, float)
    return Axis(transform, grid_random.dirichlet(np.ones(size)), knots, steps, period)


def grid(*axes):
    table = grid_random.normal(size=[x.size for x in axes])
    mean = axes[0].shares @ (table @ axes[1].shares if len(axes) > 1 else table)
    return Grid(axes, table.ravel(), float(mean))


X, Z = axis(Missing("x"), [-1, 0, 2]), axis(Missing("z"), [-1, 0.5, 1], steps=2)
WEEK, DAYS = axis(Missing("day"), range(7), period=7.0), axis(Missing("day"), [-200, 100], 300)
TOWNS, SHOPS, POINT = axis(TOWN[1]), axis(SHOP[1]), axis(Missing("x"), [1])
LAYOUTS = (X, Z), (TOWNS, X), (Z, SHOPS), (TOWNS, SHOPS), (WEEK, DAYS), (DAYS,), (POINT, WEEK)
GRIDS = tuple(grid(*axes) for axes in LAYOUTS)
SHIFTS = tuple(tuple(grid(*axes) for axes in LAYOUTS[:3]) for _ in range(2))


def with_grids(terms, shifts, reasons):
    # After a model is saved, no two of its terms share an axis.
    fitted = saved_and_loaded(Model(replace(PLAIN, terms=terms, shifts=shifts)))._fitted
    return Case(fitted, GRID_ROWS, reasons, tolerance=1e-8)


for name, arguments in {
    "grids alone": (GRIDS, ()),
    "grids with curves and shifts": (PLAIN.terms + GRIDS, SHIFTS),
}.items():
    add(name, USUAL, with_grids, *arguments, None)
    add(f"reasons of {name}", WITH_REASONS, with_grids, *arguments, Reasons(1, "low"))


def more_grids_than_sqlite_can_join():
    names = [f"x{place}" for place in range(12)]
    pairs = combinations([axis(Missing(name), [-1, 1]) for name in names], 2)
    fitted = replace(model_of(*map(number, names)), terms=tuple(grid(*axes) for axes in pairs))
    return Case(fitted, pd.DataFrame(grid_random.normal(size=(5, 12)), columns=names))


add("more grids than SQLite can join", PORTABLE, more_grids_than_sqlite_can_join)


# Thresholds and a spread that move with the row

ALL_MOVING = moving_parts(0)
MOVING = {
    "both": ALL_MOVING,
    "probit": moving_parts(1, n_levels=3),
    "shifts": moving_parts(2, spread=False),
    "spread": moving_parts(3, shifts=False),
    "two levels": moving_parts(4, n_levels=2),
    "empty sums": with_its_columns(
        replace(ALL_MOVING, terms=(), shifts=((), *ALL_MOVING.shifts[1:]))
    ),
}
MOVING_ROWS = rows_of(0)
DECIDED = {
    "crossing shifts": ("both", "low", None),
    "shifts under a cost": ("shifts", "high", "zero_one"),
    "spread under a cost": ("spread", "high", np.triu(np.full((4, 4), 5), 1) + np.tri(4, k=-1)),
    "two levels under a cost": ("two levels", "low", [[0, 9], [1, 0]]),
}
MOVING_ROWS.loc[:1, "vague"] = 1e9, -1e9


def decided(name, worse, cost):
    model = Model(MOVING[name]) if cost is None else Model(MOVING[name]).configure(cost=cost)
    return Case(model._fitted, MOVING_ROWS, Reasons(2, worse))


for name, fitted in MOVING.items():
    add(f"moving: {name}", (*SQL, "sas", "onnx"), Case, fitted, MOVING_ROWS)
for name, arguments in DECIDED.items():
    add(f"reasons of {name}", (*SQL, "sas"), decided, *arguments)
add("moving kernels", ["onnx"], lambda: Case(moving_parts(0, n_support=2000), MOVING_ROWS))


# Models that a formula states


def drawn(n, seed, shops):
    random = np.random.default_rng(seed)
    x, z = random.lognormal(size=n), random.normal(size=n) * (1 + seed)
    table = pd.DataFrame({"x": x, "z": np.where(random.random(n) < 0.1, np.nan, z)})
    table["day"] = np.datetime64("2020-01-01", "s") + random.integers(900, size=n).astype("m8[D]")
    table["town"], table["shop"] = (
        random.choice(["Ayr", "O'Neil", None], n),
        random.choice(shops, n),
    )
    return table.assign(y=np.digitize(np.log(x) + random.logistic(size=n), [-1, 0, 1]))


STATED_ROWS = drawn(40, 1, [*"abc"]).drop(columns="y")
STATED = {
    "functions": {"formula": "y ~ ns(log(x), df=3) + bs(z, df=4) + I(1 / (x + 1)^0.5) + shop"},
    "crossed": {"formula": "y ~ town * shop * poly(z, 2) + sqrt(x):x + day:shop + offset(x / 9)"},
    "moving": {
        "formula": "y ~ shop * abs(z)",
        "nominal": ["town", "log(x)"],
        "scale": "~ shop * exp(-x)",
        "link": "cloglog",
    },
    "penalised": {"formula": "y ~ town * shop * poly(z, 2) + sqrt(x):x", "C": 100},
    "spread": {"formula": "y ~ x", "scale": "z", "link": "loglog"},
}
STATED_ROWS.loc[::9, "x"] = np.nan


@cache
def stated_model(name):
    return train(drawn(500, 0, [*"ab"]), **STATED[name])


def stated(name):
    reasons = Reasons(1, "low") if name == "functions" else None
    return Case(stated_model(name)._fitted, STATED_ROWS, reasons, tolerance=1e-8)


def far_values(link):
    """PostgreSQL would stop if a product or a function of these underflowed."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 3)), columns=[*"abc"])
    table["y"] = np.digitize(table.sum(axis=1) + random.logistic(size=300), [-1, 1])
    model = train(table, formula="y ~ exp(a) * exp(b) + c + I(c^2)", link=link)
    rows = {
        "a": [-999, -400, -730, 0, 0, 0],
        "b": [0, -400, 0, 0, 0, 0],
        "c": [0, 0, 0, 1e-200, 1e19, 1e100],
    }
    return Case(model.configure(cost="balanced")._fitted, pd.DataFrame(rows, dtype=float))


for name in STATED:
    add(f"stated: {name}", USUAL, stated, name)
for link in "logit", "probit", "cloglog", "loglog":
    add(f"far values: {link}", SQL, far_values, link)


# Random intercepts


def grouped(n, seed):
    """A later seed brings new groups, and new combinations of known ones."""
    random = np.random.default_rng(seed)
    school, room, year = (random.integers(size + seed, size=n) for size in (12, 9, 8))
    score = np.sin(school) + np.cos(school * room) + np.sin(3 * year) + random.logistic(size=n)
    table = pd.DataFrame({"x": random.normal(size=n), "school": [f"O'Neil {k}" for k in school]})
    table["day"] = np.datetime64("2024-01-01", "s") + room.astype("m8[D]")
    return table.assign(room=room, year=2010.0 + year, y=np.digitize(score + table.x, [-1, 1]))


def with_random_intercepts(formula, reasons):
    model, rows = train(grouped(400, 0), formula=formula), grouped(80, 1).drop(columns="y")
    rows.loc[::7, "school"], rows.loc[::9, "year"] = None, np.nan
    model = model.configure(worse="low") if reasons else model
    stored = rows.assign(day=rows.day.dt.strftime("%Y-%m-%d"))
    fitted = saved_and_loaded(model)._fitted
    return Case(fitted, rows, reasons, stored, tolerance=1e-8, is_varied=True)


for name, arguments in {
    "crossed": ("y ~ x + year + (1 | school) + (1 | year)", Reasons(2, None)),
    "days": ("y ~ x + (1 | school:day)", None),
    "nested": ("y ~ x + year + (1 | school/room) + (1 | year:school)", None),
}.items():
    add(
        f"random intercepts: {name}",
        (*SQL, "sas", "onnx", "pmml"),
        with_random_intercepts,
        *arguments,
    )


# Stored cut-offs, costs, points and codes of reasons

REASONS = {"income": ("R1", "It's <low>"), "age": "R2"}
COST = np.array([[0, 1, 2, 99], [4, 0, 1, 99], [8, 4, 0, 99], [12, 8, 4, 99]])
# The levels, the options of training, and what is stored.
POLICIES = {
    "card": (
        2,
        {"bins": {"noise": [-0.3, 0.7]}},
        {"worse": "high", "cutoffs": 530, "reasons": REASONS},
    ),
    "strict card": (2, {}, {"worse": "high", "cutoffs": 610, "reasons": REASONS}),
    "rising card": (4, {}, {"worse": "low", "base_odds": 1}),
    "card with a cost": (4, {}, {"worse": "high", "cost": COST}),
    "curves": (
        4,
        {"method": "additive", "C": 1, "drop": ["opened"]},
        {"worse": "high", "pdo": 20, "cost": "zero_one", "reasons": REASONS},
    ),
    "moving": (4, {"method": "logit", "nominal": "age"}, {"worse": "low", "cost": "balanced"}),
}


@cache
def configured(name):
    n_levels, options, stored = POLICIES[name]
    table = applicants(2000, 0, n_levels).assign(y=lambda x: "level " + x.y.astype(str))
    order = sorted({*table.y})
    model = train(table, "y", order, **OPTIONS | options).configure(**stored)
    rows = applicants(250, 1).drop(columns="y").astype({"age": float})
    rows.loc[:5, "trade"] = ["unheard of", "BAKER", " clerk", "7", "NA", ""]
    rows.loc[6, "age"], rows.loc[7, "opened"], rows.loc[8, "schooling"] = np.nan, pd.NaT, None
    rows.loc[20:21, "noise"] = np.float32([-0.3, 0.7]).astype(float)
    if "method" not in options:  # some rows lie exactly on the cuts
        for column, lines in model.scorecard().dropna(subset="low").groupby("column"):
            rows.loc[10 : 9 + len(lines), column] = lines.low.tolist()
    return model, rows


def with_policy(name, by_level):
    model, rows = configured(name)
    options = {"coverage": 0.8, "by_level": by_level, "tolerance": 1e-9}
    return Case(model._fitted, rows, Reasons(3, None), **options)


for name in POLICIES:
    add(
        f"policy: {name}",
        DIALECTS if name == "moving" else (*DIALECTS, "pmml"),
        with_policy,
        name,
        False,
    )
    add(f"policy with ranges by level: {name}", ["sas", "onnx"], with_policy, name, True)


# Random tables

N_ROWS, CODE = 120, -999.9
LETTERS = ["abcxyzI", "äÉßñøç", "ДЖщяЮ", "ΣΔωάς", "東京アｶ", "😡👍🏽❤️", "0127.-", "'\"\\%_&;"]


def random_words(random, count):
    alphabets = random.choice(LETTERS, 3)
    words = (
        "".join(random.choice([*random.choice(alphabets)], random.integers(1, 4)))
        for _ in range(2 * count)
    )
    # The fixed ends keep a word from being a number or a missing value.
    return [f"w{first} {second}k" for first, second in zip(words, words, strict=True)]


def random_table(random):
    """It has a column of each role that all the exports take."""
    sizes = 10.0 ** random.integers(-7, 18, 5) * random.choice([1, 2.5, -1.25, 1 / 3], 5)
    table = pd.DataFrame(
        {
            "amount": random.lognormal(size=N_ROWS) * 10.0 ** random.integers(-3, 6),
            "single": random.normal(size=N_ROWS).astype(np.float32).astype(float),
            "day": np.datetime64("1965-01-01", "s")
            + random.integers(2e9, size=N_ROWS).astype("m8[s]"),
            "name": random.choice(random_words(random, 6), N_ROWS),
            "shop": random.choice(random_words(random, 25), N_ROWS),
            "dose": random.choice(sizes, N_ROWS),
            "size": random.choice(["S", "M", "L"], N_ROWS),
            "flag": random.random(N_ROWS) < 0.5,
        }
    )
    for name in table.columns[:-1]:
        table[name] = table[name].mask(random.random(N_ROWS) < 0.1)
    table.loc[::9, "single"] = CODE
    signal = sum(np.sin(table[name].factorize(sort=True)[0] / 3) for name in table)
    return table, pd.qcut(signal + random.normal(size=N_ROWS), random.integers(2, 6), labels=False)


def respelt(random, table, forms):
    def change(cell):
        return random.choice(forms)(cell) if isinstance(cell, str) else cell

    return table.assign(**{name: table[name].map(change) for name in ("name", "shop", "size")})


def random_model(seed):
    random = np.random.default_rng(seed)
    table, y = random_table(random)
    roles = {"name": "category", "shop": "id", "dose": "category", "size": ["S", "M", "L"]}
    method = ["linear", "additive", "logit", "pairs"][seed % 4]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of rare categories
        model = train(
            table.assign(y=y), "y", method=method, C=1, roles=roles, reading={"missing": [CODE]}
        )
    others = random_table(random)[0][:20]
    listed = [str, str.upper, str.lower, lambda text: unicodedata.normalize("NFD", text.title())]
    rows = pd.concat([table, respelt(random, table, listed), others], ignore_index=True)
    untidy = respelt(random, rows, [str.swapcase, lambda x: f"\t{x.replace(' ', '  ')} \r\n"])
    every_row = pd.concat([rows, untidy], ignore_index=True)
    stored = every_row.copy()  # half of its codes are as single precision rounds them
    stored.loc[::2, "single"] = stored["single"][::2].astype("float32").astype(float)
    return Case(model._fitted, every_row, stored=stored, n_tidy=len(rows), tolerance=1e-7)


for seed in range(6):
    add(f"random {seed}", USUAL, random_model, seed)


# Categories, codes and labels

CASED = ["aa", "Aa", "AA", "NA", "", "µS x", "µs x", "Éb", "éb"]


def capitals(role):
    table = pd.DataFrame({"x": CASED * 30, "y": [0, 1, 2, 2, 0, 0, 2, 1, 2] * 30})
    table.loc[::5, "y"] = 1  # or the column would give the target away
    fitted = train(table, "y", method="linear", C=1, roles={"x": role})._fitted
    assert {"Aa", "AA", "Éb"} <= set(fitted.transforms[0].categories)
    listed = [*CASED, " Aa", "na", "N/A", "ÉB", "E\u0301b", "µS X".upper()]
    untidy = ["aA", "AA \r\n", "µS \t x", "\xa0NA", "Na", "éB", "ΜS x"]
    return Case(fitted, frame_of(x=listed + untidy), n_tidy=len(listed))


def sentinels_and_lost_zeros():
    random = np.random.default_rng(0)
    days = np.datetime64("2020-01-01", "s") + random.integers(900, size=90).astype("m8[D]")
    table = pd.DataFrame(
        {
            "age": random.integers(20, 70, 90).astype(float),
            "ends": days,
            "zip": random.choice(["00731", "00945", "10001", "xx"], 90),
            "wait": pd.to_timedelta(random.integers(9000, size=90), unit="s"),
            "y": random.integers(3, size=90),
        }
    )
    table.loc[::7, ["age", "y"]], table.loc[1::9, "age"] = (999, 2), 0
    table.loc[::8, "ends"] = np.datetime64("9999-12-31T23:59:59")
    options = {"roles": {"zip": "category"}, "reading": {"missing": {"age": 0, "zip": "xx"}}}
    with pytest.warns(UserWarning, match="far from all its other values"):
        model = train(table, "y", method="linear", C=1, **options)
    new = table.assign(zip=table.zip.str.lstrip("0"), wait=table.wait.dt.total_seconds())
    return Case(model._fitted, table, stored=new.drop(columns="y"), tolerance=1e-7)


SIZES = ["XS", "S", "M", "L", "XL"]


def ordered_columns():
    """A model with every role that exports, and rows with a size that training did not see."""
    random, n = np.random.default_rng(0), 600
    debt, size = random.lognormal(size=n), random.choice([0, 1, 3, 4], n)
    days, town = random.integers(1500, size=n), random.choice(["Ayr", "Bath", None], n)
    scores = size / 2 - np.log(debt) + days / 900 + (town == "Ayr") + random.normal(0, 0.4, n)
    frame = pd.DataFrame({"debt": debt, "size": np.take(SIZES, size), "town": town})
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    frame.loc[::19, "debt"], frame.loc[::23, "size"] = np.nan, None
    options = {"roles": {"size": SIZES}, "increasing": ["size"], "decreasing": ["debt"]}
    table = frame.assign(y=pd.qcut(scores, 4, labels=False))
    model = train(table, "y", method="additive", C=1, **options)
    frame.loc[::7, "size"], frame.loc[::11, "town"] = "m", "Cork"
    return Case(model._fitted, frame, Reasons(2, "low"), tolerance=1e-9)


for role in "category", "id":
    add(f"capitals of a {role}", (*SQL, "sas", "onnx"), capitals, role)
add("sentinels and lost zeros", USUAL, sentinels_and_lost_zeros)
add("ordered columns", USUAL, ordered_columns)


# Kernels, which only ONNX takes


def trained(table, target, method, order=None, scaling="z", learns=False, **options):
    """The final fit of training, without the cross-validation before it."""
    gamma = 0.1 if method in ("rbf", "laplacian") and not learns else None
    candidate = KernelCandidate(method, scaling)
    choice = Choice((candidate,), slope=1.7)
    dataset = read_dataset(table, target, order, **options)
    return Model(fit_choice(Rows(dataset), Settings(method, 1.0, gamma), choice))


def mixed_table(n_rows=300, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": random.lognormal(size=n_rows),
            "age": random.normal(40, 10, n_rows),
            "seen": pd.Timestamp("2020") + pd.to_timedelta(random.uniform(0, 900, n_rows), "D"),
            "region": random.choice(["North", "South", "West"], n_rows),
            "shop": [f"shop{code}" for code in random.integers(110, size=n_rows)],
        }
    )
    signal = np.log(table.amount) + (table.region == "North") + random.normal(0, 0.4, n_rows)
    for name in "amount", "seen", "region":
        table[name] = table[name].mask(random.random(n_rows) < 0.1)
    return table.assign(y=np.digitize(signal, [-0.2, 0.8]))


def curves_and_lookups_beside_a_kernel():
    fitted, table = cases.split_terms()
    features = (*number("x")[1:], *category("c", "ab")[1:])
    support = Support.of(np.array([[1.0, 0, 1, 0], [0.0, 1, 0, 1], [2.0, 0, 0, 1]]))
    kernel = KernelSum("rbf", 0.5, features, np.ones(4), support, np.array([1.0, -2.0, 0.5]))
    return Case(replace(fitted, terms=(*fitted.terms, kernel)), table, is_varied=True)


def searched_kernel():
    """The search gives it ranks and column weights."""
    random = np.random.default_rng(0)
    signal, noise = random.normal(size=(2, 200))
    table = pd.DataFrame({"skewed": np.exp(6 * signal), "noise": noise})
    table["y"] = np.digitize(np.abs(signal), [0.4, 1.0])
    model = train(table, "y", method="rbf", C=1.0)
    assert model.training["scaling"] == "rank"
    assert np.ptp(model._fitted.terms[0].feature_weights) > 0
    return Case(model._fitted, table, is_varied=True)


def mixed_columns(method, scaling):
    """It has missing values, dates, unseen categories and sparse support rows."""
    fitted = trained(mixed_table(), "y", method, scaling=scaling, learns=True)._fitted
    assert "time of year, time of week)" in fitted.columns[2].description
    assert method == "linear" or sparse.issparse(fitted.terms[0].support.matrix)
    later = mixed_table(seed=1)
    later.loc[:9, "age"] = [np.nan] * 8 + [-50, 150]
    later.loc[5:14, "region"] = "East"
    later.loc[10:19, "shop"] = None
    return Case(fitted, later, is_varied=True, tolerance=1e-9)


add("curves and lookups beside a kernel", ["onnx"], curves_and_lookups_beside_a_kernel)
add("searched kernel", ["onnx"], searched_kernel)
for method, scaling in product(["linear", "rbf", "laplacian"], ["z", "rank"]):
    add(f"mixed columns: {method}, {scaling}", ["onnx"], mixed_columns, method, scaling)


# Real tables. Their names start with "data", and they are given `data_dir`.

CUTS = ["Fair", "Good", "Very Good", "Premium", "Ideal"]


def covering_rows(frame, n_first=500, n_numbers=50):
    """The first rows, and enough others to show every column's categories, gaps and range.

    A model that sums over columns treats each alone, so further rows would repeat these lines.
    """
    is_kept = np.arange(len(frame)) < n_first
    for name in frame:
        cells = frame[name]
        is_first = ~cells.duplicated()
        if cells.dtype.kind in "if" and cells.nunique() > n_numbers:
            shares = np.linspace(0, 1, n_numbers)
            # Quantiles of the cells are dense where the knots are, and those of the distinct
            # values reach into the tails.
            for values in cells, cells[is_first]:
                is_shown = cells.isin(values.quantile(shares, interpolation="nearest"))
                is_kept |= (is_first & (is_shown | cells.isna())).to_numpy()
        else:
            is_kept |= is_first.to_numpy()
    return frame[is_kept].reset_index(drop=True)


def benchmark_table(name, data_dir):
    known, new = split(name, 0)
    fitted = train(known[:500], TARGET, method="additive", C=0.25)._fitted
    frame = pd.concat([known, new], ignore_index=True)[list(fitted.names)]
    for column in fitted.columns:
        if column.role.name == "date":  # an export takes dates, and not their text
            frame[column.name] = pd.to_datetime(frame[column.name], format="%b-%Y")
    return Case(fitted, covering_rows(frame), tolerance=1e-9)


def diamonds_with_gaps(data_dir):
    frame = pd.read_csv(data_dir / "diamonds/diamonds.csv")
    model = train(frame[::20], "cut", CUTS, method="linear", C=1)
    frame.loc[::97, "depth"], frame.loc[::89, "color"], frame.loc[::83, "clarity"] = None, None, "Z"
    return Case(model._fitted, covering_rows(frame), tolerance=1e-8)


def diamonds(method, data_dir):
    frame = pd.read_csv(data_dir / "diamonds/diamonds.csv")
    fitted = trained(frame[::180], "cut", method, CUTS)._fitted
    return Case(fitted, frame, is_varied=True, tolerance=1e-9)


def credit_from_a_file(method, data_dir):
    path, names = data_dir / "credit/crx.data", [f"column{place}" for place in range(1, 17)]
    gaps = {"column2": "?", "column14": "?"}  # the categories keep theirs
    rows = pd.read_csv(path, names=names, na_values=gaps)
    return Case(trained(path, "column16", method)._fitted, rows, is_varied=True, tolerance=1e-9)


def credit_from_a_frame(method, data_dir):
    names = [f"A{n}" for n in range(1, 17)]
    rows = pd.read_csv(data_dir / "credit/crx.data", names=names, na_values="?")
    if method == "ranks":
        numbers = read_dataset(rows.select_dtypes("number").assign(y=rows.A16), "y")
        by_column = numbers.encoder("rank").by_column.values()
        return Case(model_of(*(("number", *transforms) for transforms in by_column)), rows)
    settings = {"C": 1} if method == "linear" else {}
    return Case(train(rows, "A16", method=method, **settings)._fitted, rows)


for name in TABLES:
    add(f"data: {name}", USUAL, benchmark_table, name)
add("data: diamonds with gaps", PORTABLE, diamonds_with_gaps)
for method in "linear", "logit", "rbf", "laplacian":
    add(f"data: diamonds, {method}", ["onnx"], diamonds, method)
    add(f"data: credit from a file, {method}", ["onnx"], credit_from_a_file, method)
for method in "linear", "logit", "ranks":
    add(f"data: credit from a frame, {method}", PORTABLE, credit_from_a_frame, method)
