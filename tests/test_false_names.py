"""Nothing but a radio gets a radio's name: every kind of junk, against every method and every command."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from csi_builders import nexmon_pcap
from scipy import signal
from signals import RATE, SENSORS, TONES, card_frames, noise, ofdm, transmission, write, write_sensors
from typer.testing import CliRunner

import radioprint as rp
from radioprint.cli.app import app
from radioprint.simulate import simulate_iq, write_iq
from radioprint.training.methods import METHODS

TIME = np.arange(40_000)
NOISE = noise(len(TIME))


def pairs(values):
    with np.errstate(all="ignore"):
        return np.asarray(values[: len(values) // 2 * 2], np.float32).view(np.complex64)


def iq_junk(real, offset):
    """Where junk has a frequency, it is that of a known radio, whose recording is `real`."""
    carrier, unit = np.exp(2j * np.pi * offset * TIME), real.view(np.float32) / np.abs(real).max()
    shorts, octets = (unit * 30_000).astype("<i2"), (unit * 120 + 127.5).astype(np.uint8)
    bits = np.sign(NOISE.real)
    table = {
        **{f"noise at {level:g}": NOISE * level for level in (1e-9, 1, 1e9)},
        **{f"all {value}": np.full(len(TIME), value) for value in (0, 1 + 1j, np.nan, np.inf)},
        "filtered noise": signal.lfilter(*signal.butter(6, 0.8), NOISE),
        "narrow noise": signal.lfilter(*signal.butter(4, 0.02), NOISE) * carrier,
        "bursts of noise": NOISE * (0.02 + (TIME % 20_000 < 9000)),
        "pulses of noise": NOISE * (0.02 + (TIME % 700 < 120)),
        "saturated": bits + 1j * np.sign(NOISE.imag),
        "one branch stuck": bits + 1j,
        "I alone": real.real,
        "Q alone": 1j * real.imag + 0.005 * np.abs(real).max() * noise(len(real)),
        "offset and noise": 1 + 0.02 * NOISE,
        "carrier": carrier,
        "noisy carrier": carrier + 0.05 * NOISE,
        "keyed carrier": carrier * (TIME % 20_000 < 9000) + 0.02 * NOISE,
        "fm": carrier * np.exp(3j * np.sin(TIME / 9)) + 0.05 * NOISE,
        "fsk": carrier * np.exp(0.4j * np.cumsum(np.repeat(bits[:2000], 20))) + 0.03 * NOISE,
        "qpsk": carrier * np.repeat(bits[:10_000] + 1j * bits[10_000:20_000], 4) + 0.05 * NOISE,
        "other ofdm": carrier * ofdm(len(TIME), size=96, prefix=24, used=80) + 0.03 * NOISE,
        "cs16 as cs8": pairs(shorts.view(np.int8)),
        "cs16 as cu8": pairs(shorts.view(np.uint8) - 127.5),
        "cs16 as cf32": pairs(shorts.view("<f4")),
        "cs16 in the other byte order": pairs(shorts.byteswap()),
        "cu8 as cs8": pairs(octets.view(np.int8)),
        "cu8 as cs16": pairs(octets.view("<i2")),
        "cf32 as cs16": pairs(real.view("<i2")),
        "cf32 as cu8": pairs(real.view(np.uint8) - 127.5),
        "cf64 as cf32": real.astype(np.complex128).view(np.complex64),
    }
    return {name: np.asarray(values, np.complex64) for name, values in table.items()}


def csi_junk():
    frames, real = noise((120, 52)), card_frames(0, 120)
    table = {
        **{f"noise at {level:g}": frames * level for level in (1e-9, 1, 1e9)},
        **{f"all {value}": np.full(frames.shape, value) for value in (0, 1 + 1j, np.nan, np.inf)},
        "saturated": np.sign(frames.real) + 1j * np.sign(frames.imag),
        "one subcarrier": 0.01 * frames + (TONES == 9),
        "one NaN in each frame": np.where(TONES == 9, np.nan, real),
        "wrong sample type": real.view(np.int16)[:, :104].astype(np.float32).view(np.complex64),
    }
    return {name: np.asarray(values, np.complex64) for name, values in table.items()}


def save(folder, name, values):
    if values.ndim == 1:
        return write(folder / f"{name}_433.92M_250k.cf32", values)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(path := folder / f"{name}.npz", csi=values, subcarriers=TONES)
    return path


@pytest.fixture(scope="module")
def junk(tmp_path_factory):
    tables = {"iq": iq_junk(transmission(SENSORS["cellar"], 3), SENSORS["cellar"]), "csi": csi_junk()}
    folders = {kind: tmp_path_factory.mktemp(kind) for kind in tables}
    files = {kind: [save(folders[kind] / "junk", *item) for item in tables[kind].items()] for kind in tables}
    return SimpleNamespace(tables=tables, folders=folders, files=files)


def command(*line):
    """Its output. Any exception but the product's own fails the test."""
    result = CliRunner().invoke(app, list(map(str, line)))
    assert result.exception is None or isinstance(result.exception, rp.RadioprintError | SystemExit), result.exception
    return result


