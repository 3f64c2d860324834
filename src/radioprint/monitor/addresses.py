"""The URLs of sources and brokers."""

from contextlib import suppress
from urllib.parse import urlsplit

from radioprint.errors import RadioprintError


def host_and_port(url: str, default_port: int | None, example: str) -> tuple[str, int]:
    """The message never repeats the URL, which might hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.hostname.encode("idna") and (port := parts.port or default_port):
            return parts.hostname, port
    raise RadioprintError(f"The address needs a host and a port from 1 to 65535. Write it like {example}.")
