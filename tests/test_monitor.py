"""The monitor on pipes and files: the same decisions as `identify`, alarms, evidence and endings."""

import dataclasses
import io
import json
import math
import os
import pty
import re
import signal
import threading
from contextlib import suppress

import numpy as np
import pytest
from csi_builders import esp32_log, nexmon_pcap
from live import Collected, Trickle, cu8, next_line, quiet, same_decisions, start_command, until
from sigmf import sigmffile
from signals import (
    LEAD,
    PERIOD,
    PULSE,
    PULSES,
    RATE,
    SENSORS,
    STRANGER,
    card_frames,
    noise,
    ofdm,
    pulse_rows,
    run,
    transmission,
    write,
)
from test_docs import examples

import radioprint as rp
from radioprint.monitor import csi_feed

MACS = [f"02:00:00:00:00:0{number}" for number in range(5)]
CF32 = {"format": "cf32", "sample_rate": RATE}
FLAGS = ("-", "--format", "cf32", "--rate", "250k")


def air(*offsets):
    return np.concatenate([transmission(offset, 200 + seed) for seed, offset in enumerate(offsets)])


def frames(senders, count, seed=0):
    """Frames of several (card, address) in turn, and their addresses."""
    csi = np.stack([card_frames(card, count, seed) for card, _ in senders], axis=1).reshape(-1, 52)
    return csi, [address for _, address in senders] * count


def alarms(events):
    return [event for event in events if event.event == "alarm"]


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    path = tmp_path_factory.mktemp("office") / "office.pcap"
    path.write_bytes(nexmon_pcap(*frames([(card, MACS[card]) for card in range(3)], 300)))
    return rp.train(path)


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb", buffering=0) as reader, os.fdopen(writing, "wb", buffering=0) as writer:
        yield reader, writer


@pytest.mark.parametrize("size", [7, 4097, 1 << 20])
@pytest.mark.parametrize("fuse", [None, 5])
def test_any_chunk_size_gives_identify_s_decisions(sensor_model, tmp_path, size, fuse):
    (path := tmp_path / "a_250k.cu8").write_bytes(data := cu8(air(*SENSORS.values(), STRANGER)[:-9000]))
    events = list(sensor_model.monitor(Trickle(data, size), format="cu8", sample_rate=RATE, fuse=fuse))
    assert [event.decision._replace(file=str(path)) for event in events] == sensor_model.identify(path, fuse=fuse)


def test_real_sensors_through_the_command(real_data, tmp_path):
    files = sorted((real_data / "sensors").glob("*/*.cu8"))
    (path := tmp_path / "all_250k.cu8").write_bytes(b"".join(file.read_bytes() for file in files[::3]))
    rp.train(real_data / "sensors").save(model := tmp_path / "lab.radioprint")
    with path.open("rb") as file:
        result = run("monitor", model, "-", "--format", "cu8", "--rate", "250000", "--json", stdin=file)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert {(line.pop("event"), type(line.pop("time"))) for line in lines} == {("decision", float)}
    assert lines == [decision.to_json() | {"file": "-"} for decision in rp.load(model).identify(path)]


@pytest.mark.parametrize("size", [13, 1 << 20])
@pytest.mark.parametrize("build", [nexmon_pcap, esp32_log])
def test_csi_at_any_chunk_size(office, tmp_path, build, size):
    (path := tmp_path / "capture").write_bytes(data := build(*frames([(0, MACS[0]), (7, MACS[4])], 70, 1)))
    same_decisions(office.monitor(Trickle(data, size), pause=math.inf), office.identify(path))


def test_a_decision_needs_no_more_input_than_its_span(sensor_model, pipe):
    with Collected(sensor_model.monitor(pipe[0], silence=math.inf, **CF32)) as live:
        pipe[1].write(np.r_[air(SENSORS["attic"]), quiet()][: 1 << 15].tobytes())
        assert live.wait(1)[0].device == "attic"


@pytest.mark.parametrize("build", [nexmon_pcap, esp32_log])
def test_a_sender_that_stops_short_is_decided_with_its_last_frame(office, pipe, build):
    with Collected(office.monitor(pipe[0], silence=math.inf)) as live:
        pipe[1].write(build(card_frames(1, 12), MACS[1]))
        until(lambda: sum(event.count for event in live.of("decision")) == 12)
        assert {event.nearest for event in live.events} == {MACS[1]}


