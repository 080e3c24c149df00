import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ordsvm
from ordsvm._cli.app import app
from ordsvm._columns.training_table import read_dataset
from ordsvm._reports.bootstrap import Ratings
from ordsvm._training import compare
from ordsvm._training.families.settings import Settings

# These tables are noiseless, so that the right answers are known.
pytestmark = pytest.mark.filterwarnings("ignore:.*gives away the target")


def ring(n_rows):
    """Levels by distance from the centre, which no linear model can learn."""
    x, z = np.random.default_rng(0).normal(size=(2, n_rows))
    return pd.DataFrame({"x": x, "z": z, "y": pd.qcut(np.hypot(x, z), 3, labels=False)})


@pytest.fixture
def only_quick_methods(monkeypatch):
    monkeypatch.setattr(compare, "FAMILIES", ())
    ridge = compare._BASELINES["RoundedRegression"]
    monkeypatch.setattr(compare, "_BASELINES", {"RoundedRegression": ridge})


def test_curved_models_win_on_a_ring():
    with pytest.warns(UserWarning, match="sample of 120 of the 300 rows"):
        frame = ordsvm.compare(ring(300), "y", max_rows=120)
    assert len(frame) == 14
    assert set(frame.index[:5]) == {"pairs", "learned", "rbf", "laplacian", "additive"}
    assert frame.loc["constant", "rank_mae"] == pytest.approx(2 / 3)
    assert frame["behind"].tolist() == pytest.approx(frame["rank_mae"] - frame["rank_mae"].min())
    assert (frame["behind_low"].iloc[5:] > 0).all()
    assert (frame.attrs["rows"], frame.attrs["table_rows"]) == (120, 300)


@pytest.mark.parametrize("name", compare._BASELINES)
def test_baselines_learn_from_weighted_sparse_rows_with_an_empty_level(name):
    codes = np.arange(720) % 90
    table = pd.DataFrame(
        {"c": [f"c{code}" for code in codes], "w": 1 + codes % 3, "y": codes % 2 * 2}
    )
    rows = read_dataset(table, "y", [0, 1, 2], weight="w")
    predicted = compare.contenders_for(rows)[name](rows, rows, Settings()).predicted
    assert (predicted == rows.ranks).all()


def test_intervals_are_paired_and_widen_with_groups():
    rows = read_dataset(ring(900), "y")
    wrong = (rows.ranks + 1) % 3
    places = np.arange(900)
    predicted = {
        "worse": np.where(places < 450, wrong, rows.ranks),
        "better": np.where(places < 360, wrong, rows.ranks),
    }
    predicted = {name: Ratings(ranks, ranks) for name, ranks in predicted.items()}
    seconds, settings = dict.fromkeys(predicted, 0.0), Settings(metric="accuracy")
    best, other = compare.ranked_entries(rows, predicted, seconds, settings)
    assert (best.method, best.behind_low, best.behind_high) == ("better", 0, 0)
    # They differ on a tenth of the rows, so the standard error is √(0.1 × 0.9 / 900) = 0.01.
    interval = other.behind_low, other.behind, other.behind_high
    assert interval == pytest.approx((0.0804, 0.1, 0.1196), abs=0.003)
    grouped = compare.ranked_entries(
        replace(rows, groups=places // 90), predicted, seconds, settings
    )[1]
    # One group in ten holds the whole difference. So few groups widen the interval by Student's t.
    assert grouped.behind_low == pytest.approx(
        0.1 - 0.1 * 2.2622 / 1.96 * (10 / 9) ** 0.5, abs=1e-4
    )


@pytest.mark.usefixtures("only_quick_methods")
def test_command_prints_what_the_function_returns(tmp_path):
    table = ring(60).assign(y=lambda table: table["x"].rank() // 21).rename(columns={"y": "[b]y"})
    table.to_csv(tmp_path / "t.csv", index=False)
    line = ["compare", str(tmp_path / "t.csv"), "--target", "[b]y"]
    result = json.loads(CliRunner().invoke(app, [*line, "--json"]).stdout)
    errors = {entry["method"]: entry["measures"]["rank_mae"] for entry in result["entries"]}
    assert errors == ordsvm.compare(tmp_path / "t.csv", "[b]y")["rank_mae"].to_dict()
    text = CliRunner().invoke(app, line).stdout
    assert "Predicting [b]y: 5 folds of 60 rows" in text
    assert "Not clearly behind RoundedRegression: none." in text


@pytest.mark.parametrize(
    ("options", "message"), [({"max_rows": 0}, "max_rows"), ({"group": "g"}, "too few")]
)
def test_impossible_comparisons_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ordsvm.compare(ring(30).assign(g="same"), "y", **options)
