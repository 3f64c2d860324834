"""Sources on this machine: a pipe, and a file that is still being written."""

import os
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from radioprint.monitor.receiver import READ_BYTES, TICK, Blocks, Source


def pipe(name: str, stream: IO[bytes] | None) -> Source:
    """An open stream, or else standard input, up to its end."""

    def connect() -> Blocks:
        # Python cannot shut down while a thread waits on its own buffered standard input.
        file = stream or os.fdopen(0, "rb", buffering=0, closefd=False)
        if sys.platform == "linux" and stream is None:
            import fcntl

            with suppress(OSError):  # it need not be a pipe; a pipe's usual 64 KiB last under 1 ms at 20 MS/s
                fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, READ_BYTES)
        read = getattr(file, "read1", file.read)
        while (block := read(READ_BYTES)) != b"":
            if block is None:  # a stream that does not block
                time.sleep(TICK)
            yield block or b""

    return Source(name=name, connect=connect, reconnects=False)


def growing_file(name: str) -> Source:
    """A file from its start, or a named pipe or serial port. It is opened again when it is replaced or closed."""
    path = Path(name).absolute()

    def connect() -> Blocks:
        with path.open("rb", buffering=0) as file:
            opened = os.fstat(file.fileno())
            while True:
                yield (block := file.read(READ_BYTES))
                if block:
                    continue
                if not stat.S_ISREG(opened.st_mode):
                    raise OSError("its writer closed it")
                now = path.stat()
                if not os.path.samestat(opened, now) or now.st_size < file.tell():
                    yield from iter(lambda: file.read(READ_BYTES), b"")
                    raise OSError("the file was started again")
                time.sleep(TICK)

    return Source(name=name, connect=connect)
