"""Studies in several processes, and on a Dask cluster on loopback."""

import json
import logging
import os
import shutil
import socket
import sys
from functools import partial

import numpy as np
import pytest
import torch
from signals import SENSORS, STRANGER, run, write, write_sensors

import radioprint as rp
from radioprint.evaluation import ledger, running, study, workers
from radioprint.evaluation.workers import Workers

STUDY = {"methods": ["auto", "softmax", "openmax"], "draws": 2, "steps": 3, "settings": {"batch_size": 16}}
TIMED = ("train_seconds", "windows_per_second")


def numbers(rows):
    return [{key: value for key, value in row.items() if not key.startswith(TIMED)} for row in rows]


def scores(report):
    return [(made.method, made.draw, made.decisions["fused 1"].tobytes()) for made in report.runs]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_sensors(tmp_path_factory.mktemp("data"), SENSORS | {"loft": STRANGER}, takes=3)


@pytest.fixture(scope="module")
def local(data):
    """On two threads, which is not what a worker starts with."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield rp.compare(data, **STUDY)
    torch.set_num_threads(before)


def start_cluster(count):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "allowed_failures": 0},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(2) as started:
        yield started.scheduler_address


@pytest.fixture(params=["jobs", "cluster"])
def where(request):
    return {"jobs": 2} if request.param == "jobs" else {"cluster": request.getfixturevalue("cluster")}


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr(rp.Report, "save", lambda *_: None)


@pytest.mark.filterwarnings("ignore:.*tasks .*:UserWarning")
def test_an_interrupted_study_goes_on_and_gives_the_local_numbers(data, local, where, tmp_path, monkeypatch, caplog):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.chdir(data.parent)  # where no worker is
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledger.Ledger, "announce", interrupt)
        rp.compare(data.name, tmp_path, **STUDY, **where)
    stored = len(list(tmp_path.glob("runs/*.npz")))
    assert 0 < stored < 6
    monkeypatch.setattr(running, "_Runner", lambda *_: pytest.fail("it ran in this process"))
    with caplog.at_level(logging.INFO):
        report = rp.compare(data.name, tmp_path, **STUDY, **where)
    assert caplog.text.count("stored earlier") == stored
    assert scores(report) == scores(local)
    assert numbers(report.rows) == numbers(local.rows)
    assert rp.compare(data, tmp_path, **STUDY).rows == report.rows


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("iq", [["auto"], ["softmax", "openmax"], ["triplet"]]),
        ("csi", [["auto"], ["softmax", "triplet", "openmax"]]),
    ],
)
def test_methods_that_share_a_training_are_one_task(kind, expected, data, cards, monkeypatch):
    tasks = []

    def collect(self, given):
        tasks.extend([order.label for order in task.args[0]] for task in given)
        raise KeyboardInterrupt

    monkeypatch.setattr(Workers, "run", collect)
    with pytest.raises(KeyboardInterrupt):
        rp.compare(data if kind == "iq" else cards, methods=["auto", "softmax", "triplet", "openmax"], draws=2, jobs=2)
    assert tasks == 2 * expected


def test_a_researchers_own_method_travels_and_its_failure_is_reported(data, local, where, caplog):
    def broken(embeddings, labels):
        raise ValueError(f"broken in {os.getpid()}")

    def nearest(embeddings, labels):
        means = np.array([embeddings[labels == device].mean(0) for device in np.unique(labels)])
        return lambda z: -np.linalg.norm(z[:, None] - means, axis=2)

    methods = [rp.CustomMethod("broken", scorer=broken), rp.CustomMethod("nearest", scorer=nearest)]
    report = rp.compare(data, **STUDY | {"methods": methods, "draws": 1}, **where)
    assert list(report.overall) == ["nearest"]
    assert "broken failed: broken in" in caplog.text
    assert report.runs[0].error != f"broken in {os.getpid()}"


def test_a_worker_refuses_data_that_is_not_the_same(data, cluster, tmp_path, monkeypatch):
    copy, plan = shutil.copytree(data, tmp_path / "data"), study.plan

    def changing(*arguments, **options):
        path = next(copy.rglob("*.cf32"))
        write(path, np.fromfile(path, np.complex64)[::-1])
        return plan(*arguments, **options)

    monkeypatch.setattr(study, "plan", changing)
    with pytest.raises(rp.RadioprintError, match="a worker found other captures"):
        rp.compare(copy, methods=["auto"], draws=1, cluster=cluster)


def test_the_command(data, local, cluster, tmp_path):
    options = ["--methods", "auto", "--draws", 2, "--json", "--jobs", 1, "--cluster", cluster]
    result = run("compare", data, "-o", tmp_path, *options)
    assert "Run 2 of 2: auto, draw 2, done" in result.stderr
    assert json.loads(result.stdout)["overall"]["auto"]["auroc"] == local.overall["auto"]["auroc"]


def test_a_worker_that_dies_is_one_message(where):
    with pytest.raises(rp.RadioprintError, match="a worker failed or was lost"):
        list(Workers(where.get("jobs"), where.get("cluster")).run([partial(os._exit, 1)]))


def test_a_cluster_without_workers(data, monkeypatch):
    monkeypatch.setattr(workers, "WORKER_SECONDS", 0.2)
    with start_cluster(0) as empty, pytest.raises(rp.RadioprintError, match="has had no worker"):
        rp.compare(data, methods=["auto"], cluster=empty.scheduler_address)


def test_a_scheduler_that_cannot_be_reached(data, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "SCHEDULER_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in ("tcp://{}:{}", "unheard-of://{}:{}", ""):
            with pytest.raises(rp.RadioprintError, match="cannot reach a Dask scheduler"):
                rp.compare(data, cluster=address.format(*closed.getsockname()))


def test_without_dask_or_with_no_jobs(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(rp.RadioprintError, match=r"pip install 'dask\[distributed\]'"):
        rp.compare(data, cluster="unused")
    with pytest.raises(rp.RadioprintError, match="--jobs cannot be 0"):
        rp.compare(data, jobs=0)
