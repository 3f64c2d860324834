import json

import numpy as np
import pytest
from csi_reading import read, read_one

from radioprint.capture.csi import open_csi, records
from radioprint.capture.csi.nexmon import _unpack_floats
from radioprint.capture.frames import format_address

NEXMON = {  # the frame's format, bandwidth and centre in MHz, and the FFT bin of that centre
    "4339": ("legacy", 20, 5180, -96),
    "43455c0": ("legacy", 40, 5190, -64),
    "4358": ("VHT", 80, 5775, 0),
    "4366c0": ("legacy", 20, 5500, -96),
}


@pytest.fixture(scope="module")
def folder(real_data):
    return real_data / "formats"


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture(scope="module")
def csiread():
    return pytest.importorskip("csiread")


def as_complex(pairs):
    return [complex(*pair) for pair in pairs]


@pytest.mark.parametrize("block_bytes", [1 << 20, 3000])
def test_every_capture_reads_as_expected(folder, expected, monkeypatch, block_bytes):
    monkeypatch.setattr(records, "BLOCK_BYTES", block_bytes)
    names = [name for name in expected if name.startswith("csi/")]
    assert names
    for name in names:
        facts, (layouts, skipped) = expected[name], read(folder / name)
        assert not skipped, name
        index = np.concatenate([frames.index for frames in layouts])
        assert np.array_equal(np.unique(index), np.arange(facts["frames"])), name
        assert len(index) == facts["frames"] * facts.get("rx", 1) * facts.get("tx", 1), name
        for frames in layouts:
            if "subcarriers" in facts:
                assert len(frames.subcarriers) == facts["subcarriers"], name
            if "sender" in facts:
                assert {format_address(int(sender)) for sender in frames.sender} == {facts["sender"]}, name
        if "first_unscaled" in facts:
            assert list(layouts[0].csi[0, :2]) == as_complex(facts["first_unscaled"]), name


def test_iq_recordings_are_not_csi(folder):
    assert {open_csi(str(path)) for path in (folder / "iq").glob("*/*")} == {None}


@pytest.mark.parametrize("card", ["ax200", "ax210"])
def test_picoscenes_equals_its_twin_with_the_parts_swapped(real_data, folder, expected, card):
    name = f"csi/picoscenes/{card}.csi"
    frames, twin = read_one(folder / name), read_one(real_data / expected[name]["same_frames_as"])
    assert np.array_equal(frames.csi, 1j * twin.csi[:100].conj())
    assert np.array_equal(frames.subcarriers, twin.subcarriers)
    assert np.array_equal(frames.frequency, twin.frequency[:100])


@pytest.mark.parametrize("chip", NEXMON)
def test_nexmon_keeps_the_bins_that_hold_the_frame(folder, expected, csiread, chip):
    name, (kind, bandwidth, megahertz, centre) = f"csi/nexmon/{chip}.pcap", NEXMON[chip]
    other = csiread.Nexmon(str(folder / name), chip, 80, if_report=False)
    other.read()
    assert list(other.csi[0, 10:12]) == as_complex(expected[name]["bins_10_11_of_first"])
    frames = read_one(folder / name, bandwidth=80)
    assert (frames.kind, frames.bandwidth, set(frames.frequency)) == (kind, bandwidth, {megahertz * 1e6})
    measured = ~np.isin(np.abs(frames.subcarriers), (11, 39, 75, 103) if kind == "VHT" else ())
    assert np.array_equal(frames.csi[:, measured], other.csi[:, centre + frames.subcarriers[measured]])
    assert np.array_equal(frames.chain, other.core)


@pytest.mark.parametrize(("chip", "bits"), [("4358", (9, 5)), ("4366c0", (12, 6))])
def test_nexmon_floats_give_the_expected_bins(folder, expected, chip, bits):
    name = f"csi/nexmon/{chip}.pcap"
    bins = _unpack_floats(np.fromfile(folder / name, "<i4", 256, offset=100)[None], *bits)
    assert list(bins[0, 10:12]) == as_complex(expected[name]["bins_10_11_of_first"])


def test_intel5300_equals_csiread(folder, csiread):
    path = folder / "csi/intel5300/ap.dat"
    other = csiread.Intel(str(path), 3, 2, if_report=False)
    other.read()
    assert np.array_equal(read_one(path).csi, other.csi.transpose(0, 2, 3, 1).reshape(-1, 30))


def test_atheros_equals_csiread_with_receivers_varying_fastest(folder, csiread):
    path = folder / "csi/atheros/ath.dat"
    other = csiread.Atheros(str(path), 3, 2, if_report=False)
    other.read()
    assert np.array_equal(read_one(path).csi, other.csi.reshape(-1, 56, 2, 3).transpose(0, 3, 2, 1).reshape(-1, 56))


def test_esp32_and_feitcsi_channels_are_smooth_so_in_order_and_free_of_junk(folder):
    for path in [*folder.glob("csi/esp32/*"), *folder.glob("csi/feitcsi/*")]:
        for frames in read(path)[0]:
            level = np.abs(frames.csi).mean(axis=0)
            assert np.abs(np.diff(level)).max() < 0.25 * level.max(), path
