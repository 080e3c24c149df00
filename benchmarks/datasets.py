"""The benchmark data sets, each as columns X and ranks from 0."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer

Dataset = tuple[Any, np.ndarray]

ENCODER = "Xenova/all-MiniLM-L6-v2"
DIAMOND_ORDERS = {
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
}


def diamonds(target: str) -> Dataset:
    """Shuffled, with log price and carat, the other grades one-hot, and all z-scored."""
    table = pd.read_csv(data_file("diamonds/diamonds.csv")).sample(frac=1, random_state=0)
    ranks = pd.Categorical(table.pop(target), DIAMOND_ORDERS[target]).codes.astype(np.intp)
    table[["price", "carat"]] = np.log(table[["price", "carat"]])
    X = pd.get_dummies(table).to_numpy(dtype=float)
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0)), ranks


def synthetic(n_rows: int, n_columns: int = 50) -> Dataset:
    """Correlated normal columns; a unit-variance score plus noise, cut into five equal levels."""
    random = np.random.default_rng(0)
    direction = random.standard_normal(n_columns)
    X = random.standard_normal((n_rows, n_columns))
    X[:, 1:] += 0.6 * X[:, :-1]
    score = X @ direction
    noisy = score / score.std() + 0.5 * random.standard_normal(n_rows)
    return X, np.searchsorted(np.quantile(noisy, [0.2, 0.4, 0.6, 0.8]), noisy)


def sst5() -> Dataset:
    """The training sentences as sublinear TF-IDF of words and word pairs."""
    sentences, ranks = sst5_sentences()
    return word_weights(sentences), ranks


def word_weights(sentences: Iterable[str]) -> Any:
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    return vectorizer.fit_transform(sentences).sorted_indices()


@cache
def sst5_embeddings() -> Dataset:
    """The training sentences as MiniLM's 384 coordinates, in float32."""
    from ordsvm._columns.sentences import load

    sentences, ranks = sst5_sentences()
    model, by_length = load(ENCODER), np.argsort([len(sentence) for sentence in sentences])
    X = np.empty((len(sentences), model.width), np.float32)
    for batch in np.array_split(by_length, len(sentences) // 32):
        X[batch] = model.encode([sentences[index] for index in batch])
    return X, ranks


def sst5_sentences() -> tuple[list[str], np.ndarray]:
    lines = data_file("sst5/sst_train.txt").read_text(encoding="utf-8").splitlines()
    labels, sentences = zip(*(line.split("\t", 1) for line in lines), strict=True)
    return list(sentences), np.array([int(label[-1]) - 1 for label in labels])


def a9a() -> Dataset:
    X, signs = load_svmlight_file(data_file("libsvm/a9a"))
    return X, (signs > 0).astype(np.intp)


def holdout(name: str, split: int) -> list[Dataset]:
    """The training rows and the test rows of one split."""
    paths = (data_file(f"holdouts/{name}/{part}_{name}.{split}") for part in ("train", "test"))
    return [(table[:, :-1], table[:, -1].astype(np.intp) - 1) for table in map(np.loadtxt, paths)]


def data_file(name: str) -> Path:
    path = Path(os.environ.get("ORDSVM_DATA") or Path(__file__).parents[2] / "shared/data") / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing. Point ORDSVM_DATA at the reference data.")
    return path
