"""Models with random weights, and rows that reach every branch of their exports."""

import unicodedata
import warnings
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pandas as pd

from ordsvm._api import Model
from ordsvm._columns.encoder import Encoder
from ordsvm._columns.levels import LevelScale
from ordsvm._columns.roles import ROLES
from ordsvm._columns.roles.role import Column
from ordsvm._columns.transforms import CYCLES, Cycle, Interpolate, Missing, OneHot, Standardize
from ordsvm._io.text import fold
from ordsvm._model.fitted_model import FittedModel
from ordsvm._model.terms import Curve, Lookup, Weights
from ordsvm._model.terms.one_column import linear_terms
from ordsvm._model.training_record import Training

ODD_NAMES = ['a"; DROP TABLE input; --', "it's &x %put;", "Größe */ m²", "not", "back\\", "k"]
ODD_LEVELS = ["lo'w\\", 'm"id; --', "&très %haut"]
ODD_TEXTS = [
    "O'Brien", 'say "hi"; --', "\\'); DROP TABLE input; --", "&macro %run; */", "Crème Brûlée",
    "Straße", "10 m²", "ΟΔΟΣ", "İzmir", "Съешь ещё этих мягких французских булок да выпей чаю",
    "東京（Ａ）", "x'" * 200, "ends\\",
]  # fmt: skip


def model_of(*columns, levels=("low", "mid", "high"), slope=1.5):
    """A column is the name of its role, then its transforms."""
    encoder = Encoder(tuple(x for _, *transforms in columns for x in transforms))
    coef = np.random.default_rng(0).normal(size=encoder.width)
    described = encoder.describe(Column(first.column, ROLES[role]) for role, first, *_ in columns)
    terms = linear_terms(encoder, coef, np.zeros_like(coef))
    thresholds = np.linspace(-0.5, 0.5, len(levels) - 1)
    scale = LevelScale.of(None, list(levels))
    return FittedModel(
        target="y",
        scale=scale,
        columns=described,
        terms=terms,
        thresholds=thresholds,
        slope=slope,
        training=Training(),
    )


def number(name):
    return "number", Standardize(name, -2.5, 3.0), Missing(name)


def category(name, texts):
    return "category", OneHot(name, tuple(sorted({fold(text) for text in texts})), False)


def frame_of(**columns):
    """The shorter columns are repeated."""
    length = max(map(len, columns.values()))
    return pd.DataFrame({name: [*islice(cycle(cells), length)] for name, cells in columns.items()})


def expected(fitted, frame):
    """The model's levels, scores and probabilities."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of missing values and unknown categories
        scores = Model(fitted).latent_score(frame)
        return (
            Model(fitted).predict(frame).tolist(),
            scores,
            Model(fitted).predict_proba(frame).to_numpy(),
        )


def numbers():
    ranked = Interpolate("ranked", np.array([-1.0, 0, 4]), np.array([-1.4, -0.7, 1.4]))
    columns = ("number", ranked, Missing("ranked")), ("number", Standardize("whole", 3.0, 2.0))
    fitted = model_of(number("x"), *columns, levels=(1, 2, 5))
    ranks = [-9.0, -1.0, -0.25, 0.0, 1e-9, 3.0, 4.0, 99.0, None]
    return fitted, frame_of(x=[1e12, -1e12, None, 0.0, 1e-7, -2.5], ranked=ranks, whole=[1, 4, 7])


def curves(n_columns=20):
    """An additive model with eight knots a column, and rows on, between and beyond the knots."""
    random = np.random.default_rng(0)
    knots = {f"x{n}": np.sort(random.normal(size=8)) for n in range(n_columns)}
    terms = tuple(
        Curve(name, x, random.normal(size=8), missing=random.normal(), mean=random.normal())
        for name, x in knots.items()
    )
    cells = {name: [*x, *random.normal(0, 2, 30), np.nan] for name, x in knots.items()}
    frame = pd.DataFrame({name: random.permutation(x) for name, x in cells.items()})
    return replace(model_of(*map(number, knots), levels=range(7)), terms=terms), frame


def split_terms():
    """Each column has several terms, which stand apart and out of the columns' order."""
    keys, wave = category("c", "ab")[1], Cycle("x", "turn", 3.0)
    terms = (
        Lookup(keys, np.array([1.0, -1.0]), mean=0.2),
        Curve("x", np.array([0.0, 1, 2, 3]), np.array([1.0, 1, -1, 2]), missing=0.3, mean=0.1),
        Lookup(category("c", "bc")[1], np.array([0.4, 0.7]), mean=-0.3),
        Weights(wave, np.array([0.5, -0.2]), mean=0.05),
        Curve("x", np.array([1.5]), np.zeros(1), 0.25, missing=-1.0, mean=0.2),
    )
    fitted = replace(model_of(number("x"), ("category", keys)), terms=terms)
    return fitted, frame_of(x=[-1.0, 0.5, 1.0, 1.2, 1.7, 2.5, 9.0, None, 0.0], c=[*"abcd"])


def ties():
    """Equal contributions, and ones of exactly zero, in columns with awkward names."""
    names = [*ODD_NAMES, "reason 1", "points"]
    step = np.array([-0.3, 0.1, 0.7]), np.array([-0.9, 0.1, 1.3])
    terms = tuple(Curve(name, *step, missing=0.1, mean=0.1) for name in reversed(names))
    cells = np.random.default_rng(0).choice([-5, 0.1, 0.1, np.nan, 0.7, 5], (60, len(names)))
    fitted = replace(model_of(*map(number, names)), terms=terms)
    return fitted, pd.DataFrame(cells, columns=names)


def odd_texts():
    name, *others = ODD_NAMES
    fitted = model_of(category(name, [*ODD_TEXTS, ""]), *map(number, others), levels=ODD_LEVELS)
    forms = [str, str.upper, str.lower, lambda text: unicodedata.normalize("NFD", text)]
    forms.append(lambda text: "\t " + text.replace(" ", " \xa0 ") + "\r\n")
    cells = [form(text) for form in forms for text in ODD_TEXTS]
    cells += [None, "", " ", "N/A", "?", "\\N", "NULL", "None", "unseen", "Creme Brulee"]
    return fitted, frame_of(**{name: cells}, **{other: [1.0, -4.0, None] for other in others})


def codes():
    fitted = model_of(
        category("code", ["7", "70", "-1", "0", "2.5", ""]),
        category("written", ["7", "1.2", "007"]),
        category("flag", ["True", "False"]),
        category("shop", [f"shop {n}" for n in range(300)]),
        levels=(False, True),
    )
    return fitted, frame_of(
        code=[7.0, 70.0, -1.0, 0.0, 2.5, 8.0, None],
        written=["7.00", "7", "7.", "1.2.0", "1.2", "007", "7.01", "70"],
        flag=[True, False],
        shop=["Shop 0", "shop  299", "shop 300"],
    )


def dates():
    cycles = (Cycle("day", *cycle) for cycle in CYCLES.items())
    fitted = model_of(("date", Standardize("day", 19000.0, 4000.0), *cycles, Missing("day")))
    days = ["2024-02-29 14:30:15", "1965-07-01 00:00:00", None, "2031-12-31 23:59:59"]
    return fitted, pd.DataFrame({"day": pd.to_datetime(days)})
