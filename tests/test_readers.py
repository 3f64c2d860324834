import json
import pickle
import wave

import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from sigmf import SigMFFile
from signals import noise

import radioprint as rp
from radioprint.capture.iq.names import parse_hertz, tuning_in_name
from radioprint.capture.opening import Hints, open_capture
from radioprint.dataset.sources import find_sources

SAMPLES = noise(600)


def read(path, block=97, **hints):
    recording = open_capture(str(path), Hints(**hints))
    samples = np.concatenate(list(recording.read(block)))
    assert (samples.dtype, len(samples)) == (np.complex64, recording.length)
    return recording, samples


def write_sigmf(path, data, datatype="cf32_le", captures=({},), annotations=(), **header):
    path.with_suffix(".sigmf-data").write_bytes(data)
    header = {"core:datatype": datatype, "core:sample_rate": 1e6} | {f"core:{k}": v for k, v in header.items()}
    path.with_suffix(".sigmf-meta").write_text(
        json.dumps({"global": header, "captures": captures, "annotations": annotations})
    )
    return path.with_suffix(".sigmf-meta")


def test_real_files_read_as_expected(real_data):
    expected = json.loads((real_data / "formats" / "expected.json").read_text())
    checked = {name: values for name, values in expected.items() if name.startswith("iq/")}
    assert len(checked) >= 4
    for name, values in checked.items():
        [summary] = rp.inspect(real_data / "formats" / name)
        assert (summary["samples"], summary["sample_rate"]) == (values["samples"], values["rate"])
        np.testing.assert_allclose(summary["first"], values["first"], rtol=1e-6)
        assert summary["devices"] == ([values["device"]] if "device" in values else [])
        assert summary["transmissions"] >= 1


@pytest.mark.parametrize(
    ("extensions", "dtype", "values", "expected"),
    [
        ("cu8 data complex16u CU8", "u1", [255, 0], 127.5 / 128 * (1 - 1j)),
        ("cs8 complex16s", "i1", [64, -128], 0.5 - 1j),
        ("cs16 complex32s", "<i2", [16384, -32768], 0.5 - 1j),
        ("complex32u", "<u2", [65535, 0], 32767.5 / 32768 * (1 - 1j)),
        ("cf32 cfile complex", "<f4", [0.25, -3], 0.25 - 3j),
    ],
)
def test_raw_sample_types(tmp_path, extensions, dtype, values, expected):
    for extension in extensions.split():
        np.array(values * 200, dtype).tofile(path := tmp_path / f"a.{extension}")
        np.testing.assert_array_equal(read(path)[1], [expected] * 200)


@pytest.mark.parametrize(
    ("stem", "tuning"),
    [
        ("g001_433.92M_250k", (433.92e6, 250e3)),
        ("G001_868.3m_1024K", (868.3e6, 1024e3)),
        ("x_433920kHz_2.4Msps", (433.92e6, 2.4e6)),
        ("x_315000000HZ_250000SPS", (315e6, 250e3)),
        ("gqrx_20230806_151838_428000000_200000_fc", (428e6, 200e3)),
        ("HackRF-20200101_120000-433_92MHz-1MSps-1MHz", (433.92e6, 1e6)),
        ("RTL-SDR-868MHz-2_4MSps-500KHz", (868e6, 2.4e6)),
        ("SDRSharp_20200101_120000Z_283487500Hz_IQ", (283487500, None)),
        ("garage_3m_take2", (None, None)),
        ("mk2k_v1.2k3", (None, None)),
    ],
)
def test_tuning_in_names(stem, tuning):
    assert tuning_in_name(stem) == tuning


@given(st.text("0123456789._-kKmMhzsp"))
def test_any_name_gives_numbers_or_nothing(stem):
    assert all(value is None or value >= 0 for value in tuning_in_name(stem))


def test_rates_as_people_type_them():
    assert [parse_hertz(text) for text in ("250000", "250k", "2.5e5", "0.25 MS/s", "250ksps")] == [250e3] * 5


def test_gqrx(tmp_path):
    SAMPLES.tofile(path := tmp_path / "gqrx_20230806_151838_428000000_200000_fc.raw")
    recording, samples = read(path)
    assert (recording.frequency, recording.sample_rate) == (428e6, 200e3)
    np.testing.assert_array_equal(samples, SAMPLES)


@pytest.mark.parametrize("extension", ["iq", "bin", "dat"])
def test_an_untyped_file_is_never_guessed(tmp_path, extension):
    SAMPLES.tofile(path := tmp_path / f"a.{extension}")
    with pytest.raises(rp.RadioprintError, match="--format"):
        read(path)
    recording, samples = read(path, format="cf32", sample_rate=2e6)
    assert recording.sample_rate == 2e6
    np.testing.assert_array_equal(samples, SAMPLES)