def test_endless_addresses_do_not_pile_up(office, pipe, monkeypatch):
    monkeypatch.setattr(csi_feed, "MOST_SENDERS", 20)
    senders = [f"06:00:00:00:00:{number:02x}" for number in range(200)]
    with Collected(office.monitor(pipe[0], pause=math.inf, silence=math.inf)) as live:
        pipe[1].write(esp32_log(card_frames(1, 200), senders))
        assert [event.claimed for event in live.wait(180)] == senders[:180]
    assert len(live.of("decision")) == 200


def test_a_growing_file_is_followed_also_when_it_starts_again(office, tmp_path, caplog):
    data = nexmon_pcap(card_frames(1, 100), MACS[1])
    (path := tmp_path / "now.pcap").write_bytes(b"")
    with Collected(office.monitor(path, pause=math.inf, silence=math.inf)) as live, path.open("ab", 0) as file:
        file.write(data[:-1000])
        live.wait(1)
        file.write(data[-1000:])
        live.wait(2)
        (tmp_path / "next").write_bytes(nexmon_pcap(card_frames(2, 50), MACS[2]))
        (tmp_path / "next").replace(path)
        found = [(event.start, event.count, event.nearest) for event in live.wait(3)]
    assert found == [(0, 50, MACS[1]), (50, 50, MACS[1]), (100, 50, MACS[2])]
    assert "started again" in caplog.text


def test_silence_is_one_alarm_each_time_and_flushes_what_is_pending(sensor_model, pipe):
    with Collected(sensor_model.monitor(pipe[0], silence=0.3, **CF32)) as live:
        assert live.wait(1, "alarm")[0].to_json().keys() == {"event", "time", "kind", "subject", "message"}
        pipe[1].write(air(SENSORS["garden"])[:8000].tobytes())
        assert live.wait(1)[0].nearest == "garden"
        live.wait(2, "alarm")
    assert [(alarm.kind, alarm.subject) for alarm in alarms(live.events)] == [("silent", "stream")] * 2


def test_a_stranger_raises_one_alarm_and_its_signal_is_kept(sensor_model, tmp_path, caplog):
    # A known sensor's pulses lie between the stranger's, and must not be kept with them.
    mixed = [transmission(STRANGER, seed) for seed in range(9)]
    for seed, samples in enumerate(mixed):
        samples[LEAD + 350 :][: PULSES * PERIOD].reshape(PULSES, -1)[:, :PULSE] = pulse_rows(
            SENSORS["attic"], PULSES, seed
        )
    events = list(sensor_model.monitor(io.BytesIO(np.concatenate(mixed).tobytes()), keep=tmp_path, **CF32))
    [alarm] = alarms(events)
    assert (alarm.kind, alarm.subject) == ("stranger", alarm.stranger)
    assert 1 < alarm.decisions < 9
    (kept := sigmffile.fromfile(alarm.evidence)).validate()
    again = sensor_model.identify(alarm.evidence, fuse=1)
    assert len(again) >= 64
    assert {decision.device for decision in again} == {None}
    assert len(again) == PULSES * len(kept.get_annotations())
    assert "shorter than a window" not in caplog.text


@pytest.mark.parametrize("gap", [0, 9000])
def test_kept_packets_are_found_again(tmp_path, gap):
    def packets(offset, seed, count=8):
        sent = np.concatenate([np.r_[np.zeros(gap), ofdm(5000, seed + number)] for number in range(count)])
        return (sent * np.exp(1j * offset * np.arange(len(sent))) + 0.05 * noise(len(sent), seed)).astype("c8")

    for name, offset in {"a": -0.004, "b": 0.004}.items():
        for take in range(3):
            write(tmp_path / "train" / name / f"{take}_20ksps.cf32", packets(offset, 10 * take))
    model = rp.train(tmp_path / "train", window=2400)
    stream = io.BytesIO(packets(0.03, 99, 40).tobytes())
    [alarm] = alarms(model.monitor(stream, format="cf32", sample_rate=20e3, keep=tmp_path / "kept"))
    assert len(model.identify(alarm.evidence, fuse=1)) >= 60


