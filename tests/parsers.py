"""Every parser as a function of bytes, with sound inputs to start from. For the property tests and the fuzzer.

A function returns how much it read, or raises RadioprintError. Anything else is a fault. Where a library parses the
container (zip, HDF5, MATLAB), the bytes fill it, so that changes reach radioprint's own code and not a checksum.
"""

import io
import json
import pickle
import struct
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import csi_builders as build
import h5py
import numpy as np
import scipy.io
import scipy.io.wavfile
from csi_builders import channels

from radioprint import RadioprintError, load
from radioprint.capture.csi import STREAM_FORMATS, records
from radioprint.capture.csi.formats import stream_format
from radioprint.capture.frames import CsiCapture
from radioprint.capture.iq.names import parse_hertz, tuning_in_name
from radioprint.capture.opening import Hints, open_capture
from radioprint.dataset.manifest import read_manifest
from radioprint.model.graph_check import check_graph
from radioprint.monitor import gnuradio, rtl_tcp
from radioprint.monitor.receiver import Gap

NEXT = b"\n--next--\n"
"""Between the members of an archive, or the messages of a stream."""
SAMPLES = (np.exp(1j * np.arange(48)) * 0.5).astype(np.complex64)
MODELS = Path(__file__).parent / "models"


class Parser(NamedTuple):
    run: Callable[[bytes, Path], int]
    """Takes the input and a folder to write in."""
    seeds: Callable[[], list[bytes]]


def count_frames(blocks):
    rows = 0
    for frames in blocks:
        assert frames.csi.dtype == np.complex64
        assert (
            frames.csi.shape
            == (len(frames.index), len(frames.subcarriers))
            == (len(frames.chain), *frames.subcarriers.shape)
        )
        assert np.isfinite(frames.csi).all()
        assert (np.diff(frames.subcarriers) > 0).all()
        assert (np.diff(frames.index) >= 0).all()
        assert frames.sender is None or ((frames.sender >= -1) & (frames.sender < 1 << 48)).all()
        rows += len(frames.csi)
    return rows


def read_file(path, content=None):
    if content is not None:
        path.write_bytes(content)
    capture = open_capture(str(path), Hints())
    if isinstance(capture, CsiCapture):
        return count_frames(capture.read(Counter()))
    length = 0
    for block in capture.read(1 << 16):
        assert (block.dtype, block.ndim, len(block) % (capture.row_length or 1)) == (np.complex64, 1, 0)
        length += len(block)
    assert length == capture.length > 0
    assert all(0 <= start <= end <= length and device for start, end, device in capture.labels)
    return length


def with_its_cause(run):
    """The message for any damaged file is not enough for text, which people edit."""

    def strict(content, folder):
        try:
            return run(content, folder)
        except RadioprintError as error:
            assert "not what its name says" not in str(error)
            raise

    return strict


def stream(name):
    """The path of a live capture, on which nothing turns a stray exception into a message."""

    def run(content, folder):
        stream_format("stream", content)
        with patch.object(records, "BLOCK_BYTES", 509 if len(content) % 2 else 1 << 20):
            formats = [format for format in STREAM_FORMATS if format.name == name]
            return sum(count_frames(format.read(io.BytesIO(content), Counter())) for format in formats)

    return run


def nexmon_seeds():
    kinds = [(52, 101), (56, 1), (114, 106), (242, 3), (56, 7)]
    packets = build.nexmon_packets(channels(11, 52))
    others = [build.pcap(packets, order=">", nanoseconds=True), build.pcap([p[14:] for p in packets[:2]], link=101)]
    return [build.nexmon_pcap(channels(2, count), chip=chip) for count, chip in kinds] + others


def intel5300_seeds():
    logged = [build.intel5300_packet(build.SENDER) + r for r in build.intel5300_records(channels(2, 30, chains=(3, 2)))]
    return [b"".join(logged), b"".join(build.intel5300_records(channels(11, 30, chains=(1, 1)), wide=True))]


def atheros_seeds():
    kinds = [(11, 56, (1, 1), "<"), (2, 114, (2, 2), ">")]
    return [b"".join(build.atheros_records(channels(n, k, chains=c), order=order)) for n, k, c, order in kinds]


def feitcsi_seeds():
    kinds = [(52, 1), (56, 2), (242, 4), (498, 3)]
    return [b"".join(build.feitcsi_records(channels(2, k, chains=(2, 1)), modulation=m)) for k, m in kinds]


def picoscenes_seeds():
    kinds = [
        (52, 0x2100, 0, 4, 1),
        (56, 0x2000, 1, 4, 2),
        (30, 0x5300, 1, 2, 1),
        (56, 0x9300, 1, 1, 1),
        (56, 0x1234, 1, 3, 1),
    ]
    return [
        b"".join(
            build.picoscenes_records(channels(2, k, chains=(2, 1)), card=c, frame_format=f, version=v, frame_version=w)
        )
        for k, c, f, v, w in kinds
    ]


