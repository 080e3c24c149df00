"""A score is a sum of terms. Each kind of term is a class, listed here under its tag in a file."""

from ordsvm._model.terms.cells import CellTable
from ordsvm._model.terms.joint import Daily, FormulaTerm, Grid, Product
from ordsvm._model.terms.kernel import KernelSum
from ordsvm._model.terms.one_column import Binned, Curve, Lookup, Weights
from ordsvm._model.terms.term import Term

__all__ = [
    "TERMS",
    "Binned",
    "CellTable",
    "Curve",
    "Daily",
    "FormulaTerm",
    "Grid",
    "KernelSum",
    "Lookup",
    "Product",
    "Term",
    "Weights",
]

TERMS: dict[str, type[Term]] = {
    "curve": Curve,
    "lookup": Lookup,
    "weights": Weights,
    "kernel": KernelSum,
    "product": Product,
    "daily": Daily,
    "grid": Grid,
    "formula": FormulaTerm,
    "binned": Binned,
    "cells": CellTable,
}