def test_one_odd_transmission_is_no_alarm_however_finely_it_is_cut(sensor_model):
    events = list(sensor_model.monitor(io.BytesIO(air(STRANGER).tobytes()), fuse=1, **CF32))
    assert [(event.event, event.device) for event in events] == [("decision", None)] * 24


def test_a_clear_stranger_that_never_pauses_raises_an_alarm_within_its_first_second(sensor_model):
    endless = pulse_rows(STRANGER, 1, length=240_000)[0]
    events = sensor_model.monitor(io.BytesIO(endless.tobytes()), fuse=100, **CF32)
    assert [event.kind for event in events if event.event == "alarm"] == ["stranger"]


def test_spoofs_and_strangers_in_csi(office, tmp_path):
    senders = [(0, MACS[0]), (0, MACS[1]), (7, MACS[2]), (8, MACS[3])]
    raised = alarms(office.monitor(io.BytesIO(nexmon_pcap(*frames(senders, 1500))), keep=tmp_path, pause=math.inf))
    found = {alarm.claimed: (alarm.kind, alarm.device, alarm.owners) for alarm in raised}
    assert len(raised) == 3
    assert found == {
        MACS[1]: ("spoof", MACS[0], (MACS[1],)),
        MACS[2]: ("spoof", None, (MACS[2],)),
        MACS[3]: ("stranger", None, None),
    }
    for alarm in raised:
        again = office.identify(alarm.evidence)
        assert sum(decision.count for decision in again) >= 300
        assert {decision.device for decision in again} == {alarm.device}


def test_a_full_folder_costs_the_signal_and_not_the_alarm(sensor_model, tmp_path, caplog):
    (tmp_path / "earlier").write_bytes(bytes(900_000))
    [alarm] = alarms(
        sensor_model.monitor(io.BytesIO(air(*[STRANGER] * 9).tobytes()), keep=tmp_path, keep_limit=1, **CF32)
    )
    assert alarm.evidence is None
    assert [path.name for path in tmp_path.iterdir()] == ["earlier"]
    assert "--keep-limit" in caplog.text


def test_a_changed_model_is_picked_up_and_a_broken_one_is_not(sensor_model, office, pipe, tmp_path, caplog):
    sensor_model.save(path := tmp_path / "lab.radioprint")
    renamed = dataclasses.replace(sensor_model, devices=("loft", *sensor_model.devices[1:]))
    changes = [lambda: None, lambda: renamed.save(path), lambda: office.save(path), lambda: path.write_bytes(b"PK")]
    with Collected(rp.load(path).monitor(pipe[0], silence=math.inf, **CF32)) as live:
        for number, change in enumerate(changes):
            change()
            pipe[1].write(np.r_[air(SENSORS["attic"]), quiet()].tobytes())
            live.wait(number + 1)
    assert [event.nearest for event in live.events] == ["attic", "loft", "loft", "loft"]
    assert "needs a restart" in caplog.text


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_with_the_pending_decisions(office, tmp_path, number):
    office.save(tmp_path / "m")
    with start_command(tmp_path / "m", "-", "--json", "--pause", "inf", "--silence", "inf") as process:
        process.stdin.write(esp32_log(card_frames(2, 53), [MACS[2]] * 3 + [MACS[1]] * 50))
        process.stdin.flush()
        assert next_line(process)["count"] == 50
        process.send_signal(number)
        assert (next_line(process)["count"], process.wait(), process.stderr.read()) == (3, 0, b"")


def test_a_closed_pipe_ends_it_quietly(model_file):
    with start_command(model_file, *FLAGS) as process, suppress(BrokenPipeError):
        process.stdout.close()
        process.stdin.write(np.r_[air(SENSORS["attic"]), quiet(8000)].tobytes())
        process.stdin.flush()
        assert (process.wait(), process.stderr.read()) == (0, b"")


