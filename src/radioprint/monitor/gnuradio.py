"""A subscriber to GNU Radio's ZMQ PUB sink."""

import logging
import struct
import time

import zmq
from zmq.utils.monitor import recv_monitor_message

from radioprint.monitor.addresses import host_and_port
from radioprint.monitor.receiver import TICK, Blocks, Gap, Source

log = logging.getLogger(__name__)

_HEADER = struct.Struct("<3sQQ")  # magic and version, offset in items, number of tags
_MAGIC = b"\xf0\x5f\x01"
_LARGEST_MESSAGE = 1 << 26
_LOSSES = zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED

# GNU Radio's serialised values (PMTs), by their first byte. Their numbers are big-endian.
_FIXED_SIZES = {0: 0, 1: 0, 3: 4, 4: 8, 5: 16, 6: 0, 11: 8, 13: 8}
_SYMBOL, _PAIRS, _SEQUENCES, _UNIFORM_VECTOR = 2, (7, 9), (8, 12), 10
_ITEM_SIZES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


def subscriber(url: str, sample_bytes: int) -> Source:
    host, port = host_and_port(url, None, "zmq://localhost:5555")
    endpoint = f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"

    def connect() -> Blocks:
        context, unpacker = zmq.Context(), _Unpacker(url, sample_bytes)
        try:
            socket = context.socket(zmq.SUB)
            socket.subscribe(b"")
            socket.setsockopt(zmq.IPV6, ":" in host)
            socket.setsockopt(zmq.MAXMSGSIZE, _LARGEST_MESSAGE)
            for option in (zmq.TCP_KEEPALIVE, zmq.TCP_KEEPALIVE_IDLE, zmq.TCP_KEEPALIVE_INTVL):
                socket.setsockopt(option, 1)  # finds a sender that vanished without a word
            # ZeroMQ would reconnect unseen, and join the samples from before and after.
            socket.setsockopt(zmq.RECONNECT_IVL, 60_000)
            losses = socket.get_monitor_socket(_LOSSES)
            socket.connect(endpoint)
            while True:
                try:
                    frame = socket.recv(zmq.NOBLOCK, copy=False)
                except zmq.Again:
                    if losses.poll(0) and not socket.poll(0):
                        gone = recv_monitor_message(losses)["event"] == zmq.EVENT_DISCONNECTED
                        raise ConnectionError("the sender closed the connection" if gone else "no answer") from None
                    time.sleep(TICK / 2)  # waking for each of thousands of messages a second would cost more
                    yield b""
                else:
                    if not frame.more:  # else it is the key
                        yield from unpacker.samples(frame.buffer)
        except zmq.ZMQError as error:
            raise ConnectionError(error.strerror) from error
        finally:
            context.destroy(linger=0)

    return Source(name=url, connect=connect, lossy=True)


class _Unpacker:
    """Takes the tags off each message. Their header also shows where the sender left samples out."""

    def __init__(self, name: str, sample_bytes: int) -> None:
        self._name, self._sample_bytes = name, sample_bytes
        self._last: tuple[int, int] | None = None  # the last message's offset and samples
        self._item = 0  # samples in each item that the offset counts: the sink's vector length
        self._warned = False

    def samples(self, message: bytes | memoryview) -> Blocks:
        magic, offset, tags = _HEADER.unpack_from(message) if len(message) >= _HEADER.size else (b"", 0, 0)
        if magic != _MAGIC or tags > len(message):
            yield bytes(message)
            return
        start = _after_tags(message, tags)
        if start is None or (len(message) - start) % self._sample_bytes:
            if not self._warned:
                log.warning('%s: skipping messages with tags that cannot be read. Turn "pass tags" off.', self._name)
            self._warned = True
            yield Gap()
            return
        if self._last:
            step, count = offset - self._last[0], self._last[1]
            if 0 < step <= count and count % step == 0:
                self._item = max(self._item, count // step)
            if lost := step * (self._item or 1) - count:
                yield Gap(max(lost, 0))
        self._last = offset, (len(message) - start) // self._sample_bytes
        yield bytes(message[start:])


def _after_tags(message: bytes | memoryview, tags: int) -> int | None:
    """Where the samples start. A tag is an offset of 8 bytes and three values."""
    position = _HEADER.size
    try:
        for _ in range(tags):
            position, values = position + 8, 3
            while values:
                kind, position, values = message[position], position + 1, values - 1
                if kind == _SYMBOL:
                    position += 2 + struct.unpack_from(">H", message, position)[0]
                elif kind in _PAIRS:
                    values += 2
                elif kind in _SEQUENCES:
                    values += struct.unpack_from(">I", message, position)[0]
                    position += 4
                elif kind == _UNIFORM_VECTOR:
                    item, length, padding = struct.unpack_from(">BIB", message, position)
                    position += 6 + padding + length * _ITEM_SIZES[item & 0x7F]
                else:
                    position += _FIXED_SIZES[kind]
    except (LookupError, struct.error):
        return None
    return position if position <= len(message) else None
