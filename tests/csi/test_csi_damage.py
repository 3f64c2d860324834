import io
from collections import Counter
from unittest.mock import patch

import csi_builders as build
import numpy as np
import pytest
from csi_builders import channels
from csi_reading import gather, read
from hypothesis import given
from hypothesis import strategies as st

from radioprint.capture.csi import STREAM_FORMATS, open_csi, records
from radioprint.errors import RadioprintError

COUNT = 30
RECORDS = {
    "Nexmon": [build.pcap([packet])[24:] for packet in build.nexmon_packets(channels(COUNT, 56))],
    "Nexmon floats": [build.pcap([packet])[24:] for packet in build.nexmon_packets(channels(COUNT, 114), chip=106)],
    "Intel 5300": build.intel5300_records(channels(COUNT, 30, chains=(2, 1))),
    "Atheros": build.atheros_records(channels(COUNT, 56, chains=(2, 1)), order=">"),
    "FeitCSI": build.feitcsi_records(channels(COUNT, 56, chains=(2, 1))),
    "PicoScenes": build.picoscenes_records(channels(COUNT, 56, chains=(2, 1))),
    "PicoScenes 5300": build.picoscenes_records(channels(COUNT, 30, chains=(2, 1)), card=0x5300, version=2),
    "PicoScenes 9300": build.picoscenes_records(channels(COUNT, 56, chains=(2, 1)), card=0x9300, version=1),
    "PicoScenes SDR": build.picoscenes_records(channels(COUNT, 56, chains=(1, 1)), card=0x1234, version=3),
}


def file_of(name, parts):
    return build.pcap([]) * name.startswith("Nexmon") + b"".join(parts)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damage") / "capture.dat"


@pytest.fixture(scope="module")
def files(path):
    archive = io.BytesIO()
    np.savez_compressed(archive, csi=channels(4, 64), subcarriers=np.arange(-32, 32), frequency=2.4e9)
    build.write_deepcrf(path, channels(2, 52, chains=(2,)))
    others = {"ESP32": build.esp32_log(channels(4, 56)), "npz": archive.getvalue(), "DeepCRF": path.read_bytes()}
    return {name: file_of(name, parts[:4]) for name, parts in RECORDS.items()} | others


@pytest.mark.parametrize("name", RECORDS)
@pytest.mark.parametrize("block_bytes", [97, 1 << 20])
@pytest.mark.parametrize(
    ("lost", "change", "reason"),
    [
        (COUNT - 1, lambda record: record[:-1], "cut off"),
        (COUNT - 1, lambda record: record[:3], "cut off"),
        (20, lambda record: record[:-40], "cut off"),
        (20, lambda record: b"\xee" * 16 + record[16:], "damaged"),
        (0, lambda record: record[30:], "damaged"),
    ],
    ids=["last byte", "last header", "cut in the middle", "header overwritten", "start missing"],
)
def test_damage_loses_only_its_frame(path, monkeypatch, name, block_bytes, lost, change, reason):
    parts = list(RECORDS[name])
    (whole,), _ = read(path, file_of(name, parts))
    parts[lost] = change(parts[lost])
    monkeypatch.setattr(records, "BLOCK_BYTES", block_bytes)
    (frames,), skipped = read(path, file_of(name, parts))
    assert skipped == {reason: 1}
    assert np.array_equal(frames.csi, whole.csi[whole.index != lost])
    assert np.array_equal(np.unique(frames.index), np.arange(COUNT - 1))


def outcome(path):
    try:
        capture = open_csi(str(path))
        layouts, skipped = gather(capture) if capture else ([], None)
    except RadioprintError as error:
        assert str(path) in str(error)
        return str(error)
    return [(frames.kind, frames.index.tolist(), frames.csi.tobytes()) for frames in layouts], skipped


@pytest.mark.parametrize("name", [*RECORDS, "ESP32", "npz", "DeepCRF"])
@given(data=st.data())
def test_any_changed_file_gives_frames_or_a_message_at_any_block_size(path, files, name, data):
    content = bytearray(files[name])
    places = st.integers(0, len(content) - 1) | st.integers(0, 200)
    for place, removed, added in data.draw(
        st.lists(st.tuples(places, st.integers(0, 4), st.binary(max_size=4)), max_size=3)
    ):
        content[place : place + removed] = added
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=6)):
        content[place % len(content)] = value
    path.write_bytes(content[: data.draw(st.none() | places)])
    at_once = outcome(path)
    with patch.object(records, "BLOCK_BYTES", 211):
        assert outcome(path) == at_once


@pytest.mark.parametrize("dtype", ["u1", "i1", "<i2", ">i2", "<i4", "<f4", "<f8"])
@pytest.mark.parametrize("level", [0, 0.4, 2, 40])
def test_raw_iq_is_never_csi(path, dtype, level):
    samples = level * np.random.default_rng(0).standard_normal(40_000) + 127.5 * (dtype == "u1")
    (samples if "f" in dtype else np.round(samples).astype(int)).astype(dtype).tofile(path)
    assert open_csi(str(path)) is None


@pytest.mark.parametrize("content", [b"", b"\xbb", b"path,device\nCSI_DATA/a.csv,one\n", b"PK\x03\x04 and no more"])
def test_other_files_are_left_alone(path, content):
    path.write_bytes(content)
    assert open_csi(str(path)) is None


def test_a_stream_reads_like_a_file():
    content = b"".join(RECORDS["Atheros"])
    (format,) = (format for format in STREAM_FORMATS if format.recognises(content))
    assert sum(len(frames.csi) for frames in format.read(io.BytesIO(content), Counter())) == 2 * COUNT
