"""A real cluster of processes on loopback."""

import io
import json
import os
import socket
import sys
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import tqdm
from distributed import Client, LocalCluster

import lineal
from lineal.sources import cluster as engine
from lineal.sources import progress
from support import assert_same_fit, run_lineal, table

pytestmark = pytest.mark.xdist_group("cluster")

FORMULA = "y ~ x * g + log(z)"
DATA = table(600).sort_values("g", ascending=False, ignore_index=True)
DATA.loc[[5, 300], "x"] = np.nan
PARTS = [DATA[a:b] for a, b in [(0, 0), (0, 100), (100, 100), (100, 350), (350, 599), (599, 600)]]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for k, part in enumerate(PARTS):
        part.to_csv(folder / f"{k}.csv", index=False)
        part.to_parquet(folder / f"{k}.parquet", index=False)
    return folder


def dask_frame(read=PARTS.__getitem__):
    return dd.from_delayed([dask.delayed(read)(k) for k in range(len(PARTS))], meta=DATA[:0])


@pytest.fixture(params=["csv", "parquet", "frame"])
def source(request, folder):
    return dask_frame() if request.param == "frame" else str(folder / f"*.{request.param}")


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC3", "weights": "w"}, {"cluster": ["firm", "year"]}, {"cov": "HAC"}], ids=str
)
def test_memory_files_and_cluster_give_one_answer(client, source, options):
    wanted = lineal.fit(FORMULA, DATA, **options)
    assert_same_fit(lineal.fit(FORMULA, source, **options), wanted)
    assert_same_fit(lineal.fit(FORMULA, source, **options, scheduler=client.scheduler.address), wanted)


def test_other_jobs_give_one_answer(client, source):
    at = {"scheduler": client.scheduler.address}
    assert_same_fit(
        lineal.stepwise("y ~ scale(x) + g + h", source, **at), lineal.stepwise("y ~ scale(x) + g + h", DATA)
    )
    for job in (lineal.lasso, lineal.ridge, lineal.descend):
        np.testing.assert_allclose(job(FORMULA, source, **at).coef, job(FORMULA, DATA).coef, rtol=1e-7)
    model = lineal.fit(FORMULA, DATA)
    np.testing.assert_array_equal(model.predict(source, **at), model.predict(DATA))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_workers_read_from_object_storage_and_the_web(client, folder, server, kind):
    server.files = {f"b/{path.name}": path.read_bytes() for path in folder.iterdir()}
    wanted, at = lineal.fit(FORMULA, DATA, cov="HC1"), {"cov": "HC1", "scheduler": client.scheduler.address}
    assert_same_fit(lineal.fit(FORMULA, f"s3://b/*.{kind}", storage_options=server.s3, **at), wanted)
    assert all(client.run(lambda: "s3fs" in sys.modules).values())
    assert_same_fit(lineal.fit(FORMULA, f"{server.url}/b/*.{kind}", **at), wanted)
    server.drop_at = len(server.files[f"b/3.{kind}"]) - 9
    with pytest.raises(lineal.DataError, match="connection dropped"):
        lineal.fit(FORMULA, f"{server.url}/b/*.{kind}", **at)
    server.ranges, server.drop_at = False, None
    with pytest.warns(lineal.LinealWarning, match="read here and not by the workers"):
        assert_same_fit(lineal.fit(FORMULA, f"{server.url}/b/*.{kind}", **at), wanted)


def test_workers_read_archives_and_stata_files_from_object_storage(client, server):
    DATA.to_stata(stata := io.BytesIO(), write_index=False)
    DATA.to_csv(packed := io.BytesIO(), index=False, compression={"method": "zip", "archive_name": "a.csv"})
    server.files = {"b/a.dta": stata.getvalue(), "b/a.zip": packed.getvalue()}
    for name in server.files:
        model = lineal.fit(FORMULA, f"s3://{name}", storage_options=server.s3, scheduler=client.scheduler.address)
        assert_same_fit(model, lineal.fit(FORMULA, DATA))


@pytest.mark.parametrize("distributed", [True, False])
def test_a_terminal_is_shown_the_progress_of_a_pass(client, distributed, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := io.StringIO())
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(tqdm, "tqdm", partial(tqdm.tqdm, mininterval=0))
    at = {"scheduler": client.scheduler.address} if distributed else {}
    assert_same_fit(lineal.fit(FORMULA, dask_frame(), **at), lineal.fit(FORMULA, DATA))
    assert all(f"Reading {share:3}%" in terminal.getvalue() for share in (17, 50, 100))
    with pytest.raises(lineal.DataError, match="infinite"):
        lineal.fit(FORMULA, dd.from_pandas(DATA.assign(x=np.inf), npartitions=3), **at)


def test_dask_arrays_and_the_default_client(client):
    x, wanted = (
        DATA[["x", "z"]].to_numpy(),
        lineal.fit(DATA[["x", "z"]].to_numpy(), DATA.y, weights=DATA.w, cluster=DATA.firm),
    )
    blocks = da.from_array(x, chunks=((0, 250, 350), (1, 1)))
    with client.as_current(), dask.config.set(scheduler=client):
        model = lineal.fit(blocks, da.from_array(DATA.y.to_numpy(), chunks=77), weights=DATA.w, cluster=DATA.firm)
        assert_same_fit(model, wanted)
        np.testing.assert_array_equal(model.predict(blocks), model.predict(x))
        frame = dask_frame()
        assert_same_fit(lineal.fit(frame[["x", "z"]], frame.y), lineal.fit("y ~ x + z", DATA))


def test_the_command_takes_a_scheduler(client, folder):
    result = run_lineal("fit", folder / "*.csv", FORMULA, "--format", "json", "--scheduler", client.scheduler.address)
    assert json.loads(result.stdout)["coef"] == pytest.approx(lineal.fit(FORMULA, DATA).coef.to_dict(), rel=1e-13)


def test_an_error_on_a_worker_says_where(client):
    broken = dd.from_pandas(pd.DataFrame({"y": [1.0, 2, 3, 4], "x": [1, 2, 3, np.inf]}), npartitions=2)
    with pytest.raises(lineal.DataError, match="`x` has an infinite value at row 1 of partition 1"):
        lineal.fit("y ~ x", broken, scheduler=client.scheduler.address)


def test_a_worker_killed_mid_fit_changes_nothing(client, tmp_path):
    marker, parts = tmp_path / "killed", PARTS

    def read(k):
        if k == 4 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return parts[k]

    model = lineal.fit(FORMULA, dask_frame(read), scheduler=client.scheduler.address)
    assert marker.exists()
    assert_same_fit(model, lineal.fit(FORMULA, DATA))
    assert model._counts.n_rows == 600


def test_an_absent_scheduler_is_named(folder, monkeypatch):
    monkeypatch.setattr(engine, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        with pytest.raises(lineal.DataError, match="No Dask scheduler answers"):
            lineal.fit(FORMULA, folder / "1.csv", scheduler=f"tcp://127.0.0.1:{unanswered.getsockname()[1]}")
