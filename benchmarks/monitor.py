"""Holds `radioprint monitor` to a paced source on loopback, and prints its drops, memory and latency. Linux only.

    python benchmarks/monitor.py [--minutes 10] [--source zmq|rtltcp] [--rate 20e6] [--signals noise bursts gapless]

The signal is simulated Wi-Fi, played at the given rate. The kinds take turns. The sender runs on the same cores, and
never waits for the monitor. Latency runs from the moment at which a decision's last sample was on the air to the
moment at which its line is read.
"""

import argparse
import itertools
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import zmq

import radioprint as rp
from radioprint.simulate import simulate_iq

SIGNALS = ("noise", "bursts", "gapless")
TURN_SECONDS = 5


def prepare(folder, rate, method):
    """A model file, and a stretch of each kind of signal. All have the same noise."""
    takes = list(simulate_iq(radios=3, sessions=1, recordings=3, packets=24))
    for take in takes:
        path = folder / take.device / f"{take.take}_2412M_{rate:.0f}sps.cf32"
        path.parent.mkdir(exist_ok=True)
        take.samples.tofile(path)
    rp.train(folder, method=method, steps=2).save(model := folder / "model.radioprint")
    take = takes[0]
    deviation = take.samples[: take.packets[0][0] - 64].real.std()
    noise = np.random.default_rng(0).normal(0, deviation, 1 << 22).astype(np.float32).view(np.complex64)
    gapless = np.concatenate([take.samples[start + 64 : start + count - 64] for start, count in take.packets])
    return model, {"noise": noise, "bursts": take.samples, "gapless": gapless}


class Zmq:
    """Sends as GNU Radio's sink does with "pass tags", so that the monitor counts the sender's drops too."""

    def __init__(self):
        self._socket = zmq.Context.instance().socket(zmq.XPUB)
        self.url = f"zmq://127.0.0.1:{self._socket.bind_to_random_port('tcp://127.0.0.1')}"
        self.accept = self._socket.recv

    def encode(self, samples):
        return samples.tobytes()

    def send(self, offset, block):
        self._socket.send(struct.pack("<HBQQ", 0x5FF0, 1, offset, 0) + block, copy=False)


class RtlTcp:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"rtltcp://127.0.0.1:{self._listener.getsockname()[1]}"

    def accept(self):
        self._client = self._listener.accept()[0]
        self._client.sendall(b"RTL0" + bytes(8))

    def encode(self, samples):
        return np.rint(127.5 + 128 * samples.view(np.float32)).clip(0, 255).astype("u1").tobytes()

    def send(self, offset, block):
        self._client.sendall(block)


def usage(pid):
    """(resident MB, CPU seconds)"""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[21]) * os.sysconf("SC_PAGESIZE") / 1e6, (int(fields[11]) + int(fields[12])) / os.sysconf(
        "SC_CLK_TCK"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--source", choices=["zmq", "rtltcp"], default="zmq")
    parser.add_argument("--rate", type=float, default=20e6)
    parser.add_argument("--signals", nargs="+", choices=SIGNALS, default=SIGNALS)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--keep", action="store_true", help="run the monitor with --keep")
    options = parser.parse_args()
    rate, sender = options.rate, Zmq() if options.source == "zmq" else RtlTcp()
    size = min(1 << 15, int(rate / 100))  # samples in a message
    turn = int(TURN_SECONDS * rate) // size

    def kind(position):
        return options.signals[position // size // turn % len(options.signals)]

    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as messages:
        model, signals = prepare(Path(name), rate, options.method)
        blocks = {
            signal: itertools.cycle([sender.encode(row) for row in np.resize(samples, (len(samples) // size, size))])
            for signal, samples in signals.items()
        }
        line = [sys.executable, "-m", "radioprint", "monitor", model, sender.url, "--json"]
        line += ["--keep", Path(name) / "kept"] * options.keep
        monitor = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=messages)
        sender.accept()
        began, latencies = time.monotonic(), {signal: [] for signal in options.signals}

        def listen():
            for event in map(json.loads, monitor.stdout):
                if event["event"] == "decision":
                    end = event["start"] + event["count"]
                    latencies[kind(event["start"])].append(time.monotonic() - began - end / rate)

        (listener := threading.Thread(target=listen)).start()
        total, late = int(60 * options.minutes * rate) // size, 0.0
        cpu, before = {signal: [] for signal in options.signals}, usage(monitor.pid)[1]
        print("seconds  resident MB")
        try:
            for number in range(total):
                ahead = began + (number + 1) * size / rate - time.monotonic()
                time.sleep(max(0.0, ahead))
                late = max(late, -ahead)
                sender.send(number * size, next(blocks[kind(number * size)]))
                if (number + 1) % turn == 0:
                    cpu[kind(number * size)].append((now := usage(monitor.pid)[1]) - before)
                    before = now
                if (number + 1) % (total // 10) == 0:
                    print(f"{time.monotonic() - began:7.0f}  {usage(monitor.pid)[0]:11.0f}", flush=True)
        finally:
            monitor.terminate()
            listener.join()
            monitor.wait()
        messages.seek(0)
        sys.stderr.write(said := messages.read())
    dropped = re.search(r"dropped (\d+) samples in", said)
    print(f"sent {total * size} samples, at most {1000 * late:.0f} ms late; dropped {dropped[1] if dropped else 0}")
    print("signal    cores  decisions  latency in ms: median    99%  longest")
    for signal, seconds in latencies.items():
        cores = np.mean(cpu[signal] or np.nan) / TURN_SECONDS
        figures = "".join(f"{1000 * np.quantile(seconds, share):8.0f}" for share in (0.5, 0.99, 1)) if seconds else ""
        print(f"{signal:8} {cores:6.2f} {len(seconds):10} {'':13} {figures}")
    sys.exit(monitor.returncode)


if __name__ == "__main__":
    main()
