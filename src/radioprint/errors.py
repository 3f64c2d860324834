"""The one exception that radioprint raises for a user's mistake."""

from numbers import Integral


class RadioprintError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""


def whole_number(name: str, value: object, least: int = 1) -> int:
    """The option `name` as an int, if it is a whole number from `least`."""
    if not isinstance(value, Integral) or not least <= int(value) < 1 << 62:
        raise RadioprintError(f"{name} cannot be {value!r}. Give a whole number from {least}.")
    return int(value)
