"""Files as people and other programs save them."""

import pickle

import csi_builders as build
import h5py
import numpy as np
import parsers
import pytest
import scipy.io
from csi_reading import read_one
from signals import noise, transmission, write_sensors
from test_labels import NAME, labels
from test_readers import SAMPLES, read, write_sigmf

import radioprint as rp
from radioprint.capture.csi import open_csi
from radioprint.dataset.manifest import read_manifest
from radioprint.monitor.rtl_tcp import rtl_tcp

ENCODINGS = [("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")]


@pytest.mark.parametrize(("encoding", "mark"), ENCODINGS)
def test_text_from_windows(tmp_path, encoding, mark):
    def save(path, text):
        path.write_bytes((mark + text.replace("\n", "\r\n")).encode(encoding))
        return path

    csi = build.channels(3, 52)
    np.testing.assert_array_equal(read_one(save(tmp_path / "log.txt", build.esp32_log(csi).decode())).csi, csi)
    meta = write_sigmf(tmp_path / "a", SAMPLES.tobytes())
    np.testing.assert_array_equal(read(save(meta, meta.read_text()))[1], SAMPLES)
    assert labels(save(tmp_path / "list.csv", "path\tdevice\nlog.txt\tcafé\n")) == [(["café"], None)]


def test_a_manifest_finds_the_files_that_windows_and_macos_would(tmp_path):
    write_sensors(tmp_path, {"Cafe\u0301": 0.1}, takes=1)
    (tmp_path / "list.csv").write_text(f"path,device\ncafé\\{NAME.upper()},x\n", encoding="utf-8")
    [row] = read_manifest(str(tmp_path / "list.csv"))
    assert (tmp_path / "Cafe\u0301" / NAME).samefile(row.path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("list.csv", b'path,device\n.,"a\n.,b\n', "line 3 .*quote"),
        ("list.csv", b"path,device\n" + b"a" * 5000 + b",b\n", "does not exist"),
        ("list.csv", "path,device\n.,café\n".encode("cp1252"), "CSV UTF-8"),
        ("list.xlsx", b"PK\x03\x04", "is a spreadsheet"),
        ("a.sigmf.gz", b"\x1f\x8b", "Unpack it"),
    ],
    ids=["open quote", "long path", "code page", "workbook", "packed"],
)
def test_a_file_that_cannot_be_used_is_told_why(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(rp.RadioprintError, match=cause):
        rp.train(tmp_path / name)


@pytest.mark.parametrize(
    "days", [("monday", "Tue"), ("day1", "Day 2"), ("2024-03-01", "20240302"), ("run_1", "1.3.2024")]
)
def test_days_inside_devices_are_not_taken_for_devices(tmp_path, days):
    for seed, device in enumerate(["garage", "attic"]):
        write_sensors(tmp_path / device, dict(zip(days, (0.1, 0.2), strict=True)), takes=1, seed=seed)
    with pytest.raises(rp.RadioprintError, match=r"looks like a session\. Arrange them as .*/attic"):
        rp.train(tmp_path)


def test_sigmf_annotations_as_the_specification_has_them(tmp_path):
    marks = [{"core:sample_start": 10, "core:label": 0}, {"core:sample_start": 300.0, "core:label": " 007 "}]
    captures = [{"core:sample_start": 0}, {"core:sample_start": 200}]
    recording, _ = read(write_sigmf(tmp_path / "a", SAMPLES.tobytes(), captures=captures, annotations=marks))
    assert recording.labels == ((10, 200, "0"), (300, 600, "007"))  # each lasts to the end of its capture


def test_a_list_of_one_written_as_an_object(tmp_path):
    mark = {"core:sample_start": 0, "core:label": "a"}
    recording, _ = read(
        write_sigmf(tmp_path / "a", SAMPLES.tobytes(), captures={"core:frequency": 1e9}, annotations=mark)
    )
    assert (recording.frequency, recording.labels) == (1e9, ((0, 600, "a"),))


def test_a_data_file_that_metadata_names_is_read_once(tmp_path):
    (tmp_path / "garage").mkdir()
    write_sigmf(tmp_path / "garage" / "a", SAMPLES.tobytes(), dataset="a.bin")
    (tmp_path / "garage" / "a.sigmf-data").rename(tmp_path / "garage" / "a.bin")
    assert labels(tmp_path) == [(["garage"], None)]


def test_a_required_extension_is_reported(tmp_path, caplog):
    read(write_sigmf(tmp_path / "a", SAMPLES.tobytes(), extensions=[{"name": "spatial", "optional": False}]))
    assert "without the extension 'spatial'" in caplog.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sample_rate": "250 kHz"}, "core:sample_rate cannot be '250 kHz'"),
        ({"sample_rate": True}, "core:sample_rate cannot be True"),
        ({"datatype": "cf8"}, "not a SigMF type"),
        ({"datatype": None}, "not a SigMF type"),
        ({"trailing_bytes": -8}, "core:trailing_bytes cannot be -8"),
        ({"metadata_only": True, "dataset": "none.bin"}, "metadata only"),
        ({"captures": [{"core:sample_start": 0}, {"core:sample_start": 700}]}, "cut off"),
        ({"annotations": [{"core:label": "a"}]}, "core:sample_start is missing"),
        ({"annotations": [{"core:sample_start": 5, "core:sample_count": -2}]}, "core:sample_count cannot be -2"),
        ({"annotations": [{"core:sample_start": 5, "core:label": ["a"]}]}, "core:label cannot be"),
        ({"annotations": "none"}, "annotations cannot be"),
    ],
)
def test_a_sigmf_field_that_cannot_be_used_is_named(tmp_path, changes, cause):
    with pytest.raises(rp.RadioprintError, match=cause):
        read(write_sigmf(tmp_path / "a", SAMPLES.tobytes(), **changes))


