"""A client of ``rtl_tcp``: a greeting, commands of five bytes, and then cu8 without end."""

import logging
import math
import socket
import struct
import time

from radioprint.errors import RadioprintError
from radioprint.monitor.addresses import host_and_port
from radioprint.monitor.receiver import READ_BYTES, Blocks, Source

log = logging.getLogger(__name__)

_FREQUENCY, _RATE, _GAIN_MODE, _GAIN = 1, 2, 3, 4
_GREETING_BYTES = 12
_PATIENCE = 10.0  # seconds without a byte, after which the server is taken to be gone
_POLL = 0.1


def rtl_tcp(url: str, sample_rate: float, frequency: float | None, gain: float | None) -> Source:
    """`gain` is in dB; without it the tuner chooses."""
    address = host_and_port(url, 1234, "rtltcp://localhost:1234")
    if frequency is None:
        raise RadioprintError(f"{url}: the model does not know its frequency. Give --frequency, such as 433.92M.")
    if max(frequency, sample_rate) >= 1 << 32:
        raise RadioprintError(f"{url}: rtl_tcp cannot be tuned past 4.29 GHz. Use another receiver, through zmq://.")
    if gain is not None and not (math.isfinite(gain) and abs(gain) <= 100):
        raise RadioprintError(f"--gain cannot be {gain!r}. Give decibels, such as 28.")
    if not (225_000 < sample_rate <= 300_000 or 900_000 < sample_rate <= 3_200_000):
        # Other receivers speak this protocol too, and no server answers a command.
        log.warning(
            "%s: an RTL-SDR cannot sample at %.10g S/s, and rtl_tcp then keeps its old rate without a word. "
            "Train at 225,001 to 300,000 S/s or 900,001 to 3,200,000.",
            url,
            sample_rate,
        )
    commands = {_RATE: sample_rate, _FREQUENCY: frequency, _GAIN_MODE: gain is not None}
    if gain is not None:
        commands[_GAIN] = 10 * gain
    tuning = b"".join(struct.pack(">BI", number, round(value) % (1 << 32)) for number, value in commands.items())

    def connect() -> Blocks:
        with socket.create_connection(address, timeout=_PATIENCE) as server:
            greeting = b""
            while len(greeting) < _GREETING_BYTES:
                greeting += _some(server, _GREETING_BYTES - len(greeting))
                if not b"RTL0".startswith(greeting[:4]):
                    raise RadioprintError(f"{url}: does not greet as rtl_tcp does. Check the host and the port.")
            server.sendall(tuning)
            server.settimeout(_POLL)
            heard = time.monotonic()
            while time.monotonic() - heard < _PATIENCE:
                try:
                    block, heard = _some(server, READ_BYTES), time.monotonic()
                except TimeoutError:
                    block = b""
                yield block
            raise TimeoutError(f"no samples for {_PATIENCE:g} s")

    return Source(name=url, connect=connect, lossy=True)


def _some(server: socket.socket, most: int) -> bytes:
    if block := server.recv(most):
        return block
    raise ConnectionError("the server closed the connection")