def test_a_flag_may_not_contradict_the_file(tmp_path):
    SAMPLES.tofile(path := tmp_path / "a_250k.cf32")
    with pytest.raises(rp.RadioprintError, match="states a rate of 250000"):
        read(path, sample_rate=1e6)


def write_wav(path, channels):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, 48000, 0, "NONE", ""))
        file.writeframes(np.array([16384, -8192] * 300, "<i2").tobytes())
    return path


def test_wav(tmp_path):
    recording, samples = read(write_wav(tmp_path / "SDRSharp_283487500Hz_IQ.wav", 2))
    assert (recording.frequency, recording.sample_rate) == (283487500, 48000)
    np.testing.assert_array_equal(samples, [0.5 - 0.25j] * 300)
    with pytest.raises(rp.RadioprintError, match="audio"):
        read(write_wav(tmp_path / "speech.wav", 1))


@pytest.mark.parametrize(
    ("datatype", "dtype"), [("cf32_le", "<f4"), ("cf64_be", ">f8"), ("ci16_be", ">i2"), ("ci8", "i1")]
)
def test_sigmf_agrees_with_the_sigmf_package(tmp_path, datatype, dtype):
    (SAMPLES.view(np.float32) * 30).astype(dtype).tofile(data := tmp_path / "a.sigmf-data")
    pair = SigMFFile(data_file=data, global_info={"core:datatype": datatype, "core:sample_rate": 2e6})
    pair.add_capture(0, metadata={"core:frequency": 1e9})
    pair.add_annotation(100, 50, metadata={"core:label": "kitchen"})
    pair.tofile(tmp_path / "a.sigmf-meta")
    pair.archive(tmp_path / "b.sigmf")
    for name in ("a.sigmf-meta", "a.sigmf-data", "b.sigmf"):
        recording, samples = read(tmp_path / name)
        assert (recording.sample_rate, recording.frequency, recording.labels) == (2e6, 1e9, ((100, 150, "kitchen"),))
        np.testing.assert_allclose(samples, pair.read_samples(), rtol=1e-6)


def test_sigmf_header_bytes_and_offset(tmp_path):
    label = {"core:sample_start": 1010, "core:label": "x"}
    data = b"head" + SAMPLES.tobytes() + b"end"
    path = write_sigmf(
        tmp_path / "a", data, captures=[{"core:header_bytes": 4}], annotations=[label], trailing_bytes=3, offset=1000
    )
    recording, samples = read(path)
    assert recording.labels == ((10, 600, "x"),)
    np.testing.assert_array_equal(samples, SAMPLES)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"datatype": "rf32_le"}, "real values"),
        ({"datatype": "float"}, "not a SigMF type"),
        ({"num_channels": 2}, "2 channels"),
        ({"sample_rate": -1}, "impossible sample rate"),
        ({"captures": [{"core:frequency": 1e9}, {"core:frequency": 2e9}]}, "retuned"),
        ({"annotations": [{"core:sample_start": 0, "core:sample_count": 601}]}, "cut off"),
    ],
)
def test_sigmf_that_cannot_be_used(tmp_path, changes, cause):
    with pytest.raises(rp.RadioprintError, match=cause):
        read(write_sigmf(tmp_path / "a", SAMPLES.tobytes(), **changes))


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_oracle_is_told_by_its_size(tmp_path, dtype):
    path = tmp_path / "WiFi_air_X310_3123D52_14ft_run1.sigmf-meta"
    write_sigmf(
        path, SAMPLES.astype(dtype).tobytes(), "cf32", annotations=[{"core:sample_start": 0, "core:sample_count": 600}]
    )
    path.write_text(json.dumps({"_metadata": json.loads(path.read_text())}))
    recording, samples = read(path)
    assert (recording.device, recording.session) == ("3123D52", "14ft")
    np.testing.assert_array_equal(samples, SAMPLES)


def save_hdf5(path, array, matlab=False):
    with h5py.File(path, "w", userblock_size=512 * matlab) as file:
        if matlab:
            array = np.atleast_2d(array).T
            file["fs"] = [[2e6]]
        else:
            file.attrs["sample_rate"] = 2e6
        if matlab and array.dtype.kind == "c":
            array = np.rec.fromarrays([array.real, array.imag], names="real,imag")
        file["capture"] = array


