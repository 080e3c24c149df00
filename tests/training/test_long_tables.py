"""A long table is parsed on threads and encoded in blocks, and must come out as short ones do."""

import numpy as np
import pandas as pd

from ordsvm._columns.cores import LONG_TABLE_ROWS
from ordsvm._columns.training_table import read_dataset
from ordsvm._training.search.folds import sample

N_ROWS = LONG_TABLE_ROWS + 5000


def test_a_long_file_with_gaps_gives_the_features_that_pandas_computes(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": random.lognormal(size=N_ROWS).round(2),
            "visits": pd.array(random.poisson(3, N_ROWS), "Int64"),
            "region": random.choice(["east", "north", "west"], N_ROWS),
            "opened": pd.to_datetime(random.integers(18_000, 18_005, N_ROWS), unit="D"),
        }
    )
    table = table.mask(random.random(table.shape) < 0.05)
    table.assign(y=random.integers(3, size=N_ROWS)).to_csv(tmp_path / "long.csv", index=False)

    def scaled(numbers):
        return [((numbers - numbers.mean()) / numbers.std(ddof=0)).fillna(0), numbers.isna()]

    expected = np.column_stack(
        [
            *scaled(table.income),
            *scaled(table.visits.astype(float)),
            pd.get_dummies(table.region.fillna("")),
            *scaled((table.opened - table.opened.min()).dt.days),
        ]
    )
    dataset = read_dataset(tmp_path / "long.csv", "y")
    np.testing.assert_allclose(dataset.encoder().matrix(dataset.values), expected, atol=1e-9)


def test_a_small_sample_has_every_level_in_about_its_share():
    levels = np.repeat([0, 1, 2, 3], [50_000, 1, 15_000, 35_000])
    dataset = read_dataset(pd.DataFrame({"x": np.arange(len(levels)) % 7, "y": levels}), "y")
    counts = np.bincount(sample(dataset, 1000, seed=0).ranks)
    assert counts[1] == 1
    np.testing.assert_allclose(counts, [500, 1, 150, 350], atol=12)
