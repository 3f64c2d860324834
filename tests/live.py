"""Sources on loopback for the monitor's tests, and a monitor that runs beside a test."""

import io
import json
import socket
import struct
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from signals import RATE, noise

PATIENCE = 120  # seconds; only a failing test waits this long
GREETING = b"RTL0" + struct.pack(">2I", 5, 29)  # an R820T, with 29 gains


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def quiet(length=70_000):
    """Enough noise to fill the span in which a transmission ends."""
    return 0.07 * noise(length, 7)


def cu8(samples):
    return np.rint(127.5 + 127 * samples.view(np.float32)).clip(0, 255).astype("u1").tobytes()


def same_decisions(events, decisions):
    """Sums of differently sized batches may differ in their last bits."""
    ours = sorted((event.decision for event in events if event.event == "decision"), key=lambda d: d.start)
    assert len(ours) == len(decisions) > 0
    for our, their in zip(ours, sorted(decisions, key=lambda d: d.start), strict=True):
        fields = ("start", "count", "device", "nearest", "claimed", "spoofed")
        assert [getattr(our, name) for name in fields] == [getattr(their, name) for name in fields]
        assert (our.score, our.p_value) == pytest.approx((their.score, their.p_value), rel=1e-3, abs=1e-5)


class Trickle(io.BytesIO):
    """A stream whose reads give at most `size` bytes."""

    def __init__(self, data, size):
        super().__init__(data)
        self._size = size

    def read1(self, size=-1):
        return super().read1(self._size)


class Collected:
    """The events of an iterator, gathered in a thread."""

    def __init__(self, events):
        self.source, self.events, self._error = events, [], None
        self._thread = threading.Thread(target=self._gather, daemon=True)
        self._thread.start()

    def _gather(self):
        try:
            for event in self.source:
                self.events.append(event)
        except Exception as error:
            self._error = error

    def of(self, kind):
        if self._error:
            raise self._error
        return [event for event in self.events if event.event == kind]

    def wait(self, count, kind="decision"):
        until(lambda: len(self.of(kind)) >= count)
        return self.of(kind)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.source.stop()
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()
        self.of("decision")


def start_command(*arguments, **options):
    line = [sys.executable, "-m", "radioprint", "monitor", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(line, **pipes | options)


def next_line(process):
    return json.loads(process.stdout.readline())


class RtlTcp:
    """What librtlsdr's rtl_tcp does on the wire, for one client at a time."""

    def __init__(self, port=0, greeting=GREETING):
        self._listener, self._greeting = socket.create_server(("127.0.0.1", port)), greeting
        self._listener.settimeout(PATIENCE)
        self.port, self.commands, self.client = self._listener.getsockname()[1], {}, None
        self.url = f"rtltcp://127.0.0.1:{self.port}"

    def accept(self):
        self.client = self._listener.accept()[0]
        self.client.sendall(self._greeting)

    def await_commands(self, *numbers):
        self.client.settimeout(PATIENCE)
        with self.client.makefile("rb", buffering=0) as file:
            while not self.commands.keys() >= set(numbers):
                number, value = struct.unpack(">BI", b"".join(file.read(1) for _ in range(5)))
                self.commands[number] = value

    def serve(self, data):
        self.accept()
        self.await_commands(1, 2, 3)
        assert self.commands[2] == RATE
        self.client.sendall(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.client:
            self.client.close()
        self._listener.close()
