"""Checkpoints, and training under torchrun."""

import logging
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from signals import CARDS, run, write_cards

import radioprint as rp
from radioprint.training import checkpoint as checkpoints
from radioprint.training import loop

CSI = {"method": "c2t-openmax", "steps": 12, "device": "cpu", "settings": {"batch_size": 32}}


def saved_bytes(model, path):
    model.save(path)
    return path.read_bytes()


def interrupted(monkeypatch, updates, *arguments, **options):
    """Train with a checkpoint after every update, and stop in place of the one after `updates`."""
    update, allowed = loop._Stage.update, iter(range(updates))

    def limited(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        update(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
        patch.setattr(loop._Stage, "update", limited)
        rp.train(*arguments, **options)


@pytest.mark.parametrize(
    ("data", "options", "stops"),
    [
        # In stage I, in stage II, and while the slim network is taught.
        ("cards", CSI, [4, 5, 5]),
        # After the first epoch of three updates, and while the slim network is taught.
        (
            "sensors",
            {"method": "mtpl", "steps": 5, "window": 32, "device": "cpu", "settings": {"batch_size": 300}},
            [4, 9],
        ),
    ],
)
def test_a_resumed_training_gives_the_same_model(data, options, stops, request, tmp_path, monkeypatch, caplog):
    data, path = request.getfixturevalue(data), tmp_path / "checkpoint"
    caplog.set_level(logging.INFO, "radioprint")
    for updates in stops:
        interrupted(monkeypatch, updates, data, checkpoint=path, **options)
    resumed = rp.train(data, checkpoint=path, **options)
    assert caplog.text.count("resuming from the checkpoint") == len(stops)
    assert "Teaching the slim network: resuming" in caplog.text
    assert saved_bytes(resumed, tmp_path / "a") == saved_bytes(rp.train(data, **options), tmp_path / "b")


def test_a_killed_command_goes_on(cards, tmp_path):
    output, path = tmp_path / "lab.radioprint", tmp_path / "lab.radioprint.checkpoint"
    arguments = ["train", cards, "-o", output, "--method", "c2t-openmax", "--steps", 40, "--set", "batch_size=32"]
    with subprocess.Popen([sys.executable, "-m", "radioprint", *map(str, arguments)]) as process:
        while process.poll() is None and not path.exists():
            time.sleep(0.01)
        process.kill()
    assert not output.exists()
    assert run("train", cards, "-o", output).returncode == 0
    assert path.exists(), "a training that has no use for a checkpoint must leave it"
    result = run(*arguments)
    assert (result.returncode, "the checkpoint" in result.stderr, path.exists()) == (0, True, False)
    assert rp.load(output).method == "c2t-openmax"


def test_another_trainings_checkpoint_is_refused_and_kept(cards, tmp_path, monkeypatch):
    interrupted(monkeypatch, 1, cards, checkpoint=(path := tmp_path / "checkpoint"), **CSI)
    before = path.read_bytes()
    for data, changes, message in [
        (write_cards(tmp_path / "longer", frames=101), {}, "with other data"),
        (cards, {"seed": 1}, r"other seed \(0, not 1\)"),
        (cards, {"steps": 13}, r"other steps \(12, not 13\)"),
        (cards, {"settings": {"batch_size": 32, "tail": 0.1}}, r"other tail \(0.05, not 0.1\)"),
        (cards, {"method": "softmax"}, "another method"),
    ]:
        with pytest.raises(rp.RadioprintError, match=f"checkpoint: is the checkpoint of .*{message}"):
            rp.train(data, checkpoint=path, **(CSI | changes))
    assert path.read_bytes() == before
    for content in (b"", b"my notes", before[:-100]):
        path.write_bytes(content)
        with pytest.raises(rp.RadioprintError, match="is not a checkpoint, or is damaged"):
            rp.train(cards, checkpoint=path, **CSI)
        assert path.read_bytes() == content


def test_a_full_disk_under_the_checkpoint_does_not_stop_training(cards, tmp_path, monkeypatch, caplog):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert rp.train(cards, checkpoint=tmp_path / "checkpoint", slim=False, **CSI).devices == CARDS
    assert "No space left on device" in caplog.text
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize(("data", "method", "steps"), [("sensors", "mtpl", 24), ("cards", "c2t-openmax", 60)])
def test_two_processes_reach_the_accuracy_of_one(data, method, steps, request, tmp_path):
    data, output = request.getfixturevalue(data), tmp_path / "lab.radioprint"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    arguments = ["train", data, "-o", output, "--method", method, "--steps", steps, "--set", "batch_size=32"]
    result = subprocess.run(
        [sys.executable, *launcher, "-m", "radioprint", *map(str, arguments), "--device", "cpu"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert (result.stdout.count("Wrote"), result.stderr.count("Sharing the training between 2 processes")) == (1, 1)
    assert list(tmp_path.iterdir()) == [output]
    alone = rp.train(data, method=method, steps=steps, slim=False, device="cpu", settings={"batch_size": 32})
    two, one = (np.mean([d.nearest in d.file for d in m.identify(data, fuse=1)]) for m in (rp.load(output), alone))
    assert two >= one - 0.02 and two > 0.9