def names(result):
    return {json.loads(line).get("device") for line in result.stdout.splitlines()} - {None}


@pytest.mark.parametrize(("method", "kind"), [(name, kind) for name, row in METHODS.items() for kind in row.kinds])
def test_junk_gets_no_name_from_any_command(method, kind, sensors, cards, junk, tmp_path):
    # An untrained network accepts nearly everything, so it is the gates before it that are tested.
    budget = {} if method == "auto" else {"steps": 2, "slim": False, "settings": {"batch_size": 16}}
    model, folder = rp.train(sensors if kind == "iq" else cards, method=method, **budget), junk.folders[kind]
    model.save(path := tmp_path / "m.radioprint")
    content = path.read_bytes()
    real = save(tmp_path, "real", transmission(SENSORS["cellar"], 21) if kind == "iq" else card_frames(0, 100))
    assert names(command("identify", path, real, "--json"))
    assert not names(command("identify", path, folder, "--json"))
    report = command("evaluate", path, folder, "--json")
    assert report.exception or json.loads(report.stdout)["false_accepts"] == 0
    for file in junk.files[kind]:
        assert isinstance(command("enroll", path, "new", file).exception, rp.RadioprintError), file.name
    assert path.read_bytes() == content
    for name, values in junk.tables[kind].items():
        if kind == "iq" or (np.isfinite(values).all() and values.any()):  # a pcap holds only numbers
            stream = io.BytesIO(values.tobytes() if kind == "iq" else nexmon_pcap(values))
            events = model.monitor(stream, **({"format": "cf32", "sample_rate": RATE} if kind == "iq" else {}))
            assert {event.device for event in events} <= {None}, name


@pytest.mark.parametrize("kind", ["iq", "csi"])
def test_junk_in_training_and_inspection_is_an_error_or_a_model(kind, junk, sensors, cards, tmp_path):
    command("inspect", junk.folders[kind])
    good = next(path for path in sorted((sensors if kind == "iq" else cards).rglob("*.*")))
    for file in junk.files[kind]:
        (manifest := tmp_path / "m.csv").write_text(f"path,device\n{good},good\n{file},junk\n")
        result = command("train", manifest, "-o", path := tmp_path / f"{file.stem}.radioprint")
        assert path.exists() == (result.exception is None)
        if file.name.startswith(("all", "noise at", "saturated")):
            assert "too little signal" in str(result.exception), file.name


@pytest.fixture(scope="module", params=["wifi", "lora", "5g"])
def modulated(request, tmp_path_factory):
    options = {"waveform": request.param, "radios": 4, "sessions": 2, "recordings": 1, "packets": 5}
    write_iq(folder := tmp_path_factory.mktemp(request.param), **options)
    return rp.train(folder), next(simulate_iq(**options))


def test_junk_is_no_modulated_radio_either(modulated):
    model, take = modulated
    real, others = take.samples, (next(simulate_iq(waveform=w, packets=3)) for w in ("wifi", "lora", "5g"))
    table = iq_junk(real, 0.004) | {"hard clipped": np.sign(real.real) + 1j * np.sign(real.imag)}
    table |= {other.sample_rate: other.samples for other in others if other.sample_rate != take.sample_rate}
    assert {decision.device for decision in model.identify(real)} == {take.device}
    assert [name for name, values in table.items() if any(d.device for d in model.identify(values))] == []


@pytest.mark.parametrize(("suffix", "kind", "scale"), [("cf32", "<f4", 1e-5), ("cs16", "<i2", 9e3), ("cs8", "i1", 250)])
def test_gain_and_format_do_not_change_a_radio(modulated, tmp_path, suffix, kind, scale):
    model, take = modulated
    parts = take.samples.view(np.float32) * scale
    (parts if suffix == "cf32" else parts.round()).astype(kind).tofile(path := tmp_path / f"a.{suffix}")
    assert {decision.device for decision in model.identify(path, sample_rate=take.sample_rate)} == {take.device}


def test_sensors_that_send_long_pulses_are_not_taken_for_carriers(tmp_path):
    folder = write_sensors(tmp_path)
    for take in range(3):
        keyed = 0.5 * np.exp(2j * np.pi * 0.4 * TIME) * (TIME % 10_000 > 7000) + 0.07 * noise(len(TIME), take)
        write(folder / "remote" / f"g{take}_433.92M_250k.cf32", keyed)
    assert {decision.device for decision in rp.train(folder).identify(keyed)} == {"remote"}


@pytest.mark.parametrize("offset", [0.0, 0.002, 0.006, 0.25, 0.499])
def test_a_sensor_whose_samples_lie_on_a_line_can_be_enrolled(model_file, offset):
    model = rp.load(model_file).enroll("porch", *(transmission(offset, seed) for seed in range(3)), force=True)
    assert [decision.device for decision in model.identify(transmission(offset, 9), false_reject=0.001)] == ["porch"]
