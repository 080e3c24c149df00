"""The commands give on a real cluster what they give without one."""

import socket
import sys

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose

from ordsvm import load, train
from ordsvm._dask.tables import partitions, sampling
from ordsvm._dask.tables.connection import local_client
from ordsvm._training.families import kernel

# The commands print their warnings, and the tests read them there.
pytestmark = pytest.mark.filterwarnings("always::UserWarning")

LEVELS = ["low", "mid", "high", "top"]
FIT = f"--target y --order {','.join(LEVELS)} --weight w -C 1 -o m"


@pytest.fixture(scope="module")
def client():
    with local_client(2) as client:
        yield client


@pytest.fixture
def scheduler(client):
    return f"--scheduler {client.scheduler.address}"


@pytest.fixture
def run(command, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLED_ROWS", 300)
    monkeypatch.setattr(partitions, "_MOST_CELLS", 3000)
    monkeypatch.setattr(kernel, "LANDMARKS", 50)
    return command


@pytest.fixture
def frame():
    """Sorted by level, with a level, a category and a missing value that one row each has."""
    random, n = np.random.default_rng(0), 2000
    x, c = random.normal(size=n), random.choice(["a", "b"], n)
    ranks = np.digitize(x + (c == "a") + random.normal(0, 0.3, n), [0, 1])
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n), "D")
    frame = pd.DataFrame({"x": x + 1000, "c": c, "day": days, "w": random.integers(3, size=n)})
    frame = frame.assign(y=np.take(LEVELS, ranks)).iloc[np.argsort(ranks)].reset_index(drop=True)
    frame.loc[[700, 900, 1999], "w"] = 1
    frame.loc[700, "c"], frame.loc[900, "x"], frame.loc[1999, "y"] = "rare", np.nan, "top"
    return frame


def write(frame, folder, kind):
    folder.mkdir()
    (folder / "_SUCCESS").write_text("done")
    for place, rows in enumerate([frame[:0], frame[:400], frame[400:1900], frame[1900:]]):
        if kind == "csv":
            rows.to_csv(folder / f"{place}.csv", index=False)
        else:
            rows.to_parquet(folder / f"{place}.parquet", row_group_size=250)


@pytest.mark.parametrize(("kind", "method"), [("parquet", "linear"), ("csv", "logit")])
def test_fit_equals_that_in_memory(run, scheduler, frame, tmp_path, kind, method):
    write(frame, tmp_path / "t", kind)
    run(f"fit t {FIT} --method {method} {scheduler}")
    ours, theirs = load("m"), train(frame, "y", LEVELS, weight="w", method=method, C=1)
    assert ours.training["rows"] == theirs.training["rows"]
    assert_allclose(ours.training["objective"], theirs.training["objective"], rtol=1e-4)
    assert_allclose(ours.latent_score(frame), theirs.latent_score(frame), atol=0.01)
    assert_allclose(ours.thresholds, theirs.thresholds, atol=0.01)


@pytest.mark.parametrize("loss", ["squared_hinge", "logit"])
def test_an_additive_model_keeps_its_directions(run, scheduler, frame, tmp_path, loss):
    write(frame, tmp_path / "t", "parquet")
    run(f"fit t {FIT} --method additive --loss {loss} --increasing x --decreasing day {scheduler}")
    options = {"loss": loss, "increasing": ["x"], "decreasing": ["day"]}
    ours, theirs = (
        load("m"),
        train(frame, "y", LEVELS, weight="w", method="additive", C=1, **options),
    )
    assert ours.training["rows"] == theirs.training["rows"]
    assert ours.training["converged"]
    assert np.mean(ours.predict(frame) == theirs.predict(frame)) > 0.95
    knots = ours.scorecard().query("kind == 'knot'").groupby("column").points
    assert np.diff(knots.get_group("x")).min() >= -1e-12
    assert np.diff(knots.get_group("day")).max() <= 1e-12


