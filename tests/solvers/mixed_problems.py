"""Seeded rows with random intercepts, and the models of them whose answers R has given."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ordsvm._model.links import LINKS
from ordsvm._solvers.mixed.likelihood import MixedDesign
from ordsvm._solvers.problem import Problem


def clustered_rows(n_rows=600):
    """Pupils are in classes, which are in schools. Raters and items are crossed with them."""
    random = np.random.RandomState(0)  # NumPy keeps this generator's stream fixed.
    pupil = random.randint(120, size=n_rows)
    table = pd.DataFrame({"pupil": pupil, "class": pupil // 4, "school": pupil // 12})
    table["rater"], table["item"] = random.randint(15, size=n_rows), random.randint(8, size=n_rows)
    latent = random.logistic(size=n_rows)
    for factor, deviation in zip(table, [0.9, 0.8, 0.8, 0.7, 0.5], strict=True):
        latent += deviation * random.normal(size=120)[table[factor]]
    table["x"], table["z"] = random.normal(size=n_rows), random.normal(size=120)[pupil]
    table["shift"], table["count"] = random.rand(n_rows), random.randint(1, 4, size=n_rows)
    latent += 0.8 * table["x"] - 0.4 * table["z"] + table["shift"]
    table["y"], table["binary"] = np.digitize(latent, [-1.5, 0.5, 2]), np.digitize(latent, [0.5])
    return table


class Stated(NamedTuple):
    factors: tuple[str, ...]
    link: str = "logit"
    n_points: int = 1
    columns: tuple[str, ...] = ("x", "z")
    target: str = "y"
    has_counts_and_offset: bool = False

    def arguments(self, table):
        ranks = table[self.target].to_numpy(np.int32)
        costs, offsets = np.ones(len(table)), None
        if self.has_counts_and_offset:
            costs, offsets = table["count"].to_numpy(float), table["shift"].to_numpy()
        factors = [np.unique(table[name], return_inverse=True)[1] for name in self.factors]
        X = np.ascontiguousarray(table[list(self.columns)], float)
        design = MixedDesign(X, offsets, factors, self.n_points)
        return design, Problem(ranks, costs, int(ranks.max()) + 1), LINKS[self.link]


MODELS = {
    "one factor": Stated(("pupil",)),
    "no slopes": Stated(("pupil",), columns=()),
    "probit": Stated(("pupil",), "probit"),
    "cloglog": Stated(("pupil",), "cloglog"),
    "loglog, crossed": Stated(("rater", "pupil"), "loglog"),
    "quadrature": Stated(("pupil",), n_points=7),
    "probit quadrature, counts": Stated(("pupil",), "probit", 4, has_counts_and_offset=True),
    "crossed, counts": Stated(("pupil", "rater"), has_counts_and_offset=True),
    "nested": Stated(("school", "pupil", "class")),
    "three crossed": Stated(("item", "pupil", "rater"), "probit"),
    "nested and crossed": Stated(("rater", "class", "pupil", "item")),
    "two levels": Stated(("pupil", "rater"), target="binary"),
}
