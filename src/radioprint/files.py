"""Writing a file without losing one: never half of a new file, never over another by surprise."""

import itertools
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from radioprint.errors import RadioprintError


def write_whole(path: Path, content: bytes) -> None:
    """Write under a temporary name and rename, keeping an existing file's permissions and any link to it."""
    target = path.resolve()
    temporary = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            if target.is_file():
                temporary.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise RadioprintError(f"{path}: cannot be written ({error.strerror}). Check the path and the disk.") from error
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def unused_name(path: Path) -> Path:
    """`path`, or if that exists the first free one of name-2, name-3, ..."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())


def check_writable(path: Path, *, as_folder: bool = False) -> None:
    """Fail now, not after the long work whose result goes there."""
    target = path.resolve()
    folder = next(parent for parent in (*[target] * as_folder, *target.parents) if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise RadioprintError(f"{path}: cannot be written, since {folder} is not a writable folder. Name another.")


@contextmanager
def in_turn(name: str) -> Iterator[None]:
    """Wait until no other process is changing a file in this one's folder, and keep them waiting meanwhile.

    The lock is on the folder, since the file itself is replaced. It ends with the process, however that ends.
    """
    folder = Path(name).resolve().parent
    if sys.platform == "win32" or not os.access(folder, os.R_OK):  # opening the file will say what is wrong
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