def esp32_seeds():
    logs = [
        build.esp32_log(channels(2, k), style=s)
        for k, s in [(52, "tool"), (56, "esp-csi"), (114, "esp-csi"), (52, "c6")]
    ]
    return [*logs, logs[0].decode().encode("utf-16")]


def saved(save, *arguments):
    save(file := io.BytesIO(), *arguments)
    return file.getvalue()


def zipped(path, names, content):
    with zipfile.ZipFile(path, "w") as archive:
        for name, member in zip(names, content.split(NEXT), strict=False):
            archive.writestr(name, member)
    return path


def run_numpy(content, folder):
    if content.startswith(b"PK"):
        return read_file(folder / "a.npz", content)
    if NEXT in content:
        return read_file(zipped(folder / "a.npz", ("rx.npy", "fs.npy", "frequency.npy"), content))
    return read_file(folder / "a.npy", content)


def numpy_seeds():
    rows = SAMPLES.reshape(4, 12)
    arrays = [SAMPLES, rows, np.asfortranarray(rows), np.stack([rows.real, rows.imag], 1), np.ones((9, 2), "i2")]
    files = [saved(np.save, array) for array in arrays]
    return [*files, NEXT.join([files[1], saved(np.save, 2e6), saved(np.save, [9])]), saved(np.savez_compressed, rows)]


def run_csi_npz(content, folder):
    return read_file(zipped(folder / "a.npz", ("csi.npy", "subcarriers.npy", "frequency.npy"), content))


def csi_npz_seeds():
    whole = channels(2, 64).astype(np.complex64)
    sets = [[whole], [whole, np.arange(-32, 32), 2.4e9], [np.asfortranarray(channels(2, 30, chains=(2,)))]]
    return [NEXT.join(saved(np.save, array) for array in arrays) for arrays in sets]


_NAMES = ("CSI", "data", "label", "iq", "fs", "frequency", "group/rx", "other")
_PARTS = [("real", "<f8"), ("imag", "<f8")]
_TYPES = (
    "<c8",
    "<f8",
    "<i2",
    _PARTS,
    ">c16",
    "u1",
    "S3",
    "?",
    "<f2",
    [("re", "i1"), ("im", "i1")],
    [("real", "S1"), ("imag", "S1")],
)
_VARIABLE = struct.Struct("8B")
_SIZES = (*range(57), 64, 128, 1 << 12, 1 << 23, 1 << 33)


def variable(name, dtype, *shape):
    sizes = [*map(_SIZES.index, shape), 0, 0, 0, 0][:4]
    return _VARIABLE.pack(_NAMES.index(name), _TYPES.index(dtype), len(shape), 1, *sizes)


