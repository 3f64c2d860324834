"""The window store: what it keeps of data that is too large, and what it costs in memory and on disk."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from signals import TONES, card_frames, noise, pulse_rows, run

from radioprint.capture.csi import from_array
from radioprint.dataset import store, thinning
from radioprint.dataset.labels import Source
from radioprint.dataset.sources import array_sources
from radioprint.dataset.splits import validation_split
from radioprint.dataset.store import read_dataset, trainable
from radioprint.dataset.survey import choose_front_end
from radioprint.dataset.thinning import FEWEST, RUN, Quota
from radioprint.dataset.window_file import WindowFile
from radioprint.training.methods import METHODS
from radioprint.training.quota import quota_for
from radioprint.training.settings import Budget

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and accounts")


def card(number, frames, session=None, chains=1):
    csi = np.resize(card_frames(number, 997), (frames, chains, len(TONES)))
    return Source(from_array(csi), (f"card{number}",), lambda batch, _: np.zeros(len(batch), np.int64), session)


def read(sources, **quota):
    return read_dataset(sources, choose_front_end(sources), Quota(**quota))


@pytest.fixture(autouse=True)
def _thin_often(monkeypatch):
    monkeypatch.setattr(store, "_TIDY_SAMPLES", 1 << 14)


@given(st.lists(st.integers(-12, 11), max_size=30), st.sets(st.integers(0, 7)))
def test_the_file_is_indexed_like_an_array(rows, released):
    file, values = WindowFile(5), noise((12, 5))
    file.release(file.write(noise((8, 5), 1))[sorted(released)])
    file.slots = np.concatenate([file.write(values[:3]), file.write(values[3:])])
    assert file.slots.max() == 8 + 12 - len(released) - 1
    assert file.shape == values.shape
    for index in (np.array(rows, np.int64), slice(2, 9), 4):
        np.testing.assert_array_equal(file[index], values[index], strict=True)


@given(st.lists(st.integers(0, 50_000), min_size=1, max_size=8), st.integers(8 * FEWEST, 200_000))
def test_the_level_is_the_highest_that_fits_the_total(counts, total):
    level = Quota(total=total).level(np.array(counts))
    assert np.minimum(counts, level).sum() <= total
    assert level >= max(counts) or np.minimum(counts, level + 1).sum() > total


def test_thinning_keeps_the_same_windows_and_labels_in_even_runs():
    sources = [card(0, 10_000, "mon") for _ in range(6)] + [card(1, 1500, "mon"), card(0, 30, "tue")]
    whole, thin = read(sources), read(sources, each=4096)
    assert thin.found == whole.found == {"card0": 60_030, "card1": 1500}
    assert thin.digests == whole.digests
    large, small = np.bincount(thin.device)
    assert 4096 <= large < 4096 + RUN
    assert small == 1500
    assert set(thin.recording) == set(range(8))
    rows = np.searchsorted(whole.recording * 10_000 + whole.start, thin.recording * 10_000 + thin.start)
    np.testing.assert_allclose(thin.values[:], whole.values[rows], atol=1e-5)
    for name in ("device", "session", "run"):
        np.testing.assert_array_equal(getattr(thin, name), getattr(whole, name)[rows])
    kept = rows[rows < 60_000]
    runs = np.split(kept, np.flatnonzero(np.diff(kept) > 1) + 1)
    assert {len(part) for part in runs[:-1]} == {RUN}
    assert np.diff([*(part[0] for part in runs), 60_000]).max() < 2 * 60_000 / len(runs)
    assert thin.values.slots.max() < 15_000  # the room of dropped windows is used again


def test_the_rows_of_a_frame_stay_together():
    thin = read([card(0, 8000, chains=3)], each=FEWEST)
    assert len(thin.start) < 3000
    assert set(np.unique(thin.start, return_counts=True)[1]) == {3}


def test_there_is_a_limit_whatever_is_asked_for(monkeypatch):
    monkeypatch.setattr(thinning, "MOST_WINDOWS", 9000)
    counts = np.bincount(read([card(0, 20_000), card(1, 1000), card(2, 9000)], total=10**9).device)
    assert counts.tolist() == pytest.approx([4000, 1000, 4000], abs=RUN)


@pytest.mark.parametrize(
    ("method", "steps", "level"),
    [("auto", None, 4096), ("mtpl", 10, 1 << 15), ("mtpl", 1000, 128_000), ("mtpl", None, 1 << 21)],
)
def test_a_training_gets_as_much_as_it_can_use(method, steps, level):
    quota = quota_for("iq", METHODS[method], {"batch_size": 128}, Budget(steps=steps))
    assert quota.level(np.array([10**8, 10**8])) == level


def test_windows_without_a_signal_do_not_use_up_the_quota():
    rows = pulse_rows(0.1, 40_000, length=64)
    rows[np.arange(len(rows)) % 10 > 0] = 0
    sources = array_sources(rows, ["a"] * len(rows), None, sample_rate=1e6, subcarriers=None)
    assert FEWEST <= len(read(sources, each=FEWEST).device) < FEWEST + RUN


def test_a_thinned_recording_still_has_a_part_to_validate_on():
    data = trainable(read([card(0, 30_000), card(1, 30_000)], each=FEWEST), "cards")
    training, validation = validation_split(data)
    for device in (0, 1):
        held, trained = (data.start[rows[data.device[rows] == device]] for rows in (validation, training))
        assert len(held) == pytest.approx(len(trained) / 4, rel=0.05)
        assert not ((trained >= held.min()) & (trained <= held.max())).any()


def test_memory_does_not_grow_with_the_captures():
    first = card(0, 20_000)
    front_end, peaks = choose_front_end([first]), []
    for count in (2, 20):
        tracemalloc.start()
        read_dataset([replace(first) for _ in range(count)], front_end, Quota(each=FEWEST))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@linux
def test_windows_that_were_read_do_not_stay_resident():
    program = """
import numpy as np, resource
from radioprint.dataset.window_file import WindowFile
from radioprint.training.methods import METHODS
from radioprint.training.quota import quota_for
from radioprint.training.settings import Budget
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
file, block = WindowFile(4096), np.ones((32, 4096), np.complex64)
before = resident()
file.slots = np.concatenate([file.write(block) for _ in range(100)])
print(sum(file[row : row + 32].real.sum() for row in range(0, 3200, 32)) * 8, resident() - before)
"""
    size, growth = map(float, subprocess.check_output([sys.executable, "-c", program]).split())
    assert size == 100 << 20
    assert growth < size / 5


@linux
def test_a_full_disk_is_one_message_and_loses_nothing(sensors, tmp_path):
    import resource

    (scratch := tmp_path / "scratch").mkdir()
    (model := tmp_path / "lab.radioprint").write_bytes(b"the earlier model")
    limited = {
        "env": os.environ | {"TMPDIR": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"},
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_001, 100_001)),
    }
    result = run("train", sensors, "-o", model, **limited)
    assert result.returncode == 1
    assert f"error: {scratch}: cannot hold the windows" in result.stderr
    assert "set TMPDIR" in result.stderr
    assert model.read_bytes() == b"the earlier model"
    assert sorted(tmp_path.rglob("*")) == [model, scratch]


@pytest.mark.skipif(not os.access("/var/tmp", os.W_OK), reason="needs /var/tmp")
def test_by_default_the_file_avoids_the_folder_that_may_be_in_memory(monkeypatch):
    folders, create = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **options: folders.append(options["dir"]) or create(**options)
    )
    monkeypatch.delenv("TMPDIR", raising=False)
    WindowFile(8)
    assert folders == ["/var/tmp"]
