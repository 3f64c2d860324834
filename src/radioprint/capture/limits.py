"""The limits that several readers share. docs/limits.md lists them all."""

from pathlib import Path

from radioprint.errors import RadioprintError

MOST_WHOLE = 2 << 30
MOST_MEMBERS = 10_000
BY_ROWS = "Save np.ascontiguousarray(array), which is read in blocks."
_MOST_UNPACKED = 2000  # times the file's size; deflate cannot pass 1,032
_ALWAYS_UNPACKED = 16 << 20


def check_whole(name: str, size: int, what: str, remedy: str, most: int = MOST_WHOLE) -> None:
    if size > most:
        raise RadioprintError(
            f"{name}: {what} is read whole, and this one needs {size / 2**30:.1f} GiB, over the limit of "
            f"{most >> 30}. {remedy}"
        )


def check_count(name: str, count: int, most: int, what: str, remedy: str) -> None:
    if count > most:
        raise RadioprintError(f"{name}: has over {most:,} {what}. {remedy}")


def check_members(name: str, count: int) -> None:
    check_count(name, count, MOST_MEMBERS, "members", "Save the samples in a file of their own.")


def check_unpacked(name: str, size: int) -> None:
    """A small file can declare an array that it never stored, and reading that would not end."""
    stored = Path(name).stat().st_size
    if size > max(_ALWAYS_UNPACKED, _MOST_UNPACKED * stored):
        raise RadioprintError(
            f"{name}: declares {size:,} bytes of values in a file of {stored:,}, so they were never written or lie in "
            "other files. Save the array itself again."
        )