def test_a_kernel_uses_landmarks_and_says_so(run, scheduler, frame, tmp_path):
    write(frame, tmp_path / "t", "parquet")
    assert "50 landmarks" in run(f"fit t {FIT} --method rbf --gamma 0.1 {scheduler}").err
    assert np.mean(load("m").predict(frame) == frame.y) > 0.75


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_predictions_and_warnings_are_those_of_one_file(run, scheduler, frame, tmp_path, kind):
    train(frame, "y", LEVELS, method="linear", C=1).save("m")
    frame.loc[[5, 1950], "c"] = "new"
    write(frame, tmp_path / "t", kind)
    getattr(frame, f"to_{kind}")("whole", index=False)
    ours = run(f"predict m t/*.{kind} --keep day {scheduler}")
    assert ours == run("predict m whole --keep day")
    assert ours.err.count("In 2 rows") == 1


def test_a_bad_cell_names_its_file_and_spares_the_output(run, scheduler, frame, tmp_path):
    train(frame, "y", LEVELS, method="linear", C=1).save("m")
    frame = frame.astype({"x": object})
    frame.loc[1950, "x"] = "oops"
    write(frame, tmp_path / "t", "csv")
    (tmp_path / "out").write_text("old")
    assert "3.csv" in run(f"predict m t -o out {scheduler}", 2).err
    assert (tmp_path / "out").read_text() == "old"


def test_files_that_write_dates_in_two_ways_are_refused(run, scheduler, frame, tmp_path):
    train(frame[["day", "x", "y"]], "y", LEVELS, method="linear", C=1).save("m")
    (tmp_path / "a.csv").write_text("day,x\n25/03/2020,1\n")
    (tmp_path / "b.csv").write_text("day,x\n03/25/2020,1\n")
    assert "--date-order" in run(f"predict m *.csv {scheduler}", 2).err


def test_the_cluster_listens_only_for_itself_on_loopback(client):
    pids = [psutil.Process().pid, *client.run(lambda: psutil.Process().pid).values()]
    sockets = [x for pid in pids for x in psutil.Process(pid).net_connections()]
    listening = {f"tcp://{x.laddr.ip}:{x.laddr.port}" for x in sockets if x.status == "LISTEN"}
    nannies = {nanny.address for nanny in client.cluster.workers.values()}
    assert listening == {client.scheduler.address, *client.nthreads(), *nannies}
    assert all(address.startswith("tcp://127.0.0.1:") for address in listening)


def test_a_local_cluster_is_started(run, frame, tmp_path):
    train(frame, "y", LEVELS, method="linear", C=1).save("m")
    write(frame, tmp_path / "t", "parquet")
    assert run("predict m t --scheduler local").out.count("\n") == 1 + len(frame)


