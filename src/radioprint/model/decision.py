"""What `identify` returns."""

from typing import Any, NamedTuple


class Decision(NamedTuple):
    """Who sent one transmission, or one run of frames."""

    file: str | None
    """The path as given; None for an array."""
    start: int
    """The first sample or frame."""
    count: int  # type: ignore[assignment]
    """Samples from the first window to the end of the last, or the number of frames fused."""
    device: str | None
    """None for an unknown radio."""
    nearest: str
    """The closest known device, also when the radio is unknown."""
    score: float
    """Higher is more like a known device. Its scale depends on the method."""
    p_value: float
    """The share of decisions on known radios that look no more familiar than this one."""
    claimed: str | None = None
    """The address that the frames give as their sender."""
    spoofed: bool = False
    """The address is enrolled, and the fingerprint is not its owner's."""
    stranger: str | None = None
    """For an unknown radio, a tag such as "unknown-1" that it keeps when it comes back."""
    unenrolled_frequency: int | None = None
    """For a spoof: its frequency in Hz, if the address's owner was never enrolled on it. It may be the owner."""

    def to_json(self) -> dict[str, Any]:
        """The object that ``identify --json`` prints."""
        fields = self._asdict()
        if self.claimed is None:
            del fields["claimed"], fields["spoofed"]
        for name in ("stranger", "unenrolled_frequency"):
            if fields[name] is None:
                del fields[name]
        return fields