def variables(content):
    """(name, type, shape, values) for every eight bytes. An array too large to write has no values."""
    for name, dtype, axes, value, *sizes in _VARIABLE.iter_unpack(content[: min(len(content) // 8, 4) * 8]):
        shape = tuple(_SIZES[size % len(_SIZES)] for size in sizes[: axes % 5])
        dtype, values = np.dtype(_TYPES[dtype % len(_TYPES)]), None
        if np.prod([max(size, 1) for size in shape], dtype=float) < 1 << 14:
            with np.errstate(all="ignore"):
                values = np.full(shape, {255: np.nan, 254: np.inf, 253: -1.5}.get(value, value)).astype(dtype)
        yield _NAMES[name % len(_NAMES)], dtype, shape, values


def hdf5(name):
    def run(content, folder):
        with h5py.File(folder / name, "w") as file:
            for key, dtype, shape, values in variables(content):
                with suppress(ValueError, OSError, OverflowError):  # the name is taken, or HDF5 has no such size
                    file.create_dataset(key, shape, dtype, values)
                    if not shape:
                        file.attrs[key] = values
        return read_file(folder / name)

    return run


def run_matlab(content, folder):
    if len(content) % 2:
        return hdf5("a.mat")(content, folder)
    arrays = {key: values for key, _, _, values in variables(content) if values is not None}
    scipy.io.savemat(folder / "a.mat", arrays)
    return read_file(folder / "a.mat")


def run_containers(content, folder):
    return run_matlab(content, folder) if len(content) % 4 else hdf5("a.h5")(content, folder)


def container_seeds():
    tuned = variable("iq", "<c8", 4, 12) + variable("fs", "<f8")
    lora = variable("data", "<f8", 3, 16) + variable("label", "<f8", 1, 3)
    return [tuned, lora, tuned + b"5.", variable("iq", _PARTS, 12, 4) + b"7", variable("group/rx", "<i2", 9, 2)]


def run_matlab_bytes(content, folder):
    """An odd length has what follows the header compressed, as MATLAB does by default."""
    if len(content) % 2:
        packed = zlib.compress(content[128:-1])
        content = content[:128] + struct.pack("<2I", 15, len(packed)) + packed
    return read_file(folder / "a.mat", content)


def matlab_seeds():
    sets = [{"iq": SAMPLES[:6]}, {"rx": np.ones((5, 2), "i2"), "fs": 1e6, "note": "text", "more": {"a": 1}}]
    files = [saved(scipy.io.savemat, arrays) for arrays in sets]
    return [*files, files[0] + b"z"]


def deepcrf_seeds():
    return [variable("CSI", _PARTS, 3, 2, 52), variable("CSI", "<c8", 52, 2, 3), variable("CSI", _PARTS, 3, 52)]


def run_sigmf(content, folder):
    if content[257:262] == b"ustar":
        return read_file(folder / "a.sigmf", content)
    SAMPLES.tofile(folder / "a.sigmf-data")
    return with_its_cause(lambda *_: read_file(folder / "a.sigmf-meta", content))(content, folder)


def sigmf_seeds():
    marks = [
        {"core:sample_start": 5, "core:sample_count": 6, "core:label": "a"},
        {"core:sample_start": 9, "core:label": "b"},
    ]
    header = {"core:datatype": "cf32_le", "core:sample_rate": 1e6, "core:num_channels": 1}
    plain = {"global": header, "captures": [{"core:sample_start": 0, "core:frequency": 1e9}], "annotations": marks}
    extra = {"core:offset": 5, "core:trailing_bytes": 8, "core:dataset": "a.sigmf-data", "core:metadata_only": False}
    extra["core:extensions"] = [{"name": "x", "optional": True}]
    captures = [{"core:sample_start": 5, "core:header_bytes": 8}, {"core:sample_start": 20}]
    sets = [plain, plain | {"global": header | extra, "captures": captures}, {"_metadata": plain}]
    texts = [json.dumps(metadata).encode() for metadata in sets]
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, member in {"a/a.sigmf-meta": texts[0], "a/a.sigmf-data": SAMPLES.tobytes()}.items():
            info = tarfile.TarInfo(name)
            info.size = len(member)
            archive.addfile(info, io.BytesIO(member))
    return [*texts, file.getvalue()[:3072]]


def run_raw(content, folder):
    """A name, and then the content."""
    name, _, samples = content.partition(NEXT)
    stem, _, extension = name.decode(errors="replace").rpartition(".")
    assert all(value is None or value >= 0 for value in tuning_in_name(stem))
    with suppress(RadioprintError):
        parse_hertz(stem)
    known = extension if extension in ("wav", "cu8", "cs8", "cs16", "cs32", "cf64") else "cf32"
    return read_file(folder / f"a.{known}", samples)


def raw_seeds():
    names = ["g1_433.92M_250k.cu8", "gqrx_20230806_151838_428000000_200000_fc.raw", "a-433_92MHz-1MSps.cs16"]
    waves = [saved(scipy.io.wavfile.write, 48000, np.ones((9, 2), dtype)) for dtype in ("u1", "<i2", "<f4")]
    return [name.encode() + NEXT + SAMPLES.tobytes() * (11 if "gqrx" in name else 1) for name in names] + [
        b"9Hz.wav" + NEXT + w for w in waves
    ]


def wisig_seeds():
    data = [[[[np.ones((t, 4, 2)), np.asfortranarray(np.ones((2, 4, 2), ">f4"))]]] for t in range(2)]
    lists = {
        "tx_list": ["1-1", np.str_("2-5")],
        "rx_list": ["a"],
        "capture_date_list": ["mon"],
        "equalized_list": [0, 1],
    }
    return [pickle.dumps(lists | {"data": data}, protocol) for protocol in (2, 3, 4, 5)]


def run_manifest(content, folder):
    (folder / "a").mkdir(exist_ok=True)
    (folder / "a" / "b.cu8").touch()
    (folder / "list.csv").write_bytes(content)
    rows = read_manifest(str(folder / "list.csv"))
    assert all(row.device and "\n" not in row.device and Path(row.path).exists() for row in rows)
    return len(rows)


def manifest_seeds():
    text = 'Radios\r\nPath;Device;Session;MAC\r\nA\\B.cu8;"x;y";mon;02-00-00-00-00-01\r\n;;\r\na;007;;*\r\n'
    return [b"path,device\na/b.cu8,x\na,y\n", text.encode("utf-8-sig"), text.replace(";", "\t").encode("utf-16")]


def run_gnuradio(content, folder):
    unpacker, length = gnuradio._Unpacker("test", 8), 0
    for message in content.split(NEXT):
        for block in unpacker.samples(memoryview(message)):
            if isinstance(block, Gap):
                assert block.lost >= 0
            else:
                assert message.endswith(block)
                assert block == message or len(block) % 8 == 0
                length += len(block) // 8
    return length


def gnuradio_seeds():
    values = [b"\x04" + bytes(8), b"\x0c\0\0\0\x02\x00\x06", b"\x09\x07\x01\x01\x06", b"\x0a\x08\0\0\0\x01\x01\0abcd"]
    tags = b"".join(bytes(8) + b"\x02\0\x03key" + value + b"\x01" for value in values)
    heads = [struct.pack("<HBQQ", 0x5FF0, 1, 0, 4) + tags, *(struct.pack("<HBQQ", 0x5FF0, 1, at, 0) for at in (2, 9))]
    return [NEXT.join(head + SAMPLES[:2].tobytes() for head in heads), SAMPLES.tobytes()]


class _Server(io.BytesIO):
    """Stands in for a socket, so nothing is connected to. Each byte that it gave sets the size of the next read."""

    _size = 1
    sendall = settimeout = staticmethod(lambda _: None)

    def recv(self, most):
        block = self.read(min(most, self._size))
        self._size = 1 + sum(block[-1:])
        return block


def run_rtl_tcp(content, folder):
    """An address, and then what the server sends."""
    address, _, sent = content.partition(NEXT)
    blocks = []
    with patch.object(rtl_tcp.socket, "create_connection", lambda *_, **__: _Server(sent)), suppress(ConnectionError):
        for block in rtl_tcp.rtl_tcp(f"rtltcp://{address.decode(errors='replace')}", 250e3, 433e6, None).connect():
            blocks.append(block)
    assert b"".join(blocks) == sent[12:]
    assert not blocks or sent.startswith(b"RTL0")
    return len(sent[12:]) // 2


def rtl_tcp_seeds():
    return [
        address + NEXT + b"RTL0" + struct.pack(">2I", 5, 29) + bytes(range(99)) for address in (b"mock:1", b"[::1]")
    ]


_MODEL_MEMBERS = ("manifest.json", "arrays.safetensors", "encoder.graph.onnx")


def run_model(content, folder):
    """A model's members; or a number that picks a kept model, with a manifest for it or with the start of its graph."""
    if content[:1].isdigit():
        members = _members(sorted(MODELS.glob("*.radioprint"))[int(content[:1]) % 4])
        if content[1:2] == b"{" or len(members) < 3:
            members[0] = content[1:]
        else:
            members[2] = content[1:] + members[2][len(content) - 1 :]
            with suppress(ValueError):
                check_graph(content[1:])
        content = NEXT.join(members)
    model = load(zipped(folder / "a.radioprint", _MODEL_MEMBERS, content))
    assert all(isinstance(device, str) for device in model.devices)
    return len(model.devices)


def _members(path):
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in _MODEL_MEMBERS if name in archive.namelist()]


def model_seeds():
    models = [_members(path) for path in sorted(MODELS.glob("*.radioprint"))[:4]]
    manifests = [b"%d%s" % (n, json.dumps(json.loads(members[0])).encode()) for n, members in enumerate(models)]
    graphs = [b"%d%s" % (n, members[2][:2000]) for n, members in enumerate(models) if len(members) > 2]
    return [NEXT.join(min(models, key=lambda members: sum(map(len, members)))), *manifests, *graphs]


PARSERS = {
    "nexmon": Parser(stream("Nexmon"), nexmon_seeds),
    "intel5300": Parser(stream("Intel 5300"), intel5300_seeds),
    "atheros": Parser(stream("Atheros"), atheros_seeds),
    "feitcsi": Parser(stream("FeitCSI"), feitcsi_seeds),
    "picoscenes": Parser(stream("PicoScenes"), picoscenes_seeds),
    "esp32": Parser(stream("ESP32"), esp32_seeds),
    "csi-npz": Parser(run_csi_npz, csi_npz_seeds),
    "deepcrf": Parser(hdf5("CSI_ax200c1_d3.mat"), deepcrf_seeds),
    "numpy": Parser(run_numpy, numpy_seeds),
    "hdf5-matlab": Parser(run_containers, container_seeds),
    "matlab5": Parser(run_matlab_bytes, matlab_seeds),
    "sigmf": Parser(run_sigmf, sigmf_seeds),
    "raw-wav": Parser(run_raw, raw_seeds),
    "wisig": Parser(lambda content, folder: read_file(folder / "a.pkl", content), wisig_seeds),
    "manifest": Parser(with_its_cause(run_manifest), manifest_seeds),
    "gnuradio": Parser(run_gnuradio, gnuradio_seeds),
    "rtl_tcp": Parser(run_rtl_tcp, rtl_tcp_seeds),
    "model": Parser(run_model, model_seeds),
}
