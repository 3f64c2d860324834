"""The limit on what cannot be read in blocks."""

from radioprint.errors import RadioprintError

MOST_WHOLE = 2 << 30
BY_ROWS = "Save np.ascontiguousarray(array), which is read in blocks."


def check_whole(name: str, size: int, what: str, remedy: str, most: int = MOST_WHOLE) -> None:
    if size > most:
        raise RadioprintError(
            f"{name}: {what} is read whole, and this one needs {size / 2**30:.1f} GiB, over the limit of "
            f"{most >> 30}. {remedy}"
        )