SAVERS = {
    "a_2Msps.npy": np.save,
    "columns_2Msps.npy": lambda path, array: np.save(path, np.asfortranarray(array)),
    "a.npz": lambda path, array: np.savez_compressed(path, x=array, sample_rate=2e6, note="text"),
    "a.h5": save_hdf5,
    "v5.mat": lambda path, array: scipy.io.savemat(path, {"rx": array, "sampleRate": 2e6}),
    "v73.mat": lambda path, array: save_hdf5(path, array, matlab=True),
}
ROWS = SAMPLES.reshape(12, 50)
LAYOUTS = {
    "stream": (SAMPLES, None),
    "column": (SAMPLES[:, None], None),
    "pairs": (np.stack([SAMPLES.real, SAMPLES.imag], -1), None),
    "rows": (ROWS.astype(np.complex128), 50),
    "parts last": (np.stack([ROWS.real, ROWS.imag], -1), 50),
    "parts first": (np.stack([ROWS.real, ROWS.imag], 1), 50),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", SAVERS)
def test_arrays(tmp_path, name, layout):
    array, row_length = LAYOUTS[layout]
    SAVERS[name](tmp_path / name, array)
    recording, samples = read(tmp_path / name)
    assert (recording.sample_rate, recording.row_length) == (2e6, row_length)
    np.testing.assert_array_equal(samples, SAMPLES)


def test_arrays_that_are_ambiguous_or_not_iq(tmp_path):
    np.savez(tmp_path / "two.npz", left=SAMPLES, right=SAMPLES)
    np.save(tmp_path / "real.npy", SAMPLES.real)
    np.save(tmp_path / "objects.npy", np.array([{}, {}, {}]))
    for name, cause in {"two.npz": "several arrays", "real.npy": "no I/Q array", "objects.npy": "no I/Q array"}.items():
        with pytest.raises(rp.RadioprintError, match=cause):
            read(tmp_path / name)


def write_wisig(path, protocol=4):
    rng = np.random.default_rng(0)
    data = [[[[rng.random((t + r, 256, 2)) for _ in "eq"] for _ in "dd"] for r in range(2)] for t in range(2)]
    lists = {
        "tx_list": ["1-1", "2-5"],
        "rx_list": ["a", "b"],
        "capture_date_list": ["mon", "tue"],
        "equalized_list": [1, 0],
    }
    path.write_bytes(pickle.dumps(lists | {"data": data}, protocol))
    return data


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_wisig(tmp_path, protocol):
    data = write_wisig(tmp_path / "ManySig.pkl", protocol)
    sources = find_sources(str(tmp_path / "ManySig.pkl"), Hints())
    found = [(source.devices[0], source.session, source.capture.length // 256) for source in sources]
    assert found == [(tx, day, n) for tx, n in (("1-1", 1), ("2-5", 1), ("2-5", 2)) for day in ("mon", "tue")]
    assert sources[-1].capture.sample_rate == 25e6
    np.testing.assert_allclose(
        next(sources[-1].capture.read(512)).view(np.float32), data[1][1][1][1].ravel(), rtol=1e-6
    )


def test_a_pickle_cannot_run_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"data": Touch()}))
    with pytest.raises(rp.RadioprintError, match="only lists and arrays"):
        read(tmp_path / "a.pkl")
    assert not (tmp_path / "touched").exists()


def test_liverpool_lora(tmp_path):
    rows = noise((5, 8192))
    with h5py.File(tmp_path / "dataset.h5", "w") as file:
        file["data"], file["label"], file["CFO"] = np.c_[rows.real, rows.imag], [[1.0, 1, 2, 2, 2]], np.zeros((1, 5))
    recording, samples = read(tmp_path / "dataset.h5")
    assert recording.labels == ((0, 2 * 8192, "1"), (2 * 8192, 5 * 8192, "2"))
    assert (recording.row_length, recording.sample_rate) == (8192, 1e6)
    np.testing.assert_array_equal(samples, rows.ravel())


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    for name, save in SAVERS.items():
        save(folder / name, ROWS)
    write_wisig(folder / "a.pkl")
    SAMPLES.tofile(folder / "a.cf32")
    paths = [write_wav(folder / "a.wav", 2), write_sigmf(folder / "a", SAMPLES.tobytes())]
    return paths + [folder / name for name in (*SAVERS, "a.pkl", "a.cf32")]


@given(st.floats(0, 0.999))
def test_a_file_that_is_cut_off_gives_samples_or_a_message(whole_files, share):
    for path in whole_files:
        content, cut = path.read_bytes(), path.with_stem("cut")
        cut.write_bytes(content[: int(share * len(content))])
        cut.with_suffix(".sigmf-data").write_bytes(SAMPLES.tobytes())
        try:
            assert len(read(cut)[1])
        except rp.RadioprintError as error:
            assert str(error).startswith(f"{cut}: ")