@pytest.mark.parametrize(("text", "cause"), [('{"global": {},\n}', "not JSON .*line 2"), ("[]", "no 'global'")])
def test_sigmf_metadata_that_is_something_else(tmp_path, text, cause):
    (path := write_sigmf(tmp_path / "a", SAMPLES.tobytes())).write_text(text)
    with pytest.raises(rp.RadioprintError, match=cause):
        read(path)


def stored_as(dtype):
    values = transmission(0.1)[:8192].view(np.float32)
    scale = {"u1": 100, "i1": 100, "<i2": 2000}.get(dtype, 1)
    return (values * scale + 127.5 * (dtype == "u1")).round(9 if "f" in dtype else 0).astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("dtype", "claimed"),
    [
        *[(dtype, "cf32") for dtype in ("u1", "i1", "<i2", ">f4", "<f8")],
        *[("<f4", claimed) for claimed in ("cu8", "cs8", "cs16")],
        ("<i2", "cf64"),
    ],
)
def test_a_file_of_another_sample_type_is_refused(tmp_path, dtype, claimed):
    (tmp_path / f"a.{claimed}").write_bytes(stored_as(dtype))
    for path in (tmp_path / f"a.{claimed}", write_sigmf(tmp_path / "a", stored_as(dtype), claimed.replace("cs", "ci"))):
        with pytest.raises(rp.RadioprintError, match="that its sample type says"):
            read(path)


@pytest.mark.parametrize("gain", [1e-30, 1e-15, 1, 1e15, 1e30])
def test_floats_of_any_gain_are_their_type(tmp_path, gain):
    (noise(4096) * np.float32(gain)).tofile(tmp_path / "a.cf32")
    assert read(tmp_path / "a.cf32")[0].length == 4096


@pytest.mark.parametrize("level", [1, 30, 3000, 16384, 1e6])
def test_integers_of_any_level_are_their_type(tmp_path, level):
    for values in (noise(4096).view(np.float32), np.sign(noise(4096).view(np.float32))):
        (values * level).clip(-32768, 32767).astype("<i2").tofile(tmp_path / "a.cs16")
        assert read(tmp_path / "a.cs16")[0].length == 4096


