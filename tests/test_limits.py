"""Input past a limit of docs/limits.md is refused before the memory for it is taken."""

import gzip
import pickle
import struct
import tarfile
import tracemalloc
import zipfile
from collections import Counter

import csi_builders as build
import h5py
import numpy as np
import pytest
import scipy.io
from parsers import SAMPLES, read_file, saved
from test_readers import write_sigmf

import radioprint as rp
from radioprint.capture.csi import open_csi
from radioprint.capture.iq import array_pickle
from radioprint.capture.opening import Hints
from radioprint.dataset import sources

MIB = 1 << 20


def peak_of(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def refuses(path, cause, most=16 * MIB):
    def action():
        with pytest.raises(rp.RadioprintError, match=f"{path.name}: .*{cause}"):
            sources.find_sources(str(path), Hints()) if path.suffix == ".csv" else read_file(path)

    assert peak_of(action) < most


def sparse(path, size, head=b""):
    with path.open("wb") as file:
        file.write(head)
        file.truncate(size)
    return path


def test_sigmf_metadata(tmp_path):
    path = write_sigmf(tmp_path / "a", SAMPLES.tobytes())
    refuses(sparse(path, 257 * MIB), "bytes of metadata")
    path.write_bytes(b'{"annotations":[' + b'{"core:sample_start":0},' * 1_000_002)
    refuses(path, "over 1,000,000 annotations", 32 * MIB)
    path.write_bytes(b"[" + b"{}," * (8 * MIB))
    refuses(path, "values in its metadata", 32 * MIB)
    path.write_bytes(b"[" * 100_000)
    refuses(path, "not JSON")


def test_archives(tmp_path):
    (tmp_path / "a.sigmf").write_bytes(tarfile.TarInfo("a").tobuf() * 30_000)
    refuses(tmp_path / "a.sigmf", "over 10,000 members")
    (tmp_path / "a.sigmf").write_bytes(gzip.compress(bytes(MIB)))
    refuses(tmp_path / "a.sigmf", "compressed")
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for number in range(10_001):
            archive.writestr(f"{number}.npy", b"")
    refuses(tmp_path / "a.npz", "over 10,000 members")


@pytest.mark.parametrize("member", ["iq.npy", "csi.npy"])
def test_an_archive_that_unpacks_beyond_reason(tmp_path, member):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr(member, saved(np.save, np.zeros((42_000, 52), np.complex64)))
    refuses(tmp_path / "a.npz", "declares")


@pytest.mark.parametrize(
    ("name", "arrays", "cause"),
    [
        ("a.h5", {"iq": ((1 << 40,), "c8")}, "never written"),
        ("a.h5", {"iq": ((2, 1 << 23), "c8")}, "rows of over"),
        ("a.h5", {"data": ((1 << 30, 16384), "f8"), "label": ((1, 1 << 30), "f8")}, "never written"),
        ("a.mat", {"CSI": ((1 << 30, 2, 52), "c16")}, "never written"),
    ],
)
def test_hdf5_that_declares_what_it_never_stored(tmp_path, name, arrays, cause):
    with h5py.File(tmp_path / name, "w") as file:
        for key, (shape, dtype) in arrays.items():
            file.create_dataset(key, shape, dtype)
    refuses(tmp_path / name, cause)


def test_numpy_headers_and_frames(tmp_path):
    refuses(sparse(tmp_path / "a.npy", 1 << 30, b"\x93NUMPY\x02\0" + struct.pack("<I", 1 << 29)), "damaged")
    np.savez_compressed(tmp_path / "a.npz", csi=np.zeros((1, MIB + 1), np.complex64))
    refuses(tmp_path / "a.npz", "has shape")


def test_a_matlab_cell_is_not_loaded(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"iq": SAMPLES, "notes": {"x": np.zeros(4 * MIB)}})
    assert peak_of(lambda: read_file(tmp_path / "a.mat")) < 16 * MIB


def test_pickles(tmp_path, monkeypatch):
    (path := tmp_path / "a.pkl").write_bytes(b"\x80\x04]r" + struct.pack("<I", 1 << 26) + b".")
    refuses(path, "more than it holds")
    names = ["a"] * 1000
    lists = dict.fromkeys(("tx_list", "rx_list", "capture_date_list"), names) | {"equalized_list": [0], "data": []}
    path.write_bytes(pickle.dumps(lists))
    refuses(path, "over 262,144 combinations")
    monkeypatch.setattr(array_pickle, "MOST_ITEMS", 500)
    refuses(path, "over 500 items")


def test_manifests(tmp_path):
    refuses(sparse(path := tmp_path / "a.csv", 65 * MIB, b"path,device\n"), "over 64 MiB")
    path.write_bytes(b"path,device" + b"\n" * (3 * MIB))
    refuses(path, "over 2,097,152 lines")
    path.write_bytes(b'path,device\n"' + b"a" * 200_000)
    refuses(path, "quote")


def test_devices(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MOST_DEVICES", 2)
    marks = [{"core:sample_start": n, "core:sample_count": 1, "core:label": str(n)} for n in range(3)]
    (tmp_path / "a.csv").write_text("path,device\n" + "".join(f"a.sigmf-meta,{n}\n" for n in range(3)))
    for data in (write_sigmf(tmp_path / "a", SAMPLES.tobytes(), annotations=marks), tmp_path / "a.csv"):
        with pytest.raises(rp.RadioprintError, match="over 2 devices"):
            rp.train(data)
    with pytest.raises(rp.RadioprintError, match="over 2 devices"):
        rp.train(SAMPLES.reshape(3, -1), ["a", "b", "c"], sample_rate=1e6)


CSI = build.channels(2, 56, chains=(1, 1))
LINE = build.esp32_log(CSI[:1, 0, 0], style="tool")


@pytest.mark.parametrize(
    ("sound", "endless"),
    [
        (LINE, LINE[:-3] + b"1 " * (12 * MIB)),
        (build.picoscenes_records(CSI)[0], struct.pack("<2I", 1 << 26, 0x20150315) + bytes(24 * MIB)),
        (build.feitcsi_records(CSI)[0], b"\xff" * 4 + build.feitcsi_records(CSI)[0][4:] + bytes(24 * MIB)),
    ],
    ids=["ESP32", "PicoScenes", "FeitCSI"],
)
def test_a_frame_or_line_that_is_too_long_loses_only_itself(tmp_path, sound, endless):
    (tmp_path / "a").write_bytes(sound * 2 + endless + sound)
    skipped, rows = Counter(), []
    assert peak_of(lambda: rows.extend(len(f.csi) for f in open_csi(str(tmp_path / "a")).read(skipped))) < 16 * MIB
    assert (sum(rows), skipped.total()) == (3, 1)