def test_the_table_in_a_terminal(sensor_model, tmp_path):
    dataclasses.replace(sensor_model, devices=("[red]a\x1b[2J", "cellar", "garden")).save(tmp_path / "m")
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with write(tmp_path / "in", air(SENSORS["attic"], *[STRANGER] * 9)).open("rb") as file:
        process = start_command(tmp_path / "m", *FLAGS, stdin=file, stdout=terminal, env=environment)
    os.close(terminal)
    shown = b""
    with process, suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while more := file.read(4096):
            shown += more
    text = re.sub(r"\x1b\[[\d;]*m", "", shown.decode())
    assert (process.returncode, "\x1b[2J" in text) == (0, False)
    for row in (r"\[red\]a\\x1b\[2J +\d+ s ago +1 ", r"unknown-1 .* 9 .*STRANGER", "cellar +never", "288,000 samples"):
        assert re.search(row, text), text


def test_leaving_the_loop_leaves_no_thread(office, tmp_path):
    (path := tmp_path / "now.pcap").write_bytes(nexmon_pcap(card_frames(1, 5000), MACS[1]))
    before = set(threading.enumerate())
    for event in office.monitor(path):
        assert event.claimed == MACS[1]
        break
    until(lambda: set(threading.enumerate()) <= before)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (io.BytesIO(), {}, "--format"),
        (io.BytesIO(), {"format": "cu8"}, "--rate"),
        (io.BytesIO(), {"format": "cu8", "sample_rate": 1e6}, "model's rate is 250000"),
        (io.BytesIO(), {"frequency": 868e6, **CF32}, "model's frequency"),
        (io.BytesIO(), {"gain": 3, **CF32}, "rtltcp"),
        (io.BytesIO(), {"silence": math.nan, **CF32}, "--silence"),
        (io.StringIO(), CF32, "binary stream"),
        (np.zeros(9), CF32, "identify"),
        ("absent.cu8", {}, "does not exist"),
        (".", CF32, "identify"),
        ("udp://127.0.0.1:1", {}, "not a source"),
        ("zmq://127.0.0.1", {}, "port"),
        ("rtltcp://127.0.0.1:99999", {}, "port"),
    ],
)
def test_mistakes_are_refused_at_once(sensor_model, source, options, message):
    with pytest.raises(rp.RadioprintError, match=message):
        sensor_model.monitor(source, **options)


def test_input_of_the_wrong_kind(office, caplog):
    with pytest.raises(rp.RadioprintError, match="not CSI"):
        list(office.monitor(io.BytesIO(cu8(quiet()))))
    with pytest.raises(rp.RadioprintError, match="takes CSI"):
        office.monitor("zmq://127.0.0.1:1")
    assert not list(office.monitor(io.BytesIO(nexmon_pcap(card_frames(0, 9, tones=np.r_[-58:-1, 2:59])))))
    assert "not the model's layout" in caplog.text


@pytest.mark.parametrize("how", ["command", "in memory"])
def test_a_stranger_is_enrolled_from_its_evidence_while_the_monitor_runs(sensor_model, pipe, tmp_path, how):
    sensor_model.save(path := tmp_path / "lab.radioprint")
    model = rp.load(path)
    with Collected(model.monitor(pipe[0], keep=tmp_path / "kept", silence=math.inf, **CF32)) as live:
        pipe[1].write(np.r_[air(*[STRANGER] * 8), quiet()].tobytes())
        live.wait(8)
        evidence = live.wait(1, "alarm")[0].evidence
        if how == "command":
            assert run("enroll", path, "shed", evidence).returncode == 0
        else:
            model.enroll("shed", evidence)
        pipe[1].write(np.r_[air(*[STRANGER] * 4), quiet()].tobytes())
        assert {event.nearest for event in live.wait(12)[8:]} == {"shed"}


def test_the_manual_s_example(sensors, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "captures").symlink_to(sensors)
    write(tmp_path / "tonight/a_250k.cf32", air(SENSORS["cellar"], *[STRANGER] * 9))
    exec(examples("docs/monitoring.md")[0], {})
    assert re.search(r"^cellar\n.*unknown-1 is not a known radio", capsys.readouterr().out, re.DOTALL)


@pytest.mark.parametrize(("samples", "said"), [(noise(100_000), 1), (air(SENSORS["attic"]), 0)])
def test_input_that_gives_no_decision_is_pointed_out(sensor_model, samples, said, caplog):
    list(sensor_model.monitor(io.BytesIO(samples.tobytes()), **CF32))
    assert caplog.text.count("check --format") == said
