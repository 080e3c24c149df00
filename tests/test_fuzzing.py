"""Damaged files get an InputError or a sound result, never another exception.

The cases are seeded. Set ORDSVM_FUZZ_CASES for a longer run.
"""

import gzip
import io
import json
import os
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from ordsvm import InputError, load
from ordsvm._columns.dataset import checked_encoder
from ordsvm._columns.training_table import read_dataset
from ordsvm._training.weight_files import read_weights

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*has a category that the model does not know",
    "ignore:Left out the columns that are empty",
    "ignore:Dropped .* with no value for the target",
)

N_CASES = int(os.environ.get("ORDSVM_FUZZ_CASES", "120"))
SAVED = Path(__file__).parent / "model/format-1"
TOKENS = [
    *(bytes([mark]) for mark in b"\0\n\r\t \"',;:|-+.%/{}@?#\xff"),
    *b"nan inf 1e999 99999999999999999999 0 31/02 T25:61 \xe2\x82\xac \xef\xbb\xbf".split(),
]
VALUES = [
    None,
    True,
    -1,
    0,
    2,
    0.5,
    10**30,
    10**400,
    1e308,
    5e-324,
    "",
    "x",
    "\ud800",
    [],
    [[]],
    {},
]


def damaged(whole):
    chance = random.Random(0)
    for _ in range(N_CASES):
        content = whole
        for _ in range(chance.randint(1, 3)):
            at, other = chance.randrange(len(content) + 1), chance.randrange(len(whole))
            piece = chance.choice([chance.choice(TOKENS), chance.randbytes(1), whole[other:][:9]])
            rest = chance.choice([0, 0, 1, 1, 1, 5, len(content)])
            content = content[:at] + piece + content[at + rest :]
        yield content


def places_in(node):
    """Each container in a JSON value, with its first few keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(min(len(node), 4)):
            yield node, key
            yield from places_in(node[key])


@pytest.mark.parametrize("kind", ["linear", "laplacian"])
def test_damaged_bytes_never_change_a_model(kind, tmp_path):
    rows = pd.read_csv(SAVED / "new.csv")
    expected = load(SAVED / f"{kind}.ordsvm").latent_score(rows)
    for content in damaged((SAVED / f"{kind}.ordsvm").read_bytes()):
        (tmp_path / "m").write_bytes(content)
        with suppress(InputError):
            assert load(tmp_path / "m").latent_score(rows).tolist() == expected.tolist()


@pytest.mark.parametrize("kind", ["linear", "logit", "rbf", "laplacian"])
def test_a_changed_description_is_refused_or_gives_probabilities(kind, tmp_path):
    chance, rows, n_refused = random.Random(0), pd.read_csv(SAVED / "new.csv"), 0
    with zipfile.ZipFile(SAVED / f"{kind}.ordsvm") as saved:
        members = {name: saved.read(name) for name in saved.namelist()}
    for _ in range(N_CASES):
        description = json.loads(members["model.json"])
        node, key = chance.choice(list(places_in(description)))
        node[key] = chance.choice(VALUES)
        with zipfile.ZipFile(tmp_path / "m", "w") as archive:
            for name, content in (members | {"model.json": json.dumps(description)}).items():
                archive.writestr(name, content)
        try:
            probabilities = load(tmp_path / "m").predict_proba(rows)
        except InputError:
            n_refused += 1
        else:
            assert np.allclose(probabilities.sum(axis=1), 1), (key, node[key])
    assert 0 < n_refused < N_CASES


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_pickle(tmp_path):
    with (
        zipfile.ZipFile(SAVED / "linear.ordsvm") as saved,
        zipfile.ZipFile(tmp_path / "m", "w") as archive,
    ):
        for name in set(saved.namelist()) - {"thresholds.npy"}:
            archive.writestr(name, saved.read(name))
        with archive.open("thresholds.npy", "w") as file:
            np.save(file, np.array([Trap(tmp_path / "ran")] * 2))
    with pytest.raises(InputError, match="float64"):
        load(tmp_path / "m")
    assert not (tmp_path / "ran").exists()


ROWS = [(n, f"{n + 10}/03/2021", "ab"[n % 2], n % 3) for n in range(8)]
CSV = "x;day;c;label\n" + "".join(f'1.{x}00,5 €;{day};"{c}";{y}\n' for x, day, c, y in ROWS)
FRAME = pd.DataFrame(ROWS, columns=["x", "day", "c", "label"])
FRAME["day"] = pd.to_datetime(FRAME["day"], dayfirst=True)


def write_workbook(path):
    """Without the time of writing, which would move the bytes that the seeded cases damage."""
    FRAME.to_excel(content := io.BytesIO(), index=False)
    with zipfile.ZipFile(content) as book, zipfile.ZipFile(path, "w") as timeless:
        for name in sorted(set(book.namelist()) - {"docProps/core.xml"}):
            timeless.writestr(zipfile.ZipInfo(name), book.read(name), zipfile.ZIP_DEFLATED)


WRITERS = {
    "parquet": lambda path: FRAME.to_parquet(path, compression=None),
    "excel": write_workbook,
    "spss": lambda path: pyreadstat.write_sav(FRAME, path),
    "stata": lambda path: pyreadstat.write_dta(FRAME, path),
    "xport": lambda path: pyreadstat.write_xport(FRAME, path),
}
TABLES = {
    "csv": CSV.encode(),
    "times": "".join(
        ["x,at,label\n", *(f"{x}%,2021-03-1{x}T10:0{x}:00+01:00,{y}\n" for x, *_, y in ROWS)]
    ).encode(),
    "gzip": gzip.compress(CSV.encode(), mtime=0),
    "libsvm": "".join(f"{y} 1:{x}.5 {x + 2}:-1e2\n" for x, *_, y in ROWS).encode(),
    "arff": "".join(
        [
            "@relation r\n@attribute x integer\n@attribute c {a,b}\n@attribute label real\n@data\n",
            *(f"{x},{c},{y}\n" for x, _, c, y in ROWS),
        ]
    ).encode(),
}


@pytest.mark.parametrize("kind", [*TABLES, *WRITERS])
def test_a_damaged_table_is_refused_or_gives_finite_features(kind, tmp_path):
    def features(content):
        (tmp_path / "t").write_bytes(content)
        dataset = read_dataset(tmp_path / "t", "label")
        return checked_encoder(dataset).matrix(dataset.values)

    if kind in WRITERS:
        WRITERS[kind](tmp_path / "t")
    whole = TABLES.get(kind) or (tmp_path / "t").read_bytes()
    assert len(features(whole)) == len(ROWS)
    for content in damaged(whole):
        with suppress(InputError):
            assert np.isfinite(features(content).sum()), content


WEIGHTS = {
    "liblinear": (
        "solver_type L2R_LR\nnr_class 2\nlabel 1 -1\nnr_feature 4\nbias -1\nw\n1\n2\n0\n3\n"
    ),
    "vw": "Version 9.10.0\nbits:18\noptions: --link identity\nChecksum: 1\n:0\n1:1\n2:2\n4:3\n",
}


@pytest.mark.parametrize("learner", WEIGHTS)
def test_damaged_weights_are_refused_or_finite(learner, tmp_path):
    path = tmp_path / "w"
    path.write_text(WEIGHTS[learner])
    assert read_weights(path, 2, 4).weights.tolist() == [1, 2]
    for content in damaged(path.read_bytes()):
        path.write_bytes(content)
        with suppress(InputError):
            learned = read_weights(path, 2, 4)
            assert learned.weights.shape == (2,), content
            assert np.isfinite([*learned.weights, learned.intercept]).all(), content
