"""The one exception that radioprint raises for a user's mistake."""


class RadioprintError(Exception):
    """Bad input. The message names the file, the cause and the remedy."""
