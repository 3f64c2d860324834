"""The monitor on loopback: rtl_tcp's protocol, a real GNU Radio flowgraph, and a real Mosquitto."""

import io
import json
import math
import os
import shutil
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from live import Collected, RtlTcp, cu8, free_port, quiet, same_decisions, start_command, until
from paho.mqtt.client import CallbackAPIVersion, Client
from signals import LEAD, PERIOD, PULSES, RATE, SENSORS, STRANGER, transmission, write

import radioprint as rp
from radioprint.monitor import gnuradio, receiver

ALL = np.concatenate([transmission(offset, 300 + seed) for seed, offset in enumerate(SENSORS.values())])
TRAIN = (PULSES - 1) * PERIOD + 96
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
PASSWORD = "s3cr3t-w0rd"


@contextmanager
def running(*line):
    with subprocess.Popen(list(map(str, line)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def test_rtl_tcp_is_tuned_to_the_model_and_gives_identify_s_decisions(sensor_model, tmp_path):
    (path := tmp_path / "a_250k.cu8").write_bytes(data := cu8(np.r_[ALL, quiet()]))
    with RtlTcp() as server, Collected(sensor_model.monitor(server.url, silence=math.inf)) as live:
        server.serve(data)
        same_decisions(live.wait(3), sensor_model.identify(path))
    assert server.commands == {1: 433_920_000, 2: RATE, 3: 0}


def test_flags_tune_it_otherwise(model_file):
    with (
        RtlTcp() as server,
        start_command(model_file, server.url, "--frequency", "433.9M", "--gain", "-1.5") as process,
    ):
        server.accept()
        server.await_commands(1, 2, 3, 4)
        if Path("/proc/net/tcp").exists():
            rows = [
                line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()
            ]
            listening = {f"socket:[{row[9]}]" for row in rows if row[3] == "0A"}
            assert listening
            assert not listening & {str(fd.readlink()) for fd in Path(f"/proc/{process.pid}/fd").iterdir()}
        process.terminate()
        assert process.wait() == 0
    assert server.commands == {1: 433_900_000, 2: RATE, 3: 1, 4: 2**32 - 15}


def test_a_server_that_restarts_loses_only_the_time_between(sensor_model, caplog):
    port, data = free_port(), cu8(np.r_[transmission(SENSORS["attic"], 5), quiet()])
    cut = 2 * (LEAD + 12 * PERIOD - 300)
    with Collected(sensor_model.monitor(f"rtltcp://127.0.0.1:{port}", silence=math.inf)) as live:
        until(lambda: "cannot connect" in caplog.text)
        with RtlTcp(port) as server:
            server.serve(data[: cut + 1])  # with half a sample
        live.wait(1)
        with RtlTcp(port) as server:
            server.serve(data[cut:])
            live.wait(2)
    assert [(event.nearest, round(event.count / PERIOD)) for event in live.events] == [("attic", 11)] * 2
    assert "lost (the server closed" in caplog.text


def test_another_kind_of_server_is_an_error(sensor_model):
    with RtlTcp(greeting=b"SSH-2.0\r\n") as server, pytest.raises(rp.RadioprintError, match="does not greet"):
        threading.Thread(target=server.accept).start()
        list(sensor_model.monitor(server.url, silence=math.inf))


def test_input_that_outruns_the_model_is_dropped_and_counted(sensor_model, monkeypatch):
    monkeypatch.setattr(receiver, "LOSSY_BYTES", 300_000)
    monkeypatch.setattr("radioprint.monitor.rtl_tcp.READ_BYTES", 10_001)
    data, rounds = cu8(ALL), 30
    with RtlTcp() as server:
        events = sensor_model.monitor(server.url, fuse=1, silence=math.inf)
        sender = threading.Thread(target=server.serve, args=[data * rounds])
        sender.start()
        heard, status = [next(events)], events.status  # and then it is busy
        sender.join()
        until(lambda: status.dropped)
        with Collected(events) as live:
            until(lambda: status.received + status.dropped == rounds * len(ALL))
            server.client.sendall(data)
            until(lambda: status.received + status.dropped == (rounds + 1) * len(ALL))
    heard += live.of("decision")
    assert status.dropped_blocks > 1
    assert heard[-1].start > rounds * len(ALL)
    # Each window lies on a pulse of the right sensor, so positions count the gaps, and I and Q never swapped.
    for event in heard:
        sensor, place = divmod(event.start % len(ALL), len(ALL) // 3)
        assert event.nearest == list(SENSORS)[sensor]
        assert (place - LEAD + 5) % PERIOD <= 5 + 120 - 96 + 5


@pytest.mark.skipif(not shutil.which("rtl_433"), reason="needs rtl_433")
def test_rtl_433_accepts_the_test_server(tmp_path):
    data = cu8(np.resize(ALL, 1 << 19))
    with RtlTcp() as server:
        device = f"rtl_tcp:127.0.0.1:{server.port}"
        with running(
            "rtl_433", "-c", "0", "-d", device, "-g", "28", "-n", 1 << 17, "-w", tmp_path / "a.cu8"
        ) as process:
            server.accept()
            server.await_commands(1, 2, 3, 4)
            with suppress(ConnectionError):
                server.client.sendall(data)
            process.wait()
    assert {number: server.commands[number] for number in (1, 2, 3, 4)} == {1: 433_920_000, 2: RATE, 3: 1, 4: 280}
    assert (tmp_path / "a.cu8").read_bytes() == data[: 1 << 18]


@pytest.fixture(scope="module")
def flowgraph(tmp_path_factory):
    python = "/usr/bin/python3"
    if not Path(python).exists() or subprocess.run([python, "-c", "import gnuradio"], capture_output=True).returncode:
        pytest.skip("needs GNU Radio")
    path = write(tmp_path_factory.mktemp("air") / "air.cf32", ALL)
    return lambda port, *options: running(python, Path(__file__).with_name("flowgraph.py"), path, port, RATE, *options)


def whole_and_in_turn(events):
    """The first may have begun before the monitor joined."""
    names = [event.nearest for event in events[1:]]
    first = list(SENSORS).index(names[0])
    assert names == [list(SENSORS)[(first + number) % 3] for number in range(len(names))]
    np.testing.assert_allclose([event.count for event in events[1:]], TRAIN, atol=20)
    np.testing.assert_allclose(np.diff([event.start for event in events[1:]]), len(ALL) // 3, atol=20)


@pytest.mark.parametrize("options", [(), ("tags",), ("tags", "key", "vectors")], ids=" ".join)
def test_gnu_radio(sensor_model, flowgraph, options, caplog):
    port = free_port()
    with (
        flowgraph(port, *options),
        Collected(sensor_model.monitor(f"zmq://127.0.0.1:{port}", silence=math.inf)) as live,
    ):
        whole_and_in_turn(live.wait(6))
    assert live.source.status.dropped == 0
    assert "tags" not in caplog.text


def test_a_flowgraph_that_is_killed_and_started_again(sensor_model, flowgraph, caplog):
    port = free_port()
    with Collected(sensor_model.monitor(f"zmq://127.0.0.1:{port}", silence=3)) as live:
        with flowgraph(port, "key"):
            live.wait(3)
        until(lambda: "lost (the sender closed" in caplog.text and live.source.status.silent)
        with flowgraph(port, "key"):
            joined = live.source.status.received
            until(lambda: len(later := [e for e in live.of("decision") if e.start >= joined]) > 4 and later)
            whole_and_in_turn([event for event in live.of("decision") if event.start >= joined])


def test_samples_that_the_sender_dropped_are_a_gap(sensor_model):
    samples, lost = (
        np.r_[transmission(SENSORS["attic"], 5), quiet()],
        slice(LEAD + 11 * PERIOD + 60, LEAD + 12 * PERIOD + 60),
    )
    with zmq.Context() as context, context.socket(zmq.XPUB) as sink:
        port = sink.bind_to_random_port("tcp://127.0.0.1")
        with Collected(sensor_model.monitor(f"zmq://127.0.0.1:{port}", silence=math.inf)) as live:
            sink.recv()  # the subscription
            for offset, part in ((0, samples[: lost.start]), (lost.stop, samples[lost.stop :])):
                sink.send(struct.pack("<HBQQ", 0x5FF0, 1, 10**9 + offset, 0) + part.tobytes())
            first, second = live.wait(2)
    assert (first.start + first.count < lost.start, live.source.status.dropped) == (True, PERIOD)
    assert second.start == pytest.approx(LEAD + 13 * PERIOD, abs=3)


@given(st.integers(0, 3), st.binary(max_size=60))
def test_damaged_tags_never_raise_or_split_a_sample(tags, rest):
    for block in gnuradio._Unpacker("test", 8).samples(struct.pack("<HBQQ", 0x5FF0, 1, 0, tags) + rest):
        assert block == receiver.Gap() or (len(block) % 8 == 0 and rest.endswith(block))


@pytest.fixture
def broker(tmp_path):
    if not MOSQUITTO:
        pytest.skip("needs Mosquitto")
    port = free_port()
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "lab", PASSWORD], check=True)
    settings = [f"listener {port} 127.0.0.1", f"password_file {tmp_path}/users", "user root"]
    settings += ["persistence true", f"persistence_location {tmp_path}/"]
    (tmp_path / "conf").write_text("\n".join(settings) + "\n")
    return port, lambda: running(MOSQUITTO, "-c", tmp_path / "conf")


@contextmanager
def subscribed(port):
    """The broker remembers this subscriber, and keeps its messages for it over a restart."""
    messages, ready = [], threading.Event()
    client = Client(CallbackAPIVersion.VERSION2, "test", clean_session=False)
    client.username_pw_set("lab", PASSWORD)
    client.reconnect_delay_set(0.05, 0.05)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_subscribe = lambda *_: ready.set()
    client.on_message = lambda _, __, message: messages.append((message.topic, message.payload.decode()))
    client.connect_async("127.0.0.1", port)
    client.loop_start()
    try:
        until(ready.is_set)
        yield messages
    finally:
        client.disconnect()
        client.loop_stop()


def test_events_reach_a_broker_also_across_its_restart(model_file, broker):
    port, start = broker
    flags = "-", "--format", "cf32", "--rate", RATE, "--silence", "inf", "--json"
    url, environment = f"mqtt://lab@127.0.0.1:{port}/home/rf", os.environ | {"RADIOPRINT_MQTT_PASSWORD": PASSWORD}
    with (
        start() as first,
        subscribed(port) as messages,
        start_command(model_file, *flags, "--mqtt", url, env=environment) as process,
    ):
        until(lambda: ("home/rf/status", "online") in messages)
        first.terminate()
        first.wait()
        until(lambda: b"reconnecting" in process.stderr.readline())
        process.stdin.write(np.concatenate([ALL, *(transmission(STRANGER, n) for n in range(9)), quiet()]).tobytes())
        process.stdin.flush()
        printed = [process.stdout.readline().decode().strip() for _ in range(13)]
        with start():
            until(lambda: set(printed) <= {payload for _, payload in messages})
            process.stdin.close()
            assert process.wait() == 0
            assert PASSWORD.encode() not in process.stdout.read() + process.stderr.read()
            until(lambda: messages[-1] == ("home/rf/status", "offline"))
    topics = {json.loads(payload).get("kind"): topic for topic, payload in messages if payload in printed}
    assert topics == {None: "home/rf/decision/unknown-1", "stranger": "home/rf/alarm/stranger"}


def test_a_wrong_password_is_reported_without_being_shown(sensor_model, broker, monkeypatch, caplog):
    port, start = broker
    monkeypatch.setenv("RADIOPRINT_MQTT_PASSWORD", "n0t-th1s")
    with (
        start(),
        subscribed(port),
        RtlTcp() as server,
        Collected(sensor_model.monitor(server.url, mqtt=f"mqtt://lab@127.0.0.1:{port}", silence=math.inf)),
    ):
        server.serve(cu8(quiet()))
        until(lambda: "refused" in caplog.text)
    assert "n0t-th1s" not in caplog.text


@pytest.mark.parametrize(
    "url",
    ["mqtt://lab:s3cr3t@127.0.0.1", "mqtt://lab:s3/cr3t@127.0.0.1", "lab:s3cr3t@127.0.0.1", "mqtt://127.0.0.1/s3/#"],
)
def test_a_bad_broker_address_is_never_repeated(sensor_model, url):
    with pytest.raises(rp.RadioprintError, match="--mqtt") as error:
        sensor_model.monitor(io.BytesIO(), format="cu8", sample_rate=RATE, mqtt=url)
    assert "s3" not in str(error.value)