def test_an_early_esp32_csi_tool_prints_bytes_unsigned(tmp_path):
    csi = build.channels(3, 52)
    values = np.zeros((3, 64), complex)
    values[:, build.subcarriers(52)] = csi.real % 256 + 1j * (csi.imag % 256)
    log = "\n".join(build.esp32_line(row, style="tool") for row in values)
    np.testing.assert_array_equal(read_one(tmp_path / "log.csv", log.encode()).csi, csi)


@pytest.mark.parametrize("card", ["ux3h", "xdn6000h", "ESP32C5"])
def test_the_later_cards_of_deepcrf(tmp_path, card):
    build.write_deepcrf(path := tmp_path / f"CSI_{card}_d10.mat", build.channels(2, 52, chains=(2,)))
    capture = open_csi(str(path))
    assert (capture.device, capture.session) == (card.lower(), "P2")


def test_wisig_as_its_makers_write_it(tmp_path):
    """A combination that was never recorded stays an empty list."""
    rows = np.asfortranarray(SAMPLES[:512].view(np.float32).reshape(2, 256, 2).astype(">f8"))
    lists = {"tx_list": ["1-1", "2-5"], "rx_list": ["a"], "capture_date_list": ["2021_03_23"], "equalized_list": [0]}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(lists | {"max_sig": None, "data": [[[[[]]]], [[[rows]]]]}, 3))
    recording, samples = read(tmp_path / "a.pkl")
    assert recording.labels == ((0, 512, "2-5"),)
    np.testing.assert_array_equal(samples, SAMPLES[:512])


def test_a_pickle_cannot_make_an_array_of_pointers(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"data": np.array([None])}))
    with pytest.raises(rp.RadioprintError, match="not of numbers"):
        read(tmp_path / "a.pkl")


def test_liverpool_labels_that_are_not_numbers(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["label"] = np.ones((2, 64)), [[1, np.nan]]
    with pytest.raises(rp.RadioprintError, match="device numbers"):
        read(tmp_path / "a.h5")


@pytest.mark.parametrize(("rate", "warned"), [(250e3, False), (2.4e6, False), (500e3, True), (5e6, True)])
def test_a_rate_that_rtl_tcp_would_ignore_is_reported(caplog, rate, warned):
    rtl_tcp("rtltcp://unused.invalid", rate, 433e6, None)  # it connects only when it is read
    assert ("keeps its old rate" in caplog.text) == warned


@pytest.mark.parametrize(
    ("separator", "ticks", "seconds"),
    [
        (",", '"1,234,567"', "1.5"),
        (",", "1234567", '"1,5"'),
        (";", "1.234.567", "1,5"),
        ("\t", "1\u00a0234\u00a0567", "1,5"),
    ],
)
def test_esp32_numbers_as_a_spreadsheet_shows_them(tmp_path, separator, ticks, seconds):
    values = np.zeros(64, complex)
    values[build.subcarriers(52)] = csi = build.channels(1, 52)[0]
    line = build.esp32_line(values, style="tool", time=1234567).replace(",", separator)
    frames = read_one(tmp_path / "log.csv", line.replace("1.234567", seconds).replace("1234567", ticks).encode())
    assert (frames.time.tolist(), frames.frequency.tolist()) == ([1.234567], [2437e6])
    np.testing.assert_array_equal(frames.csi[0], csi)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("place", [176, 177, 376], ids=["real", "real, high byte", "imaginary"])
def test_a_matlab_array_of_no_known_type_does_not_reach_scipy(tmp_path, compressed, place):
    content = bytearray(parsers.saved(scipy.io.savemat, {"iq": parsers.SAMPLES}))
    content[place] = 180
    with pytest.raises(rp.RadioprintError, match="that MATLAB does not write"):
        parsers.run_matlab_bytes(bytes(content) + b"z" * compressed, tmp_path)


@pytest.mark.parametrize("options", [{"do_compression": True}, {"format": "4"}])
def test_other_forms_of_matlab_files(tmp_path, options):
    scipy.io.savemat(tmp_path / "a.mat", {"fs": 2e6, "iq": (samples := noise(40_000))}, **options)
    np.testing.assert_array_equal(read(tmp_path / "a.mat", block=1 << 16)[1], samples)