def test_refusals_say_what_to_do(run, frame, tmp_path, monkeypatch):
    write(frame, tmp_path / "t", "csv")
    assert "--scheduler local" in run(f"fit t {FIT}", 2).err
    monkeypatch.setattr("ordsvm._dask.tables.connection._CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "Cannot reach" in run(f"fit t {FIT} --scheduler {address}", 2).err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "ordsvm[cluster]" in run(f"fit t {FIT} --scheduler local", 2).err


def test_an_order_holds_in_partitions_that_lack_some_of_its_values(run, scheduler, frame):
    frame = frame.assign(c=np.where(frame.x > 1000, "L", "S"), w=1)
    frame.loc[1234, "c"] = "M"
    frame.to_parquet("t.parquet", row_group_size=250)
    line = f"fit t.parquet {FIT} --method linear {scheduler} --role c=ordered:"
    run(line + "S,M,L,XL")
    card = load("m").scorecard().query("column == 'c' and kind == 'category'")
    assert card.value.tolist() == ["S", "M", "L", "XL"]
    assert (card.points != 0).tolist() == [True, True, True, False]
    assert "'M' on row 1235" in run(line + "S,L", status=2).err


def test_the_advice_to_skip_bad_rows_works(run, scheduler, frame, tmp_path):
    spoilt = frame.astype({"x": object})
    spoilt.loc[[3, 1000, 1950], ["x", "w"]] = "1O7", 1
    write(spoilt, tmp_path / "t", "csv")
    line = f"fit t {FIT} --method linear {scheduler}"
    assert "--skip-bad-rows" in run(line, 2).err
    assert "Skipped 3 rows" in run(f"{line} --skip-bad-rows").err
    sound = frame.drop([3, 1000, 1950])
    ours, theirs = load("m"), train(sound, "y", LEVELS, weight="w", method="linear", C=1)
    assert ours.training["rows"] == theirs.training["rows"]
    assert_allclose(ours.latent_score(sound), theirs.latent_score(sound), atol=0.01)
    spoilt.to_csv("whole", index=False)
    found = run(f"predict m t --skip-bad-rows {scheduler}").out
    assert found == run("predict m whole --skip-bad-rows").out


def test_a_row_gets_its_result_in_any_partition(run, scheduler, frame, tmp_path):
    """Alone in a file, these rows show neither the decimal mark nor the order of the date."""
    written = frame.assign(
        x=[f"{x - 995:.3f}".replace(".", ",") if pd.notna(x) else "" for x in frame.x],
        day=frame.day.dt.strftime("%d/%m/%Y"),
    )
    written.to_csv("whole", index=False, sep=";")
    run(f"fit whole {FIT} --method additive --decimal ,")
    is_unclear = frame.day.dt.day <= 12
    parts = written[is_unclear][6:7], written[is_unclear][7:], written[~is_unclear]
    (tmp_path / "t").mkdir()
    for place, rows in enumerate(parts):
        rows.to_csv(f"t/{place}.csv", index=False, sep=";")
    pd.concat(parts).to_csv("whole", index=False, sep=";")
    assert run(f"predict m t {scheduler}").out == run("predict m whole").out


def test_a_scorecard_takes_its_points_and_counts_from_all_rows(run, scheduler, frame, tmp_path):
    write(frame, tmp_path / "t", "parquet")
    run(f"fit t {FIT.replace('-C 1', '--method scorecard')} {scheduler}")
    ours = load("m")
    theirs = train(frame, "y", LEVELS, weight="w", bins=ours.scorecard())
    counted = ["rows", *(f"share_{level}" for level in LEVELS)]
    assert_allclose(ours.scorecard()[counted], theirs.scorecard()[counted])
    assert np.mean(ours.predict(frame) == theirs.predict(frame)) > 0.95


def test_sampling_weights_get_the_unit_of_all_rows(run, scheduler, frame, tmp_path):
    frame["w"] = 1000 * np.random.default_rng(0).lognormal(size=len(frame))
    write(frame, tmp_path / "t", "parquet")
    said = " ".join(run(f"fit t {FIT} --method logit {scheduler}").out.split())
    assert "sampling weights" in said
    assert "a sample of" in said
    ours, theirs = load("m"), train(frame, "y", LEVELS, weight="w", method="logit", C=1)
    assert_allclose(ours.training["objective"], theirs.training["objective"], rtol=1e-6)
    assert_allclose(ours.latent_score(frame), theirs.latent_score(frame), atol=1e-4)


def test_the_weights_of_an_arff_file_reach_the_workers(run, scheduler, frame, tmp_path):
    rows = [f"{x},{y},{{{w + 0.5}}}" for x, y, w in frame.dropna()[["x", "y", "w"]].to_numpy()]
    header = ["@relation t", "@attribute x numeric", "@attribute y {low,mid,high,top}", "@data"]
    (tmp_path / "t.arff").write_text("\n".join(header + rows))
    run(f"fit t.arff --target y --method logit -C 1 -o m {scheduler}")
    theirs = train("t.arff", "y", method="logit", C=1)
    assert_allclose(load("m").training["objective"], theirs.training["objective"], rtol=1e-6)


@pytest.mark.parametrize("method", ["pairs", "ratings --role c=id"])
def test_a_method_that_needs_rows_in_memory_is_refused(run, scheduler, frame, tmp_path, method):
    write(frame, tmp_path / "t", "parquet")
    assert "runs in memory" in run(f"fit t {FIT} --method {method} {scheduler}", 2).err
